//! Any bytes as a perf map, and as the kernel's list of symbols. A map that is read while it grows
//! must come to name the same code as one that is read whole.

#![no_main]

use std::io::Cursor;

use stackglass_native::{KernelSymbols, PerfMap};

libfuzzer_sys::fuzz_target!(|text: &[u8]| {
    let (mut whole, mut growing) = (PerfMap::default(), PerfMap::default());
    whole.catch_up(&mut Cursor::new(text));
    for end in [text.len() / 3, text.len() / 2, text.len()] {
        growing.catch_up(&mut Cursor::new(&text[..end]));
    }
    assert_eq!(whole.bytes(), growing.bytes());
    assert!(whole.bytes() <= PerfMap::MAX_BYTES);

    let kernel = KernelSymbols::parse(text);
    let words = text.split(u8::is_ascii_whitespace).filter_map(|word| str::from_utf8(word).ok());
    for address in words.filter_map(|word| u64::from_str_radix(word, 16).ok()) {
        assert_eq!(whole.find(address), growing.find(address));
        assert!(kernel.find(address).is_none_or(|name| name.len() < text.len()));
    }
});
