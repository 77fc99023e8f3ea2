//! What `slowest` finds outside a span's own time: the ends of others, and neighbouring records.

use crate::{find, has, named, object, support::*, text};
use ringtape::{InSpan, async_span, info, span};
use std::{
    pin::pin,
    sync::Barrier,
    task::{Context, Waker},
    thread,
    time::Duration,
};

fn on_thread(name: &str, work: impl FnOnce() + Send) {
    thread::scope(|scope| {
        thread::Builder::new().name(name.into()).spawn_scoped(scope, work).unwrap();
    });
}

#[test]
fn a_span_whose_end_is_in_the_files_has_its_duration() {
    let service = program(|| {
        ringtape::init().unwrap();
        let session = span!("session");
        let slow = span!("slow");
        let handed_over = async_span!("handed over");
        on_thread("other", || drop(async_span!("elsewhere")));
        drop(slow);
        let request = pin!(async { async_span!("background") }.in_span(async_span!("request")));
        let background = request.poll(&mut Context::from_waker(Waker::noop()));
        thread::sleep(Duration::from_millis(200));
        (0..110_000).for_each(|count| info!("later {count}"));
        on_thread("last", || drop((handed_over, background)));
        drop(session);
    });
    let folder = Folder::new();
    folder
        .run(&service, &[("RINGTAPE_ARCHIVE", "run.rtar"), ("RINGTAPE_RING_SIZE", "4M")])
        .succeeded();
    let ring = folder.files("rtape").remove(0);
    let session = object(&folder, &["slowest", "session", "--events", "0"]);
    for file in ["run.rtar", ring.to_str().unwrap()] {
        let slow = object(&folder, &["slowest", "slow", file]);
        let own = &slow["threads"][0];
        assert_eq!(own["inside"][0]["duration_ns"], session["duration_ns"]);
        assert!(named(&own["events"], "handed over")["duration_ns"].as_u64() > Some(200_000_000));
        let until = (slow["time_ns"].as_str().unwrap().parse::<u64>().unwrap()
            + 199_000_000
            + slow["duration_ns"].as_u64().unwrap())
        .to_string();
        let shown = text(&folder, &["slowest", "slow", file, "--until", &until]);
        assert!(shown.contains("in session  [") && !shown.contains("no end seen"), "{shown}");
    }
    let request = object(&folder, &["slowest", "request"]);
    assert!(named(&request["tree"], "background")["duration_ns"].as_u64() > Some(200_000_000));
    assert_eq!(request["decided_by"]["path"][1], serde_json::Value::Null);
    assert!(!text(&folder, &["report", "-o", "-"]).contains("no end seen"));
}

#[test]
fn a_silent_thread_shows_its_last_record_before_and_its_first_after() {
    let engine = program(|| {
        ringtape::init().unwrap();
        let turn = Barrier::new(2);
        thread::scope(|scope| {
            let compactor = || {
                info!("idle");
                drop(span!("compaction", "level {}", 1));
                (0..2).for_each(|_| _ = turn.wait());
                info!("compacting level {}", 2);
                info!("done");
            };
            thread::Builder::new().name("compactor".into()).spawn_scoped(scope, compactor).unwrap();
            turn.wait();
            let write = span!("write");
            thread::sleep(Duration::from_millis(300));
            drop(write);
            thread::sleep(Duration::from_millis(5));
            turn.wait();
        });
    });
    let folder = Folder::new();
    folder.run(&engine, &[]).succeeded();
    let write = object(&folder, &["slowest", "write"]);
    let compactor = find(&write["threads"], "thread", "compactor");
    let neighbours = ["before", "after"].map(|key| &compactor[key]["message"]);
    assert_eq!(neighbours, ["level 1", "compacting level 2"]);
    let shown = text(&folder, &["slowest", "write"]);
    has(&shown, "): recorded nothing meanwhile");
    has(&shown, "before: the end of compaction: level 1");
    has(&shown, "after: compacting level 2");
}

#[test]
fn the_slowest_of_a_filtered_snapshot_are_not_those_of_the_whole_run() {
    let engine = program(|| {
        ringtape::init().unwrap();
        for id in 0..20 {
            let _span = span!("match", "{id}");
            thread::sleep(Duration::from_millis(if id == 3 { 200 } else { 0 }));
        }
    });
    let folder = Folder::new();
    folder.run(&engine, &[]).succeeded();
    assert_eq!(object(&folder, &["slowest", "match", "-n", "1"])["covers"], "run");
    text(&folder, &["snapshot", "--where", "id>=10", "-o", "part.rtar"]);
    let first = object(&folder, &["slowest", "match", "-n", "1", "part.rtar"]);
    assert_eq!((&first["covers"], &first["rank_certain"]), (&"window".into(), &false.into()));
    has(
        &text(&folder, &["slowest", "match", "part.rtar"]),
        "that the snapshot's filter let through",
    );
    let page = text(&folder, &["report", "-o", "-", "part.rtar"]);
    let card = page.split("card slowest").nth(1).unwrap().split("</h3>").next().unwrap();
    assert!(!card.contains("whole run"), "{card}");
}
