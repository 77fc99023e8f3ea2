//! The compact cells of late label sets, with death after every instruction of an update.

use crate::{film::*, is_hosted, support::*};
use ringtape::{histogram, span};
use ringtape_format::{
    totals::{Histogram, WorstSpan},
    wire::Reader,
};
use ringtape_store::{mapping::Access, ring_reader::RingReader};
use std::{
    fs,
    path::Path,
    thread,
    time::{Duration, Instant},
};

/// Takes so many full cells: each sign and power of 256 of a label set has its own.
fn take_full_cells(sets: std::ops::Range<u32>, each: i32) {
    for set in sets {
        for at in 0..each {
            let sign = f64::from(at % 2 * 2 - 1);
            histogram!("filler", sign * 256f64.powi(-1 - at / 2), labels: (set));
        }
    }
}

/// Films `body` after `prepare`, on a thread whose new label sets get compact cells.
fn film_compact(prepare: fn(), body: fn()) {
    ringtape::init().unwrap();
    let length = || formatted_length(&fs::read(ringtape::path().unwrap()).unwrap());
    // Their names come first, so that no hidden block is of the catalog.
    take_full_cells(0..21, 1);
    let start = length();
    take_full_cells(0..21, 200);
    let hidden = start..length();
    let late = move || {
        take_full_cells(0..1, 8);
        prepare();
        film_without(hidden, body);
    };
    thread::spawn(late).join().unwrap();
}

/// The one compact histogram of a file, which must be undamaged.
fn compact_histogram(_: &Folder, file: &Path) -> Histogram {
    let mut ring = RingReader::open(file, Access::Read).unwrap();
    let (totals, problem) = ring.totals();
    assert_eq!((problem, ring.take_damage()), (None, vec![]));
    let mut all = totals.lanes.into_values().flat_map(|lane| lane.histograms.into_values());
    all.find(|it| it.unlisted_up_to.is_some()).unwrap_or_default()
}

#[test]
fn death_at_any_instruction_of_a_first_value_a_new_page_and_a_count_that_widens() {
    fn add(size: u64) {
        histogram!("size", size, labels: (kind = "late"));
    }
    /// The values that each state counts. Its extremes and its sum may be one value ahead.
    fn counted(filming: &Program, ahead: &[u64]) -> Vec<Vec<(u16, u64)>> {
        let mut all = Vec::from_iter(deaths(filming, compact_histogram).into_iter().map(|state| {
            // Below 128 each value has the bucket of its own number.
            let values = || state.buckets.iter().map(|(&value, &count)| (u64::from(value), count));
            let sum: u64 = values().map(|(value, count)| value * count).sum();
            assert!(ahead.iter().any(|it| state.sum == (sum + it).into()), "{state:?}");
            assert!(values().all(|it| (state.min..=state.max).contains(&it.0)), "{state:?}");
            assert!(values().all(|it| it.0 <= state.unlisted_bound()), "{state:?}");
            assert_eq!(state.unbucketed, 0);
            Vec::from_iter(state.buckets)
        }));
        all.dedup();
        all
    }
    let first = program(|| film_compact(|| {}, || add(100)));
    let later = program(|| {
        // These three share a word.
        let prepare = || [100].into_iter().chain([101; 254]).chain([102]).for_each(add);
        film_compact(prepare, || [101, 101, 7].into_iter().for_each(add));
    });
    if is_hosted("single steps") {
        return;
    }
    assert_eq!(counted(&first, &[0, 100]), [vec![], vec![(100, 1)]]);
    let with = |count| vec![(100, 1), (101, count), (102, 1)];
    let last = [vec![(7, 1)], with(256)].concat();
    assert_eq!(counted(&later, &[0, 101, 7]), [with(254), with(255), with(256), last]);
}

#[test]
fn death_at_any_instruction_of_a_usual_span_and_of_one_that_takes_a_slot() {
    fn fill(seconds: u64) {
        let start = Instant::now() - Duration::from_secs(seconds);
        drop(span!("fill", labels: (venue = "late"), start: start, "{seconds}"));
    }
    let filming = program(|| {
        let prepare = || (1..=20).for_each(|at| fill(10 + 2 * at));
        film_compact(prepare, || [0, 60].into_iter().for_each(fill));
    });
    if is_hosted("single steps") {
        return;
    }
    let states = deaths(&filming, compact_histogram);
    let (first, last) = (&states[0], &states[states.len() - 1]);
    let seconds = |span: &WorstSpan| Reader(&span.payload).packed().unwrap();
    assert_eq!(Vec::from_iter(first.worst.iter().map(seconds)), [50, 48, 46, 44, 42, 40, 38, 36]);
    assert_eq!((seconds(&last.worst[0]), &last.worst[1..]), (60, &first.worst[..7]));
    let newest = &last.worst[0];
    for state in &states {
        // No slot is torn, and no span that counts is both unlisted and above the bound.
        assert!(state.worst.iter().all(|it| it == newest || first.worst.contains(it)), "{state:?}");
        for span in first.worst.iter().chain((state.count() == 22).then_some(newest)) {
            let is_told = state.worst.contains(span) || span.duration <= state.unlisted_bound();
            assert!(is_told && span.duration <= state.max, "{span:?} in {state:?}");
        }
    }
    let mut sizes = Vec::from_iter(states.iter().map(|it| (it.count(), it.worst.len())));
    sizes.dedup();
    assert_eq!(sizes, [(20, 8), (21, 8), (21, 7), (21, 8), (22, 8)]);
}
