//! A distribution as text, JSON and CSV.

use super::{
    figures::{
        Format, STEP_HEADINGS, SUMMARY_KEYS, Sheet, coverage_text, figure_json, figure_text,
        key_json, object, owner_json, owner_text, step_cells, summary_cells, summary_headings,
        summary_json, times_json,
    },
    groups::{self, SURVIVORS},
    json, plot,
    table::Table,
    terminal,
};
use ringtape_decoder::{
    amount,
    source::Trace,
    stats::{
        Distribution, Figure, Group, Measured, Owner, Split, Statistic, Subject, rank, shortfalls,
    },
};
use ringtape_format::{catalog::Unit, text::escape};
use serde_json::{Value, json};
use std::io::{self, Write};

/// Those from p99.999 on are shown if a value lies above them.
const LADDER: [f64; 8] = [50.0, 75.0, 90.0, 99.0, 99.9, 99.99, 99.999, 99.9999];
const ALWAYS_SHOWN: usize = 6;

/// What is shown beside the whole.
#[derive(Clone, Copy)]
pub struct Parts<'a> {
    pub split: Split,
    /// What the groups are by, and how many to list.
    pub by: Option<&'a str>,
    pub top: Option<usize>,
}

pub fn write(
    trace: &Trace,
    subject: &Subject,
    (format, parts): (Format, Parts<'_>),
    out: &mut impl Write,
) -> io::Result<()> {
    let measured = &subject.measured;
    let all = measured.grouped.as_ref().map_or(&[][..], |it| &it.groups);
    let (groups, unlisted) = groups::listed(all, (parts.top, format), "value");
    if format == Format::Text {
        write_text(trace, subject, parts.by.map(|by| (by, groups)), out)?;
        return unlisted.map_or(Ok(()), |note| writeln!(out, "{note}"));
    }
    let omissions = Vec::from_iter(measured.omissions.iter().cloned().chain(unlisted));
    let parts = listed_parts(measured, parts.split, parts.by.map(|_| groups));
    match format {
        Format::Json => write_json(trace, subject, (parts, &omissions), out)?,
        _ => write_csv(subject, parts, out)?,
    }
    out.flush()?;
    omissions.iter().for_each(terminal::remark);
    // JSON has `covers`.
    if measured.coverage.has_loss() && format == Format::Csv {
        terminal::remark(SURVIVORS);
    }
    Ok(())
}

fn write_text(
    trace: &Trace,
    subject: &Subject,
    groups: Option<(&str, &[Group])>,
    out: &mut impl Write,
) -> io::Result<()> {
    let Measured { unit, all, threads, steps, .. } = &subject.measured;
    write_head(trace, subject, out)?;
    if all.count == 0 {
        return Ok(());
    } else if groups.is_none() {
        writeln!(out)?;
        write_ladder(all, *unit, out)?;
        plot::write(all, *unit, out)?;
    }

    let mut write_parts = |first: &[&str], parts: Vec<(Vec<String>, &Distribution)>| {
        let mut table = Table::new(first.iter().map(|&it| it.to_owned()).chain(summary_headings()));
        for (cells, values) in &parts {
            table.row(cells.iter().chain(&summary_cells(values, *unit)));
        }
        if parts.is_empty() { Ok(()) } else { writeln!(out).and_then(|()| table.write(out)) }
    };
    if let Some((by, groups)) = groups {
        let rows = groups.iter().map(|it| (vec![groups::key_text(&it.key)], &it.values));
        write_parts(&[by], rows.chain([(vec!["(all)".to_owned()], all)]).collect())?;
    }
    write_parts(
        &["thread"],
        threads.iter().map(|(owner, it)| (vec![owner_text(trace, owner)], it)).collect(),
    )?;
    write_parts(
        &STEP_HEADINGS,
        steps.iter().map(|(times, it)| (step_cells(*times).into(), it)).collect(),
    )
}

fn write_head(trace: &Trace, subject: &Subject, out: &mut impl Write) -> io::Result<()> {
    let Measured { unit, coverage, all, omissions, .. } = &subject.measured;
    let extent = coverage_text(trace, coverage);
    let count = amount::counted(all.count, "value");
    writeln!(out, "{}: {count} in {extent}", escape(&subject.key.to_string()))?;
    let correction = subject.expected_interval.map(|interval| {
        format!(
            "corrected for coordinated omission, with one due every {}",
            amount::whole(interval, *unit)
        )
    });
    let loss = coverage.has_loss().then(|| SURVIVORS.to_owned());
    let cancelled =
        Some(subject.measured.cancelled.count).filter(|&count| count > 0).map(|count| {
            let count = amount::counted(count, "cancelled span");
            match trace.omits_cancelled {
                true => format!("left out {count}"),
                false => format!("with {count}, which --without-cancelled leaves out"),
            }
        });
    let doubt = "some spans' outcome is unknown, so they may have been cancelled";
    let matters = trace.omits_cancelled || cancelled.is_some();
    let doubt = (subject.measured.cancelled.may_be_more && matters).then(|| doubt.to_owned());
    let mut notes = subject
        .origin
        .iter()
        .chain(&cancelled)
        .chain(&doubt)
        .chain(&loss)
        .chain(&correction)
        .chain(omissions);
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

/// The member in JSON of some parts, the columns that tell them apart, and their objects.
type Listed = (&'static str, &'static [&'static str], Vec<Value>);

/// The threads, the steps or the groups, if any were asked for.
fn listed_parts(measured: &Measured, split: Split, groups: Option<&[Group]>) -> Option<Listed> {
    let group = |it: &Group| {
        object([json!({ "key": groups::key_json(&it.key) }), summary_json(&it.values)])
    };
    let thread =
        |(owner, values): &(Owner, Distribution)| object([owner_json(owner), summary_json(values)]);
    let step = |(times, values): &((u64, u64), Distribution)| {
        object([times_json(*times), summary_json(values)])
    };
    match split {
        Split::None => groups.map(|all| ("groups", &["key"][..], all.iter().map(group).collect())),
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

fn write_json(
    trace: &Trace,
    subject: &Subject,
    (parts, omissions): (Option<Listed>, &[String]),
    out: &mut impl Write,
) -> io::Result<()> {
    let measured = &subject.measured;
    let mut all = object([
        key_json(&subject.key),
        json!({ "source": subject.source }),
        json!(measured.coverage),
        json!({ "expected_interval": subject.expected_interval, "cancelled": measured.cancelled.exactly() }),
        summary_json(&measured.all),
        json!({ "warnings": ([&shortfalls(trace), omissions].concat()) }),
    ]);
    if let Some((member, _, parts)) = parts {
        all[member] = parts.into();
    }
    all["buckets"] = buckets(&measured.all).into();
    json::line(out, &all)
}

fn write_csv(subject: &Subject, parts: Option<Listed>, out: &mut impl Write) -> io::Result<()> {
    let (columns, rows) = match parts {
        Some((_, columns, rows)) => ([columns, &SUMMARY_KEYS].concat(), rows),
        None => (vec!["value", "count", "percentile"], buckets(&subject.measured.all)),
    };
    let mut sheet = Sheet::new(out, &columns)?;
    rows.iter().try_for_each(|row| sheet.row(row))?;
    sheet.flush()
}
