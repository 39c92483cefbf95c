//! A recording that is read whole, to compare another with.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use stackglass_collectors::Profile;
use stackglass_model::{Capture, Facts, Mode};

use super::recording;
use crate::messages::{UsageError, say};

pub(crate) struct Baseline {
    pub(crate) profile: Profile,
    pub(crate) facts: Facts,
    path: PathBuf,
}

/// The options that change which stacks are sampled.
const SHAPING: [(Capture, &str); 6] = [
    (Capture::ALL_THREADS, "the choice of threads"),
    (Capture::NATIVE_MARKERS, "--native"),
    (Capture::NATIVE_STACKS, "native stacks"),
    (Capture::GC, "--no-gc"),
    (Capture::ASYNC_RUNNING, "--async-aware"),
    (Capture::ASYNC_ALL, "--async-mode"),
];

impl Baseline {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let mut profile = Profile::default();
        let facts = recording::read(path, &mut profile)?;
        ensure!(!profile.cells().is_empty(), "{} has no samples to compare", path.display());
        Ok(Self { facts: profile.complete(&facts), profile, path: path.to_owned() })
    }

    /// Time on a CPU says nothing about time on the wall.
    pub(crate) fn check_mode(&self, other: &Facts) -> Result<(), UsageError> {
        let mode =
            |facts: &Facts| facts.mode.map(|it| if it == Mode::All { Mode::Wall } else { it });
        match (mode(&self.facts), mode(other)) {
            (Some(old), Some(new)) if old != new => Err(UsageError(format!(
                "{} was sampled in {} mode and the other profile in {} mode; give both one --mode",
                self.path.display(),
                old.name(),
                new.name(),
            ))),
            _ => Ok(()),
        }
    }

    pub(crate) fn warn_of_capture(&self, other: &Facts) {
        let Some((old, new)) = self.facts.capture.zip(other.capture) else { return };
        for (_, option) in SHAPING.into_iter().filter(|&(flag, _)| (old ^ new).contains(flag)) {
            say(format_args!(
                "warning: the profiles differ in {option}, which can look like a change"
            ));
        }
    }
}
