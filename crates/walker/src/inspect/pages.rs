//! Reads the target a page at a time. Objects are small and lie close together, and a page costs
//! no more to read than a word.

use std::cell::{Cell, RefCell};

use hashbrown::HashMap;
use stackglass_process::{Address, Memory, ReadError, Span};

const PAGE: usize = 4096;
/// 4 MiB.
const MAX_PAGES: usize = 1024;
/// How many reads one question may take, whatever shape the target's objects have. A dump of
/// 100,000 tasks takes half of this.
const MAX_READS: usize = 20_000_000;

#[derive(Default)]
struct PageStore {
    offsets: HashMap<Address, usize>,
    bytes: Vec<u8>,
}

impl PageStore {
    fn clear(&mut self) {
        self.offsets.clear();
        self.bytes.clear();
    }

    /// Reads the pages in one call. Returns whether all were there.
    fn fetch(&mut self, memory: &dyn Memory, spans: &[Span]) -> bool {
        if self.bytes.len() + spans.len() * PAGE > MAX_PAGES * PAGE {
            self.clear();
        }
        let start = self.bytes.len();
        self.bytes.resize(start + spans.len() * PAGE, 0);
        let whole = memory.read_spans(spans, &mut self.bytes[start..]).unwrap_or(0);
        self.bytes.truncate(start + whole * PAGE);
        let pages = spans[..whole].iter().map(|span| span.address);
        self.offsets.extend(pages.zip((start..).step_by(PAGE)));
        whole == spans.len()
    }
}

fn page_of(address: Address) -> Span {
    Span { address: Address(address.0 & !(PAGE as u64 - 1)), len: PAGE }
}

/// The target's memory for the length of one question.
pub(super) struct Pages<'a> {
    memory: &'a dyn Memory,
    store: RefCell<PageStore>,
    reads: Cell<usize>,
}

impl<'a> Pages<'a> {
    pub(super) fn new(memory: &'a dyn Memory) -> Self {
        Self { memory, store: RefCell::default(), reads: Cell::new(0) }
    }

    /// Copies the pages of these addresses anew, as nearly at one instant as the OS allows.
    pub(super) fn refresh(&self, addresses: impl Iterator<Item = Address>) {
        let mut spans: Vec<Span> = addresses.map(page_of).collect();
        spans.sort_unstable_by_key(|span| span.address);
        spans.dedup();
        let mut store = self.store.borrow_mut();
        if !spans.chunks(MAX_PAGES).all(|spans| store.fetch(self.memory, spans)) {
            store.clear();
        }
    }

    /// How many reads have been asked for.
    pub(super) fn reads(&self) -> usize {
        self.reads.get()
    }
}

impl Memory for Pages<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), ReadError> {
        self.reads.set(self.reads.get() + 1 + buffer.len() / 64);
        let page = page_of(address);
        if self.reads.get() > MAX_READS || page.address.is_null() {
            return Err(ReadError::Unmapped);
        }
        let skip = (address.0 - page.address.0) as usize;
        let mut store = self.store.borrow_mut();
        let whole = skip + buffer.len() <= PAGE;
        if whole && !store.offsets.contains_key(&page.address) {
            store.fetch(self.memory, &[page]);
        }
        match store.offsets.get(&page.address).filter(|_| whole) {
            Some(offset) => buffer.copy_from_slice(&store.bytes[offset + skip..][..buffer.len()]),
            None => self.memory.read(address, buffer)?,
        }
        Ok(())
    }
}
