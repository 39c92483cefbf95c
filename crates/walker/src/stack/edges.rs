//! Decides whether one frame can be the caller of another.
//!
//! The target runs on while it is read, so a caller may be copied some calls later than its callee.
//! The evidence is in the caller's own copy: its instruction must be able to run Python code, and
//! what that instruction calls or iterates over is still on its value stack.

use hashbrown::{HashMap, HashSet};
use stackglass_process::Address;

use super::Walk;
use super::frame::{Frame, Key, Kind};
use crate::code::Role;
use crate::fields::Fields;

/// Past this many entries a table is emptied, and learnt again.
const BUDGET: usize = 1 << 14;

/// Before 3.11 each operand costs a look at the object, to see whether it is the function.
const MAX_FUNCTION_OPERANDS: usize = 6;

/// The callee of a frame that has none.
const LEAF: u64 = 0;

/// Where a frame was when it was last seen with a given callee.
#[derive(Clone, Copy, Debug)]
struct Sighting {
    address: Address,
    key: Key,
    unit: Option<usize>,
    outer: Address,
    /// The callee has been found among the caller's operands.
    direct: bool,
}

/// What earlier ticks showed, by the serials of code objects.
#[derive(Debug, Default)]
pub(crate) struct Edges {
    sightings: HashMap<(u64, u64), Sighting>,
    /// Instructions that have had their callee among their operands.
    direct_sites: HashSet<(u64, usize)>,
}

fn pair(caller: &Frame, callee: Option<&Frame>) -> Option<(u64, u64)> {
    let serial = |frame: &Frame| frame.code.as_ref().map(|code| code.serial);
    Some((serial(caller)?, callee.map_or(Some(LEAF), serial)?))
}

impl Edges {
    fn note(&mut self, caller: &Frame, callee: Option<&Frame>, direct: bool) {
        let Some(pair) = pair(caller, callee) else { return };
        if self.sightings.len().max(self.direct_sites.len()) >= BUDGET {
            self.sightings.clear();
            self.direct_sites.clear();
        }
        let Frame { address, key, unit, outer, .. } = *caller;
        self.sightings.insert(pair, Sighting { address, key, unit, outer, direct });
        if let (true, Some(unit)) = (direct, unit) {
            self.direct_sites.insert((pair.0, unit));
        }
    }

    /// Puts a frame that has moved on back where it was last seen with this callee.
    ///
    /// It must have the same caller as then, or be a generator that has since been unlinked.
    pub(super) fn rewind(&self, frame: &mut Frame, callee: Option<&Frame>) -> bool {
        let Some(seen) = pair(frame, callee).and_then(|pair| self.sightings.get(&pair)) else {
            return false;
        };
        let unlinked =
            frame.kind == Kind::Generator && !frame.live && frame.address == seen.address;
        if !unlinked && frame.key.previous != seen.key.previous {
            return false;
        }
        (frame.key, frame.unit, frame.outer) = (seen.key, seen.unit, seen.outer);
        (frame.live, frame.hidden) = (true, false);
        true
    }
}

impl Walk<'_, '_> {
    /// Whether `frame` can be the innermost frame.
    pub(super) fn can_be_leaf(&mut self, frame: &Frame) -> bool {
        let fits = frame.live && frame.is_sound();
        if fits && !self.chunk.contains(&frame.address) {
            self.shared.edges.note(frame, None, false);
        }
        fits
    }

    /// `inline` says that the interpreter went from one frame to the other with no C code between.
    pub(super) fn can_call(&mut self, caller: &Frame, callee: &Frame, inline: bool) -> bool {
        let (Some(role), Some(pair), true) =
            (caller.role(), pair(caller, Some(callee)), caller.live)
        else {
            return false;
        };
        if caller.hidden {
            return role != Role::Return;
        }
        let is_generator = callee.kind == Kind::Generator;
        if let (true, Kind::Generator, Some(offset)) =
            (is_generator, caller.kind, self.layout.generator_exceptions)
            && callee.outer != caller.owner + offset
        {
            return false;
        }
        let direct = match role {
            Role::Return => return false,
            Role::Inert => return callee.code.as_ref().is_some_and(|code| code.marks.finalizer),
            Role::Call | Role::Unknown => self.is_operand(caller, callee),
            Role::Loop | Role::Implicit | Role::Prefix => {
                is_generator && self.is_operand(caller, callee)
            }
        };
        let edges = &mut self.shared.edges;
        if !direct {
            // Classes, partials, properties and C code that calls back leave no such trace. But a
            // site or a pair that has shown one before should show it now.
            let expected = (inline && role == Role::Call && !is_generator)
                || caller.unit.is_some_and(|unit| edges.direct_sites.contains(&(pair.0, unit)))
                || edges.sightings.get(&pair).is_some_and(|seen| seen.direct);
            if expected {
                return false;
            }
        }
        edges.note(caller, Some(callee), direct);
        true
    }

    fn is_operand(&mut self, caller: &Frame, callee: &Frame) -> bool {
        let (Some(code), Some(site)) = (&caller.code, caller.site()) else { return false };
        let operands = site.operands();
        let first = caller.value_stack(self.layout, code) + 8 * operands.start;
        let Some(slots) = self.frame_bytes(first, 8 * operands.len()) else { return false };
        let mut objects = (0..operands.len()).filter_map(|slot| slots.reference_at(8 * slot));
        if !callee.owner.is_null() {
            return objects.any(|object| object == callee.owner);
        }
        let objects: [_; MAX_FUNCTION_OPERANDS] = std::array::from_fn(|_| objects.next());
        let field = self.layout.function_code;
        let mut objects = objects.into_iter().flatten().filter(|object| !object.is_null());
        objects.any(|object| self.word(object + field) == Some(callee.key.code))
    }
}
