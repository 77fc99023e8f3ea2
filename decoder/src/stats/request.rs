//! Where the time of a slow async span went: the chain of spans that decided it, and who held its threads.

use super::{SlowSpan, surroundings::CLOCK_SLACK};
use crate::{
    source::{ThreadLog, Trace},
    spans::{Node, Tree, beginning_of},
    stream::{Filter, RawKind, RecordRef, SpanId},
};
use foldhash::HashMap;
use std::cmp::Reverse;

/// A shorter poll is no reason to speak of blocking.
const LONG_POLL: u64 = 1_000_000;

/// What a span did in its own time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conduct {
    /// Most of it was one poll, or a plain span inside one.
    Blocking,
    /// Most of it was inside polls.
    Busy,
    Waiting,
}

impl Conduct {
    pub const fn as_str(self) -> &'static str {
        ["blocking", "busy", "waiting"][self as usize]
    }
}

/// A poll or a plain span of other work, on one of the request's threads, soon after which the
/// request went on.
pub struct Hold<'t> {
    pub thread: &'t ThreadLog,
    pub span: SpanId,
    /// Not escaped.
    pub title: String,
    /// Within the request's time.
    pub start: u64,
    pub end: u64,
}

pub struct Request<'t> {
    pub tree: Tree<'t>,
    /// From the root to the span whose own time did most to make the total.
    pub chain: Vec<usize>,
    /// That time.
    pub own_time: u64,
    /// Longest first.
    pub holds: Vec<Hold<'t>>,
    /// Whether records of its time may be gone.
    pub has_gaps: bool,
}

/// A line of a tree that is cut to a few.
pub enum Row<'a, 't> {
    Node {
        node: &'a Node<'t>,
        depth: usize,
        decides: bool,
    },
    /// So many records directly inside the span above are not shown.
    More {
        count: u64,
        longest: Option<u64>,
        depth: usize,
    },
}

impl<'t> Request<'t> {
    /// `None` for a plain span, a guard that has no children, and a span of which no record is left.
    pub fn of(trace: &'t Trace, span: &SlowSpan<'t>) -> Option<Self> {
        let (id, run) = (span.id.filter(|_| !span.is_plain())?, span.run);
        let slack = CLOCK_SLACK + span.duration / 64;
        let window = Filter::all()
            .between(span.start.saturating_sub(slack), span.end().saturating_add(slack));
        let mut watch = HoldWatch { times: (span.start, span.end()), ..HoldWatch::default() };
        let see = |record: &RecordRef<'t, '_>, belongs| watch.see(record, belongs);
        let tree = Tree::within(trace, id, window.with_polls(), span.duration / 1000, see)?;
        let root = &tree.nodes[0];
        (tree.has_root && (root.entry().finish.polls > 0 || !root.children.is_empty()))
            .then_some(())?;
        let mut holds = watch.found;
        holds.sort_by_key(|it| Reverse(it.end - it.start));
        for hold in &mut holds {
            beginning_of(trace, hold.span).inspect(|it| hold.title = it.record().title());
        }
        let (chain, own_time) = deciding_chain(&tree);
        let has_gaps =
            run.threads.iter().any(|it| it.dropped > 0 || run.has_gap(it, span.start, span.end()));
        let mut request = Self { tree, chain, own_time, holds, has_gaps };
        // While it blocked a thread itself, it was not waiting for another.
        if request.conduct() == Some(Conduct::Blocking) {
            let (start, end) = (request.culprit().start(), request.culprit().end);
            let shared = |it: &Hold<'_>| it.end.min(end).saturating_sub(it.start.max(start));
            let rest =
                end.saturating_sub(start).saturating_sub(own_time.min(request.longest_poll()));
            request.holds.retain(|it| shared(it).saturating_sub(rest) <= (it.end - it.start) / 2);
        }
        Some(request)
    }

    /// The span at the end of the chain.
    pub fn culprit(&self) -> &Node<'t> {
        &self.tree.nodes[self.chain[self.chain.len() - 1]]
    }

    /// The longest poll of any span on the chain.
    fn longest_poll(&self) -> u64 {
        let polls = self.chain.iter().map(|&at| self.tree.nodes[at].entry().finish.longest_poll);
        polls.max().unwrap_or(0)
    }

    /// What the culprit did, if its polls tell.
    pub fn conduct(&self) -> Option<Conduct> {
        let (node, half) = (self.culprit(), self.own_time / 2);
        if !node.entry().is_async() {
            let parent = self
                .chain
                .iter()
                .map(|&at| self.tree.nodes[at].entry())
                .rfind(|it| it.is_async())?;
            let is_in_poll = parent.finish.longest_poll >= self.own_time.max(LONG_POLL);
            return is_in_poll.then_some(Conduct::Blocking);
        }
        let finish = Some(node.entry().finish).filter(|it| it.polls > 0)?;
        // A child that is awaited runs inside its parent's polls.
        let (mut busy, mut longest) = (finish.busy, finish.longest_poll);
        for child in node.children.iter().map(|&at| self.tree.nodes[at].entry()) {
            let plain = child.duration().filter(|_| !child.is_async());
            let (its_busy, its_longest) =
                plain.map_or((child.finish.busy, child.finish.longest_poll), |it| (it, it));
            if its_longest <= finish.longest_poll {
                (busy, longest) =
                    (busy.saturating_sub(its_busy), longest.min(finish.longest_poll - its_longest));
            }
        }
        Some(match (longest >= half.max(LONG_POLL), busy >= half) {
            (true, _) => Conduct::Blocking,
            (_, true) => Conduct::Busy,
            _ => Conduct::Waiting,
        })
    }

    /// About `room` lines: the chain, then warnings and errors, the longest spans, and other events.
    pub fn rows(&self, room: usize) -> Vec<Row<'_, 't>> {
        let (nodes, mut is_shown) = (&self.tree.nodes, vec![false; self.tree.nodes.len()]);
        let (first, last) =
            (self.chain.iter().take(room / 4), self.chain.iter().rev().take(room / 2));
        first.chain(last).for_each(|&at| is_shown[at] = true);
        let worth = |at: usize| {
            let entry = nodes[at].entry();
            let is_alarm = entry.site.is_some_and(|it| it.level <= crate::Level::Warn);
            (
                is_alarm,
                entry.is_span(),
                nodes[at].end.saturating_sub(nodes[at].start()),
                Reverse(nodes[at].start()),
            )
        };
        // Each span that is shown may need a line for what is not.
        let lines = |at: usize| 1 + usize::from(!nodes[at].children.is_empty());
        let mut others = Vec::from_iter(self.tree.rows().map(|(at, _)| at));
        let mut used: usize = others.iter().filter(|&&at| is_shown[at]).map(|&at| lines(at)).sum();
        let fits = others.len() <= room;
        others.sort_by_key(|&at| Reverse(worth(at)));
        for at in others {
            let hidden = std::iter::successors(Some(at), |&at| Some(nodes[at].parent));
            let hidden = Vec::from_iter(hidden.take_while(|&at| !is_shown[at]).take(room + 1));
            let needed: usize = hidden.iter().map(|&at| lines(at)).sum();
            if fits || used + needed <= room {
                hidden.into_iter().for_each(|at| is_shown[at] = true);
                used += needed;
            }
        }
        let (mut rows, mut pending) = (Vec::new(), Vec::new());
        for (at, depth) in self.tree.rows().filter(|&(at, _)| is_shown[at]) {
            let is_over = |more: &mut Row<'_, '_>| matches!(more, Row::More { depth: inner, .. } if *inner > depth);
            rows.extend(std::iter::from_fn(|| pending.pop_if(is_over)));
            let node = &nodes[at];
            rows.push(Row::Node { node, depth, decides: self.chain.get(depth) == Some(&at) });
            let hidden = node.children.iter().filter(|&&child| !is_shown[child]);
            let longest = hidden.clone().filter_map(|&child| nodes[child].entry().duration()).max();
            let count = hidden.count() as u64 + node.omitted;
            pending.extend((count > 0).then_some(Row::More { count, longest, depth: depth + 1 }));
        }
        rows.extend(pending.into_iter().rev());
        rows
    }
}

/// Goes back from each span's end. At any moment it was waiting for the child that ended last
/// before then, if one was going; a child that outlasted it was not waited for.
fn deciding_chain(tree: &Tree<'_>) -> (Vec<usize>, u64) {
    let nodes = &tree.nodes;
    let (mut pending, mut best) = (vec![(0, nodes[0].start(), nodes[0].end)], (0, 0));
    while let Some((at, start, end)) = pending.pop() {
        let has_ended =
            |child: &Node<'_>| child.entry().duration().is_some() && child.end <= nodes[at].end;
        let mut children =
            Vec::from_iter(nodes[at].children.iter().copied().filter(|&it| has_ended(&nodes[it])));
        children.sort_by_key(|&it| Reverse(nodes[it].end));
        let (mut now, mut own) = (end, end.saturating_sub(start));
        for child in children {
            let (from, until) = (nodes[child].start().max(start), nodes[child].end.min(now));
            if from < until {
                pending.push((child, from, until));
                (now, own) = (from, own.saturating_sub(until - from));
            }
        }
        best = best.max((own, at));
    }
    let mut chain = Vec::from_iter(std::iter::successors(Some(best.1), |&at| {
        (at != 0).then(|| nodes[at].parent)
    }));
    chain.reverse();
    (chain, best.0)
}

/// Finds the [`Hold`]s that took a tenth of a request's time.
#[derive(Default)]
struct HoldWatch<'t> {
    times: (u64, u64),
    /// By thread index.
    threads: HashMap<usize, Watched<'t>>,
    found: Vec<Hold<'t>>,
}

#[derive(Default)]
struct Watched<'t> {
    /// When the polls began that are going on.
    polls: Vec<u64>,
    /// The latest long one of other work.
    latest: Option<Hold<'t>>,
    /// When the request's own latest long one ended.
    own_until: u64,
    has_request: bool,
}

impl<'t> HoldWatch<'t> {
    fn see(&mut self, record: &RecordRef<'t, '_>, belongs: bool) {
        if record.kind == RawKind::Enter && belongs {
            self.threads.entry(record.thread.index).or_default().has_request = true;
            let is_recent =
                |it: &Hold<'_>| record.time.saturating_sub(it.end) <= (it.end - it.start) / 2;
            let threads = self.threads.values_mut().filter(|it| it.has_request);
            self.found.extend(threads.filter_map(|it| it.latest.take()).filter(is_recent));
        }
        let Watched { polls, latest, own_until, .. } =
            self.threads.entry(record.thread.index).or_default();
        let (start, span, name) = match record.kind {
            RawKind::Enter => return polls.push(record.time),
            RawKind::Leave => (polls.pop().unwrap_or(0), record.parent_id(), record.parent_name()),
            RawKind::End { .. } if record.is_span() && !record.is_async() => {
                (record.began(), record.span_id(), record.site.map(|it| &*it.name))
            }
            _ => return,
        };
        let (start, end) = (start.max(self.times.0), record.time.min(self.times.1));
        let length = end.saturating_sub(start);
        let is_long = length >= ((self.times.1 - self.times.0) / 10).max(LONG_POLL / 10);
        // The innermost that is about as long tells most, and the request's own are no holds.
        let has_inner =
            latest.as_ref().is_some_and(|it| it.start >= start && it.end - it.start >= length / 2);
        if belongs && is_long {
            (*latest, *own_until) = (None, record.time);
        } else if start >= *own_until
            && let Some(span) = span.filter(|_| is_long && !has_inner && record.time < self.times.1)
        {
            *latest = Some(Hold {
                thread: record.thread,
                span,
                title: name.unwrap_or_default().to_owned(),
                start,
                end,
            });
        }
    }
}
