//! What happens to a writer when its thread warms up, takes a new name, or ends.

use super::{Stamp, Writer, is_fast, rings, with_writer};
use crate::{
    base::{clock, thread::AtExit},
    ring::pool,
    run::{self, Run, catalog::CATALOG, ring_size},
};
use ringtape_format::{
    catalog::{EndedThread, Lifetime},
    severe::Severity,
};
use ringtape_store::sys;
use std::sync::atomic::Ordering::Relaxed;

/// The catalog lists this many ended threads, and the beginnings of as many.
const MAX_ENDED_THREADS: usize = 4096;

pub static AT_EXIT: AtExit = AtExit::new(release);

/// Has this thread's next record take the slow path, and the thread's name with it. Until then the
/// ring gains nothing.
pub fn note_new_name() {
    with_writer(|writer| {
        writer.is_renamed.set(true);
        writer.gate.enter();
    });
}

/// The bytes of this thread's ring, if it has the one that it will keep.
pub fn held_len(run: &Run) -> Option<usize> {
    with_writer(|writer| writer.final_len().filter(|_| writer.is_in(run)))
}

/// Gives this thread a ring now: of `len` bytes, or else of the usual size unless it has one.
pub fn warm(run: &'static Run, len: Option<usize>) {
    with_writer(|writer| {
        let inside = writer.gate.enter()?;
        writer.join(run);
        let held = writer.final_len();
        let len = len.map(ring_size::ring_len).or(held).unwrap_or(run.config.ring_len());
        let old =
            if held == Some(len) { None } else { writer.take_ring(run, rings::whole(len))? };
        if writer.cursor.chunk_head().is_none() {
            writer.open_chunk(run, writer.take_anchor(run, Stamp::Event))?;
        }
        run.stories.prepare(run);
        for severity in [Severity::Error, Severity::Warning] {
            writer.copiers[severity as usize].warm(run, severity);
        }
        // The old ring is given back only now: until the new chunk restated them, the open scopes'
        // values were in the old ring.
        if let Some(old) = old {
            pool::give_back(run, old);
        }
        (is_fast(run) && !writer.is_renamed.get()).then(|| inside.open_for(run.epoch))
    });
}

fn release() {
    with_writer(|writer| writer.release(run::current().filter(|run| writer.is_in(run))?));
}

impl Writer {
    fn final_len(&self) -> Option<usize> {
        self.ring.get().filter(|ring| !ring.is_step()).map(|ring| ring.len())
    }

    /// Lists the beginning of a thread that is about to write its first record.
    #[cold]
    pub(super) fn note_beginning(&self, run: &Run) -> Option<()> {
        if self.serial() as usize > MAX_ENDED_THREADS {
            return None;
        }
        let (_errno, lifetime) =
            (sys::KeepErrno::now(), Lifetime { began: clock::monotonic(), ended: 0 });
        CATALOG.lock()?.space_of(run)?.append_entry(lifetime.write(self.serial(), &mut [0; 32])?)
    }

    /// For a thread that ends: passes its rings on, and notes its final counts.
    pub(super) fn release(&self, run: &Run) -> Option<()> {
        let _inside = self.gate.enter()?;
        self.scopes.forget_values();
        self.give_rings_back(run);
        let mut catalog = CATALOG.lock_patiently()?;
        for (copier, severity) in self.copiers.iter().zip(Severity::ALL) {
            copier.release(&mut catalog, run, severity);
        }
        let space = catalog.space_of(run)?;
        space.ended_threads += 1;
        if space.ended_threads > MAX_ENDED_THREADS {
            return None;
        }
        let (written, dropped) = (self.cursor.next_number(), self.dropped.load(Relaxed));
        let ended = EndedThread { thread: self.thread.get(), written, dropped };
        space.append_entry(ended.write(&mut [0; 128])?)?;
        let lifetime = Lifetime { began: 0, ended: clock::monotonic() };
        space.append_entry(lifetime.write(self.serial(), &mut [0; 32])?)
    }
}
