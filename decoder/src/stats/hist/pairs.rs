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
use foldhash::HashMap;
use ringtape_format::{catalog::Unit, value::Value};

/// A start is given up once between this and twice as many later ones are waiting.
const MAX_WAITING: usize = 1 << 20;

/// Which events begin and end a pair, and the field of each that tells which belong together.
/// Without one, a start belongs with the next end on its thread.
pub(super) struct Pairing<'a, 't> {
    pub starts: &'a Sites<'t>,
    pub ends: &'a Sites<'t>,
    pub keys: Option<(&'a str, &'a str)>,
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
struct Side {
    mono: u64,
    /// A bit for each of the [`Tests`] that it passed.
    passed: u64,
    key: Option<Box<GroupKey<'static>>>,
}

/// A filter in parts, each of which must hold for the start or the end: the two seldom have the
/// same fields.
struct Tests<'t> {
    parts: Vec<(Filter, Matcher<'t>)>,
    /// The conditions on the time between the two.
    durations: Vec<Condition>,
}

impl<'t> Tests<'t> {
    fn new(trace: &'t Trace, filter: &Filter, sites: &Sites<'_>) -> Self {
        let is_field = sites.iter().any(|site| FieldReader::new(site, DURATION).is_some());
        let all = filter.conditions().iter().map(|it| Condition::clone(it));
        let (durations, others): (_, Vec<_>) =
            all.partition(|it| it.field() == DURATION && !is_field);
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
            self.given_up += self.older.len() as u64;
            self.older = std::mem::take(&mut self.newer);
        }
        self.older.remove(&id);
        self.newer.insert(id, start);
    }
}

/// Each pair counts for the thread and the time of its end, and for its key if the end has one. Both events are of one run.
pub(super) fn times_between(
    plan: Plan<'_>,
    &Pairing { starts, ends, keys }: &Pairing<'_, '_>,
) -> Histogram {
    let (trace, both) = (plan.trace, starts.and(ends));
    let tests = Tests::new(trace, plan.filter, &both);
    let side = |record: &RecordRef<'_, '_>| {
        let keys = plan.groups.zip(record.site);
        let key = keys.and_then(|(it, site)| it.keys.read(record, site.id, record.payload));
        let key = key.map(|key| Box::new(key.into_owned()));
        Side { mono: record.mono, passed: tests.passed(record), key }
    };
    let start_keys = starts.table(|site| Some(keys.and_then(|it| FieldReader::new(site, it.0))));
    let end_keys = ends.table(|site| Some(keys.and_then(|it| FieldReader::new(site, it.1))));
    let of_thread = |record: &RecordRef<'_, '_>| Id::Unsigned(record.thread.serial.into());
    let id_of = |record: &RecordRef<'_, '_>, key: &Option<FieldReader<'_>>| match key {
        Some(key) => Some((record.run.index, Id::of(&key.read(record.payload)?)?)),
        None => Some((record.run.index, of_thread(record))),
    };
    let (mut collector, mut waiting) = (Collector::new(plan), Waiting::default());
    let (mut start_count, mut end_count, mut pairs) = (0, 0, 0);
    // Within one tick of the clock, an end on one thread may come before its start on another.
    let (mut early_ends, mut now) = (HashMap::<_, (Entry<'_>, Side)>::default(), 0);
    let mut add = |entry: &Entry<'_>, start: Side, end: Side, nanos: u64| {
        pairs += 1;
        if tests.pass(start.passed | end.passed, nanos) {
            collector.add(entry, end.key.or(start.key).map(|key| *key), Some(Figure::Whole(nanos)));
        }
    };

    let window = Filter::all().between(plan.filter.since, plan.filter.until);
    let mut merge = Merge::new(trace, &both.select(&window));
    while let Some(record) = merge.next() {
        if keys.is_none() && matches!(record.kind, RawKind::Lost { .. }) {
            waiting.take(&(record.run.index, of_thread(&record)));
        }
        if std::mem::replace(&mut now, record.time) != record.time {
            early_ends.clear();
        }
        let (start_key, end_key) = (start_keys.get(&record), end_keys.get(&record));
        start_count += u64::from(start_key.is_some());
        end_count += u64::from(end_key.is_some());
        if let Some(id) = end_key.and_then(|key| id_of(&record, key)) {
            if let Some(start) = waiting.take(&id) {
                let nanos = record.mono.saturating_sub(start.mono);
                add(&record, start, side(&record), nanos);
            } else if start_key.is_none() {
                early_ends.insert(id, (*record.entry, side(&record)));
            }
        }
        if let Some(id) = start_key.and_then(|key| id_of(&record, key)) {
            let early =
                early_ends.remove(&id).filter(|it| it.0.thread.serial != record.thread.serial);
            if let Some((entry, end)) = early {
                add(&entry, side(&record), end, 0);
            } else {
                waiting.put(id, side(&record));
            }
        }
    }
    let left_out = [
        (start_count - pairs - waiting.given_up, "start", "without an end"),
        (waiting.given_up, "start", "that a million later ones overtook"),
        (end_count - pairs, "end", "without a start"),
    ];
    collector.finish(plan, Unit::Nanoseconds, &left_out)
}
