//! What all questions about the spans of one name share, and the simplest of them.

use super::{
    Distribution, Metrics, check_spans, last_spans, shared_names, shortfalls, span_name,
    with_typed_labels,
};
use crate::{
    Filter, Result, Trace, Unit,
    spans::{Tree, trees},
    stream::Condition,
};
use ringtape_format::value::Value;

/// The spans that a question is about.
pub(super) struct Chosen {
    /// The spans' name in full.
    pub name: String,
    /// The filter, with the labels that were typed after the name.
    pub filter: Filter,
}

impl Chosen {
    /// Chooses the spans of a name. It fails if no span has the `typed` name, or a condition can hold
    /// for none that has.
    pub fn new(trace: &Trace, typed: &str, filter: &Filter) -> Result<Self> {
        let name = span_name(trace, typed)?;
        let filter = with_typed_labels(filter, &name, typed);
        check_spans(trace, &name, &filter)?;
        Ok(Self { name, filter })
    }

    pub fn has_window(&self) -> bool {
        (self.filter.since, self.filter.until) != (0, u64::MAX)
    }

    /// Whether the filter may leave out some spans of the name.
    pub fn is_narrowed(&self) -> bool {
        let filter = &self.filter;
        self.has_window()
            || filter.tests_values()
            || filter.tests_threads()
            || filter.tests_sites_or_text()
    }

    /// Whether only spans that missed their deadlines are chosen.
    pub fn asks_for_misses(&self) -> bool {
        self.filter.conditions().iter().any(|it| is_for_misses(it))
    }

    /// Drops the condition `missed=true`, so that the misses have others to be compared with.
    pub fn take_in_spans_on_time(&mut self) {
        let others = self.filter.conditions().iter().filter(|it| !is_for_misses(it));
        self.filter = others
            .fold(self.filter.without_conditions(), |all, it| all.with_condition((**it).clone()));
    }

    /// How many spans of the name missed their deadlines, chosen or not, if any had one.
    pub fn misses(&self, trace: &Trace) -> Option<u64> {
        let named = Metrics::of(trace).histograms.into_iter().filter(|it| it.0.name == self.name);
        named.filter_map(|it| it.1.ends.missed).reduce(u64::saturating_add)
    }

    /// The durations of all spans of the name, chosen or not, from the totals.
    pub fn all_durations(&self, trace: &Trace) -> Distribution {
        let mut all = Distribution::default();
        for (key, histogram) in Metrics::of(trace).histograms {
            if key.name == self.name && key.unit == Unit::Nanoseconds {
                all.merge(&histogram.all);
            }
        }
        all
    }

    /// Why the totals may be short, and whether several functions have the name.
    pub fn warnings(&self, trace: &Trace) -> Vec<String> {
        shortfalls(trace).into_iter().chain(shared_names(trace).remove(&*self.name)).collect()
    }
}

fn is_for_misses(condition: &Condition) -> bool {
    let holds = |missed| condition.holds_for(&Value::Bool(missed)) == Some(true);
    condition.field() == "missed" && holds(true) && !holds(false)
}

impl Trace {
    /// The spans of a name that pass a filter, each with all that is inside it, in the order of their
    /// ends. A span inside another that is yielded comes only as a part of that span's tree.
    ///
    /// Memory grows with the trees that are open at once, and not with the trace.
    ///
    /// ```
    /// # let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
    /// for tree in trace.spans("match", &ringtape_decoder::Filter::all())? {
    ///     println!("{}: {} inside", tree.root().record.message(), tree.children(tree.root()).count());
    /// }
    /// # Ok::<(), ringtape_decoder::ReadError>(())
    /// ```
    pub fn spans<'t>(
        &'t self,
        name: &str,
        filter: &Filter,
    ) -> Result<impl Iterator<Item = Tree<'t>> + use<'t>> {
        let Chosen { name, filter } = Chosen::new(self, name, filter)?;
        Ok(trees(self, name, &filter))
    }

    /// Narrows a filter to the time in which the last `count` spans of a name that pass it ended.
    pub fn last_spans(&self, name: &str, count: u64, filter: &Filter) -> Result<Filter> {
        let Chosen { name, filter } = Chosen::new(self, name, filter)?;
        last_spans(self, filter, &name, count)
    }
}
