//! The memory that the kernel writes one CPU's records to.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{ptr, slice};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use super::record;

/// Where `data_head` and `data_tail` are in `perf_event_mmap_page`.
const HEAD: usize = 1024;
const TAIL: usize = 1032;

pub(super) struct Ring {
    event: OwnedFd,
    /// A page of control words, and then `len` bytes of records.
    start: *mut u8,
    page: usize,
    len: usize,
    /// The records between these two are ours to read: the kernel does not write there.
    tail: u64,
    head: u64,
}

impl Ring {
    /// `len` is a power of two, and at least a page.
    pub(super) fn map(event: OwnedFd, len: usize) -> io::Result<Self> {
        let page = rustix::param::page_size();
        // With write access, the kernel honours our tail and never overwrites unread records.
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks the address, so nothing of ours is replaced.
        let start =
            unsafe { mmap(ptr::null_mut(), page + len, access, MapFlags::SHARED, &event, 0) };
        Ok(Self { start: start?.cast(), event, page, len, tail: 0, head: 0 })
    }

    fn control(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: both offsets are aligned words of the first page, which lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.start.add(offset).cast()) }
    }

    /// Takes note of the records written so far.
    pub(super) fn refresh(&mut self) {
        self.head = self.control(HEAD).load(Ordering::Acquire);
    }

    /// `len` unread bytes, `skip` bytes on, in two parts if they wrap.
    fn unread(&self, skip: usize, len: usize) -> Option<(&[u8], &[u8])> {
        if skip + len > (self.head.wrapping_sub(self.tail) as usize).min(self.len) {
            return None;
        }
        let offset = (self.tail as usize).wrapping_add(skip) % self.len;
        let first = len.min(self.len - offset);
        // SAFETY: both parts lie in the mapping, and between the tail and the head.
        unsafe {
            let data = self.start.add(self.page);
            Some((
                slice::from_raw_parts(data.add(offset), first),
                slice::from_raw_parts(data, len - first),
            ))
        }
    }

    /// Records are made of whole words, so a word never wraps.
    fn word(&self, skip: usize) -> Option<u64> {
        Some(u64::from_le_bytes(self.unread(skip, 8)?.0.try_into().ok()?))
    }

    /// When the next record was written.
    pub(super) fn next_time(&self) -> Option<u64> {
        Some(self.word(record::time_offset(self.word(0)?)).unwrap_or(0))
    }

    /// Lends the next record to `read`, and then gives its space back to the kernel.
    pub(super) fn pop(&mut self, spare: &mut Vec<u8>, read: impl FnOnce(&[u8])) {
        let len = self.word(0).map(record::len).filter(|&len| len >= 8);
        self.tail = match len.and_then(|len| self.unread(0, len)) {
            Some((first, second)) => {
                if second.is_empty() {
                    read(first);
                } else {
                    spare.clear();
                    spare.extend_from_slice(first);
                    spare.extend_from_slice(second);
                    read(spare);
                }
                self.tail + (first.len() + second.len()) as u64
            }
            None => self.head,
        };
        self.control(TAIL).store(self.tail, Ordering::Release);
    }
}

impl AsFd for Ring {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.event.as_fd()
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and nothing borrows from it now.
        let _ = unsafe { munmap(self.start.cast(), self.page + self.len) };
    }
}
