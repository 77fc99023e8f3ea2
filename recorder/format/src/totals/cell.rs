//! The layout of cells: a head word, then a body. A block's `USED` word publishes them.

use crate::{batch::NAME_LEN, layout::block, wire::Malformed, word::Word};

/// What a cell holds. A reader skips kinds that it does not know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// How many threads have used the lane; then the latest one's ids and name.
    Owner = 1,
    /// A total.
    Counter,
    /// See [`summary`].
    Summary,
    /// One page of a histogram's [`counts`].
    Buckets,
    /// See [`worst`].
    Worst,
    /// See [`gauge`]. All threads share it.
    Gauge,
    /// Count, skip and limit. All threads share it.
    DebugCounter,
    /// A counter's amounts in one [`Band`](super::Band): a [`wide_sum`].
    BandCounter,
    /// See [`band_summary`].
    BandSummary,
    /// One page of the counts that go with a [`Kind::BandSummary`].
    BandBuckets,
    /// See [`dropped`]. All threads share it.
    Dropped,
    /// See [`Peak`](super::Peak).
    Peak,
    /// One slot of [`worst`], and then its causes if it has room for those.
    WorstSlot,
}

impl Kind {
    /// The kind that a file stores as `code`.
    pub fn from_code(code: u8) -> Option<Self> {
        use Kind::*;
        let of_version_1 = [Owner, Counter, Summary, Buckets, Worst, Gauge, DebugCounter];
        let later = [BandCounter, BandSummary, BandBuckets, Dropped, Peak, WorstSlot];
        of_version_1.into_iter().chain(later).nth(usize::from(code).wrapping_sub(1))
    }

    /// The least length of such a cell's body.
    pub const fn least_words(self) -> usize {
        match self {
            Kind::Buckets | Kind::BandBuckets => counts::NARROWEST,
            _ => self.words(),
        }
    }

    /// The usual length of such a cell's body.
    pub const fn words(self) -> usize {
        match self {
            Kind::Owner => 2 + NAME_LEN / 8,
            Kind::Counter => 1,
            Kind::Peak => super::Peak::WORDS,
            Kind::Summary => 6,
            Kind::Buckets | Kind::BandBuckets => super::bucket::PER_PAGE,
            Kind::BandCounter => wide_sum::WORDS,
            Kind::BandSummary => band_summary::UNBUCKETED + 1,
            Kind::Dropped => dropped::IDS,
            Kind::Worst => worst::SLOTS * worst::WORDS,
            Kind::WorstSlot => worst::WORDS,
            // With the head, these bodies fill one cache line.
            Kind::Gauge | Kind::DebugCounter => 7,
        }
    }
}

/// A cell's first word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    /// A [`Kind`].
    pub kind: u8,
    /// For buckets, which page.
    pub page: u8,
    /// The length of the body.
    pub words: u16,
    /// The metric's id.
    pub metric: u16,
    /// For the kinds that have one, the code of a [`Band`](super::Band).
    pub band: u16,
}

impl Head {
    /// The head of a cell of the usual length, with no page or band.
    pub const fn new(kind: Kind, metric: u16) -> Self {
        Self { kind: kind as u8, page: 0, words: kind.words() as u16, metric, band: 0 }
    }

    /// The head as it is stored.
    pub fn to_word(self) -> u64 {
        let Self { kind, page, words, metric, band } = self;
        let low = u64::from(kind) | u64::from(page) << 8 | u64::from(words) << 16;
        low | u64::from(metric) << 32 | u64::from(band) << 48
    }

    /// Undoes [`to_word`](Self::to_word).
    pub fn from_word(word: u64) -> Self {
        let (words, metric) = ((word >> 16) as u16, (word >> 32) as u16);
        Self { kind: word as u8, page: (word >> 8) as u8, words, metric, band: (word >> 48) as u16 }
    }
}

/// Takes a cell's lane, head and body.
pub(super) type Visit<'f, 'a, W> = dyn FnMut(u32, Head, &'a [W]) -> Result<(), Malformed> + 'f;

/// Visits a block's cells after the first `walked` words, and moves `walked` on past them.
pub(super) fn walk_block<'a, W: Word>(
    block: &'a [W],
    walked: &mut usize,
    visit: &mut Visit<'_, 'a, W>,
) -> Result<(), Malformed> {
    let overfull = Malformed("a block of totals claims more than it holds");
    let (words, _) = block::contents(block).ok_or(overfull)?;
    while let Some(head) = words.get(*walked) {
        let head = Head::from_word(head.get());
        let body = words[*walked + 1..].get(..head.words.into());
        let body = body.ok_or(Malformed("a cell overruns its block"))?;
        visit(block[block::LANE].get() as u32, head, body)?;
        *walked += 1 + body.len();
    }
    Ok(())
}

/// A histogram's exact figures. The count is that of its buckets, plus `UNBUCKETED` and `LATEST`.
pub mod summary {
    use crate::word::Word;
    use std::sync::atomic::Ordering::Release;

    /// The least value; all ones at first.
    pub const MIN: usize = 0;
    /// The greatest value.
    pub const MAX: usize = 1;
    /// The low half of the sum.
    pub const SUM: usize = 2;
    /// The high half of the sum.
    pub const SUM_HIGH: usize = 3;
    /// Values whose page found no room.
    pub const UNBUCKETED: usize = 4;
    /// One more than the latest duration, which no bucket counts yet; or zero. The next span
    /// counts it, so that no address has to wait for the clock.
    pub const LATEST: usize = 5;
    /// Only in a longer cell: no value that the histogram's worst spans lack is greater.
    pub const UNLISTED: usize = 6;

    /// Makes zeroed words a summary of no values.
    pub fn format<W: Word>(body: &[W]) {
        body[MIN].set(u64::MAX);
    }

    /// Takes `value` into the extremes and the sum. [`count`] or [`defer`] must follow.
    #[inline(always)]
    pub fn add<W: Word>(body: &[W; 6], value: u64) {
        if value > body[MAX].get() {
            rarely();
            body[MAX].set(value);
        }
        add_below_greatest(body, value);
    }

    /// Whether [`add`] would change only one word of the sum, so that no death can tear it.
    #[inline(always)]
    pub fn has_room<W: Word>(body: &[W; 6], value: u64) -> bool {
        body[SUM].get().checked_add(value).is_some()
    }

    /// As [`add`], if the sum [has room](has_room) and `value` is no new greatest.
    #[inline(always)]
    pub fn add_if_ordinary<W: Word>(body: &[W; 6], value: u64) -> Option<()> {
        if value > body[MAX].get() {
            rarely();
            return None;
        }
        body[SUM].set(body[SUM].get().checked_add(value)?);
        if value < body[MIN].get() {
            rarely();
            body[MIN].set(value);
        }
        Some(())
    }

    /// As [`add`], for a value that is known not to be a new greatest.
    #[inline(always)]
    pub fn add_below_greatest<W: Word>(body: &[W; 6], value: u64) {
        if value < body[MIN].get() {
            rarely();
            body[MIN].set(value);
        }
        let (low, carries) = body[SUM].get().overflowing_add(value);
        body[SUM].set(low);
        if carries {
            rarely();
            body[SUM_HIGH].set(body[SUM_HIGH].get().wrapping_add(1));
        }
    }

    /// Adds one to a bucket or to [`UNBUCKETED`]. Whoever sees the new count sees extremes that cover
    /// its value.
    #[inline(always)]
    pub fn count<W: Word>(count: &W) {
        count.store(count.get().wrapping_add(1), Release);
    }

    /// Makes `value` the [`LATEST`], once the previous value is [counted](count).
    #[inline(always)]
    pub fn defer<W: Word>(body: &[W; 6], value: u64) {
        body[LATEST].store(value + 1, Release);
    }

    #[cold]
    #[inline(always)]
    fn rarely() {}
}

/// A page of counts. Each has as many bits as the cell has words, so they fill it, from the lowest
/// bits of the first word on. Once a count is full the page goes on in a wider cell, and the cells add up.
pub mod counts {
    use crate::{totals::bucket::PER_PAGE, word::Word};
    use std::sync::atomic::Ordering::Release;

    /// The bits of the narrowest count. All widths are powers of two.
    pub const NARROWEST: usize = 8;
    /// The bits of the widest count.
    pub const WIDEST: usize = PER_PAGE;

    /// One count: its word, its lowest bit in that word, and its greatest value.
    pub struct Count<'a, W>(&'a W, usize, u64);

    /// The count at `place` in a page, which has at least [`NARROWEST`] words.
    #[inline(always)]
    pub fn at<W>(page: &[W], place: usize) -> Count<'_, W> {
        let bits = page.len().min(WIDEST);
        Count(&page[place * bits / 64], place * bits % 64, u64::MAX >> (64 - bits))
    }

    impl<W: Word> Count<'_, W> {
        /// The count's value.
        #[inline(always)]
        pub fn get(&self) -> u64 {
            self.0.get() >> self.1 & self.2
        }

        /// Whether the count has no room for one more.
        #[inline(always)]
        pub fn is_full(&self) -> bool {
            self.get() == self.2
        }

        /// As [`summary::count`](super::summary::count), in one store. The count must not be full.
        #[inline(always)]
        pub fn add_one(&self) {
            self.0.store(self.0.get().wrapping_add(1 << self.1), Release);
        }
    }

    /// A word that is all one count.
    #[inline(always)]
    pub fn whole<W>(word: &W) -> Count<'_, W> {
        Count(word, 0, u64::MAX)
    }

    /// All counts of a page, in order.
    pub fn all<W: Word>(page: &[W]) -> impl Iterator<Item = u64> {
        (0..PER_PAGE).map(|place| at(page, place).get())
    }
}

/// A sum of 128 bits that is whole at every moment: a version, and two copies of the low and the
/// high word. The version's lowest bit says which copy is current.
pub mod wide_sum {
    use crate::word::Word;
    use std::sync::atomic::Ordering::{Acquire, Release};

    /// The sum's length.
    pub const WORDS: usize = 5;
    /// A reader gives up on a file that another program keeps overwriting.
    const TRIES: usize = 10_000;

    #[inline(always)]
    fn copy_of(version: u64) -> usize {
        1 + (version & 1) as usize * 2
    }

    #[inline(always)]
    fn load<W: Word>(body: &[W], version: u64) -> u128 {
        let at = copy_of(version);
        u128::from(body[at].get()) | u128::from(body[at + 1].get()) << 64
    }

    /// Adds to the sum. There must be one writer.
    #[inline]
    pub fn add<W: Word>(body: &[W], amount: u64) {
        let version = body[0].get();
        let (sum, next) =
            (load(body, version).wrapping_add(amount.into()), version.wrapping_add(1));
        // Whoever sees the old copy change sees that the version has moved on from it.
        W::fence(Release);
        body[copy_of(next)].set(sum as u64);
        body[copy_of(next) + 1].set((sum >> 64) as u64);
        body[0].store(next, Release);
    }

    /// A value that the sum had during the call.
    pub fn read<W: Word>(body: &[W]) -> Option<u128> {
        (0..TRIES).find_map(|_| {
            let version = body[0].acquire();
            let sum = load(body, version);
            W::fence(Acquire);
            (body[0].get() == version).then_some(sum)
        })
    }
}

/// The exact figures of a histogram's magnitudes in one [`Band`](super::Band), after their
/// [`wide_sum`]. The count is that of its buckets, plus `UNBUCKETED`.
pub mod band_summary {
    use super::wide_sum;
    use crate::word::Word;

    /// The least magnitude; all ones at first.
    pub const MIN: usize = wide_sum::WORDS;
    /// The greatest magnitude.
    pub const MAX: usize = MIN + 1;
    /// Values whose page found no room.
    pub const UNBUCKETED: usize = MAX + 1;

    /// Makes zeroed words a summary of no values.
    pub fn format<W: Word>(body: &[W]) {
        body[MIN].set(u64::MAX);
    }

    /// Takes a magnitude into the extremes and the sum. [`count`](super::summary::count) must follow.
    #[inline]
    pub fn add<W: Word>(body: &[W], magnitude: u64) {
        body[MIN].set(body[MIN].get().min(magnitude));
        body[MAX].set(body[MAX].get().max(magnitude));
        wide_sum::add(body, magnitude);
    }
}

/// How many updates were dropped, for each metric from the head's id on. Id zero is for those whose
/// name had no room either.
///
/// A block has several such cells for the same ids, so that threads seldom share a cache line.
pub mod dropped {
    use super::{Head, Kind};
    use crate::{layout::block, totals::Totals, word::Word};
    use std::sync::atomic::Ordering::Release;

    /// How many ids a block is for.
    pub const IDS: usize = 254;
    /// How many cells a block has.
    pub const CELLS: usize = 8;
    /// A block's length in words.
    pub const BLOCK_WORDS: usize = block::HEAD_WORDS + CELLS * (1 + IDS);

    /// The word of a block that counts for `id` in one of its cells.
    pub const fn place(cell: usize, id: usize) -> usize {
        block::HEAD_WORDS + cell * (1 + IDS) + 1 + id % IDS
    }

    /// Fills an empty block with the cells for the ids from `first` on.
    pub fn format<W: Word>(block: &[W], first: u16) {
        let head = Head::new(Kind::Dropped, first).to_word();
        (0..CELLS).for_each(|cell| block[place(cell, 0) - 1].set(head));
        block[block::USED].store((BLOCK_WORDS - block::HEAD_WORDS) as u64 * 8, Release);
    }

    /// All that a block of totals has counted, if it is such a block.
    pub fn sum<W: Word>(block: &[W]) -> u64 {
        let is_ours = |head: Head| head.kind == Kind::Dropped as u8;
        let mut sum = 0u64;
        if block.get(block::HEAD_WORDS).is_some_and(|head| is_ours(Head::from_word(head.get()))) {
            Totals::each_cell(block, |_, body| {
                sum = body.iter().map(W::get).fold(sum, u64::saturating_add);
            });
        }
        sum
    }
}

/// A lane's longest spans of one name, in slots.
pub mod worst {
    use crate::{causes::Breakdown, record::KEPT_PAYLOAD};
    use std::ops::Range;

    /// How many spans are kept.
    pub const SLOTS: usize = 8;
    /// The length of a slot.
    pub const WORDS: usize = PAYLOAD.end;
    /// The span's duration in nanoseconds. This word guards the slot: see
    /// [`write_guarded`](crate::word::write_guarded).
    pub const DURATION: usize = 0;
    /// When the span ended, on the monotonic clock.
    pub const END_MONO: usize = 1;
    /// The ids of the thread that the span ended on.
    pub const THREAD: usize = 2;
    /// The site in 16 bits, the payload's length in 16, the serial of the beginning thread in 32.
    pub const ORIGIN: usize = 3;
    /// The number of the record that began the span.
    pub const BEGIN: usize = 4;
    /// The start of the thread's name.
    pub const NAME: Range<usize> = 5..8;
    /// The start of the span's values.
    pub const PAYLOAD: Range<usize> = 8..8 + KEPT_PAYLOAD / 8;

    /// The length of a cell that has each slot's causes after the slots.
    pub const WITH_CAUSES: usize = SLOTS * (WORDS + Breakdown::WORDS);

    /// A slot's causes, or nothing if the cell has none. The slot's guard covers them.
    pub fn causes<W>(cell: &[W], slot: usize) -> &[W] {
        let all = cell.get(SLOTS * WORDS..).unwrap_or_default();
        let len = all.len() / SLOTS;
        &all[slot * len..][..len]
    }
}

/// A gauge: last, least and greatest as integers, the same as floats, and which was set last.
pub mod gauge {
    use crate::{
        totals::{Gauge, Number},
        word::Word,
    };
    use std::sync::atomic::Ordering::Release;

    const LAST_KIND: usize = 0;
    const INTEGERS: usize = 1;
    const FLOATS: usize = 4;

    /// Makes zeroed words a gauge that was never set.
    pub fn format<W: Word>(body: &[W]) {
        body[INTEGERS + 1].set(i64::MAX as u64);
        body[INTEGERS + 2].set(i64::MIN as u64);
        body[FLOATS + 1].set(f64::INFINITY.to_bits());
        body[FLOATS + 2].set(f64::NEG_INFINITY.to_bits());
    }

    /// Sets the gauge, from any thread. Only a new extreme takes a read-modify-write.
    #[inline]
    pub fn set<W: Word>(body: &[W; 7], value: Number) {
        match value {
            Number::Integer(v) => update(body, INTEGERS, v as u64, |a, b| (a as i64) < b as i64),
            Number::Float(v) => {
                update(body, FLOATS, v.to_bits(), |a, b| f64::from_bits(a) < f64::from_bits(b));
            }
        }
    }

    #[inline]
    fn update<W: Word>(body: &[W; 7], first: usize, bits: u64, less: impl Fn(u64, u64) -> bool) {
        body[first + 1].set_if(bits, |min| less(bits, min));
        body[first + 2].set_if(bits, |max| less(max, bits));
        // Whoever sees the value sees extremes that cover it.
        body[first].store(bits, Release);
        body[LAST_KIND].store(first as u64, Release);
    }

    /// What the gauge was set to, if it ever was.
    pub fn read<W: Word>(body: &[W]) -> Option<Gauge> {
        let kind = body[LAST_KIND].acquire() as usize;
        let three = |at: usize| [body[at].acquire(), body[at + 1].get(), body[at + 2].get()];
        let (integers, floats) =
            (three(INTEGERS).map(|it| it as i64), three(FLOATS).map(f64::from_bits));
        let last = match kind {
            INTEGERS => Number::Integer(integers[0]),
            FLOATS => Number::Float(floats[0]),
            _ => return None,
        };
        let (has_integers, has_floats) = (integers[1] <= integers[2], floats[1] <= floats[2]);
        let extreme = |index: usize, float_wins: bool| match (has_integers, has_floats) {
            (false, false) => last,
            (true, _) if !(has_floats && float_wins) => Number::Integer(integers[index]),
            _ => Number::Float(floats[index]),
        };
        let min = extreme(1, floats[1] < integers[1] as f64);
        Some(Gauge { last, min, max: extreme(2, floats[2] > integers[2] as f64) })
    }
}
