//! Putting a [`Tree`] together from its records.

use super::{
    Closed, Ending, Node, Tree,
    legs::{Journey, Leg, NamedThread},
};
use crate::{
    Level,
    stream::{Entry, RawKind, Record, RecordRef, SpanId},
};
use foldhash::HashMap;

/// The most nodes of a tree. More records are only counted.
const MAX_NODES: usize = 200_000;
/// From so many nodes on, a tree keeps only what stands out, if it was told which spans are `brief`.
const MANY_NODES: usize = 2_000;

/// Puts together the tree of one span.
pub(super) struct Builder<'t> {
    /// The nodes, the root first. Only the nodes that are reached from it count.
    pub nodes: Vec<Node<'t>>,
    root: SpanId,
    has_root: bool,
    pub brief: u64,
    pub orphans: HashMap<SpanId, Record<'t>>,
    /// The nodes of the tree's spans, under both of their ids.
    members: HashMap<SpanId, usize>,
    /// Nodes that were left out again.
    unused: Vec<usize>,
    /// By node: its entries so far, and the thread that ended it.
    journeys: HashMap<usize, (Journey<'t>, Option<NamedThread<'t>>)>,
}

impl<'t> Builder<'t> {
    pub fn new(root: SpanId) -> Self {
        let (nodes, has_root, brief, orphans, members, unused, journeys) = Default::default();
        Self { nodes, root, has_root, brief, orphans, members, unused, journeys }
    }

    /// The node of a span that a record names. A span whose start is gone gets its node now.
    pub fn find(&mut self, id: Option<SpanId>) -> Option<usize> {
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

    pub fn has(&self, id: SpanId) -> bool {
        self.members.contains_key(&id)
    }

    fn count(&self) -> usize {
        self.nodes.len() - self.unused.len()
    }

    /// Puts the node of `record` in place of an old node, or after the last.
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

    /// Takes in an `Enter` or a `Leave` of the node `at`.
    pub fn follow(&mut self, at: usize, record: &RecordRef<'t, '_>) {
        self.journeys.entry(at).or_default().0.see(record);
    }

    /// Gives the node `at` the end of its span.
    pub fn close<T>(&mut self, at: usize, closed: &Closed<'t, T>) {
        let (is_large, node) = (self.count() > MANY_NODES, &mut self.nodes[at]);
        node.end = node.end.max(closed.end);
        node.record.entry.is_end_lost = matches!(closed.ending, Ending::Lost);
        let Some(timing) = closed.timing() else { return };
        node.record.entry.complete(Some(timing));
        node.is_open = false;
        node.child_end = self.journeys.get(&node.parent).map(|it| it.0.end_of_child(closed));
        if let Some((_, ender)) = self.journeys.get_mut(&at) {
            *ender = closed.last_entry().as_ref().map(NamedThread::of);
        }
        if is_large && timing.duration < self.brief && at != 0 && node.children.is_empty() {
            for id in [node.entry().span_id(), node.entry().own_id()].into_iter().flatten() {
                self.members.remove(&id);
            }
            let (omitted, parent) = (node.omitted, node.parent);
            let Node { children, omitted: all, .. } = &mut self.nodes[parent];
            children.iter().rposition(|&it| it == at).map(|place| children.remove(place));
            *all += 1 + omitted;
            self.journeys.remove(&at);
            self.unused.push(at);
        }
    }

    fn legs(&self, at: usize) -> Vec<Leg<'t>> {
        let (node, entry) = (&self.nodes[at], self.nodes[at].entry());
        let mut legs = Vec::from_iter(Leg::before(entry, node.called()));
        if let Some((journey, ender)) = self.journeys.get(&at) {
            let last = ender.map(|ender| (ender, &entry.finish));
            journey.legs(entry, node.called()..node.end, last, &mut legs);
        }
        legs
    }

    /// Takes out the node `root` and all below it.
    pub fn take_tree(&mut self, root: usize) -> Tree<'t> {
        let (mut nodes, mut pending) = (Vec::<Node<'t>>::new(), vec![(root, 0)]);
        while let Some((old, parent)) = pending.pop() {
            let (at, mut children) = (nodes.len(), std::mem::take(&mut self.nodes[old].children));
            children.sort_by_key(|&child| self.nodes[child].called());
            pending.extend(children.into_iter().rev().map(|child| (child, at)));
            let mut node = Node { parent, legs: self.legs(old), ..self.nodes[old].clone() };
            if let Some(parent) = nodes.get_mut(parent) {
                parent.children.push(at);
                (node.depth, node.stage) = (parent.depth + 1, parent.stage_of(&node));
                node.indent = parent.indent + 1 + usize::from(node.stage.is_some());
            }
            nodes.push(node);
        }
        let mut tree = Tree { nodes, has_root: self.has_root, deciding_time: 0 };
        tree.decide();
        tree
    }
}
