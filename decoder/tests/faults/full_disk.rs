//! A disk that is full, and then has room again: that of the archive, or that of the totals.

use crate::{counting::*, support::*, volume::Volume};
use std::{
    fs::{self, File},
    process::Command,
};

/// The volume's namespace hides `/dev/shm`, so the rings and the messages go elsewhere.
struct Machine {
    disk: Volume,
    elsewhere: tempfile::TempDir,
}

impl Machine {
    fn new(size: &str) -> Option<Self> {
        let elsewhere = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        Some(Self { disk: Volume::new(size)?, elsewhere })
    }

    fn command(&self, words: Vec<String>) -> Command {
        let mut command = self.disk.command(&[], words);
        command.envs([WAIT, PATIENT]).env("RINGTAPE_DIR", self.elsewhere.path());
        command.env("RINGTAPE_ARCHIVE", "/dev/shm/run.rtar");
        command.stderr(File::create(self.elsewhere.path().join("errors")).unwrap());
        command
    }

    #[track_caller]
    fn assert_said_once(&self) {
        let said = fs::read_to_string(self.elsewhere.path().join("errors")).unwrap();
        assert!(said.lines().count() == 1 && said.contains("No space left"), "{said}");
    }

    /// What the archive holds by itself.
    fn archived(self) -> Vec<(u64, u64)> {
        drop(self.elsewhere);
        counted(&Folder::new(), &[name(&self.disk.join(OUT))])
    }
}

fn count_until_there_is_room() {
    ringtape::init().unwrap();
    count(10_000..11_000);
    assert!(ringtape::flush().is_err());
    say("recording");
    pause();
    eventually(|| ringtape::flush().is_ok());
    count(11_000..12_000);
}

fn free_and_finish(machine: &Machine, command: &mut Command) {
    let mut running = Running::new(command);
    running.hear();
    machine.disk.free();
    running.go_on();
    assert!(running.wait().success());
    machine.assert_said_once();
}

#[test]
fn the_program_starts_says_so_once_and_archives_when_there_is_room() {
    let counter = program(count_until_there_is_room);
    // With no inode left, not even an empty file can be made.
    for size in ["1m", "1m,nr_inodes=2"] {
        let Some(machine) = Machine::new(size) else { return };
        machine.disk.fill();
        free_and_finish(&machine, machine.command(counter.words()).env("RINGTAPE_TRIGGER", "call"));
        assert_eq!(machine.archived(), [(10_000, 12_000)]);
    }
}

#[test]
fn what_the_last_run_left_is_folded_in_when_there_is_room() {
    let crasher = program(|| {
        ringtape::init().unwrap();
        say("started");
        pause();
        count(0..10_000);
        die();
    });
    let counter = program(count_until_there_is_room);
    let Some(machine) = Machine::new("1m") else { return };
    let mut crasher = Running::new(&mut machine.command(crasher.words()));
    crasher.hear();
    machine.disk.fill();
    crasher.go_on();
    crasher.wait();
    free_and_finish(&machine, &mut machine.command(counter.words()));
    assert_eq!(machine.archived(), [(0, 12_000)]);
}

#[test]
fn a_run_that_never_gets_room_ends_well_and_is_in_its_ring_file() {
    let counter = program(|| {
        ringtape::init().unwrap();
        count(0..1000);
    });
    let Some(machine) = Machine::new("1m") else { return };
    machine.disk.fill();
    finish(&mut machine.command(counter.words())).succeeded();
    machine.assert_said_once();
    assert_eq!(counted(&Folder::new(), &[name(machine.elsewhere.path())]), [(0, 1000)]);
}

#[test]
fn record_starts_its_command_too() {
    let counter = program(|| {
        ringtape::init().unwrap();
        count(0..1000);
        // It returns once `record` has found this run, and has failed.
        let _ = ringtape::flush();
        say("recording");
        pause();
        count(1000..2000);
    });
    let Some(machine) = Machine::new("1m") else { return };
    machine.disk.fill();
    let record = Folder::new().ringtape_command(&["record", "-o", "/dev/shm/run.rtar", "--"]);
    let record = [record.get_program()].into_iter().chain(record.get_args());
    let words = record.map(|word| word.to_str().unwrap().to_owned()).chain(counter.words());
    free_and_finish(&machine, &mut machine.command(words.collect()));
    assert_eq!(machine.archived(), [(0, 2000)]);
}

#[test]
fn totals_go_on_when_there_is_room() {
    if skips("TEST_EMULATOR", "`madvise` succeeds without finding space") {
        return;
    }
    let recorder = program(|| {
        ringtape::init().unwrap();
        let update = |_| {
            ringtape::count!("requests");
            ringtape::histogram!("size", 300);
            ringtape::gauge!("level", 1);
        };
        // A thread that stays takes the room that the file begins with.
        let (warmed, is_warmed) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            ringtape::warm_thread();
            (0..100)
                .for_each(|name| ringtape::totals::Histogram::new(&format!("z{name}")).record(1));
            warmed.send(()).unwrap();
            loop {
                std::thread::park();
            }
        });
        is_warmed.recv().unwrap();
        say("started");
        pause();
        (0..1000).for_each(update);
        say("refused");
        pause();
        std::thread::sleep(std::time::Duration::from_millis(300));
        (0..10).for_each(update);
    });
    let Some(disk) = Volume::new("16m") else { return };
    let mut command = disk.command(&[], recorder.words());
    let mut running = Running::new(command.env("RINGTAPE_FILE", "/dev/shm/run.rtape"));
    running.hear();
    disk.fill();
    running.go_on();
    running.hear();
    disk.free();
    running.go_on();
    assert!(running.wait().success());
    let stats = &Folder::new().json(&["stats", name(&disk.join("run.rtape"))])[0];
    let [counter, histogram, gauge] = ["counters", "histograms", "gauges"].map(|it| &stats[it][0]);
    assert_eq!([&counter["total"], &histogram["count"]], [10; 2]);
    assert_eq!([counter, histogram, gauge].map(|it| &it["dropped"]), [1000; 3]);
}
