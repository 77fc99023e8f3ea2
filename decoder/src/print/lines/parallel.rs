//! Renders parcels on all cores, and writes them in order.

use crate::{
    parallel::{self, Turn},
    spans::Parcel,
};
use std::io::{self, Write};

/// Beyond this many, the threads would only wait for the merge.
const MAX_THREADS: usize = 8;
/// With this many bytes, a parcel waits for its turn and is written in pieces.
const MAX_BUFFERED: usize = 2 << 20;

/// Where one parcel is rendered to, on its way to stdout.
pub struct Sink<'s> {
    pub buffer: &'s mut Vec<u8>,
    turn: &'s mut Turn,
    result: io::Result<()>,
}

impl Sink<'_> {
    /// Keeps the buffer small. Call it between records.
    #[inline]
    pub fn relieve(&mut self) {
        if self.buffer.len() > MAX_BUFFERED {
            self.write_out();
        }
    }

    fn write_out(&mut self) {
        if self.result.is_ok() && self.turn.wait() {
            self.result = io::stdout().write_all(self.buffer);
        }
        self.buffer.clear();
    }
}

impl Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.buffer.extend_from_slice(bytes);
        self.relieve();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Renders each parcel with one of the functions that `renderer` makes, one for each thread. The
/// second value that comes with a parcel is passed on.
pub fn print<'t, T: Send, R: FnMut(&Parcel<'t>, T, &mut Sink<'_>) + Send>(
    parcels: impl Iterator<Item = (Parcel<'t>, T)> + Send,
    renderer: impl Fn() -> R + Sync,
) -> io::Result<()> {
    let new = || (None, Vec::new());
    parallel::run(parcels, MAX_THREADS, new, |(render, buffer), (parcel, extra), turn| {
        let mut sink = Sink { buffer, turn, result: Ok(()) };
        render.get_or_insert_with(&renderer)(&parcel, extra, &mut sink);
        sink.write_out();
        sink.result
    })?;
    io::stdout().flush()
}
