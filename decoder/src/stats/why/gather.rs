//! One reading of the records, which gives each selected span its children's times and its values.

use super::{
    causes::TimeByCause,
    chain::{Chain, Part},
    sample::{Place, Sample, Scope, Span},
};
use crate::{
    source::{Loss, Trace},
    spans::{
        Around, Closed, Ending, SpanTest, Visitor, Walk,
        paths::{Path, Paths, ROOT},
        with_starts,
    },
    stats::{Sites, names::SiteTable, spans::Chosen},
    stream::{Filter, Finish, RawKind, RecordRef, SPAN_FIGURES, SpanId, is_span},
};
use foldhash::HashSet;
use ringtape_format::{
    catalog::{Site, SiteKind},
    link::Outcome,
    locks,
};
use std::ops::Range;

/// With more, a new path counts as a part of the one above it.
const MAX_PATHS: usize = 1000;
/// Of how many children, and of how many contexts around it, a span has the values.
const MAX_SCOPES: usize = 6;
/// How many bytes of each one's values it has.
const MAX_VALUES: usize = 256;
/// How many bytes of its own.
const MAX_OWN_VALUES: usize = 1024;

/// With more open spans that have children, only those of the sample get theirs, in another reading.
const MAX_PARENTS: usize = 1 << 14;

/// What is kept about an open span or context.
#[derive(Default)]
struct Node<'t> {
    site: Option<&'t Site>,
    /// Set for a selected span and for those inside one.
    path: Option<Path>,
    is_selected: bool,
    /// Whether what is inside it is wanted.
    has_details: bool,
    /// The spans around it, innermost first. A child may outlive its parent.
    above: [Option<SpanId>; 3],
    /// The innermost selected span around it.
    root: Option<SpanId>,
    /// The outermost, which has the values of the children. It may be itself.
    outermost: Option<SpanId>,
    children: Option<Box<Children<'t>>>,
}

/// What is known of the spans inside one.
#[derive(Default)]
struct Children<'t> {
    chain: Chain,
    /// The first child of each path that has values, with where those are in `bytes`.
    first: Vec<(Path, &'t Site, Range<usize>)>,
    bytes: Vec<u8>,
}

pub struct Gathered<'t> {
    pub sample: Sample<'t>,
    pub paths: Paths<'t>,
    /// How many spans of the name were read whole, selected or not.
    pub whole: u64,
    /// How many selected ones count as a part of another.
    pub inner_calls: u64,
}

/// Reads the chosen spans that end in the window.
pub fn gather<'t>(trace: &'t Trace, chosen: &Chosen) -> Gathered<'t> {
    let read = |whole_since, only| Reading::of(trace, chosen, whole_since, only);
    let mut reading = read(vec![0; trace.runs.len()], None);
    // Rings wrap at different times. A child that is gone would pass for its parent's own time.
    if reading.earliest.iter().zip(&reading.needed).any(|(start, needed)| start < needed) {
        reading = read(reading.needed, None);
    }
    // The same records give the same sample.
    if reading.lacks_details() {
        let only = reading.gathered.sample.spans().map(|it| it.id).collect();
        drop(reading.gathered);
        reading = read(reading.whole_since, Some(only));
    }
    reading.gathered
}

struct Reading<'t> {
    /// The start of the window.
    since: u64,
    /// The sites of the name.
    named: SiteTable<()>,
    /// What can be asked at a span's start, and all that is asked.
    tests: [SpanTest<'t>; 2],
    /// By run and thread: where its history begins, and where its latest gap ends.
    gaps: Vec<Vec<(u64, u64)>>,
    /// By run: spans that start earlier are left out.
    whole_since: Vec<u64>,
    /// By run: the earliest start of a span that counted, and since when the threads that worked
    /// for other threads' spans have their records.
    earliest: Vec<u64>,
    needed: Vec<u64>,
    /// If not all: the spans whose children are wanted.
    only: Option<HashSet<Option<SpanId>>>,
    /// How many [`Children`] there are, in use or spare.
    parents: usize,
    /// Buffers to use again.
    parts: Vec<Part>,
    #[expect(clippy::vec_box, reason = "the boxes are what is used again")]
    spare: Vec<Box<Children<'t>>>,
    gathered: Gathered<'t>,
}

impl<'t> Reading<'t> {
    fn of(
        trace: &'t Trace,
        Chosen { name, filter }: &Chosen,
        whole_since: Vec<u64>,
        only: Option<HashSet<Option<SpanId>>>,
    ) -> Self {
        let sites = Sites::of_span(trace, name);
        let of_values = filter.conditions().iter().filter(|it| !SPAN_FIGURES.contains(&it.field()));
        let at_start = of_values
            .fold(filter.without_conditions(), |all, it| all.with_condition((**it).clone()));
        let mut reading = Self {
            since: filter.since,
            named: sites.table(|_| Some(())),
            tests: [&at_start, filter].map(|it| SpanTest::new(trace, it)),
            gaps: trace.runs.iter().map(|run| vec![(0, 0); run.threads.len()]).collect(),
            whole_since,
            earliest: vec![u64::MAX; trace.runs.len()],
            needed: vec![0; trace.runs.len()],
            only,
            parents: 0,
            parts: Vec::new(),
            spare: Vec::new(),
            gathered: Gathered {
                sample: Sample::new(),
                paths: Paths::new(),
                whole: 0,
                inner_calls: 0,
            },
        };
        let scopes = Filter::all()
            .between(with_starts(trace, &sites.select(filter)).since, filter.until)
            .sites(|_, site| is_span(site) || site.kind == SiteKind::Context);
        Walk::unordered(trace, &scopes).run(&mut reading);
        reading.gathered.sample.prune();
        Self { spare: Vec::new(), ..reading }
    }

    fn lacks_details(&self) -> bool {
        self.only.is_none() && self.parents > MAX_PARENTS
    }

    /// `None` unless they are wanted, and there is room.
    fn children_of<'n>(&mut self, node: &'n mut Node<'t>) -> Option<&'n mut Children<'t>> {
        if node.children.is_none() && node.has_details && !self.lacks_details() {
            self.parents += usize::from(self.spare.is_empty());
            node.children = Some(self.spare.pop().unwrap_or_default());
        }
        node.children.as_deref_mut()
    }

    /// Puts in `parts` how a span at `path` divides, and returns the causes of its time.
    fn divide(&mut self, closed: &mut Closed<'t, Node<'t>>, path: Path) -> TimeByCause {
        let chain = closed.span.data.children.as_mut().map(|it| &mut it.chain);
        let inside = Chain::divide(chain, path, closed.span.start..closed.end, &mut self.parts);
        let Ending::On { finish, duration, .. } = &closed.ending else { return inside };
        if closed.entry.site.is_some_and(locks::is_wait) {
            return TimeByCause::of_lock(*duration);
        }
        // An async span's own figures are of its long polls only, so its children may tell more.
        let own = finish.causes.as_ref().map(|own| TimeByCause::of(own).with_locks_of(&inside));
        own.filter(|own| !closed.entry.is_async() || own.total() >= inside.total())
            .unwrap_or(inside)
    }

    /// Fails if it is inside no selected span that is still open.
    fn add_to_parent(
        &mut self,
        closed: &mut Closed<'t, Node<'t>>,
        outcome: Outcome,
        around: &mut Around<'t, Node<'t>>,
    ) -> Option<()> {
        let Node { path, above, root, is_selected, .. } = closed.span.data;
        let (path, root) = (path?, root.filter(|&it| around.get(it).is_some())?);
        let parent = above.into_iter().flatten().find(|&it| it == root || around.get(it).is_some());
        let causes = self.divide(closed, path);
        if let Some(it) = self.children_of(&mut around.get(parent.unwrap_or(root))?.data) {
            let (times, is_cancelled) =
                (closed.span.start..closed.end, outcome == Outcome::Cancelled);
            it.chain.add(path, times, is_cancelled, &self.parts, causes);
        }
        self.gathered.inner_calls += u64::from(is_selected);
        Some(())
    }

    fn offer(
        &mut self,
        closed: &mut Closed<'t, Node<'t>>,
        duration: u64,
        outcome: Outcome,
        around: &mut Around<'t, Node<'t>>,
    ) {
        let (run, is_selected) = (closed.entry.run.index, closed.span.data.is_selected);
        if !(is_selected
            && closed.end >= self.since
            && self.tests[1].passes(&closed.record(), closed.timing()))
        {
            return;
        }
        self.earliest[run] = closed.entry.time.min(self.earliest[run]);
        let Some(ticket) = self.gathered.sample.admit(duration) else { return };
        let span = Span {
            id: closed.entry.span_id(),
            start: closed.span.start,
            end: closed.end,
            duration,
            thread: (run, closed.entry.thread.index),
            thread_name: closed.entry.thread_label(),
            outcome,
            causes: self.divide(closed, ROOT),
            parts: self.parts.clone(),
            scopes: scopes(closed, around),
        };
        self.gathered.sample.keep(ticket, span);
    }
}

impl<'t> Visitor<'t> for Reading<'t> {
    type Data = Node<'t>;

    fn see(&mut self, record: &RecordRef<'t, '_>, _: &mut Around<'t, Node<'t>>) -> bool {
        if matches!(record.kind, RawKind::Lost { cause, .. } if cause != Loss::Dropped)
            && record.thread.serial != 0
            && let Some((first, latest)) = self.gaps[record.run.index].get_mut(record.thread.index)
        {
            *first = if record.number == 0 { record.time } else { *first };
            *latest = record.time;
        }
        true
    }

    fn begin(&mut self, record: &RecordRef<'t, '_>, around: &mut Around<'t, Node<'t>>) -> Node<'t> {
        let Some(site) = record.site.filter(|_| record.opens()) else { return Node::default() };
        let (run, mut node) = (record.run.index, Node { site: Some(site), ..Node::default() });
        if let Some(id) = around.parent_id(record).filter(|_| is_span(site))
            && let Some(parent) = around.get(id).map(|it| &it.data)
        {
            node.above = [Some(id), parent.above[0], parent.above[1]];
            node.root = if parent.is_selected { Some(id) } else { parent.root };
            (node.path, node.outermost) = (parent.path, parent.outermost);
            node.has_details = parent.has_details;
            if node.path.is_some() && id.thread != record.thread.serial {
                let begins = self.gaps[run].get(record.thread.index).map_or(0, |it| it.0);
                self.needed[run] = begins.max(self.needed[run]);
            }
        }
        if self.named.get(record).is_some() {
            node.is_selected =
                record.time >= self.whole_since[run] && self.tests[0].passes(record, None);
            node.path = (node.is_selected || node.path.is_some()).then_some(ROOT);
            node.has_details |= self.only.as_ref().is_none_or(|it| it.contains(&record.span_id()));
            let outer = node.outermost.filter(|&it| around.get(it).is_some());
            node.outermost = outer.or(record.own_id().filter(|_| node.is_selected));
            return node;
        }
        node.path =
            node.path.map(|path| self.gathered.paths.below_bounded(path, &site.name, MAX_PATHS));
        if let Some(path) = node.path.filter(|&it| it != ROOT && !record.payload.is_empty())
            && let Some(outermost) = node.outermost.and_then(|it| around.get(it))
            && let Some(Children { first, bytes, .. }) = self.children_of(&mut outermost.data)
            && first.len() < MAX_SCOPES
            && first.iter().all(|it| it.0 != path)
        {
            let start = bytes.len();
            bytes.extend_from_slice(cut(record.payload, MAX_VALUES));
            first.push((path, site, start..bytes.len()));
        }
        node
    }

    fn end(&mut self, closed: &mut Closed<'t, Node<'t>>, around: &mut Around<'t, Node<'t>>) {
        if let Ending::On { thread, duration, finish: Finish { outcome, .. } } = closed.ending
            && closed.span.data.site.is_some()
        {
            let (entry, gaps) = (&closed.entry, &self.gaps[closed.entry.run.index]);
            let is_whole = [entry.thread, thread]
                .iter()
                .all(|it| gaps.get(it.index).is_none_or(|it| it.1 <= closed.span.start));
            let is_counted = is_whole
                && self.named.get(entry).is_some()
                && entry.time >= self.whole_since[entry.run.index];
            self.gathered.whole += u64::from(is_counted);
            if self.add_to_parent(closed, outcome, around).is_none() && is_counted {
                self.offer(closed, duration, outcome, around);
            }
        }
        if let Some(mut children) = closed.span.data.children.take() {
            children.chain.clear();
            children.first.clear();
            children.bytes.clear();
            self.spare.push(children);
        }
    }
}

/// A span's own values, and those of its children and of the scopes around it.
fn scopes<'t>(closed: &Closed<'t, Node<'t>>, around: &mut Around<'t, Node<'t>>) -> Vec<Scope<'t>> {
    let (node, Some(own)) = (&closed.span.data, closed.entry.site) else { return Vec::new() };
    let scope = |place, site, values: &[u8]| Scope { place, site, values: values.into() };
    let mut all = vec![scope(Place::Own, own, cut(&closed.span.values, MAX_OWN_VALUES))];
    if let Some(Children { first, bytes, .. }) = node.children.as_deref() {
        all.extend(first.iter().map(|it| scope(Place::Child(it.0), it.1, &bytes[it.2.clone()])));
    }
    let outer = |span: &crate::spans::Span<Node<'t>>| {
        let site = span.data.site.filter(|it| it.name != own.name && !span.values.is_empty())?;
        Some(scope(Place::Around, site, cut(&span.values, MAX_VALUES)))
    };
    all.extend(node.above.into_iter().filter_map(|id| outer(around.get(id?)?)));
    let contexts =
        around.on_thread(&closed.entry).take(MAX_SCOPES).filter(|it| !it.entry.is_span());
    all.extend(contexts.filter_map(|it| outer(&it.span)));
    all
}

fn cut(values: &[u8], most: usize) -> &[u8] {
    &values[..values.len().min(most)]
}
