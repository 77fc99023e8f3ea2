//! One ring a thread.

use crate::{column, support::*};
use ringtape::info;
use std::thread;

fn on_thread(name: String, body: impl FnOnce() + Send + 'static) {
    thread::Builder::new().name(name).spawn(body).unwrap().join().unwrap();
}

#[test]
fn a_chatty_thread_cannot_evict_a_quiet_one() {
    let writer = program(|| {
        ringtape::Config::new().ring_size(32 << 10).init().unwrap();
        info!("quiet");
        on_thread("chatty".into(), || (0..50_000).for_each(|i| info!("{i}")));
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let (messages, info) = (folder.messages(), &folder.json(&["info"])[0]);
    assert_eq!((&*messages[0], &**messages.last().unwrap()), ("quiet", "49999"));
    assert_eq!(info["lost"].to_string(), messages[1]);
    assert_eq!(info["events"], messages.len());
}

#[test]
fn rings_are_reused_and_events_keep_their_own_threads_names() {
    if skips("TEST_SANITIZER", "long thread names are cut") {
        return;
    }
    let writer = program(|| {
        ringtape::init().unwrap();
        (0..40).for_each(|number| {
            on_thread(format!("a worker with a long name {number}"), move || info!("{number}"))
        });
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let names: Vec<_> =
        (0..40).map(|number| format!("a worker with a long name {number}")).collect();
    assert_eq!(column(&folder.json(&["cat"]), "thread"), names);
    assert!(folder.files("rtape")[0].metadata().unwrap().len() < 7 << 20);
}

#[test]
fn a_thread_can_change_its_ring_without_losing_anything() {
    let writer = program(|| {
        assert_eq!(ringtape::buffer_size(), 0);
        ringtape::Config::new().ring_size(64 << 10).init().unwrap();
        let _context = ringtape::context!("open");
        assert_eq!(ringtape::buffer_size(), 64 << 10);
        ringtape::warm_thread_with(2 << 20);
        ringtape::warm_thread();
        assert_eq!(ringtape::buffer_size(), 2 << 20);
        (0..50_000).for_each(|i| info!("{i}"));
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    assert_eq!((folder.messages().len(), &folder.json(&["info"])[0]["lost"]), (50_001, &0.into()));
}

#[test]
fn flush_shutdown_and_init_work_in_any_order_while_threads_record() {
    let writer = program(|| {
        for _ in 0..2 {
            thread::spawn(|| {
                for i in 0u64.. {
                    let _span = ringtape::span!("step", "{i}");
                    ringtape::count!("steps");
                    ringtape::gauge!("step", i);
                    thread::yield_now();
                }
            });
        }
        let (mut random, mut runs) = (fastrand::Rng::with_seed(3), 0);
        while runs < 20 {
            match random.u8(..4) {
                0 => ringtape::flush().and(ringtape::sync()).unwrap(),
                1 => ringtape::shutdown(),
                _ => match ringtape::Config::new().ring_size(32 << 10).keep(99).init() {
                    Ok(()) => {
                        runs += 1;
                        info!("run {runs}");
                    }
                    Err(error) => assert_eq!(error.kind(), ringtape::ErrorKind::AlreadyInitialized),
                },
            }
            thread::yield_now();
        }
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let runs =
        folder.ringtape(&["cat", ".", "--format", "message", "--grep", "^run"]).succeeded().stdout;
    assert_eq!(runs, (1..=20).map(|run| format!("run {run}\n")).collect::<String>());
}

#[test]
fn an_open_span_keeps_its_values_when_its_ring_goes_to_another_thread() {
    let writer = program(|| {
        ringtape::Config::new().ring_size(32 << 10).init().unwrap();
        let _span = ringtape::span!("outer", "user {}", "amelie");
        let flood = || (0..2000).for_each(|_| info!("{}", "another thread's values"));
        let others = thread::spawn(move || (0..60).for_each(|_| on_thread("other".into(), flood)));
        while !others.is_finished() {
            [4 << 20, 32 << 10].into_iter().for_each(ringtape::warm_thread_with);
        }
        info!("last");
        die();
    });
    let folder = Folder::new();
    folder.run(&writer, &[]);
    assert_eq!(folder.json(&["info"])[0]["threads"][0]["open"][0]["message"], "user amelie");
}

#[test]
fn a_program_reads_many_totals_back_while_threads_add_more() {
    use ringtape::totals::{Counter, Histogram, Unit};
    let reader = program(|| {
        ringtape::init().unwrap();
        let add_and_read = || {
            for number in 0..500u64 {
                let labels = [("n", &*number.to_string())];
                let counter = Counter::with_labels("hits", &labels, Unit::Plain);
                let histogram = Histogram::with_labels("sizes", &labels, Unit::Plain);
                let before = (counter.total(), histogram.read().count());
                counter.add(number);
                histogram.record(number);
                ringtape::histogram!("all", 1u64 << (number / 10));
                assert!(
                    counter.total() >= before.0 + number && histogram.read().count() > before.1
                );
            }
        };
        std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(add_and_read))));
        assert_eq!(Counter::with_labels("hits", &[("n", "499")], Unit::Plain).total(), 3 * 499);
        assert_eq!(Histogram::new("all").read().count(), 1500);
    });
    Folder::new().run(&reader, &[]).succeeded();
}

/// The memory that the one ring file takes.
fn memory_of(folder: &Folder) -> u64 {
    std::os::unix::fs::MetadataExt::blocks(&folder.files("rtape")[0].metadata().unwrap()) * 512
}

/// The bytes of the full rings that the first threads get.
fn first_rings() -> u64 {
    u64::from(2 * ringtape_store::sys::core_count()).max(8) * (1408 << 10)
}

#[test]
fn a_thread_for_each_request_loses_none_of_2000() {
    let server = program(|| {
        ringtape::init().unwrap();
        for id in 0..2000u64 {
            on_thread("request".into(), move || {
                let _span = ringtape::span!("request", "{id}");
                // One in a hundred fills several rings.
                (0..if id % 100 == 99 { 9000 } else { 10 }).for_each(|step| info!("step {step}"));
            });
        }
        die();
    });
    let folder = Folder::new();
    folder.run(&server, &[]);
    let info = &folder.json(&["info"])[0];
    assert_eq!((&info["events"], &info["lost"]), (&(1980 * 12 + 20 * 9002).into(), &0.into()));
}

#[test]
fn endless_short_threads_keep_the_latest_in_bounded_memory() {
    let server = program(|| {
        ringtape::Config::new().max_file_size(16 << 20).init().unwrap();
        (0..3000u64).for_each(|id| on_thread("request".into(), move || info!("{id}")));
    });
    let folder = Folder::new();
    folder.run(&server, &[]).succeeded();
    let (messages, info) = (folder.messages(), &folder.json(&["info"])[0]);
    assert!(messages.ends_with(&Vec::from_iter((2700..3000).map(|id| id.to_string()))));
    assert_eq!(info["lost"], 3000 - messages.len());
    assert!(memory_of(&folder) < 12 << 20, "{}", memory_of(&folder));
}

#[test]
fn memory_follows_use_and_a_late_thread_that_is_busy_gets_a_full_ring() {
    let crowd = program(|| {
        ringtape::init().unwrap();
        let all_there = std::sync::Barrier::new(500);
        thread::scope(|scope| {
            for id in 0..500 {
                let all_there = &all_there;
                scope.spawn(move || (info!("hello {id}"), all_there.wait()));
            }
        });
        on_thread("late".into(), || {
            assert_eq!(ringtape::buffer_size(), 1408 << 10);
            let _span = ringtape::span!("serve", "port {}", 80);
            (0..500_000u64).for_each(|i| info!("{i} {i} {i}"));
            die();
        });
    });
    let folder = Folder::new();
    folder.run(&crowd, &[]);
    assert!(memory_of(&folder) < first_rings() + (24 << 20), "{}", memory_of(&folder));
    let late = folder.ringtape(&["cat", "--thread", "late", "--format", "message"]).succeeded();
    let last = Vec::from_iter((462_000..500_000).map(|i| format!("{i} {i} {i}\n")));
    assert!(late.stdout.starts_with("port 80\n0 0 0\n") && late.stdout.ends_with(&last.concat()));
}

#[test]
fn short_threads_do_not_evict_what_a_live_thread_wrote_to_its_smaller_rings() {
    let server = program(|| {
        ringtape::Config::new().max_file_size(24 << 20).init().unwrap();
        let churn = |count| (0..count).for_each(|_| on_thread("short".into(), || info!("hello")));
        churn(300);
        on_thread("quiet".into(), move || {
            (0..3000u64).for_each(|i| info!("{i}"));
            churn(1500);
            die();
        });
    });
    let folder = Folder::new();
    folder.run(&server, &[]);
    assert_eq!(folder.json(&["cat", "--thread", "quiet", "--level", "info"]).len(), 3000);
}
