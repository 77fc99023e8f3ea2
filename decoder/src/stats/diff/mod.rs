//! `diff`: the totals of two traces side by side.

mod checks;

pub use checks::{Check, Checked};

use super::{
    Counter, Coverage, Gauge, HistogramTotal, Key, Metrics, shared_names, shortfalls,
    shortfalls::Dropped, unknown_name,
};
use crate::{Result, Run, Trace, Unit};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// What [`Trace::diff`] compares, and how it judges.
#[derive(Clone, Copy, Debug, Default)]
pub struct Criteria<'a> {
    /// The totals to compare; all, if there is none. A name that neither trace has is an error,
    /// or a failure if there are checks.
    pub names: &'a [String],
    /// A check that finds nothing to judge fails, and so does a check of a histogram that may lack
    /// updates.
    pub checks: &'a [Check],
    /// How many values a check needs. By default 30, or as many as put one value above a percentile.
    pub min_samples: Option<u64>,
}

/// The answer of [`Trace::diff`].
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// Whether no check failed.
    pub passed: bool,
    /// A verdict for each check and histogram.
    pub checks: Vec<Verdict>,
    /// The counters, by name.
    pub counters: Vec<Change<Counter>>,
    /// The gauges, by name.
    pub gauges: Vec<Change<Gauge>>,
    /// The histograms, by name.
    pub histograms: Vec<Change<HistogramTotal>>,
    /// The runs of the `old` trace and of the `new` one.
    pub runs: BTreeMap<&'static str, Vec<ComparedRun>>,
    /// Why totals may be short. Not escaped.
    pub warnings: Vec<String>,
}

/// One total in both traces.
#[derive(Clone, Debug, Serialize)]
pub struct Change<T> {
    /// Which total.
    #[serde(flatten)]
    pub key: Key,
    /// The total in the old trace, if that has it.
    pub old: Option<T>,
    /// The total in the new trace, if that has it.
    pub new: Option<T>,
}

/// How one check of one histogram came out.
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    /// The histogram, and the figure's values.
    #[serde(flatten)]
    pub change: Change<f64>,
    /// The figure that was checked. Absent if the verdict is about more than one figure.
    pub figure: Option<Checked>,
    /// Whether there is no `failure`.
    pub passed: bool,
    /// Why the check failed. Not escaped.
    pub failure: Option<String>,
}

/// A run whose totals are compared.
#[derive(Clone, Debug, Serialize)]
pub struct ComparedRun {
    /// [`Run::id`]
    pub run_id: String,
    /// [`Run::program`]
    pub program: String,
    /// [`Run::build_id`]
    pub build_id: Option<String>,
    /// The tags that the run was started with.
    pub tags: BTreeMap<String, String>,
    /// The run's time, from its start to its end.
    #[serde(flatten)]
    pub coverage: Coverage,
}

impl Trace {
    /// Compares the totals of this trace's whole runs with those of a `new` trace.
    pub fn diff(&self, new: &Trace, criteria: Criteria<'_>) -> Result<Comparison> {
        shared_names(new).into_values().for_each(|it| new.notes.remark(it));
        let traces = [("old", self), ("new", new)];
        let sides = [self, new].map(Metrics::of);
        let keys = sides
            .iter()
            .flat_map(|it| it.histograms.keys().chain(it.counters.keys()).chain(it.gauges.keys()));
        let (mut wanted, mut checks) = (Vec::new(), Vec::new());
        for name in criteria.names {
            let found = Key::find(keys.clone(), name)?;
            let unknown = || unknown_name("total", name, keys.clone().map(Key::to_string));
            match (found.is_empty(), criteria.checks.is_empty()) {
                (true, false) => checks.push(Verdict::unmeasured(name, unknown().to_string())),
                (true, true) => return Err(unknown()),
                (false, _) => wanted.extend(found),
            }
        }
        let is_wanted = |key: &Key| criteria.names.is_empty() || wanted.contains(key);
        let [old, new] = sides;
        let whole = |it| HistogramTotal { threads: BTreeMap::new(), ..it };
        let histograms = pair_up(old.histograms, new.histograms, is_wanted, whole);
        for check in criteria.checks {
            checks.extend(judge(&histograms, check, criteria.min_samples)?);
        }
        for (side, trace) in traces.iter().filter(|_| !criteria.checks.is_empty()) {
            checks.extend(doubts(trace, side, &checks));
        }
        let runs = |trace: &Trace| trace.runs.iter().map(|it| ComparedRun::of(trace, it)).collect();
        Ok(Comparison {
            passed: checks.iter().all(|it| it.passed),
            checks,
            counters: pair_up(old.counters, new.counters, is_wanted, |it| it),
            gauges: pair_up(old.gauges, new.gauges, is_wanted, |it| it),
            histograms,
            runs: traces.map(|(side, trace)| (side, runs(trace))).into(),
            warnings: traces.iter().flat_map(|it| shortfalls(it.1)).collect(),
        })
    }
}

impl ComparedRun {
    fn of(trace: &Trace, run: &Run) -> Self {
        let (program, build_id, tags) = (run.program(), run.build_id(), run.info.tags());
        let coverage = Coverage::of_totals(trace, run);
        Self { run_id: run.id.clone(), program, build_id, tags, coverage }
    }
}

impl Verdict {
    fn failed(key: Key, failure: String) -> Self {
        let change = Change { key, old: None, new: None };
        Self { change, figure: None, passed: false, failure: Some(failure) }
    }

    /// A failure of a name that leaves nothing to measure.
    fn unmeasured(name: &str, failure: String) -> Self {
        Self::failed(Key::new(name, Unit::Plain), failure)
    }
}

fn pair_up<M, T>(
    mut old: BTreeMap<Key, M>,
    mut new: BTreeMap<Key, M>,
    is_wanted: impl Fn(&Key) -> bool,
    part: impl Fn(M) -> T,
) -> Vec<Change<T>> {
    let keys = BTreeSet::from_iter(old.keys().chain(new.keys()).cloned());
    let change =
        |key| Change { old: old.remove(&key).map(&part), new: new.remove(&key).map(&part), key };
    keys.into_iter().filter(is_wanted).map(change).collect()
}

/// A verdict for each histogram that a check is meant for, or a failure if there is none.
fn judge(
    all: &[Change<HistogramTotal>],
    check: &Check,
    least: Option<u64>,
) -> Result<Vec<Verdict>> {
    let keys = all.iter().map(|it| &it.key);
    let named = check.name.as_ref().map(|name| Key::find(keys.clone(), name)).transpose()?;
    let is_meant = |it: &&Change<_>| {
        named.as_ref().is_none_or(|keys| keys.contains(&it.key)) && check.suits(it)
    };
    let verdict = |it: &Change<HistogramTotal>| {
        let [old, new] = [&it.old, &it.new].map(|side| check.value(side.as_ref()?));
        let (change, failure) =
            (Change { key: it.key.clone(), old, new }, check.judge(it, least).err());
        Verdict { change, figure: Some(check.figure), passed: failure.is_none(), failure }
    };
    let verdicts = Vec::from_iter(all.iter().filter(is_meant).map(verdict));
    let failure = match (&check.name, named.as_deref()) {
        _ if !verdicts.is_empty() => return Ok(verdicts),
        (Some(name), Some([])) => {
            unknown_name("histogram", name, keys.map(Key::to_string)).to_string()
        }
        _ if all.is_empty() => "there is no histogram to check".to_owned(),
        _ => check.nothing_suits().to_owned(),
    };
    Ok(vec![Verdict::unmeasured(check.name.as_deref().unwrap_or("*"), failure)])
}

/// A failure for each histogram that was judged, and of which one side's runs may have dropped updates.
fn doubts(trace: &Trace, side: &str, verdicts: &[Verdict]) -> Vec<Verdict> {
    let all = Vec::from_iter(trace.runs.iter().map(|run| Dropped::of(trace, run)));
    let judged = verdicts.iter().filter(|it| it.figure.is_some()).map(|it| &it.change.key);
    let short = judged.filter(|key| all.iter().any(|it| it.by_key.contains_key(key)));
    let any = all.iter().any(|it| it.unnamed > 0).then(|| Key::new("*", Unit::Plain));
    let failure = format!("the {side} run dropped updates, so its figures may be wrong");
    let keys = any.into_iter().chain(BTreeSet::from_iter(short.cloned()));
    keys.map(|key| Verdict::failed(key, failure.clone())).collect()
}
