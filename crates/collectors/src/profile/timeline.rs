//! The order of each thread's samples, spooled to a temporary file.
//!
//! The file holds one chain of segments for each thread. A segment is the offset of the next one
//! (0 for none), a count, and that many runs.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, PoisonError};
use std::{env, mem};

use byteorder::{LE, ReadBytesExt, WriteBytesExt};
use stackglass_model::{Sample, StackId, Status};

use super::jitter;
use crate::Cell;

const BUFFERED_RUNS: usize = 1 << 16;
const RUN_BYTES: usize = 26;

/// Samples of one thread that follow each other with one stack and status.
///
/// A thread's runs never overlap. Each lies within two intervals of when it was sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// Microseconds since the start of the recording.
    pub start: u64,
    /// The length in microseconds.
    pub weight: u64,
    pub samples: u32,
    pub stack: StackId,
    pub status: Status,
}

impl Run {
    pub fn end(&self) -> u64 {
        self.start.saturating_add(self.weight)
    }

    fn write(&self, out: &mut Vec<u8>) -> io::Result<()> {
        out.write_u64::<LE>(self.start)?;
        out.write_u64::<LE>(self.weight)?;
        out.write_u32::<LE>(self.samples)?;
        out.write_u32::<LE>(self.stack.index() as u32)?;
        out.write_u16::<LE>(self.status.bits())
    }

    fn read(mut bytes: &[u8]) -> io::Result<Self> {
        Ok(Self {
            start: bytes.read_u64::<LE>()?,
            weight: bytes.read_u64::<LE>()?,
            samples: bytes.read_u32::<LE>()?,
            stack: StackId::from_index(bytes.read_u32::<LE>()? as usize),
            status: Status::from_bits_retain(bytes.read_u16::<LE>()?),
        })
    }
}

#[derive(Debug, Default)]
struct Track {
    /// The offsets of the first and the last segment.
    chain: Option<(u64, u64)>,
    buffered: Vec<Run>,
    open: Option<Run>,
}

#[derive(Debug)]
pub(super) struct Timeline {
    /// Readers share its position.
    file: Mutex<File>,
    tracks: Vec<Track>,
    buffered: usize,
}

fn explain(error: io::Error) -> io::Error {
    let folder = env::temp_dir();
    let advice = "set TMPDIR to a writable folder with free space";
    let message = format!("cannot keep the timeline in {}: {error}; {advice}", folder.display());
    io::Error::new(error.kind(), message)
}

impl Timeline {
    pub(super) fn new() -> io::Result<Self> {
        let file = Mutex::new(tempfile::tempfile().map_err(explain)?);
        Ok(Self { file, tracks: Vec::new(), buffered: 0 })
    }

    #[inline]
    pub(super) fn add(&mut self, cell: &Cell, sample: &Sample, interval: u64) -> io::Result<()> {
        let thread = cell.thread as usize;
        if self.tracks.len() <= thread {
            self.tracks.resize_with(thread + 1, Track::default);
        }
        let track = &mut self.tracks[thread];
        let weight = u64::from(sample.weight);
        let status = sample.status - Status::NEW_STEP;
        // A weight of more than one interval stands for the ticks that were missed before it.
        let start = sample.time.saturating_sub(weight.saturating_sub(interval));
        let mut run = Run { start, weight, samples: 1, stack: cell.stack, status };
        if let Some(open) = &mut track.open {
            if start <= open.end().saturating_add(jitter(interval)) {
                if (open.stack, open.status) == (run.stack, status) && open.samples < u32::MAX {
                    open.weight += weight;
                    open.samples += 1;
                    return Ok(());
                }
                run.start = open.end();
            }
            track.buffered.push(*open);
            self.buffered += 1;
        }
        track.open = Some(run);
        if self.buffered >= BUFFERED_RUNS { self.spill().map_err(explain) } else { Ok(()) }
    }

    #[cold]
    fn spill(&mut self) -> io::Result<()> {
        let file = self.file.get_mut().unwrap_or_else(PoisonError::into_inner);
        let mut segment = Vec::new();
        for track in self.tracks.iter_mut().filter(|track| !track.buffered.is_empty()) {
            segment.clear();
            segment.write_u64::<LE>(0)?;
            segment.write_u32::<LE>(track.buffered.len() as u32)?;
            track.buffered.iter().try_for_each(|run| run.write(&mut segment))?;
            let offset = file.seek(SeekFrom::End(0))?;
            file.write_all(&segment)?;
            if let Some((_, last)) = track.chain {
                file.seek(SeekFrom::Start(last))?;
                file.write_u64::<LE>(offset)?;
            }
            track.chain = Some((track.chain.map_or(offset, |(first, _)| first), offset));
            self.buffered -= mem::take(&mut track.buffered).len();
        }
        Ok(())
    }

    pub(super) fn runs(&self, thread: u32) -> impl Iterator<Item = io::Result<Run>> {
        self.tracks.get(thread as usize).into_iter().flat_map(move |track| {
            let mut next = track.chain.map(|(first, _)| first);
            let mut segment = Vec::new().into_iter();
            let spilled = std::iter::from_fn(move || {
                if segment.len() == 0 {
                    match self.read_segment(next.take()?) {
                        Ok((runs, following)) => (segment, next) = (runs.into_iter(), following),
                        Err(error) => return Some(Err(explain(error))),
                    }
                }
                segment.next().map(Ok)
            });
            spilled.chain(track.buffered.iter().chain(&track.open).copied().map(Ok))
        })
    }

    fn read_segment(&self, offset: u64) -> io::Result<(Vec<Run>, Option<u64>)> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(offset))?;
        let next = Some(file.read_u64::<LE>()?).filter(|&next| next != 0);
        let mut bytes = vec![0; file.read_u32::<LE>()? as usize * RUN_BYTES];
        file.read_exact(&mut bytes)?;
        Ok((bytes.chunks(RUN_BYTES).map(Run::read).collect::<io::Result<_>>()?, next))
    }
}
