//! The parts of a run's description that `info` prints and the report shows alike.

use crate::print::{
    site::{short_place, with_example},
    table::Table,
    time,
};
use ringtape_decoder::{
    amount::{self, counted, duration},
    stats::{Alike, Info, Unmatched},
    stream::{Counts, Record, timestamp},
};
use ringtape_format::text;

/// How many bytes of a message stand for it in a list.
const MAX_HEADLINE: usize = 160;

/// `5 overwritten, 2 dropped`
pub fn losses(counts: &Counts, number: impl Fn(u64) -> String) -> String {
    let causes = counts.by_cause().filter(|&(_, count)| count > 0);
    Vec::from_iter(causes.map(|it| format!("{} {}", number(it.1), it.0.as_str()))).join(", ")
}

pub fn summary(counts: &Counts) -> String {
    let causes = losses(counts, |it| it.to_string());
    match (counts.lost(), counts.may_lack_more) {
        (0, false) => format!("{} kept, none lost", counts.kept),
        (0, true) => format!("{} kept, an unknown number lost", counts.kept),
        (lost, false) => format!("{} kept, {lost} lost ({causes})", counts.kept),
        (lost, true) => format!("{} kept, at least {lost} lost ({causes})", counts.kept),
    }
}

/// What it means for the rest of the description that the files are cut off.
pub const CUT_OFF: &str =
    "the file is cut off, so threads may have gone on from where they were last seen";

/// The zone that times are shown in, as at `time`: `Europe/Berlin (UTC+01:00)`.
pub fn time_zone(time: u64) -> String {
    let local = timestamp(time).to_zoned_datetime(jiff::tz::TimeZone::system());
    let offset = local.strftime("UTC%:z").to_string();
    match local.time_zone().iana_name() {
        Some("UTC" | "Etc/UTC") => "UTC".to_owned(),
        Some(name) => format!("{name} ({offset})"),
        None => offset,
    }
}

fn first_line(text: &str) -> String {
    text::abridged(text.lines().next().unwrap_or(""), MAX_HEADLINE).into_owned()
}

pub fn headline(record: &Record<'_>) -> String {
    first_line(&record.record().title())
}

/// The run's last words, and the backtrace of a signal that ended it. Not escaped.
pub fn stack(info: &Info<'_>) -> String {
    let last_words = info.postmortem.last_words.as_ref().map(|it| it.record().title());
    let stack = format!("{}{}", last_words.unwrap_or_default(), info.postmortem.backtrace);
    stack.trim_start_matches('\n').to_owned()
}

/// The innermost `room` of the scopes that threads were in, and a `last` event. `stamp` words a time.
pub fn whereabouts(
    threads: &Alike<'_, '_>,
    last: Option<&Record<'_>>,
    room: usize,
    stamp: fn(u64) -> String,
) -> Table {
    let (tail, mut table) = (threads.longest_open(), Table::new(["", "", ""]));
    let label = if threads.0.len() > 1 { "open in all, longest since" } else { "open since" };
    let outer = tail.open.len().saturating_sub(room);
    if outer > 0 {
        table.row([format!("in {}", counted(outer as u64, "outer scope"))]);
    }
    for (depth, open) in tail.open[outer..].iter().enumerate() {
        let title = format!("{}{}", "  ".repeat(depth), open.record().title());
        table.row([label, &stamp(open.entry.time), &title]);
    }
    if tail.unlisted > 0 {
        table.row(["", "", &format!("and {} more inside these", tail.unlisted)]);
    }
    if let Some(last) = last {
        table.row(["last event", &stamp(last.entry.time), &headline(last)]);
    }
    table
}

/// A title, and the first `room` sites of warnings and errors.
pub fn severe_sites(info: &Info<'_>, room: usize) -> (&'static str, Table) {
    let (sites, mut table) = (&info.severe_sites, Table::new([">", "", "", ""]));
    for site in sites.iter().take(room) {
        let format = first_line(&with_example(site.site, site.name, site.example.as_deref()));
        table.row([&amount::count(site.events), site.level, &short_place(&site.place()), &format]);
    }
    if sites.len() > room {
        table.row([format!(
            "and {}: see `stats`",
            counted((sites.len() - room) as u64, "more site")
        )]);
    }
    match sites.iter().all(|site| site.coverage.is_whole_run()) {
        true => ("warnings and errors in the whole run", table),
        false => ("warnings and errors that were counted", table),
    }
}

/// Which spans got their stacks taken, and why other spans did not. With causes off, only a run that
/// has spans open says so.
fn stacks_facts(Info { run, setup, threads, in_flight, .. }: &Info<'_>) -> Vec<String> {
    let mut open = threads.iter().flat_map(|it| &it.tail.open).chain(&in_flight.spans);
    if setup.causes == "off" && !open.any(|it| it.entry.is_span()) {
        return Vec::new();
    }
    let rule = setup.stacks_above_ns.map(|above| {
        let none = !run.has_stacks() && setup.stacks_note.is_none();
        let outcome = if none { "; none was found overdue" } else { "" };
        format!(
            "of spans that are open for {}, if that is unusual for their name{outcome}",
            duration(above)
        )
    });
    let note = setup.stacks_note.as_ref().map(|note| match note.strip_prefix("no stacks: ") {
        Some(reason) => format!("none: {reason}"),
        None => note.clone(),
    });
    rule.into_iter().chain(note).collect()
}

/// What the run is, and how it was told to record.
pub fn facts(info: &Info<'_>) -> Table {
    let Info { run, setup, dropped_updates, .. } = info;
    let mut table = Table::new(["", ""]);
    let mut row = |name: &str, value: Option<&str>| {
        if let Some(value) = value.filter(|it| !it.is_empty()) {
            table.row([name, value]);
        }
    };
    let remark = |it: &Unmatched| format!("among the sites reached, {}", it.hint);
    let [host, platform, clock] =
        [&setup.host, &setup.platform, &setup.clock].map(|it| it.as_deref().unwrap_or_default());
    row("host", Some(format!("{host} ({platform})").trim()));
    row("run", Some(setup.run_id));
    row("build id", setup.build_id.as_deref());
    row("tags", Some(&run.info.tags_text()));
    row("forked from", setup.parent_run_id.as_deref());
    row("started", Some(&time::local(setup.started.0)));
    row("time zone", Some(&time_zone(setup.started.0)));
    let stepped = "; the wall clock was set back, and earlier times are moved back with it";
    row("clock", Some(&[clock, if run.clock.stepped_back { stepped } else { "" }].concat()));
    row("filter", setup.filter);
    setup.unmatched_targets.iter().for_each(|it| row("", Some(&remark(it))));
    let note = setup.causes_note.as_deref().filter(|note| !note.is_empty());
    if let Some(above) = setup.causes_above_ns.filter(|_| setup.causes != "off") {
        row("causes", Some(&format!("{}, of spans above {}", setup.causes, duration(above))));
        row("", note.map(|note| format!("not kernel: {note}")).as_deref());
    } else {
        row("causes", note.map(|note| format!("off: {note}")).as_deref());
    }
    for (at, line) in stacks_facts(info).iter().enumerate() {
        row(if at == 0 { "stacks" } else { "" }, Some(line));
    }
    row("trigger", setup.trigger.as_deref());
    setup.unmatched_triggers.iter().for_each(|it| row("", Some(&remark(it))));
    for path in &setup.files {
        let storage = match setup.storage.as_deref() {
            _ if setup.ring_file.as_ref() != Some(path) => "",
            Some("memory") => " (recorded in memory, which outlives the process but not a reboot)",
            Some("disk") => " (recorded on disk, where writeback can stall a thread)",
            _ => "",
        };
        row("file", Some(&format!("{path}{storage}")));
    }
    row("archive", setup.archive.as_deref());
    row("totals", (*dropped_updates > 0).then_some(&format!("{dropped_updates} updates dropped")));
    table
}
