//! One process that runs Python: turns each walk of its threads into samples.

use stackglass_model::{
    self as model, Capture, Mode, Sample, StackId, State, Status, StringId, Tables, Thread,
    ThreadId,
};
use stackglass_process::Process;
use stackglass_walker::inspect::{Inspector, TaskMode, TaskStack};
use stackglass_walker::{Options, Runtime, Walker};

use crate::blocking::Pauser;
use crate::clock::{MILLISECOND, Micros, SECOND};
use crate::context::Context;
use crate::roster::Roster;
use crate::{Error, limits};

/// A step that has lasted this long may become a stall, so its task's name is read.
const LONG_STEP: Micros = 3 * MILLISECOND;

pub(crate) struct Target {
    walker: Walker,
    inspector: Inspector,
    roster: Roster,
    command: String,
    /// The time that this process's samples so far stand for.
    covered: Micros,
    /// When names were last read, and how long that took.
    named: (Micros, Micros),
    /// When a new thread was last noticed. Its name may come a little later.
    newcomer_at: Micros,
    pauser: Pauser,
    tasks: Vec<TaskStack>,
}

impl Target {
    pub(crate) fn new(runtime: Runtime, process: &dyn Process, context: &mut Context<'_>) -> Self {
        let capture = context.config.capture;
        for note in limits::notes(runtime.version(), &context.config) {
            context.note_once(note);
        }
        let options = Options {
            gc: capture.contains(Capture::GC),
            native_markers: capture.contains(Capture::NATIVE_MARKERS),
            opcodes: capture.contains(Capture::OPCODES),
            interval: context.facts.interval,
        };
        Self {
            inspector: Inspector::new(&runtime),
            walker: Walker::new(runtime, options),
            roster: Roster::default(),
            command: command_of(process).unwrap_or_default(),
            covered: context.covered,
            named: (0, 0),
            newcomer_at: 0,
            pauser: Pauser::default(),
            tasks: Vec::new(),
        }
    }

    pub(crate) fn is_loaded(&self, process: &dyn Process) -> bool {
        process.read_u64(self.walker.runtime().address()).is_ok()
    }

    pub(crate) fn sample(
        &mut self,
        process: &mut dyn Process,
        context: &mut Context<'_>,
    ) -> Result<(), Error> {
        self.walk(false, process, context)?;
        // The state of a paused thread tells nothing, so this comes first.
        self.roster.measure(context.covered, &self.walker, process);
        if !context.config.capture.contains(Capture::BLOCKING) {
            self.emit(process, context);
            return Ok(());
        }
        let walked = self.walk_paused(process, context).map(|()| self.emit(process, context));
        let resumed = process.resume();
        walked.and(resumed.map_err(Error::from))
    }

    fn walk(
        &mut self,
        paused: bool,
        process: &mut dyn Process,
        context: &mut Context<'_>,
    ) -> Result<(), Error> {
        let walk = if paused { Walker::sample_paused } else { Walker::sample };
        walk(&mut self.walker, &*process, &mut context.tables)
            .map_err(|cause| Error::Walk { pid: process.pid(), cause })?;
        self.roster.update(context.covered, context.tables.epoch(), &self.walker, process);
        Ok(())
    }

    fn walk_paused(
        &mut self,
        process: &mut dyn Process,
        context: &mut Context<'_>,
    ) -> Result<(), Error> {
        self.pauser.begin_tick();
        while self.pauser.prepare_walk(self.walker.threads(), &self.roster.activities, process)? {
            self.walk(true, process, context)?;
        }
        Ok(())
    }

    fn emit(&mut self, process: &mut dyn Process, context: &mut Context<'_>) {
        let (capture, mode, now) = (context.config.capture, context.config.mode, context.covered);
        let weight =
            (now - std::mem::replace(&mut self.covered, now)).try_into().unwrap_or(u32::MAX);
        if capture.intersects(Capture::ASYNC_RUNNING | Capture::ASYNC_ALL) {
            let mode = if capture.contains(Capture::ASYNC_ALL) {
                TaskMode::All
            } else {
                TaskMode::Running
            };
            let tasks =
                self.inspector.task_stacks(&*process, &self.walker, &mut context.tables, mode);
            self.tasks.clear();
            self.tasks.extend_from_slice(tasks);
        }
        let is_wanted = |status: Status| {
            capture.contains(Capture::ALL_THREADS) || status.contains(Status::MAIN_THREAD)
        };

        for index in 0..self.walker.threads().len() {
            let thread = &self.walker.threads()[index];
            if thread.stack == StackId::EMPTY
                || !is_wanted(thread.status)
                || !self.roster.is_real(index, now)
            {
                continue;
            }
            let (mut stack, loss) = (thread.stack, thread.loss);
            let mut status = self.roster.activities[index].tag(thread.status);
            if status.state() != State::Blocked
                && self.roster.runs_elsewhere(index, self.walker.threads())
            {
                status.remove(Status::ON_CPU | Status::WANTS_GIL);
            }
            if !mode.keeps(status)
                || mode == Mode::Cpu && !self.roster.activities[index].spend(now, process, weight)
            {
                continue;
            }
            let mut task = StringId::EMPTY;
            if status.contains(Status::IN_STEP) {
                let is_new = std::mem::take(&mut self.roster.records[index].step.is_new);
                status.set(Status::NEW_STEP, is_new);
                task = self.long_step_task(index, process, context);
            }
            if let Some(running) =
                self.tasks.iter().find(|task| task.thread == index && !task.suspended)
            {
                (task, stack) = (running.task, running.stack);
            }
            if let Some(loss) = loss {
                context.facts.losses.add(loss, 1);
            }
            let thread = self.thread_id(index, process, &mut context.tables);
            context.samples.push(Sample {
                time: context.time,
                weight,
                thread,
                stack,
                task,
                status,
            });
        }

        for place in 0..self.tasks.len() {
            let TaskStack { thread: index, task, stack, suspended, .. } = self.tasks[place];
            let status =
                self.walker.threads()[index].status & Status::MAIN_THREAD | Status::SUSPENDED;
            if suspended && is_wanted(status) && self.roster.is_real(index, now) {
                let thread = self.thread_id(index, process, &mut context.tables);
                context.samples.push(Sample {
                    time: context.time,
                    weight,
                    thread,
                    stack,
                    task,
                    status,
                });
            }
        }
    }

    fn long_step_task(
        &mut self,
        index: usize,
        process: &dyn Process,
        context: &mut Context<'_>,
    ) -> StringId {
        let step = &mut self.roster.records[index].step;
        if context.covered - step.since < LONG_STEP {
            return StringId::EMPTY;
        }
        let look_up =
            || self.inspector.running_task(process, &self.walker, index).unwrap_or_default();
        context.tables.intern_string(step.task.get_or_insert_with(look_up))
    }

    #[inline]
    fn thread_id(&mut self, index: usize, process: &dyn Process, tables: &mut Tables) -> ThreadId {
        let record = &mut self.roster.records[index];
        *record.id.get_or_insert_with(|| {
            let (thread, tid) = (&self.walker.threads()[index], self.roster.activities[index].tid);
            let owner = model::Process {
                pid: process.pid(),
                started: process.started(),
                command: tables.intern_string(&self.command),
                python: Some(self.walker.runtime().version()),
            };
            let thread = Thread {
                process: tables.intern_process(owner),
                id: tid.or(thread.native_id).unwrap_or(thread.handle),
                interpreter: thread.interpreter,
                name: tables.intern_string(&record.name),
            };
            tables.intern_thread(thread)
        })
    }

    /// Reads the names of the threads and the command line, which a program may change at any time.
    /// They are read soon after a thread appears, and then ever more rarely.
    pub(crate) fn refresh_names(
        &mut self,
        now: Micros,
        ran_at: Micros,
        process: &dyn Process,
        context: &Context<'_>,
    ) {
        let (named_at, cost) = self.named;
        let wait = match self.roster.has_newcomer {
            true => 20 * cost,
            false if ran_at <= named_at => return,
            false => (named_at - self.newcomer_at).min(SECOND).max(200 * cost).max(5 * MILLISECOND),
        };
        if now < named_at + wait {
            return;
        }
        if std::mem::take(&mut self.roster.has_newcomer) {
            self.newcomer_at = now;
        }
        let before = context.now();
        self.roster.rename(self.inspector.thread_names(process, &self.walker));
        if let Some(command) = command_of(process).filter(|command| *command != self.command) {
            self.command = command;
            self.roster.forget_ids();
        }
        self.named = (now, context.now() - before);
    }
}

fn command_of(process: &dyn Process) -> Option<String> {
    Some(process.command_line().ok()?.join(" ")).filter(|command| !command.is_empty())
}
