//! SIGKILL at random moments.

use crate::support::*;
use serde_json::Value;
use std::{
    collections::VecDeque,
    fs::File,
    sync::atomic::{AtomicU64, Ordering::Release},
    thread,
    time::Duration,
};

const THREADS: usize = 3;
/// A ring holds fewer than 64 of these warnings.
const SEVERE_EVERY: u64 = 16;
/// How many async spans one more thread keeps open: more than a block has slots.
const IN_FLIGHT: u64 = 70;

/// Of a length that varies, so that records lie at every offset.
fn text(thread: usize, number: u64) -> String {
    format!("{thread}é{number:x}").repeat(number as usize % 11)
}

/// Odd steps begin a span, and even ones end the oldest once enough are open.
fn serve(steps: &AtomicU64) {
    let mut open = VecDeque::new();
    for number in 0.. {
        let text = text(THREADS, number);
        open.push_back(ringtape::async_span!("request", "{number} {} {text}", !number));
        steps.store(2 * number + 1, Release);
        if number >= IN_FLIGHT {
            open.pop_front();
        }
        steps.store(2 * number + 2, Release);
    }
}

/// Returns how many records [`serve`] wrote.
fn check_requests(info: &Value, acknowledged: u64) -> u64 {
    let after = |steps: u64| (steps / 2).saturating_sub(IN_FLIGHT)..steps.div_ceil(2);
    let [before, after] = [acknowledged, acknowledged + 1].map(after);
    let mut open = Vec::new();
    for span in info["open_async"].as_array().unwrap() {
        let number = span["fields"]["number"].as_u64().unwrap();
        assert_eq!(span["message"], *format!("{number} {} {}", !number, text(THREADS, number)));
        open.push(number);
    }
    open.sort();
    let is_open = [&before, &after].map(|all| open.iter().copied().eq(all.clone()));
    assert!(is_open.contains(&true), "{open:?} is neither {before:?} nor {after:?}");
    assert_eq!(info["open_async_unlisted"], 0);

    let thread = info["threads"].as_array().unwrap().iter().find(|it| it["name"] == "requests");
    let written =
        thread.map_or(0, |it| it["events"].as_u64().unwrap() + it["lost"].as_u64().unwrap());
    assert!([before, after].map(|all| all.start + all.end).contains(&written), "{written}");
    written
}

#[allow(unsafe_code)]
fn write_until_killed() {
    ringtape::Config::new().ring_size(32 << 10).init().unwrap();
    let file = File::options().read(true).write(true).open("acknowledged").unwrap();
    let map = Box::leak(Box::new(memmap2::MmapRaw::map_raw(&file).unwrap()));
    // SAFETY: the mapping lives for ever, is aligned, and has a word for each thread.
    let [counts @ .., steps]: &[AtomicU64; THREADS + 1] = unsafe { &*map.as_ptr().cast() };
    thread::Builder::new().name("requests".into()).spawn(|| serve(steps)).unwrap();
    for (index, count) in counts.iter().enumerate() {
        let write = move || {
            for number in 0.. {
                let text = text(index, number);
                match number % SEVERE_EVERY {
                    0 => ringtape::warn!("{number} {} {text}", !number),
                    _ => ringtape::info!("{number} {} {text}", !number),
                }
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
    let (steps, counts) = acknowledged.as_chunks().0.split_last().unwrap();
    let (mut written, mut warned) = (check_requests(info, u64::from_le_bytes(*steps)), 0..1);
    for (index, bytes) in counts.iter().enumerate() {
        let acknowledged = u64::from_le_bytes(*bytes);
        let name = index.to_string();
        let (mut total, mut in_ring, mut warnings) = (0, 0, Vec::new());
        for record in records.iter().filter(|record| record["thread"] == *name) {
            if record["kind"] == "lost" {
                (total, in_ring) = (total + record["count"].as_u64().unwrap(), 0);
                continue;
            }
            assert_eq!(record["message"], *format!("{total} {} {}", !total, text(index, total)));
            warnings.extend((record["level"] == "warn").then_some(total / SEVERE_EVERY));
            (total, in_ring) = (total + 1, in_ring + 1);
        }
        let all = total.div_ceil(SEVERE_EVERY);
        assert!(warnings.starts_with(&Vec::from_iter(0..all.min(8))), "{warnings:?}");
        assert!(warnings.ends_with(&Vec::from_iter(all.saturating_sub(64)..all)), "{warnings:?}");
        warned = warned.start + acknowledged.div_ceil(SEVERE_EVERY)..warned.end + all;
        // One more may be in the file, with the kill before its acknowledgement.
        assert!(total == acknowledged || total == acknowledged + 1, "{total} of {acknowledged}");
        // Two of the four chunks are full even while a third is being opened.
        assert!(in_ring == total || in_ring > 150, "only {in_ring} are left");
        written += total;
    }
    assert_eq!(info["events"].as_u64().unwrap() + info["lost"].as_u64().unwrap(), written);
    let counted = info["severe_sites"][0]["events"].as_u64().unwrap_or(0);
    assert!(warned.contains(&counted), "{counted} of {warned:?}");
    info["lost"] != 0
}

#[test]
fn every_acknowledged_event_survives_a_kill() {
    let writer = program(write_until_killed);
    let kills = std::env::var("TEST_KILLS").map_or(200, |count| count.parse().unwrap());
    let (mut random, mut wrapped) = (fastrand::Rng::with_seed(9), 0);
    for kill in 0..kills {
        let folder = Folder::new();
        std::fs::write(folder.join("acknowledged"), [0; 8 * (THREADS + 1)]).unwrap();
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
