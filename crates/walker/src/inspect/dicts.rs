//! Reads dictionaries, and the attributes of instances and modules.

use stackglass_process::{Address, Memory};

use super::heap::{Heap, MAX_ITEMS};
use super::types::{Kind, Type};

/// A type flag, from 3.13.
pub(super) const INLINE_VALUES: u32 = 1 << 2;
/// A type flag, from 3.11.
pub(super) const MANAGED_DICT: u32 = 1 << 4;

// `struct PyMemberDef`, which is part of the stable ABI.
const MEMBER_SIZE: usize = 40;
const MEMBER_TYPE: usize = 8;
const MEMBER_OFFSET: usize = 16;
const MEMBER_IS_SLOT: u32 = 16;
/// A field of a C type that holds an object or null.
const MEMBER_IS_OBJECT: u32 = 6;
/// A type's list of members ends at an empty entry, which damaged memory may lack.
const MAX_MEMBERS: usize = 256;

/// A dictionary's entries, which an instance can have without a dictionary object.
#[derive(Clone, Copy)]
pub(super) struct Table {
    /// The key of the first entry. Its value follows it, unless `values` has them.
    pub(super) keys: Address,
    pub(super) stride: usize,
    pub(super) count: usize,
    values: Option<Address>,
}

/// Where the keys of a dictionary are, and its values if the instances of a class share the keys.
pub(super) type Parts = (Address, Option<Address>);

/// Where an instance has its attributes.
#[derive(Clone, Copy)]
pub(super) enum Vars {
    Dict(Address),
    /// Its class has the keys.
    Values(Address),
}

impl Heap<'_> {
    pub(super) fn table(&self, parts: Parts) -> Option<Table> {
        self.table_within(parts, MAX_ITEMS)
    }

    /// Its first `most` entries.
    pub(super) fn table_within(&self, (keys, values): Parts, most: usize) -> Option<Table> {
        let layout = self.layout;
        let (index_bytes, with_hashes) = if let Some(kind) = layout.keys_kind {
            let log2 = self.byte(keys, layout.keys_size)?;
            (1usize.checked_shl(log2.into())?, self.byte(keys, kind)? == 0)
        } else {
            let size =
                self.word(keys, layout.keys_size).filter(|it| it.is_power_of_two())? as usize;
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
        // Each entry has a place in the index. Where a table has been freed, its count is often a
        // pointer by now, and searching so many entries would keep the sampler from its ticks for seconds.
        let count = self.word(keys, layout.keys_count)? as usize;
        let mut count = (count <= index_bytes).then_some(count)?.min(most);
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
        self.table(self.dict_parts(object)?)
    }

    pub(super) fn dict_parts(&self, object: Address) -> Option<Parts> {
        let keys = self.pointer(self.expect(object, Kind::Dict)?, self.layout.dict_keys)?;
        Some((keys, self.pointer(object, self.layout.dict_values)))
    }

    /// The word that holds the value of the shared key at an index.
    pub(super) fn shared_entry(&self, values: Address, index: usize) -> Option<Address> {
        if let Some(capacity) = self.layout.values_capacity {
            (index < self.byte(values, capacity)?.into()).then_some(())?;
        }
        Some(values + self.layout.values_items + 8 * index)
    }

    /// The key at an index, and the word that holds its value. Either may hold null.
    pub(super) fn entry(&self, table: Table, index: usize) -> Option<(Address, Address)> {
        let key = (index < table.count).then(|| table.keys + index * table.stride)?;
        let value = table.values.map_or(key + 8, |values| values + 8 * index);
        Some((Address(self.word(key, 0)?), value))
    }

    /// Keys and their values.
    pub(super) fn entries(&self, table: Option<Table>) -> impl Iterator<Item = (Address, Address)> {
        let entry = move |index: usize| {
            let (key, value) = self.entry(table?, index)?;
            Some((key, Address(self.word(value, 0)?)))
        };
        (0..).map_while(entry).filter(|(key, value)| !key.is_null() && !value.is_null())
    }

    /// A `str`'s hash depends on a secret, so the entries are searched in order.
    pub(super) fn look_up(&self, table: Option<Table>, name: &str) -> Option<Address> {
        self.entries(table).find(|&(key, _)| self.is_text(key, name)).map(|(_, value)| value)
    }

    /// What `vars(object)` holds.
    pub(super) fn vars(&self, object: Address) -> Option<Table> {
        self.table(self.vars_parts(object)?)
    }

    pub(super) fn vars_parts(&self, object: Address) -> Option<Parts> {
        let class = self.type_of(object)?;
        match self.vars_of(object, &class)? {
            Vars::Dict(dict) => self.dict_parts(dict),
            Vars::Values(values) => Some((class.shared_keys?, Some(values))),
        }
    }

    pub(super) fn vars_of(&self, object: Address, class: &Type) -> Option<Vars> {
        let layout = self.layout;
        let Some(managed) = layout.managed_dict_before.filter(|_| class.flags & MANAGED_DICT != 0)
        else {
            let offset =
                usize::try_from(class.dict_offset? as i64).ok().filter(|&offset| offset > 0)?;
            return self.pointer(object, offset).map(Vars::Dict);
        };
        let before = |bytes: usize| self.pointer(object, bytes.wrapping_neg());
        let values = match (self.minor(), before(managed)) {
            (11, None) => before(managed + 8)?,
            (12, Some(tagged)) if tagged.0 & 1 == 1 => tagged + 1,
            (_, Some(dict)) => return Some(Vars::Dict(dict)),
            (_, None) if class.flags & INLINE_VALUES == 0 => return None,
            (_, None) => {
                let values = object + class.size? as usize;
                (self.byte(values, layout.values_valid?)? != 0).then_some(values)?
            }
        };
        Some(Vars::Values(values))
    }

    /// The names and offsets of the `__slots__` of a class and its bases.
    pub(super) fn members(&self, class: Address) -> impl Iterator<Item = (String, usize)> {
        self.members_among(class, &[MEMBER_IS_SLOT])
    }

    /// The same, with the fields that C types show as attributes.
    pub(super) fn object_members(&self, class: Address) -> impl Iterator<Item = (String, usize)> {
        self.members_among(class, &[MEMBER_IS_SLOT, MEMBER_IS_OBJECT])
    }

    fn members_among(
        &self,
        class: Address,
        kinds: &'static [u32],
    ) -> impl Iterator<Item = (String, usize)> {
        let members =
            self.bases(class).filter_map(|base| self.pointer(base, self.layout.type_members));
        let members = members.flat_map(|first| {
            let members = (0..MAX_MEMBERS).map(move |index| first + index * MEMBER_SIZE);
            members.map_while(|member| Some((member, self.pointer(member, 0)?)))
        });
        members.filter_map(move |(member, name)| {
            kinds.contains(&self.memory.read_u32(member + MEMBER_TYPE).ok()?).then_some(())?;
            Some((self.c_string(name, 200)?, self.word(member, MEMBER_OFFSET)? as usize))
        })
    }

    /// The names and values of an instance's `__slots__` that are set.
    fn slots(&self, object: Address) -> impl Iterator<Item = (String, Address)> {
        let members = self.type_of(object).into_iter().flat_map(|it| self.members(it.address));
        members.filter_map(move |(name, offset)| Some((name, self.pointer(object, offset)?)))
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
