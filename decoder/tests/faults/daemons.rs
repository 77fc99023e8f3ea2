//! A drain inside a program that closes every descriptor, and opens its own files on the numbers.

use crate::{counting::*, support::*};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::{
    fs::{self, File},
    io::Write,
    thread,
};

/// Under the usual limit, the drain's descriptors are among those that daemons close.
fn init_with_1024_descriptors() {
    let limit = Rlimit { current: Some(1024), ..getrlimit(Resource::Nofile) };
    setrlimit(Resource::Nofile, limit).unwrap();
    ringtape::init().unwrap();
}

fn close_all() {
    // SAFETY: nothing in the programs uses them again.
    (3..1024).for_each(|number| _ = unsafe { libc::close(number) });
}

/// So many descriptors, each for a file that could be written to and mapped.
fn open_own(count: usize) -> Vec<File> {
    let open = || File::options().read(true).write(true).create(true).truncate(false).open("own");
    let files: Vec<File> = std::iter::repeat_with(open).map_while(Result::ok).take(count).collect();
    files[0].set_len(8 << 20).unwrap();
    files
}

/// Each must still be open and unlocked, and the file untouched.
fn assert_left_alone(own: &mut [File]) {
    own.iter_mut().for_each(|file| assert_eq!(file.write(&[0]).unwrap(), 1));
    own[0].try_lock().unwrap();
    assert!(fs::read("own").unwrap() == vec![0; 8 << 20]);
}

#[test]
fn the_archive_goes_on_with_new_threads_and_spares_the_files_on_its_old_numbers() {
    let daemon = program(|| {
        init_with_1024_descriptors();
        count(0..5000);
        crate::use_up_reserved_room();
        ringtape::flush().unwrap();
        // Every number becomes the program's in one step, and then the first few are freed.
        let own = open_own(1).remove(0);
        let take = |number| {
            use std::os::fd::{AsRawFd, FromRawFd};
            // SAFETY: the drain is to cope with this, and each number gets one owner.
            unsafe { File::from_raw_fd(libc::dup2(own.as_raw_fd(), number)) }
        };
        let first = std::os::fd::AsRawFd::as_raw_fd(&own);
        let mut own: Vec<File> = (3..1024).filter(|&it| it != first).map(take).collect();
        own.drain(..32);
        thread::spawn(|| count(5000..10_000)).join().unwrap();
        ringtape::trigger();
        ringtape::sync().unwrap();
        say("synced");
        pause();
        ringtape::shutdown();
        assert_left_alone(&mut own);
    });
    let folder = Folder::new();
    let mut daemon =
        folder.start(&daemon, &[&LOSSLESS[..], &[("RINGTAPE_TRIGGER", "call")]].concat());
    daemon.hear();
    assert!(ringtape_store::sys::is_held(&File::open(folder.join(OUT)).unwrap()));
    daemon.go_on();
    assert!(daemon.wait().success());
    remove_ring_files(&folder);
    assert_eq!(counted(&folder, &[OUT]), [(0, 10_000)]);
    assert_eq!(info(&folder, OUT)["lost"], 0);
    assert_eq!(folder.files("rtar").len(), 2, "the archive and a trigger file");
}

#[test]
fn closing_all_descriptors_in_the_middle_of_the_drains_work_costs_nothing() {
    let daemon = program(|| {
        init_with_1024_descriptors();
        count(0..10);
        ringtape::flush().unwrap();
        for round in 0..10 {
            // The drain is at work on these.
            count(10 + round * 3000..1510 + round * 3000);
            close_all();
            let mut own = open_own(20);
            count(1510 + round * 3000..3010 + round * 3000);
            ringtape::flush().unwrap();
            assert_left_alone(&mut own);
        }
    });
    let folder = Folder::new();
    assert_eq!(folder.run(&daemon, &LOSSLESS).succeeded().stderr, "");
    remove_ring_files(&folder);
    assert_eq!(counted(&folder, &[OUT]), [(0, 30_010)]);
}

#[test]
fn an_archive_that_was_moved_meanwhile_starts_again() {
    let daemon = program(|| {
        init_with_1024_descriptors();
        count(0..10);
        ringtape::flush().unwrap();
        fs::rename(OUT, "moved.rtar").unwrap();
        close_all();
        count(10..20);
    });
    let folder = Folder::new();
    folder.run(&daemon, &LOSSLESS).succeeded();
    remove_ring_files(&folder);
    assert_eq!(["moved.rtar", OUT].map(|file| counted(&folder, &[file])), [[(0, 10)], [(10, 20)]]);
}
