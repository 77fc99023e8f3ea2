//! Time: the counter that events carry, and the anchors that tie it to the system's clocks.

use super::{
    counter,
    gate::rarely,
    hot::HOT,
    levels::ENABLED,
    lock::{Lock, Rank},
};
use ringtape_format::record::Anchor;
use ringtape_store::sys;
use std::{
    cell::Cell,
    io,
    sync::{
        OnceLock,
        atomic::{
            AtomicU64,
            Ordering::{Acquire, Relaxed},
        },
    },
    time::Duration,
};

/// Where events get their time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clock {
    /// The processor's counter if it can be trusted, else the monotonic clock.
    #[default]
    Auto,
    /// The system's monotonic clock.
    Monotonic,
    /// A thread reads the time each millisecond, and events copy it. Spans and timers stay precise.
    Coarse,
    /// The processor's counter, even where the system does not vouch for it.
    Counter,
}

/// Which readings of the clock wait until all earlier instructions have finished.
///
/// ```no_run
/// ringtape::Config::new().ordered(ringtape::Ordered::All).init()?;
/// # Ok::<(), ringtape::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ordered {
    /// The readings of spans and timers, so that a cache miss is billed to the scope that has it.
    #[default]
    Spans,
    /// The readings of events too, so that an effect on one thread is never stamped before its cause on
    /// another.
    All,
    /// No reading waits. This is the cheapest, and right for spans of several microseconds and more.
    Off,
}

/// One nanosecond a tick, in the fixed point of [`Hot::scale`](super::hot::Hot::scale).
const ONE: u64 = 1 << 32;
/// Records hold 32 bits of the counter, as a signed offset from their anchor. This is half that reach.
pub const REACH: u64 = 1 << 30;
/// So many ticks are a few milliseconds.
pub const SHORT: u64 = 1 << 24;

static INJECTED: OnceLock<fn() -> Anchor> = OnceLock::new();
/// What the counter's rate is measured from.
pub static BASELINE: Lock<Anchor> =
    Lock::new(Rank::ClockBaseline, Anchor { ticks: 0, mono: 0, wall: 0 });
/// The monotonic time at which the first recording began.
static FIRST_START: AtomicU64 = AtomicU64::new(u64::MAX);
/// The monotonic time after which the rate is worth measuring again.
static NEXT_CALIBRATION: AtomicU64 = AtomicU64::new(u64::MAX);

/// For ringtape's tests: replaces all three clocks. Call it before `init`.
pub fn inject_clock(clock: fn() -> Anchor) {
    let _ = INJECTED.set(clock);
}

/// Where a reading of the time comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
struct ClockSource(u8);

impl ClockSource {
    /// The system orders its own readings. It is the source before any recording.
    const MONOTONIC: Self = Self(0);
    const COUNTER: Self = Self(1);
    const ORDERED_COUNTER: Self = Self(2);
    const COARSE: Self = Self(3);
    const ORDERED_COARSE: Self = Self(4);
    const INJECTED: Self = Self(5);

    #[inline(always)]
    fn of_events() -> Self {
        Self(HOT.event_source.load(Relaxed))
    }

    #[inline(always)]
    fn of_timings() -> Self {
        Self(HOT.timing_source.load(Relaxed))
    }

    #[inline(always)]
    fn read(self) -> u64 {
        match self {
            Self::MONOTONIC => sys::now(sys::Clock::Monotonic),
            Self::COUNTER => counter::read(),
            _ => self.read_other(),
        }
    }

    #[inline(never)]
    fn read_other(self) -> u64 {
        if matches!(self, Self::ORDERED_COUNTER | Self::ORDERED_COARSE) {
            counter::wait_for_earlier_work();
        }
        match self {
            Self::COUNTER | Self::ORDERED_COUNTER => counter::read(),
            Self::COARSE | Self::ORDERED_COARSE => HOT.published.load(Relaxed),
            _ => INJECTED.get().map_or(0, |clock| clock().ticks),
        }
    }
}

/// A thread's note of which clocks its fast paths can read. Each is a flag of its own, which takes
/// fewer instructions to test than a [`ClockSource`], and is on no shared line.
pub struct QuickClocks {
    events_read_counter: Cell<bool>,
    events_are_coarse: Cell<bool>,
    events_are_monotonic: Cell<bool>,
    timings_are_ordered: Cell<bool>,
    timings_are_unordered: Cell<bool>,
}

impl QuickClocks {
    /// No clock is quick until [`choose`](Self::choose) is called.
    pub const fn new() -> Self {
        Self {
            events_read_counter: Cell::new(false),
            events_are_coarse: Cell::new(false),
            events_are_monotonic: Cell::new(false),
            timings_are_ordered: Cell::new(false),
            timings_are_unordered: Cell::new(false),
        }
    }

    /// Takes the clocks of the run in progress.
    pub fn choose(&self) {
        self.events_read_counter.set(ClockSource::of_events() == ClockSource::COUNTER);
        self.events_are_coarse.set(ClockSource::of_events() == ClockSource::COARSE);
        self.events_are_monotonic.set(ClockSource::of_events() == ClockSource::MONOTONIC);
        self.timings_are_ordered.set(ClockSource::of_timings() == ClockSource::ORDERED_COUNTER);
        self.timings_are_unordered.set(ClockSource::of_timings() == ClockSource::COUNTER);
    }

    /// As [`for_event`], if that takes no call.
    #[inline(always)]
    pub fn for_event(&self) -> Option<u64> {
        if self.events_read_counter.get() {
            return Some(counter::read());
        }
        rarely();
        self.events_are_coarse.get().then(|| HOT.published.load(Relaxed))
    }

    #[inline(always)]
    pub fn events_are_monotonic(&self) -> bool {
        self.events_are_monotonic.get()
    }

    /// As [`precise`], if that takes no call.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn precise(&self) -> Option<u64> {
        if self.timings_are_ordered.get() {
            counter::wait_for_earlier_work();
        } else {
            rarely();
            if !self.timings_are_unordered.get() {
                return None;
            }
        }
        Some(counter::read())
    }
}

/// Now, for events.
#[inline(always)]
pub fn for_event() -> u64 {
    ClockSource::of_events().read()
}

/// Now, for spans and timers.
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn precise() -> u64 {
    match ClockSource::of_timings() {
        ClockSource::ORDERED_COUNTER => counter::wait_for_earlier_work(),
        ClockSource::COUNTER => {}
        _ => return precise_with_call(),
    }
    counter::read()
}

/// As [`precise`], if that takes no call and causes are off. So asking about causes costs nothing.
#[inline(always)]
pub fn precise_unless_watched() -> Option<u64> {
    match ClockSource(HOT.unwatched_source.load(Relaxed)) {
        ClockSource::ORDERED_COUNTER => counter::wait_for_earlier_work(),
        ClockSource::COUNTER => {}
        _ => return None,
    }
    Some(counter::read())
}

/// Whether [`precise_unless_watched`] has an answer.
#[inline(always)]
pub fn is_unwatched() -> bool {
    matches!(
        ClockSource(HOT.unwatched_source.load(Relaxed)),
        ClockSource::ORDERED_COUNTER | ClockSource::COUNTER
    )
}

/// Has spans of more than so many nanoseconds get their causes, or none.
pub fn watch_spans(above: Option<u64>) {
    let source = if above.is_some() { ClockSource::MONOTONIC } else { ClockSource::of_timings() };
    HOT.slow_above.store(above.unwrap_or(u64::MAX), Relaxed);
    HOT.unwatched_source.store(source.0, Relaxed);
}

#[inline(never)]
fn precise_with_call() -> u64 {
    ClockSource::of_timings().read()
}

/// Now, for something that will be timed. Zero if there is no recording, and has been one.
#[inline(always)]
pub fn start_timing() -> u64 {
    if is_wanted() { precise() } else { start_early() }
}

/// A start before the first recording is in nanoseconds of the monotonic clock, as the counter's rate
/// is not known yet. Its two highest bits are `EARLY_START`.
const EARLY_START: u64 = 0b10 << 62;

#[cold]
fn start_early() -> u64 {
    // The flags are read in this order, as a recording is wanted before it ends the early time.
    match ENABLED && HOT.is_early.load(Acquire) {
        false if is_wanted() => precise(),
        false => 0,
        true => EARLY_START | sys::now(sys::Clock::Monotonic),
    }
}

/// Whether a [start](start_timing) came before the first recording.
#[inline(always)]
pub fn is_early(start: u64) -> bool {
    start >> 62 == EARLY_START >> 62
}

/// Whether there is a recording to time anything for.
#[inline(always)]
pub fn is_wanted() -> bool {
    ENABLED && HOT.is_wanted.load(Relaxed)
}

pub fn is_coarse() -> bool {
    matches!(ClockSource::of_events(), ClockSource::COARSE | ClockSource::ORDERED_COARSE)
}

fn uses_counter() -> bool {
    counter::EXISTS
        && matches!(ClockSource::of_timings(), ClockSource::COUNTER | ClockSource::ORDERED_COUNTER)
}

pub fn monotonic() -> u64 {
    INJECTED.get().map_or_else(|| sys::now(sys::Clock::Monotonic), |clock| clock().mono)
}

/// All three clocks at one moment. Safe in a signal handler.
pub fn anchor() -> Anchor {
    let anchor = INJECTED.get().map_or_else(|| read_clocks(uses_counter()), |clock| clock());
    if anchor.mono >= NEXT_CALIBRATION.load(Relaxed) {
        calibrate(&anchor);
    }
    anchor
}

/// As [`anchor`], before it is known whether the run will use the counter. See [`anchor_in_run`].
pub fn anchor_before_run() -> Anchor {
    INJECTED.get().map_or_else(|| read_clocks(counter::EXISTS), |clock| clock())
}

/// An [`anchor_before_run`], with the ticks of the run in progress.
pub fn anchor_in_run(early: Anchor) -> Anchor {
    let has_ticks = uses_counter() || INJECTED.get().is_some();
    Anchor { ticks: if has_ticks { early.ticks } else { early.mono }, ..early }
}

fn read_clocks(uses_counter: bool) -> Anchor {
    let read = || {
        let before = sys::now(sys::Clock::Monotonic);
        let (ticks, wall) = (counter::read(), sys::now(sys::Clock::Wall));
        let spread = sys::now(sys::Clock::Monotonic).saturating_sub(before);
        let mono = before + spread / 2;
        let ticks = if uses_counter { ticks } else { mono };
        (spread, Anchor { ticks, mono, wall })
    };
    // A reading that was interrupted, or that missed the cache, is taken again.
    let mut best = read();
    for _ in 0..4 {
        if best.0 > 250 {
            best = std::cmp::min_by_key(best, read(), |(spread, _)| *spread);
        }
    }
    best.1
}

/// Measures the rate over the whole time since the baseline.
#[cold]
fn calibrate(now: &Anchor) {
    let Some(mut baseline) = BASELINE.try_lock() else { return };
    let age = now.mono.saturating_sub(baseline.mono);
    let ticks = now.ticks.wrapping_sub(baseline.ticks);
    let Some(scale) = (u128::from(age) << 32).checked_div(ticks.into()) else { return };
    let (scale, known) = (u64::try_from(scale).unwrap_or(u64::MAX), HOT.scale.load(Relaxed));
    if known == 0 || scale.abs_diff(known) <= known / 64 {
        HOT.scale.store(scale, Relaxed);
    } else {
        // The counter has jumped: the rate stands, and is measured from here on.
        *baseline = *now;
    }
    NEXT_CALIBRATION.store(now.mono.saturating_add(age), Relaxed);
}

/// Chooses the source for a new run. Returns its name and the run's first anchor.
pub fn start(clock: Clock, ordered: Ordered) -> (&'static str, Anchor) {
    let is_injected = INJECTED.get().is_some();
    let uses_counter = !is_injected
        && (clock == Clock::Counter || clock != Clock::Monotonic && counter::is_trustworthy());
    let precise = |is_ordered: bool| match (uses_counter, is_ordered) {
        (true, true) => ClockSource::ORDERED_COUNTER,
        (true, false) => ClockSource::COUNTER,
        _ if is_injected => ClockSource::INJECTED,
        _ => ClockSource::MONOTONIC,
    };
    let of_events = match (clock, ordered) {
        (Clock::Coarse, Ordered::All) => ClockSource::ORDERED_COARSE,
        (Clock::Coarse, _) => ClockSource::COARSE,
        _ => precise(ordered == Ordered::All),
    };
    HOT.event_source.store(of_events.0, Relaxed);
    HOT.timing_source.store(precise(ordered != Ordered::Off).0, Relaxed);
    NEXT_CALIBRATION.store(u64::MAX, Relaxed);
    let (first, is_scaled) = (anchor(), uses_counter || is_injected);
    FIRST_START.fetch_min(first.mono, Relaxed);
    HOT.scale.store(if is_scaled { 0 } else { ONE }, Relaxed);
    if let Some(mut baseline) = BASELINE.lock().filter(|_| is_scaled) {
        *baseline = first;
    }
    let name = match clock {
        Clock::Coarse => "coarse",
        _ if is_scaled => "counter",
        _ => "monotonic",
    };
    (name, first)
}

/// The run's second anchor. Setting up the file took long enough to tell the rate.
pub fn second_anchor() -> Anchor {
    if HOT.scale.load(Relaxed) == 0 {
        NEXT_CALIBRATION.store(0, Relaxed);
    }
    anchor()
}

/// Nanoseconds in `ticks`.
#[inline(always)]
pub fn to_nanos(ticks: u64) -> u64 {
    ((u128::from(ticks) * u128::from(HOT.scale.load(Relaxed))) >> 32) as u64
}

/// Ticks in `nanos`, which are fewer than 2³². Zero while the rate is not known.
pub fn to_ticks(nanos: u64) -> u64 {
    (nanos << 32).checked_div(HOT.scale.load(Relaxed)).unwrap_or(0)
}

/// About when the counter showed `ticks`, on the monotonic clock.
#[inline]
pub fn mono_at(anchor: &Anchor, ticks: u64) -> u64 {
    match ticks.wrapping_sub(anchor.ticks) as i64 {
        after @ 0.. => anchor.mono.saturating_add(to_nanos(after as u64)),
        before => anchor.mono.saturating_sub(to_nanos(before.unsigned_abs())),
    }
}

/// Nanoseconds from one [`precise`] reading to a later one. Zero if the counter went back.
#[inline(always)]
pub fn elapsed(start: u64, end: u64) -> u64 {
    short_elapsed(start, end, SHORT).unwrap_or_else(|| long_elapsed(start, end))
}

/// The ticks below which a span is [short](short_elapsed), and too quick to get a cause.
pub fn quick_ticks() -> u64 {
    let ticks = to_ticks(HOT.slow_above.load(Relaxed).min(u32::MAX.into()));
    // The rate may yet be corrected.
    (ticks - ticks / 32).min(SHORT)
}

/// As [`elapsed`], for fewer ticks than `below`, which is at most [`SHORT`].
#[cfg_attr(not(debug_assertions), inline(always))]
pub fn short_elapsed(start: u64, end: u64, below: u64) -> Option<u64> {
    let ticks = end.wrapping_sub(start);
    (ticks < below).then(|| short_to_nanos()(ticks))
}

/// As [`to_nanos`] for fewer ticks than [`SHORT`], at one rate for all its calls.
#[inline(always)]
pub fn short_to_nanos() -> impl Fn(u64) -> u64 {
    let scale = HOT.scale.load(Relaxed);
    move |ticks| ticks.wrapping_mul(scale) >> 32
}

/// A long time deserves the best rate that there is. One longer than the process has been recording
/// comes from a counter that jumped, or from an earlier recording's clock, and counts as zero.
#[cold]
#[inline(never)]
fn long_elapsed(start: u64, end: u64) -> u64 {
    if is_early(start) && !is_early(end) {
        return sys::now(sys::Clock::Monotonic).saturating_sub(start - EARLY_START);
    }
    let ticks = end.wrapping_sub(start);
    let age = recording_age();
    let nanos = to_nanos((ticks as i64).max(0) as u64);
    if nanos / 2 <= age { nanos } else { 0 }
}

/// The nanoseconds since the process's first recording began.
pub fn recording_age() -> u64 {
    anchor().mono.saturating_sub(FIRST_START.load(Relaxed))
}

/// For how many ticks an anchor serves, `age` nanoseconds into the run. A reader must extrapolate
/// past the last anchor, so that is never far compared with the time that the rate is known from.
/// The end of a span may come up to [`SHORT`] later.
pub fn validity(age: u64) -> u64 {
    let nanos = age.saturating_mul(16).clamp(1_000_000, 1_000_000_000);
    ((nanos << 32) / HOT.scale.load(Relaxed).max(1)).clamp(1, 2 * REACH - SHORT - 1)
}

/// Starts the thread that publishes the time each millisecond, until [`stop_ticker`].
pub fn start_ticker() -> io::Result<()> {
    let mut last = precise().max(1);
    HOT.published.store(last, Relaxed);
    let tick = move || {
        loop {
            std::thread::sleep(Duration::from_millis(1));
            let now = precise().max(1);
            if HOT.published.compare_exchange(last, now, Relaxed, Relaxed).is_err() {
                return;
            }
            last = now;
        }
    };
    sys::spawn_helper("ringtape-clock", tick).map(drop).inspect_err(|_| stop_ticker())
}

pub fn stop_ticker() {
    HOT.published.store(0, Relaxed);
}
