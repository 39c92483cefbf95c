//! Copies one interpreter frame, in the form that its version has.

use std::sync::Arc;

use stackglass_model::StackId;
use stackglass_process::Address;

use super::Walk;
use crate::code::{BEFORE_START, Code, Marks, Role, Site};
use crate::fields::Fields;
use crate::layout::Layout;

/// The start of a frame that holds all of its [`Key`], in every version.
pub(super) const KEY_SPAN: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Function,
    /// Also a coroutine. Its frame is on the heap, and linked only while it runs.
    Generator,
    /// What the interpreter puts on the C stack each time it is entered, from 3.12 on.
    Shim,
}

/// What is compared to tell that a frame has not moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Key {
    pub(super) code: Address,
    pub(super) previous: Address,
    /// A pointer from 3.11 on, and an offset before.
    pub(super) instruction: u64,
    /// Up to 3.10, that the frame has not returned. From 3.11 to 3.13, that an interpreter loop
    /// is in it, rather than in a frame that it called.
    pub(super) executing: bool,
    /// Up to 3.10, where one frame object serves generator after generator.
    pub(super) generator: Address,
}

impl Key {
    #[inline(always)]
    pub(super) fn parse(layout: &Layout, header: &[u8]) -> Option<Self> {
        let (instruction, executing) = match (layout.frame_state, layout.frame_stack_top) {
            (Some(state), _) => (
                header.i32_at(layout.frame_instruction)? as u64,
                usize::from(header.u8_at(state)?) == layout.state_executing,
            ),
            (None, Some(top)) => {
                (header.u64_at(layout.frame_instruction)?, header.i32_at(top)? < 0)
            }
            (None, None) => (header.u64_at(layout.frame_instruction)?, false),
        };
        let code = header.reference_at(layout.frame_code)?;
        let generator =
            layout.frame_generator.and_then(|at| header.address_at(at)).unwrap_or_default();
        Some(Self {
            code,
            previous: header.address_at(layout.frame_previous)?,
            instruction,
            executing,
            generator,
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Frame {
    pub(super) address: Address,
    pub(super) key: Key,
    pub(super) kind: Kind,
    /// False only if the copy shows that the frame has returned or yielded.
    pub(super) live: bool,
    /// The generator that owns it, or else its function. Before 3.11 a frame has no function.
    pub(super) owner: Address,
    /// For a generator from 3.11 on, the exception state of the one that resumed it.
    pub(super) outer: Address,
    /// The index of its thread's copy of the bytecode, in a free-threaded build.
    bytecode_copy: u32,
    /// The bottom of its value stack, before 3.11.
    value_stack: Address,
    /// Whether C code called it.
    pub(super) entry: bool,
    /// The shim below it, or null.
    pub(super) shim: Address,
    pub(super) code: Option<Arc<Code>>,
    /// The code unit that it is executing.
    pub(super) unit: Option<usize>,
    /// The interpreter leaves it out of tracebacks.
    pub(super) hidden: bool,
    pub(super) opcode: Option<u8>,
    /// The stack up to and including it.
    pub(super) stack: StackId,
    /// Those of its code and of all its callers'.
    pub(super) marks: Marks,
}

// A walk moves many frames, and a larger one is moved by a call to `memcpy`.
const _: () = assert!(size_of::<Frame>() <= 128);

impl Frame {
    /// Whether its code and its position agree, as they do not in a copy made while it was replaced.
    pub(super) fn is_sound(&self) -> bool {
        self.code.is_some() && (self.unit.is_some() || self.hidden)
    }

    pub(super) fn site(&self) -> Option<Site> {
        Some(self.code.as_ref()?.site(self.unit?))
    }

    pub(super) fn role(&self) -> Option<Role> {
        self.site().map(|site| site.role)
    }

    pub(super) fn is_trampoline(&self) -> bool {
        self.code.as_ref().is_some_and(|code| code.is_trampoline)
    }

    pub(super) fn value_stack(&self, layout: &Layout, code: &Code) -> Address {
        if layout.since(11) {
            self.address + layout.frame_locals + 8 * code.locals()
        } else {
            self.value_stack
        }
    }

    /// The address of the code unit that it is executing.
    pub(super) fn instruction(&self, layout: &Layout) -> Address {
        match self.code.as_ref().zip(self.unit) {
            Some((code, BEFORE_START)) => code.bytecode,
            Some((code, unit)) if !layout.since(11) => code.bytecode + 2 * unit,
            _ => Address(self.key.instruction),
        }
    }

    fn parse(layout: &Layout, address: Address, header: &[u8]) -> Option<Self> {
        let key = Key::parse(layout, header)?;
        let pointer = |offset: Option<usize>| {
            offset.and_then(|at| header.reference_at(at)).unwrap_or_default()
        };
        let generator = key.generator;
        let (kind, live) = match layout.frame_owner {
            None if generator.is_null() => (Kind::Function, key.executing),
            None => (Kind::Generator, key.executing),
            Some(owner) => match header.u8_at(owner)? {
                // From 3.14 a frame that is popped loses its code.
                0 | 2 => (Kind::Function, !key.code.is_null()),
                1 => (Kind::Generator, false),
                3 | 4 if layout.since(12) => (Kind::Shim, true),
                _ => return None,
            },
        };
        Some(Self {
            address,
            key,
            kind,
            live,
            owner: if generator.is_null() { pointer(layout.frame_function) } else { generator },
            outer: Address::NULL,
            bytecode_copy: layout.frame_bytecode_copy.and_then(|at| header.u32_at(at)).unwrap_or(0),
            value_stack: pointer(layout.frame_value_stack),
            entry: !layout.since(11)
                || layout.frame_is_entry.is_some_and(|at| header.u8_at(at) != Some(0)),
            shim: Address::NULL,
            code: None,
            unit: None,
            hidden: false,
            opcode: None,
            stack: StackId::EMPTY,
            marks: Marks::default(),
        })
    }
}

impl Walk<'_, '_> {
    /// Bytes of a frame, from the copy of the data stack if they lie in it.
    #[inline]
    pub(super) fn frame_bytes(&mut self, address: Address, len: usize) -> Option<&[u8]> {
        let mirrors = &mut self.thread.mirrors;
        let mirror =
            if self.chunk.contains(&address) { &mut mirrors.stack } else { &mut mirrors.heap };
        self.reader.get(mirror, address, len)
    }

    #[inline]
    pub(super) fn key_at(&mut self, address: Address) -> Option<Key> {
        let layout = self.layout;
        Key::parse(layout, self.frame_bytes(address, layout.frame_locals)?)
    }

    /// A frame's key as it is now, from a read of nothing else.
    pub(super) fn key_alone(&self, address: Address) -> Option<Key> {
        let mut header = [0; KEY_SPAN];
        let header = &mut header[..self.layout.frame_locals.min(KEY_SPAN)];
        self.reader.memory.read(address, header).ok()?;
        Key::parse(self.layout, header)
    }

    /// A frame without its code.
    pub(super) fn header_at(&mut self, address: Address) -> Option<Frame> {
        let layout = self.layout;
        if !address.0.is_multiple_of(8) {
            return None;
        }
        let mut frame =
            Frame::parse(layout, address, self.frame_bytes(address, layout.frame_locals)?)?;
        if let (Kind::Generator, Some(offset)) = (frame.kind, layout.generator_frame) {
            frame.owner = Address(address.0.wrapping_sub(offset as u64));
            let generator = self.frame_bytes(frame.owner, offset)?;
            frame.outer =
                generator.address_at(layout.generator_exceptions? + layout.exception_outer)?;
            let running =
                usize::from(generator.u8_at(layout.generator_state?)?) == layout.state_executing;
            // From 3.12 even a thread's first frame has a shim below it.
            frame.live = running && !(frame.key.previous.is_null() && layout.since(12));
        }
        Some(frame)
    }

    /// Fills in a frame's code and position, as far as they can be read.
    pub(super) fn resolve(&mut self, frame: &mut Frame) {
        let mirror = &mut self.thread.mirrors.codes;
        frame.code =
            self.shared.codes.get(self.reader, mirror, self.layout, frame.key.code).cloned();
        let Some(code) = &frame.code else { return };
        // Before 3.11 a generator that has ended disowns its frame, which then looks like a function's.
        if !self.layout.since(11) && frame.kind == Kind::Function && code.is_generator() {
            (frame.kind, frame.live) = (Kind::Generator, false);
        }
        let unit = match self.layout.build.version.minor {
            ..=10 if frame.key.instruction as i64 == -1 => {
                frame.unit = Some(BEFORE_START);
                return;
            }
            ..=9 => Some(frame.key.instruction as i64 >> 1),
            10 => Some(frame.key.instruction as i64),
            _ => self
                .bytecode_of(frame, code)
                .map(|start| frame.key.instruction.wrapping_sub(start.0) as i64 >> 1),
        };
        frame.unit =
            unit.and_then(|unit| usize::try_from(unit).ok()).filter(|&unit| unit < code.units);
        let starting = frame.unit.map_or(unit == Some(-1), |unit| code.is_starting(unit));
        frame.hidden = starting && frame.kind == Kind::Function;
    }

    fn bytecode_of(&mut self, frame: &Frame, code: &Code) -> Option<Address> {
        let (Some(copies), 1..) = (self.layout.code_bytecode_copies, frame.bytecode_copy) else {
            return Some(code.bytecode);
        };
        // The array, a length and then the entries, is replaced when a new thread outgrows it.
        let array = self.word(frame.key.code + copies)?;
        // The remains of other frames can hold any index.
        (u64::from(frame.bytecode_copy) < self.word(array)?.0).then_some(())?;
        self.word(array + 8 + 8 * frame.bytecode_copy as usize).filter(|entry| !entry.is_null())
    }

    /// A pointer in a code or function object.
    pub(super) fn word(&mut self, address: Address) -> Option<Address> {
        self.reader.get(&mut self.thread.mirrors.codes, address, 8)?.address_at(0)
    }

    /// The opcode as it is now, specialised or not.
    pub(super) fn opcode_of(&mut self, frame: &Frame) -> Option<u8> {
        let back = 2 * u64::from(frame.site()?.back);
        let address = Address(frame.instruction(self.layout).0.wrapping_sub(back));
        self.reader.get(&mut self.thread.mirrors.codes, address, 1)?.u8_at(0)
    }
}
