//! `cargo xtask test`: installs what the tests use, runs them, and lists what they skipped.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;

use anyhow::{Result, ensure};
use stackglass_testkit::skips_are_failures;

use crate::install::{self, Installer};
use crate::shell::{cargo, run};

/// Install the interpreters and tools that the tests use, and run the tests
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Arguments for `cargo test` [default: --workspace]
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

pub(crate) fn execute(args: Args) -> Result<()> {
    install_what_we_can();

    let log = tempfile::NamedTempFile::new()?;
    let mut test = cargo();
    test.args(["test", "--no-fail-fast"]).env("STACKGLASS_SKIP_LOG", log.path());
    test.args(args.arguments.is_empty().then_some("--workspace")).args(args.arguments);
    let outcome = run(&mut test);

    let log = fs::read_to_string(log.path())?;
    let skipped: BTreeSet<&str> = log.lines().collect();
    if !skipped.is_empty() {
        eprintln!("\nTests were skipped for want of:");
        skipped.iter().for_each(|what| eprintln!("  {what}"));
    }
    outcome?;
    // A test that expects a panic, or drops a thread's, can hide the failure that a skip raises.
    ensure!(skipped.is_empty() || !skips_are_failures(), "CI allows no skips");
    Ok(())
}

/// What cannot be installed is left to the tests, which look on `PATH` and else record a skip.
fn install_what_we_can() {
    let mut names = install::for_tests();
    if Installer::find().is_none() {
        eprintln!("No micromamba, mamba, conda or uv: testing what is cached or on PATH.");
        names.clear();
    }
    let environments = names.into_iter().map(|name| install::environment(&name).map(drop));
    for error in environments.chain([install::node_modules()]).filter_map(Result::err) {
        eprintln!("warning: {error:#}");
    }
}
