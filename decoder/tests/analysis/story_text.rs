//! `slowest`, `info` and `stats` say of a span's story no more and no less than the trace shows.

use crate::{SMALL_RING, find, has, named, object, on_thread, refusal, support::*, text};
use ringtape::{InSpan, async_span, error, info, span};
use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Barrier,
    task::{Context, Poll, Waker},
    thread::{self, sleep},
    time::Duration,
};

fn poll(task: Pin<&mut impl Future>) {
    _ = task.poll(&mut Context::from_waker(Waker::noop()));
}

/// It is ready at its second poll.
fn yield_once() -> impl Future<Output = ()> {
    let mut is_first = true;
    poll_fn(move |_| if std::mem::take(&mut is_first) { Poll::Pending } else { Poll::Ready(()) })
}

fn wrap_ring() {
    (0..30_000).for_each(|count| info!("filler {count}"));
}

#[test]
fn a_request_is_called_thinned_only_if_its_own_records_are_gone() {
    let service = program(|| {
        ringtape::init().unwrap();
        let small = async {
            info!("began");
            yield_once().in_span(async_span!("db")).await;
        };
        let mut small = pin!(small.in_span(async_span!("small")));
        poll(small.as_mut());
        // This ring loses records of the request's time before that ends, so the recorder is in doubt.
        let turn = Barrier::new(2);
        thread::scope(|scope| {
            scope.spawn(|| {
                poll(pin!(async {}.in_span(async_span!("other"))));
                wrap_ring();
                (0..2).for_each(|_| _ = turn.wait());
                wrap_ring();
            });
            turn.wait();
            poll(small);
            turn.wait();
        });
        let large = async { (0..1200).for_each(|id| drop(span!("item", "{id}"))) };
        poll(pin!(large.in_span(async_span!("large"))));
        wrap_ring();
    });
    let folder = Folder::new();
    folder.run(&service, &[("RINGTAPE_RING_SIZE", "128K")]).succeeded();
    let small = folder.ringtape(&["slowest", "small"]).succeeded();
    has(&small.stdout, "spans may be missing");
    assert!(!small.stdout.contains("it is thinned"), "{}", small.stdout);
    assert!(!small.stderr.contains("are gone"), "{}", small.stderr);
    let thinned = ["small", "large"].map(|it| object(&folder, &["slowest", it])["thinned"].take());
    assert_eq!(thinned, [false, true]);
    assert!(!text(&folder, &["slowest", "large"]).contains("may be missing"));
}

#[test]
fn a_thinned_span_counts_its_kept_children_and_lies_in_none_of_them() {
    let engine = program(|| {
        ringtape::init().unwrap();
        let _session = span!("session");
        let batch = span!("batch");
        for id in 0..5000 {
            let _item = span!("item", "{id}");
            (0..id % 7).for_each(|_| info!("step"));
        }
        drop(batch);
        wrap_ring();
    });
    let folder = Folder::new();
    folder.run(&engine, &[SMALL_RING]).succeeded();
    let batch = object(&folder, &["slowest", "batch"]);
    let around = batch["threads"][0]["inside"].as_array().unwrap();
    assert_eq!(Vec::from_iter(around.iter().map(|it| &it["name"])), ["session"]);
    let shown = text(&folder, &["slowest", "batch", "--events", "9999"]);
    has(&shown, "the whole run has 1 # duration");
    has(&shown, "child span kept total");
    assert!(!shown.contains("no end seen"), "{shown}");

    assert_eq!(named(&object(&folder, &["info"])["stories"], "item")["count"], 18);
    let info = text(&folder, &["info"]);
    has(&info, "kept for `slowest`: 1 of session, 1 of batch, 18 of item");
    has(&info, ", in which no thread lacks a record");
    has(&info, ", and some from before");
    has(&text(&folder, &["stats"]), "surviving events filler");
}

#[test]
fn threads_that_had_just_ended_share_a_line() {
    let engine = program(|| {
        ringtape::init().unwrap();
        ["first", "second"].into_iter().for_each(|name| on_thread(name, || info!("hello")));
        sleep(Duration::from_millis(1));
        let _slow = span!("slow");
        sleep(Duration::from_millis(500));
    });
    let folder = Folder::new();
    folder.run(&engine, &[]).succeeded();
    let slow = object(&folder, &["slowest", "slow"]);
    assert_eq!(find(&slow["threads"], "thread", "second")["ended_before"], true);
    let shown = text(&folder, &["slowest", "slow"]);
    has(&shown, "ended shortly before: second (");
    assert!(!shown.contains("hello"), "{shown}");
}

#[test]
fn a_task_that_waited_for_its_sibling_s_poll_names_that() {
    let service = program(|| {
        ringtape::init().unwrap();
        let request = async {
            let mut cache = pin!(yield_once().in_span(async_span!("cache")));
            poll(cache.as_mut());
            let db = async {
                error!("boom\nin two\nmore lines");
                sleep(Duration::from_millis(200));
            };
            db.in_span(async_span!("db")).await;
            poll(cache);
        };
        poll(pin!(request.in_span(async_span!("request"))));
    });
    let folder = Folder::new();
    folder.run(&service, &[]).succeeded();
    assert_eq!(object(&folder, &["slowest", "request"])["held_by"][0]["title"], "db");
    has(&text(&folder, &["slowest", "request"]), "boom [error, 2 more lines]");
    let shown = text(&folder, &["slowest", "request", "--events", "0"]);
    assert!(shown.contains("cache") && !shown.contains("boom"), "{shown}");
}

#[test]
fn what_a_snapshot_s_filter_left_out_is_neither_silence_nor_loss() {
    let engine = program(|| {
        ringtape::init().unwrap();
        let _put = span!("put", "{id}", id = 7);
        drop(span!("stall"));
        on_thread("compactor", || info!("compacting"));
        info!("stored {id}", id = 7);
    });
    let folder = Folder::new();
    folder.run(&engine, &[("RINGTAPE_FILE", "run.rtape")]).succeeded();
    text(&folder, &["snapshot", "run.rtape", "--where", "id=7", "-o", "id.rtar"]);
    let shown = folder.ringtape(&["slowest", "put", "id.rtar"]).succeeded();
    has(&shown.stdout, "1 event in this snapshot");
    let all = shown.stdout + &shown.stderr;
    assert!(
        ["longest silence", "history gone", "TRIGGER"].iter().all(|it| !all.contains(it)),
        "{all}"
    );
    text(&folder, &["snapshot", "run.rtape", "--thread", "compactor", "-o", "thread.rtar"]);
    has(&refusal(&folder, &["slowest", "put", "thread.rtar"]), "filter let no span or timer");
}

#[test]
fn a_gap_in_a_busy_thread_s_records_is_no_poll_that_held_it() {
    let service = program(|| {
        ringtape::init().unwrap();
        let request = yield_once().in_span(async_span!("db"));
        let mut request = pin!(request.in_span(async_span!("request")));
        poll(request.as_mut());
        for _ in 0..2000 {
            let other = async {
                (0..7).for_each(|step| info!("step {step}"));
                sleep(Duration::from_micros(20));
            };
            poll(pin!(other.in_span(async_span!("other"))));
        }
        poll(request);
        wrap_ring();
    });
    let folder = Folder::new();
    folder.run(&service, &[SMALL_RING]).succeeded();
    let longest = object(&folder, &["hist", "other"])["max"].as_u64().unwrap();
    let request = object(&folder, &["slowest", "request"]);
    let holds = request["held_by"].as_array().unwrap();
    assert!(holds.iter().all(|it| it["duration_ns"].as_u64() <= Some(longest * 2)), "{holds:?}");
}

#[test]
fn info_leads_to_the_failures_that_are_kept() {
    #[ringtape::timed("txn", "{id}", err)]
    fn txn(id: u32) -> Result<(), &'static str> {
        if id < 100 { Err("conflict") } else { Ok(()) }
    }
    let engine = program(|| {
        ringtape::init().unwrap();
        (0..5000).for_each(|id| _ = txn(id));
    });
    let folder = Folder::new();
    folder.run(&engine, &[SMALL_RING]).succeeded();
    assert!(named(&object(&folder, &["info"])["failed_spans"], "txn")["count"].as_u64() >= Some(2));
    has(&text(&folder, &["info"]), "of txn: see `slowest NAME --where outcome=error`");
    let shown = text(&folder, &["slowest", "txn", "--where", "outcome=error", "-n", "99"]);
    has(&shown, "only the first and the last are kept");
}
