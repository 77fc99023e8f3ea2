//! The table, as Markdown.

/// A measurement, and what it is compared with.
pub struct Row {
    work: String,
    figure: String,
    value: f64,
    ratio: String,
}

pub fn heading() {
    println!("| work | measured | ratio | target | holds |\n|---|--:|---|--:|---|");
}

/// Three significant digits.
pub fn number(value: f64) -> String {
    let decimals = [10.0, 100.0].iter().filter(|&&bound| value.abs() < bound).count();
    format!("{value:.decimals$}")
}

impl Row {
    pub fn nanos(work: impl Into<String>, nanos: f64) -> Self {
        let (scale, unit) = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")]
            .into_iter()
            .find(|(scale, _)| nanos >= *scale)
            .unwrap_or((1.0, "ns"));
        Self { value: nanos, ..Self::of(work, nanos / scale, unit) }
    }

    pub fn of(work: impl Into<String>, value: f64, unit: &str) -> Self {
        Self {
            work: work.into(),
            figure: format!("{} {unit}", number(value)),
            value,
            ratio: String::new(),
        }
    }

    /// From here on the row is about its ratio to a yardstick.
    pub fn against(self, yardstick: &str, value: f64) -> Self {
        let ratio = self.value / value;
        Self { value: ratio, ratio: format!("{ratio:.2} × {yardstick}"), ..self }
    }

    /// Figure `at` of [`medians_and_quietest`](crate::job::medians_and_quietest), against
    /// `clocks` of figure 0.
    pub fn in_clocks<const N: usize>(
        work: &str,
        figures: &[[f64; N]; 2],
        at: usize,
        clocks: f64,
    ) -> Self {
        let [usual, quietest] = figures;
        let yardstick = if clocks == 1.0 { "clock" } else { "two clocks" };
        let row = Self::nanos(work, usual[at]).against(yardstick, clocks * usual[0]);
        let best = quietest[at] / (clocks * quietest[0]);
        Self { ratio: format!("{} (quietest run {best:.2})", row.ratio), ..row }
    }

    pub fn print(self) {
        println!("| {} | {} | {} | | |", self.work, self.figure, self.ratio);
    }

    pub fn at_most(self, limit: f64) {
        self.within(limit, &limit.to_string());
    }

    /// As [`at_most`](Self::at_most), with the limit spelled as `text`.
    pub fn within(self, limit: f64, text: &str) {
        let holds = if self.value <= limit { "yes" } else { "**no**" };
        println!("| {} | {} | {} | ≤ {text} | {holds} |", self.work, self.figure, self.ratio);
    }
}
