//! The `info` command.

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn execute(_: Args) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("`info` is not built yet")
}
