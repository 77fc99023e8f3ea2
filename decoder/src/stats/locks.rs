//! Waits for locks: what their records say, and those inside a slow span.

use crate::{
    source::{Run, ThreadLog, Trace},
    spans::{Closed, OpenSpans, Span, Tree},
    stream::{FieldReader, Filter, Merge, RawKind, Record, SpanId, text_of},
};
use ringtape_format::{catalog::Site, locks, value::Value};
use serde::Serialize;
use std::collections::BTreeMap;

/// The recorder's times and the reader's differ by less.
const CLOCK_SLACK: u64 = 100_000;

/// One thread's wait for a lock.
#[derive(Clone, Serialize)]
pub struct Wait<'t> {
    /// The lock's name. Not escaped, nor are the others.
    #[serde(rename = "name")]
    pub lock: &'t str,
    /// Who had the lock. Absent if the wait's values are.
    #[serde(flatten)]
    pub holder: Option<Holder>,
    /// When the wait began.
    #[serde(skip)]
    pub start: u64,
    /// For one that has not ended, up to the last that is known of the run.
    #[serde(rename = "wait_ns")]
    pub duration: u64,
    /// The lock's address. Absent if the wait's values are.
    #[serde(skip)]
    pub(super) id: Option<u64>,
}

/// The thread that had a lock.
#[derive(Clone, Serialize)]
pub struct Holder {
    /// The thread's name, or its id if it has none.
    #[serde(rename = "holder")]
    pub name: String,
    /// The system's id for the thread.
    #[serde(rename = "holder_tid")]
    pub tid: u32,
    /// Where it took the lock, as `file:line`.
    pub held_at: String,
    /// Whether it held the lock for reading, so that others may have too.
    #[serde(skip)]
    pub(super) is_shared: bool,
}

pub(super) fn field<'p>(site: &'p Site, name: &str, payload: &'p [u8]) -> Option<Value<'p>> {
    FieldReader::new(site, name)?.read(payload)
}

pub(super) fn number(site: &Site, name: &str, payload: &[u8]) -> Option<u64> {
    if let Value::Unsigned(number) = field(site, name, payload)? { Some(number) } else { None }
}

impl<'t> Wait<'t> {
    /// `None` unless the site is that of waits.
    pub(super) fn read(
        run: &Run,
        site: &'t Site,
        payload: &[u8],
        (start, duration): (u64, u64),
    ) -> Option<Self> {
        let lock = site.name.strip_prefix(locks::NAME_PREFIX).filter(|_| locks::is_wait(site))?;
        let text = |name| field(site, name, payload).map(|value| text_of(&value));
        let holder = number(site, locks::HOLDER_TID, payload).filter(|&tid| tid != 0).map(|tid| {
            let name = match field(site, locks::HOLDER, payload) {
                Some(Value::Str(name)) if name.is_whole() => Some(name.part.to_owned()),
                _ => run
                    .thread_by_tid(tid as u32)
                    .map(ThreadLog::label)
                    .or_else(|| text(locks::HOLDER)),
            };
            Holder {
                tid: tid as u32,
                name: name.unwrap_or_else(|| tid.to_string()),
                held_at: text(locks::HELD_AT).unwrap_or_default(),
                is_shared: matches!(field(site, locks::SHARED, payload), Some(Value::Bool(true))),
            }
        });
        Some(Self { lock, start, duration, id: number(site, locks::LOCK_ID, payload), holder })
    }

    /// The spans in which the holder spent most of the wait, outermost first.
    pub fn holders_spans(&self, trace: &'t Trace, run: &Run) -> Vec<Record<'t>> {
        let (index, tid) = (run.index, self.holder.as_ref().map(|it| it.tid));
        let (end, mut found) = (self.start.saturating_add(self.duration), Vec::new());
        let thread =
            Filter::all().threads_that(move |run, it| run.index == index && Some(it.tid) == tid);
        // Only a later record tells what a silent thread was in.
        let (mut merge, mut open) = (
            Merge::quiet(trace, &thread.clone().between(self.start, u64::MAX)),
            OpenSpans::new(trace, &thread),
        );
        let mut close = |closed: Closed<'t, '_, Vec<u8>>| {
            let Span { entry, start, data: payload, .. } = closed.span;
            if entry.is_span()
                && !entry.is_async()
                && closed.end.min(end).saturating_sub(start.max(self.start)) > self.duration / 2
            {
                found.push(Record { entry, payload });
            }
        };
        let mut is_silent = true;
        while let Some(record) = merge.next() {
            is_silent &= record.site.is_none();
            open.follow(&record, || record.payload.to_vec(), &mut close);
            if record.time > end && !matches!(record.kind, RawKind::Open { .. }) {
                break;
            }
        }
        open.finish(trace, close);
        if let Some(thread) =
            tid.and_then(|tid| trace.runs[index].thread_by_tid(tid)).filter(|_| is_silent)
        {
            found = trace.tail_reader(&trace.runs[index])(thread).open;
            found.retain(|it| it.entry.is_span());
        }
        found.sort_by_key(|it| it.entry.number);
        found
    }
}

/// The time that a slow span spent waiting for locks.
#[derive(Clone)]
pub struct LockTime<'t> {
    pub total: u64,
    pub count: u64,
    pub longest: Wait<'t>,
}

/// A span's start and duration, and a little more on both sides.
fn window((start, duration): (u64, u64)) -> Filter {
    let end = start.saturating_add(duration).saturating_add(CLOCK_SLACK);
    Filter::all().between(start.saturating_sub(CLOCK_SLACK), end)
}

pub(super) fn has_waits(run: &Run) -> bool {
    run.catalog.sites().any(|site| locks::is_wait(site))
}

impl<'t> LockTime<'t> {
    /// That of an async span with this start and duration, and of all that belongs to it.
    pub(super) fn in_tree(trace: &'t Trace, id: SpanId, times: (u64, u64)) -> Option<Self> {
        let run = Some(&trace.runs[id.run as usize]).filter(|run| has_waits(run))?;
        let tree = Tree::within(trace, id, window(times), 0, |_, _| {})?;
        let waits = tree.rows().filter_map(|(at, _)| {
            let Record { entry, payload } = &tree.nodes[at].record;
            Wait::read(run, entry.site?, payload, (entry.time, entry.duration()?))
        });
        Self::sum(waits, times.1)
    }

    /// That of a plain span or a timer: from its thread's records, and from the worst waits of the
    /// whole run, which outlive those.
    pub(super) fn on_thread(
        trace: &'t Trace,
        (run, serial): (&'t Run, u32),
        own: Option<SpanId>,
        times: (u64, u64),
    ) -> Option<Self> {
        has_waits(run).then_some(())?;
        let mut waits = BTreeMap::new();
        let mut add =
            |number: u64, site: Option<&'t Site>, payload: &[u8], (start, duration): (u64, u64)| {
                let is_inside = own.is_none_or(|own| number >= own.number)
                    && start.saturating_add(duration / 2).wrapping_sub(times.0) <= times.1;
                let wait = site
                    .filter(|_| is_inside)
                    .and_then(|site| Wait::read(run, site, payload, (start, duration)));
                waits.extend(wait.map(|wait| (number, wait)));
            };
        let totals = trace.totals(run);
        let worst = totals
            .lanes
            .values()
            .flat_map(|lane| lane.histograms.values())
            .flat_map(|it| &it.worst);
        for kept in worst.filter(|it| it.begin.0 == serial) {
            let (start, site) = (
                run.time(kept.end_mono).saturating_sub(kept.duration),
                run.catalog.site(kept.site),
            );
            add(kept.begin.1, site.map(|site| &**site), &kept.payload, (start, kept.duration));
        }
        let index = run.index;
        let thread =
            window(times).threads_that(move |run, it| (run.index, it.serial) == (index, serial));
        let filter = thread.sites(|_, site| locks::is_wait(site));
        let (mut merge, mut open) = (Merge::quiet(trace, &filter), OpenSpans::new(trace, &filter));
        while let Some(record) = merge.next() {
            open.follow(
                &record,
                || record.payload.to_vec(),
                |closed| {
                    let entry = closed.span.entry;
                    if let Some((id, duration)) = entry.span_id().zip(closed.duration()) {
                        add(id.number, entry.site, &closed.span.data, (entry.began(), duration));
                    }
                },
            );
        }
        Self::sum(waits.into_values(), times.1)
    }

    /// Those of concurrent children may add up to more than the span's `duration`.
    fn sum(waits: impl Iterator<Item = Wait<'t>>, duration: u64) -> Option<Self> {
        let all = waits.map(|wait| Self { total: wait.duration, count: 1, longest: wait });
        let sum = all.reduce(|sum, next| Self {
            total: sum.total.saturating_add(next.total),
            count: sum.count + 1,
            longest: if next.total > sum.longest.duration { next.longest } else { sum.longest },
        })?;
        Some(Self { total: sum.total.min(duration), ..sum })
    }
}
