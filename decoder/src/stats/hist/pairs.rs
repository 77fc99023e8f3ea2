//! The time from one event to another that belongs with it.

use super::{Collector, Histogram, Plan};
use crate::{
    source::Trace,
    stats::{Figure, GroupKey, Sites},
    stream::{
        Condition, DURATION, Entry, FieldReader, Filter, Matcher, Merge, RawKind, RecordRef,
        text_of,
    },
};
use foldhash::{HashMap, HashSet};
use ringtape_format::{catalog::Unit, run::fact, value::Value};
use std::cell::RefCell;

/// A start is given up once between this and twice as many later ones are waiting.
const MAX_WAITING: usize = 1 << 20;

/// How long before its start an end on another thread may be stamped, in nanoseconds. An event
/// reads the clock without waiting for earlier instructions, such as the load that got it its work.
const MAX_LEAD: u64 = 1000;

/// The power of ten, in nanoseconds, below which the times of a trace's events mean nothing.
pub(super) fn resolution(trace: &Trace) -> u64 {
    let is_coarse = trace.runs.iter().any(|run| run.info.fact(fact::CLOCK) == "coarse");
    // The coarse clock is read each millisecond. With any other, a time is good to a few cache misses.
    if is_coarse { 1_000_000 } else { 100 }
}

/// The indices of a record's run and thread, and its number.
type Identity = (usize, usize, u64);

fn identity(entry: &Entry<'_>) -> Identity {
    (entry.run.index, entry.thread.index, entry.number)
}

/// Which events begin and end a pair, and the field of each that tells which belong together.
/// Without one, a start belongs with the next end on its thread.
pub(super) struct Pairing<'a, 't> {
    pub starts: &'a Sites<'t>,
    pub ends: &'a Sites<'t>,
    pub keys: Option<(&'a str, &'a str)>,
    /// The ends that a reading took for early ones of the start just after them, until that start's
    /// real end came. Their own starts are gone, and their ids were used again. The next reading
    /// leaves them out.
    pub orphans: RefCell<HashSet<Identity>>,
}

/// The two events may have the same id in different types.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Id {
    Unsigned(u64),
    Other(Box<str>),
}

impl Id {
    fn of(value: &Value<'_>) -> Option<Self> {
        match value {
            &Value::Unsigned(id) => Some(Self::Unsigned(id)),
            &Value::Signed(id @ 0.., _) => Some(Self::Unsigned(id as u64)),
            Value::Struct(_, parts) if parts.len() == 1 => Self::of(&parts[0]),
            _ if value.is_cut() => None,
            _ => {
                let text = text_of(value);
                let number = text.parse().ok().filter(|id: &u64| id.to_string() == text);
                Some(number.map_or(Self::Other(text.into()), Self::Unsigned))
            }
        }
    }
}

/// What a pair needs to know of one of its events.
#[derive(Clone)]
struct Side {
    mono: u64,
    /// A bit for each of the [`Tests`] that it passed.
    passed: u64,
    key: Option<Box<GroupKey<'static>>>,
    /// For a start: the early end that it was paired with.
    early_end: Option<Box<Identity>>,
}

/// A filter in parts, each of which must hold for the start or the end: the two seldom have the
/// same fields.
struct Tests<'t> {
    parts: Vec<(Filter, Matcher<'t>)>,
    /// The conditions on the time between the two.
    durations: Vec<Condition>,
}

impl<'t> Tests<'t> {
    fn new(trace: &'t Trace, filter: &Filter) -> Self {
        let all = filter.conditions().iter().map(|it| Condition::clone(it));
        let (durations, others): (_, Vec<_>) = all.partition(|it| it.field() == DURATION);
        // There are only so many bits.
        let chunks = others.chunks(others.len() / 62 + 1);
        let parts = chunks.map(|it| it.iter().cloned().fold(Filter::all(), Filter::with_condition));
        let rest = (filter.tests_threads() || filter.tests_sites_or_text())
            .then(|| filter.without_conditions());
        let parts = parts.chain(rest).map(|part| (part.clone(), Matcher::new(trace, &part)));
        Self { parts: parts.collect(), durations }
    }

    fn passed(&self, record: &RecordRef<'_, '_>) -> u64 {
        self.parts.iter().fold(0, |bits, (part, matcher)| {
            let passes = part.has_thread_as(record.run, record.thread, record.thread_name)
                && matcher.matches(record);
            bits << 1 | u64::from(passes)
        })
    }

    fn pass(&self, passed: u64, nanos: u64) -> bool {
        passed.count_ones() as usize == self.parts.len()
            && self.durations.iter().all(|it| it.holds_for_nanos(nanos.into()))
    }
}

/// Starts by run and id.
#[derive(Default)]
struct Waiting {
    newer: HashMap<(usize, Id), Side>,
    older: HashMap<(usize, Id), Side>,
    given_up: u64,
}

impl Waiting {
    fn take(&mut self, id: &(usize, Id)) -> Option<Side> {
        self.newer.remove(id).or_else(|| self.older.remove(id))
    }

    /// It replaces an earlier start with that id, as ids get used again.
    fn put(&mut self, id: (usize, Id), start: Side) {
        if self.newer.len() == MAX_WAITING {
            self.given_up += self.older.values().filter(|it| it.early_end.is_none()).count() as u64;
            self.older = std::mem::take(&mut self.newer);
        }
        self.older.remove(&id);
        self.newer.insert(id, start);
    }
}

/// Each pair counts for the thread and the time of its end, and for its key if the end has one. Both events are of one run.
pub(super) fn times_between(
    plan: Plan<'_>,
    &Pairing { starts, ends, keys, ref orphans }: &Pairing<'_, '_>,
) -> Histogram {
    let (trace, both) = (plan.trace, starts.and(ends));
    let tests = Tests::new(trace, plan.filter);
    let side = |record: &RecordRef<'_, '_>| {
        let keys = plan.groups.zip(record.site);
        let key = keys.and_then(|(it, site)| it.keys.read(record, site.id, record.payload));
        let key = key.map(|key| Box::new(key.into_owned()));
        Side { mono: record.mono, passed: tests.passed(record), key, early_end: None }
    };
    let start_keys = starts.table(|site| Some(keys.and_then(|it| FieldReader::new(site, it.0))));
    let end_keys = ends.table(|site| Some(keys.and_then(|it| FieldReader::new(site, it.1))));
    let of_thread = |record: &RecordRef<'_, '_>| Id::Unsigned(record.thread.serial.into());
    let id_of = |record: &RecordRef<'_, '_>, key: &Option<FieldReader<'_>>| match key {
        Some(key) => Some((record.run.index, Id::of(&key.read(record.payload)?)?)),
        None => Some((record.run.index, of_thread(record))),
    };
    let (mut collector, mut waiting) = (Collector::new(plan), Waiting::default());
    let (mut start_count, mut end_count, mut pairs) = (0u64, 0u64, 0);
    // The ends that have no start so far, and how many of them are too many to keep the old ones.
    let (mut early_ends, mut purge_at) = (HashMap::<_, (Entry<'_>, Side)>::default(), 0);
    let mut add = |collector: &mut Collector<'_>, entry: &Entry<'_>, start: Side, end: Side| {
        pairs += 1;
        let nanos = end.mono.saturating_sub(start.mono);
        if tests.pass(start.passed | end.passed, nanos) {
            collector.add(entry, end.key.or(start.key).map(|key| *key), Some(Figure::Whole(nanos)));
        }
    };

    let window = Filter::all().between(plan.filter.since, plan.filter.until);
    let mut merge = Merge::new(trace, &both.select(&window));
    while let Some(record) = merge.next() {
        let (start_key, end_key) = (start_keys.get(&record), end_keys.get(&record));
        let is_left_out = (start_key.is_some() || end_key.is_some()) && !collector.admits(&record);
        if keys.is_none() && (is_left_out || matches!(record.kind, RawKind::Lost { .. })) {
            waiting.take(&(record.run.index, of_thread(&record)));
        }
        if is_left_out {
            continue;
        }
        start_count += u64::from(start_key.is_some());
        end_count += u64::from(end_key.is_some());
        let is_near = |end: &Entry<'_>| record.time.saturating_sub(end.time) <= MAX_LEAD;
        if let Some(id) = end_key.and_then(|key| id_of(&record, key)) {
            if let Some(start) = waiting.take(&id) {
                if let Some(&end) = start.early_end.as_deref() {
                    orphans.borrow_mut().insert(end);
                }
                add(&mut collector, &record, start, side(&record));
            } else if start_key.is_none() && !orphans.borrow().contains(&identity(&record)) {
                if early_ends.len() >= purge_at {
                    early_ends.retain(|_, (end, _)| is_near(end));
                    purge_at = 2 * early_ends.len() + 64;
                }
                early_ends.insert(id, (*record.entry, side(&record)));
            }
        }
        if let Some(id) = start_key.and_then(|key| id_of(&record, key)) {
            let mut start = side(&record);
            let is_early =
                |end: &Entry<'_>| is_near(end) && end.thread.serial != record.thread.serial;
            let early = if early_ends.is_empty() { None } else { early_ends.remove(&id) };
            if let Some((entry, end)) = early.filter(|it| is_early(&it.0)) {
                add(&mut collector, &entry, start.clone(), end);
                start.early_end = Some(Box::new(identity(&entry)));
            }
            waiting.put(id, start);
        }
    }
    let left_out = [
        (start_count.saturating_sub(pairs + waiting.given_up), "start", "without an end"),
        (waiting.given_up, "start", "that a million later ones overtook"),
        (end_count - pairs, "end", "without a start"),
    ];
    collector.finish(Unit::Nanoseconds, &left_out)
}
