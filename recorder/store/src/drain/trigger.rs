//! Saving the rings around a marked moment.
//!
//! ```text
//!  mark seen: copy all the rings ──► keep copying for a while ──► write one file ──► the gap
//! ```

use crate::{
    Context, Result,
    archive::{EXTENSION, EventBlock},
    error::unless_full,
    severe_reader::SevereReader,
    snapshot,
    source::{BlockCollector, Reach, RingSource},
    sys::{self, Clock},
};
use ringtape_format::{
    layout::control::*,
    run::{RunInfo, fact},
    severe::Severe,
    text,
    word::Word,
};
use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::atomic::Ordering::*,
    time::Duration,
};

/// The key among a run's facts of the absolute path of the folder for its trigger files.
const FOLDER_FACT: &str = "trigger_folder";
/// What sets a trigger file's name apart.
const NAME_MARK: &str = ".trigger-";
/// How long after a mark its window goes on, in nanoseconds, unless the rings fill again sooner.
const AFTER_MARK: u64 = 100_000_000;

/// Where the windows around triggers go, and how many.
#[derive(Clone, Debug)]
pub struct TriggerSettings {
    /// Their folder, which is made if it is missing.
    pub folder: PathBuf,
    /// The most files that one program keeps there. The oldest go.
    pub max_files: usize,
    /// The least time from one file to the next.
    pub gap: Duration,
}

impl TriggerSettings {
    /// At most 16 files in `folder`, a second apart.
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, max_files: 16, gap: Duration::from_secs(1) }
    }
}

/// The files that a run's triggers have left, oldest first.
pub fn trigger_files(info: &RunInfo) -> Vec<PathBuf> {
    let folder = info.facts.get(FOLDER_FACT).map(|folder| sys::path_from_bytes(folder));
    let prefix = format!("{}.{}{NAME_MARK}", program(info), &info.id_text()[..8]);
    folder.map_or_else(Vec::new, |folder| list(&folder, &prefix))
}

/// The trigger files in `folder` whose names start with `prefix`, oldest first.
fn list(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let is_ours = |name: &str| {
        name.starts_with(prefix) && name.contains(NAME_MARK) && name.ends_with(EXTENSION)
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries
        .filter(|entry| entry.file_name().to_str().is_some_and(is_ours))
        .filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path())))
        .collect();
    found.sort();
    found.into_iter().map(|(_, path)| path).collect()
}

fn program(info: &RunInfo) -> String {
    let name = plain(&info.fact(fact::PROGRAM));
    if name.is_empty() { "trace".to_owned() } else { name }
}

/// `name` as a part of a file's name.
fn plain(name: &str) -> String {
    text::prefix(name, 64).replace(|c: char| !c.is_alphanumeric() && c != '-', "_")
}

#[derive(Clone, Copy)]
struct Mark {
    /// On the monotonic clock.
    at: u64,
    cause: u64,
}

/// A window that is being copied.
struct TriggerWindow {
    mark: Mark,
    collector: BlockCollector,
    blocks: Vec<EventBlock>,
    severe: Severe,
    /// How many more bytes it may take.
    room: usize,
}

pub(super) struct TriggerSaver {
    settings: TriggerSettings,
    /// The latest mark that came during the gap.
    deferred: Option<Mark>,
    capture: Option<TriggerWindow>,
    /// When the gap ends, on the monotonic clock.
    gap_end: u64,
    saved: u64,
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
            saved: 0,
            has_failed: false,
        })
    }

    /// One round. The last one saves at once what is marked.
    pub fn serve(&mut self, source: &mut RingSource, is_last: bool) {
        let (now, mark) = (sys::now(Clock::Monotonic), take_mark(source));
        if self.capture.is_none() {
            self.deferred = mark.or(self.deferred);
            let due = self.deferred.take_if(|_| is_last || now >= self.gap_end);
            let due = due.filter(|mark| mark.at >= self.gap_end || is_still_there(source, mark.at));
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
        let metric =
            u16::try_from(capture.mark.cause).ok().and_then(|id| source.catalog.metrics.get(&id));
        let cause = match metric {
            Some(metric) => plain(&metric.name),
            None => if capture.mark.cause == BY_ERROR { "error" } else { "call" }.to_owned(),
        };
        self.saved += 1;
        let (program, run) = (program(source.reader.info()), source.reader.info().id_text());
        let name =
            format!("{program}.{}{NAME_MARK}{:04}-{cause}.{EXTENSION}", &run[..8], self.saved);
        let path = self.settings.folder.join(name);
        // There may have been no room for it at `init`.
        make_folder(&self.settings.folder)?;
        snapshot::write(
            source,
            (capture.blocks, &capture.severe),
            capture.collector.written(),
            &path,
        )?;
        let files = list(&self.settings.folder, &format!("{program}."));
        for surplus in files.iter().rev().skip(self.settings.max_files) {
            let _ = fs::remove_file(surplus);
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

fn take_mark(source: &RingSource) -> Option<Mark> {
    let control = source.reader.control();
    let at = Some(control.word(TRIGGER_AT).acquire()).filter(|&at| at != 0)?;
    let cause = control.word(TRIGGER_CAUSE).load(Relaxed);
    control.word(TRIGGER_AT).store(0, Release);
    Some(Mark { at, cause })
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
