//! The stacks of overdue spans: each kind of stall names its function, and the host notices nothing.

use crate::{counting::*, is_hosted, os, sandbox, support::*};
use libc::sock_filter;
use ringtape::span;
use ringtape_format::stacks::{Obstacle, SampledStack, Stacks, ThreadState};
use ringtape_store::{mapping::Access, ring_reader::RingReader, sys};
use serde_json::Value;
use std::{
    fs::{self, File},
    hint::black_box,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    pin::pin,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Waker},
    thread,
    time::Duration,
};

const ON: (&str, &str) = ("RINGTAPE_CAUSES", "on");
const BY_TIMER: (&str, &str) = ("RINGTAPE_CAUSES", "usage");

/// In a program: the stacks in its own file.
pub fn own_stacks() -> Stacks {
    RingReader::open(&ringtape::path().unwrap(), Access::Read).unwrap().stacks()
}

/// In a program: has another thread do `stall` until the stacks of that thread are `enough`, however
/// busy the machine is. Then it calls `release`.
fn stall_until(
    stall: impl FnOnce(&AtomicBool) + Send,
    enough: impl Fn(&[SampledStack]) -> bool,
    release: impl FnOnce(),
) {
    // A failure would otherwise wait for the stalled thread for ever.
    os::watchdog();
    let (tid, is_over) = (AtomicU32::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            tid.store(sys::thread_id(), Relaxed);
            stall(&is_over);
            count(0..5000);
        });
        eventually(|| {
            let mut stacks = own_stacks().sampled;
            stacks.retain(|it| it.tid == tid.load(Relaxed));
            enough(&stacks)
        });
        is_over.store(true, Relaxed);
        release();
    });
}

/// `call` is empty for a running thread.
fn sampled_in(call: &str, least: u64) -> impl Fn(&[SampledStack]) -> bool {
    let state = if call.is_empty() { ThreadState::Running } else { ThreadState::Blocked };
    move |stacks| {
        let fitting = stacks.iter().filter(|it| it.state == state && it.call == call);
        fitting.map(|it| it.samples).sum::<u64>() >= least
    }
}

fn in_span(call: &str, body: impl FnOnce()) {
    let _span = span!("stall", "{call}");
    body();
}

#[inline(never)]
fn rehash(is_over: &AtomicBool) {
    while !is_over.load(Relaxed) {
        (0..1000u64).for_each(|it| _ = black_box(it * it));
    }
}

#[inline(never)]
fn persist(mut journal: &File, is_over: &AtomicBool) {
    while !is_over.load(Relaxed) {
        journal.write_all(&[1; 512]).unwrap();
        journal.sync_all().unwrap();
    }
}

#[inline(never)]
fn await_reply(mut socket: &TcpStream) {
    assert_eq!(socket.read(&mut [0; 20_000]).unwrap(), 0);
}

#[inline(never)]
fn take_index(index: &Mutex<u32>) {
    *index.lock().unwrap() += 1;
}

#[inline(never)]
fn back_off(is_over: &AtomicBool) {
    while !is_over.load(Relaxed) {
        thread::sleep(Duration::from_millis(20));
    }
}

fn five_stalls() {
    let journal =
        tempfile::Builder::new().prefix("journal").tempfile_in(env!("CARGO_TARGET_TMPDIR"));
    let journal = journal.unwrap().into_file();
    // SAFETY: they take no pointer. A program that an ordinary user starts is dumpable too.
    unsafe {
        assert!(libc::geteuid() != 0 || libc::setuid(65534) == 0);
        libc::prctl(libc::PR_SET_DUMPABLE, 1, 0, 0, 0);
    }
    ringtape::init().unwrap();
    stall_until(|over| in_span("", || rehash(over)), sampled_in("", 3), || ());
    if !sys::file_system(&journal).unwrap().in_memory {
        let stall = |over: &_| in_span("fsync", || persist(&journal, over));
        stall_until(stall, sampled_in("fsync", 1), || ());
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    say(client.peer_addr().unwrap());
    let stall = |_: &_| in_span("recvfrom", || await_reply(&client));
    stall_until(stall, sampled_in("recvfrom", 1), || drop(listener.accept()));
    let index = Mutex::new(0);
    let held = index.lock();
    stall_until(|_| in_span("futex", || take_index(&index)), sampled_in("futex", 1), || drop(held));
    let stall = |over: &_| in_span("clock_nanosleep", || back_off(over));
    stall_until(stall, sampled_in("clock_nanosleep", 1), || ());
    die();
}

/// A filter that lets all but one call pass.
fn forbidding(call: libc::c_long, action: u32) -> [sock_filter; 4] {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, BPF_W};
    let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, 1, call as u32),
        step(BPF_RET, 0, action),
        step(BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ]
}

/// Runs a program as a container does: under a filter that the shell which starts it has too.
fn run_contained(folder: &Folder, program: &Program, filter: [sock_filter; 4]) -> Finished {
    let shell = ["sh", "-c", "\"$@\"; exit $?", "sh"].map(String::from);
    let mut command = folder.command(shell.into_iter().chain(program.words()));
    // SAFETY: `enter` makes two system calls, and nothing else.
    unsafe { command.pre_exec(move || sandbox::enter(&filter)) };
    finish(command.envs([ON, SMALL_RING]))
}

fn open_folder() -> Folder {
    let folder = Folder::new();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
    folder
}

fn has_function(stack: &Value, function: &str) -> bool {
    stack["frames"].to_string().contains(&format!("overdue::{function} at "))
}

fn each_stall_names_its_function(folder: &Folder, ended: &Finished) {
    let spans = folder.json(&["slowest", "stall"]);
    let peer = format!("tcp {}", ended.said().first().unwrap_or_else(|| panic!("{ended:?}")));
    for (call, file, function) in [
        ("", "", "rehash"),
        ("fsync", "/journal", "persist"),
        ("recvfrom", &peer, "await_reply"),
        ("futex", "", "take_index"),
        ("clock_nanosleep", "", "back_off"),
    ] {
        let span = spans.iter().find(|it| it["message"] == call);
        if span.is_none() && call == "fsync" {
            skip(Need::Disk);
            continue;
        }
        let stacks = span.unwrap_or_else(|| panic!("{call}: {ended:?}"))["stacks"].as_array();
        let state = if call.is_empty() { "running" } else { "blocked" };
        let is_it = |stack: &Value| {
            let text = |key: &str| stack[key].as_str().unwrap_or_default();
            (text("state"), text("call")) == (state, call)
                && text("file").contains(file)
                && has_function(stack, function)
                && has_function(stack, "in_span")
        };
        assert!(stacks.unwrap().iter().any(is_it), "{function}: {stacks:#?}");
    }
}

#[test]
fn each_stall_names_its_function_after_a_wrap_and_a_kill() {
    let victim = program(five_stalls);
    if skips_blocked_stacks() {
        return;
    }
    let folder = open_folder();
    each_stall_names_its_function(&folder, &folder.run(&victim, &[ON, SMALL_RING]).died());
    let info = info(&folder, ".");
    assert!(info["ended"] == "killed" && info["lost"].as_u64() > Some(10_000), "{info}");
}

#[test]
fn each_stall_names_its_function_where_perf_event_open_is_denied() {
    let victim = program(five_stalls);
    if skips_blocked_stacks() {
        return;
    }
    let denial =
        forbidding(libc::SYS_perf_event_open, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32);
    let folder = open_folder();
    each_stall_names_its_function(
        &folder,
        &run_contained(&folder, &victim, denial).exited(128 + libc::SIGKILL),
    );
}

#[test]
fn a_span_that_is_one_long_system_call_on_a_core_has_a_stack() {
    let reader = program(|| {
        ringtape::init().unwrap();
        let (mut source, mut buffer) = (File::open("/dev/urandom").unwrap(), vec![1; 8 << 20]);
        let stall = |is_over: &AtomicBool| {
            while !is_over.load(Relaxed) {
                in_span("", || source.read_exact(&mut buffer).unwrap());
            }
        };
        stall_until(stall, sampled_in("", 1), || ());
    });
    if !is_hosted("the stacks") {
        Folder::new().run(&reader, &[ON, ("RINGTAPE_CAUSES_ABOVE", "1min")]).succeeded();
    }
}

/// Makes at least so many calls that any signal would fail, while its thread is sampled.
fn poll_while_sampled(least: u64) {
    ringtape::init().unwrap();
    let calls = AtomicU64::new(0);
    let stall = |is_over: &AtomicBool| {
        // SAFETY: it takes no pointer.
        let epoll = unsafe { libc::epoll_create1(0) };
        while !is_over.load(Relaxed) {
            // Each is longer than the last, so it is unusual, and young, so it is sampled often.
            let _span = span!("polling");
            for round in 0..50_000 + calls.load(Relaxed) / 200 {
                let (mut event, timeout) =
                    (libc::epoll_event { events: 0, u64: 0 }, round % 8192 == 0);
                // SAFETY: the first has no descriptors, and the second writes at most one event.
                let results = unsafe {
                    [
                        libc::poll([].as_mut_ptr(), 0, 0),
                        libc::epoll_wait(epoll, &mut event, 1, timeout.into()),
                    ]
                };
                if results != [0, 0] {
                    eprintln!("{results:?}: {}", std::io::Error::last_os_error());
                    os::exit_at_once(1);
                }
                calls.fetch_add(2, Relaxed);
            }
        }
    };
    stall_until(stall, |stacks| calls.load(Relaxed) >= least && sampled_in("", 5)(stacks), || ());
    let samples = own_stacks().sampled.into_iter().filter(|it| it.state == ThreadState::Running);
    say(format_args!(
        "{} calls, {} samples",
        calls.into_inner(),
        samples.map(|it| it.samples).sum::<u64>()
    ));
}

fn no_call_is_interrupted(poller: &Program) {
    if !is_hosted("the signals") {
        for source in [ON, BY_TIMER] {
            println!("{source:?}: {:?}", Folder::new().run(poller, &[source]).succeeded().said());
        }
    }
}

#[test]
fn sampling_interrupts_no_call() {
    no_call_is_interrupted(&program(|| poll_while_sampled(100_000)));
}

#[test]
#[ignore = "it takes seconds"]
fn sampling_interrupts_none_of_millions_of_calls() {
    no_call_is_interrupted(&program(|| poll_while_sampled(5_000_000)));
}

/// In a program: computes in a span until its file says why that has no stacks.
fn compute_until(obstacle: Obstacle) {
    let _span = span!("work");
    eventually(|| {
        (0..200_000u64).for_each(|it| _ = black_box(it));
        own_stacks().obstacles == [obstacle]
    });
}

#[test]
fn without_a_safe_way_there_is_no_stack_and_info_says_why() {
    extern "C" fn never(_: libc::c_int) {
        os::exit_at_once(3);
    }
    let handles = program(|| {
        ringtape::init().unwrap();
        os::on_signal(libc::SIGURG, never);
        compute_until(Obstacle::SignalInUse);
        ringtape::shutdown();
        os::raise(libc::SIGURG);
    });
    let blocks = program(|| {
        ringtape::init().unwrap();
        let _blocked = sys::BlockedSignals::all_but_faults();
        compute_until(Obstacle::SignalInUse);
    });
    let filtered = program(|| {
        ringtape::init().unwrap();
        compute_until(Obstacle::Seccomp);
    });
    let filtered_later = program(|| {
        ringtape::init().unwrap();
        sandbox::enter(&forbidding(libc::SYS_rt_sigreturn, libc::SECCOMP_RET_KILL_PROCESS))
            .unwrap();
        compute_until(Obstacle::Seccomp);
    });
    if is_hosted("the signals") {
        return;
    }
    let folder = Folder::new();
    folder.run(&handles, &[BY_TIMER]).exited(3);
    assert_eq!(info(&folder, ".")["stacks_note"], Obstacle::SignalInUse.explanation());
    folder.run(&blocks, &[BY_TIMER]).succeeded();
    folder.run(&filtered_later, &[BY_TIMER]).succeeded();
    let fatal = forbidding(libc::SYS_timer_create, libc::SECCOMP_RET_KILL_PROCESS);
    run_contained(&folder, &filtered, fatal).succeeded();
}

fn watchers() -> usize {
    let name = |task: fs::DirEntry| fs::read_to_string(task.path().join("comm")).ok();
    let names = fs::read_dir("/proc/self/task").unwrap().flatten().filter_map(name);
    names.filter(|name| name == "ringtape-watch\n").count()
}

fn stall_in_a_poll() {
    let stall = |is_over: &AtomicBool| {
        let future =
            ringtape::InSpan::in_span(async { back_off(is_over) }, ringtape::async_span!("task"));
        assert!(pin!(future).poll(&mut Context::from_waker(Waker::noop())).is_ready());
    };
    stall_until(stall, sampled_in("clock_nanosleep", 1), || ());
}

#[test]
fn each_run_with_causes_has_one_watcher_and_no_other_has_any() {
    let restarter = program(|| {
        ringtape::init().unwrap();
        assert_eq!(watchers(), 0);
        ringtape::shutdown();
        for _ in 0..2 {
            let config = ringtape::Config::new().causes(ringtape::Causes::On);
            config.stacks_above(Duration::from_millis(1)).init().unwrap();
            (0..50).for_each(|_| thread::spawn(|| drop(span!("short"))).join().unwrap());
            // The watcher is idle by then, unless the machine is busy.
            thread::sleep(Duration::from_millis(70));
            stall_in_a_poll();
            os::reap(os::fork(|| {
                ringtape::info!("child");
                stall_in_a_poll();
                assert_eq!(watchers(), 1);
            }));
            assert_eq!(watchers(), 1);
            ringtape::shutdown();
            eventually(|| watchers() == 0);
        }
    });
    if !is_hosted("the stacks") {
        Folder::new().run(&restarter, &[]).succeeded();
    }
}

#[test]
fn the_setting_is_a_time_or_off() {
    let starter = program(|| ringtape::init().unwrap());
    if is_hosted("the stacks") {
        return;
    }
    let folder = Folder::new();
    for (value, nanos) in [("", Some(3_000_000)), ("20ms", Some(20_000_000)), ("off", None)] {
        folder.run(&starter, &[ON, ("RINGTAPE_STACKS_ABOVE", value)]).succeeded();
        assert_eq!(folder.json(&["info"])[0]["stacks_above_ns"].as_u64(), nanos);
    }
    let refused = folder.run(&starter, &[ON, ("RINGTAPE_STACKS_ABOVE", "5")]);
    assert!(refused.stderr.contains("RINGTAPE_STACKS_ABOVE"), "{refused:?}");
}

#[test]
fn the_worst_span_keeps_its_stack_when_milder_ones_have_filled_the_room() {
    let marathon = program(|| {
        ringtape::init().unwrap();
        stall_until(|over| in_span("", || back_off(over)), sampled_in("clock_nanosleep", 1), || ());
        let first = own_stacks().sampled.remove(0);
        // No span is slow enough for causes, so none becomes usual, and each gets a slot.
        fn nest(depth: u32) {
            let _span = span!("mild");
            if depth > 0 { nest(depth - 1) } else { thread::sleep(Duration::from_millis(10)) }
        }
        eventually(|| {
            nest(25);
            own_stacks().sampled.last().unwrap().stamp > 130
        });
        let stacks = own_stacks().sampled;
        assert!(stacks.len() <= 63 && stacks[0].stamp == first.stamp, "{stacks:?}");
    });
    if !is_hosted("the stacks") {
        let small = [("RINGTAPE_MAX_FILE_SIZE", "2M"), ("RINGTAPE_CAUSES_ABOVE", "1min")];
        Folder::new().run(&marathon, &[&[ON, SMALL_RING][..], &small].concat()).succeeded();
    }
}
