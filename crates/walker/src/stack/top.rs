//! Finds the innermost frame.
//!
//! The thread's `current_frame` is copied hundreds of nanoseconds apart from its frames, and calls
//! are faster than that. So it is a hint, and the top is found inside the copy of the data stack.

use stackglass_process::Address;

use super::Walk;
use super::frame::{Frame, Kind};
use crate::code::Role;
use crate::threads::ThreadState;

/// How many hints are drawn to find out what runs on a host.
const MAX_HINTS: usize = 10;

/// The longest chain of generators and shims that is followed to its host.
const MAX_OFF_STACK: usize = 4096;

/// How many ticks a frame counts as a host after a generator was seen running on it.
const HOST_TICKS: u32 = 256;

/// Frames of the data stack on which a generator has lately been the innermost frame.
#[derive(Debug, Default)]
pub(super) struct Hosts([(Address, u32); 4]);

impl Hosts {
    pub(super) fn contains(&self, frame: Address) -> bool {
        self.0.iter().any(|&(host, ticks)| host == frame && ticks > 0)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().all(|&(_, ticks)| ticks == 0)
    }

    pub(super) fn add(&mut self, frame: Address) {
        if let Some(slot) = self.0.iter_mut().min_by_key(|(host, ticks)| (*host != frame, *ticks)) {
            *slot = (frame, HOST_TICKS);
        }
    }

    pub(super) fn age(&mut self) {
        self.0.iter_mut().for_each(|(_, ticks)| *ticks = ticks.saturating_sub(1));
    }
}

impl Walk<'_, '_> {
    /// The frame to walk down from.
    ///
    /// The data stack cannot show whether a generator is running on its top frame. So when that
    /// frame is a host, hints are drawn until one is the host or a generator. Each is a fair draw,
    /// which keeps the shares of both true.
    pub(super) fn innermost(&mut self, state: &ThreadState, hint: Address) -> Address {
        // With no frame in use, the chunk holds only remains.
        let [_, in_use, _] = state.data_stack;
        if self.chunk.is_empty() || self.first_frame().is_some_and(|first| in_use <= first) {
            return hint;
        }
        let mut hint = self.past_shim(hint);
        let anchor = self.is_generator(hint).then(|| self.host_of(hint));
        let Some(top) = self.top_of_data_stack(anchor.flatten().unwrap_or(hint)) else {
            return hint;
        };
        match anchor {
            Some(Some(host)) => self.thread.hosts.add(host),
            // One that has since yielded has lost its links, and is left to the descent.
            Some(None) if self.thread.hosts.is_empty() => return hint,
            _ => {}
        }
        if anchor.flatten().is_some_and(|host| host > top && self.function_at(host).is_some()) {
            return hint;
        }
        for _ in 0..MAX_HINTS {
            if hint == top || !self.thread.hosts.contains(top) {
                break;
            }
            if self.is_generator(hint) {
                return hint;
            }
            let Some(again) = self.fresh_hint(state) else { break };
            hint = self.past_shim(again);
        }
        // Greenlets and compilers that replace the frame evaluator run frames from elsewhere.
        let elsewhere = !self.chunk.contains(&hint)
            && self.function_at(hint).is_some()
            && self.fresh_hint(state) == Some(hint);
        if elsewhere { hint } else { top }
    }

    fn is_generator(&mut self, frame: Address) -> bool {
        !self.chunk.contains(&frame)
            && self.header_at(frame).is_some_and(|frame| frame.kind == Kind::Generator)
    }

    /// The frame of the data stack that a frame off it is linked to.
    fn host_of(&mut self, mut frame: Address) -> Option<Address> {
        for _ in 0..MAX_OFF_STACK {
            if self.chunk.contains(&frame) {
                return Some(frame);
            }
            frame = self.key_at(frame)?.previous;
        }
        None
    }

    fn fresh_hint(&self, state: &ThreadState) -> Option<Address> {
        let memory = self.reader.memory;
        let pointer = memory.read_address(state.address + self.layout.thread_frame).ok()?;
        self.layout
            .cframe_frame
            .map_or(Some(pointer), |offset| memory.read_address(pointer + offset).ok())
    }

    /// A hint at a shim stands for the frame below. In 3.12 it is more often what an interpreter
    /// loop has left behind, and says nothing.
    fn past_shim(&mut self, hint: Address) -> Address {
        match self.header_at(hint).filter(|frame| frame.kind == Kind::Shim) {
            Some(_) if self.layout.cframe_frame.is_some() => Address::NULL,
            Some(shim) => shim.key.previous,
            None => hint,
        }
    }

    pub(super) fn top_of_data_stack(&mut self, hint: Address) -> Option<Address> {
        self.shared.climbed.clear();
        let torn = std::mem::take(&mut self.torn);
        let ceiling = if self.chunk.contains(&hint) { hint } else { self.chunk.end };
        let kept = self.thread.frames[..self.kept].iter().rev().map(|frame| frame.address);
        let mut kept = kept.filter(|address| self.chunk.contains(address) && *address <= ceiling);
        let start = kept.next().or_else(|| self.first_frame())?;
        let top = self.climb(start, hint);
        self.torn = torn;

        // A frame that is being set up or torn down can run finalizers, and blocks the climb.
        let clears = self.layout.since(14);
        let running = |frame: Frame| if clears { frame.live } else { frame.key.executing };
        if top < Some(hint)
            && self.chunk.contains(&hint)
            && self.function_at(hint).is_some_and(running)
        {
            return Some(hint);
        }
        top
    }

    /// The root chunk leaves its first slot unused.
    fn first_frame(&mut self) -> Option<Address> {
        let is_root = self.previous_chunk(self.chunk.start)?.is_null();
        Some(self.chunk.start + self.layout.chunk_data? + 8 * usize::from(is_root))
    }

    /// What may be a function's frame, without its code. Above the top lie the remains of others.
    fn function_at(&mut self, address: Address) -> Option<Frame> {
        const MAX_CODE_SIZE: u64 = 1 << 24;
        let frame =
            self.header_at(address).filter(|frame| frame.kind == Kind::Function && frame.live)?;
        let within_code = frame.key.instruction.wrapping_sub(frame.key.code.0) < MAX_CODE_SIZE;
        (within_code || self.layout.code_bytecode_copies.is_some()).then_some(frame)
    }

    /// Goes up from a live frame, one frame's size at a time, while each was called by the last.
    fn climb(&mut self, start: Address, hint: Address) -> Option<Address> {
        let mut caller = self.function_at(start)?;
        self.resolve(&mut caller);
        let mut top = caller.is_sound().then_some(start)?;
        self.shared.climbed.push(start);
        while let Some((callee, inline)) = self.callee_of(&caller) {
            self.shared.climbed.push(callee.address);
            // Before 3.14 a popped frame stays intact. One that C called, or that an exception
            // unwound, is only known to be live by a frame at or above it that is executing.
            let inherits = inline && top == caller.address;
            if self.layout.since(14) || callee.key.executing || callee.address == hint || inherits {
                top = callee.address;
            }
            caller = callee;
        }
        Some(top)
    }

    /// The frame that `caller` has called, and whether it did so with no C code between.
    fn callee_of(&mut self, caller: &Frame) -> Option<(Frame, bool)> {
        if matches!(caller.role()?, Role::Inert | Role::Return) {
            return None;
        }
        let address = caller.address + self.layout.frame_locals + 8 * caller.code.as_ref()?.slots();
        if address + self.layout.frame_locals > self.chunk.end {
            return None;
        }
        let mut callee = self.function_at(address)?;
        let previous = callee.key.previous;
        let adjacent = previous == caller.address;
        let inline = adjacent && !callee.entry;
        let is_frame = !previous.is_null() && previous.0.is_multiple_of(8);
        let misplaced = !adjacent && (!is_frame || self.chunk.contains(&previous));
        if misplaced || (inline && caller.key.executing) {
            return None;
        }
        self.resolve(&mut callee);
        if callee.is_trampoline() {
            return inline.then_some((callee, inline));
        }
        // Only 3.11 still counts a frame as current while it clears it.
        let clearing_counts = inline && !self.layout.since(12);
        let returned = callee.role()? == Role::Return && !callee.key.executing && !clearing_counts;
        let fits =
            !callee.hidden && !returned && (!adjacent || self.can_call(caller, &callee, inline));
        fits.then_some((callee, inline))
    }
}
