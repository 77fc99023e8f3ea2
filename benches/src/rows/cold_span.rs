//! A span with cold caches, in turns with an event.

use crate::{
    job,
    measure::{self, Figures, figures, median, time_short},
    plan::Plan,
    workload::FIRST,
};
use std::{hint::black_box, time::Duration};

const EVENT: &str = "a cold event";

pub fn plan(plan: &mut Plan) {
    plan.add(
        8,
        || job::run("cold-span"),
        |runs| {
            runs.nanos("one `span!` with cold caches", "span").against(EVENT).at_most(2.0);
            runs.nanos("one of its name's first 16, which are its worst", "first")
                .against(EVENT)
                .print();
        },
    );
}

#[inline(never)]
fn event(i: u64) {
    ringtape::info!("EV a={} b={} c={}", i, 3 * i, i as f64 * 0.25);
}

#[inline(never)]
fn span(i: u64) {
    drop(ringtape::span!("match", "order {i}"));
}

/// The medians of calls that each follow a sweep of the caches.
pub fn cold(_: &str) -> Figures {
    ringtape::init().unwrap();
    let mut sweep = measure::cache_sweeper();
    let mut time_cold = |call: fn(u64)| {
        sweep();
        time_short(|| call(black_box(FIRST)))
    };
    // The first calls register their sites and take the thread's ring.
    event(FIRST);
    span(FIRST);
    let first = median((1..16).map(|_| time_cold(span)));
    // A quiet machine holds up too few spans, and a cold one would still be among the worst.
    for _ in 0..32 {
        let _outlier = ringtape::span!("match");
        measure::spin(Duration::from_micros(100));
    }
    (FIRST..FIRST + 1_000_000).for_each(span);
    let times = Vec::from_iter((0..31).map(|_| [time_cold(event), time_cold(span)]));
    let [event, span] = [0, 1].map(|at| median(times.iter().map(|both| both[at])));
    figures([(EVENT, event), ("span", span), ("first", first)])
}
