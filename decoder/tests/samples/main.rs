//! Traces that a release stored must read the same in every later one.
//!
//! **Never regenerate the files beside this one.** A new format version adds a folder of its own.
//!
//! | in `v1` | what it is |
//! |---|---|
//! | `killed.rtape` | a ring file after `kill -9`: wrapped, with open scopes, dropped events, every type and level |
//! | `archive.rtar` | the same program's whole run, with samples of its totals; it exited |
//! | `plain.rtar` | a snapshot that it took of itself, not compressed |
//! | `filtered.rtar` | a filtered snapshot of a run with CPU times, which died of a signal |
//! | `hung.rtape` | a ring file after `kill -9` in a deadlock: wrapped, with kept errors, open async spans, every outcome, causes from the kernel, labels, limited sites, a renamed thread and `std`'s types |
//! | `stopped.rtar` | the same program under `ringtape record`, with no wrap or deadlock, and with a backtrace and its names; stopped by `SIGTERM` |
//! | `crashed.rtape` | the same program with causes from `usage`, which died of `SIGSEGV` and left its stack |
//! | `evidence.rtar` | a snapshot of that, with the names of the frames |
//!
//! | in `v2` | what it is |
//! |---|---|
//! | `killed.rtape` | a ring file after `kill -9`: wrapped, with stories, late fields, starts, deadlines, a miss, stages and a stack |
//! | `archive.rtar` | the same program's whole run, whose last frame of events has pieces, ranges and decimals |
//! | `evidence.rtar` | a snapshot of the ring file, with the names of the stack's frames |
//! | `compact.rtape` | a ring file after `kill -9`: signed, fractional and huge totals, peaks, compact cells, failures, a refused start, the outcome `unknown`, values with gaps, and a lock's holder |
//! | `redacted.rtar` | a redacted snapshot of that, with twin sites, and the bands and bounds of its totals |
//! | `dropped.rtape` | the same program with too little room for its totals; wrapped, and it exited |
//! | `filtered.rtar` | a filtered snapshot of that |
//! | `columns.rtar` | the same program's whole run after events of many types. With `archive.rtar` it has each coding of a column |
//!
//! The JSON beside a file has a part of what it holds. `.ci/reader` checks all of its records.

#[path = "../support/mod.rs"]
mod support;

use serde_json::Value;
use std::{fs, path::Path};
use support::*;

/// Later releases may add keys, and nothing else.
#[track_caller]
fn assert_holds(actual: &Value, expected: &Value, place: &str) {
    match (actual, expected) {
        (Value::Object(_), Value::Object(keys)) => keys.iter().for_each(|(key, value)| {
            let found = actual.get(key).unwrap_or_else(|| panic!("{place} has no {key}"));
            assert_holds(found, value, &format!("{place}.{key}"));
        }),
        (Value::Array(actual), Value::Array(expected)) => {
            assert_eq!(actual.len(), expected.len(), "{place}");
            for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
                assert_holds(actual, expected, &format!("{place}[{index}]"));
            }
        }
        // The sentence about an ending is for people. How it began must hold, and the keys beside it.
        (Value::String(actual), Value::String(expected))
            if place.ends_with(".ending") || expected.starts_with("the program died of") =>
        {
            let start = expected.split([':', ',']).next().unwrap().replace("was killed", "was ");
            assert!(actual.starts_with(&start), "{place}: {actual}");
        }
        _ => assert_eq!(actual, expected, "{place}"),
    }
}

fn check(version: &str, name: &str) {
    check_commands(version, name, &[&["cat"], &["info"], &["stats"]]);
}

fn check_commands(version: &str, name: &str, commands: &[&[&str]]) {
    let sample =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples").join(version).join(name);
    let folder = Folder::new();
    fs::copy(&sample, folder.join(name)).unwrap();
    for &words in commands {
        let command = words[0];
        let text = fs::read_to_string(sample.with_extension(format!("{command}.json"))).unwrap();
        let expected = serde_json::Deserializer::from_str(&text).into_iter().map(Result::unwrap);
        let mut expected = Value::Array(expected.collect());
        // The release took the call sites of a filtered snapshot for those of the whole run.
        if (name, command) == ("filtered.rtar", "stats") {
            let sites = expected[0]["sites"].as_array_mut().unwrap();
            sites.iter_mut().for_each(|site| site["covers"] = "window".into());
        }
        assert!(expected[0].is_object());
        assert_holds(&folder.json(&[words, &[name]].concat()).into(), &expected, command);
    }
}

#[test]
fn a_killed_ring_of_version_1() {
    check("v1", "killed.rtape");
}

#[test]
fn an_archive_of_version_1() {
    check("v1", "archive.rtar");
}

#[test]
fn snapshots_of_version_1() {
    check("v1", "plain.rtar");
    check("v1", "filtered.rtar");
}

#[test]
fn the_records_that_version_1_has_gained() {
    for name in ["hung.rtape", "stopped.rtar", "crashed.rtape", "evidence.rtar"] {
        check("v1", name);
        check_commands("v1", name, &[&["slowest", "work"]]);
    }
}

#[test]
fn each_kind_of_file_of_version_2() {
    for (name, span) in
        [("killed.rtape", "work"), ("evidence.rtar", "work"), ("archive.rtar", "order")]
    {
        let slowest = ["slowest", span, "-n", "1"];
        check_commands("v2", name, &[&["cat", "--last", "30"], &["info"], &["stats"], &slowest]);
    }
}

#[test]
fn the_totals_and_columns_of_version_2() {
    for name in ["compact.rtape", "redacted.rtar", "dropped.rtape", "filtered.rtar", "columns.rtar"]
    {
        check_commands("v2", name, &[&["cat", "--last", "12"], &["info"], &["stats"]]);
    }
    check_commands("v2", "compact.rtape", &[&["slowest", "work{kind=compact}", "-n", "2"]]);
    check_commands("v2", "dropped.rtape", &[&["slowest", "query"]]);
    check_commands("v2", "columns.rtar", &[&["hist", "change", "--where", "symbol=BOLT"]]);
}
