//! Which finished runs to delete.

use super::Listing;

/// The runs of one series, oldest first, that must go so that at most `keep` finished ones stay
/// and all take at most `max_size` bytes. Live runs never go.
///
/// The first crash of the latest series of crashes stays beside the `keep`, as it is the one that
/// explains the rest. So does the first that recorded its ending, as a plain `SIGTERM` also counts as
/// a crash. Only size removes those, and last.
pub fn expired(runs: &[Listing], keep: usize, max_size: u64) -> Vec<&Listing> {
    let finished: Vec<&Listing> = runs.iter().filter(|run| !run.alive).collect();
    let end = finished.iter().rposition(|run| run.crashed()).map_or(0, |last| last + 1);
    let start = finished[..end].iter().rposition(|run| !run.crashed()).map_or(0, |good| good + 1);
    let first = (start < end).then_some(start);
    let first_with_word = (start..end).find(|&at| finished[at].ending.is_some());
    let newest = finished.len().checked_sub(1).filter(|_| keep > 0);
    let worth =
        |at: usize| [newest, first_with_word, first].iter().rposition(|&one| one == Some(at));

    let mut order: Vec<usize> = (0..finished.len()).collect();
    order.sort_by_key(|&at| worth(at));
    let mut size = runs.iter().fold(0u64, |sum, run| sum.saturating_add(run.size));
    order.retain(|&at| {
        let is_surplus = worth(at).is_none() && finished.len() - at > keep;
        let goes = is_surplus || size > max_size;
        size -= if goes { finished[at].size.min(size) } else { 0 };
        goes
    });
    order.into_iter().map(|at| finished[at]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use ringtape_format::run::EndingKind;

    /// One letter a run: exited, killed, signalled or live. Returns the positions of those that stay.
    fn kept(history: &str, keep: usize, max_size: u64) -> Vec<usize> {
        let run = |(at, letter): (usize, char)| Listing {
            path: at.to_string().into(),
            info: Default::default(),
            size: 1,
            alive: letter == 'l',
            ending: [('e', (EndingKind::Exit, 0)), ('s', (EndingKind::Signal, 11))]
                .into_iter()
                .find_map(|(spelled, ending)| (spelled == letter).then_some(ending)),
        };
        let runs: Vec<Listing> = history.chars().enumerate().map(run).collect();
        let gone = expired(&runs, keep, max_size);
        (0..runs.len()).filter(|&at| gone.iter().all(|run| run.path != runs[at].path)).collect()
    }

    #[test]
    fn the_first_crash_outlives_the_count() {
        assert_eq!(kept("eeeee", 2, 99), [3, 4]);
        assert_eq!(kept("kekkkkk", 2, 99), [2, 5, 6]);
        assert_eq!(kept("kkssssl", 1, 99), [0, 2, 5, 6]);
        assert_eq!(kept("seeee", 2, 99), [0, 3, 4]);
    }

    #[test]
    fn size_takes_the_least_useful_first_and_never_a_live_run() {
        assert_eq!(kept("lkkkk", 5, 3), [0, 1, 4]);
        assert_eq!(kept("lkkkk", 5, 2), [0, 1]);
        assert_eq!(kept("lkkkl", 5, 0), [0, 4]);
    }
}
