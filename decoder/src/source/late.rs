//! Giving each span the fields that it gained after its start.
//!
//! A batch is rewritten as it is loaded, as if each span had begun with its last values. So nothing
//! that reads records knows of late ones. They may lie in any later batch of any thread, so all
//! batches of a run that has them are searched once. What that finds is kept only up to a bound, and
//! beyond it is read again.

use super::{FilePlace, Loaded, Run, SharedSource, file};
use foldhash::{HashMap, HashSet};
use ringtape_format::{
    batch::{Batch, Cursor, Step},
    catalog::{LateParts, SiteKind},
    link::Late,
    record::{self, End, HEAD, KEPT_PAYLOAD, Open, Role},
};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// About the most bytes of late fields that are kept in memory.
const MAX_CACHED: usize = 64 << 20;
/// Spans whose numbers differ only in so many bits share an entry in the index.
const GROUP_BITS: u32 = 10;
/// The most bytes of values that a record's length can count.
const MAX_VALUES: usize = (1 << 13) - 1 - HEAD;

/// The serial of the thread that began a span, and the number of that record.
type SpanKey = (u32, u64);
/// A batch's file, and its place in that.
type PlaceKey = (usize, u64);

/// One record of late fields.
struct Fields {
    span: SpanKey,
    sequence: u64,
    /// The site that the span has from here on.
    whole_site: u16,
    site: u16,
    values: Box<[u8]>,
}

/// The late fields of one run.
#[derive(Default)]
pub struct LateFields {
    /// By the id of each site that is made of others.
    parts: HashMap<u16, LateParts>,
    /// The sites whose spans may have gained fields.
    bases: HashSet<u16>,
    /// By site id: whether a batch with only such sites has no late fields.
    others: Vec<bool>,
    index: Arc<Mutex<Index>>,
}

#[derive(Default)]
struct Index {
    listed: HashSet<PlaceKey>,
    /// The batches that are yet to be searched.
    pending: Vec<FilePlace>,
    /// By a thread's serial and a group of its numbers: the batches with late fields of those spans.
    holders: HashMap<SpanKey, Vec<FilePlace>>,
    /// Those of each batch, by span and sequence.
    cached: HashMap<PlaceKey, Arc<[Fields]>>,
    cached_len: usize,
}

impl LateFields {
    /// Those of `run` as it is now, if it has any. What was found `earlier` is not searched again.
    pub fn of(run: &Run, earlier: Option<&Self>) -> Option<Self> {
        let parts = run.catalog.sites().filter_map(|site| Some((site.id, site.late.clone()?)));
        let parts = HashMap::from_iter(parts);
        let bases = HashSet::from_iter(parts.values().map(|it| it.base));
        let mut others = Vec::new();
        for site in run.catalog.sites().filter(|_| !parts.is_empty()) {
            others.resize(site.id.into(), false);
            others.push(site.kind != SiteKind::LateFields);
        }
        let index = earlier.map(|it| it.index.clone()).unwrap_or_default();
        let late = (!parts.is_empty()).then_some(Self { parts, bases, others, index })?;
        let places =
            Vec::from_iter(run.threads.iter().flat_map(|it| &it.batches).map(|it| it.place));
        let mut index = late.index();
        let listed = std::mem::replace(
            &mut index.listed,
            places.iter().map(|it| (it.file, it.within)).collect(),
        );
        index.pending.extend(places.iter().filter(|it| !listed.contains(&(it.file, it.within))));
        drop(index);
        Some(late)
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// As [`file::load`], with each span's last values.
    pub fn load(&self, sources: &[SharedSource], place: FilePlace, unwanted: &[bool]) -> Loaded {
        // A span's own site may be unwanted, and the one that it ends with not.
        let is_unwanted = |(id, &it): (u16, &bool)| it && !self.bases.contains(&id);
        let unwanted = Vec::from_iter((0..=u16::MAX).zip(unwanted).map(is_unwanted));
        let mut batch = file::load(sources, place, &unwanted)?;
        batch.iter_mut().for_each(|batch| self.rewrite(sources, batch));
        Ok(batch)
    }

    fn rewrite(&self, sources: &[SharedSource], batch: &mut Batch) {
        let (mut cursor, mut bytes) =
            (Cursor::new(&batch.head), Vec::with_capacity(batch.bytes.len()));
        let (mut groups, mut copied) = (HashMap::default(), 0);
        loop {
            let start = cursor.offset;
            // Damage stays as it is, for the reader of the records to report.
            let Ok(Some(step)) = cursor.next(&batch.bytes) else { break };
            let Some((span, lead)) = self.span_of(&step, batch.head.thread.serial) else {
                continue;
            };
            let group = (span.0, span.1 >> GROUP_BITS);
            let holders = groups.entry(group).or_insert_with(|| self.holders(sources, group));
            let (head, own) = step.record.payload.split_at(lead);
            let Some((site, mut values)) = self.last_values(holders, span, step.record.site, own)
            else {
                continue;
            };
            values.truncate(match step.record.role {
                Role::Begin | Role::AsyncBegin => MAX_VALUES,
                Role::Open => KEPT_PAYLOAD,
                _ => 0,
            });
            bytes.extend_from_slice(&batch.bytes[copied..start]);
            record::push(&mut bytes, site, step.record.role, step.ticks, &[head, &values]);
            copied = cursor.offset;
        }
        if copied > 0 {
            bytes.extend_from_slice(&batch.bytes[copied..]);
            batch.bytes = bytes;
        }
    }

    /// The span of a record, if it may have gained fields, and how many bytes come before its values.
    fn span_of(&self, step: &Step<'_>, serial: u32) -> Option<(SpanKey, usize)> {
        let record = &step.record;
        match record.role {
            Role::Event | Role::Late | Role::Control => None,
            _ if !self.bases.contains(&record.site) => None,
            Role::Begin | Role::AsyncBegin => Some(((serial, step.number), 0)),
            Role::Open => Some(((serial, record.parse::<Open>().ok()?.0.begin), size_of::<Open>())),
            Role::End | Role::AsyncEnd => {
                let End { thread, begin, .. } = record.parse().ok()?.0;
                Some(((thread, begin), record.payload.len()))
            }
        }
    }

    /// The last site and values of a span that began with the site `base` and the values `own`. They
    /// stop where a record of late fields is gone.
    fn last_values(
        &self,
        holders: &[Arc<[Fields]>],
        span: SpanKey,
        base: u16,
        own: &[u8],
    ) -> Option<(u16, Vec<u8>)> {
        let of_span = |all: &'_ Arc<[Fields]>| {
            all.partition_point(|it| it.span < span)..all.partition_point(|it| it.span <= span)
        };
        let mut found = Vec::from_iter(holders.iter().flat_map(|all| &all[of_span(all)]));
        found.sort_by_key(|it| std::cmp::Reverse(it.sequence));
        let last = found.first()?;
        let parts = self.parts.get(&last.whole_site).filter(|it| it.base == base)?;
        let mut values = Vec::new();
        for &(site, _) in &parts.sites {
            match found.iter().find(|it| it.site == site) {
                Some(fields) => values.extend_from_slice(&fields.values),
                None => return Some((last.whole_site, values)),
            }
        }
        values.extend_from_slice(own);
        Some((last.whole_site, values))
    }

    /// The late fields of each batch that has any for this group of spans.
    fn holders(&self, sources: &[SharedSource], group: SpanKey) -> Vec<Arc<[Fields]>> {
        let mut index = self.index();
        for place in std::mem::take(&mut index.pending) {
            let all = self.fields_at(&mut index, sources, place);
            let mut groups =
                Vec::from_iter(all.iter().map(|it| (it.span.0, it.span.1 >> GROUP_BITS)));
            groups.dedup();
            groups
                .into_iter()
                .for_each(|group| index.holders.entry(group).or_default().push(place));
        }
        let places = index.holders.get(&group).cloned().unwrap_or_default();
        places.into_iter().map(|place| self.fields_at(&mut index, sources, place)).collect()
    }

    fn fields_at(
        &self,
        index: &mut Index,
        sources: &[SharedSource],
        place: FilePlace,
    ) -> Arc<[Fields]> {
        if let Some(known) = index.cached.get(&(place.file, place.within)) {
            return known.clone();
        }
        let batch = file::load(sources, place, &self.others).ok().flatten();
        let all: Arc<[Fields]> = batch.as_ref().map(fields_in).unwrap_or_default().into();
        if index.cached_len > MAX_CACHED {
            (index.cached, index.cached_len) = Default::default();
        }
        if !all.is_empty() {
            index.cached_len +=
                all.iter().map(|it| size_of_val(it) + it.values.len()).sum::<usize>();
            index.cached.insert((place.file, place.within), all.clone());
        }
        all
    }
}

/// By span. Of one site's for one span, only the last is kept.
fn fields_in(batch: &Batch) -> Vec<Fields> {
    let (mut cursor, mut all) = (Cursor::new(&batch.head), Vec::new());
    while let Ok(Some(Step { record, .. })) = cursor.next(&batch.bytes) {
        if let (Role::Late, Ok((Late { span, sequence }, values))) = (record.role, record.parse()) {
            let (whole_site, span) = (span.site(), (span.thread(), span.number));
            all.push(Fields {
                span,
                sequence,
                whole_site,
                site: record.site,
                values: values.into(),
            });
        }
    }
    all.sort_by_key(|it| (it.span, it.site, std::cmp::Reverse(it.sequence)));
    all.dedup_by_key(|it| (it.span, it.site));
    all
}
