//! A trace, and the questions that it answers.

use super::{
    error::{OpenError, ReadError},
    filter::Filter,
    record::Record,
    run::{Run, Thread},
    spans::{SlowSpan, Span, Trees},
    totals::{Histogram, Total},
};
use crate::{
    source,
    spans::{self, Timeline},
    stats::{self, Metrics, Question, Sites, Split},
    stream::LossCounts,
};
use std::{
    fmt,
    ops::RangeBounds,
    path::{Path, PathBuf},
    time::SystemTime,
};

/// Ring files and archives, read as one. A live one is read as it was when it was opened.
///
/// ```
/// let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
/// assert!(trace.records().count() > 0 && !trace.is_damaged());
/// # Ok::<(), ringtape_decoder::ReadError>(())
/// ```
pub struct Trace(source::Trace);

impl Trace {
    /// Opens a ring file, an archive, or a folder of them.
    ///
    /// This installs a `SIGBUS` handler, so that a file which shrinks while it is read cannot end
    /// the process. Any other `SIGBUS` goes on to the handler that was there before.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, OpenError> {
        Self::open_all([path])
    }

    /// Opens several. A file that is no trace counts as [damage](Self::is_damaged), unless all are.
    pub fn open_all(paths: impl IntoIterator<Item: AsRef<Path>>) -> Result<Self, OpenError> {
        let paths: Vec<PathBuf> = paths.into_iter().map(|path| path.as_ref().into()).collect();
        source::Trace::open(&paths).map(Self).map_err(ReadError::of)
    }

    /// Its runs, oldest first.
    pub fn runs(&self) -> impl ExactSizeIterator<Item = Run<'_>> {
        self.0.runs.iter().map(Run)
    }

    /// Its records in time order, as `ringtape cat` shows them. Memory does not grow with their number.
    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        self.records_in(..)
    }

    /// The records in a range of time. It seeks, and does not scan.
    pub fn records_in(
        &self,
        times: impl RangeBounds<SystemTime>,
    ) -> impl Iterator<Item = Record<'_>> {
        Timeline::new(&self.0, &Filter::all().during(times).0).records().map(Record)
    }

    /// The records that pass a filter. It fails if a condition can hold for no record of the trace.
    pub fn select<'t>(
        &'t self,
        filter: &Filter,
    ) -> Result<impl Iterator<Item = Record<'t>> + use<'t>, ReadError> {
        let sites = Sites::that(&self.0, |_| true);
        for condition in filter.0.conditions() {
            stats::check_condition(&self.0, &sites, condition)
                .map_err(|problem| ReadError::of(problem.within(format_args!("{condition}: "))))?;
        }
        Ok(Timeline::new(&self.0, &filter.0).records().map(Record))
    }

    /// The threads of all its runs. It reads every record, so the counts are exact even with damage.
    pub fn threads(&self) -> Vec<Thread<'_>> {
        let mut all = Vec::new();
        for (run, loss) in self.0.runs.iter().zip(LossCounts::take(&self.0)) {
            let unknown = (loss.unknown.lost() > 0).then_some((&run.nobody, loss.unknown));
            let threads = run.threads.iter().zip(loss.threads).chain(unknown);
            all.extend(threads.map(|(log, counts)| Thread { run: Run(run), log, counts }));
        }
        all
    }

    /// The spans of a name that pass a filter, each with all that is inside it, in the order of
    /// their ends. One inside another that is yielded comes only as a part of that.
    ///
    /// Memory grows with the spans inside one of them, and not with the trace.
    pub fn spans<'t>(
        &'t self,
        name: &str,
        filter: &Filter,
    ) -> Result<impl Iterator<Item = Span<'t>> + use<'t>, ReadError> {
        let name = self.span_name(name, filter)?;
        Ok(Trees::new(&self.0, name, &filter.0))
    }

    /// Up to `count` of the longest spans or timers of a name that ended within a filter, longest
    /// first, as `ringtape slowest` lists them.
    pub fn slowest(
        &self,
        name: &str,
        count: usize,
        filter: &Filter,
    ) -> Result<Vec<SlowSpan<'_>>, ReadError> {
        let name = self.span_name(name, filter)?;
        self.remark_on_totals();
        Ok(stats::slowest(&self.0, &name, count, &filter.0).into_iter().map(SlowSpan).collect())
    }

    fn span_name(&self, name: &str, filter: &Filter) -> Result<String, ReadError> {
        let name = stats::span_name(&self.0, name).map_err(ReadError::of)?;
        stats::shared_names(&self.0)
            .remove(&*name)
            .into_iter()
            .for_each(|it| self.0.notes.remark(it));
        stats::check_spans(&self.0, &name, &filter.0).map_err(ReadError::of)?;
        Ok(name)
    }

    /// The counters, gauges and histograms of its whole runs, each kind by name.
    pub fn totals(&self) -> Vec<Total> {
        self.remark_on_totals();
        Total::all(Metrics::of(&self.0))
    }

    /// The distribution of a span, timer, histogram or field, as `ringtape hist NAME` has it: from
    /// the totals where those can answer, and else from the events that survive.
    pub fn histogram(&self, name: &str, filter: &Filter) -> Result<Histogram, ReadError> {
        self.measure(Question { name, ..Question::default() }, filter)
    }

    /// The distribution of a field of some events, which are named by a span's or table's name, a
    /// part of a format string, or `file:line`.
    pub fn field_histogram(
        &self,
        events: &str,
        field: &str,
        filter: &Filter,
    ) -> Result<Histogram, ReadError> {
        self.measure(Question { name: events, field: Some(field), ..Question::default() }, filter)
    }

    fn measure(&self, question: Question<'_>, filter: &Filter) -> Result<Histogram, ReadError> {
        let subject =
            stats::measure(&self.0, &filter.0, Split::None, question).map_err(ReadError::of)?;
        let (measured, shared) =
            (subject.measured, stats::shared_names(&self.0).remove(&*subject.key.name));
        self.remark_on_totals();
        measured.omissions.into_iter().chain(shared).for_each(|it| self.0.notes.remark(it));
        Ok(Histogram::new(measured.all, measured.unit, measured.covers))
    }

    fn remark_on_totals(&self) {
        stats::shortfalls(&self.0).into_iter().for_each(|it| self.0.notes.remark(it));
    }

    /// Starts to read the records that pass a filter as its programs write them, from the oldest on.
    /// A condition may name a field that no event has had so far.
    pub fn follow(self, filter: &Filter) -> Follower {
        Follower { rounds: spans::Follower::new(&self.0, filter.0.clone()), trace: self }
    }

    /// Whether anything that was read so far is damaged. The rest is read all the same.
    pub fn is_damaged(&self) -> bool {
        self.0.notes.has_damage()
    }

    /// What reading has found since the last call, in words: damage, files that are missing, and
    /// what a figure has left out.
    pub fn take_remarks(&self) -> Vec<String> {
        self.0.notes.take()
    }
}

impl fmt::Debug for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Trace").field("runs", &Vec::from_iter(self.runs())).finish()
    }
}

/// Reads a trace as it grows. Memory does not grow with it.
///
/// ```
/// # let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
/// use ringtape_decoder::{Filter, Level};
///
/// let mut follower = trace.follow(&Filter::all().level(Level::Warn));
/// while follower.poll(|record| println!("{}", record.message())) {}
/// # Ok::<(), ringtape_decoder::ReadError>(())
/// ```
pub struct Follower {
    trace: Trace,
    rounds: spans::Follower,
}

impl Follower {
    /// Waits up to 50 ms, then hands each new record to `visit`, in time order. A span comes when
    /// it has ended. Returns false once all programs have ended, or the filter's range has.
    pub fn poll(&mut self, mut visit: impl FnMut(Record<'_>)) -> bool {
        let read = |_: &_, _: &_, timeline: &mut Timeline<'_>| {
            timeline.for_each(|parcel| parcel.iter().for_each(|it| visit(Record(it.keep()))));
        };
        self.rounds.round(&mut self.trace.0, read).1
    }

    /// The trace as of the last poll, for its runs, totals and remarks. It lets go of the records
    /// that were handed out.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }
}

impl fmt::Debug for Follower {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Follower").field("trace", &self.trace).finish_non_exhaustive()
    }
}
