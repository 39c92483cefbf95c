//! Copies a source's stacks into a profile's tables, or finds how much of one is already there.

use stackglass_model::{Epoch, Frame, FrameId, FrameKind, Location, StackId, Tables};

#[derive(Debug, Default)]
pub(super) struct Importer {
    pub(super) tables: Tables,
    source: Epoch,
    /// What each of the source's frames and stacks became.
    frames: Vec<Option<FrameId>>,
    stacks: Vec<Option<StackId>>,
    pending: Vec<(StackId, FrameId)>,
}

impl Importer {
    /// Prepares for a batch, and says whether the source's ids have changed their meaning.
    pub(super) fn follow(&mut self, from: &Tables) -> bool {
        let changed = self.source != from.epoch();
        if changed {
            self.source = from.epoch();
            self.frames.clear();
            self.stacks.clear();
            self.stacks.push(Some(StackId::EMPTY));
        }
        self.frames.resize(from.frame_count(), None);
        self.stacks.resize(from.stack_count(), None);
        changed
    }

    /// Our copy of a stack or, as the error, of as many of its callers as we have.
    #[inline]
    pub(super) fn find(&mut self, from: &Tables, id: StackId) -> Result<StackId, StackId> {
        self.stacks[id.index()].map_or_else(|| self.copy(from, id, false), Ok)
    }

    pub(super) fn add(&mut self, from: &Tables, id: StackId) -> StackId {
        self.copy(from, id, true).unwrap_or_else(|callers| callers)
    }

    /// `<folded>` on top of `callers`. Unless `grow`, on the deepest of them that already has it.
    pub(super) fn fold(&mut self, mut callers: StackId, grow: bool) -> StackId {
        let tables = &mut self.tables;
        let marker =
            tables.intern_named(FrameKind::Truncated, Frame::NO_FILE, "<folded>", Location::NONE);
        while !grow
            && tables.find_stack(callers, marker).is_none()
            && let Some((parent, _)) = tables.pop(callers)
        {
            callers = parent;
        }
        tables.push(callers, marker)
    }

    fn copy(&mut self, from: &Tables, mut id: StackId, grow: bool) -> Result<StackId, StackId> {
        self.pending.clear();
        while self.stacks[id.index()].is_none()
            && let Some((parent, frame)) = from.pop(id)
        {
            self.pending.push((id, frame));
            id = parent;
        }
        let mut stack = self.stacks[id.index()].unwrap_or(StackId::EMPTY);
        while let Some((id, frame)) = self.pending.pop() {
            let frame = self.frame(from, frame, grow).ok_or(stack)?;
            stack = match grow {
                true => self.tables.push(stack, frame),
                false => self.tables.find_stack(stack, frame).ok_or(stack)?,
            };
            self.stacks[id.index()] = Some(stack);
        }
        Ok(stack)
    }

    fn frame(&mut self, from: &Tables, id: FrameId, grow: bool) -> Option<FrameId> {
        let (tables, copy) = (&mut self.tables, &mut self.frames[id.index()]);
        if copy.is_none() {
            let frame = *from.frame(id);
            let (file, name) = (from.string(frame.file), from.string(frame.name));
            *copy = if grow {
                let (file, name) = (tables.intern_string(file), tables.intern_string(name));
                Some(tables.intern_frame(Frame { file, name, ..frame }))
            } else {
                let (file, name) = (tables.find_string(file)?, tables.find_string(name)?);
                tables.find_frame(&Frame { file, name, ..frame })
            };
        }
        *copy
    }
}
