//! Pid 1 in a namespace of its own, started again and again, with 64 MB of shared memory.

use crate::{is_hosted, messages, os, support::*, volume::Volume};
use ringtape::info;
use ringtape_store::folder;
use std::{env, fs, process, sync::Barrier, thread};

const AS_PID_1: [&str; 3] = ["unshare", "-pf", "--kill-child"];

/// The pid that the first process of a container has outside it.
fn outer_pid(unshare: &Running) -> u32 {
    let pid = unshare.child.id();
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap();
    children.trim().parse().unwrap()
}

#[test]
fn a_crash_loop_never_fills_the_memory_and_keeps_its_first_and_last_run() {
    const THREADS: usize = 24;
    if skips("TEST_EMULATOR", "as pid 1, qemu waits forever for the signal that is to end it") {
        return;
    }
    let crashing = program(|| {
        assert_eq!(process::id(), 1);
        ringtape::init().unwrap();
        let (run, all) = (env::var("RUN").unwrap(), Barrier::new(THREADS));
        let work = || {
            info!("run {run}");
            all.wait();
        };
        thread::scope(|scope| (0..THREADS).for_each(|_| drop(scope.spawn(work))));
        say("recorded");
        pause();
        process::abort();
    });
    let Some(volume) = Volume::new("64m") else { return };
    for run in 0..12 {
        let mut command = volume.command(&AS_PID_1, crashing.words());
        let mut running =
            Running::new(command.env("RUN", run.to_string()).stderr(process::Stdio::null()));
        running.hear();
        running.go_on();
        running.wait();
        let runs = folder::list(&volume.traces(), b"").unwrap();
        assert!(runs.iter().map(|run| run.size).sum::<u64>() <= 32 << 20);
        assert!(runs.iter().all(|run| run.info.pid == 1 && !run.alive));
    }
    let messages = messages(&Folder::new(), &volume.traces());
    for run in ["run 0", "run 10", "run 11"] {
        assert_eq!(messages.iter().filter(|message| *message == run).count(), THREADS, "{run}");
    }
}

#[test]
fn two_containers_that_share_a_path_and_a_pid_do_not_share_a_file() {
    let waiting = program(|| {
        ringtape::init().unwrap();
        info!("alive");
        say(ringtape::path().unwrap().display());
        pause();
    });
    let Some(volume) = Volume::new("64m") else { return };
    let mut both = [(); 2].map(|()| {
        let mut command = volume.command(&AS_PID_1, waiting.words());
        Running::new(command.env("RINGTAPE_FILE", "/dev/shm/app.%p.rtape"))
    });
    assert_ne!(both[0].hear(), both[1].hear());
    let runs = Folder::new().json(&["info", volume.join("").to_str().unwrap()]);
    assert_eq!(
        runs.iter().filter(|run| run["ended"] == "running" && run["events"] == 1).count(),
        2
    );
}

#[test]
fn pid_1_survives_the_signals_that_it_would_without_ringtape_and_can_still_abort() {
    let aborting = program(|| {
        ringtape::init().unwrap();
        say("started");
        pause();
        say("alive");
        pause();
        process::abort();
    });
    if is_hosted("the handling of signals") {
        return;
    }
    let Some(volume) = Volume::new("64m") else { return };
    let mut running = Running::new(&mut volume.command(&AS_PID_1, aborting.words()));
    running.hear();
    os::send(outer_pid(&running), libc::SIGABRT);
    running.go_on();
    assert_eq!(running.hear(), "alive");
    running.go_on();
    assert!(!running.wait().success());
    let told = Folder::new().ringtape(&["info", volume.traces().to_str().unwrap()]).succeeded();
    assert!(told.stdout.contains("SIGABRT"), "{}", told.stdout);
}
