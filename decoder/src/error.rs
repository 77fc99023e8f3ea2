//! The one error of the reading code and the command.

use std::{fmt, io};

/// The result of reading.
pub type Result<T, E = ReadError> = std::result::Result<T, E>;

/// What an error is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The system refused, as for a file that does not exist.
    Io(io::ErrorKind),
    /// The file is no trace, or too little of one to be read; or the folder has none.
    NoTrace,
    /// The trace has the format of a later release.
    NewerFormat,
    /// The trace has no span, histogram, event or field of that name.
    UnknownName,
    /// The name stands for several things that do not add up.
    AmbiguousName,
    /// A filter cannot be understood, or a question has no answer for such values.
    Invalid,
    /// A [`Cancel`](crate::Cancel) has ended the read.
    Cancelled,
}

/// Why a trace cannot be read at all, or a question about it not be answered. Its text names the
/// cause, and the file or the names that may have been meant.
#[derive(Clone)]
pub struct ReadError {
    message: String,
    kind: ErrorKind,
}

impl ReadError {
    /// An error of the kind [`ErrorKind::Invalid`].
    pub fn new(message: impl fmt::Display) -> Self {
        Self::of(ErrorKind::Invalid, message)
    }

    /// An error of any kind.
    pub fn of(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), kind }
    }

    /// What the error is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Says what the error is about, before its text.
    pub fn within(self, subject: impl fmt::Display) -> Self {
        Self::of(self.kind, format_args!("{subject}{self}"))
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// This is what a `main` that returns the error prints, so it is the same sentence.
impl fmt::Debug for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for ReadError {}

impl From<ringtape_store::Error> for ReadError {
    fn from(error: ringtape_store::Error) -> Self {
        let content =
            if error.is_newer_format() { ErrorKind::NewerFormat } else { ErrorKind::NoTrace };
        Self::of(error.io_kind().map_or(content, ErrorKind::Io), error)
    }
}

/// For output only: an error from reading needs `Context` to name its file.
impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::of(ErrorKind::Io(error.kind()), format_args!("cannot write the output: {error}"))
    }
}
