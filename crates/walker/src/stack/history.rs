//! What earlier ticks showed of who calls whom, to tell a call from an accident of timing.
//!
//! History only raises doubt. A doubted call that stays put while it is read again is believed.

use hashbrown::{HashMap, HashSet};
use stackglass_process::Address;

use super::frame::{Frame, Key, Kind};

/// Past this many entries in a table, all are emptied and learnt again.
const BUDGET: usize = 1 << 14;

/// For how many observations a site or a pair is expected to repeat its best evidence.
const EVIDENCE_LASTS: u32 = 256;
const PRESUMPTION_LASTS: u32 = 24;

/// A call is unusual if neither its site nor its callee has had it in this many observations.
const USUAL_WITHIN: u32 = 32;

/// In how many walks a call with no name must be seen before a frame is rewound to it. A copy that
/// is torn inside one frame passes every check, but is rare.
const WALKS_TO_TRUST: u8 = 3;

/// The most calls that one walk adds. A first look at a deep stack has nothing to teach.
const MAX_PENDING: usize = 32;

/// The callee of a frame that has none. Serials start at 1.
const LEAF: u64 = 0;

/// Code objects are given by their serials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Call {
    pub(super) caller: u64,
    pub(super) unit: usize,
    pub(super) callee: u64,
}

/// How well a caller's own copy supports a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evidence {
    #[default]
    None,
    Weak,
    Strong,
}

#[derive(Clone, Copy, Debug, Default)]
struct Expectation {
    best: Evidence,
    /// Observations since it was last met.
    age: u32,
}

impl Expectation {
    fn is_met_by(&mut self, evidence: Evidence) -> bool {
        self.age += 1;
        if evidence >= self.best || self.age > EVIDENCE_LASTS {
            *self = Self { best: evidence, age: 0 };
        }
        self.age == 0
    }
}

/// Counts the observations of a site or of a callee.
#[derive(Clone, Copy, Debug, Default)]
struct Clock {
    now: u32,
    /// When the caller's line last named the callee.
    named_at: Option<u32>,
}

impl Clock {
    fn tick(&mut self, is_named: bool) -> u32 {
        self.now = self.now.wrapping_add(1);
        self.named_at = is_named.then_some(self.now).or(self.named_at);
        self.now
    }

    fn since(self, then: u32) -> u32 {
        self.now.wrapping_sub(then)
    }

    fn goes_by_name(self) -> bool {
        self.named_at.is_some_and(|then| self.since(then) < USUAL_WITHIN)
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Site {
    clock: Clock,
    expected: Expectation,
}

#[derive(Clone, Copy, Debug, Default)]
struct Seen {
    /// The clocks of its site and of its callee, when it was last observed.
    at: (u32, u32),
    is_named: Option<bool>,
    walks: u8,
}

/// Where a frame was when it last had a given callee.
#[derive(Clone, Copy, Debug)]
struct Sighting {
    address: Address,
    key: Key,
    unit: Option<usize>,
    outer: Address,
}

#[derive(Clone, Copy, Debug, Default)]
struct Pair {
    expected: Expectation,
    sighting: Option<Sighting>,
}

#[derive(Debug, Default)]
pub(super) struct History {
    sites: HashMap<(u64, usize), Site>,
    callees: HashMap<u64, Clock>,
    calls: HashMap<Call, Seen>,
    pairs: HashMap<(u64, u64), Pair>,
    /// This walk's calls, held back so that one checked twice does not vouch for itself.
    pending: Vec<(Call, bool)>,
}

fn pair(caller: &Frame, callee: Option<&Frame>) -> Option<(u64, u64)> {
    let serial = |frame: &Frame| frame.code.as_ref().map(|code| code.serial);
    Some((serial(caller)?, callee.map_or(Some(LEAF), serial)?))
}

impl History {
    /// Classes, partials and C code that calls back leave little evidence, or none. But a site or
    /// a pair of functions that has lately shown some should show as much now. A new pair should
    /// show what is `presumed`.
    pub(super) fn is_enough(
        &mut self,
        call: Call,
        evidence: Evidence,
        presumed: impl FnOnce() -> Evidence,
    ) -> bool {
        let first = || Pair {
            expected: Expectation { best: presumed(), age: EVIDENCE_LASTS - PRESUMPTION_LASTS },
            sighting: None,
        };
        let site = &mut self.sites.entry((call.caller, call.unit)).or_default().expected;
        let pair = &mut self.pairs.entry((call.caller, call.callee)).or_insert_with(first).expected;
        site.is_met_by(evidence) & pair.is_met_by(evidence)
    }

    /// A torn copy joins a site that usually calls something else to a callee that is usually
    /// called from elsewhere. If both usually go by a name and this call has none, it is torn
    /// however often it is seen.
    pub(super) fn is_usual(&mut self, call: Call, is_named: bool) -> bool {
        if self.pending.len() < MAX_PENDING && !self.pending.contains(&(call, is_named)) {
            self.pending.push((call, is_named));
        }
        self.was_usual(call)
    }

    fn was_usual(&self, call: Call) -> bool {
        let Seen { at: (site_then, callee_then), is_named, .. } =
            self.calls.get(&call).copied().unwrap_or_default();
        let site =
            self.sites.get(&(call.caller, call.unit)).map(|site| site.clock).unwrap_or_default();
        let callee = self.callees.get(&call.callee).copied().unwrap_or_default();
        let lacks_name = is_named != Some(true) && site.goes_by_name() && callee.goes_by_name();
        !lacks_name
            && (site.since(site_then) < USUAL_WITHIN || callee.since(callee_then) < USUAL_WITHIN)
    }

    /// A sighting that was itself torn is never replaced by a true one, so it must lapse.
    fn is_trusted(&self, call: Call) -> bool {
        let is_known = |seen: &Seen| seen.is_named == Some(true) || seen.walks >= WALKS_TO_TRUST;
        self.calls.get(&call).is_some_and(is_known) && self.was_usual(call)
    }

    pub(super) fn is_named(&mut self, call: Call, find_out: impl FnOnce() -> bool) -> bool {
        *self.calls.entry(call).or_default().is_named.get_or_insert_with(find_out)
    }

    /// Ends a walk.
    pub(super) fn commit(&mut self) {
        if self.calls.len().max(self.pairs.len()) >= BUDGET {
            self.sites.clear();
            self.callees.clear();
            self.calls.clear();
            self.pairs.clear();
        }
        for (call, is_named) in self.pending.drain(..) {
            let site = self.sites.entry((call.caller, call.unit)).or_default().clock.tick(is_named);
            let callee = self.callees.entry(call.callee).or_default().tick(is_named);
            let seen = self.calls.entry(call).or_default();
            (seen.at, seen.walks) = ((site, callee), seen.walks.saturating_add(1));
        }
    }

    /// Forgets all that is about code other than that of these serials.
    pub(super) fn retain(&mut self, serials: &HashSet<u64>) {
        let kept = |serial: u64| serial == LEAF || serials.contains(&serial);
        self.sites.retain(|&(caller, _), _| kept(caller));
        self.callees.retain(|&callee, _| kept(callee));
        self.calls.retain(|call, _| kept(call.caller) && kept(call.callee));
        self.pairs.retain(|&(caller, callee), _| kept(caller) && kept(callee));
    }

    pub(super) fn sight(&mut self, caller: &Frame, callee: Option<&Frame>) {
        let is_unlinked = caller.kind == Kind::Generator && caller.key.previous.is_null();
        if let (Some(pair), false) = (pair(caller, callee), is_unlinked) {
            let Frame { address, key, unit, outer, .. } = *caller;
            self.pairs.entry(pair).or_default().sighting =
                Some(Sighting { address, key, unit, outer });
        }
    }

    /// Puts a frame that has moved on back where it was last seen with this callee.
    ///
    /// It must have the same caller as then, or be a generator that has since been unlinked.
    pub(super) fn rewind(&self, frame: &mut Frame, callee: Option<&Frame>) -> bool {
        let Some((caller, callee)) = pair(frame, callee) else { return false };
        let holds = |seen: &Sighting| {
            callee == LEAF
                || seen.unit.is_some_and(|unit| self.is_trusted(Call { caller, unit, callee }))
        };
        let Some(seen) =
            self.pairs.get(&(caller, callee)).and_then(|pair| pair.sighting).filter(holds)
        else {
            return false;
        };
        let unlinked =
            frame.kind == Kind::Generator && !frame.live && frame.address == seen.address;
        if !unlinked && frame.key.previous != seen.key.previous {
            return false;
        }
        (frame.key, frame.unit, frame.outer) = (seen.key, seen.unit, seen.outer);
        (frame.live, frame.hidden) = (true, false);
        if frame.owner.is_null() {
            frame.owner = seen.key.generator;
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::{Call, History, WALKS_TO_TRUST};

    const CALL: Call = Call { caller: 1, unit: 0, callee: 2 };

    /// One walk can check a call many times.
    fn walk(history: &mut History, is_named: bool) {
        for _ in 0..WALKS_TO_TRUST {
            history.is_named(CALL, || is_named);
            assert!(history.is_usual(CALL, is_named));
        }
        history.commit();
    }

    #[test]
    fn a_call_with_no_name_is_trusted_only_after_several_walks() {
        let (mut named, mut unnamed) = (History::default(), History::default());
        walk(&mut named, true);
        assert!(named.is_trusted(CALL));
        for _ in 0..WALKS_TO_TRUST {
            assert!(!unnamed.is_trusted(CALL));
            walk(&mut unnamed, false);
        }
        assert!(unnamed.is_trusted(CALL));
    }
}
