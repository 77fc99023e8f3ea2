//! Calls that find no room, on many threads at once.

use crate::{
    job,
    measure::{Figures, batch, clock, median, recording, side_by_side},
    plan::Plan,
    workload::Standard,
};
use std::{sync::Barrier, thread};

const THREADS: usize = 8;
const EVENT: &str = "the standard event without a ring, on 8 threads";
const COUNT: &str = "`count!` without room, on 8 threads";

pub fn plan(plan: &mut Plan) {
    plan.add(
        8,
        || job::run("refused"),
        |runs| {
            [EVENT, COUNT]
                .into_iter()
                .for_each(|work| runs.nanos(work, work).against("clock").at_most(2.0))
        },
    );
}

pub fn without_room(_: &str) -> Figures {
    let config = ringtape::Config::new().ring_size(32 << 10).max_file_size(512 << 10);
    config.totals_size(0).init().unwrap();
    let warmed = &*Box::leak(Box::new(Barrier::new(2)));
    for _ in 0..16 {
        thread::spawn(|| (ringtape::warm_thread(), warmed.wait(), thread::park()));
        warmed.wait();
    }
    let start = Barrier::new(THREADS);
    let measure = || {
        start.wait();
        let count = batch(|i| ringtape::count!("orders", i));
        side_by_side([("clock", clock()), (EVENT, recording::<Standard>()), (COUNT, count)])
    };
    let all: Vec<Figures> = thread::scope(|scope| {
        let threads = Vec::from_iter((0..THREADS).map(|_| scope.spawn(measure)));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(ringtape::totals::Counter::new("orders").total(), 0, "the totals had room");
    all[0].keys().map(|name| (name.clone(), median(all.iter().map(|it| it[name])))).collect()
}
