//! What a tick shows in place of a stack: a long gap, a stopped process, a main thread with no frame.

use stackglass_model::{FrameKind, Mode, StackId, StandIn, State, Status, Tables};
use stackglass_process::Process;

use super::Tick;
use crate::context::Context;
use crate::native::graft;
use crate::rows::{Row, frameless};
use crate::table::{Activity, Interpreter};
use crate::time::Micros;

impl Tick {
    /// Shows what the stacks of this read cannot stand for, of the time since the last. Returns the
    /// weight that is left for them.
    #[inline]
    pub(super) fn weigh(
        &self,
        elapsed: Micros,
        process: &dyn Process,
        interpreter: &mut Interpreter,
        context: &mut Context<'_>,
    ) -> Option<u32> {
        let mut weight = elapsed;
        if self.rows.is_gap(elapsed) {
            weight = context.facts.interval;
            self.stand_in(StandIn::NotSampled, elapsed - weight, process, interpreter, context);
        }
        // An audit says so only now and then, but a thread that runs again is seen at once.
        if interpreter.is_stopped
            && !interpreter.threads.activities.iter().any(Activity::is_running)
        {
            self.stand_in(StandIn::Stopped, weight, process, interpreter, context);
            return None;
        }
        Some(weight.try_into().unwrap_or(u32::MAX))
    }

    /// Gives each thread a row that ends now.
    #[cold]
    pub(super) fn stand_in(
        &self,
        what: StandIn,
        amount: Micros,
        process: &dyn Process,
        interpreter: &mut Interpreter,
        context: &mut Context<'_>,
    ) {
        let threads = interpreter.runtime.threads().len();
        let most = match self.mode {
            Mode::Wall | Mode::All => threads,
            // The ledger knows how much of the time was on a CPU.
            Mode::Cpu => 0,
            Mode::Memory => 0,
            // Nobody knows how much of it this mode would have kept.
            Mode::Gil | Mode::Exception => usize::from(what == StandIn::NotSampled),
        };
        let from = earliest((self.time, self.covered), amount, context.facts.interval);
        for index in 0..threads.min(most) {
            let read = interpreter.runtime.threads()[index];
            if self.is_sampled(index, &read, interpreter) {
                let unknown =
                    if what == StandIn::Stopped { Status::empty() } else { Status::UNKNOWN };
                let status = read.status & Status::MAIN_THREAD | unknown;
                let thread = interpreter.thread_id(index, process, &mut context.tables);
                let row = Row { thread, what, subject: "", status };
                self.rows.put(row, (amount, from..self.time), most * self.processes, context);
            }
        }
    }

    /// Says so on top of the stack of a thread that waits for threads which run no Python.
    #[inline]
    pub(super) fn mark_wait(
        &self,
        index: usize,
        (stack, status): (StackId, Status),
        process: &dyn Process,
        interpreter: &mut Interpreter,
        tables: &mut Tables,
    ) -> StackId {
        if self.time < interpreter.pools_busy_until
            && status.state() == State::Blocked
            && stack != StackId::EMPTY
            && interpreter.threads.waits_in_native(
                index,
                self.covered,
                &*interpreter.runtime,
                process,
            )
        {
            let frame = tables.intern_stand_in(StandIn::WaitForNative, "");
            return tables.push(stack, frame);
        }
        stack
    }
}

/// Where a row of a tick may begin, so that it comes after the tick before. That one may have been
/// taken up to an interval after the time that it covers, and this one up to an interval before.
fn earliest((time, covered): (Micros, Micros), amount: Micros, interval: Micros) -> Micros {
    (time.max(covered).saturating_sub(amount) + interval).min(time)
}

/// Whether a stack has none of the program's code. The collector also runs during exit.
#[inline]
pub(super) fn is_frameless(stack: StackId, tables: &Tables) -> bool {
    tables.pop(stack).is_none_or(|(parent, frame)| {
        parent == StackId::EMPTY && tables.frame(frame).kind == FrameKind::Gc
    })
}

/// Puts what a main thread with no frame is doing under the reason why it has none.
#[cold]
pub(super) fn under_phase(
    stack: StackId,
    process: &dyn Process,
    interpreter: &Interpreter,
    tables: &mut Tables,
) -> StackId {
    let frame = tables.intern_stand_in(frameless(interpreter.runtime.phase(process)), "");
    graft(tables.push(StackId::EMPTY, frame), stack, tables)
}

#[cfg(test)]
mod tests {
    use super::earliest;
    use crate::timed::clock::Clock;

    #[test]
    fn a_row_never_begins_before_the_last_tick_however_late_both_are() {
        const INTERVAL: u64 = 1000;
        let mut delays = fastrand::Rng::with_seed(1);
        let mut clock = Clock::new(INTERVAL, None, fastrand::Rng::with_seed(2));
        let (mut last, mut covered) = (0, 0);
        for _ in 0..10_000 {
            let time = clock.due().max(last) + delays.u64(..3 * INTERVAL);
            clock.tick(time).unwrap();
            let from = earliest((time, clock.covered()), clock.covered() - covered, INTERVAL);
            assert!((last..=time).contains(&from), "{from} is outside {last} to {time}");
            (last, covered) = (time, clock.covered());
        }
    }
}
