//! A program's own handler of `SIGSEGV` jumps back into it, or ends it in one of the usual ways.

use crate::{is_hosted, os, support::*};
use libc::{SA_NODEFER, SA_ONSTACK, SA_RESETHAND, SIGABRT, SIGSEGV, c_int};
use ringtape::info;
use std::{
    env, ffi::CString, fs, hint::black_box, mem, os::unix::process::ExitStatusExt, ptr, thread,
    time::Duration,
};

/// Rust cannot call a function that returns twice.
const GUARD_IN_C: &str = "
    #include <setjmp.h>
    static sigjmp_buf back;
    void recover(int signal) { siglongjmp(back, 1); }
    void guarded_fault(void) { if (!sigsetjmp(back, 1)) *(volatile int *)16 = 1; }
";

const FLAGS: [c_int; 4] = [0, SA_ONSTACK, SA_NODEFER, SA_NODEFER | SA_ONSTACK];

fn install(handler: usize) {
    // SAFETY: zeros are a valid `sigaction`, and the handler takes the signal's number.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler;
        action.sa_flags = env::var("FLAGS").unwrap().parse().unwrap();
        assert_eq!(libc::sigaction(SIGSEGV, &action, ptr::null_mut()), 0);
    }
}

fn recover_and_end() {
    os::watchdog();
    let path = CString::new(env::var("GUARD").unwrap()).unwrap();
    // SAFETY: the library is the one above, and its functions have these types.
    let guarded_fault = unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null());
        install(libc::dlsym(library, c"recover".as_ptr()).addr());
        let function = libc::dlsym(library, c"guarded_fault".as_ptr());
        mem::transmute::<*mut libc::c_void, extern "C" fn()>(function)
    };
    ringtape::init().unwrap();
    // One site, so that only the fault can take its event off the fast path.
    let record = || info!("alive");
    record();
    (0..2).for_each(|_| guarded_fault());
    match &*env::var("THEN").unwrap() {
        "records" => record(),
        "another records" => {
            thread::sleep(Duration::from_millis(1100));
            thread::spawn(record).join().unwrap();
        }
        _ => {}
    }
    match &*env::var("END").unwrap() {
        "exit" => std::process::exit(7),
        "fatal" => ringtape::fatal!("no more"),
        "abort" => std::process::abort(),
        "SIGILL" => os::raise(libc::SIGILL),
        _ => die(),
    }
}

#[test]
fn after_a_handler_has_jumped_back_the_true_ending_is_reported() {
    let recovering = program(recover_and_end);
    if is_hosted("how a fault ends") || skips("TEST_STATIC", "it loads no library") {
        return;
    }
    // Shared memory may forbid executing.
    let build = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    fs::write(build.path().join("guard.c"), GUARD_IN_C).unwrap();
    let mut compile = std::process::Command::new("cc");
    compile.args(["-shared", "-fPIC", "-o", "guard.so", "guard.c"]).current_dir(&build);
    finish(&mut compile).succeeded();
    let guard = build.path().join("guard.so");
    let check = |flags: c_int, then, end, (ended, says)| {
        let (folder, flags) = (Folder::new(), flags.to_string());
        let guard = guard.to_str().unwrap();
        folder
            .run(&recovering, &[("GUARD", guard), ("FLAGS", &flags), ("THEN", then), ("END", end)]);
        if ended == "killed" {
            folder.ringtape(&["snapshot", "-o", "saved.rtar"]).succeeded();
        }
        for file in [folder.files("rtape"), folder.files("rtar")].concat() {
            let info = crate::info(&folder, &file);
            let is_true = info["ending"].as_str().unwrap().starts_with(says);
            assert!(info["ended"] == ended && is_true, "{flags}, {then}, {end}: {info}");
        }
    };
    let unsure = ("killed", "was killed, unless it ended in its own handler of SIGSEGV");
    for flags in FLAGS {
        check(flags, "nothing", "exit", ("exit", "exited with status 7"));
        check(flags, "nothing", "fatal", ("signal", "aborted by fatal!"));
        check(flags, "nothing", "SIGILL", ("signal", "died of SIGILL"));
        check(flags, "records", "abort", ("signal", "died of SIGABRT"));
        check(flags, "records", "SIGKILL", ("killed", "was killed: no exit"));
    }
    check(0, "nothing", "abort", ("signal", "died of SIGABRT"));
    check(0, "nothing", "SIGKILL", unsure);
    check(SA_NODEFER, "another records", "SIGKILL", unsure);
    check(SA_ONSTACK, "another records", "abort", ("signal", "died of SIGABRT"));
}

fn crash_through_handler() {
    static HOW: std::sync::OnceLock<String> = std::sync::OnceLock::new();
    extern "C" fn handler(signal: c_int) {
        let how = HOW.get().unwrap();
        if how.contains("records") {
            info!("crashing");
        }
        if how.contains("resets") {
            // SAFETY: it takes no pointer.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        match how.rsplit(' ').next().unwrap() {
            "raises" => os::raise(signal),
            "aborts" => std::process::abort(),
            "exits" => os::exit_at_once(3),
            _ => {}
        }
    }
    os::watchdog();
    HOW.set(env::var("HOW").unwrap()).unwrap();
    install(handler as *const () as usize);
    ringtape::init().unwrap();
    // SAFETY: none is claimed: it is meant to crash.
    unsafe { black_box(16 as *mut u8).write_volatile(1) };
}

#[test]
fn a_death_through_the_programs_handler_is_reported_with_its_fault() {
    let crashing = program(crash_through_handler);
    if is_hosted("how a fault ends") {
        return;
    }
    let ending = |flags: c_int, how, status| {
        let folder = Folder::new();
        let run = folder.run(&crashing, &[("FLAGS", &flags.to_string()), ("HOW", how)]);
        assert_eq!(run.status.signal().or(run.status.code()), Some(status), "{flags}, {how}");
        let ending = crate::info(&folder, folder.path())["ending"].as_str().unwrap().to_owned();
        assert!(ending.contains("on address 0x10"), "{flags}, {how}: {ending}");
        ending
    };
    let mut cases = vec![
        (SA_RESETHAND, "returns", SIGSEGV),
        (SA_RESETHAND | SA_NODEFER, "raises", SIGSEGV),
        (0, "records, resets and raises", SIGSEGV),
        (0, "records and aborts", SIGABRT),
    ];
    for flags in FLAGS {
        cases.push((flags, "resets and returns", SIGSEGV));
        cases.push((flags, "resets and raises", SIGSEGV));
        cases.push((flags, "aborts", SIGABRT));
    }
    for (flags, how, signal) in cases {
        assert!(ending(flags, how, signal).starts_with("died of SIGSEGV"), "{flags}, {how}");
    }
    assert!(ending(0, "exits", 3).contains("unless it ended in its own handler of SIGSEGV"));
}
