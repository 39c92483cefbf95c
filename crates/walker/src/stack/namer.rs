//! Names frames that are on no thread's stack, such as those of suspended coroutines.

use stackglass_model::{FrameId, Tables};
use stackglass_process::{Address, Memory};

use super::{Shared, Stack, Walk};
use crate::Runtime;
use crate::mirror::{Arena, Reader};

#[derive(Debug)]
pub(crate) struct FrameNamer {
    runtime: Runtime,
    arena: Arena,
    shared: Shared,
    scratch: Stack,
}

impl FrameNamer {
    pub(crate) fn new(runtime: &Runtime) -> Self {
        let shared = Shared::new(&runtime.layout);
        Self {
            runtime: runtime.clone(),
            arena: Arena::default(),
            shared,
            scratch: Stack::default(),
        }
    }

    /// Has each code object checked again when it is next met. Call it once a tick.
    pub(crate) fn refresh(&mut self) {
        self.shared.codes.begin_era();
    }

    pub(crate) fn name(
        &mut self,
        memory: &dyn Memory,
        tables: &mut Tables,
        frame: Address,
    ) -> Option<FrameId> {
        self.scratch.mirrors.all().into_iter().for_each(|mirror| mirror.age());
        let mut reader = Reader::new(memory, &mut self.arena);
        let mut walk =
            Walk::new(&self.runtime.layout, &mut reader, &mut self.shared, &mut self.scratch);
        let mut frame = walk.header_at(frame)?;
        walk.resolve(&mut frame);
        // A coroutine that has not started is at its definition.
        Some(self.shared.names.frame(tables, frame.code.as_deref(), frame.unit.or(Some(0)), None))
    }
}
