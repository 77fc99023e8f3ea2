//! Handlers that record, and signals that are not ringtape's to keep.

use crate::{info, is_hosted, kept_and_lost, os, support::*};
use libc::c_int;
use ringtape::info;
use std::{
    fs::File,
    os::{fd::AsRawFd, unix::process::ExitStatusExt},
    process, ptr,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    thread,
};

#[test]
fn a_profilers_handler_records_on_threads_that_are_starting_recording_and_ending() {
    const THREADS: u64 = 300;
    const EVENTS: u64 = 50;
    static HANDLED: AtomicU64 = AtomicU64::new(0);
    extern "C" fn handler(_: c_int) {
        info!("sample {}", HANDLED.fetch_add(1, Relaxed));
    }
    let sampled = program(|| {
        use std::os::unix::thread::JoinHandleExt;
        os::watchdog();
        ringtape::init().unwrap();
        os::on_signal(libc::SIGPROF, handler);
        for _ in 0..THREADS {
            let worker = thread::spawn(|| (0..EVENTS).for_each(|event| info!("event {event}")));
            for _ in 0..20 {
                // SAFETY: the thread has not been joined.
                unsafe { libc::pthread_kill(worker.as_pthread_t() as _, libc::SIGPROF) };
                thread::yield_now();
            }
            worker.join().unwrap();
        }
        say(HANDLED.load(Relaxed));
    });
    let folder = Folder::new();
    // Each thread starts a chunk of its own, and these rings have one for all.
    let run = folder.run(&sampled, &[("RINGTAPE_RING_SIZE", "8M")]).succeeded();
    let handled: u64 = run.said()[0].parse().unwrap();
    let (kept, lost) = kept_and_lost(&folder, folder.path());
    assert_eq!(kept + lost, THREADS * EVENTS + handled);
    let own = folder.messages().into_iter().filter(|message| message.starts_with("event"));
    assert_eq!(own.count() as u64, THREADS * EVENTS);
}

#[test]
fn recording_leaves_errno_alone() {
    let failing = program(|| {
        ringtape::init().unwrap();
        let check = || {
            for _ in 0..3 {
                File::open("/no such file").unwrap_err();
                crate::reentry::record_everything(&"x".repeat(4000));
                assert_eq!(std::io::Error::last_os_error().raw_os_error(), Some(libc::ENOENT));
            }
        };
        // SAFETY: nothing in the program owns it.
        unsafe { libc::close(libc::STDERR_FILENO) };
        thread::spawn(check).join().unwrap();
        os::reap(os::fork(check));
    });
    Folder::new().run(&failing, &[("RINGTAPE_ECHO", "info")]).succeeded();
}

/// Reads past the end of a mapped file that is not ringtape's.
fn fault_in_own_mapping() {
    let file = File::create_new("empty").unwrap();
    // SAFETY: the address is mapped; the signal is the point.
    unsafe {
        let (access, fd) = (libc::PROT_READ, file.as_raw_fd());
        let page = libc::mmap(ptr::null_mut(), 1, access, libc::MAP_SHARED, fd, 0);
        page.cast::<u8>().read_volatile();
    }
}

#[test]
fn a_bus_error_in_the_programs_own_mapping_takes_its_course() {
    let faulting = program(|| {
        ringtape::init().unwrap();
        fault_in_own_mapping();
    });
    if is_hosted("how a fault ends") {
        return;
    }
    let folder = Folder::new();
    assert_eq!(folder.run(&faulting, &[]).status.signal(), Some(libc::SIGBUS));
    assert_eq!(info(&folder, folder.path())["ended"], "signal");
}

#[test]
fn an_earlier_handler_gets_other_bus_errors_on_the_stack_that_it_chose() {
    extern "C" fn handler(_: c_int) {
        // More than the alternate stack has.
        std::hint::black_box(&mut [0u8; 200_000]);
        os::exit_at_once(42);
    }
    let faulting = program(|| {
        os::on_signal(libc::SIGBUS, handler);
        ringtape::init().unwrap();
        fault_in_own_mapping();
    });
    Folder::new().run(&faulting, &[]).exited(42);
}

#[test]
fn a_signal_that_the_program_survives_is_not_how_it_ended() {
    static CAME: AtomicBool = AtomicBool::new(false);
    extern "C" fn handler(_: c_int) {
        CAME.store(true, Relaxed);
    }
    let surviving = program(|| {
        os::on_signal(libc::SIGABRT, handler);
        os::on_signal(libc::SIGFPE, handler);
        ringtape::init().unwrap();
        os::raise(libc::SIGFPE);
        CAME.store(false, Relaxed);
        say(process::id());
        eventually(|| CAME.load(Relaxed));
        pause();
        die();
    });
    let folder = Folder::new();
    let mut running = folder.start(&surviving, &[]);
    os::send(running.hear().parse().unwrap(), libc::SIGABRT);
    // The handler may be on another thread, and still on its way out.
    thread::sleep(std::time::Duration::from_millis(300));
    running.go_on();
    assert_eq!(running.wait().signal(), Some(libc::SIGKILL));
    assert_eq!(info(&folder, folder.path())["ended"], "killed");
}
