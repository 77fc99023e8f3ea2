//! Ten times the events, threads or sites.

use crate::{
    floor::peak_memory,
    job,
    measure::{FIRST, time},
    table::Row,
    workload,
};
use ringtape::__private::{Level, Site, SiteKind, emit};
use std::sync::Barrier;

pub fn rows() {
    for (what, few) in [("events", 1_000_000), ("threads", 100), ("sites", 6_000)] {
        let both = || [few, 10 * few].map(|count| record_and_read(what, count)).concat();
        let figures = job::medians::<6>(7, both);
        let (small, large) = figures.split_at(3);
        let row = |work: &str, at: usize| {
            Row::nanos(format!("{work} {} {what}", 10 * few), large[at])
                .against("a tenth of them", small[at])
        };
        row("recording", 0).at_most(12.0);
        row("`cat` of", 1).at_most(12.0);
        if what == "events" {
            Row::of("the memory of that `cat`", large[2] / 1e6, "MB")
                .against("a tenth of them", small[2] / 1e6)
                .print();
        }
    }
}

/// The time to record, and the time and the memory to read.
fn record_and_read(what: &str, count: u64) -> Vec<f64> {
    let folder = job::memory_folder();
    let mut figures =
        job::figures(&mut job::command(&format!("many {what} {count}"), folder.path()));
    let mut memory = 0.0;
    figures.push(time(|| memory = peak_memory(&mut job::ringtape(&["cat"], folder.path()))));
    figures.push(memory);
    figures
}

/// Takes what to have many of, and how many.
pub fn many(argument: &str) -> Vec<f64> {
    let (what, count) = argument.split_once(' ').unwrap();
    let count: u64 = count.parse().unwrap();
    let ring_size = if what == "threads" { 64 << 10 } else { 32 * count as usize };
    ringtape::Config::new().ring_size(ring_size).init().unwrap();
    let barrier = Barrier::new(count as usize);
    let thread = || {
        (FIRST..FIRST + 2000).for_each(workload::standard);
        barrier.wait();
    };
    // As the macros make them, without the wait for the compiler.
    let site = |line: u64| {
        let texts = ["bench", file!(), "", "site {}", "\n"];
        let site = Box::leak(Box::new(Site::new(
            SiteKind::Event,
            Level::Info,
            line as u32,
            texts,
            || "",
            &[],
        )));
        if site.is_on() {
            emit(site, (line, ()));
        }
    };
    vec![time(|| match what {
        "events" => (FIRST..FIRST + count).for_each(workload::standard),
        "threads" => std::thread::scope(|scope| (0..count).for_each(|_| _ = scope.spawn(thread))),
        _ => (0..count).for_each(site),
    })]
}
