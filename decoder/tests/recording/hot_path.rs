//! Once warm, recording allocates nothing, calls no system, and faults no page.

use crate::support::*;
use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    os::unix::{fs::MetadataExt, process::ExitStatusExt},
    sync::atomic::{AtomicBool, Ordering::SeqCst},
};

struct Counting;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

// SAFETY: it passes every call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as for the caller.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, at: *mut u8, layout: Layout) {
        // SAFETY: as for the caller.
        unsafe { System.dealloc(at, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Everything that a hot path may do.
fn work(rounds: u64) {
    static LONG: [u32; 2000] = [7; 2000];
    for i in 0..rounds {
        let _span = ringtape::span!("outer", "{i}");
        let (_context, _timer) = (ringtape::context!("{i}"), ringtape::timer!("timer"));
        drop(ringtape::async_span!("async"));
        ringtape::error!("{i} {} {:?} {:>5}", "text", Some((1.5, [i; 3])), ringtape::display(&i));
        ringtape::warn!("{i} {}", "text");
        ringtape::trace!("off");
        ringtape::count!("count");
        ringtape::gauge!("gauge", i);
        ringtape::histogram!("histogram", i);
        ringtape::info!(first: 0, "{i}");
        ringtape::info!(every: 100, "{i}");
        ringtape::info!(every: std::time::Duration::from_micros(50), "{i}");
        ringtape::count!("labelled", labels: (venue = "XNYS", id = 7, address = std::net::Ipv4Addr::LOCALHOST));
        drop(ringtape::span!("labelled", labels: (venue = "a name of more than sixteen bytes")));
        ringtape::set_thread_name(["even", "odd"][i as usize % 2]);
        if i % 1000 == 0 {
            ringtape::info!("{LONG:?}");
        }
    }
}

/// Enough to go round the ring several times.
const ROUNDS: u64 = 20_000;

fn warm_up() {
    ringtape::init().unwrap();
    ringtape::warm_thread();
    work(20);
}

#[test]
fn nothing_is_allocated_not_even_by_first_calls() {
    let writer = program(|| {
        ringtape::init().unwrap();
        let before = ALLOCATIONS.get();
        work(ROUNDS);
        assert_eq!(ALLOCATIONS.get(), before);
        std::hint::black_box(Box::new(1));
        assert_eq!(ALLOCATIONS.get(), before + 1);
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    assert_ne!(folder.json(&["info"])[0]["lost"], 0);
}

fn is_hosted() -> bool {
    ["TEST_EMULATOR", "TEST_SANITIZER"]
        .iter()
        .any(|host| skips(host, "it faults and calls the system too"))
}

/// From here on, any system call on this thread kills the process.
fn forbid_system_calls() {
    let kill = libc::sock_filter {
        code: (libc::BPF_RET | libc::BPF_K) as u16,
        jt: 0,
        jf: 0,
        k: libc::SECCOMP_RET_KILL_PROCESS,
    };
    let filter = libc::sock_fprog { len: 1, filter: (&raw const kill).cast_mut() };
    // SAFETY: the calls only read the filter.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &filter), 0);
    }
}

#[test]
fn no_system_call_is_made() {
    let writer = program(|| {
        static IS_DONE: AtomicBool = AtomicBool::new(false);
        std::thread::spawn(|| {
            warm_up();
            forbid_system_calls();
            work(ROUNDS);
            IS_DONE.store(true, SeqCst);
            loop {
                std::hint::spin_loop();
            }
        });
        eventually(|| IS_DONE.load(SeqCst));
    });
    if !is_hosted() {
        Folder::new().run(&writer, &[]).succeeded();
        Folder::new()
            .run(
                &writer,
                &[
                    ("RINGTAPE_ARCHIVE", "run.rtar"),
                    ("RINGTAPE_WHEN_FULL", "overwrite"),
                    ("RINGTAPE_TRIGGER", "error,outer>1ns"),
                ],
            )
            .succeeded();
        let calling = Folder::new().run(&writer, &[("RINGTAPE_CPU_TIME", "on")]);
        assert_eq!(calling.status.signal(), Some(libc::SIGSYS));
    }
}

#[test]
fn a_warmed_thread_has_room_for_the_stories_of_its_first_spans() {
    let writer = program(|| {
        ringtape::init().unwrap();
        ringtape::warm_thread();
        let blocks = || ringtape::path().unwrap().metadata().unwrap().blocks();
        let before = blocks();
        drop((ringtape::span!("first"), ringtape::span!("second"), ringtape::async_span!("third")));
        say(blocks() - before);
    });
    let [with, without] =
        [&[][..], &[NO_STORIES]].map(|it| Folder::new().run(&writer, it).succeeded());
    assert_eq!(with.said(), without.said());
}

/// Which slow paths run, and so which pages of code come in, depends on when a thread is preempted.
fn load_all_code() {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let is_code = |line: &&str| line.contains(" r-xp ") || line.contains(" r--p ");
    for line in maps.lines().filter(is_code).filter(|line| line.contains('/')) {
        let mut bounds = line.split(['-', ' ']).map(|it| usize::from_str_radix(it, 16).unwrap());
        for at in (bounds.next().unwrap()..bounds.next().unwrap()).step_by(4096) {
            // SAFETY: the loader has mapped it for reading, and nothing writes to it.
            unsafe { std::ptr::with_exposed_provenance::<u8>(at).read_volatile() };
        }
    }
}

#[test]
fn no_page_is_faulted() {
    let writer = program(|| {
        let faults = || {
            // SAFETY: zeros are a valid `rusage`, which the call fills in.
            unsafe {
                let mut usage: libc::rusage = std::mem::zeroed();
                libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
                usage.ru_minflt + usage.ru_majflt
            }
        };
        warm_up();
        load_all_code();
        let before = faults();
        work(ROUNDS);
        // The ring has hundreds of pages. The few that are allowed are stack and statics.
        assert!(faults() - before < 8, "{}", faults() - before);
    });
    if !is_hosted() {
        Folder::new().run(&writer, &[]).succeeded();
    }
}
