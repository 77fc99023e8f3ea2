//! A distribution as text, JSON and CSV.

use super::{
    figures::{
        STEP_HEADINGS, SUMMARY_KEYS, Sheet, figure_json, figure_text, key_json, object, owner_json,
        owner_text, step_cells, summary_cells, summary_headings, summary_json, times_json,
        times_text,
    },
    json, plot,
    table::Table,
};
use crate::{
    amount,
    source::Trace,
    stats::{
        Covers, Distribution, Figure, Measured, Owner, Split, Statistic, Subject, rank, shortfalls,
    },
};
use ringtape_format::{catalog::Unit, text::escape};
use serde_json::{Value, json};
use std::io::{self, Write};

/// Those from p99.999 on are shown if a value lies above them.
const LADDER: [f64; 8] = [50.0, 75.0, 90.0, 99.0, 99.9, 99.99, 99.999, 99.9999];
const ALWAYS_SHOWN: usize = 6;

pub fn write_text(trace: &Trace, subject: &Subject, out: &mut impl Write) -> io::Result<()> {
    let Measured { unit, all, threads, steps, .. } = &subject.measured;
    write_head(subject, trace.runs.len(), out)?;
    if all.count == 0 {
        return Ok(());
    }
    writeln!(out)?;
    write_ladder(all, *unit, out)?;
    plot::write(all, *unit, out)?;

    let mut write_parts = |first: &[&str], parts: Vec<(Vec<String>, &Distribution)>| {
        let mut table = Table::new(first.iter().map(|&it| it.to_owned()).chain(summary_headings()));
        for (cells, values) in &parts {
            table.row(cells.iter().chain(&summary_cells(values, *unit)));
        }
        if parts.is_empty() { Ok(()) } else { writeln!(out).and_then(|()| table.write(out)) }
    };
    write_parts(
        &["thread"],
        threads.iter().map(|(owner, it)| (vec![owner_text(trace, owner)], it)).collect(),
    )?;
    write_parts(
        &STEP_HEADINGS,
        steps.iter().map(|(times, it)| (step_cells(*times).into(), it)).collect(),
    )
}

fn write_head(subject: &Subject, runs: usize, out: &mut impl Write) -> io::Result<()> {
    let Measured { unit, covers, times, all, omissions, .. } = &subject.measured;
    let extent = match covers {
        Covers::Run if runs > 1 => format!("{runs} whole runs"),
        Covers::Run => "the whole run".to_owned(),
        Covers::Window => format!("the window {}", times_text(*times)),
    };
    let count = amount::counted(all.count, "value");
    writeln!(out, "{}: {count} in {extent}", escape(&subject.key.to_string()))?;
    let correction = subject.expected_interval.map(|interval| {
        format!(
            "corrected for coordinated omission, with one due every {}",
            amount::whole(interval, *unit)
        )
    });
    let mut notes = subject.origin.iter().chain(&correction).chain(omissions);
    notes.try_for_each(|note| writeln!(out, "{}", escape(note)))
}

/// The percentiles side by side, each over the number of values that rank above it.
fn write_ladder(values: &Distribution, unit: Unit, out: &mut impl Write) -> io::Result<()> {
    let [Some(min), Some(mean), .., Some(max)] = values.summary() else { return Ok(()) };
    let count = values.bucketed();
    let mut rungs = vec![(Statistic::Min, min, None), (Statistic::Mean, mean, None)];
    let percentiles = LADDER.into_iter().zip(values.percentiles(&LADDER).unwrap_or_default());
    for (index, (percent, value)) in percentiles.enumerate() {
        let above = count - rank(percent, count);
        if index < ALWAYS_SHOWN || above > 0 {
            rungs.push((Statistic::Percentile(percent), value, Some(above)));
        }
    }
    rungs.push((Statistic::Max, max, None));
    let mut table = Table::new(["", ">value", ">ranked above"]);
    for (statistic, value, above) in rungs {
        table.row([
            statistic.to_string(),
            figure_text(value, unit),
            above.map(amount::count).unwrap_or_default(),
        ]);
    }
    table.write(out)
}

/// Each bucket's value and count, and the percentage of all values up to it.
fn buckets(values: &Distribution) -> Vec<Value> {
    let all = &values.values;
    let (total, mut seen) = (all.iter().map(|it| it.1 as f64).sum::<f64>(), 0.0);
    let bucket = |&(value, count): &(Figure, u64)| {
        seen += count as f64;
        json!({ "value": figure_json(value), "count": count, "percentile": seen * 100.0 / total })
    };
    all.iter().map(bucket).collect()
}

/// The threads or the steps, if either was asked for: their member in JSON, the columns that tell
/// them apart, and their objects.
fn parts(
    measured: &Measured,
    split: Split,
) -> Option<(&'static str, &'static [&'static str], Vec<Value>)> {
    let thread =
        |(owner, values): &(Owner, Distribution)| object([owner_json(owner), summary_json(values)]);
    let step = |(times, values): &((u64, u64), Distribution)| {
        object([times_json(*times), summary_json(values)])
    };
    match split {
        Split::None => None,
        Split::ByThread => Some((
            "threads",
            &["pid", "tid", "thread"],
            measured.threads.iter().map(thread).collect(),
        )),
        Split::ByTime(_) => {
            Some(("steps", &["since", "until"], measured.steps.iter().map(step).collect()))
        }
    }
}

pub fn write_json(
    trace: &Trace,
    subject: &Subject,
    split: Split,
    out: &mut impl Write,
) -> io::Result<()> {
    let measured = &subject.measured;
    let mut all = object([
        key_json(&subject.key),
        json!({ "source": subject.source, "covers": measured.covers.as_str() }),
        times_json(measured.times),
        json!({ "expected_interval": subject.expected_interval }),
        summary_json(&measured.all),
        json!({ "warnings": ([shortfalls(trace), measured.omissions.clone()].concat()) }),
    ]);
    if let Some((member, _, parts)) = parts(measured, split) {
        all[member] = parts.into();
    }
    all["buckets"] = buckets(&measured.all).into();
    json::line(out, &all)
}

pub fn write_csv(subject: &Subject, split: Split, out: &mut impl Write) -> io::Result<()> {
    let (columns, rows) = match parts(&subject.measured, split) {
        Some((_, columns, rows)) => ([columns, &SUMMARY_KEYS].concat(), rows),
        None => (vec!["value", "count", "percentile"], buckets(&subject.measured.all)),
    };
    let mut sheet = Sheet::new(out, &columns)?;
    rows.iter().try_for_each(|row| sheet.row(row))?;
    sheet.flush()
}
