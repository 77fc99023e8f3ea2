//! Threads that want the same lock. How long they take is for the benchmarks.

use crate::{is_hosted, kept_and_lost, os, support::*};
use libc::c_int;
use ringtape::{histogram, info};
use std::{
    fs, mem,
    os::unix::{fs::MetadataExt, thread::JoinHandleExt},
    sync::{
        Barrier,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

#[test]
fn threads_that_start_together_all_record_and_do_not_poll() {
    const THREADS: usize = 300;
    let starting = program(|| {
        os::watchdog();
        ringtape::init().unwrap();
        let barrier = Barrier::new(THREADS);
        let sleeps = || {
            // SAFETY: zeros are a valid `rusage`, which the call fills in.
            unsafe {
                let mut usage: libc::rusage = mem::zeroed();
                libc::getrusage(libc::RUSAGE_SELF, &mut usage);
                usage.ru_nvcsw
            }
        };
        thread::scope(|scope| {
            for _ in 0..THREADS {
                scope.spawn(|| (barrier.wait(), info!("started"), barrier.wait()));
            }
        });
        say(sleeps());
    });
    let folder = Folder::new();
    let run = folder.run(&starting, &[("RINGTAPE_RING_SIZE", "256K")]).succeeded();
    assert_eq!(kept_and_lost(&folder, folder.path()), (THREADS as u64, 0));
    let sleeps: usize = run.said()[0].parse().unwrap();
    assert!(is_hosted("how threads sleep") || sleeps < 100 * THREADS, "{sleeps}");
}

#[test]
fn a_thread_that_stops_while_it_makes_a_ring_holds_up_no_other() {
    static HAS_STOPPED: AtomicBool = AtomicBool::new(false);
    extern "C" fn stop(_: c_int) {
        HAS_STOPPED.store(true, SeqCst);
        loop {
            thread::sleep(Duration::from_secs(1));
        }
    }
    let stopping = program(|| {
        os::watchdog();
        ringtape::init().unwrap();
        os::on_signal(libc::SIGUSR1, stop);
        let file = fs::File::open(ringtape::path().unwrap()).unwrap();
        let allocated = || file.metadata().unwrap().blocks() * 512;
        let maker = thread::spawn(|| ringtape::warm_thread_with(1 << 30));
        while allocated() < 16 << 20 && !maker.is_finished() {
            thread::yield_now();
        }
        // SAFETY: the thread is never joined.
        unsafe { libc::pthread_kill(maker.as_pthread_t() as _, libc::SIGUSR1) };
        eventually(|| HAS_STOPPED.load(SeqCst) || maker.is_finished());
        say(match allocated() {
            size if size >= 1 << 30 => "too late",
            _ if HAS_STOPPED.load(SeqCst) => "half made",
            _ => "no room",
        });
        let work = || (0..60).for_each(|bit| (histogram!("sizes", 1u64 << bit), info!("{bit}")).1);
        thread::spawn(work).join().unwrap();
        die();
    });
    let attempt = |_| {
        let folder = Folder::new();
        let ring = folder.run(&stopping, &[]).died().said().concat();
        (ring != "too late").then_some((folder, ring))
    };
    let (folder, ring) = (0..5).find_map(attempt).expect("each ring was whole before the signal");
    if ring == "no room" {
        return skip(Need::MuchSharedMemory);
    }
    assert_eq!(kept_and_lost(&folder, folder.path()), (60, 0));
    assert_eq!(folder.json(&["stats"])[0]["histograms"][0]["count"], 60);
}

/// As when a signal has interrupted `malloc`, whose lock `fork` takes after ours.
#[test]
fn a_new_site_does_not_wait_for_a_fork_that_waits_for_it() {
    static IS_FORKING: AtomicBool = AtomicBool::new(false);
    static HAS_RECORDED: AtomicBool = AtomicBool::new(false);
    extern "C" fn wait_for_the_event() {
        IS_FORKING.store(true, SeqCst);
        eventually(|| HAS_RECORDED.load(SeqCst));
    }
    let forking = program(|| {
        os::watchdog();
        // SAFETY: the handler is a function that stays. The first that is registered runs last.
        unsafe { libc::pthread_atfork(Some(wait_for_the_event), None, None) };
        ringtape::init().unwrap();
        let recorder = thread::spawn(|| {
            let new_sites = || (info!("a new site"), ringtape::count!("a new total"));
            eventually(|| IS_FORKING.load(SeqCst));
            new_sites();
            HAS_RECORDED.store(true, SeqCst);
            assert_eq!(ringtape::totals::Counter::new("a new total").total(), 0);
            new_sites();
        });
        os::reap(os::fork(|| {}));
        recorder.join().unwrap();
    });
    let folder = Folder::new();
    folder.run(&forking, &[]).succeeded();
    assert_eq!(kept_and_lost(&folder, folder.path()), (1, 1));
    assert_eq!(folder.json(&["stats"])[0]["counters"][0]["total"], 1);
}
