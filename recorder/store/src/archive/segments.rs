//! The names of an archive's finished segments: `run.rtar` is written to, and rotation gives what
//! it held the name `run.part000001.rtar`, and so on.

use crate::sys;
use std::{
    collections::HashMap,
    ffi::{OsStr, OsString},
    fs, io,
    path::{Path, PathBuf},
};

const MARK: &str = ".part";

/// `path` with `insert` before its extension.
pub(super) fn with_infix(path: &Path, insert: &str) -> PathBuf {
    let mut name = OsString::from(path.file_stem().unwrap_or_default());
    name.push(insert);
    if let Some(extension) = path.extension() {
        name.push(".");
        name.push(extension);
    }
    path.with_file_name(name)
}

/// The path of one of the segments of the archive at `path`.
pub(super) fn numbered(path: &Path, number: u64) -> PathBuf {
    with_infix(path, &format!("{MARK}{number:06}"))
}

/// The files that are called as `pattern` with a number in place of `hole`, by that number.
pub(crate) fn matching(pattern: &Path, hole: &str) -> Vec<(u64, PathBuf)> {
    matching_among(pattern, hole, names_in(folder_of(pattern)))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != "").unwrap_or(".".as_ref())
}

fn names_in(folder: &Path) -> impl Iterator<Item = OsString> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name())
}

fn matching_among(
    pattern: &Path,
    hole: &str,
    names: impl Iterator<Item: AsRef<OsStr>>,
) -> Vec<(u64, PathBuf)> {
    let name = pattern.file_name().unwrap_or_default().as_encoded_bytes();
    let Some(at) = name.windows(hole.len()).rposition(|part| part == hole.as_bytes()) else {
        return Vec::new();
    };
    let number_in = |other: &[u8]| {
        let digits = other.strip_prefix(&name[..at])?.strip_suffix(&name[at + hole.len()..])?;
        str::from_utf8(digits).ok().filter(|text| !text.starts_with('+'))?.parse().ok()
    };
    let mut found: Vec<(u64, PathBuf)> = names
        .filter_map(|name| {
            Some((number_in(name.as_ref().as_encoded_bytes())?, pattern.with_file_name(name)))
        })
        .collect();
    found.sort();
    found
}

/// The finished segments of the archive at `path` and their numbers, oldest first.
pub fn list(path: &Path) -> Vec<(u64, PathBuf)> {
    matching(&with_infix(path, &format!("{MARK}#")), "#")
}

/// The segments that some folders had at one moment, so that a thousand archives need one listing.
#[derive(Default)]
pub struct Listing(HashMap<PathBuf, Vec<OsString>>);

impl Listing {
    /// Lists the folders that these files lie in.
    pub fn beside(files: &[PathBuf]) -> Self {
        let mut listing = Self::default();
        for folder in files.iter().map(|file| folder_of(file)) {
            let marked = || names_in(folder).filter(|it| it.to_string_lossy().contains(MARK));
            listing.0.entry(folder.to_owned()).or_insert_with(|| marked().collect());
        }
        listing
    }

    /// As [`list`]. A folder that the listing lacks is listed now.
    pub fn segments_of(&self, path: &Path) -> Vec<(u64, PathBuf)> {
        let Some(names) = self.0.get(folder_of(path)) else { return list(path) };
        matching_among(&with_infix(path, &format!("{MARK}#")), "#", names.iter())
    }
}

/// The files that are called as other processes call their archives when `path` is taken.
pub fn with_pids(path: &Path) -> Vec<(u64, PathBuf)> {
    matching(&with_infix(path, ".#"), "#")
}

/// Deletes the oldest segments until the rest take at most `max_size` bytes. Returns what they take.
pub(super) fn trim(path: &Path, max_size: u64) -> u64 {
    // After `setuid` the earlier segments cannot be read.
    let is_closed = |path: &Path| {
        sys::open_existing(path, false)
            .is_err_and(|it| it.kind() == io::ErrorKind::PermissionDenied)
    };
    let segments = list(path).into_iter().rev().map(|(_, segment)| segment);
    let (mut size, mut kept) = (0u64, 0u64);
    for segment in segments.filter(|it| super::is_archive(it) || is_closed(it)) {
        let len = fs::symlink_metadata(&segment).map_or(0, |file| file.len());
        size = size.saturating_add(len);
        if size <= max_size || fs::remove_file(segment).is_err() {
            kept = kept.saturating_add(len);
        }
    }
    kept
}

/// Whether `path` is called as a finished segment.
pub fn is_segment(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    stem.rsplit_once(MARK)
        .is_some_and(|(_, number)| number.len() >= 6 && number.parse::<u64>().is_ok())
}
