//! Counters, gauges and histograms of `metrics`.

use crate::{install, recorded, series, support::*, total};
use metrics::{
    Unit, counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram,
};
use serde_json::json;
use std::{thread, time::Duration};

#[test]
fn counters_keep_their_labels_and_follow_absolute_values() {
    let counts = program(|| {
        install();
        counter!("hits", "a" => "1", "b" => "2").increment(2);
        counter!("hits", "b" => 2.to_string(), "a" => "1").increment(3);
        counter!("hits").increment(1);
        ringtape::count!("hits");
        [10, 25, 20].into_iter().for_each(|value| counter!("read").absolute(value));
        counter!("read").increment(5);
        counter!("read").absolute(32);
    });
    let stats = recorded(&counts, &[]).json(&["stats"]);
    let mut hits = series(&stats, "counters", "hits");
    hits.sort_by_key(|it| it["total"].as_u64());
    let hits: Vec<_> = hits.iter().map(|it| [&it["labels"], &it["total"]]).collect();
    assert_eq!(json!(hits), json!([[{}, 2], [{"a": "1", "b": "2"}, 5]]));
    assert_eq!(total(&stats, "counters", "read")["total"], 32);
}

#[test]
fn an_absolute_counter_is_whole_in_each_recording() {
    let restarts = program(|| {
        ringtape::bridge::install_metrics().unwrap();
        counter!("read").absolute(5);
        for value in [7, 9] {
            ringtape::init().unwrap();
            counter!("read").absolute(value);
            say(ringtape::totals::Counter::new("read").total());
            ringtape::shutdown();
        }
    });
    assert_eq!(Folder::new().run(&restarts, &[]).succeeded().said(), ["7", "9"]);
}

#[test]
fn updates_from_many_threads_add_up() {
    let racing = program(|| {
        install();
        let work = || {
            for step in 0..5000 {
                gauge!("busy").increment(1.5);
                counter!("steps", "part" => (step % 50).to_string()).increment(1);
                gauge!("busy").decrement(1.0);
            }
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
        [3.0, -0.25, 1.5].into_iter().for_each(|value| gauge!("level").set(value));
    });
    let stats = recorded(&racing, &[]).json(&["stats"]);
    assert_eq!(total(&stats, "gauges", "busy")["last"], 10_000);
    let steps = series(&stats, "counters", "steps");
    assert_eq!(steps.iter().map(|it| &it["total"]).collect::<Vec<_>>(), [400; 50]);
    let level = total(&stats, "gauges", "level");
    assert_eq!(["last", "min", "max"].map(|key| level[key].as_f64().unwrap()), [1.5, -0.25, 3.0]);
}

#[test]
fn times_become_nanoseconds_and_sizes_bytes() {
    let units = program(|| {
        install();
        let registered_first = histogram!("described");
        describe_histogram!("described", Unit::Milliseconds, "");
        registered_first.record(1.5);
        describe_histogram!("pages_ms", Unit::Kibibytes, "");
        histogram!("pages_ms").record(2);
        histogram!("query_seconds").record(2);
        histogram!("parse.US").record(0.25);
        histogram!("db.latency").record(Duration::from_secs(1));
        histogram!("fetch").record(Duration::from_nanos(1_234_567));
        histogram!("batch").record_many(40, 3);
        describe_counter!("cpu", Unit::Seconds, "");
        counter!("cpu").increment(3);
        counter!("idle_ms_total").increment(4);
        describe_gauge!("lag", Unit::Seconds, "");
        gauge!("lag").set(0.5);
        gauge!("bytes_per_sec").set(7);
    });
    let stats = recorded(&units, &[]).json(&["stats"]);
    let unit_of = |name: &str| total(&stats, "histograms", name)["unit"].clone();
    for (name, nanos) in [
        ("described", 1_500_000),
        ("query_seconds", 2_000_000_000),
        ("parse.US", 250),
        ("db.latency", 1_000_000_000),
        ("fetch", 1_234_567),
    ] {
        assert_eq!(
            (&total(&stats, "histograms", name)["max"], unit_of(name)),
            (&json!(nanos), json!("ns"))
        );
    }
    assert_eq!(total(&stats, "histograms", "pages_ms")["max"], 2048);
    assert_eq!(unit_of("pages_ms"), "bytes");
    let batch = total(&stats, "histograms", "batch");
    assert_eq!([&batch["count"], &batch["max"]], [3, 40]);
    assert_ne!(batch["unit"], "ns");
    assert_eq!(total(&stats, "counters", "cpu")["total"], 3_000_000_000u64);
    assert_eq!(total(&stats, "counters", "idle_ms_total")["total"], 4_000_000);
    assert_eq!(total(&stats, "gauges", "lag")["last"], 500_000_000);
    assert_eq!(total(&stats, "gauges", "bytes_per_sec")["last"], 7);
}

#[test]
fn no_fraction_or_bad_value_goes_without_a_word() {
    let fractions = program(|| {
        install();
        describe_histogram!("load", Unit::Percent, "");
        histogram!("load").record(0.37);
        for value in [4.0, 0.2, 6.7, -1.0, f64::NAN, f64::INFINITY, 1e30] {
            histogram!("batch").record(value);
        }
    });
    let folder = recorded(&fractions, &[]);
    let stats = folder.json(&["stats"]);
    let (load, batch) = (total(&stats, "histograms", "load"), total(&stats, "histograms", "batch"));
    assert_eq!(json!([load["labels"], load["max"]]), json!([{"scale": "1e-6"}, 370_000]));
    assert_eq!([&batch["count"], &batch["min"], &batch["max"]], [3, 0, 7]);
    let [warning] = &folder.messages()[..] else { panic!("{:?}", folder.messages()) };
    assert!(warning.contains("\"batch\"") && warning.contains("0.2 are rounded"), "{warning}");
    assert_eq!(folder.json(&["info"])[0]["dropped_updates"], 4);
}
