//! The output formats, with the flag and the file names of each.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Summary,
    /// `--pstats` without `-o`.
    Table,
    Pstats,
    Collapsed,
    Flamegraph,
    DiffFlamegraph,
    Heatmap,
    Gecko,
    Jsonl,
    Speedscope,
    Pprof,
    ChromeTrace,
    Svg,
    Binary,
}

/// Endings that name one format. `.json` and `.txt` could be several.
const ENDINGS: [(&str, Format); 15] = [
    (".html", Format::Flamegraph),
    (".htm", Format::Flamegraph),
    (".svg", Format::Svg),
    (".bin", Format::Binary),
    (".pb.gz", Format::Pprof),
    (".pprof", Format::Pprof),
    (".pstats", Format::Pstats),
    (".prof", Format::Pstats),
    (".jsonl", Format::Jsonl),
    (".collapsed", Format::Collapsed),
    (".folded", Format::Collapsed),
    (".speedscope", Format::Speedscope),
    (".speedscope.json", Format::Speedscope),
    (".gecko.json", Format::Gecko),
    (".trace.json", Format::ChromeTrace),
];

impl Format {
    /// The format that a file name's ending stands for, and the ending's length.
    pub(super) fn of_name(path: &Path) -> Option<(Self, usize)> {
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        let (ending, format) = ENDINGS.iter().find(|(ending, _)| name.ends_with(ending))?;
        Some((*format, ending.len()))
    }

    /// What the format is called in messages, and its default name before and after `_PID`.
    const fn words(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Summary => ("summary", "summary", ".txt"),
            Self::Table | Self::Pstats => ("pstats profile", "pstats", ".pstats"),
            Self::Collapsed => ("collapsed stacks", "collapsed", ".txt"),
            Self::Flamegraph => ("flame graph", "flamegraph", ".html"),
            Self::DiffFlamegraph => ("differential flame graph", "diff_flamegraph", ".html"),
            Self::Heatmap => ("heat map", "heatmap", ""),
            Self::Gecko => ("Firefox Profiler profile", "gecko", ".json"),
            Self::Jsonl => ("JSONL profile", "jsonl", ".jsonl"),
            Self::Speedscope => ("speedscope profile", "speedscope", ".json"),
            Self::Pprof => ("pprof profile", "pprof", ".pb.gz"),
            Self::ChromeTrace => ("Chrome trace", "chrome_trace", ".json"),
            Self::Svg => ("SVG flame graph", "flamegraph", ".svg"),
            Self::Binary => ("recording", "binary", ".bin"),
        }
    }

    pub(super) const fn noun(self) -> &'static str {
        self.words().0
    }

    pub(super) fn default_name(self, pid: &str) -> String {
        let (_, stem, extension) = self.words();
        format!("{stem}_{pid}{extension}")
    }

    /// Whether it is text for a person, which goes to stdout by default.
    pub(super) const fn is_text(self) -> bool {
        matches!(self, Self::Summary | Self::Table)
    }

    pub(super) const fn is_html(self) -> bool {
        matches!(self, Self::Flamegraph | Self::DiffFlamegraph | Self::Heatmap)
    }

    pub(super) const fn shows_stalls(self) -> bool {
        matches!(self, Self::Summary | Self::Flamegraph | Self::DiffFlamegraph)
    }

    pub(super) const fn needs_timeline(self) -> bool {
        use Format::{ChromeTrace, DiffFlamegraph, Flamegraph, Gecko, Speedscope};
        matches!(self, Flamegraph | DiffFlamegraph | Gecko | Speedscope | ChromeTrace)
    }
}
