//! Segments, and following a live archive through them.

use crate::{common::*, support::*};
use rustix::process::Signal;
use std::{io::Read, thread, time::Duration};

fn count_to_40_000() {
    ringtape::init().unwrap();
    let _all = ringtape::timer!("all");
    ringtape::count!("started");
    ringtape::flush().unwrap();
    count(0..40_000);
}

#[test]
fn each_segment_opens_alone_and_together_they_are_the_run() {
    let counter = program(count_to_40_000);
    let folder = Folder::new();
    folder.run(&counter, &[&LOSSLESS[..], &[("RINGTAPE_ROTATE_SIZE", "64K")]].concat()).succeeded();
    remove_ring_files(&folder);
    let (segments, mut next) = (folder.files("rtar"), 0);
    assert!(segments.len() > 4 && name(&segments[0]).ends_with("/run.part000001.rtar"));
    for segment in &segments {
        assert!(size(segment) < 80_000);
        let output = folder.ringtape(&["cat", "--format", "message", name(segment)]).succeeded();
        assert!(!output.stderr.contains("ring file"), "{}", output.stderr);
        for (first, end) in runs_of(&output.stdout) {
            assert_eq!(std::mem::replace(&mut next, end), first);
        }
        assert_ne!(info(&folder, name(segment))["ended"], "killed");
        assert_eq!(folder.json(&["stats", name(segment)])[0]["counters"][0]["name"], "started");
    }
    assert_eq!(next, 40_000);
    assert_eq!(counted(&folder, &["."]), [(0, 40_000)]);
    let run = info(&folder, ".");
    assert_eq!((&run["lost"], &run["ended"]), (&0.into(), &"exit".into()));
}

#[test]
fn the_cap_deletes_the_oldest_segments_and_nothing_else() {
    let counter = program(count_to_40_000);
    let folder = Folder::new();
    std::fs::write(folder.join("run.partner.rtar"), "someone else's").unwrap();
    for _ in 0..2 {
        let capped = [&LOSSLESS[..], &[("RINGTAPE_ARCHIVE_MAX_SIZE", "128K")]].concat();
        folder.run(&counter, &capped).succeeded();
    }
    remove_ring_files(&folder);
    std::fs::remove_file(folder.join("run.partner.rtar")).unwrap();
    let total: u64 = folder.files("rtar").iter().map(size).sum();
    assert!((64 << 10..=128 << 10).contains(&total), "{total}");
    assert!(matches!(counted(&folder, &["."])[..], [(20_000.., 40_000)]));
}

#[test]
fn age_starts_a_segment_only_when_there_is_something_new() {
    let slow = program(|| {
        ringtape::init().unwrap();
        for number in 0..3 {
            count(number..number + 1);
            ringtape::flush().unwrap();
            for _ in 0..3 {
                thread::sleep(Duration::from_millis(60));
                ringtape::flush().unwrap();
            }
        }
    });
    let folder = Folder::new();
    folder.run(&slow, &[ARCHIVE, PATIENT, ("RINGTAPE_ROTATE_AGE", "50ms")]).succeeded();
    remove_ring_files(&folder);
    let parts: Vec<_> =
        folder.files("rtar").iter().map(|it| counted(&folder, &[name(it)])).collect();
    assert_eq!(parts[..3], [[(0, 1)], [(1, 2)], [(2, 3)]]);
    assert!(parts.len() <= 5 && parts[3..].iter().all(Vec::is_empty), "{parts:?}");
}

#[test]
fn follow_crosses_rotation_and_ends_with_the_program() {
    let counter = program(|| {
        ringtape::init().unwrap();
        count(0..1);
        say("ready");
        pause();
        count(1..40_000);
        if std::env::var_os("DIE").is_some() {
            die();
        }
    });
    for (file, end) in [(OUT, "EXIT"), (OUT, "DIE"), (".", "EXIT")] {
        let folder = Folder::new();
        let settings = [&LOSSLESS[..], &[("RINGTAPE_ROTATE_SIZE", "4K"), (end, "1")]].concat();
        let mut counter = folder.start(&counter, &settings);
        counter.hear();
        let follow = ["cat", "--follow", "--format", "message", file];
        let mut follower = Running::new(&mut folder.ringtape_command(&follow));
        let mut output = String::new();
        std::io::BufRead::read_line(&mut follower.stdout, &mut output).unwrap();
        counter.go_on();
        follower.stdout.read_to_string(&mut output).unwrap();
        assert!(follower.wait().success());
        assert_eq!(runs_of(&output), [(0, 40_000)], "{file} {end}");
        assert!(folder.files("rtar").len() > 10);
    }
}

#[test]
fn a_live_archive_reads_without_a_gap_while_its_rings_wrap() {
    let counter = program(count_for_ever);
    let folder = Folder::new();
    reset_acknowledged(&folder);
    let _counter = folder.start(&counter, &LOSSLESS);
    eventually(|| acknowledged(&folder).iter().all(|&count| count > 5000));
    for _ in 0..3 {
        let events = folder.json(&["cat", "--last", "6000", OUT]);
        assert!(events.len() == 6000 && events.iter().all(|line| line["kind"] == "event"));
    }
}

#[test]
fn a_gap_is_elsewhere_only_if_a_segment_is_missing() {
    let overwriting = program(|| {
        ringtape::init().unwrap();
        say("ready");
        for _ in 0..6 {
            pause();
            count(0..5000);
            say("counted");
        }
    });
    let folder = Folder::new();
    let mut sidecar = start_sidecar(&folder, &["--rotate-size", "1K"]);
    let mut running = folder.start(&overwriting, &[SMALL_RING]);
    running.hear();
    for _ in 0..6 {
        let before = folder.files("rtar").len();
        send(&sidecar, Signal::STOP);
        running.go_on();
        running.hear();
        send(&sidecar, Signal::CONT);
        eventually(|| folder.files("rtar").len() > before.max(1));
    }
    assert!(running.wait().success());
    send(&sidecar, Signal::TERM);
    sidecar.wait();

    let segments = folder.files("rtar");
    let (all, ring) =
        (Vec::from_iter(segments.iter().map(|it| name(it))), &folder.files("rtape")[0]);
    let cause = |files: &[&str]| {
        let run = &folder.json(&[&["info"], files].concat())[0];
        let causes = ["overwritten", "elsewhere"].into_iter().filter(|&cause| run[cause] != 0);
        causes.collect::<String>()
    };
    assert_eq!(cause(&all), "overwritten");
    assert_eq!(cause(&["."]), "overwritten");
    assert_eq!(cause(&all[..2]), "overwritten");
    assert_eq!(cause(&all[1..]), "elsewhere");
    assert_eq!(cause(&[&all[..2], &all[5..]].concat()), "elsewhere");
    assert_eq!(cause(&[all[0], name(ring)]), "elsewhere");

    let join = |files: &[&str]| {
        let bytes = Vec::from_iter(files.iter().flat_map(|it| std::fs::read(it).unwrap()));
        std::fs::write(folder.join("joined"), bytes).unwrap();
        cause(&["joined"])
    };
    assert_eq!(join(&all), "overwritten");
    assert_eq!(join(&[&all[..2], &all[5..]].concat()), "elsewhere");
}

#[test]
fn large_totals_leave_a_capped_archive_to_the_events() {
    const SETS: u64 = 2000;
    let crowd = program(|| {
        ringtape::init().unwrap();
        let (all_there, halfway) = (std::sync::Barrier::new(40), std::sync::Once::new());
        let work = |first: u64| {
            for number in first..first + 2 * SETS {
                ringtape::count!("orders", labels: (account = number % SETS));
                ringtape::histogram!("size", labels: (account = number % SETS), noise(number) % 64);
                // The events take a quarter of the cap, which leaves room for a slow run's samples.
                count(number..number + number % 2);
                if number == first + SETS {
                    all_there.wait();
                    halfway.call_once(|| ringtape::flush().unwrap());
                }
            }
        };
        thread::scope(|scope| (0..40).for_each(|at| _ = scope.spawn(move || work(at << 20))));
    });
    let reason = "the run takes so long that its samples fill the cap";
    if skips("TEST_EMULATOR", reason) || skips("TEST_SANITIZER", reason) {
        return;
    }
    let folder = Folder::new();
    folder.run(&crowd, &[ARCHIVE, PATIENT, ("RINGTAPE_ARCHIVE_MAX_SIZE", "3M")]).succeeded();
    remove_ring_files(&folder);
    let segments = folder.files("rtar");
    assert!(segments.iter().map(size).sum::<u64>() <= 3 << 20 && segments.len() <= 5);
    let run = info(&folder, ".");
    assert_eq!((&run["events"], &run["lost"]), (&(40 * SETS).into(), &0.into()));
    let counters = folder.json(&["stats", "."]).remove(0)["counters"].take();
    let totals = counters.as_array().unwrap().iter().map(|it| it["total"].as_u64().unwrap());
    assert_eq!(Vec::from_iter(totals), [80; SETS as usize]);
}

#[test]
fn a_segment_grows_until_the_catalog_that_it_repeats_is_a_small_part() {
    let counter = program(|| {
        ringtape::init().unwrap();
        (0..1500).for_each(|at| ringtape::totals::Counter::new(&format!("{:x}", noise(at))).add(1));
        ringtape::flush().unwrap();
        count(0..100_000);
    });
    let sizes = |rotation: &[(&str, &str)]| {
        let folder = Folder::new();
        folder.run(&counter, &[&LOSSLESS[..], rotation].concat()).succeeded();
        folder.files("rtar").iter().map(size).sum::<u64>()
    };
    let (whole, rotated) = (sizes(&[]), sizes(&[("RINGTAPE_ROTATE_SIZE", "32K")]));
    assert!(whole < rotated && rotated < whole * 4 / 3, "{rotated} against {whole}");
}
