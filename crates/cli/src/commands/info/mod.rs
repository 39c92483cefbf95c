//! The `info` command: what a recording holds, and whether it is whole.

mod census;
mod text;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use serde::Serialize;
use stackglass_format::{Compression, Reader, Shortfall};
use stackglass_model::{Facts, Loss, Mode, Source};

use self::census::Census;

/// Check a recording, and show what it holds
#[derive(clap::Args)]
pub(crate) struct Args {
    /// A recording by stackglass or CPython
    file: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// The fields are those of the JSON output.
#[derive(Serialize)]
struct Info<'a> {
    path: String,
    bytes: u64,
    writer: &'static str,
    compression: &'static str,
    state: &'static str,
    missing_samples: Option<u64>,
    date: Option<String>,
    host: Option<&'a str>,
    command: &'a [String],
    pid: Option<u32>,
    labels: BTreeMap<&'a str, &'a str>,
    mode: Option<&'static str>,
    capture: Option<Vec<String>>,
    interval_us: u64,
    duration_us: u64,
    ticks: u64,
    samples: u64,
    losses: BTreeMap<&'static str, u64>,
    #[serde(flatten)]
    census: Census,
    #[serde(skip)]
    facts: &'a Facts,
    #[serde(skip)]
    shortfall: Option<Shortfall>,
}

impl<'a> Info<'a> {
    fn new(path: &Path, reader: &'a Reader, census: Census) -> Self {
        let (facts, shortfall) = (reader.facts(), reader.shortfall());
        Self {
            path: path.display().to_string(),
            bytes: reader.size(),
            writer: if reader.is_extended() { "stackglass" } else { "CPython" },
            compression: if reader.compression() == Compression::Zstd { "zstd" } else { "none" },
            state: shortfall.map_or("complete", |shortfall| shortfall.fault.name()),
            missing_samples: shortfall.map_or(Some(0), |shortfall| shortfall.missing),
            date: date(facts).map(|date| date.to_string()),
            host: Some(facts.host.as_str()).filter(|host| !host.is_empty()),
            command: &facts.command,
            pid: facts.pid,
            labels: facts.labels.iter().map(|(key, value)| (&**key, &**value)).collect(),
            mode: facts.mode.map(Mode::name),
            capture: (facts.capture)
                .map(|capture| capture.iter_names().map(|(name, _)| name.to_lowercase()).collect()),
            interval_us: facts.interval,
            duration_us: facts.duration,
            ticks: facts.ticks,
            samples: facts.samples,
            losses: Loss::ALL.iter().map(|&loss| (loss.key(), facts.losses.get(loss))).collect(),
            census,
            facts,
            shortfall,
        }
    }
}

fn date(facts: &Facts) -> Option<Timestamp> {
    Timestamp::from_microsecond(facts.date?.try_into().ok()?).ok()
}

pub(crate) fn execute(args: Args) -> Result<ExitCode> {
    let mut reader = Reader::open(&args.file)?;
    let mut census = Census::default();
    while let Some(batch) = reader.next_batch().map_err(|error| anyhow!(error))? {
        census.count(&batch);
    }
    let info = Info::new(&args.file, &reader, census);
    let text = if args.json { serde_json::to_string_pretty(&info)? } else { text::render(&info) };
    writeln!(io::stdout(), "{text}")?;
    Ok(ExitCode::SUCCESS)
}
