//! A trace of 200 million events. Recording it takes almost seven minutes, so it is run by name only.

use crate::{
    floor::peak_memory,
    job,
    measure::{FIRST, median, time},
    table::Row,
    workload,
};
use std::{
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

const EVENTS: u64 = 200_000_000;
/// Events a millisecond. At full speed one second would be a third of the run.
const PACE: u64 = 500;

pub fn rows() {
    let (memory, disk) = (job::memory_folder(), job::disk_folder());
    let archive = disk.path().join("run.rtar");
    job::figures(job::command("steady", memory.path()).env("RINGTAPE_ARCHIVE", &archive));
    assert_eq!(job::kept_and_lost(&archive), (EVENTS as f64, 0.0));

    let mut peak = 0.0;
    let all = time(|| peak = peak_memory(&mut job::ringtape(&["cat"], &archive)));
    Row::of("the memory of `cat` of 200 million events", peak / 1e6, "MB").at_most(200.0);
    let second = || job::ringtape(&["cat", "--since", "+200s", "--until", "+201s"], &archive);
    let text = second().stdout(Stdio::piped()).output().unwrap().stdout;
    assert!(text.iter().filter(|&&byte| byte == b'\n').count() as u64 > 800 * PACE);
    let part = median((0..5).map(|_| time(|| _ = job::figures(&mut second()))));
    Row::nanos("`cat` of one second from their middle", part)
        .against("a hundredth of all", all / 100.0)
        .at_most(1.0);
}

pub fn steady(_: &str) -> Vec<f64> {
    ringtape::Config::new().when_full(ringtape::WhenFull::Wait).init().unwrap();
    let start = Instant::now();
    for millisecond in 0..EVENTS / PACE {
        thread::sleep(Duration::from_millis(millisecond).saturating_sub(start.elapsed()));
        let first = FIRST + millisecond * PACE;
        (first..first + PACE).for_each(workload::standard);
    }
    Vec::new()
}
