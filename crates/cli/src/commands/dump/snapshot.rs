//! Everything that a dump shows of one process.

use anyhow::Result;
use stackglass_model::{PythonVersion, Status};
use stackglass_process::{Pid, Process};
use stackglass_walker::Runtime;
use stackglass_walker::inspect::Wait;

use super::frames::{Catalog, Entry};
use super::reader::Reader;
use super::{Args, deadlock};
use crate::messages::say;

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) enum State {
    Running,
    WaitingForGil,
    Blocked {
        call: Option<&'static str>,
        descriptor: Option<u32>,
    },
    #[default]
    Unknown,
}

#[derive(Default)]
pub(super) struct Thread {
    pub(super) id: u64,
    /// What `threading.get_ident()` gives in it.
    pub(super) ident: u64,
    pub(super) interpreter: u32,
    pub(super) name: Option<String>,
    pub(super) status: Status,
    pub(super) state: State,
    /// What the descriptor of its system call refers to.
    pub(super) file: Option<String>,
    pub(super) wait: Option<Wait>,
    pub(super) task: Option<String>,
    pub(super) stack: Vec<Entry>,
}

pub(super) struct Task {
    pub(super) name: String,
    pub(super) thread: u64,
    pub(super) suspended: bool,
    pub(super) stack: Vec<Entry>,
}

pub(super) struct Snapshot {
    pub(super) pid: Pid,
    pub(super) command: Vec<String>,
    pub(super) python: PythonVersion,
    threads: Vec<Thread>,
    main_only: bool,
    pub(super) tasks: Option<Vec<Task>>,
    /// Rings of indexes for [`thread`](Self::thread), in which each waits for the next.
    pub(super) deadlocks: Vec<Vec<usize>>,
    pub(super) catalog: Catalog,
}

impl Snapshot {
    pub(super) fn take(process: &mut dyn Process, runtime: Runtime, args: &Args) -> Result<Self> {
        let (pid, python) = (process.pid(), runtime.version());
        let mut reader = Reader::new(process, runtime, args);
        let (threads, tasks) = reader.read()?;
        let mut deadlocks = deadlock::rings(&threads);
        // Running threads are read one after another, so a ring has to be there a second time.
        if !deadlocks.is_empty() && !args.stands_still() {
            let (later, _) = reader.read()?;
            let stays = |thread: &Thread| {
                later.iter().any(|it| (it.id, &it.wait) == (thread.id, &thread.wait))
            };
            deadlocks.retain(|ring| ring.iter().all(|&index| stays(&threads[index])));
        }
        if reader.unmerged > 0 {
            say(format_args!(
                "the native frames of {} of the threads of process {pid} are left out, \
                 because they could not be matched with the Python frames",
                reader.unmerged
            ));
        }
        let catalog = Catalog::new(&reader.tables, reader.process, python);
        let command = reader.process.command_line().unwrap_or_default();
        let main_only = args.main_thread;
        Ok(Self { pid, command, python, threads, main_only, tasks, deadlocks, catalog })
    }

    /// The threads that were asked for.
    pub(super) fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.threads.iter().filter(|it| !self.main_only || it.status.contains(Status::MAIN_THREAD))
    }

    pub(super) fn thread(&self, index: usize) -> &Thread {
        &self.threads[index]
    }

    /// The thread that this one waits for. One that ended with a lock held is no longer there.
    pub(super) fn owner(&self, thread: &Thread) -> Option<&Thread> {
        deadlock::owner(&self.threads, thread).map(|index| &self.threads[index])
    }
}
