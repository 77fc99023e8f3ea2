//! `RINGTAPE_CAUSES`: causes that are planted, and what the commands say of them.
#![allow(unsafe_code)]

use crate::{support::*, *};
use ringtape::{InSpan, async_span, info, span};
use std::{
    fs,
    hint::{black_box, spin_loop},
    os::unix::fs::PermissionsExt,
    pin::pin,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    task::{Context, Poll, Waker},
    time::{Duration, Instant},
};

pub const MS: Duration = Duration::from_millis(1);
const PAGES: usize = 2000;
/// Naming the frames of a debug build takes each command a second.
pub const NO_STACKS: (&str, &str) = ("RINGTAPE_STACKS_ABOVE", "off");
pub const SOURCES: [&str; 2] = ["kernel", "usage"];

pub fn spin(time: Duration) {
    let start = Instant::now();
    while start.elapsed() < time {}
}

/// The caller frees them for its next attempt: pages that a hypervisor has yet to find are slow.
fn touch_pages() -> memmap2::MmapMut {
    let mut memory = memmap2::MmapMut::map_anon(PAGES * 4096).unwrap();
    let _ = memory.advise(memmap2::Advice::NoHugePage);
    memory.iter_mut().step_by(4096).for_each(|byte| *byte = 1);
    black_box(memory)
}

pub fn pin_to(core: usize) -> bool {
    // SAFETY: zeros are a valid set, which the call only reads.
    unsafe {
        let mut cores: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(core, &mut cores);
        libc::sched_setaffinity(0, size_of_val(&cores), &cores) == 0
    }
}

/// Runs `body` on a core that five other threads want.
pub fn crowded(body: impl FnOnce()) {
    assert!((0..1024).any(pin_to));
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..5 {
            scope.spawn(|| {
                (0..).take_while(|_| !is_over.load(Relaxed)).for_each(|_: u64| spin_loop())
            });
        }
        body();
        is_over.store(true, Relaxed);
    });
}

pub fn cpu_time() -> Duration {
    // SAFETY: zeros are a valid `timespec`, which the call fills in.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Runs `work` in a span among quick ones, until the machine lets it be what it is meant to be:
/// `is_clean` gets its time and its time on a core. Says which attempt that was, if any.
fn plant<T>(cause: &str, work: impl Fn() -> T, is_clean: impl Fn(Duration, Duration) -> bool) {
    for attempt in 0..40 {
        let case = format!("{cause}{attempt}");
        let quick =
            || (0..1000).for_each(|_| drop(span!("work", labels: (case = &*case), "quick")));
        quick();
        let (start, cpu) = (Instant::now(), cpu_time());
        let _kept = {
            let _span = span!("work", labels: (case = &*case), "planted");
            work()
        };
        let is_clean = is_clean(start.elapsed(), cpu_time() - cpu);
        quick();
        if is_clean {
            return say(format_args!("{cause} {case}"));
        }
    }
}

fn init_unprivileged() {
    // SAFETY: they take no pointer.
    assert!(unsafe { libc::geteuid() != 0 || libc::setuid(65534) == 0 });
    ringtape::init().unwrap();
}

fn open_folder() -> Folder {
    let folder = Folder::new();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
    folder
}

/// Whether the newest run has its causes from `source`. If not, the test says so.
pub fn has_source(folder: &Folder, source: &str) -> bool {
    let info = object(folder, &["info", "."]);
    if info["causes"] != source {
        assert_eq!((source, &info["causes"]), ("kernel", &"usage".into()));
        skip(Need::PerfEvents);
    }
    info["causes"] == source
}

pub fn nanos(span: &Value, key: &str) -> Duration {
    Duration::from_nanos(span[key].as_u64().unwrap_or_else(|| panic!("no {key} in {span}")))
}

pub fn planted(folder: &Folder, file: &str, case: &str) -> Value {
    let case = format!("case={case}");
    let spans = folder.json(&["slowest", "work", file, "--where", &case, "-n", "8"]);
    let is_planted = |it: &Value| it["message"].as_str().unwrap().starts_with("planted");
    spans.into_iter().find(is_planted).unwrap()
}

fn four_causes_outlive_a_wrap_and_a_kill(source: &str, victim: &Program) {
    if skips("TEST_SANITIZER", "its shadow memory makes a page fault slower than any estimate") {
        return;
    }
    let folder = open_folder();
    let settings = [
        ("RINGTAPE_CAUSES", source),
        NO_STACKS,
        ("RINGTAPE_FILE", "a.rtape"),
        SMALL_RING,
        NO_STORIES,
    ];
    let ended = folder.run(victim, &settings).died();
    if !has_source(&folder, source) {
        return;
    }
    let lacking = |cause: &&str| !ended.said().iter().any(|it| it.starts_with(cause));
    match Vec::from_iter(
        ["running", "page_faults", "blocked", "preempted"].into_iter().filter(lacking),
    )[..]
    {
        [] => {}
        ["page_faults"] => skip(Need::QuickPageFaults),
        _ => skip(Need::RealTime),
    }
    folder.ringtape(&["snapshot", "a.rtape", "-o", "a.snapshot"]).succeeded();
    for (cause, case) in ended.said().iter().map(|it| it.split_once(' ').unwrap()) {
        let span = planted(&folder, "a.rtape", case);
        assert_eq!([&span["cause"], &span["history"]], [cause, "gone"], "{span}");
        let parts = ["running_ns", "runnable_ns", "blocked_ns", "unaccounted_ns", "uncertain_ns"];
        let all: Duration = parts.iter().map(|key| nanos(&span, key)).sum();
        assert_eq!(all, nanos(&span, "duration_ns"), "{span}");
        let faults = span["page_faults"].as_u64().unwrap() as usize;
        assert_eq!(faults >= PAGES, cause == "page_faults", "{span}");
        assert_eq!(planted(&folder, "a.snapshot", case)["running_ns"], span["running_ns"]);
    }
    if ended.said().len() < 4 {
        return;
    }
    let blocked = rows(&folder, &["slowest", "work", "a.rtape", "--where", "cause=blocked"]);
    assert!(!blocked.is_empty() && blocked.iter().all(|row| row["cause"] == "blocked"));
    assert!(blocked.iter().any(|row| row["blocked_ns"].parse::<u64>().unwrap() > 15_000_000));
    let shown = text(&folder, &["slowest", "work", "a.rtape", "--where", "cause=page_faults"]);
    has(&shown, "mostly page faults: ");
}

fn plant_four_causes_and_die() {
    set_real_time(true);
    init_unprivileged();
    let is_on_core = |time: Duration, cpu: Duration| cpu > time * 9 / 10;
    plant("running", || spin(3 * MS), is_on_core);
    plant("page_faults", touch_pages, |time, cpu| is_on_core(time, cpu) && cpu < 16 * MS);
    plant("blocked", || thread::sleep(20 * MS), |time, _| time < 25 * MS);
    set_real_time(false);
    crowded(|| plant("preempted", || spin(30 * MS), |time, cpu| cpu < time / 3 && time > 30 * MS));
    (0..5000).for_each(|index| info!("noise {index}"));
    die()
}

#[test]
fn the_kernels_records_tell_four_causes() {
    four_causes_outlive_a_wrap_and_a_kill("kernel", &program(plant_four_causes_and_die));
}

#[test]
fn a_threads_accounts_tell_four_causes() {
    four_causes_outlive_a_wrap_and_a_kill("usage", &program(plant_four_causes_and_die));
}

/// The time that a span spent off its core. On a busy machine some of a sleep becomes a wait for one.
pub fn off_core(span: &Value) -> Duration {
    nanos(span, "blocked_ns") + nanos(span, "runnable_ns")
}

/// Asserts that a span's figures allow for its sleeps. A busy machine can make any of that time
/// uncertain, but none of it running.
#[track_caller]
fn assert_has_slept(span: &Value, sleeps: Duration) {
    assert!(off_core(span) + nanos(span, "uncertain_ns") > sleeps / 2, "{span}");
}

#[test]
fn nested_spans_have_their_own_figures_and_share_the_timeline() {
    let nester = undisturbed_program(|| {
        ringtape::init().unwrap();
        let _outer = span!("outer");
        thread::sleep(10 * MS);
        // Few enough that each is among the worst of its name.
        for index in 0..14 {
            let _inner = span!("inner", "secret {index}");
            thread::sleep(2 * MS);
        }
        drop(span!("quick"));
    });
    for source in SOURCES {
        let folder = Folder::new();
        let settings = [("RINGTAPE_CAUSES", source), NO_STACKS, ("RINGTAPE_CAUSES_ABOVE", "1ms")];
        finish(
            folder
                .ringtape_command(&["record", "-o", "a.rtar", "--"])
                .args(nester.words())
                .envs(settings),
        )
        .succeeded();
        folder.ringtape(&["snapshot", "a.rtar", "--redact", "-o", "b.snapshot"]).succeeded();
        if !has_source(&folder, source) {
            continue;
        }
        for file in ["a.rtar", "b.snapshot"] {
            for span in folder.json(&["cat", file]) {
                assert_eq!(span["cause"].is_string(), nanos(&span, "duration_ns") > MS, "{span}");
            }
            let outer = object(&folder, &["slowest", "outer", file]);
            assert_has_slept(&outer, 38 * MS);
            let inner = folder.json(&["slowest", "inner", file, "-n", "8"]);
            inner.iter().for_each(|span| assert_has_slept(span, 2 * MS));
            assert!(inner.iter().any(|span| off_core(span) > MS), "{inner:?}");
            let sleeps = |span: &Value| {
                let all = span["off_core"].as_array().unwrap().iter();
                all.filter(|it| it["cause"] != "preempted" && nanos(it, "duration_ns") > MS).count()
            };
            // A thread that is preempted on its way to sleep may not sleep at all.
            let have_sleeps = [sleeps(&outer) > 7, inner.iter().any(|span| sleeps(span) == 1)];
            assert_eq!(have_sleeps, [source == "kernel"; 2], "{outer}");
        }
        if source == "kernel" {
            has(&text(&folder, &["slowest", "inner", "a.rtar"]), "off its core");
            folder.ringtape(&["report", "a.rtar", "-o", "a.html"]).succeeded();
            has(&fs::read_to_string(folder.join("a.html")).unwrap(), "<title>blocked (");
            assert_exports_have_causes(&folder, "a.rtar");
        }
    }
}

fn assert_exports_have_causes(folder: &Folder, file: &str) {
    use parquet::{file::reader::SerializedFileReader, record::Row};
    for format in ["perfetto", "parquet"] {
        folder.ringtape(&["export", file, "--format", format, "-o", format]).succeeded();
    }
    let events = format!("{:?}", crate::support::perfetto::events(&folder.join("perfetto")));
    let count = |text: &str| events.matches(text).count();
    let rows = SerializedFileReader::new(fs::File::open(folder.join("parquet")).unwrap()).unwrap();
    let rows = Vec::from_iter(rows.into_iter().map(Result::unwrap));
    let having = |column: &str, kind: &str| {
        let cell = |row: &Row, name: &str| {
            row.get_column_iter().find(|(it, _)| *it == name).unwrap().1.to_string()
        };
        rows.iter()
            .filter(|row| cell(row, "kind").contains(kind) && cell(row, column) != "null")
            .count()
    };
    assert!(count("ringtape.blocked_ns") >= 15 && count("ringtape.off_core") >= 15);
    assert_eq!(having("blocked_ns", "span"), count("ringtape.blocked_ns"));
    assert_eq!(having("cause", "off_core"), count("ringtape.off_core"));
}

#[test]
fn more_switches_than_the_kernel_keeps_are_still_accounted_for() {
    let napper = undisturbed_program(|| {
        ringtape::init().unwrap();
        let _span = span!("naps");
        (0..800).for_each(|_| thread::sleep(MS / 20));
    });
    let folder = Folder::new();
    folder.run(&napper, &[("RINGTAPE_CAUSES", "kernel"), NO_STACKS]).succeeded();
    let span = object(&folder, &["slowest", "naps"]);
    assert!(nanos(&span, "uncertain_ns") < nanos(&span, "duration_ns") / 2, "{span}");
}

#[test]
fn an_async_span_has_the_figures_of_its_long_polls() {
    fn run(name: &str, in_poll: Duration, between: Duration) {
        let mut polls = 0;
        let future = std::future::poll_fn(|_| {
            polls += 1;
            thread::sleep(in_poll);
            if polls == 2 { Poll::Ready(()) } else { Poll::Pending }
        });
        let mut future = pin!(future.in_span(async_span!("task", "{name}")));
        let mut poll = || future.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        thread::scope(|scope| assert!(scope.spawn(&mut poll).join().unwrap().is_pending()));
        thread::sleep(between);
        assert!(poll().is_ready());
    }
    let runner = program(|| {
        ringtape::init().unwrap();
        run("blocks", 100 * MS, Duration::ZERO);
        run("waits", 30 * MS, 200 * MS);
    });
    for source in SOURCES {
        let folder = Folder::new();
        folder.run(&runner, &[("RINGTAPE_CAUSES", source), NO_STACKS]).succeeded();
        let spans = Value::from(folder.json(&["slowest", "task"]));
        let (blocks, waits) = (find(&spans, "message", "blocks"), find(&spans, "message", "waits"));
        assert!(off_core(blocks) > 20 * MS, "{blocks}");
        assert_has_slept(blocks, 200 * MS);
        assert_has_slept(waits, 60 * MS);
        let duration = nanos(waits, "duration_ns");
        assert!(off_core(waits) + 200 * MS <= duration, "{waits}");
        assert!(waits["cause"] == "unknown" || off_core(waits) > duration / 2, "{waits}");
        has(&text(&folder, &["slowest", "task"]), "in its long polls");
    }
}

#[test]
fn a_span_that_is_filtered_out_keeps_its_cause_among_the_worst() {
    let sleeper = program(|| {
        ringtape::init().unwrap();
        let _outer = span!("outer");
        for _ in 0..5 {
            let _inner = span!("inner");
            thread::sleep(4 * MS);
        }
    });
    for source in SOURCES {
        let folder = Folder::new();
        folder
            .run(&sleeper, &[("RINGTAPE_CAUSES", source), NO_STACKS, ("RINGTAPE_FILTER", "error")])
            .succeeded();
        let outer = object(&folder, &["slowest", "outer"]);
        assert_has_slept(&outer, 20 * MS);
    }
}

#[test]
fn a_change_of_core_is_told() {
    let mover = program(|| {
        ringtape::init().unwrap();
        let first = (0..1024).find(|&core| pin_to(core)).unwrap();
        let _span = span!("move");
        say((first + 1..1024).any(pin_to));
        thread::sleep(50 * MS);
    });
    for source in SOURCES {
        let folder = Folder::new();
        if folder.run(&mover, &[("RINGTAPE_CAUSES", source), NO_STACKS]).succeeded().said()
            != ["true"]
        {
            return skip(Need::TwoCores);
        }
        assert_eq!(object(&folder, &["slowest", "move"])["core_changes"], 1);
    }
}

/// The bytes of this process's perf rings.
fn kernel_rings() -> u64 {
    let len = |line: &str| {
        let mut bounds = line.split(['-', ' ']).map(|it| u64::from_str_radix(it, 16).unwrap());
        bounds.next().unwrap().abs_diff(bounds.next().unwrap())
    };
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    maps.lines().filter(|line| line.contains("perf_event")).map(len).sum()
}

/// How many descriptors this process has for its threads' accounts.
pub fn account_files() -> usize {
    let links = fs::read_dir("/proc/self/fd").unwrap().flat_map(|it| fs::read_link(it?.path()));
    links.filter(|link| link.to_string_lossy().contains("schedstat")).count()
}

/// Far longer than what the accounts leave uncertain if its thread is preempted just before it.
fn nap(who: &str) {
    let _span = span!("nap", "{who}");
    thread::sleep(200 * MS);
}

#[test]
fn threads_and_children_have_their_own_records_and_leave_nothing_behind() {
    let daemon = program(|| {
        ringtape::init().unwrap();
        nap("parent");
        let before = (kernel_rings(), account_files());
        on_thread("worker", || {
            nap("worker");
            assert_eq!(kernel_rings(), 2 * before.0);
        });
        assert_eq!((kernel_rings(), account_files()), before);
        let span = span!("fork");
        // SAFETY: no other thread holds a lock, and nothing else uses those descriptors.
        unsafe {
            let (child, mut status) = (libc::fork(), 0);
            drop(span);
            if child == 0 {
                assert!(account_files() <= 1);
                (3..100).for_each(|number| _ = libc::close(number));
                return nap("child");
            }
            libc::waitpid(child, &mut status, 0);
            assert_eq!(status, 0);
        }
        ringtape::shutdown();
        assert_eq!((kernel_rings(), account_files()), (0, 0));
    });
    if skips("TEST_EMULATOR", "qemu aborts when a forked child starts a thread") {
        return;
    }
    let folder = Folder::new();
    folder.run(&daemon, &[("RINGTAPE_CAUSES", "on"), NO_STACKS]).succeeded();
    let naps = folder.json(&["slowest", "nap", "."]);
    assert_eq!(naps.iter().filter(|it| off_core(it) > 50 * MS).count(), 3, "{naps:?}");
}

#[test]
fn perf_rings_leave_most_locked_memory_to_the_host_and_other_threads_have_their_accounts() {
    const LIMIT: u64 = 2 << 20;
    const THREADS: usize = 16;
    let crowd = program(|| {
        let limit = libc::rlimit { rlim_cur: LIMIT as _, rlim_max: LIMIT as _ };
        // SAFETY: it only reads the limit.
        unsafe { libc::setrlimit(libc::RLIMIT_MEMLOCK, &limit) };
        ringtape::init().unwrap();
        let turn = std::sync::Barrier::new(THREADS + 1);
        thread::scope(|scope| {
            for _ in 0..THREADS {
                scope.spawn(|| (nap("crowd"), turn.wait(), turn.wait()));
            }
            turn.wait();
            say(kernel_rings());
            turn.wait();
        });
    });
    let folder = Folder::new();
    let ended =
        folder.run(&crowd, &[("RINGTAPE_CAUSES", "kernel"), NO_STACKS, SMALL_RING]).succeeded();
    assert!(ended.said()[0].parse::<u64>().unwrap() <= LIMIT / 8, "{ended:?}");
    let naps = folder.json(&["slowest", "nap", "-n", "40", "--events", "0"]);
    assert_eq!(naps.len(), THREADS);
    naps.iter().for_each(|span| assert_has_slept(span, 200 * MS));
    assert!(naps.iter().any(|it| it["cause_source"] == "usage" && it["cause"] == "blocked"));
    if has_source(&folder, "kernel") {
        let limits = object(&folder, &["info"])["limits_reached"].to_string();
        assert!(limits.contains("ulimit -l"), "{limits}");
    }
}

#[test]
fn without_causes_slowest_says_how_to_get_them() {
    let napper = program(|| match ringtape::init() {
        Ok(()) => nap("alone"),
        Err(error) => say(error),
    });
    let folder = Folder::new();
    folder.run(&napper, &[]).succeeded();
    assert!(object(&folder, &["slowest", "nap"])["cause"].is_null());
    has(&folder.ringtape(&["slowest", "nap"]).succeeded().stderr, "RINGTAPE_CAUSES=on");

    let mut record = folder.ringtape_command(&["record", "--causes", "-o", "a.rtar", "--"]);
    finish(record.args(napper.words())).succeeded();
    assert_eq!(folder.ringtape(&["slowest", "nap", "a.rtar"]).succeeded().stderr, "");
    has(&text(&folder, &["info", "a.rtar"]), "of spans above 50");
    has(
        &refusal(&folder, &["cat", "a.rtar", "--where", "cause=slow"]),
        "is one of running, preempted",
    );

    let said = |name, value| folder.run(&napper, &[(name, value)]).said().join("");
    has(&said("RINGTAPE_CAUSES", "perf"), "expected one of off, on, kernel, usage");
    has(&said("RINGTAPE_CAUSES_ABOVE", "50"), "a time with its unit");
    assert_eq!(said("RINGTAPE_CAUSES", " Usage ") + &said("RINGTAPE_CAUSES", "1"), "");
}
