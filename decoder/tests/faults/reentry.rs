//! Recording from places where little is allowed, and from inside another event.

use crate::{info, kept_and_lost, os, support::*};
use ringtape::{count, display, histogram, info, span};
use std::{
    alloc::{GlobalAlloc, Layout, System},
    ffi::c_void,
    fmt, panic,
    sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
    thread,
};

/// Records in each way that has a path of its own.
pub fn record_everything(place: &str) {
    let _span = span!("everything");
    info!("in {place}");
    count!("calls");
    histogram!("lengths", place.len() as u64);
}

/// The events that [`record_everything`] left, and its count of calls.
fn recorded(folder: &Folder) -> (Vec<String>, u64) {
    let mut events = folder.messages();
    events.retain(|message| message.starts_with("in "));
    (events, folder.json(&["stats"])[0]["counters"][0]["total"].as_u64().unwrap())
}

#[test]
fn thread_local_destructors_record() {
    struct Noisy;
    impl Drop for Noisy {
        fn drop(&mut self) {
            record_everything("a destructor");
        }
    }
    thread_local!(static NOISY: Noisy = const { Noisy });
    let ending = program(|| {
        ringtape::init().unwrap();
        let orders: [fn(); 3] = [
            || NOISY.with(|_| ()),
            || NOISY.with(|_| ringtape::warm_thread()),
            || (ringtape::warm_thread(), NOISY.with(|_| ())).1,
        ];
        orders.into_iter().for_each(|order| thread::spawn(order).join().unwrap());
    });
    let folder = Folder::new();
    folder.run(&ending, &[]).succeeded();
    assert_eq!(recorded(&folder), (vec!["in a destructor".to_owned(); 3], 3));
}

#[test]
fn a_c_destructor_records_in_any_round_even_as_the_threads_first_event() {
    static KEY: AtomicU32 = AtomicU32::new(0);
    fn in_round(round: usize) {
        // SAFETY: the value is never followed.
        unsafe { libc::pthread_setspecific(KEY.load(Relaxed), round as *const c_void) };
    }
    extern "C" fn destructor(round: *mut c_void) {
        match round.addr() {
            1 => record_everything("a late destructor"),
            later => in_round(later - 1),
        }
    }
    let ending = program(|| {
        ringtape::init().unwrap();
        // SAFETY: it writes one key.
        unsafe { libc::pthread_key_create(KEY.as_ptr(), Some(destructor)) };
        // ThreadSanitizer lets go of a thread in the fourth and last round.
        for (round, is_warm) in (1..=3).flat_map(|round| [(round, false), (round, true)]) {
            let body = move || {
                is_warm.then(ringtape::warm_thread);
                in_round(round);
            };
            let named = thread::Builder::new().name("a name that Linux cuts short".into());
            named.spawn(body).unwrap().join().unwrap();
        }
    });
    let folder = Folder::new();
    folder.run(&ending, &[]).succeeded();
    assert_eq!(recorded(&folder), (vec!["in a late destructor".to_owned(); 6], 6));
}

#[test]
fn exit_handlers_record_whether_they_came_before_init_or_after() {
    extern "C" fn handler() {
        record_everything("an exit handler");
    }
    let exiting = program(|| {
        // SAFETY: the handler is a plain function.
        let register = || unsafe { libc::atexit(handler) };
        register();
        ringtape::init().unwrap();
        register();
    });
    let folder = Folder::new();
    folder.run(&exiting, &[]).succeeded();
    assert_eq!(recorded(&folder), (vec!["in an exit handler".to_owned(); 2], 2));
    assert_eq!(info(&folder, folder.path())["ended"], "exit");
}

#[test]
fn threads_that_record_through_the_exit_leave_a_whole_file() {
    let exiting = program(|| {
        os::watchdog();
        ringtape::init().unwrap();
        thread::spawn(|| {
            loop {
                record_everything("a busy thread")
            }
        });
        thread::spawn(|| {
            loop {
                os::on_foreign_thread(|| record_everything("a new thread"))
            }
        });
        thread::sleep(std::time::Duration::from_millis(20));
        record_everything("the exiting thread");
    });
    let folder = Folder::new();
    for _ in 0..5 {
        folder.run(&exiting, &[("RINGTAPE_RING_SIZE", "32K")]).succeeded();
        assert!(folder.messages().contains(&"in the exiting thread".to_owned()));
    }
}

/// The allocator of this whole binary. It records only once a program asks it to.
struct Recording;

#[global_allocator]
static ALLOCATOR: Recording = Recording;
static IS_NOISY: AtomicBool = AtomicBool::new(false);
static ALLOCATOR_EVENTS: AtomicU64 = AtomicU64::new(0);

fn note(what: &str, layout: Layout) {
    if IS_NOISY.load(Relaxed) {
        ALLOCATOR_EVENTS.fetch_add(1, Relaxed);
        info!("{what} {}", layout.size());
        histogram!("sizes", layout.size() as u64);
    }
}

// SAFETY: it passes each call on.
unsafe impl GlobalAlloc for Recording {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        note("alloc", layout);
        // SAFETY: as the caller promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        note("free", layout);
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// Allocates while it is being recorded.
struct Allocating;

impl fmt::Display for Allocating {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&"ab".repeat(617)[..2])
    }
}

#[test]
fn a_global_allocator_records() {
    let allocating = program(|| {
        ringtape::init().unwrap();
        IS_NOISY.store(true, Relaxed);
        thread::spawn(|| info!("made {}", display(&Allocating))).join().unwrap();
        os::on_foreign_thread(|| drop(std::hint::black_box(vec![0u8; 4321])));
        ringtape::set_filter("info").unwrap();
        IS_NOISY.store(false, Relaxed);
        say(ALLOCATOR_EVENTS.load(Relaxed) + 1);
    });
    let folder = Folder::new();
    let ended = folder.run(&allocating, &[]).succeeded();
    assert_eq!(kept_and_lost(&folder, folder.path()), (ended.said()[0].parse().unwrap(), 0));
    for expected in ["alloc 1234", "made ab", "free 4321"] {
        assert!(folder.messages().contains(&expected.to_owned()), "{expected}");
    }
}

#[test]
fn a_global_allocator_records_through_init_fork_echo_a_handler_a_panic_and_shutdown() {
    let allocating = program(|| {
        os::watchdog();
        IS_NOISY.store(true, Relaxed);
        ringtape::init().unwrap();
        os::reap(os::fork(|| info!("made {}", display(&Allocating))));
        panic::catch_unwind(|| panic!("of {Allocating}")).unwrap_err();
        ringtape::shutdown();
        ringtape::init().unwrap();
        ringtape::push_handler(|event| {
            assert!(!event.message().is_empty());
            ringtape::Flow::Continue
        });
        info!("again {}", display(&Allocating));
    });
    for echo in ["off", "info"] {
        let folder = Folder::new();
        folder.run(&allocating, &[("RINGTAPE_ECHO", echo)]).succeeded();
        let all = crate::messages(&folder, folder.path()).join("\n");
        assert!(["made ab", "of ab", "again ab"].iter().all(|text| all.contains(text)), "{all}");
    }
}

#[test]
fn a_display_may_record_fail_or_panic() {
    let formatting = program(|| {
        ringtape::init().unwrap();
        fn nested(depth: u32) {
            let inner = fmt::from_fn(|f| {
                (depth > 0).then(|| nested(depth - 1));
                write!(f, "{depth}")
            });
            info!("depth {}", display(&inner));
        }
        nested(2);
        let failing = fmt::from_fn(|f| f.write_str("half").and(Err(fmt::Error)));
        info!("{} then {}", display(&failing), 7);
        let panicking = fmt::from_fn(|f| f.write_str("half").map(|()| panic!("in fmt")));
        panic::catch_unwind(|| info!("never {}", display(&panicking))).unwrap_err();
        panic::catch_unwind(|| drop(span!("never", "{}", display(&panicking)))).unwrap_err();
        info!("after");
    });
    let folder = Folder::new();
    folder.run(&formatting, &[]).succeeded();
    let events = folder.json(&["cat"]).into_iter().filter(|it| it["kind"] != "lost");
    let (panics, others): (Vec<_>, Vec<_>) = events
        .map(|it| it["message"].as_str().unwrap().to_owned())
        .partition(|message| message.contains("in fmt"));
    assert_eq!(others, ["depth 0", "depth 1", "depth 2", "half…[cut] then 7", "after"]);
    assert_eq!(panics.len(), 2);
}

#[test]
fn a_display_may_end_the_recording_that_it_is_formatted_for() {
    let formatting = program(|| {
        ringtape::init().unwrap();
        info!("first run");
        let restart = fmt::from_fn(|f| {
            ringtape::shutdown();
            ringtape::init().unwrap();
            f.write_str("restarted")
        });
        info!("{}", display(&restart));
        info!("second run");
    });
    let folder = Folder::new();
    folder.run(&formatting, &[]).succeeded();
    let mut runs = crate::messages_by_run(&folder);
    runs.iter_mut().for_each(|run| run.retain(|message| message != "restarted"));
    assert_eq!(runs, [["first run"], ["second run"]]);
}
