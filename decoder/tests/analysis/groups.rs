//! `count --by` and `hist --by`.

use crate::{support::*, *};
use ringtape::{Record, async_span, histogram, info, span, totals::Histogram, warn};
use serde_json::json;

#[derive(Record)]
enum Reason {
    Late,
    Limit(u32),
}

/// Each key and its count.
#[track_caller]
fn counts(folder: &Folder, options: &[&str]) -> Value {
    let lines = folder.json(&[&["count", "--by"], options].concat());
    lines.iter().map(|it| json!([it["key"], it["count"]])).collect()
}

#[track_caller]
fn group_sizes(found: &Value) -> Value {
    found["groups"].as_array().unwrap().iter().map(|it| json!([it["key"], it["count"]])).collect()
}

#[test]
fn events_are_counted_by_any_key_most_first() {
    let line = line!() + 5;
    let program = program(|| {
        ringtape::init().unwrap();
        for id in 0..10u32 {
            let reason = if id % 5 == 0 { Reason::Late } else { Reason::Limit(id) };
            warn!("rejected {id} {reason:?} {retry:?}", retry = (id > 6).then_some(true));
        }
        on_thread("other", || {
            info!("{id} {level} {text}", id = 3i64, level = 0.1f32, text = "=1+1\x1b");
            drop(span!("work", "{id}", id = 3u128));
        });
    });
    let folder = Folder::new();
    folder.run(&program, &[]).succeeded();
    assert_eq!(counts(&folder, &["reason"]), json!([["Limit", 8], ["Late", 2]]));
    assert_eq!(counts(&folder, &["retry"]), json!([[null, 7], [true, 3]]));
    assert_eq!(counts(&folder, &["id", "--top", "2"]), json!([[3, 3], [0, 1]]));
    assert_eq!(counts(&folder, &["level"]), json!([["warn", 10], ["info", 2]]));
    assert_eq!(counts(&folder, &["fields.level"]), json!([[0.1, 1]]));
    assert_eq!(counts(&folder, &["site"])[0], json!([format!("{}:{line}", file!()), 10]));
    assert_eq!(counts(&folder, &["target"]), json!([[module_path!(), 12]]));
    assert_eq!(
        counts(&folder, &["thread", "--level", "info", "--grep", "^[3w]"]),
        json!([["other", 2]])
    );
    assert_eq!(counts(&folder, &["reason", "--where", "id<2"]), json!([["Late", 1], ["Limit", 1]]));
    assert_eq!(counts(&folder, &["reason", "--last", "5"]), json!([["Limit", 4], ["Late", 1]]));
    assert_eq!(counts(&folder, &["id", "--where", "duration>=0"]), json!([[3, 1]]));
    assert_eq!(counts(&folder, &["id", "--thread", "nobody"]), json!([]));

    let shown = text(&folder, &["count", "--by", "reason.0", "--top", "1"]);
    has(&shown, "by reason.0: 8 events in the whole run count share reason.0 1 12.5% 1");
    has(&shown, "not listed: 7 more groups with 7 events");
    has(&shown, "left out 2 events without `reason.0`");
    has(&text(&folder, &["count", "--by", "site"]), "rejected {id}");
    let row = &rows(&folder, &["count", "--by", "text"])[0];
    assert_eq!([&row["key"], &row["count"], &row["covers"]], [r"'=1+1\u{1b}", "1", "run"]);
    has(&refusal(&folder, &["count", "--by", "raeson"]), "did you mean `reason`");
}

#[test]
fn too_many_keys_leave_exact_figures_for_the_frequent_ones_and_say_what_is_left_out() {
    const RARE: u64 = 230_000;
    let program = program(|| {
        ringtape::Config::new().ring_size(16 << 20).init().unwrap();
        // One comes all along and never often in a row, and one only after all room is taken.
        for number in 0..RARE {
            let key = if number % 1000 == 0 { 0 } else { number };
            info!("{key} {size}", size = number / 1000);
        }
        (1..=100u64).for_each(|size| info!("{key} {size}", key = u64::MAX));
    });
    let folder = Folder::new();
    folder.run(&program, &[]).succeeded();
    let finished = folder.ringtape(&["count", "--by", "key", "--top", "3"]).succeeded();
    has(&finished.stdout, "230,100 events in the whole run");
    has(&finished.stdout, &format!("230 0.1% 0 100 0.0% {} 1 0.0%", u64::MAX));
    has(&finished.stdout, "key has too many values: left out");

    let found =
        object(&folder, &["hist", "size", "--by", "key", "--where", "size>=180", "--top", "1"]);
    assert_summarises(&found["groups"][0], Vec::from_iter(180..230));
    assert_eq!(found["count"], 50_000);
    // The first group has 50, and 9,999 others have one each.
    has(
        found["warnings"][0].as_str().unwrap(),
        "left out 39,951 values under values with at most 1 each",
    );
}

#[test]
fn each_group_has_the_distribution_of_its_own_values() {
    let program = program(|| {
        ringtape::init().unwrap();
        let padding = "p".repeat(100);
        for id in 0..600u64 {
            let symbol = ["A", "B", "A"][id as usize % 3];
            info!("received {id} {symbol}");
            let task = async_span!("task", "{symbol}");
            drop(span!("match", "{padding} {symbol}"));
            info!("filled {id} {qty} {venue}", qty = id * id, venue = id % 2);
            drop(task);
        }
    });
    let folder = Folder::new();
    folder.run(&program, &[]).succeeded();
    let records = folder.json(&["cat"]);
    for name in ["match", "task"] {
        let found = object(&folder, &["hist", name, "--by", "symbol"]);
        assert_eq!([&found["source"], &found["covers"]], ["spans", "run"]);
        assert_eq!(group_sizes(&found), json!([["A", 400], ["B", 200]]));
        let of_b = records.iter().filter(|it| it["name"] == name && it["fields"]["symbol"] == "B");
        let durations = of_b.map(|it| it["duration_ns"].as_u64().unwrap());
        assert_summarises(&found["groups"][1], durations.collect());
    }
    let found = object(&folder, &["hist", "filled", "--field", "qty", "--by", "venue"]);
    let squares = (1..600).step_by(2).map(|id| id * id).collect();
    assert_summarises(&found["groups"][1], squares);
    let pairs = ["hist", "received", "--to", "filled", "--key", "id", "--by"];
    let found = object(&folder, &[&pairs[..], &["symbol", "--where", "venue=1"]].concat());
    assert_eq!(group_sizes(&found), json!([["A", 200], ["B", 100]]));
    let found = object(
        &folder,
        &[&pairs[..], &["venue", "--where", "symbol=B", "--where", "qty<100"]].concat(),
    );
    assert_eq!(group_sizes(&found), json!([[1, 2], [0, 1]]));

    let row = &rows(&folder, &["hist", "match", "--by", "target"])[0];
    assert_eq!([&row["key"], &row["count"]], [module_path!(), "600"]);
    has(&text(&folder, &["hist", "match", "--by", "symbol"]), "symbol count min mean p50");
    has(&refusal(&folder, &["hist", "match", "--by", "venue"]), "no field `venue`");
}

#[test]
fn totals_answer_by_label_and_thread_for_the_whole_run_and_events_say_that_they_cannot() {
    let program = program(|| {
        ringtape::init().unwrap();
        for (venue, count) in [("X", 3u64), ("Y", 5)] {
            let fills =
                Histogram::with_labels("fill", &[("venue", venue)], ringtape::totals::Unit::Plain);
            (1..=count).for_each(|size| fills.record(size));
        }
        on_thread("quiet", || histogram!("depth", 7));
        on_thread("busy", || (0..5000).for_each(|id| drop(span!("match", "{odd}", odd = id % 2))));
    });
    let folder = Folder::new();
    folder.run(&program, &[SMALL_RING]).succeeded();
    let found = object(&folder, &["hist", "fill", "--by", "venue"]);
    assert_eq!(group_sizes(&found), json!([["Y", 5], ["X", 3]]));
    assert_summarises(&found["groups"][1], vec![1, 2, 3]);
    assert_eq!(object(&folder, &["hist", "fill", "--where", "venue!=Y"])["count"], 3);
    assert_eq!(object(&folder, &["hist", "fill", "--where", "venue=Z"])["count"], 0);
    assert_eq!(object(&folder, &["hist", "depth", "--thread", "quiet"])["count"], 1);
    assert_eq!(object(&folder, &["hist", "depth", "--thread", "busy"])["count"], 0);
    has(&refusal(&folder, &["hist", "fill", "--by", "vneue"]), "did you mean `venue`");
    has(&refusal(&folder, &["hist", "depth", "--grep", "x"]), "its totals have no levels");

    let found = object(&folder, &["hist", "match", "--by", "thread"]);
    assert_eq!((group_sizes(&found), &found["covers"]), (json!([["busy", 5000]]), &json!("run")));
    assert_eq!(object(&folder, &["hist", "match", "--by", "odd"])["covers"], "window");
    assert_eq!(folder.json(&["count", "--by", "odd"])[0]["covers"], "window");
    has(&text(&folder, &["hist", "match", "--by", "odd"]), "only the surviving events");
    has(&text(&folder, &["count", "--by", "odd"]), "only the surviving events");
}
