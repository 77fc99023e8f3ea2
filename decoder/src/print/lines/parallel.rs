//! Renders parcels on all cores, and writes them in order.
//!
//! Each thread takes the next parcel itself, so that it renders what is still in its cache.

use crate::{spans::Parcel, stream::STACK};
use std::{
    collections::BTreeMap,
    io::{self, Write},
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    thread,
};

/// Beyond this many, the threads would only wait for the merge.
const MAX_THREADS: usize = 8;
/// How many rendered parcels may wait for an earlier one.
const MAX_WAITING: usize = 8;
/// With this many bytes, a parcel waits for its turn and is written in pieces.
const MAX_BUFFERED: usize = 2 << 20;

struct Output<'o> {
    out: &'o mut (dyn Write + Send),
    /// The number of the parcel whose turn it is.
    turn: usize,
    waiting: BTreeMap<usize, Vec<u8>>,
    spare: Vec<Vec<u8>>,
    error: Option<io::Error>,
}

impl Output<'_> {
    fn write(&mut self, buffer: &mut Vec<u8>) {
        if self.error.is_none() {
            self.error = self.out.write_all(buffer).err();
        }
        buffer.clear();
    }
}

/// Where one thread renders to.
pub struct Sink<'s, 'o> {
    pub buffer: Vec<u8>,
    number: usize,
    output: &'s Mutex<Output<'o>>,
    turned: &'s Condvar,
}

impl<'s, 'o> Sink<'s, 'o> {
    /// Waits until at most `ahead` parcels come before this one, or the output has failed.
    fn wait(&self, ahead: usize) -> MutexGuard<'s, Output<'o>> {
        let is_early = |it: &mut Output<'_>| self.number - it.turn > ahead && it.error.is_none();
        self.turned.wait_while(lock(self.output), is_early).unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps the buffer small. Call it between records.
    #[inline]
    pub fn relieve(&mut self) {
        if self.buffer.len() > MAX_BUFFERED {
            self.wait(0).write(&mut self.buffer);
        }
    }

    /// Hands over the parcel. Returns whether the output still works.
    fn finish(&mut self) -> bool {
        let output = &mut *self.wait(MAX_WAITING);
        let spare = output.spare.pop().unwrap_or_default();
        output.waiting.insert(self.number, std::mem::replace(&mut self.buffer, spare));
        while let Some(mut buffer) = output.waiting.remove(&output.turn) {
            output.write(&mut buffer);
            output.spare.push(buffer);
            output.turn += 1;
        }
        self.turned.notify_all();
        output.error.is_none()
    }
}

/// A thread that panics must not leave the others waiting for its parcel.
impl Drop for Sink<'_, '_> {
    fn drop(&mut self) {
        if thread::panicking() {
            lock(self.output).error = Some(io::ErrorKind::Other.into());
            self.turned.notify_all();
        }
    }
}

impl Write for Sink<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.buffer.extend_from_slice(bytes);
        self.relieve();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Renders each parcel with one of the functions that `renderer` makes, one for each thread. The
/// second value that comes with a parcel is passed on.
pub fn print<'t, T, R: FnMut(&Parcel<'t>, T, &mut Sink<'_, '_>)>(
    parcels: impl Iterator<Item = (Parcel<'t>, T)> + Send,
    renderer: impl Fn() -> R + Sync,
    out: &mut (dyn Write + Send),
) -> io::Result<()> {
    let parcels = Mutex::new(parcels.fuse().enumerate());
    let (turn, waiting, spare, error) = Default::default();
    let (output, turned) =
        (Mutex::new(Output { out, turn, waiting, spare, error }), Condvar::new());
    let work = |after_parcel: &mut dyn FnMut(usize)| {
        let mut sink = Sink { buffer: Vec::new(), number: 0, output: &output, turned: &turned };
        let mut render = None;
        loop {
            let Some((number, (parcel, extra))) = lock(&parcels).next() else { return };
            sink.number = number;
            render.get_or_insert_with(&renderer)(&parcel, extra, &mut sink);
            if !sink.finish() {
                return;
            }
            after_parcel(number);
        }
    };
    thread::scope(|scope| {
        // Most outputs are done before threads would have started.
        let mut start_others = |number: usize| {
            let cores = || thread::available_parallelism().map_or(1, usize::from);
            for _ in 1..if number == 1 { cores().min(MAX_THREADS) } else { 0 } {
                let builder = thread::Builder::new().name("render".into()).stack_size(STACK);
                // Without more threads it is only slower.
                let _ = builder.spawn_scoped(scope, || work(&mut |_| ()));
            }
        };
        work(&mut start_others);
    });
    let output = output.into_inner().unwrap_or_else(PoisonError::into_inner);
    output.error.map_or_else(|| output.out.flush(), Err)
}
