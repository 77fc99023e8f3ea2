//! Severity levels.

use std::{error::Error, fmt, str::FromStr};

/// How severe an event is. More severe levels compare as smaller: `Level::Error < Level::Info`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum Level {
    /// The program cannot go on.
    Fatal = 1,
    /// An operation failed.
    Error,
    /// Something is suspicious.
    Warn,
    /// Normal progress.
    Info,
    /// Detail for a developer.
    Debug,
    /// Fine detail.
    Trace,
    /// Every request.
    TraceReq,
    /// Every piece of data sent or received.
    TraceData,
    /// Every asynchronous notification.
    TraceAsync,
    /// Every function call.
    TraceFunc,
    /// Every turn of a polling loop.
    TracePoll,
}

const NAMES: [(&str, &str); 11] = [
    ("fatal", "FATAL"),
    ("error", "ERROR"),
    ("warn", "WARN"),
    ("info", "INFO"),
    ("debug", "DEBUG"),
    ("trace", "TRACE"),
    ("trace_req", "TRACE_REQ"),
    ("trace_data", "TRACE_DATA"),
    ("trace_async", "TRACE_ASYNC"),
    ("trace_func", "TRACE_FUNC"),
    ("trace_poll", "TRACE_POLL"),
];

impl Level {
    /// Every level, most severe first.
    pub const ALL: [Level; 11] = {
        use Level::*;
        [
            Fatal, Error, Warn, Info, Debug, Trace, TraceReq, TraceData, TraceAsync, TraceFunc,
            TracePoll,
        ]
    };

    /// [`Level::Error`], as `tracing` spells it.
    pub const ERROR: Self = Self::Error;
    /// [`Level::Warn`], as `tracing` spells it.
    pub const WARN: Self = Self::Warn;
    /// [`Level::Info`], as `tracing` spells it.
    pub const INFO: Self = Self::Info;
    /// [`Level::Debug`], as `tracing` spells it.
    pub const DEBUG: Self = Self::Debug;
    /// [`Level::Trace`], as `tracing` spells it.
    pub const TRACE: Self = Self::Trace;

    /// The name as filters and JSON spell it, such as `trace_req`.
    pub const fn as_str(self) -> &'static str {
        NAMES[self as usize - 1].0
    }
}

/// The name in capitals, as lines of text spell it.
pub const fn capitals(level: Level) -> &'static str {
    NAMES[level as usize - 1].1
}

/// The level that a file stores as `code`.
pub fn from_code(code: u8) -> Option<Level> {
    Level::ALL.get(usize::from(code).wrapping_sub(1)).copied()
}

/// The level that `name` spells, without allocating.
pub fn from_name(name: &str) -> Option<Level> {
    let name = name.trim();
    let folded = || name.bytes().map(|b| if b == b'-' { b'_' } else { b.to_ascii_lowercase() });
    let spelled = Level::ALL.into_iter().find(|level| folded().eq(level.as_str().bytes()));
    spelled.or_else(|| name.eq_ignore_ascii_case("warning").then_some(Level::Warn))
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Level {
    type Err = ParseLevelError;

    fn from_str(name: &str) -> Result<Self, ParseLevelError> {
        from_name(name).ok_or_else(|| ParseLevelError(name.trim().to_owned()))
    }
}

/// The text names no [`Level`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseLevelError(String);

impl fmt::Display for ParseLevelError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Level::ALL.map(Level::as_str).join(", ");
        write!(f, "{:?} is not a level; the levels are {names}", self.0)
    }
}

impl Error for ParseLevelError {}
