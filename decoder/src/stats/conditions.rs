//! Whether a condition can hold in a trace, so that a slip gets a reason and not an empty answer.

use super::{Sites, is_about_label, labels::decide, unknown_name};
use crate::{
    ReadError, Record, Result,
    source::Trace,
    spans::Timeline,
    stream::{
        Compared, Condition, FieldReader, Filter, MISSED, Merge, OWN_NAMES, SPAN_FIGURES,
        field_names,
    },
};
use regex::{Captures, Regex};
use ringtape_format::catalog::Site;
use std::sync::{Arc, LazyLock};

impl Trace {
    /// The records that pass a filter, as `ringtape cat` shows them. It fails if a condition can hold
    /// for no record of the trace.
    pub fn select<'t>(
        &'t self,
        filter: &Filter,
    ) -> Result<impl Iterator<Item = Record<'t>> + use<'t>> {
        let sites = Sites::that(self, |_| true);
        for condition in filter.conditions() {
            check_condition(self, &sites, condition)
                .map_err(|problem| problem.within(format_args!("{condition}: ")))?;
        }
        Ok(Timeline::new(self, filter).records())
    }
}

/// The error for a field that none of `sites` has. `others` are the names that are no fields.
pub(crate) fn unknown_field(sites: &Sites<'_>, name: &str, others: &[&str]) -> ReadError {
    let is_known = |name: &&str| sites.iter().any(|site| Compared::at(site, name).is_some());
    let of_options = ["skipped", "before", "deadline", MISSED].into_iter().filter(is_known);
    let names = sites.iter().flat_map(field_names).chain(of_options.map(String::from));
    let names = names.chain(others.iter().map(|&it| it.to_owned()));
    unknown_name("field", name, names)
}

/// Says how to reach a user's field whose name ringtape has taken.
pub(super) fn name_clash(name: &str) -> String {
    format!("`{name}` is ringtape's own; your field of that name is `fields.{name}`")
}

/// Whether any of `sites` has the field of `condition`, or the duration that it names.
pub fn has_field_of(sites: &Sites<'_>, condition: &Condition) -> bool {
    sites.iter().any(|site| Compared::at(site, condition.field()).is_some())
}

/// Fails if none of `sites` has its field, or if it cannot hold for any type that the field has.
pub fn check_condition(trace: &Trace, sites: &Sites<'_>, condition: &Condition) -> Result<()> {
    let name = condition.field();
    let is_field = |site: &Site| matches!(Compared::at(site, name), Some(Compared::Field(_)));
    let hides_field = |site: &Site| FieldReader::new(site, name).is_some() && !is_field(site);
    let is_clash = sites.iter().any(hides_field);

    second_condition(sites, condition).into_iter().for_each(|hint| trace.notes.remark(hint));
    if is_clash && !condition.suits_any_record() && !has_field_of(sites, condition) {
        return Err(ReadError::new(format!("only spans have one: {}", name_clash(name))));
    } else if is_clash {
        trace.notes.remark(name_clash(name));
    }
    if condition.suits_any_record() {
        return Ok(());
    } else if !has_field_of(sites, condition) {
        let is_known = |name: &&str| sites.iter().any(|site| Compared::at(site, name).is_some());
        let figures = Vec::from_iter(SPAN_FIGURES.into_iter().filter(is_known));
        return Err(unknown_field(sites, name, &figures));
    }
    if trace.runs.iter().any(|run| run.is_redacted)
        && sites.iter().any(is_field)
        && !is_about_label(trace, condition)
    {
        trace.notes.remark(format!("a redacted snapshot has no value of `{name}` to compare"));
    }
    let (mut problem, mut needs_values) = (None, false);
    for compared in sites.iter().filter_map(|site| Compared::at(site, name)) {
        match (compared.suits(condition), compared) {
            (Ok(()), Compared::Field(field))
                if field.types().any(|kind| condition.depends_on_values(kind)) =>
            {
                needs_values = true;
            }
            (Ok(()), _) => return Ok(()),
            (Err(reason), _) => problem = problem.or(Some(reason)),
        }
    }
    let problem = if needs_values { problem_with_values(trace, sites, condition) } else { problem };
    let hint = if is_clash { format!("; your field is `fields.{name}`") } else { String::new() };
    problem.map_or(Ok(()), |problem| Err(ReadError::new(format!("`{name}` {problem}{hint}"))))
}

/// A hint, if the value of a condition reads as if another followed it: `user=Alice and n=500`.
fn second_condition(sites: &Sites<'_>, condition: &Condition) -> Option<String> {
    static SECOND: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?i)(?:(\sand\s|&&)|(\sor\s|\|\|)|[\s,;&])\s*([\w.]+)\s*(?:!?[=~]|[<>])";
        Regex::new(pattern).expect("the pattern is valid")
    });
    let value = condition.unquoted_value().filter(|it| it.contains(['=', '~', '<', '>']))?;
    let is_known = |name: &str| {
        OWN_NAMES.contains(&name) || sites.iter().any(|site| Compared::at(site, name).is_some())
    };
    let is_joined = |it: &Captures<'_>| it.get(1).or(it.get(2)).is_some() || is_known(&it[3]);
    let advice = match SECOND.captures_iter(value).find(is_joined)?.get(2) {
        Some(_) => "for either of two values use ~, as in user~^(Alice|Bob)$",
        None => "give each condition on its own, and all must hold",
    };
    Some(format!("`{}` is compared with all of `{value}`; {advice}", condition.field()))
}

/// As [`check_condition`], for a question about some sites. The error names the condition and those
/// sites.
pub(crate) fn check_condition_at(
    trace: &Trace,
    sites: &Sites<'_>,
    condition: &Condition,
) -> Result<()> {
    check_condition(trace, sites, condition)
        .map_err(|problem| problem.within(format_args!("{condition}: in {sites}, ")))
}

/// Fails if the filter asks for something that the spans or timers of this name cannot tell.
pub(crate) fn check_spans(trace: &Trace, name: &str, filter: &Filter) -> Result<()> {
    let sites = Sites::of_span(trace, name);
    let metrics = trace.runs.iter().flat_map(|run| run.catalog.metrics.values());
    let is_label = |condition: &Arc<Condition>| {
        metrics.clone().any(|it| it.name == name && decide(&it.labels, condition).is_some())
    };
    if !filter.tests_sites_or_text() && filter.conditions().iter().all(is_label) {
        return Ok(());
    } else if sites.iter().next().is_none()
        && (filter.tests_values() || filter.tests_sites_or_text())
    {
        let problem = "has no span among the events, so it can be filtered only by thread and time, or a label";
        return Err(ReadError::new(format!("`{name}` {problem}")));
    }
    filter.conditions().iter().try_for_each(|it| check_condition_at(trace, &sites, it))
}

/// Reads until one value suits the condition, which is usually the first value.
fn problem_with_values(trace: &Trace, sites: &Sites<'_>, condition: &Condition) -> Option<String> {
    let reader = |site| match Compared::at(site, condition.field())? {
        Compared::Field(field) if field.types().any(|kind| condition.depends_on_values(kind)) => {
            Some(field)
        }
        _ => None,
    };
    let sites = sites.clone().filter(|site| reader(site).is_some());
    let (readers, mut problem) = (sites.table(reader), None);
    let mut merge = Merge::unordered(trace, &sites.select(&Filter::all()));
    while let Some(record) = merge.next() {
        let Some(field) = readers.get(&record) else { continue };
        let Some(((leaf, _), value)) =
            field.find_leaf(record.payload).zip(field.read(record.payload))
        else {
            continue;
        };
        let reason = condition.suits_value(leaf, &value).err()?;
        problem.get_or_insert(reason);
    }
    problem
}
