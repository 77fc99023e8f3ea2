//! `info` and the report lead with what happened.

use crate::support::*;
use ringtape::{debug, error, span, warn};
use std::{panic::catch_unwind, sync::mpsc, thread};

/// A pool of workers, a hung thread, errors and caught panics, all long before the end.
fn service(end: fn()) {
    ringtape::Config::new().ring_size(32 << 10).init().unwrap();
    let (ready, all_ready) = mpsc::channel();
    let spawn = |name: String, is_stuck: bool| {
        let ready = ready.clone();
        thread::Builder::new().name(name).spawn(move || {
            debug!("waiting for work");
            let _span = is_stuck.then(|| span!("query", "table {}", 9));
            ready.send(()).unwrap();
            loop {
                thread::park();
            }
        })
    };
    (0..60).for_each(|id| drop(spawn(format!("worker-{id}"), id == 17)));
    all_ready.iter().take(60).count();
    let crash = move || {
        error!("the real cause");
        (0..3).for_each(|_| drop(catch_unwind(|| panic!("harmless"))));
        (0..500).for_each(|id| error!("follow-up {id}"));
        warn!("slow");
        let _span = span!("commit", "batch {}", 7);
        (0..5000).for_each(|step| debug!("chatter {step}"));
        end();
    };
    let _ = thread::Builder::new().name("worker-60".into()).spawn(crash).unwrap().join();
    std::process::exit(101);
}

#[track_caller]
fn assert_in_order(mut text: &str, parts: &[&str]) {
    let whole = text;
    for part in parts {
        text = text.split_once(part).unwrap_or_else(|| panic!("no {part} in turn in\n{whole}")).1;
    }
}

/// Both must say `lead`, and then the same about the rest.
#[track_caller]
fn assert_opens_with(program: &Program, lead: &[&str]) -> Folder {
    let folder = Folder::new();
    folder.run(program, &[]);
    let rest = ["the real cause", "harmless", "follow-up 497", "follow-up 499", "500", "slow"];
    let text = folder.ringtape(&["info"]).succeeded().stdout;
    let threads = ["thread worker-17", "query: table 9", "59 threads worker-*: 59 kept"];
    assert_in_order(&text, &[lead, &rest, &threads].concat());
    assert!(text.lines().count() <= 50 && text.contains("panics     3 caught"), "{text}");
    assert_eq!(folder.json(&["info"])[0]["panics"], 3);
    folder.ringtape(&["report", "-o", "page.html"]).succeeded();
    let page = std::fs::read_to_string(folder.join("page.html")).unwrap();
    let threads = ["worker-17", "query: table 9", "worker-*", "59 alike threads"];
    assert_in_order(&page, &[lead, &rest, &threads].concat());
    assert!(page.contains("Panics caught</dt><dd>3<"));
    folder
}

#[test]
fn a_panic_comes_first_with_its_spans_and_frames() {
    fn settle_the_books() {
        panic!("off by one");
    }
    let crashing = program(|| service(settle_the_books));
    if skips("TEST_STATIC", "it does not tell the exit status") {
        return;
    }
    let lead = ["panicked in thread worker-60", "in commit: batch 7", "settle_the_books at"];
    let folder = assert_opens_with(&crashing, &lead);
    let info = &folder.json(&["info"])[0];
    let errors = info["last_errors"].as_array().unwrap();
    assert_eq!((errors.len(), &errors[4]["message"]), (5, &"follow-up 499".into()));
    assert_eq!(info["ending_tid"], errors[0]["tid"]);
    assert_eq!(info["threads"].as_array().unwrap().len(), 61);
    let all = folder.ringtape(&["info", "--all-threads"]).succeeded().stdout;
    assert_eq!(all.lines().filter(|line| line.starts_with("thread worker-")).count(), 61);
}

#[test]
fn a_fatal_signal_comes_first_with_its_spans_and_frames() {
    fn give_up() {
        std::process::abort();
    }
    let crashing = program(|| service(give_up));
    if skips("TEST_STATIC", "musl has no unwind tables") {
        return;
    }
    let lead = ["died of SIGABRT in thread worker-60", "commit: batch 7", "give_up at"];
    assert_opens_with(&crashing, &lead);
}

#[test]
fn a_kill_blames_no_thread() {
    let killed = program(|| service(|| die()));
    let info = &assert_opens_with(&killed, &["was killed"]).json(&["info"])[0];
    assert!(info["ending_tid"].is_null());
}
