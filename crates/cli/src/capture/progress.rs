//! What the user sees of a run: progress while it lasts, and one line at its end.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use stackglass_model::{Facts, Mode};

use crate::messages::say;

/// The time between updates, in microseconds. A shorter run shows no progress.
const UPDATE: u64 = 1_000_000;

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// One line of the terminal, redrawn in place.
    InPlace,
    /// At the right edge of the cursor's line, clear of a launched program's prompts.
    Margin,
    /// A line for each update.
    Lines,
}

pub(super) struct Progress {
    style: Option<Style>,
    duration: Option<Duration>,
    next: u64,
    drawn: bool,
}

impl Progress {
    pub(super) fn new(
        duration: Option<Duration>,
        realtime_stats: bool,
        shares_terminal: bool,
    ) -> Self {
        let capable = std::env::var_os("TERM").is_none_or(|name| name != "dumb");
        let in_terminal = if shares_terminal { Style::Margin } else { Style::InPlace };
        let style = match realtime_stats {
            true => Some(Style::Lines),
            false => (capable && io::stderr().is_terminal()).then_some(in_terminal),
        };
        Self { style, duration, next: UPDATE, drawn: false }
    }

    pub(super) fn update(&mut self, facts: &Facts) {
        let Some(style) = self.style.filter(|_| facts.duration >= self.next) else { return };
        self.next = (facts.duration / UPDATE + 1) * UPDATE;
        let of = self.duration.map(|all| format!(" of {}", all.as_secs_f64())).unwrap_or_default();
        let text = format!("{}{of} s, {} samples", facts.duration / UPDATE, facts.samples);
        match style {
            Style::Lines => return say(totals(facts)),
            Style::InPlace => {
                draw(&format!("\rstackglass: sampling, {text}; Ctrl-C ends it\x1b[K"))
            }
            // Saves the cursor, goes to the edge and back by the text's width, and restores it.
            Style::Margin => {
                draw(&format!("\x1b7\x1b[999C\x1b[{}D\x1b[2m[{text}]\x1b[22m\x1b8", text.len() + 2))
            }
        }
        self.drawn = true;
    }

    /// Makes way for other output.
    pub(super) fn clear(&mut self) {
        if std::mem::take(&mut self.drawn) {
            draw(if self.style == Some(Style::InPlace) { "\r\x1b[K" } else { "\x1b[K" });
        }
    }
}

fn draw(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

fn totals(facts: &Facts) -> String {
    let rate = |hertz: f64| format!("{hertz:.*} Hz", if hertz < 10.0 { 2 } else { 0 });
    let losses: Vec<_> = facts.losses.iter().map(|(loss, count)| loss.describe(count)).collect();
    format!(
        "{} {} in {:.2} s at {} (asked for {}); {}",
        facts.samples,
        if facts.samples == 1 { "sample" } else { "samples" },
        facts.duration as f64 / 1e6,
        rate(facts.achieved_rate()),
        rate(1e6 / facts.interval as f64),
        if losses.is_empty() { "nothing lost".to_owned() } else { losses.join(", ") }
    )
}

/// The line that ends every run.
pub(crate) fn close(facts: &Facts) {
    let kept = match facts.mode.filter(|_| facts.samples == 0 && facts.ticks > 0) {
        Some(Mode::Cpu) => "; --mode cpu keeps only threads that are on a CPU",
        Some(Mode::Gil) => "; --mode gil keeps only threads that hold the GIL",
        Some(Mode::Exception) => "; --mode exception keeps only threads with an exception",
        _ => "",
    };
    say(format_args!("{}{kept}", totals(facts)));
}
