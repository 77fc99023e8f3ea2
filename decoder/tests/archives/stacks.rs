//! The stacks of overdue spans in each kind of file, and what `info`, the exports and the report make of them.
#![cfg(target_os = "linux")]

use crate::support::*;
use ringtape::span;
use ringtape_decoder::{
    Filter, Trace,
    source::{Blame, Stack, Stacks, ThreadState},
    stats::Overdue,
};
use std::{fs, hint::black_box, sync::Mutex, thread};

const CAUSES: (&str, &str) = ("RINGTAPE_CAUSES", "on");

#[inline(never)]
fn await_reply() {
    pause();
    black_box(());
}

/// The ring file, once the recorder has taken a stack.
fn await_a_stack(folder: &Folder) -> String {
    let ring = folder.files("rtape").remove(0);
    eventually(|| Trace::open(&ring).unwrap().runs().all(|run| run.has_stacks()));
    ring.to_str().unwrap().to_owned()
}

/// The stack in which the slow `put` spent most time.
#[track_caller]
fn blame_in(trace: &Trace) -> Blame {
    let slowest = trace.slowest("put", 1, &Filter::all().matching("id=7").unwrap()).unwrap();
    let span = &slowest.spans[0];
    let stacks: Stacks<'_> = span.run.stacks_in(span.id.unwrap(), Some((span.start, span.end())));
    let stack: &Stack<'_> = &stacks.0[0];
    assert!(stack.samples > 0 && stack.duration <= span.duration + 10_000_000);
    assert!((span.start..=span.end()).contains(&stack.times.0));
    assert!(stack.folded(3).contains("await_reply"), "{}", stack.folded(3));
    stacks.by_function().remove(0)
}

#[test]
fn each_kind_of_file_keeps_the_stack_of_an_old_outlier() {
    let program = program(|| {
        ringtape::init().unwrap();
        for id in (100..2_000).chain([7]).chain(2_000..12_000) {
            let _put = span!("put", "{id}");
            if id == 7 {
                say("waiting");
                await_reply();
                ringtape::trigger();
            }
        }
        say("done");
        pause();
    });
    if skips_blocked_stacks() {
        return;
    }
    let (folder, elsewhere) = (Folder::new(), Folder::new());
    let settings = [
        CAUSES,
        ("RINGTAPE_RING_SIZE", "64K"),
        ("RINGTAPE_ARCHIVE", "run.rtar"),
        ("RINGTAPE_WHEN_FULL", "wait"),
        ("RINGTAPE_TRIGGER", "error"),
    ];
    let mut running = folder.start(&program, &settings);
    running.hear();
    let ring = await_a_stack(&folder);
    thread::sleep(std::time::Duration::from_millis(50));
    running.go_on();
    running.hear();
    let alone = |from: &std::path::Path, name: &str| {
        fs::copy(from, elsewhere.join(name)).unwrap();
        elsewhere.join(name)
    };
    let triggered = || folder.files("rtar").into_iter().find(|it| !it.ends_with("run.rtar"));
    eventually(|| triggered().is_some());
    running.kill();
    let trigger = triggered().unwrap();
    let trigger_copy = alone(&trigger, "trigger.rtar");
    fs::remove_file(trigger).unwrap();

    let blame = blame_in(&Trace::open(&ring).unwrap());
    assert_eq!((blame.state, blame.call.as_deref()), (ThreadState::Blocked, Some("read")));
    assert_eq!(blame.short_function().as_deref(), Some("support::pause"));
    assert!(blame.place().starts_with(" in read(pipe:["), "{blame}");
    // Files that overlap count each sample once.
    assert_eq!(blame_in(&Trace::open_all([folder.path(), &trigger_copy]).unwrap()), blame);
    assert_eq!(blame_in(&Trace::open(&trigger_copy).unwrap()), blame);

    let snapshot = |name: &str, options: &[&str]| {
        folder.ringtape(&[&["snapshot", &ring, "-o", name], options].concat()).succeeded();
        Trace::open(folder.join(name)).unwrap()
    };
    assert_eq!(blame_in(&snapshot("chosen.rtar", &["--where", "id=7"])), blame);
    assert!(!snapshot("other.rtar", &["--where", "id=11999"]).runs[0].has_stacks());
    let redacted = snapshot("redacted.rtar", &["--redact"]);
    assert!(
        redacted.runs[0]
            .catalog
            .names
            .values()
            .flatten()
            .any(|it| it.function.ends_with("await_reply"))
    );
    let folded = redacted.stacks(&Filter::all(), false);
    let (stack, _) = folded.iter().find(|it| it.0.concat().contains("await_reply")).unwrap();
    assert_eq!(
        [&stack[0], &stack[1], &stack[stack.len() - 1]],
        ["[earlier outliers]", "put", "read"]
    );
    // The outlier does not swell the spans that are a fair sample.
    let time = |name: &str| folded.iter().find(|it| it.0 == [name]).unwrap().1;
    let (since, all) = (redacted.runs[0].all_whole_since(), redacted.end());
    assert!(time("put") <= u128::from(all - since), "{folded:?}");

    folder.ringtape(&["export", "chosen.rtar", "-o", "out.pftrace"]).succeeded();
    folder.ringtape(&["report", "chosen.rtar", "-o", "out.html"]).succeeded();
    let events = format!("{:?}", crate::support::perfetto::events(&folder.join("out.pftrace")));
    let page = fs::read_to_string(folder.join("out.html")).unwrap();
    for (text, words) in [(events, "blocked "), (page, "await_reply")] {
        assert!(text.contains(words) && text.contains(&blame.place()), "{words}");
    }
}

#[test]
fn a_rotating_archive_has_stacks_without_its_ring_file() {
    let program = program(|| {
        ringtape::init().unwrap();
        for id in (100..2_000).chain([7]).chain(2_000..40_000) {
            let _put = span!("put", "{id}");
            if id == 7 {
                say("waiting");
                await_reply();
            }
        }
    });
    if skips_blocked_stacks() {
        return;
    }
    let folder = Folder::new();
    let settings = [
        CAUSES,
        ("RINGTAPE_RING_SIZE", "64K"),
        ("RINGTAPE_ARCHIVE", "run.rtar"),
        ("RINGTAPE_ARCHIVE_MAX_SIZE", "64K"),
        ("RINGTAPE_WHEN_FULL", "wait"),
    ];
    let mut running = folder.start(&program, &settings);
    running.hear();
    let ring = await_a_stack(&folder);
    thread::sleep(std::time::Duration::from_millis(50));
    running.go_on();
    assert!(running.wait().success());
    let _ = fs::remove_file(ring);
    let trace = Trace::open(folder.path()).unwrap();
    assert!(trace.runs[0].files.len() > 1 && trace.runs[0].lost() > 0);
    assert_eq!(blame_in(&trace).call.as_deref(), Some("read"));
}

static LEDGER: Mutex<()> = Mutex::new(());

#[inline(never)]
fn post_entry() {
    drop(black_box(LEDGER.lock()));
}

fn overdue_threads(trace: &Trace) -> Vec<(String, String)> {
    let describe = |it: &Overdue<'_>| (it.thread.clone(), it.stack.blame().place());
    let mut found = Vec::from_iter(trace.info()[0].overdue.iter().map(describe));
    found.sort();
    found
}

#[test]
fn info_shows_where_a_hang_stands_and_a_damaged_stack_costs_only_itself() {
    let program = program(|| {
        ringtape::init().unwrap();
        (0..2_000).for_each(|_| drop((span!("post"), ringtape::async_span!("request"))));
        let _held = LEDGER.lock();
        let named = |name: &str| thread::Builder::new().name(name.into());
        let plain = || {
            let _post = span!("post");
            post_entry();
        };
        named("clerk-1").spawn(plain).unwrap();
        named("clerk-2").spawn(plain).unwrap();
        let request = ringtape::async_span!("request");
        let staged = move || {
            let _entered = request.enter();
            post_entry();
        };
        named("stage").spawn(staged).unwrap();
        say("stuck");
        pause();
    });
    if skips_blocked_stacks() {
        return;
    }
    let folder = Folder::new();
    let mut running = folder.start(&program, &[CAUSES]);
    running.hear();
    let ring = await_a_stack(&folder);
    let stuck = |name: &str| (name.to_owned(), " in futex, from stacks::post_entry".to_owned());
    let all = ["clerk-1", "clerk-2", "stage"].map(stuck);
    eventually(|| overdue_threads(&Trace::open(&ring).unwrap()) == all);
    running.kill();

    let text = folder.ringtape(&["info"]).succeeded().stdout;
    assert_eq!(text.matches("blocked in futex, from stacks::post_entry").count(), 3, "{text}");
    assert!(text.contains("clerk-1, for ") && text.contains(" in request\n"), "{text}");
    assert_eq!(text.matches("archives::stacks::post_entry at ").count(), 2, "{text}");

    // One clerk's slots get times before the run, and the other's a last sample centuries ahead.
    let trace = Trace::open(&ring).unwrap();
    let (mut bytes, end) = (fs::read(&ring).unwrap(), trace.end());
    let ids = |name: &str| {
        let thread = trace.runs[0].threads.iter().find(|it| it.name == name).unwrap();
        [thread.serial, thread.tid].map(u32::to_le_bytes).concat()
    };
    for slot in (64..bytes.len() - 1024).step_by(1024) {
        let is_of =
            |name| bytes[slot + 24..][..8] == ids(name) && bytes[slot + 72..].starts_with(b"futex");
        let (is_first, is_second) = (is_of("clerk-1"), is_of("clerk-2"));
        bytes[slot + 40..][..if is_first { 8 } else { 0 }].fill(0);
        bytes[slot + 48..][..if is_second { 8 } else { 0 }].fill(0xff);
    }
    fs::write(folder.join("damaged"), bytes).unwrap();
    let damaged = Trace::open(folder.join("damaged")).unwrap();
    assert_eq!(overdue_threads(&damaged), all[1..]);
    assert!(damaged.is_damaged() && damaged.end().abs_diff(end) < 2_000_000_000);
}

#[test]
fn info_says_why_a_hang_has_no_stacks() {
    let program = program(|| {
        ringtape::init().unwrap();
        let _post = span!("post");
        die();
    });
    for (settings, words) in [
        (&[][..], "none: they need RINGTAPE_CAUSES=on"),
        (&[CAUSES, ("RINGTAPE_STACKS_ABOVE", "off")], "none: the run was not set to take them"),
        (&[CAUSES, ("RINGTAPE_STACKS_ABOVE", "100s")], "none was found overdue"),
    ] {
        let folder = Folder::new();
        folder.run(&program, settings);
        let text = folder.ringtape(&["info"]).succeeded().stdout;
        assert!(text.contains(words), "{text}");
    }
}
