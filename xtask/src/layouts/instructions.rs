//! The table of opcode classes, from each real interpreter.

use std::fmt::Write;

use anyhow::{Context, Result};
use stackglass_testkit::{BUILDS, python};

use super::{stdout_of, walker};

pub(super) fn table() -> Result<String> {
    let mut table = String::from(
        "//! Written by `cargo xtask layouts` from `probes/instructions.py`.\n\n\
         /// From 3.8 on, each opcode's class, and the number of its cache entries in hexadecimal.\n\
         #[rustfmt::skip]\n\
         pub(crate) const OPCODES: &[[&[u8; 256]; 2]] = &[\n",
    );
    for build in BUILDS.into_iter().filter(|build| !build.ends_with('t')) {
        let python = python(build).with_context(|| format!("CPython {build} is not installed"))?;
        writeln!(table, "    [ // {build}")?;
        for line in
            stdout_of(python.command().arg(walker().join("probes/instructions.py")))?.lines()
        {
            writeln!(table, "        b\"{line}\",")?;
        }
        table.push_str("    ],\n");
    }
    Ok(table + "];\n")
}
