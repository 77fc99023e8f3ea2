//! Which records to read.

use super::{Condition, Grep, SPAN_FIGURES, matcher::SiteTests};
use crate::{
    Error, Result,
    source::{Run, ThreadLog},
};
use regex::Regex;
use ringtape_format::{catalog::Site, filter, level::Level};
use std::sync::Arc;

type SiteTest = Arc<dyn Fn(&Run, &Site) -> bool + Send + Sync>;
type ThreadTest = Arc<dyn Fn(&Run, &ThreadLog) -> bool + Send + Sync>;

/// A window of time, and tests that are asked once for each site and thread. Batches outside the
/// window or of other threads are never read. Marks of loss pass whatever the sites and values.
#[derive(Clone)]
pub struct Selection {
    /// The earliest time.
    pub since: u64,
    /// The latest time, included.
    pub until: u64,
    sites: Vec<SiteTest>,
    threads: Vec<ThreadTest>,
    /// For the records of threads that had several names.
    names: Vec<Regex>,
    conditions: Vec<Arc<Condition>>,
    grep: Option<Arc<Grep>>,
    /// Whether the start and the end of each poll are records too.
    pub has_polls: bool,
    /// Whether it has the stretches in which threads were on no core.
    pub has_off_core: bool,
}

impl Selection {
    /// Everything.
    pub fn all() -> Self {
        let (sites, threads, names, conditions, grep) = Default::default();
        Self {
            since: 0,
            until: u64::MAX,
            sites,
            threads,
            names,
            conditions,
            grep,
            has_polls: false,
            has_off_core: false,
        }
    }

    pub fn with_polls(self) -> Self {
        Self { has_polls: true, ..self }
    }

    pub fn with_off_core(self) -> Self {
        Self { has_off_core: true, ..self }
    }

    /// Narrows it to the times from `since` to `until`.
    pub fn between(self, since: u64, until: u64) -> Self {
        Self { since: self.since.max(since), until: self.until.min(until), ..self }
    }

    /// Narrows it to the sites that pass `test`.
    pub fn sites(mut self, test: impl Fn(&Run, &Site) -> bool + Send + Sync + 'static) -> Self {
        self.sites.push(Arc::new(test));
        self
    }

    /// Narrows it to the threads that pass `test`, which is also asked about [`Run::nobody`].
    pub fn threads(
        mut self,
        test: impl Fn(&Run, &ThreadLog) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.threads.push(Arc::new(test));
        self
    }

    /// Narrows it to this level and those more severe.
    pub fn at_level(self, level: Level) -> Self {
        self.sites(move |_, site| site.level <= level)
    }

    /// Narrows it to what a recorder's filter would let through.
    pub fn allowed_by(self, text: &str) -> Self {
        let text = text.to_owned();
        self.sites(move |_, site| filter::allows(&text, &site.target, site.level))
    }

    /// Narrows it to some threads, by name or id. A `*` in a name matches anything.
    pub fn on_threads(mut self, names: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let names = names.into_iter().map(|it| regex::escape(it.as_ref()).replace(r"\*", ".*"));
        let names = Regex::new(&format!("^(?s:{})$", Vec::from_iter(names).join("|")))
            .map_err(Error::new)?;
        self.names.push(names.clone());
        Ok(self.threads(move |_, thread| thread.serial != 0 && may_match(&names, thread)))
    }

    /// What the name on each record of a thread must match, if that is selected only for some of its names.
    pub fn name_tests(&self, thread: &ThreadLog) -> Vec<Regex> {
        let is_selected = thread.is_renamed() && self.names.iter().all(|it| may_match(it, thread));
        let by_name = |names: &&Regex| is_selected && !names.is_match(&thread.tid.to_string());
        self.names.iter().filter(by_name).cloned().collect()
    }

    /// Whether it has the records that a thread made under one of its names.
    pub fn has_thread_as(&self, run: &Run, thread: &ThreadLog, name: &str) -> bool {
        self.has_thread(run, thread) && self.name_tests(thread).iter().all(|it| it.is_match(name))
    }

    /// The same window and threads, with all their records.
    pub fn of_any_site(&self) -> Self {
        let (threads, names) = (self.threads.clone(), self.names.clone());
        Self { threads, names, ..Self::all().between(self.since, self.until) }
    }

    /// Narrows it to the records for which `condition` holds. See [`Matcher`](super::Matcher).
    pub fn matching(mut self, condition: Condition) -> Self {
        self.conditions.push(Arc::new(condition));
        self
    }

    /// Narrows it to the records whose text matches, if there is a pattern.
    pub fn with_grep(self, grep: Option<Grep>) -> Self {
        Self { grep: grep.map(Arc::new), ..self }
    }

    /// The same sites and values, on any thread, from `since` on.
    pub fn same_sites(&self, since: u64) -> Self {
        Self { since, until: u64::MAX, ..self.on_any_thread() }
    }

    /// The same window and sites, on any thread. Its [`name_tests`](Self::name_tests) stay.
    pub fn on_any_thread(&self) -> Self {
        Self { threads: Vec::new(), ..self.clone() }
    }

    pub fn has_site(&self, run: &Run, site: &Site) -> bool {
        self.sites.iter().all(|test| test(run, site))
            && (self.conditions.is_empty() || SiteTests::new(self, run, site).is_some())
    }

    /// Whether it may leave out some records of a site and keep others.
    pub fn tests_values(&self) -> bool {
        !self.conditions.is_empty() || self.grep.is_some()
    }

    /// Whether a condition may ask for something that only the end of a span tells.
    pub fn tests_durations(&self) -> bool {
        self.conditions.iter().any(|condition| SPAN_FIGURES.contains(&condition.field()))
    }

    pub fn tests_threads(&self) -> bool {
        !self.threads.is_empty()
    }

    /// Whether it asks about sites or messages, which totals do not have.
    pub fn tests_sites_or_text(&self) -> bool {
        !self.sites.is_empty() || self.grep.is_some()
    }

    pub fn without_conditions(&self) -> Self {
        Self { conditions: Vec::new(), ..self.clone() }
    }

    pub fn conditions(&self) -> &[Arc<Condition>] {
        &self.conditions
    }

    pub(super) fn grep(&self) -> Option<&Arc<Grep>> {
        self.grep.as_ref()
    }

    pub fn has_thread(&self, run: &Run, thread: &ThreadLog) -> bool {
        self.threads.iter().all(|test| test(run, thread))
    }
}

fn may_match(names: &Regex, thread: &ThreadLog) -> bool {
    thread.may_be_named(|name| names.is_match(name)) || names.is_match(&thread.tid.to_string())
}
