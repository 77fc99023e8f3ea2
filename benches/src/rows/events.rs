//! Events in a tight loop.

use super::TIGHT_LOOP_RUNS as RUNS;
use crate::{
    bare_ring::{Bare, BareRing},
    counter, job,
    measure::{Batch, Figures, batch, batch_of, clock, recording, side_by_side},
    plan::Plan,
    workload::{Scattered, Standard, Strings},
};
use std::{
    fmt::{self, Write},
    hint::black_box,
    time::Instant,
};

pub fn plan(plan: &mut Plan) {
    plan.add(
        RUNS,
        || job::run("events"),
        |runs| {
            runs.nanos("a bare clock read", "clock").print();
            runs.nanos("a bare ring", "bare standard").against("clock").print();
            for (work, name, limit) in [
                ("the standard event", "standard", 1.2),
                ("three integers of scattered sizes", "scattered", 1.2),
                ("the string event", "strings", 1.1),
            ] {
                let bare = format!("bare {name}");
                runs.nanos(work, name).against_as(&bare, "a bare ring").at_most(limit);
            }
            runs.nanos("the standard event as a `warn!`", "warning")
                .against("standard")
                .at_most(2.0);
            for (work, name) in
                [("a scattered integer", "integer"), ("a struct of three", "struct")]
            {
                runs.nanos(format!("formatting at the call: {work}"), name)
                    .against_as(&format!("{name} apart"), "(`write!` + the standard event)")
                    .at_most(1.15);
            }
            runs.nanos("a disabled site", "disabled").against("clock").at_most(0.1);
        },
    );
    for (variable, value, yardstick, limit) in [
        ("RINGTAPE_CLOCK", "coarse", "clock", Some(0.7)),
        ("RINGTAPE_CLOCK", "monotonic", "`Instant::now()`", Some(1.25)),
        ("RINGTAPE_ORDERED", "all", "an ordered clock read", None),
    ] {
        let run = move || job::run_with("clocks", &[(variable, value)]);
        plan.add(RUNS, run, move |runs| {
            let work = format!("the standard event, `{variable}={value}`");
            let row = runs.nanos(work, "standard").against(yardstick);
            match limit {
                Some(limit) => row.at_most(limit),
                None => row.print(),
            }
        });
    }
}

fn bare<W: Bare>() -> Batch {
    let mut ring = BareRing::new();
    batch_of::<W>(move |values| W::store(values, &mut ring))
}

/// Neither it nor [`Order`] is a `Record`.
struct Id(u64);

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug)]
#[expect(dead_code, reason = "only `Debug` reads it")]
struct Order {
    id: u64,
    price: u64,
    size: u64,
}

impl Order {
    fn of([id, price, size]: [u64; 3]) -> Self {
        Self { id, price, size }
    }
}

/// Formats into a reused `String`.
fn writing(write: impl Fn([u64; 3], &mut String) -> fmt::Result + 'static) -> Batch {
    let mut line = String::new();
    batch_of::<Scattered>(move |values| {
        line.clear();
        let _ = write(values, black_box(&mut line));
    })
}

pub fn kinds(_: &str) -> Figures {
    ringtape::init().unwrap();
    let mut figures = side_by_side([
        ("clock", clock()),
        ("standard", recording::<Standard>()),
        ("bare standard", bare::<Standard>()),
        ("warning", batch(|i| ringtape::warn!("EV a={} b={} c={}", i, 3 * i, i as f64 * 0.25))),
        ("scattered", recording::<Scattered>()),
        ("bare scattered", bare::<Scattered>()),
        ("strings", recording::<Strings>()),
        ("bare strings", bare::<Strings>()),
        ("integer", batch_of::<Scattered>(|it| ringtape::info!("{}", Id(it[0])))),
        ("write integer", writing(|it, line| write!(line, "{}", Id(it[0])))),
        ("struct", batch_of::<Scattered>(|it| ringtape::info!("{:?}", Order::of(it)))),
        ("write struct", writing(|it, line| write!(line, "{:?}", Order::of(it)))),
        ("disabled", batch(|i| ringtape::trace!("EV a={} b={} c={}", i, 3 * i, i as f64 * 0.25))),
    ]);
    for name in ["integer", "struct"] {
        let apart = figures[&format!("write {name}")] + figures["standard"];
        figures.insert(format!("{name} apart"), apart);
    }
    figures
}

pub fn beside_clocks(_: &str) -> Figures {
    ringtape::init().unwrap();
    side_by_side([
        ("standard", recording::<Standard>()),
        ("clock", clock()),
        ("an ordered clock read", batch(|_| _ = black_box(counter::read_ordered()))),
        ("`Instant::now()`", batch(|_| _ = black_box(Instant::now()))),
    ])
}
