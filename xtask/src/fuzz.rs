//! `cargo xtask fuzz`.

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn execute(_: Args) -> anyhow::Result<()> {
    anyhow::bail!("`fuzz` is not built yet")
}
