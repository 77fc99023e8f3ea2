//! What a run is, and how it was told to record.

use super::unmatched::{Unmatched, unmatched_targets, unmatched_triggers};
use crate::{
    source::{Run, Trace},
    stream::Rfc3339,
};
use ringtape_format::run::fact;
use serde::Serialize;
use std::{borrow::Cow, collections::BTreeMap};

/// A run's facts and settings. Those that a redacted or older file lacks are `None`.
#[derive(Serialize)]
pub struct Setup<'t> {
    /// The run's random id in hexadecimal.
    pub run_id: &'t str,
    /// The process's id.
    pub pid: u32,
    /// The executable's name.
    pub program: String,
    /// The host's name.
    pub host: Option<String>,
    /// The executable's build id in hexadecimal.
    pub build_id: Option<String>,
    /// The tags from `RINGTAPE_TAGS` and `Config::tag`.
    pub tags: BTreeMap<String, String>,
    /// The system and the processor, as `linux x86_64`.
    pub platform: Option<String>,
    /// Which clock timed the run's events.
    pub clock: Option<String>,
    /// Whether the run's ring file was in `memory` or on `disk`.
    pub storage: Option<String>,
    /// The run that the run was forked from.
    pub parent_run_id: Option<String>,
    /// The files that the run was read from.
    pub files: Vec<Cow<'t, str>>,
    /// The file among those that is the run's ring file.
    pub ring_file: Option<Cow<'t, str>>,
    /// The archive that the run was told to write.
    pub archive: Option<String>,
    /// When the run began to record.
    pub started: Rfc3339,
    /// The last filter that the run had.
    pub filter: Option<&'t str>,
    /// The targets in that filter that the program never reached.
    pub unmatched_targets: Vec<Unmatched>,
    /// What made the run save a snapshot.
    pub trigger: Option<String>,
    /// The names in that trigger that the program never reached.
    pub unmatched_triggers: Vec<Unmatched>,
    /// Where the causes of slow spans came from, or `off`.
    pub causes: String,
    /// How long a span had to be to get its causes.
    pub causes_above_ns: Option<u64>,
    /// Why the causes did not come from the kernel.
    pub causes_note: Option<String>,
    /// How long a span had to be open to get its stacks taken.
    pub stacks_above_ns: Option<u64>,
    /// Why stacks of overdue spans are missing.
    pub stacks_note: Option<String>,
}

impl<'t> Setup<'t> {
    pub(super) fn of(trace: &'t Trace, run: &'t Run) -> Self {
        let fact = |key| run.info.facts.contains_key(key).then(|| run.info.fact(key));
        let filter = run.status.filters.last().map(|it| &*it.filter);
        Self {
            run_id: &run.id,
            pid: run.info.pid,
            program: run.program(),
            host: fact(fact::HOST),
            build_id: run.build_id(),
            tags: run.info.tags(),
            platform: fact(fact::PLATFORM),
            clock: fact(fact::CLOCK),
            storage: fact(fact::STORAGE),
            parent_run_id: fact(fact::PARENT_RUN),
            files: run.files.iter().map(|path| path.to_string_lossy()).collect(),
            ring_file: trace.ring_path(run).map(|path| path.to_string_lossy()),
            archive: fact(fact::ARCHIVE),
            started: Rfc3339(run.start()),
            filter,
            unmatched_targets: unmatched_targets(run, filter.unwrap_or_default()),
            trigger: fact(fact::TRIGGER),
            unmatched_triggers: unmatched_triggers(trace, run),
            causes: fact(fact::CAUSES).unwrap_or("off".into()),
            causes_above_ns: fact(fact::CAUSES_ABOVE).and_then(|it| it.parse().ok()),
            causes_note: fact(fact::CAUSES_NOTE),
            stacks_above_ns: run.stacks_above(),
            stacks_note: run.why_no_stacks(),
        }
    }
}
