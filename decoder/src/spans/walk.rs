//! Spans and contexts as stretches of time, each told once, when it closes.
//!
//! Only then is it known whether a scope nests: guards can be dropped in any order. Both ends come
//! from the records' times, as a start plus a recorded duration can pass its parent's end by the
//! recorder's error in the clock's rate. Memory grows only with the scopes that are open at once.

use crate::{
    Result,
    source::{Loss, Run, ThreadLog, Trace},
    stream::{Kind, Matcher, Merge, OwnedRecord, Record, Selection, SpanId},
};
use foldhash::HashMap;
use ringtape_format::catalog::{Site, SiteKind};

pub struct Scope<'t> {
    /// The record that began it; if that is gone, the first that told of it.
    pub record: OwnedRecord<'t>,
    pub site: &'t Site,
    pub start: u64,
    /// For how long it was its thread's innermost, inside the window and outside any gap.
    /// For an async span, all of its time inside the window.
    pub self_time: u64,
}

impl<'t> Scope<'t> {
    fn new(record: &Record<'t, '_>, site: &'t Site, start: u64) -> Self {
        Self { record: record.keep(), site, start, self_time: 0 }
    }

    pub fn is_async(&self) -> bool {
        self.site.kind == SiteKind::AsyncSpan
    }
}

#[derive(Clone, Copy)]
pub enum Ending<'t> {
    /// It ended, on this thread.
    On(&'t ThreadLog),
    /// It was open when the run ended, or still is.
    Never,
    /// Its end may be among records that are gone. It closes when it was last known to be open.
    Lost,
    /// It was open at the end of the window, and closes there.
    Later,
}

pub struct Closed<'t, 'a> {
    pub scope: &'a Scope<'t>,
    pub end: u64,
    pub ending: Ending<'t>,
    /// The open scopes of its thread that began before it, outermost first.
    pub around: &'a [Scope<'t>],
    /// Those of a thread for which this holds never overlap in part, nor start at the same time
    /// as one inside them.
    pub nests: bool,
}

impl Closed<'_, '_> {
    fn passes(&self, matcher: &Matcher<'_>) -> bool {
        let Scope { record, site, start, .. } = self.scope;
        let duration = matches!(self.ending, Ending::On(_)).then(|| self.end - start);
        matcher.matches_values(record.entry.run, site, &record.payload, duration)
    }
}

pub enum Piece<'t, 'a> {
    /// An event, or a note such as a mark of loss.
    Instant(Record<'t, 'a>),
    Closed(Closed<'t, 'a>),
}

type Visit<'t, 'v> = &'v mut dyn FnMut(Piece<'t, '_>) -> Result<()>;

/// Tells `visit` of all that is selected, in the order of their ends.
pub fn walk<'t>(
    trace: &'t Trace,
    selection: &Selection,
    mut visit: impl FnMut(Piece<'t, '_>) -> Result<()>,
) -> Result<()> {
    let matcher = Matcher::for_scopes(trace, selection);
    let mut visit = |piece: Piece<'t, '_>| match (&piece, &matcher) {
        (Piece::Closed(closed), Some(matcher)) if !closed.passes(matcher) => Ok(()),
        _ => visit(piece),
    };
    let stack = |run, thread| Stack {
        is_selected: selection.has_thread(run, thread),
        now: selection.since,
        ..Stack::default()
    };
    let of_run = |run: &'t Run| Vec::from_iter(run.threads.iter().map(|it| stack(run, it)));
    let mut stacks = Vec::from_iter(trace.runs.iter().map(of_run));
    let mut async_spans =
        AsyncSpans { selection, begun: HashMap::default(), early: HashMap::default() };

    // An async span of a selected thread may end on any other.
    let has_async = |run: &Run| run.catalog.sites().any(|it| it.kind == SiteKind::AsyncSpan);
    let mut merge = match trace.runs.iter().any(has_async) {
        true => Merge::new(trace, &selection.on_any_thread()),
        false => Merge::new(trace, selection),
    };
    while let Some(record) = merge.next() {
        let stack = stacks[record.run.index].get_mut(record.thread.index);
        match (record.site, stack.filter(|it| it.is_selected && record.thread.serial != 0)) {
            (Some(site), _) if site.kind == SiteKind::AsyncSpan => {
                async_spans.follow(&record, site, &mut visit)?;
            }
            (_, Some(stack)) => stack.follow(record, &mut visit)?,
            (None, _) if selection.has_thread(record.run, record.thread) => {
                visit(Piece::Instant(record))?;
            }
            _ => {}
        }
    }

    let cut = |run| match trace.end_of(run) {
        end if end > selection.until => (selection.until, Ending::Later),
        end => (end, Ending::Never),
    };
    let cuts = Vec::from_iter(trace.runs.iter().map(cut));
    for (stacks, &cut) in stacks.iter_mut().zip(&cuts) {
        stacks.iter_mut().try_for_each(|stack| stack.finish(cut, &mut visit))?;
    }
    async_spans.finish(trace, &cuts, &mut visit)
}

/// The open scopes of one thread.
#[derive(Default)]
struct Stack<'t> {
    is_selected: bool,
    /// Outermost first, which is by the numbers of their records.
    open: Vec<Scope<'t>>,
    /// Self time is counted up to here.
    now: u64,
    /// The earliest that the next scope may start or end.
    floor: u64,
    /// The time of its last record before a gap, until a record after it tells what is still open.
    gap: Option<u64>,
}

impl<'t> Stack<'t> {
    fn follow(&mut self, record: Record<'t, '_>, visit: Visit<'t, '_>) -> Result<()> {
        let Some(site) = record.site else {
            if matches!(record.kind, Kind::Lost { cause, .. } if cause != Loss::Dropped) {
                self.gap.get_or_insert(self.now);
                self.now = self.now.max(record.time);
            }
            return visit(Piece::Instant(record));
        };
        let ended = match record.kind {
            Kind::End { number, .. } => {
                self.open.binary_search_by_key(&number, |it| it.record.entry.number).ok()
            }
            _ => None,
        };
        if let Some(last_seen) = self.gap.take() {
            let shallower = self.open.iter().take_while(|it| it.record.entry.depth < record.depth);
            let survivors = ended.map_or(shallower.count(), |at| at + 1);
            self.close_from(survivors, (last_seen, Ending::Lost), visit)?;
        }
        if let Kind::Open { began } = record.kind {
            self.now = self.now.max(began.min(record.time));
            self.push(&record, site, began.min(record.time));
            return Ok(());
        }
        self.advance(record.time);
        let ending = (record.time, Ending::On(record.thread));
        match (record.kind, ended) {
            (Kind::Begin { .. }, _) => self.push(&record, site, record.time),
            (_, Some(at)) => self.close(at, ending, visit)?,
            // It was too deep for the recorder to restate.
            (Kind::End { .. }, None) => {
                let scope = &Scope::new(&record, site, record.began());
                let (end, ending) = ending;
                visit(Piece::Closed(Closed { scope, end, ending, around: &[], nests: false }))?;
            }
            _ => visit(Piece::Instant(record))?,
        }
        Ok(())
    }

    fn advance(&mut self, time: u64) {
        if let Some(innermost) = self.open.last_mut() {
            innermost.self_time += time.saturating_sub(self.now);
        }
        self.now = self.now.max(time);
    }

    fn push(&mut self, record: &Record<'t, '_>, site: &'t Site, start: u64) {
        let start = start.max(self.floor);
        self.floor = start.saturating_add(1);
        self.open.push(Scope::new(record, site, start));
    }

    fn close(&mut self, at: usize, cut: (u64, Ending<'t>), visit: Visit<'t, '_>) -> Result<()> {
        let scope = &self.open.remove(at);
        self.floor = self.floor.max(cut.0);
        let (around, nests) = (&self.open[..at], at == self.open.len());
        visit(Piece::Closed(Closed { scope, end: self.floor, ending: cut.1, around, nests }))
    }

    fn close_from(
        &mut self,
        at: usize,
        cut: (u64, Ending<'t>),
        visit: Visit<'t, '_>,
    ) -> Result<()> {
        (at..self.open.len()).rev().try_for_each(|at| self.close(at, cut, visit))
    }

    fn finish(&mut self, cut: (u64, Ending<'t>), visit: Visit<'t, '_>) -> Result<()> {
        let cut = self.gap.map_or(cut, |last_seen| (last_seen, Ending::Lost));
        self.advance(cut.0);
        self.close_from(0, cut, visit)
    }
}

/// Async spans, which are paired by id.
struct AsyncSpans<'t, 's> {
    selection: &'s Selection,
    begun: HashMap<SpanId, Scope<'t>>,
    /// Ends that came before their starts, as two cores' clocks can differ a little.
    early: HashMap<SpanId, Scope<'t>>,
}

impl<'t> AsyncSpans<'t, '_> {
    fn follow(
        &mut self,
        record: &Record<'t, '_>,
        site: &'t Site,
        visit: Visit<'t, '_>,
    ) -> Result<()> {
        let Some(id) = record.span_id() else { return Ok(()) };
        let Kind::End { .. } = record.kind else {
            let scope = Scope::new(record, site, record.time);
            let Some(end) = self.early.remove(&id) else {
                self.begun.insert(id, scope);
                return Ok(());
            };
            return self.close(scope, Self::ending_of(&end), visit);
        };
        let scope = match self.begun.remove(&id) {
            Some(scope) => scope,
            None => {
                let scope = Scope::new(record, site, record.began());
                let has_start = record.run.thread(id.thread).is_some_and(|it| it.has(id.number));
                if has_start && scope.start >= self.selection.since {
                    self.early.insert(id, scope);
                    return Ok(());
                }
                scope
            }
        };
        self.close(scope, (record.time, Ending::On(record.thread)), visit)
    }

    fn ending_of(end: &Scope<'t>) -> (u64, Ending<'t>) {
        (end.record.entry.time, Ending::On(end.record.entry.thread))
    }

    fn close(
        &self,
        mut scope: Scope<'t>,
        cut: (u64, Ending<'t>),
        visit: Visit<'t, '_>,
    ) -> Result<()> {
        let (entry, end) = (scope.record.entry, cut.0.max(scope.start));
        let starter = entry.span_id().and_then(|id| entry.run.thread(id.thread));
        if !self.selection.has_thread(entry.run, starter.unwrap_or(entry.thread)) {
            return Ok(());
        }
        scope.self_time = end.saturating_sub(scope.start.max(self.selection.since));
        visit(Piece::Closed(Closed {
            scope: &scope,
            end,
            ending: cut.1,
            around: &[],
            nests: false,
        }))
    }

    /// `cuts` tell, by run, where what is still open closes.
    fn finish(
        mut self,
        trace: &Trace,
        cuts: &[(u64, Ending<'t>)],
        visit: Visit<'t, '_>,
    ) -> Result<()> {
        let whole_since = Vec::from_iter(trace.runs.iter().map(Run::all_whole_since));
        let mut left = Vec::from_iter(self.begun.drain().chain(self.early.drain()));
        left.sort_by_key(|(id, _)| *id);
        left.into_iter().try_for_each(|(id, scope)| {
            let cut = match scope.record.entry.kind {
                Kind::End { .. } => Self::ending_of(&scope),
                _ if scope.start < whole_since[id.run as usize] => (scope.start, Ending::Lost),
                _ => cuts[id.run as usize],
            };
            self.close(scope, cut, visit)
        })
    }
}
