//! Events' times against the system's clock.

use crate::{column, support::*};
use std::{
    thread::sleep,
    time::{Duration, SystemTime},
};

fn now() -> i128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as i128
}

fn record_between_readings() {
    ringtape::init().unwrap();
    // The longest silence is more than the low half of a fast counter can span.
    for silence in [0, 0, 1, 10, 100, 1900, 0] {
        sleep(Duration::from_millis(silence));
        let before = now();
        ringtape::info!("tick");
        say(format!("{before} {}", now()));
    }
    let _span = ringtape::span!("nap");
    sleep(Duration::from_micros(300));
}

/// How far each event lies outside the two readings around it: below zero if it is early.
fn errors(clock: &str, writer: &Program) -> Vec<i128> {
    let folder = Folder::new();
    let run = folder.run(writer, &[("RINGTAPE_CLOCK", clock)]).succeeded();
    let records = folder.json(&["cat"]);
    let times: Vec<i128> =
        column(&records, "time_ns").iter().map(|time| time.parse().unwrap()).collect();
    assert!(times.is_sorted() && times.len() == 8);
    assert!(records[7]["duration_ns"].as_u64().unwrap() >= 297_000);
    let error = |(readings, time): (&str, i128)| {
        let (before, after) = readings.split_once(' ').unwrap();
        time - time.clamp(before.parse().unwrap(), after.parse().unwrap())
    };
    run.said().into_iter().zip(times).map(error).collect()
}

#[test]
fn wall_time_stays_within_100_microseconds() {
    let writer = program(record_between_readings);
    for clock in ["auto", "monotonic"] {
        let errors = errors(clock, &writer);
        assert!(errors.iter().all(|error| error.abs() < 100_000), "{clock}: {errors:?}");
    }
}

#[test]
fn the_coarse_clock_lags_and_never_leads() {
    let writer = program(record_between_readings);
    let errors = errors("coarse", &writer);
    assert!(errors.iter().all(|error| (-1_000_000_000..100_000).contains(error)), "{errors:?}");
    assert!(errors.iter().any(|error| *error < 0), "{errors:?}");
}

#[test]
fn a_guard_from_a_recording_with_another_clock_adds_no_nonsense() {
    let writer = program(|| {
        ringtape::Config::new().clock(ringtape::Clock::Monotonic).init().unwrap();
        let guards = (ringtape::span!("old"), ringtape::timer!("old"));
        ringtape::shutdown();
        ringtape::init().unwrap();
        drop(guards);
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    assert!(folder.json(&["stats"])[0]["histograms"][0]["max"].as_u64().unwrap() < 5_000_000_000);
}
