//! Reads ahead for the ends of spans: for a timeline, those that outlast its queue.

use super::{
    slack,
    timeline::{QUEUE_WEIGHT, never_ends, weight},
};
use crate::{
    source::Trace,
    stream::{Entry, Filter, Merge, RawKind, SpanId, Timing},
};
use foldhash::{HashMap, HashSet};

/// How many ends are remembered. With more, the later half is left to another lookahead.
const MAX_ENDS: usize = 1 << 18;

pub struct SpanLookahead<'t> {
    merge: Merge<'t>,
    /// What the timeline sees.
    filter: Filter,
    /// The ends of spans that begin after this are not remembered.
    horizon: u64,
    /// For each span that the timeline will ask about: its earliest possible start, and its end.
    ends: HashMap<SpanId, (u64, Timing)>,
    /// The spans that began in this and the last stretch, each a third of a queue: the timeline pairs those.
    recent: [HashSet<SpanId>; 2],
    stretch: usize,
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
    let open = Vec::from_iter(open.filter(|&(id, _)| !never_ends(trace, &mut never_ended, id)));
    let since = |it: &Entry<'_>| if it.is_async() { it.time } else { it.time.max(open_until) };
    let Some(since) = open.iter().map(|(_, it)| since(it)).min() else { return };
    // An async span may end on any thread of its run. Late fields give an end a site of its own.
    let threads = open.iter().map(|(id, it)| (it.run.index, (!it.is_async()).then_some(id.thread)));
    let threads = HashSet::from_iter(threads);
    let names = HashSet::from_iter(open.iter().filter_map(|(_, it)| Some(it.site?.name.clone())));
    let filter = Filter::all()
        .between(since, u64::MAX)
        .sites(move |_, site| names.contains(&site.name))
        .threads_that(move |run, it| {
            [None, Some(it.serial)].iter().any(|&it| threads.contains(&(run.index, it)))
        });
    let wanted = Some(open.iter().map(|&(id, _)| id).collect());
    let mut lookahead =
        SpanLookahead { wanted, ..SpanLookahead::new(Merge::quiet(trace, &filter), &filter) };
    for (id, entry) in open {
        lookahead.timing(id).inspect(|&timing| entry.complete(Some(timing)));
    }
}

impl<'t> SpanLookahead<'t> {
    /// The lookahead in `slot` if it knows about spans that begin at `time`, or else a new one.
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
        let (ends, recent, stretch, wanted) = Default::default();
        Self { merge, filter: filter.clone(), horizon: filter.until, ends, recent, stretch, wanted }
    }

    /// How a span ends, if it ever does.
    pub fn timing(&mut self, wanted: SpanId) -> Option<Timing> {
        if let Some((_, timing)) = self.ends.remove(&wanted) {
            return Some(timing);
        }
        while let Some(record) = self.merge.next() {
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
            let start = record.began().saturating_sub(slack(duration));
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
