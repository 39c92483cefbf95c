//! Decides whether one frame can be the caller of another.
//!
//! The target runs on while it is read, so a caller may be copied some calls later than its callee.
//! The evidence is in the caller's own copy: its instruction must be able to run Python code, what
//! that instruction calls or iterates over is still on its value stack, and its line names it.

use super::Walk;
use super::frame::{Frame, Kind};
use super::history::{Call, Evidence};
use crate::code::{LineFormat, Role};
use crate::fields::Fields;

/// Before 3.11 each operand costs a look at the object, to see whether it is the function.
const MAX_FUNCTION_OPERANDS: usize = 6;

impl Walk<'_, '_> {
    /// Whether `frame` can be the innermost frame.
    pub(super) fn can_be_leaf(&mut self, frame: &Frame) -> bool {
        let fits = frame.live && frame.is_sound();
        if fits && !self.chunk.contains(&frame.address) {
            self.shared.history.sight(frame, None);
        }
        fits
    }

    /// `inline` says that the interpreter went from one frame to the other with no C code between.
    pub(super) fn can_call(&mut self, caller: &Frame, callee: &Frame, inline: bool) -> bool {
        let (Some(code), Some(unit), Some(called), true) =
            (&caller.code, caller.unit, &callee.code, caller.live)
        else {
            return false;
        };
        let role = code.site(unit).role;
        if caller.hidden {
            return role != Role::Return;
        }
        let is_generator = callee.kind == Kind::Generator;
        // Running generators form a chain of their own, which no shim interrupts.
        if let (true, Kind::Generator, Some(offset)) =
            (is_generator, caller.kind, self.layout.generator_exceptions)
            && callee.outer != caller.owner + offset
        {
            return false;
        }
        let is_operand = match role {
            Role::Return => return false,
            Role::Inert => return called.marks.finalizer,
            Role::Call | Role::Unknown => self.is_operand(caller, callee),
            Role::Loop | Role::Implicit | Role::Prefix => {
                is_generator && self.is_operand(caller, callee)
            }
        };
        // Inline, a function is entered by a call, a property or a subscript.
        if inline && !is_generator && !is_operand && matches!(role, Role::Call | Role::Loop) {
            return false;
        }

        let call = Call { caller: code.serial, unit, callee: called.serial };
        let history = &mut self.shared.history;

        let format = LineFormat::of(self.layout.build.version.minor);
        let is_named = history.is_named(call, || {
            code.names_on_line(format, unit, called)
                || (role == Role::Call && called.is_constructor())
        });
        let on_data_stack = self.chunk.contains(&caller.address);
        if on_data_stack && self.chunk.contains(&callee.address) && !self.torn {
            return history.is_usual(call, is_named);
        }
        // A generator's address is soon reused, and the line that makes one need not run it.
        let evidence = match (is_operand, is_named) {
            (true, named) if named || !is_generator => Evidence::Strong,
            (true, _) => Evidence::Weak,
            (false, true) if !is_generator || role == Role::Loop => Evidence::Weak,
            (false, _) => Evidence::None,
        };
        // A caller that names its callee somewhere should show more than chance would.
        let presumed = || match code.mentions(called).next() {
            Some(_) if is_generator => Evidence::Strong,
            Some(_) => Evidence::Weak,
            None => Evidence::None,
        };
        let fits = history.is_enough(call, evidence, presumed) && history.is_usual(call, is_named);
        if fits && !on_data_stack {
            history.sight(caller, Some(callee));
        }
        fits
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
