//! What can go wrong outside the hot path. Recording itself never fails: it counts what it loses.

use std::fmt;

/// Why a call failed. Its text names the cause and, where there is one, the remedy.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// `init` was called again without a `shutdown` in between, or a bridge's facade has a back end already.
    AlreadyInitialized,
    /// A setting, a filter or a debug counter is not acceptable.
    InvalidSetting,
    /// A file or a folder cannot be used.
    Io,
    /// The call needs a recording, and there is none.
    NotRecording,
    /// A signal handler or an allocator made the call in the middle of another one.
    Reentered,
    /// This system or this build cannot do it.
    Unsupported,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn io(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Io, cause)
    }

    /// `value` is wrong for the setting called `name`.
    pub(crate) fn setting(name: &str, value: impl fmt::Debug, problem: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidSetting, format_args!("{name}={value:?}: {problem}"))
    }

    /// A signal handler or an allocator has called ringtape in the middle of another such call.
    pub(crate) fn reentered() -> Self {
        Self::new(ErrorKind::Reentered, "this thread is already inside ringtape's set-up")
    }

    /// What kind it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// This is what a `main` that returns the error prints, so it is a sentence too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({:?})", self.message, self.kind)
    }
}

impl std::error::Error for Error {}
