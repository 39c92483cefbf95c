//! The table of opcode classes, from each real interpreter.

use std::fmt::Write;

use anyhow::{Context, Result};
use stackglass_testkit::{BUILDS, python};

use super::{stdout_of, walker};

pub(super) fn table() -> Result<String> {
    let mut table = String::from(
        "//! Written by `cargo xtask layouts` from `probes/instructions.py`.\n\n\
         use crate::code::Jump::{Absolute, Forward, Never};\n\
         use crate::code::Role::{Call, Implicit, Inert, Loop, Prefix, Return};\n\
         use crate::code::{Operation, op};\n\n\
         /// For each version from 3.8 on, its operations and the opcodes that have them.\n\
         #[rustfmt::skip]\n\
         pub(crate) const OPCODES: &[&[(Operation, &[u8])]] = &[\n",
    );
    for build in BUILDS.into_iter().filter(|build| !build.ends_with('t')) {
        let python = python(build).with_context(|| format!("CPython {build} is not installed"))?;
        writeln!(table, "    &[ // {build}")?;
        for line in
            stdout_of(python.command().arg(walker().join("probes/instructions.py")))?.lines()
        {
            writeln!(table, "        {line}")?;
        }
        table.push_str("    ],\n");
    }
    Ok(table + "];\n")
}
