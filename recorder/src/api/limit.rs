//! `first:` and `every:`: which calls of a site are recorded. The others are counted.

use super::totals::{MetricSite, update};
use crate::{
    base::{clock, stack},
    metric::{
        lane,
        skips::{Quiet, Share, Skips},
    },
    run::Run,
};
use ringtape_format::catalog::{MetricKind, SKIPPED, Unit};
use std::{
    num::NonZero,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

/// The longest that a thread skips calls without a look at the system's clock, in nanoseconds.
const LONGEST_QUIET: u64 = 1_000_000_000;

/// The state of one limited site. Only its events store to it.
#[repr(align(64))]
pub struct Limit {
    skips: Skips,
    /// Under `first:`, how many events there were. Under a period, the monotonic time of the last
    /// event.
    events: AtomicU64,
    total: MetricSite,
}

/// Permission to record one event.
pub struct Pass<'a> {
    /// How many skipped calls the event is to report.
    pub skipped: u64,
    /// Where the start of a period is kept.
    period_start: Option<&'a AtomicU64>,
}

/// A period starts anew once its event is written, so a slow event does not shorten the gap after it.
impl Drop for Pass<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(start) = self.period_start {
            start.fetch_max(clock::monotonic(), Relaxed);
        }
    }
}

impl Limit {
    /// `labels` are those of the total that counts the site's skipped calls.
    pub const fn new(labels: &'static [(&'static str, &'static str)]) -> Self {
        let total = MetricSite::new(SKIPPED).with_labels(labels);
        Self { skips: Skips::new(), events: AtomicU64::new(0), total }
    }

    /// Decides on one call under `first:`.
    #[inline(always)]
    pub fn first(&self, count: impl Calls) -> Option<Pass<'_>> {
        let count = count.calls();
        let is_skipped = self.events.load(Relaxed) >= count && self.skips.skip_fast(|_| true);
        if is_skipped { None } else { self.first_slowly(count) }
    }

    #[cold]
    #[inline(never)]
    fn first_slowly(&self, count: u64) -> Option<Pass<'_>> {
        if self.events.load(Relaxed) < count {
            // The sum is read before the event is taken, so that the event reports no call that came
            // after it.
            let sum = self.skips.sum();
            let take = |events| (events < count).then(|| events + 1);
            if self.events.fetch_update(Relaxed, Relaxed, take).is_ok() {
                return Some(Pass { skipped: self.skips.report(sum), period_start: None });
            }
        }
        self.skip_unless(|_| None)
    }

    /// Decides on one call under `every:`.
    #[inline(always)]
    pub fn every(&self, interval: impl Interval) -> Option<Pass<'_>> {
        interval.admit(self)
    }

    #[inline(always)]
    fn one_in(&self, count: u64) -> Option<Pass<'_>> {
        let is_skipped = self.skips.skip_fast(|share| skipped_if_due(share, count).is_none());
        if is_skipped { None } else { self.one_in_slowly(count) }
    }

    #[cold]
    #[inline(never)]
    fn one_in_slowly(&self, count: u64) -> Option<Pass<'_>> {
        self.skip_unless(|share| {
            skipped_if_due(share, count).inspect(|_| share.at_event.set(Some(share.skipped())))
        })
    }

    #[inline(always)]
    fn one_per(&self, period: u64) -> Option<Pass<'_>> {
        let is_skipped = self.skips.skip_fast(|share| {
            let (now, quiet) = (clock::for_event(), share.quiet.get());
            now.wrapping_sub(quiet.from) < quiet.ticks && quiet.period == period
        });
        if is_skipped { None } else { self.one_per_slowly(period) }
    }

    /// Decides on one call under a period, by the system's clock. The events' clock, whose rate is only
    /// measured, spares most readings of the system's.
    #[cold]
    #[inline(never)]
    fn one_per_slowly(&self, period: u64) -> Option<Pass<'_>> {
        let now = clock::monotonic().max(1);
        let take = |last| (last == 0 || now.saturating_sub(last) >= period).then(|| now.max(last));
        let Err(last) = self.events.fetch_update(Relaxed, Relaxed, take) else {
            let skipped = self.skips.report(self.skips.sum());
            return Some(Pass { skipped, period_start: Some(&self.events) });
        };
        self.skip_unless(|share| {
            let (from, now) = (clock::for_event(), clock::monotonic());
            let left = last.saturating_add(period).saturating_sub(now).min(LONGEST_QUIET);
            share.quiet.set(Quiet { period, from, ticks: clock::to_ticks(left - left / 64) });
            None
        })
    }

    /// Counts the call as skipped, unless `passes` gives the number of skipped calls that its event is
    /// to report.
    fn skip_unless(&self, passes: impl FnOnce(&Share) -> Option<u64>) -> Option<Pass<'_>> {
        let skipped = stack::with_room(|| {
            let _errno = ringtape_store::sys::KeepErrno::now();
            let totals = update::prepare_totals();
            let run = totals.flatten();
            // A thread must pass its shares on when it ends. A recording has installed the hook for
            // that; without a recording it is installed here.
            if run.is_some() || lane::AT_EXIT.install().is_ok() {
                lane::AT_EXIT.arm();
            }
            let decided = self.skips.with_share(run.map(|run| run.epoch), |share| {
                passes(share).or_else(|| {
                    self.skip(share, totals);
                    None
                })
            });
            if decided.is_none() {
                update::drop_update(&self.total, MetricKind::Counter, Unit::Plain);
            }
            decided.flatten()
        });
        skipped.map(|skipped| Pass { skipped, period_start: None })
    }

    fn skip(&self, share: &Share, totals: Option<Option<&Run>>) {
        if let Some(run) = totals.filter(|_| share.total.get().is_none()) {
            share.total.set(lane::counter(run, &self.total));
            if share.total.get().is_none() {
                update::drop_update(&self.total, MetricKind::Counter, Unit::Plain);
            }
        }
        share.skip();
    }
}

/// The calls that a thread has skipped since its last event, if this is the one in `count` to record.
#[inline(always)]
fn skipped_if_due(share: &Share, count: u64) -> Option<u64> {
    let Some(at_event) = share.at_event.get() else { return Some(0) };
    Some(share.skipped().wrapping_sub(at_event)).filter(|&since| since >= count.saturating_sub(1))
}

/// A number of calls.
#[diagnostic::on_unimplemented(message = "`first:` takes an integer, not `{Self}`")]
pub trait Calls {
    /// Zero if the number is negative.
    fn calls(self) -> u64;
}

/// What may stand after `every:`.
#[diagnostic::on_unimplemented(message = "`every:` takes an integer or a `Duration`, not `{Self}`")]
pub trait Interval {
    /// Decides on one call.
    fn admit(self, limit: &Limit) -> Option<Pass<'_>>;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        integers!(@one $type, |count| count);
        integers!(@one NonZero<$type>, |count| count.get());
    )*};
    (@one $type:ty, |$count:ident| $number:expr) => {
        impl Calls for $type {
            #[inline(always)]
            fn calls(self) -> u64 {
                let $count = self;
                u64::try_from($number.max(0)).unwrap_or(u64::MAX)
            }
        }

        impl Interval for $type {
            #[inline(always)]
            fn admit(self, limit: &Limit) -> Option<Pass<'_>> {
                limit.one_in(self.calls())
            }
        }
    };
}

integers!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

impl Interval for Duration {
    #[inline(always)]
    fn admit(self, limit: &Limit) -> Option<Pass<'_>> {
        limit.one_per(u64::try_from(self.as_nanos()).unwrap_or(u64::MAX))
    }
}

impl<T: Calls + Copy> Calls for &T {
    #[inline(always)]
    fn calls(self) -> u64 {
        T::calls(*self)
    }
}

impl<T: Interval + Copy> Interval for &T {
    #[inline(always)]
    fn admit(self, limit: &Limit) -> Option<Pass<'_>> {
        T::admit(*self, limit)
    }
}
