//! Choosing what a story keeps of a chunk: all of its records there, or else the telling ones.
//!
//! A story that exceeds its quota keeps its first and its last records, its longest children and polls,
//! its stages, and events of sites that are rare in it. Chunks are copied one at a time, oldest first,
//! so the rules need nothing from earlier chunks but the bytes that they took. The more telling a
//! record is, the more of the quota may be spent before it is refused.

use super::{
    excerpt::{EXCERPT_HEAD, Writer},
    shelf::Wanted,
    tree::Tree,
    walk::{Records, Restatement, Step},
};
use crate::{
    link::Link,
    record::{End, Role, control},
    word::Word,
};
use std::ops::RangeInclusive;

/// How many of its thread's records before a span's beginning belong to its story.
pub const BEFORE: u64 = 4;
/// How many of its last records a thinned story keeps.
const LAST: u64 = 6;
/// The bytes that a story's last records may take beyond the quota.
pub const OVERDRAFT: usize = 1024;
/// How many children of one chunk a thinned story keeps, at most.
const CHILDREN: usize = 8;
/// How many long polls of one chunk a thinned story keeps, at most.
const POLLS: usize = 4;
/// A child of so few records keeps what it has inside.
const SMALL_CHILD: u64 = 6;
/// A site is rare if a story has no more events of it in one chunk.
const RARE: u8 = 2;

/// Which of a thread's records are asked for.
pub enum Part<'a, W> {
    /// The records of a plain span, on its own thread.
    Own,
    /// The records in an async span's tree.
    Tree(Tree<'a, W>),
    /// All records from the span's time, with the last before and the first after.
    Meanwhile,
}

impl<W> Clone for Part<'_, W> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<W> Copy for Part<'_, W> {}

/// What a story asks of one chunk.
pub struct Request<'a, W> {
    /// The span.
    pub wanted: Wanted,
    /// Which of the thread's records are wanted.
    pub part: Part<'a, W>,
    /// The bytes that this part may take, from all chunks of the ring.
    pub quota: usize,
    /// The counter at the start of the ring's next chunk.
    pub chunk_end: u64,
    /// Gives the nanoseconds in so many ticks.
    pub to_nanos: fn(u64) -> u64,
}

/// What came of a [`Request`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Copied {
    /// Whether none of the records that were asked for was left out.
    pub is_whole: bool,
    /// Whether the first record after the span is in a later chunk.
    pub goes_on: bool,
}

/// Tells the records of a story from the others, in a chunk that is walked from the first of them.
struct Bounds<'a, W> {
    /// The record numbers outside which the story has no record. For a tree, the numbers before the
    /// root's beginning.
    numbers: RangeInclusive<u64>,
    /// The counter values outside which none of the story's polls begins or ends.
    polls: RangeInclusive<u64>,
    /// For a tree: the tree, and the counter value after which it has no record.
    tree: Option<(Tree<'a, W>, u64)>,
}

impl<W: Word> Bounds<'_, W> {
    /// Whether the story has this record. `None` if the story has no later record either.
    #[inline]
    fn has(&mut self, records: &Records<'_, W>, step: &Step) -> Option<bool> {
        match &mut self.tree {
            None => (step.number <= *self.numbers.end()).then(|| {
                step.role != Role::Open
                    && (!step.switches_span() || self.polls.contains(&step.ticks))
            }),
            Some((tree, until)) => (step.ticks <= *until).then(|| {
                let is_before = step.role.is_numbered() && self.numbers.contains(&step.number);
                tree.follow(records, step) || is_before
            }),
        }
    }
}

/// A span inside the story.
#[derive(Clone, Copy, Default)]
struct ChildSpan {
    duration: u64,
    /// The numbers of the records that begin and end the child; `u64::MAX` for a record in another
    /// chunk.
    begin: u64,
    end: u64,
}

/// What a first pass over a story's records in a chunk has found.
struct ChunkSurvey {
    /// About how many bytes a copy of all records would take.
    bytes: usize,
    /// How many of the records are numbered.
    count: u64,
    /// Whether the story ends in this chunk.
    is_last: bool,
    /// The longest children, in no order.
    children: [ChildSpan; CHILDREN],
    /// The durations of the longest polls, and the offsets of the records that begin them.
    polls: [(u64, usize); POLLS],
    /// How many events each site has, by its id's low byte.
    events: [u8; 256],
}

impl ChunkSurvey {
    fn of<W: Word>(
        request: &Request<'_, W>,
        mut bounds: Bounds<'_, W>,
        mut records: Records<'_, W>,
    ) -> Self {
        let (children, polls, events) = ([ChildSpan::default(); _], [(0, 0); _], [0; _]);
        let mut survey = Self { bytes: 0, count: 0, is_last: false, children, polls, events };
        let (mut is_in_excerpt, mut floor) = (false, 0);
        // The number and the counter of the beginning of each scope that is open, outermost first.
        let (mut open, mut depth) = ([(0, 0); CHILDREN], 0usize);
        // The offset and the counter of the beginning of each poll that is going on, outermost first.
        let (mut open_polls, mut poll_depth) = ([(0, 0); POLLS], 0usize);
        let is_meanwhile = matches!(request.part, Part::Meanwhile);
        // A child that lies in two chunks may be kept without one of its ends, so it must be long
        // enough to be worth a partial copy.
        let least_in_part = request.wanted.duration / 256;
        while let Some(step) = records.step() {
            let Some(is_in_story) = bounds.has(&records, &step) else {
                survey.is_last = true;
                break;
            };
            if !is_in_story {
                is_in_excerpt &= !(step.role.is_numbered() || is_meanwhile && step.switches_span());
                continue;
            }
            survey.bytes += step.len + if is_in_excerpt { 0 } else { 2 * EXCERPT_HEAD };
            survey.count += u64::from(step.role.is_numbered());
            is_in_excerpt = true;
            if step.role == Role::Event {
                let count = &mut survey.events[usize::from(step.site as u8)];
                *count = count.saturating_add(1);
            } else if step.is_control(control::ENTER) {
                let poll = open_polls.get_mut(poll_depth);
                poll.into_iter().for_each(|it| *it = (step.offset, step.ticks));
                poll_depth += 1;
            } else if step.is_control(control::LEAVE) && poll_depth > 0 {
                poll_depth -= 1;
                if let Some(&poll) = open_polls.get(poll_depth) {
                    survey.add_poll(request, poll, step.ticks);
                }
            } else if step.role == Role::Begin {
                open.get_mut(depth).into_iter().for_each(|it| *it = (step.number, step.ticks));
                depth += 1;
            } else if matches!(step.role, Role::End | Role::AsyncEnd) {
                depth = depth.saturating_sub((step.role == Role::End).into());
                let End { thread, begin, duration } = records.parse(&step);
                let is_here = thread == records.head.thread.serial && begin >= records.head.first;
                let is_root = Link::new(thread, begin, 0).is_same_span(request.wanted.span);
                if duration > floor && (is_here || duration > least_in_part) && !is_root {
                    let begin = if is_here { begin } else { u64::MAX };
                    floor = survey.add_child(ChildSpan { duration, begin, end: step.number });
                }
            }
        }
        for &(begin, ticks) in open.iter().take(if survey.is_last { 0 } else { depth }) {
            let duration = (request.to_nanos)(request.chunk_end.saturating_sub(ticks));
            if duration > floor.max(least_in_part) {
                floor = survey.add_child(ChildSpan { duration, begin, end: u64::MAX });
            }
        }
        for &poll in open_polls.iter().take(poll_depth) {
            survey.add_poll(request, poll, request.chunk_end.min(request.wanted.until));
        }
        survey
    }

    /// Notes a poll by the offset and the counter of its beginning, if it is among the longest.
    fn add_poll<W>(&mut self, request: &Request<'_, W>, poll: (usize, u64), end: u64) {
        let (offset, ticks) = (poll.0, end.saturating_sub(poll.1));
        let Wanted { from, until, .. } = request.wanted;
        if ticks > until.saturating_sub(from) / 64
            && let Some(shortest) = self.polls.iter_mut().min()
        {
            *shortest = ((request.to_nanos)(ticks), offset).max(*shortest);
        }
    }

    /// Puts `child` in place of the shortest, and returns the duration of the shortest then.
    fn add_child(&mut self, child: ChildSpan) -> u64 {
        let shortest = self.children.iter_mut().min_by_key(|it| it.duration);
        shortest.into_iter().for_each(|shortest| *shortest = child);
        self.children.iter().map(|it| it.duration).min().unwrap_or(0)
    }
}

/// Copies a story's records from the chunk that `records` is at the start of.
pub fn copy<W: Word>(
    request: &Request<'_, W>,
    mut records: Records<'_, W>,
    out: &mut Writer<'_, '_, W>,
) -> Copied {
    let ((numbers, polls), mut context) = (request.bounds(records), Restatement::new(records.head));
    let from = if matches!(request.part, Part::Tree(_)) { request.wanted.from } else { u64::MAX };
    let mut ahead = records;
    while let Some(step) = ahead.step()
        && (step.role == Role::Open || step.number < *numbers.start() && step.ticks < from)
    {
        context.follow(&ahead, &step, false);
        records = ahead;
    }
    let tree = match request.part {
        Part::Tree(mut tree) => {
            tree.move_to(context.entered.span);
            Some((tree, request.wanted.until))
        }
        _ => None,
    };
    let bounds = || Bounds { numbers: numbers.clone(), polls: polls.clone(), tree };
    let survey = ChunkSurvey::of(request, bounds(), records);
    // What follows in later chunks needs room for its end at least.
    let room = if survey.is_last { request.quota } else { request.quota / 4 * 3 };
    let fits = out.spent + survey.bytes <= room;
    let thinning = Thinning { request, survey: &survey, numbers: &numbers };
    let (mut bounds, mut left, mut cpu_time, mut is_whole) = (bounds(), survey.count, None, true);
    let (mut is_at_front, is_meanwhile) = (true, matches!(request.part, Part::Meanwhile));
    // A bit for each poll that is going on, the innermost lowest: whether its beginning was left out.
    let mut skipped_polls = 0u64;
    while let Some(step) = records.step()
        && let Some(is_in_story) = bounds.has(&records, &step)
    {
        let is_numbered = step.role.is_numbered();
        left = left.saturating_sub(u64::from(is_in_story && is_numbered));
        is_at_front &= !is_in_story || out.spent + step.len <= request.quota / 4;
        let is_kept = if step.is_control(control::CPU_TIME) {
            cpu_time = Some(step.offset).filter(|_| step.len == 16);
            false
        } else if step.is_control(control::ANCHOR) || step.is_control(control::THREAD_NAME) {
            // A new excerpt has the anchor and the name in its head.
            out.is_in_excerpt()
        } else {
            let ends_poll =
                step.is_control(control::LEAVE) || step.is_control(control::POLL_CAUSES);
            let limit = || match ends_poll {
                true if skipped_polls & 1 == 1 => 0,
                true if step.site == control::LEAVE => request.quota + OVERDRAFT / 2,
                true => request.quota,
                false => thinning.limit(&records, &context, &step, left),
            };
            let is_kept = is_in_story && (fits || is_at_front || out.spent + step.len <= limit());
            is_whole &= is_kept || !is_in_story;
            is_kept
        };
        if step.is_control(control::ENTER) {
            skipped_polls = skipped_polls << 1 | u64::from(!is_kept);
        } else if step.is_control(control::LEAVE) {
            skipped_polls >>= 1;
        }
        let cpu_time = cpu_time.take_if(|_| is_numbered);
        if is_kept {
            out.add(&records, &context, &step, cpu_time);
        } else if is_numbered || is_meanwhile && step.switches_span() {
            // A reader takes the polls of a time from one excerpt, and another story's excerpt may have
            // this poll.
            out.publish();
        }
        context.follow(&records, &step, is_kept);
    }
    out.publish();
    let goes_on = tree.is_none() && *numbers.end() >= records.head.end();
    Copied { is_whole: is_whole && !out.has_lost, goes_on }
}

impl<W: Word> Request<'_, W> {
    /// See [`Bounds::numbers`] and [`Bounds::polls`].
    fn bounds(&self, mut records: Records<'_, W>) -> (RangeInclusive<u64>, RangeInclusive<u64>) {
        let Wanted { span, from, until, after, .. } = self.wanted;
        let before = span.number.saturating_sub(BEFORE);
        let numbers = match self.part {
            Part::Own => before..=after,
            Part::Tree(_) if span.thread() == records.head.thread.serial => before..=span.number,
            Part::Tree(_) => u64::MAX..=u64::MAX,
            Part::Meanwhile => {
                let (mut first, mut last) = (records.head.first, u64::MAX);
                let (mut first_poll, mut last_poll) = (0, u64::MAX);
                while let Some(step) = records.step() {
                    if step.role.is_numbered() && step.ticks < from {
                        first = step.number;
                    } else if step.role.is_numbered() && step.ticks > until {
                        last = step.number;
                        break;
                    } else if step.switches_span() && step.ticks < from {
                        first_poll = step.ticks;
                    } else if step.switches_span() && step.ticks > until {
                        last_poll = last_poll.min(step.ticks);
                    }
                }
                return (first..=last, first_poll..=last_poll);
            }
        };
        (numbers, 0..=u64::MAX)
    }
}

/// The rules for a story that does not fit.
struct Thinning<'s, 'a, W> {
    request: &'s Request<'a, W>,
    survey: &'s ChunkSurvey,
    numbers: &'s RangeInclusive<u64>,
}

impl<W: Word> Thinning<'_, '_, W> {
    /// The most bytes that the story may have taken with this record, which `left` more follow.
    fn limit(
        &self,
        records: &Records<'_, W>,
        context: &Restatement,
        step: &Step,
        left: u64,
    ) -> usize {
        let Request { wanted, quota, .. } = *self.request;
        let end = matches!(step.role, Role::End | Role::AsyncEnd).then(|| records.parse(step));
        let span = match end {
            Some(End { thread, begin, .. }) => Link::new(thread, begin, 0),
            None if step.role == Role::Late => records.parse(step),
            None => records.link_of(step),
        };
        let is_neighbour = matches!(self.request.part, Part::Meanwhile)
            && (step.ticks < wanted.from || step.number == *self.numbers.end());
        let closes_kept = step.role == Role::End
            && context.scopes().iter().any(|it| it.is_kept && it.begin == span.number);
        // Any number of polls may follow a thread's last numbered records.
        let is_among_last = self.survey.is_last && left < LAST && !step.switches_span();
        let is_root = step.role.is_numbered() && span.is_same_span(wanted.span);
        if is_root && step.role != Role::Late || is_neighbour && step.role.is_numbered() {
            return usize::MAX;
        } else if is_among_last || closes_kept || is_root {
            return quota + OVERDRAFT;
        } else if step.is_control(control::OFF_CORE) {
            return quota;
        } else if step.is_control(control::ENTER) {
            // Bridged stages are not marked, so all entries of the root count while room is plenty.
            let is_of_root = records.parse::<Link>(step).is_same_span(wanted.span);
            let is_stage = step.payload().len() > size_of::<Link>();
            let poll = self.survey.polls.iter().find(|it| it.1 == step.offset);
            let of_root = if is_stage { quota + OVERDRAFT / 4 } else { quota / 8 * 3 };
            let by_length = self.limit_for_child(poll.map_or(0, |it| it.0));
            return by_length.max(if is_of_root { of_root } else { 0 });
        }
        let is_rare =
            step.role == Role::Event && self.survey.events[usize::from(step.site as u8)] <= RARE;
        let has_it = |child: &&ChildSpan| {
            let is_small = child.end.checked_sub(child.begin).is_some_and(|it| it < SMALL_CHILD);
            [child.begin, child.end].contains(&step.number)
                || is_small && (child.begin..child.end).contains(&step.number)
        };
        let children = self.survey.children.iter().filter(has_it).map(|child| child.duration);
        let longest = children.max().filter(|_| step.role.is_numbered()).unwrap_or(0);
        self.limit_for_child(longest).max(if is_rare { quota / 8 * 5 } else { 0 })
    }

    /// Each halving of a child's share of the span costs it a twentieth of the quota. So short
    /// children that come early leave room for longer ones.
    fn limit_for_child(&self, duration: u64) -> usize {
        let Request { wanted, quota, .. } = *self.request;
        let Some(ratio) = wanted.duration.checked_div(duration) else { return 0 };
        quota - quota / 20 * ratio.max(1).ilog2().min(12) as usize
    }
}
