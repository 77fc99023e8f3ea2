//! The async spans that a run had open, in words and tables.

use super::parts::headline;
use crate::print::table::Table;
use ringtape_decoder::{
    amount::{self, counted, duration},
    source::Ended,
    stats::Info,
    stream::Record,
};
use std::collections::BTreeMap;

/// How many open spans are listed, unless all are asked for.
const MAX_LISTED: usize = 12;
/// How many spans of one name are listed when not all can be: long-lived connections must not hide the
/// one request that hangs.
const OF_ONE_NAME: usize = 3;
const MAX_NAMES: usize = 5;

/// `44 async spans: 20 checkout, 20 charge, 4 connection`, if there are any. Not escaped.
pub fn summary(Info { in_flight, .. }: &Info<'_>) -> Option<String> {
    let names = in_flight.names.iter().map(|it| format!("{} {}", amount::count(it.count), it.name));
    let mut parts = Vec::from_iter((names.len() > 0).then(|| amount::listed(names, MAX_NAMES)));
    let unlisted = format!("{} that there was no room to keep", amount::count(in_flight.unlisted));
    parts.extend((in_flight.unlisted > 0).then_some(unlisted));
    let count = in_flight.unlisted.saturating_add(in_flight.spans.len() as u64);
    (count > 0).then(|| format!("{}: {}", counted(count, "async span"), parts.join(", ")))
}

/// What marks the spans that the run ended in.
pub fn mark(info: &Info<'_>) -> &'static str {
    if info.postmortem.ended == Ended::Exit { "exited in" } else { "crashed in" }
}

/// A row for each span, in which the spans that the run ended in are marked.
pub fn table<'a, 't: 'a>(
    info: &Info<'t>,
    spans: impl IntoIterator<Item = &'a Record<'t>>,
) -> Table {
    let mut table = Table::new([">open for", "id for `cat --span`", ""]);
    for span in spans {
        let mut title = headline(span);
        if info.in_flight.has_ended_in(span) {
            title += &format!("  <- {} this", mark(info));
        }
        table.row([
            duration(info.in_flight.age_of(span)),
            span.span_id().unwrap_or_default(),
            title,
        ]);
    }
    table
}

/// The spans that the run ended in, and the oldest of each name.
pub fn few(info: &Info<'_>) -> Table {
    let all = &info.in_flight;
    let room = if all.spans.len() > MAX_LISTED { OF_ONE_NAME } else { MAX_LISTED };
    let (mut listed, mut of_name) = (Vec::new(), BTreeMap::<_, usize>::new());
    for span in &all.spans {
        let count = of_name.entry(span.site().map(|site| &site.name)).or_default();
        if all.has_ended_in(span) || *count < room && listed.len() < MAX_LISTED {
            listed.push(span);
            *count += 1;
        }
    }
    let (rest, mut table) = ((all.spans.len() - listed.len()) as u64, table(info, listed));
    if rest > 0 {
        table.row([format!("and {} more: see `info --all-spans`", amount::count(rest))]);
    }
    table
}
