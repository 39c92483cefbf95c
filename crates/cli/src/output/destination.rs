//! Where an output goes: its name, the check before sampling, and atomic replacement.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf, is_separator};

use anyhow::{Context, Result, bail};
use stackglass_model::Facts;
use tempfile::NamedTempFile;

use super::Origin;
use super::format::Format;
use crate::messages::{UsageError, say};

const BUFFER_BYTES: usize = 1 << 16;

pub(super) struct Destination {
    place: Place,
    format: Format,
    /// The pid of a default name, when it is not the target's.
    pid: Option<String>,
}

enum Place {
    Stdout,
    Path(PathBuf),
    /// The default name, in this folder.
    Within(PathBuf),
}

impl Destination {
    /// Fails now if the output could not be written later.
    pub(super) fn open(given: Option<&Path>, format: Format, origin: Origin<'_>) -> Result<Self> {
        let pid = match origin {
            Origin::Live => None,
            Origin::Process { pid, nth: ..=1 } => Some(pid.to_string()),
            Origin::Process { pid, nth } => Some(format!("{pid}_{nth}")),
            Origin::Replay(_) => Some(std::process::id().to_string()),
        };
        let suffix = pid.as_deref().filter(|_| matches!(origin, Origin::Process { .. }));
        let place = match (given, suffix) {
            (None, _) if format.is_text() => Place::Stdout,
            (None, _) => Place::Within(PathBuf::new()),
            (Some(path), _) if path == Path::new("-") => Place::Stdout,
            (Some(path), _) if holds_output(path, format) => Place::Within(path.to_owned()),
            (Some(path), Some(pid)) => Place::Path(with_pid(path, pid)),
            (Some(path), _) => Place::Path(path.to_owned()),
        };
        match &place {
            Place::Stdout => refuse_bytes_on_terminal(format)?,
            Place::Within(folder) => check_folder(folder)?,
            Place::Path(path) => {
                refuse_overwriting_input(path, origin)?;
                check_path(path, format)
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
        Ok(Self { place, format, pid })
    }

    /// `None` stands for stdout.
    pub(super) fn path(&self, facts: &Facts) -> Option<PathBuf> {
        let target = || facts.pid.unwrap_or_else(std::process::id).to_string();
        let pid = &self.pid.clone().unwrap_or_else(target);
        match &self.place {
            Place::Stdout => None,
            Place::Path(path) => Some(path.clone()),
            Place::Within(folder) => Some(folder.join(self.format.default_name(pid))),
        }
    }

    pub(super) fn write(
        &self,
        facts: &Facts,
        write: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        match self.path(facts) {
            Some(path) => replace(&path, write),
            None => buffered(io::stdout().lock(), write).context("cannot write to stdout"),
        }
    }

    /// Says where a finished output is.
    pub(super) fn announce(&self, facts: &Facts) {
        if let Some(path) = self.path(facts) {
            say(format_args!("wrote the {} to {}", self.format.noun(), path.display()));
        }
    }
}

/// Writes a file whole or not at all: after a failure, what was at the path is still there.
pub(super) fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let attempt = || {
        let old = fs::metadata(path).ok();
        // A device or a pipe is written to, never replaced.
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return buffered(File::create(path)?, write);
        }
        let path = follow_links(path);
        let draft = draft_in(folder_of(&path))?;
        if let Some(old) = old {
            draft.as_file().set_permissions(old.permissions())?;
        }
        buffered(draft.as_file(), write)?;
        draft.as_file().sync_data()?;
        draft.persist(&path).map_err(|failure| failure.error)?;
        Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

fn buffered(to: impl Write, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, to);
    write(&mut out)?;
    Ok(out.flush()?)
}

/// A temporary file with the permissions of an ordinary new one.
fn draft_in(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(".stackglass-").make_in(folder, |path| File::create_new(path))
}

fn follow_links(path: &Path) -> PathBuf {
    let dangling = || fs::read_link(path).map(|target| folder_of(path).join(target));
    fs::canonicalize(path).or_else(|_| dangling()).unwrap_or_else(|_| path.to_owned())
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Whether `-o` names a folder to put the default name in. An earlier heat map is replaced instead.
fn holds_output(path: &Path, format: Format) -> bool {
    match format {
        Format::Heatmap => path.is_dir() && !path.join("index.html").exists(),
        _ => path.is_dir() || path.to_string_lossy().ends_with(is_separator),
    }
}

/// `out.pb.gz` becomes `out_PID.pb.gz`.
fn with_pid(path: &Path, pid: &str) -> PathBuf {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let ending = Format::of_name(path).map(|(_, length)| name.len() - length);
    let dot = ending.or(name.rfind('.')).unwrap_or(name.len());
    path.with_file_name(format!("{}_{pid}{}", &name[..dot], &name[dot..]))
}

fn check_folder(folder: &Path) -> Result<()> {
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    let shown = folder.display();
    match draft_in(folder) {
        Ok(_) => Ok(()),
        Err(_) if !folder.exists() => {
            bail!("the folder {shown} does not exist; create it, or give -o another path")
        }
        Err(error) => {
            bail!("the folder {shown} is not writable ({}); give -o another path", error.kind())
        }
    }
}

fn check_path(path: &Path, format: Format) -> Result<()> {
    match (fs::metadata(path), format) {
        (Err(error), _) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
        (Err(_), _) => check_folder(folder_of(&follow_links(path))),
        (Ok(old), Format::Heatmap) if old.is_dir() => check_folder(path),
        (Ok(_), Format::Heatmap) => bail!("it is a file, and --heatmap writes a folder"),
        (Ok(old), _) if old.is_file() => {
            OpenOptions::new().append(true).open(path)?;
            check_folder(folder_of(&follow_links(path)))
        }
        (Ok(_), _) => Ok(()),
    }
}

fn refuse_bytes_on_terminal(format: Format) -> Result<(), UsageError> {
    if matches!(format, Format::Pstats | Format::Pprof) && io::stdout().is_terminal() {
        let noun = format.noun();
        return Err(UsageError(format!(
            "a {noun} is not text; redirect stdout, or give -o a file"
        )));
    }
    Ok(())
}

fn refuse_overwriting_input(path: &Path, origin: Origin<'_>) -> Result<(), UsageError> {
    let (Origin::Replay(inputs), Ok(real)) = (origin, fs::canonicalize(path)) else {
        return Ok(());
    };
    let is_recording = matches!(Format::of_name(path), Some((Format::Binary, _)));
    let mut inputs = inputs.iter().filter_map(|input| fs::canonicalize(input).ok());
    if inputs.any(|input| input == real || (is_recording && input == folder_of(&real))) {
        let path = path.display();
        return Err(UsageError(format!("{path} is being replayed; give -o another path")));
    }
    Ok(())
}
