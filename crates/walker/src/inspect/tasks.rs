//! Builds the stack of a task: the tasks that wait for it, then its own coroutines.

use hashbrown::{HashMap, HashSet};
use stackglass_model::{Frame, FrameId, FrameKind, Location, MAX_DEPTH, StackId, StringId, Tables};
use stackglass_process::Address;

use super::frames::{Link, Progress};
use super::heap::Heap;
use crate::RawFrame;
use crate::stack::FrameNamer;

const UNNAMED: &str = "<unreadable name>";
/// How often a chain that changes under the read is tried.
const ATTEMPTS: usize = 3;

/// One task at one tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskStack {
    /// The index, in [`Walker::threads`](crate::Walker::threads), of the thread that runs its loop.
    pub thread: usize,
    pub address: Address,
    /// Its name.
    pub task: StringId,
    /// The frames of each task follow a [`FrameKind::Task`] frame.
    pub stack: StackId,
    pub suspended: bool,
}

impl Heap<'_> {
    /// The coroutines of a suspended task, outermost first, as they all were at one instant.
    /// `None` if it is running or has finished.
    pub(super) fn chain(&self, task: Address) -> Option<Vec<Link>> {
        // A coroutine that Cython compiled has no frames.
        let Some(root) = self.generator(self.task_coroutine(task)?) else {
            return Some(Vec::new());
        };
        let (mut links, _) = self.links(root);
        for _ in 0..ATTEMPTS {
            let parts = links.iter().flat_map(|it| [Some(it.generator), Some(it.frame), it.top]);
            self.memory.refresh(parts.flatten().chain([task, root]));
            let (again, whole) = self.links(root);
            if whole && again == links {
                let same =
                    self.task_coroutine(task).and_then(|it| self.generator(it)) == Some(root);
                return same.then_some(links);
            }
            links = again;
        }
        None
    }

    /// The waiting coroutines from `root` on, and whether they are the whole chain.
    fn links(&self, root: Address) -> (Vec<Link>, bool) {
        let (mut links, mut next) = (Vec::<Link>::new(), Some(root));
        while let Some(generator) = next {
            // Comparing with the link halfway along finds a cycle.
            let repeats = links.get(links.len() / 2).is_some_and(|it| it.generator == generator);
            match self.progress(generator) {
                Some(Progress::Waiting(link)) if !repeats && links.len() < MAX_DEPTH => {
                    next = self.awaited(&link);
                    links.push(link);
                }
                _ => return (links, false),
            }
        }
        (links, true)
    }
}

/// The tasks of one thread at one tick. Each is read once, however many it waits for.
pub(super) struct Graph<'a> {
    pub(super) heap: &'a Heap<'a>,
    pub(super) namer: &'a mut FrameNamer,
    pub(super) tables: &'a mut Tables,
    pub(super) thread: usize,
    pub(super) seen: Seen,
}

#[derive(Default)]
pub(super) struct Seen {
    /// The waiter that a task is shown under, and how many it has.
    parents: HashMap<Address, (Option<Address>, usize)>,
    stacks: HashMap<Address, StackId>,
}

impl Graph<'_> {
    fn parent(&mut self, task: Address) -> (Option<Address>, usize) {
        *self.seen.parents.entry(task).or_insert_with(|| {
            let waiters = self.heap.waiters(task);
            (waiters.first().copied(), waiters.len())
        })
    }

    fn name(&self, task: Address) -> String {
        self.heap.task_name(task).unwrap_or_else(|| UNNAMED.to_owned())
    }

    fn marker(&mut self, task: Address) -> FrameId {
        let name = match self.parent(task) {
            (_, ..2) => self.name(task),
            (_, count) => format!("{} ({count} parents)", self.name(task)),
        };
        self.tables.intern_named(FrameKind::Task, Frame::TASK_FILE, &name, Location::NONE)
    }

    /// The stack of the tasks that wait for this one. A cycle is cut where it returns.
    fn ancestors(&mut self, task: Address) -> StackId {
        let (mut path, mut on_path) = (Vec::new(), HashSet::<_>::from([task]));
        let (mut stack, mut child) = (StackId::EMPTY, task);
        while let Some(parent) = self.parent(child).0.filter(|&parent| on_path.insert(parent)) {
            if let Some(&known) = self.seen.stacks.get(&parent) {
                stack = known;
                break;
            }
            path.push(parent);
            child = parent;
        }
        path.into_iter().rfold(stack, |stack, parent| self.push_suspended(stack, parent).0)
    }

    /// A task that has woken since the sample keeps its name, and has no frames to show.
    fn push_suspended(&mut self, mut stack: StackId, task: Address) -> (StackId, bool) {
        let chain = self.heap.chain(task);
        if self.tables.depth(stack) + chain.as_ref().map_or(0, Vec::len) >= MAX_DEPTH {
            let cut = self.tables.intern_marker(FrameKind::Truncated);
            stack = self.tables.push(StackId::EMPTY, cut);
        }
        let marker = self.marker(task);
        stack = self.tables.push(stack, marker);
        for link in chain.iter().flatten() {
            let frame = self.namer.name(&self.heap.memory, self.tables, link.frame);
            let frame = frame.unwrap_or_else(|| self.tables.intern_marker(FrameKind::Unreadable));
            stack = self.tables.push(stack, frame);
        }
        self.seen.stacks.insert(task, stack);
        (stack, chain.is_some())
    }

    /// The sampled stack, with the waiters of its task in place of the event loop's frames.
    pub(super) fn running(
        &mut self,
        sampled: StackId,
        tasks: &[(Address, RawFrame)],
    ) -> Option<TaskStack> {
        let (&(outer, root), &(address, _)) = (tasks.first()?, tasks.last()?);
        let task = self.tables.intern_string(&self.name(address));
        let mark =
            |&(task, frame): &(_, RawFrame)| (self.tables.depth(frame.stack), self.marker(task));
        let markers: Vec<_> = tasks.iter().map(mark).collect();
        let mut stack = self.ancestors(outer);
        // Once a task has finished, its waiters are no longer where they waited.
        self.heap.memory.refresh([outer, root.address].into_iter().chain(root.generator));
        let finished = self.heap.progress(root.generator?) == Some(Progress::Finished);
        if finished || !self.heap.still_runs(outer, &root) {
            stack = StackId::EMPTY;
        }
        let frames: Vec<_> = self.tables.frames(sampled).collect();
        let first = self.tables.depth(root.stack);
        let mut markers = markers.into_iter().peekable();
        for (depth, frame) in
            (1..).zip(frames.into_iter().rev()).filter(|(depth, _)| *depth >= first)
        {
            let marker = markers.next_if(|(at, _)| *at == depth).map(|(_, marker)| marker);
            stack = marker
                .into_iter()
                .chain([frame])
                .fold(stack, |it, frame| self.tables.push(it, frame));
        }
        self.seen.stacks.extend(tasks.iter().map(|&(task, _)| (task, stack)));
        Some(TaskStack { thread: self.thread, address, task, stack, suspended: false })
    }

    /// A stack for each suspended task that is not shown as the waiter of another.
    pub(super) fn suspended(&mut self, tasks: &[Address], stacks: &mut Vec<TaskStack>) {
        let parents: HashSet<_> = tasks.iter().filter_map(|&task| self.parent(task).0).collect();
        let (inner, leaves): (Vec<_>, Vec<_>) = tasks.iter().partition(|it| parents.contains(*it));
        // The leaves reach every task but those that wait for each other in a ring.
        for address in leaves.into_iter().chain(inner) {
            if self.seen.stacks.contains_key(&address) {
                continue;
            }
            let ancestors = self.ancestors(address);
            if let (stack, true) = self.push_suspended(ancestors, address) {
                let task = self.tables.intern_string(&self.name(address));
                stacks.push(TaskStack {
                    thread: self.thread,
                    address,
                    task,
                    stack,
                    suspended: true,
                });
            }
        }
    }
}
