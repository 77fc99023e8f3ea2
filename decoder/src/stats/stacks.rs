//! The own time of spans, added up by the names of the spans around them, and by their functions
//! where stacks were taken.

use crate::{
    Filter, Trace,
    source::{Stack, ThreadState},
    spans::{
        Around, Closed, Ending, SpanTest, Visitor, Walk,
        paths::{Path, Paths, ROOT},
    },
    stream::{RecordRef, SpanId},
};
use foldhash::HashMap;
use ringtape_format::{catalog::SiteKind, stacks::SampledStack};
use std::collections::BTreeMap;

/// A deeper stack keeps its outermost spans and its innermost span.
const MAX_DEPTH: usize = 128;
/// Stands below an async span that has no parent.
const ASYNC: &str = "[async]";
/// Stands on a span, for the time from its `start:` to its call.
const BEFORE: &str = "[before the call]";
/// Stands below the spans that have outlived the records around them.
const OUTLIERS: &str = "[earlier outliers]";
/// Stands on a function that was blocked outside any system call.
const BLOCKED: &str = "[blocked]";

impl Trace {
    /// Each stack of spans that pass a filter, outermost first, with the nanoseconds that were spent
    /// in its innermost span alone. With `by_thread`, a stack begins with its program and thread.
    ///
    /// An overdue span's time goes on to the functions in which it was sampled. The worst spans that
    /// have outlived the records around them are no fair sample: unless the filter picks them, only
    /// those with functions count, under `[earlier outliers]`.
    pub fn stacks(&self, filter: &Filter, by_thread: bool) -> Vec<(Vec<String>, u128)> {
        let programs = by_thread.then(|| Vec::from_iter(self.runs.iter().map(|run| run.program())));
        // Events stay selected: they show how long a span went on before a gap.
        let filter = &filter.clone().sites(|_, site| site.kind != SiteKind::Context);
        let (test, programs) = (SpanTest::new(self, &filter.on_any_thread()), programs.as_deref());
        let (times, sampled_inside, named) = Default::default();
        let paths = Paths::new();
        let mut folder = Folder { filter, test, programs, paths, times, sampled_inside, named };
        Walk::new(self, filter).run(&mut folder);
        for (path, &time) in folder.times.iter().enumerate().filter(|&(_, &time)| time > 0) {
            *folder.named.entry(folder.paths.names(path)).or_default() += time;
        }
        folder.named.into_iter().filter(|&(_, time)| time > 0).collect()
    }
}

struct Folder<'a> {
    filter: &'a Filter,
    test: SpanTest<'a>,
    /// The name of each run's program, if stacks begin with them.
    programs: Option<&'a [String]>,
    paths: Paths<'a>,
    /// The own time of each path.
    times: Vec<u128>,
    /// By open span: the sampled stacks of the spans that have ended in it.
    sampled_inside: HashMap<SpanId, Vec<&'a SampledStack>>,
    /// The times of the stacks that are more than a path of spans.
    named: BTreeMap<Vec<String>, u128>,
}

impl<'a> Folder<'a> {
    fn add(&mut self, path: Path, time: u64) {
        self.times.resize(self.paths.count(), 0);
        self.times[path] += u128::from(time);
    }

    /// Whether a span is known only because it is one of the worst, or was near one, and was not asked for.
    fn is_outlier<T>(&self, closed: &Closed<'_, T>) -> bool {
        let run = closed.entry.run;
        if run.status.stories.is_empty() || self.filter.tests_values() {
            return false;
        }
        let thread = match closed.ending {
            Ending::On { thread, .. } => thread,
            Ending::Lost => closed.entry.thread,
            Ending::Never | Ending::Later => return false,
        };
        let begun = thread.batches.partition_point(|it| run.time(it.start) <= closed.end);
        let has_ordinary_records =
            || run.history_start(thread).is_none_or(|start| start <= self.filter.until);
        thread.batches[..begun].last().is_some_and(|it| it.is_excerpt) && has_ordinary_records()
    }

    /// A span's sampled stacks, less the time that the spans inside it have of each.
    fn own_samples<'t: 'a, T>(
        &mut self,
        closed: &Closed<'t, T>,
        parent: Option<SpanId>,
    ) -> Vec<SampledStack> {
        let Some(id) = closed.entry.span_id() else { return Vec::new() };
        let inside = self.sampled_inside.remove(&id).unwrap_or_default();
        let all = Vec::from_iter(closed.entry.run.stacks.of_span(id.thread, id.number));
        let less_inside = |&stack: &&SampledStack| {
            let is_same = |it: &&&SampledStack| {
                (it.first <= stack.last && stack.first <= it.last)
                    && (it.serial, it.state, &it.frames)
                        == (stack.serial, stack.state, &stack.frames)
            };
            let time = inside.iter().filter(is_same).map(|it| it.time);
            SampledStack { time: time.fold(stack.time, u64::saturating_sub), ..stack.clone() }
        };
        let own = all.iter().map(less_inside).filter(|it| it.time > 0).collect();
        let passed_on = if all.is_empty() { inside } else { all };
        if let Some(parent) = parent.filter(|_| !passed_on.is_empty()) {
            self.sampled_inside.entry(parent).or_default().extend(passed_on);
        }
        own
    }

    /// Shares at most `own_time` among a span's functions, on top of `names`. Returns what is left.
    fn add_functions(&mut self, names: &[String], stacks: &[Stack<'_>], own_time: u64) -> u64 {
        let sampled: u128 = stacks.iter().map(|it| u128::from(it.duration)).sum();
        let mut left = own_time;
        for stack in stacks {
            let time = u128::from(stack.duration) * sampled.min(own_time.into()) / sampled.max(1);
            let blocked = (stack.state == ThreadState::Blocked).then(|| BLOCKED.to_owned());
            let mut functions = stack.functions();
            functions.pop_if(|wrapper| Some(*wrapper) == stack.call.as_deref());
            let functions = functions.into_iter().map(String::from);
            let names = names.iter().cloned().chain(functions).chain(stack.call_text().or(blocked));
            *self.named.entry(names.collect()).or_default() += time;
            left -= time as u64;
        }
        left
    }
}

impl<'t: 'a, 'a> Visitor<'t> for Folder<'a> {
    /// A span's stack, and how many spans that stack has.
    type Data = (Path, usize);

    fn begin(
        &mut self,
        record: &RecordRef<'t, '_>,
        around: &mut Around<'t, Self::Data>,
    ) -> Self::Data {
        let outer = record.run.catalog.site(record.around.site());
        let is_in_stack = !record.is_async() && outer.is_none_or(|it| it.kind == SiteKind::Span);
        let top =
            around.innermost(record).filter(|_| is_in_stack && record.depth > 0).map(|it| it.data);
        let (above, depth) = around.parent(record).map(|it| it.data).or(top).unwrap_or_else(|| {
            let thread = self.programs.map(|all| [&*all[record.run.index], record.thread_name]);
            // A parent that has ended, or whose start is gone, is known by its name.
            let outer = outer.filter(|it| !is_in_stack && self.filter.has_site(record.run, it));
            let is_async = outer.map_or(record.is_async(), |it| it.kind == SiteKind::AsyncSpan);
            let names = thread.into_iter().flatten().chain(is_async.then_some(ASYNC));
            let names = names.chain(outer.map(|it| &*it.name));
            (names.fold(ROOT, |above, name| self.paths.below(above, name)), 0)
        });
        let above = if depth < MAX_DEPTH { above } else { self.paths.above(above) };
        (self.paths.below(above, record.site.map_or("", |it| &it.name)), depth + 1)
    }

    fn wants_values(&self) -> bool {
        self.filter.tests_values()
    }

    fn end(&mut self, closed: &mut Closed<'t, Self::Data>, around: &mut Around<'t, Self::Data>) {
        let (run, path) = (closed.entry.run, closed.span.data.0);
        let samples = match run.has_stacks() {
            true => self.own_samples(closed, around.parent_id(&closed.entry)),
            false => Vec::new(),
        };
        let is_outlier = self.is_outlier(closed);
        if is_outlier && samples.is_empty() || !self.test.passes(&closed.record(), closed.timing())
        {
            return;
        }
        let in_window = closed.span.start.saturating_sub(self.filter.since);
        let before = closed.entry.before().unwrap_or(0).min(in_window);
        if samples.is_empty() {
            self.add(path, closed.own_time());
            if before > 0 {
                let path = self.paths.below(path, BEFORE);
                self.add(path, before);
            }
            return;
        }
        let mut names = self.paths.names(path);
        names.splice(..0, is_outlier.then(|| OUTLIERS.to_owned()));
        let left = self.add_functions(&names, &run.named_stacks(&samples).0, closed.own_time());
        let with_before = [&names[..], &[BEFORE.to_owned()]].concat();
        for (names, time) in [(with_before, before), (names, left)] {
            *self.named.entry(names).or_default() += u128::from(time);
        }
    }
}
