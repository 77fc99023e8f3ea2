//! Facts about a whole run: what it is, and how it is going.

use crate::{
    backtrace::SignalStack,
    in_flight::InFlight,
    record::{Anchor, read_anchor, write_anchor},
    wire::{Malformed, Put, Reader},
};
use std::{borrow::Cow, collections::BTreeMap};

/// The keys of [`RunInfo::facts`]. A reader ignores others, and copes with any being absent.
pub mod fact {
    /// The executable's name.
    pub const PROGRAM: &str = "program";
    /// The host's name.
    pub const HOST: &str = "host";
    /// The system and the processor, such as `linux x86_64`.
    pub const PLATFORM: &str = "platform";
    /// The version of the recorder.
    pub const RECORDER: &str = "recorder";
    /// `counter`, `monotonic` or `coarse`.
    pub const CLOCK: &str = "clock";
    /// `memory` or `disk`: what holds the ring file.
    pub const STORAGE: &str = "storage";
    /// The ring file's absolute path when it was made.
    pub const RING_FILE: &str = "ring_file";
    /// The executable's path, or the file name pattern, that finished runs are counted under.
    pub const SERIES: &str = "series";
    /// The absolute path of the archive that the program was asked to write.
    pub const ARCHIVE: &str = "archive";
    /// The trigger setting, if there is one.
    pub const TRIGGER: &str = "trigger";
    /// `overwrite` or `wait`.
    pub const WHEN_FULL: &str = "when_full";
    /// Present if events carry CPU time.
    pub const CPU_TIME: &str = "cpu_time";
    /// The id of the run that forked this one, in hexadecimal.
    pub const PARENT_RUN: &str = "parent_run";
    /// In a forked run: the id of the run that all its forebears were forked from, in hexadecimal.
    pub const FAMILY: &str = "family";
    /// The executable's build id, in hexadecimal.
    pub const BUILD_ID: &str = "build_id";
    /// Followed by its key: one of the user's tags.
    pub const TAG: &str = "tag.";
    /// Present if control records tell which async span a thread is in.
    pub const POLLS: &str = "polls";
    /// Present if the totals count the spans that failed.
    pub const FAILURES: &str = "failures";
    /// The [source](crate::causes::Source) of the causes of slow spans, if they are recorded.
    pub const CAUSES: &str = "causes";
    /// Spans of more nanoseconds than this have causes.
    pub const CAUSES_ABOVE: &str = "causes_above";
    /// Why the source is not the one that was wanted.
    pub const CAUSES_NOTE: &str = "causes_note";
    /// Spans that last more nanoseconds than this, and are unusual, have their stacks taken.
    pub const STACKS_ABOVE: &str = "stacks_above";
}

/// What never changes in a run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunInfo {
    /// Random, and the only identity that a run has.
    pub id: [u8; 16],
    /// The process's id, in its own namespace.
    pub pid: u32,
    /// When `init` began.
    pub start: Anchor,
    /// See [`fact`]. The values are UTF-8, paths aside.
    pub facts: BTreeMap<String, Vec<u8>>,
}

impl RunInfo {
    /// The id in hexadecimal.
    pub fn id_text(&self) -> String {
        crate::shapes::Hex(&self.id).to_string()
    }

    /// One fact as text; empty if it is absent.
    pub fn fact(&self, key: &str) -> String {
        self.facts.get(key).map(|value| String::from_utf8_lossy(value).into()).unwrap_or_default()
    }

    /// The executable's build id, in hexadecimal.
    pub fn build_id(&self) -> Option<String> {
        Some(self.fact(fact::BUILD_ID)).filter(|id| !id.is_empty())
    }

    /// Whether another run forked this run.
    pub fn is_forked(&self) -> bool {
        self.facts.contains_key(fact::PARENT_RUN)
    }

    /// What a run shares with all that were forked from it: its id, in hexadecimal.
    pub fn family(&self) -> String {
        let key =
            [fact::FAMILY, fact::PARENT_RUN].into_iter().find(|&it| self.facts.contains_key(it));
        key.map_or_else(|| self.id_text(), |key| self.fact(key))
    }

    /// The user's tags.
    pub fn tags(&self) -> BTreeMap<String, String> {
        let tag = |key: &String| Some((key.strip_prefix(fact::TAG)?.to_owned(), self.fact(key)));
        self.facts.keys().filter_map(tag).collect()
    }

    /// The user's tags as one would type them.
    pub fn tags_text(&self) -> String {
        Vec::from_iter(self.tags().iter().map(|(key, value)| crate::tags::spell(key, value)))
            .join(", ")
    }

    /// Appends the run's description to `out`.
    pub fn write(&self, out: &mut Vec<u8>) {
        out.put(&self.id);
        out.put_packed(self.pid.into());
        write_anchor(&self.start, out);
        out.put_packed(self.facts.len() as u64);
        for (key, value) in &self.facts {
            out.put_str(key);
            out.put_bytes(value);
        }
    }

    /// Reads what [`write`](Self::write) wrote.
    pub fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (id, pid, start) = (reader.array()?, reader.number()?, read_anchor(reader)?);
        let facts = reader.list(|reader| Ok((reader.string()?, reader.bytes()?.to_vec())))?;
        Ok(Self { id, pid, start, facts: facts.into_iter().collect() })
    }
}

/// How a run said that it was ending.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum EndingKind {
    /// The process exited. The code is its status, or -1 if the system does not tell.
    Exit = 1,
    /// The program called `shutdown`.
    Shutdown,
    /// A panic ended the process.
    Panic,
    /// A fatal signal came. The code is its number.
    Signal,
    /// `fatal!` aborted the process.
    Fatal,
}

impl EndingKind {
    /// The kind that a file stores as `code`. Zero stands for a run that has not ended.
    pub fn from_code(code: u64) -> Option<Self> {
        let all = [Self::Exit, Self::Shutdown, Self::Panic, Self::Signal, Self::Fatal];
        all.into_iter().find(|&kind| kind as u64 == code)
    }

    /// Whether the program meant to end.
    pub fn is_clean(self) -> bool {
        matches!(self, Self::Exit | Self::Shutdown)
    }
}

/// How a run said that it ended. A run that is gone without one was killed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending<T = String> {
    /// How the run ended.
    pub kind: EndingKind,
    /// The signal's number, or the exit status.
    pub code: i32,
    /// The thread that ended the run.
    pub tid: u32,
    /// The address that a signal was about. For a panic: how many other panics were not caught either.
    pub address: u64,
    /// The instruction that a signal interrupted, as an address in memory.
    pub instruction: u64,
    /// When the run ended.
    pub at: Anchor,
    /// The signal's name, the start of the panic's or `fatal!`'s message, or a remark on an exit.
    pub text: T,
}

/// Something that ran out. The discriminant is its bit in [`Status::limits`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Limit {
    /// A thread got a smaller ring than it asked for.
    SmallRing,
    /// A thread got no ring.
    NoRing,
    /// A site could not be described.
    Sites,
    /// A metric could not be named.
    Names,
    /// Totals reached their own cap.
    Totals,
    /// The file system was full.
    Space,
    /// The program waited for a drain, and gave up.
    DrainStalled,
    /// Memory could not be locked.
    NotLocked,
    /// One metric was given values of different units.
    MixedUnits,
    /// More of the file could not be mapped.
    AddressSpace,
    /// The file's descriptor was closed, and the file could not be opened again.
    Descriptor,
    /// The file system refused a store to space that the file had already.
    Refused,
    /// Severe events found no room for their copies or counts.
    Severe = 21,
    /// The stories of the worst spans had less room than they needed.
    Stories,
    /// A thread could not open the kernel's records of it.
    KernelRecords = 24,
    /// Totals found no room in the file.
    TotalsInFile = 48,
    /// The file reached the length that the process may give one.
    FileSize,
    /// Finished workers of the run's family were deleted to make room.
    Workers,
    /// The signal that is the run's ending, or is open, came of a stack overflow.
    Stack,
}

impl Limit {
    /// The limits that come of the file's cap. Their remedy depends on what has set the cap.
    const OF_THE_CAP: [Limit; 4] =
        [Self::SmallRing, Self::NoRing, Self::Severe, Self::TotalsInFile];

    /// Each limit, and what to tell someone whose run reached it.
    pub const ALL: &[(Limit, &str)] = &[
        (Limit::SmallRing, "some threads got a smaller ring"),
        (Limit::NoRing, "some threads got no ring, and dropped events"),
        (Limit::Sites, "some call sites found no room in the catalog, and dropped their events"),
        (Limit::Names, "some metric names found no room in the catalog, and dropped their updates"),
        (Limit::Totals, "totals ran out of room; raise RINGTAPE_TOTALS_SIZE"),
        (Limit::TotalsInFile, "totals ran out of room in the ring file"),
        (Limit::FileSize, "the ring file could not grow; raise `ulimit -f`"),
        (
            Limit::Workers,
            "the files of earlier forked workers were deleted to make room, so the totals lack their part; an archive keeps all",
        ),
        (Limit::Space, "the ring file could not grow: its file system was full or refused"),
        (Limit::DrainStalled, "the drain stalled or died, so the program went on overwriting"),
        (Limit::NotLocked, "some rings could not be locked in memory; raise `ulimit -l`"),
        (
            Limit::MixedUnits,
            "sites with one name have values of different units, and the first one's is shown",
        ),
        (
            Limit::AddressSpace,
            "more of the ring file could not be mapped; raise `ulimit -v`, or after mlockall `ulimit -l`",
        ),
        (
            Limit::Descriptor,
            "the ring file could not grow: the program closed its descriptor, and its path no longer opens it",
        ),
        (
            Limit::Refused,
            "recording stopped early: the ring file's file system refused a write, as a full copy-on-write one does; set RINGTAPE_DIR to a folder in memory",
        ),
        (
            Limit::Severe,
            "some warnings and errors found no room outside the rings, so they can be overwritten and are not all counted",
        ),
        (
            Limit::Stories,
            "some of the worst spans found no room for their records; raise RINGTAPE_OUTLIERS_SIZE",
        ),
        (
            Limit::KernelRecords,
            "some threads have their causes from `usage`: they were under a seccomp filter, or had no descriptor, or no room in the eighth of `ulimit -l` that ringtape takes",
        ),
    ];
}

/// What has set the cap of a ring file. It lies in the top byte of [`Status::limits`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum CappedBy {
    /// The size for all of the program's files.
    MaxSize,
    /// The size for one file.
    MaxFileSize,
    /// The size of the file system.
    FileSystem,
    /// The cgroup's limit on memory.
    Memory,
    /// What other traces had left.
    OtherTraces,
}

impl CappedBy {
    const SHIFT: u32 = 56;
    /// What to advise for each, by discriminant.
    const REMEDIES: [&str; 5] = [
        "raise RINGTAPE_MAX_SIZE",
        "raise RINGTAPE_MAX_FILE_SIZE",
        "the file's cap follows the size of its file system: enlarge that, or raise RINGTAPE_MAX_SIZE",
        "the file's cap follows the cgroup's memory limit: raise that, or RINGTAPE_MAX_SIZE",
        "other traces had left little room: see `ringtape ls`, or raise RINGTAPE_MAX_SIZE",
    ];

    /// This value's bits in [`Status::limits`].
    pub fn bits(self) -> u64 {
        (self as u64) << Self::SHIFT
    }
}

/// What a drain tells the program about itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum DrainState {
    /// No drain has come.
    Absent,
    /// A drain is saving every record.
    Draining,
    /// A drain has failed or left: waiting for it is useless.
    Gone,
    /// A drain has saved all of a run that is over.
    Finished,
}

/// One setting of the filter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FilterChange {
    /// The setting's number. Number 1 is the filter that the run began with.
    pub number: u64,
    /// When the filter was set, on the wall clock.
    pub wall: u64,
    /// The filter.
    pub filter: String,
}

/// Signals from outside, which a program does not record itself. Each is a name, or empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stop {
    /// The last signal with which `ringtape record`'s command was asked to end, before the run ended.
    pub passed_on: String,
    /// The signal that ended the process, if that was the command and recorded no ending.
    pub ended_by: String,
}

impl Stop {
    /// Whether the process was ended by a signal that asks it to end.
    pub fn is_routine(&self) -> bool {
        ["SIGTERM", "SIGINT", "SIGHUP"].contains(&&*self.ended_by)
    }
}

/// What changes during a run, at one moment; records and totals aside.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// How the run ended, if it has and said so.
    pub ending: Option<Ending>,
    /// Without an ending: a fatal signal whose handler never returned. That may have ended the
    /// process, or have jumped back into the program.
    pub open_signal: Option<Ending>,
    /// The stack at the signal that is the run's ending, or is open.
    pub signal_stack: Option<SignalStack>,
    /// What `ringtape record` saw of signals from outside.
    pub stop: Stop,
    /// Whether the run's process still held the ring file.
    pub alive: bool,
    /// How many numbered records all threads had written.
    pub written: u64,
    /// How many records the threads could not write.
    pub dropped: u64,
    /// How many updates of totals found no room, were negative, or interrupted another.
    pub dropped_updates: u64,
    /// The [`Limit`]s that were reached, a bit each, and [`CappedBy`].
    pub limits: u64,
    /// The last filters, oldest first.
    pub filters: Vec<FilterChange>,
    /// The open async spans. A drain saves them only with a run's last status.
    pub in_flight: InFlight,
    /// The spans whose stories are kept. Only a file that has their excerpts lists them.
    pub stories: Vec<crate::story::KeptSpan>,
}

impl Status {
    /// Whether `limit` was reached.
    pub fn has_reached(&self, limit: Limit) -> bool {
        self.limits >> limit as u8 & 1 == 1
    }

    /// What to say about each limit that was reached.
    pub fn limits_reached(&self) -> impl Iterator<Item = Cow<'static, str>> {
        let remedy = CappedBy::REMEDIES.get((self.limits >> CappedBy::SHIFT) as usize);
        let reached = Limit::ALL.iter().filter(|&&(limit, _)| self.has_reached(limit));
        reached.map(move |&(limit, words)| match remedy {
            Some(remedy) if Limit::OF_THE_CAP.contains(&limit) => {
                format!("{words}; {remedy}").into()
            }
            _ => words.into(),
        })
    }
}
