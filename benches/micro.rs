//! The hot paths under `criterion`, which compares a change with the code before it:
//! `cargo bench --bench micro -- --save-baseline old`, and then `-- --baseline old`.

use criterion::Criterion;
use std::hint::black_box;

fn main() {
    let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    ringtape::Config::new().dir(folder.path()).init().unwrap();
    let mut criterion = Criterion::default().configure_from_args();
    macro_rules! each {
        ($i:ident; $($name:literal: $work:expr,)*) => {$(
            criterion.bench_function($name, |bencher| {
                let mut $i = black_box(1_000_000u64);
                bencher.iter(|| {
                    $i += 1;
                    $work
                })
            });
        )*};
    }
    each! { i;
        "standard event": ringtape::info!("EV a={} b={} c={}", i, 3 * i, i as f64 * 0.25),
        "disabled site": ringtape::trace!("{i}"),
        "slice": ringtape::info!("{:?}", [i as u32; 16]),
        "display": ringtape::info!("{}", ringtape::display(&i)),
        "span": drop(ringtape::span!("match", "order {i}")),
        "async span": drop(ringtape::async_span!("request", "order {i}")),
        "context": drop(ringtape::context!("order {i}")),
        "timer": drop(ringtape::timer!("parse")),
        "count": ringtape::count!("orders", i),
        "histogram": ringtape::histogram!("size", i % 4096),
        "gauge": ringtape::gauge!("depth", i % 64),
    }
    criterion.final_summary();
}
