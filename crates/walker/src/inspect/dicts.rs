//! Reads dictionaries, and the attributes of instances and modules.

use stackglass_process::{Address, Memory};

use super::heap::{Heap, MAX_ITEMS};
use super::types::Kind;

/// A type flag, from 3.13.
const INLINE_VALUES: u32 = 1 << 2;
/// A type flag, from 3.11.
const MANAGED_DICT: u32 = 1 << 4;

// `struct PyMemberDef`, which is part of the stable ABI.
const MEMBER_SIZE: usize = 40;
const MEMBER_TYPE: usize = 8;
const MEMBER_OFFSET: usize = 16;
const MEMBER_IS_SLOT: u32 = 16;
const MAX_MEMBERS: usize = 256;

/// A dictionary's entries, which an instance can have without a dictionary object.
#[derive(Clone, Copy)]
pub(super) struct Table {
    /// The key of the first entry. Its value follows it, unless `values` has them.
    keys: Address,
    stride: usize,
    count: usize,
    values: Option<Address>,
}

impl Heap<'_> {
    fn table(&self, keys: Address, values: Option<Address>) -> Option<Table> {
        let layout = self.layout;
        let (index_bytes, with_hashes) = if let Some(kind) = layout.keys_kind {
            let log2 = self.byte(keys, layout.keys_size)?;
            (1usize.checked_shl(log2.into())?, self.byte(keys, kind)? == 0)
        } else {
            let size = self.word(keys, layout.keys_size)? as usize;
            let width = if size <= 0xff {
                1
            } else if size <= 0xffff {
                2
            } else {
                4
            };
            (size.checked_mul(width)?, true)
        };
        let hash = if with_hashes { 8 } else { 0 };
        let mut count = (self.word(keys, layout.keys_count)? as usize).min(MAX_ITEMS);
        if let Some((values, capacity)) = values.zip(layout.values_capacity) {
            count = count.min(self.byte(values, capacity)?.into());
        }
        Some(Table {
            keys: keys + layout.keys_indices + index_bytes + hash,
            stride: hash + 16,
            count,
            values: values.map(|values| values + layout.values_items),
        })
    }

    pub(super) fn dict(&self, object: Address) -> Option<Table> {
        let keys = self.pointer(self.expect(object, Kind::Dict)?, self.layout.dict_keys)?;
        self.table(keys, self.pointer(object, self.layout.dict_values))
    }

    /// Keys and their values.
    pub(super) fn entries(&self, table: Option<Table>) -> impl Iterator<Item = (Address, Address)> {
        let entry = move |index: usize| {
            let table = table.filter(|table| index < table.count)?;
            let key = table.keys + index * table.stride;
            let value = table.values.map_or(key + 8, |values| values + 8 * index);
            Some((Address(self.word(key, 0)?), Address(self.word(value, 0)?)))
        };
        (0..).map_while(entry).filter(|(key, value)| !key.is_null() && !value.is_null())
    }

    /// A `str`'s hash depends on a secret, so the entries are searched in order.
    pub(super) fn look_up(&self, table: Option<Table>, name: &str) -> Option<Address> {
        self.entries(table).find(|&(key, _)| self.is_text(key, name)).map(|(_, value)| value)
    }

    /// What `vars(object)` holds.
    pub(super) fn vars(&self, object: Address) -> Option<Table> {
        let (class, layout) = (self.type_of(object)?, self.layout);
        let Some(managed) = layout.managed_dict_before.filter(|_| class.flags & MANAGED_DICT != 0)
        else {
            let offset = self.word(class.address, layout.type_dict_offset)? as i64;
            let offset = usize::try_from(offset).ok().filter(|&offset| offset > 0)?;
            return self.dict(self.pointer(object, offset)?);
        };
        let before = |bytes: usize| self.pointer(object, bytes.wrapping_neg());
        let values = match (self.minor(), before(managed)) {
            (11, None) => before(managed + 8)?,
            (12, Some(tagged)) if tagged.0 & 1 == 1 => tagged + 1,
            (_, Some(dict)) => return self.dict(dict),
            (_, None) if class.flags & INLINE_VALUES == 0 => return None,
            (_, None) => {
                let values = object + self.word(class.address, layout.type_size)? as usize;
                (self.byte(values, layout.values_valid?)? != 0).then_some(values)?
            }
        };
        self.table(self.pointer(class.address, layout.type_cached_keys)?, Some(values))
    }

    /// The names and values of an instance's `__slots__` that are set.
    fn slots(&self, object: Address) -> impl Iterator<Item = (String, Address)> {
        let bases = self.type_of(object).into_iter().flat_map(|class| self.bases(class.address));
        let members = bases.filter_map(|base| self.pointer(base, self.layout.type_members));
        let members = members.flat_map(|first| {
            let members = (0..MAX_MEMBERS).map(move |index| first + index * MEMBER_SIZE);
            members.map_while(|member| Some((member, self.pointer(member, 0)?)))
        });
        members.filter_map(move |(member, name)| {
            (self.memory.read_u32(member + MEMBER_TYPE) == Ok(MEMBER_IS_SLOT)).then_some(())?;
            let value = self.pointer(object, self.word(member, MEMBER_OFFSET)? as usize)?;
            Some((self.c_string(name, 200)?, value))
        })
    }

    /// What an instance itself holds, in its dictionary and its slots.
    pub(super) fn attributes(&self, object: Address) -> impl Iterator<Item = (String, Address)> {
        let named = self.entries(self.vars(object));
        named.filter_map(|(key, value)| Some((self.name(key)?, value))).chain(self.slots(object))
    }

    pub(super) fn attribute(&self, object: Address, name: &str) -> Option<Address> {
        self.look_up(self.vars(object), name)
    }
}
