//! Other loggers. Each has a process of its own, and a run takes them one after another.

use crate::{
    job,
    measure::Figures,
    peers::{FRACTIONS, PEERS},
    plan::Plan,
    plot,
    table::Runs,
};
use std::path::Path;

/// Like the peers that block, it has a thread that writes everything to disk.
const ARCHIVING: &str = "ringtape, archiving";
const OURS: [&str; 3] = ["ringtape", ARCHIVING, "bare ring"];

/// A figure's name, what it is, and whether ringtape must match the best peer.
const KINDS: [(&str, &str, bool); 4] = [
    ("tight", "1,000 calls in a row", true),
    ("burst", "bursts of 20, 50 µs apart", true),
    ("cold", "one call, cold caches", true),
    ("0.999", "p99.9 of single calls", false),
];

fn loggers() -> impl Iterator<Item = &'static str> {
    OURS.into_iter().chain(PEERS)
}

pub fn plan(plan: &mut Plan) {
    plan.add(4, calls, report);
    for name in ["ticklog", "inqjet", "tracing"] {
        let run = move || job::run(&format!("sustained {name}"));
        plan.add(1, run, move |runs| {
            let work = format!("a million standard events to a file, each: {name}");
            runs.nanos(work, "each").against("clock").print();
        });
    }
}

/// Every logger's figures, each with the logger's name in front.
fn calls() -> Figures {
    let (mut all, disk) = (Figures::new(), job::disk_folder());
    for logger in loggers() {
        let figures = match logger {
            ARCHIVING => job::run_archived("calls ringtape", &disk.path().join("run.rtar")),
            _ => job::run(&format!("calls {logger}")),
        };
        all.extend(figures.into_iter().map(|(name, it)| (format!("{logger} {name}"), it)));
    }
    for (kind, ..) in KINDS {
        let peers = PEERS.map(|peer| all[&format!("{peer} {kind}")]);
        all.insert(format!("best {kind}"), peers.into_iter().fold(f64::MAX, f64::min));
    }
    all
}

fn report(runs: &Runs) {
    for (kind, work, has_target) in KINDS {
        for logger in loggers() {
            let name = format!("{logger} {kind}");
            let row = runs.nanos(format!("{work}: {logger}"), &name);
            let best = format!("best {kind}");
            match logger {
                "ringtape" if has_target => row.against_as(&best, "the best peer").at_most(1.0),
                "ringtape" | ARCHIVING => row.against_as(&best, "the best peer").print(),
                _ => row.against_as(&format!("{logger} clock"), "clock").print(),
            }
        }
    }
    let line = |logger| {
        (logger, FRACTIONS.map(|it| runs.upper_quartile(|run| run[&format!("{logger} {it}")])))
    };
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("percentiles.svg");
    plot::draw(&path, &Vec::from_iter(loggers().map(line))).unwrap();
    eprintln!("the percentile plot is {}", path.display());
}
