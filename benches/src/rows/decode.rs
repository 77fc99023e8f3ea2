//! Reading traces.

use crate::{
    job,
    measure::{FIRST, batch, clock, median, side_by_side, time},
    table::Row,
    workload,
};
use std::{hint::black_box, path::Path};

const EVENTS: u64 = 10_000_000;

pub fn rows() {
    let writing = |write: fn(u64, &mut String)| {
        let mut line = String::new();
        batch(move |i| {
            line.clear();
            write(i, black_box(&mut line));
        })
    };
    let [clock, standard, strings] = side_by_side([
        clock(),
        writing(workload::write_standard),
        writing(workload::write_strings),
    ]);
    Row::nanos("`write!` of the standard event's message", standard).print();

    let (memory, disk) = (job::memory_folder(), job::disk_folder());
    job::figures(&mut job::command(
        &format!("record standard {EVENTS} {}", 256 << 20),
        memory.path(),
    ));
    let archive = disk.path().join("run.rtar");
    assert!(
        job::ringtape(&["snapshot", "-o", archive.to_str().unwrap()], memory.path())
            .status()
            .unwrap()
            .success()
    );
    for (kind, trace) in [("a ring", memory.path()), ("an archive", &archive)] {
        let row = |work: &str, arguments: &[&str]| {
            Row::nanos(format!("{work}, from {kind}, an event"), per_event(arguments, trace))
        };
        row("`cat` of standard events", &["cat"]).against("`write!`", standard).at_most(0.75);
        row("`hist` over a field", &["hist", "EV", "--field", "1"])
            .against("clock", clock)
            .at_most(1.0);
        row("a filter that matches nothing", &["cat", "--level", "error"])
            .against("clock", clock)
            .at_most(1.0);
    }
    let nothing = per_event(&["cat", "--grep", "absent"], memory.path());
    Row::nanos("`--grep` that matches nothing, an event", nothing).against("clock", clock).print();

    let memory = job::memory_folder();
    job::figures(&mut job::command(
        &format!("record strings {} {}", EVENTS / 2, 512 << 20),
        memory.path(),
    ));
    Row::nanos("`cat` of events of three strings, an event", per_event(&["cat"], memory.path()))
        .against("their `write!`", strings)
        .print();

    let memory = job::memory_folder();
    job::figures(
        job::engine(1_000_000, memory.path())
            .env("RINGTAPE_WHEN_FULL", "wait")
            .env("RINGTAPE_ARCHIVE", archive.with_file_name("engine.rtar")),
    );
    let engine = per_event(&["cat"], &archive.with_file_name("engine.rtar"));
    Row::nanos("`cat` of the example engine's archive, a record", engine)
        .against("`write!`", standard)
        .print();
}

/// The whole command's time, divided by the trace's events.
fn per_event(arguments: &[&str], trace: &Path) -> f64 {
    let run = |_| {
        time(|| {
            assert!(job::ringtape(arguments, trace).status().unwrap().success(), "{arguments:?}")
        })
    };
    median((0..5).map(run)) / job::kept_and_lost(trace).0
}

/// Takes a workload, a number of events and a ring's size.
pub fn record(argument: &str) -> Vec<f64> {
    let [name, events, ring_size] = argument.split(' ').collect::<Vec<_>>()[..] else {
        panic!("{argument}")
    };
    ringtape::Config::new().ring_size(ring_size.parse().unwrap()).init().unwrap();
    workload::by_name(name)(FIRST..FIRST + events.parse::<u64>().unwrap());
    Vec::new()
}
