//! Renders parcels on all cores, and writes them in order.

use crate::print::terminal::Stdout;
use ringtape_decoder::{parallel, spans::Parcel};
use std::io::{self, Write};

/// The most threads. More would only wait for the merge.
const MAX_THREADS: usize = 8;
/// How many rendered parcels may wait for an earlier parcel.
const MAX_WAITING: usize = 8;
/// With this many bytes, a parcel waits for its turn and is written in pieces.
const MAX_BUFFERED: usize = 2 << 20;

/// Where one parcel is rendered to, on its way to stdout.
pub struct Sink<'s> {
    pub buffer: &'s mut Vec<u8>,
    write_out: &'s dyn Fn(&mut Vec<u8>),
}

impl Sink<'_> {
    /// Keeps the buffer small. Call it between records.
    #[inline]
    pub fn relieve(&mut self) {
        if self.buffer.len() > MAX_BUFFERED {
            (self.write_out)(self.buffer);
        }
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
    parallel::run_in_order(
        parcels,
        MAX_THREADS,
        MAX_WAITING,
        || None,
        |render, (parcel, extra), buffer, write_out| {
            render.get_or_insert_with(&renderer)(&parcel, extra, &mut Sink { buffer, write_out })
        },
        |buffer| Stdout.write_all(buffer).map(|()| buffer.clear()),
    )?;
    Stdout.flush()
}
