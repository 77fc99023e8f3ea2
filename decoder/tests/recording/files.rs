//! Where ring files go, and which are kept.

use crate::support::*;
use std::{fs, os::unix::fs::PermissionsExt};

fn crash_with_label() {
    ringtape::init().unwrap();
    ringtape::info!("{}", std::env::var("LABEL").unwrap_or_default());
    say(ringtape::path().unwrap().display());
    pause();
    std::process::abort();
}

fn all_messages(folder: &Folder) -> Vec<String> {
    let output = folder.ringtape(&["cat", ".", "--grep", "^\\w*$", "--format", "message"]);
    output.succeeded().stdout.lines().map(String::from).collect()
}

#[test]
fn after_fifty_crashes_the_first_is_still_there() {
    let writer = program(crash_with_label);
    for file in ["", "fixed.rtape"] {
        let folder = Folder::new();
        for run in 1..=50 {
            folder.run(
                &writer,
                &[("LABEL", &run.to_string()), ("RINGTAPE_FILE", file), ("RINGTAPE_KEEP", "2")],
            );
        }
        assert_eq!(all_messages(&folder), ["1", "48", "49", "50"]);
    }
}

#[test]
fn two_live_processes_never_share_a_path_and_files_are_private() {
    let writer = program(crash_with_label);
    let folder = Folder::new();
    let start = |label| {
        let mut running = folder.start(
            &writer,
            &[("LABEL", label), ("RINGTAPE_FILE", "one.rtape"), ("RINGTAPE_KEEP", "0")],
        );
        (running.hear(), running)
    };
    let ((first, _first), (second, _second)) = (start("a"), start("b"));
    assert_ne!(first, second);
    assert_eq!(fs::metadata(second).unwrap().permissions().mode() & 0o777, 0o600);
    folder.ringtape(&["clean"]).succeeded();
    assert_eq!(all_messages(&folder), ["a", "b"]);

    let mut third = folder.start(&writer, &[("RINGTAPE_FILE", "pid-%p.rtape")]);
    assert!(third.hear().ends_with(&format!("/pid-{}.rtape", third.child.id())));
}

#[test]
fn kept_traces_stay_within_the_size() {
    let writer = program(crash_with_label);
    let folder = Folder::new();
    for run in 1..=12 {
        folder.run(
            &writer,
            &[("LABEL", &run.to_string()), ("RINGTAPE_MAX_SIZE", "6 mb"), ("RINGTAPE_KEEP", "99")],
        );
        let size: u64 =
            folder.files("rtape").iter().map(|file| file.metadata().unwrap().len()).sum();
        assert!(size <= 6 << 20);
    }
    let messages = all_messages(&folder);
    assert_eq!((&*messages[0], &**messages.last().unwrap()), ("1", "12"));
}

#[test]
fn the_default_folder_is_under_the_runtime_directory() {
    let writer = program(crash_with_label);
    let folder = Folder::new();
    let run = finish(
        folder.program(&writer).env("RINGTAPE_DIR", "").env("RUNTIME_DIRECTORY", folder.path()),
    );
    assert!(run.said()[0].starts_with(folder.join("ringtape/").to_str().unwrap()));
    assert_eq!(folder.join("ringtape").metadata().unwrap().permissions().mode() & 0o777, 0o700);
}

#[test]
fn a_snapshot_is_of_its_own_run_whatever_took_the_path() {
    let writer = program(|| {
        ringtape::init().unwrap();
        ringtape::info!("{}", std::env::var("LABEL").unwrap());
        say("started");
        pause();
        ringtape::snapshot("now.rtar").unwrap();
    });
    let folder = Folder::new();
    let start = |label| folder.start(&writer, &[("RINGTAPE_FILE", "run.rtape"), ("LABEL", label)]);
    let mut first = start("first");
    first.hear();
    fs::remove_file(folder.join("run.rtape")).unwrap();
    let mut second = start("second");
    second.hear();
    first.go_on();
    assert!(first.wait().success());
    assert_eq!(folder.json(&["cat", "now.rtar"])[0]["message"], "first");
}
