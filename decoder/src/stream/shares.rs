//! Reading on all cores, for whoever needs no order at all.

use super::{Merge, Selection, merge::Share};
use crate::source::Trace;
use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

/// A share has at least so many batches, or planning it would take longer than reading it.
const MIN_BATCHES: usize = 32;
/// Several for each core, so that all finish at about the same time.
const SHARES_A_CORE: usize = 16;
/// Values may nest 640 deep.
pub const STACK: usize = 16 << 20;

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
