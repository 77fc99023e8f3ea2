//! `why` and `slowest` on a run whose worst spans are long overwritten, but for their stories.

use crate::{SMALL_RING, has, object, support::*, text};
use ringtape::{InSpan, async_span, info, span};
use serde_json::{Value, json};
use std::{
    pin::pin,
    task::{Context, Poll, Waker},
    thread,
    time::Duration,
};
use tokio::task::yield_now;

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
    let engine = undisturbed_program(|| orders(true));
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
    has(&shown, "match: the whole run's 18 worst take ");
    has(&shown, "have symbol=CRUX, against ");
}

#[test]
fn outliers_that_are_only_early_have_no_value_in_common() {
    let engine = undisturbed_program(|| orders(false));
    let folder = Folder::new();
    folder.run(&engine, &[SMALL_RING]);
    for name in ["match", "request"] {
        let found = object(&folder, &["why", name]);
        assert_eq!((&found["tail_of"], values(&found)), (&json!("run"), vec![]), "{found}");
    }
}

/// Early on, `stalls` spans take 400 ms in a child and a dozen take 5 ms. Only if `goes_on` are
/// ordinary spans left at the end.
fn puts(stalls: u32, goes_on: bool) {
    ringtape::init().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for id in 0..6000 {
        let is_slow = id % 50 == 7 && id / 50 < stalls;
        let table = if is_slow { 3 } else { random.u8(..8) };
        let _put = span!("put", "{id} {table}");
        for disk in 0..2 {
            let _write = span!("write", "{disk}");
            (is_slow && disk == 1).then(|| thread::sleep(Duration::from_millis(400)));
        }
        (id % 50 == 30 && id < 600).then(|| thread::sleep(Duration::from_millis(5)));
    }
    (0..10_000).filter(|_| !goes_on).for_each(|at| info!("other work {at}"));
    die();
}

fn why_put(program: &Program) -> String {
    let folder = Folder::new();
    folder.run(program, &[SMALL_RING]);
    text(&folder, &["why", "put"])
}

#[test]
fn a_single_outlier_is_explained_alone() {
    let shown = why_put(&undisturbed_program(|| puts(1, true)));
    assert!(shown.starts_with("put: the whole run's worst takes "), "{shown}");
    has(&shown, "% of that is in write (");
    has(&shown, "takes in the next worst too");
    has(&shown, "it has id=7, table=3, and is slow in write with disk=1");
    has(&shown, ": ringtape slowest put -n 1");
    assert!(!shown.contains("--since") && !shown.contains("RINGTAPE_CAUSES"), "{shown}");
    assert!(shown.lines().count() < 10, "{shown}");
}

#[test]
fn what_a_few_outliers_share_is_said_as_unsure() {
    let shown = why_put(&undisturbed_program(|| puts(3, true)));
    has(&shown, "the whole run's 3 worst take ");
    has(&shown, "all 3 have table=3, against ");
    has(&shown, "of the rest; too few to be sure");
}

#[test]
fn outliers_are_explained_when_no_ordinary_span_is_left() {
    let shown = why_put(&undisturbed_program(|| puts(3, false)));
    has(&shown, "the whole run's 3 worst take ");
    has(&shown, "% of that is in write (");
    has(&shown, "table=3");
    has(&shown, "no ordinary span is left");
    assert!(!shown.contains("6,000 of the") && !shown.contains("none has ended"), "{shown}");
}

#[test]
fn a_few_timeouts_are_not_diluted_by_the_slowest_percent_and_their_child_was_cancelled() {
    let service = undisturbed_program(|| {
        ringtape::init().unwrap();
        for id in 0..2000 {
            let (_call, is_slow) = (span!("call"), id % 500 == 70);
            let upstream = std::future::poll_fn(|_| match is_slow {
                true => Poll::Pending,
                false => Poll::Ready(()),
            });
            let mut upstream = pin!(upstream.in_span(async_span!("upstream")));
            if upstream.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
                thread::sleep(Duration::from_millis(400));
            }
        }
    });
    let folder = Folder::new();
    folder.run(&service, &[]).succeeded();
    let shown = text(&folder, &["why", "call"]);
    has(&shown, "call: the whole run's 4 worst take ");
    has(&shown, "have outcome=cancelled in upstream, against 0% of the rest");
}

#[test]
fn a_request_that_outlasts_the_ring_has_its_time_in_children_whose_starts_are_gone() {
    let service = undisturbed_program(|| {
        ringtape::init().unwrap();
        let context = &mut Context::from_waker(Waker::noop());
        let request = || {
            let db = async { yield_now().in_span(async_span!("query")).await };
            async { db.in_span(async_span!("db")).await }.in_span(async_span!("request"))
        };
        let quick = |context: &mut Context<'_>| {
            for _ in 0..1000 {
                let mut request = pin!(request());
                while request.as_mut().poll(context).is_pending() {}
            }
        };
        let mut slow = pin!(request());
        assert!(slow.as_mut().poll(context).is_pending());
        quick(context);
        thread::sleep(Duration::from_millis(400));
        assert!(slow.as_mut().poll(context).is_ready());
        quick(context);
        die();
    });
    let folder = Folder::new();
    folder.run(&service, &[SMALL_RING]);
    let found = object(&folder, &["why", "request"]);
    assert_eq!([&found["tail"], &found["missed_max_ns"]], [&json!(1), &Value::Null], "{found}");
    assert_eq!(found["parts"][0]["path"], json!(["db", "query"]), "{found}");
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
    assert_eq!(found["parts"][0]["path"], json!(["[records not kept]"]), "{found}");
}
