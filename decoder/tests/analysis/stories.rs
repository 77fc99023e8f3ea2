//! Rare slow spans early in a long run that is killed, read with no setting.

use crate::{object, support::*};
use fastrand::Rng;
use ringtape::{InSpan, async_span, info, span};
use serde_json::{Value, json};
use std::{sync::mpsc, thread, time::Duration};

const SYMBOLS: [&str; 4] = ["ACME", "BOLT", "CRUX", "DYNE"];
const STALL: Duration = Duration::from_millis(30);

/// Goes round a ring of the usual size a hundred times.
fn flood() {
    let text = "x".repeat(4000);
    (0..38_000).for_each(|_| info!("{text}"));
}

/// Has the compactor record an event, and waits for that.
type Compact = mpsc::Sender<mpsc::Sender<()>>;

fn stall(id: u32, compactor: &Compact) {
    info!("cold page for {id}");
    let (done, wait) = mpsc::channel();
    compactor.send(done).unwrap();
    wait.recv().unwrap();
    thread::sleep(STALL);
}

/// Every twentieth of the first orders stalls, in a plain span and in an async one's spawned task.
/// With `has_pattern`, those are all for one symbol.
fn serve(has_pattern: bool) {
    ringtape::init().unwrap();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).build().unwrap();
    let (compactor, asked): (Compact, _) = mpsc::channel();
    let compact = move || {
        asked.iter().for_each(|done| _ = (info!("compacting"), done.send(())));
        flood();
    };
    let compacting = thread::Builder::new().name("compactor".into()).spawn(compact).unwrap();
    let mut random = Rng::with_seed(1);
    let mut order = |id: u32, stalls_for: Option<Compact>| {
        let is_planted = stalls_for.is_some() && has_pattern;
        let symbol = if is_planted { "CRUX" } else { SYMBOLS[random.usize(..4)] };
        {
            let _match = span!("match", "{id} {symbol}");
            drop(span!("parse"));
            let _load = span!("load");
            stalls_for.iter().for_each(|it| stall(id, it));
        }
        let fetch = async move { stalls_for.iter().for_each(|it| stall(id, it)) };
        let request = async { tokio::spawn(fetch.in_span(async_span!("fetch"))).await.unwrap() };
        runtime.block_on(request.in_span(async_span!("request", "{id} {symbol}")));
    };
    (0..360).for_each(|id| order(id, (id % 20 == 7).then(|| compactor.clone())));
    drop(compactor);
    runtime.block_on(async { tokio::spawn(async { flood() }).await }).unwrap();
    flood();
    compacting.join().unwrap();
    (360..760).for_each(|id| order(id, None));
    die();
}

fn killed(service: &Program) -> Folder {
    let folder = Folder::new();
    folder.run(service, &[]);
    let info = object(&folder, &["info"]);
    assert_eq!(info["ended"], "killed");
    assert!(
        info["threads"].as_array().unwrap().iter().all(|it| it["lost"].as_u64() > Some(37_000))
    );
    folder
}

fn values(found: &Value) -> Vec<String> {
    let all = found["fields"].as_array().unwrap().iter();
    all.map(|it| format!("{}={}", it["field"].as_str().unwrap(), it["value"])).collect()
}

#[test]
fn early_outliers_keep_their_story_through_a_hundred_laps_and_a_kill() {
    let folder = killed(&undisturbed_program(|| serve(true)));
    for (name, child) in [("match", "load"), ("request", "fetch")] {
        let spans = folder.json(&["slowest", name, "-n", "16"]);
        let is_planted =
            |it: &&Value| it["fields"]["id"].as_u64().is_some_and(|id| id < 360 && id % 20 == 7);
        // Without a real-time priority, a few that lost their core rank among them.
        assert!(spans.iter().filter(is_planted).count() >= 12);
        for span in spans.iter().filter(is_planted) {
            let told = span.to_string();
            assert!(told.contains(&format!("cold page for {}", span["fields"]["id"])), "{told}");
            assert!(told.contains(&format!("\"{child}\"")), "{told}");
            assert!(span["rank"].as_u64() > Some(4) || told.contains("compacting"), "{told}");
        }
        let shown = folder.ringtape(&["slowest", name, "-n", "4"]).succeeded();
        assert!(!shown.stdout.contains("gone"), "{}", shown.stdout);

        // A span that the machine has stalled far longer is explained alone, unless told otherwise.
        let has_stray = spans[0]["duration_ns"].as_u64() > Some(2 * STALL.as_nanos() as u64);
        let above = if has_stray { format!("{:?}", STALL / 2) } else { "missed".into() };
        let found = object(&folder, &["why", name, "--above", &above]);
        assert_eq!(found["children"][0]["path"], json!([child]), "{found}");
        assert_eq!(values(&found), [r#"symbol="CRUX""#], "{found}");
    }
}

#[test]
fn outliers_without_a_pattern_are_given_none() {
    let folder = killed(&undisturbed_program(|| serve(false)));
    for name in ["match", "request"] {
        assert_eq!(values(&object(&folder, &["why", name])), [""; 0]);
    }
}
