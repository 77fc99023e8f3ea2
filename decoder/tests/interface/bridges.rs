//! The bridges.

use crate::{recorded, records, support::*};
use ringtape::{
    ErrorKind,
    bridge::{self, TracingLayer},
    totals::{Counter, Gauge, Histogram},
};
use tracing_subscriber::layer::SubscriberExt;

#[test]
fn log_tracing_and_metrics() {
    let program = program(|| {
        ringtape::init().unwrap();
        for install in [bridge::install_log, bridge::install_metrics] {
            install().unwrap();
            assert_eq!(install().unwrap_err().kind(), ErrorKind::AlreadyInitialized);
        }
        let layer: TracingLayer = bridge::tracing_layer();
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer))
            .unwrap();

        log::warn!(target: "net", port = 80; "listening");
        tracing::info_span!(target: "db", "query", id = 7)
            .in_scope(|| tracing::debug!(target: "db", rows = 2, "read"));
        metrics::counter!("requests").increment(3);
        metrics::gauge!("load").set(0.5);
        metrics::histogram!("query_seconds").record(0.25);
        assert_eq!((Counter::new("requests").total(), Gauge::new("load").last()), (3, Some(0.5)));
        assert_eq!(Histogram::new("query_seconds").read().max(), Some(250_000_000));
    });
    let folder = recorded(&program, &[]);
    assert_eq!(
        records(&folder, &["level", "target", "name", "message"]),
        ["warn|net|listening port=80", "info|db|query|id=7", "debug|db|read rows=2"]
    );
    for (record, (key, value)) in
        folder.json(&["cat"]).iter().zip([("port", 80), ("id", 7), ("rows", 2)])
    {
        assert_eq!(record["fields"][key], value);
    }
    assert!(folder.json(&["cat"])[2]["span_id"].is_string());
}
