//! Puts native frames between Python frames, where the two stacks can be shown to agree.
//!
//! Each call of the eval loop runs a segment of the Python stack. A native stack that was copied
//! at another moment is believed only if its eval loops hold, in their registers or locals, the
//! addresses of the very Python frames and instructions that are running now.

use stackglass_model::{FrameKind, Loss, Losses, StackId, Tables};
use stackglass_native::{AddressSpace, NativeFrame, Unwound};
use stackglass_process::Address;
use stackglass_walker::{RawFrame, Walker};

use super::plumbing;

/// A thread of a walker's latest sample, by its index.
#[derive(Clone, Copy)]
pub struct PythonThread<'a>(pub &'a Walker, pub usize);

impl PythonThread<'_> {
    pub(super) fn stack(self) -> StackId {
        self.0.threads()[self.1].stack
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Merged {
    pub stack: StackId,
    /// The native frames were left out.
    pub in_doubt: bool,
}

/// How much a native stack has to prove.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Proof {
    /// Both stacks were read while the thread stood still.
    Shape,
    /// That it is of the same calls, but for the innermost if it shows no frames of that one.
    Shown,
    /// That it is of the very instruction that is running.
    Instruction,
}

struct Segment {
    /// A local variable of the eval loop.
    anchor: Option<Address>,
    innermost: RawFrame,
}

/// A Python stack, ready to be compared with native ones.
pub(super) struct Segments {
    /// Innermost first.
    segments: Vec<Segment>,
    /// Those that are known, which ascend because the stack grows down.
    anchors: Vec<u64>,
    stack: StackId,
    interpreter: Option<Address>,
    /// The bytes of an instruction that the eval loop may have stepped over when it calls out.
    step: u64,
}

/// A native stack that agrees with a Python one.
pub(super) struct Match<'a> {
    native: &'a Unwound,
    /// The index of each segment's eval loop. Outer segments have none if the native stack is cut.
    loops: Vec<usize>,
    has_root: bool,
}

impl Segments {
    pub(super) fn new(thread: PythonThread<'_>, space: &AddressSpace) -> Self {
        let mut segments: Vec<Segment> = Vec::new();
        for frame in thread.0.frames(thread.1) {
            match segments.last_mut().filter(|_| !frame.entry) {
                Some(segment) => segment.innermost = frame,
                None => segments.push(Segment { anchor: frame.c_stack, innermost: frame }),
            }
        }
        segments.reverse();
        let runtime = thread.0.runtime();
        // From 3.13 the cache entries are skipped before the instruction runs, not after.
        let step = if runtime.version().minor >= 13 { 12 } else { 2 };
        let interpreter = space.image_before(runtime.address());
        let anchors = segments.iter().filter_map(|segment| Some(segment.anchor?.0)).collect();
        Self { segments, anchors, stack: thread.stack(), interpreter, step }
    }

    pub(super) fn innermost(&self) -> Option<&RawFrame> {
        self.segments.first().map(|segment| &segment.innermost)
    }

    fn shows(&self, frames: &[NativeFrame]) -> bool {
        frames.iter().any(|frame| !plumbing::is_hidden(frame, self.interpreter))
    }

    /// Whether merging adds frames inside the innermost Python frame.
    pub(super) fn adds_callees(&self, found: &Match<'_>) -> bool {
        self.shows(&found.native.frames[..found.loops[0]])
    }

    /// Whether the native stack is all Python and plumbing, so that leaving it out loses nothing.
    pub(super) fn adds_nothing(&self, native: &Unwound) -> bool {
        let outermost = native.frames.iter().rposition(plumbing::is_eval_loop);
        let (inner, outer) = native.frames.split_at(outermost.unwrap_or(0));
        !outer.is_empty() && !self.shows(inner) && !self.shows(plumbing::embedder(outer))
    }

    fn is_eval_loop(&self, frame: &NativeFrame) -> bool {
        // A stripped interpreter has no name for the cold part of the function.
        let anchored = || {
            let next = self.anchors.partition_point(|&anchor| anchor < frame.extent.start);
            self.anchors.get(next).is_some_and(|anchor| frame.extent.contains(anchor))
        };
        plumbing::is_eval_loop(frame)
            || (frame.image == self.interpreter && frame.symbol.name().is_none() && anchored())
    }

    pub(super) fn compare<'a>(&self, native: &'a Unwound, proof: Proof) -> Option<Match<'a>> {
        // The last frame of a cut stack is not all there.
        let frames =
            &native.frames[..native.frames.len().saturating_sub((!native.is_whole).into())];
        let mut loops: Vec<_> =
            (0..frames.len()).filter(|&at| self.is_eval_loop(&frames[at])).collect();
        // A greenlet has more loops than segments: its C stack goes on into its parent's.
        let has_root = native.is_whole && loops.len() == self.segments.len();
        if native.is_whole && loops.len() < self.segments.len() {
            return None;
        }
        loops.truncate(self.segments.len());
        let needs_instruction =
            proof == Proof::Instruction || self.shows(&frames[..*loops.first()?]);
        let agrees = |(depth, (&at, segment)): (usize, (&usize, &Segment))| {
            let instruction = at.checked_sub(1).map(|callee| &frames[callee]);
            let instruction = instruction.filter(|frame| plumbing::is_instruction(frame));
            let values =
                instruction.into_iter().chain([&frames[at]]).flat_map(|it| native.values(it));
            let RawFrame { address, instruction, .. } = segment.innermost;
            let holds_frame = || values.clone().any(|value| value == address.0);
            let holds_instruction =
                || values.clone().any(|value| value.wrapping_sub(instruction.0) <= self.step);
            let is_placed =
                segment.anchor.is_none_or(|anchor| frames[at].extent.contains(&anchor.0));
            is_placed
                && match proof {
                    Proof::Shape => has_root || holds_frame(),
                    _ if depth > 0 || needs_instruction => holds_frame() && holds_instruction(),
                    _ => has_root || holds_frame(),
                }
        };
        let agreed = !loops.is_empty() && loops.iter().zip(&self.segments).enumerate().all(agrees);
        agreed.then_some(Match { native, loops, has_root })
    }

    /// The merged stack, on top of `root`.
    pub(super) fn merge(&self, found: &Match<'_>, root: StackId, tables: &mut Tables) -> StackId {
        let Match { native, loops, has_root } = found;
        let mut python: Vec<_> = tables.frames(self.stack).collect();
        let (depth, mut stack) = (python.len(), root);
        let push_native = |stack, frames: &[NativeFrame], tables: &mut Tables| {
            let shown = frames.iter().filter(|frame| !plumbing::is_hidden(frame, self.interpreter));
            push_frames(stack, shown, tables)
        };
        if let Some(&outermost) = loops.last().filter(|_| *has_root) {
            stack = push_native(stack, plumbing::embedder(&native.frames[outermost..]), tables);
        }
        for (index, segment) in self.segments.iter().enumerate().take(loops.len()).rev() {
            // The innermost segment takes any marker on top of its last frame too.
            let end = if index == 0 { depth } else { tables.depth(segment.innermost.stack) };
            for frame in python.drain(depth.saturating_sub(end).min(python.len())..).rev() {
                if tables.frame(frame).kind != FrameKind::NativeMarker {
                    stack = tables.push(stack, frame);
                }
            }
            let callees = index.checked_sub(1).map_or(0, |inner| loops[inner])..loops[index];
            stack = push_native(stack, &native.frames[callees], tables);
        }
        stack
    }
}

/// The frames of `stack`, on top of `root`.
pub(super) fn graft(root: StackId, stack: StackId, tables: &mut Tables) -> StackId {
    let frames: Vec<_> = tables.frames(stack).collect();
    frames.into_iter().rev().fold(root, |stack, frame| tables.push(stack, frame))
}

/// `frames` come innermost first.
fn push_frames<'a>(
    mut stack: StackId,
    frames: impl DoubleEndedIterator<Item = &'a NativeFrame>,
    tables: &mut Tables,
) -> StackId {
    let mut symbols = frames.rev().map(|frame| &frame.symbol).peekable();
    while let Some(symbol) = symbols.next() {
        if !symbols.peek().is_some_and(|callee| symbol.folds_into(callee)) {
            let frame = symbol.intern(tables);
            stack = tables.push(stack, frame);
        }
    }
    stack
}

/// The stack of a thread that runs no Python, on top of `root`.
pub(super) fn native_only(
    native: &Unwound,
    mut root: StackId,
    tables: &mut Tables,
    losses: &mut Losses,
) -> StackId {
    if !native.is_whole {
        let (kind, loss) = match native.frames.len() {
            0 => (FrameKind::Unreadable, Loss::UnreadableStack),
            _ => (FrameKind::Truncated, Loss::TruncatedStack),
        };
        let marker = tables.intern_marker(kind);
        root = tables.push(root, marker);
        losses.add(loss, 1);
    }
    // An eval loop here ran Python frames that were gone, or out of reach, when they were read.
    let (frames, mut stack) = (&native.frames, root);
    let interpreter = plumbing::interpreter_in(frames);
    for (place, run) in frames.rsplit(plumbing::is_eval_loop).enumerate() {
        if place > 0 {
            let marker = tables.intern_marker(FrameKind::Unreadable);
            if tables.pop(stack).is_none_or(|(_, innermost)| innermost != marker) {
                stack = tables.push(stack, marker);
            }
            losses.add(Loss::UnreadableFrame, (place == 1).into());
        }
        let shown = run.iter().filter(|frame| plumbing::stands_alone(frame, interpreter));
        stack = push_frames(stack, shown, tables);
    }
    stack
}
