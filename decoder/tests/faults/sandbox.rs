//! Under a seccomp filter that kills on every call but those in `docs/deployment.md`.

use crate::{counting::*, is_hosted, os, support::*};
use libc::{c_long, sock_filter};
use rustix::process::Signal;
use std::{
    fs, io,
    os::unix::process::{CommandExt, ExitStatusExt},
    process::Command,
    thread,
    time::Duration,
};

const PAGE: &str = include_str!("../../../docs/deployment.md");

/// The calls in the page's table, without the rows whose label has one of `left_out`.
fn documented(left_out: &[&str]) -> Vec<&'static str> {
    let rows = PAGE.lines().skip_while(|line| *line != "| for | system calls |").skip(2);
    rows.map_while(|row| row.strip_prefix('|')?.split_once('|'))
        .filter(|(label, _)| !left_out.iter().any(|word| label.contains(word)))
        .flat_map(|(_, calls)| calls.split('`').skip(1).step_by(2))
        .collect()
}

fn number_of(call: &str) -> c_long {
    macro_rules! numbers {
        ($($name:ident)*) => { [$((stringify!($name), libc::$name)),*] };
    }
    let known = numbers! {
        SYS_access SYS_arch_prctl SYS_brk SYS_clock_gettime SYS_clock_nanosleep SYS_clone
        SYS_clone3 SYS_close SYS_execve SYS_exit SYS_exit_group SYS_faccessat2 SYS_fallocate
        SYS_fchmod SYS_fcntl SYS_fdatasync SYS_flock SYS_fstat SYS_fstatfs SYS_fsync SYS_ftruncate
        SYS_futex SYS_getcwd SYS_getdents64 SYS_geteuid SYS_getpgid SYS_getpid SYS_getrandom
        SYS_getrusage SYS_gettid SYS_ioctl SYS_kill SYS_linkat SYS_lseek SYS_madvise SYS_mkdir
        SYS_mlock SYS_mmap SYS_mprotect SYS_mremap SYS_msync SYS_munlock SYS_munmap SYS_newfstatat
        SYS_openat SYS_poll SYS_prctl SYS_pread64 SYS_prlimit64 SYS_pwrite64 SYS_read SYS_readlink
        SYS_recvfrom SYS_rename SYS_restart_syscall SYS_rmdir SYS_rseq SYS_rt_sigaction
        SYS_rt_sigpending SYS_rt_sigprocmask SYS_rt_sigreturn SYS_rt_sigtimedwait
        SYS_sched_getaffinity SYS_sched_getscheduler SYS_sched_yield SYS_sendto
        SYS_set_robust_list SYS_set_tid_address SYS_sigaltstack SYS_socketpair SYS_statx
        SYS_getpeername SYS_getsockname SYS_getsockopt SYS_timer_create SYS_timer_delete
        SYS_timer_settime SYS_tgkill SYS_uname SYS_unlink SYS_wait4 SYS_write
    };
    known.into_iter().find(|(name, _)| name[4..] == *call).expect(call).1
}

fn allowing(calls: &[&str]) -> Vec<sock_filter> {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = vec![step(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
    for call in calls {
        filter.push(step(BPF_JMP | BPF_JEQ, 1, number_of(call) as u32));
        filter.push(step(BPF_RET, 0, libc::SECCOMP_RET_ALLOW));
    }
    filter.push(step(BPF_RET, 0, libc::SECCOMP_RET_KILL_PROCESS));
    filter
}

/// For this thread, and all that it starts.
pub fn enter(filter: &[sock_filter]) -> io::Result<()> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    // SAFETY: the kernel only reads the program.
    let is_in = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
            && libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program) == 0
    };
    is_in.then_some(()).ok_or_else(io::Error::last_os_error)
}

/// `own` are the calls of the program itself.
fn enter_without(left_out: &[&str], own: &[&'static str]) {
    enter(&allowing(&[&documented(left_out), own].concat())).unwrap();
}

fn use_the_library() {
    ringtape::init().unwrap();
    count(0..3000);
    {
        let _span = ringtape::span!("work");
        ringtape::count!("steps");
        ringtape::histogram!("sizes", 7);
        thread::sleep(Duration::from_millis(3));
    }
    ringtape::set_filter("debug").unwrap();
    ringtape::warm_thread_with(4 << 20);
    ringtape::totals::sample_memory();
    ringtape::trigger();
    ringtape::sync().unwrap();
    ringtape::snapshot("now.snapshot").unwrap();
}

fn makes_other_calls() -> bool {
    is_hosted("the system calls") || skips("TEST_STATIC", "the page lists glibc's calls")
}

#[test]
fn recording_needs_only_the_first_row() {
    let plain = program(|| {
        enter_without(
            &["MLOCK", "signal", "archive", "stacks", "`ringtape record`"],
            &["exit_group"],
        );
        use_the_library();
        ringtape::backtrace!(ringtape::Level::Warn, "here");
    });
    if makes_other_calls() {
        return;
    }
    let folder = Folder::new();
    // Later runs move the last one's file aside, and delete it.
    let settings = [
        ("RINGTAPE_FILE", "a.rtape"),
        ("RINGTAPE_KEEP", "1"),
        ("RINGTAPE_CPU_TIME", "on"),
        ("RINGTAPE_ECHO", "warn"),
    ];
    for _ in 0..3 {
        folder.run(&plain, &settings).succeeded();
    }
    assert_eq!(info(&folder, "a.rtape")["ended"], "exit");
    finish(folder.program(&plain).env_remove("RINGTAPE_DIR").env("RUNTIME_DIRECTORY", "."))
        .succeeded();
    assert_eq!(info(&folder, "ringtape")["ended"], "exit");
}

#[test]
fn coarse_triggers_archives_forks_and_crashes_work() {
    let busy = program(|| {
        enter_without(&["`ringtape record`"], &["exit_group", "wait4"]);
        use_the_library();
        crate::use_up_reserved_room();
        thread::spawn(|| count(3000..6000)).join().unwrap();
        os::reap(os::fork(|| ringtape::info!("child")));
        let has_trigger_file = || {
            fs::read_dir("triggers")
                .unwrap()
                .flatten()
                .any(|it| it.path().extension().is_some_and(|it| it == "rtar"))
        };
        eventually(has_trigger_file);
        ringtape::flush().unwrap();
        std::process::abort();
    });
    if makes_other_calls() {
        return;
    }
    let folder = Folder::new();
    let features = [
        ("RINGTAPE_CLOCK", "coarse"),
        ("RINGTAPE_TRIGGER", "call"),
        ("RINGTAPE_TRIGGER_DIR", "triggers"),
        ("RINGTAPE_ROTATE_SIZE", "16K"),
        ("RINGTAPE_ARCHIVE_MAX_SIZE", "1M"),
        ("RINGTAPE_MLOCK", "on"),
    ];
    let ended = folder.run(&busy, &[&LOSSLESS[..], &features].concat());
    assert_eq!((ended.status.signal(), ended.stderr.lines().count()), (Some(libc::SIGABRT), 1));
    assert!(ended.stderr.starts_with("ringtape: to read this run: "), "{}", ended.stderr);
    assert_eq!(folder.json(&["cat", ".", "--grep", "^[0-9]+ "]).len(), 6000);
    assert!(folder.join("run.part000002.rtar").exists());
}

#[test]
fn a_real_time_priority_that_a_thread_must_keep_is_named() {
    let audio = program(|| {
        // SAFETY: it only reads the priority.
        say(unsafe {
            let mut lowest: libc::sched_param = std::mem::zeroed();
            lowest.sched_priority = 1;
            libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_FIFO, &lowest)
        });
        enter_without(&["`ringtape record`"], &["exit_group"]);
        ringtape::init().unwrap();
    });
    if makes_other_calls() {
        return;
    }
    let ended = Folder::new().run(&audio, &[ARCHIVE, ("RINGTAPE_CLOCK", "coarse")]).succeeded();
    if ended.said() != ["0"] {
        return skip(Need::RealTime);
    }
    assert_eq!(ended.stderr.matches("keep the real-time priority").count(), 1, "{ended:?}");
}

#[test]
fn causes_risk_no_call_that_a_filter_may_forbid() {
    let nap = || {
        let _span = ringtape::span!("nap");
        thread::sleep(Duration::from_millis(3));
    };
    let early = program(|| {
        enter_without(
            &["MLOCK", "signal", "archive", "stacks", "`ringtape record`"],
            &["exit_group"],
        );
        ringtape::init().unwrap();
        nap();
    });
    let late = program(|| {
        ringtape::init().unwrap();
        enter_without(&["`ringtape record`"], &["exit_group"]);
        thread::spawn(nap).join().unwrap();
    });
    if makes_other_calls() {
        return;
    }
    for (program, told_in) in [(early, "causes_note"), (late, "limits_reached")] {
        let folder = Folder::new();
        folder.run(&program, &[("RINGTAPE_CAUSES", "on")]).succeeded();
        assert_eq!(folder.json(&["slowest", "nap"])[0]["cause_source"], "usage");
        let info = info(&folder, ".");
        let had_no_choice = told_in == "limits_reached" && info["causes"] == "usage";
        assert!(had_no_choice || info[told_in].to_string().contains("seccomp"), "{info}");
    }
}

#[test]
fn stacks_need_only_their_rows() {
    let staller = program(|| {
        enter_without(&["MLOCK", "signal", "`ringtape record`"], &[]);
        ringtape::init().unwrap();
        let _span = ringtape::span!("work");
        eventually(|| {
            (0..200_000u64).for_each(|it| _ = std::hint::black_box(it));
            let stacks = crate::overdue::own_stacks().sampled;
            stacks.iter().any(|it| it.call.is_empty())
                && stacks.iter().any(|it| !it.call.is_empty())
        });
        ringtape::shutdown();
    });
    if !makes_other_calls() {
        let settings = [("RINGTAPE_CAUSES", "on"), ("RINGTAPE_STACKS_ABOVE", "1ms")];
        Folder::new().run(&staller, &settings).succeeded();
    }
}

#[test]
fn with_the_kernels_records_a_quick_span_makes_no_call() {
    let quick = program(|| {
        ringtape::init().unwrap();
        let span = || drop(ringtape::span!("quick"));
        ringtape::warm_thread();
        span();
        let start = std::time::Instant::now();
        // A span wakes the watcher, if the machine has kept this thread waiting for long.
        enter(&allowing(&["exit_group", "futex"])).unwrap();
        while start.elapsed() < Duration::from_millis(20) {
            span();
        }
        os::exit_at_once(0);
    });
    if makes_other_calls() {
        return;
    }
    let folder = Folder::new();
    let run = |source| {
        folder.run(&quick, &[("RINGTAPE_CAUSES", source), ("RINGTAPE_CAUSES_ABOVE", "1min")])
    };
    let ended = run("kernel");
    let info = folder.json(&["info"]).remove(0);
    let lacks = [
        (Need::PerfEvents, info["causes"] == "usage"),
        (Need::Counter, info["clock"] != "counter"),
    ];
    if let Some(&(need, _)) = lacks.iter().find(|(_, is_lacking)| *is_lacking) {
        // Without either, the program may have made a call.
        assert!(ended.status.success() || ended.status.signal() == Some(libc::SIGSYS), "{ended:?}");
        return skip(need);
    }
    ended.succeeded();
    assert_eq!(run("usage").status.signal(), Some(libc::SIGSYS));
}

fn sandboxed(mut command: Command) -> Command {
    let filter = allowing(&documented(&[]));
    // SAFETY: `enter` makes two system calls, and nothing else.
    unsafe { command.pre_exec(move || enter(&filter)) };
    command
}

#[test]
fn record_works_around_a_command_and_beside_a_folder() {
    let rester = program(|| {
        ringtape::init().unwrap();
        count(0..5000);
        say("resting");
        pause();
    });
    if makes_other_calls() {
        return;
    }
    let folder = Folder::new();
    let mut record = folder.ringtape_command(&["record", "-o", OUT, "--rotate-size", "16K", "--"]);
    record.args(rester.words()).envs([WAIT, PATIENT, SMALL_RING]);
    let mut record = Running::new(&mut sandboxed(record));
    record.hear();
    let _stays_paused = record.child.stdin.take();
    send(&record, Signal::TERM);
    assert_eq!(record.wait().signal(), Some(libc::SIGTERM));
    assert_eq!(counted(&folder, &["."]), [(0, 5000)]);

    let folder = Folder::new();
    let sidecar = folder.ringtape_command(&["record", "-o", OUT, "--dir", ".", "--keep", "0"]);
    let mut sidecar = Running::new(&mut sandboxed(sidecar));
    eventually(|| ringtape_store::folder::is_watched(folder.path()));
    folder.run(&rester, &[WAIT, PATIENT, SMALL_RING]).succeeded();
    send(&sidecar, Signal::TERM);
    assert!(sidecar.wait().success());
    assert_eq!((counted(&folder, &[OUT]), folder.files("rtape")), (vec![(0, 5000)], vec![]));
}

/// The calls in one of systemd's groups, and in the groups within it.
fn group(name: &str) -> Option<Vec<String>> {
    let listed = Command::new("systemd-analyze").args(["syscall-filter", name]).output().ok()?;
    let listed = String::from_utf8(listed.stdout).unwrap();
    let members = listed.lines().skip(1).map(str::trim).filter(|line| !line.starts_with('#'));
    let calls = |it: &str| if it.starts_with('@') { group(it).unwrap() } else { vec![it.into()] };
    Some(members.flat_map(calls).collect())
}

#[test]
fn a_hardened_service_may_make_every_documented_call() {
    let [Some(allowed), Some(resources), Some(privileged)] =
        ["@system-service", "@resources", "@privileged"].map(group)
    else {
        return skip(Need::SystemdAnalyze);
    };
    assert!(resources.iter().any(|call| call == "sched_setaffinity"));
    for call in documented(&[]).into_iter().map(String::from) {
        assert!(allowed.contains(&call), "{call}");
        assert!(!resources.contains(&call) && !privileged.contains(&call), "{call}");
    }
}
