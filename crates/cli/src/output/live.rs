//! The live view.

use anyhow::{Result, bail};
use stackglass_model::{Batch, Facts, Sink, StreamError};

pub(super) struct Live;

impl Live {
    pub(super) fn open() -> Result<Self> {
        bail!("the live view is not built yet")
    }

    pub(super) fn wants_stop(&self) -> bool {
        false
    }

    pub(super) fn finish(self, _: &Facts) -> Result<()> {
        Ok(())
    }
}

impl Sink for Live {
    fn accept(&mut self, _: &Batch<'_>) -> Result<(), StreamError> {
        Ok(())
    }
}
