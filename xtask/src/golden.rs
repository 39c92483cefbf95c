//! `cargo xtask golden`.

#[derive(clap::Args)]
pub(crate) struct Args {}

pub(crate) fn execute(_: Args) -> anyhow::Result<()> {
    anyhow::bail!("`golden` is not built yet")
}
