//! `cargo xtask layouts`.

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn execute(_: Args) -> anyhow::Result<()> {
    anyhow::bail!("`layouts` is not built yet")
}
