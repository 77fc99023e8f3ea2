//! Asking about the fields of bridged records, whose types are known only from their values.

use crate::{install, recorded, support::*};
use std::time::Duration;

#[test]
fn conditions_take_the_type_of_each_value() {
    let events = program(|| {
        install();
        let (took, user) = (Duration::from_micros(1500), Some("ann"));
        tracing::info!(note = "first", id = 7, px = 101.5, http.status = 200u16, "a");
        tracing::info!(id = %7, ?took, ?user, "b");
        log::info!(id = 8, ok = true; "c");
        drop(tracing::info_span!("d", id = 7u64));
    });
    let folder = recorded(&events, &[]);
    let cases = [
        ("id=7", "a b d"),
        ("id>7", "c"),
        ("px>=101.5", "a"),
        ("http.status<300", "a"),
        ("took>1ms", "b"),
        ("user=ann", "b"),
        ("ok=true", "c"),
        ("id~^7$", "b"),
    ];
    for (condition, expected) in cases {
        let found = folder.json(&["cat", "--where", condition]);
        let titles = found.iter().filter_map(|it| it["name"].as_str().or(it["message"].as_str()));
        let names = Vec::from_iter(titles.map(|title| &title[..1]));
        assert_eq!(names.join(" "), expected, "{condition}");
    }
    for (condition, words) in [("px=high", "is a float"), ("note>5", "is text"), ("ok<1", "a bool")]
    {
        let said = folder.ringtape(&["cat", "--where", condition]).exited(2).stderr;
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn a_constant_message_names_its_event_and_no_other_survives_redaction() {
    let events = program(|| {
        install();
        // Static text that a value chose prints exactly as a literal does.
        let secret = std::hint::black_box("hunter2");
        tracing::info!(px = 101.5, "quote");
        tracing::info!(px = 1.0, "quote refused");
        log::info!(px = 99.5; "trade {{1}}");
        tracing::info!(px = 2.0, "{secret}");
        tracing::info!(message = %secret);
        tracing::info!(message = secret);
        log::info!("{secret}");
        for message in [format_args!("one"), format_args!("two"), format_args!("one")] {
            tracing::info!(message = message);
            log::logger().log(&log::Record::builder().args(message).build());
        }
    });
    let folder = recorded(&events, &[]);
    for (name, px) in [("quote", 101.5), ("trade {1}", 99.5)] {
        let found = &folder.json(&["hist", name, "--field", "px"])[0];
        assert_eq!((found["count"].as_u64(), found["max"].as_f64()), (Some(1), Some(px)));
    }
    let events = folder.json(&["cat"]);
    assert!(events[0].get("args").is_none() && events[2].get("args").is_none());
    let messages = folder.messages();
    assert_eq!(
        messages[..4],
        ["quote px=101.5", "quote refused px=1.0", "trade {1} px=99.5", "hunter2 px=2.0"]
    );
    assert_eq!(messages[7..], ["one", "one", "two", "two", "one", "one"]);
    folder.ringtape(&["snapshot", "--redact", "-o", "redacted.rtar"]).succeeded();
    let shown =
        folder.ringtape(&["cat", "redacted.rtar", "--format", "message"]).succeeded().stdout;
    assert!(shown.starts_with("quote px=") && shown.contains("trade {1} px="), "{shown}");
    assert!(!shown.contains("hunter2") && !shown.contains("101.5"), "{shown}");
}

#[test]
fn two_errors_on_one_line_are_kept_apart() {
    let events = program(|| {
        install();
        macro_rules! check {
            ($id:expr) => {
                match $id {
                    500 => tracing::error!("bad crc in {}", $id),
                    _ => tracing::error!("late {}", $id),
                }
            };
        }
        (0..5000).for_each(|id| check!(id));
    });
    let messages = recorded(&events, &[("RINGTAPE_RING_SIZE", "64K")]).messages();
    assert!(messages.len() < 5000 && messages.iter().any(|it| it == "bad crc in 500"));
}

#[test]
fn slowest_lists_a_recursion_once() {
    fn descend(depth: u64, pause: Duration) {
        let _call = tracing::info_span!("descend", depth).entered();
        let _between = tracing::info_span!("between").entered();
        match depth {
            0 => std::thread::sleep(pause),
            _ => descend(depth - 1, pause),
        }
    }
    let calls = program(|| {
        install();
        descend(20, Duration::from_millis(30));
        descend(2, Duration::ZERO);
        descend(0, Duration::ZERO);
    });
    let folder = recorded(&calls, &[]);
    let depths = |more: &[&str]| {
        let listed = folder.json(&[&["slowest", "descend", "-n", "4"], more].concat());
        let mut depths = Vec::from_iter(listed.iter().map(|it| it["message"].to_string()));
        depths.sort();
        depths
    };
    let outermost = [r#""depth=0""#, r#""depth=2""#, r#""depth=20""#];
    assert_eq!(depths(&[]), outermost);
    assert_eq!(depths(&["--from-events"]), outermost);
    assert_eq!(depths(&["--where", "depth=7"]), [r#""depth=7""#]);
}
