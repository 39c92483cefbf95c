//! Cuts the stream into windows that follow each other without a gap, and records each.

use std::sync::Arc;
use std::time::Duration;

use stackglass_format::{Compression, Writer};
use stackglass_model::{Batch, Facts, Loss, Sink};

use crate::Notify;
use crate::folder::Stamp;
use crate::keeper::{Ended, Keeper};
use crate::metrics::Metrics;
use crate::period::{Period, Summary};
use crate::pyroscope::Pusher;

struct Window {
    period: Period,
    stamp: Stamp,
    /// Stops taking samples at its first error.
    writer: Result<Writer, Failure>,
    summary: Option<Summary>,
}

/// A recording that could not be made, or continued.
pub(crate) struct Failure {
    pub(crate) reason: String,
    pub(crate) saved: u64,
}

pub(crate) struct Windows {
    length: u64,
    labels: Vec<(String, String)>,
    current: Option<Window>,
    keeper: Keeper,
    pusher: Option<Pusher>,
    metrics: Arc<Metrics>,
    notify: Notify,
}

impl Windows {
    pub(crate) fn new(
        length: Duration,
        labels: Vec<(String, String)>,
        keeper: Keeper,
        pusher: Option<Pusher>,
        metrics: &Arc<Metrics>,
        notify: Notify,
    ) -> Self {
        let (length, metrics) = ((length.as_micros() as u64).max(1000), Arc::clone(metrics));
        Self { length, labels, current: None, keeper, pusher, metrics, notify }
    }

    pub(crate) fn accept(&mut self, batch: &Batch<'_>) {
        let mut window =
            self.current.take().unwrap_or_else(|| self.open(0, &batch.facts.starting_at(0)));
        loop {
            let now = batch.facts.duration;
            // After a long stall, such as a frozen agent, one window stands for all that were missed.
            let length =
                self.length * (now.saturating_sub(window.period.start) / self.length).max(1);
            let end = window.period.start + length;
            self.feed(&mut window, batch, end);
            if now <= end {
                break;
            }
            self.close(window);
            window = self.open(end, batch.facts);
        }
        self.current = Some(window);
    }

    fn open(&self, start: u64, source: &Facts) -> Window {
        let period = Period::new(start, source, &self.labels);
        let stamp = self.keeper.folder().unused_stamp(period.facts.date.unwrap_or_default());
        let writer = Writer::create(&self.keeper.folder().recording(stamp), Compression::Zstd);
        let writer = writer.map_err(|error| self.failure(error.to_string(), 0));
        Window { period, stamp, writer, summary: self.pusher.is_some().then(Summary::new) }
    }

    fn feed(&self, window: &mut Window, batch: &Batch<'_>, end: u64) {
        let batch = window.period.take(batch, end);
        if let Some(summary) = &mut window.summary {
            summary.add(&batch);
        }
        if let Ok(writer) = &mut window.writer
            && let Err(error) = writer.accept(&batch)
        {
            window.writer = Err(self.failure(error.to_string(), writer.saved()));
        }
    }

    fn failure(&self, reason: String, saved: u64) -> Failure {
        self.metrics.disk.failed(self.notify, &reason);
        Failure { reason, saved }
    }

    fn close(&self, window: Window) {
        let Window { period: Period { mut facts, .. }, stamp, writer, summary } = window;
        if let Some((pusher, summary)) = self.pusher.as_ref().zip(summary) {
            pusher.push(&summary, &facts);
        }
        if writer.is_ok() {
            facts.losses.add(Loss::Unsaved, self.metrics.take_unreported());
        }
        self.keeper.keep(Ended { stamp, writer, facts });
    }

    /// Completes the last window, and waits for what is under way.
    pub(crate) fn finish(mut self, source: &Facts) {
        if let Some(mut window) = self.current.take() {
            window.period.extend(source.duration, source);
            self.close(window);
        }
        self.keeper.finish();
        if let Some(pusher) = self.pusher {
            pusher.finish();
        }
    }
}
