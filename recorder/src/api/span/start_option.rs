//! `start:`: from the caller's `Instant` or `SystemTime` to the nanoseconds before the call.
//!
//! Asking the system for its time would cost several readings of the counter. So a thread keeps a
//! [`Baseline`] for each of the two clocks, and goes on from it by the counter for a millisecond.

use crate::base::{clock, gate::Gate};
use ringtape_format::catalog::REFUSED_START;
use std::{
    cell::Cell,
    sync::atomic::{Ordering::SeqCst, compiler_fence},
    thread::LocalKey,
    time::{Duration, Instant, SystemTime},
};

/// The nanoseconds for which a baseline serves. Even a clock that is slewed by 500 ppm strays only
/// half a microsecond from the counter in that time.
const VALIDITY: u64 = 1_000_000;
/// How far a baseline's horizon lies after its reading. A whole second is quick to add.
const AHEAD: Duration = Duration::from_secs(1);
/// A reading of the system's time that took more nanoseconds was interrupted, and is taken again.
const MAX_SPREAD: u64 = 1_000;
/// A start is refused if it lies more than a day before the process's first recording. That lets a
/// queue's backlog through, and keeps out a timestamp that was never set or has the wrong unit.
const MAX_AGE: u64 = 24 * 3600 * 1_000_000_000;

/// What `start:` takes. `S` is `Instant` or `SystemTime`.
#[diagnostic::on_unimplemented(
    message = "`start:` takes an `Instant` or a `SystemTime`, not `{Self}`",
    label = "when the span began",
    note = "for work that took a `Duration`, write `start: Instant::now() - took`"
)]
pub trait IntoStart<S> {
    /// The same moment, as an `S`.
    fn into_start(self) -> S;
}

/// Tokio's `Instant` is among the types that convert.
#[diagnostic::do_not_recommend]
impl<T: Into<Instant>> IntoStart<Instant> for T {
    #[inline(always)]
    fn into_start(self) -> Instant {
        self.into()
    }
}

#[diagnostic::do_not_recommend]
impl IntoStart<SystemTime> for SystemTime {
    #[inline(always)]
    fn into_start(self) -> Self {
        self
    }
}

/// When a span began. `()` stands for its call.
pub trait Start: Copy {
    /// The nanoseconds from the start to a reading of `ticks` that was just taken, if a baseline tells
    /// them and they raise no doubt.
    fn before_at_once(self, ticks: u64) -> Option<u64>;
    /// As [`before_at_once`](Self::before_at_once), but by the system's time, or [`REFUSED_START`]. It
    /// renews the baseline.
    fn before(self, ticks: u64) -> u64;
}

impl Start for () {
    #[inline(always)]
    fn before_at_once(self, _: u64) -> Option<u64> {
        Some(0)
    }

    fn before(self, _: u64) -> u64 {
        0
    }
}

/// The system's time and the counter at one moment.
pub struct Baseline<T> {
    /// Keeps a signal handler from writing the other fields while the thread does.
    gate: Gate,
    /// Zero while `horizon` is being changed.
    ticks: Cell<u64>,
    /// [`AHEAD`] of the system's time. Every start that can be right lies before it, so one subtraction
    /// serves the starts before the baseline and those after it.
    horizon: Cell<Option<T>>,
}

impl<T> Baseline<T> {
    const fn new() -> Self {
        Self { gate: Gate::new(), ticks: Cell::new(0), horizon: Cell::new(None) }
    }
}

/// A reading of one of the system's clocks.
pub trait Moment: Copy + 'static {
    const BASELINE: &'static LocalKey<Baseline<Self>>;
    fn now() -> Self;
    fn plus(self, time: Duration) -> Option<Self>;
    /// `None` if `earlier` is later.
    fn since(self, earlier: Self) -> Option<Duration>;
}

thread_local! {
    static MONOTONIC: Baseline<Instant> = const { Baseline::new() };
    static WALL: Baseline<SystemTime> = const { Baseline::new() };
}

impl Moment for Instant {
    const BASELINE: &'static LocalKey<Baseline<Self>> = &MONOTONIC;

    fn now() -> Self {
        Self::now()
    }

    fn plus(self, time: Duration) -> Option<Self> {
        self.checked_add(time)
    }

    #[inline(always)]
    fn since(self, earlier: Self) -> Option<Duration> {
        self.checked_duration_since(earlier)
    }
}

impl Moment for SystemTime {
    const BASELINE: &'static LocalKey<Baseline<Self>> = &WALL;

    fn now() -> Self {
        Self::now()
    }

    fn plus(self, time: Duration) -> Option<Self> {
        self.checked_add(time)
    }

    #[inline(always)]
    fn since(self, earlier: Self) -> Option<Duration> {
        self.duration_since(earlier).ok()
    }
}

impl<T: Moment> Start for T {
    #[inline(always)]
    fn before_at_once(self, ticks: u64) -> Option<u64> {
        let (horizon, base) = T::BASELINE.with(|baseline| {
            // In this order, a baseline that a signal handler renews meanwhile lies after `ticks`.
            compiler_fence(SeqCst);
            let horizon = baseline.horizon.get();
            compiler_fence(SeqCst);
            (horizon, baseline.ticks.get())
        });
        let age = clock::short_elapsed(base, ticks, clock::SHORT)?;
        if age >= VALIDITY {
            return None;
        }
        let to_horizon = horizon?.since(self)?;
        if to_horizon.as_secs() >= MAX_AGE / 1_000_000_000 {
            return None;
        }
        (to_horizon.as_nanos() as u64 + age).checked_sub(AHEAD.as_nanos() as u64)
    }

    #[inline(never)]
    fn before(self, ticks: u64) -> u64 {
        let (now, since_call) = match clock::is_early(ticks) {
            // The counter's rate is not known yet, so there can be no baseline.
            true => (T::now(), 0),
            false => {
                let (now, base) = renew_baseline::<T>();
                (now, clock::elapsed(ticks, base))
            }
        };
        let age = now.since(self).and_then(|age| u64::try_from(age.as_nanos()).ok());
        let age = age.filter(|&age| age <= MAX_AGE || age - MAX_AGE <= clock::recording_age());
        age.map_or(REFUSED_START, |age| age.saturating_sub(since_call))
    }
}

/// Returns the system's time, and the counter then.
fn renew_baseline<T: Moment>() -> (T, u64) {
    let read = || {
        let (first, now, last) = (clock::precise(), T::now(), clock::precise());
        let spread = last.saturating_sub(first);
        (clock::to_nanos(spread), now, first + spread / 2)
    };
    let mut best = read();
    for _ in 0..3 {
        if best.0 > MAX_SPREAD {
            best = std::cmp::min_by_key(best, read(), |(spread, ..)| *spread);
        }
    }
    let (_, now, ticks) = best;
    T::BASELINE.with(|baseline| {
        let Some(_inside) = baseline.gate.enter() else { return };
        baseline.ticks.set(0);
        compiler_fence(SeqCst);
        baseline.horizon.set(now.plus(AHEAD));
        compiler_fence(SeqCst);
        baseline.ticks.set(ticks);
    });
    (now, ticks)
}
