//! Which ring a writer has. A late thread starts with a small one, and moves up as it fills them.
//!
//! Most of a program's many threads record little, so memory follows use. A thread keeps the rings
//! that it has outgrown, and short-lived threads take the unused chunks of a small ring in turn. So
//! readers see only rings and chunks.

use super::{AT_EXIT, Writer, with_writer};
use crate::{
    ring::pool::{self, Ring, Wish},
    run::{Run, ring_size::next_len},
};
use ringtape_store::sys;
use std::sync::atomic::Ordering::Relaxed;

/// A thread that was refused a larger ring asks again after so many laps of its own.
const RETRY_LAPS: u64 = 16;

impl Writer {
    /// Makes sure of a ring for the next record, which may need the next chunk.
    #[inline]
    pub(super) fn provide_ring(&self, run: &Run, needs_chunk: bool) -> Option<()> {
        match self.ring.get() {
            None => self.take_first_ring(run),
            Some(ring) if needs_chunk && ring.is_outgrown() => {
                self.move_up(run, ring);
                Some(())
            }
            Some(_) => Some(()),
        }
    }

    fn take_first_ring(&self, run: &Run) -> Option<()> {
        if self.ring_refusal.holds() {
            return None;
        }
        let is_late = self.serial() > run.first_threads.load(Relaxed);
        let wish = if is_late { next_step(run, 0) } else { whole(run.config.ring_len()) };
        self.take_ring(run, wish).map(drop)
    }

    #[cold]
    fn move_up(&self, run: &Run, mut ring: Ring) {
        match self.take_ring(run, next_step(run, ring.len())) {
            Some(old) => {
                _ = self.outgrown.iter().find(|it| it.get().is_none()).map(|it| it.set(old))
            }
            None => {
                ring.outgrown_at = ring.generation + RETRY_LAPS * ring.chunk_count();
                self.ring.set(Some(ring));
            }
        }
    }

    /// Takes a new ring. Returns the ring that the writer had before, if any.
    #[cold]
    pub(super) fn take_ring(&self, run: &Run, wish: Wish) -> Option<Option<Ring>> {
        let _errno = sys::KeepErrno::now();
        let Some(ring) = pool::take(run, wish)? else {
            self.ring_refusal.remember();
            return None;
        };
        let old = self.leave_ring();
        ring.watch.set_owner(self.serial());
        self.laps.take();
        self.ring.set(Some(ring));
        AT_EXIT.arm();
        Some(old)
    }

    fn leave_ring(&self) -> Option<Ring> {
        let mut ring = self.ring.take()?;
        ring.records += self.cursor.count();
        self.cursor.close(self.cursor.next_number());
        Some(ring)
    }

    /// Passes all the thread's rings on, the oldest first.
    pub(super) fn give_rings_back(&self, run: &Run) {
        for ring in self.outgrown.iter().filter_map(|ring| ring.take()).chain(self.leave_ring()) {
            pool::give_back(run, ring);
        }
    }
}

/// Whether this thread has no ring, and it is too soon to ask for one again.
#[inline]
pub fn is_refused(run: &Run) -> bool {
    with_writer(|it| it.ring.get().is_none() && it.is_in(run) && it.ring_refusal.holds())
}

/// A ring of `len` bytes that its thread keeps.
pub(super) fn whole(len: usize) -> Wish {
    Wish { len, above: 0, is_step: false }
}

/// The ring that follows one of `above` bytes.
pub(super) fn next_step(run: &Run, above: usize) -> Wish {
    let len = next_len(above, run.config.ring_len());
    Wish { len, above, is_step: len < run.config.ring_len() }
}
