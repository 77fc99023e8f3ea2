//! Which spans pay for their causes, with what, and what a poor source may not claim.
#![allow(unsafe_code)]

use crate::{causes::*, support::*, *};
use ringtape::{InSpan, async_span, span};
use std::{
    fs,
    pin::pin,
    process::Command,
    task::{Context, Poll, Waker},
    time::Duration,
};

/// Just above the threshold of 50 µs, as a block of audio may be.
const BLOCK: Duration = Duration::from_micros(60);
const BLOCKS: usize = 1000;

/// From here on, this thread's opening a file kills the process.
fn forbid_opening_files() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, 1, libc::SYS_openat as u32),
        step(BPF_RET, 0, libc::SECCOMP_RET_KILL_PROCESS),
        step(BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let filter = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: the kernel only reads the filter.
    unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        say(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &filter));
    }
}

#[test]
fn only_unusual_spans_pay_and_their_thread_opens_no_file() {
    let audio = program(|| {
        ringtape::init().unwrap();
        on_thread("audio", || {
            forbid_opening_files();
            for index in 0..BLOCKS {
                let _cycle = span!("cycle");
                let _block = span!("block", "{index}");
                if index == 900 { thread::sleep(20 * MS) } else { spin(BLOCK) }
            }
        });
    });
    for source in SOURCES {
        let folder = Folder::new();
        if folder.run(&audio, &[("RINGTAPE_CAUSES", source), NO_STACKS]).succeeded().said() != ["0"]
        {
            skip(Need::Seccomp);
        }
        let spans = folder.json(&["cat"]);
        let paid = spans.iter().filter(|span| span["cause"].is_string()).count();
        assert!(spans.len() == 2 * BLOCKS && paid < spans.len() / 3, "{paid} have paid");
        let sleeper = spans.iter().find(|span| span["message"] == "900").unwrap();
        assert!(sleeper["cause"].is_string(), "{sleeper}");
        for name in ["cycle", "block"] {
            let worst = folder.json(&["slowest", name, "-n", "16"]);
            assert!(worst.iter().all(|span| span["cause"].is_string()), "{worst:?}");
        }
    }
}

#[test]
fn the_usual_polls_of_a_task_that_never_ends_do_not_pay() {
    let task = program(|| {
        ringtape::init().unwrap();
        let mut polls = 0..BLOCKS;
        let future = std::future::poll_fn(|_| match polls.next() {
            Some(900) => (thread::sleep(20 * MS), Poll::Pending).1,
            Some(_) => (spin(BLOCK), Poll::Pending).1,
            None => Poll::Ready(()),
        });
        let mut future = pin!(future.in_span(async_span!("task")));
        while future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
    });
    let folder = Folder::new();
    folder.run(&task, &[("RINGTAPE_CAUSES", "on"), NO_STACKS]).succeeded();
    let span = object(&folder, &["slowest", "task"]);
    let parts = ["running_ns", "unaccounted_ns", "uncertain_ns"].map(|key| nanos(&span, key));
    let explained = off_core(&span) + parts.into_iter().sum::<Duration>();
    assert!(explained >= 20 * MS, "{span}");
    assert!(explained + BLOCK * BLOCKS as u32 / 2 < nanos(&span, "busy_ns"), "{span}");
}

/// Makes a thread's CPU clock move in steps of 10 ms, as gVisor's does.
const STEPPING_CLOCK: &str = "
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_THREAD_CPUTIME_ID) time->tv_nsec -= time->tv_nsec % 10000000;
    return result;
}";

#[test]
fn a_cpu_clock_that_moves_in_steps_makes_no_computing_span_blocked() {
    let worker = undisturbed_program(|| {
        ringtape::init().unwrap();
        say(cpu_time().as_nanos() % 10_000_000);
        for _ in 0..12 {
            let _span = span!("compute");
            thread::sleep(MS / 100);
            spin(3 * MS);
        }
        let _span = span!("nap");
        thread::sleep(100 * MS);
    });
    let hosts = ["TEST_STATIC", "TEST_SANITIZER", "TEST_EMULATOR"];
    if hosts.iter().any(|host| skips(host, "no library can be preloaded")) {
        return;
    }
    let library = tempfile::tempdir().unwrap();
    let [source, built] = ["clock.c", "clock.so"].map(|name| library.path().join(name));
    fs::write(&source, STEPPING_CLOCK).unwrap();
    let compiled =
        Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([&built, &source]).status();
    assert!(compiled.unwrap().success());
    for source in SOURCES {
        let folder = Folder::new();
        let settings =
            [("RINGTAPE_CAUSES", source), NO_STACKS, ("LD_PRELOAD", built.to_str().unwrap())];
        assert_eq!(folder.run(&worker, &settings).succeeded().said(), ["0"]);
        let spans = folder.json(&["slowest", "compute", "-n", "12"]);
        // A hypervisor may take a whole step from one or two.
        let wrong = |it: &&Value| it["cause"] == "blocked" || nanos(it, "unaccounted_ns") > MS;
        assert!(spans.len() == 12 && spans.iter().filter(wrong).count() <= 2, "{spans:?}");
        let nap = object(&folder, &["slowest", "nap"]);
        assert!(off_core(&nap) > 20 * MS, "{nap}");
    }
}
