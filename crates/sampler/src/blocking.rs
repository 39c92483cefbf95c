//! Chooses the threads to pause for an exact walk.
//!
//! Only a thread that holds a GIL, or is attached in a free-threaded build, can change its stack.
//! So a walk is exact if every such thread is paused and no other has moved since the walk before.

use std::time::Duration;

use stackglass_model::{StackId, Status};
use stackglass_process::{Error, Process, Tid};
use stackglass_walker::ThreadSample;

use crate::activity::Activity;

/// The longest wait for threads to stop. Past it, the tick is skipped.
pub(crate) const TIMEOUT: Duration = Duration::from_millis(250);
/// After this many walks that were not exact, every thread is paused.
const ROUNDS: usize = 4;

#[derive(Default)]
pub(crate) struct Pauser {
    round: usize,
    paused: Vec<Tid>,
    /// The stacks of the walk before.
    stacks: Vec<StackId>,
}

impl Pauser {
    pub(crate) fn begin_tick(&mut self) {
        self.round = 0;
        self.paused.clear();
        self.stacks.clear();
    }

    /// Returns false if the last walk is exact. Otherwise it pauses what the next one needs.
    pub(crate) fn prepare_walk(
        &mut self,
        threads: &[ThreadSample],
        activities: &[Activity],
        process: &mut dyn Process,
    ) -> Result<bool, Error> {
        self.round += 1;
        if self.round > ROUNDS {
            return Ok(false);
        }
        let (before, mut exact) = (self.paused.len(), true);
        for (index, (thread, activity)) in threads.iter().zip(activities).enumerate() {
            let holds = thread.status.contains(Status::HAS_GIL);
            if !holds && !thread.may_have_run {
                continue;
            }
            let tid = activity.tid.or_else(|| process.find_thread(thread.native_id, thread.handle));
            if tid.is_some_and(|tid| self.paused[..before].contains(&tid)) {
                continue;
            }
            // Pausing a running thread only when it holds the GIL would favour the rest of its time.
            if holds || self.round == 1 && activity.is_running() {
                self.paused.extend(tid);
                exact &= tid.is_none();
            }
            exact &= self.stacks.get(index) == Some(&thread.stack);
        }
        if exact {
            return Ok(false);
        }
        if self.round == ROUNDS {
            self.paused.extend(process.threads()?);
        }
        if self.paused.len() > before {
            process.pause(&self.paused[before..], TIMEOUT)?;
        }
        self.stacks.clear();
        self.stacks.extend(threads.iter().map(|thread| thread.stack));
        Ok(true)
    }
}
