//! One span and all that belongs to it, on any thread.

use super::{
    Around, Closed, Visitor, Walk,
    bounds::batch_start,
    deciding::{ChildEnd, EndedChild, share_out},
    find_ends,
    legs::{FreeTime, Leg},
    tree_builder::Builder,
};
use crate::{
    Outcome,
    source::{Run, Stacks, Trace},
    stream::{Entry, Filter, Merge, RawKind, Record, RecordRef, SpanId},
};
use foldhash::HashMap;
use ringtape_format::catalog::SiteKind;
use serde::Serialize;
use std::collections::BTreeMap;

/// A span, a context or an event in a [`Tree`].
#[derive(Clone, Debug, Serialize)]
pub struct Node<'t> {
    /// An event, or a span with its duration if it ended. It stands at its start.
    #[serde(flatten)]
    pub record: Record<'t>,
    /// How far below the root the node is.
    #[serde(rename = "tree_depth")]
    pub depth: usize,
    /// Whether the node is on the way to the span whose own time did most to make the root's duration.
    pub decides: bool,
    /// For a span: whether the record that began it is gone, and with that some or all of its values.
    #[serde(rename = "start_overwritten")]
    pub is_start_gone: bool,
    /// How many records directly inside the node the tree has no room for.
    pub omitted: u64,
    /// For a span: its time before the call, its stages and the queues between them, by start.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub legs: Vec<Leg<'t>>,
    /// The index, among the `legs` of the node's parent, of the stage that the node was recorded in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stage: Option<usize>,
    /// How far below the root the node is in an [outline](Tree::outline), where each stage is a level
    /// too.
    #[serde(skip)]
    pub indent: usize,
    /// When the node ended. For a span without a duration, when it was last known to be open.
    #[serde(skip)]
    pub end: u64,
    /// Whether the node is a span that had not ended within the time that the tree was read from.
    #[serde(skip)]
    pub is_open: bool,
    /// How the node's span ended, if its parent's polls were at hand then.
    #[serde(skip)]
    pub(super) child_end: Option<ChildEnd>,
    #[serde(skip)]
    pub(crate) parent: usize,
    /// The node's children, by start.
    #[serde(skip)]
    pub(crate) children: Vec<usize>,
}

impl<'t> Node<'t> {
    /// When the node began, which for a span with `start:` is before the call.
    pub fn start(&self) -> u64 {
        self.record.entry.began()
    }

    /// When the node was recorded.
    pub fn called(&self) -> u64 {
        self.record.entry.time
    }

    /// The node's record without the values.
    pub fn entry(&self) -> &Entry<'t> {
        &self.record.entry
    }

    /// How the node ended. `None` unless it is a span whose end is known.
    pub(crate) fn end_as_child(&self) -> Option<ChildEnd> {
        let by_outcome = match self.record.outcome()? {
            Outcome::Cancelled => ChildEnd::Cancelled,
            _ => ChildEnd::Finished,
        };
        Some(self.child_end.unwrap_or(by_outcome))
    }

    pub(super) fn new(record: &RecordRef<'t, '_>, parent: usize) -> Self {
        let is_start_gone = matches!(record.kind, RawKind::Open { .. } | RawKind::End { .. });
        let (depth, decides, omitted, children, legs, stage, indent) = Default::default();
        let is_open = record.is_span() && record.duration().is_none();
        let (end, record) = (record.time, record.whole_span(record.timing()));
        Self {
            record,
            depth,
            decides,
            is_start_gone,
            omitted,
            legs,
            stage,
            indent,
            end,
            is_open,
            child_end: None,
            parent,
            children,
        }
    }
}

/// A span with the spans and events inside it, on any thread.
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Tree<'t> {
    /// The root first, and after each node all that is inside it.
    pub nodes: Vec<Node<'t>>,
    /// Whether any record of the root itself is left, so that its start is known.
    #[serde(skip)]
    pub has_root: bool,
    /// How much of the root's duration is the own time of the last node that [decides](Node::decides),
    /// or of its leg that does.
    #[serde(skip)]
    pub(crate) deciding_time: u64,
}

impl<'t> Tree<'t> {
    /// The tree of the span with this [`Entry::own_id`], unless no record tells of it.
    pub fn of(trace: &'t Trace, id: SpanId) -> Option<Self> {
        let since = batch_start(&trace.runs[id.run as usize], id).unwrap_or(0);
        Self::within(trace, id, Filter::all().between(since, u64::MAX), 0, |_, _| {})
    }

    /// As [`Self::of`], from the records in `window`, each of which `see` gets with whether it belongs.
    /// A large tree leaves out events below warnings, and childless spans shorter than `brief`.
    pub(crate) fn within(
        trace: &'t Trace,
        id: SpanId,
        window: Filter,
        brief: u64,
        see: impl FnMut(&RecordRef<'t, '_>, bool),
    ) -> Option<Self> {
        let filter = window.in_run_of(id);
        let orphans = orphans(trace, &trace.runs[id.run as usize], &filter);
        let mut builder = Builder::new(id);
        (builder.brief, builder.orphans) = (brief, orphans);
        let mut reader = OneTree { builder, see, latest: None };
        Walk::quiet(trace, &filter.with_polls()).run(&mut reader);
        (!reader.builder.nodes.is_empty()).then(|| reader.builder.take_tree(0))
    }

    /// The span itself.
    pub fn root(&self) -> &Node<'t> {
        &self.nodes[0]
    }

    /// What lies directly inside one of the tree's nodes, by start.
    pub fn children<'a>(
        &'a self,
        node: &'a Node<'t>,
    ) -> impl Iterator<Item = &'a Node<'t>> + Clone {
        node.children.iter().map(|&at| &self.nodes[at])
    }

    /// On how many threads records are gone that may have belonged to the tree.
    pub fn threads_with_gaps(&self) -> usize {
        let Entry { run, thread, number, time, .. } = *self.root().entry();
        if self.has_root && run.has_whole_story(thread.serial, number) {
            return 0;
        }
        let (start, end) =
            (if self.has_root { time } else { 0 }, self.nodes.iter().map(|it| it.end));
        let end = end.fold(0, u64::max);
        run.threads.iter().filter(|it| it.dropped > 0 || run.has_gap(it, start, end)).count()
    }

    /// The stacks that were taken in the tree's spans while they were overdue. Spans that outlasted
    /// their parents were not waited for, and are left out.
    pub fn stacks(&self) -> Stacks<'t> {
        let mut is_awaited = Vec::new();
        for node in &self.nodes {
            let parent = is_awaited.get(node.parent).copied();
            is_awaited.push(parent.is_none_or(|it| it && node.end <= self.nodes[node.parent].end));
        }
        let spans = self.nodes.iter().zip(is_awaited).filter(|it| it.1 && it.0.entry().is_span());
        self.root().entry().run.stacks_in_all(spans.filter_map(|(it, _)| {
            Some((it.entry().span_id()?, (!it.entry().is_async()).then_some((it.called(), it.end))))
        }))
    }

    /// Reads on for the ends of the spans that were open at the end of the tree's window.
    pub(crate) fn find_ends(&mut self, trace: &'t Trace) {
        find_ends(trace, self.nodes.iter_mut().map(|it| &mut it.record.entry), 0);
        for node in self.nodes.iter_mut().filter(|it| it.is_open) {
            node.end =
                node.entry().duration().map_or(node.end, |it| node.start().saturating_add(it));
        }
    }

    /// Marks the way to the span, or the leg of a span, that has most of the root's duration as its own
    /// time.
    pub(super) fn decide(&mut self) {
        let nodes = &self.nodes;
        // The own time, by node and leg.
        let mut own = BTreeMap::<(usize, Option<usize>), u64>::new();
        let mut pending = vec![(0, nodes[0].start()..nodes[0].end)];
        while let Some((at, times)) = pending.pop() {
            // A child that outlasted its parent was not waited for.
            let child = |&data: &usize| {
                let node = &nodes[data];
                let (end, name) = (node.end_as_child()?, node.entry().site?.id.into());
                let times = node.called()..node.end;
                (node.end <= nodes[at].end).then_some(EndedChild { times, end, name, data })
            };
            let mut children = Vec::from_iter(nodes[at].children.iter().filter_map(child));
            let mut taken = Vec::new();
            share_out(&mut children, times.clone(), |child, stretch| {
                taken.push(stretch.clone());
                pending.push((child.data, stretch));
            });
            let mut free = FreeTime::new(times.clone(), &mut taken);
            // The time before a child's call has only the moments that no child has.
            for child in children.iter().rev().map(|it| it.data) {
                let before = nodes[child].start().max(nodes[at].called())..nodes[child].called();
                if !before.is_empty() {
                    *own.entry((child, Some(0))).or_default() += free.take(before);
                }
            }
            for (leg, time) in free.share_among(&nodes[at].legs).into_iter().enumerate() {
                *own.entry((at, Some(leg))).or_default() += time;
            }
            *own.entry((at, None)).or_default() += free.take(times);
        }
        let most = own.into_iter().filter(|it| it.1 > 0).max_by_key(|it| it.1);
        let ((mut at, leg), time) = most.unwrap_or_default();
        self.deciding_time = time;
        leg.and_then(|leg| self.nodes[at].legs.get_mut(leg))
            .into_iter()
            .for_each(|it| it.decides = true);
        while !std::mem::replace(&mut self.nodes[at].decides, true) {
            at = self.nodes[at].parent;
        }
    }
}

/// Reads the tree of one span.
struct OneTree<'t, F> {
    builder: Builder<'t>,
    see: F,
    /// The node of the latest record.
    latest: Option<usize>,
}

impl<'t, F: FnMut(&RecordRef<'t, '_>, bool)> Visitor<'t> for OneTree<'t, F> {
    type Data = Option<usize>;

    fn see(&mut self, record: &RecordRef<'t, '_>, around: &mut Around<'t, Self::Data>) -> bool {
        let (builder, id) = (&mut self.builder, record.span_id());
        // The end of a span whose beginning has come needs no node of its own.
        let is_paired = matches!(record.kind, RawKind::End { .. })
            && id.is_some_and(|id| !record.is_span() || around.get(id).is_some());
        let parent = builder.find(around.parent_id(record));
        if let (RawKind::Enter | RawKind::Leave, Some(at)) = (record.kind, parent) {
            builder.follow(at, record);
        }
        self.latest = if is_paired { None } else { builder.add(record, parent) };
        let belongs = parent.is_some() || id.is_some_and(|id| builder.has(id));
        (self.see)(record, belongs);
        // Other requests' spans would only take room.
        belongs || is_paired || !record.is_async()
    }

    fn begin(&mut self, _: &RecordRef<'t, '_>, _: &mut Around<'t, Self::Data>) -> Self::Data {
        self.latest
    }

    fn end(&mut self, closed: &mut Closed<'t, Self::Data>, _: &mut Around<'t, Self::Data>) {
        if let Some(at) = closed.span.data.filter(|_| closed.entry.is_span()) {
            self.builder.close(at, closed);
        }
    }
}

/// The ends of the async spans whose starts are gone. Only the ends tell these spans' parents, and they
/// come after all that was inside.
fn orphans<'t>(trace: &'t Trace, run: &Run, window: &Filter) -> HashMap<SpanId, Record<'t>> {
    let mut found = HashMap::default();
    if run.lost() > 0 {
        let spans = window.clone().sites(|_, site| site.kind == SiteKind::AsyncSpan);
        let mut merge = Merge::quiet(trace, &spans);
        while let Some(record) = merge.next() {
            let is_end = matches!(record.kind, RawKind::End { .. }) && record.is_span();
            let id = record.span_id().filter(|id| is_end && !id.has_start_in(run));
            found.extend(id.map(|id| (id, record.keep())));
        }
    }
    found
}
