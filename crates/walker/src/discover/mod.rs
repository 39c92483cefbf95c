//! Finds the running interpreter among a process's images, by their content and never by name.

mod binary;
mod blocks;
mod mapped;
mod version;

use hashbrown::HashMap;
use stackglass_model::PythonVersion;
use stackglass_process::{Error, FileId, Image, Pid, Process, ReadError};

use self::binary::{Binary, Symbols};
use crate::{Hint, Runtime, RuntimeError};

/// The cache starts afresh when it holds this many files.
const MAX_BINARIES: usize = 8192;
/// Real files have about a dozen.
const MAX_SEGMENTS: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum FindError {
    /// It may yet load an interpreter.
    #[error("process {pid} is not a Python process: no CPython interpreter is loaded in it")]
    NotPython { pid: Pid },
    #[error(
        "the Python interpreter in process {pid} is not initialised: \
         it has yet to start or has already shut down, so try again while it runs"
    )]
    NotInitialised { pid: Pid },
    #[error("cannot read the Python interpreter in process {pid}: {reason}")]
    Unsupported { pid: Pid, reason: String },
    #[error(transparent)]
    Process(#[from] Error),
}

impl FindError {
    fn new(pid: Pid, error: RuntimeError) -> Self {
        match error {
            // A library that is still being loaded has gaps.
            RuntimeError::NotInitialised | RuntimeError::Read(ReadError::Unmapped) => {
                Self::NotInitialised { pid }
            }
            RuntimeError::Read(ReadError::Gone) => Error::Gone(pid).into(),
            RuntimeError::Read(ReadError::Denied) => {
                let obstacle = "its privileges changed after it was opened; run as root".to_owned();
                Error::NotPermitted { pid, obstacle }.into()
            }
            error => Self::Unsupported { pid, reason: error.to_string() },
        }
    }

    /// Of the failures in several images, the one that ranks highest is reported.
    fn rank(&self) -> u8 {
        match self {
            Self::NotPython { .. } => 0,
            Self::NotInitialised { .. } => 1,
            Self::Unsupported { .. } => 2,
            Self::Process(_) => 3,
        }
    }
}

struct Interpreter {
    binary: Binary,
    /// Kept once it has been read from some process.
    version: Option<PythonVersion>,
}

/// Remembers what each file holds, so that a file is parsed once however many processes map it.
#[derive(Default)]
pub struct Finder {
    files: HashMap<FileId, Option<Interpreter>>,
}

impl Finder {
    /// The first runtime that is initialised. Other copies of libpython may be loaded beside it.
    pub fn find(&mut self, process: &dyn Process) -> Result<Runtime, FindError> {
        let mut failure = FindError::NotPython { pid: process.pid() };
        for image in process.images()? {
            match self.interpreter(process, &image).map(|found| found.open(process, &image)) {
                Some(Ok(runtime)) => return Ok(runtime),
                Some(Err(error)) if error.rank() > failure.rank() => failure = error,
                _ => {}
            }
        }
        Err(if process.has_exited() { Error::Gone(process.pid()).into() } else { failure })
    }

    fn interpreter(&mut self, process: &dyn Process, image: &Image) -> Option<&mut Interpreter> {
        if !self.files.contains_key(&image.file) {
            let file = process.open_image(image).ok();
            let opened = file.is_some();
            let parsed =
                file.and_then(|it| Binary::parse(it, || process.read_u32(image.base + 4).ok()));
            let binary = parsed.or_else(|| mapped::parse(process, image.base));
            // Another process, or this one later, may let us see what this one did not.
            if binary.is_none() && !opened {
                return None;
            }
            if self.files.len() >= MAX_BINARIES {
                self.files.clear();
            }
            let binary = binary.filter(|binary| binary.symbols != Symbols::default());
            self.files
                .insert(image.file, binary.map(|binary| Interpreter { binary, version: None }));
        }
        self.files.get_mut(&image.file)?.as_mut()
    }
}

impl Interpreter {
    fn open(&mut self, process: &dyn Process, image: &Image) -> Result<Runtime, FindError> {
        let (pid, Binary { platform, symbols, data }) = (process.pid(), &self.binary);
        let unsupported = |reason: &str| FindError::Unsupported { pid, reason: reason.to_owned() };
        if symbols.pypy.is_some() {
            return Err(unsupported("it is PyPy, and stackglass reads only CPython"));
        }
        let platform =
            platform.ok_or_else(|| unsupported("only x86-64 and aarch64 builds are supported"))?;
        let at = |offset: u64| image.base + offset as usize;
        let open = |version| match symbols.runtime {
            Some(runtime) => Runtime::open(process, at(runtime), Hint { platform, version }),
            None => Err(RuntimeError::UnknownVersion),
        };

        let mut result = open(self.version);
        if self.version.is_none() && matches!(result, Err(RuntimeError::UnknownVersion)) {
            self.version = match symbols.version {
                Some(constant) => version::from_constant(process, at(constant)),
                None => version::from_banner(process, image.base, data),
            };
            result = open(self.version);
        }
        result.map_err(|error| match (error, self.version) {
            // `_PyRuntime` came in 3.7.
            (RuntimeError::UnknownVersion, Some(old)) if (old.major, old.minor) < (3, 7) => {
                FindError::new(pid, RuntimeError::Unsupported(old))
            }
            (RuntimeError::UnknownVersion, Some(_)) => {
                unsupported("its symbol _PyRuntime has been stripped; use a build that keeps it")
            }
            (RuntimeError::UnknownVersion, None) if symbols.runtime.is_none() => {
                FindError::NotPython { pid }
            }
            (RuntimeError::UnknownVersion, None) => FindError::NotInitialised { pid },
            (error, _) => FindError::new(pid, error),
        })
    }
}
