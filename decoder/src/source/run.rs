//! One run of a program, put together from all the files that hold a part of it.

use super::{
    FilePlace, ThreadLog, clock::Clock, file::RunScan, notes::Notes, stacks::StackTable,
    stretches::Stretches, symbols::Symbols,
};
use ringtape_format::{
    archive::parts::{FILTERED_FACT, REDACTED_FACT},
    catalog::{Catalog, Lifetime},
    order::OrderBy,
    run::{RunInfo, Status, Stop, fact},
    severe::EventCopy,
    shapes::Hex,
};
use ringtape_store::archive::segments::is_segment;
use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

/// Why records are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Loss {
    /// Newer records took their place in the ring.
    Overwritten,
    /// The program could not write the records.
    Dropped,
    /// The part of the file that held the records is damaged.
    Damaged,
    /// The files hold only a part of the run. The records are in other files, or were overwritten.
    Elsewhere,
}

impl Loss {
    /// The word that JSON has for this loss, such as `overwritten`.
    pub const fn as_str(self) -> &'static str {
        ["overwritten", "dropped", "damaged", "elsewhere"][self as usize]
    }
}

/// The totals at one moment; [`Trace::totals_at`](super::Trace::totals_at) reads them.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// When the totals were taken, on the monotonic clock: see [`Run::time`].
    pub mono: u64,
    pub place: FilePlace,
}

/// One execution of a program, from `init` on.
pub struct Run {
    /// The run's position in [`Trace::runs`](super::Trace::runs).
    pub index: usize,
    /// What the run said of itself at its start: its pid, tags and settings.
    pub info: RunInfo,
    /// [`RunInfo::id_text`]
    pub id: String,
    /// The run's call sites, totals and modules.
    pub catalog: Catalog,
    /// The catalog's entries as the files have them, to copy them by.
    pub entries: BTreeSet<Box<[u8]>>,
    /// The run's latest state: how it ended, its filters, and its open async spans.
    pub status: Status,
    /// The threads, by serial number, except for those found while following.
    pub threads: Vec<ThreadLog>,
    /// Stands in for the thread of loss whose thread is not known, and of notes about the run.
    pub nobody: ThreadLog,
    /// The files that the run was read from.
    pub files: Vec<PathBuf>,
    /// The totals over time, oldest first. Only archives have them.
    pub samples: Vec<Sample>,
    /// By site id: how many severe events there were in the whole run, as the recorder counted.
    pub severe_counts: BTreeMap<u16, u64>,
    /// The stacks of the run's overdue spans.
    pub(crate) stacks: StackTable,
    /// The map from the run's counter to the time of day.
    pub clock: Clock,
    /// The index of the run's ring file among the trace's files, if the trace has that file.
    pub ring: Option<usize>,
    /// Whether a file has said that the run went on in its ring file.
    pub unfinished: bool,
    /// The notes of the run's trace.
    pub notes: Arc<Notes>,
    pub(super) symbols: Arc<Symbols>,
    by_serial: foldhash::HashMap<u32, usize>,
    /// The earlier names of threads that were read so far, for records to borrow.
    names: elsa::sync::FrozenMap<String, String>,
    /// Whether one of the run's files is a snapshot that has left events out.
    pub is_filtered: bool,
    /// Whether the run is known only from snapshots that have left its values out.
    pub is_redacted: bool,
    pub(super) has_status: bool,
    /// The least of what the run's files have said: one that is whole makes up for those that are cut
    /// off.
    is_cut_off: Option<bool>,
    /// The indexes of [`Self::files`] among the trace's files.
    file_indexes: BTreeSet<usize>,
    stretches: Stretches,
    is_partial: bool,
}

impl Run {
    /// A run without threads or records, until a trace adds its files.
    pub fn new(info: RunInfo, notes: Arc<Notes>, symbols: Arc<Symbols>) -> Self {
        Self {
            index: 0,
            id: info.id_text(),
            info,
            catalog: Catalog::default(),
            entries: BTreeSet::new(),
            status: Status::default(),
            threads: Vec::new(),
            nobody: ThreadLog::default(),
            files: Vec::new(),
            samples: Vec::new(),
            severe_counts: BTreeMap::new(),
            stacks: StackTable::default(),
            clock: Clock::default(),
            ring: None,
            unfinished: false,
            notes,
            symbols,
            by_serial: Default::default(),
            names: Default::default(),
            is_filtered: false,
            is_redacted: false,
            has_status: false,
            is_cut_off: None,
            file_indexes: BTreeSet::new(),
            stretches: Stretches::default(),
            is_partial: false,
        }
    }

    /// Takes in what the trace's file number `file` has said. [`Self::settle`] must follow.
    pub fn add(
        &mut self,
        mut scan: RunScan,
        file: usize,
        path: &PathBuf,
        is_ring: bool,
        room: &mut usize,
    ) {
        // Only the archive's own name can come again, after a rotation.
        if self.file_indexes.insert(file) && (is_segment(path) || !self.files.contains(path)) {
            self.files.push(path.clone());
        }
        if scan.info.facts.remove(FILTERED_FACT).is_some() {
            let remark = "is a filtered snapshot: the run may have had other events too";
            self.notes.remark(format!("{} {remark}", path.display()));
            self.is_filtered = true;
        }
        // A redacted or damaged file says less.
        if scan.info.facts.len() > self.info.facts.len() {
            self.info = scan.info;
        }
        self.is_redacted = self.info.facts.contains_key(REDACTED_FACT);
        self.extend_catalog(&scan.catalog, path, room);
        for ended in std::mem::take(&mut self.catalog.ended_threads).into_values() {
            self.thread_mut(ended.thread.serial).saw(&ended.thread, ended.written, ended.dropped);
        }
        self.extend_catalog(&scan.late_catalog, path, room);
        for (head, within) in &scan.batches {
            let names = scan.names.get(within).map_or(&[][..], |names| names);
            let place = FilePlace { file, within: *within };
            let excerpt_end = scan.excerpt_ends.get(within).copied();
            self.thread_mut(head.thread.serial).add(head, names, excerpt_end, place);
        }
        for (thread, copy) in scan.severe.copies {
            scan.anchors.push(copy.context.anchor);
            self.thread_mut(thread.serial).add_copy(&thread, copy);
        }
        for (site, count) in scan.severe.counts {
            let known = self.severe_counts.entry(site).or_default();
            *known = count.max(*known);
        }
        let start = self.info.start.mono;
        if scan.stacks.into_iter().map(|it| self.stacks.add(it, start)).sum::<usize>() > 0 {
            self.notes.damage(path, "a stack of an overdue span has impossible times");
        }
        let sample = |&(mono, within)| Sample { mono, place: FilePlace { file, within } };
        self.samples.extend(scan.samples.iter().map(sample));
        if let Some(mut status) = scan.status {
            scan.anchors.extend(status.ending.as_ref().map(|ending| ending.at));
            // All else of the thread that began an open async span may be gone.
            status.in_flight.spans.iter().for_each(|span| _ = self.thread_mut(span.own.thread()));
            let rank = |it: &Status| (!it.alive, it.ending.is_some(), it.written);
            let is_later = !self.has_status || rank(&status) >= rank(&self.status);
            // Only an archive has the signals from outside, and a ring file does not unsay them.
            let stop =
                if status.stop == Stop::default() { &self.status.stop } else { &status.stop }
                    .clone();
            // Of an archive's segments, only those that hold the excerpts list the stories.
            let newest = |it: &Status| it.stories.iter().map(|story| story.until).max();
            if !is_ring && self.ring.is_none() && newest(&status) != newest(&self.status) {
                let newer = std::cmp::max_by_key(&status, &self.status, |it| newest(it));
                let stories = newer.stories.clone();
                (status.stories, self.status.stories) = (stories.clone(), stories);
            }
            if is_ring || self.ring.is_none() && is_later {
                (self.status, self.has_status) = (status, true);
            }
            self.status.stop = stop;
        }
        self.ring = self.ring.or(is_ring.then_some(file));
        self.is_cut_off = self.is_cut_off.into_iter().chain(scan.is_cut_off).min();
        self.unfinished |= scan.unfinished;
        self.stretches.add(file, &scan.stretches, scan.is_damaged);
        if let Some(is_excerpt) = scan.snapshot_is_excerpt {
            self.stretches.add_snapshot(is_excerpt);
        }
        let heads = scan.batches.iter().map(|(head, _)| head.anchor);
        self.clock.add(scan.anchors.into_iter().chain(heads).chain([self.info.start]));
    }

    fn extend_catalog(&mut self, entries: &[u8], path: &std::path::Path, room: &mut usize) {
        self.entries.extend(ringtape_format::catalog::entries(entries).map(Box::from));
        if let Err(problem) = self.catalog.extend_within(entries, room) {
            self.notes.damage(path, format_args!("in the catalog, {problem}"));
        }
    }

    fn thread_mut(&mut self, serial: u32) -> &mut ThreadLog {
        let index = *self.by_serial.entry(serial).or_insert(self.threads.len());
        if index == self.threads.len() {
            self.threads.push(ThreadLog { serial, index, ..ThreadLog::default() });
        }
        &mut self.threads[index]
    }

    /// Brings the index up to date with all that was added.
    pub fn settle(&mut self) {
        self.clock.settle();
        self.is_partial = self.stretches.are_partial(self.ring.is_some());
        self.samples.order_by_key(|sample| sample.mono);
        self.samples.dedup_by_key(|sample| sample.mono);
        self.threads.iter_mut().for_each(|thread| thread.settle(&self.clock));
    }

    pub(crate) fn sort_threads(&mut self) {
        self.threads.order_by_key(|thread| thread.serial);
        for (index, thread) in self.threads.iter_mut().enumerate() {
            thread.index = index;
            self.by_serial.insert(thread.serial, index);
        }
    }

    /// The thread with this serial number.
    pub fn thread(&self, serial: u32) -> Option<&ThreadLog> {
        self.by_serial.get(&serial).map(|&index| &self.threads[index])
    }

    /// A name that `thread` had at some time, to last as long as the run.
    pub fn keep_name<'t>(&'t self, thread: &'t ThreadLog, name: String) -> &'t str {
        if name == thread.name {
            return &thread.name;
        }
        self.names.get(&name).unwrap_or_else(|| self.names.insert(name.clone(), name))
    }

    /// The executable's name. Not escaped.
    pub fn program(&self) -> String {
        self.info.fact(fact::PROGRAM)
    }

    /// The executable's build id in hexadecimal. Older files have it only as their first module's.
    pub fn build_id(&self) -> Option<String> {
        let of_module = || Some(Hex(&self.catalog.modules.get(&0)?.build_id).to_string());
        self.info.build_id().or_else(of_module).filter(|id| !id.is_empty())
    }

    /// The time since 1970 of one of the run's monotonic times.
    #[inline]
    pub fn time(&self, mono: u64) -> u64 {
        self.clock.time(mono)
    }

    /// The monotonic time of one of the run's severe events.
    pub fn mono_of(&self, copy: &EventCopy) -> u64 {
        self.clock.mono(&copy.context.anchor, copy.ticks)
    }

    /// When the run began.
    pub fn start(&self) -> u64 {
        self.time(self.info.start.mono)
    }

    /// Whether the run's program was recording at the last look.
    pub fn is_alive(&self) -> bool {
        self.ring.is_some() && self.status.alive
    }

    /// Whether the run's files have lost their end, so that nobody knows how many records are missing.
    pub fn is_cut_off(&self) -> bool {
        self.ring.is_none() && self.is_cut_off == Some(true)
    }

    /// The latest thread that had this id.
    pub fn thread_by_tid(&self, tid: u32) -> Option<&ThreadLog> {
        self.threads.iter().rfind(|thread| thread.tid == tid)
    }

    /// Whether neither the run's ring file nor an archive is among the files.
    pub(super) fn is_only_in_snapshots(&self) -> bool {
        self.ring.is_none() && self.stretches.is_empty()
    }

    /// Why records that were written are not in the files.
    pub fn cause_of_gaps(&self) -> Loss {
        if self.is_partial { Loss::Elsewhere } else { Loss::Overwritten }
    }

    /// How many records are gone with all trace of their threads, and how many such threads dropped.
    pub fn unattributed(&self) -> (u64, u64) {
        let left = |total: u64, part: fn(&ThreadLog) -> u64| {
            self.threads.iter().map(part).fold(total, u64::saturating_sub)
        };
        (left(self.status.written, |it| it.written), left(self.status.dropped, |it| it.dropped))
    }

    /// How many records are gone or were never written, by the index: damage is not counted.
    pub fn lost(&self) -> u64 {
        let (gone, dropped) = self.unattributed();
        let of_threads = self.threads.iter().flat_map(|it| [it.written - it.kept(), it.dropped]);
        of_threads.chain([gone, dropped]).fold(0, u64::saturating_add)
    }

    /// When the first record in a thread's batches was, at the earliest. Excerpts do not count.
    pub fn history_start(&self, thread: &ThreadLog) -> Option<u64> {
        thread.batches.iter().find(|it| !it.is_excerpt).map(|batch| self.time(batch.start))
    }

    /// The time from which the files hold all of a thread's records: zero if none is gone, and `None`
    /// if its last records are.
    pub fn whole_since(&self, thread: &ThreadLog) -> Option<u64> {
        let is_whole_at_end = thread.reach_before(thread.batches.len()) >= thread.written;
        is_whole_at_end.then(|| thread.gap_ends().next_back().map_or(0, |mono| self.time(mono)))
    }

    /// The time from which no thread lacks a record: zero if none ever does.
    pub fn all_whole_since(&self) -> u64 {
        self.threads.iter().map(|it| self.whole_since(it).unwrap_or(u64::MAX)).max().unwrap_or(0)
    }

    /// Whether a thread had begun to record by `until`, and had not ended by `since`, for all that is known.
    pub fn may_have_recorded(&self, thread: &ThreadLog, since: u64, until: u64) -> bool {
        let Lifetime { began, ended } =
            self.catalog.lifetimes.get(&thread.serial).copied().unwrap_or_default();
        (began == 0 || self.time(began) <= until) && (ended == 0 || self.time(ended) >= since)
    }

    /// Whether records that a thread wrote between two times may be gone.
    pub fn has_gap(&self, thread: &ThreadLog, since: u64, until: u64) -> bool {
        if !self.may_have_recorded(thread, since, until) {
            return false;
        }
        // A gap lies before the batch of its index, or after all.
        let batches = &thread.batches;
        let first = batches.partition_point(|it| self.time(it.start) <= since);
        let last = batches.partition_point(|it| self.time(it.known_until) <= until);
        (first..=last).any(|at| {
            let next = batches.get(at).map_or(thread.written, |batch| batch.numbers.start);
            next > thread.reach_before(at)
        })
    }

    /// Notes that something in the run cannot be read.
    pub fn report_damage(&self, problem: impl std::fmt::Display) {
        self.notes.damage(&self.files[0], problem);
    }
}
