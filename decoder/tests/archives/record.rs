//! `ringtape record`, around a command and beside a folder.

use crate::{common::*, support::*};
use rustix::process::Signal;
use std::{fs, os::unix::process::ExitStatusExt, process::Command};

fn record(folder: &Folder, options: &[&str], command: &[String]) -> Command {
    let mut record = folder.ringtape_command(&[&["record", "-o", OUT], options, &["--"]].concat());
    record.args(command).envs([SMALL_RING, PATIENT]);
    record
}

/// A shell that runs `script`, in which `"$@"` is the program.
fn shell(script: &str, program: &Program) -> Vec<String> {
    ["sh", "-c", script, "sh"].map(String::from).into_iter().chain(program.words()).collect()
}

fn count_from_variable() {
    let from: u64 = std::env::var("FROM").map_or(0, |from| from.parse().unwrap());
    ringtape::init().unwrap();
    count(from..from + 10_000);
}

fn file_names(folder: &Folder) -> Vec<String> {
    let entries = fs::read_dir(folder.path()).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_command_and_its_children_go_into_one_archive() {
    let counter = program(count_from_variable);
    let folder = Folder::new();
    let script = r#""$@"; FROM=10000 "$@"; FROM=20000 "$@"; exit 9"#;
    let mut command = record(&folder, &["--when-full", "Wait"], &shell(script, &counter));
    assert_eq!(finish(&mut command).exited(9).stderr, "");
    assert_eq!(file_names(&folder), [OUT]);
    assert_eq!(counted(&folder, &[OUT]), [(0, 30_000)]);
    assert_eq!(folder.json(&["info", OUT]).len(), 3);
}

#[test]
fn a_child_that_outlives_the_command_is_waited_for() {
    let late = program(|| {
        ringtape::init().unwrap();
        fs::write("started", "").unwrap();
        std::thread::sleep(std::time::Duration::from_millis(300));
        count(0..10_000);
    });
    let folder = Folder::new();
    let script = r#""$@" & until [ -e started ]; do sleep 0.01; done"#;
    finish(&mut record(&folder, &["--when-full", "wait"], &shell(script, &late))).succeeded();
    assert_eq!(counted(&folder, &[OUT]), [(0, 10_000)]);
}

fn count_and_rest() {
    ringtape::init().unwrap();
    count(0..100);
    say("resting");
    pause();
}

#[test]
fn signals_reach_the_command_and_its_death_is_passed_on() {
    let rester = program(count_and_rest);
    for signal in [Signal::TERM, Signal::USR1] {
        let folder = Folder::new();
        let mut recorder = Running::new(&mut record(&folder, &[], &rester.words()));
        recorder.hear();
        let _open = recorder.child.stdin.take();
        send(&recorder, signal);
        assert_eq!(recorder.wait().signal(), Some(signal.as_raw()));
        assert_eq!(counted(&folder, &[OUT]), [(0, 100)]);
        assert_eq!(info(&folder, OUT)["ended"], "killed");
        assert_eq!(file_names(&folder), [OUT]);
    }
}

#[test]
fn a_signal_that_was_ignored_stays_ignored_for_the_command() {
    let folder = Folder::new();
    let record = folder.ringtape_command(&[
        "record",
        "-o",
        OUT,
        "--",
        "sh",
        "-c",
        "kill -HUP $$; echo survived",
    ]);
    let mut ignoring = folder.command(["sh", "-c", "trap '' HUP; exec \"$@\"", "-"]);
    let output = finish(ignoring.arg(record.get_program()).args(record.get_args())).succeeded();
    assert_eq!(output.stdout, "survived\n");
    assert!(output.stderr.contains("sh recorded nothing"), "{}", output.stderr);
}

#[test]
fn what_a_killed_record_left_is_read_and_then_saved_by_the_next() {
    let twice = program(|| {
        count_and_rest();
        count(100..200);
        say("done");
    });
    let folder = Folder::new();
    let mut recorder = Running::new(&mut record(&folder, &[], &twice.words()));
    recorder.hear();
    eventually(|| folder.ringtape(&["info", OUT]).status.success());
    let input = recorder.child.stdin.take();
    recorder.kill();
    drop(input);
    assert_eq!(recorder.hear(), "done");
    eventually(|| info(&folder, OUT)["ended"] == "exit");
    assert_eq!(counted(&folder, &[OUT]), [(0, 200)]);

    finish(&mut record(&folder, &[], &["true".to_owned()])).succeeded();
    assert_eq!(file_names(&folder), [OUT]);
    assert_eq!(counted(&folder, &[OUT]), [(0, 200)]);
}

#[test]
fn as_pid_1_it_reaps_orphans_and_reports_a_signal_in_its_status() {
    let counter = program(count_from_variable);
    let folder = Folder::new();
    let unshare = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"];
    if !folder.command(unshare).arg("true").output().is_ok_and(|it| it.status.success()) {
        return skip(Need::UserAndPidNamespaces);
    }
    let script = r#""$@"; orphan=$( (true & echo $!) )
        while [ -e /proc/$orphan ]; do sleep 0.01; done
        kill -TERM 1; sleep 60"#;
    for from in ["0", "10000"] {
        let record = record(&folder, &["--when-full", "wait"], &shell(script, &counter));
        let mut command = folder.command(unshare);
        command.arg(record.get_program()).args(record.get_args()).envs([PATIENT, ("FROM", from)]);
        finish(&mut command).exited(128 + libc::SIGTERM);
    }
    assert_eq!(counted(&folder, &[OUT]), [(0, 20_000)]);
}

#[test]
fn a_sidecar_salvages_dead_runs_once_and_cleans_up_after_saved_ones() {
    let dier = program(|| {
        count_from_variable();
        die();
    });
    let counter = program(count_from_variable);
    let folder = Folder::new();
    folder.run(&dier, &[]);
    for (from, rotation) in [("10000", "1G"), ("20000", "16K"), ("30000", "16K")] {
        let mut sidecar = start_sidecar(&folder, &["--keep", "1", "--rotate-size", rotation]);
        folder.run(&counter, &[WAIT, PATIENT, SMALL_RING, ("FROM", from)]).succeeded();
        send(&sidecar, Signal::INT);
        assert!(sidecar.wait().success());
    }
    assert_eq!(folder.files("rtape").len(), 1, "the newest run");
    remove_ring_files(&folder);
    assert_eq!(counted(&folder, &["."]), [(0, 40_000)]);
    let events = |file: &std::path::PathBuf| counted(&folder, &[name(file)]);
    let stored = folder.files("rtar").iter().flat_map(events).map(|(a, b)| b - a).sum::<u64>();
    assert_eq!(stored, 40_000);
}

#[test]
fn a_program_with_its_own_archive_can_be_watched_too() {
    let counter = program(count_and_rest);
    let folder = Folder::new();
    let mut sidecar = start_sidecar(&folder, &[]);
    folder.run(&counter, &[("RINGTAPE_ARCHIVE", "own.rtar"), WAIT, PATIENT]).succeeded();
    send(&sidecar, Signal::TERM);
    assert!(sidecar.wait().success());
    remove_ring_files(&folder);
    assert_eq!([OUT, "own.rtar"].map(|file| counted(&folder, &[file])), [[(0, 100)]; 2]);
}

#[test]
fn mistakes_are_named() {
    let folder = Folder::new();
    let refusal = |arguments: &[&str]| {
        folder.ringtape(&[&["record", "-o"], arguments].concat()).exited(2).stderr
    };
    assert!(refusal(&[OUT, "--", "./no-such-program"]).contains("cannot run ./no-such-program"));
    assert!(refusal(&[OUT]).contains("--dir"));
    assert!(refusal(&[OUT, "--rotate-age", "5", "--", "true"]).contains("with its unit"));
    assert!(refusal(&["-", "--", "true"]).contains("must name a file"));
    let _sidecar = start_sidecar(&folder, &[]);
    assert!(refusal(&[OUT, "--dir", "."]).contains("is being written by another process"));
    assert!(refusal(&["other.rtar", "--dir", "."]).contains("by another `ringtape record`"));
}

/// The unit in the deployment guide, stopped as its `KillMode` says.
#[test]
fn the_documented_service_gets_one_sigterm_and_its_events_are_found() {
    let engine = program(|| {
        let mut signals =
            signal_hook::iterator::Signals::new([libc::SIGTERM, libc::SIGWINCH]).unwrap();
        ringtape::init().unwrap();
        count(0..100);
        ringtape::flush().unwrap();
        say("ready");
        signals.forever().take(2).for_each(say);
    });
    let page = include_str!("../../../docs/deployment.md");
    let (_, unit) = page.split_once("ExecStart=/usr/local/bin/ringtape ").unwrap();
    let (start, rest) = unit.split_once(" /usr/local/bin/engine\n").unwrap();
    assert!(rest.split("```").next().unwrap().contains("\nKillMode=mixed\n"));
    let cat = rest.lines().find_map(|line| line.strip_prefix("$ sudo ringtape ")).unwrap();
    let (start, cat) = (start.replace("%S", "lib"), cat.replace("/var/lib", "lib"));
    let folder = Folder::new();
    fs::create_dir_all(folder.join("lib/engine")).unwrap();
    let last_events = || {
        let cat: Vec<&str> = cat.split(' ').skip(1).collect();
        counted(&folder, &cat)
    };

    let mut service = folder.ringtape_command(&Vec::from_iter(start.split(' ')));
    service.args(engine.words()).env_remove("RINGTAPE_DIR").env("RUNTIME_DIRECTORY", folder.path());
    let mut service = Running::new(service.envs([PATIENT]));
    service.hear();
    assert_eq!(last_events(), [(50, 100)]);
    // A second SIGTERM would be heard before the signal that follows it.
    for signal in [Signal::TERM, Signal::WINCH] {
        send(&service, signal);
        assert_eq!(service.hear(), signal.as_raw().to_string());
    }
    assert!(service.wait().success());
    assert_eq!(last_events(), [(50, 100)]);
}
