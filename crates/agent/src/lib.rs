//! Keeps an endless stream of samples: in windows on disk, for scrapers, and for Pyroscope.

mod folder;
mod http;
mod keeper;
mod metrics;
mod period;
mod pyroscope;
mod scrapes;
mod windows;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use stackglass_model::{Facts, Source, StreamError};

use crate::folder::Folder;
pub use crate::folder::Retention;
pub use crate::keeper::Export;
use crate::keeper::Keeper;
use crate::metrics::Metrics;
use crate::pyroscope::Pusher;
pub use crate::pyroscope::{Credentials, Pyroscope};
use crate::scrapes::Scrapes;
use crate::windows::Windows;

/// Tells the operator one line.
pub type Notify = fn(&str);

pub struct Config {
    pub folder: PathBuf,
    pub window: Duration,
    pub retention: Retention,
    pub exports: Vec<Export>,
    /// What the names of exports can end in, whether or not this run writes them.
    pub export_endings: Vec<&'static str>,
    pub labels: Vec<(String, String)>,
    pub listen: Option<SocketAddr>,
    pub pyroscope: Option<Pyroscope>,
    pub notify: Notify,
}

/// Why the agent cannot start. Once it has, only its source can stop it.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot write to the folder {}: {cause}", path.display())]
    Folder { path: PathBuf, cause: io::Error },
    #[error("another agent is writing to {}; give each a folder of its own", .0.display())]
    FolderInUse(PathBuf),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("cannot push to Pyroscope: {0}")]
    Pyroscope(String),
}

pub struct Agent {
    windows: Windows,
    scrapes: Scrapes,
    metrics: Arc<Metrics>,
    address: Option<SocketAddr>,
}

impl Agent {
    /// Checks everything that can be checked before the first sample.
    pub fn start(config: Config) -> Result<Self, Error> {
        let Config { labels, notify, .. } = config;
        let metrics = Arc::new(Metrics::default());
        let push = |server| Pusher::start(server, &labels, Arc::clone(&metrics), notify);
        let pusher = config.pyroscope.map(push).transpose()?;
        let folder = Folder::open(config.folder, config.export_endings)?;
        let (scrapes, requests) = Scrapes::new(labels.clone());
        let serve = |address| {
            http::serve(address, requests, Arc::clone(&metrics))
                .map_err(|cause| Error::Listen { address, cause })
        };
        let address = config.listen.map(serve).transpose()?;
        let keeper = Keeper::start(folder, config.retention, config.exports, &metrics, notify);
        let windows = Windows::new(config.window, labels, keeper, pusher, &metrics, notify);
        Ok(Self { windows, scrapes, metrics, address })
    }

    /// Where requests are served.
    pub fn address(&self) -> Option<SocketAddr> {
        self.address
    }

    /// Runs to the end of the source. Returns its totals, with what could not be saved.
    pub fn run(mut self, source: &mut dyn Source) -> Result<Facts, StreamError> {
        let outcome = loop {
            match source.next_batch() {
                Ok(Some(batch)) => {
                    self.windows.accept(&batch);
                    self.scrapes.accept(&batch);
                    self.metrics.observe(batch.facts);
                }
                end => break end.map(drop),
            }
        };
        self.windows.finish(source.facts());
        let mut facts = source.facts().clone();
        self.metrics.add_own_losses(&mut facts.losses);
        outcome.map(|()| facts)
    }
}
