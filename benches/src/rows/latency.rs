//! Bursts, cold calls and tails, beside the peers and a bare ring.

use crate::{
    floor::BareRing,
    job,
    measure::{FIRST, quantile, time_short},
    peers::{FRACTIONS, PEERS},
    plot,
    table::Row,
    workload,
};
use std::{
    fs::File,
    io::{Seek, Write},
    path::Path,
    time::{Duration, Instant},
};

pub fn peer_rows() {
    let names = [&["ringtape", "bare ring"][..], &PEERS].concat();
    let rounds: Vec<Vec<_>> = (0..3)
        .map(|_| names.iter().map(|name| job::run(&format!("calls {name}"))).collect())
        .collect();
    let median_of = |index: usize| {
        let mut rounds = rounds.iter();
        job::medians::<{ 4 + FRACTIONS.len() }>(3, || rounds.next().unwrap()[index].clone())
    };
    let all: Vec<_> = (0..names.len()).map(median_of).collect();
    for (column, work) in [
        (1, "1,000 calls in a row"),
        (2, "bursts of 20, 50 µs apart"),
        (3, "one call, cold caches"),
    ] {
        let best_peer = all[2..].iter().map(|figures| figures[column]).fold(f64::MAX, f64::min);
        Row::nanos(format!("{work}: ringtape"), all[0][column])
            .against("the best peer", best_peer)
            .at_most(1.0);
        for (name, figures) in names.iter().zip(&all).skip(1) {
            Row::nanos(format!("{work}: {name}"), figures[column])
                .against("clock", figures[0])
                .print();
        }
    }
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("percentiles.svg");
    let lines: Vec<_> =
        names.iter().zip(&all).map(|(name, figures)| (*name, &figures[4..])).collect();
    plot::draw(&path, &lines).unwrap();
    eprintln!("the percentile plot is {}", path.display());
}

pub fn tail_rows() {
    let disk = job::disk_folder();
    let mut load = job::command("disk-load", disk.path()).current_dir(&disk).spawn().unwrap();
    let [ours, bare] = job::medians(3, || job::run("tail"));
    load.kill().and_then(|()| load.wait()).unwrap();
    Row::nanos("p99.9 of single calls while the disk is flat out", ours)
        .against("a bare ring", bare)
        .at_most(2.0);
}

/// The p99.9 of our calls and of a bare ring's, taken in turns.
pub fn tail(_: &str) -> Vec<f64> {
    ringtape::init().unwrap();
    ringtape::warm_thread();
    let (mut ring, mut ours, mut bare) = (BareRing::new(&BareRing::file()), Vec::new(), Vec::new());
    for _ in 0..100 {
        ours.extend((FIRST..FIRST + 200_000).map(|i| time_short(|| workload::standard(i))));
        bare.extend((FIRST..FIRST + 200_000).map(|i| time_short(|| ring.record(i))));
    }
    vec![quantile(&mut ours, 0.999), quantile(&mut bare, 0.999)]
}

/// Writes and syncs until it is killed, or for two minutes if its parent died first.
pub fn disk_load(_: &str) -> Vec<f64> {
    let (mut file, block, start) =
        (File::create("load").unwrap(), vec![7; 8 << 20], Instant::now());
    while start.elapsed() < Duration::from_secs(120) {
        (0..16).for_each(|_| file.write_all(&block).and_then(|()| file.sync_all()).unwrap());
        file.rewind().unwrap();
    }
    Vec::new()
}
