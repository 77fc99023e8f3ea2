//! Folded stacks, for flame graphs: `outer;inner 1200`, in nanoseconds of self time.

use crate::Result;
use foldhash::HashMap;
use ringtape_decoder::{
    source::Trace,
    spans::{Closed, OpenSpans, with_async_ends},
    stream::{Entry, Filter, Matcher},
};
use ringtape_format::{catalog::SiteKind, text};
use std::io::Write;

/// A deeper stack keeps its outermost frames and its innermost one.
const MAX_FRAMES: usize = 128;
/// Stands below an async span that has no parent.
const ASYNC: &str = "[async]";

/// An open span's stack, and its values if a condition asks about them.
type Open = (usize, Vec<u8>);

struct Stack<'t> {
    below: usize,
    name: &'t str,
    /// How many spans it has.
    depth: usize,
    self_time: u128,
}

/// Each stack once, as the one below it and a name. The first is empty.
struct Stacks<'t> {
    all: Vec<Stack<'t>>,
    places: HashMap<(usize, &'t str), usize>,
}

impl<'t> Stacks<'t> {
    fn push(&mut self, below: usize, name: &'t str, spans: usize) -> usize {
        let below = if self.all[below].depth >= MAX_FRAMES { self.all[below].below } else { below };
        *self.places.entry((below, name)).or_insert_with(|| {
            self.all.push(Stack {
                below,
                name,
                depth: self.all[below].depth + spans,
                self_time: 0,
            });
            self.all.len() - 1
        })
    }

    fn names(&self, stack: usize) -> Vec<&'t str> {
        let stacks = std::iter::successors(Some(stack), |&at| Some(self.all[at].below));
        let mut names =
            Vec::from_iter(stacks.take_while(|&at| at != 0).map(|at| self.all[at].name));
        names.reverse();
        names
    }
}

/// With `by_thread`, stacks begin with the names of the program and thread of their outermost span.
pub fn write(trace: &Trace, filter: &Filter, by_thread: bool, out: &mut impl Write) -> Result<()> {
    let programs = Vec::from_iter(trace.runs.iter().map(|run| run.program()));
    // Events stay selected: they show how long a span went on before a gap.
    let filter = filter.clone().sites(|_, site| site.kind != SiteKind::Context);
    let matcher = Matcher::for_scopes(trace, &filter);
    let mut stacks = Stacks {
        all: vec![Stack { below: 0, name: "", depth: 0, self_time: 0 }],
        places: HashMap::default(),
    };
    let add = |stacks: &mut Stacks<'_>, closed: Closed<'_, '_, Open>| {
        let (Entry { run, site, .. }, (stack, values)) = (closed.span.entry, &closed.span.data);
        let passes = |(matcher, site): (&Matcher<'_>, _)| {
            matcher.matches_values(run, site, values, closed.timing())
        };
        if matcher.as_ref().zip(site).is_none_or(passes) {
            stacks.all[*stack].self_time += u128::from(closed.own_time());
        }
    };
    let (mut merge, mut open) =
        (with_async_ends(trace, &filter), OpenSpans::<Open>::new(trace, &filter));
    while let Some(record) = merge.next() {
        let is_new = record.span_id().is_some_and(|id| record.opens() || open.get(id).is_none());
        let mut stack = 0;
        if let Some(site) = record.site.filter(|_| is_new) {
            let outer = record.run.catalog.site(record.around.site());
            let parent = record.parent_id().and_then(|id| open.get(id).map(|it| it.data.0));
            let is_in_stack =
                !record.is_async() && outer.is_none_or(|it| it.kind == SiteKind::Span);
            let top = open
                .of_thread(&record)
                .and_then(<[_]>::last)
                .filter(|_| is_in_stack && record.depth > 0);
            stack = parent.or(top.map(|it| it.data.0)).unwrap_or_else(|| {
                let mut roots = Vec::new();
                if by_thread {
                    roots.extend([&*programs[record.run.index], record.thread_name]);
                }
                // A parent that has ended, or whose start is gone, is known by its name.
                let outer = outer.filter(|it| !is_in_stack && filter.has_site(record.run, it));
                roots.extend(
                    (outer.map_or(site.kind, |it| it.kind) == SiteKind::AsyncSpan).then_some(ASYNC),
                );
                roots.extend(outer.map(|it| &*it.name));
                roots.into_iter().fold(0, |below, name| stacks.push(below, name, 0))
            });
            stack = stacks.push(stack, &site.name, 1);
        }
        let values = || if matcher.is_some() { record.payload.to_vec() } else { Vec::new() };
        open.follow(&record, || (stack, values()), |closed| add(&mut stacks, closed));
    }
    open.finish(trace, |closed| add(&mut stacks, closed));

    let timed = stacks.all.iter().enumerate().filter(|(_, it)| it.self_time > 0);
    let mut times = Vec::from_iter(timed.map(|(at, it)| (stacks.names(at), it.self_time)));
    times.sort_unstable();
    for (stack, time) in times {
        writeln!(out, "{} {time}", Vec::from_iter(stack.into_iter().map(frame)).join(";"))?;
    }
    Ok(())
}

/// A name that flame graph tools take for one frame.
fn frame(name: &str) -> String {
    let name = text::escape(name.trim()).replace(';', ":");
    match name.rsplit_once(' ') {
        _ if name.is_empty() => "[unnamed]".to_owned(),
        // A last word that is a number would be read as the first count of a differential graph.
        Some((start, last)) if last.bytes().all(|it| it.is_ascii_digit() || it == b'.') => {
            format!("{start}_{last}")
        }
        _ => name,
    }
}
