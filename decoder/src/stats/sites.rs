//! The call sites that fill the rings most.

use crate::{
    source::{Run, Trace},
    spans::Timeline,
    stream::{Filter, Merge, RawKind, RecordRef},
};
use ringtape_format::{
    catalog::Site,
    record::{End, HEAD, MAX_FIELDS},
    value::Value,
};
use std::collections::BTreeMap;

/// One place in the source, over all runs and all the types that it was used with.
pub struct BusySite<'t> {
    pub site: &'t Site,
    /// A span counts once.
    pub events: u64,
    /// In the ring, with the ends of spans.
    pub bytes: u64,
    /// A bit for each value that was seen to be formatted at the call.
    formatted: u128,
}

/// Each site's first events are searched for text, as many as this, and then one in so many.
const SAMPLED: u64 = 64;

impl BusySite<'_> {
    /// Its name and its format string. Not escaped.
    pub fn title(&self) -> String {
        let parts = [&*self.site.name, &self.site.format];
        Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join(": ")
    }

    /// The values that it formats at the call: each one's name, or else its source, or else its
    /// placeholder. Not escaped.
    pub fn formatted(&self) -> Vec<String> {
        let fields = self.site.fields.iter().enumerate().take(MAX_FIELDS);
        let mut names = Vec::new();
        for (index, field) in fields.filter(|(index, _)| self.formatted >> index & 1 != 0) {
            let name = [&field.name, &field.source].into_iter().find(|it| !it.is_empty());
            let name = name.cloned().unwrap_or_else(|| format!("{{{index}}}"));
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }
}

/// A bit for each value of an event that was formatted at the call, wholly or in part.
fn formatted_values(site: &Site, payload: &[u8]) -> u128 {
    let values = site.values(payload).unwrap_or_default();
    let texts = values.iter().enumerate().take(MAX_FIELDS).filter(|(_, value)| has_text(value));
    texts.map(|(index, _)| 1 << index).sum()
}

fn has_text(value: &Value<'_>) -> bool {
    match value {
        // That one's text is a constant, which is only copied.
        Value::Text(text) => !text.part.starts_with("PhantomData<"),
        Value::Sequence(parts) => parts.part.iter().any(has_text),
        Value::Tuple(parts) | Value::Struct(_, parts) | Value::Enum(_, parts) => {
            parts.iter().any(has_text)
        }
        _ => false,
    }
}

/// Every site that has selected records, the one with the most bytes first.
pub fn busiest_sites<'t>(trace: &'t Trace, filter: &Filter) -> Vec<BusySite<'t>> {
    let empty = |run: &Run| {
        vec![(0, 0, 0); run.catalog.sites().map(|site| usize::from(site.id) + 1).max().unwrap_or(0)]
    };
    let mut counts: Vec<Vec<(u64, u64, u128)>> = trace.runs.iter().map(empty).collect();
    let mut add = |record: RecordRef<'_, '_>| {
        let Some(site) = record.site else { return };
        let (events, len) = match record.kind {
            RawKind::Begin { duration: Some(_) } => {
                (1, record.payload.len() + HEAD + size_of::<End>())
            }
            RawKind::Event | RawKind::Begin { .. } => (1, record.payload.len()),
            RawKind::End { .. } => (0, size_of::<End>()),
            _ => return,
        };
        let count = &mut counts[record.run.index][usize::from(site.id)];
        if events > 0 && (count.0 < SAMPLED || count.0.is_multiple_of(SAMPLED)) {
            count.2 |= formatted_values(site, record.payload);
        }
        (count.0, count.1) = (count.0 + events, count.1 + (HEAD + len) as u64);
    };
    if filter.tests_values() {
        Timeline::new(trace, filter).for_each(|parcel| parcel.iter().for_each(&mut add));
    } else {
        let mut merge = Merge::unordered(trace, filter);
        while let Some(record) = merge.next() {
            add(record);
        }
    }
    let mut places = BTreeMap::new();
    for (run, counts) in trace.runs.iter().zip(counts) {
        for site in run.catalog.sites() {
            let (events, bytes, formatted) = counts[usize::from(site.id)];
            let place = (&site.file, site.line, &site.name, &site.format);
            let busy =
                places.entry(place).or_insert(BusySite { site, events: 0, bytes: 0, formatted });
            (busy.events, busy.bytes) = (busy.events + events, busy.bytes + bytes);
            // Of the sites that generic code has, only those with text say how their values are written.
            if busy.formatted == 0 && formatted != 0 {
                busy.site = site;
            }
            busy.formatted |= formatted;
        }
    }
    let mut sites = Vec::from_iter(places.into_values().filter(|it| it.bytes > 0));
    sites.sort_by_key(|it| std::cmp::Reverse(it.bytes));
    sites
}
