//! Saving the rings around a marked moment.
//!
//! ```text
//!  mark seen: copy all the rings ──► keep copying for a while ──► write one file ──► the gap
//! ```

use super::trigger_files::{self, FOLDER_FACT, TriggerFile};
use crate::{
    Context, Result,
    archive::EventBlock,
    error::unless_full,
    severe_reader::SevereReader,
    snapshot,
    source::{BlockCollector, Reach, RingSource},
    sys::{self, Clock},
};
use ringtape_format::{layout::control::*, run::RunInfo, severe::Severe, word::Word};
use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::atomic::Ordering::*,
    time::Duration,
};

/// How long after a mark its window goes on, in nanoseconds, unless the rings fill again sooner.
const AFTER_MARK: u64 = 100_000_000;

/// Where the windows around triggers go, and how many.
#[derive(Clone, Debug)]
pub struct TriggerSettings {
    /// The folder of the trigger files, which is made if it is missing.
    pub folder: PathBuf,
    /// The most files that one program keeps there. The mildest go.
    pub max_files: usize,
    /// The least time from one file to the next, unless the next is of a much longer span.
    pub gap: Duration,
}

impl TriggerSettings {
    /// At most 16 files in `folder`, a second apart.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, max_files: 16, gap: Duration::from_secs(1) }
    }
}

#[derive(Clone, Copy)]
struct TriggerMark {
    /// When the mark was set, on the monotonic clock.
    at: u64,
    cause: u64,
    /// The duration of the span or timer that is the cause, or zero.
    duration: u64,
}

impl TriggerMark {
    /// The mark of the longer span, or else the `later`.
    fn or_worse(self, later: Option<Self>) -> Self {
        later.filter(|later| later.duration >= self.duration).unwrap_or(self)
    }
}

/// A window that is being copied.
struct TriggerWindow {
    mark: TriggerMark,
    collector: BlockCollector,
    blocks: Vec<EventBlock>,
    severe: Severe,
    /// How many more bytes the window may take.
    room: usize,
}

pub(super) struct TriggerSaver {
    settings: TriggerSettings,
    /// The worst mark that came during the gap.
    deferred: Option<TriggerMark>,
    capture: Option<TriggerWindow>,
    /// When the gap ends, on the monotonic clock.
    gap_end: u64,
    /// The duration that the last file was saved for.
    last_duration: u64,
    saved: u64,
    deleted: u64,
    has_failed: bool,
}

impl TriggerSaver {
    /// Makes the folder, and notes it in `info`.
    pub fn new(mut settings: TriggerSettings, info: &mut RunInfo) -> Result<Self> {
        settings.folder =
            std::path::absolute(&settings.folder).context("find", &settings.folder)?;
        let folder = &settings.folder;
        // Fails at `init` if the folder cannot be written to, and not at the first trigger.
        let probe = |()| snapshot::UnpublishedFile::create(&folder.join(info.id_text())).map(drop);
        unless_full(make_folder(folder).and_then(probe))?;
        info.facts.insert(FOLDER_FACT.into(), folder.as_os_str().as_encoded_bytes().into());
        Ok(Self {
            settings,
            deferred: None,
            capture: None,
            gap_end: 0,
            last_duration: 0,
            saved: 0,
            deleted: 0,
            has_failed: false,
        })
    }

    /// One round. The last round saves at once what is marked.
    pub fn serve(&mut self, source: &mut RingSource, is_last: bool) {
        self.capture_and_save(source, is_last);
        if is_last && self.deleted > 1 {
            let (deleted, saved) = (std::mem::take(&mut self.deleted), self.saved);
            self.say(format_args!("saved {saved} trigger files and deleted {deleted}"));
        }
    }

    fn say(&self, what: std::fmt::Arguments<'_>) {
        let most = self.settings.max_files;
        let line =
            format!("ringtape: {what}, mildest first, as RINGTAPE_TRIGGER_FILES is {most}\n");
        sys::write_stderr(line.as_bytes());
    }

    fn capture_and_save(&mut self, source: &mut RingSource, is_last: bool) {
        let (now, mark) = (sys::now(Clock::Monotonic), take_mark(source));
        if let Some(capture) = &mut self.capture {
            let longer = mark.filter(|mark| mark.duration > capture.mark.duration);
            capture.mark =
                longer.map_or(capture.mark, |it| TriggerMark { at: capture.mark.at, ..it });
        } else {
            let waiting = self.deferred.filter(|it| is_still_there(source, it.at));
            self.deferred = waiting.map(|it| it.or_worse(mark)).or(mark);
            // The rings would not hold a far longer span until the gap is over.
            let is_urgent = |mark: &TriggerMark| mark.duration / 2 > self.last_duration;
            let due = self.deferred.take_if(|it| is_last || now >= self.gap_end || is_urgent(it));
            self.capture = due.map(|mark| {
                let mut collector = BlockCollector::default();
                let blocks = collector.collect(source, Reach::All);
                let severe = Severe::default();
                TriggerWindow {
                    mark,
                    collector,
                    blocks,
                    severe,
                    room: source.reader.mapping().usable(),
                }
            });
        }
        let Some(capture) = &mut self.capture else { return };
        let is_over = is_last || capture.room == 0 || now.abs_diff(capture.mark.at) >= AFTER_MARK;
        if is_over {
            // If the file cannot be read, saving says so.
            capture.severe = SevereReader::default().read(&mut source.reader).unwrap_or_default();
        }
        for block in
            capture.collector.collect(source, if is_over { Reach::All } else { Reach::Full })
        {
            capture.room = capture.room.saturating_sub(block.batch.bytes.len());
            capture.blocks.push(block);
        }
        let Some(capture) = self.capture.take_if(|_| is_over) else { return };
        let result = self.save(source, capture);
        if let Some(error) = result.as_ref().err().filter(|_| !self.has_failed) {
            error.report();
        }
        self.has_failed = result.is_err();
        let gap = u64::try_from(self.settings.gap.as_nanos()).unwrap_or(u64::MAX);
        self.gap_end = sys::now(Clock::Monotonic).saturating_add(gap);
    }

    fn save(&mut self, source: &mut RingSource, capture: TriggerWindow) -> Result<()> {
        source.update()?;
        let TriggerMark { cause, duration, .. } = capture.mark;
        let cause = match u16::try_from(cause).ok().and_then(|id| source.catalog.metrics.get(&id)) {
            Some(metric) => &metric.name,
            None if cause == BY_ERROR => "error",
            None => "call",
        };
        (self.saved, self.last_duration) = (self.saved + 1, duration);
        let name = TriggerFile::name(source.reader.info(), self.saved, cause, duration);
        let path = self.settings.folder.join(name);
        // There may have been no room for the folder at `init`.
        make_folder(&self.settings.folder)?;
        let TriggerWindow { blocks, severe, collector, .. } = capture;
        let (stories, written) = (Vec::new(), collector.written());
        snapshot::write(source, snapshot::Contents { blocks, severe, stories, written }, &path)?;
        let TriggerSettings { folder, max_files, .. } = &self.settings;
        for surplus in trigger_files::surplus(folder, source.reader.info(), *max_files) {
            if fs::remove_file(&surplus).is_ok() {
                self.deleted += 1;
                if self.deleted == 1 {
                    self.say(format_args!("deleted {}; more may follow", surplus.display()));
                }
            }
        }
        Ok(())
    }
}

fn make_folder(folder: &Path) -> Result<()> {
    match sys::create_private_folder(folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        result => result.context("create the folder", folder),
    }
}

fn take_mark(source: &RingSource) -> Option<TriggerMark> {
    let control = source.reader.control();
    let at = Some(control.word(TRIGGER_AT).acquire()).filter(|&at| at != 0)?;
    let [cause, duration] = [TRIGGER_CAUSE, TRIGGER_DURATION].map(|at| control.word(at).get());
    control.word(TRIGGER_AT).store(0, Release);
    Some(TriggerMark { at, cause, duration })
}

/// Whether no ring has overwritten the moment `mono`.
fn is_still_there(source: &RingSource, mono: u64) -> bool {
    source.reader.rings().values().all(|ring| {
        let states = ring.chunks.values().filter_map(|bytes| source.reader.chunk(bytes)?.state());
        states.min_by_key(|state| state.generation).is_none_or(|oldest| {
            let start = source.moment_of(&oldest.head.anchor, oldest.head.start_ticks);
            oldest.generation == 1 || start.mono <= mono
        })
    })
}
