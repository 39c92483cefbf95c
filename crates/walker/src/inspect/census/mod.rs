//! Counts every object of a process by its type and by the path that leads to it.
//!
//! The collector's lists alone would not do: they lack strings, numbers, arrays, and the tuples and
//! dictionaries that hold only those. So the census follows references, breadth first, and charges each
//! object to the first path that reaches it, which is a shortest one. It does so three times:
//!
//! 1. From the globals of modules, whose names last.
//! 2. From the variables of running frames, and the classes of what has been found.
//! 3. From what the collector tracks and neither has reached ([`unreached`]).
//!
//! Nothing is kept of an object but one bit ([`marks`]), and one word while it waits to be read. Those
//! that wait are sorted by address, so each level is one pass over the target's memory, however the
//! objects are linked ([`sweep`]).
//!
//! The target may run meanwhile. An object is believed only if it has references and a sound type. One
//! that is not, or whose items have moved, is read again, and then counted as changed.

mod allocators;
mod classes;
mod contents;
mod marks;
mod native;
mod paths;
mod roots;
mod scopes;
mod sweep;
mod unreached;

use std::cell::RefCell;
use std::hint::black_box;

use hashbrown::HashMap;
use stackglass_process::{Address, LOWEST_POINTER, Memory};
use stackglass_runtime::census::{Allocator, Amount, Census, Progress, Tally};

use self::classes::{Class, LINKS, Reader};
use self::contents::{Reference, Size};
use self::marks::Marks;
use self::paths::{PATH_BITS, PathId, Paths, Step, TypeId};
use self::roots::Root;
pub(super) use self::sweep::Sweep;
use super::Inspector;
use super::heap::Heap;
use super::pages::Pages;
use super::types::Kind;
use crate::Walker;
use crate::layout::tables::heap::Offsets;

/// An object is aligned to 8 bytes, and lies below this.
const ADDRESS_END: u64 = 1 << (64 - PATH_BITS + 3);
/// When so many more objects wait, those that refer to nothing are counted at once. They take 64 MiB.
const THIN_EVERY: usize = 1 << 23;
/// How many of them are looked at first. Enough to tell a quarter from a half.
const SAMPLE: usize = 256;
/// 512 MiB, for 67 million containers that are equally far from the roots.
const MAX_WAITING: usize = 1 << 26;
/// Further pairs of a path and a type lose their path.
const MAX_TALLIES: usize = 1 << 20;
/// Objects are marked so many at a time. A large container may be in no order of address, and the
/// collector's lists take on its order, so each mark can be a miss of the cache. In a loop that does
/// nothing else the misses overlap, and this is more of them than a processor can wait for at once.
const BATCH: usize = 64;
/// How often an object that changes is read.
const ATTEMPTS: usize = 5;
/// An object and its table may be in copies of different ages, one of them from when its memory was
/// something else. A size from that could outweigh all that is true, so one above this is believed only
/// from copies made for it. Those cost little beside an object of this size.
const MAX_SIZE_IN_OLD_COPIES: usize = 1 << 20;
/// How many of the objects that could not be read are named under `-v`.
const MAX_LOGGED: u64 = 20;
/// A few milliseconds of work.
const PROGRESS_EVERY: u64 = 1 << 14;

/// An address above a path, so that sorting puts them in order of address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Waiting(u64);

impl Waiting {
    fn new(path: PathId, object: Address) -> Self {
        Self(object.0 >> 3 << PATH_BITS | u64::from(path.0))
    }

    fn parts(self) -> (PathId, Address) {
        (PathId(self.0 as u32 % (1 << PATH_BITS)), Address(self.0 >> PATH_BITS << 3))
    }
}

struct Walk<'a> {
    reader: &'a Reader<'a>,
    paths: Paths,
    /// The objects that have been counted, or that wait.
    seen: Marks,
    /// The objects that follow counted ones on the collector's lists.
    successors: Marks,
    /// Successors that are yet to be marked.
    unmarked: Vec<Address>,
    /// References of the object that is being read, which are yet to be followed.
    found: Vec<Reference>,
    waiting: Vec<Waiting>,
    /// How many at the start of `waiting` have been thinned.
    thinned: usize,
    tallies: HashMap<(PathId, TypeId), Amount>,
    total: Amount,
    pooled: u64,
    changed: u64,
    is_cut: bool,
    progress: Progress<'a>,
}

impl Inspector {
    /// `None` if no module can be found.
    pub fn census(
        &self,
        memory: &dyn Memory,
        walker: &Walker,
        progress: Progress<'_>,
    ) -> Option<Census> {
        let (runtime, sweep, types) =
            (&self.objects.runtime, Sweep::new(memory), RefCell::default());
        let (layout, shared) = (self.objects.layout.as_ref()?, &*runtime.layout);
        let heap = Heap { memory: Pages::sweeping(&sweep), layout, shared, types: &types };
        let reader = Reader::new(heap, &sweep, Offsets::of(shared.build, None)?);
        let interpreters = reader.interpreters(runtime.address());
        // Frames are read first, while they are still those that the walker saw.
        let locals = reader.locals(walker);
        let modules: Vec<_> = interpreters.iter().flat_map(|&it| reader.modules(it)).collect();
        modules.first()?;

        let mut walk = Walk::new(&reader, progress);
        walk.count_from(&modules);
        walk.count_from(&locals);
        walk.count_from(&reader.classes_in_use());
        walk.count_unreached(runtime.address(), &interpreters);
        Some(walk.finish())
    }
}

impl<'a> Walk<'a> {
    fn new(reader: &'a Reader<'a>, progress: Progress<'a>) -> Self {
        let (seen, successors, unmarked, found, waiting, thinned) = Default::default();
        let (tallies, total, pooled, changed, is_cut) = Default::default();
        let paths = Paths::new();
        Self {
            reader,
            paths,
            seen,
            successors,
            unmarked,
            found,
            waiting,
            thinned,
            tallies,
            total,
            pooled,
            changed,
            is_cut,
            progress,
        }
    }

    /// Where two roots are equally near to an object, the earlier has it.
    fn count_from(&mut self, roots: &[Root]) {
        let mut level = Vec::new();
        for &(name, step, object) in roots {
            let start = self.paths.extend(PathId::ROOT, name, None);
            // A variable of a running frame is soon freed, which is no loss to a census.
            if self.reader.class_of(object).is_some() && self.seen.insert(object) {
                level.push((self.paths.extend(start, step, None), object));
            }
        }
        level.into_iter().for_each(|(path, object)| self.visit(path, object));
        self.drain();
    }

    /// Reads level after level, until nothing waits.
    fn drain(&mut self) {
        let mut level = Vec::new();
        while !self.waiting.is_empty() {
            level.clear();
            std::mem::swap(&mut level, &mut self.waiting);
            self.thinned = 0;
            level.sort_unstable();
            level.iter().map(|it| it.parts()).for_each(|(path, object)| self.visit(path, object));
        }
        self.mark_successors();
    }

    fn mark_successors(&mut self) {
        self.unmarked.drain(..).for_each(|object| _ = self.successors.insert(object));
    }

    #[inline]
    fn note(&mut self, holder: (PathId, TypeId), reference: Reference) {
        self.found.push(reference);
        if self.found.len() == BATCH {
            // This only brings their marks into the cache.
            black_box(self.found.iter().filter(|it| self.seen.contains(it.address)).count());
            self.follow_found(holder);
        }
    }

    #[inline]
    fn follow_found(&mut self, holder: (PathId, TypeId)) {
        // Following may thin those that wait, and so visit other objects.
        let mut found = std::mem::take(&mut self.found);
        found.drain(..).for_each(|reference| self.follow(holder, reference));
        self.found = found;
    }

    #[inline]
    fn follow(&mut self, (path, owner): (PathId, TypeId), reference: Reference) {
        let Reference { step, address, is_guess } = reference;
        let is_pointer = (LOWEST_POINTER..ADDRESS_END).contains(&address.0) && address.0 % 8 == 0;
        let is_false =
            || is_guess && (self.seen.contains(address) || !self.reader.is_surely_object(address));
        if is_pointer && !is_false() && self.seen.insert(address) {
            let path = self.paths.extend(path, step, Some(owner));
            self.wait(path, address);
        }
    }

    fn reach(&mut self, path: PathId, object: Address) {
        if object.0 < ADDRESS_END && self.seen.insert(object) {
            self.wait(path, object);
        }
    }

    #[inline]
    fn wait(&mut self, path: PathId, object: Address) {
        if self.waiting.len() == MAX_WAITING {
            self.is_cut = true;
            return;
        }
        self.waiting.push(Waiting::new(path, object));
        if self.waiting.len() - self.thinned == THIN_EVERY {
            self.thin();
        }
    }

    /// Counts the strings and numbers that wait. They lead nowhere, so their turn does not matter.
    #[cold]
    fn thin(&mut self) {
        let reader = self.reader;
        let is_leaf = |it: &Waiting| reader.class_of(it.parts().1).is_some_and(|it| it.is_leaf());
        // The containers among them are read twice, which is worth it only if it makes room.
        let sample = self.waiting[self.thinned..].iter().step_by(THIN_EVERY / SAMPLE + 1);
        if sample.filter(|it| is_leaf(it)).count() < SAMPLE / 4 {
            self.thinned = self.waiting.len();
            return;
        }
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting[self.thinned..].sort_unstable();
        for leaf in waiting.extract_if(self.thinned.., |it| is_leaf(it)) {
            let (path, object) = leaf.parts();
            self.visit(path, object);
        }
        // One that has been replaced by a container meanwhile has added its items.
        waiting.append(&mut self.waiting);
        (self.thinned, self.waiting) = (waiting.len(), waiting);
    }

    fn visit(&mut self, path: PathId, object: Address) {
        let (reader, step) = (self.reader, self.paths.last_step(path));
        let (mut last, mut most) = (None, MAX_SIZE_IN_OLD_COPIES);
        for attempt in 1..=ATTEMPTS {
            let Some(class) = reader.class_of(object) else {
                // The copy of its page may be older than the object. If not, it has been freed.
                if attempt > 1 {
                    break;
                }
                reader.sweep.forget(object);
                continue;
            };
            last = Some(class.id);
            let id = match step {
                Step::Namespace { counted_as, .. } if class.base.kind == Kind::Dict => counted_as,
                _ => class.id,
            };
            let note = &mut |reference| self.note((path, id), reference);
            let size = reader.contents((object, &class), step, most, note);
            self.follow_found((path, id));
            if let Some(size) = size {
                return self.count((path, id), object, &class, size);
            }
            reader.sweep.forget_all();
            most = usize::MAX;
        }
        if !reader.sweep.is_spent() {
            self.changed += 1;
            if self.changed <= MAX_LOGGED {
                let names = reader.names.borrow();
                let kind = last.map_or("no object", |it| names.class_name(it));
                log::debug!(
                    "cannot count {kind} at {object:?}, under {}",
                    self.paths.text(path, &names)
                );
            }
        }
    }

    #[inline]
    fn count(&mut self, (path, id): (PathId, TypeId), object: Address, class: &Class, size: Size) {
        self.add(path, id, size.bytes);
        if let Some(namespace) = class.namespace.filter(|_| size.attributes > 0) {
            self.add(path, namespace, size.attributes);
        }
        self.pooled += size.pooled as u64;
        let heap = &self.reader.heap;
        if class.is_collected
            && !heap.shared.free_threaded()
            && !self.reader.is_static_type(object, class)
            && let Some(next) = heap.link(object, LINKS.wrapping_neg())
        {
            self.unmarked.push(next + LINKS);
            if self.unmarked.len() == BATCH {
                self.mark_successors();
            }
        }
    }

    #[inline]
    fn add(&mut self, path: PathId, id: TypeId, bytes: usize) {
        let has_room = self.tallies.len() < MAX_TALLIES || self.tallies.contains_key(&(path, id));
        let amount = Amount { objects: 1, bytes: bytes as u64 };
        *self.tallies.entry((if has_room { path } else { PathId::ELSEWHERE }, id)).or_default() +=
            amount;
        self.total += amount;
        if self.total.objects.is_multiple_of(PROGRESS_EVERY)
            && (self.progress)(self.total).is_break()
        {
            self.reader.sweep.stop();
        }
    }

    fn finish(self) -> Census {
        let books = self.reader.books(&self.seen);
        let names = self.reader.names.take();
        let tally = |((path, class), amount): ((PathId, TypeId), Amount)| Tally {
            path: path.0,
            class: class.0,
            amount,
        };
        Census {
            paths: self.paths.spell(&names),
            types: names.into_types(),
            tallies: self.tallies.into_iter().map(tally).collect(),
            allocator: books.map(|books| Allocator {
                overhead: books.used.saturating_sub(self.pooled),
                free: books.free,
            }),
            changed: self.changed,
            is_cut: self.is_cut
                || self.seen.is_full
                || self.successors.is_full
                || self.reader.sweep.is_spent(),
        }
    }
}
