//! What the sampler calls at each tick to get native frames.

use std::time::Duration;

use stackglass_model::{FrameKind, Loss, Losses, StackId, State, Status, Tables};
use stackglass_process::{CpuSampling, EventsError, Host, Pid, Process, Scope, ThreadState, Tid};

use super::merge::{Merged, PythonThread};
use super::sampled::Sampled;
use super::{NativeError, Snapshots};

/// Each sample interrupts its thread and copies its stack. Faster ticks share samples.
const SHORTEST_PERIOD: Duration = Duration::from_micros(250);

/// A sample of a thread that Python does not know.
pub(crate) struct OtherThread {
    pub(crate) thread: Tid,
    pub(crate) stack: StackId,
    pub(crate) status: Status,
    /// `None` for the weight of the tick.
    pub(crate) weight: Option<u32>,
}

pub(crate) struct NativeStacks(Method);

enum Method {
    Sampled(Box<Sampled>),
    /// With the status of each thread before it was paused.
    Paused(Box<Snapshots>, Vec<(Tid, Status)>),
}

impl NativeStacks {
    /// Covers `root` and its descendants.
    pub(crate) fn open(
        host: &dyn Host,
        root: Pid,
        interval: Duration,
        blocking: bool,
    ) -> Result<Self, NativeError> {
        let monitor = host.monitor().ok_or(NativeError::LinuxOnly("--native-stacks"))?;
        if blocking {
            return Ok(Self(Method::Paused(Box::new(Snapshots::new(host)), Vec::new())));
        }
        let period = interval.max(SHORTEST_PERIOD);
        let sampling = CpuSampling { period, kernel_frames: false, wakes: false };
        match monitor.cpu_events(&Scope::Tree(root), sampling) {
            Ok(events) => {
                Ok(Self(Method::Sampled(Box::new(Sampled::new(host, events, period, interval)))))
            }
            Err(EventsError::Refused(obstacle)) => Err(NativeError::Refused(obstacle)),
            Err(error) => Err(NativeError::Events(error)),
        }
    }

    /// Call it just before the Python stacks are read.
    pub(crate) fn begin_tick(&mut self, losses: &mut Losses) {
        if let Method::Sampled(sampled) = &mut self.0 {
            sampled.begin_tick(losses);
        }
    }

    /// With `blocking`, these must stand still from the walk to the last call of the tick.
    pub(crate) fn threads_to_pause(&mut self, process: &mut dyn Process) -> Vec<Tid> {
        let Method::Paused(_, statuses) = &mut self.0 else { return Vec::new() };
        let threads = process.threads().unwrap_or_default();
        let status = |&thread: &Tid| match process.thread_state(thread) {
            ThreadState::Running => (thread, Status::ON_CPU),
            ThreadState::Blocked { .. } => (thread, Status::empty()),
            ThreadState::Unknown => (thread, Status::UNKNOWN),
        };
        *statuses = threads.iter().map(status).collect();
        threads
    }

    /// The stack to use in place of the walker's.
    pub(crate) fn python_thread(
        &mut self,
        process: &mut dyn Process,
        thread: Tid,
        python: PythonThread<'_>,
        status: Status,
        tables: &mut Tables,
        losses: &mut Losses,
    ) -> StackId {
        let merged = match &mut self.0 {
            Method::Paused(snapshots, _) => snapshots
                .stack(process, thread, Some(python), tables, losses)
                .unwrap_or(Merged { stack: python.stack(), in_doubt: true }),
            Method::Sampled(sampled) if status.state() == State::Running => {
                sampled.running(process, thread, python, tables)
            }
            // The kernel samples only what runs.
            Method::Sampled(_) => return python.stack(),
        };
        losses.add(Loss::UnmergedNative, merged.in_doubt.into());
        merged.stack
    }

    /// Samples the threads that are not among `python`.
    pub(crate) fn other_threads(
        &mut self,
        process: &mut dyn Process,
        python: &[Tid],
        tables: &mut Tables,
        losses: &mut Losses,
    ) -> Vec<OtherThread> {
        match &mut self.0 {
            Method::Sampled(sampled) => {
                let (status, weight) = (Status::ON_CPU, Some(sampled.period));
                let others = sampled.others(process, python, tables, losses);
                others
                    .map(|(thread, stack)| OtherThread { thread, stack, status, weight })
                    .collect()
            }
            Method::Paused(snapshots, statuses) => {
                let others = statuses.drain(..).filter(|(thread, _)| !python.contains(thread));
                let sample = |(thread, status)| {
                    let stack = snapshots.stack(process, thread, None, tables, losses).ok()?.stack;
                    Some(OtherThread { thread, stack, status, weight: None })
                };
                others.filter_map(sample).collect()
            }
        }
    }
}

/// Fails as [`NativeStacks::open`] would, so that a program is not launched in vain.
pub fn check(host: &dyn Host, blocking: bool) -> Result<(), NativeError> {
    NativeStacks::open(host, std::process::id(), Duration::from_secs(1), blocking).map(drop)
}

/// A task's stack, with the native frames that a merged stack ends in.
pub(crate) fn with_callees(task: StackId, merged: StackId, tables: &mut Tables) -> StackId {
    let is_native =
        |&frame: &_| matches!(tables.frame(frame).kind, FrameKind::Native | FrameKind::Jit);
    let callees: Vec<_> = tables.frames(merged).take_while(is_native).collect();
    callees.into_iter().rev().fold(task, |stack, frame| tables.push(stack, frame))
}
