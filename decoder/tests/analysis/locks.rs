//! `ringtape::sync`: waits, their holders, and deadlocks.

use crate::{SMALL_RING, has, named, object, support::*, text};
use ringtape::{
    info, span,
    sync::{Arc, Barrier, Condvar, LazyLock, Mutex, RwLock, RwLockWriteGuard, TryLockError},
};
use serde_json::{Value, json};
use std::{
    thread::{self, sleep},
    time::{Duration, Instant},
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
        let held_at = format!(
            "decoder/tests/analysis/locks.rs:{}",
            folder.run(&engine, &[ring, NO_STORIES]).said()[0]
        );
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
        assert_eq!(printed.matches("held by").count(), 1, "{printed}");
        assert_eq!(named(&object(&folder, &["stats"])["histograms"], "lock book")["count"], 1);
        assert_eq!(object(&folder, &["info"])["lock_waits"], json!([]));
    }
}

#[test]
fn a_span_has_one_verdict_in_every_command() {
    let engine = program(|| {
        ringtape::init().unwrap();
        let (ask, asked) = std::sync::mpsc::channel();
        spawn("flusher", move || {
            for hold in asked {
                let _book = BOOK.lock();
                TURN.wait();
                sleep(hold);
            }
        });
        // Returns how long it waited for the lock.
        let contend = |hold: Duration| {
            ask.send(hold).unwrap();
            TURN.wait();
            let start = Instant::now();
            drop(BOOK.lock());
            start.elapsed()
        };
        // A busy machine adds time between the waits, which longer ones then make up for.
        let mostly_wait = |times: u32| {
            let start = Instant::now();
            let mut waited: Duration = (0..times).map(|_| contend(Duration::from_millis(5))).sum();
            while waited < start.elapsed() * 4 / 5 {
                waited += contend((start.elapsed() - waited) * 4);
            }
        };
        let once = span!("once");
        mostly_wait(5);
        drop(once);
        // More waits than the thread remembers one by one.
        let often = span!("often");
        mostly_wait(60);
        drop(often);
        let (_asleep, start) = (span!("asleep"), Instant::now());
        contend(Duration::from_millis(20));
        sleep(start.elapsed() * 4 + Duration::from_millis(200));
    });
    if skips("TEST_EMULATOR", "translating the first wait's code takes longer than the wait") {
        return;
    }
    let folder = Folder::new();
    folder.run(&engine, &[("RINGTAPE_CAUSES", "on")]).succeeded();
    let all = folder.json(&["cat"]);
    for (name, verdict) in [("once", "lock"), ("often", "lock"), ("asleep", "blocked")] {
        let in_cat = all.iter().find(|it| it["name"] == name).unwrap();
        let in_slowest = object(&folder, &["slowest", name, "-n", "1"]);
        assert_eq!([&in_cat["cause"], &in_slowest["cause"]], [verdict; 2], "{in_cat}");
        let chosen = folder.json(&["cat", "--where", &format!("cause={verdict}")]);
        assert!(chosen.iter().any(|it| it["name"] == name));
    }
}

#[test]
fn under_contention_the_records_follow_the_waits() {
    let crowd = program(|| {
        ringtape::Config::new().ring_size(16 << 20).init().unwrap();
        let hammer = || (0..300_000).for_each(|_| *BOOK.lock().unwrap() += 1);
        let book = BOOK.lock();
        let all = Vec::from_iter((0..4).map(|_| spawn("hammer", hammer)));
        until_waits(4);
        drop(book);
        all.into_iter().for_each(|thread| thread.join().unwrap());
    });
    let folder = Folder::new();
    folder.run(&crowd, &[]).succeeded();
    let waits = named(&object(&folder, &["stats"])["histograms"], "lock book")["count"].as_u64();
    let info = object(&folder, &["info"]);
    let records = info["events"].as_u64().unwrap() + info["lost"].as_u64().unwrap();
    assert!(records <= 2 * waits.unwrap(), "{records} records of {waits:?} waits");
}

#[test]
fn a_hang_names_the_thread_that_has_the_lock_now() {
    let stuck = program(|| {
        ringtape::init().unwrap();
        let book = BOOK.lock();
        for name in ["a", "b"] {
            spawn(name, move || {
                let (_book, line) = (BOOK.lock(), line!());
                say(format_args!("{name} decoder/tests/analysis/locks.rs:{line}"));
                (0..5000).for_each(|count| info!("chatter {count}"));
                die();
            });
        }
        until_waits(2);
        drop(book);
        sleep(Duration::from_secs(100));
    });
    let folder = Folder::new();
    let run = folder.run(&stuck, &[SMALL_RING]);
    folder.ringtape(&["snapshot", "-o", "copy.rtar"]).succeeded();
    for file in [folder.files("rtape")[0].to_str().unwrap(), "copy.rtar"] {
        let info = object(&folder, &["info", file]);
        let [holder, at] = ["holder", "held_at"].map(|it| &info["lock_waits"][0]["lock"][it]);
        assert_eq!([holder, at].map(|it| it.as_str().unwrap()).join(" "), run.said()[0]);
        assert_eq!(info["open_async"], json!([]));
    }
}

#[test]
fn a_deadlock_through_a_condvar_is_named() {
    static CHANGED: Condvar = Condvar::new();
    let stuck = program(|| {
        ringtape::init().unwrap();
        spawn("sleeper", || {
            let (_routes, book) = (ROUTES.write(), BOOK.lock().unwrap());
            TURN.wait();
            drop(CHANGED.wait_while(book, |book| *book == 0));
        });
        spawn("waker", || {
            TURN.wait();
            let mut book = BOOK.lock().unwrap();
            *book = 1;
            CHANGED.notify_one();
            drop(ROUTES.write());
        });
        say("started");
        pause();
    });
    let folder = Folder::new();
    let mut running = folder.start(&stuck, &[]);
    running.hear();
    eventually(|| object(&folder, &["info"])["deadlocks"] != json!([]));
    running.kill();
    assert_eq!(circle(&object(&folder, &["info"])), [["sleeper", "waker"], ["waker", "sleeper"]]);
}

#[test]
fn unrelated_locks_have_different_names() {
    #[derive(Default)]
    struct Account {
        credit: Mutex<u64>,
        debit: Mutex<u64>,
    }

    /// Takes a lock, and has another thread wait for it.
    macro_rules! contend {
        ($waits:expr, $lock:expr) => {
            thread::scope(|scope| {
                let _held = $lock.lock();
                scope.spawn(|| drop($lock.lock()));
                until_waits($waits);
            })
        };
    }

    let program = program(|| {
        ringtape::init().unwrap();
        static LAZY: LazyLock<Mutex<Vec<String>>> = LazyLock::new(Mutex::default);
        let (account, shared) = (Account::default(), Arc::<Mutex<u64>>::default());
        let (mapped, pointed) = ([7u64].map(Mutex::new), (Mutex::new as fn(u8) -> Mutex<u8>)(7));
        let pair = (Mutex::new(1u8), Mutex::new(2u8), say(line!()));
        contend!(1, pair.0);
        contend!(2, pair.1);
        contend!(3, account.credit);
        contend!(4, account.debit);
        contend!(5, shared);
        contend!(6, mapped[0]);
        contend!(7, pointed);
        contend!(8, LAZY);
        for (index, lock) in (0..).zip(&<[Mutex<i8>; 10]>::default()) {
            contend!(9 + index, lock);
        }
    });
    let folder = Folder::new();
    let first: u32 = folder.run(&program, &[]).succeeded().said()[0].parse().unwrap();
    let names = folder.json(&["cat"]).into_iter().map(|it| it["name"].as_str().unwrap().to_owned());
    let name = |guarded, offset| format!("lock {guarded} at {}:{}", file!(), first + offset);
    let mut expected = vec![name("u8", 0), name("u8", 0) + " (2)"];
    expected.extend((3..7).map(|offset| name("u64", offset)));
    expected.extend([name("u8", 7), name("Vec<String>", 8)]);
    let twins =
        ["", " (2)", " (3)", " (4)", " (5)", " (6)", " (7)", " (8)", " (others)", " (others)"];
    expected.extend(twins.map(|suffix| name("i8", 10) + suffix));
    assert_eq!(Vec::from_iter(names), expected);
}

#[test]
fn why_finds_a_lock_behind_the_tail_with_causes_on_or_off() {
    let engine = undisturbed_program(|| {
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
    has(&printed, "for lock u64 at decoder/tests/analysis/locks.rs:");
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
        let (done, waited) = changed.wait_timeout_while(done, Duration::ZERO, |_| true).unwrap();
        assert!(waited.timed_out());
        assert!(!changed.wait_timeout_while(done, Duration::MAX, |_| false).unwrap().1.timed_out());
    });
}
