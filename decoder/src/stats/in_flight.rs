//! The few open async spans that stand for all of a run's.

use super::coverage::end_of;
use crate::{
    amount,
    source::{Run, Trace},
    stream::Record,
};
use std::collections::BTreeMap;

const MAX_LISTED: usize = 12;
/// With more than can be listed, long-lived connections must not hide the one request that hangs.
const OF_ONE_NAME: usize = 3;
const MAX_NAMES: usize = 5;

pub struct InFlight<'t> {
    /// Oldest first, each with its age.
    pub oldest: Vec<(Record<'t>, u64)>,
    /// How many others there are, and of which names, in words. Not escaped.
    pub rest: Option<String>,
}

impl<'t> InFlight<'t> {
    pub fn of(trace: &Trace, run: &'t Run) -> Self {
        let (end, all) = (end_of(trace, run), &run.status.in_flight);
        let room = if all.spans.len() > MAX_LISTED { OF_ONE_NAME } else { MAX_LISTED };
        let (mut oldest, mut names) = (Vec::new(), BTreeMap::<&str, (usize, u64)>::new());
        for span in run.open_async() {
            let (listed, others) =
                names.entry(span.entry.site.map_or("", |it| &it.name)).or_default();
            if *listed < room && oldest.len() < MAX_LISTED {
                let age = end.saturating_sub(span.entry.began());
                oldest.push((span, age));
                *listed += 1;
            } else {
                *others += 1;
            }
        }
        let named = names
            .iter()
            .filter(|(_, it)| it.1 > 0)
            .map(|(name, it)| format!("{} {name}", amount::count(it.1)));
        let mut parts =
            Vec::from_iter(Some(amount::listed(Vec::from_iter(named).into_iter(), MAX_NAMES)));
        parts
            .extend((all.unlisted > 0).then(|| {
                format!("{} that there was no room to keep", amount::count(all.unlisted))
            }));
        parts.retain(|part| !part.is_empty());
        Self {
            oldest,
            rest: (!parts.is_empty()).then(|| format!("and more: {}", parts.join(", "))),
        }
    }
}
