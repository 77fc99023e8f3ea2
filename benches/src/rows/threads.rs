//! Tight loops on two threads at once.

use super::totals;
use crate::{
    job,
    measure::{Batch, Figures, batch, median, per_step, recording},
    plan::Plan,
    workload::Standard,
};
use std::{hint::black_box, sync::Barrier};

/// What it is, its loop, and its target.
type Work = (&'static str, fn() -> Batch, Option<f64>);

const WORK: [Work; 5] = [
    ("the standard event", recording::<Standard>, Some(1.05)),
    ("`count!` of one name", totals::count, Some(1.1)),
    ("`histogram!` of one name", totals::histogram, Some(1.1)),
    ("beside it: arithmetic that shares nothing", arithmetic, None),
    ("beside it: a shared `AtomicU64`", totals::atomic, None),
];

fn arithmetic() -> Batch {
    batch(|i| (1..16).for_each(|by| _ = black_box(i.rotate_left(by) ^ i)))
}

pub fn plan(plan: &mut Plan) {
    plan.add(
        12,
        || job::run("threads"),
        |runs| {
            for (work, _, limit) in WORK {
                let row = runs.nanos(format!("{work}, on two threads at once"), work);
                let row = row.against_as(&format!("{work} alone"), "one thread");
                match limit {
                    Some(limit) => row.at_most(limit),
                    None => row.print(),
                }
            }
        },
    );
}

pub fn two_threads(_: &str) -> Figures {
    ringtape::init().unwrap();
    let both = |(work, make, _): Work| {
        let [alone, together] = alone_and_together(make);
        [(format!("{work} alone"), alone), (work.to_owned(), together)]
    };
    WORK.into_iter().flat_map(both).collect()
}

/// The nanoseconds of a step while one thread takes them, and while two do: the slower thread's.
fn alone_and_together(make: fn() -> Batch) -> [f64; 2] {
    let barrier = Barrier::new(2);
    let measure = |turn: usize| {
        let (mut batch, mut alone, mut together) = (make(), Vec::new(), Vec::new());
        let mut steps = |count| Vec::from_iter((0..count).map(|it| per_step(&mut batch, it)));
        for round in 0..8 {
            barrier.wait();
            if round % 2 == turn {
                alone.extend(steps(50));
            }
            barrier.wait();
            // The first and the last batches may not overlap with the other thread's.
            together.extend(&steps(90)[20..70]);
        }
        [median(alone), median(together)]
    };
    let [first, second] = std::thread::scope(|scope| {
        let other = scope.spawn(|| measure(1));
        [measure(0), other.join().unwrap()]
    });
    if first[1] / first[0] > second[1] / second[0] { first } else { second }
}
