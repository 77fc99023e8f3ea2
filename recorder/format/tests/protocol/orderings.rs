//! What a live reader can see under the weakest memory that Rust allows. Each test also shows that
//! the orderings it depends on are needed: without one, the reader sees something else.

use crate::{
    RUN_TAG, batch_head,
    model::{self, Modelled, Scenario, Start, Weakened, Weakened::*},
};
use ringtape_format::{
    chunk::{self, Chunk, ONE_RECORD, Place},
    layout::block,
    word::{self, Word},
};
use std::{collections::BTreeSet, rc::Rc};

const CHUNK_WORDS: usize = chunk::HEAD_WORDS + 2;

/// Asserts that the reader sees each of `whole` and nothing else, and only thanks to all `needed`.
#[track_caller]
pub fn check<S: Scenario>(whole: &[&str], needed: &[Weakened]) {
    let whole: BTreeSet<String> = whole.iter().map(|&sight| sight.into()).collect();
    assert_eq!(model::sights::<S>(Nothing), whole);
    for &weakened in needed {
        assert!(!model::sights::<S>(weakened).is_subset(&whole), "{weakened:?} went unnoticed");
    }
}

fn chunk<W: Word>(words: &[W]) -> Chunk<'_, W> {
    Chunk::new(words).unwrap()
}

fn open<W: Word>(words: &[W], generation: u64, serial: u32, first: u64) {
    chunk(words).open(generation, 0, &batch_head(serial, first), || 0);
}

/// Commits `text` as the chunk's record number `index`, one word long.
fn record<W: Word>(words: &[W], index: usize, text: &[u8; 8]) {
    chunk(words).body()[index].set(u64::from_le_bytes(*text));
    chunk::commit(chunk(words).commit_word(), (ONE_RECORD + 8) * (index as u64 + 1));
}

fn describe<W: Word>(words: &[W]) -> String {
    let Some((state, batch)) = chunk(words).read() else { return "nothing".into() };
    let (head, text) = (batch.head, String::from_utf8_lossy(&batch.bytes));
    let (serial, name) = (head.thread.serial, head.thread.name());
    format!("g{} {serial}:{name} {}..{} {text}", state.generation, head.first, head.end())
}

fn first_lap<W: Word>(words: &[W]) {
    open(words, 1, 1, 0);
    record(words, 0, b"the old.");
}

struct Commit;

impl Scenario for Commit {
    const WORDS: usize = CHUNK_WORDS;

    fn prepare<W: Word>(words: &[W]) {
        open(words, 1, 1, 0);
    }

    fn write<W: Word>(words: &[W]) {
        record(words, 0, b"one rec.");
        record(words, 1, b"another.");
    }

    fn read<W: Word>(words: &[W]) -> String {
        describe(words)
    }
}

#[test]
fn a_live_reader_sees_only_whole_records() {
    let whole = ["g1 1:t1 0..0 ", "g1 1:t1 0..1 one rec.", "g1 1:t1 0..2 one rec.another."];
    check::<Commit>(&whole, &[ReleaseStores, AcquireFences]);
}

/// A lap later, thread `SERIAL` starts the chunk anew with its record number `FIRST`.
struct Overwrite<const SERIAL: u32, const FIRST: u64>;

impl<const SERIAL: u32, const FIRST: u64> Scenario for Overwrite<SERIAL, FIRST> {
    const WORDS: usize = CHUNK_WORDS;

    fn prepare<W: Word>(words: &[W]) {
        first_lap(words);
    }

    fn write<W: Word>(words: &[W]) {
        open(words, 2, SERIAL, FIRST);
        record(words, 0, b"the new.");
    }

    fn read<W: Word>(words: &[W]) -> String {
        describe(words)
    }
}

#[test]
fn a_live_reader_never_mixes_two_laps() {
    let whole = ["g1 1:t1 0..1 the old.", "nothing", "g2 1:t1 1..1 ", "g2 1:t1 1..2 the new."];
    check::<Overwrite<1, 1>>(&whole, &[ReleaseFences, AcquireFences, ReleaseStores]);
}

#[test]
fn a_reused_ring_never_shows_records_under_the_wrong_thread() {
    let whole = ["g1 1:t1 0..1 the old.", "nothing", "g2 2:t2 0..0 ", "g2 2:t2 0..1 the new."];
    check::<Overwrite<2, 0>>(&whole, &[ReleaseFences, AcquireFences]);
}

/// A site is described in a catalog block, and then its first event is committed.
struct Register;

impl Scenario for Register {
    const WORDS: usize = CHUNK_WORDS + block::HEAD_WORDS + 2;

    fn prepare<W: Word>(words: &[W]) {
        open(words, 1, 1, 0);
        block::append(&words[CHUNK_WORDS..], 0, b"old");
    }

    fn write<W: Word>(words: &[W]) {
        // It shares its first word with the entry before it.
        block::append(&words[CHUNK_WORDS..], 3, b", and new");
        record(words, 0, b"of new. ");
    }

    fn read<W: Word>(words: &[W]) -> String {
        let events = describe(words);
        let (catalog, len) = block::contents(&words[CHUNK_WORDS..]).unwrap();
        events + &String::from_utf8_lossy(&word::load_bytes(catalog, len))
    }
}

#[test]
fn a_site_is_whole_in_the_catalog_before_its_first_event() {
    let whole =
        ["g1 1:t1 0..0 old", "g1 1:t1 0..0 old, and new", "g1 1:t1 0..1 of new. old, and new"];
    check::<Register>(&whole, &[ReleaseStores, AcquireFences]);
}

struct AddChunk;

impl Scenario for AddChunk {
    const WORDS: usize = block::ALIGN / 8;

    fn prepare<W: Word>(_: &[W]) {}

    fn write<W: Word>(words: &[W]) {
        chunk(words).format(RUN_TAG, Place { ring: 3, chunks: 8, index: 5 });
    }

    fn read<W: Word>(words: &[W]) -> String {
        let found = block::identify(words, RUN_TAG).map(|_| chunk(words).place());
        found.map_or("nothing".into(), |at| format!("{} of {} in {}", at.index, at.chunks, at.ring))
    }
}

#[test]
fn a_new_chunk_is_found_only_with_its_place() {
    check::<AddChunk>(&["nothing", "5 of 8 in 3"], &[ReleaseStores, AcquireFences]);
}

/// What a drain saves of the first lap, while a writer waits for its mark before overwriting that.
///
/// loom never lets a load see a later store, so `copying` stands for the drain's loads: touching it
/// on both sides is a race unless they all happen before the overwrite.
fn drain_with_waiting_writer(weakened: Weakened) -> Option<BTreeSet<String>> {
    struct Waits;
    impl Scenario for Waits {
        const WORDS: usize = CHUNK_WORDS;

        fn prepare<W: Word>(words: &[W]) {
            first_lap(words);
        }

        fn write<W: Word>(words: &[W]) {
            chunk(words).set_drained(1);
            Overwrite::<1, 1>::write(words);
        }

        fn read<W: Word>(words: &[W]) -> String {
            describe(words)
        }
    }
    let start = Start::of::<Waits>();
    model::explore(weakened, move || {
        let shared: Rc<(Rc<[Modelled]>, _)> = Rc::new((start.words(), loom::cell::Cell::new(())));
        let drain = loom::thread::spawn({
            let shared = Rc::clone(&shared);
            move || {
                let (words, copying) = &*shared;
                let saved = Waits::read(words);
                copying.get();
                chunk(words).set_drained(1);
                saved
            }
        });
        let (words, copying) = &*shared;
        while chunk(words).drained() < 1 {
            loom::thread::yield_now();
        }
        copying.set(());
        Overwrite::<1, 1>::write(words);
        drain.join().unwrap()
    })
}

#[test]
fn a_writer_that_waits_overwrites_only_what_the_drain_has_saved() {
    assert_eq!(drain_with_waiting_writer(Nothing), Some(["g1 1:t1 0..1 the old.".into()].into()));
    assert_eq!(drain_with_waiting_writer(ReleaseStores), None);
    assert_eq!(drain_with_waiting_writer(AcquireFences), None);
}
