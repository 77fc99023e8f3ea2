//! A trace, and the questions that it answers.

use super::{
    spans::{SlowSpan, Span, Trees},
    totals::{Histogram, Total},
};
use crate::{
    Filter, ReadError, Trace,
    stats::{self, Metrics, Question, Split},
};

impl Trace {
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
        Ok(Trees::new(self, name, filter))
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
        Ok(stats::slowest(self, &name, count, filter).into_iter().map(SlowSpan).collect())
    }

    fn span_name(&self, name: &str, filter: &Filter) -> Result<String, ReadError> {
        let name = stats::span_name(self, name)?;
        stats::shared_names(self).remove(&*name).into_iter().for_each(|it| self.notes.remark(it));
        stats::check_spans(self, &name, filter)?;
        Ok(name)
    }

    /// The counters, gauges and histograms of its whole runs, each kind by name.
    pub fn all_totals(&self) -> Vec<Total> {
        self.remark_on_totals();
        Total::all(Metrics::of(self))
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
        let subject = stats::measure(self, filter, Split::None, question)?;
        let (measured, shared) =
            (subject.measured, stats::shared_names(self).remove(&*subject.key.name));
        self.remark_on_totals();
        measured.omissions.into_iter().chain(shared).for_each(|it| self.notes.remark(it));
        Ok(Histogram::new(measured.all, measured.unit, measured.coverage.is_whole_run()))
    }

    fn remark_on_totals(&self) {
        stats::shortfalls(self).into_iter().for_each(|it| self.notes.remark(it));
    }
}
