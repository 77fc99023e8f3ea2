//! Taking and releasing a lock that is free, and one that threads fight over.

use super::TIGHT_LOOP_RUNS as RUNS;
use crate::{
    job,
    measure::{Figures, batch, clock, figures, median, side_by_side, time},
    plan::Plan,
};
use std::{hint::black_box, sync::Barrier, thread};

const WAYS: [&str; 3] = ["`Mutex::lock`", "`RwLock::read`", "`RwLock::write`"];

/// A row, its threads, and their steps of arithmetic with the lock and then without.
const CONTENTIONS: [(&str, usize, u32, u32); 4] = [
    ("a `Mutex` that 2 threads take without a pause", 2, 0, 0),
    ("a `Mutex` that 8 threads take without a pause", 8, 0, 0),
    ("a `Mutex` that 4 threads hold for half of 100 steps", 4, 50, 50),
    ("a `Mutex` that 4 threads hold for half of 4,000 steps", 4, 2000, 2000),
];

pub fn plan(plan: &mut Plan) {
    plan.add(
        RUNS,
        || job::run("sync"),
        |runs| {
            for way in WAYS {
                runs.nanos(format!("added to std's {way} and unlock"), way)
                    .against("clock")
                    .at_most(0.3);
            }
        },
    );
    for (index, (work, ..)) in CONTENTIONS.into_iter().enumerate() {
        let run = move || job::run(&format!("contended {index}"));
        plan.add(12, run, move |runs| runs.nanos(work, "ours").against("std's").at_most(1.3));
    }
}

macro_rules! locking {
    ($lock:expr, $way:ident) => {{
        let lock = $lock;
        batch(move |i| _ = black_box(*black_box(&lock).$way().unwrap() + i))
    }};
}

pub fn free_locks(_: &str) -> Figures {
    ringtape::init().unwrap();
    let mut figures = side_by_side([
        ("clock", clock()),
        (WAYS[0], locking!(ringtape::sync::Mutex::new(0), lock)),
        (WAYS[1], locking!(ringtape::sync::RwLock::new(0), read)),
        (WAYS[2], locking!(ringtape::sync::RwLock::new(0), write)),
        ("0", locking!(std::sync::Mutex::new(0), lock)),
        ("1", locking!(std::sync::RwLock::new(0), read)),
        ("2", locking!(std::sync::RwLock::new(0), write)),
    ]);
    for (index, way) in WAYS.into_iter().enumerate() {
        figures.insert(way.to_owned(), figures[way] - figures[&index.to_string()]);
    }
    figures
}

/// Takes the index of a row. Gives the time of all threads for one acquisition.
pub fn contended(row: &str) -> Figures {
    ringtape::init().unwrap();
    let (_, threads, inside, outside) = CONTENTIONS[row.parse::<usize>().unwrap()];
    let each = 20_000_000 / (50 + inside + outside) as usize / threads;
    let work = |steps: u32| (0..steps).for_each(|step| _ = black_box(step));
    let (ours, theirs) = (ringtape::sync::Mutex::new(0u64), std::sync::Mutex::new(0u64));
    let (mut times, turn) = ([Vec::new(), Vec::new()], Barrier::new(threads + 1));
    macro_rules! round {
        ($lock:ident) => {
            turn.wait();
            for _ in 0..each {
                let mut guard = $lock.lock().unwrap();
                *guard += 1;
                work(inside);
                drop(guard);
                work(outside);
            }
            turn.wait();
        };
    }
    const ROUNDS: usize = 15;
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                ringtape::warm_thread();
                turn.wait();
                for _ in 0..ROUNDS {
                    round!(ours);
                    round!(theirs);
                }
            });
        }
        turn.wait();
        for round in 0..2 * ROUNDS {
            times[round % 2]
                .push(time(|| _ = (turn.wait(), turn.wait())) / (each * threads) as f64);
        }
    });
    figures(["ours", "std's"].into_iter().zip(times.map(median)))
}
