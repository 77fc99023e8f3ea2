//! `--since`, `--until` and `--every`.

use crate::{support::*, *};
use ringtape::{count, gauge, histogram, info, span};
use std::time::Duration;

const PHASE: u64 = 200;

/// Three phases, each with larger values, and a mark after each once the archive has sampled it.
fn record_phases() {
    ringtape::init().unwrap();
    for phase in 1..=3u64 {
        for index in 0..PHASE * phase {
            let _span = span!("work", "{phase}");
            histogram!("size", 10u64.pow(phase as u32 + 2) + index);
            count!("items");
            gauge!("phase", phase);
        }
        for _ in 0..2 {
            thread::sleep(Duration::from_millis(30));
            ringtape::flush().unwrap();
        }
        info!("mark");
        thread::sleep(Duration::from_millis(30));
    }
}

fn marks(folder: &Folder, file: &str) -> Vec<String> {
    let events = folder.json(&["cat", file, "--grep", "mark"]);
    events.iter().map(|it| it["time"].as_str().unwrap().to_owned()).collect()
}

fn sum(objects: &[Value], figure: impl Fn(&Value) -> &Value) -> u64 {
    objects.iter().filter_map(|it| figure(it).as_u64()).sum()
}

#[test]
fn an_archive_has_totals_for_any_window() {
    let recorder = program(record_phases);
    let folder = Folder::new();
    let settings = [("RINGTAPE_ARCHIVE", "run.rtar"), ("RINGTAPE_TOTALS_INTERVAL", "10ms")];
    folder.run(&recorder, &settings).succeeded();
    let marks = marks(&folder, "run.rtar");
    let second = ["run.rtar", "--since", &marks[0], "--until", &marks[1]];

    let stats = object(&folder, &[&["stats"], &second[..]].concat());
    let (items, size) = (named(&stats["counters"], "items"), named(&stats["histograms"], "size"));
    assert_eq!([&items["total"], &size["count"]], [2 * PHASE; 2]);
    assert_eq!([&items["covers"], &size["covers"], &stats["gauges"][0]["covers"]], ["window"; 3]);
    assert_eq!([&stats["gauges"][0]["last"], &stats["gauges"][0]["max"]], [2, 2]);
    assert_eq!(size["max"], 10_000 + 2 * PHASE - 1);
    assert!(size["min"].as_u64().unwrap().abs_diff(10_000) <= 100, "{size}");
    assert_eq!(object(&folder, &[&["hist", "size"], &second[..]].concat())["p50"], size["p50"]);
    let rest = object(&folder, &["hist", "size", "run.rtar", "--since", &marks[0]]);
    assert_eq!(rest["count"], 5 * PHASE);

    let steps = folder.json(&["stats", "run.rtar", "--every", "25ms"]);
    assert!(steps.len() >= 3);
    assert_eq!(sum(&steps, |it| &it["counters"][0]["total"]), 6 * PHASE);
    let hist = object(&folder, &["hist", "size", "run.rtar", "--every", "25ms"]);
    let steps = hist["steps"].as_array().unwrap();
    assert_eq!(sum(steps, |it| &it["count"]), 6 * PHASE);
    let medians = Vec::from_iter(steps.iter().filter_map(|it| it["p50"].as_u64()));
    assert!(medians.is_sorted() && medians[0] < 2000 && medians[medians.len() - 1] > 99_000);
    assert_eq!(rows(&folder, &["hist", "size", "run.rtar", "--every", "25ms"]).len(), steps.len());
    has(
        &text(&folder, &["stats", "run.rtar", "--every", "25ms"]),
        "counter from for total rate items",
    );
    has(&text(&folder, &["hist", "size", "run.rtar", "--every", "25ms"]), "from for count min");
    assert!(rows(&folder, &["stats", "run.rtar", "--every", "25ms"]).len() >= 3 * 4);
    has(&refusal(&folder, &["stats", "run.rtar", "--every", "1ns"]), "steps");
    has(&refusal(&folder, &["stats", "run.rtar", "--every", "0"]), "above zero");
}

#[test]
fn a_ring_has_spans_for_a_window_and_says_that_the_rest_is_whole() {
    let recorder = program(record_phases);
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let marks = marks(&folder, ".");
    let second = ["--since", &marks[0], "--until", &marks[1]];
    let output =
        folder.ringtape(&[&["stats", "--format", "json"], &second[..]].concat()).succeeded();
    has(&output.stderr, "has no totals over time");
    let stats = &output.json()[0];
    let (work, size) = (named(&stats["histograms"], "work"), named(&stats["histograms"], "size"));
    assert_eq!([&work["count"], &size["count"]], [2 * PHASE, 6 * PHASE]);
    assert_eq!(
        [&work["covers"], &size["covers"], &stats["counters"][0]["covers"]],
        ["window", "run", "run"]
    );

    assert_eq!(object(&folder, &[&["hist", "phase"], &second[..]].concat())["count"], 2 * PHASE);
    let slowest = folder.json(&[&["slowest", "work", "-n", "20"], &second[..]].concat());
    assert_eq!(Vec::from_iter(slowest.iter().map(|it| &it["message"])), ["2"; 20]);
    for name in [&["work"][..], &["work", "--from-events"], &["work", "--field", "phase"]] {
        let hist = object(&folder, &[&["hist", "--every", "20ms"], name].concat());
        assert_eq!(sum(hist["steps"].as_array().unwrap(), |it| &it["count"]), 6 * PHASE);
    }
    assert_eq!(object(&folder, &["hist", "size", "--until", "2001-01-01T00:00:00Z"])["count"], 0);
}
