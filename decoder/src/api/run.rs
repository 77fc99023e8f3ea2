//! Runs and their threads.

use crate::{
    source::{self, Ended, Loss, ThreadLog},
    stream::Counts,
};
use ringtape_format::run::fact;
use std::{
    collections::BTreeMap,
    fmt,
    time::{Duration, SystemTime},
};

pub(super) fn system_time(time: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(time)
}

/// One execution of a program, from `init` on.
///
/// ```
/// # let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
/// let run = trace.runs().next().unwrap();
/// assert_eq!(run.ended(), ringtape_decoder::Ended::Exit);
/// # Ok::<(), ringtape_decoder::ReadError>(())
/// ```
#[derive(Clone, Copy)]
pub struct Run<'t>(pub(super) &'t source::Run);

impl<'t> Run<'t> {
    /// Its random id in hexadecimal. Unlike the pid, no other run has it.
    pub fn id(&self) -> &'t str {
        &self.0.id
    }

    /// The process's id.
    pub fn pid(&self) -> u32 {
        self.0.info.pid
    }

    /// The executable's name.
    pub fn program(&self) -> String {
        self.0.program()
    }

    /// The host's name; empty if it was redacted.
    pub fn host(&self) -> String {
        self.0.info.fact(fact::HOST)
    }

    /// The executable's build id in hexadecimal, if it was linked with one.
    pub fn build_id(&self) -> Option<String> {
        self.0.build_id()
    }

    /// Its tags, from `RINGTAPE_TAGS` and `Config::tag`; none if it was redacted.
    ///
    /// ```
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/v1/archive.rtar");
    /// let trace = ringtape_decoder::Trace::open(path)?;
    /// for run in trace.runs() {
    ///     println!("{:?} {:?}", run.build_id(), run.tags().get("version"));
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn tags(&self) -> BTreeMap<String, String> {
        self.0.info.tags()
    }

    /// When it began.
    pub fn started(&self) -> SystemTime {
        system_time(self.0.start())
    }

    /// How it ended.
    pub fn ended(&self) -> Ended {
        self.0.ended()
    }
}

impl fmt::Debug for Run<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("id", &self.id())
            .field("pid", &self.pid())
            .finish_non_exhaustive()
    }
}

/// A thread, and how many of its records there are. The start and the end of a span are one each.
///
/// ```
/// # let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
/// assert!(trace.threads().iter().any(|thread| thread.kept() > 0));
/// # Ok::<(), ringtape_decoder::ReadError>(())
/// ```
#[derive(Clone, Copy)]
pub struct Thread<'t> {
    pub(super) run: Run<'t>,
    pub(super) log: &'t ThreadLog,
    pub(super) counts: Counts,
}

impl<'t> Thread<'t> {
    /// The run that it belongs to.
    pub fn run(&self) -> Run<'t> {
        self.run
    }

    /// The system's id for it. Zero stands for all threads that left no trace of who they were.
    pub fn tid(&self) -> u32 {
        self.log.tid
    }

    /// Its latest name, which may be empty.
    pub fn name(&self) -> &'t str {
        &self.log.name
    }

    /// How many of its records can be read.
    pub fn kept(&self) -> u64 {
        self.counts.kept
    }

    /// How many cannot.
    pub fn lost(&self) -> u64 {
        self.counts.lost()
    }

    /// How many cannot, for one reason.
    pub fn lost_to(&self, cause: Loss) -> u64 {
        self.counts.by_cause().find(|it| it.0 == cause).map_or(0, |it| it.1)
    }
}

impl fmt::Debug for Thread<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut thread = f.debug_struct("Thread");
        thread.field("name", &self.name()).field("tid", &self.tid());
        thread.field("kept", &self.kept()).field("lost", &self.lost()).finish()
    }
}
