//! Reads everything that a dump shows of one process.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use stackglass_model::{PythonVersion, Status, Tables};
use stackglass_process::{Address, Error, Pid, Process, ThreadState};
use stackglass_walker::inspect::{Inspector, TaskStack, Wait};
use stackglass_walker::{Options, Runtime, WalkError, Walker};

use super::frames::{Catalog, Entry};
use super::{Args, deadlock};

const PAUSE_TIMEOUT: Duration = Duration::from_secs(2);
/// How often a process that changes under the read is tried.
const ATTEMPTS: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum State {
    Running,
    WaitingForGil,
    Blocked { call: Option<&'static str>, descriptor: Option<u32> },
    Unknown,
}

pub(super) struct Thread {
    pub(super) id: u64,
    /// What `threading.get_ident()` gives in it.
    pub(super) ident: u64,
    pub(super) interpreter: u32,
    pub(super) name: Option<String>,
    pub(super) status: Status,
    pub(super) state: State,
    /// What the descriptor of its system call refers to.
    pub(super) file: Option<String>,
    pub(super) wait: Option<Wait>,
    pub(super) task: Option<String>,
    pub(super) stack: Vec<Entry>,
}

pub(super) struct Task {
    pub(super) name: String,
    pub(super) thread: u64,
    pub(super) suspended: bool,
    pub(super) stack: Vec<Entry>,
}

pub(super) struct Snapshot {
    pub(super) pid: Pid,
    pub(super) command: Vec<String>,
    pub(super) python: PythonVersion,
    threads: Vec<Thread>,
    main_only: bool,
    pub(super) tasks: Option<Vec<Task>>,
    /// Rings of indexes for [`thread`](Self::thread), in which each waits for the next.
    pub(super) deadlocks: Vec<Vec<usize>>,
    pub(super) catalog: Catalog,
}

impl Snapshot {
    pub(super) fn take(process: &mut dyn Process, runtime: Runtime, args: &Args) -> Result<Self> {
        let (pid, python) = (process.pid(), runtime.version());
        let options = Options {
            gc: !args.no_gc,
            native_markers: args.native,
            opcodes: args.opcodes,
            ..Options::default()
        };
        let (inspector, walker) = (Inspector::new(&runtime), Walker::new(runtime, options));
        let mut reader = Reader { process, args, walker, inspector, tables: Tables::new() };

        let (threads, tasks) = reader.read()?;
        let mut deadlocks = deadlock::rings(&threads);
        // Threads are read one after another, so a ring has to be there a second time.
        if !deadlocks.is_empty() {
            let (later, _) = reader.read()?;
            let stays = |thread: &Thread| {
                later.iter().any(|it| (it.id, &it.wait) == (thread.id, &thread.wait))
            };
            deadlocks.retain(|ring| ring.iter().all(|&index| stays(&threads[index])));
        }
        let catalog = Catalog::new(&reader.tables, reader.process, python);
        let command = reader.process.command_line().unwrap_or_default();
        let main_only = args.main_thread;
        Ok(Self { pid, command, python, threads, main_only, tasks, deadlocks, catalog })
    }

    /// The threads that were asked for.
    pub(super) fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.threads.iter().filter(|it| !self.main_only || it.status.contains(Status::MAIN_THREAD))
    }

    pub(super) fn thread(&self, index: usize) -> &Thread {
        &self.threads[index]
    }

    /// The thread that this one waits for. One that ended with a lock held is no longer there.
    pub(super) fn owner(&self, thread: &Thread) -> Option<&Thread> {
        deadlock::owner(&self.threads, thread).map(|index| &self.threads[index])
    }
}

struct Reader<'a> {
    process: &'a mut dyn Process,
    args: &'a Args,
    walker: Walker,
    inspector: Inspector,
    tables: Tables,
}

impl Reader<'_> {
    fn read(&mut self) -> Result<(Vec<Thread>, Option<Vec<Task>>)> {
        // The scheduler is asked first, because a pause changes its answer.
        let ids = self.process.threads()?;
        let states = ids.iter().map(|&id| (id, self.process.thread_state(id))).collect();
        if self.args.blocking {
            self.process.pause(&ids, PAUSE_TIMEOUT)?;
        }
        let result = self.sample().map(|()| (self.threads(&states), self.tasks()));
        let resumed = if self.args.blocking { self.process.resume() } else { Ok(()) };
        let pid = self.process.pid();
        if self.process.has_exited() {
            return Err(Error::Gone(pid).into());
        }
        resumed?;
        result.with_context(|| format!("cannot read the threads of process {pid}"))
    }

    fn sample(&mut self) -> Result<(), WalkError> {
        if self.args.blocking || self.args.core.is_some() {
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

    fn threads(&mut self, states: &HashMap<u64, ThreadState>) -> Vec<Thread> {
        let names = self.inspector.thread_names(self.process, &self.walker);
        let mut names: HashMap<_, _> = names.into_iter().collect();
        let count = self.walker.threads().len();
        let read = |index| {
            let (id, sample) = (self.id(index), self.walker.threads()[index]);
            let (state, futex) = self.state(sample.status, states.get(&id));
            let wait = match state {
                State::Blocked { .. } | State::Unknown
                    if !sample.status.contains(Status::HAS_GIL) =>
                {
                    self.inspector.wait(self.process, &self.walker, index, futex)
                }
                _ => None,
            };
            let file = match state {
                State::Blocked { descriptor: Some(it), .. } => self.process.descriptor_target(it),
                _ => None,
            };
            let mut stack = Entry::list(&self.tables, sample.stack);
            self.add_locals(&mut stack, self.walker.frames(index).map(|it| it.address).collect());
            Thread {
                id,
                ident: sample.handle,
                interpreter: sample.interpreter,
                name: names.remove(&sample.address),
                status: sample.status,
                state,
                file,
                wait,
                task: self.inspector.running_task(self.process, &self.walker, index),
                stack,
            }
        };
        (0..count).map(read).collect()
    }

    /// Also the futex that the thread sleeps on.
    fn state(&self, status: Status, scheduled: Option<&ThreadState>) -> (State, Option<Address>) {
        let in_gil = |futex: Address| {
            self.walker.gil_spans().any(|gil| (gil.address..gil.address + gil.len).contains(&futex))
        };
        match scheduled.copied().unwrap_or(ThreadState::Unknown) {
            _ if status.state() == stackglass_model::State::GilWait => (State::WaitingForGil, None),
            ThreadState::Blocked { futex: Some(it), .. } if in_gil(it) => {
                (State::WaitingForGil, None)
            }
            ThreadState::Blocked { call, futex, descriptor } => {
                (State::Blocked { call, descriptor }, futex)
            }
            ThreadState::Running => (State::Running, None),
            ThreadState::Unknown => (State::Unknown, None),
        }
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
