//! Matches a thread as its process knows it with a thread as the kernel does.

use stackglass_process::Tid;

/// Thread-local storage lies inside the `pthread_t`, less than this far from its start.
const MAX_STORAGE_OFFSET: u64 = 1024;

pub(crate) struct Thread {
    pub(crate) id: Tid,
    /// The address of its thread-local storage.
    pub(crate) storage: u64,
}

/// The stated id may be missing, and is stale after a fork.
pub(crate) fn find(threads: &[Thread], stated_id: Option<u64>, pthread: u64) -> Option<Tid> {
    let is_inside = |thread: &&Thread| thread.storage.wrapping_sub(pthread) < MAX_STORAGE_OFFSET;
    let stated = threads.iter().find(|thread| Some(thread.id) == stated_id);
    stated.or_else(|| threads.iter().find(is_inside)).map(|thread| thread.id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_is_found_by_its_id_or_else_by_its_storage() {
        let threads = [Thread { id: 7, storage: 0x1_00e0 }, Thread { id: 8, storage: 0x9_00e0 }];
        assert_eq!(find(&threads, Some(8), 0), Some(8));
        assert_eq!(find(&threads, None, 0x9_0000), Some(8));
        assert_eq!(find(&threads, Some(3), 0x1_0000), Some(7));
        assert_eq!(find(&threads, None, 0x5_0000), None);
    }
}
