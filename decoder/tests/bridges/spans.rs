//! Spans of `tracing`.

use crate::{install, recorded, support::*, total};
use serde_json::{Value, json};
use std::{thread, time::Duration};
use tracing::{field::Empty, info_span};
use tracing_subscriber::layer::SubscriberExt;

fn with_message<'a>(records: &'a [Value], message: &str) -> &'a Value {
    let found = records.iter().find(|record| record["message"] == message);
    found.unwrap_or_else(|| panic!("no {message:?} in {records:#?}"))
}

#[test]
fn a_span_lasts_until_its_last_handle_goes_on_any_thread() {
    let spans = program(|| {
        install();
        let span = info_span!("job", id = 7);
        span.in_scope(|| ());
        let last = span.clone();
        drop(span);
        let finish = move || last.in_scope(|| thread::sleep(Duration::from_millis(20)));
        thread::spawn(finish).join().unwrap();
        let _open = info_span!("open");
        die();
    });
    let folder = Folder::new();
    folder.run(&spans, &[]);
    let records = folder.json(&["cat"]);
    let job = with_message(&records, "id=7");
    assert_eq!([&job["kind"], &job["name"]], ["span", "job"]);
    assert!(job["duration_ns"].as_u64().unwrap() > 19_000_000);
    assert_eq!(with_message(&records, "")["duration_ns"], Value::Null);
    let histogram = total(&folder.json(&["stats"]), "histograms", "job");
    assert_eq!([&histogram["count"], &histogram["max"]], [&json!(1), &job["duration_ns"]]);
}

#[test]
fn each_subscriber_on_a_thread_has_its_own_current_span() {
    let spans = program(|| {
        install();
        let _span = info_span!("outer").entered();
        tracing::info!("first");
        let other = tracing_subscriber::registry().with(ringtape::bridge::tracing_layer());
        tracing::subscriber::with_default(other, || tracing::info!("elsewhere"));
        tracing::info!("again");
        tracing::info!(parent: None, "root");
        tracing::info!("still");
    });
    let records = recorded(&spans, &[]).json(&["cat"]);
    let ids = ["first", "elsewhere", "again", "root", "still"]
        .map(|message| &with_message(&records, message)["fields"]["span.id"]);
    assert_eq!(json!(ids), json!([1, null, 1, null, 1]));
}

#[test]
fn events_later_values_and_children_name_their_span() {
    let spans = program(|| {
        install();
        let outer = info_span!("outer", status = Empty, id = 1).entered();
        let hidden = tracing::trace_span!("hidden", late = Empty).entered();
        hidden.record("late", 1);
        tracing::info!("within");
        let inner = info_span!("inner").entered();
        tracing::info!(parent: &*outer, "explicit");
        tracing::info!(parent: None, "root");
        outer.record("status", 200).record("status", None::<u8>).record("id", "two");
        drop((inner, hidden, outer));
        tracing::info!("after");
    });
    let folder = recorded(&spans, &[]);
    let records = folder.json(&["cat"]);
    let expected = [
        ("id=1", json!({"id": 1, "span.id": 1})),
        ("within", json!({"span.id": 1})),
        ("", json!({"span.id": 2, "span.parent": 1})),
        ("explicit", json!({"span.id": 1})),
        ("root", json!({})),
        ("outer: status=200", json!({"status": 200, "span.id": 1})),
        ("outer: id=\"two\"", json!({"id": "two", "span.id": 1})),
        ("after", json!({})),
    ];
    assert_eq!(records.len(), expected.len());
    for (message, fields) in expected {
        assert_eq!(with_message(&records, message)["fields"], fields);
    }
    assert_eq!(total(&folder.json(&["stats"]), "histograms", "hidden")["count"], 1);
}
