//! Events in a tight loop.

use crate::{
    job,
    measure::{Batch, batch, clock, median, per_step, side_by_side},
    table::Row,
    workload,
};
use std::{hint::black_box, sync::Barrier};

pub fn rows() {
    let figures = job::medians_and_quietest::<7>("events");
    Row::nanos("a bare clock read", figures[0][0]).print();
    let row = |work: &str, at| Row::in_clocks(work, &figures, at, 1.0);
    row("event: no arguments", 1).at_most(1.05);
    row("event: the standard one", 2).at_most(1.05);
    row("event: a `u32` and a 24-byte string", 3).at_most(1.2);
    row("event: a derived struct of six numbers", 4).at_most(1.2);
    row("event: a number and three strings of varying length", 5).print();
    row("a disabled site", 6).at_most(0.1);
    let coarse = job::medians_and_quietest::<2>("coarse");
    Row::in_clocks("the standard event, `RINGTAPE_CLOCK=coarse`", &coarse, 1, 1.0).at_most(0.35);

    let [alone, together, other_alone, other_together] =
        job::medians(5, || job::run("two-threads"));
    Row::nanos("the standard event on two threads at once", together)
        .against("one thread", alone)
        .at_most(1.05);
    Row::nanos("beside it: arithmetic that shares nothing, on two threads", other_together)
        .against("one thread", other_alone)
        .print();

    let folder = job::memory_folder();
    job::figures(&mut job::command("record standard 200000 1048576", folder.path()));
    let (kept, _) = job::kept_and_lost(folder.path());
    Row::of("the standard event in a full ring, overheads included", 1_048_576.0 / kept, "bytes")
        .at_most(30.0);
}

pub fn one_thread(_: &str) -> Vec<f64> {
    ringtape::init().unwrap();
    side_by_side([
        clock(),
        batch(|_| ringtape::info!("tick")),
        batch(workload::standard),
        batch(workload::number_and_string()),
        batch(workload::structure),
        batch(workload::strings),
        batch(|i| ringtape::trace!("EV a={} b={} c={}", i, 3 * i, i as f64 * 0.25)),
    ])
    .into()
}

pub fn coarse(_: &str) -> Vec<f64> {
    ringtape::Config::new().clock(ringtape::Clock::Coarse).init().unwrap();
    side_by_side([clock(), batch(workload::standard)]).into()
}

pub fn two_threads(_: &str) -> Vec<f64> {
    ringtape::init().unwrap();
    let arithmetic = || batch(|i| (1..16).for_each(|by| _ = black_box(i.rotate_left(by) ^ i)));
    [alone_and_together(|| batch(workload::standard)), alone_and_together(arithmetic)].concat()
}

/// The nanoseconds of a step while one thread takes them, and while two do: the slower thread's.
pub fn alone_and_together(make: impl Fn() -> Batch<'static> + Sync) -> [f64; 2] {
    let barrier = Barrier::new(2);
    let measure = |turn: usize| {
        let (mut batch, mut alone, mut together) = (make(), Vec::new(), Vec::new());
        for round in 0..30 {
            barrier.wait();
            if round % 2 == turn {
                alone.extend((0..100).map(|_| per_step(&mut batch)));
            }
            barrier.wait();
            // The first and the last batches may not overlap with the other thread's.
            together.extend(&(0..140).map(|_| per_step(&mut batch)).collect::<Vec<_>>()[20..120]);
        }
        [median(alone), median(together)]
    };
    let [first, second] = std::thread::scope(|scope| {
        let other = scope.spawn(|| measure(1));
        [measure(0), other.join().unwrap()]
    });
    if first[1] / first[0] > second[1] / second[0] { first } else { second }
}
