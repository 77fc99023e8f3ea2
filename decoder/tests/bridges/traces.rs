//! Events of `tracing`.

use crate::{install, recorded, support::*};
use serde_json::json;
use std::{error::Error, fmt, io};
use tracing::Subscriber;
use tracing_subscriber::{Layer, filter::LevelFilter, layer::SubscriberExt, registry::LookupSpan};

#[derive(Debug)]
struct Failed(io::Error);

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot save")
    }
}

impl Error for Failed {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

#[test]
fn fields_keep_their_types() {
    let line = line!() + 3;
    let events = program(|| {
        install();
        tracing::warn!(target: "db", n = u64::MAX, low = -3, f = 2.0, s = "a b", "{{{}}}", 1);
        tracing::info!(http.ok = true, r#type = ?Some(1), shown = %"c d", big = i128::MIN);
        let error = Failed(io::Error::other("disk full"));
        tracing::error!(error = &error as &dyn Error, raw = &[1u8, 0xab][..], message = "last");
    });
    let events = recorded(&events, &[]).json(&["cat"]);
    let origin = ["level", "target", "file", "line"].map(|key| &events[0][key]);
    assert_eq!(json!(origin), json!(["warn", "db", file!(), line]));
    assert_eq!(events[0]["message"], r#"{1} n=18446744073709551615 low=-3 f=2.0 s="a b""#);
    assert_eq!(events[0]["fields"], json!({"n": u64::MAX, "low": -3, "f": 2.0, "s": "a b"}));
    let big = i128::MIN.to_string();
    assert_eq!(
        events[1]["fields"],
        json!({"http.ok": true, "type": "Some(1)", "shown": "c d", "big": big})
    );
    let raw = ringtape::Hex(&[1, 0xab]);
    assert_eq!(events[2]["message"], format!("last error=cannot save: disk full raw={raw}"));
}

#[test]
fn a_field_without_a_value_is_left_out_and_shifts_no_other() {
    let events = program(|| {
        install();
        for bits in [0, 1, 2, 3, 2, 1, 0] {
            tracing::info!(
                a = (bits & 1 != 0).then_some(1),
                b = (bits & 2 != 0).then_some("x"),
                bits
            );
        }
    });
    let [none, a, b] = ["bits=0", "a=1 bits=1", r#"b="x" bits=2"#];
    assert_eq!(recorded(&events, &[]).messages(), [none, a, b, r#"a=1 b="x" bits=3"#, b, a, none]);
}

#[test]
fn values_out_of_order_keep_their_names() {
    let events = program(|| {
        install();
        for order in [["a", "b"], ["b", "a"], ["a", "b"]] {
            let span =
                tracing::info_span!("s", a = tracing::field::Empty, b = tracing::field::Empty);
            let fields = span.metadata().unwrap().fields();
            let [first, second] = &order.map(|name| fields.field(name).unwrap());
            span.record_all(&fields.value_set(&[(first, Some(&1 as _)), (second, Some(&2 as _))]));
        }
    });
    assert_eq!(recorded(&events, &[]).messages(), ["a=1 b=2", "b=1 a=2", "a=1 b=2"]);
}

fn printer<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    tracing_subscriber::fmt::layer().with_writer(io::stderr).with_filter(LevelFilter::INFO)
}

#[test]
fn our_filter_and_another_layers_leave_each_other_alone() {
    let both = program(|| {
        ringtape::init().unwrap();
        let (ours, registry) = (ringtape::bridge::tracing_layer, tracing_subscriber::registry);
        let events = || {
            tracing::info!(target: "theirs", "only printed");
            tracing::trace!(target: "ours", "only recorded");
        };
        tracing::subscriber::with_default(registry().with(printer()).with(ours()), events);
        tracing::subscriber::with_default(registry().with(ours()).with(printer()), events);
    });
    let folder = Folder::new();
    let stderr = folder.run(&both, &[("RINGTAPE_FILTER", "ours=trace")]).succeeded().stderr;
    assert_eq!(stderr.matches("only printed").count(), 2, "{stderr}");
    assert!(!stderr.contains("only recorded"));
    assert_eq!(folder.messages(), ["only recorded"; 2]);
}

#[test]
fn events_come_back_the_same_from_an_archive() {
    let events = program(|| {
        install();
        for n in 0..3000i64 {
            tracing::info!(n, odd = (n % 2 == 1).then_some("yes"), half = n as f64 / 2.0, "at {n}");
        }
        ringtape::shutdown();
    });
    let folder =
        recorded(&events, &[("RINGTAPE_ARCHIVE", "all.rtz"), ("RINGTAPE_WHEN_FULL", "wait")]);
    let events = folder.json(&["cat", "all.rtz"]);
    assert_eq!(events.len(), 3000);
    assert_eq!(events[2998]["message"], "at 2998 n=2998 half=1499.0");
    assert_eq!(events[2999]["fields"], json!({"n": 2999, "odd": "yes", "half": 1499.5}));
}
