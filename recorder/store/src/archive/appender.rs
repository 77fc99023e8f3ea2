//! One archive file, locked and open at its end.

use super::descriptors::GuardedFile;
use crate::{
    Context, Error, Result,
    file_io::{read_at, write_within_limit},
    sys,
};
use ringtape_format::archive::frame::MAGIC;
use std::{
    fs::{self, File, TryLockError},
    io::{self, Seek},
    path::Path,
    time::{Duration, Instant},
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
        let file = match sys::create_private(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => open_ours(path)?,
            result => result.context("create", path).map_err(|error| match error.io_kind() {
                Some(io::ErrorKind::NotFound) => error.advise("create its folder first"),
                _ => error,
            })?,
        };
        let file = GuardedFile::new(file).context("open", path)?;
        // A writer that is rotating has let go of this file, and holds the one that has its name.
        if !lock(&file).context("lock", path)? || !is_at(path, file.id()) {
            return Ok(None);
        }
        let len = (&*file).seek(io::SeekFrom::End(0)).context("read", path)?;
        let age =
            file.metadata().and_then(|now| now.created()).ok().and_then(|at| at.elapsed().ok());
        let born = age.and_then(|age| Instant::now().checked_sub(age)).unwrap_or_else(Instant::now);
        Ok(Some(Self { file, len, born }))
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether the descriptor is still the file's, and nobody else has changed its length.
    pub fn is_intact(&self) -> bool {
        self.file.len_if_ours() == Some(self.len)
    }

    /// Whether `path` names it.
    pub fn is_at(&self, path: &Path) -> bool {
        is_at(path, self.file.id())
    }

    /// Writes `bytes`, and leaves in them what it could not write.
    pub fn append(&mut self, bytes: &mut Vec<u8>) -> io::Result<()> {
        while !bytes.is_empty() {
            match write_within_limit(&self.file, self.len, bytes) {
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
fn open_ours(path: &Path) -> Result<File> {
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
    let file = sys::open_existing(path, true).context("open", path)?;
    let mut start = [0; MAGIC.len()];
    let len = read_at(&file, 0, &mut start).context("read", path)?;
    match MAGIC.starts_with(&start[..len]) {
        true => Ok(file),
        false => Err(refuse("exists and is not a ringtape archive")),
    }
}

/// Takes the lock that shows a live writer. Readers hold a shared one for a moment, to ask.
fn lock(file: &File) -> io::Result<bool> {
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(_) if sys::is_held(file) || start.elapsed() > Duration::from_secs(1) => {
                return Ok(false);
            }
            Err(_) => std::thread::sleep(Duration::from_micros(200)),
        }
    }
}
