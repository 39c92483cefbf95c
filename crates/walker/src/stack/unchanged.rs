//! Finds how much of the last tick's stack still stands, so that a tick costs what has changed.

use std::sync::Arc;

use stackglass_process::Address;

use super::frame::{Frame, Key};
use super::{Base, Stack, Walk};
use crate::threads::ThreadState;

/// A tight loop can look the same at two ticks by chance, and would then seem to stay there.
const TICKS_TO_REST: u8 = 3;

impl Stack {
    pub(crate) fn rests(&self) -> bool {
        self.still_for >= TICKS_TO_REST
    }
}

impl Walk<'_, '_> {
    /// Whether every frame is as it was when the thread had this state.
    pub(crate) fn finds_no_change(mut self, state: &ThreadState) -> bool {
        let covered = self.cover_data_stack(state);
        self.count_unchanged(covered) == self.thread.frames.len()
    }

    /// How many frames, from the outermost, have the same code and position. `covered` is the
    /// length of the copy of the data stack.
    pub(super) fn count_unchanged(&mut self, covered: usize) -> usize {
        if self.thread.base != Base::Root {
            return 0;
        }
        let mut count = 0;
        loop {
            count += self.unchanged_in_copy(count, covered);
            match self.thread.frames.get(count).map(|frame| (frame.address, frame.key)) {
                Some((address, key)) if self.key_at(address) == Some(key) => count += 1,
                _ => break,
            }
        }
        if self.thread.era == self.shared.codes.era() { count } else { self.count_same_code(count) }
    }

    /// Whether the thread is where it has been for some ticks, so that no walk is needed.
    pub(super) fn is_at_rest(&mut self, unchanged: usize, hint: Address) -> bool {
        let thread = &mut *self.thread;
        let is_still = unchanged == thread.frames.len()
            && !thread.shortened
            && thread.frames.last().is_some_and(|leaf| leaf.address == hint);
        thread.still_for = if is_still { thread.still_for.saturating_add(1) } else { 0 };
        thread.rests()
    }

    /// The run of unchanged frames from `first` on that lie in the copy of the data stack.
    fn unchanged_in_copy(&mut self, first: usize, covered: usize) -> usize {
        let (layout, start) = (self.layout, self.chunk.start);
        let frames = &self.thread.frames[first..];
        if !frames.first().is_some_and(|frame| self.chunk.contains(&frame.address)) {
            return 0;
        }
        let copy =
            self.reader.get(&mut self.thread.mirrors.stack, start, covered).unwrap_or_default();
        let key = |frame: &Frame| {
            Key::parse(layout, copy.get(frame.address.0.wrapping_sub(start.0) as usize..)?)
        };
        frames.iter().take_while(|frame| key(frame) == Some(frame.key)).count()
    }

    /// How many of the outermost `count` frames have code that has not been replaced.
    fn count_same_code(&mut self, count: usize) -> usize {
        let mut checked = Address::NULL;
        for (index, frame) in self.thread.frames[..count].iter().enumerate() {
            if std::mem::replace(&mut checked, frame.key.code) != frame.key.code {
                let mirror = &mut self.thread.mirrors.codes;
                let now = self.shared.codes.get(self.reader, mirror, self.layout, checked);
                if now.map(Arc::as_ptr) != frame.code.as_ref().map(Arc::as_ptr) {
                    return index;
                }
            }
        }
        count
    }
}
