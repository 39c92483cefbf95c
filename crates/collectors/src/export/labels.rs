//! Names frames for formats that know a frame only by its text, and merges the stacks that then agree.

use hashbrown::HashMap;
use stackglass_model::{Frame, FrameId, FrameKind, StackId, Tables, printable};

/// A profile's stacks with each frame replaced by a key. Frames and stacks that agree are one.
pub(super) struct Merged<K> {
    /// Only its stacks are filled in. Their frame ids are indexes into `keys`.
    pub(super) tables: Tables,
    pub(super) keys: Vec<K>,
    stacks: Vec<StackId>,
}

impl<K: Clone + Eq + std::hash::Hash> Merged<K> {
    pub(super) fn new(from: &Tables, key: impl Fn(FrameId) -> K) -> Self {
        let mut keys = Vec::new();
        let mut numbers = HashMap::new();
        let frames = (0..from.frame_count()).map(|index| {
            *numbers.entry(key(FrameId::from_index(index))).or_insert_with_key(|key| {
                keys.push(key.clone());
                FrameId::from_index(keys.len() - 1)
            })
        });
        let frames: Vec<_> = frames.collect();
        let mut tables = Tables::new();
        let mut stacks = Vec::with_capacity(from.stack_count());
        for index in 0..from.stack_count() {
            stacks.push(match from.pop(StackId::from_index(index)) {
                Some((parent, frame)) => tables.push(stacks[parent.index()], frames[frame.index()]),
                None => StackId::EMPTY,
            });
        }
        Self { tables, keys, stacks }
    }

    /// What one of the profile's stacks became.
    pub(super) fn stack(&self, stack: StackId) -> StackId {
        self.stacks[stack.index()]
    }

    /// Replaces `frames` with those of a merged stack, outermost first.
    pub(super) fn unfold(&self, stack: StackId, frames: &mut Vec<usize>) {
        frames.clear();
        frames.extend(self.tables.frames(stack).map(FrameId::index));
        frames.reverse();
    }
}

/// The line as Tachyon's exports give it, 0 standing for none.
pub(crate) fn line_of(frame: &Frame) -> i32 {
    if frame.location.line == -1 { 0 } else { frame.location.line }
}

pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit(std::path::is_separator).next().unwrap_or(path)
}

/// Makes text safe as one frame of a collapsed line.
pub(super) fn one_frame(text: &str) -> String {
    let text = printable(text).replace(';', ",");
    // Readers take a number after the last space for a count.
    match text.trim_end().rsplit_once(' ') {
        Some((name, last)) if last.parse::<f64>().is_ok() => format!("{name}_{last}"),
        _ => text,
    }
}

/// `file:function:line`, as in Tachyon. Flame graph tools know kernel frames by `_[k]`.
pub(super) fn collapsed_label(tables: &Tables, frame: &Frame) -> String {
    let (file, name, line) = (tables.string(frame.file), tables.string(frame.name), line_of(frame));
    one_frame(&match frame.kind {
        FrameKind::Kernel => format!("{name}_[k]"),
        _ if file == Frame::NO_FILE && line == 0 => name.to_owned(),
        _ => format!("{}:{name}:{line}", base_name(file)),
    })
}
