//! Spans that are slow inside a library, with nothing set: what the answers can still tell, on one screen.

use crate::{
    causes::{crowded, spin},
    on_thread,
    support::*,
};
use ringtape::{InSpan, async_span, info, span};
use serde_json::json;
use std::{
    pin::pin,
    sync::Barrier,
    task::{Context, Waker},
    thread,
    time::Duration,
};

const STALL: Duration = Duration::from_millis(300);

#[track_caller]
fn on_one_screen(folder: &Folder, arguments: &[&str]) -> String {
    let Finished { stdout, stderr, .. } = folder.ringtape(arguments).succeeded();
    let mut lines = stdout.lines().chain(stderr.lines().filter(|it| !it.contains("reading")));
    assert!(lines.clone().count() <= 50, "{stdout}");
    assert!(lines.all(|line| line.chars().count() <= 120), "{stdout}{stderr}");
    stdout
}

#[test]
fn why_names_what_other_threads_did_during_a_span_without_children() {
    let program = program(|| {
        ringtape::init().unwrap();
        ringtape::set_thread_name("client");
        let (began, may_end) = (Barrier::new(2), Barrier::new(2));
        (0..200).for_each(|id| drop(span!("put", "{id}")));
        thread::scope(|scope| {
            let sync = || {
                let _sync = span!("sync");
                began.wait();
                may_end.wait();
            };
            thread::Builder::new().name("syncer".into()).spawn_scoped(scope, sync).unwrap();
            let _put = span!("put", "{}", 200);
            began.wait();
            on_thread("flusher", || info!("flushing to {} at last", "folder/".repeat(40)));
            thread::sleep(STALL);
            may_end.wait();
        });
        let _open = span!("put", "{}", "key ".repeat(15));
        die();
    });
    let folder = Folder::new();
    folder.run(&program, &[]);
    let why = on_one_screen(&folder, &["why", "put"]);
    assert!(why.contains("meanwhile, flusher recorded at +"), "{why}");
    let spans = &folder.json(&["why", "put"])[0]["meanwhile"]["spans"];
    // On a busy machine the two threads may wake far apart, and then their spans do not end together.
    let end = |name| {
        let span = &folder.json(&["slowest", name, "-n", "1"])[0];
        let start: u64 = span["time_ns"].as_str().unwrap().parse().unwrap();
        start + span["duration_ns"].as_u64().unwrap()
    };
    if end("put").abs_diff(end("sync")) < 25_000_000 {
        assert_eq!((&spans[0]["thread"], &spans[0]["name"]), (&json!("syncer"), &json!("sync")));
        assert!(why.contains("meanwhile, syncer was in sync for "), "{why}");
    }
    assert!(on_one_screen(&folder, &["slowest", "put"]).contains("folder/ at last"));
    let whole = folder.ringtape(&["slowest", "put", "--events", "5"]).stdout;
    assert!(whole.contains(&"folder/".repeat(40)), "{whole}");
}

#[test]
fn why_tells_a_future_that_blocks_from_one_that_waits() {
    let program = program(|| {
        ringtape::init().unwrap();
        let serve = |stall| {
            let future = async move { thread::sleep(stall) }.in_span(async_span!("request"));
            assert!(pin!(future).poll(&mut Context::from_waker(Waker::noop())).is_ready());
        };
        (0..200).for_each(|_| serve(Duration::ZERO));
        let waiting = async_span!("request");
        serve(STALL);
        on_thread("closer", || drop(waiting));
    });
    let folder = Folder::new();
    folder.run(&program, &[("RINGTAPE_CAUSES", "on")]).succeeded();
    let arguments = ["why", "request", "--above", "299ms"];
    let (why, text) = (&folder.json(&arguments)[0], on_one_screen(&folder, &arguments));
    assert_eq!((&why["blocking"], &why["slowest"]), (&json!(1), &json!([])), "{why}");
    assert!(text.contains("1 of them blocked its thread"), "{text}");
    // The span that waited is the longer one, and none of its time has a cause.
    assert_eq!(why["causes"][0]["cause"], "unknown", "{why}");
    folder.ringtape(&["report", "-o", "page.html"]).succeeded();
    let page = std::fs::read_to_string(folder.join("page.html")).unwrap();
    assert!(page.contains("only parts of spans that began elsewhere"));
}

#[test]
fn a_plain_span_has_the_stages_of_closures_that_record_no_span() {
    let program = program(|| {
        ringtape::init().unwrap();
        for part in 0..30 {
            let _job = span!("job", "{part}");
            let load = move || thread::sleep(if part == 5 { STALL } else { Duration::ZERO });
            on_thread("loader", ringtape::in_current_span(load));
        }
    });
    let folder = Folder::new();
    folder.run(&program, &[]).succeeded();
    let why = &folder.json(&["why", "job", "--above", "299ms"])[0];
    let stage = &why["legs"][0];
    assert_eq!((&stage["kind"], &stage["thread"]), (&json!("stage"), &json!("loader")), "{why}");
    let worst = &folder.json(&["slowest", "job", "--where", "part=5"])[0];
    assert_eq!(worst["tree"][0]["legs"][0]["thread"], "loader", "{worst}");
}

#[test]
fn a_span_that_mostly_waited_for_a_core_says_that_before_its_stacks() {
    let program = program(|| {
        ringtape::init().unwrap();
        (0..200).for_each(|_| drop(span!("mix")));
        crowded(|| {
            let _mix = span!("mix");
            spin(Duration::from_millis(100));
        });
    });
    let folder = Folder::new();
    folder.run(&program, &[("RINGTAPE_CAUSES", "on")]).succeeded();
    let worst = &folder.json(&["slowest", "mix", "-n", "1"])[0];
    let text = folder.ringtape(&["slowest", "mix", "-n", "1"]).succeeded().stdout;
    let first = text.lines().skip_while(|it| !it.starts_with("#1")).nth(1).unwrap();
    assert!(first.starts_with("  waiting for a core") || worst["cause"] != "preempted", "{text}");
}
