//! Which stretches a figure from events covers, and that nothing from outside them is in it.

use crate::{support::*, *};
use ringtape::{count, histogram, info, span, warn};
use serde_json::json;
use std::{fs, time::Duration};

fn nanos(time: &Value) -> i128 {
    time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_nanosecond()
}

fn keys_and_counts(rows: &[Value]) -> Value {
    rows.iter().map(|it| json!([it["key"], it["count"]])).collect()
}

#[test]
fn kept_warnings_neither_stretch_the_window_nor_get_a_share() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        on_thread("quiet", || (0..5u32).for_each(|step| info!("reloaded {step}")));
        for (venue, qty) in [("early", 1000u32), ("late", 1)] {
            for id in 0..5000 {
                info!("filled {venue} {qty}");
                if id % 500 == 0 {
                    warn!("slow {venue} {qty}");
                }
            }
        }
    });
    let folder = Folder::new();
    folder.run(&recorder, &[SMALL_RING]).succeeded();
    let records = folder.json(&["cat"]);
    let last_gap = records.iter().rposition(|it| it["kind"] == "lost").unwrap();
    let (before, after) = (&records[..last_gap], &records[last_gap + 1..]);
    let lost: u64 = records
        .iter()
        .filter(|it| it["kind"] == "lost")
        .map(|it| it["count"].as_u64().unwrap())
        .sum();

    let rows = folder.json(&["count", "--by", "venue"]);
    assert_eq!(keys_and_counts(&rows), json!([["late", after.len()]]));
    let stretch = json!({ "since": after[0]["time"], "until": after[after.len() - 1]["time"] });
    assert_eq!([&rows[0]["covers"], &rows[0]["stretches"]], [&json!("window"), &json!([stretch])]);
    assert_eq!(rows[0]["holes"].as_array().unwrap().len(), 1);
    assert_eq!(rows[0]["holes"][0]["count"], lost);
    let kept = before.iter().filter(|it| it["level"] == "warn").count();
    has(
        &text(&folder, &["count", "--by", "venue"]),
        &format!("left out {kept} events that outlived"),
    );
    assert_eq!(object(&folder, &["hist", "qty"])["max"], 1);

    // No warning is gone, and the busy thread has none of the quiet one's events.
    let warnings = folder.json(&["count", "--by", "venue", "--level", "warn"]);
    assert_eq!(keys_and_counts(&warnings), json!([["early", 10], ["late", 10]]));
    assert_eq!(warnings[0]["covers"], "run");
    assert_eq!(object(&folder, &["hist", "step"])["count"], 5);
    assert_eq!(object(&folder, &["hist", "step", "--thread", "quiet"])["covers"], "run");
}

#[test]
fn early_warnings_a_hole_and_the_last_ones_are_two_stretches() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        for id in 0..3000u32 {
            warn!("rejected {id}");
            (0..10).for_each(|_| info!("filler"));
        }
    });
    let folder = Folder::new();
    folder.run(&recorder, &[SMALL_RING]).succeeded();
    let kept = folder.json(&["cat", "--level", "warn"]);
    let kept = Vec::from_iter(kept.iter().filter(|it| it["kind"] == "event"));
    let found = object(&folder, &["hist", "id"]);
    assert_eq!([&found["min"], &found["max"]], [0, 2999]);
    assert_eq!(found["holes"][0]["count"], 3000 - kept.len());

    let (stretches, mut count) = (found["stretches"].as_array().unwrap(), 0);
    assert_eq!(stretches.len(), 2, "{found}");
    for stretch in stretches {
        let times = nanos(&stretch["since"])..=nanos(&stretch["until"]);
        let inside = kept.iter().filter(|it| times.contains(&nanos(&it["time"])));
        let ids = Vec::from_iter(inside.map(|it| it["fields"]["id"].as_u64().unwrap()));
        assert!(ids.len() > 77 && ids.windows(2).all(|it| it[1] == it[0] + 1), "{ids:?}");
        count += ids.len();
    }
    assert_eq!(found["count"], count);
    has(&text(&folder, &["hist", "id"]), "values in 2 stretches of");
}

#[test]
fn threads_are_compared_over_the_time_that_all_of_them_still_have() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        let work = |venue: &str| drop(span!("work", "{venue}"));
        let (ask, asked) = std::sync::mpsc::channel();
        let (answer, answered) = std::sync::mpsc::channel();
        let quiet = thread::spawn(move || {
            for () in asked {
                work("quiet");
                drop(span!("rare"));
                answer.send(()).unwrap();
            }
        });
        for _ in 0..100 {
            (0..99).for_each(|_| work("busy"));
            ask.send(()).unwrap();
            answered.recv().unwrap();
        }
        drop(ask);
        quiet.join().unwrap();
    });
    let folder = Folder::new();
    folder.run(&recorder, &[SMALL_RING]).succeeded();
    let rows = folder.json(&["count", "--by", "venue"]);
    let [busy, quiet] = [0, 1].map(|at| rows[at]["count"].as_u64().unwrap());
    assert!(busy < 2000 && (busy / 99..=busy / 99 + 1).contains(&quiet), "{rows:?}");

    // Each name of `stats` has its own stretches, and a step in a hole is no step without spans.
    let stats = object(&folder, &["stats", "--where", "duration>=0"]);
    assert_eq!(named(&stats["histograms"], "rare")["count"], 100);
    let work = named(&stats["histograms"], "work");
    assert!(work["count"].as_u64().unwrap().abs_diff(busy + quiet) <= 2, "{work}");
    let length = (nanos(&stats["until"]) - nanos(&stats["since"])) / 20;
    for step in folder.json(&["stats", "--every", &format!("{length}ns")]) {
        let has_work = step["histograms"].as_array().unwrap().iter().any(|it| it["name"] == "work");
        let [step_times, hole] =
            [&step, &work["holes"][0]].map(|it| ["since", "until"].map(|key| nanos(&it[key])));
        assert_eq!(has_work, step_times[0] < hole[0] || step_times[1] >= hole[1], "{step}");
    }
}

#[test]
fn skipped_calls_and_a_snapshot_s_filter_make_a_figure_partial() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        (0..1000u32).for_each(|id| info!(every: 100, "sampled {id}"));
        warn!("alone {size}", size = 1);
    });
    let folder = Folder::new();
    folder.run(&recorder, &[("RINGTAPE_FILE", "run.rtape")]).succeeded();
    for command in [&["hist", "id", "run.rtape"][..], &["count", "--by", "id", "run.rtape"]] {
        let found = &folder.json(command)[0];
        assert_eq!([&found["covers"], &found["skipped"]], [&json!("window"), &json!(990)]);
        let shown = text(&folder, command);
        assert!(
            shown.contains("skipped 990 more calls") && !shown.contains("whole run"),
            "{shown}"
        );
    }
    assert_eq!(object(&folder, &["hist", "size", "run.rtape"])["covers"], "run");

    text(&folder, &["snapshot", "run.rtape", "--level", "warn", "-o", "part.rtar"]);
    let stats = object(&folder, &["stats", "part.rtar"]);
    let counted = object(&folder, &["count", "--by", "level", "part.rtar"]);
    let all = [&stats["sites"][0], &stats["severe_sites"][0], &counted];
    assert_eq!(all.map(|it| &it["covers"]), ["window"; 3]);
}

#[test]
fn a_sum_over_several_programs_names_them() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        drop(span!("load", "{size}", size = 1));
        count!("requests");
        if std::env::args().next().unwrap().ends_with("web") {
            count!("pages");
        }
    });
    let folder = Folder::new();
    let (links, words) =
        (tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap(), recorder.words());
    for name in ["web", "batch"] {
        let (link, mut words) = (links.path().join(name), words.clone());
        let at = words.iter().position(|it| it.contains("analysis-")).unwrap();
        fs::hard_link(&words[at], &link).unwrap();
        words[at] = link.to_str().unwrap().to_owned();
        finish(&mut folder.command(words)).succeeded();
    }
    for name in ["load", "size"] {
        assert_eq!(object(&folder, &["hist", name, "."])["programs"], json!(["batch", "web"]));
        has(&text(&folder, &["hist", name, "."]), "2 values in 2 whole runs, adding up batch, web");
    }
    let counters = &object(&folder, &["stats", "."])["counters"];
    assert_eq!(named(counters, "requests")["programs"], json!(["batch", "web"]));
    assert_eq!(named(counters, "pages")["programs"], Value::Null);
    has(&text(&folder, &["stats", "."]), "whole run, adding up batch, web");
}

#[test]
fn the_worst_values_have_their_times_and_threads() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        (0..100).for_each(|_| drop(span!("step")));
        on_thread("stalled", || {
            let _span = span!("step");
            thread::sleep(Duration::from_millis(5));
            [-3, 70, 9].into_iter().for_each(|depth| histogram!("depth", depth));
        });
        histogram!("depth", 20);
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let slowest = &folder.json(&["slowest", "step"])[0];
    let records = folder.json(&["cat"]);
    let span = records.iter().max_by_key(|it| it["duration_ns"].as_u64()).unwrap();
    let end = nanos(&span["time"]) + i128::from(slowest["duration_ns"].as_u64().unwrap());
    for source in [&["hist", "step"][..], &["hist", "step", "--from-events"]] {
        let found = object(&folder, source);
        let worst = found["worst"].as_array().unwrap();
        assert_eq!([&worst[0]["value"], &worst[0]["thread"]], [&found["max"], &span["thread"]]);
        assert!(worst.len() == 3 && (nanos(&worst[0]["time"]) - end).abs() < 1_000_000, "{found}");
        has(&text(&folder, source), "worst ended at thread");
    }
    has(&text(&folder, &["hist", "depth"]), "worst came at thread");
    let worst = object(&folder, &["hist", "depth"])["worst"].take();
    assert_eq!(
        [&worst[0]["value"], &worst[0]["thread"], &worst[1]],
        [&json!(70), &json!("stalled"), &Value::Null]
    );
}

#[test]
fn the_kept_records_of_the_worst_spans_are_in_no_figure_and_make_one_hole() {
    let recorder = undisturbed_program(|| {
        ringtape::init().unwrap();
        for id in 0..30_000u32 {
            let is_slow = id % 1000 == 500 && id < 20_000;
            let _span = span!("work");
            info!("took {kind}", kind = if is_slow { "slow" } else { "quick" });
            if is_slow {
                info!("stalled");
                thread::sleep(Duration::from_millis(5));
            }
        }
    });
    let folder = Folder::new();
    folder.run(&recorder, &[SMALL_RING]).succeeded();
    let kept = folder.json(&["cat", "--where", "kind=slow"]);
    assert!(kept.iter().any(|it| it["kind"] == "event"));

    let counted = object(&folder, &["count", "--by", "kind"]);
    assert_eq!(counted["key"], "quick");
    let lengths = ["holes", "stretches"].map(|key| counted[key].as_array().unwrap().len());
    assert_eq!(lengths, [1, 1], "{counted}");
    let lost = object(&folder, &["info"])["lost"].take();
    assert_eq!(counted["holes"][0]["count"], lost);
    let spans = object(&folder, &["hist", "work", "--from-events"]);
    assert!(spans["count"].as_u64().unwrap().abs_diff(counted["count"].as_u64().unwrap()) <= 1);
    let log = text(&folder, &["export", "--format", "hlog", "--name", "work", "-o", "-"]);
    let longest = log.lines().filter_map(|line| line.split(',').nth(2)?.parse::<f64>().ok());
    let is_slow = |nanos: &f64| *nanos > spans["max"].as_f64().unwrap() * 1.02;
    assert!(longest.filter(is_slow).count() <= 1, "{log}");
    let stats = object(&folder, &["stats"]);
    assert!(stats["sites"].as_array().unwrap().iter().all(|it| it["name"] != "stalled"), "{stats}");
}

#[test]
fn threads_that_ran_one_after_the_other_each_have_a_stretch() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        let work = |venue: &str| (0..5000).for_each(|_| info!("filled {venue}"));
        work("first");
        on_thread("later", || work("second"));
    });
    let folder = Folder::new();
    folder.run(&recorder, &[SMALL_RING]).succeeded();
    let rows = folder.json(&["count", "--by", "venue"]);
    assert_eq!((rows.len(), rows[0]["stretches"].as_array().unwrap().len()), (2, 2), "{rows:?}");
}

#[test]
fn a_busy_thread_makes_no_hole_in_the_slowest_spans_of_a_quiet_one() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        info!("started");
        on_thread("quiet", || (0..5).for_each(|_| drop(span!("reload"))));
        (0..20_000u32).for_each(|id| info!("filled {id}"));
    });
    let folder = Folder::new();
    folder.run(&recorder, &[SMALL_RING]).succeeded();
    assert!(object(&folder, &["hist", "id"])["holes"].is_array());
    for command in [&["slowest", "reload", "--from-events", "-n", "1"][..], &["why", "reload"]] {
        assert_eq!(object(&folder, command)["holes"], Value::Null, "{command:?}");
    }
}
