//! What the first calls cost.

use crate::{
    bare_ring::BareRing,
    job,
    measure::{Figures, figures, median, time},
    plan::Plan,
    system, workload,
};
use std::hint::black_box;

pub fn plan(plan: &mut Plan) {
    plan.add(
        32,
        || job::run("startup"),
        |runs| {
            runs.nanos("`init`", "init").within(3e6, "3 ms");
            runs.nanos("a thread's first event", "thread")
                .against("making a bare ring")
                .at_most(1.2);
            runs.nanos("a late thread's first event", "late")
                .against("making a bare ring")
                .at_most(0.1);
            runs.nanos("a site's first event", "site").within(5e3, "5 µs");
        },
    );
}

/// Its argument four times, each with sites of its own.
macro_rules! four {
    ($($code:tt)*) => { $($code)* $($code)* $($code)* $($code)* };
}

pub fn first_calls(_: &str) -> Figures {
    let init = time(|| ringtape::init().unwrap());
    workload::standard(0);
    let (mut threads, mut bare_rings, mut kept) = (Vec::new(), Vec::new(), Vec::new());
    // At least the first 8 get full rings, this one included. Those after twice the cores do not.
    let count = 2 * system::cores().len().max(4) + 10;
    // The threads stay, so that none gets the ring of an ended one.
    let (finished, (sender, results)) =
        (std::sync::Barrier::new(count + 1), std::sync::mpsc::channel());
    std::thread::scope(|scope| {
        for _ in 0..count {
            scope.spawn(|| {
                let (file, size, mut ring) = (BareRing::file(), ringtape::buffer_size(), None);
                let bare = time(|| ring = Some(BareRing::make(&file, size)));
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
    figures([
        ("init", init),
        ("thread", median(threads[..7].iter().copied())),
        ("late", median(threads[count - 9..].iter().copied())),
        ("making a bare ring", median(bare_rings)),
        ("site", median(sites)),
    ])
}
