//! One reading of the records, which gives each selected span its children's times and its values.

use super::{
    causes::TimeByCause,
    chain::{Chain, Part},
    paths::{Path, Paths, ROOT},
    sample::{Place, Sample, Scope, Span},
};
use crate::{
    source::{Loss, Trace},
    spans::{Closed, Ending, OpenSpans},
    stats::{Sites, names::SiteTable, reading::with_starts},
    stream::{Filter, Matcher, Merge, RawKind, RecordRef, SPAN_FIGURES, SpanId, is_span},
};
use foldhash::HashMap;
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

/// Names an open scope. Its place is used again after it has closed.
#[derive(Clone, Copy, Default)]
struct Handle {
    index: u32,
    /// Zero names none.
    serial: u32,
}

#[derive(Default)]
struct Node<'t> {
    serial: u32,
    site: Option<&'t Site>,
    /// Set for a selected span and for those inside one.
    path: Option<Path>,
    is_selected: bool,
    /// The spans around it, innermost first. A child may outlive its parent.
    above: [Handle; 3],
    /// The innermost selected span around it.
    root: Handle,
    /// The outermost, which has the values of the children. It may be itself.
    outermost: Handle,
    chain: Chain,
    /// Its own values, and after them those of `children`.
    bytes: Vec<u8>,
    own_len: usize,
    /// The first child of each path that has values.
    children: Vec<(Path, &'t Site, Range<usize>)>,
}

pub struct Gathered<'t> {
    pub sample: Sample<'t>,
    pub paths: Paths<'t>,
    /// How many spans of the name were read whole, selected or not.
    pub whole: u64,
    /// How many selected ones count as a part of another.
    pub inner_calls: u64,
}

/// Reads the spans called `name` that pass the filter and end in its window.
pub fn gather<'t>(trace: &'t Trace, name: &str, filter: &Filter) -> Gathered<'t> {
    let first = Reading::new(trace, name, filter, vec![0; trace.runs.len()]).read();
    // Rings wrap at different times. A child that is gone would pass for its parent's own time.
    match first.earliest.iter().zip(&first.needed).any(|(start, needed)| start < needed) {
        true => Reading::new(trace, name, filter, first.needed).read().gathered,
        false => first.gathered,
    }
}

struct Reading<'t, 'a> {
    trace: &'t Trace,
    filter: Filter,
    /// The sites of the name.
    named: SiteTable<()>,
    /// What can be asked at a span's start, and all that is asked.
    matchers: [Option<Matcher<'t>>; 2],
    name: &'a str,
    nodes: Vec<Node<'t>>,
    free: Vec<u32>,
    serial: u32,
    /// Without async spans, a parent is on its child's thread, and `by_id` stays empty.
    has_async: bool,
    by_id: HashMap<SpanId, Handle>,
    /// By run and thread: where its history begins, and where its latest gap ends.
    gaps: Vec<Vec<(u64, u64)>>,
    /// By run: spans that start earlier are left out.
    whole_since: Vec<u64>,
    /// By run: the earliest start of a span that counted, and since when the threads that worked
    /// for other threads' spans have their records.
    earliest: Vec<u64>,
    needed: Vec<u64>,
    parts: Vec<Part>,
    gathered: Gathered<'t>,
}

impl<'t, 'a> Reading<'t, 'a> {
    fn new(trace: &'t Trace, name: &'a str, filter: &Filter, whole_since: Vec<u64>) -> Self {
        let sites = Sites::of_span(trace, name);
        let asks = filter.tests_values() || filter.tests_sites_or_text();
        let filter = sites.select(filter);
        let of_values = filter.conditions().iter().filter(|it| !SPAN_FIGURES.contains(&it.field()));
        let at_start = of_values
            .fold(filter.without_conditions(), |all, it| all.with_condition((**it).clone()));
        let (nodes, free, serial, by_id, parts, whole, inner_calls) = Default::default();
        Self {
            trace,
            named: sites.table(|_| Some(())),
            matchers: [
                asks.then(|| Matcher::new(trace, &at_start)),
                Matcher::for_scopes(trace, &filter),
            ],
            filter,
            name,
            nodes,
            free,
            serial,
            has_async: Sites::that(trace, |it| it.kind == SiteKind::AsyncSpan).some().is_some(),
            by_id,
            gaps: trace.runs.iter().map(|run| vec![(0, 0); run.threads.len()]).collect(),
            whole_since,
            earliest: vec![u64::MAX; trace.runs.len()],
            needed: vec![0; trace.runs.len()],
            parts,
            gathered: Gathered { sample: Sample::new(), paths: Paths::new(), whole, inner_calls },
        }
    }

    fn read(mut self) -> Self {
        let trace = self.trace;
        let scopes = Filter::all()
            .between(with_starts(trace, &self.filter).since, self.filter.until)
            .sites(|_, site| is_span(site) || site.kind == SiteKind::Context);
        let mut merge = match self.has_async {
            true => Merge::new(trace, &scopes),
            false => Merge::unordered(trace, &scopes),
        };
        let mut open = OpenSpans::new(trace, &scopes);
        while let Some(record) = merge.next() {
            let mut handle = Handle::default();
            match record.kind {
                RawKind::Begin { .. } | RawKind::Open { .. } => handle = self.begin(&record, &open),
                RawKind::Lost { cause, .. } if cause != Loss::Dropped => self.note_gap(&record),
                _ => {}
            }
            open.follow(&record, || handle, |closed| self.close(&closed));
        }
        self
    }

    fn note_gap(&mut self, record: &RecordRef<'t, '_>) {
        let gaps = self.gaps[record.run.index].get_mut(record.thread.index);
        if let Some((first, latest)) = gaps.filter(|_| record.thread.serial != 0) {
            *first = if record.number == 0 { record.time } else { *first };
            *latest = record.time;
        }
    }

    fn node(&self, handle: Handle) -> Option<&Node<'t>> {
        let node = self.nodes.get(handle.index as usize)?;
        (handle.serial != 0 && node.serial == handle.serial).then_some(node)
    }

    fn is_selected(&self, record: &RecordRef<'t, '_>) -> bool {
        let Self { filter, matchers: [at_start, _], .. } = self;
        record.time >= self.whole_since[record.run.index]
            && at_start.as_ref().is_none_or(|it| it.matches(record))
            && (!filter.tests_threads()
                || filter.has_thread_as(record.run, record.thread, record.thread_name))
    }

    fn begin(&mut self, record: &RecordRef<'t, '_>, open: &OpenSpans<'t, Handle>) -> Handle {
        let Some(site) = record.site else { return Handle::default() };
        let parent_id = record.parent_id().filter(|_| is_span(site));
        let find = |id| match self.has_async {
            true => self.by_id.get(&id).copied(),
            false => Some(
                open.of_thread(record)?
                    .iter()
                    .rfind(|it| it.entry.is_span())
                    .filter(|it| it.entry.own_id() == Some(id))?
                    .data,
            ),
        };
        let parent = parent_id.and_then(find).unwrap_or_default();
        let (mut above, mut root, mut path) = <(_, Handle, Option<Path>)>::default();
        let mut outermost = None;
        if let Some(node) = self.node(parent) {
            outermost = Some(node.outermost).filter(|&it| self.node(it).is_some());
            above = [parent, node.above[0], node.above[1]];
            (root, path) = (if node.is_selected { parent } else { node.root }, node.path);
        }
        if path.is_some() && parent_id.is_some_and(|id| id.thread != record.thread.serial) {
            let gaps = self.gaps[record.run.index].get(record.thread.index);
            let needed = &mut self.needed[record.run.index];
            *needed = gaps.map_or(0, |it| it.0).max(*needed);
        }
        let is_named = self.named.get(record).is_some();
        let is_selected = is_named && self.is_selected(record);
        let path = match path {
            _ if is_selected => Some(ROOT),
            Some(_) if is_named => Some(ROOT),
            _ => path.map(|path| self.gathered.paths.below(path, &site.name)),
        };
        if let Some(path) = path.filter(|&it| it != ROOT && !record.payload.is_empty())
            && let Some(outermost) = outermost
            && let Node { children, bytes, .. } = &mut self.nodes[outermost.index as usize]
            && children.len() < MAX_SCOPES
            && children.iter().all(|it| it.0 != path)
        {
            let first = bytes.len();
            bytes.extend_from_slice(cut(record.payload, MAX_VALUES));
            children.push((path, site, first..bytes.len()));
        }

        let index = self.free.pop().unwrap_or_else(|| {
            self.nodes.push(Node::default());
            self.nodes.len() as u32 - 1
        });
        self.serial = self.serial.checked_add(1).unwrap_or(1);
        let (handle, node) =
            (Handle { index, serial: self.serial }, &mut self.nodes[index as usize]);
        (node.serial, node.site, node.path) = (handle.serial, Some(site), path);
        (node.is_selected, node.above, node.root) = (is_selected, above, root);
        node.outermost = outermost.or(is_selected.then_some(handle)).unwrap_or_default();
        node.chain.clear();
        node.children.clear();
        record.payload.clone_into(&mut node.bytes);
        node.own_len = node.bytes.len();
        if self.has_async
            && let Some(id) = record.own_id()
        {
            self.by_id.insert(id, handle);
        }
        handle
    }

    fn close(&mut self, closed: &Closed<'t, '_, Handle>) {
        let (handle, entry) = (closed.span.data, &closed.span.entry);
        if self.node(handle).is_none() {
            return;
        }
        if let Ending::On { thread, duration, finish } = closed.ending {
            let gaps = &self.gaps[entry.run.index];
            let is_whole = [entry.thread, thread]
                .iter()
                .all(|it| gaps.get(it.index).is_none_or(|it| it.1 <= closed.span.start));
            let is_counted = is_whole
                && self.named.get(entry).is_some()
                && entry.time >= self.whole_since[entry.run.index];
            self.gathered.whole += u64::from(is_counted);
            if !self.add_to_parent(closed, finish.outcome) && is_counted {
                self.offer(closed, duration, finish.outcome);
            }
        }
        if self.has_async
            && let Some(id) = entry.own_id()
        {
            self.by_id.remove(&id);
        }
        self.nodes[handle.index as usize].serial = 0;
        self.free.push(handle.index);
    }

    /// Fails if it is inside no selected span that is still open.
    fn add_to_parent(&mut self, closed: &Closed<'t, '_, Handle>, outcome: Outcome) -> bool {
        let index = closed.span.data.index as usize;
        let Node { path: Some(path), above, root, is_selected, .. } = self.nodes[index] else {
            return false;
        };
        if self.node(root).is_none() {
            return false;
        }
        let parent = above.into_iter().find(|&it| self.node(it).is_some()).unwrap_or(root);
        let times = closed.span.start..closed.end;
        let inside = self.nodes[index].chain.divide(path, times.clone(), &mut self.parts);
        let chain = &mut self.nodes[parent.index as usize].chain;
        chain.add(times, outcome == Outcome::Cancelled, &self.parts, causes_of(closed, inside));
        self.gathered.inner_calls += u64::from(is_selected);
        true
    }

    fn offer(&mut self, closed: &Closed<'t, '_, Handle>, duration: u64, outcome: Outcome) {
        let (index, entry) = (closed.span.data.index as usize, &closed.span.entry);
        let (node, Some(site)) = (&self.nodes[index], entry.site) else { return };
        let passes = |matcher: &Matcher<'_>| {
            matcher.matches_values(entry.run, site, &node.bytes[..node.own_len], closed.timing())
        };
        if !node.is_selected
            || closed.end < self.filter.since
            || !self.matchers[1].as_ref().is_none_or(passes)
        {
            return;
        }
        let earliest = &mut self.earliest[entry.run.index];
        *earliest = entry.time.min(*earliest);
        let Some(ticket) = self.gathered.sample.admit(duration) else { return };
        let (start, end, mut parts) = (closed.span.start, closed.end, Vec::new());
        let inside = self.nodes[index].chain.divide(ROOT, start..end, &mut parts);
        let span = Span {
            start,
            end,
            duration,
            thread: (entry.run.index, entry.thread.index),
            thread_name: entry.thread_label(),
            outcome,
            parts,
            causes: causes_of(closed, inside),
            scopes: self.scopes(closed, site),
        };
        self.gathered.sample.keep(ticket, span);
    }

    fn scopes(&self, closed: &Closed<'t, '_, Handle>, site: &'t Site) -> Vec<Scope<'t>> {
        let node = &self.nodes[closed.span.data.index as usize];
        let scope = |place, site, values: &[u8]| Scope { place, site, values: values.into() };
        let own = scope(Place::Own, site, cut(&node.bytes[..node.own_len], MAX_OWN_VALUES));
        let children = node
            .children
            .iter()
            .map(|it| scope(Place::Child(it.0), it.1, &node.bytes[it.2.clone()]));
        let contexts = closed.around.iter().rev().take(MAX_SCOPES).filter(|it| !it.entry.is_span());
        let around = node.above.into_iter().chain(contexts.map(|it| it.data)).filter_map(|it| {
            let node = self.node(it).filter(|it| it.own_len > 0)?;
            let site = node.site.filter(|it| it.name != self.name)?;
            Some(scope(Place::Around, site, cut(&node.bytes[..node.own_len], MAX_VALUES)))
        });
        [own].into_iter().chain(children).chain(around).collect()
    }
}

/// An async span's own figures are of its long polls only, so its children may tell more.
#[inline]
fn causes_of(closed: &Closed<'_, '_, Handle>, inside: TimeByCause) -> TimeByCause {
    let Ending::On { finish, duration, .. } = &closed.ending else { return inside };
    if closed.span.entry.site.is_some_and(locks::is_wait) {
        return TimeByCause::of_lock(*duration);
    }
    let own = finish.causes.as_ref().map(|own| TimeByCause::of(own).with_locks_of(&inside));
    own.filter(|own| !closed.span.entry.is_async() || own.total() >= inside.total())
        .unwrap_or(inside)
}

fn cut(values: &[u8], most: usize) -> &[u8] {
    &values[..values.len().min(most)]
}
