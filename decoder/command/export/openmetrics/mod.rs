//! The totals as OpenMetrics text.
//!
//! It keeps to what Prometheus's older text format can also read, as the node exporter's text-file
//! collector knows only that: no timestamps, no quoted names, and no types but the classic ones.

mod names;

use crate::Result;
use foldhash::{HashMap, HashSet};
use names::{LabelSets, family_name, quote, unit_name};
use ringtape_decoder::{
    amount::Amount,
    source::{Run, Trace},
    stats::{Distribution, Figure, Key, Metrics, SpanEnds},
};
use ringtape_format::{
    catalog::{MetricKind, Unit},
    totals::{Band, bucket},
};
use std::{collections::BTreeMap, io::Write};

/// The two formats differ only in what they call a counter's family.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// `orders`, for the samples `orders_total`.
    OpenMetrics,
    /// `orders_total`.
    Textfile,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Type {
    Counter,
    /// A counter that has had a negative amount, which the format's counters may not.
    UpDownCounter,
    Gauge,
    Histogram,
    /// A gauge beside a histogram, of its greatest value.
    Maximum,
    /// A counter beside a histogram, of its spans that passed their deadline.
    Missed,
    /// A gauge beside a histogram, of the deadline that all its spans had.
    Deadline,
    /// A counter beside a histogram, of its spans whose `start:` was refused.
    RefusedStarts,
}

impl Type {
    /// Its word in the format, and the endings that the format reserves after a family's name.
    fn describe(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::Counter | Self::Missed | Self::RefusedStarts => {
                ("counter", &["", "_total", "_created"])
            }
            Self::UpDownCounter | Self::Gauge | Self::Maximum | Self::Deadline => ("gauge", &[""]),
            Self::Histogram => ("histogram", &["", "_bucket", "_count", "_sum", "_created"]),
        }
    }

    /// What follows the histogram's name in the name of a family beside it.
    fn beside_histogram(self) -> Option<&'static str> {
        match self {
            Self::Maximum => Some("_max"),
            Self::Missed => Some("_missed"),
            Self::Deadline => Some("_deadline"),
            Self::RefusedStarts => Some("_refused_starts"),
            Self::Counter | Self::UpDownCounter | Self::Gauge | Self::Histogram => None,
        }
    }

    /// The help line of a family. It says nothing of the program: the node exporter drops a series
    /// whose help differs from that in another file.
    fn help(self) -> &'static str {
        match self {
            Self::Counter => "A total since the start of the run.",
            Self::UpDownCounter => "A total since the start of the run, which may also fall.",
            Self::Gauge => "The last value that was set.",
            Self::Histogram => "All values since the start of the run.",
            Self::Maximum => "The greatest value since the start of the run.",
            Self::Missed => "The spans that have passed their deadline since the start of the run.",
            Self::Deadline => "The deadline of the spans.",
            Self::RefusedStarts => {
                "The spans that were timed from their call, as their start was implausible."
            }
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
    /// The other labels of each of that run's metrics.
    labels: BTreeMap<(Type, Key), String>,
}

pub fn write(trace: &Trace, dialect: Dialect, out: &mut impl Write) -> Result<()> {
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
        families.add_run(trace, run, dialect);
    }

    let mut taken = HashSet::default();
    for ((recorded, unit, kind), samples) in families.samples {
        let name = family_name(&recorded, unit, kind, &mut taken);
        let is_counter = kind.describe().0 == "counter";
        let ending = if dialect == Dialect::Textfile && is_counter { "_total" } else { "" };
        writeln!(out, "# HELP {name}{ending} {}", kind.help())?;
        writeln!(out, "# TYPE {name}{ending} {}", kind.describe().0)?;
        if let Some(unit) = unit_name(unit).filter(|_| dialect == Dialect::OpenMetrics) {
            writeln!(out, "# UNIT {name} {unit}")?;
        }
        for Sample { ending, labels, value } in samples {
            writeln!(out, "{name}{ending}{{{labels}}} {value}")?;
        }
    }
    Ok(writeln!(out, "# EOF")?)
}

impl Families {
    /// Spells the labels of a run's metrics in the order of their first use, so that a running
    /// program's series keep their labels.
    fn spell_labels(&mut self, run: &Run) {
        let mut families = BTreeMap::<_, LabelSets>::new();
        self.labels.clear();
        for metric in run.catalog.metrics.values() {
            let kind = match metric.kind {
                MetricKind::Counter => Type::Counter,
                MetricKind::Gauge => Type::Gauge,
                MetricKind::Histogram => Type::Histogram,
                _ => continue,
            };
            let sets = families.entry((&metric.name, metric.unit, kind)).or_default();
            self.labels.entry((kind, Key::of(metric))).or_insert_with(|| sets.add(&metric.labels));
        }
    }

    fn add_run(&mut self, trace: &Trace, run: &Run, dialect: Dialect) {
        self.spell_labels(run);
        let Metrics { counters, gauges, histograms, .. } = Metrics::of_runs(trace, [run]);
        let own = |name: &str| Key::new(format!("ringtape_{name}"), Unit::Plain);
        let own_counters =
            [("dropped_updates", run.status.dropped_updates), ("lost_records", run.lost())];
        // The run's facts are on a series of their own, so that a new build does not break all other
        // series off.
        let (info, mut labels) = (own("run_info"), LabelSets::default());
        let build = run.build_id().map(|id| ("build_id".to_owned(), id));
        let identity = labels.add(&Vec::from_iter(build.into_iter().chain(run.info.tags())));
        self.labels.insert((Type::Gauge, info.clone()), identity);
        let counters =
            counters.into_iter().map(|(key, it)| (key, (Amount::from(&it.total), it.has_fallen)));
        let gauges = gauges.into_iter().map(|(key, gauge)| (key, gauge.last));
        let running = (own("running"), Amount::Integer(run.is_alive().into()));
        // A map keeps a series from coming twice, should a program use one of these names.
        let counters = BTreeMap::from_iter(
            own_counters
                .map(|(name, it)| (own(name), (Amount::Integer(it.into()), false)))
                .into_iter()
                .chain(counters),
        );
        for (key, (total, has_fallen)) in counters {
            if has_fallen {
                trace.notes.remark(format!(
                    "{} is exported as a gauge, as a counter may not fall",
                    key.name
                ));
                self.add(&key, Type::UpDownCounter, "", "", number(total, key.unit));
            } else {
                self.add(&key, Type::Counter, "_total", "", number(total, key.unit));
            }
        }
        for (key, last) in
            BTreeMap::from_iter([running, (info, Amount::Integer(1))].into_iter().chain(gauges))
        {
            self.add(&key, Type::Gauge, "", "", number(last, key.unit));
        }
        for (key, histogram) in &histograms {
            let has_sum = dialect == Dialect::Textfile || histogram.all.min >= Figure::Whole(0);
            if !has_sum {
                let reason = "OpenMetrics allows neither beside negative values; textfile has both";
                trace
                    .notes
                    .remark(format!("left out the sum and the count of {}: {reason}", key.name));
            }
            self.add_histogram(key, &histogram.all, has_sum);
            self.add_ends(key, &histogram.ends);
        }
    }

    fn add_ends(&mut self, key: &Key, ends: &SpanEnds) {
        let refused = Some(ends.refused_starts).filter(|&count| count > 0);
        for (kind, count) in [(Type::Missed, ends.missed), (Type::RefusedStarts, refused)] {
            if let Some(count) = count {
                self.add(key, kind, "_total", "", count.to_string());
            }
        }
        if let Some((deadline, _)) = ends.deadline.filter(|(least, greatest)| least == greatest) {
            self.add(key, Type::Deadline, "", "", float(deadline as f64, key.unit));
        }
    }

    fn add_histogram(&mut self, key: &Key, all: &Distribution, has_sum: bool) {
        let (mut values, mut count) = (all.values.iter().peekable(), 0u64);
        for bound in bounds(all, key.unit) {
            while let Some(below) = values.next_if(|it| is_up_to(it.0, bound)) {
                count = count.saturating_add(below.1);
            }
            let bound = format!(",le=\"{}\"", float(bound, key.unit));
            self.add(key, Type::Histogram, "_bucket", &bound, count.to_string());
        }
        self.add(key, Type::Histogram, "_bucket", ",le=\"+Inf\"", all.count.to_string());
        if has_sum {
            self.add(key, Type::Histogram, "_count", "", all.count.to_string());
            self.add(key, Type::Histogram, "_sum", "", number(&all.sum, key.unit));
        }
        self.add(key, Type::Maximum, "", "", number(all.max, key.unit));
    }

    fn add(
        &mut self,
        key: &Key,
        kind: Type,
        ending: &'static str,
        last_label: &str,
        value: String,
    ) {
        let recorded_as = match kind {
            _ if kind.beside_histogram().is_some() => Type::Histogram,
            Type::UpDownCounter => Type::Counter,
            _ => kind,
        };
        let own = self.labels.get(&(recorded_as, key.clone())).map_or("", String::as_str);
        let labels = format!("{}{own}{last_label}", self.of_run);
        let unit =
            if matches!(kind, Type::Missed | Type::RefusedStarts) { Unit::Plain } else { key.unit };
        let samples = self.samples.entry((key.name.clone(), unit, kind)).or_default();
        samples.push(Sample { ending, labels, value });
    }
}

/// The bounds are the same for every histogram of a unit, so that processes can be added up. A
/// histogram with fractions has more bounds below 1, and one with negative values has bounds on both
/// sides of zero.
fn bounds(all: &Distribution, unit: Unit) -> Vec<f64> {
    let exponents = match unit {
        Unit::Nanoseconds => 1..11,
        _ if all.is_of_integers() => 0..12,
        _ => -9..12,
    };
    let bound = |exponent| [1, 2, 5].map(|digit| format!("{digit}e{exponent}").parse::<f64>());
    let positive = Vec::from_iter(exponents.flat_map(bound).flatten());
    let others = positive.iter().rev().map(|it| -it).chain([0.0]);
    others.filter(|_| all.min < Figure::Whole(0)).chain(positive.iter().copied()).collect()
}

/// Whether `value` is at most `bound`. The recorder's bucket that holds the bound counts as below it.
fn is_up_to(value: Figure, bound: f64) -> bool {
    let bucket = |value: f64| Band::of_float(value).map(|(band, it)| (band, bucket::index(it)));
    value.as_f64() <= bound || bucket(value.as_f64()) == bucket(bound)
}

fn number(amount: impl Into<Amount>, unit: Unit) -> String {
    match amount.into() {
        Amount::Integer(value) if unit != Unit::Nanoseconds => value.to_string(),
        other => float(other.as_f64(), unit),
    }
}

/// A number in the canonical form, which is Go's `%g` with `.0` after a whole number.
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
