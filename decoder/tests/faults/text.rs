//! Strings in a trace stay text, in every command's output.

use crate::support::*;
use ringtape::{context, count, info, row, span};
use ringtape_format::text::is_control;
use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path, thread};

/// It sets the title, clears the screen in two ways, reverses the text and forges a line.
macro_rules! nasty {
    () => {
        "\x1b]0;owned\x07\x1b[2J\u{9b}2J\u{202e}\r\nFORGED\u{2028}\x08"
    };
}
const NASTY: &str = nasty!();
const WORLD: &str = "订单 مرحبا 👩‍💻🎉";

fn record_nasty_text() {
    ringtape::init().unwrap();
    let body = || {
        let _context = context!("{NASTY}");
        let _span = span!("work", "{NASTY}");
        drop(span!("\x1b[2J\nFORGED"));
        info!(target: "\x1b[2J\nFORGED", "\x1b[2J {NASTY} {:?} {}", [NASTY], '\x1b');
        info!("{WORLD}");
        count!("\x1b[2J\nFORGED calls");
        row!("rows", text = NASTY, world = WORLD);
        let _open = span!("open", "{NASTY}");
        std::mem::forget(_open);
    };
    thread::Builder::new().name(NASTY.into()).spawn(body).unwrap().join().unwrap();
    panic!("{NASTY}");
}

#[test]
fn no_command_lets_a_string_act_on_the_terminal_or_forge_a_line() {
    if skips("TEST_SANITIZER", "long thread names are cut") {
        return;
    }
    let nasty = program(record_nasty_text);
    let folder = Folder::new();
    folder.run(&nasty, &[("RINGTAPE_FILE", concat!(nasty!(), ".rtape"))]);
    for command in [
        "cat",
        "cat --format json",
        "info",
        "info --format json",
        "ls",
        "stats",
        "stats --format json",
        "hist work",
        "hist work --by tid",
        "hist unknown",
        "slowest work",
        "slowest work --format json",
        "diff . .",
    ] {
        let ended = folder.ringtape(&command.split(' ').collect::<Vec<_>>());
        assert_eq!(ended.status.success(), command != "hist unknown", "{command}: {ended:?}");
        for line in ended.stdout.split('\n').chain(ended.stderr.split('\n')) {
            assert!(
                !line.contains(is_control) && !line.starts_with("FORGED"),
                "{command}: {line:?}"
            );
        }
    }
    assert!(folder.ringtape(&["cat"]).stdout.contains(WORLD));
    let events = folder.json(&["cat"]);
    assert!(events.iter().any(|it| it["thread"] == NASTY && it["message"] == WORLD));
}

#[test]
fn live_output_is_as_harmless() {
    let nasty = program(|| {
        ringtape::warn!("before init {NASTY}");
        ringtape::init().unwrap();
        info!(target: "\x1b[2J", "{NASTY} {WORLD}");
        ringtape::fatal!("{NASTY}");
    });
    for style in ["debug", "cpu", "plain"] {
        let settings = [("RINGTAPE_ECHO", "info"), ("RINGTAPE_ECHO_STYLE", style)];
        let printed = Folder::new().run(&nasty, &settings).stderr;
        assert!(printed.contains(WORLD) && printed.matches("FORGED").count() >= 3, "{printed}");
        let is_harmful = |line: &str| line.contains(is_control) || line.starts_with("FORGED");
        assert!(!printed.split('\n').any(is_harmful), "{printed:?}");
    }
}

#[test]
fn no_cell_is_a_formula() {
    let formulas = program(|| {
        ringtape::init().unwrap();
        let body = || {
            for text in ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=A1", "\r=A1", " =A1", "a\",=A1"] {
                let _span = span!("=A1", "{text}");
                info!(target: "=A1", "{text}");
                count!("@A1");
                row!("rows", text = text, number = -1);
            }
        };
        thread::Builder::new().name("=A1".into()).spawn(body).unwrap().join().unwrap();
    });
    let folder = Folder::new();
    folder.run(&formulas, &[]).succeeded();
    for command in ["cat", "stats", "hist =A1", "slowest =A1", "diff . .", "table rows"] {
        let arguments: Vec<_> = command.split(' ').chain(["--format", "csv"]).collect();
        let output = folder.ringtape(&arguments).succeeded().stdout;
        let mut rows = csv::ReaderBuilder::new().has_headers(false).from_reader(output.as_bytes());
        let rows: Vec<_> = rows.records().map(Result::unwrap).collect();
        assert!(rows.len() > 1, "{command}");
        for cell in rows.iter().flatten().filter(|cell| cell.parse::<f64>().is_err()) {
            assert!(!cell.trim_start().starts_with(['=', '+', '-', '@']), "{command}: {cell:?}");
        }
    }
}

#[test]
fn json_stays_valid_with_values_that_it_has_no_words_for() {
    let awkward = program(|| {
        ringtape::init().unwrap();
        let (nan, infinite, wide, narrow) = (f64::NAN, f32::NEG_INFINITY, u128::MAX, i128::MIN);
        let path = Path::new(OsStr::from_bytes(b"caf\xe9"));
        info!("{nan} {infinite} {wide} {narrow} {path:?}");
        ringtape::gauge!("not a number", f64::NAN);
        ringtape::gauge!("infinite", f64::INFINITY);
    });
    let folder = Folder::new();
    let mut command = folder.program(&awkward);
    finish(command.env("RINGTAPE_FILE", OsStr::from_bytes(b"caf\xe9.rtape"))).succeeded();
    let expected = serde_json::json!({
        "nan": "NaN",
        "infinite": "-inf",
        "wide": u128::MAX.to_string(),
        "narrow": i128::MIN.to_string(),
        "path": "caf\u{fffd}",
    });
    assert_eq!(folder.json(&["cat"])[0]["fields"], expected);
    assert_eq!(folder.json(&["stats"])[0]["gauges"].as_array().unwrap().len(), 2);
    assert_eq!(folder.json(&["info"]).len(), 1);
}
