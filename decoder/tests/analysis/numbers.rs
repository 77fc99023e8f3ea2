//! Negative and fractional totals in each command, and dropped updates by name.

use crate::{has, named, object, rows, support::*, text};
use ringtape::{
    count, histogram, span,
    totals::{Counter, Histogram},
    warn,
};
use ringtape_decoder::{Filter, Trace, Unit, stats::Key};
use serde_json::json;
use std::time::Duration;

fn signed_totals() -> Program {
    program(|| {
        ringtape::init().unwrap();
        [5, -3, 4, -7].into_iter().for_each(|amount| count!("position", amount));
        (0..10).for_each(|_| count!("cost", 0.25));
        (0..3).for_each(|_| count!("huge", u64::MAX));
        (-100..=99).for_each(|value| histogram!("jitter", value));
        (1..=100).for_each(|hits| histogram!("hit ratio", hits as f32 / 128.0));
        histogram!("depth", 7);
        let (position, jitter) = (Counter::new("position"), Histogram::new("jitter").read());
        assert_eq!((position.total_f64(), Counter::new("cost").total_f64()), (-1.0, 2.5));
        assert_eq!((jitter.count(), jitter.sum_f64(), jitter.mean()), (200, -100.0, Some(-0.5)));
        let figures = [jitter.min_f64(), jitter.percentile_f64(25.0), jitter.max_f64()];
        assert_eq!(figures, [-100.0, -51.0, 99.0].map(Some));
    })
}

#[test]
fn commands_show_signs_and_fractions() {
    let (recorder, folder) = (signed_totals(), Folder::new());
    for file in folder.run_into_each_kind_of_file(&recorder) {
        let stats = object(&folder, &["stats", &file]);
        let totals = ["position", "cost", "huge"].map(|it| &named(&stats["counters"], it)["total"]);
        assert_eq!(json!(totals), json!([-1, 2.5, "55340232221128654845"]));
        let jitter = object(&folder, &["hist", "jitter", &file]);
        let figures = ["count", "min", "mean", "p50", "p90", "max"].map(|key| &jitter[key]);
        assert_eq!(json!(figures), json!([200, -100, -0.5, -1, 79, 99]));
        let ratio = named(&stats["histograms"], "hit ratio");
        assert_eq!([&ratio["min"], &ratio["max"]], [1.0 / 128.0, 100.0 / 128.0]);
        assert!((ratio["p50"].as_f64().unwrap() * 128.0 / 50.0 - 1.0).abs() < 0.01);
    }
    let screen = text(&folder, &["stats", "run.rtar"]);
    ["-100", "0.78125", "55,340,232,221,128,654,845"].iter().for_each(|it| has(&screen, it));
    has(&text(&folder, &["hist", "jitter", "run.rtar"]), "-90");
    assert!(rows(&folder, &["stats", "run.rtar"]).iter().any(|row| row["total"] == "2.5"));
    let check = ["diff", "run.rtar", "copy.rtar", "--fail-above", "jitter:min=1%"];
    has(&text(&folder, &check), "1 of 1 check passed");
    folder.ringtape(&["report", "run.rtar", "-o", "page.html"]).succeeded();
    let page = std::fs::read_to_string(folder.join("page.html")).unwrap();
    [">-10</text>", ">0.1</text>", ">-1</td>"].iter().for_each(|it| has(&page, it));

    let trace = Trace::open(folder.join("run.rtar")).unwrap();
    let counters = trace.stats(&Filter::all(), 0).totals.counters;
    assert_eq!(counters[&Key::new("position", Unit::Plain)].total.as_integer(), Some(-1));
    let jitter = trace.histogram("jitter", &Filter::all()).unwrap();
    assert_eq!((jitter.all.min.as_f64(), jitter.all.to_hdr(u64::MAX)), (-100.0, None));
}

#[test]
fn an_export_says_what_its_format_cannot_hold() {
    let (recorder, folder) = (signed_totals(), Folder::new());
    folder.run(&recorder, &[]).succeeded();
    let export = |format| folder.ringtape(&["export", "--format", format, "-o", "-"]).succeeded();
    let log = export("hlog");
    ["left out jitter", "left out hit%20ratio"].iter().for_each(|it| has(&log.stderr, it));
    assert!(log.stdout.contains("Tag=depth") && !log.stdout.contains("Tag=jitter"));

    let value = |text: &str, name: &str, label: &str| {
        let line =
            text.lines().find(|it| it.starts_with(&format!("{name}{{")) && it.contains(label));
        line.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
    };
    let (open, textfile) = (export("openmetrics"), export("textfile").stdout);
    has(&open.stdout, "# TYPE position gauge");
    has(&open.stderr, "position is exported as a gauge");
    has(&open.stderr, "left out the sum and the count of jitter");
    for (name, label, expected) in [
        ("position", "", -1.0),
        ("cost_total", "", 2.5),
        ("jitter_bucket", "le=\"-50.0\"", 51.0),
        ("jitter_bucket", "le=\"0.0\"", 101.0),
        ("hit_ratio_bucket", "le=\"0.5\"", 64.0),
        ("hit_ratio_max", "", 0.78125),
    ] {
        assert_eq!(value(&open.stdout, name, label), Some(expected), "{name} {label}");
    }
    let sums = [&open.stdout, &textfile].map(|text| value(text, "jitter_sum", ""));
    assert_eq!(sums, [None, Some(-100.0)]);
}

#[test]
fn a_dropped_update_casts_doubt_on_its_own_name_alone() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        (0..40).for_each(|_| drop(span!("cycle")));
        (0..40).for_each(|value| histogram!("jitter", value));
        histogram!("jitter", f64::NAN);
        (0..2).for_each(|_| count!("never", f64::INFINITY));
        let _slow = span!("cycle");
        std::thread::sleep(Duration::from_millis(20));
    });
    let folder = Folder::new();
    for file in folder.run_into_each_kind_of_file(&recorder) {
        let stats = object(&folder, &["stats", &file]);
        let dropped = ["cycle", "jitter"].map(|it| &named(&stats["histograms"], it)["dropped"]);
        assert_eq!(json!([dropped, stats["dropped_updates"]]), json!([[0, 1], 3]));
        has(&stats["warnings"].to_string(), "were dropped: 2 of never, 1 of jitter");
        has(&text(&folder, &["stats", &file]), "whole run, less 1 dropped update");
        let check = |name| folder.ringtape(&["diff", &file, &file, "--fail-above", name]);
        check("cycle:max=1%").succeeded();
        has(&check("jitter:max=1%").exited(1).stdout, "jitter: the old run dropped updates");
    }
}

#[test]
fn a_dropped_update_leaves_the_ranks_of_other_names_certain() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        histogram!("jitter", f64::NAN);
        (0..5000).for_each(|_| drop(span!("cycle")));
    });
    let folder = Folder::new();
    folder.run(&recorder, &[crate::SMALL_RING]).succeeded();
    let screen = text(&folder, &["slowest", "cycle", "-n", "1"]);
    assert!(!screen.contains("?1"), "{screen}");
}

#[test]
fn two_limited_sites_on_one_line_have_a_total_each() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        #[rustfmt::skip]
        (0..400).for_each(|_| { warn!(every: 100, "one"); warn!(first: 7, "other") });
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let stats = object(&folder, &["stats"]);
    assert_eq!(["one", "other"].map(|it| &named(&stats["sites"], it)["skipped"]), [396, 393]);
}
