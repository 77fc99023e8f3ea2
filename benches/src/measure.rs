//! Timing inside one process on a noisy machine: short batches in turn, and medians.

use crate::{
    counter,
    workload::{FIRST, Workload},
};
use std::{
    collections::BTreeMap,
    hint::black_box,
    ops::Range,
    sync::OnceLock,
    time::{Duration, Instant},
};

const ROUNDS: u64 = 101;
const BATCH: u64 = 10_000;

/// What one run has measured, by name.
pub type Figures = BTreeMap<String, f64>;

pub fn figures(all: impl IntoIterator<Item = (impl Into<String>, f64)>) -> Figures {
    all.into_iter().map(|(name, figure)| (name.into(), figure)).collect()
}

/// Work that is done for a range of numbers, in a loop of its own.
pub type Batch = Box<dyn FnMut(Range<u64>)>;

pub fn batch(mut work: impl FnMut(u64) + 'static) -> Batch {
    Box::new(move |numbers| numbers.for_each(&mut work))
}

/// Does `work` with each event's values.
pub fn batch_of<W: Workload>(mut work: impl FnMut(W::Values) + 'static) -> Batch {
    let mut workload = W::new();
    batch(move |i| work(workload.values(i)))
}

pub fn recording<W: Workload>() -> Batch {
    batch_of::<W>(W::record)
}

/// Formats each event's message into a reused `String`.
pub fn writing<W: Workload>() -> Batch {
    let mut line = String::new();
    batch_of::<W>(move |values| {
        line.clear();
        W::write(values, black_box(&mut line));
    })
}

pub fn clock() -> Batch {
    batch(|_| _ = black_box(counter::read()))
}

/// The least value that `fraction` of all do not exceed.
pub fn quantile(values: &mut [f64], fraction: f64) -> f64 {
    let rank = (values.len() as f64 * fraction).ceil() as usize;
    *values.select_nth_unstable_by(rank.max(1) - 1, f64::total_cmp).1
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(&mut Vec::from_iter(values), 0.5)
}

/// The nanoseconds that `work` takes.
pub fn time(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_nanos() as f64
}

/// The nanoseconds of one step of a batch. Each round goes on counting where the last one ended.
pub fn per_step(batch: &mut Batch, round: u64) -> f64 {
    let first = FIRST + round * BATCH;
    time(|| batch(black_box(first..first + BATCH))) / BATCH as f64
}

/// Each one's median nanoseconds a step. They take turns, so all meet the same noise.
pub fn side_by_side<const N: usize>(mut batches: [(&str, Batch); N]) -> Figures {
    let round = |round| batches.each_mut().map(|(_, batch)| per_step(batch, round));
    let rounds = Vec::from_iter((0..ROUNDS).map(round));
    figures((0..N).map(|at| (batches[at].0, median(rounds.iter().map(|round| round[at])))))
}

/// The nanoseconds of something too short for [`time`], the timer's own included.
#[inline(always)]
pub fn time_short(work: impl FnOnce()) -> f64 {
    let start = counter::read_fenced();
    work();
    let ticks = counter::read_fenced() - start;
    ticks as f64 * nanos_per_tick()
}

fn nanos_per_tick() -> f64 {
    static RATE: OnceLock<f64> = OnceLock::new();
    *RATE.get_or_init(|| {
        let start = counter::read();
        time(|| spin(Duration::from_millis(20))) / (counter::read() - start) as f64
    })
}

/// Waits without giving up the core.
pub fn spin(duration: Duration) {
    let start = Instant::now();
    while start.elapsed() < duration {}
}

/// Returns a function that pushes everything else out of the caches.
pub fn cache_sweeper() -> impl FnMut() {
    let mut junk = vec![1u8; 128 << 20];
    move || black_box(&mut junk).iter_mut().step_by(64).for_each(|byte| *byte ^= 1)
}
