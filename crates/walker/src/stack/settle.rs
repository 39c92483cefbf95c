//! Acts on the verdict on each link of a reading: believes it, probes it, infers it or refuses it.

use super::check::{Link, Verdict, check, holds_callee};
use super::counts::Fault;
use super::frame::{Frame, Kind};
use super::history::Call;
use super::infer::calling_unit;
use super::probe::{Finding, probe};
use super::reading::Reading;
use super::retry::Retry;
use crate::code::Role;

/// How many links of one reading are probed, at about 8 µs each. What they prove is kept, so a
/// stack that needs more is whole a few samples later.
const MAX_PROBES: usize = 1024;

/// Probes each link at most once, and a reading's links at most [`MAX_PROBES`] times.
struct Prober {
    left: usize,
    /// For the link in hand.
    finding: Option<Finding>,
}

impl Retry<'_, '_, '_> {
    /// Goes up from the outermost frame, and finds the first link that does not hold.
    pub(super) fn settle(&mut self, reading: &mut Reading) {
        let frames = &mut reading.frames;
        let mut prober = Prober { left: MAX_PROBES, finding: None };
        reading.fault = reading.end.err().map(Fault::Walk);
        for index in (0..frames.len()).rev() {
            let (above, [frame, ..]) = frames.split_at_mut(index) else { break };
            prober.finding = None;
            let settled = match above {
                [] => self.settle_leaf(frame, &mut prober),
                _ => self.settle_link(frame, above, &mut prober),
            };
            if let Err(verdict) = settled {
                reading.fault.get_or_insert(Fault::Link(verdict));
                reading.sound_from = index.max(1);
                break;
            }
        }
        if !self.copy.confirm_codes(frames) {
            (reading.fault, reading.sound_from) = (Some(Fault::CodeReplaced), frames.len());
        }
    }

    fn settle_leaf(&mut self, leaf: &mut Frame, prober: &mut Prober) -> Result<(), Verdict> {
        if !leaf.is_sound() {
            // A frame that is being replaced is soon another. One whose code is unmapped stays.
            let is_steady = leaf.live && self.probe(leaf, &[], prober) == Finding::Calling;
            return if is_steady { Ok(()) } else { Err(Verdict::Unreadable) };
        }
        if !leaf.live {
            // It is at its `return` or its `yield`. Leaving it there puts 13% of a tight loop's
            // time on the wrong lines on 3.10, instead of 10%.
            let unit = leaf.serial().and_then(|code| self.history.last_unit(code));
            leaf.move_to(unit.or(leaf.unit).unwrap_or(0));
        } else if self.copy.is_retaken() && !self.copy.chunk.contains(&leaf.address) {
            self.lessons.run(leaf);
        }
        Ok(())
    }

    /// Accepts a link, if need be by moving the caller back to the call, or says why it cannot.
    fn settle_link(
        &mut self,
        caller: &mut Frame,
        above: &[Frame],
        prober: &mut Prober,
    ) -> Result<(), Verdict> {
        // A caller that was inferred whole was chosen for being known to make this call.
        let Some(link) = Link::new(caller, above).filter(|_| !caller.inferred) else {
            return Ok(());
        };
        let verdict = check(self.copy, self.history, link);
        if self.believes(verdict, link, above, prober) {
            self.note_resumer(link);
            return Ok(());
        }

        // The data stack is copied in one piece, so only a frame on the heap can be late.
        let is_on_heap = !self.copy.chunk.contains(&caller.address);
        let earlier = is_on_heap.then(|| calling_unit(self.history, caller, link.callee)).flatten();
        let call = caller.call_of(link.callee);
        // Before 3.11, a frame does not count as live while a trace function runs for its call.
        if call.is_some_and(|call| self.lessons.has_granted(call))
            || ((link.callee.live || (caller.live && earlier.is_none()))
                && self.probe(caller, above, prober) == Finding::Calling
                && self.bears_a_second_look(link, call, above))
        {
            call.into_iter().for_each(|call| self.note_probe(call, link, earlier.is_some()));
            self.note_resumer(link);
            return Ok(());
        }

        let (Some(unit), Some(code), Some(callee)) =
            (earlier, caller.serial(), link.callee.serial())
        else {
            return Err(verdict);
        };
        if self.may_be_another_round(Call { caller: code, unit, callee }, caller, above, prober) {
            return Err(verdict);
        }
        caller.move_to(unit);
        Ok(())
    }

    /// Whether a verdict is enough as it stands.
    fn believes(
        &mut self,
        verdict: Verdict,
        link: Link<'_>,
        above: &[Frame],
        prober: &mut Prober,
    ) -> bool {
        let Link { caller, callee, .. } = link;
        match (verdict, caller.call_of(callee)) {
            (Verdict::Hidden | Verdict::Compiled, _) => true,
            (Verdict::Named, Some(call)) => {
                if (callee.live || callee.kind == Kind::Generator)
                    && !self.history.knows_by_name(call)
                {
                    self.lessons.name(call, callee.kind);
                }
                true
            }
            (Verdict::Known, Some(call)) => {
                if callee.live {
                    self.lessons.sight(call, false);
                }
                let is_believed = self.copy.chunk.contains(&caller.address)
                    || !self.history.may_have_other_callees(call)
                    || holds_callee(self.copy, link)
                    || !self.may_be_another_round(call, caller, above, prober);
                if let Some(finding) = prober.finding.filter(|_| is_believed) {
                    self.lessons.retest(call, finding == Finding::Calling);
                }
                is_believed
            }
            (Verdict::Operand | Verdict::Receiver, Some(call)) => {
                let is_named = caller.site().is_some_and(|site| site.name().is_some());
                self.lessons.sight(call, is_named && callee.kind == Kind::Generator);
                self.note_resumer(link);
                false
            }
            _ => false,
        }
    }

    /// Which callee an instruction runs can depend on who called its function. If that changes from
    /// read to read, the frames below may be of another round of a loop than those above. Without
    /// this, 7.6% of the samples of `shared_middle` on 3.10 mix two rounds.
    fn may_be_another_round(
        &self,
        call: Call,
        caller: &Frame,
        above: &[Frame],
        prober: &mut Prober,
    ) -> bool {
        self.history.may_have_other_callees(call)
            && self.probe(caller, above, prober) == Finding::Replaced
    }

    fn probe(&self, caller: &Frame, above: &[Frame], prober: &mut Prober) -> Finding {
        *prober.finding.get_or_insert_with(|| {
            let Some(left) = prober.left.checked_sub(1) else { return Finding::Replaced };
            prober.left = left;
            probe(self.copy.memory(), self.copy.layout, caller, above.last())
        })
    }

    /// A tight loop passes a probe now and then by chance, whichever of its instructions made the
    /// call. A second look nearly always sees it go round. Without that, one such pass can put a
    /// quarter of a loop's samples on the wrong line.
    ///
    /// Two callers can also take turns at one address, and their generators at another. A probe that
    /// stalls may then see one caller on both sides of the other's generator, and no loop afterwards.
    /// So a generator that a name speaks against must be found twice. With reads that are slowed on
    /// purpose, one run of `pairs.py` in six otherwise learns the wrong caller for good.
    fn bears_a_second_look(
        &self,
        Link { caller, callee, .. }: Link<'_>,
        call: Option<Call>,
        above: &[Frame],
    ) -> bool {
        let look = |callee| probe(self.copy.memory(), self.copy.layout, caller, callee);
        let is_against_a_name = callee.kind == Kind::Generator
            && call.is_some_and(|call| self.history.goes_by_name(call));
        match is_against_a_name {
            true => look(above.last()) == Finding::Calling,
            false => look(None) != Finding::Looping,
        }
    }

    /// A false proof would be used again and again. So one counts for less where another
    /// instruction explains the callee, and for nothing where another names it.
    fn note_probe(&mut self, call: Call, Link { caller, callee, .. }: Link<'_>, has_rival: bool) {
        self.lessons.grant(call);
        // A generator that has ended is still for good, and before 3.14 a callee that an exception
        // has unwound can look alive.
        if caller.role() == Some(Role::Return) {
            return;
        }
        let codes = caller.code.as_ref().zip(callee.code.as_ref());
        match has_rival {
            _ if codes.is_some_and(|(code, called)| code.units_naming(called).next().is_some()) => {
            }
            true => self.lessons.sight(call, false),
            false => self.lessons.prove(call),
        }
    }

    fn note_resumer(&mut self, Link { caller, callee, .. }: Link<'_>) {
        if (callee.kind == Kind::Generator || caller.kind == Kind::Generator)
            && let Some(call) = caller.call_of(callee)
        {
            self.lessons.resume(call, caller, callee);
        }
    }
}
