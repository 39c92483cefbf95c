//! Any bytes are a process's executable, both as a file and as its memory.

#![no_main]

use std::io::Cursor;
use std::time::Duration;

use stackglass_process::fake::FakeMemory;
use stackglass_process::{
    Address, Error, FileId, Image, ImageFile, Memory, Pid, Process, ReadError, ThreadState, Tid,
};
use stackglass_walker::discover::Finder;

const BASE: Address = Address(0x40_0000);

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut memory = FakeMemory::default();
    memory.map(BASE, data.to_vec());
    for file in [Some(data), None] {
        let (process, mut finder) = (Loaded { memory: &memory, file }, Finder::default());
        let mut find = || finder.find(&process).map(|it| it.address()).map_err(|it| it.to_string());
        assert_eq!(find(), find(), "the cache changes no answer");
    }
});

struct Loaded<'a> {
    memory: &'a FakeMemory,
    /// `None` if it cannot be opened.
    file: Option<&'a [u8]>,
}

impl Memory for Loaded<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), ReadError> {
        self.memory.read(address, buffer)
    }
}

/// Methods that discovery has no use for.
macro_rules! unused {
    ($($name:ident($this:ty $(, $kind:ty)*) -> $result:ty;)*) => {
        $(fn $name(self: $this $(, _: $kind)*) -> $result {
            unreachable!()
        })*
    };
}

impl Process for Loaded<'_> {
    fn pid(&self) -> Pid {
        1
    }

    fn has_exited(&self) -> bool {
        false
    }

    fn images(&self) -> Result<Vec<Image>, Error> {
        Ok(vec![Image { base: BASE, path: "program".into(), file: FileId([0; 4]) }])
    }

    fn open_image(&self, _: &Image) -> Result<Box<dyn ImageFile>, Error> {
        Ok(Box::new(Cursor::new(self.file.ok_or(Error::Unsupported("the file"))?.to_vec())))
    }

    unused! {
        started(&Self) -> u64;
        command_line(&Self) -> Result<Vec<String>, Error>;
        open_file(&Self, &str) -> Result<Box<dyn ImageFile>, Error>;
        threads(&Self) -> Result<Vec<Tid>, Error>;
        find_thread(&mut Self, Option<u64>, u64) -> Option<Tid>;
        thread_state(&mut Self, Tid) -> ThreadState;
        thread_cpu_time(&mut Self, Tid) -> Option<Duration>;
        children(&mut Self) -> Result<Vec<Pid>, Error>;
        pause(&mut Self, &[Tid], Duration) -> Result<(), Error>;
        resume(&mut Self) -> Result<(), Error>;
    }
}
