//! Any text, as a `/proc/PID/maps` file, gives only images that stand on one of its lines.

#![no_main]

use std::os::unix::ffi::OsStrExt;

libfuzzer_sys::fuzz_target!(|maps: &[u8]| {
    let mut lines = maps.split(|&byte| byte == b'\n');
    for (base, path) in stackglass_process_linux::parse_maps(maps) {
        let path = path.as_os_str().as_bytes();
        let is_its_line = |line: &[u8]| {
            let start = line.split(|&byte| byte == b'-' || byte == b' ').next().unwrap_or_default();
            let start = u64::from_str_radix(&String::from_utf8_lossy(start), 16);
            let named = line.strip_suffix(b" (deleted)").is_some_and(|line| line.ends_with(path));
            start == Ok(base.0) && (named || line.ends_with(path))
        };
        assert!(lines.any(is_its_line), "{base:?} is on no line, or is out of order");
    }
});
