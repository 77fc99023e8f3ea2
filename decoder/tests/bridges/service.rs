//! The example's Tokio service, under load on loopback.

#[path = "../../../recorder/examples/service/store.rs"]
mod store;

use crate::{install, recorded, series, support::*, total};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

const CLIENTS: u64 = 16;
const REQUESTS_EACH: u64 = 250;
const REQUESTS: u64 = CLIENTS * REQUESTS_EACH;

fn time(record: &Value, key: &str) -> u64 {
    record[key].as_str().unwrap().parse().unwrap()
}

/// Whether `inner` lies within `span`. Times and durations are converted apart, so they may differ.
fn is_within(inner: &Value, span: &Value) -> bool {
    let (start, slack) = (time(span, "start_ns"), 100_000);
    let end = start + span["duration_ns"].as_u64().unwrap();
    (start - slack..end + slack).contains(&time(inner, "time_ns"))
}

#[test]
fn spans_stay_right_across_awaits_on_many_threads() {
    let service = program(|| {
        install();
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(4).enable_all().build().unwrap();
        runtime.block_on(store::run_under_load(CLIENTS, REQUESTS_EACH)).unwrap();
    });
    let folder = recorded(&service, &[("RINGTAPE_RING_SIZE", "8M")]);
    let records = folder.json(&["cat"]);
    assert!(records.iter().all(|record| record["kind"] != "lost"));
    let id = |record: &Value, key: &str| record[key].to_string();
    let spans = |name: &str| -> BTreeMap<String, &Value> {
        records.iter().filter(|it| it["name"] == name).map(|it| (id(it, "span_id"), it)).collect()
    };
    let (connections, requests) = (spans("connection"), spans("request"));
    assert_eq!((connections.len() as u64, requests.len() as u64), (CLIENTS, REQUESTS));

    // A key starts with its client's number, so a request under a wrong parent would show.
    let mut clients = BTreeSet::new();
    for request in requests.values() {
        let (parent, key) = (id(request, "parent_id"), request["fields"]["key"].as_str().unwrap());
        assert!(is_within(request, connections[&parent]));
        clients.insert((parent, key.split_once('/').unwrap().0));
    }
    assert_eq!(clients.len() as u64, CLIENTS);

    let events = |start: &str| -> BTreeMap<String, &Value> {
        let wanted = |it: &&Value| it["message"].as_str().unwrap().starts_with(start);
        records.iter().filter(wanted).map(|it| (id(it, "span_id"), it)).collect()
    };
    let answers = events("answered");
    for (id, request) in &requests {
        let after = answers[id];
        assert_eq!(after["fields"]["key"], request["fields"]["key"]);
        assert_eq!(after["fields"]["count"], request["fields"]["count"]);
        assert!(is_within(after, request), "{request} {after}");
    }

    let cause = |key: &str| {
        let found = folder.json(&["slowest", "request", "-n", "1", "--where", key]);
        let cause = &found[0]["decided_by"];
        (cause["path"].clone(), cause["conduct"].clone())
    };
    assert_eq!(cause("key=7/7"), (json!(["request", "task", "replicate"]), json!("waiting")));
    let compaction = &folder.json(&["slowest", "compact"])[0];
    assert_eq!(compaction["decided_by"]["conduct"], "blocking");

    let stats = folder.json(&["stats"]);
    for name in ["request", "round_trip_seconds"] {
        assert_eq!(total(&stats, "histograms", name)["count"], REQUESTS);
    }
    let counted = series(&stats, "counters", "requests");
    assert_eq!(counted.iter().map(|it| it["total"].as_u64().unwrap()).sum::<u64>(), REQUESTS);
    assert_eq!(total(&stats, "gauges", "connections")["last"], 0);
    let logged = records.iter().filter(|it| it["message"].as_str().unwrap().ends_with("is done"));
    assert_eq!(logged.count() as u64, CLIENTS);
}
