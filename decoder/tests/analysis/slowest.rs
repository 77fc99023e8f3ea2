use crate::{support::*, *};
use ringtape::{async_span, context, info, span, timer};
use serde_json::json;
use std::{
    sync::Barrier,
    time::{Duration, Instant, UNIX_EPOCH},
};
use tracing_subscriber::layer::SubscriberExt;

/// Runs `quick` spans, then sleeps in `slow` for longer than any of them can have taken.
fn outlast(quick: impl FnOnce(), slow: impl FnOnce(Duration)) {
    let start = Instant::now();
    quick();
    slow(start.elapsed() + Duration::from_millis(2));
}

fn flood() {
    (0..20_000).for_each(|index| info!("noise {index}"));
}

fn messages(records: &Value) -> Vec<&str> {
    records.as_array().unwrap().iter().map(|it| it["message"].as_str().unwrap()).collect()
}

#[test]
fn the_worst_span_comes_with_its_children_and_every_thread() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        let turn = Barrier::new(2);
        thread::scope(|scope| {
            let holder = thread::Builder::new().name("holder".into());
            let hold = || {
                let _span = span!("hold lock", "since before");
                turn.wait();
                turn.wait();
            };
            holder.spawn_scoped(scope, hold).unwrap();
            turn.wait();
            on_thread("idle", || info!("too early"));
            let quick = || (0..30).for_each(|id| drop(span!("match", "order {id}")));
            outlast(quick, |time| {
                let _outer = context!("batch 4");
                let _span = span!("match", "order {id}", id = 77);
                for _ in 0..2 {
                    let _child = span!("compact");
                    let _grandchild = span!("sort");
                    thread::sleep(time);
                }
                on_thread("feed", || (0..100).for_each(|index| info!("tick {index}")));
            });
            info!("too late");
            turn.wait();
        });
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let spans = folder.json(&["slowest", "match", "--events", "4"]);
    assert_eq!(spans.len(), 5);
    let worst = &spans[0];
    assert_eq!([&worst["message"], &worst["history"]], ["order 77", "whole"]);
    assert_eq!(worst["fields"], json!({ "id": 77 }));
    assert_eq!(worst["duration_ns"], object(&folder, &["hist", "match"])["max"]);
    assert_eq!(worst["children"].as_array().unwrap().len(), 1);
    let compact = named(&object(&folder, &["stats"])["histograms"], "compact").clone();
    assert_eq!(
        [&worst["children"][0]["count"], &worst["children"][0]["total_ns"]],
        [&compact["count"], &compact["sum"]]
    );

    let own = &worst["threads"][0];
    assert_eq!(messages(&own["inside"]), ["batch 4"]);
    assert_eq!(
        Vec::from_iter(own["events"].as_array().unwrap().iter().map(|it| &it["name"])),
        ["compact", "sort"].repeat(2)
    );
    let thread = |name| find(&worst["threads"], "thread", name);
    assert_eq!(messages(&thread("feed")["events"]), ["tick 0", "tick 1", "tick 98", "tick 99"]);
    assert_eq!(thread("feed")["omitted"], 96);
    assert_eq!(messages(&thread("holder")["inside"]), ["since before"]);
    assert!(thread("holder")["inside"][0]["duration_ns"].as_u64() > worst["duration_ns"].as_u64());
    assert_eq!(
        [&thread("idle")["history"], &thread("idle")["events"]],
        [&json!("whole"), &json!([])]
    );

    let shown = text(&folder, &["slowest", "match", "-n", "1", "--events", "20"]);
    for words in ["match: order 77", "compact 2", "in hold lock: since before [", "… 80 more"] {
        has(&shown, words);
    }
    assert!(!shown.contains("too late"), "{shown}");

    // More than the totals keep.
    let all = rows(&folder, &["slowest", "match", "-n", "100"]);
    let mut exact = Vec::from_iter(
        folder
            .json(&["cat", "--grep", "^match"])
            .iter()
            .map(|it| it["duration_ns"].as_u64().unwrap()),
    );
    exact.sort_by(|a, b| b.cmp(a));
    assert_eq!(
        Vec::from_iter(all.iter().map(|row| row["duration_ns"].parse::<u64>().unwrap())),
        exact
    );
    assert!(all.iter().all(|row| row["rank_certain"] == "true"));
}

/// One slow span whose surroundings are then overwritten, unless a trigger saves them first.
fn record_and_overwrite(meanwhile: fn()) {
    ringtape::init().unwrap();
    on_thread("quiet", || info!("hello"));
    let turn = Barrier::new(2);
    thread::scope(|scope| {
        let chat = || {
            turn.wait();
            info!("meanwhile");
            turn.wait();
            turn.wait();
            flood();
        };
        thread::Builder::new().name("chatty".into()).spawn_scoped(scope, chat).unwrap();
        let quick = || (0..30).for_each(|id| drop(span!("match", "order {id}")));
        outlast(quick, |time| {
            let _span = span!("match", "order {id}", id = 77);
            turn.wait();
            turn.wait();
            info!("the cause");
            thread::sleep(time + Duration::from_millis(300));
        });
        meanwhile();
        turn.wait();
        flood();
    });
    (100..120).for_each(|id| drop(span!("match", "order {id}")));
    die();
}

#[test]
fn a_span_whose_records_are_gone_keeps_its_start() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        ringtape::warm_thread();
        let now = || UNIX_EPOCH.elapsed().unwrap().as_nanos();
        // The end of a name's first span has most to do before it is kept.
        let (before, span, inside) = (now(), span!("match"), now());
        drop(span);
        say(before);
        say(inside);
        flood();
        die();
    });
    let folder = Folder::new();
    let output = folder.run(&recorder, &[SMALL_RING, NO_STORIES]);
    let [before, inside] = [0, 1].map(|at| output.said()[at].parse::<u64>().unwrap());
    let span = &folder.json(&["slowest", "match"])[0];
    assert_eq!(span["history"], "gone");
    let start = span["time_ns"].as_str().unwrap().parse::<u64>().unwrap();
    assert!((before - 100_000..inside + 100_000).contains(&start), "{before} {start} {inside}");
}

#[test]
fn an_overwritten_thread_is_never_shown_as_idle() {
    let recorder = program(|| record_and_overwrite(|| {}));
    let folder = Folder::new();
    folder.run(&recorder, &[SMALL_RING, NO_STORIES]);
    let spans = folder.json(&["slowest", "match", "-n", "50"]);
    let worst = spans.iter().find(|it| it["message"] == "order 77").unwrap();
    assert_eq!(worst["history"], "gone");
    assert_eq!(find(&worst["threads"], "thread", "chatty")["history"], "gone");
    assert_eq!(find(&worst["threads"], "thread", "quiet")["history"], "whole");
    assert!(spans[..8].iter().all(|it| it["rank_certain"] == true));
    assert_eq!(spans[spans.len() - 1]["rank_certain"], false);

    let output = folder.ringtape(&["slowest", "match"]).succeeded();
    let mut ended = output.stdout.lines().filter(|it| it.contains("ended shortly before"));
    assert!(ended.any(|it| it.contains("quiet")), "{}", output.stdout);
    has(&output.stdout, "history gone: ");
    has(&output.stderr, "RINGTAPE_TRIGGER='match>");
    let left = folder.json(&["slowest", "match", "--from-events"]);
    assert!(left.len() == 5 && left.iter().all(|it| it["fields"]["id"].as_u64() >= Some(100)));
}

#[test]
fn trigger_files_bring_the_surroundings_back() {
    let recorder = program(|| {
        record_and_overwrite(|| {
            say("slow");
            pause();
        })
    });
    let folder = Folder::new();
    let saved = folder.join("saved");
    let settings = [
        SMALL_RING,
        NO_STORIES,
        ("RINGTAPE_TRIGGER", "match>250ms"),
        ("RINGTAPE_TRIGGER_DIR", saved.to_str().unwrap()),
    ];
    let mut running = folder.start(&recorder, &settings);
    running.hear();
    eventually(|| folder.ringtape(&["cat", "saved"]).stdout.contains("the cause"));
    running.go_on();
    running.wait();
    assert!(folder.messages().contains(&"the cause".to_owned()));
    let spans = folder.json(&["slowest", "match"]);
    let worst = spans.iter().find(|it| it["message"] == "order 77").unwrap();
    assert_eq!(messages(&worst["threads"][0]["events"]), ["the cause"]);
    assert_eq!(messages(&find(&worst["threads"], "thread", "chatty")["events"]), ["meanwhile"]);
}

#[test]
fn timers_filtered_spans_and_async_spans_are_listed() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        drop(timer!("timed"));
        drop(span!(level: ringtape::Level::Trace, "filtered", "unseen"));
        let span = async_span!("request", "number {}", 9);
        info!("waiting");
        on_thread("finisher", move || drop(span));
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    for name in ["timed", "filtered"] {
        assert_eq!(object(&folder, &["slowest", name])["message"], "");
    }
    let request = object(&folder, &["slowest", "request"]);
    assert_eq!([&request["message"], &request["thread"]], ["number 9", "finisher"]);
    assert_eq!(messages(&request["threads"][0]["events"]), ["waiting"]);
}

fn descend(call: u32, depth: u32) {
    let _span = span!("descend", "call {call} depth {depth}");
    match depth {
        0..12 => descend(call, depth + 1),
        _ => thread::sleep(Duration::from_millis(if call == 2 { 20 } else { 0 })),
    }
}

#[test]
fn a_recursion_is_listed_once_by_its_outermost_call() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        (0..7).for_each(|call| descend(call, 0));
        // Calls inside one that never ends are the outermost that have a duration.
        std::mem::forget(span!("descend", "hung"));
        descend(7, 1);
        if std::env::var("FLOOD").is_ok() {
            flood();
        }
    });
    let (folder, wrapped) = (Folder::new(), Folder::new());
    folder.run(&recorder, &[]).succeeded();
    let mut expected = Vec::from_iter((0..7).map(|call| format!("call {call} depth 0")));
    expected.push("call 7 depth 1".to_owned());
    for options in [&[][..], &["--from-events"]] {
        let spans =
            Value::from(folder.json(&[&["slowest", "descend", "-n", "20"], options].concat()));
        let mut found = messages(&spans);
        found.sort_unstable();
        assert_eq!(found, expected);
        assert_eq!(
            folder.json(&[&["slowest", "descend"], options].concat()),
            spans.as_array().unwrap()[..5]
        );
    }

    wrapped.run(&recorder, &[SMALL_RING, ("FLOOD", "1")]).succeeded();
    let spans = Value::from(wrapped.json(&["slowest", "descend"]));
    assert!(messages(&spans).iter().all(|it| expected.iter().any(|known| known == it)), "{spans}");
    assert!(!messages(&spans).is_empty());
}

#[test]
fn the_slow_part_shows_among_thousands_of_children() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        let _request = span!("request");
        let step = |number: u32, time: Duration| {
            let _step = span!("step", "number {number}");
            let _context = context!("not a level");
            let _read = span!("read");
            let _disk = span!("disk", "block {}", number * 2);
            info!("waiting for {number}");
            thread::sleep(time);
        };
        let quick = |from: u32| (from..from + 500).for_each(|it| step(it, Duration::ZERO));
        outlast(|| quick(0), |time| step(500, time + Duration::from_millis(300)));
        quick(501);
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let span = object(&folder, &["slowest", "request"]);
    let disk = &span["children"][0]["children"][0]["children"][0];
    let totals = object(&folder, &["stats"]);
    let all = named(&totals["histograms"], "disk");
    assert_eq!(
        [&disk["count"], &disk["total_ns"], &disk["max_ns"]],
        [&all["count"], &all["sum"], &all["max"]]
    );
    assert_eq!(disk["longest"]["message"], "block 1000");
    let longest = messages(&span["longest_children"]);
    assert_eq!((longest[0], longest.len()), ("number 500", 5));
    let silence = &span["longest_silence"];
    assert_eq!(silence["after"]["message"], "waiting for 500");
    assert!(silence["duration_ns"].as_u64().unwrap() >= 300_000_000, "{silence}");

    let shown = text(&folder, &["slowest", "request"]);
    for words in ["disk 1,001", "block 1000", "at step: number 500", "after waiting for 500"] {
        has(&shown, words);
    }
    has(&text(&folder, &["report", "-o", "-"]), "after waiting for 500");
}

#[test]
fn each_of_thousands_of_threads_is_accounted_for() {
    const THREADS: usize = 5000;
    let recorder = program(|| {
        ringtape::init().unwrap();
        let _all = span!("all");
        (0..THREADS).for_each(|number| on_thread("worker", || info!("worker {number}")));
    });
    let folder = Folder::new();
    folder
        .run(&recorder, &[("RINGTAPE_ARCHIVE", "run.rtar"), ("RINGTAPE_WHEN_FULL", "wait")])
        .succeeded();
    let span = object(&folder, &["slowest", "all", "run.rtar"]);
    let workers = span["threads"].as_array().unwrap()[1..].iter();
    let seen = Vec::from_iter(workers.flat_map(|it| messages(&it["events"])));
    assert_eq!(seen, Vec::from_iter((0..THREADS).map(|number| format!("worker {number}"))));
    has(&text(&folder, &["report", "-o", "-", "run.rtar"]), "5,000 events meanwhile");
}

#[test]
fn a_name_from_several_functions_is_pointed_out() {
    mod http {
        #[tracing::instrument]
        pub fn serve() {}
    }
    mod grpc {
        #[tracing::instrument]
        pub fn serve() {}
    }
    fn parse_header() {
        drop(span!("parse"));
    }
    fn parse_body() {
        drop((span!("parse"), span!("alone"), span!("alone", "again")));
    }
    let recorder = program(|| {
        ringtape::init().unwrap();
        let subscriber = tracing_subscriber::registry().with(ringtape::bridge::tracing_layer());
        tracing::subscriber::set_global_default(subscriber).unwrap();
        [http::serve, grpc::serve, parse_header, parse_body].iter().for_each(|call| call());
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let said = |arguments: &[&str]| folder.ringtape(arguments).succeeded().stderr;
    for command in [&["hist", "serve"][..], &["slowest", "serve"], &["stats"], &["diff", ".", "."]]
    {
        for words in ["`serve` adds up spans from 2 places", "::http at ", "::grpc at "] {
            has(&said(command), words);
        }
    }
    has(&said(&["hist", "parse"]), "::parse_body, ");
    assert!(!said(&["hist", "alone"]).contains("adds up") && !said(&["stats"]).contains("alone"));
    has(&text(&folder, &["report", "-o", "-"]), "`serve` adds up spans");
}

#[test]
fn many_busy_threads_fit_one_screen_unless_more_is_asked_for() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        for round in 0..5 {
            let _span = span!("round", "{round}");
            for number in 0..16 {
                on_thread(&format!("t{number}"), || match number {
                    9 => ringtape::warn!("the odd one"),
                    _ => (0..30).for_each(|index| info!("tick {index}")),
                });
            }
        }
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let shown = text(&folder, &["slowest", "round"]);
    assert!(shown.lines().count() <= 40, "{shown}");
    for words in ["the odd one", "tick 0", "… 26 more", "tick 29", "more threads with", "`-n 5`"]
    {
        has(&shown, words);
    }
    let each = text(&folder, &["slowest", "round", "-n", "5"]);
    assert!(each.contains("#5 ") && each.lines().count() <= 5 * 40, "{each}");
    let whole = text(&folder, &["slowest", "round", "--events", "20"]);
    assert_eq!(whole.matches("… 10 more").count(), 5 * 15);
}
