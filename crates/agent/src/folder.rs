//! The agent's folder: what its files are called, and which of them to delete.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::Error;

const PREFIX: &str = "stackglass-";
/// Names sort by time, and hold no colon.
const TIME_FORMAT: &str = "%Y%m%dT%H%M%S%.3fZ";
const RECORDING: &str = "bin";
const LOCK: &str = ".stackglass.lock";

/// Windows are deleted, oldest first, until both limits hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    pub bytes: Option<u64>,
    pub age: Option<Duration>,
}

/// When a window began, in milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp(i64);

impl Stamp {
    fn name(self, ending: &str) -> String {
        let time = Timestamp::from_millisecond(self.0).unwrap_or_default();
        format!("{PREFIX}{}.{ending}", time.strftime(TIME_FORMAT))
    }
}

pub(crate) struct Folder {
    path: PathBuf,
    endings: Vec<&'static str>,
    _lock: File,
}

impl Folder {
    pub(crate) fn open(path: PathBuf, mut endings: Vec<&'static str>) -> Result<Self, Error> {
        let create = || File::options().append(true).create(true).open(path.join(LOCK));
        let lock = match fs::create_dir_all(&path).and_then(|()| create()) {
            Ok(lock) => lock,
            Err(cause) => return Err(Error::Folder { path, cause }),
        };
        // Any other error is from a file system that has no locks.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::FolderInUse(path));
        }
        endings.push(RECORDING);
        Ok(Self { path, endings, _lock: lock })
    }

    pub(crate) fn path(&self, stamp: Stamp, ending: &str) -> PathBuf {
        self.path.join(stamp.name(ending))
    }

    pub(crate) fn recording(&self, stamp: Stamp) -> PathBuf {
        self.path(stamp, RECORDING)
    }

    /// The stamp of a date in microseconds, or the next free one if the clock was set back.
    pub(crate) fn unused_stamp(&self, date: u64) -> Stamp {
        let wanted = (date / 1000) as i64;
        let is_free = |&stamp: &Stamp| self.recording(stamp).symlink_metadata().is_err();
        (wanted..wanted + 1000).map(Stamp).find(is_free).unwrap_or(Stamp(wanted))
    }

    /// The window that a file belongs to, if the agent could have given it this very name.
    fn stamp_of(&self, name: &str) -> Option<Stamp> {
        let (time, ending) = name.strip_prefix(PREFIX)?.split_at_checked(20)?;
        let ending = ending.strip_prefix('.')?;
        let time = TimeZone::UTC.to_timestamp(DateTime::strptime(TIME_FORMAT, time).ok()?).ok()?;
        let stamp = Stamp(time.as_millisecond());
        (self.endings.contains(&ending) && stamp.name(ending) == name).then_some(stamp)
    }

    /// Points `latest.ENDING` at a window's export, in one step.
    pub(crate) fn link_latest(&self, stamp: Stamp, ending: &str) -> io::Result<()> {
        let link = self.path.join(format!("latest.{ending}"));
        if link.symlink_metadata().is_ok_and(|file| !file.is_symlink()) {
            let reason = format!("{} is not a link; move it away", link.display());
            return Err(io::Error::other(reason));
        }
        let new = self.path.join(".stackglass.link");
        let _ = fs::remove_file(&new);
        #[expect(deprecated, reason = "its replacements exist only under an OS `cfg`")]
        fs::soft_link(stamp.name(ending), &new)?;
        fs::rename(new, link)
    }

    /// Deletes windows other than `newest` and the one after it. Returns the bytes that are left.
    pub(crate) fn prune(&self, retention: Retention, newest: Stamp) -> u64 {
        let mut windows: BTreeMap<Stamp, Vec<(PathBuf, u64)>> = BTreeMap::new();
        for entry in fs::read_dir(&self.path).into_iter().flatten().flatten() {
            if let Some(stamp) = entry.file_name().to_str().and_then(|name| self.stamp_of(name))
                && let Some(file) = entry.metadata().ok().filter(fs::Metadata::is_file)
            {
                windows.entry(stamp).or_default().push((entry.path(), file.len()));
            }
        }
        let mut bytes = windows.values().flatten().map(|(_, len)| len).sum();
        for (stamp, files) in windows.range(..newest) {
            let age = Duration::from_millis(newest.0.abs_diff(stamp.0));
            let too_old = retention.age.is_some_and(|limit| age > limit);
            if !too_old && retention.bytes.is_none_or(|limit| bytes <= limit) {
                break;
            }
            let deleted = files.iter().filter(|(path, _)| fs::remove_file(path).is_ok());
            bytes -= deleted.map(|(_, len)| len).sum::<u64>();
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: i64 = 60_000;

    /// The minutes left of five windows, each with 100 bytes in two files.
    fn kept(retention: Retention) -> Vec<i64> {
        let dir = tempfile::tempdir().unwrap();
        let folder = Folder::open(dir.path().to_owned(), vec!["svg"]).unwrap();
        let strangers = [
            dir.path().join("notes.bin"),
            dir.path().join("stackglass-important.bin"),
            folder.path(Stamp(0), "bin.bak"),
            folder.path(Stamp(0), "txt"),
        ];
        strangers.iter().for_each(|path| fs::write(path, [0; 1000]).unwrap());
        let files =
            |minute| ["bin", "svg"].map(|ending| folder.path(Stamp(minute * MINUTE), ending));
        (0..5).flat_map(files).for_each(|path| fs::write(path, [0; 50]).unwrap());

        let bytes = folder.prune(retention, Stamp(4 * MINUTE));

        assert!(strangers.iter().all(|path| path.exists()));
        let kept: Vec<_> =
            (0..5).filter(|&minute| files(minute).iter().any(|p| p.exists())).collect();
        assert_eq!(bytes, 100 * kept.len() as u64);
        kept
    }

    #[test]
    fn the_oldest_windows_go_and_no_other_file() {
        let age = Some(Duration::from_secs(150));
        assert_eq!(kept(Retention::default()), [0, 1, 2, 3, 4]);
        assert_eq!(kept(Retention { bytes: Some(400), age: None }), [1, 2, 3, 4]);
        assert_eq!(kept(Retention { bytes: Some(400), age }), [2, 3, 4]);
        assert_eq!(kept(Retention { bytes: Some(1), age }), [4]);
    }

    #[test]
    fn an_older_recording_is_never_overwritten() {
        let dir = tempfile::tempdir().unwrap();
        let folder = Folder::open(dir.path().to_owned(), Vec::new()).unwrap();
        let first = folder.unused_stamp(1_500_000);
        assert_eq!(first.name(RECORDING), "stackglass-19700101T000001.500Z.bin");
        fs::write(folder.recording(first), "").unwrap();
        assert_ne!(folder.unused_stamp(1_500_000), first);
    }
}
