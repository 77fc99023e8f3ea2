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

#[test]
fn one_name_gives_a_log_without_tags() {
    let program = program(|| {
        ringtape::init().unwrap();
        drop(span!("step"));
        for (venue, value) in [("XNYS", 5u64), ("XLON", 7)] {
            Histogram::with_labels("depth", &[("venue", venue)], Unit::Plain).record(value);
        }
    });
    let folder = Folder::new();
    folder.run(&program, &[]).succeeded();
    let maxima = |name| {
        let log = folder.export("hlog", &["--name", name]);
        let intervals =
            IntervalLogIterator::new(log.as_bytes()).filter_map(|it| match it.unwrap() {
                LogEntry::Interval(interval) => Some((interval.tag().is_some(), interval.max())),
                _ => None,
            });
        Vec::from_iter(intervals)
    };
    assert_eq!(maxima("depth"), [(false, 7.0), (false, 5.0)]);
    assert_eq!(maxima("depth{venue=XNYS}"), [(false, 5.0)]);
    assert!(matches!(maxima("step")[..], [(false, _)]));
    let refusal = |out| folder.ringtape(&["export", "-o", out, "--name", "stp"]).exited(2).stderr;
    assert!(refusal("a.hlog").contains("did you mean `step`?") && !folder.join("a.hlog").exists());
    assert!(refusal("a.prom").contains("only for --format hlog"));
}

#[test]
fn no_series_is_one_that_prometheus_would_drop_or_mistake() {
    let program = program(|| {
        ringtape::init().unwrap();
        gauge!("process_open_fds", 1);
        gauge!("node.load1", 2);
        gauge!("node_count", 3);
        count!("process.cpu", Duration::from_secs(4));
        count!("process_order", 5);
        count!("idle_ms_total", Duration::from_millis(6));
        gauge!("cache_KB", ringtape::Bytes(7));
        gauge!("lag_ms", 8);
        let sets: [&[_]; 4] = [&[("a_b", "x")], &[("a.b", "x")], &[("c", "")], &[]];
        for (labels, amount) in sets.into_iter().zip(1u64..) {
            Counter::with_labels("hits", labels, Unit::Plain).add(amount);
        }
    });
    let folder = Folder::new();
    folder.run(&program, &[]).succeeded();
    for (format, counter) in [("openmetrics", "hits"), ("textfile", "hits_total")] {
        let text = folder.export(format, &[]);
        let text = text.replace(text.split(['{', '}']).nth(1).unwrap(), "");
        for line in [
            "exported_process_open_fds{} 1",
            "exported_node_load1{} 2",
            "node_count{} 3",
            "exported_process_cpu_seconds_total{} 4.0",
            "process_order_total{} 5",
            "idle_seconds_total{} 0.006",
            "cache_bytes{} 7",
            "lag_ms{} 8",
            &format!("# TYPE {counter} counter"),
            &format!("# HELP {counter} A total since the start of the run."),
            r#"hits_total{,a_b="x"} 1"#,
            r#"hits_total{,a_b="x",ringtape_series="2"} 2"#,
            r#"hits_total{,c=""} 3"#,
            r#"hits_total{,ringtape_series="2"} 4"#,
        ] {
            assert!(text.lines().any(|it| it == line), "{line} is not in\n{text}");
        }
    }
}
