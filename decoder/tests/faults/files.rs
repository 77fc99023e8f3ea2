//! What others do to a live file, and to the space around it.

use crate::{kept_and_lost, messages, os, reentry::record_everything, support::*, volume::Volume};
use ringtape::info;
use std::{
    fs::{self, File},
    os::unix::{fs::FileExt, process::ExitStatusExt},
    path::{Path, PathBuf},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Duration,
};

/// Records before and after a pause, and does all else that touches the file.
fn work_through_a_pause() {
    os::watchdog();
    ringtape::init().unwrap();
    record_everything("the start");
    say(ringtape::path().unwrap().display());
    pause();
    (0..2000).for_each(|_| record_everything("the middle"));
    thread::spawn(|| record_everything("a new thread")).join().unwrap();
    let _ = (ringtape::set_filter("info"), ringtape::flush(), ringtape::sync());
    info!("the end");
}

/// Runs such a program, which must live, with `meddle` in its pause. Returns the file's first path.
fn meddled_with(folder: &Folder, working: &Program, meddle: impl FnOnce(&Path)) -> PathBuf {
    let mut running = folder.start(working, &[]);
    let path = PathBuf::from(running.hear());
    meddle(&path);
    running.go_on();
    assert!(running.wait().success());
    path
}

fn open(path: &Path) -> File {
    File::options().write(true).open(path).unwrap()
}

#[test]
fn a_file_that_is_renamed_or_deleted_goes_on_being_recorded_to() {
    let working = program(work_through_a_pause);
    let folder = Folder::new();
    let (renamed, linked) = (folder.join("renamed"), folder.join("linked"));
    let path = meddled_with(&folder, &working, |path| {
        fs::rename(path, &renamed).unwrap();
        fs::write(path, "rotated").unwrap();
    });
    assert_eq!(fs::read(path).unwrap(), b"rotated");
    let mut deleted = None;
    meddled_with(&folder, &working, |path| {
        deleted = Some(File::open(path).unwrap());
        fs::remove_file(path).unwrap();
    });
    std::io::copy(&mut deleted.unwrap(), &mut File::create(&linked).unwrap()).unwrap();
    for file in [renamed, linked] {
        assert_eq!(kept_and_lost(&folder, &file).1, 0);
        assert_eq!(messages(&folder, &file).last().unwrap(), "the end");
    }
}

#[test]
fn a_file_that_is_truncated_stays_so_and_the_program_lives() {
    let working = program(work_through_a_pause);
    for len in [0, 100, 64 << 10, 128 << 10, 200 << 10, 1 << 20] {
        let folder = Folder::new();
        let path = meddled_with(&folder, &working, |path| open(path).set_len(len).unwrap());
        assert_eq!(fs::metadata(path).unwrap().len(), len);
    }
}

#[test]
fn a_file_that_is_overwritten_does_not_mislead_the_program() {
    let working = program(work_through_a_pause);
    let patterns: [fn(u64) -> u8; 4] =
        [|_| 0, |_| 0xff, |at| (at % 3) as u8, |at| (at.wrapping_mul(0x9e37_79b9) >> 13) as u8];
    // From 4096 on, the file still passes for the program's own.
    for (pattern, from) in patterns.into_iter().flat_map(|it| [(it, 0), (it, 4096)]) {
        let folder = Folder::new();
        let path = meddled_with(&folder, &working, |path| {
            let junk: Vec<u8> = (from..fs::metadata(path).unwrap().len()).map(pattern).collect();
            open(path).write_all_at(&junk, from).unwrap();
        });
        let read = folder.ringtape(&["cat", path.to_str().unwrap()]);
        assert!(matches!(read.status.code(), Some(2 | 3)), "{read:?}");
    }
}

#[test]
fn truncation_under_busy_threads_stops_the_recording_until_the_next_init() {
    let busy = program(|| {
        static DONE: AtomicBool = AtomicBool::new(false);
        os::watchdog();
        let threads = [(); 3].map(|()| {
            thread::spawn(|| {
                while !DONE.load(Relaxed) {
                    record_everything("a busy thread")
                }
            })
        });
        for _ in 0..10 {
            ringtape::init().unwrap();
            thread::sleep(Duration::from_millis(3));
            open(&ringtape::path().unwrap()).set_len(0).unwrap();
            eventually(|| ringtape::path().is_none());
            ringtape::shutdown();
        }
        DONE.store(true, Relaxed);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        ringtape::init().unwrap();
        info!("recording again");
    });
    let folder = Folder::new();
    folder.run(&busy, &[("RINGTAPE_RING_SIZE", "32K")]).succeeded();
    assert_eq!(folder.messages(), ["recording again"]);
}

#[test]
fn without_hooks_truncation_is_a_bus_error() {
    let working = program(work_through_a_pause);
    if crate::is_hosted("how a fault ends") {
        return;
    }
    let folder = Folder::new();
    let mut running = folder.start(&working, &[("RINGTAPE_HOOKS", "off")]);
    open(running.hear().as_ref()).set_len(0).unwrap();
    running.go_on();
    assert_eq!(running.wait().signal(), Some(libc::SIGBUS));
}

#[test]
fn a_full_file_system_costs_only_new_threads_and_only_while_it_is_full() {
    let working = program(|| {
        ringtape::init().unwrap();
        info!("before");
        crate::use_up_reserved_room();
        say("started");
        pause();
        (0..100_000).for_each(|event| info!("old thread {event}"));
        let late = thread::spawn(|| {
            (0..10).for_each(|_| info!("no room"));
            say("refused");
            pause();
            thread::sleep(Duration::from_millis(200));
            (0..2000).for_each(|event| info!("room again {event}"));
        });
        late.join().unwrap();
    });
    if skips("TEST_EMULATOR", "`madvise` succeeds without finding space") {
        return;
    }
    let Some(volume) = Volume::new("16m") else { return };
    let mut running = Running::new(&mut volume.command(&[], working.words()));
    for change in [Volume::fill, Volume::free] {
        running.hear();
        change(&volume);
        running.go_on();
    }
    assert!(running.wait().success());
    let (folder, traces) = (Folder::new(), volume.traces());
    let (kept, lost) = kept_and_lost(&folder, &traces);
    assert_eq!(kept + lost, 102_011);
    let messages = messages(&folder, &traces);
    assert!(messages.contains(&"old thread 99999".into()) && !messages.contains(&"no room".into()));
    assert_eq!(messages.last().unwrap(), "room again 1999");
    let told = folder.ringtape(&["info", traces.to_str().unwrap()]);
    assert!((told.stdout + &told.stderr).contains("file system was full"));
}

/// A file system that copies on write needs new space for every store. So does a hole.
#[test]
fn a_store_that_a_full_file_system_refuses_is_blamed_on_that() {
    let working = program(|| {
        ringtape::init().unwrap();
        info!("before");
        say("started");
        pause();
        let events = std::env::var("EVENTS").unwrap().parse().unwrap();
        (0..events).for_each(|event: u64| info!("after {event}"));
    });
    // The hole is in the ring, or else where the ending goes.
    for (events, hole) in [("100000", "1028KiB"), ("0", "4096")] {
        let Some(volume) = Volume::new("16m") else { return };
        let (folder, mut command) = (Folder::new(), volume.command(&[], working.words()));
        let errors = File::create(folder.join("errors")).unwrap();
        let mut running = Running::new(command.env("EVENTS", events).stderr(errors));
        running.hear();
        let file = fs::read_dir(volume.traces()).unwrap().next().unwrap().unwrap().path();
        finish(folder.command(["fallocate", "-p", "-l", "4096", "-o", hole]).arg(&file))
            .succeeded();
        volume.fill();
        running.go_on();
        assert!(running.wait().success());
        let said = fs::read_to_string(folder.join("errors")).unwrap();
        assert!(said.contains("copies on write") && !said.contains("another program"), "{said}");
        volume.free();
        let info =
            folder.ringtape(&["info", "--format", "json", file.to_str().unwrap()]).json().remove(0);
        assert_eq!(info["ended"], "exit");
        assert!(info["limits_reached"].to_string().contains("refused a write"), "{info}");
        assert!(info["events"].as_u64() >= Some(1), "{info}");
    }
}

#[test]
fn a_limit_on_file_size_raises_no_signal() {
    let working = program(|| {
        let limit = libc::rlimit { rlim_cur: 1920 << 10, rlim_max: 1920 << 10 };
        // SAFETY: it reads one `rlimit`.
        assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &limit) }, 0);
        if ringtape::init().is_ok() {
            info!("first");
            thread::spawn(|| info!("second")).join().unwrap();
        }
    });
    let folder = Folder::new();
    folder.run(&working, &[("RINGTAPE_RING_SIZE", "2M")]).succeeded();
    assert!(folder.files("rtape").is_empty());
    folder.run(&working, &[]).succeeded();
    let (kept, lost) = kept_and_lost(&folder, folder.path());
    assert!(kept >= 1 && kept + lost == 2);
    let limits = crate::info(&folder, folder.path())["limits_reached"].to_string();
    assert!(!limits.contains("file system") && !limits.contains("RINGTAPE_MAX"), "{limits}");
}
