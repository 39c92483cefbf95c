//! Writes and reads recordings.

use std::path::Path;

use anyhow::{Result, bail};
use stackglass_model::{Batch, Facts, Sink, StreamError};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Compression {
    Auto,
    Zstd,
    None,
}

pub(crate) struct Recording;

impl Recording {
    pub(crate) fn create(_: &Path, _: Compression, _: &Facts) -> Result<Self> {
        bail!("recordings are not built yet")
    }

    pub(crate) fn finish(self, _: &Facts) -> Result<()> {
        Ok(())
    }
}

impl Sink for Recording {
    fn accept(&mut self, _: &Batch<'_>) -> Result<(), StreamError> {
        Ok(())
    }
}

pub(crate) fn read(_: &Path, _: &mut dyn Sink) -> Result<Facts> {
    bail!("recordings are not built yet")
}
