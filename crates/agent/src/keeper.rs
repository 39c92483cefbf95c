//! Does the slow work at the end of a window on a thread of its own, so that sampling goes on.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::thread::{self, JoinHandle};

use stackglass_format::Writer;
use stackglass_model::{Facts, StreamError};

use crate::Notify;
use crate::folder::{Folder, Retention, Stamp};
use crate::metrics::Metrics;
use crate::windows::Failure;

/// Ended windows that may wait. Each holds a descriptor and a compressor.
const BACKLOG: usize = 4;

/// Reads the recording at the first path, and writes the file at the second.
type Convert = dyn Fn(&Path, &Path) -> Result<(), StreamError> + Send;

/// A format to write beside each recording.
pub struct Export {
    /// Such as `pb.gz`.
    pub ending: &'static str,
    pub convert: Box<Convert>,
}

pub(crate) struct Ended {
    pub(crate) stamp: Stamp,
    pub(crate) writer: Result<Writer, Failure>,
    pub(crate) facts: Facts,
}

pub(crate) struct Keeper {
    folder: Arc<Folder>,
    metrics: Arc<Metrics>,
    queue: SyncSender<Ended>,
    thread: JoinHandle<()>,
    notify: Notify,
}

struct Work {
    folder: Arc<Folder>,
    retention: Retention,
    exports: Vec<Export>,
    metrics: Arc<Metrics>,
    notify: Notify,
}

impl Keeper {
    pub(crate) fn start(
        folder: Folder,
        retention: Retention,
        exports: Vec<Export>,
        metrics: &Arc<Metrics>,
        notify: Notify,
    ) -> Self {
        let (folder, metrics) = (Arc::new(folder), Arc::clone(metrics));
        let (queue, ended) = mpsc::sync_channel(BACKLOG);
        let work =
            Work { folder: folder.clone(), retention, exports, metrics: metrics.clone(), notify };
        Self { folder, metrics, queue, thread: thread::spawn(move || work.run(&ended)), notify }
    }

    pub(crate) fn folder(&self) -> &Folder {
        &self.folder
    }

    pub(crate) fn keep(&self, ended: Ended) {
        if let Err(TrySendError::Full(ended) | TrySendError::Disconnected(ended)) =
            self.queue.try_send(ended)
        {
            let reason = "windows end faster than they can be exported; lengthen --window";
            self.metrics.export.failed(self.notify, reason);
            complete(ended, &self.folder, &self.metrics, self.notify);
        }
    }

    pub(crate) fn finish(self) {
        drop(self.queue);
        let _ = self.thread.join();
    }
}

/// Whether the recording is whole.
fn complete(ended: Ended, folder: &Folder, metrics: &Metrics, notify: Notify) -> bool {
    let Ended { stamp, writer, facts } = ended;
    let finished = writer.and_then(|writer| {
        let saved = writer.saved();
        writer.finish(&facts).map_err(|error| Failure { reason: error.to_string(), saved })
    });
    match &finished {
        Ok(()) => metrics.disk.succeeded(notify),
        Err(Failure { reason, saved }) => {
            metrics.disk.failed(notify, reason);
            metrics.window_lost(&facts, *saved);
            if *saved == 0 {
                let _ = std::fs::remove_file(folder.recording(stamp));
            }
        }
    }
    finished.is_ok()
}

impl Work {
    fn run(&self, queue: &Receiver<Ended>) {
        for ended in queue {
            let stamp = ended.stamp;
            let is_whole = complete(ended, &self.folder, &self.metrics, self.notify);
            if is_whole && !self.exports.is_empty() {
                match self.exports.iter().try_for_each(|export| self.export(stamp, export)) {
                    Ok(()) => self.metrics.export.succeeded(self.notify),
                    Err(error) => self.metrics.export.failed(self.notify, &error.to_string()),
                }
            }
            self.metrics.window_ended(self.folder.prune(self.retention, stamp));
        }
    }

    fn export(&self, stamp: Stamp, export: &Export) -> Result<(), StreamError> {
        (export.convert)(&self.folder.recording(stamp), &self.folder.path(stamp, export.ending))?;
        Ok(self.folder.link_latest(stamp, export.ending)?)
    }
}
