//! What the commands say when someone has slipped, or would miss something.

use crate::support::*;
use ringtape::{histogram, info, span};
use std::{fs, thread, time::Duration};

#[track_caller]
fn assert_says(output: Finished, words: &[&str]) {
    let all = output.stdout + &output.stderr;
    assert!(words.iter().all(|word| all.contains(word)), "{all}");
}

fn serve() {
    ringtape::init().unwrap();
    info!(target: "disk::walk", "walking");
    let _stuck = span!("fetch", "from {}", "the stuck host");
    say("started");
    pause();
}

#[test]
fn a_mistyped_target_is_pointed_out() {
    let (serving, folder) = (program(serve), Folder::new());
    folder.run(&serving, &[("RINGTAPE_FILTER", "walk=trace")]).succeeded();
    assert_says(folder.ringtape(&["cat"]), &["nothing passed the filter `walk=trace`"]);
    let mut running = folder.start(&serving, &[]);
    running.hear();
    assert_says(folder.ringtape(&["cat", "--filter", "walk"]), &["did you mean `disk::walk`"]);
    assert_says(folder.ringtape(&["set", "wlak=trace"]), &["all other targets off", "`wlak`"]);
}

#[test]
fn a_span_that_hangs_is_named_beside_those_that_ended() {
    let (serving, folder) = (program(serve), Folder::new());
    let mut running = folder.start(&serving, &[]);
    running.hear();
    for command in ["hist", "slowest"] {
        let words = ["1 span without an end", "fetch: from the stuck host"];
        assert_says(folder.ringtape(&[command, "fetch"]).succeeded(), &words);
    }
}

#[test]
fn a_run_under_record_is_found_and_its_archive_is_never_replaced() {
    let (serving, folder) = (program(serve), Folder::new());
    let record = || {
        let mut record = folder.ringtape_command(&["record", "-o", "run.rtar", "--"]);
        record.args(serving.words());
        record
    };
    let mut running = Running::new(&mut record());
    running.hear();
    assert_says(folder.ringtape(&["set", "trace"]).succeeded(), &["is now trace"]);
    running.go_on();
    assert!(running.wait().success());
    assert_says(finish(&mut record()), &["adding to the runs in run.rtar"]);
    assert_says(folder.ringtape(&["hist", "fetch", "run.rtar"]), &["2 values in 2 whole runs"]);

    folder.run(&serving, &[]).succeeded();
    let before = fs::read(folder.join("run.rtar")).unwrap();
    assert_says(
        folder.ringtape(&["snapshot", "-o", "run.rtar"]).exited(2),
        &["is a ring file or an"],
    );
    assert_eq!(fs::read(folder.join("run.rtar")).unwrap(), before);
    (0..2).for_each(|_| _ = folder.ringtape(&["snapshot", "-o", "now.rtar"]).succeeded());
}

#[test]
fn a_panic_is_told_though_later_events_hide_it() {
    let failing = program(|| {
        ringtape::init().unwrap();
        let named = || thread::Builder::new().name("worker".into());
        named().spawn(|| info!("fine")).unwrap().join().unwrap();
        named().spawn(|| panic!("no more")).unwrap().join().unwrap_err();
        info!("later");
        std::process::exit(101);
    });
    if skips("TEST_STATIC", "it does not tell the exit status") {
        return;
    }
    let folder = Folder::new();
    folder.run(&failing, &[]).exited(101);
    assert_says(
        folder.ringtape(&["cat", "--last", "1"]),
        &["panicked in thread worker/", "no more"],
    );
    let shown = folder.ringtape(&["cat", "--level", "error"]).stdout;
    assert!(shown.contains("hints.rs") && !shown.contains("record_panic"), "{shown}");
}

#[test]
fn mixed_units_are_reported_and_a_method_is_found_without_its_generics() {
    struct Walk<'a>(&'a u64);
    impl Walk<'_> {
        #[ringtape::timed]
        fn run(&self) {
            histogram!("mixed", self.0);
            histogram!("mixed", Duration::from_millis(1));
        }
    }
    let walking = program(|| {
        ringtape::init().unwrap();
        Walk(&5).run();
    });
    let folder = Folder::new();
    folder.run(&walking, &[]).succeeded();
    assert_says(
        folder.ringtape(&["hist", "Walk::run"]).succeeded(),
        &["1 value", "different units"],
    );
}
