//! What a run that ends badly says on stderr, and what is blamed for its end.

use crate::{info, is_hosted, os, support::*};
use libc::{SIGABRT, SIGSEGV};
use ringtape::error;
use std::{
    env,
    hint::black_box,
    io,
    os::unix::process::ExitStatusExt,
    panic::catch_unwind,
    process::{self, Stdio},
    thread,
};

fn fail_as_asked() {
    os::watchdog();
    ringtape::init().unwrap();
    let cause = io::Error::from_raw_os_error(libc::EACCES);
    thread::spawn(move || error!("cannot open {} (try {}): {cause}", "orders.db", 3))
        .join()
        .unwrap();
    ringtape::warn!("only a warning");
    (0..2000).for_each(|client| error!("client {client} left\n{{at {client:#x}}}"));
    (0..100_000).for_each(|step| ringtape::info!("step {step}"));
    match &*env::var("HOW").unwrap() {
        "exit" => process::exit(1),
        "shutdown" => {
            ringtape::shutdown();
            process::exit(1)
        }
        "no descriptors" => {
            os::set_limit(libc::RLIMIT_NOFILE as _, 0);
            process::exit(1)
        }
        "panic" => panic!("on purpose"),
        "fatal" => ringtape::fatal!("on purpose"),
        "abort" => process::abort(),
        // SAFETY: none is claimed: it is meant to crash.
        "fault" => unsafe { black_box(16 as *mut u8).write_volatile(1) },
        "overflow" => _ = recurse(0),
        _ => {}
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { recurse(black_box([depth; 64])[3] + 1) + 1 } else { 0 }
}

fn error_lines(stderr: &str) -> Vec<&str> {
    let lines = stderr.lines().filter_map(|line| line.strip_prefix("ERROR faults::last_words: "));
    lines.map(|line| line.rsplit_once(" (decoder/tests/faults/last_words.rs:").unwrap().0).collect()
}

#[test]
fn a_bad_end_prints_the_last_errors_and_a_command_that_reads_the_trace() {
    let failing = program(fail_as_asked);
    if is_hosted("how a program ends") || skips("TEST_STATIC", "it does not tell the exit status") {
        return;
    }
    let whole = ["exit", "shutdown", "no descriptors", "panic", "fatal"].map(|how| (how, true));
    for (how, is_whole) in
        whole.into_iter().chain(["abort", "fault", "overflow"].map(|it| (it, false)))
    {
        let folder = Folder::new();
        std::fs::create_dir(folder.join("it's here")).unwrap();
        let said = folder.run(&failing, &[("HOW", how), ("RINGTAPE_DIR", "it's here")]).stderr;
        let errors = error_lines(&said);
        assert_eq!(errors.len(), 6, "{how}: {said}");
        assert!(errors[0].starts_with("cannot open orders.db (try 3): "), "{how}: {said}");
        assert!(!is_whole || errors[0].contains("Permission denied"), "{how}: {said}");
        let last = if is_whole { r"{at 0x7cf}" } else { r"{at {…}}" };
        assert_eq!(errors[5], format!(r"client 1999 left\n{last}"), "{how}");
        assert!(errors[1].starts_with("client 1995") && !said.contains("warning"), "{how}: {said}");

        let command = said.split_once("to read this run: ringtape ").unwrap().1.lines().next();
        let script = format!("{} {}", env!("CARGO_BIN_EXE_ringtape"), command.unwrap());
        let told = finish(&mut folder.command(["sh", "-c", &script])).succeeded().stdout;
        assert!(told.contains("cannot open orders.db"), "{how}: {told}");
    }
}

#[test]
fn a_good_end_prints_nothing_and_nothing_is_printed_twice() {
    let (failing, folder) = (program(fail_as_asked), Folder::new());
    if skips("TEST_STATIC", "it does not tell the exit status") {
        return;
    }
    assert_eq!(folder.run(&failing, &[("HOW", "well")]).succeeded().stderr, "");
    let quiet = [("HOW", "exit"), ("RINGTAPE_LAST_WORDS", "off")];
    assert_eq!(folder.run(&failing, &quiet).exited(1).stderr, "");
    let echoed = folder.run(&failing, &[("HOW", "exit"), ("RINGTAPE_ECHO", "error")]).stderr;
    assert_eq!(echoed.matches("cannot open orders.db").count(), 1);
}

#[test]
fn under_record_the_command_names_the_archive_as_the_ring_file_goes() {
    let (failing, folder) = (program(fail_as_asked), Folder::new());
    let mut record = folder.ringtape_command(&["record", "-o", "run.rtar", "--"]);
    let said = finish(record.args(failing.words()).env("HOW", "fatal")).stderr;
    let command = format!("ringtape info {}\n", folder.join("run.rtar").display());
    assert!(said.contains(&command) && !said.contains("not a setting"), "{said}");
}

#[test]
fn a_stderr_that_nobody_reads_does_not_hold_up_a_crash() {
    let stuck = program(|| {
        // SAFETY: the calls take no pointer but to the bytes, which they only read.
        unsafe {
            let flags = libc::fcntl(2, libc::F_GETFL);
            libc::fcntl(2, libc::F_SETFL, flags | libc::O_NONBLOCK);
            while libc::write(2, [b'x'; 4096].as_ptr().cast(), 4096) > 0 {}
            libc::fcntl(2, libc::F_SETFL, flags);
        }
        fail_as_asked();
    });
    if !is_hosted("how a program ends") {
        let folder = Folder::new();
        let mut command = folder.program(&stuck);
        let mut running = Running::new(command.env("HOW", "fault").stderr(Stdio::piped()));
        assert_eq!(running.wait().signal(), Some(SIGSEGV));
    }
}

#[test]
fn a_panic_that_cannot_unwind_is_the_headline_and_is_not_caught() {
    extern "C" fn callback() {
        panic!("bad callback");
    }
    struct Flusher;
    impl Drop for Flusher {
        fn drop(&mut self) {
            panic!("bad flush");
        }
    }
    let panicking = program(|| {
        ringtape::init().unwrap();
        catch_unwind(|| panic!("harmless")).unwrap_err();
        if env::var("HOW").unwrap() == "callback" {
            callback();
        }
        let _flusher = Flusher;
        panic!("bad order");
    });
    for (how, says) in [("callback", &["bad callback"][..]), ("drop", &["bad flush", "bad order"])]
    {
        let folder = Folder::new();
        assert_eq!(folder.run(&panicking, &[("HOW", how)]).status.signal(), Some(SIGABRT));
        let info = info(&folder, folder.path());
        let ending = info["ending"].as_str().unwrap();
        assert!(
            says.iter().all(|it| ending.contains(it)) && !ending.contains("harmless"),
            "{ending}"
        );
        assert_eq!((&info["ended"], &info["panics"]), (&"panic".into(), &1.into()), "{how}");
        let text = folder.ringtape(&["info"]).succeeded().stdout;
        assert!(!text.contains("cannot unwind") && !text.contains("during cleanup"), "{text}");
    }
}

/// Tests of a program, which the next test runs.
mod suite {
    fn is_run() -> bool {
        let is_run = std::env::var_os("SUITE").is_some();
        is_run.then(ringtape::init_or_warn);
        is_run
    }

    #[test]
    #[ignore = "a program of another test"]
    fn a_fails() {
        assert!(!is_run(), "the real failure");
    }

    #[test]
    #[ignore = "a program of another test"]
    #[should_panic]
    fn b_passes() {
        is_run();
        for _ in 0..10 {
            let _ = std::panic::catch_unwind(|| panic!("as expected"));
        }
        panic!("as expected");
    }
}

#[test]
fn after_a_failed_test_run_a_panic_that_was_expected_is_not_blamed() {
    if is_hosted("how a program starts") || skips("TEST_STATIC", "it does not tell the exit status")
    {
        return;
    }
    let folder = Folder::new();
    let mut command = folder.command([env::current_exe().unwrap()]);
    command.args(["last_words::suite::", "--ignored", "--test-threads=1"]).env("SUITE", "1");
    finish(&mut command).exited(101);
    let info = info(&folder, folder.path());
    let ending = info["ending"].as_str().unwrap();
    assert!(ending.starts_with("exited with status 101: several threads had panicked"), "{ending}");
    assert!(info["last_errors"].to_string().contains("the real failure"), "{info}");
}

#[test]
fn the_panic_of_the_exiting_thread_is_blamed_before_later_ones() {
    let exiting = program(|| {
        ringtape::init().unwrap();
        catch_unwind(|| panic!("the cause")).unwrap_err();
        let worker = thread::Builder::new().name("worker".into());
        worker.spawn(|| panic!("channel closed")).unwrap().join().unwrap_err();
        process::exit(101);
    });
    if !skips("TEST_STATIC", "it does not tell the exit status") {
        let folder = Folder::new();
        folder.run(&exiting, &[]).exited(101);
        assert!(info(&folder, folder.path())["ending"].as_str().unwrap().ends_with("the cause"));
    }
}

#[test]
fn a_misspelt_variable_gets_a_remark_with_the_near_name() {
    let starting = program(|| ringtape::init().unwrap());
    let said = |name, value| Folder::new().run(&starting, &[(name, value)]).succeeded().stderr;
    for (typed, meant) in [
        ("RINGTAPE_FITLER", "RINGTAPE_FILTER"),
        ("RINGTAPE_RINGSIZE", "RINGTAPE_RING_SIZE"),
        ("RINGTAPE_TAG", "RINGTAPE_TAGS"),
        ("RINGTAPE_DIRECTORY", "RINGTAPE_DIR"),
        ("RINGTAPE_LOG", "RINGTAPE_FILTER"),
        ("ringtape_keep", "RINGTAPE_KEEP"),
    ] {
        let remark =
            format!("ringtape: {typed} is not a setting, and is ignored; did you mean {meant}?\n");
        assert_eq!(said(typed, "1"), remark);
    }
    assert_eq!(
        said("RINGTAPE_ZEBRA", "1"),
        "ringtape: RINGTAPE_ZEBRA is not a setting, and is ignored\n"
    );

    let pages =
        [include_str!("../../../docs/configuration.md"), include_str!("../../../docs/archives.md")];
    let rows = pages.iter().flat_map(|page| page.lines()).filter_map(|it| it.strip_prefix("| `"));
    let names =
        rows.filter_map(|row| row.split('`').next()).filter(|it| it.starts_with("RINGTAPE_"));
    let all_set = Vec::from_iter(names.map(|name| (name, " ")));
    assert!(all_set.len() > 30);
    let folder = Folder::new();
    let ended = finish(folder.program(&starting).envs(all_set).env("RINGTAPE_DIR", folder.path()));
    assert_eq!(ended.succeeded().stderr, "");
}

#[test]
fn a_long_error_keeps_its_end() {
    let failing = program(|| {
        ringtape::init().unwrap();
        ringtape::error!("{}", format!("cannot run {}: disk full", "SELECT é, ".repeat(900)));
        match std::env::var_os("ABORT") {
            Some(_) => std::process::abort(),
            None => std::process::exit(1),
        }
    });
    for ending in ["EXIT", "ABORT"] {
        let stderr = Folder::new().run(&failing, &[(ending, "1")]).stderr;
        let line = stderr.lines().find(|line| line.contains("cannot run SELECT")).unwrap();
        assert!(line.contains("cut]…") && line.contains("é, : disk full ("), "{line}");
    }
}
