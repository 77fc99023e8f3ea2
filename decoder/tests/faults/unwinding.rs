//! The backtrace of a fatal signal, whatever state the process is in.

use crate::{info, is_hosted, os, support::*};
use libc::{SIGABRT, SIGSEGV, c_int, c_void};
use ringtape_format::run::Status;
use ringtape_store::{mapping::Access, ring_reader::RingReader};
use std::{
    env,
    ffi::CString,
    fs,
    hint::black_box,
    mem,
    os::unix::process::ExitStatusExt,
    ptr,
    sync::{Barrier, atomic::AtomicBool, atomic::Ordering::SeqCst},
    thread,
};

/// With `STALL` set, loading it never ends.
const LIBRARY_IN_C: &str = "
    #include <signal.h>
    #include <stdlib.h>
    #include <string.h>
    #include <unistd.h>
    __attribute__((constructor)) static void stall(void) {
        if (getenv(\"STALL\")) for (close(creat(\"loading\", 0600));;) pause();
    }
    void plugin_fault(void) { *(volatile int *)16 = 1; }
    void plugin_call(void (*back)(void)) { back(); }
    void plugin_smash(void) { memset(__builtin_frame_address(0), 'A', 256); abort(); }
";

fn plugin(name: &str) -> extern "C" fn(extern "C" fn()) {
    let [path, name] = [&env::var("LIBRARY").unwrap(), name].map(|it| CString::new(it).unwrap());
    // SAFETY: the library is the one above, whose functions take a callback or ignore it.
    unsafe {
        mem::transmute(libc::dlsym(libc::dlopen(path.as_ptr(), libc::RTLD_NOW), name.as_ptr()))
    }
}

extern "C" fn fault() {
    // SAFETY: none is claimed: it is meant to crash.
    unsafe { black_box(16 as *mut u8).write_volatile(1) };
    black_box(());
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { recurse(black_box([depth; 8])[3] + 1) + 1 } else { 0 }
}

fn descend(depth: u32) {
    if depth == 0 {
        ringtape::backtrace!(ringtape::Level::Warn);
        fault();
    } else {
        descend(depth - 1);
    }
    black_box(());
}

/// Leaves one thread inside `dlopen`, and one with the lock that older unwinders need.
fn hold_the_loaders_locks() {
    static IS_HELD: AtomicBool = AtomicBool::new(false);
    extern "C" fn hold(_: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        IS_HELD.store(true, SeqCst);
        loop {
            thread::park();
        }
    }
    // No thread can start during the `dlopen`, so this one starts the other.
    thread::spawn(|| {
        thread::spawn(|| plugin("plugin_fault"));
        eventually(|| fs::exists("loading").unwrap());
        // SAFETY: the callback uses no argument.
        unsafe { libc::dl_iterate_phdr(Some(hold), ptr::null_mut()) }
    });
    eventually(|| IS_HELD.load(SeqCst));
}

#[inline(never)]
fn the_culprit() {
    static ABORTS: AtomicBool = AtomicBool::new(false);
    extern "C" fn handler(_: c_int) {
        fault();
    }
    extern "C" fn cut_library() {
        fs::File::create(env::var("LIBRARY").unwrap()).unwrap();
        std::process::abort();
    }
    // SAFETY: none is claimed: these are meant to crash.
    unsafe {
        match &*env::var("HOW").unwrap() {
            "strlen" => _ = black_box(libc::strlen(black_box(16 as _))),
            "abort" | "abort at once" => std::process::abort(),
            "either at once" if ABORTS.fetch_not(SeqCst) => std::process::abort(),
            "fatal" | "fatal at once" => ringtape::fatal!("no way on"),
            "null" => mem::transmute::<usize, extern "C" fn()>(black_box(0))(),
            "overflow" => _ = black_box(recurse(0)),
            "deep" => descend(1000),
            #[cfg(target_arch = "x86_64")]
            "trap" => std::arch::asm!("int3"),
            #[cfg(target_arch = "aarch64")]
            "trap" => std::arch::asm!("brk #1"),
            "handler" => {
                os::on_signal(libc::SIGUSR1, handler);
                os::raise(libc::SIGUSR1);
            }
            "free" => libc::free(black_box(libc::malloc(64).byte_add(1))),
            "plugin" => plugin("plugin_fault")(fault),
            "smash" => plugin("plugin_smash")(fault),
            "cut" => plugin("plugin_call")(cut_library),
            "dlopen" => {
                hold_the_loaders_locks();
                fault();
            }
            "no memory" => {
                os::set_limit(libc::RLIMIT_AS as c_int, 0);
                libc::abort();
            }
            _ => fault(),
        }
    }
    black_box(());
}

/// Wraps its ring first.
fn crash() {
    os::watchdog();
    ringtape::Config::new().ring_size(32 << 10).init().unwrap();
    (0..5000).for_each(|step| ringtape::info!("step {step}"));
    match &*env::var("HOW").unwrap() {
        "foreign" => os::on_foreign_thread(the_culprit),
        how if how.ends_with("at once") => {
            let start = Barrier::new(24);
            thread::scope(|scope| {
                (0..24).for_each(|_| _ = scope.spawn(|| (start.wait(), the_culprit())))
            });
        }
        _ => the_culprit(),
    }
}

/// Checks how it died, and returns the functions on its stack and the backtrace that `cat` shows.
#[track_caller]
fn died(crashing: &Program, variables: &[(&str, &str)], signal: c_int) -> (Vec<String>, String) {
    let folder = Folder::new();
    let run = folder.run(crashing, variables);
    assert_eq!(run.status.signal(), Some(signal), "{variables:?}: {run:?}");
    let info = info(&folder, folder.path());
    assert!(info["ended"] == "signal" && info["lost"].as_u64() > Some(0), "{variables:?}: {info}");
    let text = folder.ringtape(&["cat", "--last", "1"]).succeeded().stdout;
    (serde_json::from_value(info["backtrace"].clone()).unwrap(), text)
}

fn has(functions: &[String], name: &str) -> bool {
    functions.iter().any(|it| it.contains(name))
}

fn cannot_run() -> bool {
    skips("TEST_SANITIZER", "it handles fatal signals itself")
        || skips("TEST_STATIC", "musl has no unwind tables, and loads no library")
}

fn leads_to_the_culprit(crashing: &Program, cases: &[(&str, c_int)]) {
    for &(how, signal) in cases.iter().filter(|_| !cannot_run()) {
        let (functions, text) = died(crashing, &[("HOW", how)], signal);
        assert!(has(&functions, "unwinding::the_culprit at "), "{how}: {functions:#?}");
        assert!(
            text.contains("the_culprit") && text.contains("faults/unwinding.rs:"),
            "{how}: {text}"
        );
        assert!(!text.contains("no caller") && !text.contains("not recorded"), "{how}: {text}");
    }
}

#[test]
fn a_death_in_libc_leads_back_to_the_program() {
    let crashing = program(crash);
    leads_to_the_culprit(&crashing, &[("strlen", SIGSEGV), ("abort", SIGABRT), ("free", SIGABRT)]);
}

#[test]
fn so_does_fatal() {
    let (crashing, folder) = (program(crash), Folder::new());
    if !cannot_run() {
        assert_eq!(folder.run(&crashing, &[("HOW", "fatal")]).status.signal(), Some(SIGABRT));
        let text = folder.ringtape(&["info"]).succeeded().stdout;
        assert!(text.contains("aborted by fatal!") && text.contains("unwinding::crash"), "{text}");
    }
}

#[test]
fn so_does_a_null_call_and_a_fault_on_any_thread_or_on_many() {
    let crashing = program(crash);
    leads_to_the_culprit(&crashing, &["null", "foreign", "all at once"].map(|how| (how, SIGSEGV)));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn so_does_a_fault_in_another_signals_handler() {
    leads_to_the_culprit(&program(crash), &[("handler", SIGSEGV)]);
}

#[test]
fn so_does_a_trap() {
    leads_to_the_culprit(&program(crash), &[("trap", libc::SIGTRAP)]);
}

#[test]
fn a_trap_that_a_later_handler_takes_is_survived() {
    static EARLIER: std::sync::OnceLock<usize> = std::sync::OnceLock::new();
    extern "C" fn chaining(signal: c_int, info: *mut c_void, context: *mut c_void) {
        type Handler = extern "C" fn(c_int, *mut c_void, *mut c_void);
        // SAFETY: it is ringtape's handler, which takes these.
        unsafe { mem::transmute::<usize, Handler>(*EARLIER.get().unwrap())(signal, info, context) };
    }
    let surviving = program(|| {
        ringtape::init().unwrap();
        // SAFETY: zeros are a valid action, and the handler has the signature that the kernel calls.
        unsafe {
            let (mut action, mut earlier): (libc::sigaction, _) = mem::zeroed();
            (action.sa_sigaction, action.sa_flags) =
                (chaining as *const () as usize, libc::SA_SIGINFO);
            libc::sigaction(libc::SIGTRAP, &action, &raw mut earlier);
            EARLIER.set(earlier.sa_sigaction).unwrap();
        }
        os::raise(libc::SIGTRAP);
    });
    assert_eq!(Folder::new().run(&surviving, &[]).succeeded().stderr, "");
}

#[test]
fn threads_that_die_at_once_always_leave_a_backtrace() {
    let crashing = program(crash);
    let rounds = env::var("TEST_ROUNDS").map_or(10, |count| count.parse().unwrap());
    for how in ["fault at once", "abort at once", "fatal at once", "either at once"] {
        for _ in (0..rounds).take_while(|_| !cannot_run()) {
            let folder = Folder::new();
            folder.run(&crashing, &[("HOW", how)]);
            // Without names, which take long to find.
            let ring = RingReader::open(&folder.files("rtape")[0], Access::Read).unwrap();
            let Status { ending, signal_stack, .. } = ring.status(0);
            assert!(
                ending.is_some() && signal_stack.is_some_and(|it| it.frames.len() > 5),
                "{how}"
            );
        }
    }
}

#[test]
fn a_stack_overflow_is_called_one_and_shows_the_calls_that_entered_its_recursion() {
    let crashing = program(crash);
    if cannot_run() {
        return;
    }
    let (functions, text) = died(&crashing, &[("HOW", "overflow")], SIGABRT);
    assert!(text.contains("died of a stack overflow (SIGSEGV)"), "{text}");
    assert!(has(&functions, "unwinding::the_culprit at "), "{functions:#?}");
    assert!(
        text.contains("frames of the recursion left out") && text.contains("the_culprit"),
        "{text}"
    );
    assert!(text.lines().count() < 30 && !text.contains("not recorded"), "{text}");

    // A deep stack that has not overflowed, in a signal's backtrace and in an event's.
    let folder = Folder::new();
    folder.run(&crashing, &[("HOW", "deep")]);
    let info = info(&folder, folder.path());
    assert!(
        info["stack_overflow"] == false && info["backtrace"].to_string().contains("the_culprit")
    );
    let event =
        folder.json(&["cat", "--level", "warn"]).into_iter().find(|it| it["level"] == "warn");
    assert!(event.unwrap()["message"].as_str().unwrap().contains("the_culprit"));
}

#[test]
fn without_memory_for_a_walk_the_ending_stands() {
    let crashing = program(crash);
    if !is_hosted("the use of memory") {
        let (functions, text) = died(&crashing, &[("HOW", "no memory")], SIGABRT);
        assert!(functions.is_empty() && text.contains("died of SIGABRT"), "{text}");
    }
}

#[test]
fn libraries_that_come_late_stall_smash_or_vanish_do_not_change_the_death() {
    let crashing = program(crash);
    if cannot_run() || is_hosted("the compiler") {
        return;
    }
    // Shared memory may forbid executing.
    let build = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    fs::write(build.path().join("late.c"), LIBRARY_IN_C).unwrap();
    let mut compile = std::process::Command::new("cc");
    compile.args(["-g", "-shared", "-fPIC", "-include", "fcntl.h", "-o", "late.so", "late.c"]);
    finish(compile.current_dir(&build)).succeeded();
    let library = build.path().join("late.so");
    let library = ("LIBRARY", library.to_str().unwrap());

    let (functions, _) = died(&crashing, &[("HOW", "plugin"), library], SIGSEGV);
    assert!(functions[0].starts_with("plugin_fault at ") && has(&functions, "the_culprit"));
    // The reader is in another folder than the program, which names the library by a relative path.
    let folder = Folder::new();
    let relative = [("HOW", "plugin"), ("LIBRARY", "./late.so")];
    finish(folder.program(&crashing).current_dir(&build).envs(relative));
    assert!(info(&folder, folder.path())["backtrace"][0].to_string().contains("plugin_fault at "));
    let (functions, _) = died(&crashing, &[("HOW", "dlopen"), ("STALL", "1"), library], SIGSEGV);
    assert!(has(&functions, "the_culprit"), "{functions:#?}");

    let (functions, text) = died(&crashing, &[("HOW", "smash"), library], SIGABRT);
    assert!(functions.last().unwrap().starts_with("plugin_smash at "), "{functions:#?}");
    assert!(text.contains("no caller was found") && !text.contains("41414141"), "{text}");
    // Each page of the library now raises another signal, its unwind tables too.
    let (functions, text) = died(&crashing, &[("HOW", "cut"), library], SIGABRT);
    assert!(has(&functions, "cut_library") && text.contains("no caller was found"), "{text}");
}

#[test]
fn a_later_signal_never_shows_the_stack_of_one_that_was_survived() {
    extern "C" fn handler(_: c_int) {}
    #[inline(never)]
    fn harmless() {
        os::raise(libc::SIGFPE);
        black_box(());
    }
    let surviving = program(|| {
        os::on_signal(libc::SIGFPE, handler);
        ringtape::init().unwrap();
        (0..1000).for_each(|_| harmless());
        if env::var("HOW").unwrap() == "kill" { die() } else { the_culprit() }
    });
    if cannot_run() {
        return;
    }
    for how in ["kill", "fault", "abort"] {
        let folder = Folder::new();
        folder.run(&surviving, &[("HOW", how)]);
        let stack = info(&folder, folder.path())["backtrace"].to_string();
        assert!(
            !stack.contains("harmless") && stack.contains("the_culprit") == (how != "kill"),
            "{stack}"
        );
    }
}

#[test]
fn the_handler_fits_an_alternate_stack_of_rusts_size() {
    const LEN: usize = 16 << 10;
    let measuring = program(|| {
        extern "C" fn handler(_: c_int) {}
        // SAFETY: zeros are a valid action, and the stack is never freed.
        let depth = |signal| unsafe {
            let stack = vec![0xa5u8; LEN].leak();
            let ours =
                libc::stack_t { ss_sp: stack.as_mut_ptr().cast(), ss_flags: 0, ss_size: LEN };
            libc::sigaltstack(&ours, ptr::null_mut());
            os::raise(signal);
            LEN - black_box(&stack).iter().position(|&byte| byte != 0xa5).unwrap()
        };
        for signal in [libc::SIGUSR1, libc::SIGFPE] {
            // SAFETY: zeros are a valid action, and the handler has the signature that the kernel calls.
            unsafe {
                let mut action: libc::sigaction = mem::zeroed();
                (action.sa_sigaction, action.sa_flags) =
                    (handler as *const () as usize, libc::SA_ONSTACK);
                libc::sigaction(signal, &action, ptr::null_mut());
            }
        }
        ringtape::init().unwrap();
        say(depth(libc::SIGFPE) - depth(libc::SIGUSR1));
    });
    if !is_hosted("frames") && !cannot_run() {
        let depth: usize =
            Folder::new().run(&measuring, &[]).succeeded().said()[0].parse().unwrap();
        println!("{depth}");
        assert!(depth <= crate::stacks::HANDLER_BUDGET, "{depth}");
    }
}
