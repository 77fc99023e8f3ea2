//! Reads ahead for the ends of spans: for a timeline, those that outlast its queue.

use super::{
    slack,
    timeline::{QUEUE_WEIGHT, may_have_lost_end, never_ends, weight},
};
use crate::{
    source::Trace,
    stream::{Entry, Filter, Merge, RawKind, SpanId, Timing},
};
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;

/// How many ends are remembered. With more, the later half is left to another lookahead.
const MAX_ENDS: usize = 1 << 18;
/// The end of a span is sought through so many batches of its thread, before bisecting them.
const FEW_BATCHES: usize = 8;

pub struct SpanLookahead<'t> {
    merge: Merge<'t>,
    /// What the timeline sees.
    filter: Filter,
    /// The ends of spans that begin after this are not remembered.
    horizon: u64,
    /// For each span that the timeline will ask about: its earliest possible start, and its end.
    ends: HashMap<SpanId, (u64, Timing)>,
    /// The spans that began in this and the last stretch, each a third of a queue: the timeline pairs
    /// those spans itself.
    recent: [HashSet<SpanId>; 2],
    stretch: usize,
    /// The weight of all that the lookahead has read.
    read: usize,
    /// If the spans that will be asked about are known: only their ends are remembered.
    wanted: Option<HashSet<SpanId>>,
}

/// Gives each span among `entries` its duration, if it has none yet and the files hold its end. Plain
/// spans are known to have been open until `open_until`.
pub(crate) fn find_ends<'t: 'e, 'e>(
    trace: &'t Trace,
    entries: impl Iterator<Item = &'e mut Entry<'t>>,
    open_until: u64,
) {
    let mut never_ended = HashMap::default();
    let open = entries.filter(|it| it.is_span() && it.duration().is_none());
    let open = open.filter_map(|it| Some((it.span_id()?, it)));
    // The spans, by the time from which their ends are looked for, if reading can skip to that.
    let mut groups = BTreeMap::<Option<u64>, Vec<_>>::new();
    for (id, entry) in open.filter(|&(id, _)| !never_ends(trace, &mut never_ended, id)) {
        let since = if entry.is_async() { entry.time } else { entry.time.max(open_until) };
        let later = if entry.is_async() { None } else { last_restated(trace, id, since) };
        groups.entry(later).or_default().push((id, later.unwrap_or(since), entry));
    }
    groups.into_values().for_each(|open| complete_spans(trace, open));
}

/// If a plain span that is open at `since` lasts for many batches: the start of the last batch that
/// restates it.
fn last_restated(trace: &Trace, id: SpanId, since: u64) -> Option<u64> {
    let run = &trace.runs[id.run as usize];
    let batches = &run.thread(id.thread)?.batches;
    let starts =
        Vec::from_iter(batches.iter().map(|it| run.time(it.start)).filter(|&it| it > since));
    let is_open_in = |&[start, next]: &[u64; 2]| {
        let mut merge = Merge::quiet(trace, &Filter::all().between(start, next).on_thread_of(id));
        while let Some(record) = merge.next().filter(|it| it.site.is_none() || it.opens()) {
            if record.span_id() == Some(id) {
                return true;
            }
        }
        false
    };
    let far = Vec::from_iter(starts.windows(2).skip(FEW_BATCHES).map(|it| [it[0], it[1]]));
    far.first().filter(|first| is_open_in(first))?;
    Some(far[far.partition_point(is_open_in).saturating_sub(1)][0])
}

/// Gives the `open` spans their durations, in one reading. Each comes with a time at which it was open.
fn complete_spans<'t>(trace: &'t Trace, open: Vec<(SpanId, u64, &mut Entry<'t>)>) {
    let since = open.iter().map(|it| it.1).fold(u64::MAX, u64::min);
    // An async span may end on any thread of its run. Late fields give an end a site of its own.
    let threads =
        open.iter().map(|(id, _, it)| (it.run.index, (!it.is_async()).then_some(id.thread)));
    let threads = HashSet::from_iter(threads);
    let names = HashSet::from_iter(open.iter().filter_map(|(.., it)| Some(it.site?.name.clone())));
    let filter = Filter::all()
        .between(since, u64::MAX)
        .sites(move |_, site| names.contains(&site.name))
        .threads_that(move |run, it| {
            [None, Some(it.serial)].iter().any(|&it| threads.contains(&(run.index, it)))
        });
    let wanted = Some(open.iter().map(|it| it.0).collect());
    let mut lookahead =
        SpanLookahead { wanted, ..SpanLookahead::new(Merge::quiet(trace, &filter), &filter) };
    for (id, _, entry) in open {
        if let Some(timing) = lookahead.timing(id, usize::MAX) {
            entry.complete(Some(timing));
        }
        entry.is_end_lost = may_have_lost_end(entry);
    }
}

impl<'t> SpanLookahead<'t> {
    /// The lookahead in `slot` if it knows about spans that begin at `time`, or else a new lookahead.
    pub fn at<'s>(
        slot: &'s mut Option<Self>,
        trace: &'t Trace,
        filter: &Filter,
        time: u64,
    ) -> &'s mut Self {
        slot.take_if(|lookahead| lookahead.horizon < time);
        slot.get_or_insert_with(|| Self::new(Merge::quiet(trace, &filter.same_sites(time)), filter))
    }

    fn new(merge: Merge<'t>, filter: &Filter) -> Self {
        let (ends, recent, stretch, read, wanted) = Default::default();
        Self {
            merge,
            filter: filter.clone(),
            horizon: filter.until,
            ends,
            recent,
            stretch,
            read,
            wanted,
        }
    }

    /// How a span ends, if it does before the records that have been read weigh `reach`.
    pub fn timing(&mut self, wanted: SpanId, reach: usize) -> Option<Timing> {
        if let Some((_, timing)) = self.ends.remove(&wanted) {
            return Some(timing);
        }
        while self.read < reach
            && let Some(record) = self.merge.next()
        {
            self.read += weight(&record);
            self.stretch += weight(&record);
            if self.stretch > QUEUE_WEIGHT / 3 {
                self.recent.swap(0, 1);
                self.recent[0].clear();
                self.stretch = 0;
            }
            let Some(id) = record.span_id().filter(|_| record.is_span()) else { continue };
            let RawKind::End { duration, .. } = record.kind else {
                self.recent[0].extend(matches!(record.kind, RawKind::Begin { .. }).then_some(id));
                continue;
            };
            let timing = Timing { duration, finish: Some(record.finish) };
            if id == wanted {
                return Some(timing);
            } else if let Some(all) = &self.wanted {
                self.ends.extend(all.contains(&id).then_some((id, (0, timing))));
                continue;
            }
            let is_paired = self.recent.iter_mut().any(|spans| spans.remove(&id))
                && record.time <= self.filter.until
                && self.filter.has_thread(record.run, record.thread);
            let start = record.called().saturating_sub(slack(duration));
            if !is_paired && start <= self.horizon {
                self.ends.insert(id, (start, timing));
            }
            if self.ends.len() > MAX_ENDS {
                self.halve();
            }
        }
        None
    }

    fn halve(&mut self) {
        let mut starts: Vec<u64> = self.ends.values().map(|&(start, _)| start).collect();
        self.horizon = starts.select_nth_unstable(MAX_ENDS / 2).1.saturating_sub(1);
        self.ends.retain(|_, &mut (start, _)| start <= self.horizon);
    }
}
