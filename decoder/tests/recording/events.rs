//! Levels, filters, and what an event says about itself.

use crate::{column, messages_of, support::*};
use ringtape::*;
use std::{cell::Cell, os::unix::process::ExitStatusExt};

fn close(fd: i32) {
    trace_func!("fd={}", fd);
}

#[test]
fn all_levels_are_recorded_and_fatal_aborts() {
    let writer = program(|| {
        init().unwrap();
        trace_poll!("p");
        close(3);
        trace_async!("a");
        trace_data!("d");
        trace_req!("r");
        trace!("t");
        debug!("d");
        info!("i");
        warn!("w");
        error!("e");
        set_filter("off").unwrap();
        fatal!("pool {} is corrupt", 4);
    });
    let folder = Folder::new();
    let run = folder.run(&writer, &[("RINGTAPE_FILTER", "trace_poll")]);
    assert_eq!(run.status.signal(), Some(libc::SIGABRT));
    assert!(run.stderr.starts_with("FATAL decoder/tests/recording/events.rs:"), "{}", run.stderr);
    assert!(run.stderr.lines().next().unwrap().ends_with(": pool 4 is corrupt"));
    let mut events = folder.json(&["cat"]);
    events.retain(|event| event["kind"] == "event");
    assert_eq!(
        column(&events, "level"),
        Level::ALL.iter().rev().map(|l| l.as_str()).collect::<Vec<_>>()
    );
    assert_eq!(
        (&events[1]["message"], &events[1]["function"]),
        (&"close(fd=3)".into(), &"recording::events::close".into())
    );
    assert!(folder.ringtape(&["info"]).stdout.contains("pool 4 is corrupt"));
}

#[test]
fn an_event_describes_itself() {
    if skips("TEST_SANITIZER", "long thread names are cut") {
        return;
    }
    let writer = program(|| {
        init().unwrap();
        let price = 1.5;
        say(line!() + 1);
        info!(target: "book", "{} {price} {side}", 7, side = "buy");
        say(std::process::id());
    });
    let folder = Folder::new();
    let run = folder.run(&writer, &[]).succeeded();
    let event = &folder.json(&["cat"])[0];
    assert_eq!([event["line"].to_string(), event["pid"].to_string()], run.said()[..]);
    assert_eq!((&event["target"], &event["file"]), (&"book".into(), &file!().into()));
    assert_eq!(event["function"], "recording::events::an_event_describes_itself");
    assert_eq!(event["thread"], "events::an_event_describes_itself");
    assert_eq!((&event["fields"]["price"], &event["fields"]["side"]), (&1.5.into(), &"buy".into()));
}

#[test]
fn the_filter_decides_and_arguments_are_evaluated_once_or_not_at_all() {
    let writer = program(|| {
        Config::new().filter("warn, net=trace, net.poll=off").init().unwrap();
        let evaluations = Cell::new(0);
        let next = || evaluations.replace(evaluations.get() + 1);
        let all = || {
            info!("own {}", next());
            trace!(target: "net::tcp", "tcp {0} {0:?}", next());
            error!(target: "net::poll", "poll {}", next());
            info!(target: "network", "network {}", next());
            for level in [Level::Warn, Level::Info] {
                event!(level, "{level} {}", next(), level = level.as_str());
            }
            say(enabled!(target: "net", Level::Trace));
        };
        all();
        assert_eq!(set_filter("net=loud").unwrap_err().kind(), ErrorKind::InvalidSetting);
        set_filter("info,net=off").unwrap();
        all();
        assert!(known_targets().contains(&"net::poll".to_owned()));
    });
    let folder = Folder::new();
    assert_eq!(folder.run(&writer, &[]).succeeded().said(), ["true", "false"]);
    assert_eq!(folder.messages(), ["tcp 0 0", "warn 1", "own 2", "network 3", "warn 4", "info 5"]);
}

#[test]
fn the_filter_can_be_set_from_outside_also_for_sites_not_yet_reached() {
    let writer = program(|| {
        init().unwrap();
        let known = |round| trace!("known {round}");
        known(1);
        say("waiting");
        pause();
        known(2);
        trace!("new");
    });
    let folder = Folder::new();
    let mut running = folder.start(&writer, &[]);
    running.hear();
    folder.ringtape(&["set", "trace"]).succeeded();
    running.go_on();
    assert!(running.wait().success());
    assert_eq!(folder.messages(), ["known 2", "new"]);
    assert_eq!(folder.json(&["cat"])[0]["filter"], "trace");
}

#[test]
fn a_generic_site_is_right_for_each_instantiation() {
    fn note<T: Record>(value: T) {
        info!("{value:?}");
    }
    let writer = program(|| {
        init().unwrap();
        for _ in 0..2 {
            note(-1i8);
            note("text");
            note(1.5f32);
            note(1069547520u32);
        }
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    assert_eq!(folder.messages(), ["-1", "\"text\"", "1.5", "1069547520"].repeat(2));
}

#[test]
fn only_warnings_reach_stderr_and_only_while_nothing_records() {
    let writer = program(|| {
        info!("unseen");
        warn!(target: "db", "before {}", 1);
        init().unwrap();
        warn!(target: "db", "during");
        shutdown();
        error!(target: "db", "after");
    });
    let folder = Folder::new();
    assert_eq!(folder.run(&writer, &[]).succeeded().stderr, "WARN db: before 1\nERROR db: after\n");
    assert_eq!(folder.messages(), ["before 1", "during"]);
    let off = Folder::new();
    assert!(off.run(&writer, &[("RINGTAPE", "Off")]).succeeded().stderr.contains("during"));
    assert!(off.files("rtape").is_empty());
}

#[test]
fn tap_returns_its_value() {
    let (name, mut results) = ("n", Vec::new());
    let messages = messages_of(|| {
        results.push(tap!(1 + 2));
        results.push(tap!("size of {name}", 4));
        results.push(tap!(level: Level::Warn, "got {value:#x}!", 255));
        assert_eq!(tap!(String::from("{moved}")), "{moved}");
    });
    assert_eq!(results, [3, 4, 255]);
    assert_eq!(messages[..3], ["1 + 2 = 3", "size of n = 4", "got 0xff!"]);
    assert_eq!(tap!(5), 5);
}

#[test]
fn rows_come_back_as_a_table_and_memory_as_gauges() {
    let writer = program(|| {
        init().unwrap();
        for (start, register) in [(0, "r1"), (4, "a,b")] {
            row!("intervals", register, start, end = start + 3);
        }
        std::hint::black_box(vec![1u8; 20 << 20]);
        totals::sample_memory();
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    assert_eq!(folder.messages()[0], "intervals register=\"r1\" start=0 end=3");
    assert!(folder.ringtape(&["table", "intervals"]).succeeded().stdout.contains("\"a,b\",4,7"));
    let gauges = folder.json(&["stats"])[0]["gauges"].as_array().unwrap().clone();
    assert_eq!(
        column(&gauges, "name"),
        ["major_faults", "minor_faults", "peak", "resident"].map(|n| format!("memory.{n}"))
    );
    assert!(gauges[2]["last"].as_u64().unwrap() > 20 << 20);
}
