//! Live output.

use crate::support::*;
use regex::Regex;
use ringtape::{debug, disable_all_debug_logging, enable_debug_logging, trace};
use std::{process::Stdio, thread};

fn say_all(round: u8) {
    debug!(target: "a::b", "b{round}");
    debug!(target: "a::b::c", "c{round}");
    debug!(target: "a::bc", "sibling");
    trace!(target: "a::b", "too fine");
    ringtape::info!(target: "other", "o{round}");
}

#[test]
fn debug_logging_can_be_turned_on_and_off_with_or_without_init() {
    let writer = program(|| {
        if std::env::var_os("INIT").is_some() {
            ringtape::Config::new().filter("info").init().unwrap();
        }
        say_all(1);
        thread::spawn(|| ["a.b", "a::b"].map(enable_debug_logging)).join().unwrap();
        say_all(2);
        disable_all_debug_logging();
        say_all(3);
    });
    let line = Regex::new(
        r"^(DEBUG|INFO):\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3}:(a::b|a::b::c|other):\d+: (\w+)$",
    )
    .unwrap();
    for init in ["INIT", "NO_INIT"] {
        let folder = Folder::new();
        let run = folder.run(&writer, &[(init, "1"), ("RINGTAPE_ECHO", "other=info")]).succeeded();
        let messages: Vec<_> =
            run.stderr.lines().map(|text| line.captures(text).expect(text)[3].to_owned()).collect();
        assert_eq!(messages, ["o1", "b2", "c2", "o2", "o3"]);
        match init {
            "INIT" => assert_eq!(folder.messages(), ["o1", "o2", "o3"]),
            _ => assert!(folder.files("rtape").is_empty()),
        }
    }
}

#[test]
fn cpu_time_is_shown_live_and_offline() {
    let writer = program(|| {
        ringtape::init().unwrap();
        debug!(target: "gc", "swept \u{1b}[2J");
    });
    let folder = Folder::new();
    let run =
        folder.run(&writer, &[("RINGTAPE_ECHO", "gc"), ("RINGTAPE_ECHO_STYLE", "CPU")]).succeeded();
    assert!(
        Regex::new(r"^\[[ \d]{4}\.\d{3}\] gc: swept \\u\{1b\}\[2J\n$")
            .unwrap()
            .is_match(&run.stderr),
        "{}",
        run.stderr
    );
    assert!(folder.ringtape(&["cat", "--time", "cpu"]).stderr.contains("RINGTAPE_CPU_TIME"));
    folder.run(&writer, &[("RINGTAPE_CPU_TIME", "1")]).succeeded();
    let offline = folder.ringtape(&["cat", "--time", "cpu"]).succeeded().stdout;
    assert!(Regex::new(r"^\[ *\d+\.\d{3,}\] .*swept").unwrap().is_match(&offline), "{offline}");
}

#[test]
#[allow(unsafe_code)]
fn lines_never_interleave_and_a_closed_stderr_is_harmless() {
    let writer = program(|| {
        // SAFETY: it takes no pointer. A C program has this disposition.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        thread::scope(|scope| {
            for letter in ["a", "b", "c"] {
                scope.spawn(move || (0..30).for_each(|_| debug!(target: "t", "{letter:x>20000}")));
            }
        });
    });
    let (folder, variables) =
        (Folder::new(), [("RINGTAPE_ECHO", "on"), ("RINGTAPE_ECHO_STYLE", "plain")]);
    let stderr = folder.run(&writer, &variables).succeeded().stderr;
    assert_eq!(
        stderr
            .lines()
            .filter(|line| line.starts_with("DEBUG t: x") && line.len() == 20_009)
            .count(),
        90
    );

    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    assert!(
        folder
            .program(&writer)
            .envs(variables)
            .stdout(Stdio::null())
            .stderr(closed)
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn debug_print_follows_its_own_variable_only() {
    let writer = program(|| {
        ringtape::init().unwrap();
        ringtape::debug_print!("x = {}", 1);
    });
    let folder = Folder::new();
    assert_eq!(folder.run(&writer, &[("RINGTAPE_ECHO", "trace")]).succeeded().stderr, "");
    assert!(folder.messages().is_empty());
    assert_eq!(
        folder
            .run(&writer, &[("RINGTAPE_PRINT", "1"), ("RINGTAPE_FILTER", "off")])
            .succeeded()
            .stderr,
        "x = 1\n"
    );
    assert_eq!(folder.messages(), ["x = 1"]);
}
