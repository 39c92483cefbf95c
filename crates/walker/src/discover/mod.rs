//! Finds the running interpreter among a process's images, by their content and never by name.

mod binary;
mod blocks;
mod mapped;
mod search;

use hashbrown::HashMap;
use stackglass_model::PythonVersion;
use stackglass_process::{Error, FileId, Image, Pid, Process, ReadError};

use self::binary::{Binary, Symbols};
use self::search::Data;
use crate::layout::Build;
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
    /// Kept once a runtime has been opened with it.
    version: Option<PythonVersion>,
}

struct Known {
    interpreter: Option<Box<Interpreter>>,
    /// Since the last shedding.
    is_used: bool,
}

/// Remembers what each file holds, so that a file is parsed once however many processes map it.
#[derive(Default)]
pub struct Finder {
    files: HashMap<FileId, Known>,
}

impl Finder {
    /// The first runtime that is initialised. Other copies of libpython may be loaded beside it.
    pub fn find(&mut self, process: &dyn Process) -> Result<Runtime, FindError> {
        let mut failure = FindError::NotPython { pid: process.pid() };
        for (index, image) in process.images()?.iter().enumerate() {
            match self.interpreter(process, image, index == 0).map(|it| it.open(process, image)) {
                Some(Ok(runtime)) => return Ok(runtime),
                Some(Err(error)) if error.rank() > failure.rank() => failure = error,
                _ => {}
            }
        }
        Err(if process.has_exited() { Error::Gone(process.pid()).into() } else { failure })
    }

    /// Forgets the files that no search has met since the last call. Those with an interpreter
    /// stay, as they are few and take a megabyte to parse.
    pub fn shed(&mut self) {
        self.files
            .retain(|_, known| std::mem::take(&mut known.is_used) || known.interpreter.is_some());
    }

    fn interpreter(
        &mut self,
        process: &dyn Process,
        image: &Image,
        main: bool,
    ) -> Option<&mut Interpreter> {
        if !self.files.contains_key(&image.file) {
            let file = process.open_image(image).ok();
            let opened = file.is_some();
            let parsed = file
                .and_then(|it| Binary::parse(it, main, || process.read_u32(image.base + 4).ok()));
            let binary = parsed.or_else(|| mapped::parse(process, image.base));
            // Another process, or this one later, may let us see what this one did not.
            if binary.is_none() && !opened {
                return None;
            }
            if self.files.len() >= MAX_BINARIES {
                self.files.clear();
            }
            let binary =
                binary.filter(|binary| binary.embeds || binary.symbols != Symbols::default());
            let interpreter = binary.map(|binary| Box::new(Interpreter { binary, version: None }));
            self.files.insert(image.file, Known { interpreter, is_used: true });
        }
        let known = self.files.get_mut(&image.file)?;
        known.is_used = true;
        known.interpreter.as_deref_mut()
    }
}

impl Interpreter {
    fn open(&mut self, process: &dyn Process, image: &Image) -> Result<Runtime, FindError> {
        let (pid, Binary { platform, symbols, data, .. }) = (process.pid(), &mut self.binary);
        let unsupported = |reason: &str| FindError::Unsupported { pid, reason: reason.to_owned() };
        if symbols.pypy.is_some() {
            return Err(unsupported("it is PyPy, and stackglass reads only CPython"));
        }
        let platform =
            platform.ok_or_else(|| unsupported("only x86-64 and aarch64 builds are supported"))?;
        let data = Data { memory: process, base: image.base, segments: data };
        let at = |offset: u64| image.base + offset as usize;
        let open = |offset, version| Runtime::open(process, at(offset), Hint { platform, version });
        let failure = |error| match error {
            // Until the loader has mapped a library's data, other bytes of its file lie there.
            RuntimeError::Mismatch(_) if data.version().is_none() => {
                FindError::NotInitialised { pid }
            }
            error => FindError::new(pid, error),
        };
        match symbols.runtime.map(|offset| open(offset, self.version)) {
            None | Some(Err(RuntimeError::UnknownVersion)) => {}
            Some(result) => return result.map_err(failure),
        }

        let constant = symbols.version.and_then(|offset| process.read_u32(at(offset)).ok());
        let constant = constant.map(u32::to_be_bytes).map(|[major, minor, micro, _]| {
            PythonVersion { major, minor, micro, free_threaded: false }
        });
        let version = match constant.or_else(|| data.version()) {
            Some(version) => version,
            None if symbols.runtime.is_none() => return Err(FindError::NotPython { pid }),
            None => return Err(FindError::NotInitialised { pid }),
        };
        Build::new(platform, version).ok_or_else(|| failure(RuntimeError::Unsupported(version)))?;
        let searched = || data.runtime(|offset| open(offset, Some(version)).is_ok());
        let offset = symbols.runtime.or_else(searched).ok_or(FindError::NotInitialised { pid })?;
        let runtime = open(offset, Some(version)).map_err(failure)?;
        (symbols.runtime, self.version) = (Some(offset), Some(version));
        Ok(runtime)
    }
}
