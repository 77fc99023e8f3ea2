//! The records of the worst spans outlive their rings.

use crate::support::*;
use ringtape::{InSpan, async_span, info, span};
use serde_json::Value;
use std::{
    collections::BTreeSet,
    sync::{Barrier, mpsc},
    thread,
    time::{Duration, Instant},
};

const SMALL_RING: (&str, &str) = ("RINGTAPE_RING_SIZE", "32K");

/// Goes round a ring of the usual size twice.
fn flood() {
    let text = "x".repeat(1000);
    (0..3000).for_each(|_| info!("noise {text}"));
}

fn sleep(millis: u64) {
    thread::sleep(Duration::from_millis(millis));
}

/// The messages that are left, without the noise. A span's has its name.
fn left(folder: &Folder, file: &[&str]) -> BTreeSet<String> {
    let lines = folder.ringtape(&[&["cat", "--format", "json"], file].concat()).succeeded().json();
    let text = |it: &Value| match (it["name"].as_str(), it["message"].as_str()?) {
        (Some(name), message) if it["duration_ns"].is_u64() => Some(format!("{name}: {message}")),
        (None, message) if !message.starts_with("noise") => Some(message.to_owned()),
        _ => None,
    };
    lines.iter().filter(|it| it["kind"] != "lost").filter_map(text).collect()
}

#[track_caller]
fn assert_has(left: &BTreeSet<String>, wanted: impl IntoIterator<Item: AsRef<str>>) {
    for message in wanted {
        assert!(left.contains(message.as_ref()), "no `{}` in {left:?}", message.as_ref());
    }
}

fn kept_and_lost(folder: &Folder, file: &[&str]) -> [u64; 2] {
    let info = &folder.json(&[&["info"], file].concat())[0];
    ["events", "lost"].map(|key| info[key].as_u64().unwrap())
}

/// Sixty jobs, far enough apart that no story has another's records. Says the 12 longest.
fn run_jobs() {
    ringtape::init().unwrap();
    let mut lengths = Vec::from_iter((0..60).map(|id| {
        (0..12).for_each(|_| info!("noise"));
        info!("before {id}");
        let start = Instant::now();
        let job = span!("job", "{id}");
        let step = span!("step", "{id}");
        info!("inside {id}");
        sleep(if id % 3 == 0 { 3 } else { 0 });
        drop((step, job));
        (start.elapsed(), id)
    }));
    lengths.sort();
    lengths.iter().rev().take(12).for_each(|(_, id)| say(id));
    flood();
}

/// The ids of the longest jobs, by the durations in a file that has them all.
fn longest_jobs(folder: &Folder, file: &str) -> Vec<String> {
    let mut jobs = folder.json(&["cat", file, "--grep", "^job"]);
    assert_eq!(jobs.len(), 60);
    jobs.sort_by_key(|it| std::cmp::Reverse(it["duration_ns"].as_u64()));
    jobs[..16].iter().map(|it| it["message"].as_str().unwrap().to_owned()).collect()
}

fn story_of(id: &String) -> [String; 4] {
    ["before", "job:", "step:", "inside"].map(|what| format!("{what} {id}"))
}

#[test]
fn the_16_worst_are_in_every_kind_of_file_and_loss_stays_exact() {
    let jobs = program(|| {
        run_jobs();
        ringtape::snapshot("own.rtar").unwrap();
    });
    let folder = Folder::new();
    let [ring, archive, copy] = folder.run_into_each_kind_of_file(&jobs);
    let [written, lost] = kept_and_lost(&folder, &[&archive]);
    assert_eq!([written, lost], [60 * 18 + 3000, 0]);
    let worst = longest_jobs(&folder, &archive);
    for file in [&*ring, &copy, "own.rtar"] {
        let left = left(&folder, &[file]);
        assert_has(&left, worst.iter().flat_map(story_of));
        assert!(left.iter().filter(|it| it.starts_with("job")).count() < 40);
        let listed = folder.json(&["slowest", "job", file, "-n", "16"]);
        assert!(listed.iter().all(|it| it["rank_certain"] == true && it["history"] == "whole"));
        assert_eq!(Vec::from_iter(listed.iter().map(|it| &it["message"])), Vec::from_iter(&worst));
        let [kept, lost] = kept_and_lost(&folder, &[file]);
        assert_eq!(kept + lost, written);
        let marks = folder.json(&["cat", file]).into_iter().filter(|it| it["kind"] == "lost");
        assert_eq!(marks.map(|it| it["count"].as_u64().unwrap()).sum::<u64>(), lost);
    }
    assert_eq!(folder.json(&["cat", &ring, &archive]), folder.json(&["cat", &archive]));
}

#[test]
fn an_archive_whose_segments_are_deleted_keeps_the_stories() {
    let jobs = program(|| {
        run_jobs();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..40 {
            let text = String::from_iter((0..1000).map(|_| random.alphanumeric()));
            (0..20).for_each(|_| info!("noise {text} {}", random.u128(..)));
            (0..800).for_each(|_| info!("noise {}", random.u128(..)));
            ringtape::flush().unwrap();
        }
    });
    let folder = Folder::new();
    let capped = [("RINGTAPE_ARCHIVE", "run.rtar"), ("RINGTAPE_ARCHIVE_MAX_SIZE", "256K")];
    let ended = folder.run(&jobs, &capped).succeeded();
    std::fs::remove_file(&folder.files("rtape")[0]).unwrap();
    assert_ne!(kept_and_lost(&folder, &["."])[1], 0);
    let worst = Vec::from_iter(ended.said().into_iter().map(String::from));
    let left = left(&folder, &["."]);
    // The program's own clock also counted the time around each span.
    assert!(worst.iter().filter(|id| story_of(id).iter().all(|it| left.contains(it))).count() > 8);
}

#[test]
fn with_a_size_of_zero_none_is_kept_and_the_default_is_a_small_share() {
    let jobs = program(run_jobs);
    let size = |folder: &Folder| folder.files("rtape")[0].metadata().unwrap().len();
    let (none, usual) = (Folder::new(), Folder::new());
    let cap = ("RINGTAPE_MAX_FILE_SIZE", "8M");
    none.run(&jobs, &[cap, ("RINGTAPE_OUTLIERS_SIZE", "0")]).succeeded();
    usual.run(&jobs, &[cap]).succeeded();
    assert_eq!(left(&none, &[]), BTreeSet::new());
    assert!(left(&usual, &[]).len() >= 4 * 16);
    // A file is up to 128 KiB longer than its blocks.
    assert!(size(&usual) <= size(&none) + (8 << 20) / 16 + (128 << 10));
}

#[test]
fn the_first_and_the_last_failure_of_a_name_are_kept_however_quick() {
    let failing = program(|| {
        ringtape::init().unwrap();
        std::panic::set_hook(Box::new(|_| {}));
        for _ in 0..40 {
            let _slow = (span!("parse"), span!("check"), async_span!("fetch"));
            sleep(1);
        }
        for id in 0..5 {
            flood();
            let mut parse = span!("parse", "{id}");
            info!("parsing {id}");
            parse.fail();
            drop(parse);
            (0..9).for_each(|_| info!("noise"));
            let _ = std::panic::catch_unwind(|| {
                let _check = span!("check", "{id}");
                info!("checking {id}");
                std::panic::resume_unwind(Box::new(()));
            });
            (0..9).for_each(|_| info!("noise"));
            async_span!("fetch", "{id}").fail();
        }
        flood();
    });
    let folder = Folder::new();
    folder.run(&failing, &[]).succeeded();
    let all = ["parse:", "parsing", "check:", "checking", "fetch:"];
    assert_has(
        &left(&folder, &[]),
        [0, 4].iter().flat_map(|id| all.map(|it| format!("{it} {id}"))),
    );
}

#[test]
fn a_span_that_outlasts_its_ring_keeps_its_ends_and_its_longest_children() {
    let long = program(|| {
        ringtape::init().unwrap();
        info!("before");
        let batch = span!("batch", "7");
        info!("first");
        for id in 0..60_000 {
            let _row = span!("row", "{id}");
            if [9_000, 55_000].contains(&id) {
                info!("stuck on {id}");
                sleep(60);
            }
        }
        info!("last");
        drop(batch);
        flood();
    });
    let folder = Folder::new();
    folder.run(&long, &[]).succeeded();
    let left = left(&folder, &[]);
    assert_has(&left, ["before", "batch: 7", "first", "row: 0", "row: 59999", "last"]);
    assert_has(&left, ["row: 9000", "stuck on 9000", "row: 55000", "stuck on 55000"]);
    assert!(left.len() < 1000);
}

#[test]
fn a_busy_thread_keeps_its_neighbouring_records_and_its_rare_ones() {
    let stalled = program(|| {
        ringtape::init().unwrap();
        let turn = &Barrier::new(2);
        thread::scope(|scope| {
            scope.spawn(|| {
                info!("long before");
                info!("just before");
                _ = (turn.wait(), turn.wait());
                for id in 0..20_000 {
                    info!("noise {id}");
                    (id == 12_345).then(|| info!("compaction"));
                }
                _ = (turn.wait(), turn.wait());
                info!("just after");
                info!("long after");
                flood();
            });
            turn.wait();
            let stall = span!("stall");
            _ = (turn.wait(), turn.wait());
            drop(stall);
            turn.wait();
        });
    });
    let folder = Folder::new();
    folder.run(&stalled, &[]).succeeded();
    let left = Vec::from_iter(left(&folder, &[]));
    assert_eq!(left, ["compaction", "just after", "just before", "stall: "]);
}

#[test]
fn an_async_tree_is_kept_from_a_thread_that_only_polled_a_grandchild() {
    /// Polls a future that is ready at once.
    fn poll(future: impl Future) {
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        assert!(std::pin::pin!(future).poll(&mut context).is_ready());
    }
    let service = program(|| {
        ringtape::init().unwrap();
        let (tasks, inbox) = mpsc::channel::<(u64, ringtape::AsyncSpan)>();
        let (done, results) = mpsc::channel();
        let worker = thread::spawn(move || {
            for (id, task) in inbox {
                (0..300).for_each(|_| poll(async { info!("noise") }.in_span(async_span!("other"))));
                poll(async { info!("working on {id}") }.in_span(task));
                (0..9).for_each(|_| info!("noise"));
                done.send(()).unwrap();
            }
            flood();
        });
        // The tasks' own name must not be what keeps them.
        let longer = Vec::from_iter((0..20).map(|_| (async_span!("task"), async_span!("query"))));
        sleep(100);
        drop(longer);
        for id in 0..12 {
            let query = async {
                tasks.send((id, async_span!("task", "{id}"))).unwrap();
                results.recv().unwrap();
            };
            let request = async { query.in_span(async_span!("query", "{id}")).await };
            poll(request.in_span(async_span!("request", "{id}")));
        }
        drop(tasks);
        worker.join().unwrap();
    });
    let folder = Folder::new();
    folder.run(&service, &[]).succeeded();
    let all = ["request:", "query:", "task:", "working on"];
    assert_has(&left(&folder, &[]), (0..12).flat_map(|id| all.map(|it| format!("{it} {id}"))));
}

#[test]
fn a_busy_name_cannot_take_the_room_of_another() {
    let crowded = program(|| {
        ringtape::init().unwrap();
        for id in 0..3 {
            let _rare = span!("rare", "{id}");
            (0..9).for_each(|_| info!("noise"));
        }
        for id in 0..40 {
            let _busy = span!("busy", "{id}");
            (0..100).for_each(|_| info!("noise {id} {id} {id}"));
            sleep(if id == 30 { 150 } else { 1 });
        }
        flood();
    });
    let folder = Folder::new();
    folder.run(&crowded, &[SMALL_RING, ("RINGTAPE_OUTLIERS_SIZE", "96K")]).succeeded();
    assert_has(&left(&folder, &[]), ["rare: 0", "rare: 1", "rare: 2", "busy: 30"]);
    assert!(folder.ringtape(&["info"]).stderr.contains("raise RINGTAPE_OUTLIERS_SIZE"));
}

/// Each span is longer than those before it, in records and in time, so stories are saved and
/// displaced all the time. Every record says its own number.
fn write_ever_longer_spans() {
    let write = || {
        let mut number = 0u64;
        for length in 0.. {
            let _span = span!("job", "{number}");
            (1..=length).for_each(|at| info!("{} {}", number + at, !(number + at)));
            number += length + 2;
        }
    };
    ringtape::init().unwrap();
    (0..2).for_each(|id| _ = thread::Builder::new().name(id.to_string()).spawn(write).unwrap());
    say("started");
    pause();
}

#[test]
fn a_kill_while_stories_are_saved_leaves_every_record_in_its_place() {
    let writer = program(write_ever_longer_spans);
    let kills = std::env::var("TEST_KILLS").map_or(10, |it| it.parse::<usize>().unwrap() / 20);
    let (mut random, mut done, mut patience) = (fastrand::Rng::with_seed(26), 0, 1);
    while done < kills {
        let (folder, mut gaps) = (Folder::new(), 0);
        let mut running = folder.start(&writer, &[SMALL_RING, ("RINGTAPE_OUTLIERS_SIZE", "96K")]);
        running.hear();
        thread::sleep(Duration::from_micros(random.u64(3000..15_000)) * patience);
        running.kill();
        let records = folder.json(&["cat"]);
        for name in ["0", "1"] {
            let (mut next, mut lost) = (0, Vec::new());
            for record in records.iter().filter(|it| it["thread"] == name) {
                let message = record["message"].as_str().unwrap_or_default();
                if record["kind"] == "lost" {
                    lost.push(record["count"].as_u64().unwrap());
                } else if let Some((number, inverse)) = message.split_once(' ') {
                    let number: u64 = number.parse().unwrap();
                    assert_eq!(inverse, (!number).to_string());
                    // Only the ends and beginnings of spans may lie between two events.
                    let skipped = number - next - lost.iter().sum::<u64>();
                    assert!(skipped <= 3 + 2 * lost.len() as u64, "{skipped} before {number}");
                    (next, gaps) = (number + 1, gaps + lost.drain(..).count());
                }
            }
        }
        // Without stories each thread has one gap at most. A slow writer needs longer to save any.
        (done, patience) = if gaps > 2 { (done + 1, 1) } else { (done, 2 * patience) };
        assert!(patience <= 512, "no story was saved");
    }
}

#[test]
fn a_kept_beginning_has_the_fields_that_came_in_the_lost_middle() {
    let long = program(|| {
        ringtape::init().unwrap();
        let (sql, id) = ("x".repeat(5000), 7);
        let job = span!("job", "{sql} {id}");
        ringtape::annotate!(job, status = 100);
        flood();
        ringtape::annotate!(job, status = 500);
        flood();
        drop(job);
        flood();
    });
    let folder = Folder::new();
    folder.run(&long, &[]).succeeded();
    let found = folder.json(&["cat", "--grep", "^job"]);
    let [job] = Vec::from_iter(found.iter().filter(|it| it["kind"] == "span"))[..] else {
        panic!()
    };
    assert_eq!([&job["fields"]["id"], &job["fields"]["status"]], [7, 500]);
    assert!(job["fields"]["sql"].as_str().unwrap().len() > 4000 && job["duration_ns"].is_u64());
}

#[test]
fn a_story_is_saved_by_the_thread_that_inherits_its_ring() {
    let workers = program(|| {
        ringtape::init().unwrap();
        let work = |is_first: bool| {
            ringtape::warm_thread();
            flood();
            if is_first {
                let _span = span!("job", "last of its thread");
                info!("inside");
            }
        };
        (0..6).for_each(|turn| thread::spawn(move || work(turn == 0)).join().unwrap());
    });
    let folder = Folder::new();
    folder.run(&workers, &[]).succeeded();
    assert_has(&left(&folder, &[]), ["job: last of its thread", "inside"]);
    assert!(folder.json(&["info"])[0]["threads"][0]["events"].as_u64() < Some(10));
}
