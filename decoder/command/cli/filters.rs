//! The options that choose among a trace's events.

use super::moment::Moment;
use crate::{
    Error, Result,
    print::{terminal, time},
};
use ringtape_decoder::{
    source::Trace,
    stats::{Sites, check_condition, has_field_of, unknown_name},
    stream::{Condition, Filter, Grep},
};
use ringtape_format::{filter, level::Level, typed};
use ringtape_store::sys;

/// Where `--help` lists these options.
pub const HEADING: &str = "Which events";

/// `--since` and `--until`.
#[derive(Clone, Default, clap::Args)]
pub struct Window {
    /// From this time on: 2026-01-31T09:15:02Z, 09:15, 5s (before the end), +5s (after the start)
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, help_heading = HEADING)]
    #[arg(long_help = super::help::SINCE.trim_end())]
    since: Option<Moment>,
    /// Up to this time, written as for --since
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, help_heading = HEADING)]
    until: Option<Moment>,
}

impl Window {
    /// Whether either option was given.
    pub fn is_set(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    /// Everything in the window.
    pub fn selection(&self, trace: &Trace) -> Result<Filter> {
        let zone = jiff::tz::TimeZone::system();
        let end = || trace.end().max(if trace.is_alive() { sys::now(sys::Clock::Wall) } else { 0 });
        let resolve = |option: &str, moment: Option<Moment>| {
            let time = moment.map(|it| it.resolve(&zone, trace.start(), end)).transpose();
            time.map_err(|problem| Error::new(format!("{option}: {problem}")))
        };
        let since = resolve("--since", self.since)?.unwrap_or(0);
        let until = resolve("--until", self.until)?.unwrap_or(u64::MAX);
        if since > until {
            let hint = match (self.since, self.until) {
                (Some(Moment::BeforeEnd(_)), _) | (_, Some(Moment::BeforeEnd(_))) => {
                    "; 5s counts back from the end, and +5s on from the start"
                }
                _ => "",
            };
            let (since, until) = (time::local(since), time::local(until));
            return Err(Error::new(format!("--since ({since}) is after --until ({until}){hint}")));
        }
        Ok(Filter::all().between(since, until))
    }
}

/// `--where`.
#[derive(Clone, Default, clap::Args)]
pub struct Conditions {
    /// Only events with such a field: id=4711, 'order.price>=100', 'duration>2ms', 'path~^/api'.
    /// Repeat it, and all must hold
    #[arg(id = "conditions", long = "where", value_name = "CONDITION", help_heading = HEADING)]
    #[arg(long_help = super::help::WHERE.trim_end())]
    all: Vec<Condition>,
}

impl Conditions {
    pub fn is_set(&self) -> bool {
        !self.all.is_empty()
    }

    pub fn narrow(&self, selection: Filter) -> Filter {
        self.all.iter().cloned().fold(selection, Filter::with_condition)
    }

    /// Refuses one that can hold for no event of the trace.
    pub fn check(&self, trace: &Trace) -> Result<()> {
        let sites = Sites::that(trace, |_| true);
        for condition in &self.all {
            check_condition(trace, &sites, condition).map_err(|problem| {
                let instead = match condition.field() {
                    _ if has_field_of(&sites, condition) => None,
                    "level" => Some("--level"),
                    "target" => Some("--filter"),
                    "thread" | "tid" => Some("--thread"),
                    "message" | "name" => Some("--grep"),
                    "time" => Some("--since and --until"),
                    "pid" => Some("--pid"),
                    _ => None,
                };
                let instead = instead.map(|option| format!(" (for that, use {option})"));
                Error::new(format!("--where {condition}: {problem}{}", instead.unwrap_or_default()))
            })?;
        }
        Ok(())
    }
}

/// All of `cat`'s filters but `--last`.
#[derive(Clone, Default, clap::Args)]
pub struct Filters {
    /// Only this level and those more severe
    #[arg(long, help_heading = HEADING)]
    level: Option<Level>,
    /// Only what this filter lets through, such as info,net=trace
    #[arg(long, value_parser = checked_filter, help_heading = HEADING)]
    filter: Option<String>,
    /// Only these threads, by name or id; `*` in a name matches anything
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    thread: Vec<String>,
    /// Only messages that match this regular expression, or contain this text
    #[arg(long, value_name = "PATTERN", allow_hyphen_values = true, help_heading = HEADING)]
    grep: Option<String>,
    /// Let --grep ignore letter case
    #[arg(long, short, requires = "grep", help_heading = HEADING)]
    ignore_case: bool,
    #[command(flatten)]
    pub conditions: Conditions,
    #[command(flatten)]
    pub window: Window,
}

/// A `value_parser` for a filter.
pub fn checked_filter(typed: &str) -> Result<String, String> {
    filter::check(typed).map(|()| typed.trim().to_owned())
}

/// Says which of a filter's targets no site in the trace has.
fn remark_on_unknown_targets(text: &str, trace: &Trace) {
    let known = || trace.runs.iter().flat_map(|run| run.catalog.sites()).map(|site| &site.target);
    filter::remarks(text).for_each(terminal::remark);
    for typed in filter::targets(text) {
        if !known().any(|target| filter::is_within(target, typed)) {
            terminal::remark(unknown_name("event so far with the target", typed, known()));
        }
    }
}

impl Filters {
    /// The name of one of the options that were given, the window aside.
    pub fn event_option(&self) -> Option<&'static str> {
        let given = [
            ("level", self.level.is_some()),
            ("filter", self.filter.is_some()),
            ("thread", !self.thread.is_empty()),
            ("grep", self.grep.is_some()),
            ("where", self.conditions.is_set()),
        ];
        given.into_iter().find_map(|(name, is_given)| is_given.then_some(name))
    }

    /// What all but `--grep` let through.
    pub fn selection(&self, trace: &Trace) -> Result<Filter> {
        self.conditions.check(trace)?;
        let selection = self.by_level(trace, self.by_time_and_thread(trace)?)?;
        let narrowed = self.conditions.narrow(selection.clone());
        let has_any = |selection: &Filter| {
            trace.runs.iter().any(|run| run.catalog.sites().any(|it| selection.has_site(run, it)))
        };
        if self.conditions.all.len() > 1 && has_any(&selection) && !has_any(&narrowed) {
            terminal::remark("no event has all the fields that --where names");
        }
        Ok(narrowed)
    }

    /// What all of them let through. The caller checks the conditions, against the sites that it reads.
    pub fn unchecked(&self, trace: &Trace) -> Result<Filter> {
        let selection = self.by_level(trace, self.by_time_and_thread(trace)?)?;
        Ok(self.conditions.narrow(selection).with_grep(self.grep()?))
    }

    /// Whether `--grep` or `--where` was given.
    pub fn tests_values(&self) -> bool {
        self.grep.is_some() || self.conditions.is_set()
    }

    /// Narrows a selection by `--level` and `--filter`.
    pub fn by_level(&self, trace: &Trace, selection: Filter) -> Result<Filter> {
        self.filter.iter().for_each(|text| remark_on_unknown_targets(text, trace));
        let selection = self.level.into_iter().fold(selection, Filter::level);
        self.filter.iter().try_fold(selection, |selection, text| selection.targets(text))
    }

    /// What `--since`, `--until` and `--thread` let through.
    pub fn by_time_and_thread(&self, trace: &Trace) -> Result<Filter> {
        let selection = self.window.selection(trace)?;
        if self.thread.is_empty() {
            return Ok(selection);
        }
        // A name may have a comma of its own.
        let names = self.thread.iter().flat_map(|list| typed::items(list).chain([&**list]));
        let selection = selection.threads(names)?;
        let threads =
            || trace.runs.iter().flat_map(|run| run.threads.iter().map(move |it| (run, it)));
        if !threads().any(|(run, thread)| selection.has_thread(run, thread)) {
            let known: std::collections::BTreeSet<_> = threads()
                .flat_map(|(_, it)| it.names.iter().cloned().chain([it.label()]))
                .collect();
            let known = Vec::from_iter(known.into_iter().take(20)).join(", ");
            terminal::remark(format_args!("no thread matches --thread; the trace has: {known}"));
        }
        Ok(selection)
    }

    /// `--grep`, if it was given.
    pub fn grep(&self) -> Result<Option<Grep>> {
        self.grep.as_ref().map(|pattern| Grep::new(pattern, self.ignore_case)).transpose()
    }
}
