//! Reading more files than a process may have open.
//!
//! A file stays open while descriptors are plentiful, so that it can be read even if it is deleted.
//! After that, one that nobody writes is closed once it is indexed, and opened again for each read.

use ringtape_store::{archive::segments, sys};
use std::{
    fs::{File, Metadata},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io,
    path::Path,
    time::SystemTime,
};

/// Tells a file from all others, whatever it is called.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileId {
    number: (u64, u64),
    /// The system gives the number of a deleted file to a new one.
    created: Option<SystemTime>,
}

impl FileId {
    pub fn new(path: &Path, metadata: &Metadata) -> Self {
        let by_path = || (0, BuildHasherDefault::<DefaultHasher>::new().hash_one(path));
        let number = if sys::SUPPORTED { sys::file_id(metadata) } else { by_path() };
        Self { number, created: metadata.created().ok() }
    }

    /// Opens the file that was at `path`. Rotation may have made it a segment since.
    pub fn reopen(self, path: &Path) -> io::Result<File> {
        let is_at = |path: &Path, now: io::Result<Metadata>| {
            now.is_ok_and(|now| Self::new(path, &now) == self)
        };
        let open = |path: &Path| match sys::open_existing(path, false)? {
            file if is_at(path, file.metadata()) => Ok(file),
            _ => Err(io::Error::new(io::ErrorKind::NotFound, "another file has taken its place")),
        };
        open(path).or_else(|error| {
            let mut rotated = segments::list(path).into_iter().rev().map(|(_, path)| path);
            rotated.find(|path| is_at(path, path.metadata())).map_or(Err(error), |path| open(&path))
        })
    }
}

/// What to report when [`FileId::reopen`] fails.
pub fn describe(error: &io::Error) -> String {
    format!("it cannot be opened again: {error}")
}

/// Whether descriptors had run short when `file` was opened. The system hands out the lowest free
/// one, so this leaves the upper half to the rest of the process.
#[cfg(unix)]
pub fn is_scarce(file: &File) -> bool {
    use rustix::process::{Resource, getrlimit};
    use std::os::fd::AsRawFd;
    /// An open ring file also takes one of the process's mappings, of which Linux allows 65,530.
    const MAX_OPEN: u64 = 8192;
    let half = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 2;
    file.as_raw_fd() as u64 >= half.min(MAX_OPEN)
}

#[cfg(not(unix))]
pub fn is_scarce(_: &File) -> bool {
    false
}
