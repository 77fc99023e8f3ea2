//! One archive file, locked and open at its end.

use crate::{
    Context, Error, Result,
    file_io::{read_at, write_within_limit},
    guarded_file::GuardedFile,
    sys,
};
use ringtape_format::archive::frame::MAGIC;
use std::{
    fs::{self, File},
    io,
    path::Path,
    time::Instant,
};

pub(super) struct Appender {
    file: GuardedFile,
    len: u64,
    /// When the file was made, as far as the system tells.
    pub born: Instant,
}

impl Appender {
    /// Opens the archive at `path`, or creates it. `None` if a live writer holds it.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let mut file = match GuardedFile::open(path, sys::create_private) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => open_ours(path)?,
            result => result.context("create", path).map_err(|error| match error.io_kind() {
                Some(io::ErrorKind::NotFound) => error.advise("create its folder first"),
                _ => error,
            })?,
        };
        // A writer that is rotating has let go of this file, and holds the one that has its name.
        if !file.lock().context("lock", path)? || !is_at(path, file.id()) {
            return Ok(None);
        }
        let metadata = file.with(path, File::metadata).context("examine", path)?;
        let (len, age) = (metadata.len(), metadata.created().ok().and_then(|at| at.elapsed().ok()));
        let born = age.and_then(|age| Instant::now().checked_sub(age)).unwrap_or_else(Instant::now);
        Ok(Some(Self { file, len, born }))
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether nobody else has changed its length. Here and below, `path` is where to find it
    /// if the program has closed its descriptor.
    pub fn is_intact(&mut self, path: &Path) -> io::Result<bool> {
        Ok(self.file.with(path, File::metadata)?.len() == self.len)
    }

    /// Waits until its bytes are on the disk.
    pub fn sync(&mut self, path: &Path) -> io::Result<()> {
        self.file.with(path, File::sync_data)
    }

    /// Whether `path` names it.
    pub fn is_at(&self, path: &Path) -> bool {
        is_at(path, self.file.id())
    }

    /// Whether `path` is known to name it no more. After `setuid` its folder may be closed to us.
    pub fn has_left(&self, path: &Path) -> bool {
        match fs::symlink_metadata(path) {
            Ok(now) => sys::file_id(&now) != self.file.id(),
            Err(error) => error.kind() != io::ErrorKind::PermissionDenied,
        }
    }

    /// Writes `bytes`, and leaves in them what it could not write.
    pub fn append(&mut self, path: &Path, bytes: &mut Vec<u8>) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.file.with(path, |file| write_within_limit(file, self.len, bytes)) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => {
                    self.len += written as u64;
                    bytes.drain(..written);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

fn is_at(path: &Path, id: (u64, u64)) -> bool {
    fs::symlink_metadata(path).is_ok_and(|now| sys::file_id(&now) == id)
}

/// Opens what is at `path`, if that is an archive of this user's or an empty file.
fn open_ours(path: &Path) -> Result<GuardedFile> {
    let refuse =
        |problem: &str| Error::new(path, problem).advise("move it, or choose another path");
    let entry = fs::symlink_metadata(path).context("examine", path)?;
    if entry.is_symlink() {
        return Err(refuse("is a symbolic link"));
    } else if !entry.is_file() {
        return Err(refuse("exists and is not a regular file"));
    } else if sys::owner(&entry) != sys::user_id() {
        return Err(refuse("belongs to another user"));
    }
    let file =
        GuardedFile::open(path, |path| sys::open_existing(path, true)).context("open", path)?;
    let mut start = [0; MAGIC.len()];
    let len = read_at(&file, 0, &mut start).context("read", path)?;
    match MAGIC.starts_with(&start[..len]) {
        true => Ok(file),
        false => Err(refuse("exists and is not a ringtape archive")),
    }
}
