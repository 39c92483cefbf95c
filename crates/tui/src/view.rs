//! The view as the sampler's thread sees it: a sink that never waits.

use std::env;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use stackglass_collectors::Profile;
use stackglass_model::{Batch, Facts, Sink, StreamError};

use crate::Transcript;
use crate::feed::Feed;
use crate::session::{Message, Session};

/// Slices that may wait for the view. Later ones are dropped, and the view says so.
const QUEUED_SLICES: usize = 16;

/// Writes what is on screen to a file, and returns a line that says how that went.
pub type Save = Arc<dyn Fn(&Profile, &Facts) -> String + Send + Sync>;

#[derive(Default)]
pub(crate) struct Flags {
    pub(crate) quit: AtomicBool,
    pub(crate) closing: AtomicBool,
}

/// Takes over stderr's terminal at the first batch, until it is closed or dropped.
pub struct LiveView {
    save: Save,
    transcript: Option<Transcript>,
    feed: Feed,
    flags: Arc<Flags>,
    running: Option<(SyncSender<Message>, JoinHandle<io::Result<()>>)>,
}

impl LiveView {
    /// Fails if there is no terminal to draw on.
    pub fn new(save: Save) -> io::Result<Self> {
        if !io::stderr().is_terminal() {
            return Err(io::Error::other("stderr is not a terminal"));
        }
        if env::var_os("TERM").is_some_and(|term| term == "dumb") {
            return Err(io::Error::other("this terminal cannot move its cursor (TERM is dumb)"));
        }
        let (feed, flags) = Default::default();
        Ok(Self { save, transcript: None, feed, flags, running: None })
    }

    /// Shows a program's output in the view, and prints it when the view closes.
    pub fn show_output(&mut self, transcript: Transcript) {
        self.transcript = Some(transcript);
    }

    pub fn was_quit(&self) -> bool {
        self.flags.quit.load(Ordering::Relaxed)
    }

    /// Restores the terminal. The error is what stopped the view earlier, if anything did.
    pub fn close(&mut self) -> io::Result<()> {
        self.flags.closing.store(true, Ordering::Relaxed);
        let result = self.running.take().map_or(Ok(()), |(messages, thread)| {
            // A full queue wakes the thread as well.
            let _ = messages.try_send(Message::Close);
            thread.join().unwrap_or_else(|_| Err(io::Error::other("it panicked")))
        });
        if let Some(transcript) = self.transcript.take() {
            transcript.release();
        }
        result
    }

    fn start(&mut self, facts: &Facts) -> io::Result<()> {
        let (sender, messages) = mpsc::sync_channel(QUEUED_SLICES);
        let session = Session::new(facts, Arc::clone(&self.save), self.transcript.clone());
        let (keys, flags) = (sender.clone(), Arc::clone(&self.flags));
        let thread = thread::Builder::new().name("live view".to_owned());
        let thread = thread.spawn(move || session.run(&messages, keys, &flags))?;
        self.running = Some((sender, thread));
        Ok(())
    }
}

impl Sink for LiveView {
    fn accept(&mut self, batch: &Batch<'_>) -> Result<(), StreamError> {
        if self.running.is_none() {
            self.start(batch.facts)?;
        }
        if let (Some(slice), Some((messages, _))) = (self.feed.add(batch), &self.running) {
            let _ = messages.try_send(Message::Samples(Box::new(slice)));
        }
        Ok(())
    }
}

impl Drop for LiveView {
    fn drop(&mut self) {
        let _ = self.close();
    }
}

/// Reading can block on half an escape sequence, so it has a thread that nobody waits for.
pub(crate) fn read_keys(to: SyncSender<Message>, flags: Arc<Flags>) -> io::Result<()> {
    let read = move || -> io::Result<()> {
        while !flags.closing.load(Ordering::Relaxed) {
            if crossterm::event::poll(Duration::from_millis(100))?
                && to.send(Message::Input(crossterm::event::read()?)).is_err()
            {
                break;
            }
        }
        Ok(())
    };
    thread::Builder::new().name("keys".to_owned()).spawn(read).map(drop)
}
