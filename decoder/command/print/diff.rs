//! `diff` as text, JSON and CSV.

use super::{
    figures::{self, SUMMARY_KEYS, Sheet, key_json, object, summary_json},
    table::Table,
};
use ringtape_decoder::{
    amount,
    source::{Run, Trace},
    stats::{Compared, Comparison, Distribution, Statistic, Verdict, shortfalls},
};
use ringtape_format::text::escape;
use serde_json::{Value, json};
use std::{
    collections::BTreeSet,
    io::{self, Write},
};

const COLUMNS: &[&str] =
    &["kind", "name", "labels", "unit", "figure", "old", "new", "change_percent", "failure"];

/// A line for each side's builds and tags. Runs that are alike share one.
pub fn write_runs(traces: &[Trace; 2], out: &mut impl Write) -> io::Result<()> {
    let mut table = Table::new(["", "", "", ""]);
    for (side, trace) in ["old", "new"].into_iter().zip(traces) {
        let identity = |run: &Run| {
            let build = run.build_id().map(|id| format!("build id {id}"));
            [side.to_owned(), run.program(), build.unwrap_or_default(), run.info.tags_text()]
        };
        BTreeSet::from_iter(trace.runs.iter().map(identity)).iter().for_each(|it| table.row(it));
    }
    table.write(out)?;
    writeln!(out)
}

pub fn write_text(comparison: &Comparison<'_>, out: &mut impl Write) -> io::Result<()> {
    let mut table = Table::new(["", "", ">old", ">new", ">change"]);
    let mut row = |name: &str, figure: &str, cells: [Option<(String, f64)>; 2]| {
        let change =
            cells[0].as_ref().zip(cells[1].as_ref()).map(|(old, new)| amount::change(old.1, new.1));
        let [old, new] = cells.map(|it| it.map_or("-".to_owned(), |it| it.0));
        table.row([name, figure, &old, &new, &change.unwrap_or_default()]);
    };
    for it in &comparison.histograms {
        let count = it.sides.map(|side| side.map(|it| (amount::count(it.count), it.count as f64)));
        row(&it.key.to_string(), "count", count);
        for statistic in Statistic::usual() {
            let figure = |values: &Distribution| {
                statistic.of(values).map(|at| (amount::text(at, it.key.unit), at))
            };
            row("", &statistic.to_string(), it.sides.map(|side| side.and_then(figure)));
        }
    }
    for Compared { key, sides } in &comparison.counters {
        let total =
            sides.map(|side| side.map(|total| (amount::sum(total, key.unit), total.as_f64())));
        row(&key.to_string(), "total", total);
    }
    for Compared { key, sides } in &comparison.gauges {
        let last = sides.map(|side| side.map(|it| (amount::number(it, key.unit), it.as_f64())));
        row(&key.to_string(), "last", last);
    }
    table.write(out)?;
    if comparison.verdicts.is_empty() {
        return Ok(());
    }
    writeln!(out)?;
    for (name, failure) in comparison.failures() {
        writeln!(out, "FAILED {}", escape(&format!("{name}: {failure}")))?;
    }
    let (failed, all) = (comparison.failures().count(), comparison.verdicts.len());
    writeln!(out, "{} of {} passed", all - failed, amount::counted(all as u64, "check"))
}

pub fn as_json(comparison: &Comparison<'_>, traces: &[Trace; 2]) -> Value {
    fn list<T: Copy>(all: &[Compared<'_, T>], figures: impl Fn(T) -> Value) -> Value {
        let entry = |it: &Compared<'_, T>| {
            let [old, new] = it.sides.map(|side| side.map(&figures));
            object([key_json(it.key), json!({ "old": old, "new": new })])
        };
        all.iter().map(entry).collect()
    }
    let check = |it: &Verdict| {
        let [old, new] = it.figures;
        let (figure, passed) = (it.statistic.map(|it| it.to_string()), it.failure.is_none());
        let rest = json!({ "figure": figure, "old": old, "new": new, "passed": passed, "failure": it.failure });
        object([key_json(&it.key), rest])
    };
    let run = |run: &Run| {
        let (program, build_id, tags) = (run.program(), run.build_id(), run.info.tags());
        json!({ "run_id": run.id, "program": program, "build_id": build_id, "tags": tags })
    };
    let [old, new] = traces.each_ref().map(|trace| Vec::from_iter(trace.runs.iter().map(run)));
    json!({
        "passed": comparison.failures().next().is_none(),
        "checks": Vec::from_iter(comparison.verdicts.iter().map(check)),
        "counters": list(&comparison.counters, |total| json!({ "total": figures::sum_json(total) })),
        "gauges": list(&comparison.gauges, |last| json!({ "last": figures::number_json(last) })),
        "histograms": list(&comparison.histograms, summary_json),
        "runs": { "old": old, "new": new },
        "warnings": Vec::from_iter(traces.iter().flat_map(shortfalls)),
    })
}

pub fn write_csv(all: &Value, out: &mut impl Write) -> io::Result<()> {
    let mut sheet = Sheet::new(out, COLUMNS)?;
    let mut write = |kind: &str, mut row: Value| {
        let change = row["old"]
            .as_f64()
            .zip(row["new"].as_f64())
            .map(|(old, new)| if old == new { 0.0 } else { (new - old) * 100.0 / old.abs() });
        (row["kind"], row["change_percent"]) = (kind.into(), change.into());
        sheet.row(&row)
    };
    let list = |member: &str| all[member].as_array().into_iter().flatten();
    for (kind, figures) in
        [("histogram", &SUMMARY_KEYS[..]), ("counter", &["total"]), ("gauge", &["last"])]
    {
        for (item, &figure) in
            list(&format!("{kind}s")).flat_map(|item| figures.iter().map(move |it| (item, it)))
        {
            let sides =
                json!({ "figure": figure, "old": item["old"][figure], "new": item["new"][figure] });
            write(kind, object([item.clone(), sides]))?;
        }
    }
    list("checks").try_for_each(|check| write("check", check.clone()))?;
    sheet.flush()
}
