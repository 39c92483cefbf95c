//! `cargo xtask opcodes`: asks each real interpreter for its instruction names, and writes the tables.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use stackglass_testkit::BUILDS;

use crate::{install, shell};

/// Prints `NUMBER NAME`, and the general instruction after a specialised or instrumented one.
const LIST: &str = r#"
import dis
general = getattr(dis, "deoptmap", {})
for number, name in enumerate(getattr(dis, "_all_opname", dis.opname)[:256]):
    base = general.get(name) or name.replace("INSTRUMENTED_", "")
    if not name.startswith("<"):
        print(number, name, *([base] if base != name and base in dis.opmap else []))
"#;

/// Regenerate the tables of opcode names
#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn execute(_: Args) -> Result<()> {
    for build in BUILDS.into_iter().filter(|build| !build.ends_with('t')) {
        fs::write(table(build), list(&install::program(build, "python3")?)?)?;
    }
    Ok(())
}

/// A free-threaded build numbers its instructions as the ordinary one does.
fn table(build: &str) -> PathBuf {
    let version = build.trim_end_matches('t');
    shell::root().join(format!("crates/collectors/src/opcodes/{version}.txt"))
}

fn list(python: &Path) -> Result<String> {
    shell::read(Command::new(python).args(["-I", "-c", LIST]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_committed_tables_are_what_the_interpreters_say() {
        for python in stackglass_testkit::pythons(8) {
            let committed = fs::read_to_string(table(python.build)).unwrap();
            let stale = format!("{} is stale: run `cargo xtask opcodes`", python.build);
            assert!(committed.lines().eq(list(&python.path).unwrap().lines()), "{stale}");
        }
    }
}
