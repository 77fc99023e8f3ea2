//! Figures against exact ones, through wraps, thread exits, a kill and a lack of room.

use crate::{support::*, *};
use ringtape::{count, histogram, info, span, totals::Histogram};
use std::sync::Barrier;

const SHAPES: [&str; 6] = ["uniform", "exponential", "two peaks", "constant", "small", "any"];
const THREADS: u64 = 80;
const EACH: u64 = 1500;

/// The same values in the program and in the test.
fn values(shape: &str, thread: u64) -> impl Iterator<Item = u64> {
    (thread * EACH..(thread + 1) * EACH).map(move |index| {
        let mixed = (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let random = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        match shape {
            "uniform" => 1000 + random % 1_000_000,
            "exponential" => (-(random as f64 / u64::MAX as f64).ln() * 50_000.0) as u64,
            "two peaks" if index % 1000 == 0 => 40_000_000 + random % 5_000_000,
            "two peaks" => 200 + random % 50,
            "constant" => 123_456_789,
            "small" => random >> 61,
            _ if index < 2 => index * u64::MAX,
            _ => random >> (index % 64),
        }
    })
}

#[test]
fn known_distributions_outlive_wraps_thread_exits_and_a_kill() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        let record = |thread: u64| {
            for shape in SHAPES {
                let histogram = Histogram::new(shape);
                for value in values(shape, thread) {
                    histogram.record(value);
                }
            }
            for value in values("uniform", thread) {
                let _span = span!("work", "{value}");
                count!("values");
            }
        };
        (1..THREADS).for_each(|thread| on_thread(&format!("worker-{thread}"), || record(thread)));
        record(0);
        die();
    });
    let folder = Folder::new();
    assert_eq!(folder.run(&recorder, &[SMALL_RING]).status.code(), None);
    let stats = object(&folder, &["stats"]);
    for shape in SHAPES {
        let all = || (0..THREADS).flat_map(|thread| values(shape, thread)).collect();
        assert_summarises(named(&stats["histograms"], shape), all());
        assert_summarises(&object(&folder, &["hist", shape]), all());
    }
    assert_eq!(named(&stats["counters"], "values")["total"], THREADS * EACH);
    let work = named(&stats["histograms"], "work");
    assert_eq!((&work["count"], &work["covers"]), (&(THREADS * EACH).into(), &"run".into()));
    assert_eq!(stats["sites"][0]["covers"], "window");
    let left = object(&folder, &["hist", "work", "--from-events"]);
    assert_eq!(left["covers"], "window");
    assert!((1..THREADS * EACH / 2).contains(&left["count"].as_u64().unwrap()), "{left}");
}

#[test]
fn a_kill_at_any_moment_leaves_a_true_distribution() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        for (index, value) in (0..).flat_map(|round| values("exponential", round)).enumerate() {
            histogram!("latency", value);
            info!("{value}");
            if index == 20_000 {
                say("going");
            }
        }
    });
    let folder = Folder::new();
    let mut running = folder.start(&recorder, &[SMALL_RING]);
    running.hear();
    running.kill();
    let summary = object(&folder, &["hist", "latency"]);
    let count = summary["count"].as_u64().unwrap() as usize;
    let mut exact =
        Vec::from_iter((0..).flat_map(|round| values("exponential", round)).take(count));
    exact.sort_unstable();
    assert!(count > 20_000);
    for (key, parts) in [("p50", 500), ("p99", 990), ("p999", 999)] {
        let exact = exact[(count * parts).div_ceil(1000) - 1];
        assert!(summary[key].as_u64().unwrap().abs_diff(exact) <= exact / 100, "{key}: {exact}");
    }
}

/// Values of twelve powers of two.
fn spread(name: u64, thread: u64) -> impl Iterator<Item = u64> {
    (0..12).map(move |power| (100 + name + thread) << power)
}

fn record_names_on_threads(names: u64, threads: u64) {
    ringtape::init().unwrap();
    let histograms = Vec::from_iter((0..names).map(|name| Histogram::new(&format!("name-{name}"))));
    let (histograms, all_there) = (&histograms, &Barrier::new(threads as usize));
    thread::scope(|scope| {
        for thread in 0..threads {
            scope.spawn(move || {
                for (name, histogram) in (0..).zip(histograms) {
                    spread(name, thread).for_each(|value| histogram.record(value));
                }
                all_there.wait();
            });
        }
    });
}

#[test]
fn two_hundred_names_on_sixty_four_threads() {
    let recorder = program(|| record_names_on_threads(200, 64));
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let stats = object(&folder, &["stats"]);
    assert_eq!(stats["warnings"], serde_json::json!([]));
    for name in 0..200 {
        let exact = (0..64).flat_map(|thread| spread(name, thread)).collect();
        assert_summarises(named(&stats["histograms"], &format!("name-{name}")), exact);
    }
    let threads = &object(&folder, &["hist", "name-7", "--by=tid"])["groups"];
    assert_eq!(threads.as_array().unwrap().len(), 64);
}

#[test]
fn running_out_is_reported_by_every_command() {
    let recorder = program(|| record_names_on_threads(200, 2));
    let folder = Folder::new();
    folder.run(&recorder, &[("RINGTAPE_TOTALS_SIZE", "256K")]).succeeded();
    let stats = object(&folder, &["stats"]);
    let counts =
        stats["histograms"].as_array().unwrap().iter().map(|it| it["count"].as_u64().unwrap());
    let dropped = stats["dropped_updates"].as_u64().unwrap();
    assert!(dropped > 0);
    assert_eq!(counts.sum::<u64>() + dropped, 200 * 2 * 12);
    has(&stats["warnings"].to_string(), "RINGTAPE_TOTALS_SIZE");

    let file = folder.files("rtape")[0].to_str().unwrap().to_owned();
    let commands: [&[&str]; 5] = [
        &["stats"],
        &["stats", "--format", "csv"],
        &["hist", "name-0"],
        &["hist", "name-199"],
        &["diff", &file, &file],
    ];
    for arguments in commands {
        let output = folder.ringtape(arguments).succeeded();
        let all = output.stdout + &output.stderr;
        has(&all, "totals ran out of room");
        has(&all, &format!("{dropped} updates of totals were dropped"));
    }
    let check =
        folder.ringtape(&["diff", &file, &file, "--fail-above", "max=1%", "--min-samples=1"]);
    has(&check.exited(1).stdout, "dropped updates");
}
