//! The processes that are sampled together: a root and, as they come and go, its descendants.

use std::collections::VecDeque;

use hashbrown::HashSet;
use stackglass_model::Loss;
use stackglass_process::{Birth, Error as ProcessError, Pid, Process};
use stackglass_walker::discover::Finder;

use crate::Error;
use crate::clock::{MILLISECOND, Micros};
use crate::context::{Context, Event};
use crate::member::{Fate, Member};

const BIRTH_POLL: Micros = 2 * MILLISECOND;
/// This many Python processes make a crowd.
const CROWD: usize = 4;
/// Further unreadable processes are only counted.
const MOST_REPORTS: u64 = 5;
/// How many unreadable processes are remembered before those that have exited are forgotten.
const MOST_REFUSED: usize = 4096;

pub(crate) struct Tree {
    root: Pid,
    members: Vec<Member>,
    /// The indices of the members that run Python, so that the rest cost a tick nothing.
    pythons: Vec<usize>,
    /// Descendants that have not been opened yet.
    waiting: VecDeque<Pid>,
    /// The members, and those that wait.
    known: HashSet<Pid>,
    refused: HashSet<Pid>,
    finder: Finder,
    births: Vec<Birth>,
    next_births: Micros,
    births_missed_at: Micros,
    /// The member at which the last upkeep ran out of time.
    resume_at: usize,
    pub(crate) root_exited: bool,
    pub(crate) saw_python: bool,
    /// What ended sampling early.
    pub(crate) failure: Option<Error>,
    /// The most telling reason why a process went unsampled.
    obstacle: Option<Error>,
}

impl Tree {
    pub(crate) fn new(root: Pid) -> Self {
        Self {
            root,
            known: [root].into(),
            members: Vec::new(),
            pythons: Vec::new(),
            waiting: VecDeque::new(),
            refused: HashSet::new(),
            finder: Finder::default(),
            births: Vec::new(),
            next_births: 0,
            births_missed_at: 0,
            resume_at: 0,
            root_exited: false,
            saw_python: false,
            failure: None,
            obstacle: None,
        }
    }

    pub(crate) fn add_root(&mut self, process: Box<dyn Process>) {
        self.members.push(Member::new(process, 0));
    }

    /// A root that cannot be opened ends sampling at once.
    pub(crate) fn open_root(&mut self, context: &mut Context<'_>) {
        match self.open(self.root, context) {
            Some(process) => self.add_root(process),
            None => self.root_exited = true,
        }
    }

    pub(crate) fn has_python(&self) -> bool {
        !self.pythons.is_empty()
    }

    /// Whether every process that is known of has been looked at.
    pub(crate) fn is_settled(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Closes the accounts of all members. Returns the best reason why there may be no samples.
    pub(crate) fn finish(&mut self, context: &mut Context<'_>) -> Option<Error> {
        let obstacles = self.members.iter_mut().filter_map(|member| member.take_obstacle(context));
        self.obstacle.take().into_iter().chain(obstacles).min_by_key(Error::vagueness)
    }

    pub(crate) fn sample(&mut self, context: &mut Context<'_>) {
        if let Some(native) = &mut context.native {
            native.begin_tick(&mut context.facts.losses);
        }
        context.crowded = self.pythons.len() >= CROWD;
        // Backwards, because a member that leaves takes the later ones' places with it.
        for place in (0..self.pythons.len()).rev() {
            let index = self.pythons[place];
            match self.members[index].sample(context) {
                Fate::Stays => {}
                fate => self.settle(index, fate, context),
            }
        }
    }

    /// Does the work between ticks. Past `deadline` it does no more than it must to make progress.
    pub(crate) fn upkeep(&mut self, now: Micros, deadline: Micros, context: &mut Context<'_>) {
        if context.config.subprocesses && now >= self.next_births {
            self.next_births = now + BIRTH_POLL;
            self.adopt_births(now, context);
        }
        for _ in 0..self.members.len() {
            self.resume_at = (self.resume_at + 1) % self.members.len();
            if now >= self.members[self.resume_at].next_look {
                self.look(self.resume_at, now, context);
                if context.now() >= deadline {
                    break;
                }
            }
        }
        while let Some(pid) = self.waiting.pop_front() {
            if let Some(process) = self.open(pid, context) {
                self.members.push(Member::new(process, now));
                self.look(self.members.len() - 1, now, context);
            }
            if context.now() >= deadline {
                break;
            }
        }
    }

    fn adopt_births(&mut self, now: Micros, context: &mut Context<'_>) {
        if !context.host.births(&mut self.births) {
            self.births_missed_at = now;
        }
        for Birth { pid, parent } in self.births.drain(..) {
            if self.known.contains(&parent)
                && !self.refused.contains(&pid)
                && self.known.insert(pid)
            {
                self.waiting.push_back(pid);
            }
        }
    }

    fn look(&mut self, index: usize, now: Micros, context: &mut Context<'_>) {
        let member = &mut self.members[index];
        let was_python = member.is_python();
        let fate = member.look(now, &mut self.finder, context);
        if context.config.subprocesses || member.launches {
            let missed_at = if member.launches { now } else { self.births_missed_at };
            for child in member.children(now, missed_at, context) {
                if !self.refused.contains(&child) && self.known.insert(child) {
                    self.waiting.push_back(child);
                }
            }
        }
        if !matches!(fate, Fate::Stays) || member.is_python() != was_python {
            self.settle(index, fate, context);
        }
    }

    fn settle(&mut self, index: usize, fate: Fate, context: &mut Context<'_>) {
        let (pid, started) =
            (self.members[index].process.pid(), self.members[index].process.started());
        let successor = match fate {
            Fate::Stays | Fate::Finalised => return self.list_pythons(),
            Fate::GivenUp(error) => {
                self.list_pythons();
                return self.report(pid, error, context);
            }
            Fate::Execed => self.open(pid, context).filter(|process| process.started() == started),
            Fate::Exited => None,
        };
        match successor {
            Some(process) => self.members[index] = Member::new(process, context.now()),
            None => {
                let mut member = self.members.remove(index);
                self.known.remove(&pid);
                context.events.push(Event::Ended { pid, started });
                if pid == self.root {
                    self.root_exited = true;
                    self.obstacle = self.obstacle.take().or(member.take_search_error());
                } else if context.host.open(pid).is_ok() {
                    // The birth of the process that has its pid now was passed over as known.
                    self.births_missed_at = context.now();
                }
            }
        }
        self.list_pythons();
    }

    fn list_pythons(&mut self) {
        self.pythons.clear();
        self.pythons
            .extend((0..self.members.len()).filter(|&index| self.members[index].is_python()));
        self.saw_python |= self.has_python();
    }

    fn open(&mut self, pid: Pid, context: &mut Context<'_>) -> Option<Box<dyn Process>> {
        let error = match context.host.open(pid) {
            Ok(process) => return Some(process),
            Err(error) => error,
        };
        self.known.remove(&pid);
        if !is_gone(&error) {
            if self.refused.len() >= MOST_REFUSED {
                self.refused
                    .retain(|&pid| context.host.open(pid).is_err_and(|error| !is_gone(&error)));
            }
            self.refused.insert(pid);
            self.report(pid, error.into(), context);
        }
        None
    }

    /// Says that a process is left out. If that is the root, and no other is sampled, all is lost.
    fn report(&mut self, pid: Pid, error: Error, context: &mut Context<'_>) {
        context.facts.losses.add(Loss::SkippedProcess, 1);
        // A Python that we cannot read may yet start one that we can.
        if pid == self.root && !self.has_python() && !matches!(error, Error::Find(_)) {
            self.failure = Some(error);
            return;
        }
        if context.facts.losses.get(Loss::SkippedProcess) <= MOST_REPORTS {
            context.note(format!("skipping a process: {error}"));
        }
        self.obstacle.get_or_insert(error);
    }
}

fn is_gone(error: &ProcessError) -> bool {
    matches!(error, ProcessError::Gone(_) | ProcessError::NoSuchProcess(_))
}
