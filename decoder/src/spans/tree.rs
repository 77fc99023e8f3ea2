//! One span and all that belongs to it, on any thread.

use super::{
    Around, Closed, Ending, Visitor, Walk,
    bounds::batch_start,
    deciding::{EndedChild, share_out},
    find_ends,
};
use crate::{
    Level, Outcome,
    source::{Run, Trace},
    stream::{Entry, Filter, Merge, RawKind, Record, RecordRef, SpanId},
};
use foldhash::HashMap;
use ringtape_format::catalog::SiteKind;
use serde::Serialize;

/// More records are only counted.
const MAX_NODES: usize = 200_000;
/// From so many nodes on, a tree keeps only what stands out, if it was told which spans are `brief`.
const MANY_NODES: usize = 2_000;

/// A span, a context or an event in a [`Tree`].
#[derive(Clone, Debug, Serialize)]
pub struct Node<'t> {
    /// An event, or a span with its duration if it ended. It stands at its start.
    #[serde(flatten)]
    pub record: Record<'t>,
    /// How far below the root it is.
    #[serde(rename = "tree_depth")]
    pub depth: usize,
    /// Whether it is on the way to the span whose own time did most to make the root's duration.
    pub decides: bool,
    /// For a span: whether the record that began it is gone, and with that some or all of its values.
    #[serde(rename = "start_overwritten")]
    pub is_start_gone: bool,
    /// How many records directly inside it the tree has no room for.
    pub omitted: u64,
    /// When it ended. For a span without a duration, when it was last known to be open.
    #[serde(skip)]
    pub end: u64,
    /// Whether it is a span that had not ended within the time that the tree was read from.
    #[serde(skip)]
    pub is_open: bool,
    #[serde(skip)]
    pub(crate) parent: usize,
    /// By start.
    #[serde(skip)]
    pub(crate) children: Vec<usize>,
}

impl<'t> Node<'t> {
    /// When it began.
    pub fn start(&self) -> u64 {
        self.record.entry.time
    }

    /// Its record without the values.
    pub fn entry(&self) -> &Entry<'t> {
        &self.record.entry
    }

    fn new(record: &RecordRef<'t, '_>, parent: usize) -> Self {
        let is_start_gone = matches!(record.kind, RawKind::Open { .. } | RawKind::End { .. });
        let (depth, decides, omitted, children) = Default::default();
        let is_open = record.is_span() && record.duration().is_none();
        let (end, record) = (record.time, record.whole_span(record.timing()));
        Self { record, depth, decides, is_start_gone, omitted, end, is_open, parent, children }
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
    /// How much of the root's duration is the own time of the last node that [decides](Node::decides).
    #[serde(skip)]
    pub(crate) deciding_time: u64,
}

impl<'t> Tree<'t> {
    /// The tree of the span with this [`Entry::own_id`], unless no record tells of it.
    pub fn of(trace: &'t Trace, id: SpanId) -> Option<Self> {
        let since = batch_start(&trace.runs[id.run as usize], id).unwrap_or(0);
        Self::within(trace, id, Filter::all().between(since, u64::MAX), 0, |_, _| {})
    }

    /// The same from the records in `window`, each of which `see` gets with whether it belongs. A
    /// large tree leaves out events below warnings, and childless spans shorter than `brief`.
    pub(crate) fn within(
        trace: &'t Trace,
        id: SpanId,
        window: Filter,
        brief: u64,
        see: impl FnMut(&RecordRef<'t, '_>, bool),
    ) -> Option<Self> {
        let filter = window.in_run_of(id);
        let orphans = orphans(trace, &trace.runs[id.run as usize], &filter);
        let builder = Builder { brief, orphans, ..Builder::new(id) };
        let mut reader = OneTree { builder, see, latest: None };
        Walk::quiet(trace, &filter).run(&mut reader);
        (!reader.builder.nodes.is_empty()).then(|| reader.builder.take_tree(0))
    }

    /// The span itself.
    pub fn root(&self) -> &Node<'t> {
        &self.nodes[0]
    }

    /// What lies directly inside one of its nodes, by start.
    pub fn children<'a>(
        &'a self,
        node: &'a Node<'t>,
    ) -> impl Iterator<Item = &'a Node<'t>> + Clone {
        node.children.iter().map(|&at| &self.nodes[at])
    }

    /// On how many threads records of its time are gone that may have belonged to it.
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

    /// Reads on for the ends of the spans that were open at the end of its window.
    pub(crate) fn find_ends(&mut self, trace: &'t Trace) {
        find_ends(trace, self.nodes.iter_mut().map(|it| &mut it.record.entry), 0);
        for node in self.nodes.iter_mut().filter(|it| it.is_open) {
            node.end =
                node.entry().duration().map_or(node.end, |it| node.start().saturating_add(it));
        }
    }

    /// Marks the way to the span that has most of the root's duration as its own time.
    fn decide(&mut self) {
        let (nodes, mut own) = (&self.nodes, vec![0u64; self.nodes.len()]);
        let mut pending = vec![(0, nodes[0].start()..nodes[0].end)];
        while let Some((at, times)) = pending.pop() {
            // A child that outlasted its parent was not waited for.
            let child = |&data: &usize| {
                let (node, outcome) = (&nodes[data], nodes[data].record.outcome()?);
                let (is_cancelled, name) =
                    (outcome == Outcome::Cancelled, node.entry().site?.id.into());
                let times = node.start()..node.end;
                (node.end <= nodes[at].end).then_some(EndedChild {
                    times,
                    is_cancelled,
                    name,
                    data,
                })
            };
            let mut children = Vec::from_iter(nodes[at].children.iter().filter_map(child));
            own[at] += times.end.saturating_sub(times.start);
            share_out(&mut children, times, |child, taken| {
                own[at] = own[at].saturating_sub(taken.end - taken.start);
                pending.push((child.data, taken));
            });
        }
        let mut at =
            (0..own.len()).max_by_key(|&at| own[at]).filter(|&at| own[at] > 0).unwrap_or(0);
        self.deciding_time = own[at];
        while !std::mem::replace(&mut self.nodes[at].decides, true) {
            at = self.nodes[at].parent;
        }
    }
}

/// Puts together the tree of one span.
pub(super) struct Builder<'t> {
    /// The root is the first. Only those that are reached from it count.
    pub nodes: Vec<Node<'t>>,
    root: SpanId,
    has_root: bool,
    brief: u64,
    orphans: HashMap<SpanId, Record<'t>>,
    /// The nodes of its spans, under both of their ids.
    members: HashMap<SpanId, usize>,
    /// Nodes that were left out again.
    unused: Vec<usize>,
}

impl<'t> Builder<'t> {
    pub fn new(root: SpanId) -> Self {
        let (nodes, has_root, brief, orphans, members, unused) = Default::default();
        Self { nodes, root, has_root, brief, orphans, members, unused }
    }

    /// The node of a span that a record names. One whose start is gone gets it now.
    fn find(&mut self, id: Option<SpanId>) -> Option<usize> {
        let (mut id, mut unknown) = (id?, Vec::new());
        let mut node = loop {
            if let Some(&node) = self.members.get(&id) {
                break Some(node);
            }
            let Some(end) = self.orphans.remove(&id) else { break None };
            let parent = end.entry.parent_id().filter(|_| id != self.root);
            unknown.push(end);
            let Some(parent) = parent else { break None };
            id = parent;
        };
        while let Some(end) = unknown.pop() {
            node = self.add(&end.record(), node);
        }
        node
    }

    /// Makes a node for a record, if it belongs to the tree and there is room.
    pub fn add(&mut self, record: &RecordRef<'t, '_>, mut parent: Option<usize>) -> Option<usize> {
        let (site, id) = (record.site?, record.span_id());
        if let Some(&known) = id.and_then(|id| self.members.get(&id)) {
            return Some(known);
        } else if record.is_span() && [id, record.own_id()].contains(&Some(self.root)) {
            let children = self.nodes.first().map(|it| it.children.clone()).unwrap_or_default();
            self.has_root = true;
            return Some(self.put(0, Node { children, ..Node::new(record, 0) }, record));
        } else if parent.is_none() && record.parent_id() == Some(self.root) {
            parent = Some(self.stand_in_for_root(record));
        }
        let (parent, is_minor) =
            (parent?, self.brief > 0 && !record.is_span() && site.level > Level::Warn);
        if self.count() >= if is_minor { MANY_NODES } else { MAX_NODES } {
            self.nodes[parent].omitted += 1;
            return None;
        }
        let at = self.unused.pop().unwrap_or(self.nodes.len());
        self.nodes[parent].children.push(at);
        Some(self.put(at, Node::new(record, parent), record))
    }

    fn count(&self) -> usize {
        self.nodes.len() - self.unused.len()
    }

    /// Puts the node of `record` in place of an old one, or after the last.
    fn put(&mut self, at: usize, node: Node<'t>, record: &RecordRef<'t, '_>) -> usize {
        self.nodes.splice(at..self.nodes.len().min(at + 1), [node]);
        let ids = [record.span_id(), record.own_id()].into_iter().flatten();
        self.members.extend(ids.filter(|_| record.is_span()).map(|id| (id, at)));
        at
    }

    /// The root as far as a child tells of it.
    fn stand_in_for_root(&mut self, child: &RecordRef<'t, '_>) -> usize {
        if self.nodes.is_empty() {
            let entry = Entry::note(RawKind::Event, child.run, child.thread, child.mono);
            let entry = &Entry { around: child.around, ..entry };
            self.nodes.push(Node::new(&RecordRef { entry, payload: &[] }, 0));
        }
        0
    }

    /// Gives the node `at` the end of its span.
    pub fn close<T>(&mut self, at: usize, closed: &Closed<'t, T>) {
        let (is_large, node) = (self.count() > MANY_NODES, &mut self.nodes[at]);
        node.end = node.end.max(closed.end);
        node.record.entry.is_end_lost = matches!(closed.ending, Ending::Lost);
        let Some(timing) = closed.timing() else { return };
        node.record.entry.complete(Some(timing));
        node.is_open = false;
        if is_large && timing.duration < self.brief && at != 0 && node.children.is_empty() {
            for id in [node.entry().span_id(), node.entry().own_id()].into_iter().flatten() {
                self.members.remove(&id);
            }
            let (omitted, parent) = (node.omitted, node.parent);
            let Node { children, omitted: all, .. } = &mut self.nodes[parent];
            children.iter().rposition(|&it| it == at).map(|place| children.remove(place));
            *all += 1 + omitted;
            self.unused.push(at);
        }
    }

    /// Takes out the node `root` and all below it.
    pub fn take_tree(&mut self, root: usize) -> Tree<'t> {
        let (mut nodes, mut pending) = (Vec::<Node<'t>>::new(), vec![(root, 0)]);
        while let Some((old, parent)) = pending.pop() {
            let (at, mut children) = (nodes.len(), std::mem::take(&mut self.nodes[old].children));
            children.sort_by_key(|&child| self.nodes[child].start());
            pending.extend(children.into_iter().rev().map(|child| (child, at)));
            let depth = nodes.get_mut(parent).map_or(0, |parent| {
                parent.children.push(at);
                parent.depth + 1
            });
            nodes.push(Node { parent, depth, ..self.nodes[old].clone() });
        }
        let mut tree = Tree { nodes, has_root: self.has_root, deciding_time: 0 };
        tree.decide();
        tree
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
        self.latest = if is_paired { None } else { builder.add(record, parent) };
        let belongs = parent.is_some() || id.is_some_and(|id| builder.members.contains_key(&id));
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

/// The ends of the async spans whose starts are gone. Only those tell their parents, and they come
/// after all that was inside.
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
