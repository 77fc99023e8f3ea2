//! The counters, gauges, histograms and debug counters.

use crate::{recorded, support::*};
use ringtape::{
    Bytes, ErrorKind, Timer, debug_counter,
    totals::{Counter, Distribution, Gauge, Histogram, Unit},
};
use std::{thread, time::Duration};

#[test]
fn macros_and_handles() {
    let program = program(|| {
        ringtape::init().unwrap();
        ringtape::count!("orders");
        ringtape::count!("orders", 2,);
        let orders = Counter::new("orders");
        thread::scope(|scope| _ = scope.spawn(|| orders.add(4)));
        assert_eq!(orders.total(), 7u64);
        ringtape::count!("sent", Bytes(1500));

        let spread = Gauge::new("spread");
        assert_eq!(spread.last(), None);
        ringtape::gauge!("spread", 0.25);
        assert_eq!(spread.last(), Some(0.25f64));
        spread.set::<i32>(-3);
        assert_eq!(spread.last(), Some(-3.0));

        let depth = Histogram::new("depth");
        assert_eq!((depth.read().count(), depth.read().mean()), (0, None));
        (1..100).for_each(|value| ringtape::histogram!("depth", value));
        depth.record(100);
        let all: Distribution = depth.read();
        assert_eq!((all.count(), all.sum(), all.mean()), (100u64, 5050u128, Some(50.5f64)));
        assert_eq!([all.min(), all.percentile(50.0), all.max()], [1u64, 50, 100].map(Some));
        ringtape::histogram!("wait", Duration::from_micros(80));

        let timer: Timer = ringtape::timer!("parse");
        thread::sleep(Duration::from_millis(2));
        drop(timer);
        assert!(Histogram::new("parse").read().min().unwrap() > 1_000_000);

        assert_eq!(Unit::default(), Unit::Plain);
        Counter::with_labels("fills", &[("venue", "x")], Unit::Plain).add(1);
        Gauge::with_labels("heap", &[("pool", "y")], Unit::Bytes).set(2);
        Histogram::with_labels("delay", &[("side", "z")], Unit::Nanoseconds).record(3);
        ringtape::totals::sample_memory();
    });
    let stats = &recorded(&program, &[]).json(&["stats"])[0];
    for (list, name, key, expected) in [
        ("counters", "orders", "total", "7"),
        ("counters", "sent", "unit", r#""bytes""#),
        ("counters", "fills", "labels", r#"{"venue":"x"}"#),
        ("gauges", "spread", "max", "0.25"),
        ("gauges", "heap", "unit", r#""bytes""#),
        ("gauges", "memory.minor_faults", "labels", "{}"),
        ("histograms", "wait", "max", "80000"),
        ("histograms", "delay", "unit", r#""ns""#),
    ] {
        let found = stats[list].as_array().unwrap().iter().find(|it| it["name"] == name);
        assert_eq!(found.expect(name)[key].to_string(), expected, "{name}");
    }
}

#[test]
fn debug_counters() {
    let program = program(|| {
        assert!(!debug_counter::is_active() && debug_counter::should_execute("unknown"));
        debug_counter::add("fold", 1i64, 2i64).unwrap();
        assert_eq!(debug_counter::add("fold", 0, 0).unwrap_err().kind(), ErrorKind::InvalidSetting);
        let allowed = [(); 4].map(|()| debug_counter::should_execute("fold"));
        assert_eq!(allowed, [false, true, true, false]);
        debug_counter::configure("hoist-skip=0,hoist-count=1").unwrap();
        assert_eq!([5, 6].map(|it| debug_counter::run("hoist", || it)), [Some(5), None]);
        assert!(debug_counter::is_active() && debug_counter::configure("hoist").is_err());
        let report: String = debug_counter::report();
        assert!(report.contains("{4,1,2}"), "{report}");
        debug_counter::print_at_exit();
    });
    let stderr = Folder::new().run(&program, &[]).succeeded().stderr;
    assert!(stderr.contains("hoist") && stderr.contains("{2,0,1}"), "{stderr}");
}
