//! `cargo xtask soak`.

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn execute(_: Args) -> anyhow::Result<()> {
    anyhow::bail!("`soak` is not built yet")
}
