//! Gives each distinct value a dense index.

use std::hash::{BuildHasher, Hash};

use hashbrown::{DefaultHashBuilder, HashTable};

#[derive(Clone, Debug)]
pub(crate) struct Interner<T> {
    values: Vec<T>,
    index: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { values: Vec::new(), index: HashTable::new(), hasher: DefaultHashBuilder::default() }
    }
}

impl<T: Hash + Eq> Interner<T> {
    #[inline]
    pub(crate) fn find(&self, value: &T) -> Option<u32> {
        let hash = self.hasher.hash_one(value);
        self.index.find(hash, |&id| self.values[id as usize] == *value).copied()
    }

    #[inline]
    pub(crate) fn intern(&mut self, value: T) -> u32 {
        self.find(&value).unwrap_or_else(|| self.insert(value))
    }

    #[cold]
    fn insert(&mut self, value: T) -> u32 {
        let Self { values, index, hasher } = self;
        let id = values.len() as u32;
        let hash = hasher.hash_one(&value);
        values.push(value);
        index.insert_unique(hash, id, |&id| hasher.hash_one(&values[id as usize]));
        id
    }

    #[inline]
    pub(crate) fn values(&self) -> &[T] {
        &self.values
    }

    pub(crate) fn bytes(&self) -> usize {
        self.values.len() * (size_of::<T>() + INDEX_BYTES)
    }

    pub(crate) fn clear(&mut self) {
        self.values.clear();
        self.index.clear();
    }
}

/// An index entry and its control byte, in a table that is half full.
const INDEX_BYTES: usize = 10;

/// Strings stored end to end in one buffer.
#[derive(Clone, Debug, Default)]
pub(crate) struct StringInterner {
    text: String,
    ends: Vec<usize>,
    index: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

fn slice<'a>(text: &'a str, ends: &[usize], id: u32) -> &'a str {
    let id = id as usize;
    &text[id.checked_sub(1).map_or(0, |before| ends[before])..ends[id]]
}

impl StringInterner {
    pub(crate) fn find(&self, value: &str) -> Option<u32> {
        self.index.find(self.hasher.hash_one(value), |&id| self.get(id) == value).copied()
    }

    pub(crate) fn intern(&mut self, value: &str) -> u32 {
        if let Some(id) = self.find(value) {
            return id;
        }
        let Self { text, ends, index, hasher } = self;
        let id = ends.len() as u32;
        text.push_str(value);
        ends.push(text.len());
        let hash = hasher.hash_one(value);
        index.insert_unique(hash, id, |&id| hasher.hash_one(slice(text, ends, id)));
        id
    }

    pub(crate) fn get(&self, id: u32) -> &str {
        slice(&self.text, &self.ends, id)
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.text.len() + self.ends.len() * (size_of::<usize>() + INDEX_BYTES)
    }

    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
        self.index.clear();
    }
}
