//! Giving each span the fields that it gained after its start.
//!
//! A batch is rewritten as it is loaded, as if each span had begun with its last values. So nothing
//! that reads records knows of late fields. They may lie in any later batch of any thread, so all
//! batches of a run that has them are searched once. What that finds is kept only up to a bound, and
//! the rest is read again.

mod unended;
mod whole;

use super::{FilePlace, ListedBatch, Loaded, Run, SharedSource, ThreadLog, file};
use foldhash::{HashMap, HashSet};
use ringtape_format::{
    archive::entry::{self, EntryKind},
    batch::{Batch, Cursor, Step},
    catalog::{Site, SiteKind},
    link::{Late, Link},
    order::OrderBy,
    record::{self, End, HEAD, KEPT_PAYLOAD, Open, Role},
};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use zerocopy::IntoBytes;
use {unended::Unended, whole::CompositeSite};

/// About the most bytes of late fields that are kept in memory.
const MAX_CACHED: usize = 64 << 20;
/// Spans whose numbers differ only in so many bits share an entry in the index.
const GROUP_BITS: u32 = 10;
/// The most bytes of values that a record's length can count.
const MAX_VALUES: usize = (1 << 13) - 1 - HEAD;

/// The serial of the thread that began a span, and the number of that record.
type SpanKey = (u32, u64);
/// A batch's file, and its place in that file.
type PlaceKey = (usize, u64);

/// One record of late fields, or the same values from a restatement of their span.
#[derive(Clone)]
struct LateRecord {
    span: SpanKey,
    /// The record's position among its span's late fields. Zero for a restatement.
    sequence: u64,
    /// The number of the record. A restatement has the number of the record after it.
    number: u64,
    /// The site that the span has from here on.
    whole_site: u16,
    site: u16,
    values: Box<[u8]>,
}

impl LateRecord {
    fn of(&Step { record, number, .. }: &Step<'_>) -> Option<Self> {
        let (Late { span, sequence }, values) =
            (record.role == Role::Late).then(|| record.parse())?.ok()?;
        let (whole_site, span) = (span.site(), (span.thread(), span.number));
        Some(Self { span, sequence, number, whole_site, site: record.site, values: values.into() })
    }

    /// How much memory these fields take, roughly.
    fn size(&self) -> usize {
        size_of_val(self) + self.values.len()
    }
}

/// A record of late fields, as it is stored, that no beginning of a span is left to take in.
pub struct OrphanFields {
    pub span: SpanKey,
    /// The record's number in its thread.
    pub number: u64,
    pub site: u16,
    /// The site that the span has from this record on.
    pub whole_site: u16,
    pub payload: Vec<u8>,
}

/// The late fields of one run.
#[derive(Default)]
pub struct LateFields {
    /// The sites that are made of others, by id.
    wholes: HashMap<u16, CompositeSite>,
    /// The sites whose spans may have gained fields.
    bases: HashSet<u16>,
    /// By site id: whether a batch with only such sites has no late fields.
    others: Vec<bool>,
    index: Arc<Mutex<Index>>,
}

#[derive(Default)]
struct Index {
    listed: HashSet<PlaceKey>,
    /// The batches that follow an excerpt and a gap. The late fields in the excerpt may have been
    /// replaced in that gap, so what these batches restate counts too.
    after_gaps: HashSet<PlaceKey>,
    /// The batches that are yet to be searched.
    pending: Vec<FilePlace>,
    /// By a thread's serial and a group of its numbers: the batches with late fields of those spans.
    holders: HashMap<SpanKey, Vec<FilePlace>>,
    /// The late fields of each batch, by span and sequence.
    cached: HashMap<PlaceKey, Arc<[LateRecord]>>,
    cached_len: usize,
    unended: Unended,
}

impl LateFields {
    /// The late fields of `run` as it is now, if it has late fields or async spans. What was found
    /// `earlier` is not searched again.
    pub fn of(run: &Run, earlier: Option<&Self>) -> Option<Self> {
        let bases =
            HashSet::from_iter(run.catalog.sites().filter_map(|it| Some(it.late.as_ref()?.base)));
        if bases.is_empty() && run.catalog.sites().all(|it| it.kind != SiteKind::AsyncSpan) {
            return None;
        }
        let wholes = HashMap::from_iter(run.entries.iter().filter_map(|entry| {
            let EntryKind::Site(id) = entry::kind(entry) else { return None };
            let site = run.catalog.site(id).filter(|it| it.late.is_some())?;
            Some((id, CompositeSite { site: site.clone(), entry: entry.clone() }))
        }));
        let mut others = Vec::new();
        for site in run.catalog.sites() {
            others.resize(site.id.into(), false);
            others.push(site.kind != SiteKind::LateFields);
        }
        let index = earlier.map(|it| it.index.clone()).unwrap_or_default();
        let late = Self { wholes, bases, others, index };
        let places =
            Vec::from_iter(run.threads.iter().flat_map(|it| &it.batches).map(|it| it.place));
        let mut index = late.index();
        let listed = std::mem::replace(
            &mut index.listed,
            places.iter().map(|it| (it.file, it.within)).collect(),
        );
        index.pending.extend(places.iter().filter(|it| !listed.contains(&(it.file, it.within))));
        let follows_excerpt =
            |pair: &&[ListedBatch]| pair[0].is_excerpt && pair[0].reach < pair[1].numbers.start;
        let pairs = run.threads.iter().flat_map(|it| it.batches.windows(2)).filter(follows_excerpt);
        index.after_gaps = pairs.map(|it| (it[1].place.file, it[1].place.within)).collect();
        drop(index);
        Some(late)
    }

    fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// As [`file::load`], with each span's last values.
    pub fn load(&self, sources: &[SharedSource], place: FilePlace, unwanted: &[bool]) -> Loaded {
        if self.bases.is_empty() {
            return file::load(sources, place, unwanted);
        }
        // A span's own site may be unwanted, and the site that it ends with wanted.
        let is_unwanted = |(id, &it): (u16, &bool)| it && !self.may_change(id);
        let unwanted = Vec::from_iter((0..=u16::MAX).zip(unwanted).map(is_unwanted));
        let mut batch = file::load(sources, place, &unwanted)?;
        batch.iter_mut().for_each(|batch| self.rewrite(sources, batch));
        Ok(batch)
    }

    /// For a trace that is followed: keeps the values of the async spans that `run` has gained.
    pub fn catch_up(&self, sources: &[SharedSource], run: &Run) {
        self.index().unended.catch_up(sources, run);
    }

    pub fn end_round(&self) {
        self.index().unended.end_round();
    }

    /// The last site and values of an async span that was kept.
    pub fn kept_values(&self, span: SpanKey) -> Option<(u16, Vec<u8>)> {
        let kept = self.index().unended.spans.get(&span)?.clone();
        let own = kept.iter().find(|it| it.sequence == 0)?;
        let last = self.last_values(std::slice::from_ref(&kept), span, own.site, &own.values);
        Some(
            last.map_or((own.site, own.values.to_vec()), |(whole, values)| (whole.site.id, values)),
        )
    }

    /// The late values that are left of a span whose beginning is gone, as the `site` of its end has them.
    pub fn surviving_values(
        &self,
        sources: &[SharedSource],
        span: SpanKey,
        site: &Site,
    ) -> Option<Vec<u8>> {
        let base = site.late.as_ref()?.base;
        let holders = self.holders(sources, (span.0, span.1 >> GROUP_BITS));
        // If the span's last late fields are gone, the values that are left are laid out for another site.
        let (whole, values) = self.last_values(&holders, span, base, &[])?;
        (whole.site.id == site.id).then_some(values)
    }

    /// A thread's records of late fields whose async spans have lost their beginnings, in order.
    pub fn orphans(
        &self,
        sources: &[SharedSource],
        run: &Run,
        thread: &ThreadLog,
    ) -> Vec<OrphanFields> {
        let is_orphan = |it: &&LateRecord| {
            run.catalog.site(it.whole_site).is_some_and(|site| site.kind == SiteKind::AsyncSpan)
                && !run.thread(it.span.0).is_some_and(|starter| starter.has(it.span.1))
        };
        let mut orphans = Vec::new();
        for batch in thread.batches.iter().filter(|_| !self.bases.is_empty()) {
            let all = self.fields_at(&mut self.index(), sources, batch.place);
            orphans.extend(all.iter().filter(is_orphan).map(|it| {
                let late = Late {
                    span: Link::new(it.span.0, it.span.1, it.whole_site),
                    sequence: it.sequence,
                };
                let payload = [late.as_bytes(), &it.values].concat();
                OrphanFields {
                    span: it.span,
                    number: it.number,
                    site: it.site,
                    whole_site: it.whole_site,
                    payload,
                }
            }));
        }
        orphans.order_by_key(|it| it.number);
        orphans
    }

    /// Whether the spans of a site may have gained fields.
    pub fn may_change(&self, site: u16) -> bool {
        self.bases.contains(&site) || self.wholes.contains_key(&site)
    }

    fn rewrite(&self, sources: &[SharedSource], batch: &mut Batch) {
        let (mut cursor, mut bytes) =
            (Cursor::new(&batch.head), Vec::with_capacity(batch.bytes.len()));
        let (mut groups, mut restated, mut copied) = (HashMap::default(), Vec::new(), 0);
        let is_followed = !self.index().unended.spans.is_empty();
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
            let (role, site) = (step.record.role, step.record.site);
            let kept = (is_followed && role == Role::AsyncEnd)
                .then(|| self.index().unended.spans.get(&span).cloned());
            let holders =
                kept.as_ref().and_then(Option::as_ref).map_or(&holders[..], std::slice::from_ref);
            if role == Role::Open {
                restated.extend(self.wholes.get(&site).map(|whole| (span, whole)));
            }
            // An end has the site of its restatement, even if no record of late fields is left.
            let as_restated = || {
                Some((restated.iter().find(|it| it.0 == span && role == Role::End)?.1, Vec::new()))
            };
            let Some((whole, mut values)) =
                self.last_values(holders, span, site, own).or_else(as_restated)
            else {
                continue;
            };
            match role {
                Role::Begin | Role::AsyncBegin => whole.fit(&mut values, MAX_VALUES),
                Role::Open => whole.fit(&mut values, KEPT_PAYLOAD),
                _ => values.clear(),
            }
            bytes.extend_from_slice(&batch.bytes[copied..start]);
            record::push(&mut bytes, whole.site.id, role, step.ticks, &[head, &values]);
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
            Role::Open if self.may_change(record.site) => {
                Some(((serial, record.parse::<Open>().ok()?.0.begin), size_of::<Open>()))
            }
            Role::Open => None,
            _ if !self.bases.contains(&record.site) => None,
            Role::Begin | Role::AsyncBegin => Some(((serial, step.number), 0)),
            Role::End | Role::AsyncEnd => {
                let End { thread, begin, .. } = record.parse().ok()?.0;
                Some(((thread, begin), record.payload.len()))
            }
        }
    }

    /// The last site and values of a span that a record has with `site` and `payload`. The values stop
    /// where neither that payload nor a record of late fields has them.
    fn last_values(
        &self,
        holders: &[Arc<[LateRecord]>],
        span: SpanKey,
        site: u16,
        payload: &[u8],
    ) -> Option<(&CompositeSite, Vec<u8>)> {
        let of_span = |all: &'_ Arc<[LateRecord]>| {
            all.partition_point(|it| it.span < span)..all.partition_point(|it| it.span <= span)
        };
        let mut found = Vec::from_iter(holders.iter().flat_map(|all| &all[of_span(all)]));
        // Only a span on one thread is restated, so then the numbers tell the order.
        let by_number = found.iter().any(|it| it.sequence == 0 && it.site != it.whole_site);
        found.sort_by_key(|it| {
            std::cmp::Reverse((if by_number { it.number } else { 0 }, it.sequence))
        });
        let whole = self.wholes.get(&found.first()?.whole_site)?;
        let (base, earlier) = match self.wholes.get(&site) {
            Some(earlier) => (earlier.site.late.as_ref()?.base, earlier.split(payload)?),
            None => (site, vec![(site, payload)]),
        };
        let parts = whole.site.late.as_ref().filter(|it| it.base == base)?;
        let pieces = found.iter().map(|it| (it.site, &*it.values)).chain(earlier);
        let piece = |site| Some(pieces.clone().find(|it| it.0 == site)?.1);
        let sites = parts.sites.iter().map(|it| it.0).chain([base]);
        Some((whole, Vec::from_iter(sites.map_while(piece)).concat()))
    }

    /// The late fields of each batch that has any for this group of spans.
    fn holders(&self, sources: &[SharedSource], group: SpanKey) -> Vec<Arc<[LateRecord]>> {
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
    ) -> Arc<[LateRecord]> {
        if let Some(known) = index.cached.get(&(place.file, place.within)) {
            return known.clone();
        }
        let is_after_gap = index.after_gaps.contains(&(place.file, place.within));
        let batch = file::load(sources, place, if is_after_gap { &[] } else { &self.others });
        let fields = batch.ok().flatten().map(|batch| self.fields_in(&batch, is_after_gap));
        let all: Arc<[LateRecord]> = fields.unwrap_or_default().into();
        if index.cached_len > MAX_CACHED {
            (index.cached, index.cached_len) = Default::default();
        }
        if !all.is_empty() {
            index.cached_len += all.iter().map(LateRecord::size).sum::<usize>();
            index.cached.insert((place.file, place.within), all.clone());
        }
        all
    }

    /// The late fields in a batch, by span. Of a span's records from one site, only the last is kept.
    fn fields_in(&self, batch: &Batch, with_restated: bool) -> Vec<LateRecord> {
        let (mut cursor, mut all) = (Cursor::new(&batch.head), Vec::new());
        while let Ok(Some(step)) = cursor.next(&batch.bytes) {
            all.extend(LateRecord::of(&step));
            if with_restated && step.record.role == Role::Open {
                all.extend(self.restated(&step, batch.head.thread.serial).into_iter().flatten());
            }
        }
        all.sort_by_key(|it| (it.span, it.site, std::cmp::Reverse(it.sequence)));
        all.dedup_by_key(|it| (it.span, it.site));
        all
    }

    /// The late fields in the restatement of a span.
    fn restated(&self, step: &Step<'_>, serial: u32) -> Option<Vec<LateRecord>> {
        let ((Open { begin, .. }, values), whole_site) =
            (step.record.parse().ok()?, step.record.site);
        let (span, number) = ((serial, begin), step.number);
        let pieces = self.wholes.get(&whole_site)?.split(values)?.into_iter();
        let late = pieces.filter(|(site, _)| !self.bases.contains(site));
        let fields = |(site, values): (u16, &[u8])| LateRecord {
            span,
            sequence: 0,
            number,
            whole_site,
            site,
            values: values.into(),
        };
        Some(late.map(fields).collect())
    }
}
