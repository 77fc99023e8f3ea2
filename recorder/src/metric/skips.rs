//! What each thread keeps of a limited site, so that a skipped call stores only to its own lines.
//!
//! A new thread takes over the counts of one that has ended. So a site that lets one call in a
//! thousand through does that in a program whose threads make one call each, too.

use super::id_table::IdTable;
use crate::{
    base::{chain::Chain, gate::Gate, link::Link},
    run::catalog::CATALOG,
};
use ringtape_format::word::Word;
use std::{
    cell::Cell,
    iter::successors,
    sync::atomic::{AtomicBool, AtomicU16, AtomicU64, AtomicUsize, Ordering::*},
};

/// The calls that all threads have skipped at one site.
pub struct Skips {
    /// The site's place in each thread's table; zero until it has one.
    id: AtomicUsize,
    newest: Link<SkipCount>,
    /// How many of the skipped calls events have reported.
    reported: AtomicU64,
}

/// The part of a [`Share`] that other threads read.
struct SkipCount {
    skipped: AtomicU64,
    older: Option<&'static SkipCount>,
}

/// A stretch of the events' clock in which a site with this period is sure to skip.
#[derive(Clone, Copy, Default)]
pub struct Quiet {
    pub period: u64,
    pub from: u64,
    pub ticks: u64,
}

/// One thread's part of one site's [`Skips`].
pub struct Share {
    count: SkipCount,
    /// The count of the same skipped calls in the thread's lane, which is in the file.
    pub total: Cell<Option<&'static AtomicU64>>,
    /// What [`skipped`](Self::skipped) was at the thread's last event.
    pub at_event: Cell<Option<u64>>,
    pub quiet: Cell<Quiet>,
}

/// A thread's shares of all sites. Only one thread has them at a time.
struct Shares {
    is_taken: AtomicBool,
    by_site: IdTable<Share>,
    /// The epoch of the recording that the shares' totals and clock readings are from, or zero.
    epoch: Cell<u64>,
}

#[allow(unsafe_code)]
// SAFETY: its cells are used only by the thread that has set `is_taken`.
unsafe impl Sync for Shares {}

static ALL_SHARES: Chain<Shares> = Chain::new();
/// The last id that a site was given. It changes under the catalog's lock.
static LAST_ID: AtomicU16 = AtomicU16::new(0);

struct ShareAccess {
    gate: Gate,
    /// A copy of the table in `shares`, which saves a load.
    by_site: IdTable<Share>,
    shares: Cell<Option<&'static Shares>>,
}

thread_local! {
    static LOCAL: ShareAccess =
        const { ShareAccess { gate: Gate::new(), by_site: IdTable::new(), shares: Cell::new(None) } };
}

#[inline(always)]
#[allow(unsafe_code)]
fn with_local<T>(body: impl FnOnce(&ShareAccess) -> T) -> T {
    // SAFETY: the thread-local lives as long as this thread, and the borrow ends with the call.
    body(unsafe { &*LOCAL.with(std::ptr::from_ref) })
}

impl Share {
    #[inline(always)]
    pub fn skipped(&self) -> u64 {
        self.count.skipped.get()
    }

    /// Counts a skipped call, in the file too if the share has its `total`.
    #[inline(always)]
    pub fn skip(&self) {
        let total = self.total.get();
        self.count.skipped.set(self.skipped().wrapping_add(1));
        if let Some(total) = total {
            total.set(total.get().wrapping_add(1));
        }
    }
}

impl Skips {
    pub const fn new() -> Self {
        Self { id: AtomicUsize::new(0), newest: Link::new(), reported: AtomicU64::new(0) }
    }

    /// Counts a call as skipped if `skips` says so, and that takes only stores.
    #[inline(always)]
    pub fn skip_fast(&self, skips: impl FnOnce(&Share) -> bool) -> bool {
        with_local(|local| {
            let _inside = local.gate.enter_fast()?;
            let share = local.by_site.get(self.id.load(Relaxed))?;
            (skips(share) && share.total.get().is_some()).then(|| share.skip())
        })
        .is_some()
    }

    /// Runs `body` with this thread's share, for the recording with this epoch if there is one.
    /// `None` if the thread is interrupting itself, or the system has no memory.
    pub fn with_share<T>(&self, epoch: Option<u64>, body: impl FnOnce(&Share) -> T) -> Option<T> {
        with_local(|local| {
            let inside = local.gate.enter()?;
            let shares = local.shares.get().or_else(take_shares)?;
            local.shares.set(Some(shares));
            if shares.epoch.replace(epoch.unwrap_or(0)) != epoch.unwrap_or(0) {
                for share in shares.by_site.iter() {
                    share.total.set(None);
                    share.quiet.take();
                }
            }
            let share = shares.by_site.get(self.id.load(Relaxed)).or_else(|| self.add(shares))?;
            local.by_site.share(&shares.by_site);
            if let Some(epoch) = epoch {
                inside.open_for(epoch);
            }
            Some(body(share))
        })
    }

    #[cold]
    fn add(&self, shares: &Shares) -> Option<&'static Share> {
        let mut catalog = CATALOG.lock()?;
        if self.id.load(Relaxed) == 0 {
            LAST_ID.store(LAST_ID.load(Relaxed).checked_add(1)?, Relaxed);
            self.id.store(LAST_ID.load(Relaxed).into(), Relaxed);
        }
        let entry = shares.by_site.entry(self.id.load(Relaxed) as u16, &mut catalog.arena)?;
        if entry.get().is_none() {
            let (skipped, total, at_event, quiet) = Default::default();
            let count = SkipCount { skipped, older: self.newest.get() };
            let share = &*catalog.arena.leak(Share { count, total, at_event, quiet })?;
            self.newest.set(&share.count);
            entry.set(Some(share));
        }
        entry.get()
    }

    /// How many calls all threads have skipped.
    pub fn sum(&self) -> u64 {
        successors(self.newest.get(), |count| count.older).map(|count| count.skipped.get()).sum()
    }

    /// How many calls of a [`sum`](Self::sum) no event has reported yet. The caller's event is to
    /// report them.
    pub fn report(&self, sum: u64) -> u64 {
        if sum == 0 { 0 } else { sum.saturating_sub(self.reported.fetch_max(sum, Relaxed)) }
    }
}

#[cold]
fn take_shares() -> Option<&'static Shares> {
    let take = |it: &Shares| !it.is_taken.load(Relaxed) && !it.is_taken.swap(true, Acquire);
    ALL_SHARES.find(take).or_else(|| {
        let new = Shares { is_taken: true.into(), by_site: IdTable::new(), epoch: Cell::new(0) };
        ALL_SHARES.add_in(&mut CATALOG.lock()?.arena, new)
    })
}

/// Passes this thread's shares on. Call it before the thread gives up its lane, which the shares point
/// into.
pub fn release() {
    with_local(|local| {
        let _inside = local.gate.enter()?;
        let shares = local.shares.take()?;
        shares.epoch.set(0);
        shares.is_taken.store(false, Release);
        Some(())
    });
}
