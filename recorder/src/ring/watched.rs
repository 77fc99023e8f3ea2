//! What the watcher sees of the threads: their open spans, which they keep in any case, and their
//! open polls. Nothing here runs unless causes are on.

use super::{open_scopes::OpenScopes, with_writer};
use crate::{
    base::{
        lock::{Lock, Rank},
        memory::List,
        stack,
        thread::{self, AtExit},
        watcher_bell,
    },
    run::{self, Run},
};
use ringtape_format::{link::Link, record::MAX_OPEN, word::Word};
use ringtape_store::sys::{self, Witness};
use std::{
    cell::Cell,
    sync::atomic::{AtomicU64, Ordering::Release},
};

/// Polls that nest deeper than this get no stacks of their own.
const MAX_POLLS: usize = 8;
const _: () = assert!(MAX_OPEN + MAX_POLLS <= size_of::<Witness>() / 8);

pub static AT_EXIT: AtExit = AtExit::new(leave_list);
/// The threads that the watcher looks at. A thread takes itself off the list before its thread-locals
/// go.
pub static THREADS: Lock<List<ListedThread>> = Lock::new(Rank::WatchedThreads, List::new());

/// A thread's open polls, in no order. Only that thread writes them.
struct OpenPolls {
    /// The ticks at which each poll began, or zero in a free slot.
    starts: [AtomicU64; MAX_POLLS],
    spans: [[AtomicU64; 2]; MAX_POLLS],
}

thread_local! {
    static POLLS: OpenPolls = const {
        let spans = [const { [const { AtomicU64::new(0) }; _] }; _];
        OpenPolls { starts: [const { AtomicU64::new(0) }; _], spans }
    };
    /// The epoch of the run that this thread is listed for.
    static LISTED_IN: Cell<u64> = const { Cell::new(0) };
}

#[derive(Clone, Copy)]
pub struct ListedThread {
    epoch: u64,
    id: ThreadId,
    scopes: *const OpenScopes,
    polls: *const OpenPolls,
}

// SAFETY: other threads follow the pointers only under the list's lock, and only to atomics.
unsafe impl Send for ListedThread {}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadId {
    pub serial: u32,
    pub tid: u32,
}

/// A plain span or a poll that a thread is inside.
#[derive(Clone, Copy)]
pub struct WatchedWork {
    pub span: Link,
    /// When the work began, in ticks.
    pub start: u64,
    pub is_poll: bool,
}

impl WatchedWork {
    /// Compares all but the site, which late fields may change meanwhile.
    pub fn is_same(&self, other: &Self) -> bool {
        self.start == other.start && self.span.is_same_span(other.span)
    }
}

impl ListedThread {
    /// # Safety
    /// The listed thread must be the caller, or the caller must hold the list's lock.
    unsafe fn work(&self) -> impl Iterator<Item = WatchedWork> {
        // SAFETY: by this function's contract, the listed thread has not ended.
        let (scopes, polls) = unsafe { (&*self.scopes, &*self.polls) };
        let spans = scopes.spans_from_outside().map(|(number, site, start)| WatchedWork {
            span: Link::new(self.id.serial, number, site),
            start,
            is_poll: false,
        });
        spans.chain(polls.starts.iter().zip(&polls.spans).filter_map(|(start, span)| {
            let start = Some(start.acquire()).filter(|&start| start != 0)?;
            Some(WatchedWork {
                span: zerocopy::transmute!(span.each_ref().map(Word::get)),
                start,
                is_poll: true,
            })
        }))
    }

    fn here(epoch: u64, id: ThreadId) -> Self {
        let scopes = with_writer(|writer| &raw const writer.scopes);
        Self { epoch, id, scopes, polls: POLLS.with(std::ptr::from_ref) }
    }
}

/// Lists this thread and keeps the watcher awake. Call it before a span or a poll, at least every few
/// milliseconds. This thread's writer has joined `run`.
#[inline]
pub(super) fn note_work(run: &Run) {
    if LISTED_IN.get() != run.epoch {
        stack::with_room(|| join_list(run));
    }
    watcher_bell::note_activity();
}

#[cold]
fn join_list(run: &Run) -> Option<()> {
    let _errno = sys::KeepErrno::now();
    // A thread that is ending might get no further chance to leave the list.
    if thread::is_ending() || !AT_EXIT.arm() {
        return None;
    }
    let (thread, is_on_list) = (run.thread(), LISTED_IN.get() != 0);
    let here = ListedThread::here(run.epoch, ThreadId { serial: thread.serial, tid: thread.tid });
    let mut threads = THREADS.lock()?;
    if is_on_list {
        remove_own(&mut threads);
    }
    POLLS.with(|polls| polls.starts.iter().for_each(|start| start.set(0)));
    threads.push(here).map(|()| LISTED_IN.set(run.epoch))
}

fn remove_own(threads: &mut List<ListedThread>) {
    let own = POLLS.with(std::ptr::from_ref);
    if let Some(at) = threads.iter().position(|it| it.polls == own) {
        threads.remove(at);
    }
}

fn leave_list() {
    if let Some(mut threads) = THREADS.lock_patiently() {
        remove_own(&mut threads);
    }
}

/// Empties the list in a forked child, where the other threads are gone.
pub fn forget_parent() {
    if let Some(mut threads) = THREADS.lock() {
        let all = 0..threads.len();
        threads.remove_range(all);
    }
}

/// This thread has begun a poll of `span`, which is of the run with this epoch.
#[inline(never)]
pub fn begin_poll(epoch: u64, span: Link, start: u64) -> Option<()> {
    let run = run::current().filter(|run| run.epoch == epoch && run.causes.is_some())?;
    note_work(run);
    POLLS.with(|polls| {
        let free = polls.starts.iter().position(|start| start.get() == 0)?;
        let words: [u64; 2] = zerocopy::transmute!(span);
        polls.spans[free].iter().zip(words).for_each(|(to, word)| to.store(word, Release));
        polls.starts[free].store(start, Release);
        Some(())
    })
}

/// The poll that began at `start` is over.
#[inline]
pub fn end_poll(start: u64) {
    POLLS.with(|polls| polls.starts.iter().find(|it| it.get() == start).map(|it| it.set(0)));
}

/// Puts in `found` the work that `is_wanted`, by thread.
pub fn collect(
    run: &Run,
    found: &mut Vec<(ThreadId, WatchedWork)>,
    mut is_wanted: impl FnMut(ThreadId, &WatchedWork) -> bool,
) {
    loop {
        found.clear();
        let Some(threads) = THREADS.lock_patiently() else { return };
        let of_run = threads.iter().filter(|it| it.epoch == run.epoch);
        // SAFETY: the lock is held.
        let all = of_run.flat_map(|it| unsafe { it.work() }.map(|work| (it.id, work)));
        let mut wanted = all.filter(|(thread, work)| is_wanted(*thread, work));
        // An allocator may record, or wait for a thread that waits for this lock.
        let room = found.capacity();
        wanted.by_ref().take(room).for_each(|it| found.push(it));
        if wanted.next().is_none() {
            return;
        }
        drop(wanted);
        drop(threads);
        found.reserve(room + 16);
    }
}

/// The starts of all that this thread is inside. Safe in a signal handler.
pub fn witness() -> Witness {
    let (here, mut starts) = (ListedThread::here(0, ThreadId { serial: 0, tid: 0 }), [0; _]);
    // SAFETY: `here` is this thread's own entry.
    starts.iter_mut().zip(unsafe { here.work() }).for_each(|(to, work)| *to = work.start);
    starts
}
