//! Taking and releasing a lock that is free.

use super::TIGHT_LOOP_RUNS as RUNS;
use crate::{
    job,
    measure::{Figures, batch, clock, side_by_side},
    plan::Plan,
};
use std::hint::black_box;

const WAYS: [&str; 3] = ["`Mutex::lock`", "`RwLock::read`", "`RwLock::write`"];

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
