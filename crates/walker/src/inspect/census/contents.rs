//! What one object takes, as `sys.getsizeof` has it, and what it refers to.

use stackglass_process::Address;

use super::classes::{Class, Extra, Reader};
use super::paths::Step;
use crate::inspect::dicts::{INLINE_VALUES, Parts, Vars};
use crate::inspect::heap::DEQUE_BLOCK;
use crate::inspect::types::{HEAP_TYPE, Kind};
use crate::text::Characters;

/// The largest requests that pymalloc, and mimalloc's shared pages, serve.
pub(super) const MAX_POOLED: usize = 512;
pub(super) const MAX_PAGED: usize = 128 << 10;
/// A size beyond this was read from something that is no longer the object.
const MAX_SIZE: usize = 1 << 40;
/// A container with this many slots is looked at again afterwards. The call then costs little beside them.
const CHECKED_SLOTS: usize = 256;
/// An instance with more attributes than this is used as a mapping, so their names are data.
const MAX_INSTANCE_NAMES: usize = 128;
/// The same for a module or a class.
const MAX_GLOBAL_NAMES: usize = 10_000;

#[derive(Clone, Copy)]
pub(super) struct Reference {
    pub(super) step: Step,
    pub(super) address: Address,
    /// It may be a number, or a pointer to something else.
    pub(super) is_guess: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    /// What `sys.getsizeof` gives.
    pub(super) bytes: usize,
    /// The values of an instance that has no dictionary object, which `sys.getsizeof` leaves out.
    pub(super) attributes: usize,
    /// How much of both came from the pools of Python's allocator.
    pub(super) pooled: usize,
}

/// The hash table of a dictionary, or of all instances of a class.
struct Keys {
    slots: usize,
    /// Of entries, as `used` is.
    capacity: usize,
    used: usize,
    bytes: usize,
}

/// One reading of one object. Its methods give `None` if the object is not what it was.
pub(super) struct Visit<'a> {
    pub(super) reader: &'a Reader<'a>,
    pub(super) object: Address,
    pub(super) class: &'a Class,
    pub(super) size: Size,
    /// The most bytes that it is believed to take.
    most: usize,
    pub(super) found: &'a mut dyn FnMut(Reference),
}

impl Reader<'_> {
    /// Such a type lacks the collector's links, and the second half of what its metaclass describes.
    #[inline]
    pub(super) fn is_static_type(&self, object: Address, class: &Class) -> bool {
        class.base.kind == Kind::Type
            && self.heap.word(object, self.heap.shared.type_flags).unwrap_or(0) as u32 & HEAP_TYPE
                == 0
    }

    /// `reached_by` tells a dictionary of attributes from one of data. An object of more than `most`
    /// bytes is given up, before its items are read where that can be done.
    pub(super) fn contents(
        &self,
        (object, class): (Address, &Class),
        reached_by: Step,
        most: usize,
        found: &mut dyn FnMut(Reference),
    ) -> Option<Size> {
        let mut visit = Visit { reader: self, object, class, size: Size::default(), most, found };
        visit.body(reached_by)?;
        visit.fields()?;
        if class.namespace.is_some() {
            visit.attributes();
        }
        Some(visit.size).filter(|size| size.bytes <= most)
    }
}

impl Visit<'_> {
    /// Counts one block of memory.
    pub(super) fn takes(&mut self, bytes: usize) -> Option<()> {
        let is_paged = self.reader.heap.shared.free_threaded();
        self.size.bytes += (bytes <= self.most.min(MAX_SIZE)).then_some(bytes)?;
        if bytes <= if is_paged { MAX_PAGED } else { MAX_POOLED } {
            self.size.pooled += bytes;
        }
        Some(())
    }

    /// Counts the object's own block.
    pub(super) fn takes_itself(&mut self, items: usize) -> Option<()> {
        let Class { prefix, basic_size, item_size, .. } = *self.class;
        self.takes(items.checked_mul(item_size)?.checked_add(prefix + basic_size)?)
    }

    /// The same where `sys.getsizeof` leaves out the fields of a subclass.
    fn takes_as_base(&mut self, more: usize) -> Option<()> {
        let base = self.reader.size_of(self.class.base.base);
        self.takes(base.checked_add(self.class.prefix)?.checked_add(more)?)
    }

    #[inline]
    pub(super) fn word(&self, offset: usize) -> Option<usize> {
        self.reader.heap.word(self.object, offset).map(|word| word as usize)
    }

    #[inline]
    pub(super) fn refers(&mut self, step: Step, address: Address, is_guess: bool) {
        if !address.is_null() {
            (self.found)(Reference { step, address, is_guess });
        }
    }

    pub(super) fn slots(&mut self, first: Address, count: usize) -> Option<()> {
        for index in 0..count {
            self.refers(Step::Item, Address(self.reader.heap.word(first, 8 * index)?), false);
        }
        Some(())
    }

    /// Whether the table that was read is still the object's. One that grows is moved, and its old
    /// place is soon something else.
    fn still_has(&self, field: usize, table: Address, slots: usize) -> Option<()> {
        let now = || self.reader.sweep.live().read_address(self.object + field);
        (slots < CHECKED_SLOTS || now() == Ok(table)).then_some(())
    }

    fn body(&mut self, reached_by: Step) -> Option<()> {
        let (Reader { heap, layout, .. }, object) = (self.reader, self.object);
        match self.class.base.kind {
            Kind::Str => self.string(),
            Kind::Int | Kind::Bool => {
                // Zero has a digit, which `sys.getsizeof` has counted since 3.11.
                let digits = heap.int_shape(object)?.1.max(usize::from(heap.minor() >= 11));
                match heap.minor() {
                    ..12 => self.takes_as_base(digits.checked_mul(self.class.item_size)?),
                    _ => self.takes_itself(digits),
                }
            }
            Kind::ByteArray => {
                // From 3.15 its buffer is a `bytes`, which nothing else leads to.
                let capacity = self.word(layout.bytearray_capacity)?;
                let is_bytes = heap.minor() >= 15 && capacity > 0;
                self.takes(
                    capacity.checked_add(usize::from(is_bytes) * (heap.shared.bytes_data + 1))?,
                )?;
                self.takes_itself(0)
            }
            Kind::Bytes | Kind::Code if self.class.item_size > 0 => {
                self.takes_itself(heap.size(object)?)
            }
            Kind::Tuple => {
                self.takes_itself(heap.size(object)?)?;
                self.slots(object + heap.layout.tuple_items, heap.size(object)?)
            }
            Kind::List => self.list(),
            Kind::Set => self.set(),
            Kind::Deque => self.deque(),
            Kind::Dict => self.dict(reached_by),
            Kind::Type if self.is_static_type() => self.takes(layout.static_type_size),
            Kind::Type => {
                if let Some(keys) = heap.pointer(object, heap.layout.type_cached_keys) {
                    self.takes(self.keys(keys)?.bytes)?;
                }
                self.takes_itself(0)
            }
            Kind::Function => self.function(),
            Kind::Generator => self.generator(),
            Kind::Frame => self.frame(),
            Kind::Greenlet => self.greenlet(),
            _ => self.native(),
        }
    }

    fn is_static_type(&self) -> bool {
        self.reader.is_static_type(self.object, self.class)
    }

    fn fields(&mut self) -> Option<()> {
        let fields = if self.is_static_type() { &[][..] } else { &self.class.fields };
        for field in fields {
            let address = Address(self.word(field.offset)? as u64);
            // Many structures point at parts of themselves.
            let is_inside = address.0.wrapping_sub(self.object.0) < self.class.basic_size as u64;
            if !(field.is_guess && is_inside) {
                self.refers(field.step, address, field.is_guess);
            }
        }
        Some(())
    }

    fn string(&mut self) -> Option<()> {
        let Reader { heap, layout, .. } = self.reader;
        let Characters { data, count, width } =
            Characters::of(&heap.memory, heap.shared, self.object)?;
        let (text, head) =
            (count.checked_add(1)?.checked_mul(width)?, data.0.wrapping_sub(self.object.0));
        if head == heap.shared.string_ascii_data as u64 {
            return self.takes(text.checked_add(head as usize)?);
        }
        // A copy in UTF-8 is kept once C code has asked for one.
        let copy = heap.pointer(self.object, layout.string_utf8_length + 8);
        if copy.is_some_and(|copy| copy != data) {
            self.takes(self.word(layout.string_utf8_length)?.checked_add(1)?)?;
        }
        if head == heap.shared.string_compact_data as u64 {
            return self.takes(text.checked_add(head as usize)?);
        }
        self.takes(text)?;
        self.takes_as_base(0)
    }

    fn list(&mut self) -> Option<()> {
        let Reader { heap, layout, .. } = self.reader;
        let (items, count) =
            (Address(self.word(layout.list_items)? as u64), heap.size(self.object)?);
        // A list that is being sorted has given its items away, and has the capacity -1.
        let capacity = (self.word(layout.list_capacity)? as isize).max(0) as usize;
        (count <= capacity).then_some(())?;
        self.takes_itself(0)?;
        self.takes(capacity.checked_mul(8)?)?;
        self.slots(items, count)?;
        self.still_has(layout.list_items, items, count)
    }

    fn set(&mut self) -> Option<()> {
        let Reader { heap, layout, .. } = self.reader;
        let table = heap.pointer(self.object, heap.layout.set_table)?;
        let count =
            self.word(heap.layout.set_mask)?.checked_add(1).filter(|it| it.is_power_of_two())?;
        self.takes_itself(0)?;
        if table != self.object + layout.set_small_table {
            self.takes(count.checked_mul(16)?)?;
        }
        for slot in (0..count).map(|index| table + 16 * index) {
            let item = Address(heap.word(slot, 0)?);
            // The place of an item that was removed has the hash -1.
            if !item.is_null() && heap.word(slot, 8)? != u64::MAX {
                self.refers(Step::Item, item, false);
            }
        }
        self.still_has(heap.layout.set_table, table, count)
    }

    fn deque(&mut self) -> Option<()> {
        let heap = &self.reader.heap;
        let (count, first) = (heap.size(self.object)?, heap.deque_start(self.object)?);
        let blocks = count.checked_add(first)?.div_ceil(DEQUE_BLOCK).max(1);
        self.takes_itself(0)?;
        // Each block has two links. Blocks are too large for a pool.
        self.size.bytes += blocks.checked_mul(8 * DEQUE_BLOCK + 16).filter(|&it| it < MAX_SIZE)?;
        let items = heap.deque_items(self.object)?;
        (items.map(|item| self.refers(Step::Item, item, false)).count() == count).then_some(())
    }

    fn keys(&self, keys: Address) -> Option<Keys> {
        let Reader { heap, layout, .. } = self.reader;
        let table = heap.table_within((keys, None), usize::MAX)?;
        let slots = match layout.keys_log2_size {
            Some(field) => 1usize.checked_shl(heap.byte(keys, field)?.into())?,
            None => heap.word(keys, heap.layout.keys_size)? as usize,
        };
        // A table is never more than two thirds full.
        let capacity = slots.checked_mul(2)? / 3;
        // An entry may have a hash before its key.
        let head = (table.keys.0.wrapping_sub(keys.0) as usize).checked_sub(table.stride - 16)?;
        let bytes = capacity.checked_mul(table.stride)?.checked_add(head)?;
        // The index has at most a word for each slot.
        let index = head.checked_sub(heap.layout.keys_indices)?;
        let is_sound = table.count <= capacity && index <= slots.checked_mul(8)?;
        is_sound.then_some(Keys { slots, capacity, used: table.count, bytes })
    }

    fn dict(&mut self, reached_by: Step) -> Option<()> {
        let Reader { heap, layout, .. } = self.reader;
        let keys = heap.pointer(self.object, heap.layout.dict_keys)?;
        let values = heap.pointer(self.object, heap.layout.dict_values);
        let Keys { slots, capacity, used, bytes } = self.keys(keys)?;
        self.takes_itself(0)?;
        let is_embedded = |values| Some(heap.byte(values, layout.values_embedded?)? != 0);
        match values {
            Some(values) if is_embedded(values) == Some(true) => {}
            Some(values) if heap.minor() >= 11 => self.takes(self.values_size(keys, values)?)?,
            Some(_) => self.takes(capacity.checked_mul(8)?)?,
            // Keys begin with a count of their owners, which all empty dictionaries share.
            None if heap.word(keys, 0)? == 1 => self.takes(bytes)?,
            None => {}
        }
        if self.class.extra == Extra::OrderedDict && heap.size(self.object)? > 0 {
            // A pointer for each slot, and a node of four words for each item.
            self.takes(slots.checked_mul(8)?)?;
            let nodes = 32 * heap.size(self.object)?.min(used);
            (self.size.bytes, self.size.pooled) =
                (self.size.bytes + nodes, self.size.pooled + nodes);
        }
        self.entries((keys, values), reached_by)?;
        self.still_has(heap.layout.dict_keys, keys, used)
    }

    fn entries(&mut self, parts: Parts, reached_by: Step) -> Option<()> {
        let heap = &self.reader.heap;
        let table = heap.table_within(parts, usize::MAX)?;
        let most_names = match reached_by {
            Step::Namespace { is_of_instance: true, .. } => Some(MAX_INSTANCE_NAMES),
            Step::Namespace { .. } => Some(MAX_GLOBAL_NAMES),
            _ => None,
        };
        for index in 0..table.count {
            let (key, value) = heap.entry(table, index)?;
            let Some(value) = heap.pointer(value, 0).filter(|_| !key.is_null()) else { continue };
            let (to_key, to_value) = match most_names {
                None => (Step::Key, Step::Item),
                Some(most) if table.count > most => (Step::Key, Step::AnyAttribute),
                Some(_) => (Step::Code, self.reader.attribute(key)),
            };
            self.refers(to_value, value, false);
            self.refers(to_key, key, false);
        }
        Some(())
    }

    /// From 3.11, the block of an instance's values. It has a byte for the order of each, and a head.
    fn values_size(&self, keys: Address, values: Address) -> Option<usize> {
        let Reader { heap, layout, .. } = self.reader;
        let (capacity, head) = match heap.layout.values_capacity {
            Some(field) => (heap.byte(values, field)?.into(), 8),
            None => {
                let [used, unused] = [heap.layout.keys_count, layout.keys_unused?];
                (usize::from(heap.byte(keys, used)?) + usize::from(heap.byte(keys, unused)?), 2)
            }
        };
        Some((head + capacity).next_multiple_of(8) + 8 * capacity)
    }

    /// An instance need have no attributes yet, so nothing here is a sign of change.
    fn attributes(&mut self) -> Option<()> {
        let (heap, base) = (&self.reader.heap, &self.class.base);
        let is_of_instance = !matches!(base.kind, Kind::Module | Kind::Type);
        let step = Step::Namespace { counted_as: self.class.namespace?, is_of_instance };
        let vars = match base.dict_offset? as isize {
            // A subclass of tuple, bytes or int has it after its items, up to 3.11.
            offset @ ..-1 if self.class.item_size > 0 => {
                let count = (heap.size(self.object)? as isize).unsigned_abs().min(MAX_SIZE);
                let end =
                    (self.class.basic_size + count * self.class.item_size).next_multiple_of(8);
                heap.pointer(self.object, end.wrapping_add_signed(offset)).map(Vars::Dict)
            }
            _ => heap.vars_of(self.object, base),
        };
        let values = match vars {
            Some(Vars::Values(values)) => Some(values),
            // The room for them stays when a dictionary takes over.
            _ => (heap.minor() >= 13 && base.flags & INLINE_VALUES != 0)
                .then(|| self.object + self.class.basic_size),
        };
        if let Some((keys, values)) = base.shared_keys.zip(values) {
            self.size.attributes = self.values_size(keys, values)?;
            self.size.pooled += self.size.attributes;
        }
        match vars? {
            Vars::Dict(dict) => self.refers(step, dict, false),
            Vars::Values(values) => self.entries((base.shared_keys?, Some(values)), step)?,
        }
        Some(())
    }
}
