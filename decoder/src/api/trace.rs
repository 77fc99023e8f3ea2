//! A trace, and the questions that it answers.

use super::spans::{SlowSpan, Span, Trees};
use crate::{
    Filter, ReadError, Trace,
    stats::{self},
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

    fn remark_on_totals(&self) {
        stats::shortfalls(self).into_iter().for_each(|it| self.notes.remark(it));
    }
}
