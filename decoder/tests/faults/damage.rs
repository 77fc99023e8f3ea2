//! Files that were whole once: damage costs only what it hits, and is reported.

use crate::{forged::read_every_way, support::*};
use ringtape::info;
use ringtape_format::{chunk::HEAD_WORDS, layout};
use ringtape_store::{mapping::Access, ring_reader::RingReader};
use std::{
    fs::{self, File},
    io::Read,
    ops::Range,
    path::PathBuf,
    process::Stdio,
};

const EVENTS: u64 = 3000;
const RING: [(&str, &str); 1] = [("RINGTAPE_RING_SIZE", "128K")];

fn record_numbers() {
    ringtape::init().unwrap();
    (0..EVENTS).for_each(|number| info!("{number}"));
    die();
}

fn only_file(folder: &Folder) -> PathBuf {
    folder.files("rtape").pop().unwrap()
}

/// The bytes of each chunk in use, and the numbers of its events.
fn chunks(folder: &Folder) -> Vec<(Range<usize>, Range<u64>)> {
    let reader = RingReader::open(&only_file(folder), Access::Read).unwrap();
    let all = reader.rings().values().flat_map(|ring| ring.chunks.values());
    let used = |bytes: &Range<usize>| {
        let head = reader.chunk(bytes)?.state()?.head;
        Some((bytes.clone(), head.first..head.end()))
    };
    all.filter_map(used).collect()
}

/// Reads `bytes` as a file, which must be found damaged. Returns the numbers that are missing,
/// and how many are said to be.
#[track_caller]
fn missing(folder: &Folder, bytes: &[u8]) -> (Vec<u64>, u64) {
    fs::write(folder.join("damaged"), bytes).unwrap();
    let read = folder.ringtape(&["cat", "--format", "json", "damaged"]).exited(3);
    assert!(!read.stderr.is_empty());
    let (lost, kept): (Vec<_>, Vec<_>) =
        read.json().into_iter().partition(|it| it["kind"] == "lost");
    let kept: Vec<u64> = kept.iter().map(|it| it["fields"]["number"].as_u64().unwrap()).collect();
    assert!(kept.is_sorted_by(|a, b| a < b));
    let missing = (0..EVENTS).filter(|number| kept.binary_search(number).is_err());
    (missing.collect(), lost.iter().map(|it| it["count"].as_u64().unwrap()).sum())
}

#[test]
fn a_damaged_chunk_costs_only_its_own_events() {
    let numbers = program(record_numbers);
    let folder = Folder::new();
    folder.run(&numbers, &RING);
    let (whole, chunks) = (fs::read(only_file(&folder)).unwrap(), chunks(&folder));
    assert!(chunks.len() > 3);
    for (bytes, numbers) in [&chunks[0], &chunks[2], &chunks[chunks.len() - 1]] {
        let body = bytes.start + HEAD_WORDS * 8;
        for (place, fill) in [bytes.clone(), bytes.start..bytes.start + 16, body..bytes.end]
            .into_iter()
            .flat_map(|place| [(place.clone(), 0), (place, 0xff)])
        {
            let mut damaged = whole.clone();
            damaged[place.clone()].fill(fill);
            let (missing, said) = missing(&folder, &damaged);
            assert_eq!(missing, Vec::from_iter(numbers.clone()), "{place:?} {fill}");
            // Only the newest chunk knows how many events it had.
            assert!(said == missing.len() as u64 || numbers.end == EVENTS, "{place:?} {fill}");
        }
    }
}

#[test]
fn a_file_that_is_cut_off_gives_what_it_still_has() {
    let numbers = program(record_numbers);
    let folder = Folder::new();
    folder.run(&numbers, &RING);
    let (whole, (bytes, numbers)) = (fs::read(only_file(&folder)).unwrap(), &chunks(&folder)[2]);
    assert_eq!(missing(&folder, &whole[..bytes.start]).0[0], numbers.start);
    assert!(numbers.contains(&missing(&folder, &whole[..bytes.start + 4001]).0[0]));
    assert_eq!(missing(&folder, &whole[..bytes.end]).0[0], numbers.end);
}

#[test]
fn damage_to_the_description_or_the_control_words_costs_no_event() {
    let numbers = program(record_numbers);
    let folder = Folder::new();
    folder.run(&numbers, &RING);
    let mut damaged = fs::read(only_file(&folder)).unwrap();
    damaged[layout::CONTROL.start..layout::BLOCKS].fill(0);
    assert_eq!(missing(&folder, &damaged), (vec![], 0));
}

#[test]
fn a_file_that_shrinks_while_it_is_read_is_an_error_and_no_signal() {
    let long = program(|| {
        ringtape::init().unwrap();
        (0..1_000_000u64).for_each(|number| info!("{number}"));
    });
    let folder = Folder::new();
    folder.run(&long, &[("RINGTAPE_RING_SIZE", "16M")]).succeeded();
    let mut reading = Running::new(folder.ringtape_command(&["cat"]).stderr(Stdio::piped()));
    // It has begun, and the full pipe keeps it from getting far.
    reading.stdout.read_exact(&mut [0]).unwrap();
    File::create(only_file(&folder)).unwrap();
    std::io::copy(&mut reading.stdout, &mut std::io::sink()).unwrap();
    let complaint = std::io::read_to_string(reading.child.stderr.take().unwrap()).unwrap();
    assert!(
        matches!(reading.wait().code(), Some(2 | 3)) && complaint.contains("shrank"),
        "{complaint}"
    );
}

/// A seeded sample of what the fuzzer does at length.
#[test]
fn no_changed_word_makes_a_command_panic_or_hang() {
    let varied = program(|| {
        crate::varied::config().init().unwrap();
        crate::varied::record();
        ringtape::backtrace!(ringtape::Level::Info);
        panic!("the end");
    });
    let folder = Folder::new();
    folder.run(&varied, &[]);
    let whole = fs::read(only_file(&folder)).unwrap();
    let is_used = |at: &usize| whole[*at..][..8] != [0; 8] && !layout::SWITCHES.contains(at);
    let used: Vec<usize> =
        (layout::CONTROL.start..whole.len()).step_by(8).filter(is_used).collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..8 {
        let mut damaged = whole.clone();
        for _ in 0..12 {
            let word =
                [0, 1, u64::MAX, i64::MAX as u64, 1 << 63, 1 << random.u8(..64)][random.usize(..6)];
            damaged[used[random.usize(..used.len())]..][..8].copy_from_slice(&word.to_le_bytes());
        }
        read_every_way(&folder, &damaged);
    }
}
