//! More threads, sites and names than there is room for.

use crate::{is_hosted, kept_and_lost, support::*};
use ringtape::{count, histogram, info};
use ringtape_store::sys;
use std::{fs, sync::Barrier, thread};

fn small_thread() -> thread::Builder {
    thread::Builder::new().stack_size(128 << 10)
}

fn work(number: u64) {
    info!("thread {number}");
    count!("threads");
    histogram!("numbers", number);
}

/// The size of the ring file, the resident memory, and the number of mappings.
fn footprint() -> (u64, u64, usize) {
    let size = fs::metadata(ringtape::path().unwrap()).unwrap().len();
    let mappings = fs::read_to_string("/proc/self/maps").unwrap().lines().count();
    (size, sys::memory_use().resident, mappings)
}

/// Asserts that each of `threads` calls of [`work`] is in the totals, and is kept or counted.
#[track_caller]
fn assert_accounted_for(folder: &Folder, threads: u64) {
    let (kept, lost) = kept_and_lost(folder, folder.path());
    assert_eq!(kept + lost, threads);
    let stats = &folder.json(&["stats"])[0];
    assert_eq!(stats["counters"][0]["total"], threads);
    assert_eq!(stats["histograms"][0]["count"], threads);
}

/// What `info` says, remarks included.
fn told(folder: &Folder) -> String {
    let told = folder.ringtape(&["info"]).succeeded();
    told.stdout + &told.stderr
}

#[test]
fn a_hundred_thousand_short_threads_take_no_more_room_than_the_first_few_thousand() {
    const THREADS: u64 = 100_000;
    let spawning = program(|| {
        ringtape::init().unwrap();
        // Several at a time, as each wait for one thread is slow on a busy machine.
        let run = |numbers: std::ops::Range<u64>| {
            for first in numbers.step_by(20) {
                let spawn = |number| small_thread().spawn(move || work(number)).unwrap();
                let threads: Vec<_> = (first..first + 20).map(spawn).collect();
                threads.into_iter().for_each(|thread| thread.join().unwrap());
            }
        };
        run(0..10_000);
        let early = footprint();
        run(10_000..THREADS);
        let late = footprint();
        assert!(late.0 < 4 << 20 && late.1 < early.1 + (8 << 20), "{early:?} {late:?}");
        assert!(late.2 < early.2 + 100, "{early:?} {late:?}");
    });
    if is_hosted("the use of memory") {
        return;
    }
    let folder = Folder::new();
    folder.run(&spawning, &[("RINGTAPE_RING_SIZE", "32K")]).succeeded();
    assert_accounted_for(&folder, THREADS);
    assert!(folder.messages().iter().any(|message| message.starts_with("thread 9999")));
}

const AT_ONCE: u64 = 1000;

fn a_thousand_at_once() {
    ringtape::init().unwrap();
    let all = &Barrier::new(AT_ONCE as usize);
    thread::scope(|scope| {
        for number in 0..AT_ONCE {
            let body = move || {
                work(number);
                all.wait();
            };
            small_thread().spawn_scoped(scope, body).unwrap();
        }
    });
    say(footprint().0);
    say(fs::read_to_string("/proc/self/maps").unwrap().matches(".rtape").count());
}

#[test]
fn a_thousand_threads_at_once_all_record_within_the_cap() {
    let crowded = program(a_thousand_at_once);
    let folder = Folder::new();
    let settings = [("RINGTAPE_MAX_FILE_SIZE", "64M"), ("RINGTAPE_RING_SIZE", "32K")];
    let ended = folder.run(&crowded, &settings).succeeded();
    assert!(ended.said()[0].parse::<u64>().unwrap() <= 64 << 20);
    assert!(ended.said()[1].parse::<u64>().unwrap() <= AT_ONCE / 2, "small rings share mappings");
    assert_accounted_for(&folder, AT_ONCE);
    assert_eq!(folder.messages().len() as u64, AT_ONCE);
}

#[test]
fn threads_past_the_cap_get_less_then_nothing_and_the_trace_says_so() {
    let crowded = program(a_thousand_at_once);
    let folder = Folder::new();
    let ended = folder.run(&crowded, &[("RINGTAPE_MAX_FILE_SIZE", "16M")]).succeeded();
    assert!(ended.said()[0].parse::<u64>().unwrap() <= 16 << 20);
    let (kept, lost) = kept_and_lost(&folder, folder.path());
    assert!(kept > 32 && lost > 0 && kept + lost == AT_ONCE, "{kept} {lost}");
    let told = told(&folder);
    assert!(told.contains("smaller ring") && told.contains("no ring"), "{told}");
}

#[test]
fn sites_past_the_limit_drop_their_events_and_the_trace_says_so() {
    const SITES: u32 = 66_000;
    let sprawling = program(|| {
        use ringtape::__private::{Level, Site, SiteKind, emit};
        ringtape::init().unwrap();
        // What the macros expand to: so many of them would take minutes to compile.
        let site = |line| {
            Site::new(SiteKind::Event, Level::Info, line, ["t", "", "", "x", ""], || "", &[])
        };
        let sites: &[Site] = Vec::leak((0..SITES).map(site).collect());
        for site in sites.iter().chain([&sites[0], &sites[65_999]]).filter_map(Site::ticket) {
            emit(site, ());
        }
    });
    let folder = Folder::new();
    folder.run(&sprawling, &[]).succeeded();
    assert_eq!(kept_and_lost(&folder, folder.path()), (65_535 + 1, 465 + 1));
    assert!(told(&folder).contains("some call sites found no room"));
}

#[test]
fn names_past_the_limit_drop_their_updates_and_the_trace_says_so() {
    let sprawling = program(|| {
        ringtape::init().unwrap();
        (0..17_000)
            .for_each(|user| ringtape::totals::Counter::new(&format!("user {user}")).add(1u64));
        ringtape::totals::Counter::new("user 0").add(1u64);
        info!("events go on");
    });
    let folder = Folder::new();
    folder.run(&sprawling, &[]).succeeded();
    let stats = folder.ringtape(&["stats", "--format", "json"]).succeeded();
    let totals = stats.json()[0]["counters"].as_array().unwrap().clone();
    assert_eq!(totals.iter().map(|it| it["total"].as_u64().unwrap()).sum::<u64>(), 16_383 + 1);
    assert!(stats.stderr.contains("617"), "{}", stats.stderr);
    assert!(told(&folder).contains("some metric names found no room"));
    assert_eq!(folder.messages(), ["events go on"]);
}
