//! SIGKILL at random moments.

use crate::support::*;
use std::{
    fs::File,
    sync::atomic::{AtomicU64, Ordering::Release},
    thread,
    time::Duration,
};

const THREADS: usize = 3;

/// Of a length that varies, so that records lie at every offset.
fn text(thread: usize, number: u64) -> String {
    format!("{thread}é{number:x}").repeat(number as usize % 11)
}

#[allow(unsafe_code)]
fn write_until_killed() {
    ringtape::Config::new().ring_size(32 << 10).init().unwrap();
    let file = File::options().read(true).write(true).open("acknowledged").unwrap();
    let map = Box::leak(Box::new(memmap2::MmapRaw::map_raw(&file).unwrap()));
    // SAFETY: the mapping lives for ever, is aligned, and has a word for each thread.
    let counts: &[AtomicU64; THREADS] = unsafe { &*map.as_ptr().cast() };
    for (index, count) in counts.iter().enumerate() {
        let write = move || {
            for number in 0.. {
                ringtape::info!("{number} {} {}", !number, text(index, number));
                count.store(number + 1, Release);
            }
        };
        thread::Builder::new().name(index.to_string()).spawn(write).unwrap();
    }
    say("started");
    pause();
}

/// Returns whether any ring had wrapped.
fn check(folder: &Folder) -> bool {
    let acknowledged = std::fs::read(folder.join("acknowledged")).unwrap();
    let (records, info) = (folder.json(&["cat"]), &folder.json(&["info"])[0]);
    assert_eq!(info["ended"], "killed");
    let mut written = 0;
    for (index, bytes) in acknowledged.as_chunks().0.iter().enumerate() {
        let acknowledged = u64::from_le_bytes(*bytes);
        let is_own = |record: &&serde_json::Value| {
            record["kind"] == "event" && record["thread"] == *index.to_string()
        };
        let events: Vec<_> = records.iter().filter(is_own).collect();
        let losses = records.iter().filter(|record| record["kind"] == "lost");
        let losses =
            losses.filter(|loss| events.first().is_some_and(|event| event["tid"] == loss["tid"]));
        let lost: u64 = losses.map(|loss| loss["count"].as_u64().unwrap()).sum();
        for (number, event) in (lost..).zip(&events) {
            assert_eq!(event["message"], *format!("{number} {} {}", !number, text(index, number)));
        }
        // One more may be in the file, with the kill before its acknowledgement.
        let total = lost + events.len() as u64;
        assert!(total == acknowledged || total == acknowledged + 1, "{total} of {acknowledged}");
        // Two of the four chunks are full even while a third is being opened.
        assert!(lost == 0 || events.len() > 150, "only {} are left", events.len());
        written += total;
    }
    assert_eq!(info["events"].as_u64().unwrap() + info["lost"].as_u64().unwrap(), written);
    info["lost"] != 0
}

#[test]
fn every_acknowledged_event_survives_a_kill() {
    let writer = program(write_until_killed);
    let kills = std::env::var("TEST_KILLS").map_or(200, |count| count.parse().unwrap());
    let (mut random, mut wrapped) = (fastrand::Rng::with_seed(9), 0);
    for kill in 0..kills {
        let folder = Folder::new();
        std::fs::write(folder.join("acknowledged"), [0; 8 * THREADS]).unwrap();
        let mut running = folder.start(&writer, &[]);
        running.hear();
        if kill % 2 == 0 {
            let first =
                || *std::fs::read(folder.join("acknowledged")).unwrap().first_chunk().unwrap();
            eventually(|| u64::from_le_bytes(first()) > 2000);
        }
        thread::sleep(Duration::from_micros(random.u64(..2000)));
        running.kill();
        wrapped += usize::from(check(&folder));
    }
    assert!(wrapped >= kills / 2);
}
