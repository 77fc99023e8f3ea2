//! A little of all that a trace can hold, for tests and for the fuzzer to start from.

use ringtape::{
    Causes, Config, InSpan, async_span, count, error, gauge, info, row, span,
    sync::{Mutex, RwLock},
    warn,
};
use std::{
    collections::{BTreeMap, BTreeSet},
    future::poll_fn,
    io, mem,
    net::Ipv4Addr,
    pin::pin,
    task::{Context, Poll, Waker},
    thread,
    time::Duration,
};

#[derive(ringtape::Record)]
enum Shape {
    Dot,
    Line { points: Vec<(i32, f32)> },
    Pair(Box<Shape>, Option<char>),
}

/// The settings that add kinds of record.
pub fn config() -> Config {
    Config::new().ring_size(32 << 10).causes(Causes::On).tag("version", "1.2")
}

/// The span `1-0` is a request with children.
pub fn record() {
    requests();
    let work = || {
        for id in 0..3u64 {
            let _outer = span!("work", labels: (venue = id % 2), "job {id}");
            let _inner = ringtape::context!("inside");
            let line = Shape::Line { points: vec![(-1, 0.5)] };
            info!(
                "{:#?} {:>id$.2}",
                [Shape::Dot, Shape::Pair(Box::new(line), Some('x'))],
                1.5,
                id = id as usize
            );
            warn!(every: 2, "late {id}");
            row!("rows", id = id);
            count!("jobs", labels: (venue = "A"));
            gauge!("load", 0.5);
            ringtape::set_thread_name(["feed", "book"][id as usize % 2]);
        }
        values();
    };
    thread::spawn(work).join().unwrap();
    // `why` needs some spans to compare.
    (3..40u64).for_each(|id| drop(span!("work", "job {id}")));
    locks();
    mem::forget(span!("work", "never ends"));
}

fn values() {
    let (map, set) = (BTreeMap::from([(1u8, "a")]), BTreeSet::from([-1i16]));
    let (peer, took) = (Ipv4Addr::LOCALHOST, Duration::from_millis(2));
    info!(?map, ?set, range = ?(1..=2u32), c = ?c"c", %peer, ?took, none = None::<u8>, "{}", -7i128);
    error!(path = "/api", price = 1.5, ok = true, "{}", io::Error::from_raw_os_error(2));
}

/// One that succeeds, one that is cancelled, one that fails, and one that never ends.
fn requests() {
    let mut context = Context::from_waker(Waker::noop());
    for (id, polls) in [(0u64, 2), (1, 1)] {
        let request = async {
            let mut is_ready = false;
            let once = poll_fn(|_| match mem::replace(&mut is_ready, true) {
                true => Poll::Ready(()),
                false => Poll::Pending,
            });
            once.in_span(async_span!("query")).await;
            let _span = span!("parse");
            thread::sleep(Duration::from_micros(200));
            warn!("answered {id}");
        };
        let mut request = pin!(request.in_span(async_span!("request", "{id} {}", "text")));
        (0..polls).for_each(|_| _ = request.as_mut().poll(&mut context));
    }
    async_span!("request", "{id}", id = 2).fail();
    mem::forget(async_span!("request", "{id}", id = 3));
}

/// A wait that ends, and one that does not, by a thread that holds a read lock.
fn locks() {
    static BOOK: Mutex<()> = Mutex::new(()).named("book");
    static ROUTES: RwLock<()> = RwLock::new(());
    let book = BOOK.lock();
    let waiter = thread::spawn(|| drop((span!("work", "job {id}", id = 40), BOOK.lock())));
    thread::sleep(Duration::from_millis(20));
    drop(book);
    waiter.join().unwrap();
    mem::forget(BOOK.lock());
    thread::spawn(|| drop((ROUTES.read(), BOOK.lock())));
    thread::sleep(Duration::from_millis(20));
}
