//! Events in a tight loop.

use super::TIGHT_LOOP_RUNS as RUNS;
use crate::{
    bare_ring::{Bare, BareRing},
    counter, job,
    measure::{Batch, Figures, batch, batch_of, clock, recording, side_by_side},
    plan::Plan,
    workload::{Scattered, Standard, Strings},
};
use std::{fmt::Write, hint::black_box, time::Instant};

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
            runs.nanos("`display()` of a scattered integer", "display").against("`write!`").print();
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

pub fn kinds(_: &str) -> Figures {
    ringtape::init().unwrap();
    let mut line = String::new();
    let write = move |[number, ..]: [u64; 3]| {
        line.clear();
        let _ = write!(black_box(&mut line), "{number}");
    };
    side_by_side([
        ("clock", clock()),
        ("standard", recording::<Standard>()),
        ("bare standard", bare::<Standard>()),
        ("scattered", recording::<Scattered>()),
        ("bare scattered", bare::<Scattered>()),
        ("strings", recording::<Strings>()),
        ("bare strings", bare::<Strings>()),
        ("display", batch_of::<Scattered>(|it| ringtape::info!("{}", ringtape::display(it[0])))),
        ("`write!`", batch_of::<Scattered>(write)),
        ("disabled", batch(|i| ringtape::trace!("EV a={} b={} c={}", i, 3 * i, i as f64 * 0.25))),
    ])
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
