//! A request's tree, cut to the lines that tell most.

use super::Request;
use crate::{
    Level,
    spans::{Leg, Line, Node},
};
use ringtape_format::order::OrderBy;
use std::cmp::Reverse;

/// How many of a span's legs are shown, beside the stages of the children that are shown.
const LEGS: usize = 10;

/// A line of a tree that is cut to a few.
pub enum Row<'a, 't> {
    /// A span or an event.
    Node(&'a Node<'t>),
    /// A stage, a queue, or the time before the call.
    Leg {
        /// The stage, the queue or the time before the call.
        leg: &'a Leg<'t>,
        /// As [`Node::indent`].
        depth: usize,
    },
    /// Records and legs directly inside the span above that are not shown.
    More {
        /// How many are not shown.
        count: u64,
        /// The duration of the longest.
        longest: Option<u64>,
        /// How far below the root they are.
        depth: usize,
    },
}

impl<'t> Request<'t> {
    /// About `room` lines: the deciding spans, then warnings and errors, the longest spans, and other events.
    /// At most so many are `events`.
    pub fn rows(&self, room: usize, mut events: usize) -> Vec<Row<'_, 't>> {
        let (nodes, mut is_shown) = (&self.tree.nodes, vec![false; self.tree.nodes.len()]);
        let chain = (0..nodes.len()).filter(|&at| nodes[at].decides);
        chain
            .clone()
            .take(room / 4)
            .chain(chain.rev().take(room / 2))
            .for_each(|at| is_shown[at] = true);
        let worth = |node: &Node<'_>| {
            let is_alarm = node.entry().site.is_some_and(|it| it.level <= Level::Warn);
            (
                is_alarm,
                node.entry().is_span(),
                node.end.saturating_sub(node.start()),
                Reverse(node.start()),
            )
        };
        // Each span that is shown may need a line for what is not shown.
        let lines = |at: usize| {
            1 + usize::from(!nodes[at].children.is_empty()) + nodes[at].legs.len().min(LEGS) / 2
        };
        let mut used: usize = (0..nodes.len()).filter(|&at| is_shown[at]).map(lines).sum();
        let mut others = Vec::from_iter(0..nodes.len());
        others.order_by_key(|&at| Reverse(worth(&nodes[at])));
        for at in others {
            let is_event = !nodes[at].entry().opens();
            if is_event && events == 0 {
                continue;
            }
            let hidden = std::iter::successors(Some(at), |&at| Some(nodes[at].parent));
            let hidden = Vec::from_iter(hidden.take_while(|&at| !is_shown[at]).take(room + 1));
            let needed: usize = hidden.iter().map(|&at| lines(at)).sum();
            if nodes.len() <= room || used + needed <= room {
                hidden.into_iter().for_each(|at| is_shown[at] = true);
                (used, events) = (used + needed, events - usize::from(is_event));
            }
        }
        self.rows_of(&is_shown)
    }

    /// The lines of the nodes that are shown, with their longest legs.
    fn rows_of(&self, is_shown: &[bool]) -> Vec<Row<'_, 't>> {
        let (nodes, mut rows, mut pending) = (&self.tree.nodes, Vec::new(), Vec::new());
        let mut shown_legs = foldhash::HashSet::default();
        for line @ Line { node: at, leg } in self.tree.outline() {
            let node = &nodes[at];
            if !is_shown[at] || leg.is_some() && !shown_legs.contains(&(at, line.leg)) {
                continue;
            }
            let level = node.indent + usize::from(leg.is_some());
            let is_over =
                |more: &mut Row<'_, '_>| matches!(*more, Row::More { depth, .. } if depth > level);
            rows.extend(std::iter::from_fn(|| pending.pop_if(is_over)));
            if let Some(leg) = leg {
                rows.push(Row::Leg { leg: &node.legs[leg], depth: level });
                continue;
            }
            rows.push(Row::Node(node));
            let (shown, hidden): (Vec<usize>, Vec<_>) =
                node.children.iter().partition(|&&it| is_shown[it]);
            let mut legs = Vec::from_iter(0..node.legs.len());
            legs.order_by_key(|&it| Reverse((node.legs[it].decides, node.legs[it].duration())));
            shown_legs.extend(legs.iter().take(LEGS).map(|&leg| (at, Some(leg))));
            shown_legs.extend(shown.iter().map(|&child| (at, nodes[child].stage)));
            legs.retain(|&leg| !shown_legs.contains(&(at, Some(leg))));
            let durations = hidden.iter().filter_map(|&child| nodes[child].entry().duration());
            let longest = durations.chain(legs.first().map(|&it| node.legs[it].duration())).max();
            let count = (hidden.len() + legs.len()) as u64 + node.omitted;
            pending.extend((count > 0).then_some(Row::More { count, longest, depth: level + 1 }));
        }
        rows.extend(pending.into_iter().rev());
        rows
    }
}
