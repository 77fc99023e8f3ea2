//! One reading of the records, which gives each selected span its children's times and its values.

use super::{
    causes::TimeByCause,
    chain::{Chain, Part},
    outliers::Outliers,
    partial::{self, MAX_PATHS},
    sample::{Place, Sample, SampledSpan, Scope},
};
use crate::{
    source::{Loss, Run, ThreadLog, Trace},
    spans::{
        Around, Closed, Ending, SpanTest, Visitor, Walk,
        paths::{Path, Paths, ROOT},
        with_starts,
    },
    stats::{Coverage, Sites, sites::SiteTable, spans::Chosen},
    stream::{Entry, Filter, Finish, RawKind, RecordRef, SPAN_FIGURES, SpanId, Timing, is_span},
};
use foldhash::HashSet;
use ringtape_format::{
    catalog::{Site, SiteKind},
    link::Outcome,
    locks,
};
use std::ops::Range;

/// Of how many children, and of how many contexts around it, a span has the values.
const MAX_SCOPES: usize = 6;
/// How many bytes of each one's values it has.
const MAX_VALUES: usize = 256;
/// How many bytes of its own.
const MAX_OWN_VALUES: usize = 1024;

/// With more open spans that have children, only those of the sample get theirs, in another reading.
const MAX_PARENTS: usize = 1 << 14;

/// The id of no span. It takes less room than an `Option`, of which an [`OpenScope`] would have five.
const NO_SPAN: SpanId = SpanId { run: 0, thread: u32::MAX, number: 0 };

/// What is kept about an open span or context.
struct OpenScope<'t> {
    site: Option<&'t Site>,
    /// Set for a selected span and for those inside one.
    path: Option<Path>,
    is_selected: bool,
    /// Whether what is inside it is wanted.
    has_details: bool,
    /// The spans around it, innermost first. A child may outlive its parent.
    above: [SpanId; 3],
    /// The innermost selected span around it.
    root: SpanId,
    /// The outermost, which has the values of the children. It may be itself.
    outermost: SpanId,
    children: Option<Box<InnerSpans<'t>>>,
}

impl<'t> OpenScope<'t> {
    fn new(site: Option<&'t Site>) -> Self {
        let (path, is_selected, has_details, children) = Default::default();
        let (above, root, outermost) = ([NO_SPAN; 3], NO_SPAN, NO_SPAN);
        Self { site, path, is_selected, has_details, above, root, outermost, children }
    }
}

/// What is known of the spans inside one.
#[derive(Default)]
struct InnerSpans<'t> {
    chain: Chain,
    /// The first child of each path that has values, with where those are in `bytes`.
    first: Vec<(Path, &'t Site, Range<usize>)>,
    bytes: Vec<u8>,
    outcomes: Vec<(Path, Outcome)>,
    /// The child with the most time of its own, that time, and its values.
    longest: Option<(Path, &'t Site, u64)>,
    longest_values: Vec<u8>,
}

impl<'t> InnerSpans<'t> {
    /// Notes the end of a span at any depth inside, which had `own_time` outside its children.
    fn note(
        &mut self,
        closed: &Closed<'t, OpenScope<'t>>,
        path: Path,
        outcome: Outcome,
        own_time: u64,
    ) {
        let has_room = self.outcomes.len() < MAX_SCOPES || outcome != Outcome::default();
        match self.outcomes.iter_mut().find(|it| it.0 == path) {
            Some(known) if known.1 == Outcome::default() => known.1 = outcome,
            None if has_room => self.outcomes.push((path, outcome)),
            _ => {}
        }
        if self.longest.is_none_or(|it| it.2 < own_time) {
            self.longest = closed.span.data.site.map(|site| (path, site, own_time));
            self.longest_values.clear();
            self.longest_values.extend_from_slice(cut(&closed.span.values, MAX_VALUES));
        }
    }

    /// The longest child, if it took most of a span that has this `duration` and these `parts`.
    fn main_child(&self, duration: u64, parts: &[Part]) -> Option<Scope<'t>> {
        let (path, site, own_time) = self.longest?;
        // The values of a wait for a lock are the recorder's own, which `slowest` puts in words.
        let is_main = !locks::is_wait(site)
            && parts.iter().any(|it| it.0 == path && it.1.min(own_time) > duration / 2);
        let values = || self.longest_values[..].into();
        is_main.then(|| Scope { place: Place::Child(path), site, values: values() })
    }

    fn clear(&mut self) {
        self.chain.clear();
        self.first.clear();
        self.bytes.clear();
        self.outcomes.clear();
        self.longest = None;
    }
}

pub struct Gathered<'t> {
    pub sample: Sample<'t>,
    pub outliers: Outliers<'t>,
    pub paths: Paths<'t>,
    /// How many spans of the name were read whole, selected or not.
    pub whole: u64,
    /// How many selected ones count as a part of another.
    pub inner_calls: u64,
}

/// Reads the chosen spans that end in the window.
pub fn gather<'t>(trace: &'t Trace, chosen: &Chosen, coverage: &Coverage) -> Gathered<'t> {
    let read = |whole_since, only| Gatherer::of(trace, chosen, coverage.clone(), whole_since, only);
    let mut reading = read(vec![0; trace.runs.len()], None);
    // Rings wrap at different times. A child that is gone would pass for its parent's own time.
    if reading.earliest.iter().zip(&reading.needed).any(|(start, needed)| start < needed) {
        reading = read(reading.needed, None);
    }
    // The same records give the same sample.
    if reading.lacks_details() {
        let only = reading.gathered.sample.spans().chain(&reading.gathered.outliers.spans);
        let only = only.map(|it| it.id).collect();
        drop(reading.gathered);
        reading = read(reading.whole_since, Some(only));
    }
    let Gathered { outliers, paths, .. } = &mut reading.gathered;
    for &(at, async_id) in &reading.partial {
        if let Some(id) = async_id {
            partial::divide_by_tree(trace, id, &mut outliers.spans[at], paths);
        }
        partial::doubt_own_time(&mut outliers.spans[at], paths);
    }
    reading.gathered
}

struct Gatherer<'t> {
    /// The start of the window.
    since: u64,
    /// Ordinary spans are those that end in its stretches.
    coverage: Coverage,
    /// The sites of the name.
    named: SiteTable<()>,
    /// What can be asked at a span's start, and all that is asked.
    tests: [SpanTest<'t>; 2],
    /// By run and thread: where its history begins if its start is gone, excerpts aside, and where
    /// its latest gap ends.
    gaps: Vec<Vec<(u64, u64)>>,
    /// By run: spans that start earlier are left out.
    whole_since: Vec<u64>,
    /// By run: the earliest start of a span that counted, and since when the threads that worked
    /// for other threads' spans have their records.
    earliest: Vec<u64>,
    needed: Vec<u64>,
    /// If not all: the spans whose children are wanted.
    only: Option<HashSet<Option<SpanId>>>,
    /// How many [`InnerSpans`] there are, in use or spare.
    parents: usize,
    /// The outliers that lack some of their records, by their places; an async one with its id.
    partial: Vec<(usize, Option<SpanId>)>,
    /// Buffers to use again.
    parts: Vec<Part>,
    #[expect(clippy::vec_box, reason = "the boxes are what is used again")]
    spare: Vec<Box<InnerSpans<'t>>>,
    gathered: Gathered<'t>,
}

impl<'t> Gatherer<'t> {
    fn of(
        trace: &'t Trace,
        Chosen { name, filter }: &Chosen,
        coverage: Coverage,
        whole_since: Vec<u64>,
        only: Option<HashSet<Option<SpanId>>>,
    ) -> Self {
        let sites = Sites::of_span(trace, name);
        let of_values = filter.conditions().iter().filter(|it| !SPAN_FIGURES.contains(&it.field()));
        let at_start = of_values
            .fold(filter.without_conditions(), |all, it| all.with_condition((**it).clone()));
        let mut reading = Self {
            since: filter.since,
            coverage,
            named: sites.table(|_| Some(())),
            tests: [&at_start, filter].map(|it| SpanTest::new(trace, it)),
            gaps: trace
                .runs
                .iter()
                .map(|run| run.threads.iter().map(|it| (history_start(run, it), 0)).collect())
                .collect(),
            whole_since,
            earliest: vec![u64::MAX; trace.runs.len()],
            needed: vec![0; trace.runs.len()],
            only,
            parents: 0,
            partial: Vec::new(),
            parts: Vec::new(),
            spare: Vec::new(),
            gathered: Gathered {
                sample: Sample::new(),
                outliers: Outliers::new(trace, name),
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
    fn children_of<'n>(&mut self, node: &'n mut OpenScope<'t>) -> Option<&'n mut InnerSpans<'t>> {
        if node.children.is_none() && node.has_details && !self.lacks_details() {
            self.parents += usize::from(self.spare.is_empty());
            node.children = Some(self.spare.pop().unwrap_or_default());
        }
        node.children.as_deref_mut()
    }

    /// Puts in `parts` how a span at `path` divides, and returns the causes of its time.
    fn divide(&mut self, closed: &mut Closed<'t, OpenScope<'t>>, path: Path) -> TimeByCause {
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
        closed: &mut Closed<'t, OpenScope<'t>>,
        outcome: Outcome,
        around: &mut Around<'t, OpenScope<'t>>,
    ) -> Option<()> {
        let OpenScope { path, above, root, is_selected, .. } = closed.span.data;
        let (path, root) = (path?, around.get(root).and(Some(root))?);
        let parent = above.into_iter().find(|&it| it == root || around.get(it).is_some());
        let causes = self.divide(closed, path);
        if let Some(it) = self.children_of(&mut around.get(parent.unwrap_or(root))?.data) {
            let (times, is_cancelled) =
                (closed.span.start..closed.end, outcome == Outcome::Cancelled);
            it.chain.add(path, times, is_cancelled, &self.parts, causes);
        }
        if path != ROOT
            && let Some(it) = self.children_of(&mut around.get(root)?.data)
        {
            let own_time = self.parts.iter().find(|it| it.0 == path).map_or(0, |it| it.1);
            it.note(closed, path, outcome, own_time);
        }
        self.gathered.inner_calls += u64::from(is_selected);
        Some(())
    }

    /// Takes in a selected span that is inside no other. It `is_ordinary` if it was read whole, and
    /// not just for being slow or next to a slow one.
    fn offer(
        &mut self,
        closed: &mut Closed<'t, OpenScope<'t>>,
        is_ordinary: bool,
        around: &mut Around<'t, OpenScope<'t>>,
    ) {
        let (Entry { run, thread, time, number, .. }, timing) = (closed.entry, closed.timing());
        let Some(Timing { duration, .. }) = timing.filter(|_| closed.end >= self.since) else {
            return;
        };
        if !self.tests[1].passes(&closed.record(), timing) {
            return;
        }
        if is_ordinary {
            self.earliest[run.index] = time.min(self.earliest[run.index]);
            if let Some(ticket) = self.gathered.sample.admit(duration) {
                let span = self.describe(closed, duration, around);
                self.gathered.sample.keep(ticket, span);
            }
        } else if duration > self.gathered.outliers.floor || self.is_in_excerpt(&closed.entry) {
            let span = self.describe(closed, duration, around);
            if duration > self.gathered.outliers.floor
                && !run.has_whole_story(thread.serial, number)
            {
                let async_id = closed.entry.own_id().filter(|_| closed.entry.is_async());
                self.partial.push((self.gathered.outliers.spans.len(), async_id));
            }
            self.gathered.outliers.add(span);
        }
    }

    /// Whether a record ends one of the worst spans of the name.
    fn is_end_of_outlier(&self, entry: &Entry<'t>) -> bool {
        let (RawKind::End { duration, .. }, Some(site)) = (entry.kind, entry.site) else {
            return false;
        };
        let named = self.named.of_run(entry.run.index).get(usize::from(site.id));
        duration > self.gathered.outliers.floor && named.is_some_and(Option::is_some)
    }

    /// Whether the first record of a span was saved from its ring only for a story.
    fn is_in_excerpt(&self, entry: &Entry<'t>) -> bool {
        let begins = self.gaps[entry.run.index].get(entry.thread.index).map_or(0, |it| it.0);
        !entry.run.status.stories.is_empty()
            && (entry.time < begins || entry.thread.is_in_excerpt(entry.number))
    }

    fn describe(
        &mut self,
        closed: &mut Closed<'t, OpenScope<'t>>,
        duration: u64,
        around: &mut Around<'t, OpenScope<'t>>,
    ) -> SampledSpan<'t> {
        let causes = self.divide(closed, ROOT);
        let children = closed.span.data.children.as_deref();
        SampledSpan {
            id: closed.entry.span_id(),
            start: closed.span.start,
            end: closed.end,
            duration,
            thread: (closed.entry.run.index, closed.entry.thread.index),
            thread_name: closed.entry.thread_label(),
            outcome: closed.timing().and_then(|it| it.finish).unwrap_or_default().outcome,
            causes,
            child_outcomes: children.map(|it| it.outcomes.clone()).unwrap_or_default(),
            main_child: children.and_then(|it| it.main_child(duration, &self.parts)),
            parts: self.parts.clone(),
            scopes: scopes(closed, around),
        }
    }
}

/// From when a thread's ring has its records, or zero if that is from its first on.
fn history_start(run: &Run, thread: &ThreadLog) -> u64 {
    match thread.batches.iter().find(|it| !it.is_excerpt) {
        Some(first) if first.numbers.start > 0 => run.time(first.start),
        Some(_) => 0,
        None => u64::MAX,
    }
}

impl<'t> Visitor<'t> for Gatherer<'t> {
    type Data = OpenScope<'t>;

    fn see(&mut self, record: &RecordRef<'t, '_>, _: &mut Around<'t, OpenScope<'t>>) -> bool {
        if matches!(record.kind, RawKind::Lost { cause, .. } if cause != Loss::Dropped)
            && record.thread.serial != 0
            && let Some((_, latest)) = self.gaps[record.run.index].get_mut(record.thread.index)
        {
            *latest = record.time;
        }
        true
    }

    fn begin(
        &mut self,
        record: &RecordRef<'t, '_>,
        around: &mut Around<'t, OpenScope<'t>>,
    ) -> OpenScope<'t> {
        let is_start_gone = self.is_end_of_outlier(record);
        let Some(site) = record.site.filter(|_| record.opens() || is_start_gone) else {
            return OpenScope::new(None);
        };
        let (run, mut node) = (record.run.index, OpenScope::new(Some(site)));
        if let Some(id) = around.parent_id(record).filter(|_| is_span(site))
            && let Some(parent) = around.get(id).map(|it| &it.data)
        {
            node.above = [id, parent.above[0], parent.above[1]];
            node.root = if parent.is_selected { id } else { parent.root };
            (node.path, node.outermost) = (parent.path, parent.outermost);
            node.has_details = parent.has_details;
            if node.path.is_some() && id.thread != record.thread.serial {
                let begins = self.gaps[run].get(record.thread.index).map_or(0, |it| it.0);
                // A record from before that is in an excerpt, and of no ordinary span.
                self.needed[run] =
                    self.needed[run].max(if record.time < begins { 0 } else { begins });
            }
        }
        if is_start_gone || self.named.get(record).is_some() {
            node.is_selected = self.tests[0].passes(record, None);
            node.path = (node.is_selected || node.path.is_some()).then_some(ROOT);
            node.has_details |= self.only.as_ref().is_none_or(|it| it.contains(&record.span_id()));
            if node.is_selected
                && (node.outermost == NO_SPAN || around.get(node.outermost).is_none())
            {
                node.outermost = record.own_id().unwrap_or(NO_SPAN);
            }
            return node;
        }
        node.path =
            node.path.map(|path| self.gathered.paths.below_bounded(path, &site.name, MAX_PATHS));
        if let Some(path) = node.path.filter(|&it| it != ROOT && !record.payload.is_empty())
            && let Some(outermost) = around.get(node.outermost)
            && let Some(InnerSpans { first, bytes, .. }) = self.children_of(&mut outermost.data)
            && first.len() < MAX_SCOPES
            && first.iter().all(|it| it.0 != path)
        {
            let start = bytes.len();
            bytes.extend_from_slice(cut(record.payload, MAX_VALUES));
            first.push((path, site, start..bytes.len()));
        }
        node
    }

    fn end(
        &mut self,
        closed: &mut Closed<'t, OpenScope<'t>>,
        around: &mut Around<'t, OpenScope<'t>>,
    ) {
        if let Ending::On { thread, finish: Finish { outcome, .. }, .. } = closed.ending
            && closed.span.data.site.is_some()
        {
            let (entry, gaps) = (&closed.entry, &self.gaps[closed.entry.run.index]);
            let is_whole = [entry.thread, thread]
                .iter()
                .all(|it| gaps.get(it.index).is_none_or(|it| it.1 <= closed.span.start));
            let is_counted = is_whole
                && self.named.get(entry).is_some()
                && entry.time >= self.whole_since[entry.run.index]
                && self.coverage.includes(&Entry { thread, time: closed.end, ..*entry })
                && !self.is_in_excerpt(entry);
            self.gathered.whole += u64::from(is_counted);
            if self.add_to_parent(closed, outcome, around).is_none() && closed.span.data.is_selected
            {
                self.offer(closed, is_counted, around);
            }
        }
        if let Some(mut children) = closed.span.data.children.take() {
            children.clear();
            self.spare.push(children);
        }
    }
}

/// A span's own values, and those of its children and of the scopes around it.
fn scopes<'t>(
    closed: &Closed<'t, OpenScope<'t>>,
    around: &mut Around<'t, OpenScope<'t>>,
) -> Vec<Scope<'t>> {
    let (node, Some(own)) = (&closed.span.data, closed.entry.site) else { return Vec::new() };
    let scope = |place, site, values: &[u8]| Scope { place, site, values: values.into() };
    let mut all = vec![scope(Place::Own, own, cut(&closed.span.values, MAX_OWN_VALUES))];
    if let Some(InnerSpans { first, bytes, .. }) = node.children.as_deref() {
        all.extend(first.iter().map(|it| scope(Place::Child(it.0), it.1, &bytes[it.2.clone()])));
    }
    let outer = |span: &crate::spans::Span<OpenScope<'t>>| {
        let site = span.data.site.filter(|it| it.name != own.name && !span.values.is_empty())?;
        Some(scope(Place::Around, site, cut(&span.values, MAX_VALUES)))
    };
    all.extend(node.above.into_iter().filter_map(|id| outer(around.get(id)?)));
    let contexts =
        around.on_thread(&closed.entry).take(MAX_SCOPES).filter(|it| !it.entry.is_span());
    all.extend(contexts.filter_map(|it| outer(&it.span)));
    all
}

fn cut(values: &[u8], most: usize) -> &[u8] {
    &values[..values.len().min(most)]
}
