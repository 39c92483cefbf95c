//! Writes the HTML reports, and opens them in the browser.

use std::io::Write;
use std::path::{self, Path};

use anyhow::Result;
pub(super) use stackglass_html::Page;

use super::destination::replace;
use crate::messages::say;

pub(super) fn flamegraph(page: &Page<'_>, out: &mut dyn Write) -> Result<()> {
    Ok(page.write_flamegraph(out)?)
}

pub(super) fn heatmap(page: &Page<'_>, folder: &Path) -> Result<()> {
    replace(&folder.join("index.html"), |out| Ok(page.write_heatmap(out)?))
}

/// The report is written, so a failure here is a warning.
pub(super) fn open_in_browser(file: &Path) {
    if let Err(error) =
        path::absolute(file).and_then(|file| stackglass_html::open_in_browser(&file))
    {
        say(format_args!(
            "cannot start a browser: {error}; set BROWSER, or open {} yourself",
            file.display()
        ));
    }
}
