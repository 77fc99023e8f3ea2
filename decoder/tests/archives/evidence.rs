//! What snapshots and `ringtape record` add to a run: names for its frames, and signals from outside.
#![cfg(target_os = "linux")]

use crate::{common::*, support::*};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use std::{env, ffi::OsString, fs, path::PathBuf};

#[inline(never)]
fn the_early_warning() {
    ringtape::backtrace!(ringtape::Level::Info, "early");
}

#[inline(never)]
fn the_last_call() {
    std::process::abort();
}

fn warn_wrap_and_abort() {
    ringtape::init().unwrap();
    the_early_warning();
    count(0..5000);
    std::panic::catch_unwind(|| panic!("late")).unwrap_err();
    the_last_call();
}

/// A program under another name, which is gone when the folder is dropped.
fn as_engine(program: &Program) -> (tempfile::TempDir, Vec<OsString>) {
    let disk = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (original, link) = (env::current_exe().unwrap(), disk.path().join("engine"));
    fs::hard_link(&original, &link).unwrap();
    let words = program.words().into_iter().map(PathBuf::from);
    (disk, words.map(|word| if word == original { link.clone() } else { word }.into()).collect())
}

fn cannot_run() -> bool {
    skips("TEST_STATIC", "musl has no unwind tables")
        || skips("TEST_SANITIZER", "it handles aborts")
}

#[test]
fn snapshots_and_reports_read_without_the_binary() {
    let program = program(warn_wrap_and_abort);
    if cannot_run() {
        return;
    }
    let (folder, (disk, words)) = (Folder::new(), as_engine(&program));
    finish(folder.command(words).envs([SMALL_RING]));
    let text =
        |words: &[&str]| folder.ringtape(&[words, &["--last", "5"]].concat()).succeeded().stdout;
    let at_home = text(&["cat", "--format", "json"]);
    folder.ringtape(&["snapshot", "-o", "a.rtar"]).succeeded();
    drop(disk);

    let ring = text(&["cat"]);
    assert!(!ring.contains("the_last_call") && ring.contains(&own_build_id()), "{ring}");
    // A copy of a copy keeps them.
    folder.ringtape(&["snapshot", "a.rtar", "-o", "b.rtar"]).succeeded();
    assert_eq!(text(&["cat", "b.rtar", "--format", "json"]), at_home);
    let page = folder.ringtape(&["report", "b.rtar", "-o", "-"]).succeeded().stdout;
    assert!(page.contains("the_last_call at ") && page.contains("archives/evidence.rs:"));

    folder.ringtape(&["snapshot", "a.rtar", "-o", "redacted.rtar", "--redact"]).succeeded();
    let stack = folder.json(&["info", "redacted.rtar"])[0]["backtrace"].to_string();
    assert!(stack.contains("the_last_call at evidence.rs:") && !stack.contains('/'), "{stack}");
    assert!(text(&["cat", "redacted.rtar"]).contains("frames of std"));
}

#[test]
fn a_redacted_ending_names_its_thread_and_no_message() {
    let program = program(|| {
        ringtape::init().unwrap();
        let worker = std::thread::Builder::new().name("worker".into());
        let _ = worker.spawn(|| ringtape::fatal!("the key is {}", 4711)).unwrap().join();
    });
    let folder = Folder::new();
    folder.run(&program, &[]);
    let ending = |file| folder.json(&["info", file]).remove(0)["ending"].take();
    assert_eq!(ending("."), "aborted by fatal! in thread worker: the key is 4711");
    folder.ringtape(&["snapshot", "-o", "redacted.rtar", "--redact"]).succeeded();
    let tid = &folder.json(&["cat", "redacted.rtar"])[0]["tid"];
    assert_eq!(ending("redacted.rtar"), format!("aborted by fatal! in thread {tid}"));
}

#[test]
fn a_finished_record_names_the_frames_that_the_ring_has_lost_too() {
    let program = program(warn_wrap_and_abort);
    if cannot_run() {
        return;
    }
    let (folder, (disk, words)) = (Folder::new(), as_engine(&program));
    let mut record = folder.ringtape_command(&["record", "-o", OUT, "--rotate-size", "16K", "--"]);
    finish(record.args(words).envs([WAIT, PATIENT, SMALL_RING]));
    drop(disk);
    let text = folder.ringtape(&["cat", ".", "--grep", "early|late|died"]).succeeded().stdout;
    for function in ["::the_early_warning at ", "::warn_wrap_and_abort::{", "::the_last_call at "] {
        assert!(text.contains(function), "{function}: {text}");
    }
    assert!(!text.contains("the engine with build id"), "{text}");
}

#[test]
#[allow(unsafe_code)]
fn record_names_the_signal_that_it_passed_on_or_that_ended_its_child() {
    let resting = program(|| {
        extern "C" fn leave(_: i32) {
            std::process::exit(0);
        }
        ringtape::init().unwrap();
        // SAFETY: the handler has the signature that the kernel calls, and the program only waits.
        unsafe { libc::signal(libc::SIGHUP, leave as *const () as usize) };
        count(0..5000);
        say(std::process::id());
        pause();
    });
    let passed_on = "was stopped by SIGTERM, which `ringtape record` passed on";
    for (signal, to_record, ended, name, says) in [
        (Signal::TERM, true, "killed", "SIGTERM", passed_on),
        (Signal::TERM, false, "killed", "SIGTERM", "was stopped by SIGTERM\n"),
        (Signal::KILL, false, "killed", "SIGKILL", "was killed by SIGKILL\n"),
        (Signal::HUP, true, "exit", "SIGHUP", ", after `ringtape record` had passed on SIGHUP"),
    ] {
        let folder = Folder::new();
        // Under `nohup`, SIGHUP would not be passed on.
        let mut record = folder.command(["env", "--default-signal=HUP"]);
        let inner = folder.ringtape_command(&["record", "-o", OUT, "--"]);
        record.arg(inner.get_program()).args(inner.get_args()).args(resting.words());
        let mut record = Running::new(record.envs([WAIT, PATIENT, SMALL_RING]));
        let child = Pid::from_raw(record.hear().parse().unwrap()).unwrap();
        let _stays_paused = record.child.stdin.take();
        kill_process(if to_record { Pid::from_child(&record.child) } else { child }, signal)
            .unwrap();
        record.wait();

        folder.ringtape(&["snapshot", OUT, "-o", "copy.rtar"]).succeeded();
        let info = folder.json(&["info", "copy.rtar"]).remove(0);
        let found = ["ended", "stop_signal", "passed_on_signal", "signal"].map(|key| &info[key]);
        assert_eq!(json!(found), json!([ended, name, to_record.then_some(name), null]));
        let text = folder.ringtape(&["info", OUT]).stdout;
        assert!(text.contains(says), "{text}");
        let page = folder.ringtape(&["report", OUT, "-o", "-"]).stdout;
        assert_eq!(page.contains("verdict bad"), signal == Signal::KILL, "{name}");
    }
}
