use crate::{support::*, *};
use ringtape::{
    Bytes, Record, count, histogram, info, span,
    totals::{Histogram, Unit},
};
use serde_json::json;
use std::time::Duration;

#[test]
fn an_outlier_shows_in_every_format() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        on_thread("fast", || (0..9999).for_each(|_| histogram!("wait", Duration::from_nanos(100))));
        on_thread("slow", || histogram!("wait", Duration::from_millis(1)));
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let shown = text(&folder, &["hist", "wait"]) + &text(&folder, &["hist", "wait", "--by=tid"]);
    for words in [
        "wait: 10,000 values in the whole run",
        "p99.99 100 ns 1",
        "max 1.00 ms",
        "1.00 ms 1 100.00% █",
        ") 9,999 100 ns",
    ] {
        has(&shown, words);
    }
    let buckets = rows(&folder, &["hist", "wait"]);
    assert_eq!(
        [&buckets[0]["value"], &buckets[0]["count"], &buckets[0]["percentile"]],
        ["100", "9999", "99.99"]
    );
    let threads = rows(&folder, &["hist", "wait", "--by=tid"]);
    assert_eq!([&threads[1]["thread"], &threads[1]["max"]], ["slow", "1000000"]);
    assert!(threads[1]["tid"] == threads[1]["key"] && threads[1]["tid"] != threads[1]["pid"]);
    for command in ["hist", "stats", "export"] {
        has(&refusal(&folder, &[command, "wait", "--by-thread"]), "'--by thread'");
    }

    // The stall held up 999 more, of 1 to 999 µs.
    let corrected = object(&folder, &["hist", "wait", "--expected-interval", "1 us"]);
    let hidden = (1..=1000).map(|micros| micros * 1000);
    assert_summarises(&corrected, hidden.chain([100; 9999]).collect());
    has(&refusal(&folder, &["hist", "wait", "--expected-interval", "5"]), "with its unit");
    has(&refusal(&folder, &["hist", "wait", "--expected-interval", "0"]), "above zero");
}

#[test]
fn names_are_found_as_people_type_them() {
    #[ringtape::timed]
    fn settle() {}
    let recorder = program(|| {
        ringtape::init().unwrap();
        for (venue, value) in [("A", 10), ("B", 20)] {
            Histogram::with_labels("fill", &[("venue", venue), ("side", "buy")], Unit::Plain)
                .record(value);
        }
        count!("orders");
        settle();
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let both = object(&folder, &["hist", "fill"]);
    assert_eq!([&both["count"], &both["labels"]], [&json!(2), &json!({ "side": "buy" })]);
    for name in ["fill{venue=B}", "fill{side=buy,venue=B}", r#" fill { venue = "B", }"#] {
        assert_eq!(object(&folder, &["hist", name])["min"], 20, "{name}");
    }
    assert_eq!(object(&folder, &["hist", "settle"])["count"], 1);
    has(&refusal(&folder, &["hist", "Fil"]), "did you mean `fill`");
    has(&refusal(&folder, &["slowest", "setle"]), "::settle`?");
    has(&refusal(&folder, &["hist", "zzzzzz"]), "there are: ");
    has(&refusal(&folder, &["hist", "orders"]), "ringtape stats");
    has(&refusal(&folder, &["hist", "fill", "--from-events"]), "no span");
    has(&refusal(&folder, &["slowest", "fill"]), "ringtape hist");
}

#[test]
fn any_numeric_field_has_a_distribution() {
    #[derive(Record)]
    struct Price(u32);
    #[derive(Record)]
    struct Order {
        price: Price,
        limit: Option<u16>,
    }
    let recorder = program(|| {
        ringtape::init().unwrap();
        for id in 0..2000u64 {
            let (qty, profit, ratio, note) = (id * id, id as i32 - 1500, id as f64 / 4.0, "text");
            info!("filled {note} {qty} {profit} {ratio} at {}", id + 7);
            let order = Order { price: Price(id as u32), limit: (id < 10).then_some(5) };
            let (size, wait) = (Bytes(id), Duration::from_micros(id));
            let _span = span!("send", "{order:?} {size} {wait:?}");
        }
        info!("undefined {ratio}", ratio = f64::NAN);
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let field = |event, field| object(&folder, &["hist", event, "--field", field]);
    assert_summarises(&field("filled", "qty"), (0..2000).map(|id| id * id).collect());
    assert_summarises(&field("filled", "0"), (7..2007).collect());
    assert_summarises(&field("send", "order.price"), (0..2000).collect());
    assert_summarises(&field("send", "wait"), (0..2000).map(|id| id * 1000).collect());
    assert_eq!([&field("send", "wait")["unit"], &field("send", "size")["unit"]], ["ns", "bytes"]);
    let figures =
        |it: Value| ["min", "p50", "p90", "max", "mean"].map(|key| it[key].as_f64().unwrap());
    assert_eq!(figures(field("filled", "profit")), [-1500.0, -501.0, 299.0, 499.0, -500.5]);

    let ratio = object(&folder, &["hist", "ratio"]);
    has(&ratio["warnings"].to_string(), "left out 1 event in which ratio is not a finite number");
    assert_eq!(ratio["covers"], "run");
    assert_eq!(figures(ratio), [0.0, 249.75, 449.75, 499.75, 249.875]);
    let limit = text(&folder, &["hist", "send", "--field", "order.limit"]);
    has(&limit, "10 values");
    has(&limit, "left out 1,990 events");
    has(&text(&folder, &["hist", "profit"]), "-1,500 100");

    let line = &named(&object(&folder, &["stats"])["sites"], "undefined {ratio}")["line"]
        .as_u64()
        .unwrap()
        - 5;
    assert_eq!(field(&format!("hist.rs:{line}"), "qty")["count"], 2000);
    has(&refusal(&folder, &["hist", "filled", "--field", "note"]), "not a number");
    has(&refusal(&folder, &["hist", "filled", "--field", "qtty"]), "did you mean `qty`");
    has(&refusal(&folder, &["hist", "sent", "--field", "size"]), "did you mean `send`");
    has(&refusal(&folder, &["hist", "profit", "--expected-interval", "2"]), "negative");
}

#[test]
fn events_are_paired_across_threads() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        on_thread("gateway", || (0..300u32).for_each(|id| info!("received {id}")));
        on_thread("matcher", || (10..305u64).rev().for_each(|order| info!("filled {order}")));
        for _ in 0..50 {
            info!("lock");
            info!("release");
        }
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let events = folder.json(&["cat"]);
    let times = |message: &str| {
        let matching = events.iter().filter(|it| it["message"] == message);
        Vec::from_iter(matching.map(|it| it["time_ns"].as_str().unwrap().parse::<u64>().unwrap()))
    };
    // Times are wall-clock times, which may be slewed against the durations.
    let assert_near = |summary: &Value, exact: Vec<u64>| {
        assert_eq!(summary["count"], exact.len());
        for (key, exact) in [("min", exact.iter().min()), ("max", exact.iter().max())] {
            let exact = *exact.unwrap();
            assert!(
                summary[key].as_u64().unwrap().abs_diff(exact) <= 2 + exact / 100,
                "{exact} {summary}"
            );
        }
    };
    let pairs =
        object(&folder, &["hist", "received", "--to", "filled", "--key", "id=order", "--by=tid"]);
    let waits =
        (10..300).map(|id| times(&format!("filled {id}"))[0] - times(&format!("received {id}"))[0]);
    assert_near(&pairs, waits.collect());
    assert_eq!(
        pairs["warnings"],
        json!(["left out 10 starts without an end", "left out 5 ends without a start"])
    );
    assert_eq!(pairs["groups"][0]["thread"], "matcher");

    let (locks, releases) = (times("lock"), times("release"));
    let held = locks.iter().zip(releases).map(|(lock, release)| release - lock);
    assert_near(&object(&folder, &["hist", "lock", "--to", "release"]), held.collect());
    let gaps = locks.windows(2).map(|pair| pair[1] - pair[0]);
    assert_near(&object(&folder, &["hist", "lock", "--to", "lock"]), gaps.collect());
    has(&refusal(&folder, &["hist", "received", "--to", "filled", "--key", "id"]), "no field `id`");
}

#[test]
fn a_coarse_clock_loses_no_pair() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        info!("this thread comes first among equal times");
        for id in 0..50 {
            on_thread("sender", || info!("sent {id}"));
            info!("got {id}");
        }
    });
    let folder = Folder::new();
    folder.run(&recorder, &[("RINGTAPE_CLOCK", "coarse"), SMALL_RING]).succeeded();
    let sent =
        folder.json(&["cat", "--grep", "^sent"]).iter().filter(|it| it["kind"] == "event").count();
    assert_eq!(object(&folder, &["hist", "sent", "--to", "got", "--key", "id"])["count"], sent);
}
