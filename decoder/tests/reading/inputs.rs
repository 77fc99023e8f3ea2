//! Which files are read, and what is said of those that cannot be.

use crate::{support::*, *};
use ringtape::info;
use std::fs;

#[test]
fn with_no_file_the_newest_is_read_and_earlier_crashes_are_named() {
    let program = program(|| {
        ringtape::init().unwrap();
        info!("{}", std::process::id());
        say(std::process::id());
        std::env::var("DIE").is_ok().then(die);
    });
    let folder = Folder::new();
    assert!(folder.ringtape(&["cat"]).exited(2).stderr.contains("there is no trace"));
    let first = folder.run(&program, &[("DIE", "1")]).said()[0].to_owned();
    let second = folder.run(&program, &[]).said()[0].to_owned();
    let newest = folder.ringtape(&["cat", "--format", "message"]).succeeded();
    assert_eq!(newest.stdout.trim(), second);
    let remarks: Vec<&str> = newest.stderr.lines().collect();
    assert!(remarks[0].contains("reading") && remarks[0].contains(&format!("pid {second}")));
    assert!(remarks[1].contains("crashed") && remarks[1].contains(&format!("pid {first}")));

    assert_eq!(messages(&folder, &["--pid", &first]), [&*first]);
    assert_eq!(messages(&folder, &[".", "--pid", &first]), [&*first]);
    let name = std::env::current_exe().unwrap();
    assert_eq!(messages(&folder, &["--program", name.to_str().unwrap()]), [&*second]);
    assert!(folder.ringtape(&["cat", "--program", "other"]).exited(2).stderr.contains("of other"));
}

#[test]
fn processes_merge_by_time_and_copies_count_once() {
    let program = program(|| {
        ringtape::init().unwrap();
        for turn in 0.. {
            pause();
            info!("{} {turn}", std::env::var("NAME").unwrap());
            // Two processes agree on the time to within their clocks' accuracy.
            std::thread::sleep(std::time::Duration::from_millis(1));
            say("done");
        }
    });
    let folder = Folder::new();
    let mut both = ["a", "b"].map(|name| folder.start(&program, &[("NAME", name)]));
    for turn in [0, 1, 1, 0] {
        both[turn].go_on();
        both[turn].hear();
    }
    both.iter_mut().for_each(Running::kill);
    fs::copy(&folder.files("rtape")[0], folder.join("copy.rtape")).unwrap();
    assert_eq!(messages(&folder, &[".", "copy.rtape"]), ["a 0", "b 0", "b 1", "a 1"]);
    assert_eq!(folder.json(&["info", "."]).len(), 2);
}

#[test]
fn a_file_that_is_no_trace_is_named_for_what_it_is() {
    let program = program(|| {
        ringtape::init().unwrap();
        (0..20_000).for_each(|number| info!("{number}"));
    });
    let folder = traced(&program, &[]);
    let path = folder.files("rtape").remove(0);
    let whole = fs::read(&path).unwrap();
    let newer = [&whole[..8], &[99], &whole[9..]].concat();
    for (bytes, says) in [
        (&b""[..], "is empty"),
        (b"2026-01-31 INFO started", "is not a ringtape trace"),
        (&newer, "newer format version 99"),
        (&whole[..5000], "cut off"),
    ] {
        fs::write(folder.join("bad"), bytes).unwrap();
        assert!(folder.ringtape(&["cat", "bad"]).exited(2).stderr.contains(says), "{says}");
        let both =
            folder.ringtape(&["cat", "bad", path.to_str().unwrap(), "--last", "1"]).exited(3);
        assert!(both.stderr.contains(says) && both.stdout.ends_with("19999\n"), "{says}");
    }
    assert!(
        folder.ringtape(&["info", "absent", "."]).exited(2).stderr.contains("cannot open absent")
    );
}

#[test]
fn damage_costs_only_its_chunk() {
    let program = program(|| {
        ringtape::init().unwrap();
        (0..20_000)
            .for_each(|number| info!("{number} {}", if number == 9000 { "MARK" } else { "" }));
    });
    let folder = traced(&program, &[]);
    let mut bytes = fs::read(&folder.files("rtape")[0]).unwrap();
    let at = bytes.windows(4).position(|window| window == b"MARK").unwrap();
    fs::write(folder.join("cut"), &bytes[..at]).unwrap();
    bytes[at..at + 64].fill(0);
    fs::write(folder.join("hit"), &bytes).unwrap();

    let hit = folder.ringtape(&["cat", "hit", "--format", "json"]).exited(3);
    let records = hit.json();
    let [mark] = of_kind(&records, "lost")[..] else { panic!("{}", hit.stderr) };
    let count = mark["count"].as_u64().unwrap();
    assert!(mark["cause"] == "damaged" && count < 2500 && hit.stderr.contains("hit is damaged"));
    assert_eq!(records.len() as u64 - 1 + count, 20_000);
    assert_eq!(
        folder.ringtape(&["info", "hit", "--format", "json"]).exited(3).json()[0]["damaged"],
        count
    );

    let cut = folder.ringtape(&["cat", "cut", "--format", "message"]).exited(3);
    assert!(cut.stderr.contains("cut off") && cut.stdout.lines().count() >= 8999, "{}", cut.stderr);
}

/// The most memory that `command` had, in KiB, while it wrote its output.
#[cfg(target_os = "linux")]
fn peak_memory(mut command: std::process::Command) -> u64 {
    use std::io::Read;
    let mut running = Running::new(&mut command);
    let (mut peak, buffer) = (0, &mut vec![0; 1 << 20]);
    while running.stdout.read_exact(buffer).is_ok() {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", running.child.id())).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        peak = line.map_or(peak, |line| line.trim_end_matches("kB").trim().parse().unwrap());
    }
    peak
}

#[test]
#[cfg(target_os = "linux")]
fn memory_does_not_grow_with_the_trace() {
    if skips("TEST_SANITIZER", "it holds on to freed memory") {
        return;
    }
    let program = program(|| {
        ringtape::init().unwrap();
        let (_whole, text) = (ringtape::span!("whole"), "x".repeat(2000));
        (0..std::env::var("COUNT").unwrap().parse().unwrap())
            .for_each(|_: u32| info!("{text:.99}"));
    });
    // The rings are alike, as a reader holds a number of chunks, and a larger ring has larger ones.
    let [small, large] = ["20000", "60000"].map(|count| {
        let (folder, disk) = (Folder::new(), tempfile::tempdir().unwrap());
        let path = disk.path().join("large.rtape");
        let settings =
            [("COUNT", count), ("RINGTAPE_RING_SIZE", "126M"), ("RINGTAPE_MAX_SIZE", "1G")];
        finish(folder.program(&program).envs(settings).env("RINGTAPE_FILE", &path)).succeeded();
        peak_memory(folder.ringtape_command(&["cat", path.to_str().unwrap()]))
    });
    assert!(small > 0 && large < small + (24 << 10), "{small} KiB, then {large} KiB");
}

#[test]
fn the_hint_points_to_a_crash_before_a_kill_or_a_failure() {
    let program = program(|| {
        ringtape::init().unwrap();
        say(std::process::id());
        match &*std::env::var("END").unwrap() {
            "kill" => die(),
            "abort" => std::process::abort(),
            status => std::process::exit(status.parse().unwrap()),
        }
    });
    let folder = Folder::new();
    let run = |end| folder.run(&program, &[("END", end)]).said()[0].to_owned();
    let hint = || folder.ringtape(&["cat"]).stderr.lines().nth(1).unwrap().to_owned();
    let (killed, _) = (run("kill"), run("3"));
    assert!(hint().contains("SIGTERM or SIGKILL") && hint().contains(&format!("pid {killed},")));
    assert!(folder.ringtape(&["info", "--pid", &killed]).stdout.contains("SIGKILL or SIGTERM"));
    let (aborted, _) = (run("abort"), run("0"));
    assert!(hint().contains(&format!("pid {aborted},")), "{}", hint());
}
