//! Tight loops under `criterion`, which also compares a change with the code before it:
//! `cargo bench --bench micro -- --save-baseline old`, and then `-- --baseline old`.

#[path = "src/workload.rs"]
#[allow(dead_code)]
mod workload;

use criterion::Criterion;
use std::hint::black_box;
use workload::{Scattered, Standard, Strings, Workload};

#[derive(ringtape::Record)]
struct Quote {
    id: u64,
    bid: f64,
    ask: f64,
    bid_size: u32,
    ask_size: u32,
    venue: u16,
}

fn quote([id, price, sizes]: [u64; 3]) -> Quote {
    let (bid, bid_size, ask_size) = (price as u32 as f64, sizes as u32, (sizes >> 32) as u32);
    Quote { id, bid, ask: bid + 0.5, bid_size, ask_size, venue: id as u16 }
}

fn main() {
    let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    ringtape::Config::new().dir(folder.path()).init().unwrap();
    let mut criterion = Criterion::default().configure_from_args();
    let (mut standard, mut numbers, mut texts) =
        (Standard::new(), Scattered::new(), Strings::new());
    macro_rules! each {
        ($i:ident; $($name:literal: $work:expr,)*) => {$(
            criterion.bench_function($name, |bencher| {
                let mut $i = black_box(workload::FIRST);
                bencher.iter(|| {
                    $i += 1;
                    $work
                })
            });
        )*};
    }
    each! { i;
        "disabled site": ringtape::trace!("{i}"),
        "no arguments": ringtape::info!("tick"),
        "standard event": Standard::record(standard.values(i)),
        "scattered integers": Scattered::record(numbers.values(i)),
        "one string": ringtape::info!("order {} for {}", i as u32, texts.values(i).1[0]),
        "string event": Strings::record(texts.values(i)),
        "derived struct": ringtape::info!("{:?}", quote(numbers.values(i))),
        "slice": ringtape::info!("{:?}", [i as u32; 16]),
        "display": ringtape::info!("{}", ringtape::display(numbers.values(i)[0])),
        "span": drop(ringtape::span!("match", "order {i}")),
        "async span": drop(ringtape::async_span!("request", "order {i}")),
        "context": drop(ringtape::context!("order {i}")),
        "timer": drop(ringtape::timer!("parse")),
        "count": ringtape::count!("orders", i),
        "histogram": ringtape::histogram!("latency", workload::latency(i)),
        "gauge": ringtape::gauge!("depth", workload::latency(i)),
    }
    criterion.final_summary();
}
