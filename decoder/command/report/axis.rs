//! Scales with their ticks, and the frame of a chart.
//!
//! Places are percentages, so a chart fits any width while its text keeps its size.

use maud::{Markup, html};
use ringtape_decoder::{amount, stats::Distribution};
use ringtape_format::catalog::Unit;
use std::fmt::Write;

/// More labels than this would touch in a narrow chart.
const MAX_TICKS: usize = 5;

/// In percent of a logarithmic axis: labels that are closer would touch.
const MIN_APART: f64 = 17.0;
/// How far a logarithmic axis reaches beyond its values, as a factor.
const MARGIN: f64 = 1.6;

/// A scale. It has at least two labels.
pub struct Axis {
    /// The axis's ends, [scaled](Self::scaled).
    low: f64,
    high: f64,
    /// If the axis takes the logarithm of values, the size from which it does: nearer to zero the axis
    /// is even.
    logarithmic_from: Option<f64>,
    /// Whether the axis's labels grow by factors, which a chart must say.
    is_logarithmic: bool,
    ticks: Vec<(f64, String)>,
}

/// 1, 2, 5, 10, 20 and so on.
fn round_numbers() -> impl Iterator<Item = f64> + Clone {
    (0..=20).flat_map(|power| [1.0, 2.0, 5.0].map(|lead| lead * 10f64.powi(power)))
}

/// A round value without the zeros that pad it: `1 µs`.
fn label(value: f64, unit: Unit) -> String {
    let text = match unit {
        Unit::Plain if value.abs() >= 1000.0 => ringtape_format::units::Si(value).to_string(),
        _ => amount::text(value, unit),
    };
    match text.split_once(' ') {
        _ if value == 0.0 => "0".to_owned(),
        Some((number, name)) if number.contains('.') => {
            format!("{} {name}", number.trim_end_matches('0').trim_end_matches('.'))
        }
        _ => text,
    }
}

impl Axis {
    /// An axis from zero to `high`, with the given ticks.
    fn linear(high: f64, ticks: Vec<(f64, String)>) -> Self {
        Self { low: 0.0, high, logarithmic_from: None, is_logarithmic: false, ticks }
    }

    /// An axis from zero to a duration.
    pub fn elapsed(nanos: u64) -> Self {
        let high = nanos.max(1) as f64;
        let step = round_numbers().find(|step| high / step < MAX_TICKS as f64).unwrap_or(high);
        let values = (0..=(high / step) as u32).map(|index| f64::from(index) * step);
        Self::linear(high, values.map(|it| (it, label(it, Unit::Nanoseconds))).collect())
    }

    /// An axis for percentiles, by their number of nines: p99 is at 2, and the maximum at `nines`.
    pub fn nines(nines: usize) -> Self {
        let name = |nines: usize| match nines {
            0 => "min".to_owned(),
            1 | 2 => format!("p{}", [90, 99][nines - 1]),
            _ => format!("p99.{}", "9".repeat(nines - 2)),
        };
        let step = nines.div_ceil(MAX_TICKS - 1);
        let ticks = (0..=nines - step).step_by(step).map(|it| (it as f64, name(it)));
        let ticks = ticks.chain([(nines as f64, "max".to_owned())]).collect();
        Self { is_logarithmic: true, ..Self::linear(nines as f64, ticks) }
    }

    /// A logarithmic axis from one to `most`.
    pub fn counts(most: u64) -> Self {
        Self::logarithmic(1.0, most as f64, 1.0, Unit::Plain)
    }

    /// A logarithmic axis that holds all of a distribution, on either side of zero.
    pub fn of(values: &Distribution, unit: Unit) -> Self {
        let (min, max) = (values.min.as_f64(), values.max.as_f64());
        let greatest = min.abs().max(max.abs());
        if values.is_whole() || greatest == 0.0 {
            return Self::logarithmic(min, max.max(1.0), 1.0, unit);
        }
        let sizes = values.values.iter().map(|it| it.0.as_f64().abs()).filter(|&it| it > 0.0);
        // Values that cross zero come as close to it as they like, which would take all the room.
        let least = greatest / if min < 0.0 && max > 0.0 { 1e2 } else { 1e12 };
        Self::logarithmic(min, max, sizes.fold(greatest, f64::min).max(least).max(1e-290), unit)
    }

    /// A logarithmic axis that holds `min` and `max` with room to spare, and labels no size far below
    /// `from` but zero.
    fn logarithmic(min: f64, max: f64, from: f64, unit: Unit) -> Self {
        let mut axis = Self {
            logarithmic_from: Some(from),
            is_logarithmic: true,
            ..Self::linear(0.0, Vec::new())
        };
        (axis.low, axis.high) = (axis.scaled(min) - MARGIN.ln(), axis.scaled(max) + MARGIN.ln());
        // The roundest numbers that give three labels, or else all that fit.
        let (base, leads): (f64, &[&[f64]]) = match unit {
            Unit::Bytes => (2.0, &[&[1.0], &[1.0, 1.5]]),
            _ => (10.0, &[&[1.0], &[1.0, 2.0, 5.0], &[1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0]]),
        };
        let smallest = if from == 1.0 { 1.0 } else { from / MARGIN };
        let powers =
            smallest.log(base).floor() as i32..=min.abs().max(max).log(base).ceil() as i32 + 1;
        for leads in leads {
            let sizes = powers
                .clone()
                .flat_map(|power| leads.iter().map(move |lead| lead * base.powi(power)));
            let sizes =
                sizes.filter(|&size| size >= smallest && (from != 1.0 || size.fract() == 0.0));
            axis.ticks.clear();
            for value in [0.0].into_iter().chain(sizes.flat_map(|size| [size, -size])) {
                let is_apart =
                    |other: &(f64, _)| (axis.place(other.0) - axis.place(value)).abs() >= MIN_APART;
                if (axis.low..=axis.high).contains(&axis.scaled(value))
                    && axis.ticks.iter().all(is_apart)
                {
                    axis.ticks.push((value, label(value, unit)));
                }
            }
            if axis.ticks.len() >= 3 {
                break;
            }
        }
        axis
    }

    fn scaled(&self, value: f64) -> f64 {
        self.logarithmic_from.map_or(value, |from| (value.abs() / from).ln_1p().copysign(value))
    }

    /// Where a value lies, from 0 to 100.
    pub fn place(&self, value: f64) -> f64 {
        ((self.scaled(value) - self.low) / (self.high - self.low) * 100.0).clamp(0.0, 100.0)
    }

    /// Where a value lies on an upright axis, from the top.
    pub fn depth(&self, value: f64) -> f64 {
        100.0 - self.place(value)
    }

    /// The labels of a level axis, with their baseline at `y` and `dy`.
    pub fn labels(&self, y: &str, dy: u32) -> Markup {
        html! {
            @for (value, text) in &self.ticks {
                @let place = self.place(*value);
                text x=(percent(place)) y=(y) dy=(dy) text-anchor=(if place > 95.0 { "end" } else { "middle" }) { (text) }
            }
        }
    }
}

pub fn percent(place: f64) -> String {
    format!("{place:.2}%")
}

/// The path through `points`, with `after` following each: nothing for a line, `h0` for dots.
pub fn path(points: impl IntoIterator<Item = (f64, f64)>, after: &str) -> String {
    let mut path = String::new();
    for (x, y) in points {
        let verb = if path.is_empty() || !after.is_empty() { 'M' } else { 'L' };
        let _ = write!(path, "{verb}{x:.1} {y:.1}{after}");
    }
    path
}

/// The path of a bar that stands on the floor.
pub fn bar(left: f64, width: f64, top: f64) -> String {
    format!("M{left:.2} 100V{top:.1}h{width:.2}V100z")
}

/// Stretches a drawing of 100 by 100 over the picture that it is in.
pub fn stretched(drawing: &Markup) -> Markup {
    html! { svg viewBox="0 0 100 100" preserveAspectRatio="none" { (drawing) } }
}

/// A drawing of 100 by 100, with a grid and labels. Each of `holes` is hatched from one place
/// on `x` to another.
pub fn plot(
    description: &str,
    x: &Axis,
    y: &Axis,
    drawing: &Markup,
    holes: &[(f64, f64)],
) -> Markup {
    html! {
        div.plot {
            svg height="130" role="img" aria-label=(description) {
                @for (value, text) in &y.ticks {
                    @let depth = percent(y.depth(*value));
                    line.grid x2="100%" y1=(depth) y2=(depth) {}
                    text x="-8" y=(depth) dy="4" text-anchor="end" { (text) }
                }
                @for (value, _) in &x.ticks {
                    @let place = percent(x.place(*value));
                    line.grid x1=(place) x2=(place) y2="100%" {}
                }
                line.grid x2="100%" y1="100%" y2="100%" {}
                @for (left, right) in holes {
                    rect.gone x=(percent(*left)) width=(percent(right - left)) height="100%" {}
                }
                (x.labels("100%", 16))
                (stretched(drawing))
            }
        }
        @if y.is_logarithmic {
            p.aside.legend { @if x.is_logarithmic { "both scales are" } @else { "the vertical scale is" } " logarithmic" }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_scale_has_two_labels_that_differ() {
        let sizes = || (0..=440).map(|step| 1.1f64.powi(step).floor());
        let check = |axis: Axis, what: String| {
            let labels = std::collections::BTreeSet::from_iter(axis.ticks.iter().map(|it| &it.1));
            assert!(
                labels.len() >= 2 && labels.len() == axis.ticks.len(),
                "{what}: {:?}",
                axis.ticks
            );
        };
        for (size, unit) in sizes()
            .flat_map(|it| [Unit::Plain, Unit::Bytes, Unit::Nanoseconds].map(|unit| (it, unit)))
        {
            for range in
                [(size, size), (size, size * 1.3), (0.0, size), (-size, size), (-size, -size)]
            {
                check(Axis::logarithmic(range.0, range.1, 1.0, unit), format!("{range:?}"));
            }
        }
        for size in sizes() {
            let small = size / 1e9;
            check(Axis::logarithmic(small, small, small, Unit::Plain), format!("{small}"));
            check(Axis::elapsed(size as u64 - 1), format!("{size} ns"));
        }
        (1..=20).for_each(|nines| check(Axis::nines(nines), format!("{nines} nines")));
    }
}
