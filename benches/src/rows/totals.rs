//! Counters and histograms in a tight loop.

use super::TIGHT_LOOP_RUNS as RUNS;
use crate::{
    job,
    measure::{Batch, Figures, batch, clock, side_by_side},
    plan::Plan,
    workload::latency,
};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub fn plan(plan: &mut Plan) {
    plan.add(
        RUNS,
        || job::run("totals"),
        |runs| {
            let row = |work, name| runs.nanos(work, name).against("clock");
            row("`count!`", "count").at_most(0.2);
            row("beside it: a shared `AtomicU64`", "atomic").print();
            row("`histogram!`", "histogram").at_most(0.4);
            row("beside it: `hdrhistogram`'s `record`", "hdr").print();
        },
    );
}

pub fn count() -> Batch {
    batch(|_| ringtape::count!("orders"))
}

pub fn histogram() -> Batch {
    batch(|i| ringtape::histogram!("latency", latency(i)))
}

pub fn atomic() -> Batch {
    static SHARED: AtomicU64 = AtomicU64::new(0);
    batch(|_| _ = SHARED.fetch_add(1, Relaxed))
}

pub fn totals(_: &str) -> Figures {
    ringtape::init().unwrap();
    let mut hdr = hdrhistogram::Histogram::<u64>::new_with_max(u64::MAX / 2, 2).unwrap();
    side_by_side([
        ("clock", clock()),
        ("count", count()),
        ("atomic", atomic()),
        ("histogram", histogram()),
        ("hdr", batch(move |i| hdr.record(latency(i)).unwrap())),
    ])
}
