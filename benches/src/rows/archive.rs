//! Whole runs, without loss, to a file on disk.

use crate::{
    job,
    measure::{self, Figures, figures, recording},
    plan::Plan,
    programs, system,
    workload::{FIRST, Irregular, Strings},
};
use std::path::Path;

const EVENTS: u64 = 5_000_000;

pub fn plan(plan: &mut Plan) {
    programs::build();
    for (workload, event, count, clocks, bytes) in
        [("irregular", "irregular event", 12, 2.5, 14.0), ("strings", "string event", 8, 4.5, 15.0)]
    {
        let run = move || archive_of(workload);
        plan.add(count, run, move |runs| {
            let work = format!("5 million {event}s to an archive, each");
            runs.nanos(work, "each").against("clock").at_most(clocks);
            runs.nanos("the recording thread's CPU time, each", "own").against("clock").print();
            runs.amount(format!("the {event} in an archive"), "bytes", "bytes").at_most(bytes);
        });
    }
    plan.add(1, engine, |runs| {
        let row = runs.amount("the example engine's archive", "archive", "MB");
        row.against("its text through `zstd -3`").at_most(0.5);
    });
}

fn size(path: &Path) -> f64 {
    std::fs::metadata(path).unwrap().len() as f64
}

fn archive_of(workload: &str) -> Figures {
    let disk = job::disk_folder();
    let archive = disk.path().join("run.rtar");
    let mut figures = job::run_archived(&format!("archive {workload}"), &archive);
    assert_eq!(programs::kept_and_lost(&archive), (EVENTS as f64, 0.0));
    figures.insert("bytes".into(), size(&archive) / EVENTS as f64);
    figures
}

fn engine() -> Figures {
    let disk = job::disk_folder();
    let archive = disk.path().join("engine.rtar");
    programs::archive_engine(&archive);
    let text = zstd::bulk::compress(&programs::output(&["cat"], &archive), 3).unwrap().len() as f64;
    figures([("archive", size(&archive) / 1e6), ("its text through `zstd -3`", text / 1e6)])
}

/// Takes `irregular` or `strings`.
pub fn flood(workload: &str) -> Figures {
    ringtape::init().unwrap();
    ringtape::warm_thread();
    let mut figures = measure::side_by_side([("clock", measure::clock())]);
    let mut batch =
        if workload == "strings" { recording::<Strings>() } else { recording::<Irregular>() };
    let before = system::thread_time();
    let nanos = measure::time(|| {
        batch(FIRST..FIRST + EVENTS);
        ringtape::flush().unwrap();
    });
    figures.insert("each".into(), nanos / EVENTS as f64);
    figures.insert("own".into(), (system::thread_time() - before) / EVENTS as f64);
    figures
}
