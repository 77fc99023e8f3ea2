//! Where the time of a slow async span went: the chain of spans that decided it, and who held its threads.

use super::{SlowSpan, as_text, missing::LossWatch};
use crate::{
    source::{ThreadLog, Trace},
    spans::{Leg, LegKind, Node, Tree, beginning_of, find_ends, time_around},
    stream::{RawKind, RecordRef, SpanId},
};
use foldhash::HashMap;
use ringtape_format::order::OrderBy;
use serde::Serialize;
use std::cmp::Reverse;

/// A shorter poll is no reason to speak of blocking.
pub(crate) const LONG_POLL: u64 = 1_000_000;

/// What a span did in its own time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Conduct {
    /// Most of the span's own time was one poll, or a plain span inside one.
    Blocking,
    /// Most of the span's own time was inside polls.
    Busy,
    /// Most of the span's own time was between polls.
    Waiting,
}

/// A poll or a plain span on one of the request's threads, soon after which the request went on. It
/// is other work, or a part of the request that the deciding span did not await.
#[derive(Serialize)]
pub struct ThreadHold<'t> {
    /// The span of the other work.
    pub span_id: SpanId,
    /// That span's name and message. Not escaped.
    pub title: String,
    /// The thread that the other work held.
    #[serde(rename = "tid", serialize_with = "super::tid")]
    pub thread: &'t ThreadLog,
    /// When the hold began, within the request's time.
    #[serde(rename = "time_ns", serialize_with = "as_text")]
    pub start: u64,
    /// How long the hold lasted, within the request's time.
    #[serde(rename = "duration_ns")]
    pub duration: u64,
}

impl ThreadHold<'_> {
    fn end(&self) -> u64 {
        self.start + self.duration
    }

    /// Adds the span's values to its title. Returns false if the span's end shows that no poll of it was so long.
    fn confirm(&mut self, trace: &Trace) -> bool {
        let Some(mut span) = beginning_of(trace, self.span_id) else { return true };
        self.title = span.record().title();
        if span.entry.is_async() && self.thread.batches.iter().any(|it| it.is_excerpt) {
            find_ends(trace, [&mut span.entry].into_iter(), 0);
        }
        let finish = span.entry.finish;
        finish.polls == 0 || self.duration / 2 <= finish.longest_poll
    }
}

/// The span whose own time did most to make a request's duration.
#[derive(Serialize)]
pub struct Decision<'t> {
    /// The names from the request down to that span.
    pub path: Vec<&'t str>,
    /// That span's own time.
    pub own_ns: u64,
    /// What the span did then, if its polls tell.
    pub conduct: Option<Conduct>,
    /// The stage, the queue or the time before the call that has that time, if one has.
    pub leg: Option<Leg<'t>>,
}

/// A slow async span, or a plain one that other threads have entered, with all that belongs to it.
#[derive(Serialize)]
pub struct Request<'t> {
    parent_id: Option<SpanId>,
    outcome: Option<&'static str>,
    busy_ns: Option<u64>,
    polls: Option<u32>,
    /// The request's tree. A large tree has only what stands out.
    pub tree: Tree<'t>,
    /// What decided the request's duration.
    pub decided_by: Decision<'t>,
    /// Other work that held the request's threads, longest first.
    pub held_by: Vec<ThreadHold<'t>>,
    /// Whether records of the request's time may be gone.
    #[serde(skip)]
    pub has_gaps: bool,
    /// Whether the recorder kept the span's story, and the trace shows that the story lacks records.
    #[serde(skip)]
    pub is_thinned: bool,
}

impl<'t> Request<'t> {
    /// The request of a slow span. `None` for a plain span without stages, a guard that has no
    /// children, and a span of which no record is left.
    pub(super) fn of(trace: &'t Trace, span: &SlowSpan<'t>) -> Option<Self> {
        let id = span.id?;
        let window = time_around(span.start, span.duration);
        let mut watch = HoldWatch { times: (span.called(), span.end()), ..HoldWatch::default() };
        let mut losses = LossWatch::new(id);
        let mut tree = Tree::within(trace, id, window, span.duration / 1000, |it, belongs| {
            watch.see(it, belongs);
            losses.see(it, belongs);
        })?;
        let has_gaps = tree.threads_with_gaps() > 0;
        tree.find_ends(trace);
        let root = tree.root();
        let polled = Some(root.entry().finish).filter(|it| it.polls > 0);
        let is_stage = |it: &Leg<'_>| it.kind == LegKind::Stage;
        let has_stages = tree.nodes.iter().any(|it| it.legs.iter().any(is_stage));
        let is_telling = !span.is_plain() && (polled.is_some() || !root.children.is_empty());
        if !(tree.has_root && (has_stages || is_telling)) {
            return None;
        }
        let chain = Vec::from_iter(tree.nodes.iter().filter(|it| it.decides));
        let leg = chain.last().and_then(|node| node.legs.iter().find(|it| it.decides)).copied();
        let (own_ns, conduct) =
            (tree.deciding_time, conduct(&tree, &chain).filter(|_| leg.is_none()));
        let mut held_by = watch.found;
        if let (Some(Conduct::Waiting), [_, .., culprit]) = (conduct, &chain[..]) {
            // A task that was ready may have waited only for its sibling's poll to end.
            let is_sibling = |id| chain.iter().all(|it| it.entry().own_id() != Some(id));
            held_by.extend(watch.own.into_iter().find(|it| {
                is_sibling(it.span_id)
                    && it.thread.index == culprit.entry().thread.index
                    && it.duration > own_ns / 2
                    && (it.start..=it.end() + it.duration / 2).contains(&culprit.end)
                    && it.end() <= culprit.end
            }));
        }
        held_by.order_by_key(|it| Reverse(it.duration));
        // While the span blocked a thread itself, it was not waiting for another.
        if let (Some(Conduct::Blocking), [.., culprit]) = (conduct, &chain[..]) {
            let longest_poll =
                chain.iter().map(|it| it.entry().finish.longest_poll).fold(0, u64::max);
            let rest = culprit
                .end
                .saturating_sub(culprit.start())
                .saturating_sub(own_ns.min(longest_poll));
            let shared = |it: &ThreadHold<'_>| {
                it.end().min(culprit.end).saturating_sub(it.start.max(culprit.start()))
            };
            held_by.retain(|it| shared(it).saturating_sub(rest) <= it.duration / 2);
        }
        held_by.retain_mut(|hold| hold.confirm(trace));
        let path = chain.iter().filter_map(|it| Some(&*it.entry().site?.name)).collect();
        Some(Self {
            parent_id: root.entry().parent_id(),
            outcome: root.record.outcome().map(|it| it.as_str()),
            busy_ns: polled.map(|it| it.busy),
            polls: polled.map(|it| it.polls),
            decided_by: Decision { path, own_ns, conduct, leg },
            held_by,
            has_gaps,
            // A span that lacks its start had lost it before it ended, and its rows say so.
            is_thinned: span.has_marked_story()
                && !root.is_start_gone
                && losses.has_loss(polled.map_or(0, |it| it.polls)),
            tree,
        })
    }
}

/// What the last span of the deciding `chain` did, if its polls tell.
fn conduct<'t>(tree: &Tree<'t>, chain: &[&Node<'t>]) -> Option<Conduct> {
    let (node, half) = (chain.last()?, tree.deciding_time / 2);
    if !node.entry().is_async() {
        let parent = chain.iter().map(|it| it.entry()).rfind(|it| it.is_async())?;
        // A stage may take as long as it likes.
        let is_in_stage = chain.iter().any(|it| it.stage.is_some());
        let is_in_poll =
            !is_in_stage && parent.finish.longest_poll >= tree.deciding_time.max(LONG_POLL);
        return is_in_poll.then_some(Conduct::Blocking);
    }
    let finish = Some(node.entry().finish).filter(|it| it.polls > 0)?;
    // A child that is awaited runs inside its parent's polls.
    let (mut busy, mut longest) = (finish.busy, finish.longest_poll);
    for child in tree.children(node).filter(|it| !it.is_open).map(Node::entry) {
        let plain = child.duration().filter(|_| !child.is_async());
        let (its_busy, its_longest) =
            plain.map_or((child.finish.busy, child.finish.longest_poll), |it| (it, it));
        if its_longest <= finish.longest_poll {
            busy = busy.saturating_sub(its_busy);
            longest = longest.min(finish.longest_poll - its_longest);
        }
    }
    Some(match (longest >= half.max(LONG_POLL), busy >= half) {
        (true, _) => Conduct::Blocking,
        (_, true) => Conduct::Busy,
        _ => Conduct::Waiting,
    })
}

/// Finds the [`ThreadHold`]s that took a tenth of a request's time.
#[derive(Default)]
struct HoldWatch<'t> {
    times: (u64, u64),
    /// What is known of each thread, by its index.
    threads: HashMap<usize, Watched<'t>>,
    found: Vec<ThreadHold<'t>>,
    /// The request's own long polls, in the order of their ends.
    own: Vec<ThreadHold<'t>>,
}

#[derive(Default)]
struct Watched<'t> {
    /// The spans whose polls are going on, and when those began.
    polls: Vec<(Option<SpanId>, u64)>,
    /// Whether some of the thread's polls have been missed, so that a poll without a start may have
    /// begun at any time.
    has_gap: bool,
    /// The latest long poll of other work.
    latest: Option<ThreadHold<'t>>,
    /// When the request's own latest long poll ended.
    own_until: u64,
    has_request: bool,
}

impl<'t> HoldWatch<'t> {
    fn see(&mut self, record: &RecordRef<'t, '_>, belongs: bool) {
        if record.kind == RawKind::Enter && belongs {
            self.threads.entry(record.thread.index).or_default().has_request = true;
            let is_recent =
                |it: &ThreadHold<'_>| record.time.saturating_sub(it.end()) <= it.duration / 2;
            let threads = self.threads.values_mut().filter(|it| it.has_request);
            self.found.extend(threads.filter_map(|it| it.latest.take()).filter(is_recent));
        }
        let Watched { polls, has_gap, latest, own_until, .. } =
            self.threads.entry(record.thread.index).or_default();
        let (start, span, name) = match record.kind {
            RawKind::Enter => return polls.push((record.parent_id(), record.time)),
            RawKind::Lost { .. } => {
                polls.clear();
                return *has_gap = true;
            }
            RawKind::Leave => match polls.pop() {
                Some((span, start)) if span == record.parent_id() => {
                    (start, span, record.parent_name())
                }
                None if !*has_gap => (0, record.parent_id(), record.parent_name()),
                // A story may lack polls without a mark of loss, as polls have no numbers.
                _ => {
                    polls.clear();
                    return *has_gap = true;
                }
            },
            RawKind::End { .. } if record.is_span() && !record.is_async() => {
                (record.called(), record.span_id(), record.site.map(|it| &*it.name))
            }
            _ => return,
        };
        let start = start.max(self.times.0);
        let duration = record.time.min(self.times.1).saturating_sub(start);
        let is_long = duration >= ((self.times.1 - self.times.0) / 10).max(LONG_POLL / 10);
        // The innermost span that is about as long tells most, and the request's own polls are no
        // holds.
        let has_inner =
            latest.as_ref().is_some_and(|it| it.start >= start && it.duration >= duration / 2);
        let hold = |span_id| {
            let title = name.unwrap_or_default().to_owned();
            ThreadHold { span_id, title, thread: record.thread, start, duration }
        };
        if belongs && is_long {
            (*latest, *own_until) = (None, record.time);
            self.own.extend(span.filter(|_| record.kind == RawKind::Leave).map(hold));
        } else if start >= *own_until
            && let Some(id) = span.filter(|_| is_long && !has_inner && record.time < self.times.1)
        {
            *latest = Some(hold(id));
        }
    }
}
