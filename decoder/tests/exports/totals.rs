//! Interval logs and OpenMetrics.

use crate::support::{Folder, die, pause, program, say};
use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};
use ringtape::{
    count, gauge, histogram, span,
    totals::{Counter, Histogram, Unit},
};
use std::{collections::BTreeMap, time::Duration};

#[test]
fn a_ring_file_gives_a_log_with_tags_that_parse() {
    let program = program(|| {
        ringtape::init().unwrap();
        for _ in 0..3 {
            drop(span!("step"));
            std::thread::sleep(Duration::from_millis(150));
        }
        Histogram::with_labels("db query", &[("a", "1,2"), ("b", "%")], Unit::Plain).record(77u64);
        histogram!("huge", u64::MAX);
        die()
    });
    let folder = Folder::new();
    folder.run(&program, &[]);
    let mut maxima = BTreeMap::<_, Vec<_>>::new();
    let log = folder.export("hlog", &[]);
    for entry in IntervalLogIterator::new(log.as_bytes()) {
        if let LogEntry::Interval(interval) = entry.unwrap() {
            maxima.entry(interval.tag().unwrap().as_str()).or_default().push(interval.max());
        }
    }
    assert_eq!(maxima.remove("step").unwrap().len(), 3, "{log}");
    let tag = "db%20query{a=1%2C2;b=%25}";
    assert_eq!(maxima, [(tag, vec![77.0]), ("huge", vec![2f64.powi(62)])].into());
}

#[test]
fn names_and_labels_become_valid_and_stay_apart() {
    let program = program(|| {
        ringtape::init().unwrap();
        count!("a.b", 1);
        count!("a::b", 2);
        count!("9 lives_total", 3);
        gauge!("a_b_total", f64::NEG_INFINITY);
        histogram!("wait_seconds", Duration::from_micros(1));
        let labels = [("pid", "\"\\\n\x1b"), ("x-y", "1"), ("x.y", "2")];
        Counter::with_labels("sent", &labels, Unit::Bytes).add(u64::MAX);
        say("ready");
        pause();
    });
    let folder = Folder::new();
    let mut running = folder.start(&program, &[]);
    running.hear();
    let text = folder.export("openmetrics", &[]);
    let of_run = text.split(['{', '}']).nth(1).unwrap();
    assert!(of_run.ends_with(&format!(",pid=\"{}\"", running.child.id())), "{text}");
    let text = text.replace(of_run, "");
    for line in [
        "_9_lives_total{} 3",
        "a_b_total{} 1",
        "a_b_2_total{} 2",
        "a_b_total_2{} -Inf",
        "ringtape_running{} 1",
        r#"sent_bytes_total{,exported_pid="\"\\\n\\u{1b}",x_y="1",exported_x_y="2"} 18446744073709551615"#,
        "# UNIT wait_seconds seconds",
        r#"wait_seconds_bucket{,le="5e-07"} 0"#,
        r#"wait_seconds_bucket{,le="1e-06"} 1"#,
        r#"wait_seconds_bucket{,le="1.0"} 1"#,
        "wait_seconds_sum{} 1e-06",
        "wait_max_seconds{} 1e-06",
    ] {
        assert!(text.lines().any(|it| it == line), "{line} is not in\n{text}");
    }
    assert!(text.ends_with("\n# EOF\n"));
}
