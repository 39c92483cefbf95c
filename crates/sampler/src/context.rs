//! What the parts of the sampler share while they work.

use std::time::Duration;

use stackglass_model::{Facts, Sample, Tables};
use stackglass_process::{Host, Pid};

use crate::Config;
use crate::clock::Micros;
use crate::native::NativeStacks;

/// News for the user of a [`Sampler`](crate::Sampler), apart from samples.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// Something that the user should know, in words.
    Note(String),
    /// No later batch has samples of this process.
    Ended { pid: Pid, started: u64 },
}

pub(crate) struct Context<'h> {
    pub(crate) host: &'h mut dyn Host,
    pub(crate) config: Config,
    /// Time 0, on the host's clock.
    pub(crate) start: Duration,
    /// When the current tick was taken.
    pub(crate) time: Micros,
    /// The time that the ticks so far stand for. It advances by whole intervals.
    pub(crate) covered: Micros,
    /// So many processes are sampled that it pays to find out which are idle.
    pub(crate) crowded: bool,
    pub(crate) native: Option<NativeStacks>,
    pub(crate) tables: Tables,
    pub(crate) samples: Vec<Sample>,
    pub(crate) facts: Facts,
    pub(crate) events: Vec<Event>,
    /// What [`note_once`](Self::note_once) has said.
    pub(crate) said: Vec<String>,
}

impl Context<'_> {
    pub(crate) fn now(&self) -> Micros {
        let elapsed = self.host.now().saturating_sub(self.start);
        elapsed.as_secs() * 1_000_000 + u64::from(elapsed.subsec_micros())
    }

    /// For notes of which there are only a few kinds.
    pub(crate) fn note_once(&mut self, note: String) {
        if !self.said.contains(&note) {
            self.said.push(note.clone());
            self.note(note);
        }
    }

    pub(crate) fn note(&mut self, note: String) {
        self.events.push(Event::Note(note));
    }
}
