//! After `kill -9`, of the program or of its drain, nothing is missing.

use crate::{common::*, support::*};
use rustix::process::Signal;
use std::{fs, thread, time::Duration};

/// Waits until the program has recorded up to `most` more events, and a little longer.
fn wait_a_random_while(folder: &Folder, random: &mut fastrand::Rng, most: u64) {
    let goal = acknowledged(folder)[0] + random.u64(1..most);
    eventually(|| acknowledged(folder)[0] >= goal);
    thread::sleep(Duration::from_micros(random.u64(..3000)));
}

#[test]
fn a_killed_program_reads_back_exactly_what_it_acknowledged() {
    let counter = program(count_for_ever);
    let mut random = fastrand::Rng::with_seed(5);
    for round in 0..24 {
        let folder = Folder::new();
        reset_acknowledged(&folder);
        let rotation = [("RINGTAPE_ROTATE_SIZE", if round % 2 == 0 { "8K" } else { "" })];
        let mut counter = folder.start(&counter, &[&LOSSLESS[..], &rotation].concat());
        wait_a_random_while(&folder, &mut random, 5000);
        counter.kill();
        let archives = folder.files("rtar");
        let archives: Vec<&str> = archives.iter().map(|path| name(path)).collect();
        assert_exactly_acknowledged(&folder, &archives);

        folder.ringtape(&[&["snapshot", "-o", "folded"], &archives[..]].concat()).succeeded();
        remove_ring_files(&folder);
        assert_exactly_acknowledged(&folder, &["folded"]);
        assert_eq!(info(&folder, "folded")["ended"], "killed");
    }
}

#[test]
fn a_killed_outside_drain_is_taken_over_without_gap_or_duplicate() {
    let counter = program(count_for_ever);
    let mut random = fastrand::Rng::with_seed(6);
    for round in 0..4 {
        let folder = Folder::new();
        reset_acknowledged(&folder);
        let options = ["--rotate-size", if round % 2 == 0 { "16K" } else { "1G" }];
        let mut sidecar = start_sidecar(&folder, &options);
        let mut counter = folder.start(&counter, &[WAIT, PATIENT, SMALL_RING]);
        // A program does not wait for a drain that has never come.
        eventually(|| acknowledged(&folder)[0] > 3000);
        for _ in 0..5 {
            wait_a_random_while(&folder, &mut random, 2000);
            sidecar.kill();
            sidecar = start_sidecar(&folder, &options);
        }
        wait_a_random_while(&folder, &mut random, 2000);
        sidecar.kill();
        counter.kill();
        let read = || {
            let archives = folder.files("rtar");
            assert_exactly_acknowledged(
                &folder,
                &Vec::from_iter(archives.iter().map(|it| name(it))),
            );
        };
        read();

        let mut salvager = start_sidecar(&folder, &options);
        send(&salvager, Signal::TERM);
        assert!(salvager.wait().success());
        remove_ring_files(&folder);
        read();
    }
}

/// Counts 5,000 on from `FROM`, and dies with most of the last chunk not yet in the archive.
fn count_and_die() {
    let from: u64 = std::env::var("FROM").map_or(0, |from| from.parse().unwrap());
    ringtape::init().unwrap();
    count(from..from + 5000);
    die();
}

#[test]
fn a_missing_ring_file_is_said_to_be_missing() {
    let dier = program(count_and_die);
    let folder = Folder::new();
    folder.run(&dier, &LOSSLESS);
    assert_eq!(info(&folder, OUT)["ended"], "killed");
    remove_ring_files(&folder);
    let output = folder.ringtape(&["cat", "--format", "message", OUT]).succeeded();
    assert!(output.stderr.contains("its ring file is gone"), "{}", output.stderr);
    assert!(matches!(runs_of(&output.stdout)[..], [(0, 2000..)]));
    assert_eq!(info(&folder, OUT)["ended"], "unknown");
}

#[test]
fn a_restart_folds_in_the_last_tail_and_only_appends() {
    let dier = program(count_and_die);
    let starter = program(|| ringtape::init().unwrap());
    for path in [OUT, "run.%p.rtar"] {
        let folder = Folder::new();
        let mut settings = LOSSLESS.to_vec();
        settings.extend([("RINGTAPE_ARCHIVE", path), ("RINGTAPE_KEEP", "0")]);
        let mut before = Vec::new();
        for from in ["0", "5000", "10000"] {
            folder.run(&dier, &[&settings[..], &[("FROM", from)]].concat());
            let now = fs::read(folder.join(OUT)).unwrap_or_default();
            assert!(now.starts_with(&before));
            before = now;
        }
        folder.run(&starter, &settings).succeeded();
        remove_ring_files(&folder);
        let output = folder.ringtape(&["cat", "--format", "message", "."]).succeeded();
        assert_eq!((runs_of(&output.stdout), &*output.stderr), (vec![(0, 15_000)], ""));
        let runs = folder.json(&["info", "."]);
        assert!(runs.iter().map(|run| &run["ended"]).eq(["killed", "killed", "killed", "exit"]));
    }
}

#[test]
fn half_a_block_from_a_killed_writer_is_no_damage() {
    let dier = program(|| {
        ringtape::init().unwrap();
        count(0..100);
        ringtape::flush().unwrap();
        say(size(OUT));
        count(100..200);
        ringtape::flush().unwrap();
        die();
    });
    let successor = program(|| {
        ringtape::init().unwrap();
        count(200..300);
    });
    for into_the_block in [1, 3, 20, 37, 38, 60, 500] {
        let folder = Folder::new();
        let start: u64 = folder.run(&dier, &LOSSLESS).said()[0].parse().unwrap();
        let archive = fs::File::options().write(true).open(folder.join(OUT)).unwrap();
        archive.set_len(start + into_the_block).unwrap();
        assert_eq!(counted(&folder, &[OUT]), [(0, 200)]);
        folder.run(&successor, &LOSSLESS).succeeded();
        remove_ring_files(&folder);
        assert_eq!(counted(&folder, &[OUT]), [(0, 300)]);
    }
}
