//! Which records to read.

use super::{
    Condition, Grep, SPAN_FIGURES, SpanId, SpanSet, condition::LEVEL, matcher::SiteTests,
    thread_test::NameTest,
};
use crate::{
    ReadError, Result,
    source::{FilePlace, Run, ThreadLog},
};
use ringtape_format::{batch::Batch, catalog::Site, filter, level::Level};
use std::{
    ops::{Bound, RangeBounds},
    sync::Arc,
    time::SystemTime,
};

/// What is left of the batches from which a figure has taken records as columns.
pub(crate) type Leftovers = foldhash::HashMap<FilePlace, Batch>;

type SiteTest = Arc<dyn Fn(&Run, &Site) -> bool + Send + Sync>;
type ThreadTest = Arc<dyn Fn(&Run, &ThreadLog) -> bool + Send + Sync>;

/// Chooses records as the options of `ringtape cat` do. Each call narrows the filter. Marks of loss and
/// the recorder's notes pass all but its times and threads.
///
/// The filter's tests are asked once for each site and thread. Batches outside its times, or of other
/// threads, are never read.
///
/// ```
/// # let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
/// use ringtape_decoder::Filter;
///
/// let filter = Filter::all().matching("id=2")?.grep("^match")?;
/// let messages = Vec::from_iter(trace.select(&filter)?.map(|record| record.message()));
/// assert_eq!(messages, ["the filter is now trace_poll", "order 2"]);
/// # Ok::<(), ringtape_decoder::ReadError>(())
/// ```
#[derive(Clone)]
pub struct Filter {
    /// The earliest time.
    pub since: u64,
    /// The latest time, included.
    pub until: u64,
    sites: Vec<SiteTest>,
    threads: Vec<ThreadTest>,
    /// The tests of names, for the records of threads that had several names.
    names: Vec<NameTest>,
    conditions: Vec<Arc<Condition>>,
    grep: Option<Arc<Grep>>,
    /// A record must lie in a span of each of these sets.
    pub(crate) within: Vec<Arc<SpanSet>>,
    /// Whether the start and the end of each poll are records too.
    pub has_polls: bool,
    /// Whether the filter has the stretches in which threads were on no core.
    pub has_off_core: bool,
    /// Whether all open scopes are restated after a gap, and not only those that began in it.
    pub(crate) restates_all: bool,
    /// What figures have left of batches, which is read in place of their batches.
    pub(crate) leftovers: Option<Arc<Leftovers>>,
}

impl Filter {
    /// A filter that passes everything.
    pub fn all() -> Self {
        let (sites, threads, names, conditions, grep, within) = Default::default();
        Self {
            since: 0,
            until: u64::MAX,
            sites,
            threads,
            names,
            conditions,
            grep,
            within,
            has_polls: false,
            has_off_core: false,
            restates_all: false,
            leftovers: None,
        }
    }

    /// Adds the start and the end of each poll.
    pub fn with_polls(self) -> Self {
        Self { has_polls: true, ..self }
    }

    /// Adds the stretches in which threads were on no core.
    pub fn with_off_core(self) -> Self {
        Self { has_off_core: true, ..self }
    }

    /// Narrows the filter to the times from `since` to `until`.
    pub fn between(self, since: u64, until: u64) -> Self {
        Self { since: self.since.max(since), until: self.until.min(until), ..self }
    }

    /// Narrows the filter to a range of time. Reading seeks to the range, and does not scan.
    pub fn during(self, times: impl RangeBounds<SystemTime>) -> Self {
        let nanos = |bound: Bound<&SystemTime>, unbounded: u64, inward: i64| {
            let (Bound::Included(time) | Bound::Excluded(time)) = bound else { return unbounded };
            let nanos = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
            let step = if matches!(bound, Bound::Excluded(_)) { inward } else { 0 };
            u64::try_from(nanos).unwrap_or(u64::MAX).saturating_add_signed(step)
        };
        self.between(nanos(times.start_bound(), 0, 1), nanos(times.end_bound(), u64::MAX, -1))
    }

    /// Narrows the filter to the sites that pass `test`.
    pub fn sites(mut self, test: impl Fn(&Run, &Site) -> bool + Send + Sync + 'static) -> Self {
        self.sites.push(Arc::new(test));
        self
    }

    /// Narrows the filter to the threads that pass `test`, which is also asked about [`Run::nobody`].
    pub fn threads_that(
        mut self,
        test: impl Fn(&Run, &ThreadLog) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.threads.push(Arc::new(test));
        self
    }

    /// Narrows the filter to this level and those more severe.
    pub fn level(self, level: Level) -> Self {
        self.sites(move |_, site| site.level <= level)
    }

    /// Narrows the filter to what a recorder's filter, such as `info,net=trace`, would let through.
    pub fn targets(self, text: &str) -> Result<Self> {
        filter::check(text).map_err(ReadError::new)?;
        let text = text.to_owned();
        Ok(self.sites(move |_, site| filter::allows(&text, &site.target, site.level)))
    }

    /// Narrows the filter to some threads, by name or id. A `*` in a name matches anything.
    pub fn threads(self, names: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        Ok(self.named(NameTest::any_of(names)?))
    }

    fn named(mut self, test: NameTest) -> Self {
        self.names.push(test.clone());
        self.threads_that(move |_, thread| thread.serial != 0 && test.may_pass(thread))
    }

    /// What the name on each record of a thread must match, if the thread is selected only for some of
    /// its names.
    pub(crate) fn name_tests(&self, thread: &ThreadLog) -> Vec<NameTest> {
        let is_selected = thread.is_renamed() && self.names.iter().all(|it| it.may_pass(thread));
        let by_name = |test: &&NameTest| is_selected && !test.has_id_of(thread);
        self.names.iter().filter(by_name).cloned().collect()
    }

    /// Whether the filter has the records that a thread made under one of its names.
    pub fn has_thread_as(&self, run: &Run, thread: &ThreadLog, name: &str) -> bool {
        self.has_thread(run, thread) && self.name_tests(thread).iter().all(|it| it.passes(name))
    }

    /// Narrows the filter to the records for which a condition holds, written as for `--where`:
    /// `id=4711`, `order.price>=100`, `duration>2ms`, `path~^/api`.
    pub fn matching(self, condition: &str) -> Result<Self> {
        Ok(self.with_condition(condition.parse().map_err(ReadError::new)?))
    }

    /// Narrows the filter to the messages that match a regular expression, or contain it as text. This
    /// replaces any earlier pattern.
    pub fn grep(self, pattern: &str) -> Result<Self> {
        Ok(self.with_grep(Some(Grep::new(pattern, false)?)))
    }

    /// Narrows the filter to the records for which `condition` holds. See [`Matcher`](super::Matcher).
    pub fn with_condition(mut self, condition: Condition) -> Self {
        // Conditions on the thread and on the level are asked once for each thread or site, and totals
        // can answer those on the thread.
        if let Some(test) = condition.on_threads() {
            return self.named(test.clone());
        } else if condition.field() == LEVEL {
            return self.sites(move |_, site| condition.holds_for_level(site.level));
        }
        self.conditions.push(Arc::new(condition));
        self
    }

    /// Narrows the filter to the records whose text matches, if there is a pattern.
    pub fn with_grep(self, grep: Option<Grep>) -> Self {
        Self { grep: grep.map(Arc::new), ..self }
    }

    /// The same sites and values, on any thread, from `since` on.
    pub fn same_sites(&self, since: u64) -> Self {
        Self { since, until: u64::MAX, ..self.on_any_thread() }
    }

    /// The same window and sites, on any thread. Its tests of a renamed thread's names stay.
    pub fn on_any_thread(&self) -> Self {
        Self { threads: Vec::new(), ..self.clone() }
    }

    /// Whether a span is among those that [`within`](Self::within) has left.
    pub(crate) fn is_within(&self, span: SpanId) -> bool {
        self.within.iter().all(|members| members.has_span(span))
    }

    /// Whether any record of a site may pass.
    pub fn has_site(&self, run: &Run, site: &Site) -> bool {
        self.sites.iter().all(|test| test(run, site))
            && (self.conditions.is_empty() || SiteTests::new(self, run, site).is_some())
    }

    /// Whether the filter may leave out some records of a site and keep others.
    pub fn tests_values(&self) -> bool {
        !self.conditions.is_empty() || self.grep.is_some() || !self.within.is_empty()
    }

    /// Whether a condition may ask for something that only the end of a span tells.
    pub fn tests_durations(&self) -> bool {
        self.conditions.iter().any(|condition| SPAN_FIGURES.contains(&condition.field()))
    }

    pub(crate) fn tests_threads(&self) -> bool {
        !self.threads.is_empty()
    }

    /// Whether the filter asks about sites or messages, which totals do not have.
    pub fn tests_sites_or_text(&self) -> bool {
        !self.sites.is_empty() || self.grep.is_some() || !self.within.is_empty()
    }

    pub(crate) fn without_conditions(&self) -> Self {
        Self { conditions: Vec::new(), ..self.clone() }
    }

    /// The conditions on values, and on how spans ended.
    pub fn conditions(&self) -> &[Arc<Condition>] {
        &self.conditions
    }

    pub(super) fn pattern(&self) -> Option<&Arc<Grep>> {
        self.grep.as_ref()
    }

    /// Whether any record of a thread may pass.
    pub fn has_thread(&self, run: &Run, thread: &ThreadLog) -> bool {
        self.threads.iter().all(|test| test(run, thread))
    }
}
