//! Reads the threads and tasks of a process.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use anyhow::{Context, Result};
use stackglass_model::{Losses, StackId, Status, Tables};
use stackglass_process::{Address, Error, Process, ThreadState, Tid};
use stackglass_sampler::native::{PythonThread, Snapshots};
use stackglass_walker::inspect::{Inspector, TaskStack};
use stackglass_walker::{Options, Runtime, WalkError, Walker};

use super::Args;
use super::frames::Entry;
use super::snapshot::{State, Task, Thread};

const PAUSE_TIMEOUT: Duration = Duration::from_secs(2);
/// How often a process that changes under the read is tried.
const ATTEMPTS: usize = 20;

pub(super) struct Reader<'a> {
    pub(super) process: &'a mut dyn Process,
    args: &'a Args,
    walker: Walker,
    inspector: Inspector,
    pub(super) tables: Tables,
    native: Option<Snapshots>,
    /// How many threads lost their native frames.
    pub(super) unmerged: usize,
}

impl<'a> Reader<'a> {
    pub(super) fn new(process: &'a mut dyn Process, runtime: Runtime, args: &'a Args) -> Self {
        let (gc, native_markers, opcodes) = (!args.no_gc, args.native, args.opcodes);
        Self {
            process,
            args,
            inspector: Inspector::new(&runtime),
            walker: Walker::new(
                runtime,
                Options { gc, native_markers, opcodes, ..Options::default() },
            ),
            tables: Tables::new(),
            native: args.native_stacks.then(|| Snapshots::new(&*stackglass_sampler::host())),
            unmerged: 0,
        }
    }

    pub(super) fn read(&mut self) -> Result<(Vec<Thread>, Option<Vec<Task>>)> {
        // The scheduler is asked first, because a pause changes its answer.
        let ids = self.process.threads()?;
        let states = ids.iter().map(|&id| (id, self.process.thread_state(id))).collect();
        if self.args.pauses() {
            self.process.pause(&ids, PAUSE_TIMEOUT)?;
        }
        let result = self.sample().map(|()| (self.threads(&states), self.tasks()));
        let resumed = if self.args.pauses() { self.process.resume() } else { Ok(()) };
        let pid = self.process.pid();
        if self.process.has_exited() {
            return Err(Error::Gone(pid).into());
        }
        resumed?;
        result.with_context(|| format!("cannot read the threads of process {pid}"))
    }

    fn sample(&mut self) -> Result<(), WalkError> {
        if self.args.stands_still() {
            return self.walker.sample_paused(self.process, &mut self.tables);
        }
        for _ in 1..ATTEMPTS {
            match self.walker.sample(self.process, &mut self.tables) {
                Ok(()) if self.walker.threads().iter().any(|thread| thread.loss.is_some()) => {}
                Err(WalkError::Unstable) => {}
                result => return result,
            }
        }
        self.walker.sample(self.process, &mut self.tables)
    }

    fn id(&mut self, index: usize) -> u64 {
        let thread = &self.walker.threads()[index];
        let id = self.process.find_thread(thread.native_id, thread.handle);
        id.or(thread.native_id).unwrap_or(thread.handle)
    }

    fn threads(&mut self, states: &BTreeMap<Tid, ThreadState>) -> Vec<Thread> {
        let names = self.inspector.thread_names(self.process, &self.walker);
        let mut names: HashMap<_, _> = names.into_iter().collect();
        let mut threads = Vec::new();
        for index in 0..self.walker.threads().len() {
            let (id, sample) = (self.id(index), self.walker.threads()[index]);
            let (thread, futex) = self.scheduled(id, sample.status, states);
            let asleep = matches!(thread.state, State::Blocked { .. } | State::Unknown)
                && !sample.status.contains(Status::HAS_GIL);
            let wait =
                asleep.then(|| self.inspector.wait(self.process, &self.walker, index, futex));
            let stack = self.native_stack(id, Some(index)).unwrap_or(sample.stack);
            let mut stack = Entry::list(&self.tables, stack);
            self.add_locals(&mut stack, self.walker.frames(index).map(|it| it.address).collect());
            threads.push(Thread {
                ident: sample.handle,
                interpreter: sample.interpreter,
                name: names.remove(&sample.address),
                wait: wait.flatten(),
                task: self.inspector.running_task(self.process, &self.walker, index),
                stack,
                ..thread
            });
        }
        let in_python: HashSet<_> = threads.iter().map(|thread| thread.id).collect();
        for &id in states.keys().filter(|id| !in_python.contains(id)) {
            if let Some(stack) = self.native_stack(id, None) {
                let (thread, _) = self.scheduled(id, Status::empty(), states);
                threads.push(Thread { stack: Entry::list(&self.tables, stack), ..thread });
            }
        }
        threads
    }

    /// `index` is the thread's place in the walker's list, if it runs Python.
    fn native_stack(&mut self, id: Tid, index: Option<usize>) -> Option<StackId> {
        let python = index.map(|index| PythonThread(&self.walker, index));
        let (tables, losses) = (&mut self.tables, &mut Losses::default());
        let merged = self.native.as_mut()?.stack(self.process, id, python, tables, losses);
        let merged = merged.ok().filter(|merged| !merged.in_doubt);
        self.unmerged += usize::from(merged.is_none());
        merged.map(|merged| merged.stack)
    }

    /// What the scheduler knows of a thread, and the futex that it sleeps on.
    fn scheduled(
        &self,
        id: Tid,
        status: Status,
        states: &BTreeMap<Tid, ThreadState>,
    ) -> (Thread, Option<Address>) {
        let in_gil = |futex: Address| {
            self.walker.gil_spans().any(|gil| (gil.address..gil.address + gil.len).contains(&futex))
        };
        let (mut file, mut sleeps_on) = (None, None);
        let state = match states.get(&id).copied().unwrap_or(ThreadState::Unknown) {
            _ if status.state() == stackglass_model::State::GilWait => State::WaitingForGil,
            ThreadState::Blocked { futex: Some(futex), .. } if in_gil(futex) => {
                State::WaitingForGil
            }
            ThreadState::Blocked { call, futex, descriptor } => {
                file = descriptor.and_then(|descriptor| self.process.descriptor_target(descriptor));
                sleeps_on = futex;
                State::Blocked { call, descriptor }
            }
            ThreadState::Running => State::Running,
            ThreadState::Unknown => State::Unknown,
        };
        (Thread { id, status, state, file, ..Thread::default() }, sleeps_on)
    }

    fn tasks(&mut self) -> Option<Vec<Task>> {
        let mode = self.args.task_mode()?;
        let mut stacks =
            self.inspector.task_stacks(self.process, &self.walker, &mut self.tables, mode).to_vec();
        let threads = self.walker.threads();
        stacks.retain(|it| {
            !self.args.main_thread || threads[it.thread].status.contains(Status::MAIN_THREAD)
        });
        let read = |task: TaskStack| {
            let mut stack = Entry::list(&self.tables, task.stack);
            if task.suspended && self.args.locals {
                self.add_locals(&mut stack, self.inspector.task_frames(self.process, task.address));
            }
            let name = self.tables.string(task.task).to_owned();
            Task { name, thread: self.id(task.thread), suspended: task.suspended, stack }
        };
        let mut tasks: Vec<_> = stacks.into_iter().map(read).collect();
        // Shorter names first puts Task-9 before Task-10.
        tasks.sort_by_cached_key(|task| {
            (task.thread, task.suspended, task.name.len(), task.name.clone())
        });
        Some(tasks)
    }

    /// `frames` are the addresses of the stack's innermost Python frames, outermost first.
    fn add_locals(&self, stack: &mut [Entry], frames: Vec<Address>) {
        if self.args.locals {
            let entries = stack.iter_mut().rev().filter(|entry| entry.is_python(&self.tables));
            for (entry, frame) in entries.zip(frames.into_iter().rev()) {
                entry.locals = self.inspector.locals(self.process, frame);
            }
        }
    }
}
