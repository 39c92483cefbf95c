//! One process of the tree, from when it is first seen until it exits or calls `exec`.

use std::time::Duration;

use stackglass_model::Loss;
use stackglass_process::{Error as ProcessError, Pid, Process};
use stackglass_walker::WalkError;
use stackglass_walker::discover::{FindError, Finder};

use crate::Error;
use crate::clock::{MILLISECOND, Micros, SECOND};
use crate::context::Context;
use crate::interpreter::Interpreter;

/// The longest time between looks. A new process gets more, as it may `exec` or start Python.
const LOOK_INTERVAL: Micros = 10 * MILLISECOND;
/// Ticks this close together see an exit or `exec` by its failed reads. After a longer gap, the pid
/// may be another program's.
const LONGEST_BLINK: Micros = 5 * MILLISECOND / 2;
/// How often the OS is asked whether a process that ticks keep in sight is still the same.
const CONFIRM_INTERVAL: Micros = 100 * MILLISECOND;
/// Errors from a younger process may come from reading it while it starts.
const SETTLED: Micros = 100 * MILLISECOND;
/// A process whose every tick fails for this long is given up.
const PATIENCE: Micros = 3 * SECOND;

/// What has become of a member.
pub(crate) enum Fate {
    Stays,
    Exited,
    Execed,
    /// Its interpreter has shut down.
    Finalised,
    /// It lives, but cannot be sampled.
    GivenUp(Error),
}

enum Role {
    /// No running interpreter has been found yet.
    Unknown {
        why: Option<FindError>,
        next_search: Micros,
    },
    Python(Box<Interpreter>),
    /// Watched only for `exec` and for children.
    GivenUp,
}

/// A run of failed ticks.
struct Failing {
    since: Micros,
    ticks: u64,
    error: Error,
}

pub(crate) struct Member {
    pub(crate) process: Box<dyn Process>,
    role: Role,
    /// It is followed to its children even though subprocesses are not.
    pub(crate) launches: bool,
    failing: Option<Failing>,
    born: Micros,
    pub(crate) next_look: Micros,
    cpu_time: Option<Duration>,
    /// When it was last seen to have run. A process that has not run has not changed.
    ran_at: Micros,
    searched_at: Micros,
    /// The time of its last good tick, on the clock of ticks.
    sampled_at: Option<Micros>,
    /// Whether a tick has read it since the last look.
    in_sight: bool,
    /// When a look last found that it had not left.
    confirmed_at: Micros,
    /// When its children were last listed, and how long that took.
    listed: Option<(Micros, Micros)>,
}

impl Member {
    pub(crate) fn new(process: Box<dyn Process>, now: Micros) -> Self {
        Self {
            process,
            role: Role::Unknown { why: None, next_search: now },
            launches: false,
            failing: None,
            born: now,
            next_look: now,
            cpu_time: None,
            ran_at: now,
            searched_at: now,
            sampled_at: None,
            in_sight: false,
            confirmed_at: now,
            listed: None,
        }
    }

    pub(crate) fn is_python(&self) -> bool {
        matches!(self.role, Role::Python(_))
    }

    /// Takes the reason why no interpreter was found.
    pub(crate) fn take_search_error(&mut self) -> Option<Error> {
        let Role::Unknown { why, .. } = &mut self.role else { return None };
        why.take().map(Error::from)
    }

    /// Takes the reason why this process has yielded no samples lately, if there is one.
    pub(crate) fn take_obstacle(&mut self, context: &mut Context<'_>) -> Option<Error> {
        self.take_search_error().or_else(|| self.stop_failing(context))
    }

    /// Failed ticks are counted late, as those just before an exit or `exec` lost nothing.
    fn stop_failing(&mut self, context: &mut Context<'_>) -> Option<Error> {
        let failing = self.failing.take()?;
        context.facts.losses.add(Loss::FailedTick, failing.ticks);
        Some(failing.error)
    }

    pub(crate) fn sample(&mut self, context: &mut Context<'_>) -> Fate {
        if self.sampled_at.is_none_or(|at| context.time - at > LONGEST_BLINK)
            && let Some(fate) = self.departure()
        {
            return fate;
        }
        let Role::Python(python) = &mut self.role else { return Fate::Stays };
        match python.sample(&mut *self.process, context) {
            Ok(()) => {
                (self.sampled_at, self.in_sight) = (Some(context.time), true);
                self.stop_failing(context);
                Fate::Stays
            }
            Err(error) => self.fail(error, context),
        }
    }

    /// Backends differ in the error that they give for a process that is gone, so none is trusted.
    #[cold]
    fn fail(&mut self, error: Error, context: &mut Context<'_>) -> Fate {
        if matches!(error, Error::Process(ProcessError::Gone(_))) {
            return Fate::Exited;
        }
        if let Some(fate) = self.departure() {
            return fate;
        }
        // A program that embeds Python may outlive it, and may start it again.
        if let (Error::Walk { cause: WalkError::Vanished, .. }, Role::Python(python)) =
            (&error, &self.role)
            && python.is_loaded(&*self.process)
        {
            self.born = context.now();
            self.failing = None;
            self.role = Role::Unknown { why: None, next_search: 0 };
            return Fate::Finalised;
        }
        let (since, ticks) =
            self.failing.take().map_or((context.time, 0), |failing| (failing.since, failing.ticks));
        // A large process has no memory to read for a while before it counts as exited.
        let dying = error.is_memory_gone();
        self.failing = Some(Failing { since, ticks: ticks + u64::from(!dying), error });
        match context.time - since >= PATIENCE {
            true if dying => Fate::Exited,
            true => self.give_up(context),
            false => Fate::Stays,
        }
    }

    fn give_up(&mut self, context: &mut Context<'_>) -> Fate {
        let error = self.take_obstacle(context);
        self.role = Role::GivenUp;
        error.map_or(Fate::Stays, Fate::GivenUp)
    }

    fn departure(&self) -> Option<Fate> {
        if self.process.has_exited() {
            Some(Fate::Exited)
        } else {
            self.process.has_execed().then_some(Fate::Execed)
        }
    }

    /// Checks what may have changed between ticks: exit, `exec`, a new interpreter, names.
    pub(crate) fn look(
        &mut self,
        now: Micros,
        finder: &mut Finder,
        context: &mut Context<'_>,
    ) -> Fate {
        let age = now.saturating_sub(self.born);
        self.next_look = now + (age / 16).clamp(MILLISECOND / 2, LOOK_INTERVAL);
        let before = std::mem::replace(&mut self.cpu_time, self.process.cpu_time());
        let in_sight = std::mem::take(&mut self.in_sight);
        if before.is_none() || before != self.cpu_time {
            self.ran_at = now;
        }
        if self.ran_at > self.confirmed_at
            && (!in_sight || now >= self.confirmed_at + CONFIRM_INTERVAL)
        {
            self.confirmed_at = now;
            if let Some(fate) = self.departure() {
                return fate;
            }
        }
        match &mut self.role {
            Role::Unknown { why: Some(FindError::NotPython { .. }), .. }
                if self.ran_at <= self.searched_at =>
            {
                Fate::Stays
            }
            Role::Unknown { next_search, .. } if now >= *next_search => {
                self.search(now, finder, context)
            }
            Role::Python(python) => {
                python.refresh_names(now, self.ran_at, &*self.process, context);
                Fate::Stays
            }
            _ => Fate::Stays,
        }
    }

    fn search(&mut self, now: Micros, finder: &mut Finder, context: &mut Context<'_>) -> Fate {
        let found = finder.find(&*self.process);
        self.launches = !context.config.subprocesses
            && matches!(found, Err(FindError::NotPython { .. }))
            && crate::is_launcher(&*self.process);
        let (age, error) = match found {
            Ok(runtime) => {
                self.role =
                    Role::Python(Box::new(Interpreter::new(runtime, &*self.process, context)));
                return Fate::Stays;
            }
            Err(error) => (now.saturating_sub(self.born), error),
        };
        if let Some(fate) = self.departure() {
            return fate;
        }
        // Any program may load libpython later, but most never do.
        let (wait, hopeless) = match &error {
            FindError::NotInitialised { .. } => (age / 16, false),
            FindError::NotPython { .. } => (age / 2 + MILLISECOND, false),
            _ => (age / 2, age >= SETTLED),
        };
        self.searched_at = now;
        self.role = Role::Unknown { why: Some(error), next_search: now + wait.min(SECOND) };
        if hopeless { self.give_up(context) } else { Fate::Stays }
    }

    /// Its children, if it is time to list them again. `missed_at` is when news of new processes
    /// was last incomplete.
    pub(crate) fn children(
        &mut self,
        now: Micros,
        missed_at: Micros,
        context: &Context<'_>,
    ) -> Vec<Pid> {
        let due = self.listed.is_none_or(|(at, cost)| {
            let wait = if missed_at > at { 50 * cost } else { (1000 * cost).max(SECOND) };
            self.ran_at > at && now >= at + wait
        });
        if !due {
            return Vec::new();
        }
        let before = context.now();
        let children = self.process.children().unwrap_or_default();
        self.listed = Some((now, (context.now() - before).min(10 * MILLISECOND)));
        children
    }
}
