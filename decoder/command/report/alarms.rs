//! The errors, warnings and marks of loss from before a run's last events. Of each kind the page has
//! room for the first and the last, and says how many lie between them.

use ringtape_decoder::{
    amount::{self, counted},
    stream::{RawKind, Record, RecordRef},
};
use ringtape_format::{level::Level, order::OrderBy};

/// How many of the earliest, and of the latest, are kept of each kind.
const AT_EACH_END: usize = 100;

/// The first and the last alarms of one kind, which may come in any order.
#[derive(Default)]
struct Ends<'t> {
    kept: Vec<Record<'t>>,
    /// How many alarms were left out between the two ends.
    left_out: u64,
    /// How many lost events the marks among the alarms left out stand for.
    lost: u64,
}

impl Ends<'_> {
    fn prune(&mut self) {
        self.kept.order_by_key(|it| it.entry.time);
        if self.kept.len() > 2 * AT_EACH_END {
            for record in self.kept.drain(AT_EACH_END..self.kept.len() - AT_EACH_END) {
                self.left_out += 1;
                self.lost = self.lost.saturating_add(record.entry.lost().unwrap_or(0));
            }
        }
    }
}

/// Errors, warnings and marks are kept apart, so that a flood of one kind hides no other.
#[derive(Default)]
pub struct Alarms<'t> {
    kinds: [Ends<'t>; 3],
    /// How many errors and warnings the trace holds, listed or not.
    pub severe_count: u64,
}

impl<'t> Alarms<'t> {
    /// Takes in any record. An alarm is kept only if it `is_wanted`.
    #[inline]
    pub fn see(&mut self, record: &RecordRef<'t, '_>, is_wanted: impl FnOnce() -> bool) {
        let kind = match (record.kind, record.site) {
            (RawKind::Event, Some(site)) if site.level <= Level::Error => 0,
            (RawKind::Signal, _) => 0,
            (RawKind::Event, Some(site)) if site.level == Level::Warn => 1,
            (_, None) => 2,
            _ => return,
        };
        self.severe_count += u64::from(record.site.is_some());
        if is_wanted() {
            let ends = &mut self.kinds[kind];
            ends.kept.push(record.keep());
            if ends.kept.len() >= 4 * AT_EACH_END {
                ends.prune();
            }
        }
    }

    /// Must follow the last record.
    pub fn finish(&mut self) {
        self.kinds.iter_mut().for_each(Ends::prune);
    }

    pub fn kept(&self) -> impl Iterator<Item = &Record<'t>> {
        self.kinds.iter().flat_map(|ends| &ends.kept)
    }

    /// For each kind of which some are left out: the times of the two kept alarms around the gap, and
    /// words for the gap.
    pub fn gaps(&self) -> impl Iterator<Item = ((u64, u64), String)> {
        let gap = |(ends, noun): (&Ends<'_>, &str)| {
            let [before, after] = [AT_EACH_END - 1, AT_EACH_END].map(|at| ends.kept[at].entry.time);
            let lost = format!(", for {} lost events,", amount::count(ends.lost));
            let words = counted(ends.left_out, noun) + if ends.lost > 0 { &lost } else { "" };
            ((before, after), words)
        };
        let kinds = self.kinds.iter().zip(["error", "warning", "mark"]);
        kinds.filter(|(ends, _)| ends.left_out > 0).map(gap)
    }
}
