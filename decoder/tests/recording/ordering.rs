//! Readings of the clock that wait for earlier work. Only an optimised build has so few instructions
//! around a load that the processor could pass it, so CI runs these in release too.

use crate::{column, support::*};
use ringtape::totals::Histogram;
use std::{
    hint::{black_box, spin_loop},
    sync::atomic::{AtomicU64, Ordering::*},
    thread,
    time::Instant,
};

const ROUNDS: usize = 3000;

/// Loads that each miss the caches, and need the result of the one before.
struct Misses {
    memory: Vec<usize>,
    at: usize,
    random: fastrand::Rng,
}

impl Misses {
    fn new() -> Self {
        Self { memory: vec![1; 64 << 20], at: 0, random: fastrand::Rng::with_seed(1) }
    }

    /// Chooses the next place, outside what is timed.
    fn prepare(&mut self) -> &usize {
        self.at = self.random.usize(..self.memory.len() - 1) + self.at % 2;
        black_box(&self.memory[self.at])
    }
}

#[test]
fn a_cache_miss_is_billed_to_the_scope_that_has_it() {
    let writer = undisturbed_program(|| {
        ringtape::init().unwrap();
        let (mut misses, mut truth) = (Misses::new(), [vec![], vec![]]);
        macro_rules! load_within {
            ($guard:expr) => {{
                let place = misses.prepare();
                let guard = $guard;
                black_box(*black_box(place));
                guard
            }};
        }
        for _ in 0..ROUNDS {
            truth[0].push(load_within!(Instant::now()).elapsed().as_nanos());
            truth[1].push(Instant::now().elapsed().as_nanos());
            drop(load_within!(ringtape::timer!("timer")));
            drop(ringtape::timer!("after the timer"));
            drop(load_within!(ringtape::span!("span")));
            drop(ringtape::span!("after the span"));
        }
        let [with, without] = truth.map(|mut all| *all.select_nth_unstable(ROUNDS / 2).1 as f64);
        let median = |name: &str| Histogram::new(name).read().percentile(50.0).unwrap() as f64;
        for name in ["timer", "span"] {
            let billed = median(name) - median(&format!("after the {name}"));
            assert!(billed > (with - without) / 2.0, "{name}: {billed} of {}", with - without);
        }
    });
    let hosts = ["TEST_EMULATOR", "TEST_SANITIZER"];
    if !hosts.iter().any(|host| skips(host, "a load is not one instruction there")) {
        Folder::new().run(&writer, &[]).succeeded();
    }
}

#[test]
fn with_all_ordered_no_effect_comes_before_its_cause() {
    let writer = program(|| {
        const OVER: u64 = u64::MAX;
        static TURN: AtomicU64 = AtomicU64::new(0);
        ringtape::init().unwrap();
        // On a busy machine each turn may take a time slice, so there are fewer.
        let start = Instant::now();
        let is_over = |turn| turn >= 20_000 || turn >= 100 && start.elapsed().as_secs() >= 2;
        let play = |first: u64| {
            for turn in (first..).step_by(2) {
                for tries in (1u32..).take_while(|_| TURN.load(Acquire) < turn) {
                    if tries % 1024 == 0 { thread::yield_now() } else { spin_loop() }
                }
                if TURN.load(Relaxed) == OVER {
                    return;
                } else if is_over(turn) {
                    say(turn);
                    return TURN.store(OVER, Release);
                }
                ringtape::info!("{turn}");
                TURN.store(turn + 1, Release);
            }
        };
        thread::scope(|scope| {
            scope.spawn(|| play(1));
            play(0);
        });
    });
    let folder = Folder::new();
    let run = folder.run(&writer, &[("RINGTAPE_ORDERED", " All ")]).succeeded();
    let turns: Vec<u64> = folder.messages().iter().map(|turn| turn.parse().unwrap()).collect();
    assert_eq!(run.said(), [turns.len().to_string()]);
    assert_eq!(turns.windows(2).filter(|pair| pair[0] > pair[1]).count(), 0);
}

#[test]
fn every_clock_times_spans_with_every_ordering() {
    let writer = program(|| {
        ringtape::init().unwrap();
        for _ in 0..3 {
            let start = Instant::now();
            let guards = (ringtape::span!("nap"), ringtape::timer!("timer"));
            ringtape::info!("dozing");
            thread::sleep(std::time::Duration::from_millis(2));
            drop(guards);
            say(start.elapsed().as_nanos());
        }
    });
    for clock in ["auto", "counter", "monotonic", "coarse"] {
        for ordered in ["spans", "all", "off"] {
            let folder = Folder::new();
            let run =
                folder.run(&writer, &[("RINGTAPE_CLOCK", clock), ("RINGTAPE_ORDERED", ordered)]);
            let (run, records) = (run.succeeded(), folder.json(&["cat"]));
            let durations = column(&records, "duration_ns");
            assert_eq!((records.len(), durations.len()), (6, 3));
            for (ours, around) in durations.iter().zip(run.said()) {
                let (ours, around): (f64, f64) = (ours.parse().unwrap(), around.parse().unwrap());
                assert!((1.98e6..around * 1.01).contains(&ours), "{clock} {ordered}: {ours}");
            }
        }
    }
}
