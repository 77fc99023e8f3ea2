//! `diff` as text and CSV.

use super::{csv::Sheet, ends::EndColumns, figures::object, table::Table};
use ringtape_decoder::{
    amount::{self, Amount},
    stats::{Change, Checked, ComparedRun, Comparison, HistogramTotal, Key, Statistic},
};
use ringtape_format::{catalog::Unit, tags, text::escape};
use serde_json::{Value, json};
use std::{
    collections::BTreeSet,
    io::{self, Write},
};

const COLUMNS: &[&str] =
    &["kind", "name", "labels", "unit", "figure", "old", "new", "change_percent", "failure"];

/// The figures of misses and of failures: their count, and their percentage.
const MISSED: [&str; 2] = ["missed", "missed_percent"];
const FAILED: [&str; 2] = ["failed", "failed_percent"];

/// The kind and the key of a total, the name of one of its figures, and that figure on both sides.
type FigureRow<'c> = (&'static str, &'c Key, &'c str, [Option<Amount>; 2]);

/// Each histogram has a row for its count, and for each of the named `figures`. Misses and failures
/// have a row for their count, and a row for their percentage.
fn rows<'c>(
    comparison: &'c Comparison,
    figures: &'c [(impl AsRef<str>, Statistic)],
) -> Vec<FigureRow<'c>> {
    fn sides<T>(it: &Change<T>, figure: impl Fn(&T) -> Option<Amount>) -> [Option<Amount>; 2] {
        [&it.old, &it.new].map(|side| side.as_ref().and_then(&figure))
    }
    let mut rows = Vec::new();
    for it in &comparison.histograms {
        let count = sides(it, |it| Some(Amount::Integer(it.all.count.into())));
        rows.push(("histogram", &it.key, "count", count));
        for (name, statistic) in figures {
            let figure = |it: &HistogramTotal| it.all.figure(*statistic).map(Amount::from);
            rows.push(("histogram", &it.key, name.as_ref(), sides(it, figure)));
        }
        for column in EndColumns::of(it.old.iter().chain(&it.new).map(|it| &it.ends)).iter() {
            let names = if column == Checked::Missed { MISSED } else { FAILED };
            let count = |it: &HistogramTotal| column.count(&it.ends);
            let percent = |it: &HistogramTotal| it.ends.percent(count(it)?).map(Amount::Real);
            rows.push((
                "histogram",
                &it.key,
                names[0],
                sides(it, |it| Some(Amount::Integer(count(it)?.into()))),
            ));
            rows.push(("histogram", &it.key, names[1], sides(it, percent)));
        }
    }
    for it in &comparison.counters {
        rows.push(("counter", &it.key, "total", sides(it, |it| Some(Amount::from(&it.total)))));
    }
    for it in &comparison.gauges {
        rows.push(("gauge", &it.key, "last", sides(it, |it| Some(it.last))));
    }
    rows
}

/// A line for each side's builds and tags. Runs that are alike share a line.
fn write_runs(comparison: &Comparison, out: &mut impl Write) -> io::Result<()> {
    let mut table = Table::new(["", "", "", ""]);
    for side in ["old", "new"] {
        let identity = |run: &ComparedRun| {
            let build = run.build_id.as_ref().map(|id| format!("build id {id}"));
            let tags = Vec::from_iter(run.tags.iter().map(|(key, value)| tags::spell(key, value)));
            [side.to_owned(), run.program.clone(), build.unwrap_or_default(), tags.join(", ")]
        };
        let identities = BTreeSet::from_iter(comparison.runs[side].iter().map(identity));
        identities.iter().for_each(|it| table.row(it));
    }
    table.write(out)?;
    writeln!(out)
}

pub fn write_text(comparison: &Comparison, out: &mut impl Write) -> io::Result<()> {
    write_runs(comparison, out)?;
    let mut table = Table::new(["", "", ">old", ">new", ">change"]);
    let figures = Vec::from_iter(Statistic::usual().map(|it| (it.to_string(), it)));
    for (kind, key, figure, [old, new]) in rows(comparison, &figures) {
        let name =
            if kind != "histogram" || figure == "count" { key.to_string() } else { String::new() };
        let unit =
            if ["count", MISSED[0], FAILED[0]].contains(&figure) { Unit::Plain } else { key.unit };
        let change = old.zip(new).map(|(old, new)| amount::change(old.as_f64(), new.as_f64()));
        let is_share = [MISSED[1], FAILED[1]].contains(&figure);
        let text =
            |it: Amount| if is_share { amount::percent(it.as_f64()) } else { amount::of(it, unit) };
        let [old, new] = [old, new].map(|it| it.map_or("-".to_owned(), text));
        let figure = if is_share { "  share" } else { figure };
        table.row([&name, figure, &old, &new, &change.unwrap_or_default()]);
    }
    table.write(out)?;
    let checks = &comparison.checks;
    if checks.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    for (key, failure) in
        checks.iter().filter_map(|it| Some((&it.change.key, it.failure.as_ref()?)))
    {
        writeln!(out, "FAILED {}", escape(&format!("{key}: {failure}")))?;
    }
    let passed = checks.iter().filter(|it| it.passed).count();
    writeln!(out, "{passed} of {} passed", amount::counted(checks.len() as u64, "check"))
}

pub fn write_csv(comparison: &Comparison, out: &mut impl Write) -> io::Result<()> {
    let row = |kind: &str, figures: Value, sides: Option<(f64, f64)>| {
        let change =
            sides.map(|(old, new)| if old == new { 0.0 } else { (new - old) * 100.0 / old.abs() });
        object([json!({ "kind": kind, "change_percent": change }), figures])
    };
    let totals =
        rows(comparison, &Statistic::KEYS).into_iter().map(|(kind, key, figure, [old, new])| {
            let figures = object([json!(key), json!({ "figure": figure, "old": old, "new": new })]);
            row(kind, figures, old.map(Amount::as_f64).zip(new.map(Amount::as_f64)))
        });
    let checks = comparison
        .checks
        .iter()
        .map(|it| row("check", json!(it), it.change.old.zip(it.change.new)));
    Sheet::write(out, COLUMNS, totals.chain(checks))
}
