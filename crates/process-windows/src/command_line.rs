//! Reads a process's command line, and splits it as the C runtime does.

use std::mem::offset_of;
use std::ptr;

use stackglass_process::{Address, Memory};
use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
use windows_sys::Win32::Foundation::UNICODE_STRING;
use windows_sys::Win32::System::Threading::{
    PEB, PROCESS_BASIC_INFORMATION, RTL_USER_PROCESS_PARAMETERS,
};

use crate::handle::Handle;

pub(crate) fn read(process: &Handle, memory: &dyn Memory) -> Option<Vec<String>> {
    let mut basics = PROCESS_BASIC_INFORMATION::default();
    let (buffer, size) = ((&raw mut basics).cast(), size_of_val(&basics) as u32);
    // SAFETY: the handle is open, and the buffer is as long as we say.
    let status = unsafe {
        NtQueryInformationProcess(
            process.raw(),
            ProcessBasicInformation,
            buffer,
            size,
            ptr::null_mut(),
        )
    };
    let block = (status >= 0).then_some(Address(basics.PebBaseAddress as u64))?;
    let parameters = memory.read_address(block + offset_of!(PEB, ProcessParameters)).ok()?;
    let string = parameters + offset_of!(RTL_USER_PROCESS_PARAMETERS, CommandLine);
    let length = memory.read_u32(string + offset_of!(UNICODE_STRING, Length)).ok()? as u16;
    let text = memory.read_address(string + offset_of!(UNICODE_STRING, Buffer)).ok()?;
    let mut bytes = vec![0; length.into()];
    memory.read(text, &mut bytes).ok()?;
    let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();
    Some(split(&String::from_utf16_lossy(&units)))
}

fn split(line: &str) -> Vec<String> {
    let (mut words, mut word, mut quoted) = (Vec::new(), None::<String>, false);
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        if matches!(character, ' ' | '\t') && !quoted {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match character {
            // Backslashes escape only before a quote, and never in the program's name.
            '\\' if !words.is_empty() => {
                let count = 1 + std::iter::from_fn(|| characters.next_if_eq(&'\\')).count();
                let before_quote = characters.peek() == Some(&'"');
                word.push_str(&"\\".repeat(if before_quote { count / 2 } else { count }));
                word.extend(characters.next_if(|_| before_quote && count % 2 == 1));
            }
            '"' if quoted && characters.next_if_eq(&'"').is_some() => word.push('"'),
            '"' => quoted = !quoted,
            other => word.push(other),
        }
    }
    words.extend(word);
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_backslashes_follow_the_c_runtime() {
        let cases: [(&str, &[&str]); 6] = [
            (r#""C:\My Tools\" -m  app"#, &[r"C:\My Tools\", "-m", "app"]),
            (r#"p a\\b d"e f"g """#, &["p", r"a\\b", "de fg", ""]),
            (r#"p a\\\"b c"#, &["p", r#"a\"b"#, "c"]),
            (r#"p a\\\\"b c" d"#, &["p", r"a\\b c", "d"]),
            (r#"p a"b"" c d"#, &["p", r#"ab" c d"#]),
            ("", &[]),
        ];
        for (line, words) in cases {
            assert_eq!(split(line), words, "{line}");
        }
    }
}
