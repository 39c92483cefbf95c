//! An address space in our own memory, for injecting faults in tests.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use crate::{Address, Memory, ReadError, Span};

/// Regions of bytes at chosen addresses. A read may cross regions that touch.
#[derive(Clone, Debug, Default)]
pub struct FakeMemory {
    regions: BTreeMap<Address, Vec<u8>>,
}

impl FakeMemory {
    pub fn map(&mut self, address: Address, bytes: Vec<u8>) {
        self.regions.insert(address, bytes);
    }

    pub fn unmap(&mut self, address: Address) {
        self.regions.remove(&address);
    }

    /// Overwrites bytes inside one region.
    pub fn write(&mut self, address: Address, bytes: &[u8]) -> Result<(), ReadError> {
        let mut below = self.regions.range_mut(..=address);
        let (start, region) = below.next_back().ok_or(ReadError::Unmapped)?;
        let rest = region.get_mut((address.0 - start.0) as usize..);
        let part = rest.and_then(|rest| rest.get_mut(..bytes.len()));
        part.ok_or(ReadError::Unmapped)?.copy_from_slice(bytes);
        Ok(())
    }
}

impl Memory for FakeMemory {
    fn read(&self, mut address: Address, mut buffer: &mut [u8]) -> Result<(), ReadError> {
        while !buffer.is_empty() {
            let mut below = self.regions.range(..=address);
            let (start, region) = below.next_back().ok_or(ReadError::Unmapped)?;
            let rest = region.get((address.0 - start.0) as usize..).filter(|rest| !rest.is_empty());
            let rest = rest.ok_or(ReadError::Unmapped)?;
            let len = rest.len().min(buffer.len());
            buffer[..len].copy_from_slice(&rest[..len]);
            (address, buffer) = (address + len, &mut buffer[len..]);
        }
        Ok(())
    }
}

/// Counts the calls made on a memory, and lets a hook fail or corrupt each span that is read.
pub struct Tampered<'a, F> {
    memory: &'a dyn Memory,
    hook: RefCell<F>,
    calls: Cell<usize>,
}

impl<'a, F: FnMut(Address, &mut [u8]) -> Result<(), ReadError>> Tampered<'a, F> {
    pub fn new(memory: &'a dyn Memory, hook: F) -> Self {
        Self { memory, hook: RefCell::new(hook), calls: Cell::new(0) }
    }

    /// A vectored read counts once.
    pub fn calls(&self) -> usize {
        self.calls.get()
    }
}

impl<F: FnMut(Address, &mut [u8]) -> Result<(), ReadError>> Memory for Tampered<'_, F> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), ReadError> {
        self.calls.set(self.calls.get() + 1);
        self.memory.read(address, buffer)?;
        self.hook.borrow_mut()(address, buffer)
    }

    fn read_spans(&self, spans: &[Span], mut buffer: &mut [u8]) -> Result<usize, ReadError> {
        self.calls.set(self.calls.get() + 1);
        let whole = self.memory.read_spans(spans, buffer)?;
        for (done, span) in spans[..whole].iter().enumerate() {
            let Some(part) = buffer.split_off_mut(..span.len) else {
                return Ok(done);
            };
            match self.hook.borrow_mut()(span.address, part) {
                Ok(()) => {}
                Err(ReadError::Unmapped) => return Ok(done),
                Err(error) => return Err(error),
            }
        }
        Ok(whole)
    }
}
