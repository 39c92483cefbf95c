//! Writes a recording on the caller's thread.

use std::io::{self, Read, Seek, Write};
use std::path::Path;

use stackglass_model::{Batch, Facts};

use super::assembler::Assembler;
use super::encoder::Encoder;
use crate::Compression;

/// The same calls always give the same bytes. For live samples, use [`Writer`](crate::Writer).
pub struct Recorder<W> {
    encoder: Encoder,
    assembler: Assembler<W>,
}

impl<W: Read + Write + Seek> Recorder<W> {
    /// Tables that outgrow memory wait in nameless files in `folder`.
    pub fn new(out: W, compression: Compression, folder: &Path) -> io::Result<Self> {
        Ok(Self { encoder: Encoder::new(), assembler: Assembler::new(out, compression, folder)? })
    }

    pub fn add(&mut self, batch: &Batch<'_>) -> io::Result<()> {
        self.encoder.add(batch, &mut self.assembler)
    }

    /// Writes a chunk with everything added so far.
    pub fn flush(&mut self, facts: &Facts) -> io::Result<()> {
        self.encoder.flush(facts, &mut self.assembler)
    }

    /// Returns the finished recording. Without compression it is in the empty file that `another`
    /// gives.
    pub fn finish(
        mut self,
        facts: &Facts,
        another: impl FnOnce() -> io::Result<W>,
    ) -> io::Result<W> {
        self.encoder.finish(facts, &mut self.assembler)?;
        self.assembler.finish(facts, another)
    }
}
