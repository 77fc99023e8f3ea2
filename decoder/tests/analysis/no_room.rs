//! Totals when room is short: many threads, and a cap.

use crate::{named, object, support::*};
use ringtape::{count, gauge, histogram, timer, totals::Counter};
use std::{sync::Barrier, thread};

fn update() {
    count!("requests");
    histogram!("size", 300);
    drop(timer!("handling"));
}

#[test]
fn two_thousand_threads_take_little_room_and_lose_nothing() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        (0..2000).for_each(|_| thread::spawn(update).join().unwrap());
        let all_there = Barrier::new(500);
        thread::scope(|scope| {
            (0..500).for_each(|_| drop(scope.spawn(|| (update(), all_there.wait()))));
        });
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let stats = object(&folder, &["stats"]);
    assert_eq!(stats["counters"][0]["total"], 2500);
    assert_eq!(["size", "handling"].map(|it| &named(&stats["histograms"], it)["count"]), [2500; 2]);
    let len = folder.files("rtape")[0].metadata().unwrap().len();
    assert!(len < 8 << 20, "{len}");
}

/// How often the calling thread has slept, as it does when it waits for a lock.
#[cfg(target_os = "linux")]
fn sleeps() -> u64 {
    let status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
    line.unwrap().trim().parse().unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn refused_updates_do_not_queue_for_a_lock() {
    const CALLS: u64 = 20_000;
    let recorder = program(|| {
        ringtape::init().unwrap();
        // These take all the room, and all ids but those that the calls below have by then.
        let calls = |step: u64| {
            count!("named");
            histogram!("sizes", step);
            gauge!("level", step);
            count!("labelled", labels: (step));
        };
        (0..2100).for_each(calls);
        (0..17_000).for_each(|name| Counter::new(&name.to_string()).add(1));
        let work = || {
            let (before, start) = (sleeps(), std::time::Instant::now());
            for step in 0..CALLS {
                calls(step + 3000);
                count!("nameless");
            }
            // Each of the five may ask again in each period of 17 ms, under a few locks.
            let (slept, allowed) = (sleeps() - before, 50 + start.elapsed().as_millis() as u64);
            assert!(slept < allowed, "{slept} sleeps in {:?}", start.elapsed());
        };
        thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(work))));
    });
    let folder = Folder::new();
    folder.run(&recorder, &[("RINGTAPE_TOTALS_SIZE", "4K")]).succeeded();
    let stats = object(&folder, &["stats"]);
    let counter = named(&stats["counters"], "named");
    assert_eq!([&counter["total"], &counter["dropped"]], [2100, 8 * CALLS]);
}

#[test]
fn a_dropped_span_counts_as_much_as_a_kept_one() {
    const THREADS: u64 = 200;
    let recorder = program(|| {
        ringtape::init().unwrap();
        let all_there = Barrier::new(THREADS as usize);
        let work = || {
            for id in 0..10 {
                let _scopes = (ringtape::span!("job", "{id}"), ringtape::context!("step"));
                ringtape::async_span!("task").finish();
                ringtape::info!("done");
            }
            all_there.wait();
        };
        thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(work))));
    });
    let folder = Folder::new();
    folder.run(&recorder, &[("RINGTAPE_MAX_SIZE", "4M")]).succeeded();
    let info = object(&folder, &["info"]);
    let [kept, lost, dropped] = ["events", "lost", "dropped"].map(|it| info[it].as_u64().unwrap());
    assert!(kept > 0 && dropped > 0, "{kept} {dropped}");
    assert_eq!(kept + lost, THREADS * 10 * 7);
}
