//! A distribution as text, JSON and CSV.

use super::{
    coverage::{STEP_HEADINGS, coverage_notes, coverage_text, step_cells},
    csv::Sheet,
    ends::{self, EndColumns},
    figures::{Format, Scale, owner_text, summary_cells, summary_headings},
    groups, json, plot,
    table::Table,
    terminal, time,
};
use ringtape_decoder::{
    amount,
    source::Trace,
    stats::{Distribution, Histogram, SpanEnds, Statistic, rank},
    stream::MISSED,
};
use ringtape_format::text::escape;
use std::io::{self, Write};

/// The percentiles that are shown. Those from p99.999 on are shown only if a value lies above them.
const LADDER: [f64; 8] = [50.0, 75.0, 90.0, 99.0, 99.9, 99.99, 99.999, 99.9999];
const ALWAYS_SHOWN: usize = 6;

/// Writes a distribution. `by` names what its groups are by, if it has any.
pub fn write(
    trace: &Trace,
    histogram: &Histogram,
    by: Option<&str>,
    format: Format,
    out: &mut impl Write,
) -> io::Result<()> {
    match format {
        Format::Text => return write_text(trace, histogram, by, out).and_then(|()| out.flush()),
        Format::Json => json::line(out, histogram)?,
        Format::Csv => write_csv(histogram, out)?,
    }
    out.flush()?;
    histogram.warnings.iter().for_each(terminal::remark);
    // JSON has the coverage in it, and CSV does not.
    if format == Format::Csv {
        coverage_notes(&histogram.coverage).into_iter().for_each(terminal::remark);
        ends::sentences(&histogram.ends).into_iter().for_each(terminal::remark);
    }
    Ok(())
}

/// The groups or the steps, if any were asked for, and else the buckets.
fn write_csv(histogram: &Histogram, out: &mut impl Write) -> io::Result<()> {
    let figures = Statistic::KEYS.map(|(key, _)| key);
    let of_spans = if histogram.ends.spans > 0 { &ends::KEYS[..] } else { &[] };
    let columns = |first: &[&'static str]| [first, &["count"], &figures, of_spans].concat();
    match (&histogram.groups, &histogram.steps) {
        (Some(all), _) => {
            Sheet::write(out, &columns(groups::label_columns(all.first().map(|it| &it.label))), all)
        }
        (_, Some(steps)) => Sheet::write(out, &columns(&["since", "until"]), steps),
        _ => Sheet::write(out, &["value", "count", "percentile"], &histogram.buckets),
    }
}

fn write_text(
    trace: &Trace,
    histogram: &Histogram,
    by: Option<&str>,
    out: &mut impl Write,
) -> io::Result<()> {
    let Histogram { all, groups, steps, .. } = histogram;
    let scale = Scale { unit: histogram.key.unit, resolution: histogram.resolution };
    write_head(trace, histogram, out)?;
    if all.count == 0 {
        return Ok(());
    } else if groups.is_none() {
        writeln!(out)?;
        write_ladder(all, scale, out)?;
        write_worst(trace, histogram, scale, out)?;
        plot::write(all, &histogram.ends, scale, out)?;
    }
    let mut write_parts = |first: &[&str], parts: Vec<(Vec<String>, &Distribution, &SpanEnds)>| {
        // The groups by `missed` have the misses as their key already.
        let columns = EndColumns::of(parts.iter().map(|it| it.2).filter(|_| first != [MISSED]));
        let first = first.iter().map(|&it| it.to_owned());
        let mut table = Table::new(first.chain(summary_headings()).chain(columns.headings()));
        for (cells, values, ends) in &parts {
            table.row([cells.clone(), summary_cells(values, scale), columns.cells(ends)].concat());
        }
        if parts.is_empty() { Ok(()) } else { writeln!(out).and_then(|()| table.write(out)) }
    };
    if let Some((by, groups)) = by.zip(groups.as_ref()) {
        let rows = groups
            .iter()
            .map(|it| (vec![groups::label_text(trace, &it.label)], &it.values, &it.ends));
        write_parts(
            &[by.trim()],
            rows.chain([(vec!["(all)".to_owned()], all, &histogram.ends)]).collect(),
        )?;
    }
    let rows =
        steps.iter().flatten().map(|it| (step_cells(&it.coverage).into(), &it.values, &it.ends));
    write_parts(&STEP_HEADINGS, rows.collect())
}

pub fn write_head(trace: &Trace, histogram: &Histogram, out: &mut impl Write) -> io::Result<()> {
    let Histogram { key, coverage, cancelled, .. } = histogram;
    let (count, extent) =
        (amount::counted(histogram.all.count, "value"), coverage_text(trace, coverage));
    writeln!(out, "{}: {count} in {}", escape(&key.to_string()), escape(&extent))?;
    let mut notes = Vec::from_iter(histogram.origin.clone());
    notes.extend(ends::sentences(&histogram.ends));
    let spans = amount::counted(cancelled.count, "cancelled span");
    match cancelled.count {
        0 => {}
        _ if trace.omits_cancelled => notes.push(format!("left out {spans}")),
        _ => notes.push(format!("with {spans}, which --without-cancelled leaves out")),
    }
    if cancelled.may_be_more && (trace.omits_cancelled || cancelled.count > 0) {
        notes.push("some spans' outcome is unknown, so they may have been cancelled".to_owned());
    }
    notes.extend(coverage_notes(coverage));
    if let Some(resolution) = histogram.resolution.map(|it| amount::rough_duration(it as f64, it)) {
        notes.push(format!("resolution {resolution}: the times of events are no finer"));
    }
    if let Some(interval) = histogram.expected_interval.map(|it| amount::whole(it, key.unit)) {
        notes.push(format!("corrected for coordinated omission, with one due every {interval}"));
    }
    notes.iter().chain(&histogram.warnings).try_for_each(|note| writeln!(out, "{}", escape(note)))
}

/// The percentiles side by side, each over the number of values that rank above it.
pub fn write_ladder(values: &Distribution, scale: Scale, out: &mut impl Write) -> io::Result<()> {
    let (count, mut table) = (values.bucketed(), Table::new(["", ">value", ">ranked above"]));
    let percentiles = LADDER.into_iter().enumerate().filter_map(|(index, percent)| {
        let above = count - rank(percent, count);
        (index < ALWAYS_SHOWN || above > 0).then_some((Statistic::Percentile(percent), Some(above)))
    });
    let rungs = [(Statistic::Min, None), (Statistic::Mean, None)].into_iter().chain(percentiles);
    for (statistic, above) in rungs.chain([(Statistic::Max, None)]) {
        let Some(value) = values.figure(statistic) else { continue };
        let above = above.map(amount::count).unwrap_or_default();
        table.row([statistic.to_string(), scale.text(value), above]);
    }
    table.write(out)
}

fn write_worst(
    trace: &Trace,
    histogram: &Histogram,
    scale: Scale,
    out: &mut impl Write,
) -> io::Result<()> {
    let when = if histogram.worst.iter().all(|it| it.is_end) { "ended at" } else { "came at" };
    let mut table = Table::new([">worst", when, "thread"]);
    for it in &histogram.worst {
        table.row([
            &scale.text(it.value),
            &time::local(it.time.0)[..26],
            &owner_text(trace, &it.thread),
        ]);
    }
    if histogram.worst.is_empty() { Ok(()) } else { writeln!(out).and_then(|()| table.write(out)) }
}
