//! What must hold for any input. The property tests and the fuzz targets both run these.

pub(crate) mod by_hand;
pub(crate) mod replayed;
pub(crate) mod script;
pub(crate) mod stage;

use std::io::{self, Read, Seek, SeekFrom, Write};

use arbitrary::{Result, Unstructured};
use stackglass_format::{Compression, Fault, Reader, Recorder};
use stackglass_model::{Batch, FrameKind, Loss, Sample, Source};

use self::by_hand::{CpythonFile, with_chunk};
use self::replayed::{Replayed, open, without_extension};
use self::script::{Script, Written};
use self::stage::Stage;

/// Everything comes back exactly, and CPython's part of the file has the same stacks.
pub(crate) fn round_trip(data: &mut Unstructured<'_>) -> Result<()> {
    let compression = *data.choose(&[Compression::Zstd, Compression::None])?;
    let Written { bytes, mut expected, .. } = Script::play(data, compression)?;
    let read = Replayed::read(&bytes, &mut expected.tables).expect("our own file opens");
    assert_eq!(read.shortfall, None);
    assert_eq!(read.facts, expected.facts);
    assert_eq!(read.samples, expected.samples);

    let tables = &mut expected.tables;
    let theirs = Replayed::read(&without_extension(&bytes), tables).expect("CPython's part opens");
    let view = |samples: &[Sample]| {
        let seen = samples.iter().map(|sample| {
            let thread = tables.thread(sample.thread);
            let mut frames: Vec<_> = (tables.frames(sample.stack).map(|id| tables.frame(id)))
                .map(|frame| {
                    (
                        tables.string(frame.file),
                        tables.string(frame.name),
                        frame.location.line.max(-1),
                    )
                })
                .collect();
            if frames.len() > 256 {
                frames.truncate(255);
                frames.push(("~", FrameKind::Truncated.marker_name().unwrap_or_default(), -1));
            }
            ((thread.id, thread.interpreter), sample.time, sample.status.bits() & 0x3f, frames)
        });
        let mut seen: Vec<_> = seen.collect();
        seen.sort_by_key(|&(thread, ..)| thread);
        seen
    };
    assert_eq!(view(&theirs.samples), view(&expected.samples));
    Ok(())
}

/// A file cut at `length` gives every chunk before the cut, and says that it is not whole.
pub(crate) fn check_cut(written: &mut Written, length: usize) {
    let Written { bytes, unfinished, marks, expected } = written;
    for (file, fault) in [(&*bytes, Fault::Truncated), (&*unfinished, Fault::Unfinished)] {
        let Some(cut) = file.get(..length).filter(|cut| cut.len() < bytes.len()) else { continue };
        let mark = marks.iter().rfind(|mark| mark.size <= length);
        let Ok(mut read) = Replayed::read(cut, &mut expected.tables) else {
            assert!(mark.is_none(), "cut at {length}, a file with an intact chunk was refused");
            continue;
        };
        let shortfall = read.shortfall.expect("the cut is reported");
        assert_eq!(shortfall.fault, fault, "cut at {length}");
        assert!(expected.samples.starts_with(&read.samples), "cut at {length}");
        assert!(read.samples.len() >= mark.map_or(0, |mark| mark.samples), "cut at {length}");
        let missing = (expected.samples.len() - read.samples.len()) as u64;
        assert_eq!(shortfall.missing, (fault == Fault::Truncated).then_some(missing));
        if let Some(mark) = mark.filter(|mark| mark.size as u64 == shortfall.offset) {
            let mut facts = mark.facts.clone();
            facts.losses.add(Loss::Unsaved, shortfall.missing.unwrap_or(0));
            assert_eq!(std::mem::take(&mut read.facts), facts, "cut at {length}");
        }
    }
}

/// A flipped bit is reported, and no sample is ever wrong.
pub(crate) fn check_flip(written: &mut Written, bit: usize) {
    let mut bytes = written.bytes.clone();
    bytes[bit / 8] ^= 1 << (bit % 8);
    if let Ok(read) = Replayed::read(&bytes, &mut written.expected.tables) {
        assert!(read.shortfall.is_some(), "bit {bit} of {} bytes went unnoticed", bytes.len());
        assert!(written.expected.samples.starts_with(&read.samples), "bit {bit}");
    }
}

pub(crate) fn recovery(data: &mut Unstructured<'_>) -> Result<()> {
    let places: [u32; 4] = data.arbitrary()?;
    let compression = *data.choose(&[Compression::Zstd, Compression::None])?;
    let mut written = Script::play(data, compression)?;
    let size = written.bytes.len();
    for place in places.map(|place| place as usize) {
        check_flip(&mut written, place % (8 * size));
        if compression == Compression::Zstd {
            check_cut(&mut written, place % size);
        }
    }
    Ok(())
}

/// Reads any bytes to their end or to an error. Both the steps taken and the memory asked for must
/// be within a multiple of what was decoded.
pub(crate) fn check_linear(bytes: &[u8]) {
    /// Buffers whose size is fixed.
    const FIXED: u64 = 1 << 20;
    let mut work = None;
    let allocated = allocation_counter::measure(|| {
        let Ok(mut reader) = open(bytes) else { return };
        while let Ok(Some(_)) = Reader::next_batch(&mut reader) {}
        work = Some(reader.work());
    });
    let work = work.unwrap_or_default();
    let input = work.bytes + bytes.len() as u64;
    assert!(work.steps <= 2 * input, "{} steps for {input} bytes", work.steps);
    let allocated = allocated.bytes_total;
    assert!(allocated <= FIXED + 256 * input, "{allocated} bytes allocated for {input} bytes");
}

/// Any valid file of CPython's gives the stacks that its records describe, in linear work.
pub(crate) fn cpython_records(data: &mut Unstructured<'_>) -> Result<()> {
    let file = CpythonFile::arbitrary(data)?;
    let bytes = file.finish();
    check_linear(&bytes);
    let mut tables = stackglass_model::Tables::new();
    let read = Replayed::read(&bytes, &mut tables).expect("a valid file opens");
    let seen = read.samples.iter().map(|sample| {
        let lines = tables.frames(sample.stack).map(|frame| tables.frame(frame).location.line);
        (tables.thread(sample.thread).id, sample.time, sample.status.bits() as u8, lines.collect())
    });
    assert!(seen.eq(file.expected.iter().cloned()), "the samples differ");
    Ok(())
}

/// Any bytes, as a file and then behind valid checksums, where they reach the decoders.
pub(crate) fn any_bytes(data: &[u8]) {
    check_linear(data);
    let mut parts = data.splitn(3, |&byte| byte == 0xfe);
    let [definitions, samples, records] = [(); 3].map(|()| parts.next().unwrap_or_default());
    check_linear(&with_chunk(records, definitions, samples));
}

/// A file that keeps nothing.
#[derive(Default)]
pub(crate) struct Void;

impl Read for Void {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Ok(0)
    }
}

impl Write for Void {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Void {
    fn seek(&mut self, _: SeekFrom) -> io::Result<u64> {
        Ok(0)
    }
}

pub(crate) fn into_void() -> Recorder<Void> {
    Recorder::new(Void, Compression::Zstd, &std::env::temp_dir()).expect("nothing can fail")
}

/// Once the writer has seen a pattern of samples, more of it takes no more memory.
pub(crate) fn writer_bounded(data: &mut Unstructured<'_>) -> Result<()> {
    /// Room for a chunk that compresses less well than those before it.
    const SLACK: i64 = 8 << 10;
    let mut stage = Stage::default();
    let pattern: Vec<_> =
        (0..data.int_in_range(1..=16)?).map(|_| stage.sample(data)).collect::<Result<_>>()?;
    let mut samples: Vec<_> = pattern.iter().cycle().take(pattern.len() * 40).copied().collect();
    let (mut recorder, mut time) = (into_void(), 0);
    let mut rounds = |count| {
        for _ in 0..count {
            for sample in &mut samples {
                time += 1000;
                sample.time = time;
            }
            let batch = Batch { tables: &stage.tables, samples: &samples, facts: &stage.facts };
            recorder.add(&batch).and_then(|()| recorder.flush(&stage.facts)).expect("no failure");
        }
    };
    rounds(4);
    let growth = allocation_counter::measure(|| rounds(100)).bytes_current;
    assert!(growth <= SLACK, "the writer grew by {growth} bytes");
    Ok(())
}
