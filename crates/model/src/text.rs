//! Keeps untrusted names from acting on a terminal.

use std::borrow::Cow;

/// Replaces control characters, line separators and bidirectional overrides with U+FFFD.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if text.contains(acts) { text.replace(acts, "\u{fffd}").into() } else { text.into() }
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_and_line_breaks_are_replaced() {
        assert_eq!(super::printable("é\x1b[2J\n\u{9b}\u{202e}"), "é�[2J���");
    }
}
