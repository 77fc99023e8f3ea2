//! A snapshot of rings that have wrapped gives the answers that the rings give.

use crate::support::*;
use ringtape::{annotate, async_span, info, span};
use serde_json::{Value, json};
use std::{
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

const SETTINGS: [(&str, &str); 2] = [("RINGTAPE_RING_SIZE", "64K"), ("RINGTAPE_FILE", "ring")];

fn flood() {
    (0..20_000).for_each(|_| info!("filler"));
}

/// A start that makes a span so long that no disturbance changes its rank.
fn ago(seconds: u64) -> Instant {
    Instant::now() - Duration::from_secs(seconds)
}

fn snapshot(folder: &Folder, options: &[&str]) {
    folder.ringtape(&[&["snapshot", "ring", "-o", "copy"], options].concat()).succeeded();
}

fn why(folder: &Folder, name: &str, file: &str) -> Value {
    folder.json(&["why", name, file]).remove(0)
}

#[test]
fn an_async_span_whose_beginning_is_gone_keeps_its_late_fields_if_it_passes() {
    let program = program(|| {
        ringtape::init().unwrap();
        let (job, other) = (async_span!("job", id = 7), async_span!("other"));
        flood();
        annotate!(job, status = 503);
        thread::scope(|scope| _ = scope.spawn(|| annotate!(job, shard = 2)));
        annotate!(other, user = "hunter2");
        other.finish();
        job.finish();
    });
    let folder = Folder::new();
    folder.run(&program, &[&SETTINGS[..], &[("RINGTAPE_OUTLIERS_SIZE", "0")]].concat()).succeeded();
    let last = |file| folder.json(&["cat", "--last", "1", file]).pop().unwrap();
    let own = last("ring")["tid"].to_string();
    let late = folder.json(&["cat", "--last", "3", "ring"]).remove(0)["time_ns"].take();
    for (options, has_other) in [
        (&[][..], true),
        (&["--grep", "job"], false),
        (&["--where", "status=503"], false),
        (&["--where", "status=503", "--since", late.as_str().unwrap()], false),
        (&["--thread", &own], true),
    ] {
        snapshot(&folder, options);
        for last in ["ring", "copy"].map(last) {
            let fields = [&last["name"], &last["fields"]["status"], &last["fields"]["shard"]];
            assert_eq!(json!(fields), json!(["job", 503, 2]), "{options:?}");
        }
        let all = folder.ringtape(&["cat", "copy"]).succeeded().stdout;
        assert_eq!(all.contains("hunter2"), has_other, "{options:?}: {all}");
    }
}

#[test]
fn a_span_that_outlasts_the_window_and_a_gap_after_it_keeps_its_duration() {
    let program = program(|| {
        ringtape::init().unwrap();
        let _put = span!("put");
        info!("mark");
        thread::sleep(Duration::from_millis(2));
        flood();
    });
    let folder = Folder::new();
    folder.run(&program, &SETTINGS).succeeded();
    let all = folder.json(&["cat", "ring"]);
    snapshot(&folder, &["--until", all[1]["time_ns"].as_str().unwrap()]);
    let copy = folder.json(&["cat", "copy"]);
    assert_eq!((copy.len(), &copy[0]["duration_ns"]), (2, &all[0]["duration_ns"]), "{copy:?}");
}

#[test]
fn one_old_outlier_tells_why_it_was_slow() {
    let program = program(|| {
        ringtape::init().unwrap();
        for id in 0..5000 {
            let _put =
                span!("put", start: ago([0, 2000, 3000].get(id).copied().unwrap_or(0)), "{id}");
            drop(span!("fetch"));
        }
    });
    let folder = Folder::new();
    folder.run(&program, &SETTINGS).succeeded();
    for (id, among) in [(2, "run"), (1, "window")] {
        snapshot(&folder, &["--within", &format!("id={id}")]);
        let why = why(&folder, "put", "copy");
        assert_eq!((&why["tail"], &why["tail_of"]), (&json!(1), &json!(among)), "{why}");
        assert_eq!(why["max_ns"].as_u64().unwrap() / 1_000_000_000_000, id + 1, "{why}");
    }
}

#[test]
fn a_story_that_reaches_into_the_ring_counts_for_no_ordinary_span() {
    let program = program(|| {
        ringtape::init().unwrap();
        // So few all have their stories, and the ring begins in the middle of one.
        for id in 0..14 {
            let _put = span!("put", start: ago(id), "{id}");
            (0..700).for_each(|_| info!("filler"));
        }
    });
    let folder = Folder::new();
    folder.run(&program, &SETTINGS).succeeded();
    snapshot(&folder, &[]);
    let [ring, copy] = ["ring", "copy"].map(|file| why(&folder, "put", file));
    assert!(ring["kept"].as_u64() > Some(0), "{ring}");
    for key in ["spans", "kept", "gone", "since"] {
        assert_eq!(ring[key], copy[key], "{key}");
    }
}

#[test]
fn a_thread_that_was_silent_until_it_added_a_field_is_known_to_have_been() {
    let program = program(|| {
        ringtape::init().unwrap();
        let ((wake, woken), (report, reported)) = (mpsc::channel(), mpsc::channel());
        let job = async_span!("job");
        let waiter = thread::spawn(move || {
            info!("waiting");
            report.send(()).unwrap();
            woken.recv().unwrap();
            annotate!(job, status = 200);
            flood();
        });
        reported.recv().unwrap();
        thread::sleep(Duration::from_millis(2));
        drop((span!("put"), thread::sleep(Duration::from_millis(20))));
        flood();
        wake.send(()).unwrap();
        waiter.join().unwrap();
    });
    let folder = Folder::new();
    folder.run(&program, &SETTINGS).succeeded();
    for options in [&[][..], &["--redact"]] {
        snapshot(&folder, options);
        for file in ["ring", "copy"] {
            let worst = &folder.json(&["slowest", "put", file])[0];
            assert_eq!(worst["threads"][1]["history"], "whole", "{file}: {worst}");
        }
    }
}

#[test]
fn redacted_spans_are_chosen_by_the_numbers_of_their_labels() {
    let program = program(|| {
        ringtape::init().unwrap();
        for id in 0..300u64 {
            let (shard, user) = (id % 3 + 7000, ["hunter2", "hunter3"][id as usize % 2].to_owned());
            drop(span!("put", labels: (shard = shard, user = &*user), "{id} {shard:x}"));
        }
    });
    let folder = Folder::new();
    folder.run(&program, &SETTINGS).succeeded();
    snapshot(&folder, &["--redact"]);
    folder.ringtape(&["snapshot", "copy", "--redact", "-o", "again"]).succeeded();
    for file in ["copy", "again"] {
        let first = folder.json(&["cat", file]).remove(0);
        let [shard, user] = ["shard#2", "user"].map(|it| first["fields"][it].as_str().unwrap());
        assert!(shard.starts_with('#') && first["fields"]["id"].is_null(), "{first}");
        assert_eq!(why(&folder, &format!("put{{shard={shard}}}"), file)["spans"], 100);
        assert_eq!(why(&folder, &format!("put{{shard={shard},user={user}}}"), file)["spans"], 50);
        let all = folder.ringtape(&["cat", file]).succeeded().stdout;
        assert!(!all.contains("hunter") && !all.contains("=700"), "{all}");
        let said = folder.ringtape(&["why", "put", "--where", "id=3", file]).stderr;
        assert!(said.contains("a redacted snapshot has no value of `id`"), "{said}");
    }
}
