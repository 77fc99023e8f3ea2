//! The verdict on the time between a span's `start:` and its call.

use crate::{causes::*, support::*, *};
use ringtape::{async_span, info, span};
use std::{
    fs,
    time::{Duration, Instant},
};

fn waited_for_core() -> Duration {
    let text = fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    Duration::from_nanos(text.split(' ').nth(1).unwrap().parse().unwrap())
}

fn sleep_until(time: Instant) {
    thread::sleep(time.saturating_duration_since(Instant::now()));
}

/// Sleeps until `due`, when a real-time thread has this one's core.
fn wake_late(due: Instant) {
    // The rival inherits the priority, so that it starts in time however busy the core is.
    set_real_time(true);
    thread::spawn(move || {
        sleep_until(due - MS);
        spin(30 * MS);
    });
    set_real_time(false);
    sleep_until(due);
}

/// Runs cycles that are `delay`ed past their start, until the machine lets one be what it is meant to
/// be: all of its lateness a wait for a core if that is the `cause`, and otherwise none.
fn plant(cause: &str, delay: fn(Instant)) {
    for (kind, mut attempts) in [("plain", 0..30), ("async", 30..60)] {
        let is_clean = |attempt: &u32| {
            let case = format!("{cause}{attempt}");
            thread::sleep(2 * MS);
            drop(span!("work", start: Instant::now() - MS / 10, "on time"));
            let (due, waited, cpu) = (Instant::now() + 4 * MS, waited_for_core(), cpu_time());
            delay(due);
            let called = due.elapsed();
            match kind {
                "plain" => drop(span!("work", labels: (case = &*case), start: due, "planted")),
                _ => drop(async_span!("work", labels: (case = &*case), start: due, "planted")),
            }
            let (late, waited, cpu) = (due.elapsed(), waited_for_core() - waited, cpu_time() - cpu);
            let meant = if cause == "preempted" { late } else { Duration::ZERO };
            let has_run = cause != "running" || cpu > late + 3 * MS;
            called > late * 3 / 4 && waited.abs_diff(meant) < late / 4 && has_run
        };
        attempts.find(is_clean).inspect(|attempt| say(format_args!("{cause} {cause}{attempt}")));
    }
}

fn plant_three_delays_and_die() {
    ringtape::init().unwrap();
    // Another thread than that of `init`, so that the watcher must open its account.
    on_thread("periodic", || {
        assert!((0..1024).any(pin_to));
        drop(span!("first"));
        eventually(|| account_files() >= 2);
        let may_be_real_time = set_real_time(true);
        plant("running", |due| spin((due + 6 * MS).saturating_duration_since(Instant::now())));
        plant("blocked", |due| sleep_until(due + 20 * MS));
        set_real_time(false);
        if may_be_real_time {
            plant("preempted", wake_late);
        }
        (0..5000).for_each(|index| info!("noise {index}"));
    });
    die()
}

#[test]
fn a_late_wake_up_a_long_sleep_and_a_busy_thread_are_told_apart_after_a_wrap_and_a_kill() {
    let periodic = program(plant_three_delays_and_die);
    if !fs::exists("/proc/thread-self/schedstat").unwrap() {
        return skip(Need::Schedstat);
    }
    for source in SOURCES {
        let folder = Folder::new();
        let settings =
            [("RINGTAPE_CAUSES", source), NO_STACKS, ("RINGTAPE_FILE", "a.rtape"), SMALL_RING];
        let ended = folder.run(&periodic, &settings).died();
        if ended.said().len() < 6 {
            skip(Need::RealTime);
        }
        folder.ringtape(&["snapshot", "a.rtape", "-o", "a.snapshot"]).succeeded();
        for (cause, case) in ended.said().iter().map(|it| it.split_once(' ').unwrap()) {
            for file in ["a.rtape", "a.snapshot"] {
                let span = planted(&folder, file, case);
                assert_eq!([&span["cause"], &span["before_cause"]], [cause; 2], "{source}: {span}");
            }
        }
    }
}

#[test]
fn a_call_that_is_slow_itself_keeps_what_came_before_it() {
    let late = program(|| {
        ringtape::init().unwrap();
        let slow_to_format = std::fmt::from_fn(|out| {
            spin(3 * MS);
            out.write_str("late")
        });
        drop(span!("first"));
        let start = Instant::now();
        spin(100 * MS);
        drop(async_span!("work", start: start, value = %slow_to_format));
    });
    let folder = Folder::new();
    folder.run(&late, &[("RINGTAPE_CAUSES", "usage"), NO_STACKS]).succeeded();
    let span = object(&folder, &["slowest", "work"]);
    // However busy the machine is, the thread got some of its core.
    assert!(nanos(&span, "before_running_ns") > MS, "{span}");
}

#[test]
fn the_time_before_a_threads_first_span_is_unknown() {
    let late = program(|| {
        ringtape::init().unwrap();
        on_thread("late", || {
            let start = Instant::now();
            thread::sleep(100 * MS);
            drop(span!("first", start: start));
        });
    });
    for source in SOURCES {
        let folder = Folder::new();
        folder.run(&late, &[("RINGTAPE_CAUSES", source), NO_STACKS]).succeeded();
        let span = object(&folder, &["slowest", "first"]);
        assert!(nanos(&span, "uncertain_ns") > 90 * MS, "{span}");
        assert_eq!(span["before_cause"], "unknown", "{span}");
    }
}

#[test]
fn each_miss_has_its_causes_and_a_usual_span_with_a_start_has_none() {
    let missing = program(|| {
        ringtape::init().unwrap();
        for _ in 0..300 {
            let _span = span!("cycle", deadline: MS / 100);
            spin(MS / 16);
        }
        (0..1000).for_each(|_| drop(async_span!("usual", start: Instant::now() - MS)));
    });
    let folder = Folder::new();
    folder.run(&missing, &[("RINGTAPE_CAUSES", "on"), NO_STACKS]).succeeded();
    let spans = folder.json(&["cat"]);
    let paid =
        |name| spans.iter().filter(|it| it["name"] == name && it["cause"].is_string()).count();
    assert_eq!(paid("cycle"), 300);
    assert!((1..500).contains(&paid("usual")), "{} have causes", paid("usual"));
}
