//! Totals under `loom`, and what it costs to read them one at a time.

use crate::{
    model::{Scenario, Weakened::*},
    orderings::check,
};
use ringtape_format::{
    layout::block,
    totals::{
        Band, CellIndex, Number, Totals,
        cell::{Head, Kind, gauge, summary, wide_sum},
    },
    word::Word,
};
use std::sync::atomic::Ordering::Release;

const ID: u16 = 1;
/// Where the bodies start in a block with a summary and then the first page of buckets.
const FIRST: usize = block::HEAD_WORDS + 1;
const PAGE: usize = FIRST + Kind::Summary.words() + 1;
const WORDS: usize = PAGE + Kind::Buckets.words();

fn add_cell<W: Word>(block: &[W], body: usize, (kind, metric): (Kind, u16)) {
    let head = Head::new(kind, metric);
    block[body - 1].set(head.to_word());
    block[block::USED].store((body + kind.words() - block::HEAD_WORDS) as u64 * 8, Release);
}

fn add_histogram<W: Word>(block: &[W]) {
    summary::format(&block[FIRST..]);
    add_cell(block, FIRST, (Kind::Summary, ID));
    add_cell(block, PAGE, (Kind::Buckets, ID));
}

fn first_body<W, const N: usize>(block: &[W]) -> &[W; N] {
    block[FIRST..].first_chunk().unwrap()
}

/// The values that are counted, and whether the exact figures cover them. `beyond` stands for
/// those without a bucket.
fn describe<W: Word>(block: &[W], beyond: u64) -> String {
    let histogram = Totals::read(&[block]).0.histogram(ID).remove(&Band::WHOLE).unwrap();
    let counts = histogram.buckets.iter().map(|(&value, &count)| (value.into(), count));
    let counts = counts.chain([(beyond, histogram.unbucketed)]);
    let values = Vec::from_iter(counts.flat_map(|(value, count)| vec![value; count as usize]));
    let is_covered = values.iter().all(|value| (histogram.min..=histogram.max).contains(value))
        && histogram.sum >= u128::from(histogram.min) * values.len() as u128;
    format!("{values:?}{}", if is_covered { "" } else { " uncovered" })
}

/// A histogram that has 5 gets `VALUE`. From 64 on it finds no bucket.
struct Record<const VALUE: u64>;

fn record<W: Word>(block: &[W], value: u64) {
    summary::add(first_body(block), value);
    summary::count(block.get(PAGE + value as usize).unwrap_or(&block[FIRST + summary::UNBUCKETED]));
}

impl<const VALUE: u64> Scenario for Record<VALUE> {
    const WORDS: usize = WORDS;

    fn prepare<W: Word>(words: &[W]) {
        add_histogram(words);
        record(words, 5);
    }

    fn write<W: Word>(words: &[W]) {
        record(words, VALUE);
    }

    fn read<W: Word>(words: &[W]) -> String {
        describe(words, VALUE)
    }
}

#[test]
fn a_histograms_extremes_and_sum_cover_all_that_it_counts() {
    check::<Record<3>>(&["[5]", "[3, 5]"], &[ReleaseStores, AcquireFences]);
    check::<Record<99>>(&["[5]", "[5, 99]"], &[ReleaseStores, AcquireFences]);
}

/// A span of 3 ns ends after one of 5.
struct EndSpan;

impl Scenario for EndSpan {
    const WORDS: usize = WORDS;

    fn prepare<W: Word>(words: &[W]) {
        add_histogram(words);
        summary::add(first_body(words), 5);
        summary::defer(first_body(words), 5);
    }

    fn write<W: Word>(words: &[W]) {
        summary::add_below_greatest(first_body(words), 3);
        summary::count(&words[PAGE + 5]);
        summary::defer(first_body(words), 3);
    }

    fn read<W: Word>(words: &[W]) -> String {
        describe(words, 0)
    }
}

#[test]
fn a_span_that_moves_into_its_bucket_is_never_missed() {
    // Between its last two stores, the new span is counted in the bucket of the one before it.
    check::<EndSpan>(&["[5]", "[5, 5]", "[3, 5]"], &[ReleaseStores, AcquireFences]);
}

/// Two amounts that each carry into the high word of a sum.
struct AddToWideSum;

impl Scenario for AddToWideSum {
    const WORDS: usize = wide_sum::WORDS;

    fn prepare<W: Word>(words: &[W]) {
        wide_sum::add(words, u64::MAX);
    }

    fn write<W: Word>(words: &[W]) {
        (0..2).for_each(|_| wide_sum::add(words, u64::MAX));
    }

    fn read<W: Word>(words: &[W]) -> String {
        let (sum, amount) = (wide_sum::read(words).unwrap(), u128::from(u64::MAX));
        if sum % amount == 0 { (sum / amount).to_string() } else { "torn".to_owned() }
    }
}

#[test]
fn a_wide_sum_is_never_torn() {
    check::<AddToWideSum>(&["1", "2", "3"], &[ReleaseStores, AcquireFences]);
}

struct SetGauge;

impl Scenario for SetGauge {
    const WORDS: usize = FIRST + Kind::Gauge.words();

    fn prepare<W: Word>(words: &[W]) {
        gauge::format(&words[FIRST..]);
        add_cell(words, FIRST, (Kind::Gauge, ID));
        gauge::set(first_body(words), Number::Integer(5));
    }

    fn write<W: Word>(words: &[W]) {
        gauge::set(first_body(words), Number::Integer(9));
    }

    fn read<W: Word>(words: &[W]) -> String {
        let gauge = Totals::read(&[words]).0.gauges[&ID];
        format!("{} up to {}", gauge.last.as_f64(), gauge.max.as_f64())
    }
}

#[test]
fn a_gauges_extremes_cover_its_last_value() {
    check::<SetGauge>(&["5 up to 5", "5 up to 9", "9 up to 9"], &[ReleaseStores, AcquireFences]);
}

/// How many loads it takes to read each of `count` counters once, as they are added.
fn loads_to_read(count: u16) -> usize {
    const PER_BLOCK: usize = 50;
    let len = block::HEAD_WORDS + 2 * PER_BLOCK;
    let memory = crate::watched::memory(len * usize::from(count).div_ceil(PER_BLOCK));
    let (blocks, mut index) = (Vec::from_iter(memory.chunks(len)), CellIndex::default());
    for (at, id) in (1..=count).enumerate() {
        let (newest, body) = (at / PER_BLOCK, FIRST + 2 * (at % PER_BLOCK));
        add_cell(blocks[newest], body, (Kind::Counter, id));
        blocks[newest][body].set(id.into());
        for id in [id, id.div_ceil(2)] {
            let totals = index.read(id, |nth| blocks[..=newest].get(nth).copied());
            assert_eq!(totals.counter(id).as_integer(), Some(id.into()));
        }
    }
    crate::watched::loads(&memory)
}

#[test]
fn reading_each_of_many_totals_takes_time_in_proportion() {
    assert!(loads_to_read(2000) <= 11 * loads_to_read(200));
}
