//! Panics, fatal signals and backtraces.

use crate::support::*;
use std::{hint::black_box, os::unix::process::ExitStatusExt};

#[inline(never)]
fn settle(amount: u32) {
    let _guards = (ringtape::span!("settle", "amount {amount}"), ringtape::context!("ledger"));
    assert!(amount < 10, "too much");
}

#[test]
fn a_panic_is_recorded_and_goes_on_unchanged() {
    let writer = program(|| {
        std::panic::set_hook(Box::new(|info| {
            say(format!("earlier hook: {}", info.payload_as_str().unwrap()))
        }));
        ringtape::init().unwrap();
        let payload = std::panic::catch_unwind(|| settle(12)).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&"too much"));
        if std::env::var_os("AGAIN").is_some() {
            settle(13);
        }
    });
    let folder = Folder::new();
    assert_eq!(folder.run(&writer, &[]).succeeded().said(), ["earlier hook: too much"]);
    assert_eq!(folder.json(&["info"])[0]["ended"], "exit");
    let text = folder.messages().join("\n");
    let panic =
        format!("panicked at {}:9:5: too much\n  in ledger\n  in settle: amount 12\n", file!());
    assert!(text.contains(&panic) && text.contains("recording::crashes::settle"), "{text}");

    folder.run(&writer, &[("AGAIN", "1")]).exited(101);
    // The body is not on the main thread, so only the status shows that the panic was the end.
    assert_eq!(
        folder.json(&["info"])[0]["ended"],
        if KNOWS_EXIT_STATUS { "panic" } else { "exit" }
    );
    folder.run(&writer, &[("RINGTAPE_HOOKS", "off")]).succeeded();
    assert!(!folder.messages().concat().contains("panicked"));
}

fn overflow(depth: u64) -> u64 {
    if black_box(true) { overflow(black_box([depth; 64])[3] + 1) + 1 } else { 0 }
}

#[allow(unsafe_code)]
fn crash_as_asked() {
    extern "C" fn earlier(_: i32) {
        // SAFETY: it is safe in a handler.
        unsafe { libc::_exit(42) };
    }
    let how = std::env::var("HOW").unwrap();
    // SAFETY: none is claimed: these are meant to crash.
    unsafe {
        if how == "handled" {
            libc::signal(libc::SIGFPE, earlier as *const () as usize);
        }
        ringtape::init().unwrap();
        let _span = ringtape::span!("last");
        match &*how {
            "segv" => black_box(16 as *mut u8).write_volatile(1),
            "overflow" => _ = overflow(0),
            "handled" => _ = libc::raise(libc::SIGFPE),
            number => _ = libc::raise(number.parse().unwrap()),
        }
    }
}

#[test]
fn a_fatal_signal_is_recorded_and_takes_its_course() {
    if skips("TEST_SANITIZER", "it handles fatal signals itself") {
        return;
    }
    use libc::{SIGABRT, SIGFPE, SIGILL, SIGSEGV, SIGTERM};
    let writer = program(crash_as_asked);
    let cases = [
        ("segv", SIGSEGV, "SIGSEGV"),
        ("overflow", SIGABRT, "SIGSEGV"),
        ("4", SIGILL, "SIGILL"),
        ("6", SIGABRT, "SIGABRT"),
        ("8", SIGFPE, "SIGFPE"),
    ];
    for (how, dies_by, named) in cases {
        let folder = Folder::new();
        assert_eq!(folder.run(&writer, &[("HOW", how)]).status.signal(), Some(dies_by), "{how}");
        assert_eq!(folder.json(&["info"])[0]["ended"], "signal", "{how}");
        let info = folder.ringtape(&["info"]).stdout;
        assert!(info.contains(named) && info.contains("last"), "{info}");
        assert!(
            how != "segv" || info.contains("0x10") && info.contains("write_volatile"),
            "{info}"
        );
    }
    let folder = Folder::new();
    folder.run(&writer, &[("HOW", "handled")]).exited(42);
    for variables in [
        [("HOW", &*SIGTERM.to_string()), ("RINGTAPE_HOOKS", "on")],
        [("HOW", "segv"), ("RINGTAPE_HOOKS", "off")],
    ] {
        assert!(folder.run(&writer, &variables).status.signal().is_some());
        assert_eq!(folder.json(&["info"])[0]["ended"], "killed");
    }
}

#[test]
fn a_backtrace_starts_at_its_site() {
    #[inline(never)]
    fn leaf() {
        ringtape::backtrace!(ringtape::Level::Warn, "slow by {}", 3);
    }
    let writer = program(|| {
        ringtape::init().unwrap();
        leaf();
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let lines = folder.messages();
    assert_eq!(lines[0], "slow by 3");
    assert!(lines[1].contains("::leaf") && lines[1].contains("crashes.rs:"), "{lines:?}");
}
