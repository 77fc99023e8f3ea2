//! The percentile plot of single calls.

use crate::peers::FRACTIONS;
use plotters::prelude::*;
use std::{error::Error, path::Path};

const COLORS: [RGBColor; 7] = [
    RGBColor(213, 94, 0),
    RGBColor(0, 0, 0),
    RGBColor(120, 120, 120),
    RGBColor(0, 114, 178),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
];

/// Each logger has its nanoseconds at the [`FRACTIONS`].
pub fn draw(path: &Path, loggers: &[(&str, [f64; FRACTIONS.len()])]) -> Result<(), Box<dyn Error>> {
    let nines = FRACTIONS.map(|fraction| -(1.0 - fraction).log10());
    let highest = loggers.iter().flat_map(|(_, nanos)| *nanos).fold(1000.0, f64::max);
    let area = SVGBackend::new(path, (760, 420)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .caption("One call of the standard event, timer included", ("sans-serif", 20))
        .margin(16)
        .x_label_area_size(40)
        .y_label_area_size(64)
        .build_cartesian_2d(0.0..5.1, (10.0..highest * 1.5).log_scale())?;
    chart
        .configure_mesh()
        .x_labels(6)
        .max_light_lines(0)
        .label_style(("sans-serif", 15))
        .x_label_formatter(&|nines| format!("p{}", (1e5 - 10f64.powf(5.0 - nines)).round() / 1e3))
        .y_label_formatter(&|nanos| format!("{}s", ringtape::si(nanos / 1e9, 1000.0, Some(0))))
        .draw()?;
    for ((name, nanos), color) in loggers.iter().zip(COLORS) {
        let style = color.stroke_width(2);
        let line = LineSeries::new(nines.into_iter().zip(nanos.iter().copied()), style);
        chart
            .draw_series(line)?
            .label(*name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    let mut legend = chart.configure_series_labels();
    legend
        .position(SeriesLabelPosition::UpperLeft)
        .label_font(("sans-serif", 15))
        .background_style(WHITE)
        .draw()?;
    Ok(area.present()?)
}
