//! The part of a ring file that the program and outside tools both change while it runs.

use ringtape_format::{
    backtrace::SignalStack,
    filter,
    layout::{self, control::*},
    record::Anchor,
    run::{CappedBy, Ending, EndingKind, FilterChange, Limit, Status},
    text,
    word::{self, Word},
};
use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::*, fence},
};

/// A filter's slot: its number, which guards it, then the time, the length and the text.
const FILTER_SLOT_WORDS: usize = 256;
const _: () = assert!(3 + filter::MAX_LEN / 8 <= FILTER_SLOT_WORDS);

/// The words before the first block. Nothing that is read from them is trusted.
#[derive(Clone, Copy)]
pub struct Control<'a>(&'a [AtomicU64]);

impl<'a> Control<'a> {
    /// The start of a mapping that has at least [`layout::BLOCKS`] usable bytes.
    #[inline]
    pub(crate) fn new(mapping: &'a crate::mapping::Mapping) -> Self {
        Self(mapping.words(0..layout::BLOCKS).expect("the length was checked when it was mapped"))
    }

    #[inline]
    fn region(self, bytes: Range<usize>) -> &'a [AtomicU64] {
        &self.0[bytes.start / 8..bytes.end / 8]
    }

    /// One of the words that [`layout::control`] names.
    #[inline]
    pub fn word(self, index: usize) -> &'a AtomicU64 {
        &self.region(layout::CONTROL)[index]
    }

    fn words(self, range: Range<usize>) -> &'a [AtomicU64] {
        &self.region(layout::CONTROL)[range]
    }

    fn load_anchor(self, range: Range<usize>) -> Anchor {
        let [ticks, mono, wall] = [0, 1, 2].map(|index| self.word(range.start + index).get());
        Anchor { ticks, mono, wall }
    }

    fn store_anchor(self, range: Range<usize>, anchor: &Anchor) {
        word::store_bytes(self.words(range), zerocopy::IntoBytes::as_bytes(anchor));
    }

    /// Stores the anchor from the end of `init`.
    pub fn set_second_anchor(self, anchor: &Anchor) {
        word::write_guarded(self.word(ANCHOR_VERSION), 1, || self.store_anchor(ANCHOR, anchor));
    }

    /// The anchor from the end of `init`, once there is one.
    pub fn second_anchor(self) -> Option<Anchor> {
        word::read_guarded(self.word(ANCHOR_VERSION), || self.load_anchor(ANCHOR)).map(|(_, at)| at)
    }

    /// Counts records that the thread with this serial number could not write.
    #[inline]
    pub fn count_dropped(self, serial: u32, count: u64) {
        let offset = (serial as usize).wrapping_mul(layout::DROPPED_STRIDE) % layout::DROPPED.len();
        self.region(layout::DROPPED)[offset / 8].fetch_add(count, Relaxed);
    }

    /// How many records all threads could not write.
    pub fn dropped(self) -> u64 {
        let counts = self.region(layout::DROPPED).iter().step_by(layout::DROPPED_STRIDE / 8);
        counts.map(Word::get).fold(self.word(DROPPED).get(), u64::saturating_add)
    }

    /// Notes that something ran out.
    pub fn note_limit(self, limit: Limit) {
        self.word(LIMITS).fetch_or(1 << limit as u8, Relaxed);
    }

    /// Takes back that something ran out.
    pub fn clear_limit(self, limit: Limit) {
        self.word(LIMITS).fetch_and(!(1 << limit as u8), Relaxed);
    }

    /// Notes what has set the file's cap, for the advice that goes with a limit.
    pub fn note_cap(self, capped_by: CappedBy) {
        self.word(LIMITS).fetch_or(capped_by.bits(), Relaxed);
    }

    /// Says how the run ends. Safe in a signal handler.
    pub fn set_ending(self, ending: &Ending<&str>) {
        self.word(OPEN_SIGNAL).set(0);
        self.store_ending(ENDING, ending);
    }

    /// Says how the run ends if the handler of a signal ends it. Safe in a signal handler.
    pub fn set_open_signal(self, ending: &Ending<&str>) {
        self.word(ENDING).set(0);
        self.store_ending(OPEN_SIGNAL, ending);
    }

    /// Has the open signal stand as the run's ending, or no longer.
    pub fn end_by_open_signal(self, ends: bool) {
        self.word(ENDING).store(if ends { self.word(OPEN_SIGNAL).get() } else { 0 }, Release);
    }

    fn store_ending(self, guard: usize, ending: &Ending<&str>) {
        word::write_guarded(self.word(guard), ending.kind as u64, || {
            self.word(ENDING_CODE).set(ending.code as u64);
            self.word(ENDING_TID).set(ending.tid.into());
            self.word(ENDING_ADDRESS).set(ending.address);
            self.word(ENDING_INSTRUCTION).set(ending.instruction);
            self.store_anchor(ENDING_ANCHOR, &ending.at);
            let text = text::prefix(ending.text, ENDING_TEXT.len() * 8);
            word::store_bytes(self.words(ENDING_TEXT), text.as_bytes());
        });
    }

    /// The words of the [`SignalStack`].
    pub fn signal_stack(self) -> &'a [AtomicU64] {
        self.words(SIGNAL_STACK)
    }

    /// How the run said that it ends.
    pub fn ending(self) -> Option<Ending> {
        self.load_ending(ENDING)
    }

    fn load_ending(self, guard: usize) -> Option<Ending> {
        let read = || {
            Some(Ending {
                kind: EndingKind::from_code(self.word(guard).get())?,
                code: self.word(ENDING_CODE).get() as i32,
                tid: self.word(ENDING_TID).get() as u32,
                address: self.word(ENDING_ADDRESS).get(),
                instruction: self.word(ENDING_INSTRUCTION).get(),
                at: self.load_anchor(ENDING_ANCHOR),
                text: text::from_padded(&word::load_bytes(self.words(ENDING_TEXT), usize::MAX)),
            })
        };
        word::read_guarded(self.word(guard), read)?.1
    }

    fn filter_slots(self) -> std::slice::ChunksExact<'a, AtomicU64> {
        self.region(layout::FILTERS).chunks_exact(FILTER_SLOT_WORDS)
    }

    /// Sets a filter that [`filter::check`] has passed, and makes every site consult it. Any
    /// process may call this at any time.
    pub fn set_filter(self, filter: &str, wall: u64) {
        let number = self.word(FILTER_COUNT).fetch_add(1, Relaxed).wrapping_add(1);
        let mut slots = self.filter_slots();
        if let Some(slot) = slots.nth((number % slots.len() as u64) as usize) {
            word::write_guarded(&slot[0], number, || {
                slot[1].set(wall);
                slot[2].set(filter.len() as u64);
                word::store_bytes(&slot[3..], filter.as_bytes());
            });
        }
        // Pairs with the fence after a site stores its switch: one of the two sees the other.
        fence(SeqCst);
        self.region(layout::SWITCHES).iter().for_each(|switches| switches.set(0));
    }

    /// The number of the filter in force.
    pub fn filter_number(self) -> u64 {
        self.filter_slots().map(|slot| slot[0].get()).max().unwrap_or(0)
    }

    /// The filter in force, without allocating. `None` if the file has been tampered with.
    pub fn filter(self, buffer: &mut [u8; filter::MAX_LEN]) -> Option<&str> {
        let newest = || self.filter_slots().max_by_key(|slot| slot[0].get());
        let (_, (_, len)) = (0..3).find_map(|_| read_filter(newest()?, buffer))?;
        std::str::from_utf8(&buffer[..len]).ok()
    }

    /// The last filters, oldest first.
    pub fn filters(self) -> Vec<FilterChange> {
        let buffer = &mut [0; filter::MAX_LEN];
        let change = |slot: &[AtomicU64]| {
            let (number, (wall, len)) = read_filter(slot, buffer)?;
            let filter = String::from_utf8_lossy(&buffer[..len]).into_owned();
            Some(FilterChange { number, wall, filter })
        };
        let mut changes: Vec<FilterChange> = self.filter_slots().filter_map(change).collect();
        changes.sort_by_key(|change| change.number);
        changes
    }

    /// The run's status, given the two parts of it that are not stored here.
    pub(crate) fn status(self, alive: bool, written: u64) -> Status {
        let ending = self.ending();
        let is_open = |signal: &Ending| ending.is_none() && signal.kind == EndingKind::Signal;
        let open_signal = self.load_ending(OPEN_SIGNAL).filter(is_open);
        let has_stack = |it: &&Ending| matches!(it.kind, EndingKind::Signal | EndingKind::Fatal);
        let signal = ending.iter().chain(&open_signal).find(has_stack);
        Status {
            signal_stack: signal.and_then(|it| SignalStack::load(self.signal_stack(), it.tid)),
            open_signal,
            stop: Default::default(),
            ending,
            alive,
            written,
            dropped: self.dropped(),
            dropped_updates: self.word(DROPPED_UPDATES).get(),
            limits: self.word(LIMITS).get(),
            filters: self.filters(),
            in_flight: Default::default(),
            stories: Vec::new(),
        }
    }
}

/// Copies a slot's filter. Returns its number, then when it was set and its length.
fn read_filter(
    slot: &[AtomicU64],
    buffer: &mut [u8; filter::MAX_LEN],
) -> Option<(u64, (u64, usize))> {
    word::read_guarded(&slot[0], || {
        let len = slot[2].get().min(filter::MAX_LEN as u64) as usize;
        word::load_into(&slot[3..], &mut buffer[..len.next_multiple_of(8)]);
        (slot[1].get(), len)
    })
}
