//! `ringtape diff`

use super::{
    Outcome,
    figures::{self, Format, SUMMARY_KEYS, Sheet, key_json, object, summary_json},
    input::{Input, Narrow},
};
use crate::{
    Result,
    analyze::{
        Check, Compared, Comparison, Distribution, Metrics, Statistic, Values, Verdict, shortfalls,
    },
    output::{amount, json, table::Table, terminal},
    read::Trace,
};
use ringtape_format::{text::escape, typed};
use serde_json::{Value, json};
use std::{
    io::{self, Write},
    path::PathBuf,
};

const COLUMNS: &[&str] =
    &["kind", "name", "labels", "unit", "figure", "old", "new", "change_percent", "failure"];

/// Compare two runs side by side, and fail on a regression
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ringtape diff before.rtape after.rtape --fail-above p99=10%,match:max=2ms"
)]
pub struct Arguments {
    /// The trace, or folder of them, to compare with
    old: PathBuf,
    /// The one to judge
    new: PathBuf,
    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Exit with status 1 if a figure grew by more than this (p99=10%) or is longer than this
    /// (max=2ms), or if a histogram is missing or has too few samples. NAME: in front narrows it
    #[arg(long, value_name = "[NAME:]FIGURE=LIMIT", value_parser = checks)]
    fail_above: Vec<Checks>,
    /// How many samples a check needs [default: 30, or 100 for p99, 1000 for p99.9 and so on]
    #[arg(long, value_name = "N", value_parser = typed::count, requires = "fail_above")]
    min_samples: Option<u64>,
    /// Only this histogram, counter or gauge; repeat it for more
    #[arg(long)]
    name: Vec<String>,
    #[command(flatten)]
    narrow: Narrow,
}

#[derive(Clone)]
struct Checks(Vec<Check>);

fn checks(list: &str) -> Result<Checks, String> {
    // The commas between labels are no separators.
    let mut is_in_labels = false;
    let items = list.split(|c| {
        is_in_labels = c == '{' || is_in_labels && c != '}';
        c == ',' && !is_in_labels
    });
    let all: Vec<Check> =
        items.filter(|it| !it.trim().is_empty()).map(str::parse).collect::<Result<_, _>>()?;
    if all.is_empty() {
        Err("expected a check, such as p99=10%".to_owned())
    } else {
        Ok(Checks(all))
    }
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let open = |path: &PathBuf| {
        let mut input = Input::of(vec![path.clone()]);
        input.narrow = arguments.narrow.clone();
        input.open()
    };
    let traces = [open(&arguments.old)?, open(&arguments.new)?];
    let metrics = traces.each_ref().map(Metrics::of);
    let checks = Vec::from_iter(arguments.fail_above.iter().flat_map(|it| it.0.clone()));
    let mut comparison = Comparison::new(&metrics, &arguments.name, !checks.is_empty())?;
    comparison.judge(&traces, &checks, arguments.min_samples)?;

    let mut out = terminal::stdout();
    match arguments.format {
        Format::Text => write_text(&comparison, &mut out)?,
        Format::Json => json::line(&mut out, &as_json(&comparison, &traces))?,
        Format::Csv => write_csv(&as_json(&comparison, &traces), &mut out)?,
    }
    out.flush()?;
    Ok(match traces.each_ref().map(figures::outcome) {
        _ if comparison.failures().next().is_some() => Outcome::CheckFailed,
        [Outcome::Fine, outcome] | [outcome, _] => outcome,
    })
}

fn write_text(comparison: &Comparison<'_>, out: &mut impl Write) -> io::Result<()> {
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
            sides.map(|side| side.map(|total| (amount::whole(total, key.unit), total as f64)));
        row(&key.to_string(), "total", total);
    }
    for Compared { key, sides } in &comparison.gauges {
        row(
            &key.to_string(),
            "last",
            sides.map(|side| side.map(|it| (amount::text(it.as_f64(), key.unit), it.as_f64()))),
        );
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

fn as_json(comparison: &Comparison<'_>, traces: &[Trace; 2]) -> Value {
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
    json!({
        "passed": comparison.failures().next().is_none(),
        "checks": Vec::from_iter(comparison.verdicts.iter().map(check)),
        "counters": list(&comparison.counters, |total| json!({ "total": total })),
        "gauges": list(&comparison.gauges, |last| json!({ "last": figures::number_json(last) })),
        "histograms": list(&comparison.histograms, |it| summary_json(&Values::Whole(it.clone()))),
        "warnings": Vec::from_iter(traces.iter().flat_map(shortfalls)),
    })
}

fn write_csv(all: &Value, out: &mut impl Write) -> io::Result<()> {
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
