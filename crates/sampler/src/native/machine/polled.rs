//! Samples Python processes on our own clock, where the kernel will take no samples for us.

use std::time::Duration;

use hashbrown::HashMap;
use stackglass_model::{Loss, StackId};
use stackglass_process::{Pid, Scope, ThreadState, Tid};

use super::Output;
use super::roster::{Open, Roster};
use crate::native::merge::graft;

const CENSUS: Duration = Duration::from_millis(500);
/// A process without Python is looked at again after as long as it has been known, up to this.
const LONGEST_RECHECK: Duration = Duration::from_secs(60);

struct Member {
    found: Duration,
    /// `None` while it runs Python.
    recheck: Option<Duration>,
    cpu_time: Option<Duration>,
    /// How much of each thread's CPU time is accounted for.
    threads: HashMap<Tid, Duration>,
}

pub(super) struct Polled {
    scope: Scope,
    interval: Duration,
    members: HashMap<Pid, Member>,
    due: Duration,
    next_census: Duration,
}

impl Polled {
    pub(super) fn new(scope: Scope, interval: Duration) -> Self {
        let (due, next_census) = Default::default();
        Self { scope, interval, members: HashMap::new(), due, next_census }
    }

    pub(super) fn due(&self) -> Duration {
        self.due
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.scope, Scope::Tree(_))
            && self.members.is_empty()
            && !self.next_census.is_zero()
    }

    pub(super) fn poll(&mut self, now: Duration, roster: &mut Roster, output: &mut Output) {
        if now < self.due {
            return;
        }
        // A random point in the next interval, so that periodic work cannot stay in step.
        let slot = now.div_duration_f64(self.interval).floor();
        self.due = self.interval.mul_f64(slot + 1.0 + fastrand::f64());
        if now >= self.next_census {
            self.next_census = now + CENSUS;
            self.census(now, roster);
        }
        for (&pid, member) in &mut self.members {
            if member.recheck.is_some_and(|recheck| now < recheck) {
                continue;
            }
            let open = roster.enrol(pid, &mut output.facts.losses);
            if open.is_some_and(|open| open.walker().is_some()) {
                member.recheck = None;
                member.sample(pid, self.interval, roster, output);
            } else {
                member.recheck = Some(now + (now - member.found).min(LONGEST_RECHECK));
                roster.forget(pid);
            }
        }
    }

    fn census(&mut self, now: Duration, roster: &mut Roster) {
        let mut pids = roster.monitor.members(&self.scope).unwrap_or_default();
        pids.sort_unstable();
        let is_tree = matches!(self.scope, Scope::Tree(_));
        self.members.retain(|pid, _| {
            let lives = roster.open.get_mut(pid).map(|open| !open.process.has_exited());
            // An orphan has left the tree of parents, but is a descendant still.
            let stays = (pids.binary_search(pid).is_ok() || is_tree && lives.is_some())
                && lives != Some(false);
            if !stays {
                roster.forget(*pid);
            }
            stays
        });
        for pid in pids {
            let new =
                || Member { found: now, recheck: None, cpu_time: None, threads: HashMap::new() };
            self.members.entry(pid).or_insert_with(new);
        }
    }
}

impl Member {
    /// A thread's CPU time goes to the stacks that it is next seen running.
    fn sample(&mut self, pid: Pid, interval: Duration, roster: &mut Roster, output: &mut Output) {
        let Some(open) = roster.open.get_mut(&pid) else { return };
        let cpu_time = open.process.cpu_time();
        if std::mem::replace(&mut self.cpu_time, cpu_time) == cpu_time && cpu_time.is_some() {
            return;
        }
        if !open.sample_python(&mut output.tables) {
            return output.facts.losses.add(Loss::FailedTick, (!open.process.has_exited()).into());
        }
        let (process, Some(walker)) = Open::parts(open) else { return };
        let (known, mut running) = (std::mem::take(&mut self.threads), Vec::new());
        for state in walker.threads().iter().filter(|state| state.stack != StackId::EMPTY) {
            let Some(thread) = process.find_thread(state.native_id, state.handle) else { continue };
            let Some(used) = process.thread_cpu_time(thread) else { continue };
            let accounted =
                self.threads.entry(thread).or_insert(*known.get(&thread).unwrap_or(&used));
            let intervals = used.saturating_sub(*accounted).div_duration_f64(interval) as u32;
            if intervals > 0 && process.thread_state(thread) == ThreadState::Running {
                *accounted += interval * intervals;
                running.push((thread, *state, intervals));
            }
        }
        for (thread, state, intervals) in running {
            let (thread, root) = roster.origin(pid, thread, state.interpreter, &mut output.tables);
            let stack = graft(root, state.stack, &mut output.tables);
            state.loss.into_iter().for_each(|loss| output.facts.losses.add(loss, 1));
            output.add(thread, stack, state.status, intervals.into());
        }
    }
}
