//! A file that takes its name only once it holds something, so that an older one outlives a failure.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

pub(crate) struct Staged {
    file: File,
    hidden: Option<TempPath>,
    path: PathBuf,
    is_stream: bool,
}

impl Staged {
    /// A pipe or a device is opened as it is. A symbolic link is followed.
    pub(crate) fn create(path: &Path) -> io::Result<Self> {
        if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
            let file = File::options().write(true).open(path)?;
            return Ok(Self { file, hidden: None, path: path.to_owned(), is_stream: true });
        }
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        // The default would be a file that only its owner can read.
        let open = |path: &Path| File::options().read(true).write(true).create_new(true).open(path);
        let folder = path.parent().unwrap_or(&path);
        let (file, hidden) =
            tempfile::Builder::new().prefix(".stackglass-").make_in(folder, open)?.into_parts();
        if let Ok(older) = fs::metadata(&path) {
            // Some file systems have no permissions to keep.
            let _ = file.set_permissions(older.permissions());
        }
        Ok(Self { file, hidden: Some(hidden), path, is_stream: false })
    }

    /// Whether it can only be appended to.
    pub(crate) fn is_stream(&self) -> bool {
        self.is_stream
    }

    /// Where temporary files go: beside this one, as the system's folder for them may be memory.
    pub(crate) fn folder(&self) -> PathBuf {
        let beside = self.path.parent().filter(|_| !self.is_stream);
        beside.map_or_else(std::env::temp_dir, Path::to_owned)
    }

    /// Gives the file its name, if it does not have it yet.
    pub(crate) fn publish(&mut self) -> io::Result<()> {
        self.hidden.take().map_or(Ok(()), |hidden| Ok(hidden.persist(&self.path)?))
    }
}

impl Read for Staged {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer)
    }
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for Staged {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}
