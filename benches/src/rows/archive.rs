//! Whole runs, without loss, to a file on disk.

use crate::{
    job,
    measure::{self, FIRST},
    peers::SUSTAINED_EVENTS,
    table::Row,
};
use std::{path::Path, process::Stdio};

pub fn rows() {
    let [clock, nanos, bytes] = job::medians(7, || archive_of("standard"));
    Row::nanos("10 million standard events to an archive, each", nanos)
        .against("clock", clock)
        .at_most(1.5);
    Row::of("the standard event in an archive", bytes, "bytes").at_most(2.0);
    let [clock, nanos, bytes] = job::medians(3, || archive_of("strings"));
    Row::nanos("10 million events of three strings to an archive, each", nanos)
        .against("clock", clock)
        .print();
    Row::of("an event of three strings in an archive", bytes, "bytes").print();
    for name in ["ticklog", "inqjet", "tracing"] {
        let [clock, nanos] = job::medians(1, || job::run(&format!("sustained {name}")));
        Row::nanos(format!("10 million standard events to a file, each: {name}"), nanos)
            .against("clock", clock)
            .print();
    }

    let (memory, disk) = (job::memory_folder(), job::disk_folder());
    let archive = disk.path().join("engine.rtar");
    let mut engine = job::engine(1_000_000, memory.path());
    job::figures(engine.env("RINGTAPE_ARCHIVE", &archive).env("RINGTAPE_WHEN_FULL", "wait"));
    let text = job::ringtape(&["cat"], &archive).stdout(Stdio::piped()).output().unwrap().stdout;
    let compressed = zstd::bulk::compress(&text, 3).unwrap().len() as f64;
    Row::of("the example engine's archive", size(&archive) / 1e6, "MB")
        .against("its text through `zstd -3`", compressed / 1e6)
        .at_most(0.5);
}

fn size(path: &Path) -> f64 {
    std::fs::metadata(path).unwrap().len() as f64
}

/// The clock, and the nanoseconds and bytes of an event.
fn archive_of(workload: &str) -> Vec<f64> {
    let (memory, disk) = (job::memory_folder(), job::disk_folder());
    let archive = disk.path().join("run.rtar");
    let mut flood = job::command(&format!("archive {workload}"), memory.path());
    let mut figures = job::figures(flood.env("RINGTAPE_ARCHIVE", &archive));
    assert_eq!(job::kept_and_lost(&archive), (SUSTAINED_EVENTS as f64, 0.0));
    figures.push(size(&archive) / SUSTAINED_EVENTS as f64);
    figures
}

pub fn flood(workload: &str) -> Vec<f64> {
    ringtape::Config::new().when_full(ringtape::WhenFull::Wait).init().unwrap();
    ringtape::warm_thread();
    let [clock] = measure::side_by_side([measure::clock()]);
    let mut batch = crate::workload::by_name(workload);
    let nanos = measure::time(|| {
        batch(FIRST..FIRST + SUSTAINED_EVENTS);
        ringtape::flush().unwrap();
    });
    vec![clock, nanos / SUSTAINED_EVENTS as f64]
}
