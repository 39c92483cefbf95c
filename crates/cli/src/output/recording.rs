//! Writes and reads recordings.

use std::path::Path;

use anyhow::{Result, anyhow};
use stackglass_format::{Recordings, Writer};
use stackglass_model::{Batch, Facts, Sink, Source, StreamError};

use crate::messages::say;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Compression {
    /// The same as zstd
    Auto,
    Zstd,
    /// For a CPython built without zstd
    None,
}

impl From<Compression> for stackglass_format::Compression {
    fn from(compression: Compression) -> Self {
        match compression {
            Compression::Auto | Compression::Zstd => Self::Zstd,
            Compression::None => Self::None,
        }
    }
}

pub(crate) struct Recording(Writer);

impl Recording {
    pub(crate) fn create(path: &Path, compression: Compression) -> Result<Self> {
        Ok(Self(Writer::create(path, compression.into())?))
    }

    pub(crate) fn finish(self, facts: &Facts) -> Result<()> {
        Ok(self.0.finish(facts)?)
    }
}

impl Sink for Recording {
    fn accept(&mut self, batch: &Batch<'_>) -> Result<(), StreamError> {
        self.0.accept(batch).map_err(|error| match self.0.saved() {
            0 => error,
            saved => format!("{error}; its first {saved} samples can be replayed").into(),
        })
    }
}

/// Gives `sink` all of a recording, or of a folder of them.
pub(crate) fn read(path: &Path, sink: &mut dyn Sink) -> Result<Facts> {
    let mut recordings = Recordings::open(&[path.to_owned()])?;
    let poured = pour(&mut recordings, sink, |_| {});
    warn(&mut recordings);
    poured.map(|()| recordings.facts().clone())
}

/// Gives `sink` every batch, and calls `between` after each.
pub(crate) fn pour(
    recordings: &mut Recordings,
    sink: &mut dyn Sink,
    mut between: impl FnMut(&Recordings),
) -> Result<()> {
    while let Some(batch) = recordings.next_batch().map_err(|error| anyhow!(error))? {
        sink.accept(&batch).map_err(|error| anyhow!(error))?;
        between(recordings);
    }
    Ok(())
}

/// Says what was wrong with the files that have been read.
pub(crate) fn warn(recordings: &mut Recordings) {
    for warning in recordings.take_warnings() {
        say(format_args!("warning: {warning}"));
    }
}
