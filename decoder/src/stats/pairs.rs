//! The time from one event to another that belongs with it.

use super::{Figure, Measured, Sites, Split, events::Collector};
use crate::{
    source::Trace,
    stream::{Entry, FieldReader, Kind, Merge, Record, Selection, text_of},
};
use foldhash::HashMap;
use ringtape_format::{catalog::Unit, value::Value};

/// A start is given up once between this and twice as many later ones are waiting.
const MAX_WAITING: usize = 1 << 20;

/// Which events begin and end a pair, and the field of each that tells which belong together.
/// Without one, a start belongs with the next end on its thread.
pub struct Pairing<'a, 't> {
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

/// Starts by run and id, with their monotonic times.
#[derive(Default)]
struct Waiting {
    newer: HashMap<(usize, Id), u64>,
    older: HashMap<(usize, Id), u64>,
    given_up: u64,
}

impl Waiting {
    fn take(&mut self, id: &(usize, Id)) -> Option<u64> {
        self.newer.remove(id).or_else(|| self.older.remove(id))
    }

    /// It replaces an earlier start with that id, as ids get used again.
    fn put(&mut self, id: (usize, Id), mono: u64) {
        if self.newer.len() == MAX_WAITING {
            self.given_up += self.older.len() as u64;
            self.older = std::mem::take(&mut self.newer);
        }
        self.older.remove(&id);
        self.newer.insert(id, mono);
    }
}

/// Each pair counts for the thread and the time of its end. Both events are of one run.
pub fn times_between(
    trace: &Trace,
    window: &Selection,
    &Pairing { starts, ends, keys }: &Pairing<'_, '_>,
    split: Split,
) -> Measured {
    let start_keys = starts.table(|site| Some(keys.and_then(|it| FieldReader::new(site, it.0))));
    let end_keys = ends.table(|site| Some(keys.and_then(|it| FieldReader::new(site, it.1))));
    let of_thread = |record: &Record<'_, '_>| Id::Unsigned(record.thread.serial.into());
    let id_of = |record: &Record<'_, '_>, key: &Option<FieldReader<'_>>| match key {
        Some(key) => Some((record.run.index, Id::of(&key.read(record.payload)?)?)),
        None => Some((record.run.index, of_thread(record))),
    };
    let (mut collector, mut waiting) = (Collector::new(trace, split), Waiting::default());
    let (mut start_count, mut end_count, mut pairs) = (0, 0, 0);
    // Within one tick of the clock, an end on one thread may come before its start on another.
    let (mut early_ends, mut now) = (HashMap::<_, Entry<'_>>::default(), 0);

    let mut merge = Merge::new(trace, &starts.and(ends).select(window));
    while let Some(record) = merge.next() {
        if keys.is_none() && matches!(record.kind, Kind::Lost { .. }) {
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
                collector.add(&record, Figure::Whole(record.mono.saturating_sub(start)));
                pairs += 1;
            } else if start_key.is_none() {
                early_ends.insert(id, *record.entry);
            }
        }
        if let Some(id) = start_key.and_then(|key| id_of(&record, key)) {
            let early =
                early_ends.remove(&id).filter(|it| it.thread.serial != record.thread.serial);
            if let Some(end) = early {
                collector.add(&end, Figure::Whole(0));
                pairs += 1;
            } else {
                waiting.put(id, record.mono);
            }
        }
    }
    let left_out = [
        (start_count - pairs - waiting.given_up, "start", "without an end"),
        (waiting.given_up, "start", "that a million later ones overtook"),
        (end_count - pairs, "end", "without a start"),
    ];
    collector.finish(window, Unit::Nanoseconds, &left_out)
}
