//! `slowest` for people.

use super::{
    causes, lead,
    screen::{self, EVENTS, ScreenRoom},
};
use crate::print::{figures::owner_text, table::Table, terminal, time, width};
use ringtape_decoder::{
    amount::{self, duration},
    source::Trace,
    stats::{
        Figure, Owner,
        slowest::{
            Activity, Children, History, Miss, SlowSpan, Slowest, Story, Stretch, longest_stretches,
        },
    },
    stream::{RawKind, Record, RecordRef},
};
use ringtape_format::{locks, run::fact, text::escape};
use std::io::{self, Write};

/// How many threads a line names: of the silent ones, and of those that `--events` would show.
const NAMED_THREADS: usize = 12;
const NAMED_LEFT_OUT: usize = 3;
/// How many names the child table has inside each of its rows.
const INNER_NAMES: usize = 5;
/// How many stretches off the core a span shows.
const STRETCHES: usize = 5;
pub const UNCERTAIN_RANK: &str = "? spans that are gone may have been slower than these";
pub const THINNED: &str =
    "too long or too large to keep whole: it is thinned, and records in it are missing";
/// Deeper records are not indented further.
const MAX_DEPTH: u32 = 16;

pub fn write_list(trace: &Trace, slowest: &Slowest<'_>, out: &mut impl Write) -> io::Result<()> {
    let Slowest { name, spans, all, is_narrowed, .. } = slowest;
    let among = match is_narrowed {
        true => " of those chosen",
        false if trace.runs.iter().any(|run| run.is_filtered) => {
            " that the snapshot's filter let through"
        }
        false => "",
    };
    let ranked = spans.iter().filter(|it| it.is_ranked).count();
    let many = if ranked == 1 { String::new() } else { format!(" {ranked}") };
    write!(out, "{}: the{many} slowest{among}", escape(name))?;
    if ranked < spans.len() {
        let misses = spans[ranked..].iter().filter_map(|it| it.miss).map(miss_word);
        write!(out, ", and the {} miss", Vec::from_iter(misses).join(" and the "))?;
    }
    if let Some(&[median, p99]) = all.percentiles(&[50.0, 99.0]).as_deref() {
        let (count, [median, p99]) =
            (amount::count(all.count), [median, p99].map(Figure::as_u64).map(duration));
        write!(out, "; the whole run has {count}")?;
        if all.count > spans.len() as u64 {
            write!(out, ", with p50 {median} and p99 {p99}")?;
        }
    }
    writeln!(out, "\n")?;
    let has_causes = spans.iter().any(|span| span.cause().is_some());
    let has_before = spans.iter().any(|span| span.before().is_some());
    let has_deadline = spans.iter().any(|span| span.missed.is_some());
    let is_shown = [true, true, has_before, has_deadline, has_causes, true, true, true];
    let shown = |cells: [&str; 8]| {
        Vec::from_iter(cells.into_iter().zip(is_shown).filter(|it| it.1).map(|it| it.0.to_owned()))
    };
    let mut table = Table::new(shown([
        ">#",
        ">duration",
        ">before call",
        "deadline",
        "cause",
        "started",
        "thread",
        "arguments",
    ]))
    .within(width::SCREEN);
    for (span, rank) in spans.iter().zip(1..) {
        let rank = match span.miss.filter(|_| !span.is_ranked) {
            Some(miss) => miss_word(miss).to_owned(),
            None if span.is_rank_certain => rank.to_string(),
            None => format!("?{rank}"),
        };
        let (started, thread) = (&time::local(span.start)[..26], owner_text(trace, &span.thread));
        let (length, before) =
            (duration(span.duration), span.before().map(duration).unwrap_or_default());
        let missed = span.missed.map_or("", |missed| if missed { "missed" } else { "met" });
        let cause = span.cause().map_or("", causes::name);
        table.row(shown([
            &rank,
            &length,
            &before,
            missed,
            cause,
            started,
            &thread,
            &span.message(),
        ]));
    }
    table.write(out)?;
    if spans.iter().any(|span| span.is_ranked && !span.is_rank_certain) {
        let kept = match slowest.is_by_outcome && spans.iter().any(SlowSpan::has_story) {
            true => "; of the failures among those, only the first and the last are kept",
            false => "",
        };
        writeln!(out, "{UNCERTAIN_RANK}{kept}")?;
    }
    Ok(())
}

pub fn write_title(story: &Story<'_, '_>, out: &mut impl Write) -> io::Result<()> {
    let Story { rank, name, span, .. } = *story;
    let message = span.message();
    let title = if message.is_empty() { name.to_owned() } else { format!("{name}: {message}") };
    let rank = span.is_ranked.then(|| format!("#{rank}"));
    let miss = span.miss.map(|it| format!("the {} miss", miss_word(it)));
    let which = Vec::from_iter(rank.into_iter().chain(miss)).join(", ");
    writeln!(out, "\n{which}  {}  {}", duration(span.duration), escape(&title))?;
    let thinned = story.is_thinned.then(|| THINNED.to_owned());
    lead::lines(story)
        .into_iter()
        .chain(thinned)
        .try_for_each(|it| width::write_wrapped(&format!("  {it}"), out))
}

fn miss_word(miss: Miss) -> &'static str {
    if miss == Miss::First { "first" } else { "last" }
}

/// The longest stretches off the core in the polls of an async span.
pub fn write_stretches(
    trace: &Trace,
    Story { span, off_core, .. }: &Story<'_, '_>,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut table = Table::new([">", "", ""]).indented(4);
    for it in longest_stretches(off_core, STRETCHES) {
        let thread = owner_text(trace, &Owner::of_log(span.run, it.thread));
        table.row([offset(span, it.time), thread, causes::stretch_words(&it)]);
    }
    table.write(out)
}

pub fn write_surroundings(
    trace: &Trace,
    story: &Story<'_, '_>,
    room: ScreenRoom,
    out: &mut impl Write,
) -> io::Result<()> {
    let Story { span, around, off_core, .. } = story;
    write_children(story, out)?;
    let label = |it: &Activity<'_>| owner_text(trace, &it.owner);
    let stretches =
        |it: &Activity<'_>| if it.is_own && span.is_plain() { &off_core[..] } else { &[] };
    let is_silent =
        |it: &&Activity<'_>| it.count() == 0 && it.inside.is_empty() && stretches(it).is_empty();
    let has_neighbour = |it: &Activity<'_>| screen::nearest(span, it).is_some();
    let (ended, going): (Vec<_>, Vec<_>) =
        around.threads.iter().partition(|it| it.has_ended && it.count() == 0);
    let (mut silent, mut active): (Vec<_>, Vec<_>) =
        going.into_iter().partition(|it| is_silent(it) && !has_neighbour(it));
    let mut left_out = room.leave_out(span, &mut active);
    silent.extend(left_out.extract_if(.., |it| is_silent(&&**it)));
    for activity in active {
        write_thread(&label(activity), span, activity, stretches(activity), room.columns, out)?;
    }
    if !left_out.is_empty() {
        let threads = amount::counted(left_out.len() as u64, "more thread");
        let events = amount::counted(left_out.iter().map(|it| it.count()).sum(), "event");
        let names = amount::listed(left_out.iter().map(|it| label(it)), NAMED_LEFT_OUT);
        writeln!(
            out,
            "  {threads} with {events}, which `--events {EVENTS}` shows: {}",
            escape(&names)
        )?;
    }
    for history in [History::Whole, History::Gone] {
        let of_history = |it: &&&Activity<'_>| it.history == history;
        for threads in silent.chunk_by(|a, b| a.run.is_filtered == b.run.is_filtered) {
            let threads = Vec::from_iter(threads.iter().filter(of_history));
            if let Some(first) = threads.first() {
                let names = amount::listed(threads.iter().map(|it| label(it)), NAMED_THREADS);
                writeln!(out, "  {}: {}", state(first), escape(&names))?;
            }
        }
    }
    if !ended.is_empty() {
        let names = amount::listed(ended.iter().rev().map(|it| label(it)), NAMED_LEFT_OUT);
        writeln!(out, "  ended shortly before: {}", escape(&names))?;
    }
    if around.has_unknown_threads {
        writeln!(out, "  history gone: threads that are no longer known")?;
    }
    Ok(())
}

/// Where the span's time went.
pub fn write_children(story: &Story<'_, '_>, out: &mut impl Write) -> io::Result<()> {
    let Story { span, around, .. } = story;
    let inside = &around.inside;
    if !inside.children.is_empty() {
        let count = if story.is_whole() { ">count" } else { ">kept" };
        let headings = ["child span", count, ">total", ">share", ">longest", ">at", ""];
        let mut table = Table::new(headings).indented(2).within(width::SCREEN);
        if let Some(before) = span.before() {
            table.row(["(before the call)", "", &duration(before), &share(span, before)]);
        }
        add_children(&mut table, span, &inside.children, 0);
        let rest = inside.outside_children(span);
        let what = match story.is_whole() {
            true => "(outside them)",
            false if span.run.is_filtered => "(outside them, or filtered out)",
            false => "(outside them, or gone)",
        };
        table.row([what, "", &duration(rest), &share(span, rest)]);
        table.write(out)?;
    }
    // Otherwise the children are all among the thread's events.
    if inside.children.iter().any(|it| it.count > 1) && around.threads[0].omitted > 0 {
        let mut table = Table::new(["longest children", ">duration", ">at"]).indented(2);
        for child in inside.longest_children.iter().map(Record::record) {
            let length = duration(child.duration().unwrap_or(0));
            table.row([title(span, &child), length, offset(span, child.time)]);
        }
        table.write(out)?;
    }
    let line = silence(story).map(|words| format!("  longest silence: {}", escape(&words)));
    line.map_or(Ok(()), |line| writeln!(out, "{}", width::cut(&line, width::SCREEN)))
}

fn add_children(table: &mut Table, span: &SlowSpan<'_>, all: &[Children<'_>], level: usize) {
    let (indent, room) = ("  ".repeat(level), if level == 0 { all.len() } else { INNER_NAMES });
    for it in all.iter().take(room) {
        let longest = it.longest.record();
        table.row([
            format!("{indent}{}", it.name),
            amount::count(it.count),
            duration(it.total_ns),
            share(span, it.total_ns),
            duration(it.max_ns),
            offset(span, it.longest.entry.time),
            if is_longest_wait(span, &longest) { String::new() } else { longest.message() },
        ]);
        add_children(table, span, &it.children, level + 1);
    }
    if all.len() > room {
        table.row([format!("{indent}… {} more", all.len() - room)]);
    }
}

fn share(span: &SlowSpan<'_>, time: u64) -> String {
    format!("{:.1}%", (time as f64 * 100.0 / span.duration.max(1) as f64).min(100.0))
}

/// A time from the span's start.
fn offset(span: &SlowSpan<'_>, time: u64) -> String {
    format!("{}{}", if time < span.start { '-' } else { '+' }, duration(time.abs_diff(span.start)))
}

/// The longest silence in words, unless the span holds no record to break it, or mostly began late. Not escaped.
pub fn silence(Story { span, around, .. }: &Story<'_, '_>) -> Option<String> {
    let silence =
        around.inside.longest_silence.as_ref().filter(|_| around.threads[0].count() > 0)?;
    if span.began_late() {
        return None;
    }
    let after = silence.after.record();
    let what = match after.own_id() == span.id {
        true if span.before().is_some() => "the call".to_owned(),
        true => "its start".to_owned(),
        false => moment(span, &after),
    };
    let (length, share) = (duration(silence.duration_ns), share(span, silence.duration_ns));
    Some(format!("{length} ({share}) from {}, after {what}", offset(span, after.time)))
}

/// What happened at a record's time, in words. Not escaped.
fn moment(span: &SlowSpan<'_>, record: &RecordRef<'_, '_>) -> String {
    match (record.kind, record.site) {
        (RawKind::End { .. }, Some(site)) if record.is_async() => {
            format!("the end of {}", site.name)
        }
        (RawKind::End { .. }, _) => format!("the end of {}", record.title()),
        (RawKind::Begin { .. }, _) => format!("the start of {}", title(span, record)),
        _ => record.title(),
    }
}

/// How much a thread recorded meanwhile, as far as that is known.
pub fn state(activity: &Activity<'_>) -> String {
    let events = amount::counted(activity.count(), "event");
    match (activity.history, activity.run.is_filtered) {
        (History::Whole, _) if activity.count() == 0 => "recorded nothing meanwhile".to_owned(),
        (History::Whole, _) => events,
        (History::Partial, true) => format!("{events} in this snapshot"),
        (History::Partial, false) => format!("{events}, and others may be gone"),
        (History::Gone, true) => "nothing in this snapshot".to_owned(),
        (History::Gone, false) => "history gone".to_owned(),
    }
}

/// Whether a record is of a span's longest wait for a lock, whose holder has a line of its own.
fn is_longest_wait(span: &SlowSpan<'_>, record: &RecordRef<'_, '_>) -> bool {
    record.site.is_some_and(locks::is_wait)
        && record.thread.serial == span.thread.serial
        && span.lock.as_ref().is_some_and(|it| it.longest.start == record.time)
}

/// The title of a record near a span. Not escaped.
fn title(span: &SlowSpan<'_>, record: &RecordRef<'_, '_>) -> String {
    let wait = record.site.filter(|_| is_longest_wait(span, record));
    wait.map_or_else(|| record.title(), |site| site.name.clone())
}

pub fn write_thread(
    label: &str,
    span: &SlowSpan<'_>,
    activity: &Activity<'_>,
    stretches: &[Stretch<'_>],
    columns: usize,
    out: &mut impl Write,
) -> io::Result<()> {
    let own = if activity.is_own { ", its own thread" } else { "" };
    writeln!(out, "  {}{own}: {}", escape(label), state(activity))?;

    let all = activity.inside.iter().chain(&activity.events);
    let outermost = all.map(Record::depth).min().unwrap_or(0);
    let cells = |record: &Record<'_>, prefix: &str| {
        let record = record.record();
        let indent = "  ".repeat(record.depth.saturating_sub(outermost).min(MAX_DEPTH) as usize);
        let length = match record.kind {
            RawKind::Begin { duration: Some(nanos) } => format!("  [{}]", duration(nanos)),
            _ if record.is_end_lost => "  [end lost]".to_owned(),
            _ if record.is_span() => "  [no end seen]".to_owned(),
            _ => String::new(),
        };
        [
            offset(span, record.time),
            record.site.map_or(String::new(), |site| site.level.to_string()),
            format!("{indent}{prefix}{}{length}", title(span, &record)),
        ]
    };
    let mut table = Table::new([">", "", ""]).indented(4).within(columns);
    activity.inside.iter().for_each(|record| table.row(cells(record, "in ")));
    let neighbour = |table: &mut Table, record: &Option<Record<'_>>, when: &str| {
        let is_listed = |it: &Record<'_>| {
            let mut listed =
                activity.inside.iter().chain(&activity.events).filter_map(|it| it.entry.span_id());
            listed.any(|id| it.entry.span_id() == Some(id))
        };
        if let Some(it) =
            record.as_ref().filter(|it| screen::distance(span, it).is_some() && !is_listed(it))
        {
            let [offset, level, _] = cells(it, "");
            table.row([offset, level, format!("{when}: {}", moment(span, &it.record()))]);
        }
    };
    neighbour(&mut table, &activity.before, "before");
    let shown = longest_stretches(stretches, STRETCHES);
    let mut waiting = shown.iter().peekable();
    let mut add_stretches = |table: &mut Table, until: u64| {
        while let Some(it) = waiting.next_if(|it| it.time < until) {
            table.row([&*offset(span, it.time), "", &causes::stretch_words(it)]);
        }
    };
    for (record, count) in activity.events.iter().zip(1..) {
        add_stretches(&mut table, record.entry.time);
        table.row(cells(record, ""));
        if activity.omitted > 0 && count == activity.halves().0.len() {
            table.row(["", "", &format!("… {} more", amount::count(activity.omitted))]);
        }
    }
    add_stretches(&mut table, u64::MAX);
    if let more @ 1.. = (stretches.len() - shown.len()) as u64 {
        table.row(["", "", &format!("and {} off its core", amount::counted(more, "shorter time"))]);
    }
    neighbour(&mut table, &activity.after, "after");
    table.write(out)
}

/// Says how to get at surroundings that are gone.
pub fn advise(Slowest { name, spans, .. }: &Slowest<'_>) {
    let least = spans.last().map_or(0, |span| span.duration).max(1);
    let threshold = causes::as_typed(10u64.pow(least.ilog10()));
    let has_trigger = spans.iter().all(|span| span.run.info.facts.contains_key(fact::TRIGGER));
    let (setting, keeps) = match has_trigger {
        true => ("RINGTAPE_ARCHIVE".to_owned(), "keeps everything"),
        false => (format!("RINGTAPE_TRIGGER='{name}>{threshold}'"), "saves them as they happen"),
    };
    terminal::remark(format_args!(
        "some surroundings are gone: --from-events shows the slowest that are left, and a run with {setting} {keeps}"
    ));
}
