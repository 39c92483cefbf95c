//! Lists a process's executables and libraries, and opens files as that process sees them.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Mode, OFlags, ResolveFlags, Stat, openat, openat2, statat};
use stackglass_process::{Address, CodeRange, FileId, Image};

use crate::procfs::{ProcDir, hex, number};

const PATH_ONLY: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// A line of `/proc/PID/maps`. The inode is 0 if no file is mapped.
struct Mapping<'a> {
    start: u64,
    end: u64,
    executable: bool,
    offset: u64,
    device: &'a [u8],
    inode: u64,
    path: &'a Path,
    deleted: bool,
}

impl<'a> Mapping<'a> {
    fn parse(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut range = fields.next()?.split(|&byte| byte == b'-');
        let executable = fields.next()?.get(2) == Some(&b'x');
        let (offset, device) = (hex(fields.next()?)?, fields.next()?);
        let inode = number(fields.next()?)?;
        let name = fields.next().unwrap_or_default().trim_ascii_start();
        let former = name.strip_suffix(b" (deleted)");
        Some(Self {
            start: hex(range.next()?)?,
            end: hex(range.next()?)?,
            executable,
            offset,
            device,
            inode,
            path: Path::new(OsStr::from_bytes(former.unwrap_or(name))),
            deleted: former.is_some(),
        })
    }

    /// `identity` stands for this process alone. It marks a file that cannot be examined.
    fn image(&self, dir: &ProcDir, identity: [u64; 2]) -> Image {
        let file = match self.locate(dir) {
            Some((_, stat)) => {
                let changed = (stat.st_ctime as u64) << 30 ^ stat.st_ctime_nsec;
                [stat.st_dev, stat.st_ino, stat.st_size as u64, changed]
            }
            None => [self.start, self.inode, identity[0], identity[1]],
        };
        Image { base: Address(self.start), path: self.path.into(), file: FileId(file) }
    }

    /// Finds the mapped file: its path relative to the process's folder, and its attributes.
    fn locate(&self, dir: &ProcDir) -> Option<(PathBuf, Stat)> {
        // Only the inode is compared: on overlayfs and btrfs, `maps` and `stat` name other devices.
        let check = |path: PathBuf| {
            let stat = statat(dir, &path, AtFlags::empty()).ok()?;
            (stat.st_ino == self.inode).then_some((path, stat))
        };
        let in_root =
            |root: &Path| check(Path::new("root").join(self.path.strip_prefix(root).ok()?));
        let link = |name| {
            let target = rustix::fs::readlinkat(dir, name, Vec::new()).ok()?;
            Some(PathBuf::from(OsStr::from_bytes(target.as_bytes())))
        };

        // This link needs privileges, but it is the mapped file whatever became of the path.
        let exact = PathBuf::from(format!("map_files/{:x}-{:x}", self.start, self.end));
        if let Ok(stat) = statat(dir, &exact, AtFlags::empty()) {
            return Some((exact, stat));
        }
        if self.deleted {
            return check("exe".into());
        }
        // Under chroot, `maps` shows paths that begin with the new root.
        in_root(Path::new("/"))
            .or_else(|| in_root(&link("root")?))
            .or_else(|| check(self.path.into()))
            .or_else(|| check("exe".into()))
    }
}

fn mappings(maps: &[u8]) -> impl Iterator<Item = Mapping<'_>> {
    maps.split(|&byte| byte == b'\n').filter_map(Mapping::parse)
}

/// The mapping of each image's header: the start of a file, followed by code from that file.
fn headers(maps: &[u8]) -> Vec<Mapping<'_>> {
    let mut headers = Vec::new();
    let mut header: Option<Mapping<'_>> = None;
    for mapping in mappings(maps).filter(|mapping| mapping.inode != 0) {
        let (executable, file) = (mapping.executable, (mapping.device, mapping.inode));
        // A small library maps its first page more than once, back to back.
        let repeats = header.as_ref().is_some_and(|header| {
            (header.device, header.inode) == file && header.end == mapping.start
        });
        if mapping.offset == 0 && !repeats {
            header = Some(mapping);
        }
        headers
            .extend(header.take_if(|header| executable && (header.device, header.inode) == file));
    }
    headers
}

/// The address and the path of each image in the text of a `maps` file. For fuzz targets.
pub fn parse_maps(maps: &[u8]) -> Vec<(Address, &Path)> {
    headers(maps).into_iter().map(|header| (Address(header.start), header.path)).collect()
}

/// The process's `maps`. If its first thread has exited, that file is empty but another's is not.
fn maps(dir: &ProcDir) -> io::Result<Vec<u8>> {
    let maps = dir.bytes("maps")?;
    match maps.is_empty().then(|| dir.threads()).transpose()?.as_deref() {
        Some([_, .., thread]) => dir.bytes(&format!("task/{thread}/maps")),
        _ => Ok(maps),
    }
}

pub(crate) fn list(dir: &ProcDir, identity: [u64; 2]) -> io::Result<Vec<Image>> {
    let maps = maps(dir)?;
    let mut headers = headers(&maps);
    let executable = statat(dir, "exe", AtFlags::empty()).map(|stat| stat.st_ino);
    headers.sort_by_key(|header| Ok(header.inode) != executable);
    Ok(headers.iter().map(|header| header.image(dir, identity)).collect())
}

pub(crate) fn code_ranges(dir: &ProcDir, identity: [u64; 2]) -> io::Result<Vec<CodeRange>> {
    let maps = maps(dir)?;
    let headers = headers(&maps);
    let range = |code: Mapping<'_>| {
        let header =
            headers.iter().rfind(|header| header.start <= code.start && header.inode == code.inode);
        let image = header.map(|header| header.image(dir, identity));
        CodeRange { start: Address(code.start), end: Address(code.end), offset: code.offset, image }
    };
    Ok(mappings(&maps).filter(|mapping| mapping.executable).map(range).collect())
}

pub(crate) fn open_image(dir: &ProcDir, image: &Image) -> io::Result<File> {
    let maps = maps(dir)?;
    let header = headers(&maps).into_iter().find(|header| header.start == image.base.0);
    let replaced = || io::Error::other(format!("{} was deleted or replaced", image.path.display()));
    let (path, stat) = header.and_then(|header| header.locate(dir)).ok_or_else(replaced)?;
    let handle = openat(dir, path, PATH_ONLY, Mode::empty())?;
    if rustix::fs::fstat(&handle)?.st_ino != stat.st_ino {
        return Err(replaced());
    }
    open_regular(&handle)
}

pub(crate) fn open_file(dir: &ProcDir, path: &str) -> io::Result<File> {
    let Some(inside) = path.strip_prefix('/') else {
        return open_regular(&openat(dir, format!("cwd/{path}"), PATH_ONLY, Mode::empty())?);
    };
    // Absolute links must resolve in the process's root, not ours. Linux 5.6 added the means.
    let root = openat(dir, "root", PATH_ONLY, Mode::empty())?;
    let handle = match openat2(&root, path, PATH_ONLY, Mode::empty(), ResolveFlags::IN_ROOT) {
        Err(rustix::io::Errno::NOSYS | rustix::io::Errno::PERM) => {
            openat(&root, inside.trim_start_matches('/'), PATH_ONLY, Mode::empty())
        }
        result => result,
    };
    open_regular(&handle?)
}

/// Opening a FIFO would block, and opening a device may act on it.
fn open_regular(handle: &OwnedFd) -> io::Result<File> {
    if !FileType::from_raw_mode(rustix::fs::fstat(handle)?.st_mode).is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::open(format!("/proc/self/fd/{}", handle.as_raw_fd()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_files_with_code_are_images() {
        let maps = b"1000-2000 r--p 00000000 fe:00 7      /a b/python (deleted)\n\
                     2000-3000 r-xp 00001000 fe:00 7      /a b/python (deleted)\n\
                     4000-5000 r--p 00000000 fe:00 8      /locale\n\
                     5000-6000 rwxp 00000000 00:00 0 \n\
                     6000-7000 r--p 00000000 fe:00 9      /small.so\n\
                     7000-8000 r-xp 00000000 fe:00 9      /small.so\n\
                     8000-9000 rw-p 00000000 fe:00 9      /small.so\n";
        let headers = super::headers(maps);
        let found: Vec<_> = headers.iter().map(|h| (h.start, h.path.to_str(), h.deleted)).collect();
        assert_eq!(
            found,
            [(0x1000, Some("/a b/python"), true), (0x6000, Some("/small.so"), false)]
        );
    }
}
