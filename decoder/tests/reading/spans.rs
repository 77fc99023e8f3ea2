//! Each span once, with its duration; depth; and what is open at death.

use crate::{support::*, *};
use ringtape::{async_span, context, info, span};
use std::{collections::HashMap, time::Duration};

/// What follows the target in each line, with durations as `T`.
fn outline(folder: &Folder, options: &[&str]) -> Vec<String> {
    let durations = regex::Regex::new(r"[\d.]+ [nµm]?s\b").unwrap();
    let lines = cat(folder, options);
    let rest = lines.iter().filter_map(|line| line.split_once("reading::spans: "));
    rest.map(|(_, rest)| durations.replace_all(rest, "T").into_owned()).collect()
}

#[test]
fn a_span_stands_at_its_start_and_indents_what_it_holds() {
    let program = program(|| {
        ringtape::init().unwrap();
        let order = span!("match", "order {}", 7);
        let book = context!("book {}", "EUR");
        let sleep = span!("sleep");
        std::thread::sleep(Duration::from_millis(20));
        drop((sleep, order));
        info!("out of order");
        drop(book);
        let task = async_span!("task", "id {}", 1);
        info!("not indented");
        on_thread("other", || drop(task));
        std::mem::forget(span!("forgotten"));
    });
    let folder = traced(&program, &[]);
    let expected = [
        "match: order 7 (T)",
        "  book EUR",
        "    sleep (T)",
        "  out of order",
        "task: id 1 (T)",
        "not indented",
        "forgotten (never ended)",
    ];
    assert_eq!(outline(&folder, &[]), expected);
    assert_eq!(outline(&folder, &["--level", "info"])[1], "    sleep (T)");
    let records = folder.json(&["cat"]);
    let spans = of_kind(&records, "span");
    assert_eq!([&spans[0]["name"], &spans[0]["message"]], ["match", "order 7"]);
    let durations: Vec<_> = spans.iter().map(|span| span["duration_ns"].as_u64()).collect();
    assert!(durations[0] >= durations[1] && durations[1] >= Some(19_900_000), "{durations:?}");
    assert!(durations[2].is_some() && spans[3].get("duration_ns").unwrap().is_null());
}

#[test]
fn spans_far_longer_than_the_queue_get_their_durations_under_any_filter() {
    let program = program(|| {
        ringtape::init().unwrap();
        on_thread("first", || {
            let whole = span!("whole");
            let mut tasks: Vec<_> = (0..50).map(|id| async_span!("task", "{id}")).collect();
            std::mem::forget(async_span!("abandoned"));
            for number in 0..50_000 {
                let _step = span!("step");
                if number % 1500 == 0 {
                    tasks.insert(0, async_span!("task", "{}", 100 + number));
                    let done = tasks.pop();
                    on_thread("helper", || drop(done));
                }
            }
            drop((tasks, whole));
        });
    });
    let folder = traced(&program, &[("RINGTAPE_RING_SIZE", "4M")]);
    let durations = |options: &[&str]| -> HashMap<String, Option<u64>> {
        let spans = folder.json(&[&["cat", "--grep", "^(whole|task|abandoned)"], options].concat());
        let key = |span: &Value| format!("{} {}", span["name"], span["message"]);
        spans.iter().map(|span| (key(span), span["duration_ns"].as_u64())).collect()
    };
    let all = durations(&[]);
    assert_eq!(all.len(), 2 + 50 + 34);
    assert!(all.iter().all(|(key, duration)| duration.is_none() == key.contains("abandoned")));
    assert_eq!(durations(&["--thread", "first"]), all);
    let end = folder.json(&["cat", "--grep", "abandoned"])[0]["time"].as_str().unwrap().to_owned();
    let early = durations(&["--until", &end]);
    assert!(early.len() >= 52 && early.iter().all(|(key, duration)| all[key] == *duration));
}

#[test]
fn scopes_outlive_their_overwritten_starts() {
    let program = program(|| {
        ringtape::init().unwrap();
        let _session = span!("session", "user {}", "ann");
        let _phase = context!("phase {}", 2);
        let load = span!("load", "file {}", 9);
        (0..20_000).for_each(|number| info!("row {number}"));
        drop(load);
        let _save = span!("save");
        info!("last words");
        die();
    });
    let folder = traced(&program, &[SMALL_RING, NO_STORIES]);
    let lines = outline(&folder, &[]);
    assert_eq!(lines[0], "session: user ann (never ended; began T earlier)");
    assert!(lines[1].starts_with("      row "));
    let end = [
        "      row 19999",
        "    load: file 9 (ended after T)",
        "    save (never ended)",
        "      last words",
    ];
    assert_eq!(lines[lines.len() - 4..], end);
    assert_eq!(outline(&folder, &["--last", "4"]), end);

    let info = &folder.json(&["info"])[0];
    let thread = &info["threads"][0];
    let open = thread["open"].as_array().unwrap().iter().map(|scope| &scope["message"]);
    assert_eq!(Vec::from_iter(open), ["user ann", "phase 2", ""]);
    assert_eq!([&thread["last_event"]["message"], &info["ended"]], ["last words", "killed"]);
    let text = folder.ringtape(&["info"]).succeeded().stdout;
    assert!(
        ["session: user ann", "    save", "last words"].iter().all(|it| text.contains(it)),
        "{text}"
    );
}
