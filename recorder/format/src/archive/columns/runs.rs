//! Folding a column of strings: each is either fresh, or names an earlier fresh string.
//!
//! Strings are interned in one table for all columns and frames, so that a known one is found by a
//! loop which stores nothing but its result.

use super::{PADDING, count_in, fold::mix, mask};

/// The table's buckets, of two slots each.
const BUCKETS: usize = 4 << 10;
/// The low bits of a slot hold an entry's index, and the others more bits of its hash.
const INDEX_BITS: u32 = 20;
/// With more entries, or more bytes of their tails, the table starts afresh at the next column.
const MAX_KEPT: (usize, usize) = (4 << 10, 256 << 10);

/// How many runs are looked up before the new ones among them are added.
const STRIP: usize = u64::BITS as usize;

const KEY_WORDS: usize = PADDING / 8;
/// So many bytes of a run are hashed and compared at once, with no branch on its length.
const KEY_BYTES: usize = PADDING - 2;

/// A string, or other bytes with a two-byte head that counts them.
#[derive(Clone, Copy, Default)]
pub(super) struct ByteRun {
    /// Where the run's bytes start in the batch. At least two bytes come before them.
    pub start: u32,
    pub head: u16,
}

impl ByteRun {
    #[inline(always)]
    pub fn len(self) -> usize {
        count_in(self.head.into())
    }

    /// The run's bytes beyond those of its [`RunKey`].
    fn tail(self, batch: &[u8]) -> &[u8] {
        batch[self.start as usize..].get(KEY_BYTES..self.len()).unwrap_or_default()
    }
}

/// A run's head and the start of its bytes, padded with zeros.
#[derive(Clone, Copy)]
struct RunKey([u64; KEY_WORDS]);

/// For each length, the bits of a [`RunKey`] that a run's bytes fill.
static KEY_MASKS: [RunKey; KEY_BYTES + 1] = {
    let (mut masks, mut len) = ([RunKey([0; KEY_WORDS]); KEY_BYTES + 1], 1);
    while len <= KEY_BYTES {
        masks[len] = masks[len - 1];
        masks[len].0[(len + 1) / 8] = mask((len + 1) % 8 + 1);
        masks[len].0[0] &= !0xffff;
        len += 1;
    }
    masks
};

impl RunKey {
    /// The key of a run whose key has only zeros after `WORDS` words.
    #[inline(always)]
    fn new<const WORDS: usize>(batch: &[u8], run: ByteRun) -> Self {
        let words = batch[run.start as usize - 2..][..PADDING].as_chunks().0;
        let masks = &KEY_MASKS[run.len().min(KEY_BYTES)].0;
        let word = |at| if at < WORDS { u64::from_le_bytes(words[at]) & masks[at] } else { 0 };
        let mut key = std::array::from_fn(word);
        key[0] |= u64::from(run.head);
        Self(key)
    }

    /// The rotations keep equal changes in two words from cancelling.
    #[inline(always)]
    fn hash(&self) -> u64 {
        let join = |a: u64, b: u64, c: u64| (a.rotate_left(21) ^ b).rotate_left(21) ^ c;
        let [a, b, c, d, e, f] = self.0;
        let halves = [join(e, c, a) ^ 0x9e37_79b9_7f4a_7c15, join(f, d, b) ^ 0xd6e8_feb8_6659_fd93];
        let product = u128::from(halves[0]) * u128::from(halves[1]);
        product as u64 ^ (product >> 64) as u64
    }

    /// Keys with equal heads have equal lengths, so the zeros after a short key need no comparing.
    #[inline(always)]
    fn starts_with<const WORDS: usize>(&self, words: &[u64; WORDS]) -> bool {
        self.0.iter().zip(words).fold(0, |all, (a, b)| all | (a ^ b)) == 0
    }
}

/// The bucket for a hash, and the bits that its slot has above the index.
#[inline(always)]
fn place(hash: u64) -> (usize, u32) {
    ((hash >> (64 - BUCKETS.ilog2())) as usize, ((hash >> 40) as u32) << INDEX_BITS)
}

/// Folds columns of runs. A code is zero for the next fresh run, and else the number of an earlier
/// one, from 1. A run that the table has forgotten is fresh again, so no input makes folding slow.
#[derive(Default)]
pub(super) struct RunFolder {
    /// A slot of zero is empty.
    buckets: Vec<[u32; 2]>,
    /// A key for each entry. The first key matches no run.
    keys: Vec<RunKey>,
    /// Where `tails` has the rest of each entry's bytes.
    tail_starts: Vec<u32>,
    tails: Vec<u8>,
    /// The keys of the runs that are being looked up.
    strip: Vec<u64>,
    /// Each entry's code in one column.
    codes: Vec<u32>,
}

impl RunFolder {
    /// Prepares for a column.
    pub fn start(&mut self) {
        if !(1..=MAX_KEPT.0).contains(&self.keys.len()) || self.tails.len() > MAX_KEPT.1 {
            self.buckets.clear();
            self.buckets.resize(BUCKETS, [0; 2]);
            self.keys.clear();
            // An empty run has no bytes.
            self.keys.push(RunKey([1 << 16, 0, 0, 0, 0, 0]));
            self.tail_starts.truncate(1);
            self.tail_starts.resize(1, 0);
            self.tails.clear();
        }
    }

    /// Fills `entries` with the entries of `runs`, which end before the padding of `batch`.
    pub fn look_up(&mut self, batch: &[u8], runs: &[ByteRun], entries: &mut [u64]) {
        let guess = match runs.iter().map(|run| run.len() as i16).max().unwrap_or(0) {
            ..=6 => Self::guess::<1>,
            7..=14 => Self::guess::<2>,
            15..=30 => Self::guess::<4>,
            _ => Self::guess::<KEY_WORDS>,
        };
        for (runs, entries) in runs.chunks(STRIP).zip(entries.chunks_mut(STRIP)) {
            let mut missed = guess(self, batch, runs, entries);
            while missed != 0 {
                let row = missed.trailing_zeros() as usize;
                entries[row] = self.find_or_add(batch, runs[row]) as u64;
                missed &= missed - 1;
            }
        }
    }

    /// Turns a column's entries into codes, and leaves only the fresh ones in its `runs`.
    pub fn finish(&mut self, runs: &mut Vec<ByteRun>, entries: &mut [u64]) {
        self.codes.resize(self.keys.len(), 0);
        let (codes, mut fresh) = (&mut self.codes[..], Vec::new());
        for (row, entry) in entries.iter_mut().enumerate() {
            let index = *entry as usize;
            *entry = codes[index].into();
            if *entry == 0 {
                runs[fresh.len()] = runs[row];
                fresh.push(index);
                codes[index] = fresh.len() as u32;
            }
        }
        runs.truncate(fresh.len());
        fresh.into_iter().for_each(|index| codes[index] = 0);
    }

    /// Finds the short runs that are in their own buckets. Returns a bit for each other run. Short
    /// loops with no branch on the data let the processor work on many runs at once.
    fn guess<const WORDS: usize>(
        &mut self,
        batch: &[u8],
        runs: &[ByteRun],
        entries: &mut [u64],
    ) -> u64 {
        let Some(buckets) = self.buckets.first_chunk::<BUCKETS>() else { return 0 };
        self.strip.resize(STRIP * KEY_WORDS, 0);
        let keys = self.strip.as_chunks_mut::<WORDS>().0;
        for ((&run, kept), entry) in runs.iter().zip(&mut *keys).zip(&mut *entries) {
            let key = RunKey::new::<WORDS>(batch, run);
            kept.copy_from_slice(&key.0[..WORDS]);
            *entry = key.hash();
        }
        let last = self.keys.len() as u32 - 1;
        for entry in &mut *entries {
            let (bucket, check) = place(*entry);
            let [first, second] = buckets[bucket].map(|slot| slot ^ check);
            *entry = first.min(second).min(last).into();
        }
        let rows = runs.iter().zip(&keys[..runs.len()]).zip(&*entries).rev();
        rows.fold(0, |missed, ((run, key), &entry)| {
            let is_short = WORDS < KEY_WORDS || run.len() <= KEY_BYTES;
            missed << 1 | u64::from(!(self.keys[entry as usize].starts_with(key) & is_short))
        })
    }

    /// The index of a run's entry.
    #[inline(never)]
    fn find_or_add(&mut self, batch: &[u8], run: ByteRun) -> usize {
        let (key, tail) = (RunKey::new::<KEY_WORDS>(batch, run), run.tail(batch));
        let (bucket, check) =
            place(if tail.is_empty() { key.hash() } else { mix_bytes(key.hash(), tail) });
        let slots = self.buckets.as_flattened_mut();
        let mut free = 2 * bucket;
        for at in (free..free + 4).map(|at| at % (2 * BUCKETS)) {
            let index = (slots[at] ^ check) as usize;
            if slots[at] == 0 {
                free = at;
                break;
            } else if self.keys.get(index).is_some_and(|known| known.starts_with(&key.0))
                && (tail.is_empty()
                    || self.tails[self.tail_starts[index] as usize..].starts_with(tail))
            {
                return index;
            }
        }
        slots[free] = check | self.keys.len() as u32;
        self.keys.push(key);
        self.tail_starts.push(self.tails.len() as u32);
        self.tails.extend_from_slice(tail);
        self.keys.len() - 1
    }
}

/// Replaces `out` with the bytes of `runs`, which end before the padding of `batch`.
pub(super) fn join(batch: &[u8], runs: &[ByteRun], out: &mut Vec<u8>) {
    let (len, mut at) = (runs.iter().map(|run| run.len()).sum::<usize>(), 0);
    out.resize(len + PADDING, 0);
    for run in runs {
        let (from, to) = (&batch[run.start as usize..], &mut out[at..]);
        // A copy of a fixed length needs no call.
        match run.len() {
            ..=PADDING => to[..PADDING].copy_from_slice(&from[..PADDING]),
            len => to[..len].copy_from_slice(&from[..len]),
        }
        at += run.len();
    }
    out.truncate(len);
}

/// Mixes `bytes` into `hash`.
fn mix_bytes(hash: u64, bytes: &[u8]) -> u64 {
    let last = match bytes.last_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => bytes.iter().fold(1, |word, &byte| word << 8 | u64::from(byte)),
    };
    let words = bytes.as_chunks().0.iter();
    words.fold(mix(hash ^ last), |hash, &word| mix(hash ^ u64::from_le_bytes(word)))
}
