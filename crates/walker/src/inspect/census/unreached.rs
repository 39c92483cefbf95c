//! Finds the objects that the collector tracks and that no path has led to. C code holds them, or they
//! are garbage, or they were made during the census.

use stackglass_process::Address;

use super::Walk;
use super::classes::LINKS;
use super::marks::Marks;
use super::paths::{PathId, Step};
use crate::inspect::follow::generation_heads;

/// In `ob_gc_bits`.
const TRACKED: u8 = 1;
/// Under `-X dev` a block begins with its size and this word.
const DEBUG_GUARD: u64 = u64::from_le_bytes(*b"o\xfd\xfd\xfd\xfd\xfd\xfd\xfd");

impl Walk<'_> {
    pub(super) fn count_unreached(&mut self, runtime: Address, interpreters: &[Address]) {
        let reader = self.reader;
        let unreached = match reader.layout.object_gc_bits {
            Some(field) => self.in_pages(field),
            None => self.in_lists(runtime, interpreters),
        };
        // Paths begin at those that no other refers to. What is left then hangs from a cycle.
        let mut held = Marks::default();
        for object in unreached.without(&Marks::default()) {
            let Some(class) = reader.class_of(object) else { continue };
            reader.contents((object, &class), Step::Item, usize::MAX, &mut |it| {
                if unreached.contains(it.address) {
                    held.insert(it.address);
                }
            });
        }
        for object in unreached.without(&held) {
            let Some(class) = reader.class_of(object) else { continue };
            let name = format!("<no path: {}>", reader.names.borrow().class_name(class.id));
            let path = self.paths.extend(PathId::ROOT, reader.step(&name), None);
            self.reach(path, object);
        }
        self.drain();
        let cycles = self.paths.extend(PathId::ROOT, reader.step("<no path: cycles>"), None);
        held.without(&Marks::default()).for_each(|object| self.reach(cycles, object));
        self.drain();
    }

    /// Walking the lists from end to end would read the whole heap again, in no order of address, and
    /// one freed node would lose the rest. Each counted object has named its successor instead, so only
    /// the runs between counted objects are left to walk:
    ///
    /// ```text
    /// head -> counted -> counted -> [ ? -> ? -> ? ] -> counted -> [ ? ] -> head
    /// ```
    ///
    /// A run ends at any node that has been met, so a list that changes cannot make a loop.
    fn in_lists(&mut self, runtime: Address, interpreters: &[Address]) -> Marks {
        let (reader, heap) = (self.reader, &self.reader.heap);
        let heads = interpreters.iter().filter_map(|&it| generation_heads(heap, runtime, it));
        let firsts: Vec<_> = heads.flatten().filter_map(|head| heap.link(head, 0)).collect();
        let firsts = firsts.into_iter().map(|node| node + LINKS);
        let (mut unreached, mut broken) = (Marks::default(), 0);
        for mut object in firsts.chain(self.successors.without(&self.seen)) {
            while !self.seen.contains(object) && !unreached.contains(object) {
                let node = object + LINKS.wrapping_neg();
                let Some(next) = heap.link(node, 0) else { break };
                if !reader.class_of(object).is_some_and(|class| class.is_collected) {
                    // A head is no object, but it is a sound link. Some are not aligned as objects are.
                    let is_head = |node: Address| {
                        heap.link(node, 0).and_then(|next| heap.link(next, 8)) == Some(node)
                    };
                    broken += u64::from(!is_head(node) && !is_head(node + 8));
                    break;
                }
                if !unreached.insert(object) {
                    break;
                }
                object = next + LINKS;
            }
        }
        self.changed += broken;
        unreached
    }

    /// A free-threaded build has no lists. Its collector, too, goes through the allocator's pages.
    fn in_pages(&self, gc_bits: usize) -> Marks {
        let (reader, mut unreached) = (self.reader, Marks::default());
        let blocks = reader.pages(&self.seen).flat_map(|page| page.collected());
        let blocks = blocks.filter(|&(_, object)| !self.seen.contains(object));
        for (block, object) in blocks.take_while(|_| !reader.sweep.is_spent()) {
            let is_guarded = reader.heap.word(block, 8) == Some(DEBUG_GUARD);
            let object = object + if is_guarded { 16 } else { 0 };
            if !self.seen.contains(object)
                && reader.heap.byte(object, gc_bits).is_some_and(|bits| bits & TRACKED != 0)
                && reader.class_of(object).is_some_and(|class| class.is_collected)
            {
                unreached.insert(object);
            }
        }
        unreached
    }
}
