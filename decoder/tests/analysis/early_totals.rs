//! Totals from before `init`.

use crate::{has, named, object, support::*, text};
use ringtape::{async_span, count, histogram, span, timer, totals::Histogram};
use serde_json::json;
use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

#[test]
fn they_are_carried_over() {
    let recorder = program(|| {
        count!("orders", 3);
        count!("orders", 0.5, labels: (venue = "x"));
        thread::spawn(|| (0..100).for_each(|value| histogram!("depth", value - 1))).join().unwrap();
        histogram!("depth", f64::NAN);
        (0..5).for_each(|_| ringtape::warn!(first: 1, "no cache"));
        let around = (span!("start-up"), async_span!("loading"), timer!("timing"));
        {
            let _timer = timer!("parse");
            thread::sleep(Duration::from_millis(20));
        }
        ringtape::init().unwrap();
        drop(around);
        count!("orders", 4);
        die();
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]);
    let stats = object(&folder, &["stats"]);
    let totals = stats["counters"].as_array().unwrap().iter().map(|it| it["total"].clone());
    assert_eq!(json!(Vec::from_iter(totals)), json!([7, 0.5, 4]));
    assert_eq!(stats["counters"][0]["threads"].as_array().unwrap().len(), 1);
    let depth = named(&stats["histograms"], "depth");
    assert_eq!(["count", "min", "max", "dropped"].map(|key| &depth[key]), [100, -1, 98, 1]);
    for name in ["parse", "start-up", "loading", "timing"] {
        let nanos = named(&stats["histograms"], name)["max"].as_u64().unwrap();
        assert!((20_000_000..60_000_000_000).contains(&nanos), "{name}: {nanos}");
        assert_eq!(folder.json(&["slowest", name])[0]["duration_ns"], nanos);
    }
}

#[test]
fn threads_that_count_while_init_runs_lose_nothing() {
    let recorder = program(|| {
        let (is_done, has_begun) = (AtomicBool::new(false), AtomicBool::new(false));
        let work = || {
            let steps = (0u64..).take_while(|&step| {
                has_begun.fetch_or(step > 0, Relaxed);
                !is_done.load(Relaxed)
            });
            steps
                .inspect(|step| {
                    count!("steps");
                    histogram!("sizes", step % 1000)
                })
                .count()
        };
        thread::scope(|scope| {
            let workers = [(); 4].map(|()| scope.spawn(work));
            eventually(|| has_begun.load(Relaxed));
            ringtape::init().unwrap();
            is_done.store(true, Relaxed);
            say(workers.into_iter().map(|it| it.join().unwrap()).sum::<usize>());
        });
    });
    for _ in 0..5 {
        let folder = Folder::new();
        let steps: u64 = folder.run(&recorder, &[]).succeeded().said()[0].parse().unwrap();
        let stats = object(&folder, &["stats"]);
        assert_eq!([&stats["counters"][0]["total"], &stats["histograms"][0]["count"]], [steps; 2]);
    }
}

#[test]
fn what_passes_the_bound_is_counted() {
    const NAMES: u64 = 3000;
    let recorder = program(|| {
        (0..70_000).for_each(|_| drop(timer!("tick")));
        for name in 0..NAMES {
            let histogram = Histogram::new(&format!("name-{name}"));
            (6..10).for_each(|bits| histogram.record(1 << bits));
        }
        ringtape::init().unwrap();
    });
    for variables in [&[][..], &[("RINGTAPE_TOTALS_SIZE", "256K")]] {
        let folder = Folder::new();
        folder.run(&recorder, variables).succeeded();
        let stats = object(&folder, &["stats"]);
        let all = stats["histograms"].as_array().unwrap();
        let kept: u64 = all.iter().map(|it| it["count"].as_u64().unwrap()).sum();
        assert_eq!(kept + stats["dropped_updates"].as_u64().unwrap(), 70_000 + 4 * NAMES);
        has(&text(&folder, &["stats"]), "4464 of tick");
    }
}

#[test]
fn they_add_nothing_to_a_rate() {
    let recorder = program(|| {
        count!("loaded", 1000);
        ringtape::init().unwrap();
        thread::sleep(Duration::from_millis(2));
        ringtape::info!("up");
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let loaded = &object(&folder, &["stats"])["counters"][0];
    assert_eq!([&loaded["total"], &loaded["rate"]], [&json!(1000), &json!(0.0)]);
}

#[test]
#[allow(unsafe_code)]
fn only_the_first_recording_of_a_family_of_processes_has_them() {
    let recorder = program(|| {
        let record = || {
            count!("orders");
            ringtape::init().unwrap();
            say(ringtape::totals::Counter::new("orders").total());
            ringtape::shutdown();
        };
        count!("orders", 10);
        std::thread::spawn(|| count!("orders", 100)).join().unwrap();
        // SAFETY: the only other thread waits for this one, and holds no lock.
        match unsafe { libc::fork() } {
            0 => record(),
            child => {
                // SAFETY: the status may be null.
                unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
                record();
                record();
            }
        }
    });
    assert_eq!(Folder::new().run(&recorder, &[]).succeeded().said(), ["111", "1", "0"]);
}
