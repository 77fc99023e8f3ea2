//! One async request, followed across tasks and threads.

use crate::{has, object, refusal, support::*, text};
use ringtape::{InSpan, async_span, info, span, timed, warn};
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};
use tokio::{
    runtime::{Builder, Runtime},
    task::{JoinSet, yield_now},
    time::sleep,
};
use tracing::Instrument;
use tracing_subscriber::layer::SubscriberExt;

fn runtime(workers: usize) -> Runtime {
    ringtape::init().unwrap();
    let subscriber = tracing_subscriber::registry().with(ringtape::bridge::tracing_layer());
    tracing::subscriber::set_global_default(subscriber).unwrap();
    Builder::new_multi_thread().worker_threads(workers).enable_time().build().unwrap()
}

#[timed("child", "{request}")]
async fn child(request: u64) {
    yield_now().await;
    let _plain = span!("plain", "{request}");
    info!("in plain {request}");
}

#[timed("handle", "{request}")]
async fn mixed(request: u64) {
    info!("first {request}");
    let spawned = tokio::spawn(child(request));
    let task = async move {
        yield_now().await;
        tracing::info!(request, "theirs in ours");
        // Some are sure to be cancelled, however the threads are scheduled.
        if request.is_multiple_of(7) && !request.is_multiple_of(11) {
            std::future::pending().await
        }
    };
    let task = tokio::spawn(task.in_span(async_span!("task", "{request}")));
    let bridged = async {
        yield_now().await;
        info!("ours in theirs {request}");
        child(request).await;
    };
    bridged.instrument(tracing::info_span!("bridged", request)).await;
    if request.is_multiple_of(7) {
        task.abort();
    }
    let _ = (spawned.await, task.await);
    if request.is_multiple_of(100) {
        warn!("kept {request}");
    }
}

#[test]
fn no_record_is_given_to_the_wrong_request() {
    let service = program(|| {
        runtime(4).block_on(async {
            let mut tasks = JoinSet::new();
            for request in 0..6000 {
                let task = tasks.spawn(mixed(request));
                if request % 11 == 0 {
                    yield_now().await;
                    task.abort();
                }
                if tasks.len() > 200 {
                    tasks.join_next().await;
                }
            }
            die();
        })
    });
    let folder = Folder::new();
    folder.run(&service, &[("RINGTAPE_RING_SIZE", "512K")]);
    folder.ringtape(&["snapshot", "-o", "copy.rtar"]).succeeded();
    let ring = folder.files("rtape").remove(0);
    let mut links = Vec::new();
    for file in [ring.to_str().unwrap(), "copy.rtar"] {
        let records = folder.json(&["cat", file]);
        assert!(records.iter().any(|it| it["kind"] == "lost"));
        let spans = records.iter().filter(|it| it["kind"] == "span");
        let spans =
            HashMap::<_, _>::from_iter(spans.map(|it| (it["span_id"].as_str().unwrap(), it)));
        let mut checked = 0;
        for record in records.iter().filter(|it| it["kind"] != "lost" && it["name"] != "handle") {
            let key = if record["kind"] == "span" { "parent_id" } else { "span_id" };
            let id = record[key].as_str().unwrap_or_else(|| panic!("{record} belongs nowhere"));
            let Some(parent) = spans.get(id) else { continue };
            let word = record["name"].as_str().or(record["message"].as_str()).unwrap();
            let expected: &[&str] = match word.split(' ').next().unwrap() {
                "first" | "kept" | "task" | "bridged" => &["handle"],
                "child" => &["handle", "bridged"],
                "plain" => &["child"],
                "in" => &["plain"],
                "theirs" => &["task"],
                _ => &["bridged"],
            };
            assert!(expected.contains(&parent["name"].as_str().unwrap()), "{record} in {parent}");
            let [own, its] = [record, parent].map(|it| it["fields"]["request"].as_u64());
            if own.is_some() && its.is_some() {
                assert_eq!(own, its, "{record} in {parent}");
                checked += 1;
            }
        }
        assert!(checked > 3000, "{checked}");
        assert!(spans.values().any(|it| it["outcome"] == "cancelled"));
        let link = |it: &Value| {
            [&it["message"], &it["span_id"], &it["parent_id"], &it["busy_ns"]].map(Value::to_string)
        };
        let mut all = Vec::from_iter(records.iter().filter(|it| it["kind"] != "lost").map(link));
        all.sort();
        links.push(all);
    }
    assert!(links[0] == links[1], "the snapshot differs");
}

#[timed("query", "{id}")]
async fn query(id: u64) {
    info!("asking for {id}");
    sleep(Duration::from_millis(if id == 13 { 2000 } else { 1 })).await;
}

#[timed("handle", "{id}")]
async fn handle(id: u64) {
    drop(span!("parse"));
    tokio::spawn(sleep(Duration::from_secs(60)).in_span(async_span!("background")));
    let task = tokio::spawn(query(id).in_span(async_span!("task")));
    for _ in 0..40 {
        yield_now().in_span(async_span!("step")).await;
    }
    task.await.unwrap();
}

#[test]
fn the_tree_of_a_slow_request_shows_the_chain_that_decided_it() {
    let service = program(|| {
        runtime(2).block_on(async {
            JoinSet::from_iter((0..30).map(handle)).join_all().await;
            die();
        })
    });
    let folder = Folder::new();
    folder.run(&service, &[]);
    let slowest = text(&folder, &["slowest", "handle", "-n", "1"]);
    assert!(slowest.lines().count() <= 28, "{slowest}");
    has(&slowest, "* handle > task > query: ");
    has(&slowest, "%), waiting");
    assert_eq!(slowest.matches("query: ").count(), 2, "{slowest}");
    assert_eq!(slowest.lines().filter(|it| it.starts_with("  * ")).count(), 4, "{slowest}");

    let found = object(&folder, &["slowest", "handle", "-n", "1"]);
    let id = found["span_id"].as_str().unwrap();
    has(&slowest, &format!("cat --span {id}"));
    assert!(found["busy_ns"].as_u64() < found["duration_ns"].as_u64());
    assert_eq!(found["tree"].as_array().unwrap().len(), 46);
    for typed in [id.to_owned(), format!(" [{id}] "), format!("\"{id}\",")] {
        assert_eq!(folder.json(&["cat", "--span", &typed]).len(), 46);
    }
    let tree = text(&folder, &["cat", "--span", id]);
    let column = |word| {
        tree.lines().find_map(|it| it.find(word)).unwrap() - tree.find("handle: 13").unwrap()
    };
    assert_eq!(
        ["parse", "background (never ended)", "query: 13", "asking for 13"].map(column),
        [2, 2, 4, 6]
    );
    has(&text(&folder, &["cat", "--ids", "--where", "id=13"]), &format!("[{id}]"));
    has(&refusal(&folder, &["cat", "--span", "9-9"]), "there is no span 9-9;");
    has(&refusal(&folder, &["cat", "--span", "handle"]), "an id such as 3-1042");

    let folded = text(&folder, &["export", "--format", "folded", "-o", "-"]);
    let time = |stack: &str| {
        let line = folded.lines().find_map(|it| it.strip_prefix(stack)?.strip_prefix(' '));
        line.map_or(0, |it| it.parse::<u64>().unwrap())
    };
    assert!(time("[async];handle;task;query") >= 2_000_000_000, "{folded}");
    assert!(
        time("[async];handle;parse") > 0
            && time("[async];handle") < time("[async];handle;task;query"),
        "{folded}"
    );

    folder.ringtape(&["report", "-o", "page.html"]).succeeded();
    let page = std::fs::read_to_string(folder.join("page.html")).unwrap();
    assert!(page.contains("lanes waterfall") && page.contains("handle &gt; task &gt; query"));
    assert!(page.contains("open async spans"));
}

#[timed("blocker", "{millis}")]
async fn blocker(millis: u64) {
    thread::sleep(Duration::from_millis(millis));
}

#[test]
fn a_handler_that_blocks_is_told_from_those_that_it_holds_up() {
    let service = program(|| {
        runtime(1).block_on(async {
            let victim = async {
                tokio::spawn(blocker(300));
                sleep(Duration::from_millis(1)).await;
            };
            let start = async { victim.in_span(async_span!("victim")).await };
            tokio::spawn(start).await.unwrap();
            static HAS_BLOCKED: AtomicBool = AtomicBool::new(false);
            let other = async {
                while !HAS_BLOCKED.load(Relaxed) {
                    sleep(Duration::from_millis(20)).await;
                }
            };
            let other = tokio::spawn(other.in_span(async_span!("other")));
            tokio::spawn(async { (blocker(301).await, HAS_BLOCKED.store(true, Relaxed)) });
            other.await.unwrap();
        })
    });
    let folder = Folder::new();
    folder.run(&service, &[]).succeeded();
    has(&text(&folder, &["slowest", "blocker"]), "in one poll: it blocked its thread");
    // Its own child held the first, so that is no other request.
    let victim = object(&folder, &["slowest", "victim"]);
    assert_eq!(
        (&victim["decided_by"]["path"], &victim["held_by"]),
        (&json!(["victim", "blocker"]), &json!([]))
    );
    let other = text(&folder, &["slowest", "other"]);
    has(&other, "by blocker: 301");
    has(&other, "%), waiting");
    let stats = object(&folder, &["stats"]);
    assert_eq!(crate::named(&stats["histograms"], "blocker")["blocking"], 2);
    has(&text(&folder, &["stats"]), "2 held a thread for over 10.0 ms");
}

#[test]
fn a_parent_that_was_overwritten_is_shown_as_such() {
    let service = program(|| {
        ringtape::init().unwrap();
        let inner = async {
            (0..20_000).for_each(|count| info!("chatter {count}"));
            // A large tree leaves out a span that is brief beside its root, unless it has a warning.
            async { warn!("late") }.in_span(async_span!("leaf")).await;
            warn!("after");
        };
        let outer = async { inner.in_span(async_span!("inner")).await };
        Builder::new_current_thread()
            .build()
            .unwrap()
            .block_on(outer.in_span(async_span!("outer")));
    });
    let folder = Folder::new();
    folder.run(&service, &[crate::SMALL_RING]).succeeded();
    let found = object(&folder, &["slowest", "outer"]);
    let tree = found["tree"].as_array().unwrap().iter().filter(|it| it["kind"] == "span");
    let tree = Value::from_iter(
        tree.map(|it| json!([it["name"], it["tree_depth"], it["start_overwritten"]])),
    );
    assert_eq!(tree, json!([["outer", 0, true], ["inner", 1, true], ["leaf", 2, false]]));
    has(&text(&folder, &["slowest", "inner"]), "inner [its start was overwritten]");
    has(&text(&folder, &["slowest", "leaf"]), "], whose start was overwritten");
    let printed =
        folder.ringtape(&["cat", "--span", found["span_id"].as_str().unwrap()]).succeeded();
    has(&printed.stdout, "(ended after ");
    let slowest = text(&folder, &["slowest", "outer"]);
    let event = slowest.lines().find(|it| it.ends_with("after  [warn]")).unwrap();
    assert_eq!(event.split_whitespace().count(), 4, "an event has no polls: {event}");
    has(&printed.stderr, "records of that time are gone on 1 thread");
    assert!(printed.stdout.ends_with("after\n"));
}

#[test]
fn a_panic_names_its_async_spans() {
    let service = program(|| {
        let runtime = runtime(1);
        let outer = async {
            async { panic!("boom") }.instrument(tracing::info_span!("theirs", port = 80)).await
        };
        let outer = outer.in_span(async_span!("ours", "id {}", 7));
        assert!(runtime.block_on(runtime.spawn(outer)).is_err());
    });
    let folder = Folder::new();
    folder.run(&service, &[]).succeeded();
    let records = folder.json(&["cat"]);
    let panic = records.iter().find(|it| it["panic"] == true).unwrap();
    has(panic["message"].as_str().unwrap(), "theirs");
    has(panic["message"].as_str().unwrap(), "ours");
    let spans = records.iter().filter(|it| it["kind"] == "span");
    assert_eq!(
        Value::from_iter(spans.map(|it| it["outcome"].clone())),
        json!(["panicked", "panicked"])
    );
    assert_eq!(records.iter().find(|it| it["name"] == "ours").unwrap()["polls"], 1);
}

#[test]
fn an_event_takes_nothing_from_the_span_that_ended_before_it() {
    #[timed("query", err)]
    async fn query() -> Result<(), std::fmt::Error> {
        Err(std::fmt::Error)
    }
    let service = program(|| {
        let request = async { info!("answered {}", query().await.is_ok()) };
        runtime(1).block_on(async { request.in_span(async_span!("request")).await })
    });
    let folder = Folder::new();
    folder.run(&service, &[]).succeeded();
    let shown = text(&folder, &["slowest", "request"]);
    let row = shown.lines().find(|line| line.contains("answered")).unwrap();
    assert_eq!(Vec::from_iter(row.split_whitespace().skip(2)), ["answered", "false"]);
}

#[test]
fn a_request_that_blocked_was_not_held_by_what_ran_beside_it() {
    let service = program(|| {
        ringtape::init().unwrap();
        let request = async {
            let _stall = span!("stall");
            thread::sleep(Duration::from_millis(200));
        };
        // One poll on each of two threads, the second of which is busy for as long as the first.
        let mut request = Box::pin(
            async move {
                request.await;
                yield_now().await;
            }
            .in_span(async_span!("request")),
        );
        let mut poll = move || {
            _ = request
                .as_mut()
                .poll(&mut std::task::Context::from_waker(std::task::Waker::noop()));
        };
        let (send, receive) = std::sync::mpsc::channel();
        thread::scope(|scope| {
            scope.spawn(move || {
                poll();
                send.send(poll).unwrap();
            });
            let other = span!("other work");
            let mut poll = receive.recv().unwrap();
            drop(other);
            poll();
        });
    });
    let folder = Folder::new();
    folder.run(&service, &[]).succeeded();
    let request = object(&folder, &["slowest", "request"]);
    assert_eq!(request["decided_by"]["conduct"], "blocking");
    assert_eq!(request["held_by"], json!([]));
}

#[test]
fn a_redacted_snapshot_keeps_the_totals_of_a_labelled_span_together() {
    let service = program(|| {
        runtime(1).block_on(async {
            for (route, shard) in [("users", 1), ("users", 2), ("orders", 1)] {
                async {}
                    .in_span(async_span!("request", labels: (route = route, shard = shard)))
                    .await;
            }
        })
    });
    let folder = Folder::new();
    folder.run(&service, &[]).succeeded();
    folder.ringtape(&["snapshot", "--redact", "-o", "a.rtar"]).succeeded();
    let all = &object(&folder, &["stats", "a.rtar"])["histograms"];
    assert_eq!(all.as_array().unwrap().len(), 3, "{all}");
    let groups = &object(&folder, &["hist", "request", "--by", "route", "a.rtar"])["groups"];
    assert_eq!(groups.as_array().unwrap().len(), 2, "{groups}");
    assert!(!format!("{all}{groups}").contains("users"));
}
