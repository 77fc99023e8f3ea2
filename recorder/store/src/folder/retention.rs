//! What finished runs are worth, and which are beyond their quotas.

use super::Listing;
use std::collections::HashMap;

/// How many finished workers a family keeps, and how many more that crashed.
pub const MAX_WORKERS: usize = 256;

/// A process and all that were forked from it, oldest first. It counts as one run.
pub struct Family<'a>(pub Vec<&'a Listing>);

impl<'a> Family<'a> {
    /// The families of `runs`, which are oldest first, in the same order.
    pub fn all(runs: impl IntoIterator<Item = &'a Listing>) -> Vec<Self> {
        let (mut families, mut places) = (Vec::new(), HashMap::new());
        for run in runs {
            let at = *places.entry(run.info.family()).or_insert(families.len());
            if at == families.len() {
                families.push(Self(Vec::new()));
            }
            families[at].0.push(run);
        }
        families
    }

    /// Whether any of the family's processes still records.
    pub fn is_alive(&self) -> bool {
        self.0.iter().any(|run| run.alive)
    }

    /// Whether a panic or a fatal signal ended any of the family's processes.
    pub fn crashed(&self) -> bool {
        self.0.iter().any(|run| run.crashed())
    }

    /// Whether all of the family's processes ended well.
    pub fn is_clean(&self) -> bool {
        self.0.iter().all(|run| !run.alive && !run.ended_badly())
    }

    /// The bytes of the family's files.
    pub fn taken(&self) -> u64 {
        self.0.iter().fold(0, |sum, run| sum.saturating_add(run.taken))
    }

    /// Each of the family's forked processes, as a run of its own.
    pub fn workers(&self) -> Vec<Self> {
        self.0.iter().filter(|run| run.info.is_forked()).map(|&run| Self(vec![run])).collect()
    }
}

/// Why a finished run is kept. When room is short, the least worthy go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Worth {
    /// The run is not kept: its quota has newer runs.
    Surplus,
    /// The run exited, or was killed.
    Ordinary,
    /// A panic or a fatal signal ended the run.
    Crash,
    /// The run is the newest run, and it failed or was killed.
    LatestFailure,
    /// The run began the latest series of crashes, and usually explains the rest.
    FirstCrash,
    /// The run is the newest crash.
    LatestCrash,
}

/// The finished ones among one program's `runs`, the least worthy first, and among equals the
/// oldest. Ordinary runs and crashes each have a quota of `keep`.
pub fn ranked(mut runs: Vec<Family<'_>>, keep: usize) -> Vec<(Worth, Family<'_>)> {
    runs.retain(|run| !run.is_alive());
    let latest_crash = runs.iter().rposition(Family::crashed);
    let first_crash = latest_crash
        .map(|last| runs[..last].iter().rposition(|run| !run.crashed()).map_or(0, |at| at + 1));
    let (count, mut newer, mut ranked) = (runs.len(), [0, 0], Vec::new());
    for (at, run) in runs.into_iter().enumerate().rev() {
        let newer = &mut newer[usize::from(run.crashed())];
        let worth = match () {
            _ if Some(at) == latest_crash => Worth::LatestCrash,
            _ if Some(at) == first_crash => Worth::FirstCrash,
            _ if *newer >= keep => Worth::Surplus,
            _ if run.crashed() => Worth::Crash,
            _ if at + 1 == count && !run.is_clean() => Worth::LatestFailure,
            _ => Worth::Ordinary,
        };
        *newer += 1;
        ranked.push((worth, run));
    }
    ranked.reverse();
    ranked.sort_by_key(|&(worth, _)| worth);
    ranked
}

/// The files of one program, oldest first, that are beyond the quotas.
pub fn surplus(runs: &[Listing], keep: usize) -> Vec<&Listing> {
    let families = Family::all(runs);
    let live = families.iter().filter(|family| family.is_alive());
    let workers = Vec::from_iter(live.flat_map(|family| ranked(family.workers(), MAX_WORKERS)));
    let all = workers.into_iter().chain(ranked(families, keep));
    all.filter(|&(worth, _)| worth == Worth::Surplus).flat_map(|(_, family)| family.0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use ringtape_format::run::{EndingKind, RunInfo};

    /// One letter a run: exited, killed, signalled or live.
    fn history(letters: &str) -> Vec<Listing> {
        let run = |(at, letter): (usize, char)| Listing {
            path: Default::default(),
            info: RunInfo { id: [at as u8; 16], pid: at as u32, ..RunInfo::default() },
            size: 1,
            taken: 1,
            alive: letter == 'l',
            ending: [('e', (EndingKind::Exit, 0)), ('s', (EndingKind::Signal, 11))]
                .into_iter()
                .find_map(|(spelled, ending)| (spelled == letter).then_some(ending)),
            is_trimmed: false,
            drain_state: 0,
        };
        letters.chars().enumerate().map(run).collect()
    }

    fn kept(letters: &str, keep: usize) -> Vec<u32> {
        let runs = history(letters);
        let gone = Vec::from_iter(surplus(&runs, keep).iter().map(|run| run.info.pid));
        (0..runs.len() as u32).filter(|pid| !gone.contains(pid)).collect()
    }

    #[test]
    fn crashes_have_a_quota_of_their_own_and_the_first_of_a_series_outlives_it() {
        assert_eq!(kept("eeeee", 2), [3, 4]);
        assert_eq!(kept("kekkkkk", 2), [5, 6]);
        assert_eq!(kept("kskskkkkkk", 2), [1, 3, 8, 9]);
        assert_eq!(kept("skssssl", 1), [1, 2, 5, 6]);
        assert_eq!(kept("sssse", 0), [0, 3]);
    }

    #[test]
    fn the_least_useful_run_comes_first_and_a_live_one_never() {
        let runs = history("lekssssk");
        let order = ranked(Family::all(&runs), 5).into_iter().map(|(_, run)| run.0[0].info.pid);
        assert_eq!(Vec::from_iter(order), [1, 2, 4, 5, 7, 3, 6]);
    }
}
