//! `cat`'s formats and time modes, and that a trace's text stays text in all of them.

use crate::{support::*, *};
use ringtape::{context, info, trace_req, warn};
use serde_json::json;
use std::{io::Read, process::Stdio, time::Duration};

#[derive(ringtape::Record)]
struct Order {
    id: u64,
    side: Side,
    limit: Option<f64>,
}

#[derive(ringtape::Record)]
enum Side {
    Buy,
    Sell { short: bool },
}

#[test]
fn text_lines_up_levels_threads_targets_and_later_lines() {
    let program = program(|| {
        ringtape::init().unwrap();
        on_thread("main", || {
            let _outer = context!(target: "gc", "collecting");
            warn!(target: "net::tcp", "first\nsecond");
        });
        on_thread("订单", || trace_req!(target: "gc", "{:>5}|", 42));
    });
    let folder = traced(&program, &[("RINGTAPE_FILTER", "trace_req")]);
    let lines = cat(&folder, &[]);
    let expected = [
        " DEBUG     main gc:       collecting",
        " WARN      main net::tcp:   first",
        "                            second",
        " TRACE_REQ 订单 gc:          42|",
    ];
    assert_eq!(Vec::from_iter(lines.iter().map(|line| &line[29..])), expected);
    let time = folder.json(&["cat"])[0]["time"].as_str().unwrap().replace('T', " ");
    assert_eq!(format!("{}Z", &lines[0][..29]), time);
    assert!(
        cat(&folder, &["--source"])[0].contains("collecting  decoder/tests/reading/formats.rs:")
    );
}

#[test]
fn wall_time_is_local_in_text_and_utc_in_json() {
    let program = program(|| {
        ringtape::init().unwrap();
        info!("now");
    });
    let folder = traced(&program, &[]);
    let record = &folder.json(&["cat"])[0];
    let time: jiff::Timestamp = record["time"].as_str().unwrap().parse().unwrap();
    assert_eq!(time.as_nanosecond(), time_of(record).into());
    let text = finish(folder.ringtape_command(&["cat"]).env("TZ", "XXX-5:30")).stdout;
    let local = time + jiff::SignedDuration::from_mins(330);
    assert_eq!(text[..29], local.strftime("%F %T.%9f").to_string());
}

#[test]
fn relative_and_delta_times_have_si_prefixes() {
    let program = program(|| {
        ringtape::init().unwrap();
        for number in 0..9000 {
            info!("event {number}");
        }
    });
    let folder = traced(&program, &[]);
    let start: jiff::Timestamp =
        folder.json(&["info"])[0]["started"].as_str().unwrap().parse().unwrap();
    let times: Vec<u64> = folder.json(&["cat"]).iter().map(time_of).collect();
    let column = |options: &[&str]| -> Vec<String> {
        let first = |line: &String| line.split(" INFO").next().unwrap().trim().to_owned();
        cat(&folder, options).iter().map(first).collect()
    };
    let shown = |nanos: u64| ringtape_format::units::nanoseconds(nanos as f64).to_string();
    let relative = times.iter().map(|time| shown(time - start.as_nanosecond() as u64));
    assert_eq!(column(&["--time", "relative"]), Vec::from_iter(relative));
    // A delta is from the line that was printed before, wherever the work was split.
    for (pattern, step) in [("event", 1), ("t (\\d*00)?0$", 1000)] {
        let printed: Vec<u64> = times.iter().copied().step_by(step).collect();
        let deltas = printed.iter().zip(printed[..1].iter().chain(&printed));
        let deltas = deltas.map(|(time, before)| format!("+{}", shown(time - before)));
        assert_eq!(column(&["--time", "DELTA", "--grep", pattern]), Vec::from_iter(deltas));
    }
}

#[test]
fn cpu_time_shows_as_it_does_live_or_is_refused() {
    let program = program(|| {
        ringtape::init().unwrap();
        info!(target: "gc", "swept");
    });
    let line = &cat(&traced(&program, &[("RINGTAPE_CPU_TIME", "1")]), &["--time", "cpu"])[0];
    assert_eq!((&line[..1], &line[5..6], &line[9..]), ("[", ".", "] gc: swept"));
    assert!(line[1..9].trim().parse::<f64>().unwrap() < 60.0);
    let refused = traced(&program, &[]).ringtape(&["cat", "--time", "cpu"]).exited(2);
    assert!(refused.stderr.contains("no CPU time was recorded"));
}

#[test]
fn json_has_typed_fields_and_stays_valid() {
    let program = program(|| {
        use std::os::unix::ffi::OsStrExt;
        ringtape::init().unwrap();
        let order = Order { id: 7, side: Side::Buy, limit: None };
        let sides = [Side::Sell { short: true }];
        let (nan, wide, wait) = (f64::NAN, u128::MAX, Duration::from_micros(3));
        let path = std::path::Path::new(std::ffi::OsStr::from_bytes(b"a\xffb"));
        warn!(target: "book", "{order:?} {sides:?} {nan} {wide} {wide:x} {wait:?} {path:?} {}", -1.5);
    });
    let folder = traced(&program, &[]);
    let record = &folder.json(&["cat"])[0];
    let fields = json!({
        "order": {"id": 7, "side": "Buy", "limit": null},
        "sides": [{"Sell": {"short": true}}],
        "nan": "NaN",
        "wide": u128::MAX.to_string(),
        "wait": 3000,
        "path": "a\u{fffd}b",
    });
    assert_eq!((&record["fields"], &record["args"]), (&fields, &json!([-1.5])));
    assert_eq!([&record["kind"], &record["level"], &record["target"]], ["event", "warn", "book"]);
    assert_eq!(record["file"], file!());
    assert!(record["function"].as_str().unwrap().contains("json_has_typed_fields"));
    let info = &folder.json(&["info"])[0];
    assert_eq!([&record["run_id"], &record["pid"]], [&info["run_id"], &info["pid"]]);
    assert_eq!(record["tid"], info["threads"][0]["tid"]);
}

const HOSTILE: &str = "=cmd|\u{1b}[2J\r\u{9b}\u{202e}\"q\",\n2026-01-01 ERROR 中文 عربي 🎉";

#[test]
fn hostile_text_stays_text() {
    let program = program(|| {
        ringtape::init().unwrap();
        on_thread("@\u{1b}]0;x\nz", || info!("{HOSTILE}"));
    });
    let folder = traced(&program, &[]);
    for command in
        [&["cat"][..], &["cat", "--format", "json"], &["cat", "--format", "csv"], &["info"]]
    {
        let output = folder.ringtape(command).succeeded().stdout;
        assert!(!output.contains(['\u{1b}', '\r', '\u{9b}', '\u{202e}']), "{output:?}");
    }
    let lines = cat(&folder, &[]);
    assert_eq!(lines.len(), 2);
    assert!(lines[1].starts_with("    ") && lines[1].ends_with("ERROR 中文 عربي 🎉"));
    assert_eq!(folder.json(&["cat"])[0]["message"], HOSTILE);
    assert_eq!(folder.ringtape(&["cat", "--format", "message"]).stdout, format!("{HOSTILE}\n"));

    let csv = folder.ringtape(&["cat", "--format", "csv"]).stdout;
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let header = reader.headers().unwrap().clone();
    let row = reader.records().next().unwrap().unwrap();
    let cell = |name| &row[header.iter().position(|heading| heading == name).unwrap()];
    assert!(cell("message").starts_with("'=cmd|") && cell("message").ends_with('🎉'));
    assert!(cell("thread").starts_with("'@"));
    assert_eq!(serde_json::from_str::<Value>(cell("fields")).unwrap()["HOSTILE"], HOSTILE);
}

/// What a command prints when its stdout is a terminal.
#[cfg(target_os = "linux")]
fn on_terminal(mut command: std::process::Command) -> String {
    use rustix::pty::*;
    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    unlockpt(&master).unwrap();
    let terminal =
        ioctl_tiocgptpeer(&master, OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC);
    command.stdout(terminal.unwrap()).stderr(Stdio::null()).env("TERM", "xterm");
    assert!(command.status().unwrap().success());
    drop(command);
    let mut output = Vec::new();
    // It ends with an error, once all is read and the other side is closed.
    let _ = std::fs::File::from(master).read_to_end(&mut output);
    String::from_utf8(output).unwrap()
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_gets_colour_unless_no_color_and_never_raw_messages() {
    let program = program(|| {
        ringtape::init().unwrap();
        warn!("a\u{1b}b");
    });
    let folder = traced(&program, &[]);
    let show = |arguments: &[&str], no_color: &str| {
        let mut command = folder.ringtape_command(arguments);
        command.env("NO_COLOR", no_color).env_remove("CLICOLOR").env_remove("CLICOLOR_FORCE");
        on_terminal(command)
    };
    assert!(show(&["cat"], "").contains("\u{1b}[33mWARN"));
    assert!(!show(&["cat"], "1").contains('\u{1b}'));
    assert_eq!(show(&["cat", "--format", "message"], "").trim_end(), "a\\u{1b}b");
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    let program = program(|| {
        ringtape::init().unwrap();
        (0..30_000).for_each(|number| info!("event {number}"));
    });
    let folder = traced(&program, &[]);
    for format in ["text", "message", "json", "csv"] {
        let mut command = folder.ringtape_command(&["cat", ".", "--format", format]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 100]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]), "{format}");
        if let Ok(full) = std::fs::File::options().write(true).open("/dev/full") {
            assert!(
                finish(command.stdout(full)).exited(2).stderr.contains("cannot write the output")
            );
        }
    }
}

#[test]
fn very_long_lines_keep_their_order() {
    let program = program(|| {
        ringtape::init().unwrap();
        for number in 0..12_000usize {
            info!("{number:width$}", width = if number % 50 == 0 { 60_000 } else { 1 });
        }
    });
    let lines = messages(&traced(&program, &[]), &[]);
    assert!(lines.iter().map(|line| line.trim().parse::<usize>().unwrap()).eq(0..12_000));
}
