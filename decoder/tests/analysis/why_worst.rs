//! `why` and `slowest` on a run whose worst spans are long overwritten, but for their stories.

use crate::{SMALL_RING, has, object, support::*, text};
use ringtape::{InSpan, async_span, info, span};
use serde_json::{Value, json};
use std::{
    pin::pin,
    task::{Context, Waker},
    thread,
    time::Duration,
};

const ORDERS: u32 = 12_000;

/// Twenty early orders stall. With a `cause`, those are for one symbol and stall in `reload`. Without,
/// they stall where the others spend their time, and have nothing in common but being early.
fn orders(has_cause: bool) {
    ringtape::init().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut order = |id: u32, is_async: bool| {
        let (is_slow, round) = (id < 2000 && id % 100 == 50, id / 4000);
        let usual = ["ACME", "BOLT", "CRUX", "DYNE"][random.usize(..4)];
        let symbol = if is_slow && has_cause { "CRUX" } else { usual };
        let work = || {
            drop(span!("parse", "{id}"));
            let _reload = (is_slow && has_cause).then(|| span!("reload"));
            thread::sleep(Duration::from_millis(if is_slow { 40 } else { 0 }));
        };
        if is_async {
            let request = async { work() }.in_span(async_span!("request", "{id} {symbol}"));
            assert!(pin!(request).poll(&mut Context::from_waker(Waker::noop())).is_ready());
        } else {
            let _span = span!("match", "{id} {symbol} {round}");
            work();
        }
    };
    for is_async in [false, true] {
        (0..2000).for_each(|id| order(id, is_async));
    }
    (2000..ORDERS).for_each(|id| [false, true].into_iter().for_each(|it| order(id, it)));
    die();
}

fn values(found: &Value) -> Vec<String> {
    let all = found["fields"].as_array().unwrap().iter();
    all.map(|it| format!("{}={}", it["field"].as_str().unwrap(), it["value"])).collect()
}

#[test]
fn the_worst_of_the_whole_run_are_set_against_the_ordinary_spans_that_are_left() {
    let engine = program(|| orders(true));
    let folder = Folder::new();
    folder.run(&engine, &[SMALL_RING]);
    for name in ["match", "request"] {
        let found = object(&folder, &["why", name]);
        assert_eq!([&found["tail_of"], &found["window"]["tail_of"]], ["run", "window"]);
        assert!(
            found["spans"].as_u64() < Some(500) && found["tail"].as_u64() >= Some(16),
            "{found}"
        );
        assert_eq!(found["children"][0]["path"], json!(["reload"]), "{found}");
        assert_eq!(values(&found), [r#"symbol="CRUX""#], "{found}");
        let command = Vec::from_iter(found["example"].as_str().unwrap().split(' ').skip(1));
        let shown = text(&folder, &command);
        assert!(shown.contains("reload") && !shown.contains("gone"), "{shown}");

        let of_window = object(&folder, &["why", name, "--above", "p90"]);
        assert_eq!(of_window["tail_of"], "window");
        assert!(of_window["missed_max_ns"].as_u64() >= Some(40_000_000), "{of_window}");
        assert_eq!(of_window["spans"], found["spans"]);
    }
    let shown = text(&folder, &["why", "match"]);
    has(&shown, "the whole run's 18 worst (above ");
    has(&shown, "have symbol=CRUX, against ");
}

#[test]
fn outliers_that_are_only_early_have_no_value_in_common() {
    let engine = program(|| orders(false));
    let folder = Folder::new();
    folder.run(&engine, &[SMALL_RING]);
    for name in ["match", "request"] {
        let found = object(&folder, &["why", name]);
        assert_eq!((&found["tail_of"], values(&found)), (&json!("run"), vec![]), "{found}");
    }
}

#[test]
fn threads_that_had_long_ended_or_not_begun_are_left_out() {
    let engine = program(|| {
        ringtape::init().unwrap();
        let on_thread = |name: &str| {
            thread::Builder::new()
                .name(name.into())
                .spawn(|| info!("hello"))
                .unwrap()
                .join()
                .unwrap()
        };
        on_thread("long ended");
        thread::sleep(Duration::from_secs(1));
        let slow = span!("slow");
        on_thread("meanwhile");
        drop(slow);
        thread::sleep(Duration::from_millis(50));
        on_thread("later");
    });
    let folder = Folder::new();
    folder.run(&engine, &[]).succeeded();
    let slow = object(&folder, &["slowest", "slow"]);
    let others = slow["threads"].as_array().unwrap()[1..].iter().map(|it| &it["thread"]);
    assert_eq!(Vec::from_iter(others), ["meanwhile"]);
}

#[test]
fn a_story_that_was_thinned_says_so_and_its_missing_time_is_no_ones() {
    let engine = program(|| {
        ringtape::init().unwrap();
        for _ in 0..4 {
            let _batch = span!("batch");
            (0..3000).for_each(|_| drop(span!("item")));
            thread::sleep(Duration::from_millis(100));
        }
        (0..5000).for_each(|_| drop(span!("batch")));
    });
    let folder = Folder::new();
    folder.run(&engine, &[SMALL_RING, ("RINGTAPE_TRIGGER", "batch>1h")]).succeeded();
    assert_eq!(object(&folder, &["slowest", "batch", "-n", "1"])["thinned"], true);
    let output = folder.ringtape(&["slowest", "batch"]).succeeded();
    has(&output.stdout, "too large to keep whole");
    has(&output.stderr, "a run with RINGTAPE_ARCHIVE keeps everything");
    let found = object(&folder, &["why", "batch"]);
    let place = found["children"].get(0).unwrap_or(&found["largest_part"]);
    assert_eq!(place["path"], json!(["[records not kept]"]), "{found}");
}
