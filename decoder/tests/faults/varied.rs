//! A little of all that a trace can hold, for tests and for the fuzzer to start from.

use ringtape::{count, gauge, info, row, span};
use std::thread;

#[derive(Debug, ringtape::Record)]
enum Shape {
    Dot,
    Line { points: Vec<(i32, f32)> },
    Pair(Box<Shape>, Option<char>),
}

pub fn record() {
    let work = || {
        for id in 0..3u64 {
            let (_outer, _inner) = (span!("work", "job {id}"), ringtape::context!("inside"));
            let line = Shape::Line { points: vec![(-1, 0.5)] };
            info!(
                "{:#?} {:>id$.2}",
                [Shape::Dot, Shape::Pair(Box::new(line), Some('x'))],
                1.5,
                id = id as usize
            );
            drop(ringtape::async_span!("request", "{}", "text"));
            row!("rows", id = id);
            count!("jobs");
            gauge!("load", 0.5);
        }
    };
    thread::spawn(work).join().unwrap();
    std::mem::forget(span!("work", "never ends"));
}
