//! Spans, timers, and totals as the program itself reads them.

use crate::{column, support::*};
use ringtape::{
    async_span, span, timed,
    totals::{Counter, Gauge, Histogram, Unit},
};
use std::{
    pin::pin,
    task::{Context, Poll, Waker},
    thread,
    time::Duration,
};

struct Book;

impl Book {
    #[timed]
    fn insert(&self) -> Result<u8, ()> {
        Err(())?
    }
}

#[timed("fetch", "key {key}")]
async fn fetch(key: u64) -> u64 {
    let mut is_ready = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut is_ready, true) { Poll::Ready(key) } else { Poll::Pending }
    })
    .await
}

#[test]
fn timed_functions_and_async_spans_end_where_they_end() {
    let writer = program(|| {
        ringtape::init().unwrap();
        Book.insert().unwrap_err();
        let mut future = pin!(fetch(7));
        let mut poll = || future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        assert!(poll().is_pending());
        thread::sleep(Duration::from_millis(5));
        assert_eq!(thread::scope(|scope| scope.spawn(poll).join().unwrap()), Poll::Ready(7));
        std::mem::forget(async_span!("forgotten"));
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let spans = folder.json(&["cat"]);
    assert_eq!(column(&spans, "name"), ["recording::spans::Book::insert", "fetch", "forgotten"]);
    assert_eq!(spans[1]["fields"]["key"], 7);
    assert!(
        spans[1]["duration_ns"].as_u64().unwrap() > 4_900_000 && spans[2]["duration_ns"].is_null()
    );
}

#[test]
fn guards_may_be_dropped_in_any_order_or_forgotten() {
    let writer = program(|| {
        ringtape::init().unwrap();
        let mut guards: Vec<_> = (0..100).map(|depth| span!("deep", "{depth}")).collect();
        fastrand::Rng::with_seed(5).shuffle(&mut guards);
        drop(guards);
        std::mem::forget(span!("forgotten"));
        drop(span!("last"));
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let spans = folder.json(&["cat"]);
    let open: Vec<_> = spans.iter().filter(|span| span["duration_ns"].is_null()).cloned().collect();
    assert_eq!((spans.len(), column(&open, "name")), (102, vec!["forgotten".to_owned()]));
}

#[test]
fn spans_open_at_death_outlive_their_beginnings() {
    let writer = program(|| {
        ringtape::Config::new().ring_size(32 << 10).init().unwrap();
        let (_outer, _inner) =
            (span!("session", "user {}", "ada"), span!("query", "number {}", 12));
        (0..20_000).for_each(|i| drop(span!("row", "{i}")));
        die();
    });
    let folder = Folder::new();
    folder.run(&writer, &[]);
    let info = folder.ringtape(&["info"]).succeeded().stdout;
    assert!(info.contains("session: user ada") && info.contains("query: number 12"), "{info}");
}

#[test]
fn a_program_reads_its_own_totals_whatever_the_filter() {
    let writer = program(|| {
        let early = Counter::new("orders");
        ringtape::Config::new().filter("off").init().unwrap();
        let labelled = Counter::with_labels("orders", &[("b", "2"), ("a", "1")], Unit::Plain);
        for part in 0..100u64 {
            let work = || {
                (1..=100)
                    .for_each(|value| ringtape::histogram!("value", 1000 * (part * 100 + value)));
                ringtape::count!("orders", 2);
                early.add(1);
                labelled.add(5u8);
                let _guards = (span!("filtered"), ringtape::timer!("filtered"));
            };
            thread::scope(|scope| scope.spawn(work).join().unwrap());
        }
        ringtape::gauge!("level", -3);
        ringtape::histogram!("extreme", u64::MAX);
        ringtape::histogram!("extreme", u64::MAX);

        assert_eq!(Counter::new("orders").total(), 300);
        assert_eq!(
            Counter::with_labels("orders", &[("a", "1"), ("b", "2")], Unit::Plain).total(),
            500
        );
        assert_eq!((Gauge::new("level").last(), Gauge::new("unset").last()), (Some(-3.0), None));
        assert_eq!(Histogram::new("filtered").read().count(), 200);
        assert_eq!(Histogram::new("extreme").read().sum(), 2 * u128::from(u64::MAX));
        let values = Histogram::new("value").read();
        assert_eq!(
            (values.count(), values.min(), values.max()),
            (10_000, Some(1000), Some(10_000_000))
        );
        for percent in [1.0, 50.0, 99.0, 99.9, 100.0] {
            assert!(
                (values.percentile(percent).unwrap() as f64 / (percent * 1e5) - 1.0).abs() < 0.01
            );
        }
    });
    Folder::new().run(&writer, &[]).succeeded();
}
