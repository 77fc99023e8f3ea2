//! `info` as text and JSON.

use super::{lines::JsonLines, table::Table, time};
use crate::{
    amount::duration,
    source::{Run, ThreadLog, Trace},
    stats::{Unmatched, unmatched_targets, unmatched_triggers},
    stream::{Counts, LossCounts, Tail},
};
use ringtape_format::{
    run::{EndingKind, fact},
    text::escape,
};
use serde_json::{Value, json};
use std::io::{self, Write};

pub fn write_facts(
    trace: &Trace,
    run: &Run,
    loss: &LossCounts,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut table = Table::new(["", ""]);
    let mut row = |name: &str, value: String| {
        if !value.is_empty() {
            table.row([name, &value]);
        }
    };
    let fact = |key| run.info.fact(key);
    row("program", format!("{}, pid {}", run.program(), run.info.pid));
    row("host", format!("{} ({})", fact(fact::HOST), fact(fact::PLATFORM)).trim().to_owned());
    row("run", run.id.clone());
    row("build id", run.build_id().unwrap_or_default());
    row("tags", run.info.tags_text());
    row("forked from", fact(fact::PARENT_RUN));
    row("started", time::local(run.start()));
    let (end, start) = (trace.end_of(run), run.start());
    row("last seen", format!("{}, after {}", time::local(end), duration(end - start)));
    row("state", format!("it {}", run.ending_text()));
    let stepped = "; the wall clock was set back, and earlier times are moved back with it";
    row("clock", fact(fact::CLOCK) + if run.clock.stepped_back { stepped } else { "" });
    let remark = |it: Unmatched| format!("among the sites reached, {}", it.hint);
    row("filter", last_filter(run).to_owned());
    unmatched_targets(run, last_filter(run)).into_iter().for_each(|it| row("", remark(it)));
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
    row("events", summary(&loss.total()));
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

pub fn write_threads(
    trace: &Trace,
    run: &Run,
    loss: &LossCounts,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut stamps = time::Stamps::local();
    for ((thread, counts), tail) in run.threads.iter().zip(&loss.threads).zip(trace.tails(run)) {
        let name = escape(&thread.name);
        writeln!(out, "\nthread {name} (tid {}): {}", thread.tid, summary(counts))?;
        let mut table = Table::new(["", "", ""]).indented(2);
        if let Some(start) = run.history_start(thread).filter(|_| counts.lost() > 0) {
            table.row(["kept from", &stamps.text(start)]);
        }
        for (depth, open) in tail.open.iter().enumerate() {
            let title = format!("{}{}", "  ".repeat(depth), open.record().title());
            table.row(["open since", &stamps.text(open.entry.time), &title]);
        }
        if tail.unlisted > 0 {
            table.row(["", "", &format!("and {} more inside these", tail.unlisted)]);
        }
        if let Some(last) = &tail.last {
            let title = last.record().title();
            table.row([
                "last event",
                &stamps.text(last.entry.time),
                title.lines().next().unwrap_or(""),
            ]);
        }
        table.write(out)?;
    }
    if loss.unknown.lost() > 0 {
        writeln!(out, "\nthreads that left no trace: {}", summary(&loss.unknown))?;
    }
    Ok(())
}

/// `object` with the keys of `counts`.
fn with_counts(mut object: Value, counts: &Counts) -> Value {
    (object["events"], object["lost"]) = (counts.kept.into(), counts.lost().into());
    counts.by_cause().for_each(|(cause, count)| object[cause.as_str()] = count.into());
    object
}

pub fn as_json(trace: &Trace, run: &Run, loss: &LossCounts) -> Value {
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
        "backtrace": run.signal_functions(),
        "filter": run.status.filters.last().map(|it| &it.filter),
        "unmatched_targets": names(unmatched_targets(run, last_filter(run))),
        "trigger": fact(fact::TRIGGER),
        "unmatched_triggers": names(unmatched_triggers(trace, run)),
        "dropped_updates": run.status.dropped_updates,
        "limits_reached": Vec::from_iter(run.status.limits_reached()),
    });
    let mut object = with_counts(object, &loss.total());
    let mut lines = JsonLines::new();
    let thread = |((thread, counts), tail): ((&ThreadLog, &Counts), Tail<'_>)| {
        let object = json!({
            "tid": thread.tid,
            "name": thread.name,
            "kept_from": run.history_start(thread).map(time::rfc_3339),
            "last_event": tail.last.map(|it| lines.value(&it.record())),
            "open": Vec::from_iter(tail.open.iter().map(|it| lines.value(&it.record()))),
            "open_unlisted": tail.unlisted,
        });
        with_counts(object, counts)
    };
    object["threads"] =
        run.threads.iter().zip(&loss.threads).zip(trace.tails(run)).map(thread).collect();
    object
}
