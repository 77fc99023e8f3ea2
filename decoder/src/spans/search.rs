//! Reading a stretch of time after another, so that a search can tell how far it has come.

use super::{Direction, Start};
use crate::{Filter, Record, Trace, cancel};

/// About how many records the first and the largest stretch cover.
const STRETCH_RECORDS: (u64, u64) = (1 << 12, 1 << 20);
/// How many records past a stretch are read for the ends of its spans.
const REACH: usize = 1 << 13;

/// What [`Trace::search`] yields.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly all are records")]
pub enum Searched<'t> {
    /// A record that passes the filter.
    Found(Record<'t>),
    /// All records so far have come, and this share of the records that were ahead has been read.
    Progress(f64),
}

impl Trace {
    /// The records of [`read`](Self::read), for filters that few may pass. Each comes soon after it is
    /// reached, where `read` would gather some thousands first, and progress is told in between.
    ///
    /// It does not wait for the end of a span that lasts for many thousands of records, unless the filter
    /// asks about that. Such a span has no duration, until [`Self::find_ends`] gives it one.
    pub fn search<'t>(
        &'t self,
        filter: &Filter,
        start: Start,
        direction: Direction,
    ) -> impl Iterator<Item = Searched<'t>> + use<'t> {
        let is_forwards = direction == Direction::Forwards;
        let from = match start {
            Start::Edge if is_forwards => 0,
            Start::Edge => u64::MAX,
            Start::Time(time) => time,
            Start::Past(position) => position.time,
        };
        let (filter, mut next) = (filter.clone(), start);
        let reach = if filter.tests_durations() { usize::MAX } else { REACH };
        let ends = self.stretch_ends(&filter, from, is_forwards).into_iter();
        ends.take_while(|_| !cancel::is_requested()).flat_map(move |(end, share)| {
            let (since, until, beyond) = match is_forwards {
                true => (0, end, end.saturating_add(1)),
                false => (end, u64::MAX, end.saturating_sub(1)),
            };
            let start = std::mem::replace(&mut next, Start::Time(beyond));
            let records =
                self.read_reaching(&filter.clone().between(since, until), start, direction, reach);
            // A mark of loss is also given for the windows that its gap reaches into.
            let own = records.filter(move |it| (since..=until).contains(&it.entry.time));
            own.map(Searched::Found).chain([Searched::Progress(share)])
        })
    }

    /// The far end of each stretch after `from`, with the share of the records up to there.
    fn stretch_ends(&self, filter: &Filter, from: u64, is_forwards: bool) -> Vec<(u64, f64)> {
        let mut batches = Vec::new();
        for run in &self.runs {
            let threads = run.threads.iter().filter(|thread| filter.has_thread(run, thread));
            let all = threads.flat_map(|thread| &thread.batches);
            batches.extend(all.map(|it| (run.time(it.start), it.numbers.end - it.numbers.start)));
        }
        batches.retain(|&(time, _)| {
            time > filter.since
                && time < filter.until
                && time != from
                && is_forwards == (time > from)
        });
        batches.sort_unstable();
        if !is_forwards {
            batches.reverse();
        }
        let total = batches.iter().map(|it| it.1 as f64).sum::<f64>();
        let (mut ends, mut size) = (Vec::<(u64, f64)>::new(), STRETCH_RECORDS.0);
        let (mut passed, mut due) = (0.0, size as f64);
        for (time, records) in batches {
            passed += records as f64;
            if passed >= due && ends.last().is_none_or(|last| last.0 != time) {
                ends.push((time, passed / total));
                size = (size * 2).min(STRETCH_RECORDS.1);
                due = passed + size as f64;
            }
        }
        ends.push((if is_forwards { u64::MAX } else { 0 }, 1.0));
        ends
    }
}
