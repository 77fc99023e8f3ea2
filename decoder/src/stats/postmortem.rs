//! What happened to a run: who ended it and with what words, its last errors, and its panics.

use crate::{
    source::{Run, ThreadLog},
    stream::{RawKind, Record, RecordRef},
};
use ringtape_format::{
    catalog::{Site, SiteKind},
    level::Level,
    run::EndingKind,
};
use std::{cmp::Reverse, collections::BTreeMap};

/// So many of the last errors are listed, whatever their sites.
const LATEST: usize = 3;
/// The last of each other site follows, up to so many in all, so that a flood hides no other.
const MAX_ERRORS: usize = 6;

pub struct Postmortem<'t> {
    run: &'t Run,
    /// The thread that ended the run, if that ended badly and the thread had recorded.
    pub culprit: Option<&'t ThreadLog>,
    /// The panic or `fatal!` that ended it.
    pub last_words: Option<Record<'t>>,
    /// By [`source`], oldest first. One more than is listed, as it may be the last words.
    errors: BTreeMap<(u16, u32), Vec<Record<'t>>>,
    panics_read: u64,
}

/// What tells errors apart: their site, and as all panics have one site, a panic's thread.
fn source(site: &Site, thread: &ThreadLog) -> (u16, u32) {
    (site.id, if site.kind == SiteKind::Panic { thread.serial } else { 0 })
}

impl<'t> Postmortem<'t> {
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

    /// Its last words, and the backtrace of a signal that ended it.
    pub fn stack(&self) -> String {
        let last_words = self.last_words.as_ref().map(|words| words.record().title());
        last_words.unwrap_or_default() + &self.run.signal_backtrace()
    }

    /// Whether a record is its last words.
    pub fn ends_with(&self, record: &Record<'_>) -> bool {
        let identity = |it: &Record<'_>| (it.entry.thread.serial, it.entry.number);
        self.last_words.as_ref().is_some_and(|words| identity(words) == identity(record))
    }

    /// The last errors and the panics that it survived, oldest first.
    pub fn last_errors(&self) -> Vec<&Record<'t>> {
        let mut all =
            Vec::from_iter(self.errors.values().flatten().filter(|it| !self.ends_with(it)));
        all.sort_by_key(|it| Reverse((it.entry.time, it.entry.number)));
        let site = |it: &Record<'_>| it.entry.site.map(|site| source(site, it.entry.thread));
        let mut listed: Vec<&Record<'t>> = Vec::new();
        for error in all {
            let is_news = listed.iter().all(|it| site(it) != site(error));
            if listed.len() < LATEST || is_news && listed.len() < MAX_ERRORS {
                listed.insert(0, error);
            }
        }
        listed
    }

    /// How many panics did not end the process. That includes those that ended only their thread.
    pub fn caught_panics(&self) -> u64 {
        let is_panic = |id| self.run.catalog.site(id).is_some_and(|it| it.kind == SiteKind::Panic);
        let counts = self.run.severe_counts.iter().filter(|&(&id, _)| is_panic(id));
        let counted = counts.fold(0, |sum, (_, &count)| count.saturating_add(sum));
        let ending = self.run.status.ending.as_ref().filter(|it| it.kind == EndingKind::Panic);
        let uncaught = ending.map_or(0, |it| it.address.saturating_add(1));
        counted.max(self.panics_read).saturating_sub(uncaught)
    }
}
