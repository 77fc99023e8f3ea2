//! `labels:` on totals and spans, and gauges that are set before `init`.

use crate::{column, support::*};
use ringtape::{async_span, count, gauge, histogram, span, timer};
use serde_json::{Value, json};
use std::{borrow::Cow, collections::BTreeMap, net::Ipv4Addr, sync::Arc, time::Duration};

/// One figure of each series of a name, by its labels.
fn series(stats: &Value, (kind, name): (&str, &str), figure: &str) -> BTreeMap<String, Value> {
    let own = stats[kind].as_array().unwrap().iter().filter(|it| it["name"] == name);
    let label = |(key, value): (&String, &Value)| format!("{key}={}", value.as_str().unwrap());
    let labels = |it: &Value| Vec::from_iter(it["labels"].as_object().unwrap().iter().map(label));
    own.map(|it| (labels(it).join(","), it[figure].clone())).collect()
}

#[derive(Debug)]
enum Side {
    Buy,
}

#[test]
fn any_value_makes_a_label_and_sites_add_up() {
    fn generic(value: impl std::fmt::Display) {
        count!("any", labels: (value));
    }
    let writer = program(|| {
        ringtape::init().unwrap();
        let (text, long) = (String::from("XNYS"), |last| format!("a name that is long {last}"));
        macro_rules! each {
            ($($value:expr),*) => { $(count!("any", labels: (value = $value));)* };
        }
        each!("XNYS", text, &&text, Cow::from("XNYS"), Arc::<str>::from("XNYS"), *"XNYS");
        each!(7, 7u8, "7", 7u128, -7, u64::MAX, 'é', true, 0.5, "", long(1), long(2), long(1));
        each!(Side::Buy, Some(1), Ipv4Addr::LOCALHOST, format_args!("{:300}", 1));
        generic("XNYS");
        count!("any", labels: (value = ?"q"));
        let (venue, shard) = ("C", 2);
        count!("two", 5, labels: (venue, "the shard" = %shard));
        count!("two", labels: ("the shard" = 2, venue = "C",), 3,);
        ringtape::totals::Counter::with_labels(
            "two",
            &[("venue", "C"), ("the shard", "2")],
            Default::default(),
        )
        .add(1);
        gauge!("depth", 4, labels: (venue));
        histogram!("wait", Duration::from_micros(3), labels: (venue));
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let stats = &folder.json(&["stats"])[0];
    let expected = json!({
        "value=XNYS": 7, "value=7": 4, "value=-7": 1, "value=18446744073709551615": 1, "value=é": 1,
        "value=true": 1, "value=0.5": 1, "value=": 1, "value=a name that is long 1": 2,
        "value=a name that is long 2": 1, "value=Buy": 1, "value=Some(1)": 1, "value=127.0.0.1": 1,
        "value=\"q\"": 1, "overflow=true": 1,
    });
    assert_eq!(json!(series(stats, ("counters", "any"), "total")), expected);
    assert_eq!(
        json!(series(stats, ("counters", "two"), "total")),
        json!({ "the shard=2,venue=C": 9 })
    );
    assert_eq!(series(stats, ("gauges", "depth"), "last")["venue=C"], 4);
    assert_eq!(series(stats, ("histograms", "wait"), "unit")["venue=C"], "ns");
}

#[test]
fn a_timed_function_takes_labels() {
    #[ringtape::timed(labels: (venue))]
    fn settle(venue: &str) {}
    #[ringtape::timed(labels: (shard = id % 2), id)]
    async fn serve(id: u64) -> u64 {
        id
    }
    let writer = program(|| {
        ringtape::init().unwrap();
        ["a", "b", "a"].into_iter().for_each(settle);
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        assert!(std::pin::pin!(serve(3)).poll(&mut context).is_ready());
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let stats = &folder.json(&["stats"])[0];
    let counts = |function: &str| {
        let name = format!("recording::labels::a_timed_function_takes_labels::{function}");
        json!(series(stats, ("histograms", &name), "count"))
    };
    assert_eq!(counts("settle"), json!({ "venue=a": 2, "venue=b": 1 }));
    assert_eq!(counts("serve"), json!({ "shard=1": 1 }));
}

#[test]
fn label_sets_are_bounded_and_nothing_is_lost() {
    let writer = program(|| {
        ringtape::init().unwrap();
        let work = || (0..3000).for_each(|user| count!("logins", labels: (user)));
        std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(work)));
        count!("logins", 100, labels: (user = 5));
        count!("other", labels: (user = 2999));
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let stats = &folder.json(&["stats"])[0];
    let logins = series(stats, ("counters", "logins"), "total");
    assert_eq!(logins.len(), 2001);
    assert_eq!([&logins["user=5"], &logins["user=1999"], &logins["overflow=true"]], [104, 4, 4000]);
    assert_eq!(series(stats, ("counters", "other"), "total")["user=2999"], 1);
}

#[test]
fn spans_have_their_labels_in_totals_and_records() {
    #[ringtape::timed("settle", labels: (venue))]
    fn settle(venue: &str) {}
    let writer = program(|| {
        ringtape::init().unwrap();
        for (id, venue) in ["A", "C", "C", "B", "C", "A"].into_iter().enumerate() {
            drop(span!("match", labels: (venue), "order {id}"));
            drop(async_span!("task", "order {}", id, labels: (venue, side = Side::Buy)));
            let hidden = span!(level: ringtape::Level::Trace, "hidden", labels: (venue));
            let lookup = timer!("lookup", labels: (venue));
            // These two leave no records, and one that a coarse counter times as 0 is not among the worst.
            std::thread::sleep(std::time::Duration::from_micros(10));
            drop((lookup, hidden));
            settle(venue);
        }
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let found = folder.json(&["cat", "--where", "venue=B"]);
    assert_eq!(
        column(&found, "message"),
        ["order 3 venue=B", "order 3 venue=B side=Buy", "venue=B"]
    );
    assert_eq!(found[0]["fields"], json!({ "id": 3, "venue": "B" }));
    assert_eq!(column(&folder.json(&["count", "--by", "venue"]), "count"), ["9", "6", "3"]);
    let groups = |arguments: &[&str]| {
        let hist = &folder.json(&[&["hist", "--by", "venue"], arguments].concat())[0];
        let groups = hist["groups"].as_array().unwrap();
        assert_eq!(column(groups, "key"), ["C", "A", "B"], "{arguments:?}");
        assert_eq!(column(groups, "count"), ["3", "2", "1"], "{arguments:?}");
        assert_eq!(hist["count"], 6, "{arguments:?}");
    };
    for name in ["match", "task", "hidden", "lookup", "settle"] {
        groups(&[name]);
        for chosen in [&[name, "--where", "venue=C"][..], &[&format!("{name}{{venue=C}}")]] {
            let slowest = folder.json(&[&["slowest"], chosen].concat());
            assert_eq!(slowest.len(), 3, "{chosen:?}");
            assert!(slowest.iter().all(|it| it["fields"]["venue"] == "C"), "{slowest:?}");
            assert_eq!(folder.json(&[&["hist"], chosen].concat())[0]["count"], 3);
        }
    }
    // A window of a ring file takes spans from the records.
    let first = &folder.json(&["cat"])[0]["time"];
    for name in ["match", "task"] {
        groups(&[name, "--from-events"]);
        groups(&[name, "--since", first.as_str().unwrap()]);
    }
    assert_eq!(folder.json(&["hist", "match{venue=A}", "--from-events"])[0]["count"], 2);
    assert!(folder.ringtape(&["slowest", "lookup{venue=B}"]).stdout.contains("lookup: venue=B"));
    folder.ringtape(&["export", "-o", "totals.prom"]).succeeded();
    let exported = std::fs::read_to_string(folder.join("totals.prom")).unwrap();
    assert!(exported.contains(r#"venue="C""#), "{exported}");
}

#[test]
fn a_gauge_that_was_set_before_init_is_kept() {
    let writer = program(|| {
        [3, 9, 4].into_iter().for_each(|workers| gauge!("workers", workers));
        gauge!("ratio", 0.5, labels: (pool = "io"));
        gauge!("later", 1);
        ringtape::shutdown();
        ringtape::init().unwrap();
        gauge!("later", 2);
        die();
    });
    let folder = Folder::new();
    folder.run(&writer, &[]);
    let gauges = folder.json(&["stats"])[0]["gauges"].as_array().unwrap().clone();
    assert_eq!(column(&gauges, "name"), ["later", "ratio", "workers"]);
    let figures = ["last", "min", "max"].map(|figure| column(&gauges, figure));
    assert_eq!(figures, [["2", "0.5", "4"], ["1", "0.5", "3"], ["2", "0.5", "9"]]);
}
