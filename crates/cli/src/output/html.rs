//! The HTML reports.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use stackglass_collectors::Profile;
use stackglass_model::Facts;

pub(super) struct Page<'a> {
    pub(super) profile: &'a Profile,
    pub(super) facts: &'a Facts,
    pub(super) baseline: Option<(&'a Profile, &'a Facts)>,
    pub(super) source: bool,
}

pub(super) fn flamegraph(_: &Page<'_>, _: &mut dyn Write) -> Result<()> {
    bail!("HTML reports are not built yet")
}

pub(super) fn heatmap(_: &Page<'_>, _: &Path) -> Result<()> {
    bail!("HTML reports are not built yet")
}

pub(super) fn open_in_browser(_: &Path) {}
