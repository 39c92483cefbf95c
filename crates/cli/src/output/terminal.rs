//! Prints a styled report: in colour on a terminal, and plain in a pipe or under `NO_COLOR`.

use std::fmt::Display;
use std::io::Write;

use anyhow::{Context, Result};

const USUAL_WIDTH: u16 = 80;
const MAX_WIDTH: u16 = 140;

/// The columns that a report may fill.
pub(crate) fn width() -> usize {
    let size = console::Term::stdout().size_checked();
    size.map_or(USUAL_WIDTH, |(_, columns)| columns.clamp(USUAL_WIDTH, MAX_WIDTH)).into()
}

pub(crate) fn print(styled: &str) -> Result<()> {
    let mut out = anstream::stdout().lock();
    out.write_all(styled.as_bytes()).and_then(|()| out.flush()).context("cannot write to stdout")
}

pub(super) fn plain(styled: &str) -> impl Display {
    anstream::adapter::strip_str(styled)
}
