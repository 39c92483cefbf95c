//! `cargo xtask layouts`: measures real CPython builds and writes the walker's tables.

mod instructions;
mod offsets;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::shell::root;

/// Rewrite the tables of CPython's offsets and opcodes from real headers and interpreters.
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Change nothing, and fail if a table is out of date
    #[arg(long)]
    pub(crate) check: bool,
}

fn walker() -> PathBuf {
    root().join("crates/walker")
}

pub(crate) fn execute(args: Args) -> Result<()> {
    let mut tables = vec![("instructions".to_owned(), instructions::table()?)];
    for entry in fs::read_dir(walker().join("probes"))? {
        let probe = entry?.path();
        if let Some(name) = probe.file_name().and_then(|name| name.to_str()?.strip_suffix(".c")) {
            tables.push((name.to_owned(), offsets::table(&probe, name)?));
        }
    }
    for (name, table) in tables {
        let path = walker().join(format!("src/layout/tables/{name}.rs"));
        if args.check {
            let fresh = fs::read_to_string(&path).is_ok_and(|old| old == table);
            ensure!(fresh, "the table `{name}` is out of date: run `cargo xtask layouts`");
        } else {
            fs::write(&path, table).with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    Ok(())
}
