//! One process's account: what the kernel has charged each of its threads, against what samples show.

use stackglass_model::{self as model, Access, PythonVersion, StandIn, Status, Thread, ThreadId};
use stackglass_process::{Condition, Pid, Process, Tid, Usage};

use super::clocks::Clocks;
use super::{AUDIT_INTERVAL, Audit, Terms};
use crate::context::Context;
use crate::rows::{LONG_GAP, Row};
use crate::table::{Interpreter, Stage, Target};
use crate::time::{MILLISECOND, Micros, SECOND};

/// A sampled thread may be this far ahead of its samples, and a few ticks more, by chance.
const SLACK: Micros = 20 * MILLISECOND;
const SLACK_TICKS: u64 = 4;
/// A drift of up to one part in this many, such as the cost of switching threads, gets no row. It is
/// counted as unexplained all the same.
const DRIFT_PARTS: u64 = 50;
/// A pool is busy while it uses one part in this many of a CPU, and for `POOL_MEMORY` afterwards.
const BUSY_POOL_PARTS: u64 = 10;
const POOL_MEMORY: Micros = SECOND;
/// A process that is older than this when it is first seen may be well into its program.
const LATE: Micros = 100 * MILLISECOND;
/// A runtime that is loaded and takes longer than this to start is in a program that does other things.
const LONGEST_START: Micros = 2 * SECOND;
/// The id under which time is shown that is no one thread's.
pub(super) const NO_THREAD: Tid = 0;

/// What the model knows a process by. The interpreter that told it may be gone before the process is.
#[derive(Default)]
struct Identity {
    command: String,
    python: Option<PythonVersion>,
    access: Access,
    /// The OS's name for its first thread.
    name: String,
}

/// When a process was first seen running its present program.
#[derive(Clone, Copy, PartialEq)]
enum Met {
    AtStart,
    Late,
    /// Its runtime was running before the profile began.
    Running,
}

pub(super) struct Book {
    pid: Pid,
    pub(super) started: u64,
    identity: Identity,
    /// The latest.
    pub(super) usage: Usage,
    pub(super) clocks: Clocks,
    /// What the kernel has charged its children, less what their own books or our rows show.
    pub(super) children_owed: i64,
    /// What the last samples of its children showed, after the last reading of their clocks.
    pub(super) children_on_trust: i64,
    met: Met,
    since: Micros,
    /// When it was last known to have no running runtime.
    searched_at: Micros,
    /// How far its main thread's life has been shown.
    pub(super) covered: Micros,
    /// A runtime has been read in it.
    pub(super) has_had_runtime: bool,
    /// Its main thread has exited before the others.
    is_headless: bool,
    /// On the clock of [`Target::ran_at`].
    audited_at: Micros,
    /// Some debt waits for time to pass, and not for the process to run.
    is_pending: bool,
}

fn micros(time: std::time::Duration) -> Micros {
    time.as_micros() as Micros
}

/// The threads of a pool are called `polars-0`, `polars-1` and so on. One that was never named is
/// called as its process is.
fn pool_name<'a>(thread: &'a str, process: &str) -> &'a str {
    let stem = thread.trim_end_matches(|c: char| c.is_ascii_digit() || "-_ #:/.".contains(c));
    if thread == process || stem.is_empty() { thread } else { stem }
}

impl Book {
    /// With `has_past`, what the process has used so far is not the profile's.
    pub(super) fn open(
        target: &mut Target,
        usage: Usage,
        (since, has_past): (Micros, bool),
        terms: &Terms,
        time: Micros,
    ) -> Self {
        let (process, interpreter) = target.parts();
        let met = match interpreter {
            Some(interpreter) if has_past => {
                interpreter.is_stopped = usage.condition == Condition::Stopped;
                Met::Running
            }
            Some(_) if micros(usage.age) > time.saturating_sub(since) + LATE => Met::Late,
            _ => Met::AtStart,
        };
        let pid = process.pid();
        let (mut clocks, mut first) = (Clocks::default(), usage);
        if has_past {
            let all = terms.all_threads.then(|| process.threads().unwrap_or_default());
            clocks = Clocks::from_now(all.unwrap_or_else(|| vec![pid.into()]), process);
            // Afterwards, so that what the threads used meanwhile is not looked for.
            first = process.usage().unwrap_or(usage);
        } else {
            (first.cpu, first.children) = Default::default();
        }
        Self {
            pid,
            started: process.started(),
            identity: Identity::default(),
            usage: first,
            clocks,
            children_owed: 0,
            children_on_trust: 0,
            met,
            since,
            searched_at: since,
            covered: since,
            has_had_runtime: false,
            is_headless: false,
            audited_at: 0,
            is_pending: true,
        }
    }

    /// Whether an audit could find anything.
    pub(super) fn is_due(&self, target: &Target) -> bool {
        self.is_pending || target.ran_at >= self.audited_at
    }

    /// What of the process and its children is in the profile, or came before it.
    pub(super) fn accounted(&self) -> i64 {
        micros(self.usage.cpu + self.usage.children) as i64 - self.clocks.owed().min(0)
    }

    /// By how much the samples of its ended threads and children exceed what those were charged.
    pub(super) fn overdraft(&self) -> i64 {
        (-self.clocks.ended).max(0) + (-self.children_owed).clamp(0, self.children_on_trust)
    }

    /// Reads the clocks, and appends the threads that have run. False if the process is gone.
    fn read(
        &mut self,
        target: &mut Target,
        audit: &mut Audit<'_>,
        context: &mut Context<'_>,
    ) -> bool {
        let (process, interpreter) = target.parts();
        let Some(usage) = process.usage() else { return false };
        let before = std::mem::replace(&mut self.usage, usage);
        self.children_owed += micros(usage.children.saturating_sub(before.children)) as i64;
        let mut charged = micros(usage.cpu.saturating_sub(before.cpu));
        if audit.terms.all_threads {
            let known = || interpreter.iter().flat_map(|it| it.threads.tids()).collect();
            self.clocks.advance((audit.time, charged), process, known, audit.moved);
        } else {
            charged = self.clocks.read_alone(self.pid.into(), audit.time, process, audit.moved);
        }
        context.facts.account.cpu.total += charged;
        match interpreter {
            Some(interpreter) => {
                interpreter.is_stopped = usage.condition == Condition::Stopped;
                self.is_headless = interpreter.threads.has_first_exited();
                interpreter.command().clone_into(&mut self.identity.command);
            }
            None if !self.has_had_runtime => self.read_name(process, audit),
            None => {}
        }
        true
    }

    fn read_name(&mut self, process: &dyn Process, audit: &Audit<'_>) {
        let Some(name) = process.thread_name(self.pid.into()) else { return };
        if name != self.identity.name && !self.has_had_runtime && !audit.terms.is_census {
            let command = process.command_line().unwrap_or_default().join(" ");
            self.identity.command = if command.is_empty() { name.clone() } else { command };
        }
        self.identity.name = name;
    }

    /// Shows the time before the runtime's first read, which stands for that from `first_tick` on.
    pub(super) fn begin(
        &mut self,
        target: &mut Target,
        first_tick: Micros,
        audit: &mut Audit<'_>,
        context: &mut Context<'_>,
    ) {
        let (process, Some(interpreter)) = target.parts() else { return };
        self.has_had_runtime = true;
        self.read_name(process, audit);
        self.identity.python = interpreter.runtime.python_version();
        self.identity.access = interpreter.access().clone();
        self.clocks.watch(self.pid.into(), audit.time);
        self.read(target, audit, context);
        // A forked worker has an interpreter from birth, and runs the program's own code at once.
        let is_watched = !audit.rows.is_gap(audit.time.saturating_sub(self.searched_at));
        let is_start = self.met == Met::AtStart && !self.usage.is_fork && is_watched;
        let what = if is_start { StandIn::Start } else { StandIn::NotSampled };
        if self.met != Met::Running {
            let owed = self.clocks.watch(self.pid.into(), audit.time).owed;
            let most = (owed - audit.lateness(context)).max(0) as Micros;
            self.show_main(what, (first_tick.min(audit.time), most), target, audit, context);
        }
        self.settle(target, audit, context);
    }

    pub(super) fn audit(
        &mut self,
        target: &mut Target,
        audit: &mut Audit<'_>,
        context: &mut Context<'_>,
    ) -> bool {
        let is_read = self.read(target, audit, context);
        self.settle(target, audit, context);
        is_read
    }

    /// Gives rows to the threads that have run.
    fn settle(&mut self, target: &mut Target, audit: &mut Audit<'_>, context: &mut Context<'_>) {
        let now = context.now();
        let elapsed = now - std::mem::replace(&mut self.audited_at, now);
        let stage = target.stage();
        let is_over = self.has_had_runtime
            && (stage != Stage::Running || self.usage.condition == Condition::Dying);
        if is_over && !self.is_headless {
            let is_unreadable = stage == Stage::Unreadable || target.is_refusing();
            self.show_end(is_unreadable, target, audit, context);
        }
        // Whether a new program has a runtime is not known at once.
        let is_new = self.is_new(stage, audit.time);
        let is_undecided = match stage {
            Stage::Plain => is_new && !audit.is_last,
            Stage::Starting => is_new,
            Stage::Running => !audit.is_last,
            Stage::Over | Stage::Unreadable => false,
        };
        let is_held = !audit.may_show || !self.has_had_runtime && is_undecided;
        self.is_pending = is_over || is_held || !self.clocks.is_settled();
        if is_held {
            return audit.moved.clear();
        }
        if !self.has_had_runtime {
            // Those that ran while their rows were held may not have since.
            audit.moved.clear();
            audit.moved.extend(self.clocks.threads.keys().map(|&thread| (thread, 0)));
        }
        let mut in_pools = 0;
        while let Some((thread, used)) = audit.moved.pop() {
            let is_native = self.settle_thread((thread, used), target, audit, context);
            in_pools += if is_native { used } else { 0 };
        }
        if self.clocks.ended > self.slack(audit) {
            let amount = audit.rows.whole(self.clocks.ended);
            self.show(NO_THREAD, amount, target, audit, context);
            in_pools += amount;
        }
        if let Some(interpreter) = target.parts().1
            && in_pools > elapsed.min(POOL_MEMORY) / BUSY_POOL_PARTS
        {
            interpreter.pools_busy_until = audit.time + POOL_MEMORY;
        }
    }

    /// Notes that the main thread is neither starting a runtime nor leaving one, where no tick does.
    pub(super) fn pass_time(&mut self, target: &Target, terms: &Terms, time: Micros) {
        let is_steady = match target.interpreter() {
            None => !self.has_had_runtime && !self.is_new(target.stage(), time),
            Some(_) => self.has_had_runtime && !terms.is_wall,
        };
        if target.interpreter().is_none() {
            self.searched_at = time;
        }
        if is_steady {
            // Either may have begun since the last audit.
            self.covered = self.covered.max(time.saturating_sub(2 * AUDIT_INTERVAL));
        }
    }

    fn is_new(&self, stage: Stage, time: Micros) -> bool {
        time < self.since + if stage == Stage::Starting { LONGEST_START } else { LONG_GAP }
    }

    fn slack(&self, audit: &Audit<'_>) -> i64 {
        (SLACK + SLACK_TICKS * audit.rows.unit()) as i64
    }

    /// Returns whether it is a thread that the runtime does not run.
    fn settle_thread(
        &mut self,
        (thread, used): (Tid, Micros),
        target: &mut Target,
        audit: &Audit<'_>,
        context: &mut Context<'_>,
    ) -> bool {
        let (mut slack, (process, interpreter)) = (self.slack(audit), target.parts());
        let lag = slack / 2;
        let Some(clock) = self.clocks.threads.get_mut(&thread) else { return false };
        if let Some(interpreter) = interpreter {
            let threads = interpreter.runtime.threads();
            let state = interpreter.threads.first_of(thread, threads).map(|it| threads[it].serial);
            clock.state = clock.state.or(state);
            clock.is_visitor |= clock.state != state;
            if clock.is_visitor {
                interpreter.threads.credits.note_visitor(thread);
            }
        }
        let is_native = clock.state.is_none() || clock.is_visitor;
        if !is_native && audit.terms.is_wall {
            // The ticks cover its whole life, on a CPU or not.
            clock.owed = 0;
            return false;
        }
        // A thread is given its name just after it starts, so this is read until its first row.
        // The main thread can have a row before it has been asked.
        if is_native
            && (clock.shown_at == 0 || clock.name.is_empty())
            && let Some(name) = process.thread_name(thread)
        {
            pool_name(&name, &self.identity.name).clone_into(&mut clock.name);
        }
        if !clock.is_sampled && clock.state.is_none() && !audit.terms.has_native_stacks {
            slack = 0;
        } else if !audit.terms.is_wall && clock.owed.abs() > lag {
            let drift = (used / DRIFT_PARTS).min(clock.owed.unsigned_abs());
            clock.owed -= drift as i64 * clock.owed.signum();
            context.facts.account.cpu.unexplained += drift;
        }
        if !audit.terms.is_wall {
            // The timer behind the kernel's samples runs on while a hypervisor has taken the CPU
            // away, and a thread's clock does not. Up to half the slack is only that clock's lag.
            clock.surplus = (-clock.owed - lag).max(0) as Micros;
        }
        if clock.owed > slack {
            let unsampled = if slack > 0 { audit.lateness(context) } else { 0 };
            let amount = audit.rows.whole(clock.owed - unsampled);
            self.show(thread, amount, target, audit, context);
        }
        is_native
    }

    /// Adds a row for some of what a thread is owed, under what we know of the thread.
    pub(super) fn show(
        &mut self,
        thread: Tid,
        amount: Micros,
        target: &mut Target,
        audit: &Audit<'_>,
        context: &mut Context<'_>,
    ) {
        if amount == 0 {
            return;
        }
        let (id, stage) = (self.thread_id(thread, target, context), target.stage());
        let clock = self.clocks.threads.get_mut(&thread);
        let (what, subject) = match clock.as_deref() {
            _ if stage == Stage::Unreadable => (StandIn::NotSampled, ""),
            _ if !self.has_had_runtime => match stage {
                Stage::Plain | Stage::Starting => (StandIn::OtherProgram, &*self.identity.name),
                _ => (StandIn::NotSampled, ""),
            },
            None => (StandIn::BriefThreads, ""),
            Some(clock) if clock.state.is_some() && !clock.is_visitor => (StandIn::NotSampled, ""),
            Some(_) if thread == Tid::from(self.pid) && stage != Stage::Running => {
                (StandIn::NotSampled, "")
            }
            Some(clock) => (StandIn::NativeThread, &*clock.name),
        };
        // A thread's samples must stay in order, and we keep only the time of its last row.
        let alone = clock.as_deref().filter(|it| !it.is_sampled && it.state.is_none());
        let from =
            alone.filter(|_| !audit.terms.has_native_stacks).map_or(audit.time, |it| it.shown_at);
        let row = Row { thread: id, what, subject, status: Status::ON_CPU };
        audit.rows.put(row, (amount, from..audit.time), audit.peers, context);
        match clock {
            Some(clock) => (clock.owed, clock.shown_at) = (clock.owed - amount as i64, audit.time),
            None => self.clocks.ended -= amount as i64,
        }
        if let Some(interpreter) = target.parts().1 {
            interpreter.threads.credits.forget(thread);
        }
    }

    /// Shows the main thread's time since the runtime was last read.
    fn show_end(
        &mut self,
        is_unreadable: bool,
        target: &mut Target,
        audit: &Audit<'_>,
        context: &mut Context<'_>,
    ) {
        let unseen = audit.time.saturating_sub(self.covered);
        let (what, most) = match is_unreadable || audit.rows.is_gap(unseen) {
            true => (StandIn::NotSampled, Micros::MAX),
            // Any more was owed from before.
            false => (StandIn::Exit, unseen + SLACK / 2),
        };
        self.show_main(what, (audit.time, most), target, audit, context);
    }

    /// Shows the main thread up to `end`: at most `most` of CPU time and, in wall mode, the rest.
    pub(super) fn show_main(
        &mut self,
        what: StandIn,
        (end, most): (Micros, Micros),
        target: &mut Target,
        audit: &Audit<'_>,
        context: &mut Context<'_>,
    ) {
        let thread = self.thread_id(self.pid.into(), target, context);
        let clock = self.clocks.watch(self.pid.into(), audit.time);
        let running = audit.rows.whole(clock.owed.min(most.try_into().unwrap_or(i64::MAX)));
        let elapsed = audit.rows.whole(end as i64 - self.covered as i64);
        let waiting = if audit.terms.is_wall { elapsed.saturating_sub(running) } else { 0 };
        // A tick can be up to an interval later than the time that it covers.
        let from = (self.covered + context.facts.interval).max(clock.shown_at).min(end);
        let middle = (end - waiting).max(from);
        for (amount, status, during) in
            [(running, Status::ON_CPU, from..middle), (waiting, Status::UNKNOWN, middle..end)]
        {
            let row = Row { thread, what, subject: "", status: status | Status::MAIN_THREAD };
            audit.rows.put(row, (amount, during), audit.peers, context);
        }
        clock.owed -= running as i64;
        if running + waiting > 0 {
            clock.shown_at = end;
        }
        // The kernel's clock lags ours, so the CPU time of this stretch may show only in the next.
        self.covered += elapsed.max(running);
    }

    /// The process runs another program from now on.
    pub(super) fn exec(&mut self, time: Micros) {
        (self.since, self.searched_at, self.covered) = (time, time, time);
        (self.met, self.is_headless) = (Met::AtStart, false);
        (self.has_had_runtime, self.is_pending, self.identity) = (false, true, Identity::default());
        let main = self.clocks.watch(self.pid.into(), time);
        (main.state, main.is_visitor, main.shown_at) = (None, false, time);
    }

    pub(super) fn thread_id(
        &self,
        id: Tid,
        target: &mut Target,
        context: &mut Context<'_>,
    ) -> ThreadId {
        let (tables, (process, interpreter)) = (&mut context.tables, target.parts());
        let known = |it: &Interpreter| it.threads.first_of(id, it.runtime.threads());
        let process = match interpreter {
            Some(interpreter) => match known(interpreter) {
                Some(index) => return interpreter.thread_id(index, process, tables),
                None => interpreter.process_id(process, tables),
            },
            None => {
                let process = model::Process {
                    pid: self.pid,
                    started: self.started,
                    command: tables.intern_string(&self.identity.command),
                    name: model::StringId::EMPTY,
                    python: self.identity.python,
                    access: tables.intern_access(&self.identity.access),
                    ..model::Process::default()
                };
                tables.intern_process(process)
            }
        };
        // A name here would replace the one that the runtime gave the thread.
        let native = self.clocks.threads.get(&id).filter(|clock| clock.state.is_none());
        let name = tables.intern_string(native.map_or("", |clock| &clock.name));
        tables.intern_thread(Thread { process, id, interpreter: 0, name })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_threads_of_a_pool_share_a_name() {
        let names = ["polars-12", "pt_autograd_0", "grpc #3", "python3.13", "42", "worker"];
        assert_eq!(
            names.map(|name| super::pool_name(name, "python3.13")),
            ["polars", "pt_autograd", "grpc", "python3.13", "42", "worker"]
        );
    }
}
