//! The spans and contexts that a panic happened in, as text.

use crate::{
    live::event::message_of,
    ring::with_writer,
    run::{Run, catalog::CATALOG},
};
use ringtape_format::{
    catalog::MAX_ENTRY,
    link::{Entered, Link},
    record::KEPT_PAYLOAD,
};

/// The most async spans listed. More parents would crowd the backtrace out of the record.
const MAX_ASYNC: usize = 16;

/// A line for each span and context that this thread is in, innermost first. An async span brings its
/// parents.
pub fn describe(run: &Run) -> String {
    let (scopes, entered) = with_writer(|writer| {
        let is_current = writer.epoch() == run.epoch;
        let scopes = Vec::from_iter(writer.scopes.listed().rev().filter(|_| is_current));
        (scopes, if is_current { writer.current.get().entered } else { Entered::NONE })
    });
    let inner = scopes.iter().take_while(|scope| scope.begin.number >= entered.since).count();
    let mut open = Vec::from_iter(scopes.iter().map(|scope| {
        (scope.site(), scope.begin.values.load(scope.site(), &mut [0; KEPT_PAYLOAD]).to_vec())
    }));

    let listed = Vec::from_iter(run.in_flight.spans().take_while(|_| !entered.span.is_none()));
    // The site in a link may change while its span is open.
    let identity = |link: Link| (link.thread(), link.number);
    let find = |link| listed.iter().find(|span| identity(span.own) == identity(link));
    let tasks = std::iter::successors(find(entered.span), |span| find(span.parent));
    let mut tasks =
        Vec::from_iter(tasks.take(MAX_ASYNC).map(|it| (it.own.site(), it.values.clone())));
    if tasks.is_empty() && !entered.span.is_none() {
        tasks.push((entered.span.site(), Vec::new()));
    }
    open.splice(inner..inner, tasks);

    let mut entry = Vec::with_capacity(MAX_ENTRY);
    let lines = open.into_iter().filter_map(|(site, values)| {
        entry.clear();
        entry.extend_from_slice(CATALOG.lock()?.site_entry(site)?);
        Some(format!("\n  in {}", message_of(&entry, &values)))
    });
    lines.collect()
}
