//! Tells our recordings from CPython's, and both from other files.

use super::input::Input;
use crate::Problem;
use crate::layout::container::{HEADER_SIZE, Header, Order};
use crate::layout::extension::{OPENING_OFFSET, OPENING_SIZE, Seal, is_opening};

pub(super) enum Identity {
    /// Ours, with its seal if it has a plausible one.
    Extended(Option<Seal>),
    Cpython,
}

pub(super) fn identify(input: &mut Input) -> Result<(Header, Identity), Problem> {
    let mut start = [0; HEADER_SIZE];
    let length = input.size().min(HEADER_SIZE as u64) as usize;
    input.fill(0, &mut start[..length])?;
    let order = Order::of(&start).ok_or_else(|| describe(&start[..length]))?;
    if input.size() < OPENING_OFFSET + OPENING_SIZE as u64 {
        return Err(Problem::NO_SAMPLES_LEFT);
    }
    let header = Header::decode(order, &start)?;

    let seal = input.array_from_end(Seal::FROM_END)?.as_ref().and_then(Seal::decode);
    let seal_offset = input.size().saturating_sub(Seal::FROM_END);
    let plausible = seal.filter(|seal| {
        [HEADER_SIZE as u64, seal.opening, seal.last_chunk, seal.chunks_end, seal_offset]
            .is_sorted()
    });
    let mut opens = |offset| input.array(offset)?.as_ref().map_or(Ok(false), is_opening);
    if opens(OPENING_OFFSET)? {
        let seal = plausible.filter(|seal| seal.opening == OPENING_OFFSET);
        return Ok((header, Identity::Extended(seal)));
    }
    match (seal, plausible) {
        (_, Some(seal)) if opens(seal.opening)? => Ok((header, Identity::Extended(Some(seal)))),
        (Some(_), _) => Err(Problem::Damaged("the start of its chunks is lost")),
        _ if header.strings_offset == 0 => Err(Problem::NO_SAMPLES_LEFT),
        _ => Ok((header, Identity::Cpython)),
    }
}

/// Names what a file is, by its first bytes.
fn describe(start: &[u8]) -> Problem {
    // The sample may end inside a character.
    let is_utf8 = str::from_utf8(start).map_or_else(|error| error.error_len().is_none(), |_| true);
    let is_text = is_utf8 && start.iter().all(|byte| *byte >= b' ' || byte.is_ascii_whitespace());
    match start {
        [] => Problem::Empty,
        _ if start.iter().all(|&byte| byte == 0) => Problem::BlankHeader,
        _ if b"HCAT".starts_with(start) => Problem::NO_SAMPLES_LEFT,
        [0x1f, 0x8b, ..] => Problem::Foreign("a gzip file, such as a pprof export"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Problem::Foreign("a zstd file"),
        [0x7f, b'E', b'L', b'F', ..] => Problem::Foreign("a program or a core file"),
        [b'<', ..] if is_text => Problem::Foreign("an HTML or SVG page"),
        [b'{' | b'[', ..] if is_text => Problem::Foreign("JSON"),
        _ if is_text => Problem::Foreign("text"),
        _ => Problem::Foreign("data of an unknown kind"),
    }
}
