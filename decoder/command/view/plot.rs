//! Plots that take any width. Their places go from 0 on the left to 1 on the right.

use super::text::{BARS, FAINT, PLAIN};
use ratatui_core::{style::Style, text::Span};
use std::ops::RangeInclusive;

const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// A stretch of a lane.
#[derive(Clone)]
pub struct Mark {
    pub from: f64,
    pub to: f64,
    pub letter: char,
    pub style: Style,
}

/// One line of a plot.
#[derive(Clone)]
pub enum Plot {
    /// Counts at their places, as columns on a log scale, so that one outlier in millions shows. The
    /// columns are so many `lines` tall, and this is the `line` from their bottom.
    Counts { counts: Vec<(f64, f64)>, line: usize, lines: usize },
    /// Values that hold from one place to another, as columns from zero.
    Steps(Vec<(f64, f64, f64)>),
    /// Later marks cover earlier ones.
    Lane(Vec<Mark>),
    /// Labels without wide letters. A label that would touch an earlier label is left out.
    Axis(Vec<(f64, String)>),
}

/// Where a time lies between two others.
pub fn place(time: u64, (since, until): (u64, u64)) -> f64 {
    time.saturating_sub(since) as f64 / until.saturating_sub(since).max(1) as f64
}

pub fn column(place: f64, width: usize) -> usize {
    ((place * width as f64) as usize).min(width.saturating_sub(1))
}

/// The columns from one place to another: at least one.
fn columns(from: f64, to: f64, width: usize) -> RangeInclusive<usize> {
    let first = column(from, width);
    first..=((to * width as f64).round() as usize).saturating_sub(1).clamp(first, width - 1)
}

/// One `line` of columns that are so many `lines` tall. The least height that is not absent shows.
fn bars(heights: &[Option<f64>], line: usize, lines: usize) -> Vec<Span<'static>> {
    let most = heights.iter().flatten().copied().fold(f64::MIN_POSITIVE, f64::max);
    let bar = |height: f64| {
        let eighths = ((height / most * (8 * lines) as f64).round() as usize).max(1);
        EIGHTHS[eighths.saturating_sub(8 * line).min(8)]
    };
    vec![Span::styled(String::from_iter(heights.iter().map(|it| it.map_or(' ', bar))), BARS)]
}

impl Plot {
    pub fn draw(&self, width: usize) -> Vec<Span<'static>> {
        if width == 0 {
            return Vec::new();
        }
        match self {
            Self::Counts { counts, line, lines } => {
                let mut sums = vec![0.0; width];
                counts.iter().for_each(|&(place, count)| sums[column(place, width)] += count);
                let heights = sums.iter().map(|&sum: &f64| (sum > 0.0).then(|| sum.ln_1p()));
                bars(&Vec::from_iter(heights), *line, *lines)
            }
            Self::Steps(steps) => {
                let mut heights = vec![None::<f64>; width];
                let floor = steps.iter().map(|it| it.2).fold(0.0, f64::min);
                for &(from, to, value) in steps {
                    for height in &mut heights[columns(from, to, width)] {
                        *height = Some(height.unwrap_or(0.0).max(value - floor));
                    }
                }
                bars(&heights, 0, 1)
            }
            Self::Lane(marks) => {
                let mut cells = vec![(' ', PLAIN); width];
                for it in marks {
                    cells[columns(it.from, it.to, width)].fill((it.letter, it.style));
                }
                let span = |run: &[(char, Style)]| {
                    Span::styled(String::from_iter(run.iter().map(|it| it.0)), run[0].1)
                };
                cells.chunk_by(|a, b| a.1 == b.1).map(span).collect()
            }
            Self::Axis(labels) => {
                let mut cells = vec![' '; width];
                for (place, label) in labels {
                    let letters = Vec::from_iter(label.chars());
                    let Some(room) = width.checked_sub(letters.len()) else { continue };
                    let start = column(*place, width).saturating_sub(letters.len() / 2).min(room);
                    let end = start + letters.len();
                    if cells[start.saturating_sub(2)..(end + 2).min(width)]
                        .iter()
                        .all(|&it| it == ' ')
                    {
                        cells[start..end].copy_from_slice(&letters);
                    }
                }
                vec![Span::styled(String::from_iter(cells), FAINT)]
            }
        }
    }
}
