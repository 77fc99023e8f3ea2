//! The real recorder, stopped after every single instruction by the processor's trap flag.

use crate::{film::*, is_hosted, kept_and_lost, messages, os, support::*};
use libc::c_int;
use ringtape::info;
use std::{
    cell::Cell,
    ops::Range,
    path::Path,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    thread,
    time::Duration,
};

/// The numbers of the events that a file holds.
fn kept_events(folder: &Folder, file: &Path) -> Range<u64> {
    let (mut lost, mut kept) = (0, 0);
    for line in folder.json(&["cat", file.to_str().unwrap()]) {
        if line["kind"] == "lost" {
            lost += line["count"].as_u64().unwrap();
            continue;
        }
        let (number, text) = line["message"].as_str().unwrap().split_once(' ').unwrap();
        assert_eq!(number.parse(), Ok(lost + kept));
        assert!(text == "short" || text == long_text(), "{text}");
        kept += 1;
    }
    lost..lost + kept
}

/// Two of these fill a chunk.
fn long_text() -> String {
    "0123456789".repeat(390)
}

fn event(number: u64, text: &str) {
    info!("{number} {text}");
}

#[test]
fn death_at_any_instruction_of_an_event() {
    let filming = program(|| {
        ringtape::init().unwrap();
        // An anchor taken now serves long enough for the next event to take the fast path.
        thread::sleep(Duration::from_millis(70));
        event(0, "short");
        film(|| event(1, "short"));
    });
    if !is_hosted("single steps") {
        assert_eq!(deaths(&filming, kept_events), [0..1, 0..2]);
    }
}

#[test]
fn death_at_any_instruction_of_a_chunk_switch() {
    let filming = program(|| {
        ringtape::init().unwrap();
        let text = long_text();
        (0..8).for_each(|number| event(number, &text));
        film(|| event(8, &text));
    });
    if !is_hosted("single steps") {
        assert_eq!(deaths(&filming, kept_events), [0..8, 2..8, 2..9]);
    }
}

#[test]
fn death_at_any_instruction_of_a_new_sites_first_event_on_a_new_thread() {
    let filming = program(|| {
        ringtape::init().unwrap();
        // Uses up the ring that `init` has reserved, so that the file must grow.
        ringtape::warm_thread();
        thread::spawn(|| film(|| event(0, "short"))).join().unwrap();
    });
    if !is_hosted("single steps") {
        assert_eq!(deaths(&filming, kept_events), [0..0, 0..1]);
    }
}

#[test]
fn death_at_any_instruction_of_a_warning_that_opens_a_page() {
    let filming = program(|| {
        ringtape::init().unwrap();
        let text = long_text();
        let warning = |number: u64| ringtape::warn!("{number} {text}");
        (0..2).for_each(warning);
        (2..12).for_each(|number| event(number, &text));
        film(|| ringtape::warn!("{} short", 12));
    });
    if !is_hosted("single steps") {
        // The ring has lost four, and then six, of which two have copies.
        assert_eq!(deaths(&filming, kept_events), [2..12, 4..12, 4..13]);
    }
}

static HANDLED: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// How many instructions are left before the handler starts to record, and how often it will.
    static PLAN: Cell<(u64, u64)> = const { Cell::new((0, 0)) };
}

extern "C" fn interrupt(_: c_int) {
    match PLAN.get() {
        (0, 0) => {}
        (0, times) => {
            PLAN.set((0, times - 1));
            info!("handler {}", HANDLED.fetch_add(1, Relaxed));
        }
        (wait, times) => PLAN.set((wait - 1, times)),
    }
}

/// Checks that each event of the handler is whole or counted. Returns the others' messages.
fn interrupted(stepping: &Program) -> Vec<String> {
    let folder = Folder::new();
    let handled: u64 = folder.run(stepping, &[]).succeeded().said()[0].parse().unwrap();
    let (kept, lost) = kept_and_lost(&folder, folder.path());
    let (handlers, own): (Vec<_>, Vec<_>) =
        messages(&folder, folder.path()).into_iter().partition(|it| it.starts_with("handler "));
    assert!(handlers.iter().map(|it| it[8..].parse::<u64>().unwrap()).is_sorted_by(|a, b| a < b));
    assert_eq!(kept + lost, handled + own.len() as u64);
    assert!(!handlers.is_empty() && lost > 0, "{} of {handled} were kept", handlers.len());
    own
}

#[test]
fn a_handler_records_after_every_instruction_of_an_event_and_of_its_sites_first_call() {
    let stepping = program(|| {
        ringtape::init().unwrap();
        ringtape::warm_thread_with(16 << 20);
        PLAN.set((0, u64::MAX));
        step_through(interrupt, || (0..2).for_each(|number| event(number, "short")));
        say(HANDLED.load(Relaxed));
    });
    if !is_hosted("single steps") {
        assert_eq!(interrupted(&stepping), ["0 short", "1 short"]);
    }
}

#[test]
fn a_handler_that_interrupts_a_threads_first_event_costs_it_nothing() {
    const THREADS: u64 = 12;
    let stepping = program(|| {
        ringtape::init().unwrap();
        // Returns how many of the instructions to wait for were left.
        let first_event = |number: u64, plan: (u64, u64)| {
            let body = move || {
                PLAN.set(plan);
                step_through(interrupt, || event(number, "short"));
                PLAN.get().0
            };
            thread::spawn(body).join().unwrap()
        };
        first_event(0, (0, 1));
        let instructions = u64::MAX - first_event(1, (u64::MAX, 0));
        for number in 2..THREADS {
            first_event(number, (instructions * (number - 2) / (THREADS - 2), 3));
        }
        say(HANDLED.load(Relaxed));
    });
    if !is_hosted("single steps") {
        let expected: Vec<_> = (0..THREADS).map(|number| format!("{number} short")).collect();
        assert_eq!(interrupted(&stepping), expected);
    }
}

#[test]
fn a_handler_that_interrupts_a_registration_does_not_deadlock_with_a_fork() {
    static FORKS_ASKED: AtomicU64 = AtomicU64::new(0);
    /// Now and then: lets the other thread get as far as it can, and reaches a site that must ask.
    extern "C" fn interrupt(_: c_int) {
        if HANDLED.fetch_add(1, Relaxed).is_multiple_of(500) {
            use ringtape::__private::{Level, Site, SiteKind};
            FORKS_ASKED.fetch_add(1, Relaxed);
            thread::sleep(Duration::from_millis(5));
            Site::new(SiteKind::Event, Level::Info, 0, [""; 5], || "", &[]).ticket();
        }
    }
    let stepping = program(|| {
        os::watchdog();
        ringtape::init().unwrap();
        thread::spawn(|| {
            loop {
                eventually(|| FORKS_ASKED.swap(0, Relaxed) > 0);
                os::reap(os::fork(|| os::exit_at_once(0)));
            }
        });
        step_through(interrupt, || event(0, "short"));
    });
    if !is_hosted("single steps") {
        let folder = Folder::new();
        folder.run(&stepping, &[]).succeeded();
        assert_eq!(folder.messages(), ["0 short"]);
    }
}
