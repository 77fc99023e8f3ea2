//! Finding the spans that pass a filter, and all spans inside them, on any thread.

use super::{Timeline, slack};
use crate::{
    source::Trace,
    stream::{Filter, Merge, RawKind, SpanId, SpanSet, is_span},
};
use foldhash::{HashMap, HashSet};
use std::sync::Arc;

impl Filter {
    /// Narrows the filter to the spans that pass `spans`, and all that lies in them at any depth. Those
    /// are looked for at once, in all of `trace`, and the filter then serves only that trace.
    ///
    /// ```
    /// # let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
    /// use ringtape_decoder::Filter;
    ///
    /// let order = Filter::all().within(&trace, &Filter::all().matching("id=2")?);
    /// assert!(trace.select(&order)?.any(|record| record.message() == "order 2"));
    /// # Ok::<(), ringtape_decoder::ReadError>(())
    /// ```
    pub fn within(mut self, trace: &Trace, spans: &Self) -> Self {
        let mut members = SpanSet::new(spans.clone().sites(|_, site| is_span(site)));
        find(trace, &mut members, 0);
        if members.is_empty() {
            trace.notes.remark("no span that the trace holds meets that condition".to_owned());
        }
        self.within.push(Arc::new(members));
        self
    }

    /// For a live trace: takes in the spans that began from `since` on.
    pub(super) fn find_new_members(&mut self, trace: &Trace, since: u64) {
        self.within.iter_mut().for_each(|members| find(trace, Arc::make_mut(members), since));
    }
}

fn find(trace: &Trace, members: &mut SpanSet, since: u64) {
    // The members that were found earlier may gain children at any time.
    let (mut first, mut last) = if members.is_empty() { (u64::MAX, 0) } else { (since, u64::MAX) };
    for parcel in Timeline::new(trace, &members.roots.clone().between(since, u64::MAX)) {
        for root in parcel.iter().filter(|it| it.is_span()) {
            let (began, ids) = (root.began(), [root.span_id(), root.own_id()]);
            ids.into_iter().flatten().for_each(|id| members.add(id, None));
            let (duration, margin) = (root.duration(), slack(root.duration().unwrap_or(0)));
            let end =
                duration.map_or(u64::MAX, |it| began.saturating_add(it).saturating_add(margin));
            (first, last) = (first.min(began.saturating_sub(margin)), last.max(end));
        }
    }
    while !members.is_empty() && add_descendants(trace, members, first, last) {}
}

/// Reads the spans from `since` until `until`, or for as long as a member is open. Returns whether
/// another pass may find more: a span whose beginning is gone names its parent only at its end, after
/// its own children have passed.
fn add_descendants(trace: &Trace, members: &mut SpanSet, since: u64, until: u64) -> bool {
    let spans = Filter::all().sites(|_, site| is_span(site)).between(since, u64::MAX);
    let (mut merge, mut open) = (Merge::new(trace, &spans), HashSet::default());
    let mut last_begun = HashMap::<(usize, u32), SpanId>::default();
    let mut has_late_member = false;
    while let Some(record) = merge.next().filter(|it| it.time <= until || !open.is_empty()) {
        let thread = (record.run.index, record.thread.serial);
        let Some(id) = record.span_id() else {
            // Spans that are lost here may be no members.
            last_begun.remove(&thread);
            continue;
        };
        let is_begin = matches!(record.kind, RawKind::Begin { .. });
        let previous = if is_begin { last_begun.insert(thread, id) } else { None };
        let is_known = members.has_span(id);
        if !is_known && !record.parent_id().is_some_and(|parent| members.has_span(parent)) {
            continue;
        }
        members.add(id, previous);
        if let Some(own) = record.own_id().filter(|&own| own != id) {
            members.add(own, None);
        }
        if record.opens() {
            open.insert(id);
        } else {
            open.remove(&id);
            has_late_member |= !is_known;
        }
    }
    has_late_member
}
