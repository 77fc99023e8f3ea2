//! Programs that count their mappings: by a limit, by locking them, or by scanning them.

use crate::{is_hosted, kept_and_lost, os, support::*};
use ringtape::info;
use std::{fs, sync::Barrier, thread};

/// The bytes that this process has mapped.
fn mapped() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmSize:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() << 10
}

fn record_all_kinds() {
    let _span = ringtape::span!("span");
    ringtape::count!("count");
    info!("event");
}

/// Has so many threads record while all of them live.
fn on_threads(count: usize) {
    let all_have = Barrier::new(count);
    thread::scope(|scope| {
        for _ in 0..count {
            let body = || (record_all_kinds(), all_have.wait());
            thread::Builder::new().stack_size(64 << 10).spawn_scoped(scope, body).unwrap();
        }
    });
}

#[test]
fn init_and_one_thread_map_a_few_megabytes() {
    let recording = program(|| {
        let before = mapped();
        ringtape::init().unwrap();
        record_all_kinds();
        say(mapped() - before);
    });
    if !is_hosted("what is mapped") {
        let grown: u64 = Folder::new().run(&recording, &[]).succeeded().said()[0].parse().unwrap();
        assert!((1 << 20..4 << 20).contains(&grown), "{grown}");
    }
}

#[test]
fn under_a_limit_the_host_keeps_its_room_and_a_ring_that_has_none_says_why() {
    let limited = program(|| {
        os::set_limit(libc::RLIMIT_AS as _, mapped() + (300 << 20));
        ringtape::init().unwrap();
        record_all_kinds();
        drop(std::hint::black_box(Vec::<u8>::with_capacity(280 << 20)));
        ringtape::warm_thread_with(400 << 20);
        record_all_kinds();
    });
    if is_hosted("what is mapped") {
        return;
    }
    let folder = Folder::new();
    folder.run(&limited, &[]).succeeded();
    assert_eq!(kept_and_lost(&folder, folder.path()), (6, 0));
    let told = folder.ringtape(&["info"]);
    let told = told.stdout + &told.stderr;
    assert!(told.contains("ulimit -v") && !told.contains("RINGTAPE_MAX_SIZE"), "{told}");
}

#[test]
fn an_ordinary_user_can_lock_all_memory_before_and_after_init() {
    let locking = program(|| {
        // The usual limit covers the rings, but not a test's own code.
        let has_room = os::set_limit(libc::RLIMIT_MEMLOCK as _, mapped() + (8 << 20));
        if !has_room && !os::set_limit(libc::RLIMIT_MEMLOCK as _, 8 << 20) {
            return say("none");
        }
        let flags = libc::MCL_FUTURE | if has_room { libc::MCL_CURRENT } else { 0 };
        // SAFETY: it takes no pointer.
        let lock_all = || assert_eq!(unsafe { libc::mlockall(flags) }, 0);
        if os::is_root() {
            std::os::unix::fs::chown(".", Some(65534), None).unwrap();
            // SAFETY: it takes no pointer.
            assert_eq!(unsafe { libc::setuid(65534) }, 0);
        }
        let is_first = std::env::var_os("LOCK_FIRST").is_some();
        is_first.then(lock_all);
        ringtape::init().unwrap();
        record_all_kinds();
        (!is_first).then(lock_all);
        on_threads(2);
        ringtape::shutdown();
        say(if has_room { "all" } else { "future" });
    });
    if is_hosted("what is mapped") {
        return;
    }
    for variable in ["LOCK_FIRST", "LOCK_LATER"] {
        let folder = Folder::new();
        // Each arena of `malloc` would count 64 MiB.
        let run = folder.run(&locking, &[(variable, "1"), ("MALLOC_ARENA_MAX", "1")]).succeeded();
        match run.said()[0] {
            "none" => return skip(Need::UsualLockedMemory),
            "future" => skip(Need::MuchLockedMemory),
            _ => {}
        }
        let file = &folder.files("rtape")[0];
        assert_eq!(kept_and_lost(&folder, file), (9, 0));
        assert_eq!(crate::info(&folder, file)["limits_reached"], serde_json::json!([]));
    }
}

/// A leak scan or a core dump reads every mapping whole.
#[test]
fn no_mapping_reaches_past_the_end_of_the_file() {
    let recording = program(|| {
        ringtape::init().unwrap();
        on_threads(20);
        let path = ringtape::path().unwrap();
        let (len, maps) = (path.metadata().unwrap().len(), fs::read_to_string("/proc/self/maps"));
        let mut sum = 0;
        for line in maps.unwrap().lines().filter(|line| line.ends_with(path.to_str().unwrap())) {
            let hex = |index| {
                u64::from_str_radix(
                    line.split([' ', '-']).filter(|it| it.len() > 4).nth(index).unwrap(),
                    16,
                )
                .unwrap()
            };
            assert!(hex(2) + hex(1) - hex(0) <= len, "{line}");
            sum += hex(1) - hex(0);
        }
        assert!((len..len * 5 / 4).contains(&sum), "{sum} of {len}");
    });
    if !is_hosted("what is mapped") {
        Folder::new().run(&recording, &[]).succeeded();
    }
}

#[test]
fn valgrind_finishes_its_leak_scan() {
    let recording = program(|| {
        ringtape::init().unwrap();
        record_all_kinds();
    });
    let folder = Folder::new();
    if folder.command(["valgrind", "--version"]).output().is_err() {
        return skip(Need::Valgrind);
    } else if is_hosted("what is mapped") || skips("TEST_STATIC", "valgrind sees no heap there") {
        return;
    }
    let mut words = recording.words();
    words.splice(2..2, ["timeout", "120", "valgrind", "--leak-check=full"].map(String::from));
    let run = finish(&mut folder.command(words)).succeeded();
    assert!(
        run.stderr.contains("definitely lost: 0 bytes") && !run.stderr.contains("Invalid"),
        "{}",
        run.stderr
    );
    assert_eq!(kept_and_lost(&folder, folder.path()), (3, 0));
}
