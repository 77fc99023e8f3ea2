//! A filter's conditions and pattern, prepared for the layout of each site.

use super::{
    Condition, Filter, Grep, RawKind, RecordRef, SpanSet, Timetable, Timing,
    condition::{DURATION, MISSED, OWN_NAMES},
    field::{FieldReader, Found},
    is_span,
};
use crate::source::{Run, Trace};
use ringtape_format::{
    catalog::{Site, SiteKind},
    causes::{CAUSES, Cause},
    link::OUTCOMES,
    record::KEPT_PAYLOAD,
    schema::Leaf,
    value::Value,
    wire::Reader,
};
use std::sync::Arc;

/// What a condition compares at one site.
pub enum Compared<'t> {
    /// A value of the user's.
    Field(FieldReader<'t>),
    /// Something that the recorder measured.
    Figure(SpanFigure),
}

/// The names of the figures that the end of a span tells. The lists of worst spans know the first three.
pub const SPAN_FIGURES: [&str; 7] =
    [DURATION, "cause", MISSED, "outcome", "busy", "longest_poll", "polls"];

/// Something that the end of a span tells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SpanFigure {
    Duration,
    Cause,
    Missed,
    Outcome,
    Busy,
    LongestPoll,
    Polls,
}

impl SpanFigure {
    fn at(site: &Site, name: &str) -> Option<Self> {
        let all = [
            Self::Duration,
            Self::Cause,
            Self::Missed,
            Self::Outcome,
            Self::Busy,
            Self::LongestPoll,
            Self::Polls,
        ];
        let known = if site.kind == SiteKind::AsyncSpan { &all[..] } else { &all[..4] };
        let mut known =
            known.iter().copied().filter(|&it| it != Self::Missed || site.deadline_at().is_some());
        known.find(|&it| is_span(site) && SPAN_FIGURES[it as usize] == name)
    }

    fn suits(self, condition: &Condition) -> Result<(), String> {
        let words: &[&str] = match self {
            Self::Cause => &CAUSES.map(Cause::as_str),
            _ => &OUTCOMES.map(|outcome| outcome.as_str()),
        };
        let names = |word: &&str| condition.holds_for_word(word) != condition.is_negated();
        match self {
            Self::Outcome | Self::Cause if words.iter().any(names) => Ok(()),
            Self::Outcome | Self::Cause => Err(format!("is one of {}", words.join(", "))),
            Self::Missed => condition.suits_leaf(Leaf::Bool),
            Self::Polls => condition.suits_leaf(Leaf::U32),
            _ => condition.suits_leaf(Leaf::Duration),
        }
    }

    /// A figure that is not known passes nothing.
    #[inline]
    fn passes(self, condition: &Condition, timing: Timing, site: &Site, payload: &[u8]) -> bool {
        let (lasts, polled) = (
            |ns: u64| condition.holds_for_nanos(ns.into()),
            timing.finish.filter(|it| it.polls > 0),
        );
        match self {
            Self::Duration => lasts(timing.duration),
            Self::Cause => timing.cause().is_some_and(|it| condition.holds_for_word(it.as_str())),
            Self::Missed => {
                let missed = Timetable::of(site, payload).missed(site, timing);
                missed.is_some() && missed == condition.missed()
            }
            Self::Outcome => {
                timing.finish.is_some_and(|it| condition.holds_for_word(it.outcome.as_str()))
            }
            Self::Busy => polled.is_some_and(|it| lasts(it.busy)),
            Self::LongestPoll => polled.is_some_and(|it| lasts(it.longest_poll)),
            Self::Polls => polled.is_some_and(|it| {
                condition.holds_for(&Value::Unsigned(it.polls.into())) == Some(true)
            }),
        }
    }
}

impl<'t> Compared<'t> {
    /// What `name` stands for at a site. `None` if the site has nothing of that name.
    pub fn at(site: &'t Site, name: &str) -> Option<Self> {
        let field = || FieldReader::new(site, name).filter(|_| !OWN_NAMES.contains(&name));
        SpanFigure::at(site, name).map(Self::Figure).or_else(|| field().map(Self::Field))
    }

    /// Whether `condition` can hold for this value, or else why not.
    pub fn suits(&self, condition: &Condition) -> Result<(), String> {
        match self {
            Self::Figure(figure) => figure.suits(condition),
            Self::Field(field) => {
                let problems = field.types().map(|kind| condition.suits(kind).err());
                // The last type is the one inside any `Option`, and has the better reason.
                let all = problems.collect::<Option<Vec<_>>>();
                all.map_or(Ok(()), |mut all| Err(all.pop().unwrap_or_default()))
            }
        }
    }
}

/// The tests for the records of one site.
pub struct SiteTests<'t> {
    pub site: &'t Site,
    fields: Vec<(FieldReader<'t>, Arc<Condition>)>,
    /// The tests of keys that are given several times. `=` holds for any of a key's values, and `!=`
    /// for all.
    repeated: Vec<(Vec<FieldReader<'t>>, Arc<Condition>)>,
    figures: Vec<(SpanFigure, Arc<Condition>)>,
    grep: Option<(Arc<Grep>, &'t Run)>,
}

impl<'t> SiteTests<'t> {
    /// The tests of a filter for one site. `None` if no record of the site can pass them.
    pub fn new(filter: &Filter, run: &'t Run, site: &'t Site) -> Option<Self> {
        let grep = filter.pattern().map(|grep| (grep.clone(), run));
        Some(Self { grep, ..Self::of_conditions(filter.conditions(), site)? })
    }

    pub fn of_conditions(conditions: &[Arc<Condition>], site: &'t Site) -> Option<Self> {
        let (mut fields, mut repeated, mut figures) = (Vec::new(), Vec::new(), Vec::new());
        for condition in conditions {
            let (name, compared) = (condition.field(), Compared::at(site, condition.field())?);
            if !condition.is_negated() && compared.suits(condition).is_err() {
                return None;
            }
            let again = (2..).map_while(|count| FieldReader::new(site, &format!("{name}#{count}")));
            // A field that a span gains replaces the field that it had.
            let again = Vec::from_iter(again.take_while(|_| site.late_count() == 0));
            match compared {
                Compared::Field(field) if again.is_empty() => {
                    fields.push((field, condition.clone()))
                }
                Compared::Field(field) => {
                    repeated.push(([vec![field], again].concat(), condition.clone()))
                }
                Compared::Figure(figure) => figures.push((figure, condition.clone())),
            }
        }
        Some(Self { site, fields, repeated, figures, grep: None })
    }

    /// The conditions that are about one field each.
    pub(super) fn fields(&self) -> &[(FieldReader<'t>, Arc<Condition>)] {
        &self.fields
    }

    /// Whether any of its conditions is about one field.
    pub(crate) fn tests_fields(&self) -> bool {
        !self.fields.is_empty()
    }

    /// Whether the site has tests of values beside those of [`Self::fields`].
    pub(super) fn needs_payloads(&self) -> bool {
        !self.repeated.is_empty() || self.grep.is_some()
    }

    /// Whether any of the site's conditions is about how a span ended.
    pub fn tests_ends(&self) -> bool {
        !self.figures.is_empty()
    }

    /// Whether any condition needs the breakdown of a slow span's time.
    pub fn tests_causes(&self) -> bool {
        self.figures.iter().any(|it| it.0 == SpanFigure::Cause)
    }

    /// Whether these values pass. A value that is missing passes nothing.
    #[inline(always)]
    pub fn pass(&self, payload: &[u8]) -> bool {
        self.fields.iter().all(|(field, condition)| holds(field, condition, payload) == Some(true))
            && (self.repeated.is_empty() || self.pass_repeated(payload))
            && self.grep.as_ref().is_none_or(|(it, run)| it.matches_values(run, self.site, payload))
    }

    #[cold]
    fn pass_repeated(&self, payload: &[u8]) -> bool {
        self.repeated.iter().all(|(fields, condition)| {
            let mut each =
                fields.iter().map(|field| holds(field, condition, payload) == Some(true));
            if condition.is_negated() { each.all(|it| it) } else { each.any(|it| it) }
        })
    }

    /// Whether a scope's values show that it fails. All records of a scope must get one verdict, so
    /// values that are shortened when they are restated get none, nor do an async span's, whose
    /// end has no values.
    #[inline(never)]
    pub fn rule_out(&self, payload: &[u8]) -> bool {
        self.site.kind != SiteKind::AsyncSpan
            && payload.len() < KEPT_PAYLOAD
            && self.fields.iter().any(|(field, it)| holds(field, it, payload) == Some(false))
    }

    /// Whether an event or a whole scope passes. A span that never ended has no duration to compare.
    fn pass_with(&self, payload: &[u8], timing: Option<Timing>) -> bool {
        self.pass_end(payload, timing) && self.pass(payload)
    }

    /// Whether the end of a span passes. Of its values only a deadline counts.
    #[inline]
    pub fn pass_end(&self, payload: &[u8], timing: Option<Timing>) -> bool {
        self.figures.iter().all(|(figure, it)| {
            timing.is_some_and(|timing| figure.passes(it, timing, self.site, payload))
        })
    }
}

#[inline(always)]
fn holds(field: &FieldReader<'_>, condition: &Condition, payload: &[u8]) -> Option<bool> {
    holds_at(field, condition, field.find(payload)?)
}

/// As [`holds`], for the bytes of the field alone.
pub(super) fn holds_alone(
    field: &FieldReader<'_>,
    condition: &Condition,
    bytes: &[u8],
) -> Option<bool> {
    holds_at(field, condition, field.find_alone(bytes)?)
}

#[inline(always)]
fn holds_at(
    field: &FieldReader<'_>,
    condition: &Condition,
    (found, reader): (Found, Reader<'_>),
) -> Option<bool> {
    #[inline(never)]
    fn by_value(
        field: &FieldReader<'_>,
        condition: &Condition,
        found: Found,
        reader: Reader<'_>,
    ) -> Option<bool> {
        condition.holds_for(&field.read_found(found, reader)?)
    }
    if let Found::Leaf(leaf) = found
        && let Some(holds) = condition.holds_for_plain(leaf, reader)
    {
        return Some(holds);
    }
    by_value(field, condition, found, reader)
}

/// Tests records against a filter's sites, conditions and pattern.
///
/// A [`Merge`](super::Merge) leaves out the events that fail. A span has its values in one record
/// and its duration in another, so whoever pairs those must ask here.
pub struct Matcher<'t> {
    /// Each site's tests, by run index and site id.
    sites: Vec<Vec<Option<SiteTests<'t>>>>,
    within: Vec<Arc<SpanSet>>,
}

impl<'t> Matcher<'t> {
    /// Prepares a filter's tests for each site of a trace.
    pub fn new(trace: &'t Trace, filter: &Filter) -> Self {
        let of_run = |run: &'t Run| {
            let mut table = Vec::new();
            for site in run.catalog.sites().filter(|site| filter.has_site(run, site)) {
                table.resize_with(site.id.into(), || None);
                table.push(SiteTests::new(filter, run, site));
            }
            table
        };
        Self { sites: trace.runs.iter().map(of_run).collect(), within: filter.within.clone() }
    }

    /// A matcher for the scopes of a merge, unless all scopes pass.
    pub fn for_scopes(trace: &'t Trace, filter: &Filter) -> Option<Self> {
        filter.tests_values().then(|| Self::new(trace, filter))
    }

    /// Whether a record passes, as far as it tells of its span. Notes always pass.
    #[inline]
    pub fn matches(&self, record: &RecordRef<'_, '_>) -> bool {
        self.matches_ended(record, record.timing())
    }

    /// As [`Self::matches`], for a record whose span has ended so.
    #[inline]
    pub fn matches_ended(&self, record: &RecordRef<'_, '_>, timing: Option<Timing>) -> bool {
        let Some(site) = record.site else { return true };
        self.matches_values(record.run, site, record.payload, timing)
            && self.within.iter().all(|spans| spans.has(record))
    }

    /// As [`Self::matches`], for a record that a merge has let through.
    #[inline]
    pub fn matches_scope(&self, record: &RecordRef<'_, '_>) -> bool {
        record.kind == RawKind::Event || self.matches(record)
    }

    /// Whether the values of a site pass. Which span they lie in is for the caller to ask.
    pub(crate) fn matches_values(
        &self,
        run: &Run,
        site: &Site,
        payload: &[u8],
        timing: Option<Timing>,
    ) -> bool {
        let tests = self.sites[run.index].get(usize::from(site.id)).and_then(Option::as_ref);
        tests.is_some_and(|tests| tests.pass_with(payload, timing))
    }
}
