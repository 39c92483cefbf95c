//! Compiles a probe against the headers of each build, and prints what it measured as a table.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use stackglass_testkit::{BUILDS, cache_dir};

use super::stdout_of;

/// A free-threaded 3.15 cannot be installed, so the ordinary build's headers stand in for it.
const COLUMNS: usize = BUILDS.len() + 1;
const BASE_PLATFORM: &str = "LinuxX64";
const PUBLISHED: &str = "published";

type Cells = [Option<i64>; COLUMNS];

/// For each row, its cells on each platform and its positions in `_Py_DebugOffsets`.
type Rows = BTreeMap<String, BTreeMap<&'static str, Cells>>;

/// The compiler of each platform, set to find the headers of `build`.
fn compilers(build: &str) -> Vec<(&'static str, Command)> {
    let include = cache_dir().join(format!("envs/{build}/include/python{build}"));
    let mut native = Command::new("cc");
    native.arg("-I").arg(include);
    vec![(BASE_PLATFORM, native)]
}

fn measure(probe: &Path) -> Result<Rows> {
    let ordinary = BUILDS.into_iter().map(|build| (build, None));
    let builds = ordinary.chain([(BUILDS[BUILDS.len() - 1], Some("-DPy_GIL_DISABLED=1"))]);
    let mut rows = Rows::new();
    for (column, (build, flag)) in builds.enumerate() {
        for (platform, mut compiler) in compilers(build) {
            let assembly = stdout_of(compiler.args(flag).args(["-w", "-S", "-o", "-"]).arg(probe))?;
            for (_, line) in assembly.lines().filter_map(|line| line.split_once("\"@@ ")) {
                let mut words = line.split(' ');
                let mut word = || words.next().with_context(|| format!("a short line: {line}"));
                let (kind, name, value) = (word()?, word()?, word()?);
                let key = if kind == PUBLISHED { PUBLISHED } else { platform };
                let cells = rows.entry(name.to_owned()).or_default().entry(key).or_default();
                cells[column] = Some(value.trim_start_matches(['$', '#']).parse()?);
            }
        }
    }
    Ok(rows)
}

fn show(cells: &Cells) -> String {
    let cells = cells.map(|cell| cell.map_or("NO".to_owned(), |value| value.to_string()));
    format!("[{}]", cells.join(", "))
}

pub(super) fn table(probe: &Path, name: &str) -> Result<String> {
    let mut table = format!(
        "//! Written by `cargo xtask layouts` from `probes/{name}.c`.\n//!\n\
         //! The columns are {} and {}t.\n\n\
         use crate::layout::table::{{NO, offsets}};\n\noffsets! {{\n",
        BUILDS.join(", "),
        BUILDS[BUILDS.len() - 1],
    );
    for (name, mut lists) in measure(probe)? {
        let published = lists.remove(PUBLISHED);
        let base = lists.remove(BASE_PLATFORM).with_context(|| format!("{name} has no value"))?;
        let optional = lists.values().chain([&base]).any(|cells| cells.contains(&None));
        let kind = if optional { "Option<usize>" } else { "usize" };
        write!(table, "    {name}: {kind} = {}", show(&base))?;
        for (platform, cells) in lists.iter().filter(|(_, cells)| **cells != base) {
            write!(table, ",\n        {platform} {}", show(cells))?;
        }
        if let Some(positions) = published {
            write!(table, "\n        @ {}", show(&positions))?;
        }
        table.push_str(";\n");
    }
    Ok(table + "}\n")
}
