//! What happened to a run: who ended it and with what words, its last errors, and its panics.

use crate::{
    source::{Backtrace, Ended, Run, ThreadLog},
    stream::{RawKind, Record, RecordRef},
};
use ringtape_format::{
    catalog::{Site, SiteKind},
    level::Level,
    order::OrderBy,
    run::{EndingKind, Limit},
};
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};

/// So many of the last errors are listed, whatever their sites.
const LATEST: usize = 3;
/// The last error of each other site follows, up to so many in all, so that a flood hides no other.
const MAX_ERRORS: usize = 6;

/// How a run ended, and its last errors.
#[derive(Serialize)]
pub struct Postmortem<'t> {
    /// The kind of ending.
    pub ended: Ended,
    /// The ending in words that follow the program's name.
    pub ending: String,
    /// The signal from outside that ended the run, or else that the run was asked to end by.
    pub stop_signal: Option<&'t str>,
    /// The signal that `ringtape record` passed on to the run.
    pub passed_on_signal: Option<&'t str>,
    /// The status that the run exited with.
    pub exit_status: Option<i32>,
    /// The fatal signal that ended the run.
    pub signal: Option<&'t str>,
    /// Whether that signal came of a stack overflow.
    pub stack_overflow: bool,
    /// The stack at that signal.
    pub backtrace: Backtrace<'t>,
    /// The thread that ended the run, if the run ended badly and the thread had recorded.
    pub ending_tid: Option<u32>,
    /// The panic or `fatal!` that ended the run.
    pub last_words: Option<Record<'t>>,
    /// How many panics did not end the process. That includes those that ended only their thread.
    pub panics: u64,
    /// The last errors and the panics that the run survived, oldest first.
    pub last_errors: Vec<Record<'t>>,
}

impl Postmortem<'_> {
    /// Whether a record is the [last words](Self::last_words).
    pub fn ends_with(&self, record: &Record<'_>) -> bool {
        self.last_words.as_ref().is_some_and(|words| is_same(words, record))
    }
}

fn is_same(a: &Record<'_>, b: &Record<'_>) -> bool {
    (a.entry.thread.serial, a.entry.number) == (b.entry.thread.serial, b.entry.number)
}

/// Keeps what a [`Postmortem`] needs of a run's records.
pub(super) struct ErrorLog<'t> {
    run: &'t Run,
    pub culprit: Option<&'t ThreadLog>,
    last_words: Option<Record<'t>>,
    /// The errors by [`source`], oldest first. One more is kept than is listed, as it may be the last
    /// words.
    errors: BTreeMap<(u16, u32), Vec<Record<'t>>>,
    panics_read: u64,
}

/// What tells errors apart: their site, and as all panics have one site, a panic's thread.
fn source(site: &Site, thread: &ThreadLog) -> (u16, u32) {
    (site.id, if site.kind == SiteKind::Panic { thread.serial } else { 0 })
}

impl<'t> ErrorLog<'t> {
    pub fn new(run: &'t Run) -> Self {
        let ending = run.status.ending.as_ref().or(run.status.open_signal.as_ref());
        let failure = ending.filter(|it| !run.is_alive() && (!it.kind.is_clean() || it.code > 0));
        let culprit = failure.and_then(|ending| run.thread_by_tid(ending.tid));
        Self { run, culprit, last_words: None, errors: BTreeMap::new(), panics_read: 0 }
    }

    /// Takes in one of the run's records. They need be in order only within each thread.
    #[inline]
    pub fn see(&mut self, record: &RecordRef<'t, '_>) {
        let Some(site) = record.site.filter(|site| site.level <= Level::Error) else { return };
        if record.kind != RawKind::Event {
            return;
        }
        self.panics_read += u64::from(site.kind == SiteKind::Panic);
        let may_end = match self.run.status.ending.as_ref().map(|ending| ending.kind) {
            Some(EndingKind::Panic) => site.kind == SiteKind::Panic,
            Some(EndingKind::Fatal) => site.level == Level::Fatal,
            _ => false,
        };
        if may_end && self.culprit.is_some_and(|it| it.serial == record.thread.serial) {
            self.last_words = Some(record.keep());
        }
        let last = self.errors.entry(source(site, record.thread)).or_default();
        last.insert(last.partition_point(|it| it.entry.time <= record.time), record.keep());
        last.drain(..last.len().saturating_sub(LATEST + 1));
    }

    pub fn finish(self) -> Postmortem<'t> {
        let (run, status) = (self.run, &self.run.status);
        let named = |signal: &'t String| Some(&**signal).filter(|name| !name.is_empty());
        let signal = status.ending.as_ref().filter(|it| it.kind == EndingKind::Signal);
        Postmortem {
            ended: run.ended(),
            ending: run.ending_text(),
            stop_signal: named(&status.stop.ended_by).or(named(&status.stop.passed_on)),
            passed_on_signal: named(&status.stop.passed_on),
            exit_status: run.exit_status(),
            signal: signal.map(|it| &*it.text),
            stack_overflow: signal.is_some() && status.has_reached(Limit::Stack),
            backtrace: run.signal_backtrace(),
            ending_tid: self.culprit.map(|thread| thread.tid),
            panics: self.caught_panics(),
            last_errors: self.last_errors(),
            last_words: self.last_words,
        }
    }

    fn last_errors(&self) -> Vec<Record<'t>> {
        let mut all = Vec::from_iter(self.errors.values().flatten());
        all.retain(|error| !self.last_words.iter().any(|words| is_same(words, error)));
        all.order_by_key(|it| Reverse((it.entry.time, it.entry.number)));
        let site = |it: &Record<'_>| it.entry.site.map(|site| source(site, it.entry.thread));
        let mut listed: Vec<Record<'t>> = Vec::new();
        for error in all {
            let is_news = listed.iter().all(|it| site(it) != site(error));
            if listed.len() < LATEST || is_news && listed.len() < MAX_ERRORS {
                listed.insert(0, error.clone());
            }
        }
        listed
    }

    fn caught_panics(&self) -> u64 {
        let is_panic = |id| self.run.catalog.site(id).is_some_and(|it| it.kind == SiteKind::Panic);
        let counts = self.run.severe_counts.iter().filter(|&(&id, _)| is_panic(id));
        let counted = counts.fold(0, |sum, (_, &count)| count.saturating_add(sum));
        let ending = self.run.status.ending.as_ref().filter(|it| it.kind == EndingKind::Panic);
        let uncaught = ending.map_or(0, |it| it.address.saturating_add(1));
        counted.max(self.panics_read).saturating_sub(uncaught)
    }
}
