//! What keeping the stories of the worst spans costs: recordings with and without them, in turns.

use crate::{
    job,
    measure::{Figures, median, quantile, spin, time, time_short},
    plan::Plan,
};
use ringtape::__private::{Anchor, inject_clock};
use std::{
    hint::black_box,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

const WITHOUT: &str = "`RINGTAPE_OUTLIERS_SIZE=0`";
/// Whether each recording keeps stories. The order evens out a machine that drifts.
const TURNS: [bool; 4] = [true, false, false, true];
/// How many calls one figure is taken from. They go round a ring some 40 times.
const CALLS: usize = 1_000_000;
/// A call that takes more nanoseconds has met an interrupt, or has saved a story.
const SLOW: f64 = 2000.0;

pub fn plan(plan: &mut Plan) {
    for (kind, calls) in [("events", "single events inside spans"), ("spans", "single spans")] {
        plan.add(
            6,
            move || job::run(&format!("stories {kind}")),
            move |runs| {
                for (million, name) in [("its first", "early"), ("its third", "late")] {
                    let [without, slow, slow_without] =
                        [" without", " slow", " slow without"].map(|it| format!("{name}{it}"));
                    let work = format!("p99.99 of {calls} in a run, {million} million");
                    runs.nanos(work, name).against_as(&without, WITHOUT).at_most(1.5);
                    // With about a hundred, the percentile falls on either side of a cliff.
                    for (work, name) in [
                        ("so many of them take over 2 µs", &slow),
                        ("and without stories", &slow_without),
                    ] {
                        runs.amount(work, name, "calls").print();
                    }
                }
            },
        );
    }
    plan.add(
        8,
        || job::run("ever-slower"),
        |runs| {
            let row =
                runs.nanos("a span that is slower than all before it, by a made-up clock", "with");
            row.against_as("without", WITHOUT).at_most(2.0);
        },
    );
}

/// Runs `measure` in each of the [`TURNS`], and gives it whether that one keeps stories.
fn in_turns(mut measure: impl FnMut(bool)) {
    for keeps_stories in TURNS {
        let config = ringtape::Config::new();
        if keeps_stories { config } else { config.outliers_size(0u64) }.init().unwrap();
        ringtape::warm_thread();
        measure(keeps_stories);
        ringtape::shutdown();
    }
}

/// Takes `events` or `spans`.
pub fn tail(kind: &str) -> Figures {
    let time_one = |i: usize| {
        spin(Duration::from_nanos(200));
        match kind {
            "events" => {
                time_short(|| ringtape::info!("EV a={} b={} c={}", i, 3 * i, i as f64 * 0.25))
            }
            _ => time_short(|| drop(ringtape::span!("match", "order {i}"))),
        }
    };
    // By whether stories are kept, and then by million. Not zeros, whose pages would be faulted in.
    let mut times = [(); 2].map(|()| [(); 3].map(|()| vec![f64::NAN; 2 * CALLS]));
    let mut turns_taken = [0; 2];
    in_turns(|keeps_stories| {
        let side = usize::from(keeps_stories);
        for million in &mut times[side] {
            for (round, times) in
                million[turns_taken[side] * CALLS..][..CALLS].chunks_mut(100).enumerate()
            {
                let _round = (kind == "events").then(|| ringtape::span!("round", "{round}"));
                times
                    .iter_mut()
                    .zip(round * 100..)
                    .for_each(|(time, i)| *time = time_one(black_box(i)));
            }
        }
        turns_taken[side] += 1;
    });
    let mut figures = Figures::new();
    for ([early, _, late], suffix) in times.iter_mut().zip([" without", ""]) {
        for (name, times) in [("early", early), ("late", late)] {
            let slow = times.iter().filter(|&&time| time > SLOW).count() * CALLS / times.len();
            figures.insert(format!("{name} slow{suffix}"), slow as f64);
            figures.insert(format!("{name}{suffix}"), quantile(times, 0.9999));
        }
    }
    figures
}

/// No real work lasts a nanosecond longer each time, so the clock is made to say that it does.
pub fn ever_slower(_: &str) -> Figures {
    static NOW: AtomicU64 = AtomicU64::new(1 << 40);
    const SPANS: u64 = 200_000;
    inject_clock(|| {
        let now = NOW.load(Relaxed) + 1;
        NOW.store(now, Relaxed);
        Anchor { ticks: now, mono: now, wall: now }
    });
    let mut times = [Vec::new(), Vec::new()];
    in_turns(|keeps_stories| {
        let one = |i: u64| {
            let _span = ringtape::span!("match", "order {i}");
            NOW.store(NOW.load(Relaxed) + 100 + i, Relaxed);
        };
        times[usize::from(keeps_stories)].push(time(|| (0..SPANS).for_each(one)) / SPANS as f64);
    });
    ["without", "with"].map(String::from).into_iter().zip(times.map(median)).collect()
}
