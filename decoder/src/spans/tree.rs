//! One span and all that belongs to it, on any thread.

use super::model::{Closed, Ending, OpenSpans};
use crate::{
    source::{Run, Trace},
    stream::{Entry, Filter, Merge, RawKind, Record, RecordRef, SpanId},
};
use foldhash::HashMap;
use ringtape_format::catalog::SiteKind;

/// More records are only counted.
const MAX_NODES: usize = 200_000;
/// From so many on, a tree with a `brief` keeps only what stands out.
const MANY_NODES: usize = 2_000;

/// A span, a context or an event.
pub struct Node<'t> {
    /// An event, or a `Begin` with the duration of a span that ended. It stands at its start.
    pub record: Record<'t>,
    /// For a span: whether the record that began it is gone, and with that some or all of its values.
    pub is_start_gone: bool,
    /// When it ended. For a span without a duration, when it was last known to be open.
    pub end: u64,
    pub parent: usize,
    /// By start.
    pub children: Vec<usize>,
    /// How many records directly inside it are not among those.
    pub omitted: u64,
}

pub struct Tree<'t> {
    /// The root is the first. Only those that are reached from it count.
    pub nodes: Vec<Node<'t>>,
    /// Whether any record of the root itself is left, so that its start is known.
    pub has_root: bool,
}

impl<'t> Node<'t> {
    pub fn start(&self) -> u64 {
        self.record.entry.time
    }

    pub fn entry(&self) -> &Entry<'t> {
        &self.record.entry
    }

    fn new(record: &RecordRef<'t, '_>, parent: usize) -> Self {
        let mut kept = record.keep();
        if let Some(id) = record.span_id() {
            (kept.entry.time, kept.entry.number) = (record.began(), id.number);
            kept.entry.thread = record.run.thread(id.thread).unwrap_or(record.thread);
            if kept.entry.thread.serial != record.thread.serial {
                kept.entry.thread_name = &kept.entry.thread.name;
            }
            kept.entry.complete(record.timing());
        }
        let is_start_gone = matches!(record.kind, RawKind::Open { .. } | RawKind::End { .. });
        Self {
            record: kept,
            is_start_gone,
            end: record.time,
            parent,
            children: Vec::new(),
            omitted: 0,
        }
    }
}

impl<'t> Tree<'t> {
    /// The tree of the span with this [`Entry::own_id`], unless no record tells of it.
    pub fn of(trace: &'t Trace, id: SpanId) -> Option<Self> {
        let since = batch_start(&trace.runs[id.run as usize], id).unwrap_or(0);
        Self::within(trace, id, Filter::all().between(since, u64::MAX), 0, |_, _| {})
    }

    /// The same from the records in `window`, each of which `see` gets with whether it belongs. A
    /// large tree leaves out events below warnings, and childless spans shorter than `brief`.
    pub fn within(
        trace: &'t Trace,
        id: SpanId,
        window: Filter,
        brief: u64,
        mut see: impl FnMut(&RecordRef<'t, '_>, bool),
    ) -> Option<Self> {
        let filter = window.threads_that(move |run, _| run.index == id.run as usize);
        let tree = Self { nodes: Vec::new(), has_root: false };
        let orphans = orphans(trace, &trace.runs[id.run as usize], &filter);
        let (members, unused) = Default::default();
        let mut builder = Builder { tree, root: id, brief, orphans, members, unused };
        let (mut merge, mut open) = (Merge::quiet(trace, &filter), OpenSpans::new(trace, &filter));
        while let Some(record) = merge.next() {
            // The end of a span whose beginning has come needs no node of its own.
            let is_paired = matches!(record.kind, RawKind::End { .. })
                && record.span_id().is_some_and(|id| !record.is_span() || open.get(id).is_some());
            let parent = builder.find(record.parent_id());
            let node = if is_paired { None } else { builder.add(&record, parent) };
            see(
                &record,
                parent.is_some()
                    || record.span_id().is_some_and(|id| builder.members.contains_key(&id)),
            );
            open.follow(&record, || node, |closed| builder.close(&closed));
        }
        open.finish(trace, |closed| builder.close(&closed));
        let mut tree = builder.tree;
        for at in 0..tree.nodes.len() {
            let mut children = std::mem::take(&mut tree.nodes[at].children);
            children.sort_by_key(|&child| tree.nodes[child].start());
            tree.nodes[at].children = children;
        }
        (!tree.nodes.is_empty()).then_some(tree)
    }

    /// Each node's index and depth, with parents before their children.
    pub fn rows(&self) -> impl Iterator<Item = (usize, usize)> {
        let mut pending = vec![(0, 0)];
        std::iter::from_fn(move || {
            let (at, depth) = pending.pop()?;
            pending.extend(self.nodes[at].children.iter().rev().map(|&child| (child, depth + 1)));
            Some((at, depth))
        })
    }
}

struct Builder<'t> {
    tree: Tree<'t>,
    root: SpanId,
    brief: u64,
    orphans: HashMap<SpanId, Record<'t>>,
    /// The nodes of its spans, under both of their ids.
    members: HashMap<SpanId, usize>,
    /// Nodes that were left out again.
    unused: Vec<usize>,
}

impl<'t> Builder<'t> {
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
    fn add(&mut self, record: &RecordRef<'t, '_>, mut parent: Option<usize>) -> Option<usize> {
        let (site, id) = (record.site?, record.span_id());
        if let Some(&known) = id.and_then(|id| self.members.get(&id)) {
            return Some(known);
        } else if record.is_span() && [id, record.own_id()].contains(&Some(self.root)) {
            let children =
                self.tree.nodes.first().map(|it| it.children.clone()).unwrap_or_default();
            let root = Node { children, ..Node::new(record, 0) };
            self.tree.nodes.splice(..self.tree.nodes.len().min(1), [root]);
            self.tree.has_root = true;
            self.register(record, 0);
            return Some(0);
        } else if parent.is_none() && record.parent_id() == Some(self.root) {
            parent = Some(self.stand_in_for_root(record));
        }
        let (parent, nodes) = (parent?, &mut self.tree.nodes);
        let is_minor = self.brief > 0 && !record.is_span() && site.level > crate::Level::Warn;
        if nodes.len() - self.unused.len() >= if is_minor { MANY_NODES } else { MAX_NODES } {
            nodes[parent].omitted += 1;
            return None;
        }
        let at = self.unused.pop().unwrap_or(nodes.len());
        nodes.splice(at..nodes.len().min(at + 1), [Node::new(record, parent)]);
        nodes[parent].children.push(at);
        self.register(record, at);
        Some(at)
    }

    fn register(&mut self, record: &RecordRef<'t, '_>, node: usize) {
        let ids = [record.span_id(), record.own_id()].into_iter().flatten();
        self.members.extend(ids.filter(|_| record.is_span()).map(|id| (id, node)));
    }

    /// The root as far as a child tells of it.
    fn stand_in_for_root(&mut self, child: &RecordRef<'t, '_>) -> usize {
        if self.tree.nodes.is_empty() {
            let entry = Entry::note(RawKind::Event, child.run, child.thread, child.mono);
            let entry = &Entry { around: child.around, ..entry };
            self.tree.nodes.push(Node::new(&RecordRef { entry, payload: &[] }, 0));
        }
        0
    }

    fn close(&mut self, closed: &Closed<'t, '_, Option<usize>>) {
        let Some(at) = closed.span.data.filter(|_| closed.span.entry.is_span()) else { return };
        let is_large = self.tree.nodes.len() - self.unused.len() > MANY_NODES;
        let node = &mut self.tree.nodes[at];
        if let Ending::On { .. } = closed.ending {
            node.record.entry.complete(closed.timing());
        }
        node.end = node.end.max(closed.end);
        let is_brief = closed.duration().is_some_and(|it| it < self.brief);
        if is_large && is_brief && at != 0 && node.children.is_empty() {
            for id in [node.entry().span_id(), node.entry().own_id()].into_iter().flatten() {
                self.members.remove(&id);
            }
            let (omitted, parent) = (node.omitted, node.parent);
            let parent = &mut self.tree.nodes[parent];
            parent
                .children
                .iter()
                .rposition(|&it| it == at)
                .map(|place| parent.children.remove(place));
            parent.omitted += 1 + omitted;
            self.unused.push(at);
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

/// When the batch began that holds a span's first record.
fn batch_start(run: &Run, id: SpanId) -> Option<u64> {
    let batches = &run.thread(id.thread)?.batches;
    batches.iter().find(|it| it.numbers.contains(&id.number)).map(|it| run.time(it.start))
}

/// The record that began a span, if the files or the run's list of open spans hold it.
pub fn beginning_of(trace: &Trace, id: SpanId) -> Option<Record<'_>> {
    let run = &trace.runs[id.run as usize];
    let Some(since) = batch_start(run, id) else {
        return run.open_async().find(|it| it.entry.span_id() == Some(id));
    };
    let thread = Filter::all()
        .threads_that(move |run, it| run.index == id.run as usize && it.serial == id.thread);
    let mut merge = Merge::quiet(trace, &thread.between(since, u64::MAX));
    while let Some(record) = merge.next().filter(|it| it.site.is_none() || it.number <= id.number) {
        if matches!(record.kind, RawKind::Begin { .. }) && record.number == id.number {
            return Some(record.keep());
        }
    }
    None
}
