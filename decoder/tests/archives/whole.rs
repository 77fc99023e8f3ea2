//! What an archive holds, and where it is put.

use crate::{common::*, support::*};
use ringtape::{Record, async_span, context, count, debug, gauge, histogram, info, span};
use std::{fs, net::SocketAddr, os::unix::fs::PermissionsExt, thread, time::Duration};

#[derive(Record)]
enum Shape {
    Point,
    Circle { radius: f32 },
    Path(Vec<(i16, i64)>),
    Group(String, Vec<Shape>),
}

fn shape(random: &mut fastrand::Rng, depth: u32) -> Shape {
    match random.u32(..if depth < 3 { 4 } else { 3 }) {
        0 => Shape::Point,
        1 => Shape::Circle { radius: random.f32() },
        2 => {
            Shape::Path((0..random.u8(..4)).map(|_| (random.i16(-9..9), random.i64(..))).collect())
        }
        _ => {
            let parts = (0..random.u8(..3)).map(|_| shape(random, depth + 1)).collect();
            Shape::Group("é".repeat(random.usize(..5)), parts)
        }
    }
}

/// Every kind of record and value, with pauses that make the drain cut chunks in the middle.
pub fn record_everything() {
    let mut random = fastrand::Rng::with_seed(1);
    let _run = span!("run", "the whole {}", "run");
    for round in 0..3000u64 {
        let _outer = context!("round {round}");
        let _inner = span!("work", "on {:?}", shape(&mut random, 0));
        let waiting = async_span!("wait", "for {round}");
        let address: SocketAddr = ([10, 0, 0, round as u8], 80).into();
        info!("{address} {:?} {} {}", Duration::from_nanos(round << 25), u128::MAX / 7, 'x');
        debug!("{:?} {:?} {}", (round % 3 == 0).then_some(round), [(); 3], 101.25 + round as f64);
        if round % 500 == 0 {
            info!("{} then {round}", "long ".repeat(2000));
            thread::spawn(move || drop(waiting)).join().unwrap();
            ringtape::flush().unwrap();
        }
        count!("rounds");
        gauge!("half", round as f64 / 2.0);
        histogram!("square", round * round);
    }
}

#[test]
fn an_archive_reads_exactly_as_its_ring_file_does() {
    let everything = program(|| {
        ringtape::init().unwrap();
        record_everything();
    });
    let folder = Folder::new();
    let settings = [ARCHIVE, PATIENT, ("RINGTAPE_RING_SIZE", "4M"), ("RINGTAPE_CPU_TIME", "on")];
    folder.run(&everything, &settings).succeeded();
    let read = |file: &str| {
        let run = |words: &[&str]| folder.ringtape(&[words, &[file]].concat()).succeeded().stdout;
        [run(&["cat", "--format", "json"]), run(&["cat", "--time", "cpu"])]
    };
    let ring = &folder.files("rtape")[0];
    let (from_ring, stats) = (read(name(ring)), folder.json(&["stats", name(ring)]));
    remove_ring_files(&folder);
    assert!(from_ring[0].lines().count() > 15_000);
    assert!(read(OUT) == from_ring);
    let archived = folder.json(&["stats", OUT]);
    for kind in ["histograms", "gauges"] {
        let [mut archived, mut in_ring] = [&archived, &stats].map(|it| it[0][kind].clone());
        // The archive's last sample is taken after the run's last record.
        for total in
            [&mut archived, &mut in_ring].into_iter().flat_map(|it| it.as_array_mut().unwrap())
        {
            total["until"].take();
        }
        assert_eq!(archived, in_ring);
    }
    assert_eq!(archived[0]["counters"][0]["total"], 3000);
}

#[test]
fn a_normal_exit_leaves_a_whole_private_archive() {
    let counter = program(|| {
        ringtape::init().unwrap();
        count(0..50_000);
        std::process::exit(7);
    });
    let folder = Folder::new();
    folder.run(&counter, &LOSSLESS).exited(7);
    remove_ring_files(&folder);
    let output = folder.ringtape(&["cat", "--format", "message", OUT]).succeeded();
    assert_eq!((runs_of(&output.stdout), &*output.stderr), (vec![(0, 50_000)], ""));
    let run = info(&folder, OUT);
    assert_eq!(
        (&run["ended"], run["exit_status"].as_u64()),
        (&"exit".into(), KNOWS_EXIT_STATUS.then_some(7))
    );
    assert_eq!(fs::metadata(folder.join(OUT)).unwrap().permissions().mode() & 0o077, 0);
}

#[test]
fn regular_events_take_under_two_bytes_each() {
    let standard = program(|| {
        ringtape::init().unwrap();
        for i in 1_000_000..1_200_000u64 {
            info!("EV a={} b={} c={}", i, 3 * i, i as f64 * 0.25);
        }
    });
    let folder = Folder::new();
    folder.run(&standard, &[ARCHIVE, WAIT, PATIENT]).succeeded();
    assert_eq!(info(&folder, OUT)["events"], 200_000);
    assert!(size(folder.join(OUT)) < 400_000, "{}", size(folder.join(OUT)));
}

#[test]
fn threads_that_come_and_go_lose_nothing() {
    let relay = program(|| {
        ringtape::init().unwrap();
        for leg in 0..400 {
            thread::spawn(move || count(leg * 10..leg * 10 + 10)).join().unwrap();
        }
    });
    let folder = Folder::new();
    folder.run(&relay, &LOSSLESS).succeeded();
    remove_ring_files(&folder);
    assert_eq!(counted(&folder, &[OUT]), [(0, 4000)]);
    assert_eq!(info(&folder, OUT)["threads"].as_array().unwrap().len(), 400);
}

#[test]
fn shutdown_and_init_again_add_a_second_run() {
    let twice = program(|| {
        for part in [0..100, 100..200] {
            ringtape::init().unwrap();
            count(part);
            ringtape::shutdown();
        }
    });
    let folder = Folder::new();
    folder.run(&twice, &LOSSLESS).succeeded();
    remove_ring_files(&folder);
    assert_eq!(counted(&folder, &[OUT]), [(0, 200)]);
    assert_eq!(folder.json(&["info", OUT]).len(), 2);
}

#[test]
fn two_live_programs_never_share_an_archive() {
    let counter = program(|| {
        ringtape::init().unwrap();
        count(0..10);
        say("ready");
        pause();
    });
    let folder = Folder::new();
    let mut first = folder.start(&counter, &LOSSLESS);
    first.hear();
    folder.run(&counter, &LOSSLESS).succeeded();
    first.go_on();
    assert!(first.wait().success());
    remove_ring_files(&folder);
    let archives = folder.files("rtar");
    assert_eq!(archives.len(), 2);
    archives.iter().for_each(|file| assert_eq!(counted(&folder, &[name(file)]), [(0, 10)]));
}

#[test]
#[allow(unsafe_code)]
fn a_forked_child_has_its_own_archive_and_none_of_its_parents_descriptors() {
    if skips("TEST_EMULATOR", "qemu aborts when a forked child starts a thread") {
        return;
    }
    let forker = program(|| {
        ringtape::init().unwrap();
        count(0..10);
        // SAFETY: the child only records, looks at files and exits.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let open = fs::read_dir("/proc/self/fd").unwrap().flatten();
            let targets: Vec<_> = open.filter_map(|fd| fs::read_link(fd.path()).ok()).collect();
            let traces = targets.iter().filter(|path| name(path).contains(".rta")).count();
            count(100..110);
            std::process::exit(traces as i32);
        }
        let mut status = 0;
        // SAFETY: it writes one `int`.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(status, 0);
        count(10..20);
    });
    let folder = Folder::new();
    folder.run(&forker, &LOSSLESS).succeeded();
    remove_ring_files(&folder);
    assert_eq!(counted(&folder, &[OUT]), [(0, 20)]);
    assert_eq!(counted(&folder, &["."]), [(0, 10), (100, 110), (10, 20)]);
    let remarks = |path| folder.ringtape(&["stats", path]).succeeded().stderr;
    assert!(remarks(OUT).contains("leaves out forked workers"), "{}", remarks(OUT));
    assert!(!remarks(".").contains("leaves out"));
}

#[test]
fn a_bad_path_is_an_error_and_nothing_is_destroyed() {
    let starter = program(|| say(ringtape::init().unwrap_err()));
    let folder = Folder::new();
    fs::write(folder.join("notes.txt"), "precious").unwrap();
    std::os::unix::fs::symlink("notes.txt", folder.join("link.rtar")).unwrap();
    for (path, cause) in [
        ("notes.txt", "is not a ringtape archive"),
        ("link.rtar", "is a symbolic link"),
        ("missing/run.rtar", "create its folder"),
        (".", "not a regular file"),
    ] {
        let refused = folder.run(&starter, &[("RINGTAPE_ARCHIVE", path)]).succeeded();
        assert!(refused.said()[0].contains(cause), "{refused:?}");
    }
    assert_eq!(fs::read_to_string(folder.join("notes.txt")).unwrap(), "precious");
}

#[test]
fn totals_are_sampled_so_that_a_window_has_its_own() {
    let phases = program(|| {
        ringtape::init().unwrap();
        for (value, times) in [(10u64, 100), (5000, 30)] {
            info!("phase");
            thread::sleep(Duration::from_millis(5));
            (0..times).for_each(|_| histogram!("size", value));
            ringtape::flush().unwrap();
            thread::sleep(Duration::from_millis(5));
        }
    });
    let folder = Folder::new();
    folder.run(&phases, &[ARCHIVE, PATIENT, ("RINGTAPE_TOTALS_INTERVAL", "1h")]).succeeded();
    let events = folder.json(&["cat", OUT]);
    let count_with = |option: &str| {
        let stats = folder.json(&["stats", OUT, option, events[1]["time"].as_str().unwrap()]);
        stats[0]["histograms"][0]["count"].clone()
    };
    assert_eq!([count_with("--until"), count_with("--since")], [100, 30]);
}
