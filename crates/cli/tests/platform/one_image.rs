//! A process for discovery to search, made of one real file and some memory.

#![cfg(target_os = "linux")]

use std::cell::RefCell;
use std::io::Cursor;
use std::time::Duration;

use stackglass_process::{
    Address, Error, FileId, Image, ImageFile, Memory, Pid, Process, ReadError, ThreadState, Tid,
};

pub(crate) struct OneImage {
    pub(crate) base: Address,
    pub(crate) file: Vec<u8>,
    pub(crate) memory: Box<dyn Memory>,
    pub(crate) reads: RefCell<Vec<Address>>,
}

impl Memory for OneImage {
    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), ReadError> {
        self.reads.borrow_mut().push(address);
        self.memory.read(address, buffer)
    }
}

#[rustfmt::skip]
impl Process for OneImage {
    fn images(&self) -> Result<Vec<Image>, Error> {
        // The name of a macOS framework's library, with no version and no extension.
        Ok(vec![Image { base: self.base, path: "Python.framework/Python".into(), file: FileId([1; 4]) }])
    }
    fn open_image(&self, _: &Image) -> Result<Box<dyn ImageFile>, Error> {
        Ok(Box::new(Cursor::new(self.file.clone())))
    }
    fn pid(&self) -> Pid { 1 }
    fn started(&self) -> u64 { 0 }
    fn has_exited(&self) -> bool { false }
    fn command_line(&self) -> Result<Vec<String>, Error> { Ok(Vec::new()) }
    fn open_file(&self, _: &str) -> Result<Box<dyn ImageFile>, Error> { Err(Error::Gone(1)) }
    fn threads(&self) -> Result<Vec<Tid>, Error> { Ok(Vec::new()) }
    fn find_thread(&mut self, _: Option<u64>, _: u64) -> Option<Tid> { None }
    fn thread_state(&mut self, _: Tid) -> ThreadState { ThreadState::Unknown }
    fn thread_cpu_time(&mut self, _: Tid) -> Option<Duration> { None }
    fn children(&mut self) -> Result<Vec<Pid>, Error> { Ok(Vec::new()) }
    fn pause(&mut self, _: &[Tid], _: Duration) -> Result<(), Error> { Ok(()) }
    fn resume(&mut self) -> Result<(), Error> { Ok(()) }
}
