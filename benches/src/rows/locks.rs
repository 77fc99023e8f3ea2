//! Whether making rings holds up other threads.

use crate::{
    bare_ring::BareRing,
    job,
    measure::{Figures, figures, spin, time, time_short},
    plan::Plan,
    system,
    workload::{self, FIRST},
};
use ringtape::totals::Histogram;
use std::{
    os::unix::fs::MetadataExt,
    sync::Barrier,
    thread,
    time::{Duration, Instant},
};

const TIMEOUT_SECONDS: u32 = 20;
const LARGE_RING: usize = 256 << 20;
/// A histogram has 64 buckets for each power of two from 64 on.
const BUCKETS: usize = 58 * 64;

pub fn plan(plan: &mut Plan) {
    for (threads, count) in [(200, 8), (1000, 4)] {
        let run = move || job::run(&format!("start-at-once {threads}"));
        plan.add(count, run, move |runs| {
            let work = format!("{threads} threads that warm full rings at once");
            runs.nanos(work, "ours").against("making their bare rings").at_most(2.0);
        });
    }
    plan.add(
        12,
        || job::run("neighbour"),
        |runs| {
            let work = "a warmed thread's worst call while another makes a ring of 256 MiB";
            runs.nanos(work, "worst").against("making that ring").at_most(0.05);
        },
    );
}

fn assert_rings_were_made(bytes: usize) {
    let allocated = ringtape::path().unwrap().metadata().unwrap().blocks() * 512;
    assert!(allocated >= bytes as u64, "the ring file had no room for the rings");
}

/// Takes a number of threads. Times them from the first one's start to the end of the last one's
/// warming and first event, and as many bare rings, made one after another.
pub fn start_at_once(threads: &str) -> Figures {
    ringtape::init().unwrap();
    let (threads, size) = (threads.parse().unwrap(), ringtape::buffer_size());
    // They are kept, so that ours do not get their pages.
    let mut rings = Vec::with_capacity(threads);
    let make = |_| {
        let file = BareRing::file();
        time(|| rings.push(BareRing::make(&file, size)))
    };
    let bare = (0..threads).map(make).sum();

    system::die_after(TIMEOUT_SECONDS);
    let barrier = Barrier::new(threads);
    let first_event = || {
        barrier.wait();
        let start = Instant::now();
        ringtape::warm_thread();
        workload::standard(FIRST);
        let end = Instant::now();
        // All stay, so that none gets the ring of an ended one.
        barrier.wait();
        (start, end)
    };
    let (starts, ends): (Vec<_>, Vec<_>) = thread::scope(|scope| {
        let all = Vec::from_iter((0..threads).map(|_| scope.spawn(first_event)));
        all.into_iter().map(|thread| thread.join().unwrap()).unzip()
    });
    assert_rings_were_made(threads * size);
    let ours = ends.into_iter().max().unwrap() - starts.into_iter().min().unwrap();
    figures([("ours", ours.as_nanos() as f64), ("making their bare rings", bare)])
}

/// Times events and histogram values, one by one, for as long as a neighbour makes its ring.
pub fn beside_a_neighbour(_: &str) -> Figures {
    system::die_after(TIMEOUT_SECONDS);
    ringtape::init().unwrap();
    ringtape::warm_thread();
    let histograms = Vec::from_iter((0..16).map(|it| Histogram::new(&format!("latency {it}"))));
    histograms.iter().for_each(|histogram| histogram.record(0));
    let calls = |step: usize| {
        // Each value is the first in its bucket, and one in 64 the first in its power of two.
        let (histogram, bucket) = (&histograms[step / BUCKETS % histograms.len()], step % BUCKETS);
        let value = (64 + bucket as u64 % 64) << (bucket / 64);
        let event = time_short(|| workload::standard(FIRST + step as u64));
        event.max(time_short(|| histogram.record(value)))
    };
    calls(0);

    let (mut worst, mut step) = (0f64, 0);
    let making = thread::scope(|scope| {
        let neighbour = scope.spawn(|| time(|| ringtape::warm_thread_with(LARGE_RING)));
        while !neighbour.is_finished() {
            step += 1;
            worst = worst.max(calls(step));
            spin(Duration::from_micros(5));
        }
        neighbour.join().unwrap()
    });
    assert_rings_were_made(LARGE_RING);
    figures([("worst", worst), ("making that ring", making)])
}
