//! The longest spans of a name, and the story of each: where its time went, and what went on meanwhile.

mod inside;
mod kept;
mod longest;
mod misses;
mod missing;
mod occupation;
mod off_core;
mod request;
mod rows;
mod span;
mod story;
mod surroundings;
mod waits;

pub use {
    inside::{Children, Inside, Silence},
    misses::Miss,
    occupation::{Occupation, Work},
    off_core::{Stretch, longest_stretches},
    request::{Conduct, Decision, Request, ThreadHold},
    rows::Row,
    span::{LockTime, SlowSpan},
    story::{Story, USUAL_CAUSES_ABOVE},
    surroundings::{Activity, History, Surroundings},
};

pub(crate) use request::LONG_POLL;

use super::{
    Coverage, Distribution, Sites, group_key::OUTCOME, sites::is_span_named, spans::Chosen,
};
use crate::{Cause, Filter, ReadError, Result, Trace, source::ThreadLog};
use kept::Kept;
use serde::{Serialize, Serializer};
use std::fmt::Display;

/// The longest spans or timers of a name. Of a recursion only the outermost call counts, as the
/// others are a part of its time.
///
/// ```
/// # let trace = ringtape_decoder::Trace::open("tests/samples/v1/archive.rtar")?;
/// let slowest = trace.slowest("match", 2, &ringtape_decoder::Filter::all())?;
/// assert!(slowest.spans[0].duration >= slowest.spans[1].duration);
/// println!("{} spans inside", slowest.story(0, 20).around.inside.children.len());
/// # Ok::<(), ringtape_decoder::ReadError>(())
/// ```
#[derive(Serialize)]
pub struct Slowest<'t> {
    /// The spans' name in full.
    pub name: String,
    /// Among which spans they are the longest.
    #[serde(flatten)]
    pub coverage: Coverage,
    /// The spans, longest first. If the filter asks for misses, the first and the last miss are among
    /// them or follow them.
    pub spans: Vec<SlowSpan<'t>>,
    /// Why some spans may be missing or mixed up, in words.
    pub warnings: Vec<String>,
    /// Whether only some spans of the name were asked about.
    #[serde(skip)]
    pub is_narrowed: bool,
    /// Whether the spans were chosen by their outcomes.
    #[serde(skip)]
    pub is_by_outcome: bool,
    /// The durations of all spans of the name in the whole run.
    #[serde(skip)]
    pub all: Distribution,
    #[serde(skip)]
    trace: &'t Trace,
}

impl Trace {
    /// Up to `count` of the longest spans or timers of a name that pass a filter and ended in its
    /// window. The very longest are known even if their records are gone.
    pub fn slowest(&self, name: &str, count: usize, filter: &Filter) -> Result<Slowest<'_>> {
        let chosen = Chosen::new(self, name, filter)?;
        let slowest = Slowest::new(self, count, Some(Kept::of(self, &chosen)), chosen);
        let name = &slowest.name;
        if slowest.spans.is_empty()
            && !slowest.is_narrowed
            && Sites::of_span(self, name).some().is_none()
        {
            let problem = match self.runs.iter().any(|run| run.is_filtered) {
                true => format!("the snapshot's filter let no span or timer `{name}` through"),
                false => format!("no span or timer has ended under `{name}`"),
            };
            return Err(ReadError::new(format!("{problem}; `ringtape hist` shows its values")));
        }
        Ok(slowest)
    }

    /// Like [`Self::slowest`], but only among the spans whose ends are still among the records.
    pub fn slowest_recorded(
        &self,
        name: &str,
        count: usize,
        filter: &Filter,
    ) -> Result<Slowest<'_>> {
        Ok(Slowest::new(self, count, None, Chosen::new(self, name, filter)?))
    }
}

impl<'t> Slowest<'t> {
    fn new(trace: &'t Trace, count: usize, kept: Option<Kept<'t>>, chosen: Chosen) -> Self {
        let mut spans = longest::find(trace, &chosen, count, kept.as_ref());
        for span in &mut spans {
            span.is_rank_certain = kept.as_ref().is_none_or(|it| span.duration >= it.certain_from);
        }
        if chosen.asks_for_misses() && chosen.misses(trace) == Some(spans.len() as u64) {
            spans.iter_mut().for_each(|it| it.is_rank_certain = true);
        }
        let are_ranks_certain = spans.iter().all(|it| it.is_rank_certain);
        let asks_for_misses = kept.is_some() && chosen.asks_for_misses();
        for miss in
            if asks_for_misses { misses::first_and_last(trace, &chosen) } else { Vec::new() }
        {
            match spans.iter_mut().find(|it| it.begin == miss.begin) {
                Some(known) => known.miss = miss.miss,
                None => spans.push(SlowSpan { is_ranked: false, is_rank_certain: false, ..miss }),
            }
        }
        for span in &mut spans {
            span.complete(trace);
            span.lock = LockTime::of(trace, span);
        }
        let mut coverage = Coverage::default();
        let has_all =
            kept.is_some() && !chosen.has_window() && !trace.runs.iter().any(|run| run.is_filtered);
        if has_all && are_ranks_certain {
            trace.runs.iter().for_each(|run| coverage.join(&Coverage::of_totals(trace, run)));
        } else {
            // A timer has no site, so any thread's hole may hide one.
            let sites = Sites::of_span(trace, &chosen.name).some();
            let own = sites.map(|sites| sites.select(&chosen.filter));
            coverage = Coverage::of_records(trace, own.as_ref().unwrap_or(&chosen.filter));
        }
        let (warnings, all) = (chosen.warnings(trace), chosen.all_durations(trace));
        let is_narrowed = kept.is_none() || chosen.is_narrowed();
        let is_by_outcome = chosen.filter.conditions().iter().any(|it| it.field() == OUTCOME);
        Self {
            name: chosen.name,
            coverage,
            spans,
            warnings,
            is_narrowed,
            is_by_outcome,
            all,
            trace,
        }
    }
}

/// Serialises a time as a string, as JSON's readers keep only 53 bits of a number.
fn as_text<S: Serializer>(value: &impl Display, to: S) -> Result<S::Ok, S::Error> {
    to.collect_str(value)
}

pub(super) fn cause_name<S: Serializer>(cause: &Cause, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(cause.as_str())
}

fn tid<S: Serializer>(thread: &ThreadLog, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_u32(thread.tid)
}
