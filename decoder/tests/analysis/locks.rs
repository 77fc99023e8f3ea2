//! `ringtape::sync`: waits, their holders, and deadlocks.

use crate::{SMALL_RING, has, named, object, support::*, text};
use ringtape::{
    info, span,
    sync::{Arc, Barrier, Condvar, Mutex, RwLock, RwLockWriteGuard, TryLockError},
};
use serde_json::{Value, json};
use std::{
    thread::{self, sleep},
    time::Duration,
};

fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> thread::JoinHandle<()> {
    thread::Builder::new().name(name.into()).spawn(body).unwrap()
}

fn until_waits(count: u64) {
    let trace = ringtape::path().unwrap();
    eventually(|| {
        let trace = ringtape_decoder::Trace::open(&trace).unwrap();
        let all = trace.records();
        let waits = all.filter(|it| it.site().is_some_and(|site| site.name.starts_with("lock ")));
        waits.count() as u64 >= count
    });
}

static BOOK: Mutex<u64> = Mutex::new(0).named("book");
static TURN: Barrier = Barrier::new(2);

#[test]
fn a_slow_span_names_the_lock_its_holder_and_what_that_was_doing() {
    let engine = program(|| {
        ringtape::init().unwrap();
        let flusher = spawn("flusher", || {
            let (_span, _book) = (span!("flush", "{}", 9), (BOOK.lock(), say(line!())));
            TURN.wait();
            sleep(Duration::from_millis(300));
        });
        TURN.wait();
        for id in 0..3000 {
            let _span = span!("order", "{id}");
            *BOOK.lock().unwrap() += 1;
        }
        flusher.join().unwrap();
        die();
    });
    for (ring, is_wrapped) in [(("RINGTAPE_RING_SIZE", "1M"), false), (SMALL_RING, true)] {
        let folder = Folder::new();
        let held_at =
            format!("decoder/tests/analysis/locks.rs:{}", folder.run(&engine, &[ring]).said()[0]);
        let slowest = object(&folder, &["slowest", "order", "-n", "1"]);
        assert_eq!(
            (&slowest["cause"], slowest["history"] != "whole"),
            (&json!("lock"), is_wrapped)
        );
        let lock = ["name", "holder", "held_at"].map(|key| slowest["lock"][key].as_str().unwrap());
        assert_eq!(lock, ["book", "flusher", &held_at]);
        let printed = text(&folder, &["slowest", "order", "-n", "1"]);
        has(
            &printed,
            &format!("for lock book, held by flusher at {held_at} flusher was in flush: 9"),
        );
        assert_eq!(named(&object(&folder, &["stats"])["histograms"], "lock book")["count"], 1);
        assert_eq!(object(&folder, &["info"])["lock_waits"], json!([]));
    }
}

#[test]
fn why_finds_a_lock_behind_the_tail_with_causes_on_or_off() {
    let engine = program(|| {
        ringtape::init().unwrap();
        spawn("flusher", || {
            loop {
                TURN.wait();
                let _book = BOOK.lock();
                TURN.wait();
                sleep(Duration::from_millis(20));
            }
        });
        let mut random = fastrand::Rng::with_seed(1);
        for id in 0..3000 {
            (0..2 * u8::from(random.u8(..100) == 0)).for_each(|_| _ = TURN.wait());
            let _span = span!("order", "{id}");
            *BOOK.lock().unwrap() += 1;
        }
    });
    for causes in ["off", "usage"] {
        let folder = Folder::new();
        folder.run(&engine, &[("RINGTAPE_CAUSES", causes)]).succeeded();
        let why = object(&folder, &["why", "order"]);
        assert_eq!(
            (&why["causes"][0]["cause"], &why["children"][0]["path"]),
            (&json!("lock"), &json!(["lock book"]))
        );
        assert!((0.5..=1.0).contains(&why["causes"][0]["share"].as_f64().unwrap()), "{why}");
    }
}

fn circle(info: &Value) -> Vec<[&str; 2]> {
    let [circle] = &info["deadlocks"].as_array().unwrap()[..] else { panic!("{info}") };
    let waiters = circle.as_array().unwrap().iter();
    let mut all = Vec::from_iter(
        waiters.map(|it| [&it["thread"], &it["lock"]["holder"]].map(|it| it.as_str().unwrap())),
    );
    all.sort();
    all
}

static ROUTES: RwLock<u64> = RwLock::new(0);

#[test]
fn a_deadlock_is_named_though_the_lock_has_changed_hands() {
    let stuck = program(|| {
        ringtape::init().unwrap();
        let book = BOOK.lock();
        // Whichever gets the book then needs the routes, which the other is reading.
        for name in ["a", "b"] {
            spawn(name, || {
                let routes = ROUTES.read();
                let _book = BOOK.lock();
                (0..5000).for_each(|count| info!("chatter {count}"));
                drop(routes);
                drop(ROUTES.write());
            });
        }
        until_waits(2);
        say("waiting");
        pause();
        drop(book);
        pause();
    });
    let folder = Folder::new();
    let mut running = folder.start(&stuck, &[SMALL_RING]);
    running.hear();
    let info = object(&folder, &["info"]);
    assert_eq!((info["lock_waits"].as_array().unwrap().len(), &info["deadlocks"]), (2, &json!([])));
    running.go_on();
    eventually(|| object(&folder, &["info"])["deadlocks"] != json!([]));
    running.kill();
    assert_eq!(circle(&object(&folder, &["info"])), [["a", "b"], ["b", "a"]]);
    let printed = text(&folder, &["info"]);
    has(&printed, "waiting for locks DEADLOCK: ");
    has(&printed, "for lock decoder/tests/analysis/locks.rs:");
    folder.ringtape(&["snapshot", "-o", "copy.rtar"]).succeeded();
    assert_eq!(circle(&object(&folder, &["info", "copy.rtar"])), [["a", "b"], ["b", "a"]]);
}

#[test]
fn a_thread_that_waits_for_itself_is_one_and_a_reader_that_has_left_makes_none() {
    let stuck = program(|| {
        ringtape::init().unwrap();
        spawn("selfish", || {
            let own = Mutex::new(());
            drop((own.lock(), own.lock()));
        });
        let first = ROUTES.read();
        spawn("slow reader", || {
            let _routes = ROUTES.read();
            TURN.wait();
            sleep(Duration::from_secs(100));
        });
        TURN.wait();
        spawn("writer", || drop((BOOK.lock(), ROUTES.write())));
        until_waits(2);
        drop(first);
        spawn("witness", || {
            until_waits(3);
            die()
        });
        drop(BOOK.lock());
    });
    let folder = Folder::new();
    folder.run(&stuck, &[]);
    let info = object(&folder, &["info"]);
    assert_eq!(
        (circle(&info), info["lock_waits"].as_array().unwrap().len()),
        (vec![["selfish", "selfish"]], 3)
    );
}

#[test]
fn they_behave_as_those_of_std() {
    let shared: Arc<Mutex<[u8]>> = Arc::new(Mutex::new([1, 2]));
    let other = shared.clone();
    let poison = move || {
        let _guard = other.lock();
        std::panic::resume_unwind(Box::new(()))
    };
    let guard = shared.try_lock().unwrap();
    assert!(matches!(shared.try_lock(), Err(TryLockError::WouldBlock)));
    assert_eq!(format!("{guard:?}"), "[1, 2]");
    drop(guard);
    assert!(thread::spawn(poison).join().is_err());
    assert!(shared.is_poisoned() && matches!(shared.try_lock(), Err(TryLockError::Poisoned(_))));
    assert_eq!(shared.lock().unwrap_err().into_inner()[1], 2);
    shared.clear_poison();
    assert_eq!(format!("{shared:?}"), format!("{:?}", std::sync::Mutex::new([1, 2])));

    let mut routes = RwLock::from(1);
    *routes.get_mut().unwrap() += 1;
    let reading = RwLockWriteGuard::downgrade(routes.write().unwrap());
    let many = Vec::from_iter((0..40).map(|_| routes.try_read().unwrap()));
    assert!(routes.try_write().is_err() && reading.to_string() == "2");
    drop((reading, many));
    assert_eq!(routes.into_inner().unwrap(), 2);

    let (count, changed) = (Mutex::<u64>::default(), Condvar::new());
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..1000).for_each(|_| *count.lock().unwrap() += 1);
                changed.notify_all();
            });
        }
        let done = changed.wait_while(count.lock().unwrap(), |count| *count < 4000).unwrap();
        assert!(changed.wait_timeout_while(done, Duration::ZERO, |_| true).unwrap().1.timed_out());
    });
}
