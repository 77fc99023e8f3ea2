//! Timing on a noisy machine: short batches in turn, and medians.

use crate::floor;
use std::{
    hint::black_box,
    sync::OnceLock,
    time::{Duration, Instant},
};

const ROUNDS: usize = 301;
const BATCH: u64 = 20_000;
/// Where the standard event's counter starts.
pub const FIRST: u64 = 1_000_000;

/// Work that is done for a range of numbers, in a loop of its own.
pub type Batch<'a> = Box<dyn FnMut(std::ops::Range<u64>) + 'a>;

pub fn batch<'a>(mut work: impl FnMut(u64) + 'a) -> Batch<'a> {
    Box::new(move |numbers| numbers.for_each(&mut work))
}

/// The yardstick.
pub fn clock() -> Batch<'static> {
    batch(|_| _ = black_box(floor::counter()))
}

/// The value that `fraction` of all do not exceed.
pub fn quantile(values: &mut [f64], fraction: f64) -> f64 {
    let index = ((values.len() - 1) as f64 * fraction).round() as usize;
    *values.select_nth_unstable_by(index, f64::total_cmp).1
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(&mut values.into_iter().collect::<Vec<_>>(), 0.5)
}

/// The nanoseconds that `work` takes.
pub fn time(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_nanos() as f64
}

/// The nanoseconds of one step of a batch.
pub fn per_step(batch: &mut Batch<'_>) -> f64 {
    time(|| batch(black_box(FIRST)..black_box(FIRST + BATCH))) / BATCH as f64
}

/// Each one's median nanoseconds a step. They take turns, so all meet the same noise.
pub fn side_by_side<const N: usize>(mut batches: [Batch<'_>; N]) -> [f64; N] {
    let rounds: Vec<_> = (0..ROUNDS).map(|_| batches.each_mut().map(per_step)).collect();
    std::array::from_fn(|index| median(rounds.iter().map(|round| round[index])))
}

/// The nanoseconds of something too short for [`time`], the timer's own included.
#[inline(always)]
pub fn time_short(work: impl FnOnce()) -> f64 {
    let start = floor::ordered_counter();
    work();
    let ticks = floor::ordered_counter() - start;
    ticks as f64 * nanos_per_tick()
}

fn nanos_per_tick() -> f64 {
    static RATE: OnceLock<f64> = OnceLock::new();
    *RATE.get_or_init(|| {
        let start = floor::counter();
        time(|| spin(Duration::from_millis(20))) / (floor::counter() - start) as f64
    })
}

/// Waits without giving up the core.
pub fn spin(duration: Duration) {
    let start = Instant::now();
    while start.elapsed() < duration {}
}
