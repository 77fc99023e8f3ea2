//! Errors that say which file, what went wrong and, where there is one, the remedy.

use crate::sys;
use ringtape_format::text;
use std::{fmt, io, path::Path};

/// The result of anything that touches a file.
pub type Result<T> = std::result::Result<T, Error>;

/// Something is wrong with a file or a folder.
#[derive(Debug)]
pub struct Error {
    message: String,
    kind: Option<io::ErrorKind>,
    is_newer_format: bool,
}

impl Error {
    /// `problem` completes a sentence about `path`, such as "is empty".
    pub fn new(path: &Path, problem: impl fmt::Display) -> Self {
        Self { message: format!("{} {problem}", shown(path)), kind: None, is_newer_format: false }
    }

    /// The error for a folder whose traces have used up their budget.
    pub(crate) fn no_room(folder: &Path, problem: impl fmt::Display) -> Self {
        Self { kind: Some(io::ErrorKind::QuotaExceeded), ..Self::new(folder, problem) }
    }

    /// The error for a file of a later release.
    pub(crate) fn newer_format(path: &Path, version: u32) -> Self {
        let error = Self::new(path, format_args!("has the newer format version {version}"));
        Self { is_newer_format: true, ..error }
    }

    /// Whether a later release could read the file.
    pub fn is_newer_format(&self) -> bool {
        self.is_newer_format
    }

    /// What the system said, if it was the system that refused.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        self.kind
    }

    /// Whether a disk, a quota or the limit on a file's size is used up, which may pass.
    pub fn is_lack_of_room(&self) -> bool {
        use io::ErrorKind::*;
        matches!(self.kind, Some(StorageFull | QuotaExceeded | FileTooLarge))
    }

    /// Prints the error on stderr, for a thread that has no caller.
    pub(crate) fn report(&self) {
        sys::write_stderr(format!("ringtape: {self}\n").as_bytes());
    }

    /// Adds what to do about the error.
    pub fn advise(mut self, advice: &str) -> Self {
        self.message = format!("{}; {advice}", self.message);
        self
    }
}

/// Passes over a lack of room, for work that is tried again later.
pub(crate) fn unless_full(result: Result<()>) -> Result<()> {
    result.or_else(|error| if error.is_lack_of_room() { Ok(()) } else { Err(error) })
}

fn shown(path: &Path) -> String {
    text::escape(&path.to_string_lossy()).into_owned()
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Turns the system's errors into ours.
pub trait Context<T> {
    /// The error reads "cannot `action` `path`: what the system said".
    fn context(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn context(self, action: &str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error {
            message: format!("cannot {action} {}: {cause}", shown(path)),
            kind: Some(cause.kind()),
            is_newer_format: false,
        })
    }
}
