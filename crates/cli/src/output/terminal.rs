//! Prints a styled report: in colour on a terminal, and plain in a pipe or under `NO_COLOR`.

use std::fmt::Display;
use std::io::Write;

use anyhow::{Context, Result};

const USUAL_WIDTH: u16 = 80;

/// The columns that a report may fill.
pub(crate) fn width() -> usize {
    USUAL_WIDTH.into()
}

pub(crate) fn print(styled: &str) -> Result<()> {
    let mut out = anstream::stdout().lock();
    out.write_all(styled.as_bytes()).and_then(|()| out.flush()).context("cannot write to stdout")
}

pub(super) fn plain(styled: &str) -> impl Display {
    anstream::adapter::strip_str(styled)
}
