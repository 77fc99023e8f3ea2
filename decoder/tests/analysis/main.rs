//! `stats`, `hist`, `slowest`, `diff` and `table`, on the traces of real programs.

#[path = "../support/mod.rs"]
mod support;

mod accuracy;
#[cfg(target_os = "linux")]
mod causes;
#[cfg(target_os = "linux")]
mod causes_before;
#[cfg(target_os = "linux")]
mod causes_cost;
mod coverage;
mod deadlines;
mod deciding;
mod diff;
mod early_totals;
mod exact;
mod filters;
mod groups;
mod hist;
mod in_flight;
mod keys;
mod label_sets;
mod late_fields;
mod locks;
#[cfg(target_os = "linux")]
mod meanwhile;
mod misses;
mod no_room;
mod numbers;
mod over_time;
mod requests;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod slow_functions;
mod slowest;
mod span_ends;
mod stages;
mod stats;
mod stories;
mod story_text;
mod table;
mod timed_functions;
mod timed_futures;
mod why;
mod why_worst;

use serde_json::Value;
use std::{collections::BTreeMap, thread};
use support::Folder;

/// The smallest ring, which wraps after a few thousand events.
const SMALL_RING: (&str, &str) = ("RINGTAPE_RING_SIZE", "32K");

/// The one object that a command prints under `--format json`.
#[track_caller]
fn object(folder: &Folder, arguments: &[&str]) -> Value {
    let [only] = folder.json(arguments).try_into().unwrap();
    only
}

#[track_caller]
fn text(folder: &Folder, arguments: &[&str]) -> String {
    folder.ringtape(arguments).succeeded().stdout
}

/// What a command says as it refuses.
#[track_caller]
fn refusal(folder: &Folder, arguments: &[&str]) -> String {
    folder.ringtape(arguments).exited(2).stderr
}

/// The rows that a command prints under `--format csv`, by column.
#[track_caller]
fn rows(folder: &Folder, arguments: &[&str]) -> Vec<BTreeMap<String, String>> {
    let output = text(folder, &[arguments, &["--format", "csv"]].concat());
    let mut reader = csv::Reader::from_reader(output.as_bytes());
    let columns = reader.headers().unwrap().clone();
    let row = |row: csv::Result<csv::StringRecord>| {
        columns.iter().map(String::from).zip(row.unwrap().iter().map(String::from)).collect()
    };
    reader.records().map(row).collect()
}

/// The item of a list that has `name` under `key`.
#[track_caller]
fn find<'v>(list: &'v Value, key: &str, name: &str) -> &'v Value {
    let found = list.as_array().unwrap().iter().find(|it| it[key] == name);
    found.unwrap_or_else(|| panic!("no {name} in {list}"))
}

#[track_caller]
fn named<'v>(list: &'v Value, name: &str) -> &'v Value {
    find(list, "name", name)
}

/// Asserts that a text has some words, however they are spaced.
#[track_caller]
fn has(text: &str, words: &str) {
    let plain = Vec::from_iter(text.split_whitespace()).join(" ");
    assert!(plain.contains(words), "no {words:?} in:\n{text}");
}

/// Runs `body` on a thread of its own, to its end.
fn on_thread(name: &str, body: impl FnOnce() + Send) {
    thread::scope(|scope| {
        thread::Builder::new().name(name.into()).spawn_scoped(scope, body).unwrap().join().unwrap();
    });
}

/// Asserts that a summary has the exact count and extremes of `values`, and percentiles within 1 %.
#[track_caller]
fn assert_summarises(summary: &Value, mut values: Vec<u64>) {
    values.sort_unstable();
    let count = values.len();
    assert_eq!(summary["count"], count, "{summary}");
    assert_eq!([&summary["min"], &summary["max"]], [values[0], values[count - 1]], "{summary}");
    let mean = values.iter().map(|&it| u128::from(it)).sum::<u128>() as f64 / count as f64;
    assert!((summary["mean"].as_f64().unwrap() - mean).abs() <= mean * 1e-12, "{summary}");
    for (key, parts) in
        [("p50", 5000), ("p90", 9000), ("p99", 9900), ("p999", 9990), ("p9999", 9999)]
    {
        let exact = values[(count * parts).div_ceil(10_000) - 1];
        let error = summary[key].as_u64().unwrap().abs_diff(exact);
        assert!(error <= exact / 100, "{key} should be {exact}: {summary}");
    }
}
