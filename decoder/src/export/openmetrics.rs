//! The totals as OpenMetrics text.
//!
//! It keeps to what Prometheus's older text format can also read, as the node exporter's text-file
//! collector knows only that: no timestamps, no quoted names, and no types but the classic ones.

use crate::{
    Result,
    source::{Run, Trace},
    stats::{Distribution, Key, Metrics},
};
use foldhash::{HashMap, HashSet};
use ringtape_format::{
    catalog::Unit,
    text,
    totals::{Number, bucket},
};
use std::{collections::BTreeMap, io::Write};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Type {
    Counter,
    Gauge,
    Histogram,
    /// A gauge beside a histogram, of its greatest value.
    Maximum,
}

impl Type {
    /// Its word in the format, and the endings that the format reserves after a family's name.
    fn describe(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::Counter => ("counter", &["", "_total", "_created"]),
            Self::Gauge | Self::Maximum => ("gauge", &[""]),
            Self::Histogram => ("histogram", &["", "_bucket", "_count", "_sum", "_created"]),
        }
    }
}

/// One line, less its family's name.
struct Sample {
    ending: &'static str,
    labels: String,
    value: String,
}

/// Samples by what makes a family: a name as it was recorded, a unit and a type.
#[derive(Default)]
struct Families {
    samples: BTreeMap<(String, Unit, Type), Vec<Sample>>,
    /// The labels of the run being added.
    of_run: String,
}

pub fn write(trace: &Trace, out: &mut impl Write) -> Result<()> {
    let identity =
        |run: &Run| format!("program={},pid=\"{}\"", quote(&run.program()), run.info.pid);
    let mut runs = HashMap::<String, usize>::default();
    trace.runs.iter().for_each(|run| *runs.entry(identity(run)).or_default() += 1);
    let mut families = Families::default();
    for run in &trace.runs {
        families.of_run = identity(run);
        if runs[&families.of_run] > 1 {
            families.of_run += &format!(",run_id={}", quote(&run.id));
        }
        families.add_run(trace, run);
    }

    let mut taken = HashSet::default();
    for ((recorded, unit, kind), samples) in families.samples {
        let name = family_name(&recorded, unit, kind, &mut taken);
        writeln!(out, "# TYPE {name} {}", kind.describe().0)?;
        if let Some(unit) = unit_name(unit) {
            writeln!(out, "# UNIT {name} {unit}")?;
        }
        for Sample { ending, labels, value } in samples {
            writeln!(out, "{name}{ending}{{{labels}}} {value}")?;
        }
    }
    Ok(writeln!(out, "# EOF")?)
}

impl Families {
    fn add_run(&mut self, trace: &Trace, run: &Run) {
        let Metrics { counters, gauges, histograms, .. } = Metrics::of_runs(trace, [run]);
        let own = |name: &str| Key {
            name: format!("ringtape_{name}"),
            labels: Vec::new(),
            unit: Unit::Plain,
        };
        let own_counters =
            [("dropped_updates", run.status.dropped_updates), ("lost_records", run.lost())];
        let counters = counters.into_iter().map(|(key, counter)| (key, counter.total));
        let gauges = gauges.into_iter().map(|(key, gauge)| (key, gauge.last));
        let running = (own("running"), Number::Integer(run.is_alive().into()));
        // A map keeps a series from coming twice, should a program use one of these names.
        let counters = BTreeMap::from_iter(
            own_counters.map(|(name, it)| (own(name), it)).into_iter().chain(counters),
        );
        for (key, total) in counters {
            self.add(&key, Type::Counter, ("_total", ""), integer(total.into(), key.unit));
        }
        for (key, last) in BTreeMap::from_iter([running].into_iter().chain(gauges)) {
            let value = match last {
                Number::Integer(value) => integer(value.into(), key.unit),
                Number::Float(value) => float(value, key.unit),
            };
            self.add(&key, Type::Gauge, ("", ""), value);
        }
        histograms.iter().for_each(|(key, histogram)| self.add_histogram(key, &histogram.all));
    }

    /// The bounds are the same for every histogram of a unit, so that processes can be added up.
    fn add_histogram(&mut self, key: &Key, all: &Distribution) {
        let exponents = if key.unit == Unit::Nanoseconds { 1..11 } else { 0..12 };
        let bounds = exponents.flat_map(|exponent| [1, 2, 5].map(|it| it * 10u64.pow(exponent)));
        let (mut values, mut count) = (all.wholes().peekable(), 0u64);
        for bound in bounds {
            // The recorder's bucket that holds the bound counts as below it.
            while let Some(below) = values.next_if(|it| bucket::index(it.0) <= bucket::index(bound))
            {
                count = count.saturating_add(below.1);
            }
            let bound = format!(",le=\"{}\"", float(bound as f64, key.unit));
            self.add(key, Type::Histogram, ("_bucket", &bound), count.to_string());
        }
        self.add(key, Type::Histogram, ("_bucket", ",le=\"+Inf\""), all.count.to_string());
        self.add(key, Type::Histogram, ("_count", ""), all.count.to_string());
        let sum = integer(all.sum.try_into().unwrap_or(i128::MAX), key.unit);
        self.add(key, Type::Histogram, ("_sum", ""), sum);
        self.add(key, Type::Maximum, ("", ""), integer(all.max.as_u64().into(), key.unit));
    }

    fn add(
        &mut self,
        key: &Key,
        kind: Type,
        (ending, last_label): (&'static str, &str),
        value: String,
    ) {
        let mut labels = self.of_run.clone();
        let mut taken = Vec::from(["program", "pid", "run_id", "le", "quantile"].map(String::from));
        for (name, value) in &key.labels {
            let mut name = identifier(name);
            // Names that start so are reserved.
            while taken.contains(&name) || name.starts_with('_') {
                name.insert_str(0, "exported_");
            }
            labels += &format!(",{name}={}", quote(value));
            taken.push(name);
        }
        let samples = self.samples.entry((key.name.clone(), key.unit, kind)).or_default();
        samples.push(Sample { ending, labels: labels + last_label, value });
    }
}

fn unit_name(unit: Unit) -> Option<&'static str> {
    match unit {
        Unit::Nanoseconds => Some("seconds"),
        Unit::Bytes => Some("bytes"),
        _ => None,
    }
}

/// A valid name that ends with the unit, and none of whose samples' names is `taken`.
fn family_name(recorded: &str, unit: Unit, kind: Type, taken: &mut HashSet<String>) -> String {
    let unit = unit_name(unit).map(|name| format!("_{name}")).unwrap_or_default();
    let whole = identifier(recorded);
    let stem = whole.strip_suffix("_total").filter(|it| kind == Type::Counter && !it.is_empty());
    let stem = stem.unwrap_or(&whole);
    let stem = stem.strip_suffix(&unit).unwrap_or(stem);
    let stem = format!("{stem}{}", if kind == Type::Maximum { "_max" } else { "" });
    let endings = kind.describe().1;
    let mut name = format!("{stem}{unit}");
    for number in 2.. {
        if endings.iter().all(|ending| !taken.contains(&format!("{name}{ending}"))) {
            break;
        }
        name = format!("{stem}_{number}{unit}");
    }
    taken.extend(endings.iter().map(|ending| format!("{name}{ending}")));
    name
}

/// `name`, with `_` for `::` and for each character that the format does not allow.
fn identifier(name: &str) -> String {
    let name = name.replace("::", "_").replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
}

/// A label's value. Control characters that the format has no escape for are spelled out.
fn quote(value: &str) -> String {
    let line = |line: &str| text::escape(line).replace('\\', r"\\").replace('"', "\\\"");
    format!("\"{}\"", Vec::from_iter(value.split('\n').map(line)).join(r"\n"))
}

fn integer(value: i128, unit: Unit) -> String {
    if unit == Unit::Nanoseconds { float(value as f64, unit) } else { value.to_string() }
}

/// In the canonical form, which is Go's `%g` with `.0` after a whole number.
fn float(value: f64, unit: Unit) -> String {
    let value = if unit == Unit::Nanoseconds { value / 1e9 } else { value };
    let scientific = format!("{value:e}");
    match scientific
        .split_once('e')
        .and_then(|(digits, it)| Some((digits, it.parse::<i32>().ok()?)))
    {
        Some((_, -4..6)) => format!("{value:?}"),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None if value.is_nan() => "NaN".to_owned(),
        None => if value > 0.0 { "+Inf" } else { "-Inf" }.to_owned(),
    }
}
