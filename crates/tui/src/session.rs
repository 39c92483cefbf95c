//! The view's thread: takes slices and keys, and redraws.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::{Duration, Instant};

use crossterm::event::Event;
use stackglass_model::Facts;

use crate::controls::{Action, Controls};
use crate::draw::{Scene, draw};
use crate::feed::Slice;
use crate::history::{History, Snapshot};
use crate::listing::Listing;
use crate::screen::Screen;
use crate::view::{Flags, read_keys};
use crate::{Save, Transcript};

const REFRESH: Duration = Duration::from_millis(500);
/// A large profile is refreshed less often, to use at most one part in this many of a core.
const REST_FACTOR: u32 = 20;

pub(crate) enum Message {
    Samples(Box<Slice>),
    Input(Event),
    Close,
}

pub(crate) struct Session {
    history: History,
    snapshot: Snapshot,
    listing: Listing,
    controls: Controls,
    save: Save,
    transcript: Option<Transcript>,
}

impl Session {
    pub(crate) fn new(facts: &Facts, save: Save, transcript: Option<Transcript>) -> Self {
        let mut history = History::default();
        history.latest = Facts { samples: 0, ..facts.clone() };
        let controls = Controls::new(transcript.is_some());
        let (snapshot, listing) = (history.snapshot(None), Listing::default());
        Self { history, snapshot, listing, controls, save, transcript }
    }

    pub(crate) fn run(
        mut self,
        messages: &Receiver<Message>,
        keys: SyncSender<Message>,
        flags: &Arc<Flags>,
    ) -> io::Result<()> {
        let mut screen = Screen::take()?;
        read_keys(keys, Arc::clone(flags))?;
        let mut due = Instant::now();
        while !flags.closing.load(Ordering::Relaxed) {
            let now = Instant::now();
            if now >= due {
                if !self.controls.paused {
                    self.refresh();
                }
                due = Instant::now() + REFRESH.max(now.elapsed() * REST_FACTOR);
                screen.draw(true, |frame| draw(frame, &self.scene()))?;
            }
            match messages.recv_timeout(due.saturating_duration_since(Instant::now())) {
                Ok(Message::Samples(slice)) => self.history.add(*slice),
                Ok(Message::Input(event)) => {
                    self.answer(&event, flags);
                    screen.draw(false, |frame| draw(frame, &self.scene()))?;
                }
                Ok(Message::Close) | Err(_) => {}
            }
        }
        Ok(())
    }

    fn answer(&mut self, event: &Event, flags: &Flags) {
        let Some(key) = event.as_key_press_event() else { return };
        match self.controls.press(key, &self.listing) {
            Action::List => self.list(),
            Action::Refresh => self.refresh(),
            Action::Reset => {
                self.history.reset();
                self.refresh();
            }
            Action::Save => {
                self.refresh();
                let profile = self.history.profile(&self.snapshot);
                self.controls.notice = (self.save)(profile, &self.snapshot.facts);
            }
            Action::Quit => flags.quit.store(true, Ordering::Relaxed),
        }
    }

    fn refresh(&mut self) {
        self.snapshot = self.history.snapshot(self.controls.window());
        self.list();
    }

    fn list(&mut self) {
        let profile = self.history.profile(&self.snapshot);
        self.listing = Listing::new(profile, &self.snapshot, &self.controls);
    }

    fn scene(&self) -> Scene<'_> {
        Scene {
            listing: &self.listing,
            controls: &self.controls,
            facts: &self.snapshot.facts,
            skipped: self.history.skipped,
            transcript: self.transcript.as_ref(),
        }
    }
}
