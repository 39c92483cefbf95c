//! What the scheduler's record of a thread means.

use stackglass_process::ThreadState;

/// The size of `SYSTEM_THREAD_INFORMATION`.
pub(crate) const RECORD_SIZE: usize = 80;
/// The place of its `ThreadState`, which holds a `KTHREAD_STATE`.
const STATE_OFFSET: usize = 68;

const READY: u32 = 1;
const RUNNING: u32 = 2;
const STANDBY: u32 = 3;
const TERMINATED: u32 = 4;
const WAITING: u32 = 5;
/// Ready but for its kernel stack, which is paged out.
const TRANSITION: u32 = 6;
const DEFERRED_READY: u32 = 7;
const GATE_WAIT: u32 = 8;
/// Ready but for its process, which is swapped out.
const WAITING_FOR_SWAP: u32 = 9;

/// Windows does not tell which object a thread waits on.
const BLOCKED: ThreadState = ThreadState::Blocked { call: None, futex: None, descriptor: None };

pub(crate) fn decode(record: &[u8; RECORD_SIZE]) -> ThreadState {
    match record[STATE_OFFSET..].first_chunk().copied().map(u32::from_le_bytes) {
        Some(READY | RUNNING | STANDBY | TRANSITION | DEFERRED_READY | WAITING_FOR_SWAP) => {
            ThreadState::Running
        }
        Some(WAITING | GATE_WAIT | TERMINATED) => BLOCKED,
        // Wine leaves the field at 0, which on Windows is a thread that has yet to start.
        _ => ThreadState::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use windows_sys::Win32::System::WindowsProgramming::SYSTEM_THREAD_INFORMATION as Record;

    use super::*;

    /// Laid out by the SDK's own definition, with every other field set to a value that misleads.
    fn record(state: u32, wait_reason: u32) -> [u8; RECORD_SIZE] {
        let mut words = [RUNNING; size_of::<Record>() / 4];
        words[offset_of!(Record, ThreadState) / 4] = state;
        words[offset_of!(Record, WaitReason) / 4] = wait_reason;
        words.map(u32::to_le_bytes).as_flattened().try_into().unwrap()
    }

    #[test]
    fn the_state_decides_and_the_last_wait_reason_does_not() {
        let cases = [
            ("running", 2, 0, ThreadState::Running),
            ("running, with the reason of its last sleep", 2, 4, ThreadState::Running),
            ("ready, its quantum over", 1, 30, ThreadState::Running),
            ("chosen to run next", 3, 6, ThreadState::Running),
            ("in Sleep", 5, 4, BLOCKED),
            ("suspended", 5, 5, BLOCKED),
            ("in WaitForSingleObject", 5, 6, BLOCKED),
            ("on a completion port", 5, 15, BLOCKED),
            ("on a condition variable", 5, 37, BLOCKED),
            ("any thread under Wine", 0, 0, ThreadState::Unknown),
            ("a state of a later Windows", 10, 0, ThreadState::Unknown),
        ];
        for (what, state, wait_reason, expected) in cases {
            assert_eq!(decode(&record(state, wait_reason)), expected, "{what}");
        }
    }
}
