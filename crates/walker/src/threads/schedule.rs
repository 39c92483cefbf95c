//! Chooses which threads to read, so that the cost follows the threads that run.
//!
//! A thread that has not held the GIL since it was last read has the same stack. When the GIL has
//! changed hands more than once in a tick, or there is no GIL, every thread is suspect. Those that
//! moved lately are then read at once, and the dormant ones in turn.

use stackglass_process::Address;

use super::interpreter::Gil;

/// How many dormant suspects are read for each millisecond of the interval.
const DORMANT_PER_MS: u64 = 32;

/// In µs: how long a thread stays active after it moved, how often the list of interpreters is
/// looked at, and how often every thread is suspected whatever the GIL says.
const ACTIVE_FOR: u64 = 20_000;
const INTERPRETERS_EVERY: u64 = 5_000;
const SUSPECT_ALL_EVERY: u64 = 1_000_000;

/// In µs. Handing the GIL over or replacing a code object takes longer than this.
const PULSE_EVERY: u64 = 8;

/// What the schedule knows of one thread.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn {
    /// It may have run since it was last read.
    pub(crate) suspect: bool,
    /// It holds the GIL or has just held it, or it has never been read.
    pub(crate) urgent: bool,
    /// Its memory is in this tick's read.
    pub(crate) planned: bool,
    /// It was the last holder when it was last read.
    held: bool,
    active_until: u64,
}

impl Default for Turn {
    fn default() -> Self {
        Self { suspect: true, urgent: true, planned: false, held: false, active_until: 0 }
    }
}

#[derive(Debug)]
pub(crate) struct Schedule {
    interval: u64,
    tick: u64,
    /// The index of the next dormant thread to be read.
    cursor: usize,
    /// Every thread became suspect in the last tick, and is expected to again.
    contended: bool,
}

impl Schedule {
    pub(crate) fn new(interval: u64) -> Self {
        Self { interval: interval.max(1), tick: 0, cursor: 0, contended: false }
    }

    fn ticks_in(&self, time: u64) -> u64 {
        (time / self.interval).max(1)
    }

    pub(crate) fn checks_pulses(&self) -> bool {
        self.tick.is_multiple_of(self.ticks_in(PULSE_EVERY))
    }

    pub(crate) fn checks_interpreters(&self) -> bool {
        self.tick.is_multiple_of(self.ticks_in(INTERPRETERS_EVERY))
    }

    /// `contended` says that a GIL changed hands more than once, or that there is none.
    pub(crate) fn suspects_all(&mut self, contended: bool) -> bool {
        // The GIL is read after the threads, so one that ran in between is only seen a tick later.
        let was_contended = std::mem::replace(&mut self.contended, contended);
        contended || was_contended || self.tick.is_multiple_of(self.ticks_in(SUSPECT_ALL_EVERY))
    }

    /// Starts a tick, and marks the threads that it is expected to read.
    pub(crate) fn predict(&mut self, turns: &mut [Turn]) {
        self.tick += 1;
        let mut budget = (DORMANT_PER_MS.saturating_mul(self.interval) / 1000).max(2);
        let start = if self.cursor < turns.len() { self.cursor } else { 0 };
        for index in (start..turns.len()).chain(0..start) {
            let turn = &mut turns[index];
            let suspect = turn.suspect || self.contended;
            turn.planned = turn.urgent || (suspect && turn.active_until > self.tick);
            if suspect && !turn.planned && budget > 0 {
                (turn.planned, budget, self.cursor) = (true, budget - 1, index + 1);
            }
        }
    }

    pub(crate) fn is_due(&self, turn: &Turn) -> bool {
        turn.urgent || (turn.suspect && (turn.planned || turn.active_until > self.tick))
    }

    /// Notes that a thread was read. One that is the GIL's last holder can run with no switch.
    pub(crate) fn finish(&self, turn: &mut Turn, moved: bool, is_holder: bool) {
        // One that has just let it go may have run between its copy and the GIL's.
        let again = std::mem::replace(&mut turn.held, is_holder) || is_holder;
        (turn.suspect, turn.urgent) = (again, again);
        if moved || is_holder {
            turn.active_until = self.tick + self.ticks_in(ACTIVE_FOR).max(4);
        }
    }
}

/// Who besides the last holder may have run between two readings of a GIL.
pub(crate) enum Runners {
    Nobody,
    One(Address),
    /// The last holder, if there is one, is among them.
    Unknown(Option<Address>),
}

impl Runners {
    pub(crate) fn between(before: Option<Gil>, now: Option<Gil>) -> Self {
        let (Some(before), Some(now)) = (before, now) else {
            return Self::Unknown(now.map(|gil| gil.holder));
        };
        match now.switches.wrapping_sub(before.switches) {
            0 | 1 if now.holder == before.holder => Self::Nobody,
            0 | 1 => Self::One(now.holder),
            _ => Self::Unknown(Some(now.holder)),
        }
    }
}
