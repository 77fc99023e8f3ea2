//! Perfetto's own protobuf format, as track events.
//!
//! A slice is added when it closes, both ends at once. Perfetto sorts packets by time as it
//! loads them, and keeps those of one time in their order.

mod counters;
mod interning;
mod packets;
mod parts;
mod proto;
mod size;
mod tracks;

use super::{
    fields::{FieldName, Flattener, Scalar},
    stages::Stages,
};
use crate::Result;
use proto::*;
use ringtape_decoder::{
    source::Trace,
    spans::{Closed, Ending, Piece, walk},
    stream::{Filter, Finish, RawKind, RecordRef, SpanId, Timing, before_figures, cause_figures},
};
use ringtape_format::{causes::OffCore, link::Outcome};
use size::Size;
use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io::Write,
};
use tracks::Tracks;

/// The arguments that are not fields. A field of such a name gets `_` after it.
const OWN_ARGUMENTS: [&str; 7] =
    ["level", "message", "start", "end", "began_on", "ended_on", "thread_name"];
/// A span has arrows to at most so many of its children.
const MAX_ARROWS: u32 = 1000;

pub fn write(trace: &Trace, filter: &Filter, out: &mut (impl Write + Send)) -> Result<Size> {
    let mut writer =
        PerfettoWriter { tracks: Tracks::new(trace, out)?, fields: Flattener::default() };
    let mut stages = Stages::new(trace, filter);
    walk(trace, &filter.clone().with_off_core().with_polls(), |piece| match piece {
        Piece::Instant(record) if record.kind == RawKind::OffCore => writer.off_core(&record),
        Piece::Instant(record) => match stages.follow(&record) {
            Some(stage) => writer.stage(&stage),
            None if Stages::is_mark(&record) => Ok(()),
            None => writer.instant(&record),
        },
        Piece::Closed(record, closed) => writer.slice(&record, closed),
    })?;
    trace
        .runs
        .iter()
        .try_for_each(|run| counters::write(trace, run, filter, &mut writer.tracks))?;
    writer.tracks.packets.finish()
}

struct PerfettoWriter<'t, W> {
    tracks: Tracks<'t, W>,
    fields: Flattener,
}

impl<'t, W: Write + Send> PerfettoWriter<'t, W> {
    fn instant(&mut self, record: &RecordRef<'t, '_>) -> Result<()> {
        let track_uuid = self.tracks.thread(record.run, record.thread)?;
        let mut event = TrackEvent { r#type: TYPE_INSTANT, track_uuid, ..self.describe(record) };
        if let RawKind::Lost { count, cause } = record.kind {
            event.annotate("count", Scalar::Int(count.into()));
            event.annotate("cause", Scalar::Text(cause.as_str()));
        }
        self.tracks.packets.event(record.time, event, record.site.map(|site| (record.run, site)))
    }

    /// Writes the stretches off the core. They have a track beside their thread's, as they need not
    /// nest in its spans.
    fn off_core(&mut self, record: &RecordRef<'t, '_>) -> Result<()> {
        let thread = self.tracks.thread(record.run, record.thread)?;
        for stretch in OffCore::all_in(record.payload) {
            let times = (record.run.time(stretch.start), record.run.time(stretch.end()));
            let (name, categories) =
                (stretch.cause.as_str().into(), vec!["ringtape.off_core".into()]);
            let event = TrackEvent { name, categories, ..Default::default() };
            self.beside(thread, ["off its core", ""], times, event)?;
        }
        Ok(())
    }

    fn slice(&mut self, record: &RecordRef<'t, '_>, closed: &Closed<'t>) -> Result<()> {
        let (&Closed { ref span, end, ending, nests, .. }, run) = (closed, record.run);
        let never_ends = matches!(ending, Ending::Never);
        let times = (span.start, if never_ends { u64::MAX } else { end });
        let name = record.site.filter(|_| record.is_span()).map_or("contexts", |it| &it.name);
        let owner = match record.is_async() {
            true => self.tracks.process(run),
            false => self.tracks.thread(run, record.thread)?,
        };
        let is_nested = nests && !record.is_async();
        let track_uuid =
            if is_nested { owner } else { self.tracks.lane(owner, [name, ""], times)? };
        self.before_call(owner, record, span.start)?;

        let mut event =
            TrackEvent { r#type: TYPE_SLICE_BEGIN, track_uuid, ..self.describe(record) };
        if !matches!(record.kind, RawKind::Begin { .. }) {
            event.annotate("start", Scalar::Text("estimated"));
        } else if record.is_async() {
            event.annotate("began_on", Scalar::Text(&record.thread_label()));
        }
        let arrows = (1..=span.branches.count).map(|branch| (record.own_id(), branch));
        let arrows = arrows.take(MAX_ARROWS as usize).chain([(record.parent_id(), span.branch)]);
        event.flow_ids = arrows.filter_map(branch_flow).collect();
        if let Ending::On { finish, duration, .. } = ending {
            event.annotate_finish(finish, duration);
        }
        event.annotate_timetable(closed);
        if let Some(id) = record.span_id().filter(|_| run.has_stacks()) {
            let stacks = run.stacks_in(id, None);
            self.stacks(owner, record, &stacks)?;
            if let Some(blame) = stacks.by_function().first() {
                event.annotate("ringtape.stack", Scalar::Text(&blame.to_string()));
            }
        }
        match ending {
            Ending::On { thread, .. } if record.is_async() => {
                event.annotate("ended_on", Scalar::Text(&thread.label()));
            }
            Ending::Lost => event.annotate("end", Scalar::Text("lost")),
            Ending::Later => event.annotate("end", Scalar::Text("not by --until")),
            Ending::On { .. } | Ending::Never => {}
        }
        self.tracks.packets.event(span.start, event, record.site.map(|site| (run, site)))?;
        if never_ends {
            return Ok(());
        }
        let event = TrackEvent { r#type: TYPE_SLICE_END, track_uuid, ..Default::default() };
        self.tracks.packets.event(end, event, None)
    }

    /// An event with a record's name, category and arguments.
    fn describe(&mut self, record: &RecordRef<'_, '_>) -> TrackEvent {
        let mut event = TrackEvent { name: record.message(), ..Default::default() };
        let Some(site) = record.site else {
            event.categories.push(format!("ringtape.{}", record.kind_name()));
            return event;
        };
        event.categories.push(site.target.clone());
        event.annotate("level", Scalar::Text(site.level.as_str()));
        // A track has one name, which is the thread's last.
        if record.thread.is_renamed() {
            event.annotate("thread_name", Scalar::Text(record.thread_name));
        }
        if record.is_span() {
            let message = std::mem::replace(&mut event.name, site.name.clone());
            if !message.is_empty() {
                event.annotate("message", Scalar::Text(&message));
            }
        }
        let parent = record.parent_id().filter(|_| record.is_span());
        let own = record.own_id().or(record.parent_id());
        for (name, id) in [(SPAN_ID, own), (PARENT_ID, parent)] {
            if let Some(id) = id {
                event.annotate(name, Scalar::Text(&id.to_string()));
            }
        }
        self.fields.each(record, |FieldName { text: name, .. }, value| {
            match OWN_ARGUMENTS.contains(&name) {
                true => event.annotate(&format!("{name}_"), value),
                false => event.annotate(name, value),
            }
        });
        event
    }
}

/// The id of the arrow from a span to one of its branches.
fn branch_flow((parent, branch): (Option<SpanId>, u32)) -> Option<u64> {
    parent.filter(|_| (1..=MAX_ARROWS).contains(&branch)).map(|parent| flow_id(parent, branch))
}

/// The id of one of a span's arrows; number zero leads through its stages. Spans that begin close
/// together differ only in the low bytes, so that the other bytes compress.
fn flow_id(span: SpanId, arrow: u32) -> u64 {
    let neighbours = SpanId { number: span.number >> 16, ..span };
    BuildHasherDefault::<DefaultHasher>::new().hash_one((neighbours, arrow))
        ^ (span.number & 0xffff)
}

impl TrackEvent {
    /// A slice starts at its span's call, so a slice with a `start:` also tells its whole duration.
    fn annotate_timetable(&mut self, closed: &Closed<'_>) {
        let (entry, timing) = match closed.ending {
            Ending::On { duration, finish, .. } => {
                (&closed.entry, Some(Timing { duration, finish: Some(finish) }))
            }
            _ => (&closed.entry, None),
        };
        let figures = [
            ("ringtape.before_ns", entry.before()),
            ("ringtape.duration_ns", entry.before().and(timing).map(|it| it.duration)),
            ("ringtape.deadline_ns", entry.deadline()),
        ];
        for (name, figure) in figures {
            if let Some(figure) = figure {
                self.annotate(name, Scalar::Int(figure.into()));
            }
        }
        let missed = entry.site.zip(timing).and_then(|it| entry.timetable.missed(it.0, it.1));
        if let Some(missed) = missed {
            self.annotate("ringtape.missed", Scalar::Bool(missed));
        }
    }

    fn annotate_finish(&mut self, finish: Finish, duration: u64) {
        if let Some(parts) = &finish.causes {
            self.annotate("ringtape.cause", Scalar::Text(parts.verdict(duration).as_str()));
            if parts.before.length > 0 {
                self.annotate(
                    "ringtape.before_cause",
                    Scalar::Text(parts.before.verdict().as_str()),
                );
            }
            for (key, value) in cause_figures(parts).chain(before_figures(parts)) {
                self.annotate(&format!("ringtape.{key}"), Scalar::Int(value.into()));
            }
        }
        if finish.outcome != Outcome::Ok {
            self.annotate("ringtape.outcome", Scalar::Text(finish.outcome.as_str()));
        }
        if finish.polls > 0 {
            self.annotate("ringtape.busy_ns", Scalar::Int(finish.busy.into()));
            self.annotate("ringtape.polls", Scalar::Int(finish.polls.into()));
            self.annotate("ringtape.longest_poll_ns", Scalar::Int(finish.longest_poll.into()));
        }
    }

    fn annotate(&mut self, name: &str, value: Scalar<'_>) {
        let value = match value {
            Scalar::Int(value) => {
                value.try_into().map_or(Annotated::Uint(value as u64), Annotated::Int)
            }
            Scalar::Float(value) => Annotated::Double(value),
            Scalar::Bool(value) => Annotated::Bool(value),
            Scalar::Text(text) => Annotated::String(text.to_owned()),
        };
        let (name, value) = (name.to_owned(), Some(value));
        self.debug_annotations.push(DebugAnnotation { name, value, name_iid: 0 });
    }
}
