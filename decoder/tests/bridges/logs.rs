//! Records of `log`, and what holds for the events of both crates.

use crate::{install, recorded, support::*};
use ringtape::{ErrorKind, Flow, bridge};
use serde_json::json;
use std::fmt;
use tracing_subscriber::{layer::SubscriberExt, util::SubscriberInitExt};

#[test]
fn a_record_keeps_its_origin_and_typed_pairs_through_a_kill() {
    let line = line!() + 3;
    let logs = program(|| {
        install();
        log::warn!(target: "db::pool", "waited {} ms", 12);
        log::info!(n = 7, low = -3, rate = 0.5, ok = true, who = "a b", none = None::<u8>; "{{x}}");
        log::error!(list:? = [1, 2], shown:% = "c d", big = u128::MAX, "a{b}\nc" = 'é'; "odd");
        die();
    });
    let folder = Folder::new();
    folder.run(&logs, &[]);
    let events = folder.json(&["cat"]);
    let origin = ["level", "target", "file", "line", "message"].map(|key| &events[0][key]);
    assert_eq!(json!(origin), json!(["warn", "db::pool", file!(), line, "waited 12 ms"]));
    assert_eq!(events[1]["message"], r#"{x} n=7 low=-3 rate=0.5 ok=true who="a b" none=()"#);
    let typed = json!({"n": 7, "low": -3, "rate": 0.5, "ok": true, "who": "a b", "none": null});
    assert_eq!(events[1]["fields"], typed);
    let odd =
        json!({"list": "[1, 2]", "shown": "c d", "big": u128::MAX.to_string(), "a{b} c": "é"});
    assert_eq!(events[2]["fields"], odd);
}

#[test]
fn tables_of_sites_give_an_example_of_a_message_that_came_formatted() {
    let logs = program(|| {
        install();
        log::warn!("waited {} ms", std::hint::black_box(12));
    });
    let folder = recorded(&logs, &[]);
    for (command, tables) in [("info", 1), ("stats", 2)] {
        let text = folder.ringtape(&[command]).succeeded().stdout;
        assert_eq!(text.matches("e.g. waited 12 ms").count(), tables, "{text}");
    }
}

#[test]
fn one_line_can_have_many_levels_targets_and_keys() {
    let logs = program(|| {
        install();
        for (level, target, key) in [(1, "a", "x"), (2, "a", "x"), (2, "b", "x"), (2, "b", "y")] {
            let level = log::Level::iter().nth(level).unwrap();
            let (mut record, pairs) = (log::Record::builder(), [(key, 1)]);
            log::logger().log(&record.level(level).target(target).key_values(&pairs).build());
        }
    });
    let events = recorded(&logs, &[]).json(&["cat"]);
    let seen: Vec<_> =
        events.iter().map(|it| [&it["level"], &it["target"], &it["fields"]]).collect();
    let (x, y) = (json!({"x": 1}), json!({"y": 1}));
    assert_eq!(
        json!(seen),
        json!([["warn", "a", x], ["info", "a", x], ["info", "b", x], ["info", "b", y]])
    );
}

struct Shown<F>(F);

impl<F: Fn() -> &'static str> fmt::Display for Shown<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0())
    }
}

#[test]
fn ringtape_set_turns_sites_on_and_off_that_have_already_run() {
    let rounds = program(|| {
        install();
        for round in 0..3 {
            log::trace!(target: "net", "log {round}");
            tracing::trace!(target: "net", round, "tracing");
            log::info!(target: "db", "{}", Shown(|| unreachable!("filtered out, but formatted")));
            tracing::info!(target: "db", "{}", Shown(|| unreachable!("filtered out, but formatted")));
            say(log::log_enabled!(target: "net", log::Level::Trace));
            pause();
        }
    });
    let folder = Folder::new();
    let mut running = folder.start(&rounds, &[("RINGTAPE_FILTER", "warn")]);
    for (was_on, filter) in [("false", "net=trace"), ("true", "net=debug"), ("false", "off")] {
        assert_eq!(running.hear(), was_on);
        folder.ringtape(&["set", filter]).succeeded();
        running.go_on();
    }
    assert!(running.wait().success());
    let events = folder.json(&["cat"]).into_iter().filter(|it| it["kind"] == "event");
    assert_eq!(
        events.map(|it| it["message"].clone()).collect::<Vec<_>>(),
        ["log 1", "tracing round=1"]
    );
}

#[test]
fn formatting_code_may_log_and_panic() {
    let nested = program(|| {
        install();
        let inner = Shown(|| {
            log::info!("inner log");
            tracing::info!("inner tracing");
            "outer"
        });
        log::info!("{inner} log");
        tracing::info!("{inner} tracing");
        std::panic::set_hook(Box::new(|_| {}));
        std::panic::catch_unwind(|| log::info!("{}", Shown(|| panic!()))).unwrap_err();
        std::panic::catch_unwind(|| tracing::info!("{}", Shown(|| panic!()))).unwrap_err();
        log::info!("after");
    });
    let [log, tracing] = ["inner log", "inner tracing"];
    let expected = [log, tracing, "outer log", log, tracing, "outer tracing", "after"];
    assert_eq!(recorded(&nested, &[]).messages(), expected);
}

#[test]
fn echo_handlers_and_capture_see_bridged_events() {
    let live = program(|| {
        install();
        let captured = ringtape::test::capture(|| {
            log::trace!(n = 1; "fine");
            tracing::trace!(n = 2, "fine");
        });
        captured.iter().for_each(|event| say(&event.message));
        ringtape::push_handler(|event| {
            if event.message().contains("secret") { Flow::Stop } else { Flow::Continue }
        });
        log::info!("secret");
        tracing::info!(secret = 1);
        log::warn!("loud log");
        tracing::warn!(loud = true);
    });
    let folder = Folder::new();
    let finished = folder.run(&live, &[("RINGTAPE_ECHO", "warn")]).succeeded();
    assert_eq!(finished.said(), ["fine n=1", "fine n=2"]);
    assert!(finished.stderr.contains("loud log") && finished.stderr.contains("loud=true"));
    assert_eq!(folder.messages(), ["loud log", "loud=true"]);
}

#[test]
fn warnings_reach_stderr_before_init_and_the_same_sites_record_after_it() {
    let early = program(|| {
        bridge::install_log().unwrap();
        for round in 0..2 {
            log::warn!("warn {round}");
            log::info!("info {round}");
            ringtape::init_or_warn();
        }
    });
    let folder = Folder::new();
    let stderr = folder.run(&early, &[]).succeeded().stderr;
    assert!(stderr.contains("warn 0") && !stderr.contains("info") && !stderr.contains("warn 1"));
    assert_eq!(folder.messages(), ["warn 0", "warn 1", "info 1"]);
}

#[test]
fn a_second_installation_is_an_error() {
    let twice = program(|| {
        install();
        for error in [bridge::install_log(), bridge::install_metrics()].map(Result::unwrap_err) {
            assert_eq!(error.kind(), ErrorKind::AlreadyInitialized);
            say(error);
        }
    });
    let finished = Folder::new().run(&twice, &[]).succeeded();
    assert!(finished.said()[0].contains("already has a logger"));
    assert!(finished.said()[1].contains("already has a recorder"));
}

#[test]
fn records_relayed_by_tracing_log_keep_their_real_origin() {
    let line = line!() + 4;
    let relayed = program(|| {
        ringtape::init().unwrap();
        tracing_subscriber::registry().with(bridge::tracing_layer()).init();
        log::debug!(target: "db", "kept {}", 1);
        log::error!(target: "net", "left out");
    });
    let events = recorded(&relayed, &[("RINGTAPE_FILTER", "db=debug")]).json(&["cat"]);
    let [event] = &events[..] else { panic!("{events:?}") };
    let origin = ["level", "target", "file", "line", "message", "fields"].map(|key| &event[key]);
    assert_eq!(json!(origin), json!(["debug", "db", file!(), line, "kept 1", {}]));
}
