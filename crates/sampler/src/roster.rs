//! What is remembered of a process's threads from one tick to the next.

use hashbrown::HashMap;
use stackglass_model::{Epoch, StackId, Status, ThreadId};
use stackglass_process::{Address, Process};
use stackglass_walker::{ThreadSample, Walker};

use crate::activity::{Activity, Gil, Poller};
use crate::clock::{MILLISECOND, Micros};

/// A thread state with no OS thread is a copy left by `fork`, or the parent's own, seen through a
/// `vfork` child. If for this long none has a thread, the backend just cannot find them.
const ANONYMOUS_AFTER: Micros = 100 * MILLISECOND;

/// A thread state's address is used again, and its ids are filled in after it is linked.
type Key = (Address, u64, Option<u64>, u64);

fn key(thread: &ThreadSample) -> Key {
    (thread.address, thread.serial, thread.native_id, thread.handle)
}

/// The callback, or step of a task, that an event loop is running.
#[derive(Default)]
pub(crate) struct Step {
    pub(crate) since: Micros,
    /// No sample has shown this step yet.
    pub(crate) is_new: bool,
    /// Its age when its task was last looked for.
    pub(crate) asked_at: Micros,
    pub(crate) task: Option<String>,
}

#[derive(Default)]
pub(crate) struct Record {
    key: Key,
    stack: StackId,
    next_search: Micros,
    pub(crate) name: String,
    /// `None` when it has to be interned again.
    pub(crate) id: Option<ThreadId>,
    pub(crate) step: Step,
}

/// Both lists are in the order of the walker's threads.
#[derive(Default)]
pub(crate) struct Roster {
    pub(crate) records: Vec<Record>,
    pub(crate) activities: Vec<Activity>,
    /// A thread has appeared since names were read.
    pub(crate) has_newcomer: bool,
    poller: Poller,
    gil: Gil,
    epoch: Epoch,
    first_seen: Option<Micros>,
    found_any: bool,
    has_subinterpreters: bool,
    eventful: bool,
}

impl Roster {
    /// Takes in a walk. `now` is the time that the ticks have covered.
    pub(crate) fn update(
        &mut self,
        now: Micros,
        epoch: Epoch,
        walker: &Walker,
        process: &mut dyn Process,
    ) {
        let threads = walker.threads();
        if !self.records.iter().map(|record| record.key).eq(threads.iter().map(key)) {
            self.reorder(threads);
        }
        let shed = std::mem::replace(&mut self.epoch, epoch) != epoch;
        for (thread, (record, activity)) in
            threads.iter().zip(self.records.iter_mut().zip(&mut self.activities))
        {
            if shed {
                (record.id, record.stack) = (None, thread.stack);
            }
            if thread.status.contains(Status::NEW_STEP) {
                record.step = Step { since: now, is_new: true, ..Step::default() };
            }
            if activity.tid.is_none() && thread.stack != StackId::EMPTY && now >= record.next_search
            {
                activity.tid = process.find_thread(thread.native_id, thread.handle);
                let age = now - *self.first_seen.get_or_insert(now);
                (record.next_search, record.id, record.stack) = (now + age / 4, None, thread.stack);
                self.found_any |= activity.tid.is_some();
                self.has_newcomer |= activity.tid.is_some();
            }
        }
    }

    /// Asks the kernel about the threads that need it. Comes after [`update`](Self::update).
    pub(crate) fn measure(&mut self, now: Micros, walker: &Walker, process: &mut dyn Process) {
        let mut eventful = std::mem::take(&mut self.eventful);
        let known = self.records.iter_mut().zip(&mut self.activities);
        for (index, (thread, (record, activity))) in walker.threads().iter().zip(known).enumerate()
        {
            let moved = std::mem::replace(&mut record.stack, thread.stack) != thread.stack;
            if activity.observe(
                now,
                thread.status.contains(Status::HAS_GIL),
                thread.may_have_run,
                moved,
            ) {
                eventful = true;
                self.poller.note_active(index);
            }
        }
        self.gil.spans.clear();
        if !walker.runtime().version().free_threaded {
            self.gil.spans.extend(walker.gil_spans());
        }
        self.gil.waiters = walker.gil_waiters();
        self.poller.poll(now, process, &mut self.activities, &self.gil, eventful);
    }

    fn reorder(&mut self, threads: &[ThreadSample]) {
        let known = self.records.drain(..).zip(self.activities.drain(..));
        let mut known: HashMap<_, _> = known.map(|pair| (pair.0.key, pair)).collect();
        for key in threads.iter().map(key) {
            let fresh = || (Record { key, ..Record::default() }, Activity::default());
            let (record, activity) = known.remove(&key).unwrap_or_else(fresh);
            self.records.push(record);
            self.activities.push(activity);
        }
        self.poller.set_thread_count(threads.len());
        self.has_subinterpreters = threads.iter().any(|thread| thread.interpreter != 0);
        self.eventful = true;
    }

    /// Whether the ids of the last walk are still valid.
    pub(crate) fn is_current(&self, epoch: Epoch) -> bool {
        self.epoch == epoch
    }

    /// Whether the thread state stands for a thread of this process.
    pub(crate) fn is_real(&self, index: usize, now: Micros) -> bool {
        self.activities[index].tid.is_some()
            || !self.found_any && self.first_seen.is_some_and(|at| now - at >= ANONYMOUS_AFTER)
    }

    /// Whether a thread that has entered several interpreters is running in another one.
    pub(crate) fn runs_elsewhere(&self, index: usize, threads: &[ThreadSample]) -> bool {
        let own = &threads[index];
        let has_gil = |thread: &ThreadSample| thread.status.contains(Status::HAS_GIL);
        let elsewhere = |other: &ThreadSample| {
            other.handle == own.handle && other.interpreter != own.interpreter
        };
        self.has_subinterpreters
            && !has_gil(own)
            && threads.iter().any(|other| has_gil(other) && elsewhere(other))
    }

    pub(crate) fn rename(&mut self, names: Vec<(Address, String)>) {
        let mut names: HashMap<_, _> = names.into_iter().collect();
        for record in &mut self.records {
            if let Some(name) = names.remove(&record.key.0).filter(|name| *name != record.name) {
                (record.name, record.id) = (name, None);
            }
        }
    }

    pub(crate) fn forget_ids(&mut self) {
        self.records.iter_mut().for_each(|record| record.id = None);
    }
}
