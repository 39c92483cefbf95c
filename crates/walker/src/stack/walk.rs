//! Follows a copy from the innermost frame to the outermost. It judges no link and changes nothing.

use hashbrown::HashSet;
use stackglass_model::MAX_DEPTH;
use stackglass_process::Address;

use super::copy::StackCopy;
use super::frame::{Frame, Kind};
use crate::layout::Layout;

/// How far below the top of the unchanged frames a walk looks to join them. One that passes them
/// all goes on to the root, so this bounds only the work for each frame.
const JOIN_WINDOW: usize = 8;

/// An interpreter is never entered this often with no frame in between.
const MAX_SHIMS: usize = 8;

/// Where a walk that did not fail ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    Root,
    /// Its last frame is the unchanged one at this index, so those below are as they were.
    Joined(usize),
    /// The stack goes on past [`MAX_DEPTH`].
    TooDeep,
}

/// Why a walk got no further than its last frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Break {
    /// That frame points at what is not mapped, or is no frame.
    NotAFrame,
    /// It is a generator that has yielded or ended, and so has forgotten its caller.
    Unlinked,
    /// It has no caller, yet is not where a thread's first frame lies.
    FalseRoot,
    /// It has been passed before.
    Cycle,
}

/// The frames that a walk has passed, in a build that recycles them.
///
/// Before 3.11, the frame that returns first is kept for the function's next call, and the others
/// come off a free list in their old order. So in recursion most frames keep their caller, and look
/// unchanged, while their depth changes:
///
/// ```text
/// one round      main > a > b > c > d
/// the next       main > d > a > b > c
/// and the last   main > b > c > d > a
/// ```
///
/// A walk of the last that joins the first at `c` gives `main > a > b > c > d > a`, which is deeper
/// than the program ever was. Only the second `a` shows it. Without this, 6 of 100,000 stacks of such
/// a program are too deep.
#[derive(Default)]
struct Recycled(HashSet<Address>);

impl Recycled {
    /// False if the frame has been passed before.
    fn pass(&mut self, layout: &Layout, frame: &Frame) -> bool {
        layout.since(11) || self.0.insert(frame.address)
    }

    fn has_passed_any(&self, frames: &[Frame]) -> bool {
        !self.0.is_empty() && frames.iter().any(|frame| self.0.contains(&frame.address))
    }
}

/// Adds the frame at `start` and its callers to `frames`, innermost first.
///
/// `unchanged` is the part of the last tick's stack that still stands, outermost first. `climbed`
/// holds frames that are known to lie end to end on the data stack, lowest first.
pub(super) fn walk(
    copy: &mut StackCopy<'_, '_>,
    start: Address,
    (unchanged, climbed): (&[Frame], &[Address]),
    frames: &mut Vec<Frame>,
) -> Result<End, Break> {
    // Code objects can wait and frames cannot, so all the frames are fetched first.
    let first = frames.len();
    let end = follow_links(copy, start, (unchanged, climbed), frames);
    for index in first..frames.len() {
        let frame = &mut frames[index];
        copy.resolve(frame);
        // Before 3.11 one that has ended has no owner, and its link is that of a list of free frames.
        let is_unlinked = frame.key.previous.is_null() || frame.owner.is_null();
        if frame.kind == Kind::Generator && !frame.live && is_unlinked {
            frames.truncate(index + 1);
            return Err(Break::Unlinked);
        }
    }
    match (end?, frames.last()) {
        (End::Root, Some(last)) if !can_be_outermost(copy, last) => Err(Break::FalseRoot),
        (end, _) => Ok(end),
    }
}

fn follow_links(
    copy: &mut StackCopy<'_, '_>,
    mut next: Address,
    (mut unchanged, climbed): (&[Frame], &[Address]),
    frames: &mut Vec<Frame>,
) -> Result<End, Break> {
    let (mut landmark, mut recycled) = (Address::NULL, Recycled::default());
    loop {
        let Some(mut frame) = caller_at(copy, next, frames.last_mut(), climbed)? else {
            return Ok(End::Root);
        };
        if frames.len() == MAX_DEPTH {
            return Ok(End::TooDeep);
        }
        // Brent's test: a cycle comes back to a landmark that moves on ever more seldom.
        if frame.address == landmark || !recycled.pass(copy.layout, &frame) {
            return Err(Break::Cycle);
        }
        if (frames.len() + 1).is_power_of_two() {
            landmark = frame.address;
        }
        let mut window = unchanged.iter().enumerate().rev().take(JOIN_WINDOW);
        if let Some((index, old)) =
            window.find(|(_, old)| old.address == frame.address && old.key == frame.key)
        {
            if !recycled.has_passed_any(&unchanged[..index]) {
                (frame.entry, frame.shim) = (old.entry, old.shim);
                frames.push(frame);
                return Ok(End::Joined(index));
            }
            unchanged = &[];
        }
        next = frame.key.previous;
        frames.push(frame);
    }
}

/// The frame at `address` or below its shims, which are noted in `callee`. `None` at the root.
fn caller_at(
    copy: &mut StackCopy<'_, '_>,
    mut address: Address,
    callee: Option<&mut Frame>,
    climbed: &[Address],
) -> Result<Option<Frame>, Break> {
    let mut shim = Address::NULL;
    let mut found = None;
    for _ in 0..MAX_SHIMS {
        found = copy.header_at(address);
        let Some(frame) = found.take_if(|frame| frame.kind == Kind::Shim) else { break };
        if shim.is_null() {
            shim = address;
        }
        address = frame.key.previous;
    }
    if let Some(callee) = callee.filter(|callee| copy.layout.since(12) && !callee.relinked) {
        // The C stack is soon reused. Unless a frame on the heap is in the way, the data stack knows
        // better. Trusting the shim invents calls in up to 0.7% of samples.
        let below = climbed.binary_search(&callee.address).ok().and_then(|at| at.checked_sub(1));
        if let Some(below) = below.map(|index| climbed[index]).filter(|&below| below != address)
            && found.as_ref().is_none_or(|frame| frame.kind == Kind::Function)
        {
            (shim, callee.relinked) = (callee.key.previous, true);
            (address, found) = (below, copy.header_at(below));
        }
        (callee.entry, callee.shim) = (!shim.is_null(), shim);
    }
    if found.is_none() && !address.is_null() { Err(Break::NotAFrame) } else { Ok(found) }
}

/// A thread's first frame is a function's and, from 3.11, opens the first chunk of its data stack.
fn can_be_outermost(copy: &mut StackCopy<'_, '_>, last: &Frame) -> bool {
    // Any other compiled frame without a caller has returned.
    if last.kind == Kind::Compiled {
        return last.code.as_ref().is_some_and(|code| code.is_module());
    }
    let data = copy.layout.chunk_data.filter(|_| !copy.chunk.is_empty());
    let chunk = data.map(|data| Address(last.address.0.wrapping_sub(data as u64 + 8)));
    last.kind == Kind::Function
        && last.live
        && chunk.is_none_or(|chunk| copy.previous_chunk(chunk) == Some(Address::NULL))
}
