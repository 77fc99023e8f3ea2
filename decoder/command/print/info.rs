//! `info` as text and JSON.

use super::{
    figures::severe_json, locks, site::with_plain_fields, stack::without_dependencies,
    table::Table, time,
};
use ringtape_decoder::{
    amount::{self, duration},
    source::{Run, ThreadLog, Trace},
    stats::{
        Alike, InFlight, Postmortem, Stuck, Unmatched, alike_threads, each_thread, severe_sites,
        unmatched_targets, unmatched_triggers,
    },
    stream::{Counts, LossCounts, Record, Tail},
};
use ringtape_format::{
    run::{EndingKind, Limit, fact},
    text::{self, escape},
};
use serde_json::{Value, json};
use std::io::{self, Write};

/// How many sites of warnings and errors are listed. `stats` has all.
const MAX_SITES: usize = 5;
/// How many bytes of a message stand for it in a list.
const MAX_HEADLINE: usize = 160;

/// All that is told of one run.
pub struct Findings<'t, 'a> {
    pub trace: &'t Trace,
    pub run: &'t Run,
    pub loss: &'a LossCounts,
    pub postmortem: &'a Postmortem<'t>,
}

/// What happened, then where each thread was, then what the run is.
pub fn write_text(
    found: &Findings<'_, '_>,
    all_threads: bool,
    out: &mut impl Write,
) -> io::Result<()> {
    let &Findings { trace, run, loss, postmortem } = found;
    write_state(found, out)?;
    write_ending(found, out)?;
    let waits = locks::stuck_text(&Stuck::of(trace, run));
    out.write_all(if waits.is_empty() { b"" } else { b"\nwaiting for locks\n" })?;
    waits.iter().try_for_each(|line| writeln!(out, "  {}", escape(line)))?;
    write_errors(postmortem, out)?;
    write_severe_sites(trace, run, out)?;
    write_in_flight(InFlight::of(trace, run), out)?;
    let list = if all_threads { each_thread } else { alike_threads };
    write_threads(found, &list(trace, run, postmortem.culprit), out)?;
    if loss.unknown.lost() > 0 {
        writeln!(out, "threads that left no trace: {}", summary(&loss.unknown))?;
    }
    writeln!(out)?;
    write_facts(trace, run, out)
}

fn write_state(found: &Findings<'_, '_>, out: &mut impl Write) -> io::Result<()> {
    let &Findings { trace, run, loss, postmortem } = found;
    let (mut table, end) = (Table::new(["", ""]), trace.end_of(run));
    table.row(["program", &format!("{}, pid {}", run.program(), run.info.pid)]);
    table.row(["state", &format!("it {}", run.ending_text())]);
    table.row([
        "last seen",
        &format!("{}, after {}", time::local(end), duration(end - run.start())),
    ]);
    if let caught @ 1.. = postmortem.caught_panics() {
        table.row(["panics", &format!("{} caught", amount::count(caught))]);
    }
    table.row(["events", &summary(&loss.total())]);
    table.write(out)
}

/// The thread that ended the run, with its stack.
fn write_ending(found: &Findings<'_, '_>, out: &mut impl Write) -> io::Result<()> {
    let &Findings { trace, run, postmortem, .. } = found;
    let stack = postmortem.stack();
    if postmortem.culprit.is_some() || !stack.is_empty() {
        writeln!(out)?;
    }
    if let Some(thread) = postmortem.culprit {
        let mut tail = trace.tail_reader(run)(thread);
        tail.last.take_if(|last| postmortem.ends_with(last));
        write_thread(found, thread, &tail, out)?;
    }
    let mut lines = without_dependencies(&stack).into_iter().filter(|line| !line.is_empty());
    lines.try_for_each(|line| writeln!(out, "  {}", escape(&line)))
}

fn write_errors(postmortem: &Postmortem<'_>, out: &mut impl Write) -> io::Result<()> {
    let (errors, mut table) = (postmortem.last_errors(), Table::new(["", "", ""]).indented(2));
    for error in &errors {
        table.row([time::local(error.entry.time), error.entry.thread_label(), headline(error)]);
    }
    out.write_all(if errors.is_empty() { b"" } else { b"\nlast errors\n" })?;
    table.write(out)
}

fn write_severe_sites(trace: &Trace, run: &Run, out: &mut impl Write) -> io::Result<()> {
    let (sites, mut table) =
        (severe_sites(trace, [run]), Table::new([">", "", "", ""]).indented(2));
    let Some(first) = sites.first() else { return Ok(()) };
    let covers =
        if first.coverage.is_whole_run() { "in the whole run" } else { "that were counted" };
    writeln!(out, "\nwarnings and errors {covers}")?;
    for site in sites.iter().take(MAX_SITES) {
        table.row([
            &amount::count(site.events),
            site.level(),
            &site.place(),
            &first_line(&with_plain_fields(site.site, site.title())),
        ]);
    }
    table.write(out)?;
    match sites.len().saturating_sub(MAX_SITES) {
        0 => Ok(()),
        more => writeln!(out, "  and {}: see `stats`", amount::counted(more as u64, "more site")),
    }
}

fn write_in_flight(
    InFlight { oldest, rest }: InFlight<'_>,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut table = Table::new([">open for", "id for `cat --span`", ""]).indented(2);
    for (span, age) in &oldest {
        let id = span.entry.own_id().map(|id| id.to_string()).unwrap_or_default();
        table.row([duration(*age), id, headline(span)]);
    }
    rest.iter().for_each(|rest| table.row([rest]));
    if oldest.is_empty() && rest.is_none() {
        return Ok(());
    }
    writeln!(out, "\nopen async spans, oldest first")?;
    table.write(out)
}

fn write_facts(trace: &Trace, run: &Run, out: &mut impl Write) -> io::Result<()> {
    let mut table = Table::new(["", ""]);
    let mut row = |name: &str, value: String| {
        if !value.is_empty() {
            table.row([name, &value]);
        }
    };
    let fact = |key| run.info.fact(key);
    row("host", format!("{} ({})", fact(fact::HOST), fact(fact::PLATFORM)).trim().to_owned());
    row("run", run.id.clone());
    row("build id", run.build_id().unwrap_or_default());
    row("tags", run.info.tags_text());
    row("forked from", fact(fact::PARENT_RUN));
    row("started", time::local(run.start()));
    let stepped = "; the wall clock was set back, and earlier times are moved back with it";
    row("clock", fact(fact::CLOCK) + if run.clock.stepped_back { stepped } else { "" });
    let remark = |it: Unmatched| format!("among the sites reached, {}", it.hint);
    row("filter", last_filter(run).to_owned());
    unmatched_targets(run, last_filter(run)).into_iter().for_each(|it| row("", remark(it)));
    let above = fact(fact::CAUSES_ABOVE).parse().map(duration);
    match (fact(fact::CAUSES), fact(fact::CAUSES_NOTE)) {
        (source, note) if source.is_empty() && !note.is_empty() => {
            row("causes", format!("off: {note}"))
        }
        (source, note) => {
            row(
                "causes",
                above.map(|it| format!("{source}, of spans above {it}")).unwrap_or_default(),
            );
            row("", if note.is_empty() { note } else { format!("not kernel: {note}") });
        }
    }
    row("trigger", fact(fact::TRIGGER));
    unmatched_triggers(trace, run).into_iter().for_each(|it| row("", remark(it)));
    for path in &run.files {
        let storage = match &*fact(fact::STORAGE) {
            _ if trace.ring_path(run) != Some(path) => "",
            "memory" => " (recorded in memory, which outlives the process but not a reboot)",
            "disk" => " (recorded on disk, where writeback can stall a thread)",
            _ => "",
        };
        row("file", format!("{}{storage}", path.display()));
    }
    row("archive", fact(fact::ARCHIVE));
    let updates = run.status.dropped_updates;
    row("totals", if updates > 0 { format!("{updates} updates dropped") } else { String::new() });
    table.write(out)
}

fn last_filter(run: &Run) -> &str {
    run.status.filters.last().map_or("", |it| &it.filter)
}

fn summary(counts: &Counts) -> String {
    match counts.lost() {
        0 => format!("{} kept, none lost", counts.kept),
        lost => {
            format!("{} kept, {lost} lost ({})", counts.kept, counts.causes(|it| it.to_string()))
        }
    }
}

fn first_line(text: &str) -> String {
    text::abridged(text.lines().next().unwrap_or(""), MAX_HEADLINE).into_owned()
}

fn headline(record: &Record<'_>) -> String {
    first_line(&record.record().title())
}

fn write_threads(
    found: &Findings<'_, '_>,
    all: &[Alike<'_>],
    out: &mut impl Write,
) -> io::Result<()> {
    out.write_all(if all.is_empty() && found.loss.unknown.lost() == 0 { b"" } else { b"\n" })?;
    for alike @ Alike { threads, tail } in all {
        if let [thread] = threads[..] {
            write_thread(found, thread, tail, out)?;
            continue;
        }
        let (names, counts) = (alike.names(), summary(&found.loss.of(threads)));
        let last = tail.last.as_ref().map(|it| format!("; last event: {}", headline(it)));
        let line =
            format!("{} threads {names}: {counts}{}", threads.len(), last.unwrap_or_default());
        writeln!(out, "{}", escape(&line))?;
        open_scopes(tail, "open in all, longest since").write(out)?;
    }
    Ok(())
}

fn open_scopes(tail: &Tail<'_>, label: &str) -> Table {
    let mut table = Table::new(["", "", ""]).indented(2);
    for (depth, open) in tail.open.iter().enumerate() {
        let title = format!("{}{}", "  ".repeat(depth), open.record().title());
        table.row([label, &time::local(open.entry.time), &title]);
    }
    if tail.unlisted > 0 {
        table.row(["", "", &format!("and {} more inside these", tail.unlisted)]);
    }
    table
}

fn write_thread(
    found: &Findings<'_, '_>,
    thread: &ThreadLog,
    tail: &Tail<'_>,
    out: &mut impl Write,
) -> io::Result<()> {
    let counts = &found.loss.threads[thread.index];
    write!(out, "thread {} (tid {}): {}", escape(&thread.name), thread.tid, summary(counts))?;
    match found.run.history_start(thread).filter(|_| counts.lost() > 0) {
        Some(start) => writeln!(out, "; kept from {}", time::local(start))?,
        None => writeln!(out)?,
    }
    let mut table = open_scopes(tail, "open since");
    if let Some(last) = &tail.last {
        table.row(["last event", &time::local(last.entry.time), &headline(last)]);
    }
    table.write(out)
}

/// `object` with the keys of `counts`.
fn with_counts(mut object: Value, counts: &Counts) -> Value {
    (object["events"], object["lost"]) = (counts.kept.into(), counts.lost().into());
    counts.by_cause().for_each(|(cause, count)| object[cause.as_str()] = count.into());
    object
}

pub fn as_json(&Findings { trace, run, loss, postmortem }: &Findings<'_, '_>) -> Value {
    let fact = |key| run.info.facts.contains_key(key).then(|| run.info.fact(key));
    let ending = run.status.ending.as_ref();
    let code_of = |kind| ending.filter(|it| it.kind == kind && it.code >= 0).map(|it| it.code);
    let names = |all: Vec<Unmatched>| Vec::from_iter(all.into_iter().map(|it| it.name));
    let object = json!({
        "run_id": run.id,
        "pid": run.info.pid,
        "program": run.program(),
        "host": fact(fact::HOST),
        "build_id": run.build_id(),
        "tags": run.info.tags(),
        "platform": fact(fact::PLATFORM),
        "clock": fact(fact::CLOCK),
        "storage": fact(fact::STORAGE),
        "parent_run_id": fact(fact::PARENT_RUN),
        "files": Vec::from_iter(run.files.iter().map(|path| path.to_string_lossy())),
        "started": time::rfc_3339(run.start()),
        "last_seen": time::rfc_3339(trace.end_of(run)),
        "ended": run.ended().as_str(),
        "ending": run.own_ending_text(),
        "stop_signal": run.stop_signal(),
        "passed_on_signal": Some(&run.status.stop.passed_on).filter(|name| !name.is_empty()),
        "exit_status": code_of(EndingKind::Exit),
        "signal": ending.filter(|it| it.kind == EndingKind::Signal).map(|it| &it.text),
        "stack_overflow": ending.is_some_and(|it| it.kind == EndingKind::Signal)
            && run.status.has_reached(Limit::Stack),
        "backtrace": run.signal_functions(),
        "filter": run.status.filters.last().map(|it| &it.filter),
        "unmatched_targets": names(unmatched_targets(run, last_filter(run))),
        "trigger": fact(fact::TRIGGER),
        "unmatched_triggers": names(unmatched_triggers(trace, run)),
        "ending_tid": postmortem.culprit.map(|thread| thread.tid),
        "panics": postmortem.caught_panics(),
        "last_errors": Vec::from_iter(postmortem.last_errors().iter().map(|it| json!(it))),
        "severe_sites": Vec::from_iter(severe_sites(trace, [run]).iter().map(severe_json)),
        "dropped_updates": run.status.dropped_updates,
        "limits_reached": Vec::from_iter(run.status.limits_reached()),
    });
    let mut object = with_counts(object, &loss.total());
    object["causes"] = fact(fact::CAUSES).unwrap_or("off".into()).into();
    object["causes_above_ns"] =
        fact(fact::CAUSES_ABOVE).and_then(|it| it.parse::<u64>().ok()).into();
    object["causes_note"] = fact(fact::CAUSES_NOTE).into();
    object["open_async"] = run.open_async().map(|it| json!(it)).collect();
    [object["lock_waits"], object["deadlocks"]] = {
        let it = Stuck::of(trace, run);
        [json!(it.lock_waits), json!(it.deadlocks)]
    };
    object["open_async_unlisted"] = run.status.in_flight.unlisted.into();
    let thread = |((thread, counts), tail): ((&ThreadLog, &Counts), Tail<'_>)| {
        let object = json!({
            "tid": thread.tid,
            "name": thread.name,
            "kept_from": run.history_start(thread).map(time::rfc_3339),
            "last_event": tail.last.map(|it| json!(it)),
            "open": Vec::from_iter(tail.open.iter().map(|it| json!(it))),
            "open_unlisted": tail.unlisted,
        });
        with_counts(object, counts)
    };
    object["threads"] =
        run.threads.iter().zip(&loss.threads).zip(trace.tails(run)).map(thread).collect();
    object
}
