//! The user's side: results on stdout, and remarks on stderr.

use super::progress;
use ringtape_format::text;
use std::{
    fmt::Display,
    io::{self, BufWriter, IsTerminal, Write},
    sync::LazyLock,
};

/// Stdout, which keeps clear of the line that shows progress. All results go through it.
pub struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        progress::around(is_terminal(), || io::stdout().write_all(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        progress::around(is_terminal(), || io::stdout().flush())
    }
}

/// Buffered stdout. Flush it, or an error at the end goes unseen.
pub fn stdout() -> BufWriter<Stdout> {
    BufWriter::new(Stdout)
}

pub fn is_terminal() -> bool {
    static IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stdout().is_terminal());
    *IS_TERMINAL
}

/// Whether stdout takes colour: as `--color` says, or else if it is a terminal and `NO_COLOR` is
/// unset, or `CLICOLOR_FORCE` is set.
pub fn has_color() -> bool {
    anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never
}

/// Says something on stderr, escaped. A closed stderr is harmless.
pub fn remark(what: impl Display) {
    let line = format!("ringtape: {}\n", text::escape(&what.to_string()));
    let _ = progress::around(true, || io::stderr().write_all(line.as_bytes()));
}
