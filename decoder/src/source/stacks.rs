//! The table of the stacks that were taken of a run's overdue spans, from all of its files.

use super::Run;
use ringtape_format::{
    catalog::SiteKind,
    order::OrderBy,
    run::fact,
    stacks::{Obstacle, SampledStack, Stacks},
};
use std::collections::BTreeMap;

/// A sample stands for a little time around it, so an entry's time may pass its last sample by this
/// much.
const SAMPLE_SLACK: u64 = 10_000_000_000;

/// Each entry once, in its latest state.
#[derive(Default)]
pub(crate) struct StackTable {
    /// By the thread and the number of the record that began the span, and by stamp.
    entries: BTreeMap<(u32, u64, u64), SampledStack>,
    pub obstacles: Vec<Obstacle>,
    /// The monotonic time up to which the samples show that the run went on.
    pub last_sign: u64,
}

impl StackTable {
    /// Takes in what a file has. Returns how many entries it left out, as their times cannot be
    /// those of a run that began at the monotonic time `start`.
    pub fn add(&mut self, stacks: Stacks, start: u64) -> usize {
        self.obstacles.extend(stacks.obstacles);
        self.obstacles.order_by_key(|it| it.bit());
        self.obstacles.dedup();
        let mut damaged = 0;
        for stack in stacks.sampled {
            let longest = stack.last.saturating_sub(start).saturating_add(SAMPLE_SLACK);
            if !(start..=stack.last).contains(&stack.first) || stack.time > longest {
                damaged += 1;
                continue;
            }
            // The lesser of two figures, so that damage to one cannot move the run's end.
            let sign = stack.last.min(stack.first.saturating_add(stack.time));
            self.last_sign = self.last_sign.max(sign);
            // A redacted snapshot says less than the file that it was made from.
            let rank = |it: &SampledStack| (it.last, it.samples, it.time, it.file.len());
            let key = (stack.span.thread(), stack.span.number, stack.stamp);
            if self.entries.get(&key).is_none_or(|known| rank(known) < rank(&stack)) {
                self.entries.insert(key, stack);
            }
        }
        damaged
    }

    pub fn all(&self) -> impl Iterator<Item = &SampledStack> {
        self.entries.values()
    }

    /// The entries of the span that a thread's record with this number began.
    pub fn of_span(&self, thread: u32, number: u64) -> impl Iterator<Item = &SampledStack> {
        self.entries.range((thread, number, 0)..=(thread, number, u64::MAX)).map(|(_, it)| it)
    }

    /// Drops the entries. A ring file tells those that it still has again at its next scan.
    pub fn forget(&mut self) {
        self.entries.clear();
    }
}

impl Run {
    /// Whether the files hold a stack of any overdue span.
    pub fn has_stacks(&self) -> bool {
        !self.stacks.entries.is_empty()
    }

    /// For how long a span had to be open to be overdue. `None` if no stacks were to be taken.
    pub fn stacks_above(&self) -> Option<u64> {
        self.info.fact(fact::STACKS_ABOVE).parse().ok()
    }

    /// Why all stacks of overdue spans are missing, or some. `None` if nothing stood in their way.
    pub fn why_no_stacks(&self) -> Option<String> {
        let obstacles = Vec::from_iter(self.stacks.obstacles.iter().map(|it| it.explanation()));
        let has_causes = !["", "off"].contains(&&*self.info.fact(fact::CAUSES));
        match self.stacks_above() {
            _ if !obstacles.is_empty() => Some(obstacles.join("; ")),
            Some(_) => None,
            None if has_causes => Some("no stacks: the run was not set to take them".into()),
            None => Some("no stacks: they need RINGTAPE_CAUSES=on".into()),
        }
    }

    /// The entries of the plain span that a thread's record with this number began, and of the
    /// spans that its thread was in on top of it until the time `end`.
    pub(crate) fn stacks_on_top_of(
        &self,
        thread: u32,
        number: u64,
        end: u64,
    ) -> impl Iterator<Item = &SampledStack> {
        let is_plain = |it: &SampledStack| {
            self.catalog.site(it.span.site()).is_some_and(|site| site.kind == SiteKind::Span)
        };
        let later = (thread, number.saturating_add(1), 0)..=(thread, u64::MAX, u64::MAX);
        let inside = (self.stacks.entries.range(later).map(|(_, it)| it))
            .take_while(move |it| !is_plain(it) || self.time(it.first) <= end)
            .filter(move |it| it.serial == thread && self.time(it.last) <= end);
        self.stacks.of_span(thread, number).chain(inside)
    }
}
