//! Native stacks that the kernel copied while threads ran, held until a tick can use them.

use std::collections::VecDeque;
use std::time::Duration;

use stackglass_model::{Loss, Losses, StackId, Tables};
use stackglass_native::{Stack, Unwound};
use stackglass_process::{CpuEvent, CpuEvents, Host, Pid, Process, Registers, Tid};

use super::callers::Callers;
use super::merge::{Merged, Proof, PythonThread, Segments, native_only};
use super::plumbing::is_eval_loop;
use super::unwinder::Unwinder;

const MAX_RECENT: usize = 128;
/// How many of a Python thread's samples are unwound at one tick.
const MAX_NEW: usize = 2;
/// How many of a thread's samples are tried against one Python stack.
const MAX_TRIES: usize = 32;
/// A sample older than this says nothing of what its thread does now.
const MAX_AGE: Duration = Duration::from_secs(1);
const BUDGET_TICKS: u64 = 1024;

struct Copied {
    pid: Pid,
    thread: Tid,
    registers: Registers,
    stack: Vec<u8>,
    is_cut: bool,
}

struct Recent {
    thread: Tid,
    tick: u64,
    native: Unwound,
}

pub(super) struct Sampled {
    events: Box<dyn CpuEvents>,
    /// What one sample stands for, in microseconds.
    pub(super) period: u32,
    max_age: u64,
    tick: u64,
    /// The samples since the last tick. Those of processes that nobody asks about are never unwound.
    copied: Vec<Copied>,
    /// Newest first.
    recent: VecDeque<Recent>,
    unwinder: Unwinder,
    callers: Callers,
}

impl Sampled {
    pub(super) fn new(
        host: &dyn Host,
        events: Box<dyn CpuEvents>,
        period: Duration,
        interval: Duration,
    ) -> Self {
        Self {
            events,
            period: period.as_micros().try_into().unwrap_or(u32::MAX),
            max_age: (MAX_AGE.div_duration_f64(interval) as u64).max(2),
            tick: 0,
            copied: Vec::new(),
            recent: VecDeque::new(),
            unwinder: Unwinder::new(host),
            callers: Callers::default(),
        }
    }

    pub(super) fn begin_tick(&mut self, losses: &mut Losses) {
        let Self { events, copied, recent, unwinder, .. } = self;
        copied.clear();
        events.drain(&mut |event| match event {
            CpuEvent::Sample(sample) => copied.extend(sample.registers.map(|&registers| Copied {
                pid: sample.pid,
                thread: sample.thread,
                registers,
                stack: sample.stack.to_vec(),
                is_cut: sample.stack_is_cut,
            })),
            CpuEvent::Mapped { pid, is_file } => unwinder.code_was_mapped(pid, is_file),
            CpuEvent::Named { pid, thread, exec: true, .. } | CpuEvent::Exited { pid, thread } => {
                recent.retain(|sample| sample.thread != thread);
                if thread == pid.into() {
                    copied.retain(|sample| sample.pid != pid);
                    unwinder.forget(pid);
                }
            }
            CpuEvent::Lost(count) => {
                losses.add(Loss::KernelDropped, count);
                unwinder.distrust();
            }
            CpuEvent::Named { .. } | CpuEvent::Started { .. } => {}
        });
        self.tick += 1;
        while self.recent.pop_back_if(|oldest| oldest.tick + self.max_age < self.tick).is_some() {}
        if self.tick.is_multiple_of(BUDGET_TICKS) {
            self.unwinder.keep_in_budget();
        }
    }

    /// Unwinds the new samples of the chosen threads, oldest first.
    fn take(&mut self, process: &dyn Process, chosen: impl Fn(Tid) -> bool) -> Vec<(Tid, Unwound)> {
        let taken = self.copied.extract_if(.., |it| it.pid == process.pid() && chosen(it.thread));
        let unwind = |sample: Copied| {
            let stack = Stack::copied(&sample.stack, sample.is_cut);
            (sample.thread, self.unwinder.unwind(process, &sample.registers, stack))
        };
        taken.map(unwind).collect()
    }

    /// The stack of a Python thread that is on a CPU.
    pub(super) fn running(
        &mut self,
        process: &dyn Process,
        thread: Tid,
        python: PythonThread<'_>,
        tables: &mut Tables,
    ) -> Merged {
        // A sampler that has fallen behind must not fall further by unwinding all that it missed.
        let mut waiting = self.copied.iter().filter(|sample| sample.thread == thread).count();
        self.copied.retain(|sample| {
            waiting -= usize::from(sample.thread == thread);
            sample.thread != thread || waiting < MAX_NEW
        });
        for (thread, native) in self.take(process, |other| other == thread) {
            self.recent.truncate(MAX_RECENT - 1);
            self.recent.push_front(Recent { thread, tick: self.tick, native });
        }
        let samples = self.recent.iter().filter(|sample| sample.thread == thread).take(MAX_TRIES);
        let alone = |in_doubt| Merged { stack: python.stack(), in_doubt };
        let Some(newest) = samples.clone().next() else { return alone(true) };
        let segments = Segments::new(python, self.unwinder.space(process.pid()));
        let Some(innermost) = segments.innermost() else { return alone(true) };
        let mut good_from = 0;
        if python.0.frames(python.1).any(|frame| !frame.entry) {
            good_from = self.callers.see(thread, innermost, self.tick, tables);
        }
        let mut exact = samples.filter_map(|sample| {
            Some((sample.tick, segments.compare(&sample.native, Proof::Instruction)?))
        });
        let found = match exact.next() {
            Some((tick, found)) if tick < good_from && segments.adds_callees(&found) => {
                return alone(true);
            }
            Some((_, found)) => Some(found),
            None => segments.compare(&newest.native, Proof::Shown),
        };
        match found {
            Some(found) => {
                Merged { stack: segments.merge(&found, StackId::EMPTY, tables), in_doubt: false }
            }
            None => alone(!segments.adds_nothing(&newest.native)),
        }
    }

    /// A stack for each new sample of a thread that Python does not know.
    pub(super) fn others(
        &mut self,
        process: &dyn Process,
        python: &[Tid],
        tables: &mut Tables,
        losses: &mut Losses,
    ) -> impl Iterator<Item = (Tid, StackId)> {
        let samples = self.take(process, |thread| !python.contains(&thread)).into_iter();
        // A thread that has left Python since was counted by the ticks that saw it there.
        let samples = samples.filter(|(_, native)| !native.frames.iter().any(is_eval_loop));
        samples
            .map(|(thread, native)| (thread, native_only(&native, StackId::EMPTY, tables, losses)))
    }
}
