//! The library's error.

use crate::{Error, ErrorKind};
use std::fmt;

/// Why a trace cannot be read at all, or a question about it not be answered. Its text names the
/// cause, and the file or the names that may have been meant.
///
/// ```
/// # let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
/// use ringtape_decoder::{ErrorKind, Filter};
///
/// assert_eq!(trace.histogram("mach", &Filter::all()).unwrap_err().kind(), ErrorKind::UnknownName);
/// # Ok::<(), ringtape_decoder::ReadError>(())
/// ```
#[derive(Clone)]
pub struct ReadError(ErrorKind, String);

/// What [`Trace::open`](crate::Trace::open) fails with.
pub type OpenError = ReadError;

impl ReadError {
    pub(super) fn of(error: Error) -> Self {
        Self(error.kind, error.to_string())
    }

    pub(super) fn invalid(problem: impl fmt::Display) -> Self {
        Self::of(Error::new(problem))
    }

    /// What it is about.
    pub fn kind(&self) -> ErrorKind {
        self.0
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.1)
    }
}

/// This is what a `main` that returns the error prints, so it is the same sentence.
impl fmt::Debug for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.1)
    }
}

impl std::error::Error for ReadError {}
