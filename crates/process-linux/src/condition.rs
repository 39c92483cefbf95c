//! Counts the threads that wait on a glibc condition variable.

use stackglass_process::{Address, Memory};

/// Where `pthread_cond_t` has `__wrefs`: up to glibc 2.40, and from 2.41.
const OFFSETS: [usize; 2] = [36, 28];
/// The low three bits of `__wrefs` are flags, and the rest is the count. These flags mark a private
/// variable on the monotonic clock.
const MONOTONIC: u32 = 2;

/// Remembers which layout a process's C library has.
#[derive(Default)]
pub(crate) struct Conditions {
    offset: Option<usize>,
}

impl Conditions {
    /// Gives nothing for a variable on another clock, or from another C library.
    pub(crate) fn waiters(&mut self, memory: &dyn Memory, condition: Address) -> Option<u32> {
        let count = |offset: usize| {
            let word = memory.read_u32(condition + offset).ok()?;
            (word & 7 == MONOTONIC).then_some(word >> 3)
        };
        if self.offset.is_none() {
            // The field at the other offset can look right by chance, so wait for a clear answer.
            let mut likely = OFFSETS.into_iter().filter(|&offset| count(offset).is_some());
            self.offset = likely.next().filter(|_| likely.next().is_none());
        }
        count(self.offset?)
    }
}
