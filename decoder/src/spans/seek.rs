//! Reading from any place in a trace, in either direction.
//!
//! A chunk reads only from its start, so a backward read goes forwards through one stretch of time
//! after another. For that, no record and no mark of loss may depend on the window that it is read in.

use super::{Timeline, follow::DRIFT};
use crate::{
    cancel,
    source::Trace,
    stream::{Filter, Position, Record},
};

/// About how many records the first and the largest page of a backward read cover. A page is read
/// forwards, held, and handed out from its end.
const PAGE_RECORDS: (u64, u64) = (1 << 11, 1 << 17);

/// Where [`Trace::read`] starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// At the first record, or backwards at the last.
    Edge,
    /// At this time, in nanoseconds since 1970. The records of that very time come first.
    Time(u64),
    /// Just past this record, which need not pass the filter, or still be in the trace.
    Past(Position),
}

/// Which way [`Trace::read`] goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// To later records.
    Forwards,
    /// To earlier records.
    Backwards,
}

type Records<'t> = Box<dyn Iterator<Item = Record<'t>> + Send + 't>;

impl Trace {
    /// The trace's records in time order, as `ringtape cat` shows them. Memory does not grow with their
    /// number.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        Timeline::new(self, &Filter::all()).records()
    }

    /// The records that pass a filter, from `start` on. Both directions yield the same records. It
    /// seeks, and reads little more than what is taken from it.
    ///
    /// ```
    /// # let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
    /// use ringtape_decoder::{Direction::*, Filter, Start};
    ///
    /// let all = Filter::all();
    /// let last = Vec::from_iter(trace.read(&all, Start::Edge, Backwards).take(2));
    /// let again = trace.read(&all, Start::Past(last[1].position()), Forwards).next().unwrap();
    /// assert_eq!(again.position(), last[0].position());
    /// # Ok::<(), ringtape_decoder::ReadError>(())
    /// ```
    pub fn read<'t>(
        &'t self,
        filter: &Filter,
        start: Start,
        direction: Direction,
    ) -> impl Iterator<Item = Record<'t>> + Send + use<'t> {
        self.read_reaching(filter, start, direction, usize::MAX)
    }

    /// As [`Self::read`], with the [`reach`](Timeline::reaching) of each timeline.
    pub(super) fn read_reaching(
        &self,
        filter: &Filter,
        start: Start,
        direction: Direction,
        reach: usize,
    ) -> Records<'_> {
        let time = match (start, direction) {
            (Start::Edge, Direction::Forwards) => 0,
            (Start::Edge, Direction::Backwards) => u64::MAX,
            (Start::Time(time), _) => time,
            (Start::Past(position), _) => {
                return self.read_past(filter, position, direction, reach);
            }
        };
        self.read_from(filter, time, direction, reach)
    }

    fn read_from(
        &self,
        filter: &Filter,
        time: u64,
        direction: Direction,
        reach: usize,
    ) -> Records<'_> {
        if direction == Direction::Forwards {
            let filter = filter.clone().between(time, u64::MAX);
            return Box::new(Timeline::new(self, &filter).reaching(reach).records());
        }
        // A mark of loss stands where its gap ends, which may be after a window that it is shown for.
        let mut latest = time;
        let mut rest = Some(filter.clone().between(0, time));
        let (mut starts, mut size) = (self.batch_starts(filter, time), PAGE_RECORDS.0);
        let pages = std::iter::from_fn(move || {
            let filter = rest.take().filter(|_| !cancel::is_requested())?;
            let since = starts.take_last(size);
            size = (size * 2).min(PAGE_RECORDS.1);
            let page = Timeline::new(self, &filter.clone().between(since.unwrap_or(0), u64::MAX));
            let page =
                Vec::from_iter(page.reaching(reach).records().filter(|it| it.entry.time <= latest));
            if let Some(since) = since {
                (rest, latest) = (Some(filter.between(0, since - 1)), since - 1);
            }
            Some(page.into_iter().rev())
        });
        Box::new(pages.flatten())
    }

    fn read_past(
        &self,
        filter: &Filter,
        position: Position,
        direction: Direction,
        reach: usize,
    ) -> Records<'_> {
        let (time, is_forwards) = (position.time, direction == Direction::Forwards);
        for slack in [0, DRIFT] {
            let from = if is_forwards { time.saturating_sub(slack) } else { time + slack };
            let mut records = self.read_from(filter, from, direction, reach);
            let mut near = records.by_ref().take_while(|it| it.entry.time.abs_diff(time) <= slack);
            if near.any(|it| it.position() == position) {
                return records;
            }
        }
        // The filter leaves the record out, or it has been overwritten.
        let is_past = move |it: &Record<'_>| {
            it.entry.time != time
                || is_forwards == (it.position().rank_in_tie() > position.rank_in_tie())
        };
        Box::new(self.read_from(filter, time, direction, reach).filter(is_past))
    }
}
