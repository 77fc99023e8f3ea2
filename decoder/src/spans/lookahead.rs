//! Reads ahead of a timeline for the ends of the spans that outlast its queue.

use super::timeline::{QUEUE_WEIGHT, weight};
use crate::{
    source::Trace,
    stream::{Filter, Merge, RawKind, SpanId, Timing},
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
        slot.get_or_insert_with(|| Self {
            merge: Merge::quiet(trace, &filter.same_sites(time)),
            filter: filter.clone(),
            horizon: filter.until,
            ends: HashMap::default(),
            recent: Default::default(),
            stretch: 0,
        })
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
            }
            let is_paired = self.recent.iter_mut().any(|spans| spans.remove(&id))
                && record.time <= self.filter.until
                && self.filter.has_thread(record.run, record.thread);
            // The recorder's idea of the counter's rate is rougher than ours.
            let slack = duration / 64 + 1_000_000;
            let start = record.time.saturating_sub(duration).saturating_sub(slack);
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
