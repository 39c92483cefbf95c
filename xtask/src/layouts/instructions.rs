//! The table of opcode classes, from each real interpreter.

use std::fmt::Write;
use std::process::Command;

use anyhow::Result;
use stackglass_testkit::BUILDS;

use super::walker;
use crate::install;
use crate::shell::read;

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
        let python = install::program(build, "python3")?;
        writeln!(table, "    &[ // {build}")?;
        for line in
            read(Command::new(&python).arg(walker().join("probes/instructions.py")))?.lines()
        {
            writeln!(table, "        {line}")?;
        }
        table.push_str("    ],\n");
    }
    Ok(table + "];\n")
}
