//! The `replay` command.

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn execute(_: Args) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("`replay` is not built yet")
}
