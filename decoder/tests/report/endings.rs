//! How runs end, alone and together.

use crate::{
    page::report,
    support::{Folder, die, pause, program, say},
};
use ringtape::{info, span};

#[test]
fn a_killed_run_shows_its_last_event_and_open_span() {
    let killed = program(|| {
        ringtape::init().unwrap();
        let _span = span!("commit", "batch {}", 7);
        info!("about to sync");
        die();
    });
    let folder = Folder::new();
    folder.run(&killed, &[]);
    let page = report(&folder);
    let run = page.section("runs");
    run.says("was killed").says("Events kept 2 Events lost none");
    run.says("commit: batch 7 (never ended)").says("commit: batch 7 last event");
    page.section("events").says("whole run Every event");
}

#[test]
fn an_empty_run_says_so() {
    let empty = program(|| ringtape::init().unwrap());
    let folder = Folder::new();
    folder.run(&empty, &[]).succeeded();
    let page = report(&folder);
    page.section("runs").says("exited").says("Events kept 0");
    page.section("events").says("No events were recorded.");
    assert_eq!(page.all("section").len(), 2);
}

#[test]
fn a_live_run_is_not_called_dead() {
    let live = program(|| {
        ringtape::init().unwrap();
        let _span = span!("serve");
        say("ready");
        pause();
    });
    let folder = Folder::new();
    let mut running = folder.start(&live, &[]);
    running.hear();
    report(&folder).section("runs").says("is running").says("serve (still open)");
}

#[test]
fn a_crash_comes_first_and_a_chatty_process_does_not_hide_it() {
    let aborted = program(|| {
        ringtape::init().unwrap();
        info!("the last words");
        std::process::abort();
    });
    let chatty = program(|| {
        ringtape::init().unwrap();
        (0..5000).for_each(|it| info!("chatter {}", it));
    });
    let folder = Folder::new();
    folder.run(&aborted, &[]);
    folder.run(&chatty, &[]).succeeded();
    let page = report(&folder);
    page.says("2 runs, of which 1 ended badly");
    let cards = page.section("runs").all("article");
    cards[0].says("died of SIGABRT").never_says("chatter");
    cards[1].says("exited").says("chatter 4999");
    page.section("events").says("the last words").says("chatter 4999");
}

#[test]
fn a_panic_keeps_its_backtrace() {
    let panicked = program(|| {
        ringtape::init().unwrap();
        let _span = span!("commit", "batch {}", 7);
        panic!("the ledger is off by {}", 3);
    });
    let folder = Folder::new();
    folder.run(&panicked, &[]);
    let run = report(&folder).section("runs");
    run.says("the ledger is off by 3").says("a_panic_keeps_its_backtrace::").says("endings.rs:");
}
