//! Scales with their ticks, and the frame of a chart.
//!
//! Places are percentages, so a chart fits any width while its text keeps its size.

use maud::{Markup, html};
use ringtape_decoder::{amount, stats::Distribution};
use ringtape_format::catalog::Unit;
use std::fmt::Write;

/// More labels than this would touch in a narrow chart.
const MAX_TICKS: usize = 5;

pub struct Axis {
    low: f64,
    high: f64,
    /// If it is logarithmic, the size from which it is: nearer to zero it is even.
    logarithmic_from: Option<f64>,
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
    /// From zero to `high`, with the given ticks.
    pub fn linear(high: f64, ticks: Vec<(f64, String)>) -> Self {
        Self { low: 0.0, high, logarithmic_from: None, ticks }
    }

    /// From zero to a duration.
    pub fn elapsed(nanos: u64) -> Self {
        let high = nanos.max(1) as f64;
        let step = round_numbers().find(|step| high / step < MAX_TICKS as f64).unwrap_or(high);
        let values = (0..=(high / step) as u32).map(|index| f64::from(index) * step);
        Self::linear(high, values.map(|it| (it, label(it, Unit::Nanoseconds))).collect())
    }

    /// One that holds `least` and `most` with room to spare. Zero has a place on it.
    pub fn logarithmic(least: u64, most: u64, unit: Unit) -> Self {
        let (low, high) = ((least as f64 + 1.0) / 1.6 - 1.0, (most.max(least) as f64 + 1.0) * 1.6);
        let mut values: Vec<f64> = match unit {
            Unit::Bytes => (0..=64).map(|power| 2f64.powi(power)).collect(),
            _ if high / (low + 1.0) > 60.0 => round_numbers().step_by(3).collect(),
            _ => round_numbers().collect(),
        };
        values.retain(|value| (low..=high).contains(value));
        let stride = values.len().div_ceil(MAX_TICKS).max(1);
        let ticks = values.into_iter().step_by(stride).map(|it| (it, label(it, unit))).collect();
        Self { low, high, logarithmic_from: Some(1.0), ticks }
    }

    /// A logarithmic one that holds all of a distribution, on either side of zero.
    pub fn of(values: &Distribution, unit: Unit) -> Self {
        if values.is_whole() {
            return Self::logarithmic(values.min.as_u64(), values.max.as_u64(), unit);
        }
        let (min, max) = (values.min.as_f64(), values.max.as_f64());
        let greatest = min.abs().max(max.abs()).clamp(1e-290, f64::MAX);
        let sizes = values.values.iter().map(|it| it.0.as_f64().abs()).filter(|&it| it > 0.0);
        // Values that cross zero come as close to it as they like, which would take all the room.
        let least = sizes
            .fold(greatest, f64::min)
            .max(greatest / if min < 0.0 && max > 0.0 { 1e2 } else { 1e12 });
        let widen = |value: f64, is_outwards| if is_outwards { value * 1.6 } else { value / 1.6 };
        let (low, high) =
            (widen(min, min < 0.0).max(f64::MIN), widen(max, max > 0.0).min(f64::MAX));
        let powers = least.log10().floor() as i32..=greatest.log10().ceil() as i32;
        let leads = if powers.clone().count() > 3 { &[1.0][..] } else { &[1.0, 2.0, 5.0] };
        let sizes = powers.flat_map(|power| leads.iter().map(move |lead| lead * 10f64.powi(power)));
        let sizes = sizes.filter(|&it| it >= least / 1.6);
        let mut ticks = Vec::from_iter(sizes.flat_map(|it| [it, -it]).chain([0.0]));
        ticks.retain(|value| (low..=high).contains(value));
        ticks.sort_by(f64::total_cmp);
        let stride = ticks.len().div_ceil(MAX_TICKS).max(1);
        let first = ticks.iter().position(|&it| it == 0.0).unwrap_or(0) % stride;
        let ticks = ticks.into_iter().skip(first).step_by(stride).map(|it| (it, label(it, unit)));
        Self { low, high, logarithmic_from: Some(least), ticks: ticks.collect() }
    }

    /// Where a value lies, from 0 to 100.
    pub fn place(&self, value: f64) -> f64 {
        let scaled = |value: f64| match self.logarithmic_from {
            Some(from) => (value.abs() / from).ln_1p().copysign(value),
            None => value,
        };
        let share = (scaled(value) - scaled(self.low)) / (scaled(self.high) - scaled(self.low));
        (share * 100.0).clamp(0.0, 100.0)
    }

    /// Where a value lies on an upright axis, from the top.
    pub fn depth(&self, value: f64) -> f64 {
        100.0 - self.place(value)
    }

    /// The labels of a level axis, with their baseline at `y` and `dy`.
    pub fn labels(&self, y: &str, dy: u32) -> Markup {
        html! {
            @for (value, text) in &self.ticks {
                text x=(percent(self.place(*value))) y=(y) dy=(dy) text-anchor="middle" { (text) }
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

/// A drawing of 100 by 100, with a grid and labels.
pub fn plot(description: &str, x: &Axis, y: &Axis, drawing: &Markup) -> Markup {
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
                (x.labels("100%", 16))
                (stretched(drawing))
            }
        }
    }
}
