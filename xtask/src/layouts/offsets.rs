//! Compiles a probe against the headers of each build, and prints what it measured as a table.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use stackglass_testkit::BUILDS;

use crate::install;

/// A free-threaded 3.15 cannot be installed, so the ordinary build's headers stand in for it.
const COLUMNS: usize = BUILDS.len() + 1;
const BASE_PLATFORM: &str = "LinuxX64";
const PUBLISHED: &str = "published";

type Cells = [Option<i64>; COLUMNS];

/// For each row, its cells on each platform and its positions in `_Py_DebugOffsets`.
type Rows = BTreeMap<String, BTreeMap<&'static str, Cells>>;

/// The walker's name for each platform, conda's, and the compiler's.
const PLATFORMS: [(&str, &str, &str); 4] = [
    (BASE_PLATFORM, "linux-64", "x86_64-linux-gnu"),
    ("LinuxArm64", "linux-aarch64", "aarch64-linux-gnu"),
    ("MacOs", "osx-arm64", "aarch64-macos"),
    ("Windows", "win-64", "x86_64-windows-gnu"),
];

/// Only `pyconfig.h` differs between the platforms' headers. This version's serves every version,
/// since not all of them can be installed for every platform.
const CONFIGURED: &str = "3.14";

/// Compiles for a platform against the headers of `build`.
fn compiler(conda: &str, target: &str, build: &str) -> Result<Command> {
    let foreign = install::environment(&format!("{conda}/{CONFIGURED}"))?.join("include");
    let mut places = [foreign.join(format!("python{CONFIGURED}")), foreign].into_iter();
    let configuration = places.find(|place| place.exists()).context("no headers")?;
    let mut compiler = Command::new(install::program("zig", "zig")?);
    compiler
        .args(["cc", "-target", target, "-g0", "-include"])
        .arg(configuration.join("pyconfig.h"));
    // On Windows the file has another guard, which would not keep the build's own out.
    compiler.args(target.contains("windows").then_some("-DPy_PYCONFIG_H"));
    compiler.arg("-I").arg(install::environment(build)?.join(format!("include/python{build}")));
    Ok(compiler)
}

/// Starts every platform's compiler at once, and gives what each wrote.
fn assemble(probe: &Path, build: &str, free_threaded: bool) -> Result<Vec<(&'static str, String)>> {
    let folder = tempfile::tempdir()?;
    let mut running = Vec::new();
    for (platform, conda, target) in PLATFORMS {
        let (mut compiler, output) =
            (compiler(conda, target, build)?, folder.path().join(platform));
        compiler
            .env("ZIG_GLOBAL_CACHE_DIR", folder.path())
            .env("ZIG_LOCAL_CACHE_DIR", folder.path());
        compiler.args(free_threaded.then_some("-DPy_GIL_DISABLED=1"));
        running.push((
            platform,
            compiler.args(["-w", "-S", "-o"]).arg(&output).arg(probe).spawn()?,
            output,
        ));
    }
    let finished = running.into_iter().map(|(platform, mut compiler, output)| {
        ensure!(compiler.wait()?.success(), "{} fails for {build} on {platform}", probe.display());
        Ok((platform, fs::read_to_string(output)?))
    });
    finished.collect()
}

fn measure(probe: &Path) -> Result<Rows> {
    let installable = BUILDS.into_iter().map(|build| (build, build.ends_with('t')));
    let builds = installable.chain([(BUILDS[BUILDS.len() - 1], true)]);
    let mut rows = Rows::new();
    for (column, (build, free_threaded)) in builds.enumerate() {
        for (platform, assembly) in assemble(probe, build, free_threaded)? {
            for (_, line) in assembly.lines().filter_map(|line| line.split_once("\"@@ ")) {
                let mut words = line.split(' ');
                let mut word = || words.next().with_context(|| format!("a short line: {line}"));
                let (kind, name, value) = (word()?, word()?, word()?);
                let key = if kind == PUBLISHED { PUBLISHED } else { platform };
                let cells = rows.entry(name.to_owned()).or_default().entry(key).or_default();
                let value = value.trim_start_matches(['$', '#']).parse()?;
                let is_shared = cells[column].replace(value).is_none_or(|other| other == value);
                ensure!(is_shared, "{name} of {build} has two values on {platform}");
            }
        }
    }
    ensure!(!rows.is_empty(), "{} measured nothing", probe.display());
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
