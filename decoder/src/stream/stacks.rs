//! The stacks that were taken while a span was overdue.

use super::SpanId;
use crate::source::{Run, Stacks};
use ringtape_format::{order::OrderBy, stacks::SampledStack};
use std::{cmp::Reverse, collections::BTreeMap};

/// The stretches of time in which threads' samples have been counted: by a thread's serial number
/// and a stretch's first sample, its last. A thread's stretches do not overlap.
#[derive(Default)]
struct CountedStretches(BTreeMap<(u32, u64), u64>);

impl CountedStretches {
    /// The latest stretch that overlaps an entry's.
    fn overlap(&self, entry: &SampledStack) -> Option<(u64, u64)> {
        let mut earlier = self.0.range((entry.serial, 0)..=(entry.serial, entry.last));
        earlier.next_back().map(|(key, &last)| (key.1, last)).filter(|it| it.1 >= entry.first)
    }

    fn add(&mut self, entry: &SampledStack) {
        let (mut first, mut last) = (entry.first, entry.last);
        while let Some(other) = self.overlap(entry) {
            self.0.remove(&(entry.serial, other.0));
            (first, last) = (first.min(other.0), last.max(other.1));
        }
        self.0.insert((entry.serial, first), last);
    }
}

impl Run {
    /// The stacks that were taken in a span or its polls. `begin` is as [`Entry::span_id`](super::Entry::span_id).
    /// A plain span comes with its start and its end, and also gets those of the spans inside it
    /// that were overdue before it was.
    pub fn stacks_in(&self, begin: SpanId, plain_times: Option<(u64, u64)>) -> Stacks<'_> {
        self.stacks_in_all([(begin, plain_times)])
    }

    /// As [`Self::stacks_in`] for the spans of one tree. No sample counts twice.
    pub fn stacks_in_all(
        &self,
        spans: impl IntoIterator<Item = (SpanId, Option<(u64, u64)>)>,
    ) -> Stacks<'_> {
        let mut entries = Vec::new();
        for (SpanId { thread, number, .. }, plain_times) in spans {
            match plain_times {
                Some((_, end)) => entries.extend(self.stacks_on_top_of(thread, number, end)),
                None => entries.extend(self.stacks.of_span(thread, number)),
            }
        }
        let span_on_thread = |it: &SampledStack| (it.serial, it.span.thread(), it.span.number);
        entries.order_by_key(|it| (span_on_thread(it), it.stamp));
        entries.dedup_by_key(|it| (span_on_thread(it), it.stamp));
        // The recorder enters a sample under each overdue span that its thread is in. So where
        // spans were overdue at once, the one with the most time speaks for all.
        let mut sets =
            Vec::from_iter(entries.chunk_by(|a, b| span_on_thread(a) == span_on_thread(b)));
        sets.order_by_key(|set| Reverse(set.iter().map(|it| u128::from(it.time)).sum::<u128>()));
        let (mut taken, mut counted) = (Vec::<&SampledStack>::new(), CountedStretches::default());
        for set in sets {
            let known = taken.len();
            taken.extend(set.iter().filter(|it| counted.overlap(it).is_none()));
            taken[known..].iter().for_each(|it| counted.add(it));
        }
        self.named_stacks(taken)
    }
}
