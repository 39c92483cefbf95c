//! `cargo xtask golden`: checks our exports of CPython's recordings, and the command reference.

use anyhow::Result;

use crate::shell::{cargo, run};

/// Check the exports of the recordings in testdata/tachyon-corpus, and docs/commands.md
#[derive(clap::Args)]
pub(crate) struct Args {
    /// Rewrite them. The snapshots must still agree with CPython's own exports
    #[arg(long)]
    update: bool,
}

pub(crate) fn execute(args: Args) -> Result<()> {
    let update = if args.update { "always" } else { "no" };
    let test = ["test", "--package", "stackglass", "--bins", "--test", "recording", "golden"];
    run(cargo().args(test).env("INSTA_UPDATE", update))
}
