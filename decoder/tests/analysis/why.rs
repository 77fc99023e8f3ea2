//! `why`.

use crate::{support::*, *};
use ringtape::{InSpan, Record, async_span, context, span, timer};
use serde_json::json;
use std::{
    hint::black_box,
    sync::atomic::{AtomicBool, Ordering},
    task::{Context, Waker},
    time::{Duration, Instant},
};
use tokio::task::yield_now;

#[allow(dead_code)]
#[path = "../../examples/why.rs"]
mod example;

const LARGE_RING: (&str, &str) = ("RINGTAPE_RING_SIZE", "4M");

#[derive(Record)]
struct Order {
    size: u32,
}

/// Far longer than a span loses when it is preempted.
fn stall() {
    thread::sleep(Duration::from_millis(20));
}

fn work(steps: u32) {
    (0..steps).for_each(|step| _ = black_box(step));
}

/// One in `every` reloads. Those are all large, and at venue C.
fn orders(count: u32, every: u32) {
    let mut random = fastrand::Rng::with_seed(1);
    for id in 0..count {
        let is_slow = id % every == every / 2;
        let venue = if is_slow { "C" } else { ["A", "B", "C", "D"][random.usize(..4)] };
        let order = Order { size: if is_slow { 4096 + id } else { random.u32(..4096) } };
        let _match = span!("match", labels: (venue), "{id} {order:?}");
        drop(span!("parse"));
        let _route = span!("route");
        let _risk = span!("risk", "{venue}");
        if is_slow {
            let _reload = span!("reload");
            stall();
        }
    }
}

/// Each field with its value.
fn values(found: &Value) -> Vec<String> {
    let all = found["fields"].as_array().unwrap().iter();
    all.map(|it| format!("{} {}", it["field"].as_str().unwrap(), it["value"])).collect()
}

#[track_caller]
fn assert_first_child(found: &Value, path: &[&str]) {
    assert_eq!(found["children"][0]["path"], json!(path), "{found}");
    let shares =
        found["children"].as_array().unwrap().iter().map(|it| it["share"].as_f64().unwrap());
    assert!((0.5..1.000_001).contains(&shares.sum::<f64>()), "{found}");
}

#[test]
fn a_child_at_depth_and_values_are_found_among_thousands() {
    let program = undisturbed_program(|| {
        ringtape::init().unwrap();
        orders(3000, 100);
        drop(timer!("tick"));
    });
    let folder = Folder::new();
    folder.run(&program, &[LARGE_RING]).succeeded();
    let found = object(&folder, &["why", "match"]);
    assert_eq!([&found["spans"], &found["tail"], &found["gone"]], [3000, 30, 0]);
    assert_first_child(&found, &["route", "risk", "reload"]);
    assert!(found["children"][0]["extra_ns"].as_u64().unwrap() > 10_000_000, "{found}");
    assert_eq!(values(&found), [r#"order.size ">=4096""#, r#"venue "C""#]);
    let venue = &found["fields"][1];
    assert!(venue["tail_share"].as_f64() > Some(0.7) && venue["rest_share"].as_f64() < Some(0.3));

    let shown = text(&folder, &["why", "match"]);
    has(&shown, "match: 3,000 spans in the whole run the slowest 1% (30 spans above");
    has(&shown, "of that is in route > risk > reload");
    has(&shown, "have venue=C, against 2");
    assert!(shown.lines().count() < 12, "{shown}");
    let row = &rows(&folder, &["why", "match", "--above", "15 ms"])[0];
    assert_eq!([&row["kind"], &row["path"]], ["child", "route > risk > reload"]);

    let answer =
        example::answer(&[folder.path().to_str().unwrap().into(), "match".into()]).unwrap();
    has(&answer, "30 spans above");
    has(&answer, "of the extra time is in match > route > risk > reload");
    has(&answer, "have venue=C, against 2");

    // Among these the venue tells nothing, and the example is one of them.
    let chosen = object(&folder, &["why", "match{venue=C}", "--where", "id<2000", "--above=15ms"]);
    assert_eq!(values(&chosen), [r#"order.size ">=4096""#]);
    let command = chosen["example"].as_str().unwrap().replace('\'', "");
    let example = object(&folder, &Vec::from_iter(command.split(' ').skip(1)));
    assert!(example["fields"]["id"].as_u64() < Some(2000), "{example}");
    assert!(example["children"].to_string().contains("reload"), "{example}");

    assert_eq!(object(&folder, &["why", "match", "--last", "500"])["spans"], 500);
    assert_eq!(object(&folder, &["why", "match", "--thread", "nobody"])["spans"], 0);
    has(&text(&folder, &["why", "match", "--last", "150", "--above=p99"]), "of 150 took over");
    has(&text(&folder, &["why", "match", "--last", "150"]), "is in route > risk > reload");
    has(&refusal(&folder, &["why", "mtach"]), "did you mean `match`");
    has(&refusal(&folder, &["why", "match", "--where", "vneue=C"]), "did you mean `venue`");
    has(&refusal(&folder, &["why", "match", "--above", "99"]), "such as p99.9, or a time");
    has(&refusal(&folder, &["why", "tick"]), "only totals");

    text(&folder, &["snapshot", "-o", "copy.rtar"]);
    let copied = object(&folder, &["why", "match", "copy.rtar"]);
    assert_eq!(values(&copied), values(&found));
    assert!(copied["example"].as_str().unwrap().ends_with(" copy.rtar"));
}

#[test]
fn causes_divide_the_slow_spans_time_or_are_advised() {
    let program = undisturbed_program(|| {
        ringtape::init().unwrap();
        for id in 0..1000 {
            let _poll = span!("poll");
            (id % 80 == 9).then(stall);
        }
        die();
    });
    let folder = Folder::new();
    folder.run(&program, &[]);
    assert_eq!(object(&folder, &["why", "poll"])["causes"], json!([]));
    has(&text(&folder, &["why", "poll"]), "a run with RINGTAPE_CAUSES=on tells");
    if !cfg!(target_os = "linux") {
        return skip(Need::Linux);
    }
    folder.run(&program, &[("RINGTAPE_CAUSES", "on")]);
    let found = object(&folder, &["why", "poll"]);
    assert_eq!(found["causes"][0]["cause"], "blocked", "{found}");
    let shares = found["causes"].as_array().unwrap().iter().map(|it| it["share"].as_f64().unwrap());
    assert!((0.95..1.000_001).contains(&shares.sum::<f64>()), "{found}");
    assert_first_child(&found, &[]);
    let shown = text(&folder, &["why", "poll"]);
    assert!(shown.contains("% blocked") && !shown.contains("RINGTAPE_CAUSES"), "{shown}");
}

#[test]
fn what_outlives_a_wrap_and_a_kill_is_explained_and_the_rest_is_counted() {
    let program = undisturbed_program(|| {
        ringtape::init().unwrap();
        (0..5000).for_each(|_| drop(span!("match")));
        orders(1200, 30);
        let _open = span!("match");
        die();
    });
    let folder = Folder::new();
    folder.run(&program, &[("RINGTAPE_RING_SIZE", "128K")]);
    let found = object(&folder, &["why", "match", "--above", "15ms"]);
    let [spans, gone] = ["spans", "gone"].map(|key| found[key].as_u64().unwrap());
    assert!(gone > 5000 && spans + gone == 6200, "{found}");
    assert_first_child(&found, &["route", "risk", "reload"]);
    assert!(values(&found).contains(&r#"order.size ">=4096""#.to_owned()), "{found}");
    has(&text(&folder, &["why", "match"]), "of the whole run's 6,200 are gone");
}

#[test]
fn a_recursion_counts_once_and_values_in_and_around_it_are_compared() {
    fn walk(depth: u32, is_slow: bool) {
        let _walk = span!("walk", "{depth}");
        if depth < 2 {
            return walk(depth + 1, is_slow);
        }
        let _read = span!("read", "{}", if is_slow { "cold\x1b" } else { "warm" });
        is_slow.then(stall);
    }
    let program = undisturbed_program(|| {
        ringtape::init().unwrap();
        for id in 0..1000 {
            let _tenant = context!("tenant {tenant}", tenant = id % 50);
            walk(0, id % 50 == 7);
        }
    });
    let folder = Folder::new();
    folder.run(&program, &[LARGE_RING]).succeeded();
    let found = object(&folder, &["why", "walk", "--above", "15ms"]);
    assert_eq!(found["spans"], 1000);
    assert_first_child(&found, &["read"]);
    let shown = text(&folder, &["why", "walk", "--above", "15ms"]);
    has(&shown, r"have argument 0=cold\u{1b} in read");
    has(&shown, "with tenant=7, against 0% of the rest");
    has(&shown, "2,000 inner calls");
    assert_eq!(object(&folder, &["why", "walk", "--where", "depth=1"])["spans"], 1000);
}

#[test]
fn of_concurrent_tasks_the_one_that_decided_gets_the_time() {
    let program = undisturbed_program(|| {
        ringtape::init().unwrap();
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
        let request = async |is_slow: bool| {
            let cache = async move { is_slow.then(|| thread::sleep(Duration::from_millis(10))) };
            let cache = tokio::spawn(cache.in_span(async_span!("cache")));
            let query = async move {
                let _scan = span!("scan");
                is_slow.then(stall);
            };
            let query = tokio::spawn(query.in_span(async_span!("query")));
            _ = tokio::join!(cache, query);
        };
        for id in 0..600 {
            let shard = id % 20;
            runtime.block_on(request(shard == 3).in_span(async_span!("request", "{shard}")));
        }
    });
    let folder = Folder::new();
    folder.run(&program, &[LARGE_RING, ("RINGTAPE_CAUSES", "on")]).succeeded();
    let found = object(&folder, &["why", "request", "--above", "19ms"]);
    assert!(!cfg!(target_os = "linux") || found["causes"][0]["cause"] == "blocked", "{found}");
    assert_eq!(found["spans"], 600);
    assert_first_child(&found, &["query", "scan"]);
    assert_eq!(values(&found), ["shard 3"]);
}

#[test]
fn children_that_another_ring_has_lost_do_not_pass_for_own_time() {
    let program = program(|| {
        ringtape::init().unwrap();
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
        for _ in 0..100 {
            let steps = async { (0..50).for_each(|_| drop(span!("step"))) };
            let request = async { tokio::spawn(steps.in_span(async_span!("task"))).await };
            runtime.block_on(request.in_span(async_span!("request"))).unwrap();
        }
    });
    let folder = Folder::new();
    folder.run(&program, &[SMALL_RING, NO_STORIES]).succeeded();
    let found = object(&folder, &["why", "request"]);
    let [spans, gone] = ["spans", "gone"].map(|key| found[key].as_u64().unwrap());
    assert!((1..50).contains(&spans) && spans + gone == 100, "{found}");
}

#[test]
fn spans_of_tracing_have_children_and_fields() {
    use tracing_subscriber::layer::SubscriberExt;
    let program = undisturbed_program(|| {
        ringtape::init().unwrap();
        let subscriber = tracing_subscriber::registry().with(ringtape::bridge::tracing_layer());
        let _default = tracing::subscriber::set_default(subscriber);
        for id in 0..1000 {
            let method = if id % 50 == 9 { "PUT" } else { "GET" };
            let _request = tracing::info_span!("request", id, method).entered();
            let _store = tracing::info_span!("store").entered();
            tracing::info_span!("sync").in_scope(|| (method == "PUT").then(stall));
        }
    });
    let folder = Folder::new();
    folder.run(&program, &[LARGE_RING]).succeeded();
    let found = object(&folder, &["why", "request", "--above", "15ms"]);
    assert_first_child(&found, &["store", "sync"]);
    assert_eq!(values(&found), [r#"method "PUT""#]);
}

#[test]
fn released_traces_are_read_and_three_spans_are_too_few() {
    let folder = Folder::new();
    for name in ["archive.rtar", "killed.rtape", "plain.rtar"] {
        let path = format!("{}/tests/samples/v1/{name}", env!("CARGO_MANIFEST_DIR"));
        std::fs::copy(path, folder.join(name)).unwrap();
        let found = object(&folder, &["why", "match", name, "--above", "p50"]);
        assert_eq!([&found["spans"], &found["tail"]], [3, 1]);
        assert_eq!([&found["causes"], &found["children"], &found["fields"]], [&json!([]); 3]);
        has(&text(&folder, &["why", "match", name, "--above", "p50"]), "too few spans to tell");
    }
}

#[test]
fn nothing_planted_gives_no_pattern_with_or_without_load() {
    let program = program(|| {
        ringtape::init().unwrap();
        let (mut random, is_done) = (fastrand::Rng::with_seed(2), AtomicBool::new(false));
        thread::scope(|scope| {
            for _ in 0..std::env::var("RIVALS").unwrap().parse().unwrap() {
                scope.spawn(|| {
                    while !is_done.load(Ordering::Relaxed) {
                        work(1000)
                    }
                });
            }
            for id in 0..3000 {
                let (venue, size) = (["A", "B", "C"][random.usize(..3)], random.u32(..9000));
                let _match = span!("match", "{id} {venue} {size} {batch}", batch = id / 100);
                work(500);
                for (steps, is_first) in [(1000, true), (2000, false)] {
                    let _child = if is_first { span!("parse") } else { span!("route") };
                    work(steps);
                }
            }
            is_done.store(true, Ordering::Relaxed);
        });
    });
    if skips("TEST_SANITIZER", "its own pauses in the recorder's code are a pattern") {
        return;
    }
    for rivals in ["0", "2"] {
        let folder = Folder::new();
        folder.run(&program, &[LARGE_RING, ("RIVALS", rivals)]).succeeded();
        let found = object(&folder, &["why", "match"]);
        assert_eq!([&found["children"], &found["fields"]], [&json!([]); 2], "{found}");
        assert!(!text(&folder, &["why", "match"]).contains("no child spans"));
    }
}

#[test]
fn children_are_found_when_too_many_spans_are_open_to_keep_those_of_all() {
    let program = program(|| {
        ringtape::init().unwrap();
        let request = |id: u32| async move {
            drop(span!("auth"));
            yield_now().await;
            if id.is_multiple_of(1000) {
                yield_now().in_span(async_span!("reload")).await;
            }
        };
        let begin = |id| Box::pin(request(id).in_span(async_span!("request")));
        let (began, mut open) = (Instant::now(), Vec::from_iter((0..17_000).map(begin)));
        let context = &mut Context::from_waker(Waker::noop());
        (0..2).for_each(|_| open.retain_mut(|it| it.as_mut().poll(context).is_pending()));
        thread::sleep(began.elapsed() * 4);
        open.iter_mut().for_each(|it| assert!(it.as_mut().poll(context).is_ready()));
    });
    let folder = Folder::new();
    folder.run(&program, &[("RINGTAPE_RING_SIZE", "16M")]).succeeded();
    let found = object(&folder, &["why", "request", "--above", "p99.9"]);
    assert_eq!([&found["spans"], &found["tail"]], [17_000, 17]);
    assert_first_child(&found, &["reload"]);
}
