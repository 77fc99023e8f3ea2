//! One distribution, from whichever source its name stands for: totals, spans, a field, or pairs.

use super::{
    Key, Measured, Metrics, Owner, Sites, Split,
    conditions::check_condition_at,
    events::{Plan, field_values, span_durations},
    group_key::THREAD,
    groups::Groups,
    histograms_named,
    labels::{decide, label_name, with_typed_labels},
    pairs::{Pairing, times_between},
    unknown_histogram, unknown_name,
};
use crate::{
    ReadError, Result, amount,
    source::Trace,
    stream::{DURATION, Filter},
};
use ringtape_format::catalog::SiteKind;

/// How many values of a key get a distribution.
const MAX_GROUPS: usize = 10_000;

/// What to measure, in the user's words.
#[derive(Clone, Copy, Default)]
pub struct Question<'a> {
    /// A histogram, span, timer or field; with `field` or `to`, the events to read.
    pub name: &'a str,
    pub field: Option<&'a str>,
    /// The events that end a pair.
    pub to: Option<&'a str>,
    /// The field that pairs them, or `START=END`.
    pub key: Option<&'a str>,
    /// Whether a span's totals are passed over.
    pub from_events: bool,
    /// The field, label or built-in key to group by.
    pub by: Option<&'a str>,
    /// How many of the latest values to take.
    pub last: Option<u64>,
}

/// A distribution, and what it is of.
pub struct Subject {
    pub key: Key,
    /// `totals`, `spans`, `field` or `pairs`.
    pub source: &'static str,
    /// Which events it was taken from, in words.
    pub origin: Option<String>,
    pub expected_interval: Option<u64>,
    pub measured: Measured,
}

impl Subject {
    fn new(name: String, source: &'static str, origin: Option<String>, measured: Measured) -> Self {
        let key = Key { name, labels: Vec::new(), unit: measured.unit };
        Self { key, source, origin, expected_interval: None, measured }
    }
}

pub fn measure(
    trace: &Trace,
    filter: &Filter,
    split: Split,
    question: Question<'_>,
) -> Result<Subject> {
    let question = Question { by: question.by.map(str::trim), ..question };
    let mut subject = Asked { trace, filter, split, question }.measure()?;
    let Measured { grouped, omissions, .. } = &mut subject.measured;
    if let Some((grouped, by)) = grouped.as_ref().zip(question.by) {
        omissions.extend(grouped.omissions("value", by));
    }
    Ok(subject)
}

/// Narrows a window to the time in which the `last` so many selected spans of a name ended.
pub fn last_spans(trace: &Trace, filter: Filter, name: &str, last: u64) -> Result<Filter> {
    let question = Question { name, last: Some(last), ..Question::default() };
    let Measured { all, coverage, .. } = measure(trace, &filter, Split::None, question)?.measured;
    Ok(if all.count > 0 {
        filter.between(coverage.times().0, u64::MAX)
    } else {
        filter.sites(|_, _| false)
    })
}

struct Asked<'a> {
    trace: &'a Trace,
    filter: &'a Filter,
    split: Split,
    question: Question<'a>,
}

impl<'a> Asked<'a> {
    fn measure(&self) -> Result<Subject> {
        let (trace, Question { name, field, to, .. }) = (self.trace, self.question);
        if let Some(field) = field.map(str::trim) {
            let sites = Sites::named(trace, name)?.with_field(field)?;
            return self.of_field(&sites, field, format!("{field} of {name}"));
        } else if let Some(end) = to {
            return self.of_pairs(end);
        }
        let keys = histograms_named(trace, name)?;
        let Some(first) = keys.first() else {
            return match Sites::having_field(trace, name) {
                Some(sites) => self.of_field(&sites, name, name.to_owned()),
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
            (Some(subject), _) => Ok(subject),
            (None, Some(sites)) => {
                let read = |plan: Plan<'_>| Ok(span_durations(trace, plan, &sites));
                let origin = Some(format!("the spans at {sites}"));
                let filter = &with_typed_labels(self.filter, &first.name, name);
                let measured = Asked { filter, ..*self }.of_events(&sites, read)?;
                Ok(Subject::new(first.name.clone(), "spans", origin, measured))
            }
            (None, None) => {
                let grouped = self.question.by.map(|_| Default::default());
                let empty = Measured { grouped, ..Measured::empty(trace, self.filter, first.unit) };
                Ok(Subject::new(first.name.clone(), "totals", None, empty))
            }
        }
    }

    fn of_field(&self, sites: &Sites<'a>, field: &str, title: String) -> Result<Subject> {
        let measured =
            self.of_events(sites, |plan| field_values(self.trace, plan, (sites, field)))?;
        Ok(Subject::new(title, "field", Some(format!("the field at {sites}")), measured))
    }

    fn of_pairs(&self, end: &str) -> Result<Subject> {
        let (trace, name) = (self.trace, self.question.name);
        let (mut starts, mut ends) = (Sites::named(trace, name)?, Sites::named(trace, end)?);
        let keys = self.question.key.map(|key| key.split_once('=').unwrap_or((key, key)));
        let keys = keys.map(|(start, end)| (start.trim(), end.trim()));
        if let Some((start_key, end_key)) = keys {
            (starts, ends) = (starts.with_field(start_key)?, ends.with_field(end_key)?);
        }
        let pairing = Pairing { starts: &starts, ends: &ends, keys };
        let read = |plan: Plan<'_>| Ok(times_between(trace, plan, &pairing));
        let measured = self.of_events(&starts.and(&ends), read)?;
        let origin = format!("the time from {starts} to {ends}");
        Ok(Subject::new(format!("{name} to {end}"), "pairs", Some(origin), measured))
    }

    /// Has `read` take values from the records of `sites`, as often as the question needs.
    fn of_events(
        &self,
        sites: &Sites<'a>,
        read: impl Fn(Plan<'_>) -> Result<Measured>,
    ) -> Result<Measured> {
        let (trace, is_pairs) = (self.trace, self.question.to.is_some());
        for condition in self.filter.conditions() {
            if !(is_pairs && condition.field() == DURATION && condition.suits_durations()) {
                check_condition_at(trace, sites, condition)?;
            }
        }
        let groups = self.question.by.map(|by| Groups::new(trace, sites, by, MAX_GROUPS));
        let groups = groups.transpose().map_err(|it| it.within(format_args!("in {sites}, ")))?;
        let count = |filter: &Filter| {
            let plan = Plan { filter, split: Split::None, groups: None, skip: 0 };
            read(plan).map_or(0, |measured| measured.all.count)
        };
        let (filter, skip) = match self.question.last {
            None => (self.filter.clone(), 0),
            // A late pair may have started at any time.
            Some(last) if is_pairs => {
                (self.filter.clone(), count(self.filter).saturating_sub(last))
            }
            Some(last) => trace.seek_last(self.filter, last, count),
        };
        let plan = Plan { filter: &filter, split: self.split, groups: groups.as_ref(), skip };
        let Some(groups) = plan.groups else { return read(plan) };
        let (measured, grouped) = groups.gather(|| read(plan))?;
        Ok(Measured { grouped: Some(grouped), ..measured })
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
        let named = self.filter.conditions().iter().map(|it| it.field());
        let mut named = named.chain(by.filter(|&by| by != THREAD)).map(label_name);
        match named.find(|&name| labels().all(|label| label != name)) {
            Some(unknown) if labels().next().is_none() => Err(ReadError::new(format!(
                "{no_span}, and its totals have no label such as `{unknown}`"
            ))),
            Some(unknown) => Err(unknown_name("label", unknown, labels())),
            None => Ok(()),
        }
    }

    /// `None` if the totals have none of them, or if `spans` give the better answer.
    fn of_totals(&self, keys: &[Key], spans: Option<&Sites<'_>>) -> Option<Subject> {
        let (trace, filter, by) = (self.trace, self.filter, self.question.by);
        let mut keys = keys.to_vec();
        keys.retain(|key| {
            filter.conditions().iter().all(|it| decide(&key.labels, it) == Some(true))
        });
        let mixes_threads = (filter.tests_threads() || by == Some(THREAD)) && {
            let metrics = Metrics::of(trace);
            let found = keys.iter().filter_map(|key| metrics.histograms.get(key));
            let is_renamed =
                |it: &Owner| trace.runs[it.run].thread(it.serial).is_some_and(|it| it.is_renamed());
            found.flat_map(|it| &it.threads).any(|(it, _)| it.earlier_threads > 0 || is_renamed(it))
        };
        // The totals count an async span for the thread that ended it, and a filter does not.
        let has_async = |sites: &Sites<'_>| sites.iter().any(|it| it.kind == SiteKind::AsyncSpan);
        if spans.is_some_and(|it| mixes_threads || filter.tests_threads() && has_async(it)) {
            return None;
        }
        let mut measured = Measured::of_totals(trace, filter, &keys, (self.split, by))?;
        let mixed = "some threads share their totals with earlier ones, whose names are gone, or with their own earlier names";
        measured.omissions.extend(mixes_threads.then(|| mixed.to_owned()));
        let origin = (keys.len() > 1)
            .then(|| format!("{} added up", amount::counted(keys.len() as u64, "label set")));
        let mut subject = Subject::new(keys[0].name.clone(), "totals", origin, measured);
        subject.key.labels = keys[0].labels.clone();
        subject.key.labels.retain(|label| keys.iter().all(|key| key.labels.contains(label)));
        Some(subject)
    }
}
