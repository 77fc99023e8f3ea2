//! The figures and the charts.

use crate::{
    page::report,
    support::{Folder, program},
};
use ringtape::{count, gauge, histogram, info, span};
use std::{thread, time::Duration};

#[test]
fn figures_are_those_that_were_recorded() {
    let known = program(|| {
        ringtape::init().unwrap();
        for value in 1..=100u64 {
            histogram!("wait", Duration::from_nanos(value));
            count!("orders", 1000);
        }
        [5, -3000, 2].into_iter().for_each(|depth: i64| gauge!("depth", depth));
    });
    let folder = Folder::new();
    folder.run(&known, &[]).succeeded();
    let page = report(&folder);
    let timings = page.section("timings");
    timings.says("wait whole run count 100 min 1 ns");
    timings.says("p50 50 ns p90 90 ns p99 99 ns p99.9 100 ns p99.99 100 ns max 100 ns");
    timings.says("This chart needs ordinary spans").says("both scales are logarithmic");
    assert_eq!(timings.all("div class=\"plot\"").len(), 2);
    page.section("counters").says("whole run").says("orders 100,000").says("depth 2 -3,000 5");
}

#[test]
fn extreme_values_are_drawn_inside_their_charts() {
    let extreme = program(|| {
        ringtape::init().unwrap();
        for value in [0, u64::MAX] {
            histogram!("zero", 0u64);
            histogram!("both", value);
            histogram!("greatest", u64::MAX);
            histogram!("bytes", ringtape::Bytes(value));
        }
    });
    let folder = Folder::new();
    folder.run(&extreme, &[]).succeeded();
    let paths = report(&folder).section("timings").all("path");
    assert_eq!(paths.len(), 8);
    for path in paths {
        let steps = path.0.split_once(" d=\"").unwrap().1.split('"').next().unwrap();
        let numbers = steps.split(['M', 'L', 'V', 'h', 'z', ' ']).filter(|it| !it.is_empty());
        let numbers = Vec::from_iter(numbers.map(|it| it.parse::<f64>().unwrap()));
        assert!(
            numbers.len() > 4 && numbers.iter().all(|it| (0.0..=100.0).contains(it)),
            "{steps}"
        );
    }
}

#[test]
fn the_slowest_span_is_unfolded_with_what_went_on() {
    let slow = program(|| {
        ringtape::init().unwrap();
        let _request = span!("request", "number {}", 42);
        let _query = span!("query");
        crate::page::on_thread("disk", || info!("compacting"));
        thread::sleep(Duration::from_millis(2));
    });
    let folder = Folder::new();
    folder.run(&slow, &[]).succeeded();
    let cards = report(&folder).section("slowest").all("article");
    cards[0].says("request whole run").says("number 42").says("Inside it: query took");
    let unfolded = cards[0].all("details class=\"span\" open");
    unfolded[0].all("div class=\"lanes\"")[0].says("disk compacting");
}

#[test]
fn spans_with_labels_have_their_slowest_and_their_course() {
    let labelled = program(|| {
        ringtape::init().unwrap();
        for route in ["users", "orders"].repeat(3) {
            drop(span!("request", labels: (route = route)));
        }
    });
    let folder = Folder::new();
    folder.run(&labelled, &[]).succeeded();
    let page = report(&folder);
    let [card] = &page.section("slowest").all("article")[..] else { panic!("not one card") };
    card.says("request whole run").says("route=users");
    let timings = page.section("timings").all("article");
    assert_eq!(timings.len(), 2);
    timings.iter().for_each(|card| _ = card.says("Over time whole run"));
}

#[test]
fn an_archive_shows_a_histogram_over_time() {
    let sampled = program(|| {
        ringtape::init().unwrap();
        for value in [10u64, 100, 1000, 10_000] {
            histogram!("size", value);
            thread::sleep(Duration::from_millis(50));
            ringtape::flush().unwrap();
        }
    });
    let folder = Folder::new();
    folder.run(&sampled, &[("RINGTAPE_ARCHIVE", "run.rtar")]).succeeded();
    let timings = report(&folder).section("timings");
    timings.says("Over time whole run");
    let maxima = &timings.all("path class=\"dots bad\"")[0].0;
    let depth = |dot: &str| dot.split([' ', 'h']).nth(1).unwrap().parse::<f64>().unwrap();
    let depths = Vec::from_iter(maxima.split('M').skip(1).map(depth));
    assert!(depths.len() > 2 && depths.is_sorted_by(|a, b| a > b), "{maxima}");
}

#[test]
fn a_span_that_is_still_open_is_set_beside_the_maximum() {
    let hung = program(|| {
        ringtape::init().unwrap();
        let request = |route| ringtape::async_span!("request", labels: (route = route));
        let (_hung, _plain) = (request("orders"), span!("commit"));
        // Whatever the machine's load, these end within the time of those.
        ["users", "orders"].into_iter().for_each(|route| drop(request(route)));
        drop(span!("commit"));
        thread::sleep(Duration::from_millis(2));
        info!("still here");
        crate::support::die();
    });
    let folder = Folder::new();
    folder.run(&hung, &[]);
    let cards = report(&folder).section("timings").all("article");
    assert_eq!(cards.len(), 3);
    for card in cards {
        match card.text().contains("users") {
            true => card.never_says("still open"),
            false => card.says("1 span still open, and longer than this maximum. The oldest, 1-"),
        };
    }
}
