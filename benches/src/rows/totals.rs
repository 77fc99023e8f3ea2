//! Counters, histograms and spans.

use super::events::alone_and_together;
use crate::{
    job,
    measure::{Batch, batch, clock, side_by_side},
    table::Row,
    workload::latency,
};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub fn rows() {
    let figures = job::medians_and_quietest::<9>("totals");
    let row = |work: &str, at, clocks| Row::in_clocks(work, &figures, at, clocks);
    row("`count!`", 1, 1.0).at_most(0.2);
    row("beside it: a shared `AtomicU64`", 2, 1.0).print();
    row("`histogram!`", 3, 1.0).at_most(0.4);
    row("beside it: `hdrhistogram`'s `record`", 4, 1.0).print();
    row("a whole `timer!`", 5, 2.0).print();
    row("a whole `span!`", 6, 2.0).at_most(1.25);
    row("a whole `span!` with an argument", 7, 2.0).print();
    row("beside it: a `tracing` span that only its registry sees", 8, 2.0).print();

    let figures: [f64; 6] = job::medians(5, || job::run("shared-totals"));
    let row = |work: &str, at: usize| {
        Row::nanos(work, figures[at + 1]).against("one thread", figures[at])
    };
    row("`count!` of one name on two threads", 0).at_most(1.1);
    row("`histogram!` of one name on two threads", 2).at_most(1.1);
    row("beside it: a shared `AtomicU64` on two threads", 4).print();
}

fn count() -> Batch<'static> {
    batch(|_| ringtape::count!("orders"))
}

fn histogram() -> Batch<'static> {
    batch(|i| ringtape::histogram!("latency", latency(i)))
}

fn atomic() -> Batch<'static> {
    static SHARED: AtomicU64 = AtomicU64::new(0);
    batch(|_| _ = SHARED.fetch_add(1, Relaxed))
}

pub fn one_thread(_: &str) -> Vec<f64> {
    ringtape::init().unwrap();
    tracing::subscriber::set_global_default(tracing_subscriber::registry()).unwrap();
    let mut hdr = hdrhistogram::Histogram::<u64>::new_with_max(u64::MAX / 2, 2).unwrap();
    side_by_side([
        clock(),
        count(),
        atomic(),
        histogram(),
        batch(|i| hdr.record(latency(i)).unwrap()),
        batch(|_| drop(ringtape::timer!("parse"))),
        batch(|_| drop(ringtape::span!("match"))),
        batch(|i| drop(ringtape::span!("match", "order {i}"))),
        batch(|i| drop(tracing::info_span!("match", order = i).entered())),
    ])
    .into()
}

pub fn two_threads(_: &str) -> Vec<f64> {
    ringtape::init().unwrap();
    [count, histogram, atomic].map(alone_and_together).concat()
}
