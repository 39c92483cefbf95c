//! Opens a report in headless Chromium and plays one of the scenarios in `browser/` on it.

use std::path::Path;
use std::process::Command;

use stackglass_testkit::{skip, tool};

use crate::output_of;

/// Every scenario also fails on a console error, a dialog or a network request.
pub(crate) fn play(scenario: &str, report: &Path, arguments: &[&str]) {
    let (Some(node), Some(chromium)) = (tool("tools", "node"), tool("tools", "chromium")) else {
        return;
    };
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    if !folder.join("../../node_modules/playwright-core").exists() {
        return skip("playwright-core (npm ci)");
    }
    let driver = folder.join("tests/visual/browser/play.js");
    output_of(
        Command::new(node).arg(driver).arg(chromium).arg(report).arg(scenario).args(arguments),
    );
}
