//! More files than a process may have open.

use crate::{common::*, support::*};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::{
    fs,
    io::{BufRead, Read},
    os::unix::fs::symlink,
    process::Command,
};

const FILES: u64 = 150;
const ONE_EACH: [(&str, &str); 3] = [ARCHIVE, PATIENT, ("RINGTAPE_ROTATE_AGE", "1us")];

/// The command, under a hard limit of 64 open files.
fn limited(folder: &Folder, arguments: &[&str]) -> Command {
    let command = folder.ringtape_command(arguments);
    let mut shell = folder.command(["sh", "-c", r#"ulimit -n 64 && exec "$@""#, "sh"]);
    shell.arg(command.get_program()).args(command.get_args());
    shell
}

fn count_in_segments() {
    ringtape::init().unwrap();
    for number in 0..FILES {
        count(number..number + 1);
        ringtape::flush().unwrap();
        if number == 0 {
            say("ready");
            pause();
        }
    }
}

#[test]
fn any_number_of_segments_opens() {
    let counter = program(count_in_segments);
    let folder = Folder::new();
    let mut running = folder.start(&counter, &ONE_EACH);
    running.hear();
    let follow = ["cat", "--follow", "--format", "message", OUT];
    let (mut follower, mut output) = (Running::new(&mut limited(&folder, &follow)), String::new());
    follower.stdout.read_line(&mut output).unwrap();
    running.go_on();
    follower.stdout.read_to_string(&mut output).unwrap();
    assert!(running.wait().success() && follower.wait().success());
    assert_eq!(runs_of(&output), [(0, FILES)]);

    remove_ring_files(&folder);
    assert!(folder.files("rtar").len() as u64 >= FILES);
    let run = &finish(&mut limited(&folder, &["info", "--format=json", "."])).succeeded().json()[0];
    assert_eq!([&run["events"], &run["lost"]], [FILES, 0]);
    assert_eq!(run["ended"], "exit");
}

#[test]
fn any_number_of_ring_files_opens() {
    let restarting = program(|| {
        for number in 0..FILES {
            ringtape::init().unwrap();
            count(number..number + 1);
            ringtape::count!("runs");
            ringtape::shutdown();
        }
    });
    let folder = Folder::new();
    folder.run(&restarting, &[SMALL_RING, ("RINGTAPE_KEEP", "1000")]).succeeded();
    assert_eq!(folder.files("rtape").len() as u64, FILES);
    let read = |arguments| finish(&mut limited(&folder, arguments)).succeeded();
    assert_eq!(runs_of(&read(&["cat", "--format=message", "."]).stdout), [(0, FILES)]);
    assert_eq!(read(&["stats", "--format=json", "."]).json()[0]["counters"][0]["total"], FILES);
}

#[test]
fn the_library_leaves_the_limit_alone_and_names_what_it_cannot_read() {
    let counter = program(count_in_segments);
    let reader = program(|| {
        let limit = Rlimit { current: Some(64), ..getrlimit(Resource::Nofile) };
        setrlimit(Resource::Nofile, limit).unwrap();
        let trace = ringtape_decoder::Trace::open(".").unwrap();
        assert_eq!(getrlimit(Resource::Nofile), limit);
        let _spare = [(); 24].map(|()| fs::File::open(".").unwrap());
        // The first is still open, and the other is not.
        for segment in ["run.part000001.rtar", "run.part000100.rtar"] {
            fs::remove_file(segment).unwrap();
        }
        let events = trace.records().filter(|it| it.kind() == ringtape_decoder::Kind::Event);
        assert_eq!(events.count() as u64, FILES - 1);
        let remarks = trace.take_remarks().concat();
        assert!(trace.is_damaged() && !remarks.contains("part000001"), "{remarks}");
        assert!(
            remarks.contains("part000100.rtar") && remarks.contains("opened again"),
            "{remarks}"
        );
    });
    let folder = Folder::new();
    folder.run(&counter, &ONE_EACH).succeeded();
    remove_ring_files(&folder);
    symlink("unmounted/other.rtar", folder.join("link.rtar")).unwrap();
    assert!(folder.ringtape(&["info", "."]).exited(3).stderr.contains("link.rtar"));
    fs::remove_file(folder.join("link.rtar")).unwrap();
    folder.run(&reader, &[]).succeeded();
}
