//! Time: the counter that events carry, and the anchors that tie it to the system's clocks.

use super::{
    hot::HOT,
    levels::ENABLED,
    lock::{Lock, Rank},
};
use ringtape_format::record::Anchor;
use ringtape_store::sys;
use std::{
    io,
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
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
}

/// One nanosecond a tick, in the fixed point of [`Hot::scale`](super::hot::Hot::scale).
const ONE: u64 = 1 << 32;
/// Records hold 32 bits of the counter, as a signed offset from their anchor. This is half that reach.
pub const REACH: u64 = 1 << 30;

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

/// The processor's counter. It is not ordered with other instructions, so they hide behind it.
#[inline(always)]
#[allow(unsafe_code, unreachable_code)]
pub fn counter() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has it, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(target_arch = "aarch64")]
    // SAFETY: systems let programs read the virtual counter, and it touches no memory.
    return unsafe {
        let ticks: u64;
        std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack));
        ticks
    };
    0
}

/// Whether the counter runs at one rate, and alike on all cores.
#[allow(unreachable_code)]
fn is_counter_trustworthy() -> bool {
    #[cfg(target_arch = "x86_64")]
    return {
        use std::arch::x86_64::__cpuid;
        let listed_in = |file: &str| {
            let path = format!("/sys/devices/system/clocksource/clocksource0/{file}");
            Some(std::fs::read_to_string(path).ok()?.split_whitespace().any(|name| name == "tsc"))
        };
        let is_invariant =
            || __cpuid(0x8000_0000).eax >= 0x8000_0007 && __cpuid(0x8000_0007).edx >> 8 & 1 == 1;
        // Linux watches the counter, and takes it off the list when it finds it unstable.
        listed_in("current_clocksource") == Some(true)
            || listed_in("available_clocksource") != Some(false) && is_invariant()
    };
    cfg!(target_arch = "aarch64")
}

/// The counter, if it is this run's clock.
#[inline(always)]
pub fn trusted_counter() -> Option<u64> {
    HOT.uses_counter.load(Relaxed).then(counter)
}

/// Now, for spans and timers.
#[inline(always)]
pub fn precise() -> u64 {
    trusted_counter().unwrap_or_else(without_counter)
}

#[cold]
#[inline(never)]
fn without_counter() -> u64 {
    INJECTED.get().map_or_else(|| sys::now(sys::Clock::Monotonic), |clock| clock().ticks)
}

/// Now, for something that will be timed. Zero while nothing is recording.
#[inline(always)]
pub fn start_timing() -> u64 {
    if ENABLED && HOT.is_wanted.load(Relaxed) { precise() } else { 0 }
}

/// Now, for events: the ticker's last reading if there is a ticker, or else `precise`'s.
#[inline(always)]
pub fn for_event(precise: impl FnOnce() -> u64) -> u64 {
    match HOT.published.load(Relaxed) {
        0 => precise(),
        ticks => ticks,
    }
}

pub fn is_coarse() -> bool {
    HOT.published.load(Relaxed) != 0
}

/// Whether [`for_event`] may be given [`counter`].
pub fn needs_no_call() -> bool {
    HOT.uses_counter.load(Relaxed) || is_coarse()
}

pub fn monotonic() -> u64 {
    INJECTED.get().map_or_else(|| sys::now(sys::Clock::Monotonic), |clock| clock().mono)
}

/// All three clocks at one moment. Safe in a signal handler.
pub fn anchor() -> Anchor {
    let anchor = INJECTED.get().map_or_else(read_clocks, |clock| clock());
    if anchor.mono >= NEXT_CALIBRATION.load(Relaxed) {
        calibrate(&anchor);
    }
    anchor
}

fn read_clocks() -> Anchor {
    let read = || {
        let before = sys::now(sys::Clock::Monotonic);
        let (ticks, wall) = (counter(), sys::now(sys::Clock::Wall));
        let spread = sys::now(sys::Clock::Monotonic).saturating_sub(before);
        let mono = before + spread / 2;
        let ticks = if HOT.uses_counter.load(Relaxed) { ticks } else { mono };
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
pub fn start(clock: Clock) -> (&'static str, Anchor) {
    let is_injected = INJECTED.get().is_some();
    let uses_counter = clock != Clock::Monotonic && !is_injected && is_counter_trustworthy();
    HOT.uses_counter.store(uses_counter, Relaxed);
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

/// Nanoseconds from one [`precise`] reading to a later one. Zero if the counter went back.
#[inline(always)]
pub fn elapsed(start: u64, end: u64) -> u64 {
    short_elapsed(start, end).unwrap_or_else(|| long_elapsed(end.wrapping_sub(start)))
}

/// As [`elapsed`], for up to a few milliseconds.
#[inline(always)]
pub fn short_elapsed(start: u64, end: u64) -> Option<u64> {
    let ticks = end.wrapping_sub(start);
    (ticks < 1 << 24).then(|| ticks.wrapping_mul(HOT.scale.load(Relaxed)) >> 32)
}

/// A long time deserves the best rate that there is. One longer than the process has been recording
/// comes from a counter that jumped, or from an earlier recording's clock, and counts as zero.
#[cold]
#[inline(never)]
fn long_elapsed(ticks: u64) -> u64 {
    let age = anchor().mono.saturating_sub(FIRST_START.load(Relaxed));
    let nanos = to_nanos((ticks as i64).max(0) as u64);
    if nanos / 2 <= age { nanos } else { 0 }
}

/// For how many ticks an anchor serves, `age` nanoseconds into the run. A reader must extrapolate
/// past the last anchor, so that is never far compared with the time that the rate is known from.
pub fn validity(age: u64) -> u64 {
    let nanos = age.saturating_mul(16).clamp(1_000_000, 1_000_000_000);
    ((nanos << 32) / HOT.scale.load(Relaxed).max(1)).clamp(1, 2 * REACH - 1)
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
