//! Reading on all cores, for whoever needs no order at all.

use super::{Merge, Selection, Trace};
use std::{
    ops::Range,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

/// A share has at least so many batches, or planning it would take longer than reading it.
const MIN_BATCHES: usize = 32;
/// Several for each core, so that all finish at about the same time.
const SHARES_A_CORE: usize = 16;
/// Values may nest 640 deep.
pub const STACK: usize = 16 << 20;

/// One of several stretches of every thread's batches.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub index: usize,
    pub of: usize,
}

impl Share {
    pub const WHOLE: Self = Self { index: 0, of: 1 };

    /// Threads take the shares in different turns, so that those with one batch are spread too.
    pub fn part(self, all: Range<usize>, thread: usize) -> Range<usize> {
        let turn = (self.index + thread) % self.of;
        let bound = |turn: usize| all.start + all.len() * turn / self.of;
        bound(turn)..bound(turn + 1)
    }
}

impl Trace {
    /// Has `read` go through merges that together have each selected record once. Each core works
    /// on a state of its own, and those are returned.
    pub fn read_in_shares<'t, S: Send>(
        &'t self,
        selection: &Selection,
        new: impl Fn() -> S + Sync,
        read: impl Fn(&mut S, Merge<'t>) + Sync,
    ) -> Vec<S> {
        let threads = || self.runs.iter().flat_map(|run| &run.threads);
        let batches: usize = threads().map(|thread| thread.batches.len()).sum();
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let of = (batches / MIN_BATCHES.max(threads().count())).clamp(1, SHARES_A_CORE * cores);
        let (taken, done) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let work = || {
            let mut state = new();
            while let index = taken.fetch_add(1, Relaxed)
                && index < of
            {
                read(&mut state, Merge::share(self, selection, Share { index, of }));
                self.progress.report(done.fetch_add(1, Relaxed) + 1, of);
            }
            state
        };
        thread::scope(|scope| {
            // Without more threads it is only slower.
            let start = |_| thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work).ok();
            let others: Vec<_> = (1..cores.min(of)).filter_map(start).collect();
            let finish = |other: thread::ScopedJoinHandle<'_, S>| {
                other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            std::iter::once(work()).chain(others.into_iter().map(finish)).collect()
        })
    }
}
