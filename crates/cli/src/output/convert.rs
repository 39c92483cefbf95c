//! Turns a recording into another format without a word, for the agent.

use std::path::Path;

use anyhow::Result;

use super::destination::replace;
use super::format::Format;
use super::recording;
use super::report::Report;

/// The formats that are one file and need no other input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum FileFormat {
    Flamegraph,
    Collapsed,
    Svg,
    Pprof,
    Speedscope,
    Gecko,
    ChromeTrace,
    Jsonl,
    Pstats,
}

impl FileFormat {
    const fn parts(self) -> (Format, &'static str) {
        match self {
            Self::Flamegraph => (Format::Flamegraph, "html"),
            Self::Collapsed => (Format::Collapsed, "collapsed"),
            Self::Svg => (Format::Svg, "svg"),
            Self::Pprof => (Format::Pprof, "pb.gz"),
            Self::Speedscope => (Format::Speedscope, "speedscope.json"),
            Self::Gecko => (Format::Gecko, "gecko.json"),
            Self::ChromeTrace => (Format::ChromeTrace, "trace.json"),
            Self::Jsonl => (Format::Jsonl, "jsonl"),
            Self::Pstats => (Format::Pstats, "pstats"),
        }
    }

    /// What its files end in, after a dot. No two formats share one.
    pub(crate) const fn ending(self) -> &'static str {
        self.parts().1
    }

    /// Replaces `to` atomically. It holds no source: a recording's paths may be a container's.
    pub(crate) fn convert(self, recording: &Path, to: &Path) -> Result<()> {
        let mut report = Report::new(self.parts().0, None)?;
        let facts = recording::read(recording, &mut report)?;
        replace(to, |out| report.write(&report.complete(&facts), out))
    }
}
