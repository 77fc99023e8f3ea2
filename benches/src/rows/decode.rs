//! Reading traces.

use crate::{
    job,
    measure::{Batch, FIRST, batch, clock, median, per_step, time},
    table::Row,
    workload,
};
use std::{hint::black_box, path::Path};
use tempfile::TempDir;

const EVENTS: u64 = 10_000_000;

/// Something to compare with: its name, and its work.
type Yardstick = (&'static str, fn() -> Batch<'static>);

const CLOCK: Yardstick = ("clock", clock);
const WRITE: Yardstick = ("`write!`", || writing(workload::write_standard));
const WRITE_STRINGS: Yardstick = ("their `write!`", || writing(workload::write_strings));

fn writing(write: fn(u64, &mut String)) -> Batch<'static> {
    let mut line = String::new();
    batch(move |i| {
        line.clear();
        write(i, black_box(&mut line));
    })
}

pub fn rows() {
    let (memory, disk) =
        (recorded(&format!("standard {EVENTS} {}", 256 << 20)), job::disk_folder());
    let archive = disk.path().join("run.rtar");
    job::figures(&mut job::ringtape(&["snapshot", "-o", archive.to_str().unwrap()], memory.path()));
    for (kind, trace) in [("a ring", memory.path()), ("an archive", &archive)] {
        let row = |work: &str, arguments: &[&str], yardstick| {
            row(&format!("{work}, from {kind}"), arguments, trace, yardstick)
        };
        row("`cat` of standard events", &["cat"], WRITE).at_most(0.75);
        row("`hist` over a field", &["hist", "EV", "--field", "1"], CLOCK).at_most(1.0);
        row("`--level` that matches nothing", &["cat", "--level", "error"], CLOCK).at_most(1.0);
    }
    let grep = ["cat", "--grep", "absent"];
    row("`--grep` that matches nothing", &grep, memory.path(), CLOCK).print();

    let memory = recorded(&format!("strings {} {}", EVENTS / 2, 512 << 20));
    row("`cat` of events of three strings", &["cat"], memory.path(), WRITE_STRINGS).print();

    let (memory, archive) = (job::memory_folder(), disk.path().join("engine.rtar"));
    let mut engine = job::engine(1_000_000, memory.path());
    job::figures(engine.env("RINGTAPE_WHEN_FULL", "wait").env("RINGTAPE_ARCHIVE", &archive));
    row("`cat` of the example engine's archive", &["cat"], &archive, WRITE).print();
}

fn recorded(what: &str) -> TempDir {
    let memory = job::memory_folder();
    job::figures(&mut job::command(&format!("record {what}"), memory.path()));
    memory
}

/// The whole command's time, divided by the trace's records. It takes turns with its yardstick.
fn row(work: &str, arguments: &[&str], trace: &Path, (name, make): Yardstick) -> Row {
    let (records, mut yardstick) = (job::kept_and_lost(trace).0, make());
    let [nanos, other] = job::medians(9, || {
        let nanos = time(|| _ = job::figures(&mut job::ringtape(arguments, trace)));
        vec![nanos / records, median((0..51).map(|_| per_step(&mut yardstick)))]
    });
    Row::nanos(work, nanos).against(name, other)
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
