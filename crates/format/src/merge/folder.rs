//! Finds the recordings in a folder.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::layout::container::Order;

/// The files that start as recordings do or are named as them, in order of name. Links are left
/// out, as they are second names for the latest window, and so are hidden files.
pub(super) fn recordings_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        let path = entry.path();
        if !hidden && entry.file_type().is_ok_and(|kind| kind.is_file()) && is_recording(&path) {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

fn is_recording(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.extension().is_some_and(|extension| extension == "bin")
        || File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
            && Order::of(&magic).is_some()
}
