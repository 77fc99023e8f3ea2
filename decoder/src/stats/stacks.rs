//! The own time of spans, added up by the names of the spans around them.

use crate::{
    Filter, Trace,
    spans::{
        Around, Closed, SpanTest, Visitor, Walk,
        paths::{Path, Paths, ROOT},
    },
    stream::RecordRef,
};
use ringtape_format::catalog::SiteKind;

/// A deeper stack keeps its outermost spans and its innermost one.
const MAX_DEPTH: usize = 128;
/// Stands below an async span that has no parent.
const ASYNC: &str = "[async]";

impl Trace {
    /// Each stack of spans that pass a filter, outermost first, with the nanoseconds that were spent
    /// in its innermost span alone. With `by_thread`, a stack begins with its program and thread.
    pub fn stacks(&self, filter: &Filter, by_thread: bool) -> Vec<(Vec<String>, u128)> {
        let programs = by_thread.then(|| Vec::from_iter(self.runs.iter().map(|run| run.program())));
        // Events stay selected: they show how long a span went on before a gap.
        let filter = &filter.clone().sites(|_, site| site.kind != SiteKind::Context);
        let (test, programs) = (SpanTest::new(self, &filter.on_any_thread()), programs.as_deref());
        let mut stacks = Stacks { filter, test, programs, paths: Paths::new(), times: Vec::new() };
        Walk::new(self, filter).run(&mut stacks);
        let timed = stacks.times.iter().enumerate().filter(|&(_, &time)| time > 0);
        let mut all = Vec::from_iter(timed.map(|(path, &time)| (stacks.paths.names(path), time)));
        all.sort_unstable();
        all
    }
}

struct Stacks<'a> {
    filter: &'a Filter,
    test: SpanTest<'a>,
    /// By run, if stacks begin with them.
    programs: Option<&'a [String]>,
    paths: Paths<'a>,
    /// By path.
    times: Vec<u128>,
}

impl<'t: 'a, 'a> Visitor<'t> for Stacks<'a> {
    /// A span's stack, and how many spans that has.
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

    fn end(&mut self, closed: &mut Closed<'t, Self::Data>, _: &mut Around<'t, Self::Data>) {
        if self.test.passes(&closed.record(), closed.timing()) {
            self.times.resize(self.paths.count(), 0);
            self.times[closed.span.data.0] += u128::from(closed.own_time());
        }
    }
}
