//! Ringtape's own keys beside the user's fields and labels, and pairs at the limit of the clock.

use crate::{support::*, *};
use ringtape::{count, gauge, histogram, info, span, timer};
use serde_json::json;
use std::{fs, time::Duration};

#[test]
fn a_bare_name_is_ours_and_a_clash_is_remarked_on() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        drop(span!("call", outcome = "mine", cause = "mine", duration = 5, size = 3));
        info!(outcome = "logged", "alone");
        histogram!("depth", 4, labels: (level = "top"));
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    for command in [&["count"][..], &["hist", "call"], &["hist", "call", "--field", "size"]] {
        let first_key = |by: &str| {
            let output = folder.ringtape(&[command, &["--by", by, "--format", "json"]].concat());
            let (rows, stderr) = (output.json(), output.stderr);
            let first = if command[0] == "count" { rows.last() } else { rows[0]["groups"].get(0) };
            (first.unwrap()["key"].clone(), stderr)
        };
        let (key, remark) = first_key("outcome");
        assert_eq!(key, "ok");
        has(&remark, "`fields.outcome`");
        let (key, remark) = first_key("fields.outcome");
        assert!(key == "mine" && !remark.contains("fields."), "{key} {remark}");
        assert_eq!(first_key("duration").0, object(&folder, &["hist", "call"])["max"]);
    }
    has(&refusal(&folder, &["hist", "depth", "--by", "level"]), "`fields.level`");
    assert_eq!(
        object(&folder, &["hist", "depth", "--by", "fields.level"])["groups"][0]["key"],
        "top"
    );
    assert_eq!(object(&folder, &["hist", "depth{level=top}"])["count"], 1);
}

#[test]
#[cfg(target_os = "linux")]
fn spans_are_grouped_by_their_causes() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        for _ in 0..3 {
            let _span = span!("nap");
            thread::sleep(Duration::from_millis(5));
        }
    });
    let folder = Folder::new();
    folder.run(&recorder, &[("RINGTAPE_CAUSES", "on")]).succeeded();
    let mut causes = BTreeMap::<String, u64>::new();
    for span in folder.json(&["cat"]).iter().filter(|it| it["cause"].is_string()) {
        *causes.entry(span["cause"].to_string()).or_default() += 1;
    }
    assert_eq!(causes.values().sum::<u64>(), 3);
    let groups = object(&folder, &["hist", "nap", "--by", "cause"])["groups"].take();
    for rows in [&folder.json(&["count", "--by", "cause"]), groups.as_array().unwrap()] {
        let found = rows.iter().map(|it| (it["key"].to_string(), it["count"].as_u64().unwrap()));
        assert_eq!(BTreeMap::from_iter(found), causes);
    }
}

#[test]
fn a_last_field_is_no_label_and_stats_takes_those_of_any_total() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        drop(span!("fill", venue = "A"));
        drop(timer!("fill", labels: (venue = "A")));
        for (venue, count) in [("A", 3), ("B", 5)] {
            count!("orders", count, labels: (venue = venue, desk = "x"));
            gauge!("depth", count, labels: (venue = venue));
        }
        count!("plain");
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let keys = |all: &Value, figure: &str| {
        Value::from_iter(all.as_array().unwrap().iter().map(|it| json!([it["labels"], it[figure]])))
    };
    // In a window of a ring file, spans come from their records, and the timer from its totals.
    let windowed = object(&folder, &["stats", "--since", "+1ns"]);
    assert_eq!(
        keys(&windowed["histograms"], "covers"),
        json!([[{}, "window"], [{ "venue": "A" }, "run"]])
    );

    let stats = object(&folder, &["stats", "--where", "venue=B"]);
    assert_eq!(keys(&stats["counters"], "total"), json!([[{ "desk": "x", "venue": "B" }, 5]]));
    assert_eq!(keys(&stats["gauges"], "last"), json!([[{ "venue": "B" }, 5]]));
    let stats = object(&folder, &["stats", "--where", "desk=x", "--where", "venue!=B"]);
    assert_eq!(keys(&stats["counters"], "total"), json!([[{ "desk": "x", "venue": "A" }, 3]]));
    has(&refusal(&folder, &["stats", "--where", "dsek=x"]), "`dsek`");
}

/// Stamps the event whose one value is the text `late` 20 ticks before the one with the text `next`,
/// as a processor may that reads the clock ahead of earlier instructions.
fn stamp_just_before(folder: &Folder, late: &str, next: &str) {
    let path = &folder.files("rtape")[0];
    let mut bytes = fs::read(path).unwrap();
    // Between an event's ticks and its text is only the text's length.
    let ticks_of = |text: &str| {
        let at = bytes.windows(text.len()).position(|it| it == text.as_bytes()).unwrap();
        let head = (at - 8 - 9..at - 8).rfind(|&head| {
            let len = u16::from_le_bytes([bytes[head + 2], bytes[head + 3]]) & 0x1fff;
            head + usize::from(len) >= at + text.len() && usize::from(len) < 40
        });
        head.map(|head| head + 4..head + 8).unwrap()
    };
    let (late, next) = (ticks_of(late), ticks_of(next));
    let ticks = u32::from_le_bytes(bytes[next].try_into().unwrap()).wrapping_sub(20);
    bytes[late].copy_from_slice(&ticks.to_le_bytes());
    fs::write(path, bytes).unwrap();
}

#[test]
fn an_end_just_before_its_start_is_paired_unless_the_start_has_a_later_one() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        info!("begun");
        on_thread("receiver", || info!(key = "EARLY-END", id = 1u8, "got"));
        info!(key = "ITS-START", id = 1u8, "sent");
        on_thread("receiver", || info!(key = "ORPHANED", id = 2u8, "got"));
        info!(key = "NEXT-START", id = 2u8, "sent");
        thread::sleep(Duration::from_millis(2));
        on_thread("receiver", || info!(key = "real", id = 2u8, "got"));
    });
    let folder = Folder::new();
    folder.run(&recorder, &[SMALL_RING]).succeeded();
    stamp_just_before(&folder, "EARLY-END", "ITS-START");
    stamp_just_before(&folder, "ORPHANED", "NEXT-START");
    let pairs = ["hist", "sent", "--to", "got", "--key", "id"];
    let found = object(&folder, &pairs);
    assert_eq!([&found["count"], &found["min"], &found["resolution"]], [2, 0, 100], "{found}");
    assert!(found["max"].as_u64().unwrap() > 1_900_000);
    assert_eq!(found["warnings"], json!(["left out 1 end without a start"]));
    let shown = text(&folder, &pairs);
    ["resolution 100 ns", "min <100 ns"].iter().for_each(|words| has(&shown, words));
}
