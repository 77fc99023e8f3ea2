//! The order in which a tree is shown: each stage with what was recorded in it.

use super::{Leg, LegKind, Node, Tree};
use ringtape_format::order::OrderBy;

/// A line of a tree's [outline](Tree::outline).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    /// An index into [`Tree::nodes`].
    pub node: usize,
    /// If this is no line of the node itself: an index into the node's [legs](Node::legs).
    pub leg: Option<usize>,
}

impl<'t> Node<'t> {
    /// The index of the stage in which one of the node's children was recorded.
    pub(super) fn stage_of(&self, child: &Self) -> Option<usize> {
        let begun = &self.legs[..self.legs.partition_point(|it| it.start <= child.called())];
        let is_on_thread = |it: &Leg<'_>| {
            it.kind == LegKind::Stage && it.thread.serial == child.entry().thread.serial
        };
        let at = begun.iter().rposition(is_on_thread)?;
        (child.called() <= begun[at].end || !begun[at].is_awaited).then_some(at)
    }
}

impl Tree<'_> {
    /// All nodes and legs, each before what lies in it, and else by start.
    pub fn outline(&self) -> Vec<Line> {
        let (mut lines, mut pending) = (Vec::new(), vec![Line { node: 0, leg: None }]);
        while let Some(line) = pending.pop() {
            lines.push(line);
            let (node, first) = (&self.nodes[line.node], pending.len());
            if line.leg.is_some() {
                continue;
            }
            pending.extend((0..node.legs.len()).map(|leg| Line { leg: Some(leg), ..line }));
            pending.extend(node.children.iter().map(|&node| Line { node, leg: None }));
            pending[first..].order_by_key(|it| {
                let child = &self.nodes[it.node];
                match it.leg.or(child.stage) {
                    Some(leg) => (node.legs[leg].start, leg),
                    None => (child.called(), usize::MAX),
                }
            });
            pending[first..].reverse();
        }
        lines
    }
}
