//! `info` as text.

pub mod in_flight;
pub mod overdue;
pub mod parts;

use super::{
    coverage::{coverage_text, times_text},
    locks::stuck_text,
    table::Table,
    time,
};
use parts::{headline, summary};
use ringtape_decoder::{
    amount::{self, duration},
    source::Trace,
    stats::{Alike, Coverage, Info, NameCount, ThreadInfo},
    stream::Record,
};
use ringtape_format::text::escape;
use std::io::{self, Write};

/// How many sites of warnings and errors are listed. `stats` has all.
const MAX_SITES: usize = 5;
/// How many covered stretches are listed, and how many names of spans in one line.
const MAX_STRETCHES: usize = 3;
const MAX_SPAN_NAMES: usize = 5;

/// What `info` lists in full, where it would otherwise fold or count.
#[derive(Clone, Copy, clap::Args)]
pub struct Unfolded {
    /// List every thread, and fold none that are alike
    #[arg(long)]
    all_threads: bool,
    /// List every open async span
    #[arg(long)]
    all_spans: bool,
}

/// What happened, then where each thread was, then what the run is.
pub fn write_text(
    trace: &Trace,
    info: &Info<'_>,
    unfolded: Unfolded,
    out: &mut impl Write,
) -> io::Result<()> {
    state(trace, info).write(out)?;
    write_ending(info, out)?;
    let mut waits = Table::new([""]);
    stuck_text(&info.stuck).iter().for_each(|line| waits.row([line]));
    let mut overdue = Table::new([""]);
    overdue::lines(info, unfolded.all_threads).iter().for_each(|line| overdue.row([line]));
    let mut errors = Table::new(["", "", ""]);
    for error in &info.postmortem.last_errors {
        errors.row([time::local(error.entry.time), error.entry.thread_label(), headline(error)]);
    }
    let spans = match unfolded.all_spans {
        true => in_flight::table(info, &info.in_flight.spans),
        false => in_flight::few(info),
    };
    let sections = [
        ("waiting for locks", waits),
        (overdue::TITLE, overdue),
        ("last errors", errors),
        parts::severe_sites(info, MAX_SITES),
        ("open async spans, oldest first", spans),
    ];
    for (title, table) in sections.into_iter().filter(|(_, table)| !table.rows().is_empty()) {
        writeln!(out, "\n{title}")?;
        table.indented(2).write(out)?;
    }
    let each_alone = || info.other_threads().map(|thread| Alike(vec![thread])).collect();
    let threads = if unfolded.all_threads { each_alone() } else { info.alike_threads() };
    let unknown = info.of_unknown_threads;
    out.write_all(if threads.is_empty() && unknown.lost() == 0 { b"" } else { b"\n" })?;
    threads.iter().try_for_each(|alike| write_alike(alike, out))?;
    if unknown.lost() > 0 {
        writeln!(out, "threads that left no trace: {}", summary(&unknown))?;
    }
    writeln!(out)?;
    parts::facts(info).write(out)
}

fn state(trace: &Trace, info: &Info<'_>) -> Table {
    let Info { setup, postmortem, last_seen, counts, .. } = info;
    let mut table = Table::new(["", ""]);
    let length = duration(last_seen.0 - setup.started.0);
    table.row(["program", &format!("{}, pid {}", setup.program, setup.pid)]);
    table.row(["state", &format!("it {}", postmortem.ending)]);
    table.row(["last seen", &format!("{}, after {length}", time::local(last_seen.0))]);
    if postmortem.panics > 0 {
        table.row(["panics", &format!("{} caught", amount::count(postmortem.panics))]);
    }
    table.row(["events", &summary(counts)]);
    if !info.coverage.holes().is_empty() {
        add_coverage(trace, &info.coverage, &mut table);
    }
    if counts.lost() > 0 && !info.stories.is_empty() {
        table.row([
            "stories",
            &format!("worst spans kept for `slowest`: {}", by_name(&info.stories)),
        ]);
    }
    if !info.failed_spans.is_empty() {
        let least = if info.coverage.is_whole_run() { "" } else { "at least " };
        let (names, command) = (by_name(&info.failed_spans), "slowest NAME --where outcome=error");
        table.row(["failed", &format!("{least}{names}: see `{command}`")]);
    }
    if info.cut_off {
        table.row(["", parts::CUT_OFF]);
    } else if info.run.is_filtered {
        table.row(["", "the file is a filtered snapshot, and what it left out is not counted"]);
    }
    if let Some(words) = in_flight::summary(info) {
        table.row(["in flight", &words]);
    }
    for (depth, span) in info.in_flight.spans_ended_in().enumerate() {
        let (indent, id) = ("  ".repeat(depth), span.span_id().unwrap_or_default());
        let label = if depth == 0 { in_flight::mark(info) } else { "" };
        table.row([label, &format!("{indent}{}  [{id}]", headline(span))]);
    }
    table
}

/// `18 of put, 5 of stall`
fn by_name(spans: &[NameCount<'_>]) -> String {
    let each = spans.iter().map(|it| format!("{} of {}", amount::count(it.count), it.name));
    amount::listed(each, MAX_SPAN_NAMES)
}

/// The stretches in which no thread lacks a record: only the latest stretches, if they are many.
fn add_coverage(trace: &Trace, coverage: &Coverage, table: &mut Table) {
    let all = coverage.stretches();
    let meaning = if all.is_empty() { "" } else { ", in which no thread lacks a record" };
    table.row(["covers", &(coverage_text(trace, coverage) + meaning)]);
    let earlier = all.len().saturating_sub(MAX_STRETCHES);
    if earlier > 0 {
        table.row(["", &format!("  … {earlier} earlier")]);
    }
    for it in all[earlier..].iter().filter(|_| all.len() > 1) {
        table.row(["", &format!("  {}", times_text((it.since.0, it.until.0)))]);
    }
}

/// The thread that ended the run, with its stack.
fn write_ending(info: &Info<'_>, out: &mut impl Write) -> io::Result<()> {
    let stack = parts::stack(info);
    if info.culprit().is_some() || !stack.is_empty() {
        writeln!(out)?;
    }
    if let Some(thread) = info.culprit() {
        let last = thread.tail.last.as_ref().filter(|last| !info.postmortem.ends_with(last));
        write_thread(thread, last, out)?;
    }
    let mut lines = stack.lines().filter(|line| !line.is_empty());
    lines.try_for_each(|line| writeln!(out, "  {}", escape(line)))
}

fn write_alike(alike: &Alike<'_, '_>, out: &mut impl Write) -> io::Result<()> {
    if let [thread] = alike.0[..] {
        return write_thread(thread, alike.last_event(), out);
    }
    let (count, names, counts) = (alike.0.len(), alike.names(), summary(&alike.counts()));
    let last = alike.last_event().map(|it| format!("; last event: {}", headline(it)));
    let line = format!("{count} threads {names}: {counts}{}", last.unwrap_or_default());
    writeln!(out, "{}", escape(&line))?;
    parts::whereabouts(alike, None, usize::MAX, time::local).indented(2).write(out)
}

fn write_thread(
    thread: &ThreadInfo<'_>,
    last: Option<&Record<'_>>,
    out: &mut impl Write,
) -> io::Result<()> {
    let ThreadInfo { name, tid, counts, kept_from, .. } = thread;
    let space = if name.is_empty() { "" } else { " " };
    write!(out, "thread {}{space}(tid {tid}): {}", escape(name), summary(counts))?;
    match kept_from.filter(|_| counts.lost() > 0) {
        Some(start) => {
            let earlier = if thread.has_earlier_records() { ", and some from before" } else { "" };
            writeln!(out, "; kept from {}{earlier}", time::local(start.0))?;
        }
        None => writeln!(out)?,
    }
    parts::whereabouts(&Alike(vec![thread]), last, usize::MAX, time::local).indented(2).write(out)
}
