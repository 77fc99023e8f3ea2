//! How the drain and its program treat each other.

use crate::{common::*, support::*};
use rustix::process::{Resource, Rlimit, Signal, setrlimit};
use std::{
    fs,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};

fn count_in_two_steps() {
    ringtape::init().unwrap();
    count(0..100);
    ringtape::flush().unwrap();
    say("flushed");
    pause();
    count(100..20_000);
    say("counted");
    pause();
    count(20_000..20_100);
}

#[test]
fn overwrite_never_waits_and_shows_exactly_what_was_lost_where() {
    let counter = program(count_in_two_steps);
    let folder = Folder::new();
    let mut sidecar = start_sidecar(&folder, &[]);
    let overwrite = ("RINGTAPE_WHEN_FULL", "overwrite");
    let mut counter = folder.start(&counter, &[SMALL_RING, PATIENT, overwrite]);
    counter.hear();
    send(&sidecar, Signal::STOP);
    counter.go_on();
    counter.hear();
    send(&sidecar, Signal::CONT);
    counter.go_on();
    assert!(counter.wait().success());
    send(&sidecar, Signal::TERM);
    assert!(sidecar.wait().success());
    remove_ring_files(&folder);

    let (mut next, mut lost) = (0, 0);
    for line in folder.json(&["cat", OUT]) {
        if let Some(count) = line["count"].as_u64().filter(|_| line["kind"] == "lost") {
            assert!(next >= 100);
            (next, lost) = (next + count, lost + count);
        } else {
            assert_eq!(number_in(line["message"].as_str().unwrap()), next);
            next += 1;
        }
    }
    assert_eq!(next, 20_100);
    assert!(lost > 10_000);
    assert_eq!(info(&folder, OUT)["lost"], lost);
}

#[test]
fn wait_gives_up_on_a_drain_that_stalls_or_dies() {
    let counter = program(count_in_two_steps);
    for signal in [Signal::STOP, Signal::KILL] {
        let folder = Folder::new();
        let sidecar = start_sidecar(&folder, &[]);
        let mut counter = folder.start(&counter, &[SMALL_RING, WAIT]);
        counter.hear();
        send(&sidecar, signal);
        counter.go_on();
        assert_eq!(counter.hear(), "counted");
        counter.go_on();
        assert!(counter.wait().success());
        let output = folder.ringtape(&["cat", "--format", "message", OUT]).succeeded();
        let runs = runs_of(&output.stdout);
        assert_eq!((runs[0].0, runs.len(), runs[1].1), (0, 2, 20_100));
        assert!(output.stderr.contains("the drain stalled or died"), "{}", output.stderr);
    }
}

#[test]
fn a_full_disk_costs_no_written_block_and_the_archive_goes_on_when_there_is_room() {
    let filler = program(|| {
        let limit =
            |current| setrlimit(Resource::Fsize, Rlimit { current, maximum: None }).unwrap();
        ringtape::init().unwrap();
        count(0..5000);
        ringtape::flush().unwrap();
        limit(Some(size(OUT) + 10_000));
        count(5000..30_000);
        say(ringtape::flush().unwrap_err());
        pause();
        limit(None);
        eventually(|| ringtape::flush().is_ok());
        count(30_000..40_000);
    });
    let folder = Folder::new();
    let mut filler = folder.start(&filler, &LOSSLESS);
    assert!(filler.hear().contains("the archive is not being written"));
    let while_full = without_ring(&folder, || counted(&folder, &[OUT]));
    assert!(matches!(while_full[..], [(0, 5000..7000)]), "{while_full:?}");
    filler.go_on();
    assert!(filler.wait().success());
    remove_ring_files(&folder);
    let runs = counted(&folder, &[OUT]);
    assert!(matches!(runs[..], [(0, 5000..), .., (..30_000, 40_000)]), "{runs:?}");
    let kept: u64 = runs.iter().map(|(first, end)| end - first).sum();
    assert_eq!(info(&folder, OUT)["lost"], 40_000 - kept);
}

#[test]
fn flush_and_sync_return_once_the_archive_has_it_all() {
    let flusher = program(|| {
        ringtape::init().unwrap();
        count(0..10);
        ringtape::flush().unwrap();
        let after_flush = fs::read(OUT).unwrap();
        thread::spawn(|| count(10..20)).join().unwrap();
        ringtape::sync().unwrap();
        fs::copy(OUT, "synced.rtar").and(fs::write("flushed.rtar", after_flush)).unwrap();
        die();
    });
    let folder = Folder::new();
    folder.run(&flusher, &LOSSLESS);
    remove_ring_files(&folder);
    assert_eq!(counted(&folder, &["flushed.rtar"]), [(0, 10)]);
    assert_eq!(counted(&folder, &["synced.rtar"]), [(0, 20)]);
}

fn record_a_little_and_rest() {
    ringtape::init().unwrap();
    count(0..3);
    say("resting");
    pause();
}

#[test]
fn a_quiet_threads_events_reach_the_archive_unasked() {
    let quiet = program(record_a_little_and_rest);
    let folder = Folder::new();
    let mut quiet = folder.start(&quiet, &[ARCHIVE]);
    quiet.hear();
    remove_ring_files(&folder);
    eventually(|| counted(&folder, &[OUT]) == [(0, 3)]);
}

fn drain_thread(pid: u32) -> PathBuf {
    let mut threads =
        fs::read_dir(format!("/proc/{pid}/task")).unwrap().map(|it| it.unwrap().path());
    threads.find(|it| fs::read_to_string(it.join("comm")).unwrap() == "ringtape-drain\n").unwrap()
}

fn status_line(thread: &std::path::Path, key: &str) -> String {
    let status = fs::read_to_string(thread.join("status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(key)).unwrap().trim().to_owned()
}

#[test]
fn an_idle_drain_wakes_about_ten_times_a_second_and_writes_nothing() {
    let idle = program(|| {
        ringtape::init().unwrap();
        count(0..3);
        ringtape::flush().unwrap();
        say("resting");
        pause();
    });
    let folder = Folder::new();
    let mut idle = folder.start(&idle, &[ARCHIVE, PATIENT]);
    idle.hear();
    let thread = drain_thread(idle.child.id());
    let wakes = || status_line(&thread, "voluntary_ctxt_switches:").parse::<u64>().unwrap();
    // Each sleep is an eighth longer than the last, so 65 lead from the shortest to the longest.
    let settled = wakes() + 68;
    eventually(|| wakes() >= settled);
    let (start, before) = (Instant::now(), (wakes(), size(folder.join(OUT))));
    thread::sleep(Duration::from_secs(1));
    // A busy machine can only make them fewer.
    let (woken, tenths) = (wakes() - before.0, start.elapsed().as_millis() as u64 / 100);
    assert!(woken <= tenths + 3, "{woken} in {tenths} tenths of a second");
    assert_eq!(size(folder.join(OUT)), before.1);
}

#[test]
#[allow(unsafe_code)]
fn the_drain_takes_no_signal_and_leaves_a_pinned_core() {
    let pinned = program(|| {
        // SAFETY: zeros are a valid set, the core is within it, and the call only reads it.
        unsafe {
            let mut one_core = std::mem::zeroed();
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut one_core);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&one_core), &one_core), 0);
        }
        record_a_little_and_rest();
    });
    let folder = Folder::new();
    let mut pinned = folder.start(&pinned, &[ARCHIVE]);
    pinned.hear();
    let thread = drain_thread(pinned.child.id());
    let blocked = u64::from_str_radix(&status_line(&thread, "SigBlk:"), 16).unwrap();
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGPROF, libc::SIGUSR1] {
        assert_eq!(blocked >> (signal - 1) & 1, 1);
    }
    if status_line(&thread, "Seccomp:") != "0" {
        // Under a filter the drain keeps its core.
        return skip(Need::NoSeccompFilter);
    }
    let cores =
        |thread| u128::from_str_radix(&status_line(thread, "Cpus_allowed:").replace(',', ""), 16);
    if let (Ok(drains), Ok(ours)) = (cores(&thread), cores("/proc/self".as_ref())) {
        assert!(drains.count_ones() >= ours.count_ones().min(2));
    }
}

#[test]
fn an_archive_that_log_rotation_moves_or_empties_starts_again() {
    let counter = program(|| {
        ringtape::init().unwrap();
        for part in 0..3 {
            count(part * 10..part * 10 + 10);
            ringtape::flush().unwrap();
            say("flushed");
            pause();
            thread::sleep(Duration::from_millis(300));
        }
    });
    let folder = Folder::new();
    let mut counter = folder.start(&counter, &LOSSLESS);
    counter.hear();
    fs::rename(folder.join(OUT), folder.join("moved.rtar")).unwrap();
    counter.go_on();
    counter.hear();
    fs::copy(folder.join(OUT), folder.join("copied.rtar")).unwrap();
    fs::write(folder.join(OUT), "").unwrap();
    counter.go_on();
    counter.hear();
    counter.kill();
    remove_ring_files(&folder);
    let parts = ["moved.rtar", "copied.rtar", OUT].map(|file| counted(&folder, &[file]));
    assert_eq!(parts, [[(0, 10)], [(10, 20)], [(20, 30)]]);
}

#[test]
#[allow(unsafe_code)]
fn a_daemon_that_closes_all_descriptors_gets_none_of_its_files_written_to() {
    let daemon = program(|| {
        ringtape::init().unwrap();
        count(0..10);
        ringtape::flush().unwrap();
        let own = fs::File::create("own.txt").unwrap();
        let open: Vec<_> = fs::read_dir("/proc/self/fd").unwrap().flatten().collect();
        for entry in
            open.iter().filter(|it| fs::read_link(it.path()).is_ok_and(|to| to.ends_with(OUT)))
        {
            let number = entry.file_name().to_str().unwrap().parse().unwrap();
            // SAFETY: the drain is to cope with this.
            unsafe { libc::dup2(std::os::fd::AsRawFd::as_raw_fd(&own), number) };
        }
        count(10..5000);
    });
    let folder = Folder::new();
    folder.run(&daemon, &LOSSLESS).succeeded();
    remove_ring_files(&folder);
    assert_eq!(size(folder.join("own.txt")), 0);
    assert_eq!(counted(&folder, &[OUT]), [(0, 5000)]);
}
