//! Programs that count, and ways to read their counts back.

use crate::support::{Folder, Running};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::{
    fs::{self, File},
    ops::Range,
    os::unix::fs::FileExt,
    path::Path,
    thread,
};

pub const OUT: &str = "run.rtar";
pub const ARCHIVE: (&str, &str) = ("RINGTAPE_ARCHIVE", OUT);
pub const WAIT: (&str, &str) = ("RINGTAPE_WHEN_FULL", "wait");
/// So that a loaded machine does not pass for a stalled drain.
pub const PATIENT: (&str, &str) = ("RINGTAPE_WAIT_LIMIT", "60s");
/// It holds about 2,000 of the events of [`count`].
pub const SMALL_RING: (&str, &str) = ("RINGTAPE_RING_SIZE", "64K");
pub const LOSSLESS: [(&str, &str); 4] = [ARCHIVE, WAIT, PATIENT, SMALL_RING];

/// Records each number, with a word that does not compress.
pub fn count(numbers: Range<u64>) {
    for number in numbers {
        ringtape::info!("{number} {:x}", noise(number));
    }
}

pub fn noise(number: u64) -> u64 {
    fastrand::Rng::with_seed(number).u64(..)
}

/// The number in a message of [`count`], which must be intact.
#[track_caller]
pub fn number_in(message: &str) -> u64 {
    let number = message.split(' ').next().unwrap().parse().expect(message);
    assert_eq!(message, format!("{number} {:x}", noise(number)));
    number
}

/// The numbers that `cat` prints, given these files and options, as runs of consecutive ones.
#[track_caller]
pub fn counted(folder: &Folder, arguments: &[&str]) -> Vec<(u64, u64)> {
    let output = folder.ringtape(&[&["cat", "--format", "message"], arguments].concat());
    runs_of(&output.succeeded().stdout)
}

/// Each run's first number, and the one after its last.
#[track_caller]
pub fn runs_of(messages: &str) -> Vec<(u64, u64)> {
    let mut runs = Vec::<(u64, u64)>::new();
    for number in messages.lines().map(number_in) {
        match runs.last_mut().filter(|(_, end)| *end == number) {
            Some((_, end)) => *end += 1,
            None => runs.push((number, number + 1)),
        }
    }
    runs
}

/// How far apart the threads of [`count_for_ever`] start.
pub const LANE: u64 = 1 << 40;

/// Counts on two threads, which say in the file `acknowledged` how many events they have recorded.
pub fn count_for_ever() {
    let file = File::options().write(true).open("acknowledged").unwrap();
    ringtape::init().unwrap();
    let counter = |lane: u64| {
        for done in 1..LANE {
            count(lane * LANE + done - 1..lane * LANE + done);
            file.write_all_at(&done.to_le_bytes(), lane * 8).unwrap();
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| counter(1));
        counter(0);
    });
}

/// Makes the file that [`count_for_ever`] needs.
pub fn reset_acknowledged(folder: &Folder) {
    fs::write(folder.join("acknowledged"), [0; 16]).unwrap();
}

pub fn acknowledged(folder: &Folder) -> [u64; 2] {
    let bytes = fs::read(folder.join("acknowledged")).unwrap();
    [0, 1].map(|lane| u64::from_le_bytes(bytes.as_chunks().0[lane]))
}

/// Each thread's events must be there once and in order, up to the last that it acknowledged or
/// the one after, which it may have died before acknowledging.
#[track_caller]
pub fn assert_exactly_acknowledged(folder: &Folder, arguments: &[&str]) {
    let mut next = [0; 2];
    for (first, end) in counted(folder, arguments) {
        let lane = (first / LANE) as usize;
        assert_eq!(first % LANE, next[lane], "a gap or a duplicate");
        next[lane] = end % LANE;
    }
    for (read, acknowledged) in next.into_iter().zip(acknowledged(folder)) {
        assert!((acknowledged..=acknowledged + 1).contains(&read), "{read} of {acknowledged}");
    }
}

pub fn remove_ring_files(folder: &Folder) {
    folder.files("rtape").into_iter().for_each(|ring| fs::remove_file(ring).unwrap());
}

/// What a copy of the archive holds now, where the ring file cannot add to it.
pub fn without_ring<T>(folder: &Folder, read: impl FnOnce() -> T) -> T {
    let rings = folder.files("rtape");
    rings.iter().for_each(|ring| fs::rename(ring, ring.with_extension("away")).unwrap());
    let result = read();
    rings.iter().for_each(|ring| fs::rename(ring.with_extension("away"), ring).unwrap());
    result
}

pub fn name(path: &Path) -> &str {
    path.to_str().unwrap()
}

pub fn size(path: impl AsRef<Path>) -> u64 {
    fs::metadata(path).map_or(0, |file| file.len())
}

pub fn send(process: &Running, signal: Signal) {
    kill_process(Pid::from_child(&process.child), signal).unwrap();
}

/// Starts `ringtape record` on the folder, and waits until it watches.
pub fn start_sidecar(folder: &Folder, options: &[&str]) -> Running {
    let arguments = [&["record", "-o", OUT, "--dir", "."], options].concat();
    let sidecar = Running::new(&mut folder.ringtape_command(&arguments));
    crate::support::eventually(|| ringtape_store::folder::is_watched(folder.path()));
    sidecar
}

/// The one object that `info` prints.
#[track_caller]
pub fn info(folder: &Folder, file: &str) -> Value {
    let [run] = folder.json(&["info", file]).try_into().unwrap();
    run
}
