//! What the first calls cost.

use crate::{
    floor::BareRing,
    job,
    measure::{median, time},
    table::Row,
    workload,
};
use std::hint::black_box;

pub fn rows() {
    let [init, thread, bare, site] = job::medians(21, || job::run("startup"));
    Row::nanos("`init`", init).within(3e6, "3 ms");
    Row::nanos("a thread's first event", thread).against("making a bare ring", bare).at_most(1.2);
    Row::nanos("a site's first event", site).within(5e3, "5 µs");
}

/// Its argument four times, each with sites of its own.
macro_rules! four {
    ($($code:tt)*) => { $($code)* $($code)* $($code)* $($code)* };
}

pub fn first_calls(_: &str) -> Vec<f64> {
    let init = time(|| ringtape::init().unwrap());
    workload::standard(0);
    let (mut threads, mut bare_rings, mut kept) = (Vec::new(), Vec::new(), Vec::new());
    // The threads stay, so that none gets the ring of an ended one.
    let (finished, (sender, results)) = (std::sync::Barrier::new(12), std::sync::mpsc::channel());
    std::thread::scope(|scope| {
        for _ in 0..11 {
            scope.spawn(|| {
                let (file, mut ring) = (BareRing::file(), None);
                let bare = time(|| ring = Some(BareRing::new(&file)));
                sender.send((time(|| workload::standard(1)), bare, ring)).unwrap();
                finished.wait();
            });
            let (thread, bare, ring) = results.recv().unwrap();
            threads.push(thread);
            bare_rings.push(bare);
            kept.push(ring);
        }
        finished.wait();
    });
    let (mut sites, i) = (Vec::new(), black_box(7u64));
    four!(four!(four!(sites.push(time(|| ringtape::info!("EV a={} b={} c={}", i, 3 * i, i as f64))););););
    vec![init, median(threads), median(bare_rings), median(sites)]
}
