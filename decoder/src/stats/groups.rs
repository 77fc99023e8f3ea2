//! Counts and distributions by key, in memory that does not grow with the number of keys.
//!
//! If the keys are too many, the first reading only finds those that may be frequent, by the method of
//! Misra and Gries. A second reading counts just those. So each figure that is given is exact, and a
//! frequent key is found wherever in the trace it comes.

use super::{
    Distribution, Figure, Sites, SpanEnds,
    group_key::{GroupKey, GroupLabel, KeyReader},
    tally::Tally,
};
use crate::{
    Result,
    amount::{count, counted},
    parallel,
    source::Trace,
    stream::table::{KnownEntries, RowKeys},
};
use foldhash::HashMap;
use serde::Serialize;
use std::{
    cmp::Reverse,
    sync::{Mutex, MutexGuard, PoisonError},
};

/// How many keys are counted.
pub(super) const MAX_KEYS: usize = 200_000;
/// How many bytes of text the keys have in all.
const MAX_TEXT: usize = 32 << 20;
/// The weight of keys at which a core hands over what it has gathered. A short key weighs four.
const MAX_PENDING: usize = 1 << 16;
/// A core also hands over once its tallies have so many scattered buckets, which it counts after as
/// many values.
const MAX_SCATTERED: usize = 1 << 18;
/// How many whole values a core sorts by key before it adds them. They fit its second cache.
const MAX_WAITING: usize = 1 << 15;

/// The records that have one value of a key.
#[derive(Clone, Debug, Serialize)]
pub struct Group {
    /// The value that the records share.
    #[serde(flatten)]
    pub label: GroupLabel,
    /// The numbers that were taken from the records. If the records were only counted, the distribution
    /// has only a count.
    #[serde(flatten)]
    pub values: Distribution,
    /// How the spans ended. Empty unless the numbers are the durations of spans.
    #[serde(flatten)]
    pub ends: SpanEnds,
}

#[derive(Default)]
pub(crate) struct Grouped {
    /// The groups, the largest first.
    pub groups: Vec<Group>,
    /// How many records have keys that are not among `groups`.
    pub others: u64,
    /// No key that is left out of `groups` has more records.
    pub others_at_most: u64,
    /// How many records have no key: their site lacks it, or their value is cut off or redacted.
    pub keyless: u64,
}

impl Grouped {
    pub(super) fn new(mut groups: Vec<Group>) -> Self {
        groups.sort_unstable_by(|a, b| {
            b.values.count.cmp(&a.values.count).then_with(|| a.label.cmp(&b.label))
        });
        Self { groups, ..Self::default() }
    }

    /// What the groups lack, in words. `noun` is what was grouped by `key`.
    pub fn omissions(&self, noun: &str, key: &str) -> Vec<String> {
        let others = (self.others > 0).then(|| {
            let (others, most) = (counted(self.others, noun), count(self.others_at_most));
            format!(
                "{key} has too many values: left out {others} under values with at most {most} each"
            )
        });
        let keyless = (self.keyless > 0)
            .then(|| format!("left out {} without `{key}`", counted(self.keyless, noun)));
        others.into_iter().chain(keyless).collect()
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum KeySearch {
    /// Every key so far is counted.
    #[default]
    All,
    /// There were too many keys, and the frequent ones are being sought.
    Searching,
    /// No new keys are taken.
    Chosen,
}

/// The records of one key.
#[derive(Default)]
struct KeyRecords {
    count: u64,
    /// The records' values. Absent while the records are only counted.
    values: Option<Box<(Tally, SpanEnds)>>,
}

impl KeyRecords {
    #[inline(always)]
    fn values(&mut self) -> &mut (Tally, SpanEnds) {
        self.values.get_or_insert_with(|| Box::new((Tally::sparse(), SpanEnds::default())))
    }
}

#[derive(Default)]
struct KeyCounts {
    stage: KeySearch,
    groups: HashMap<GroupKey<'static>, KeyRecords>,
    text: usize,
    /// How much any key's count may have lost in the search.
    slack: u64,
    others: u64,
    keyless: u64,
}

impl KeyCounts {
    fn add(&mut self, key: GroupKey<'static>, slot: KeyRecords, most: usize) {
        let (group, len) = (self.groups.get_mut(&key), key.text_len());
        let group = match group {
            Some(group) => group,
            None if self.stage == KeySearch::Chosen => return self.others += slot.count,
            None => {
                self.text += len;
                self.groups.entry(key).or_default()
            }
        };
        group.count += slot.count;
        match (&mut group.values, slot.values.filter(|_| self.stage != KeySearch::Searching)) {
            (Some(all), Some(more)) => {
                all.0.merge(&more.0);
                all.1.add(more.1);
            }
            (all @ None, more) => *all = more,
            (Some(_), None) => {}
        }
        if self.stage == KeySearch::All && (self.groups.len() > most || self.text > MAX_TEXT) {
            self.stage = KeySearch::Searching;
            self.groups.values_mut().for_each(|group| group.values = None);
        }
        if self.groups.len() > MAX_KEYS || self.text > MAX_TEXT {
            let lost = self.keep_largest(self.groups.len() / 2);
            self.groups.values_mut().for_each(|group| group.count -= lost);
        }
    }

    /// Drops all but `kept` groups. Returns the greatest count that went, which adds to the slack.
    fn keep_largest(&mut self, kept: usize) -> u64 {
        let mut all = Vec::from_iter(self.groups.drain());
        let lost = match kept < all.len() {
            true => {
                all.select_nth_unstable_by_key(kept, |(_, group)| Reverse(group.count)).1.1.count
            }
            false => 0,
        };
        all.truncate(kept);
        self.text = all.iter().map(|(key, _)| key.text_len()).sum();
        self.groups.extend(all);
        self.slack += lost;
        lost
    }
}

/// The groups that all cores add to.
pub(crate) struct Groups<'t> {
    pub keys: KeyReader<'t>,
    most: usize,
    table: Mutex<KeyCounts>,
}

impl<'t> Groups<'t> {
    /// Groups of the records of `sites` by the key `name`. It keeps the `most` largest.
    pub fn new(trace: &'t Trace, sites: &Sites<'t>, name: &str, most: usize) -> Result<Self> {
        Ok(Self { keys: KeyReader::new(trace, sites, name)?, most, table: Mutex::default() })
    }

    fn table(&self) -> MutexGuard<'_, KeyCounts> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Has `read` add all records through [`Self::pending`], and again if their keys are too many.
    pub fn gather<T>(&self, read: impl Fn() -> Result<T>) -> Result<(T, Grouped)> {
        let mut result = read()?;
        if self.table().stage == KeySearch::Searching {
            let mut table = self.table();
            table.keep_largest(self.most);
            table.groups.values_mut().for_each(|group| group.count = 0);
            (table.stage, table.keyless) = (KeySearch::Chosen, 0);
            drop(table);
            result = read()?;
        }
        let KeyCounts { groups, slack, others, keyless, .. } = std::mem::take(&mut *self.table());
        let group = |(key, KeyRecords { count, values })| {
            // A live ring may have lost a key between the two readings.
            let (values, ends) = values.map(|it| (it.0.values(), it.1)).unwrap_or_default();
            (count > 0).then_some(Group {
                label: self.keys.label(key),
                values: Distribution { count, ..values },
                ends,
            })
        };
        // Tallies have thousands of buckets each. A count alone is not worth a turn at the queue.
        let (tallied, untallied): (Vec<_>, Vec<_>) =
            groups.into_iter().partition(|it| it.1.values.is_some());
        let add = |all: &mut Vec<Group>, entry| {
            all.extend(group(entry));
            true
        };
        let tallied =
            parallel::run(tallied.into_iter(), usize::MAX, Vec::new, add).into_iter().flatten();
        let all = Grouped::new(untallied.into_iter().filter_map(group).chain(tallied).collect());
        Ok((result, Grouped { others, others_at_most: slack.min(others), keyless, ..all }))
    }

    pub fn pending(&self) -> Pending<'_> {
        let (places, weight, values, spans, waiting, by_code, entries, all) = Default::default();
        let slots = vec![KeyRecords::default()];
        Pending {
            groups: self,
            places,
            slots,
            weight,
            values,
            spans,
            waiting,
            by_code,
            entries,
            all,
        }
    }
}

/// What one core has yet to add to the groups. The core adds it when it is full or dropped.
pub(crate) struct Pending<'g> {
    pub groups: &'g Groups<'g>,
    /// Indices into `slots`: a borrowed key can be looked up only for reading.
    places: HashMap<GroupKey<'static>, u32>,
    /// The slots. The first is for the records without a key.
    slots: Vec<KeyRecords>,
    weight: usize,
    /// How many values the core has taken since it last counted its scattered buckets.
    values: usize,
    /// By place: how many spans without deadlines its slot's ends have yet to count.
    spans: Vec<u64>,
    /// How many whole values its slots have yet to add, and those values by place. A slot adds
    /// many at a time, so that its tally is seldom fetched.
    waiting: (usize, Vec<Vec<u64>>),
    /// Room to count the rows of each code in.
    by_code: Vec<u32>,
    /// The index of one run, and for each of that run's sites, by id, the places of the site's keys as
    /// they are stored.
    entries: (usize, HashMap<u16, KnownEntries>),
    /// The values that the core has handed over, with and without keys.
    all: Tally,
}

impl Pending<'_> {
    /// Lends out the places of a site's keys, for [`Self::keep_entries`] to take back.
    pub fn take_entries(&mut self, run: usize, site: u16) -> KnownEntries {
        let known = self.entries.1.remove(&site).filter(|_| self.entries.0 == run);
        known.filter(|it| it.len() < MAX_PENDING).unwrap_or_default()
    }

    pub fn keep_entries(&mut self, run: usize, site: u16, known: KnownEntries) {
        if std::mem::replace(&mut self.entries.0, run) != run {
            self.entries.1.clear();
        }
        self.entries.1.insert(site, known);
    }

    /// Hands over what is pending, and returns the values of all its groups together.
    pub fn finish(mut self) -> Tally {
        self.hand_over();
        std::mem::take(&mut self.all)
    }

    /// Where the records with a key go, until the next [`Self::relieve`].
    #[inline(always)]
    pub fn place(&mut self, key: Option<GroupKey<'_>>) -> u32 {
        let Some(key) = key else { return 0 };
        let places: &HashMap<GroupKey<'_>, u32> = &self.places;
        places.get(&key).copied().unwrap_or_else(|| self.add_key(key))
    }

    #[inline(never)]
    fn add_key(&mut self, key: GroupKey<'_>) -> u32 {
        self.weight += 4 + key.text_len() / 16;
        self.places.insert(key.into_owned(), self.slots.len() as u32);
        self.slots.push(KeyRecords::default());
        self.slots.len() as u32 - 1
    }

    /// Adds a record, and its value unless it is only counted.
    #[inline(always)]
    pub fn add(&mut self, place: u32, value: Option<Figure>) {
        let slot = &mut self.slots[place as usize];
        slot.count += 1;
        if let Some(value) = value {
            slot.values().0.add(value);
            self.values += 1;
        }
    }

    /// Adds records that are only counted.
    pub fn count_all(&mut self, keys: &RowKeys) {
        keys.count(&mut self.by_code, |place, count| self.slots[place as usize].count += count);
    }

    /// Adds records with their whole values.
    pub fn add_wholes(&mut self, keys: &RowKeys, values: &[u64]) {
        let (count, waiting) = &mut self.waiting;
        waiting.resize_with(self.slots.len(), Vec::new);
        let waiting = &mut waiting[..];
        keys.iter().zip(values).for_each(|(place, &value)| waiting[place as usize].push(value));
        *count += values.len();
        if *count > MAX_WAITING {
            self.add_waiting();
        }
    }

    fn add_waiting(&mut self) {
        self.values += std::mem::take(&mut self.waiting.0);
        for (slot, values) in self.slots.iter_mut().zip(&mut self.waiting.1) {
            let len = values.len();
            if len > 0 {
                slot.count += len as u64;
                slot.values().0.add_later(values);
            }
            values.clear();
            // A key that was frequent once must not keep its room.
            values.shrink_to(4 * len + 16);
        }
    }

    /// Adds how spans ended whose durations were added.
    #[inline]
    pub fn add_ends(&mut self, place: u32, ends: SpanEnds) {
        self.slots[place as usize].values().1.add(ends);
    }

    /// As [`Self::add_ends`], for spans that have neither a timetable nor failed.
    pub fn count_spans(&mut self, keys: &RowKeys) {
        self.spans.resize(self.slots.len(), 0);
        keys.count(&mut self.by_code, |place, count| self.spans[place as usize] += count);
    }

    /// Hands over what is pending, if that is much.
    #[inline(always)]
    pub fn relieve(&mut self) {
        if self.weight > MAX_PENDING || self.values > MAX_SCATTERED && self.is_scattered() {
            self.hand_over();
        }
    }

    #[inline(never)]
    fn is_scattered(&mut self) -> bool {
        self.values = 0;
        let tallies = self.slots.iter().filter_map(|slot| slot.values.as_ref());
        tallies.map(|it| it.0.scattered()).sum::<usize>() > MAX_SCATTERED
    }

    #[inline(never)]
    fn hand_over(&mut self) {
        self.add_waiting();
        self.waiting.1.clear();
        for (slot, spans) in self.slots.iter_mut().zip(self.spans.drain(..)).filter(|it| it.1 > 0) {
            slot.values().1.add(SpanEnds { spans, failed: Some(0), ..SpanEnds::default() });
        }
        for (tally, _) in self.slots.iter_mut().filter_map(|slot| slot.values.as_deref_mut()) {
            tally.catch_up();
            self.all.merge(tally);
        }
        self.entries.1.clear();
        let mut table = self.groups.table();
        for (key, place) in self.places.drain() {
            let slot = std::mem::take(&mut self.slots[place as usize]);
            if slot.count > 0 {
                table.add(key, slot, self.groups.most);
            }
        }
        table.keyless += std::mem::take(&mut self.slots[0]).count;
        self.slots.truncate(1);
        (self.weight, self.values) = (0, 0);
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.hand_over();
    }
}
