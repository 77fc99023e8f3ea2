//! The totals of two traces side by side.

use super::{Check, Distribution, Dropped, Key, Metrics, Statistic, unknown_name};
use crate::{Result, source::Trace};
use ringtape_format::{
    catalog::Unit,
    totals::{Number, Sum},
};
use std::collections::{BTreeMap, BTreeSet};

/// One name's figure in the old trace and in the new one, if they have it.
pub struct Compared<'m, T> {
    pub key: &'m Key,
    pub sides: [Option<T>; 2],
}

/// How one check of one histogram came out.
pub struct Verdict {
    pub key: Key,
    /// Absent if it is about more than one figure.
    pub statistic: Option<Statistic>,
    pub figures: [Option<f64>; 2],
    pub failure: Option<String>,
}

pub struct Comparison<'m> {
    pub counters: Vec<Compared<'m, &'m Sum>>,
    /// Their last values.
    pub gauges: Vec<Compared<'m, Number>>,
    pub histograms: Vec<Compared<'m, &'m Distribution>>,
    pub verdicts: Vec<Verdict>,
}

fn pair_up<'m, M, T>(
    sides: [&'m BTreeMap<Key, M>; 2],
    is_wanted: &impl Fn(&Key) -> bool,
    figure: impl Fn(&'m M) -> T,
) -> Vec<Compared<'m, T>> {
    let keys = BTreeSet::from_iter(sides.into_iter().flat_map(BTreeMap::keys));
    let compared = |key| Compared { key, sides: sides.map(|it| it.get(key).map(&figure)) };
    keys.into_iter().filter(|key| is_wanted(key)).map(compared).collect()
}

impl Verdict {
    /// A failure that leaves nothing to measure.
    fn failed(name: &str, failure: String) -> Self {
        let key = Key { name: name.to_owned(), labels: Vec::new(), unit: Unit::Plain };
        Self { key, statistic: None, figures: [None; 2], failure: Some(failure) }
    }
}

impl<'m> Comparison<'m> {
    /// Of all totals, or those with one of `names`. A name that neither has is an error, or a
    /// failed check if it `is_checked`.
    pub fn new(sides: &'m [Metrics; 2], names: &[String], is_checked: bool) -> Result<Self> {
        let keys = |it: &'m Metrics| {
            it.histograms.keys().chain(it.counters.keys()).chain(it.gauges.keys())
        };
        let keys = sides.iter().flat_map(keys);
        let (mut wanted, mut verdicts) = (Vec::new(), Vec::new());
        for name in names {
            let found = Key::find(keys.clone(), name)?;
            let unknown = || unknown_name("total", name, keys.clone().map(Key::to_string));
            match (found.is_empty(), is_checked) {
                (true, true) => verdicts.push(Verdict::failed(name, unknown().to_string())),
                (true, false) => return Err(unknown()),
                (false, _) => wanted.extend(found),
            }
        }
        let is_wanted = |key: &Key| names.is_empty() || wanted.contains(key);
        let sides = sides.each_ref();
        Ok(Self {
            counters: pair_up(sides.map(|it| &it.counters), &is_wanted, |it| &it.total),
            gauges: pair_up(sides.map(|it| &it.gauges), &is_wanted, |it| it.last),
            histograms: pair_up(sides.map(|it| &it.histograms), &is_wanted, |it| &it.all),
            verdicts,
        })
    }

    /// A check that finds nothing to judge fails, and so does one of a histogram that may lack updates.
    pub fn judge(
        &mut self,
        traces: &[Trace; 2],
        checks: &[Check],
        min_samples: Option<u64>,
    ) -> Result<()> {
        for check in checks {
            let keys = self.histograms.iter().map(|it| it.key);
            let named =
                check.name.as_ref().map(|name| Key::find(keys.clone(), name)).transpose()?;
            let is_meant =
                |key: &Key| named.as_ref().is_none_or(|it| it.contains(key)) && check.suits(key);
            let before = self.verdicts.len();
            for it in self.histograms.iter().filter(|it| is_meant(it.key)) {
                self.verdicts.push(Verdict {
                    key: it.key.clone(),
                    statistic: Some(check.statistic),
                    figures: it.sides.map(|side| check.statistic.of(side?)),
                    failure: check.judge(it, min_samples).err(),
                });
            }
            if self.verdicts.len() == before {
                let failure = match (&check.name, named.as_deref()) {
                    (Some(name), Some([])) => {
                        unknown_name("histogram", name, keys.map(Key::to_string)).to_string()
                    }
                    _ if self.histograms.is_empty() => "there is no histogram to check".to_owned(),
                    _ => "the limit is a time, and there is no histogram of times to check"
                        .to_owned(),
                };
                self.verdicts.push(Verdict::failed(check.name.as_deref().unwrap_or("*"), failure));
            }
        }
        let judged = self.verdicts.iter().filter(|it| it.statistic.is_some());
        let judged = BTreeSet::from_iter(judged.map(|it| it.key.clone()));
        for (trace, side) in traces.iter().zip(["old", "new"]).filter(|_| !checks.is_empty()) {
            let all = Vec::from_iter(trace.runs.iter().map(|run| Dropped::of(trace, run)));
            let failure = format!("the {side} run dropped updates, so its figures may be wrong");
            if all.iter().any(|it| it.unnamed > 0) {
                self.verdicts.push(Verdict::failed("*", failure.clone()));
            }
            for key in judged.iter().filter(|key| all.iter().any(|it| it.by_key.contains_key(key)))
            {
                self.verdicts
                    .push(Verdict { key: key.clone(), ..Verdict::failed("", failure.clone()) });
            }
        }
        Ok(())
    }

    /// What failed, and why.
    pub fn failures(&self) -> impl Iterator<Item = (&Key, &str)> {
        self.verdicts.iter().filter_map(|it| Some((&it.key, it.failure.as_deref()?)))
    }
}
