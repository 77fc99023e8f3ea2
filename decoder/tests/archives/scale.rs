//! Measurements, to be run one at a time on an idle machine:
//!
//! ```console
//! $ cargo test --release -p ringtape-decoder --test archives scale -- --ignored --nocapture --test-threads 1
//! ```

use crate::{common::*, support::*};
use std::{
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

fn standard_events(numbers: std::ops::Range<u64>) {
    for i in numbers.start + 1_000_000..numbers.end + 1_000_000 {
        ringtape::info!("EV a={} b={} c={}", i, 3 * i, i as f64 * 0.25);
    }
}

/// How long a command takes with its output thrown away, and its peak memory in megabytes.
#[allow(unsafe_code, clippy::zombie_processes)]
fn cost(mut command: Command) -> (Duration, f64) {
    let start = Instant::now();
    let child = command.stdout(Stdio::null()).spawn().unwrap();
    // SAFETY: zeros are a valid `rusage`, and the call writes one of those and one `int`.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (0, std::mem::zeroed::<libc::rusage>());
        libc::wait4(child.id() as i32, &mut status, 0, &mut usage);
        (status, usage)
    };
    assert_eq!(status, 0);
    (start.elapsed(), usage.ru_maxrss as f64 * 1024.0 / 1e6)
}

#[test]
#[ignore = "it records for almost seven minutes"]
fn two_hundred_million_events_read_in_little_memory_and_seek_quickly() {
    const EVENTS: u64 = 200_000_000;
    /// Events a millisecond. At full speed one second would be a third of the run.
    const PACE: u64 = 500;
    let steady = program(|| {
        ringtape::init().unwrap();
        let start = Instant::now();
        for millisecond in 0..EVENTS / PACE {
            thread::sleep(Duration::from_millis(millisecond).saturating_sub(start.elapsed()));
            standard_events(millisecond * PACE..(millisecond + 1) * PACE);
        }
    });
    let folder = Folder::new();
    folder.run(&steady, &[ARCHIVE, WAIT, PATIENT]).succeeded();
    remove_ring_files(&folder);
    assert_eq!(info(&folder, OUT)["events"], EVENTS);

    let second = ["cat", OUT, "--since", "+200s", "--until", "+201s"];
    let lines = folder.ringtape(&second).succeeded().stdout.lines().count();
    let (full, memory) = cost(folder.ringtape_command(&["cat", OUT]));
    let part = (0..5).map(|_| cost(folder.ringtape_command(&second)).0).min().unwrap();
    let share = part.as_secs_f64() / full.as_secs_f64() * 100.0;
    println!("{EVENTS} events in {} bytes", size(folder.join(OUT)));
    println!("all of them: {full:.2?} in {memory:.0} MB");
    println!("one second, {lines} events: {part:.2?}, {share:.2} % of that");
    assert!(memory < 200.0 && share < 1.0 && lines > 400_000);
}
