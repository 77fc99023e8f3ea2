//! The one error of the reading code and the command.

use std::{fmt, io};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Its text names the file and the cause.
#[derive(Debug)]
pub struct Error {
    message: String,
    closed_pipe: bool,
}

impl Error {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), closed_pipe: false }
    }

    /// Whether whoever read the output has left, which is no failure.
    pub(crate) fn is_closed_pipe(&self) -> bool {
        self.closed_pipe
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<ringtape_store::Error> for Error {
    fn from(error: ringtape_store::Error) -> Self {
        Self::new(error)
    }
}

/// For output only: an error from reading needs `Context` to name its file.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let closed_pipe = error.kind() == io::ErrorKind::BrokenPipe;
        Self { message: format!("cannot write the output: {error}"), closed_pipe }
    }
}
