//! A distribution as bars. Counts are on a log scale, so that one outlier in millions shows.

use super::{figures::Scale, table::Table};
use ringtape_decoder::{
    amount::{self, Amount},
    stats::{Distribution, SpanEnds},
};
use ringtape_format::{catalog::Unit, order::OrderBy};
use std::io::{self, Write};

const MAX_ROWS: usize = 24;
const BAR_WIDTH: usize = 40;
const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
/// Ways to cut a factor of ten at round numbers, finest first.
const CUTS: [&[f64]; 4] = [
    &[1.0, 1.25, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0],
    &[1.0, 1.5, 2.0, 3.0, 5.0, 7.0],
    &[1.0, 2.0, 5.0],
    &[1.0, 3.0],
];
/// Values that lie closer together than this factor get an even scale.
const NARROW: f64 = 4.0;

/// Each deadline of `ends` is a line between two rows.
pub fn write(
    values: &Distribution,
    ends: &SpanEnds,
    scale: Scale,
    out: &mut impl Write,
) -> io::Result<()> {
    let step = scale.resolution.map(|it| it as f64);
    let rounded = |value: f64| step.map_or(value, |step| (value / step).round() * step);
    let mut buckets = Vec::from_iter(values.values.iter().map(|it| (rounded(it.0.as_f64()), it.1)));
    if buckets.is_empty() {
        return Ok(());
    }
    let mut all = Vec::from_iter(buckets.iter().map(|it| it.0));
    all.dedup();
    let mut edges = edges(&all, scale.unit, values.is_of_integers());
    if let Some(step) = step {
        edges.iter_mut().for_each(|edge| *edge = (*edge / step).ceil() * step);
        edges.dedup();
    }
    let lines = match ends.deadline.map(|it| (it.0 as f64, it.1 as f64)) {
        Some((least, greatest)) if least == greatest => {
            divide(&mut buckets, least, ends.missed.unwrap_or(0));
            vec![(least, "deadline")]
        }
        Some((least, greatest)) => {
            vec![(least, "shortest deadline"), (greatest, "longest deadline")]
        }
        None => Vec::new(),
    };
    let (lowest, highest) = (edges[0], buckets.iter().map(|it| it.0).fold(0.0, f64::max));
    edges.extend(lines.iter().map(|it| it.0).filter(|&it| lowest < it && it <= highest));
    edges.order_by(f64::total_cmp);
    edges.dedup();
    let text = |edge: f64| {
        if edge == 0.0 { amount::text(0.0, scale.unit) } else { scale.text(Amount::Real(edge)) }
    };
    let mut counts = vec![0u64; edges.len()];
    for &(value, count) in &buckets {
        let row = &mut counts[edges.partition_point(|&edge| edge <= value).saturating_sub(1)];
        *row = row.saturating_add(count);
    }
    let most = counts.iter().copied().max().unwrap_or(1);
    let (total, mut seen) = (counts.iter().map(|&count| count as f64).sum::<f64>(), 0.0);
    let mut table = Table::new([">from", ">count", ">up to here", "count, on a log scale"]);
    let line = |(at, name): (f64, &str)| [format!("──── {name}: {} ────", text(at))];
    let mut lines = lines.into_iter().peekable();
    for (&edge, &count) in edges.iter().zip(&counts) {
        while let Some(passed) = lines.next_if(|it| it.0 <= edge) {
            table.row(line(passed));
        }
        seen += count as f64;
        match count {
            0 => table.row([text(edge), String::new()]),
            _ => {
                table.row([text(edge), amount::count(count), share(seen, total), bar(count, most)])
            }
        }
    }
    lines.for_each(|beyond| table.row(line(beyond)));
    writeln!(out)?;
    table.write(out)
}

/// Puts the values of the buckets at `deadline` on its two sides, so that `missed` lie beyond it.
fn divide(buckets: &mut Vec<(f64, u64)>, deadline: f64, missed: u64) {
    let is_near = |it: &(f64, u64)| (it.0 - deadline).abs() <= deadline / 64.0;
    let near = buckets.extract_if(.., |it| is_near(it)).fold(0, |sum, it| it.1.saturating_add(sum));
    let beyond =
        buckets.iter().filter(|it| it.0 > deadline).fold(0, |sum, it| it.1.saturating_add(sum));
    let late = missed.saturating_sub(beyond).min(near);
    let sides = [(deadline.next_down(), near - late), (deadline, late)];
    buckets.extend(sides.into_iter().filter(|it| it.1 > 0));
}

/// Rounded down, so that only all values are 100 %.
fn share(part: f64, total: f64) -> String {
    let decimals = (total.log10().ceil() as i32 - 2).clamp(0, 4);
    let scale = 10f64.powi(decimals);
    format!("{:.*}%", decimals as usize, (part * 100.0 * scale / total).floor() / scale)
}

fn bar(count: u64, most: u64) -> String {
    let length = (count as f64).ln_1p() / (most as f64).ln_1p();
    let eighths = ((length * (BAR_WIDTH * 8) as f64).round() as usize).max(1);
    "█".repeat(eighths / 8) + EIGHTHS[eighths % 8]
}

/// Where the rows start, for ascending values.
fn edges(values: &[f64], unit: Unit, are_whole: bool) -> Vec<f64> {
    let (min, max) = (values[0], values[values.len() - 1]);
    let least_positive = values.iter().copied().find(|&value| value > 0.0).unwrap_or(max);
    let mut edges = if min == max {
        vec![min]
    } else if min < 0.0 || max < least_positive * NARROW {
        even_edges(values)
    } else {
        let zero = (min == 0.0).then_some(0.0);
        zero.into_iter().chain(log_edges(least_positive, max, unit)).collect()
    };
    if are_whole {
        edges.iter_mut().for_each(|edge| *edge = edge.ceil());
    }
    edges.dedup();
    edges
}

/// `digits` times a power of ten, as near as a float gets to it.
fn decimal(digits: f64, power: i32) -> f64 {
    format!("{digits}e{power}").parse().unwrap_or(digits)
}

fn even_edges(values: &[f64]) -> Vec<f64> {
    let (min, max) = (values[0], values[values.len() - 1]);
    // Rows that are narrower than the buckets would show gaps where there are none.
    let closest = values.windows(2).map(|it| it[1] - it[0]).fold(f64::MAX, f64::min);
    let rows = (MAX_ROWS - 2) as f64;
    let least = (max / rows - min / rows)
        .max(closest.min(max.abs().max(min.abs()) / 64.0))
        .max(f64::MIN_POSITIVE);
    let power = least.log10().floor() as i32;
    let digit = [1.0, 2.0, 5.0].into_iter().find(|&it| decimal(it, power) >= least).unwrap_or(10.0);
    let first = (min / decimal(digit, power)).floor();
    let all = (0..MAX_ROWS).map(|row| decimal((first + row as f64) * digit, power));
    between(all.collect(), min, max)
}

fn log_edges(min: f64, max: f64, unit: Unit) -> Vec<f64> {
    let is_size = unit == Unit::Bytes;
    let log = if is_size { f64::log2 } else { f64::log10 };
    let powers = log(min).floor() as i32..=log(max).floor() as i32;
    let cut = |cuts: &[f64]| {
        let all = powers.clone().flat_map(|power| cuts.iter().map(move |&it| decimal(it, power)));
        between(all.collect(), min, max)
    };
    let fine = CUTS.into_iter().filter(|_| !is_size).map(cut).find(|it| it.len() <= MAX_ROWS);
    fine.unwrap_or_else(|| {
        let edge = |power| if is_size { 2f64.powi(power) } else { decimal(1.0, power) };
        powers.clone().step_by(powers.clone().count().div_ceil(MAX_ROWS)).map(edge).collect()
    })
}

/// The edges of the rows that hold `min` and `max`, and those between.
fn between(mut edges: Vec<f64>, min: f64, max: f64) -> Vec<f64> {
    edges.truncate(edges.partition_point(|&edge| edge <= max).max(1));
    edges.split_off(edges.partition_point(|&edge| edge <= min).saturating_sub(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_start_at_round_numbers() {
        let plain = |values: &[f64], are_whole| edges(values, Unit::Plain, are_whole);
        assert_eq!(plain(&[0.0, 1.0, 9.0], true), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0]);
        assert_eq!(plain(&[1.1, 1.11, 1.13], false), [1.1, 1.12]);
        assert_eq!(plain(&[120.0, 9e5], true)[..4], [100.0, 150.0, 200.0, 300.0]);
        assert_eq!(edges(&[600.0, 5000.0], Unit::Bytes, true), [512.0, 1024.0, 2048.0, 4096.0]);
    }

    #[test]
    fn the_bucket_of_a_deadline_is_divided_by_the_count_of_misses() {
        let mut buckets = vec![(500.0, 90), (998.0, 7), (2000.0, 3)];
        divide(&mut buckets, 1000.0, 5);
        assert_eq!(buckets[2..], [(1000f64.next_down(), 5), (1000.0, 2)]);
    }

    #[test]
    fn any_range_fits() {
        let all = [f64::MIN, -1e9, -0.5, 0.0, 5e-324, 1e-9, 1.0, 3.0, 1e3, 1.8e19, f64::MAX];
        for (at, &min) in all.iter().enumerate() {
            for &max in &all[at..] {
                let edges = edges(&[min, max], Unit::Plain, false);
                assert!((1..=MAX_ROWS + 1).contains(&edges.len()), "{min} to {max}: {edges:?}");
                assert!(edges.is_sorted() && edges[0] <= min, "{min} to {max}: {edges:?}");
            }
        }
    }
}
