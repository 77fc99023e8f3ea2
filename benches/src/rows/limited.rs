//! The skipped calls of limited sites, while another thread skips the same ones.

use super::TIGHT_LOOP_RUNS as RUNS;
use crate::{
    job,
    measure::{Batch, Figures, batch, clock, side_by_side},
    plan::Plan,
};
use std::time::Duration;

pub fn plan(plan: &mut Plan) {
    for (job, beside) in [("limited", ""), ("limited shared", ", on two threads")] {
        plan.add(
            RUNS / 2,
            move || job::run(job),
            move |runs| {
                for (work, name, limit) in [
                    ("a call skipped by `first: 1`", "first", 0.3),
                    ("a call under `every: 1000`", "count", 0.3),
                    ("a call under `every:` 10 ms", "time", 1.2),
                ] {
                    runs.nanos(format!("{work}{beside}"), name).against("clock").at_most(limit);
                }
            },
        );
    }
}

fn sites() -> [Batch; 3] {
    [
        batch(|i| ringtape::warn!(first: 1, "no cache for {i}")),
        batch(|i| ringtape::warn!(every: 1000, "poll {i}")),
        batch(|i| ringtape::warn!(every: Duration::from_millis(10), "queue full at {i}")),
    ]
}

/// Takes `shared` for a second thread, or nothing.
pub fn skipped(how: &str) -> Figures {
    ringtape::init().unwrap();
    if how == "shared" {
        std::thread::spawn(|| {
            let mut sites = sites();
            loop {
                sites.iter_mut().for_each(|site| site(0..16));
            }
        });
    }
    let [first, count, time] = sites();
    side_by_side([("clock", clock()), ("first", first), ("count", count), ("time", time)])
}
