//! Waits for locks: those inside a slow span, and those that a run is stuck in.

use super::coverage::end_of;
use crate::{
    source::{Run, ThreadLog, Trace},
    spans::{Closed, OpenSpans, Span, Tree},
    stream::{FieldReader, Filter, Merge, RawKind, Record, SpanId, text_of},
};
use ringtape_format::{catalog::Site, hold::Hold, locks, value::Value};
use std::collections::BTreeMap;

/// The recorder's times and the reader's differ by less.
const CLOCK_SLACK: u64 = 100_000;
/// A live program's threads are read one after the other, so a younger circle may never have been one.
const SETTLED: u64 = 100_000_000;

/// One thread's wait for a lock.
#[derive(Clone)]
pub struct Wait<'t> {
    /// The lock's name. Not escaped, nor are the others.
    pub lock: &'t str,
    pub start: u64,
    /// For one that has not ended, up to the last that is known of the run.
    pub duration: u64,
    /// Its address. This and all below are absent if the values are.
    id: Option<u64>,
    pub holder: Option<Holder>,
}

#[derive(Clone)]
pub struct Holder {
    pub tid: u32,
    pub name: String,
    /// `file:line`
    pub held_at: String,
    /// Whether it held the lock for reading, so that others may have too.
    is_shared: bool,
}

impl Holder {
    fn of(run: &Run, &Hold { tid, file, line, .. }: &Hold<'_>) -> Self {
        let name = run.thread_by_tid(tid).map_or_else(|| tid.to_string(), ThreadLog::label);
        Self { tid, name, held_at: format!("{file}:{line}"), is_shared: false }
    }
}

fn field<'p>(site: &'p Site, name: &str, payload: &'p [u8]) -> Option<Value<'p>> {
    FieldReader::new(site, name)?.read(payload)
}

fn number(site: &Site, name: &str, payload: &[u8]) -> Option<u64> {
    if let Value::Unsigned(number) = field(site, name, payload)? { Some(number) } else { None }
}

impl<'t> Wait<'t> {
    /// `None` unless the site is that of waits.
    fn read(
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

fn has_waits(run: &Run) -> bool {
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

/// A thread that waits for a lock at the end of what is known of its run.
pub struct Waiter<'t> {
    pub thread: &'t ThreadLog,
    /// Its holder is the one that has the lock now, as far as that is known.
    pub wait: Wait<'t>,
    /// The ids of all threads that are known to hold it.
    blockers: Vec<u32>,
}

#[derive(Default)]
pub struct Stuck<'t> {
    /// The longest wait first.
    pub waiters: Vec<Waiter<'t>>,
    /// Circles of those, each of whom waits for the next.
    pub deadlocks: Vec<Vec<usize>>,
}

impl<'t> Stuck<'t> {
    pub fn of(trace: &'t Trace, run: &'t Run) -> Self {
        let mut all = Self::default();
        if !has_waits(run) {
            return all;
        }
        let (end, mut holds) = (end_of(trace, run), BTreeMap::<u64, Vec<Holder>>::new());
        for (thread, tail) in run.threads.iter().zip(trace.tails(run)) {
            for Record { entry, payload } in &tail.open {
                let (Some(site), start) = (entry.site, entry.began()) else { continue };
                let wait = Wait::read(run, site, payload, (start, end.saturating_sub(start)));
                all.waiters.extend(wait.map(|wait| Waiter { thread, wait, blockers: Vec::new() }));
                if let Some(lock) =
                    number(site, locks::LOCK_ID, payload).filter(|_| locks::is_hold(site))
                {
                    let held_at = field(site, locks::HELD_AT, payload)
                        .map(|it| text_of(&it))
                        .unwrap_or_default();
                    let holder =
                        Holder { tid: thread.tid, name: thread.label(), held_at, is_shared: false };
                    holds.entry(lock).or_default().push(holder);
                }
            }
        }
        all.waiters.sort_by_key(|it| it.wait.start);
        let takers = run.status.in_flight.holds.iter().filter_map(Hold::read);
        let takers = BTreeMap::from_iter(takers.map(|hold| (hold.lock, hold)));
        // A reader that is waiting would have said if it still held the lock.
        let waiting = Vec::from_iter(all.waiters.iter().map(|it| it.thread.tid));
        for Waiter { wait, blockers, .. } in &mut all.waiters {
            let first =
                wait.holder.take().filter(|it| !(it.is_shared && waiting.contains(&it.tid)));
            let first = match wait.id.and_then(|id| takers.get(&id)) {
                Some(Hold { tid: 0, .. }) => first.filter(|it| it.is_shared),
                Some(hold) => Some(Holder::of(run, hold)),
                None => first,
            };
            let known = wait
                .id
                .and_then(|id| holds.get(&id))
                .cloned()
                .unwrap_or_else(|| Vec::from_iter(first));
            *blockers = known.iter().map(|it| it.tid).collect();
            wait.holder = known.into_iter().next();
        }
        all.find_deadlocks(if run.is_alive() { SETTLED } else { 0 });
        all
    }

    /// Follows who waits for whom, and strikes out each circle and each dead end that it comes to.
    fn find_deadlocks(&mut self, least: u64) {
        let settled = self.waiters.iter().enumerate().filter(|(_, it)| it.wait.duration >= least);
        let mut left = BTreeMap::from_iter(settled.map(|(at, it)| (it.thread.tid, at)));
        let next = |left: &BTreeMap<u32, usize>, at: usize| {
            self.waiters[at].blockers.iter().find_map(|tid| left.get(tid).copied())
        };
        while let Some(&start) = left.values().next() {
            let mut path = vec![start];
            while let Some(at) = next(&left, path[path.len() - 1]).filter(|at| !path.contains(at)) {
                path.push(at);
            }
            let closing = next(&left, path[path.len() - 1])
                .and_then(|at| path.iter().position(|&it| it == at));
            let done = path.split_off(closing.unwrap_or(path.len() - 1));
            done.iter().for_each(|&at| _ = left.remove(&self.waiters[at].thread.tid));
            self.deadlocks.extend(closing.map(|_| done));
        }
    }
}
