//! Reads a process's memory with `process_vm_readv`, or through `/proc/PID/mem` if that is filtered.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use stackglass_process::{Address, Pid, ReadError, Span};

use crate::permission;
use crate::procfs::ProcDir;

/// The most ranges that the kernel takes in one call.
const IOV_MAX: usize = 1024;

static READV_WORKS: LazyLock<bool> = LazyLock::new(|| {
    permission::filter_allows(|| {
        let (source, mut copy) = (1u8, [0]);
        let span = Span { address: Address(&raw const source as u64), len: 1 };
        readv(std::process::id(), &[span], &mut copy).is_ok()
    })
});

pub(crate) struct Reader {
    /// The thread that we read through. The first may exit before the others.
    thread: Cell<Pid>,
    fallback: Option<RefCell<File>>,
    /// Set for good, so that a later process with this pid is not read.
    gone: Cell<bool>,
}

impl Reader {
    /// Fails if the memory may not be read.
    pub(crate) fn open(pid: Pid, dir: &ProcDir) -> io::Result<Self> {
        let fallback = if *READV_WORKS {
            match readv(pid, &[Span { address: Address::NULL, len: 1 }], &mut [0]) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error),
                _ => None,
            }
        } else {
            Some(RefCell::new(dir.file("mem")?))
        };
        Ok(Self { thread: Cell::new(pid), fallback, gone: Cell::new(false) })
    }

    pub(crate) fn read_spans(
        &self,
        dir: &ProcDir,
        spans: &[Span],
        buffer: &mut [u8],
    ) -> Result<usize, ReadError> {
        if self.gone.get() {
            return Err(ReadError::Gone);
        }
        match self.attempt(spans, buffer) {
            Err(ReadError::Gone) => {}
            result => return result,
        }
        // The thread has ended or called `exec`. The process may live on.
        let threads = dir.threads().unwrap_or_default();
        self.gone.set(threads.is_empty());
        for thread in threads {
            self.thread.set(thread);
            if let Some(fallback) = &self.fallback {
                match dir.file(&format!("task/{thread}/mem")) {
                    Ok(file) => *fallback.borrow_mut() = file,
                    Err(_) => continue,
                }
            }
            match self.attempt(spans, buffer) {
                Err(ReadError::Gone) => {}
                result => return result,
            }
        }
        Err(ReadError::Gone)
    }

    fn attempt(&self, spans: &[Span], mut buffer: &mut [u8]) -> Result<usize, ReadError> {
        let mut done = 0;
        for group in spans.chunks(if self.fallback.is_some() { 1 } else { IOV_MAX }) {
            let wanted = group.iter().fold(0usize, |sum, span| sum.saturating_add(span.len));
            let Some(part) = buffer.split_off_mut(..wanted) else { break };
            let result = match &self.fallback {
                _ if wanted == 0 => Ok(0),
                Some(file) => match file.borrow().read_at(part, group[0].address.0) {
                    Ok(0) => return Err(ReadError::Gone),
                    result => result,
                },
                None => readv(self.thread.get(), group, part),
            };
            let mut got = result.or_else(|error| match error.raw_os_error() {
                Some(libc::ESRCH) => Err(ReadError::Gone),
                Some(libc::EPERM | libc::EACCES) => Err(ReadError::Denied),
                _ => Ok(0),
            })?;
            if got < wanted {
                let whole =
                    |span: &&Span| got.checked_sub(span.len).map(|rest| got = rest).is_some();
                return Ok(done + group.iter().take_while(whole).count());
            }
            done += group.len();
        }
        Ok(done)
    }
}

/// Reads up to [`IOV_MAX`] spans, and returns the number of bytes.
fn readv(thread: Pid, spans: &[Span], buffer: &mut [u8]) -> io::Result<usize> {
    let mut remote = [const { MaybeUninit::<libc::iovec>::uninit() }; IOV_MAX];
    for (slot, span) in remote.iter_mut().zip(spans) {
        slot.write(libc::iovec { iov_base: span.address.0 as *mut _, iov_len: span.len });
    }
    let count = spans.len().min(IOV_MAX) as _;
    let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    // SAFETY: the kernel writes only within `buffer`, and `count` entries of `remote` are set.
    let got =
        unsafe { libc::process_vm_readv(thread as _, &local, 1, remote.as_ptr().cast(), count, 0) };
    usize::try_from(got).map_err(|_| io::Error::last_os_error())
}
