//! Fields that a span gains after its start, and records that name their parent.

use crate::{SMALL_RING, find, has, named, object, support::*, text};
use ringtape::{InSpan, Record, annotate, async_span, field::Empty, info, span};
use serde_json::{Value, json};
use std::{thread, time::Duration};

/// The key and the count of each group of a `hist --by`.
fn groups(hist: &Value) -> Value {
    let mut all = Vec::from_iter(
        hist["groups"].as_array().unwrap().iter().map(|it| (&it["key"], &it["count"])),
    );
    all.sort_by_key(|it| it.0.to_string());
    json!(all)
}

#[test]
fn every_command_sees_a_spans_last_values() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        for id in 0..3000u64 {
            let (plain, task) =
                (span!("plain", status = 200, "{}", id), async_span!("task", "{}", id));
            let status = if id % 10 == 0 { 500 } else { 200 };
            if status == 500 {
                annotate!(plain, status);
            }
            match id % 100 {
                0 => thread::scope(|scope| _ = scope.spawn(|| annotate!(task, status))),
                _ => annotate!(task, status),
            }
        }
    });
    let folder = Folder::new();
    for file in folder.run_into_each_kind_of_file(&recorder) {
        for name in ["plain", "task"] {
            let hist = object(&folder, &["hist", name, "--by", "status", &file]);
            assert_eq!(groups(&hist), json!([[200, 2700], [500, 300]]), "{name} in {file}");
            assert_eq!(
                object(&folder, &["hist", name, "--where", "status=200", &file])["count"],
                2700
            );
            let slowest =
                folder.json(&["slowest", name, "--where", "status=500", "-n", "2", &file]);
            assert!(slowest.len() == 2 && slowest.iter().all(|it| it["fields"]["status"] == 500));
        }
        let failed = folder.json(&["cat", "--where", "status=500", "--where", "0=10", &file]);
        let failed =
            Vec::from_iter(failed.iter().map(|it| [&it["message"], &it["fields"], &it["args"]]));
        assert_eq!(json!(failed), json!(vec![json!(["10 status=500", {"status": 500}, [10]]); 2]));
        let counts = folder.json(&["count", "--by", "status", &file]);
        assert_eq!([&counts[0]["count"], &counts[1]["count"]], [5400, 600]);
    }
    folder
        .ringtape(&["snapshot", "run.rtar", "--where", "status=500", "-o", "failed.rtar"])
        .succeeded();
    assert_eq!(folder.json(&["cat", "failed.rtar"]).len(), 600);
}

#[derive(Record)]
struct Point(u8, u8);

#[test]
fn they_are_typed_and_the_last_one_counts() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        let span =
            span!("job", labels: (kind = "a"), error = Empty, from = (Point(1, 2), Point(3, 4)));
        for step in 0..100 {
            annotate!(span, step, state = "busy");
            annotate!(span, state = "idle", to = [Some(Point(5, 6)), None]);
        }
        annotate!(
            &span,
            error = "refused",
            statement = format!("{}WHERE id = 7", "x".repeat(5000))
        );
        drop(span);
        let hidden = async_span!(ringtape::Level::Trace, "hidden");
        annotate!(hidden, never = "x".parse::<u8>().unwrap());
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let job = object(&folder, &["cat", "--where", "to.0.1=6", "--where", "from.1.0=3"]);
    let message = job["message"].as_str().unwrap();
    let start = r#"error="refused" from=(Point(1, 2), Point(3, 4)) kind=a step=99 state="idle" to=[Some(Point(5, 6)), None] statement="xx"#;
    assert!(message.starts_with(start) && message.ends_with("WHERE id = 7\""), "{message}");
    assert_eq!(object(&folder, &["hist", "job{kind=a}", "--from-events"])["count"], 1);
}

#[test]
fn the_worst_and_the_open_spans_keep_them_when_the_ring_has_wrapped() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        let open = async_span!("open", id = 1);
        annotate!(open, stage = "waiting");
        let (plain, task) =
            (span!("plain", id = 2, status = 200), async_span!("task", id = 2, status = 200));
        let query = "q".repeat(300);
        annotate!(plain, query, status = 500);
        annotate!(task, query, status = 500);
        thread::sleep(Duration::from_millis(5));
        drop((plain, task));
        (0..20_000).for_each(|step| info!("{step}"));
        die();
    });
    let folder = Folder::new();
    folder.run(&recorder, &[SMALL_RING]);
    for name in ["plain", "task"] {
        let fields = &object(&folder, &["slowest", name])["fields"];
        assert_eq!([&fields["id"], &fields["status"]], [2, 500], "{name}");
    }
    has(&text(&folder, &["info"]), "open: id=1 stage=\"waiting\"");
}

#[test]
fn a_plain_span_that_outlives_its_records_has_its_last_values() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        let wrap = || (0..20_000).for_each(|step| info!("{step}"));
        let spans = [span!("open", status = 200, id = 1), span!("twice", status = 200, id = 2)];
        let ended = span!("ended", status = 200, id = 3);
        spans.iter().chain([&ended]).for_each(|it| annotate!(it, status = 500, by = "db"));
        wrap();
        annotate!(spans[1], rows = 7);
        drop(ended);
        die();
    });
    let folder = Folder::new();
    folder.run(&recorder, &[SMALL_RING]);
    folder.ringtape(&["snapshot", "-o", "copy.rtar"]).succeeded();
    for file in [&[][..], &["copy.rtar"]] {
        let info = text(&folder, &[&["info"], file].concat());
        has(&info, "open: status=500 id=1 by=\"db\"");
        has(&info, "twice: status=500 id=2 by=\"db\" rows=7");
        has(&info, "kept for `slowest`: 1 of ended");
        has(&text(&folder, &[&["cat"], file].concat()), "ended: status=500 id=3 by=\"db\"");
    }
}

#[test]
fn long_ones_leave_room_for_every_number() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        let (span, long) = (span!("job", id = 4711), format!("S{}E", "x".repeat(5000)));
        annotate!(span, status = 500);
        annotate!(span, body = long);
        annotate!(span, query = long);
        annotate!(span, reply = long);
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let job = object(&folder, &["cat", "--where", "id=4711", "--where", "status=500"]);
    for name in ["body", "query", "reply"] {
        let text = job["fields"][name].as_str().unwrap();
        assert!(text.starts_with("Sx") && text.ends_with("xE"), "{name}");
    }
}

#[test]
fn redaction_keeps_their_names_alone() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        let (plain, open) = (span!("plain", id = 7, "of {}", 8), async_span!("open"));
        annotate!(plain, id = 9, user = String::from("hunter2"));
        annotate!(open, user = String::from("hunter2"));
        drop(plain);
        die();
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]);
    folder.ringtape(&["snapshot", "--redact", "-o", "redacted.rtar"]).succeeded();
    let records = Value::from(folder.json(&["cat", "redacted.rtar"]));
    assert_eq!(named(&records, "plain")["message"], "of [redacted] id=[redacted] user=[redacted]");
    assert_eq!(named(&records, "open")["message"], "user=[redacted]");
    for command in [&["info"][..], &["slowest", "plain"]] {
        assert!(!text(&folder, &[command, &["redacted.rtar"]].concat()).contains("hunter2"));
    }
}

#[test]
fn a_record_lies_in_the_parent_that_it_names() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        let (a, b) = (async_span!("a"), span!("b"));
        info!(parent: &a, "in a");
        info!(parent: None, "in none");
        info!("in b");
        let c = span!(parent: &a, "c");
        info!("in c");
        info!(parent: b, "in b too");
        drop(c);
        let hidden = async_span!(level: ringtape::Level::Trace, parent: Some(&a), "hidden");
        let task = async { info!("in a too") }.in_span(hidden);
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(task);
        info!("in b again");
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let records = Value::from(folder.json(&["cat"]));
    let id = |name| &named(&records, name)["span_id"];
    for (message, span) in [
        ("in a", "a"),
        ("in b", "b"),
        ("in c", "c"),
        ("in b too", "b"),
        ("in a too", "a"),
        ("in b again", "b"),
    ] {
        assert_eq!(&find(&records, "message", message)["span_id"], id(span), "{message}");
    }
    assert_eq!(&named(&records, "c")["parent_id"], id("a"));
    assert!(find(&records, "message", "in none")["span_id"].is_null());
}

#[test]
fn a_bare_guard_knows_its_outcome_only_if_it_is_told() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        (0..2).for_each(|_| async_span!("told").finish());
        async_span!("mixed").finish();
        drop(async_span!("mixed"));
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let outcomes = Vec::from_iter(folder.json(&["cat"]).iter().map(|it| it["outcome"].clone()));
    assert_eq!(outcomes, ["ok", "ok", "ok", "unknown"]);
    for source in [&[][..], &["--from-events"]] {
        let cancelled =
            |name| object(&folder, &[&["hist", name], source].concat())["cancelled"].clone();
        assert_eq!([cancelled("told"), cancelled("mixed")], [json!(0), Value::Null]);
    }
}
