//! One reading of the records, which gives each selected span its children's times and its values.

use super::{
    causes::TimeByCause,
    chain::{EndedChildren, PathTime},
    legs::LegPaths,
    open::{InnerSpans, MAX_SCOPES, MAX_VALUES, NO_SPAN, OpenScope, cut, scopes},
    outliers::Outliers,
    partial::{self, MAX_PATHS},
    sample::{Sample, SampledSpan},
};
use crate::{
    source::{Loss, Run, ThreadLog, Trace},
    spans::{
        Around, Closed, Ending, Leg, LegKind, SpanTest, Visitor, Walk,
        legs::NamedThread,
        paths::{Path, Paths, ROOT},
        with_starts,
    },
    stats::{Coverage, Sites, sites::SiteTable, slowest::LONG_POLL, spans::Chosen},
    stream::{Entry, Filter, Finish, RawKind, RecordRef, SPAN_FIGURES, SpanId, Timing, is_span},
};
use foldhash::HashSet;
use ringtape_format::{catalog::SiteKind, link::Outcome, locks};

/// The most open spans whose children are kept. With more, only the spans of the sample get their
/// children, in another reading.
const MAX_PARENTS: usize = 1 << 14;

pub struct Gathered<'t> {
    pub sample: Sample<'t>,
    pub outliers: Outliers<'t>,
    pub paths: Paths<'t>,
    pub legs: LegPaths<'t>,
    /// How many spans of the name were read whole, selected or not.
    pub whole: u64,
    /// How many selected spans count as a part of another.
    pub inner_calls: u64,
}

/// Which spans a reading takes in, and how it ranks them.
#[derive(Clone)]
struct Rules {
    /// Whether the spans that missed their deadlines are the slow ones.
    is_by_misses: bool,
    /// By run: spans that start earlier are left out.
    whole_since: Vec<u64>,
    /// Whether a span is left out if some of its entries are gone. They have no numbers, so no mark
    /// of loss tells of that.
    needs_all_entries: bool,
    /// Whether it reads in time order, to follow other threads in and out of plain spans.
    follows_plain: bool,
    /// The spans whose children are wanted, unless all are.
    only: Option<HashSet<Option<SpanId>>>,
}

/// Reads the chosen spans that end in the window.
pub fn gather<'t>(
    trace: &'t Trace,
    chosen: &Chosen,
    coverage: &Coverage,
    is_by_misses: bool,
) -> Gathered<'t> {
    let read = |rules| Gatherer::of(trace, chosen, coverage.clone(), rules);
    let whole_since = vec![0; trace.runs.len()];
    let (needs_all_entries, follows_plain, only) = Default::default();
    let mut reading =
        read(Rules { is_by_misses, whole_since, needs_all_entries, follows_plain, only });
    if reading.has_helpers {
        reading = read(Rules { follows_plain: true, ..reading.rules });
    }
    // Rings wrap at different times. A child or a stage that is gone would pass for its parent's own time.
    let needs_all_entries = reading.has_stages && reading.lacks_entries;
    if needs_all_entries
        || reading.earliest.iter().zip(&reading.needed).any(|(start, needed)| start < needed)
    {
        reading = read(Rules { whole_since: reading.needed, needs_all_entries, ..reading.rules });
    }
    // The same records give the same sample.
    if reading.lacks_details() {
        let only = reading.gathered.sample.spans().chain(&reading.gathered.outliers.spans);
        let only = only.map(|it| it.id).collect();
        drop(reading.gathered);
        reading = read(Rules { only: Some(only), ..reading.rules });
    }
    let Gathered { outliers, paths, legs, .. } = &mut reading.gathered;
    for &(at, async_id) in &reading.partial {
        if let Some(id) = async_id {
            partial::divide_by_tree(trace, id, &mut outliers.spans[at], paths, legs);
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
    rules: Rules,
    /// Whether any selected span has stages, and whether any that counted lacks some of its entries.
    has_stages: bool,
    lacks_entries: bool,
    /// Whether a thread entered a plain span of another thread, and that stage was not followed.
    has_helpers: bool,
    /// By run: the earliest start of a span that counted, and since when the threads that worked
    /// for other threads' spans have their records.
    earliest: Vec<u64>,
    needed: Vec<u64>,
    /// How many [`InnerSpans`] there are, in use or spare.
    parents: usize,
    /// The outliers that lack some of their records, by their places; an async span with its id.
    partial: Vec<(usize, Option<SpanId>)>,
    /// Buffers to use again.
    parts: Vec<PathTime>,
    legs: Vec<Leg<'t>>,
    leg_paths: Vec<Path>,
    #[expect(clippy::vec_box, reason = "the boxes are what is used again")]
    spare: Vec<Box<InnerSpans<'t>>>,
    gathered: Gathered<'t>,
}

impl<'t> Gatherer<'t> {
    fn of(
        trace: &'t Trace,
        Chosen { name, filter }: &Chosen,
        coverage: Coverage,
        rules: Rules,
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
            rules,
            has_stages: false,
            lacks_entries: false,
            has_helpers: false,
            earliest: vec![u64::MAX; trace.runs.len()],
            needed: vec![0; trace.runs.len()],
            parents: 0,
            partial: Vec::new(),
            parts: Vec::new(),
            legs: Vec::new(),
            leg_paths: Vec::new(),
            spare: Vec::new(),
            gathered: Gathered {
                sample: Sample::new(),
                outliers: Outliers::new(trace, name),
                paths: Paths::new(),
                legs: LegPaths::default(),
                whole: 0,
                inner_calls: 0,
            },
        };
        let scopes = Filter::all()
            .between(with_starts(trace, &sites.select(filter)).since, filter.until)
            .sites(|_, site| is_span(site) || site.kind == SiteKind::Context)
            .with_polls();
        let is_async = sites.iter().any(|site| site.kind == SiteKind::AsyncSpan);
        match is_async || reading.rules.follows_plain {
            true => Walk::new(trace, &scopes).run(&mut reading),
            false => Walk::unordered(trace, &scopes).run(&mut reading),
        };
        reading.has_helpers &= !is_async;
        reading.gathered.sample.prune();
        Self { spare: Vec::new(), ..reading }
    }

    fn lacks_details(&self) -> bool {
        self.rules.only.is_none() && self.parents > MAX_PARENTS
    }

    /// The children of a span. `None` unless they are wanted, and there is room.
    fn children_of<'n>(&mut self, node: &'n mut OpenScope<'t>) -> Option<&'n mut InnerSpans<'t>> {
        if node.children.is_none() && node.has_details && !self.lacks_details() {
            self.parents += usize::from(self.spare.is_empty());
            node.children = Some(self.spare.pop().unwrap_or_default());
        }
        node.children.as_deref_mut()
    }

    /// Puts in `parts` how a span at `path` divides from its call on, and in `legs` its legs. Returns
    /// the causes of its time.
    fn divide(&mut self, closed: &mut Closed<'t, OpenScope<'t>>, path: Path) -> TimeByCause {
        let times = closed.span.start..closed.end;
        self.legs.clear();
        self.legs.extend(Leg::before(&closed.entry, times.start));
        if let Some(inner) =
            closed.span.data.children.as_ref().filter(|_| closed.span.data.entries > 0)
        {
            let end = closed.last_entry();
            let last = end.as_ref().map(|it| (NamedThread::of(it), &it.finish));
            inner.journey.legs(&closed.entry, times.clone(), last, &mut self.legs);
            self.has_stages |= path == ROOT && self.legs.iter().any(|it| it.kind == LegKind::Stage);
        }
        self.leg_paths =
            self.gathered.legs.of(&mut self.gathered.paths, path, &self.legs, MAX_PATHS);
        let chain = closed.span.data.children.as_mut().map(|it| &mut it.chain);
        let inside = EndedChildren::divide(
            chain,
            path,
            times,
            (&self.legs, &self.leg_paths),
            &mut self.parts,
        );
        let Ending::On { finish, duration, .. } = &closed.ending else { return inside };
        if closed.entry.site.is_some_and(locks::is_wait) {
            return TimeByCause::of_lock(*duration);
        }
        // An async span's own figures are of its long polls only, so its children may tell more.
        let own = finish.causes.as_ref().map(|own| TimeByCause::of(own).with_locks_of(&inside));
        own.filter(|own| !closed.entry.is_async() || own.total() >= inside.total())
            .unwrap_or(inside)
    }

    /// Adds a span to its parent. Fails if the span is inside no selected span that is still open.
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
            let (times, end) = (closed.span.start..closed.end, it.journey.end_of_child(closed));
            it.chain.add(path, times, end, &self.parts, causes);
            if let Some(leg) = self.legs.first().filter(|it| it.kind == LegKind::Before) {
                it.chain.add_before(leg.start..leg.end, self.leg_paths[0]);
            }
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

    /// Takes in a selected span that is inside no other. It `is_ordinary` if it was read whole, and not
    /// just for being slow or next to a slow span.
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
        let is_miss =
            self.rules.is_by_misses && closed.last_entry().and_then(|it| it.missed()) == Some(true);
        if is_ordinary {
            self.earliest[run.index] = time.min(self.earliest[run.index]);
            if let Some(ticket) = self.gathered.sample.admit(duration, is_miss) {
                let span = self.describe(closed, duration, around);
                self.gathered.sample.keep(ticket, SampledSpan { is_miss, ..span });
            }
            return;
        }
        let has_story = duration > self.gathered.outliers.floor
            || is_miss && run.story(thread.serial, number).is_some();
        if has_story || self.is_in_excerpt(&closed.entry) {
            let span = self.describe(closed, duration, around);
            if has_story && !run.has_whole_story(thread.serial, number) {
                let async_id = closed.entry.own_id().filter(|_| closed.entry.is_async());
                self.partial.push((self.gathered.outliers.spans.len(), async_id));
            }
            self.gathered.outliers.add(SampledSpan { is_miss, ..span }, has_story);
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
        let finish = closed.timing().and_then(|it| it.finish).unwrap_or_default();
        let has_stages = self.legs.iter().any(|it| it.kind == LegKind::Stage);
        let mut span = SampledSpan {
            id: closed.entry.span_id(),
            start: closed.began(),
            end: closed.end,
            duration,
            thread: (closed.entry.run.index, closed.entry.thread.index),
            thread_name: closed.entry.thread_label(),
            outcome: finish.outcome,
            is_blocking: !has_stages && finish.longest_poll > LONG_POLL.max(duration / 2),
            is_async: closed.entry.is_async(),
            causes,
            causes_before: closed
                .timing()
                .and_then(|it| it.causes())
                .map(|it| TimeByCause::before_call(&it))
                .unwrap_or_default(),
            child_outcomes: children.map(|it| it.outcomes.clone()).unwrap_or_default(),
            main_child: children.and_then(|it| it.main_child(duration, &self.parts)),
            parts: self.parts.clone(),
            scopes: scopes(closed, around),
            ..SampledSpan::default()
        };
        span.set_legs(&self.legs, &self.leg_paths);
        span
    }
}

/// Whether a record lies directly in a plain span of another thread.
fn is_in_foreign_plain_span(record: &RecordRef<'_, '_>) -> bool {
    let (parent, catalog) = (record.around, &record.run.catalog);
    !parent.is_none()
        && parent.thread() != record.thread.serial
        && catalog.site(parent.site()).is_some_and(|it| it.kind == SiteKind::Span)
}

/// From when a thread's ring has its records, or zero if that is from its first record on.
fn history_start(run: &Run, thread: &ThreadLog) -> u64 {
    match thread.batches.iter().find(|it| !it.is_excerpt) {
        Some(first) if first.numbers.start > 0 => run.time(first.start),
        Some(_) => 0,
        None => u64::MAX,
    }
}

impl<'t> Visitor<'t> for Gatherer<'t> {
    type Data = OpenScope<'t>;

    fn see(&mut self, record: &RecordRef<'t, '_>, around: &mut Around<'t, OpenScope<'t>>) -> bool {
        if matches!(record.kind, RawKind::Enter | RawKind::Leave) {
            self.has_helpers |= is_in_foreign_plain_span(record);
            let span = record.parent_id().and_then(|id| around.get(id));
            if let Some(node) = span.map(|it| &mut it.data).filter(|it| it.path.is_some()) {
                node.entries = node.entries.saturating_add((record.kind == RawKind::Enter).into());
                self.has_stages |= node.is_selected && record.is_stage();
                self.children_of(node).into_iter().for_each(|it| it.journey.see(record));
            }
        } else if matches!(record.kind, RawKind::Lost { cause, .. } if cause != Loss::Dropped)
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
        self.has_helpers |= !record.is_async() && is_in_foreign_plain_span(record);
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
            node.has_details |=
                self.rules.only.as_ref().is_none_or(|it| it.contains(&record.span_id()));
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
        if let Ending::On { thread, finish: Finish { outcome, polls, .. }, .. } = closed.ending
            && closed.span.data.site.is_some()
        {
            let (entry, gaps) = (&closed.entry, &self.gaps[closed.entry.run.index]);
            let is_whole = [entry.thread, thread]
                .iter()
                .all(|it| gaps.get(it.index).is_none_or(|it| it.1 <= closed.span.start));
            let lacks_entries = closed.span.data.is_selected && closed.span.data.entries < polls;
            let is_counted = is_whole
                && !(lacks_entries && self.rules.needs_all_entries)
                && self.named.get(entry).is_some()
                && entry.time >= self.rules.whole_since[entry.run.index]
                && self.coverage.includes(&Entry { thread, time: closed.end, ..*entry })
                && !self.is_in_excerpt(entry);
            self.lacks_entries |= is_counted && lacks_entries;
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
