//! Which source a question's name stands for: totals, spans, a field, or pairs of events.

use super::{
    Histogram, Plan, Question, Request, Source,
    events::{field_values, span_durations},
    pairs::{Pairing, resolution, times_between},
    totals::Summed,
};
use crate::{
    ReadError, Result, amount,
    source::Trace,
    stats::{
        Coverage, Key, Metrics, Owner, Sites,
        conditions::check_condition_at,
        coverage::window_of,
        group_key::THREAD,
        groups::Groups,
        histograms_named,
        labels::{decide, label_name, with_typed_labels},
        misses::misses_and_failures,
        owner::TID,
        totals::Steps,
        unknown_histogram, unknown_name,
    },
    stream::{Condition, DURATION, Filter, MISSED},
};
use ringtape_format::catalog::{MetricKind, SiteKind};

/// How many values of a key get a distribution.
const MAX_GROUPS: usize = 10_000;

pub(super) fn measure(trace: &Trace, filter: &Filter, question: Question<'_>) -> Result<Histogram> {
    let question = Question { by: question.by.map(str::trim), ..question };
    let steps = question.every.map(|length| Steps::new(trace, filter, length)).transpose()?;
    Asked { trace, filter, steps, question }.measure()
}

impl Histogram {
    fn titled(self, name: &str, source: Source, origin: String) -> Self {
        Self { key: Key::new(name, self.key.unit), source, origin: Some(origin), ..self }
    }
}

struct Asked<'a> {
    trace: &'a Trace,
    filter: &'a Filter,
    steps: Option<Steps>,
    question: Question<'a>,
}

impl<'a> Asked<'a> {
    fn measure(&self) -> Result<Histogram> {
        let (trace, Question { name, field, to, .. }) = (self.trace, self.question);
        if let Some(field) = field.map(str::trim) {
            let sites = Sites::named(trace, name)?.with_field(field)?;
            return self.of_field(&sites, field, &format!("{field} of {name}"));
        } else if let Some(end) = to {
            return self.of_pairs(end);
        }
        let keys = histograms_named(trace, name)?;
        let Some(first) = keys.first() else {
            return match Sites::having_field(trace, name) {
                Some(sites) => self.of_field(&sites, name, name),
                None => Err(unknown_histogram(trace, "histogram", name)),
            };
        };
        let spans = Sites::of_span(trace, &first.name).some();
        let of_totals = match self.check_totals(&keys) {
            Err(problem) if spans.is_none() => return Err(problem),
            Ok(()) => self.of_totals(&keys, spans.as_ref()),
            Err(_) => None,
        };
        match (of_totals, spans) {
            (Some(histogram), _) => Ok(histogram),
            (None, Some(sites)) => {
                let read = |plan: Plan<'_>| Ok(span_durations(plan, &sites));
                let filter = &with_typed_labels(self.filter, &first.name, name);
                let mut measured = Asked { filter, ..*self }.of_events(&sites, read)?;
                if !measured.coverage.is_whole_run() {
                    let all = sites.select(&Filter::all());
                    measured.warnings.extend(misses_and_failures(trace, &all));
                }
                Ok(measured.titled(&first.name, Source::Spans, format!("the spans at {sites}")))
            }
            (None, None) => Ok(Histogram {
                key: Key::new(&first.name, first.unit),
                coverage: Coverage::default()
                    .found_between(window_of(trace, self.filter))
                    .partial_if((self.filter.since, self.filter.until) != (0, u64::MAX)),
                groups: self.question.by.map(|_| Vec::new()),
                steps: self.steps.map(|_| Vec::new()),
                ..Histogram::default()
            }),
        }
    }

    fn of_field(&self, sites: &Sites<'a>, field: &str, title: &str) -> Result<Histogram> {
        let measured = self.of_events(sites, |plan| field_values(plan, sites, field))?;
        Ok(measured.titled(title, Source::Field, format!("the field at {sites}")))
    }

    fn of_pairs(&self, end: &str) -> Result<Histogram> {
        let (trace, name) = (self.trace, self.question.name);
        let (mut starts, mut ends) = (Sites::named(trace, name)?, Sites::named(trace, end)?);
        let keys = self.question.key.map(|key| key.split_once('=').unwrap_or((key, key)));
        let keys = keys.map(|(start, end)| (start.trim(), end.trim()));
        if let Some((start_key, end_key)) = keys {
            (starts, ends) = (starts.with_field(start_key)?, ends.with_field(end_key)?);
        }
        let pairing = Pairing { starts: &starts, ends: &ends, keys, orphans: Default::default() };
        let measure =
            || self.of_events(&starts.and(&ends), |plan| Ok(times_between(plan, &pairing)));
        let mut measured = measure()?;
        if !pairing.orphans.borrow().is_empty() {
            measured = measure()?;
        }
        measured.resolution = Some(resolution(trace));
        let origin = format!("the time from {starts} to {ends}");
        Ok(measured.titled(&format!("{name} to {end}"), Source::Pairs, origin))
    }

    /// Has `read` take values from the records of `sites`, as often as the question needs.
    fn of_events(
        &self,
        sites: &Sites<'a>,
        read: impl Fn(Plan<'_>) -> Result<Histogram>,
    ) -> Result<Histogram> {
        let (trace, is_of_pairs) = (self.trace, self.question.to.is_some());
        for condition in self.filter.conditions() {
            if !(is_of_pairs && condition.field() == DURATION && condition.suits_durations()) {
                check_condition_at(trace, sites, condition)?;
            }
        }
        let groups = self.question.by.map(|by| Groups::new(trace, sites, by, MAX_GROUPS));
        let groups = groups.transpose().map_err(|it| it.within(format_args!("in {sites}, ")))?;
        let Self { filter, steps, question: Question { last, .. }, .. } = *self;
        let request =
            Request { trace, filter, sites, steps, groups: groups.as_ref(), last, is_of_pairs };
        let (mut measured, grouped) = request.run(read)?;
        if let Some(by) = self.question.by {
            measured.set_groups(grouped, by);
        }
        Ok(measured)
    }

    /// Fails if the question is about something that the totals of `keys` do not keep.
    fn check_totals(&self, keys: &[Key]) -> Result<()> {
        let Question { name, from_events, by, last, .. } = self.question;
        let no_span = format!("`{name}` has no span among the events");
        if from_events {
            return Err(ReadError::new(no_span + ", only totals"));
        } else if last.is_some() || self.filter.tests_sites_or_text() {
            let lacking = "levels, targets, messages or order";
            return Err(ReadError::new(format!("{no_span}, and its totals have no {lacking}")));
        }
        let labels = || keys.iter().flat_map(|key| &key.labels).map(|label| &*label.0);
        let conditions = self.filter.conditions().iter();
        let named = conditions.filter(|it| self.asks_for_misses(keys, it).is_none());
        let by_other = by.filter(|&by| !(by == MISSED && self.totals_have_misses(keys)));
        let named = Vec::from_iter(named.map(|it| it.field()).chain(by_other));
        let has_label = |name: &str| labels().any(|label| label == name);
        if let Some(own) = named.iter().find(|name| label_name(name).is_none() && has_label(name)) {
            let remark =
                format!("`{own}` is ringtape's own; your label of that name is `fields.{own}`");
            self.trace.notes.remark(remark.clone());
            if ![THREAD, TID].contains(own) {
                return Err(ReadError::new(format!("{no_span}; {remark}")));
            }
        }
        let mut named =
            named.into_iter().filter(|&it| Some(it) != by.filter(|&by| by == THREAD || by == TID));
        match named.find(|&name| !label_name(name).is_some_and(has_label)) {
            Some(unknown) if labels().next().is_none() => Err(ReadError::new(format!(
                "{no_span}, and its totals have no label such as `{unknown}`"
            ))),
            Some(unknown) => Err(unknown_name("label", unknown, labels())),
            None => Ok(()),
        }
    }

    /// Whether the totals of `keys` tell the spans that missed their deadlines from those that met them.
    fn totals_have_misses(&self, keys: &[Key]) -> bool {
        let (trace, name) = (self.trace, &keys[0].name);
        let mut metrics = trace.runs.iter().flat_map(|run| run.catalog.metrics.values());
        !trace.omits_cancelled
            && metrics.any(|it| it.kind == MetricKind::Missed && it.name == *name)
            && Sites::of_span(trace, name).iter().all(|site| site.deadline_at().is_some())
    }

    /// The value of `missed` that a condition asks for, if the totals of `keys` can answer that.
    fn asks_for_misses(&self, keys: &[Key], condition: &Condition) -> Option<bool> {
        condition.missed().filter(|_| self.totals_have_misses(keys))
    }

    /// `None` if the totals have none of them, or if `spans` give the better answer.
    fn of_totals(&self, keys: &[Key], spans: Option<&Sites<'_>>) -> Option<Histogram> {
        let (trace, filter, by) = (self.trace, self.filter, self.question.by);
        let (of_misses, of_labels): (Vec<_>, Vec<_>) =
            filter.conditions().iter().partition(|it| self.asks_for_misses(keys, it).is_some());
        let missed = of_misses.first().and_then(|it| it.missed());
        let mut keys = keys.to_vec();
        keys.retain(|key| {
            of_labels.iter().all(|it| decide(&key.labels, it) == Some(true))
                && of_misses.iter().all(|it| it.missed() == missed)
        });
        let mixes_threads = (filter.tests_threads() || by == Some(THREAD)) && {
            let metrics = Metrics::during(trace, &Filter::all(), true);
            let found = keys.iter().filter_map(|key| metrics.histograms.get(key));
            let is_renamed =
                |it: &Owner| trace.runs[it.run].thread(it.serial).is_some_and(|it| it.is_renamed());
            found
                .flat_map(|it| it.threads.keys())
                .any(|it| it.earlier_threads > 0 || is_renamed(it))
        };
        // The totals count an async span for the thread that ended it, and a filter does not.
        let has_async = |sites: &Sites<'_>| sites.iter().any(|it| it.kind == SiteKind::AsyncSpan);
        if spans.is_some_and(|it| mixes_threads || filter.tests_threads() && has_async(it)) {
            return None;
        }
        let mut sum = Summed { trace, filter, keys: &keys, missed }.measure(self.steps, by)?;
        let mixed = "some threads share their totals with earlier ones, whose names are gone, or with their own earlier names";
        sum.warnings.extend(mixes_threads.then(|| mixed.to_owned()));
        sum.origin = (keys.len() > 1)
            .then(|| format!("{} added up", amount::counted(keys.len() as u64, "label set")));
        sum.key = keys[0].clone();
        sum.key.labels.retain(|label| keys.iter().all(|key| key.labels.contains(label)));
        Some(sum)
    }
}
