//! The options that choose among a trace's events.

use crate::{
    Error, Result,
    moment::Moment,
    print::{info::parts::time_zone, terminal, time},
};
use ringtape_decoder::{
    source::{Run, Trace},
    stats::{Sites, check_condition, has_field_of, is_about_label, unknown_name},
    stream::{Condition, Filter, Grep, is_span},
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
    /// Up to the end of this day, minute or second, written as for --since
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, help_heading = HEADING)]
    until: Option<Moment>,
}

impl Window {
    /// Whether either option was given.
    pub fn is_set(&self) -> bool {
        self.since.is_some() || self.until.is_some()
    }

    /// Everything in the window.
    pub fn filter(&self, trace: &Trace) -> Result<Filter> {
        let zone = jiff::tz::TimeZone::system();
        let end = || trace.end().max(if trace.is_alive() { sys::now(sys::Clock::Wall) } else { 0 });
        let now = sys::now(sys::Clock::Wall);
        let resolve = |option: &str, moment: Option<Moment>| {
            let times = moment.map(|it| it.resolve(&zone, trace.start(), end, now)).transpose();
            times.map_err(|problem| Error::new(format!("{option}: {problem}")))
        };
        let since = resolve("--since", self.since)?.map_or(0, |it| *it.start());
        let until = resolve("--until", self.until)?.map_or(u64::MAX, |it| *it.end());
        if since > until {
            let hint = match self.since.iter().chain(&self.until).any(Moment::counts_from_end) {
                true => "; 5s counts back from the end, and +5s on from the start",
                false => "",
            };
            let (since, until) = (time::local(since), time::local(until));
            return Err(Error::new(format!("--since ({since}) is after --until ({until}){hint}")));
        }
        let overlaps =
            |run: &Run| run.start() <= until && (run.is_alive() || trace.end_of(run) >= since);
        if self.is_set() && !trace.runs().any(overlaps) {
            let typed = self.since.map_or(("--until", until), |_| ("--since", since));
            let typed = if until < trace.start() { ("--until", until) } else { typed };
            let [at, first, last] = [typed.1, trace.start(), trace.end()].map(time::local);
            let zone = time_zone(trace.start());
            trace.notes.remark(format!(
                "no run lies in that window: {} is {at}, and the trace is from {first} to {last}, in {zone}",
                typed.0
            ));
            trace.take_remarks().into_iter().for_each(terminal::remark);
        }
        Ok(Filter::all().between(since, until))
    }
}

/// `--where` and `--within`.
#[derive(Clone, Default, clap::Args)]
pub struct Conditions {
    /// Only events with such a field: id=4711, 'order.price>=100', 'duration>2ms', 'path~^/api'.
    /// Repeat it, and all must hold
    #[arg(id = "conditions", long = "where", value_name = "CONDITION", help_heading = HEADING)]
    #[arg(long_help = super::help::WHERE.trim_end())]
    all: Vec<Condition>,
    /// Only the spans that meet this condition, and all that lies in them at any depth: id=49.
    /// Repeat it, and one span must meet all
    #[arg(long, value_name = "CONDITION", help_heading = HEADING)]
    within: Vec<Condition>,
}

impl Conditions {
    pub fn is_set(&self) -> bool {
        !self.all.is_empty() || !self.within.is_empty()
    }

    /// What the spans of `--within` pass.
    fn spans(&self) -> Filter {
        self.within.iter().cloned().fold(Filter::all(), Filter::with_condition)
    }

    /// Whether `--within` asks for something that only the end of a span tells.
    pub fn waits_for_ends(&self) -> bool {
        self.spans().tests_durations()
    }

    /// With `--within` this reads the trace's spans.
    pub fn narrow(&self, trace: &Trace, filter: Filter) -> Filter {
        let filter = self.all.iter().cloned().fold(filter, Filter::with_condition);
        if self.within.is_empty() { filter } else { filter.within(trace, &self.spans()) }
    }

    /// These conditions without those about a label of totals, which need not be a field of any event.
    pub fn without_labels(&self, trace: &Trace) -> Self {
        let all = self.all.iter().filter(|it| !is_about_label(trace, it)).cloned().collect();
        Self { all, ..self.clone() }
    }

    /// Refuses a condition that can hold for no event of the trace.
    pub fn check(&self, trace: &Trace) -> Result<()> {
        let sites = Sites::that(trace, |_| true);
        for condition in &self.all {
            check_condition(trace, &sites, condition).map_err(|problem| {
                let instead = match condition.field() {
                    _ if has_field_of(&sites, condition) => None,
                    "target" => Some("--filter"),
                    "tid" => Some("--thread"),
                    "message" | "name" => Some("--grep"),
                    "time" => Some("--since and --until"),
                    "pid" => Some("--pid"),
                    _ => None,
                };
                let instead = instead.map(|option| format!(" (for that, use {option})"));
                Error::new(format!("--where {condition}: {problem}{}", instead.unwrap_or_default()))
            })?;
        }
        self.check_within(trace)
    }

    fn check_within(&self, trace: &Trace) -> Result<()> {
        let spans = Sites::that(trace, is_span);
        for condition in &self.within {
            check_condition(trace, &spans, condition)
                .map_err(|it| it.within(format_args!("--within {condition}: among the spans, ")))?;
        }
        // Hints come before any long read.
        trace.take_remarks().into_iter().for_each(terminal::remark);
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
            ("where", !self.conditions.all.is_empty()),
            ("within", !self.conditions.within.is_empty()),
        ];
        given.into_iter().find_map(|(name, is_given)| is_given.then_some(name))
    }

    /// What all these options let through. It fails if a condition can hold for no event of the trace.
    pub fn checked(&self, trace: &Trace) -> Result<Filter> {
        Ok(self.without_grep(trace)?.with_grep(self.grep()?))
    }

    /// As [`Self::checked`], for a command that applies `--grep` itself.
    pub fn without_grep(&self, trace: &Trace) -> Result<Filter> {
        self.conditions.check(trace)?;
        let filter = self.by_level(trace, self.by_time_and_thread(trace)?)?;
        let narrowed = self.conditions.narrow(trace, filter.clone());
        let has_any = |filter: &Filter| {
            trace.runs.iter().any(|run| run.catalog.sites().any(|it| filter.has_site(run, it)))
        };
        if self.conditions.all.len() > 1 && has_any(&filter) && !has_any(&narrowed) {
            terminal::remark("no event has all the fields that --where names");
        }
        Ok(narrowed)
    }

    /// What all these options let through. The caller checks the conditions, against the sites that it
    /// reads.
    pub fn unchecked(&self, trace: &Trace) -> Result<Filter> {
        let filter = self.by_level(trace, self.by_time_and_thread(trace)?)?;
        self.conditions.check_within(trace)?;
        Ok(self.conditions.narrow(trace, filter).with_grep(self.grep()?))
    }

    /// Whether `--grep`, `--where` or `--within` was given.
    pub fn tests_values(&self) -> bool {
        self.grep.is_some() || self.conditions.is_set()
    }

    /// Narrows a filter by `--level` and `--filter`.
    pub fn by_level(&self, trace: &Trace, filter: Filter) -> Result<Filter> {
        self.filter.iter().for_each(|text| remark_on_unknown_targets(text, trace));
        let filter = self.level.into_iter().fold(filter, Filter::level);
        self.filter.iter().try_fold(filter, |filter, text| filter.targets(text))
    }

    /// What `--since`, `--until` and `--thread` let through.
    pub fn by_time_and_thread(&self, trace: &Trace) -> Result<Filter> {
        let filter = self.window.filter(trace)?;
        if self.thread.is_empty() {
            return Ok(filter);
        }
        // A name may have a comma of its own.
        let names = self.thread.iter().flat_map(|list| typed::items(list).chain([&**list]));
        let filter = filter.threads(names)?;
        let threads =
            || trace.runs.iter().flat_map(|run| run.threads.iter().map(move |it| (run, it)));
        if !threads().any(|(run, thread)| filter.has_thread(run, thread)) {
            let known: std::collections::BTreeSet<_> = threads()
                .flat_map(|(_, it)| it.names.iter().cloned().chain([it.label()]))
                .collect();
            let known = Vec::from_iter(known.into_iter().take(20)).join(", ");
            terminal::remark(format_args!("no thread matches --thread; the trace has: {known}"));
        }
        Ok(filter)
    }

    /// `--grep`, if it was given.
    pub fn grep(&self) -> Result<Option<Grep>> {
        self.grep.as_ref().map(|pattern| Grep::new(pattern, self.ignore_case)).transpose()
    }
}
