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
        histogram!("db.latency_secs").record(Duration::from_secs(1));
        histogram!("fetch_seconds").record(Duration::from_nanos(1_234_567));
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
        ("db.latency_secs", 1_000_000_000),
        ("fetch_seconds", 1_234_567),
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
fn no_value_decides_a_unit_and_none_is_rounded() {
    let fractions = program(|| {
        install();
        describe_histogram!("load", Unit::Percent, "");
        histogram!("load").record(0.37);
        histogram!("confidence").record(0.4);
        [0.5, 20.0].into_iter().for_each(|value| histogram!("payload_kb").record(value));
        histogram!("queue_time").record(20);
        histogram!("wait").record(Duration::ZERO);
        histogram!("wait").record_many(0.2, 100);
        for value in [4.0, 0.2, 6.7, -1.0, f64::NAN, f64::INFINITY, 1e30] {
            histogram!("batch").record(value);
        }
    });
    let folder = recorded(&fractions, &[]);
    let stats = folder.json(&["stats"]);
    for (name, max) in [
        ("load", 0.37),
        ("confidence", 0.4),
        ("payload_kb", 20.0),
        ("queue_time", 20.0),
        ("wait", 0.2),
    ] {
        let found = total(&stats, "histograms", name);
        assert_eq!(json!([found["labels"], found["unit"]]), json!([{}, "plain"]), "{name}");
        assert_eq!(found["max"].as_f64(), Some(max), "{name}");
    }
    assert_eq!(total(&stats, "histograms", "wait")["p50"], 0.2);
    let batch = total(&stats, "histograms", "batch");
    assert_eq!(
        json!(["count", "min", "max", "dropped"].map(|key| &batch[key])),
        json!([5, -1, 1e30, 2])
    );
    assert_eq!(folder.messages(), [""; 0]);
}

#[test]
fn both_versions_of_metrics_add_up_from_before_init() {
    let mixed = program(|| {
        ringtape::bridge::install_metrics().unwrap();
        metrics_0_24::counter!("hits", "a" => "1", "b" => "2").increment(2);
        ringtape::init().unwrap();
        counter!("hits", "b" => "2", "a" => "1").increment(3);
        metrics_0_24::gauge!("open").increment(2);
        gauge!("open").increment(1);
        metrics_0_24::describe_histogram!("query", metrics_0_24::Unit::Milliseconds, "");
        metrics_0_24::histogram!("query").record(1.5);
    });
    let stats = recorded(&mixed, &[]).json(&["stats"]);
    assert_eq!(total(&stats, "counters", "hits")["total"], 5);
    assert_eq!(total(&stats, "gauges", "open")["last"], 3);
    assert_eq!(total(&stats, "histograms", "query")["max"], 1_500_000);
}
