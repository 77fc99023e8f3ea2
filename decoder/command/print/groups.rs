//! Groups by key: the rows of `count`, and what `hist --by` shares with them.

use super::{
    coverage::{coverage_notes, coverage_text},
    csv::Sheet,
    figures::{Format, object, owner_text},
    json,
    site::with_plain_fields,
    table::Table,
    terminal,
};
use ringtape_decoder::{
    amount::{self, counted},
    source::Trace,
    stats::{Count, Counted, GroupKey, GroupLabel, Sites, place_of},
};
use ringtape_format::text::escape;
use serde_json::json;
use std::{
    collections::HashMap,
    io::{self, Write},
};

/// How many groups text lists, unless `--top` says otherwise.
const LISTED_AS_TEXT: usize = 100;

pub fn key_text(key: &GroupKey<'_>) -> String {
    Some(key.to_string()).filter(|text| !text.is_empty()).unwrap_or_else(|| "\"\"".to_owned())
}

pub fn label_text(trace: &Trace, label: &GroupLabel) -> String {
    label.thread.as_ref().map_or_else(|| key_text(&label.key), |owner| owner_text(trace, owner))
}

/// The columns of CSV that tell groups apart.
pub fn label_columns(first: Option<&GroupLabel>) -> &'static [&'static str] {
    if first.is_some_and(|it| it.thread.is_some()) {
        &["key", "pid", "tid", "thread"]
    } else {
        &["key"]
    }
}

/// Keeps the `top` first groups, and returns words about the rest. `size` counts the `noun`s in one
/// group.
pub fn keep_top<G>(
    groups: &mut Vec<G>,
    top: Option<usize>,
    format: Format,
    noun: &str,
    size: impl Fn(G) -> u64,
) -> Option<String> {
    let top = top.unwrap_or(if format == Format::Text { LISTED_AS_TEXT } else { usize::MAX });
    let more = counted(groups.len().checked_sub(top).filter(|&it| it > 0)? as u64, "more group");
    let held = counted(groups.drain(top..).map(size).sum(), noun);
    Some(format!("not listed: {more} with {held}; --top N lists N"))
}

pub fn write_counts(
    trace: &Trace,
    by: &str,
    counts: &Counted,
    format: Format,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut notes = coverage_notes(&counts.coverage).into_iter().chain(counts.warnings.clone());
    let coverage = json!(counts.coverage);
    let mut rows = counts.groups.iter().map(|it| object([json!(it), coverage.clone()]));
    match format {
        Format::Text => {
            write_table(trace, by, counts, out)?;
            notes.try_for_each(|note| writeln!(out, "{}", escape(&note)))?;
        }
        Format::Json => rows.try_for_each(|row| json::line(out, &row))?,
        Format::Csv => {
            let labels = label_columns(counts.groups.first().map(|it| &it.label));
            Sheet::write(&mut *out, &[labels, &["count", "covers"]].concat(), rows)?;
        }
    }
    out.flush()?;
    notes.for_each(terminal::remark);
    Ok(())
}

fn write_table(trace: &Trace, by: &str, counts: &Counted, out: &mut impl Write) -> io::Result<()> {
    let Counted { coverage, events, groups, .. } = counts;
    let (all, extent) = (counted(*events, "event"), coverage_text(trace, coverage));
    writeln!(out, "by {}: {all} in {}", escape(by), escape(&extent))?;
    if groups.is_empty() {
        return Ok(());
    }
    let sites = Sites::that(trace, |_| by == "site");
    let titles: HashMap<_, _> = sites
        .iter()
        .map(|it| (place_of(it), [it.name.clone(), with_plain_fields(it, &it.format)]))
        .collect();
    let mut table = Table::new([">count", ">share", by, ""]);
    for Count { label, count } in groups {
        let (key, share) =
            (label_text(trace, label), format!("{:.1}%", *count as f64 * 100.0 / *events as f64));
        let title = titles.get(&key).into_iter().flatten().filter(|it| !it.is_empty());
        let title = Vec::from_iter(title.map(|it| it.as_str())).join(": ");
        table.row([amount::count(*count), share, key, title]);
    }
    writeln!(out)?;
    table.write(out)
}
