//! The parts of a span's time that need not nest in its slice, and so lie on tracks beside it: the
//! time before its call, its stages, and its sampled stacks.

use super::{PerfettoWriter, flow_id, proto::*, tracks::LaneName};
use crate::{
    Result,
    export::{fields::Scalar, stages::Stage},
};
use ringtape_decoder::{source::Stacks, stream::Entry};
use std::io::Write;

impl<'t, W: Write + Send> PerfettoWriter<'t, W> {
    /// Writes a slice on a track of this name under `parent`.
    pub(super) fn beside(
        &mut self,
        parent: u64,
        track: LaneName<'t>,
        times: (u64, u64),
        event: TrackEvent,
    ) -> Result<()> {
        let track_uuid = self.tracks.lane(parent, track, times)?;
        self.tracks.packets.event(
            times.0,
            TrackEvent { r#type: TYPE_SLICE_BEGIN, track_uuid, ..event },
            None,
        )?;
        let end = TrackEvent { r#type: TYPE_SLICE_END, track_uuid, ..Default::default() };
        self.tracks.packets.event(times.1, end, None)
    }

    /// Writes the slice from a span's `start:` to its call at the time `called`.
    pub(super) fn before_call(&mut self, parent: u64, span: &Entry<'t>, called: u64) -> Result<()> {
        let Some((before @ 1.., site)) = span.before().zip(span.site) else { return Ok(()) };
        let event = part_of(span, "before the call".into(), "ringtape.before");
        let times = (called.saturating_sub(before), called);
        self.beside(parent, [&site.name, ": before the call"], times, event)
    }

    /// An arrow leads from each stage of a span to the next: that is its time in a queue.
    pub(super) fn stage(&mut self, Stage { entry, site, end }: &Stage<'t>) -> Result<()> {
        let thread = self.tracks.thread(entry.run, entry.thread)?;
        let mut event = part_of(entry, site.name.clone(), "ringtape.stage");
        event.flow_ids.extend(entry.parent_id().map(|span| flow_id(span, 0)));
        self.beside(thread, ["stages", ""], (entry.time, *end), event)
    }

    /// Writes a span's stacks, each from its first sample to its last.
    pub(super) fn stacks(
        &mut self,
        parent: u64,
        span: &Entry<'t>,
        stacks: &Stacks<'_>,
    ) -> Result<()> {
        let name = span.site.map_or("", |site| &site.name);
        for stack in &stacks.0 {
            let mut event = part_of(span, stack.blame().to_string(), "ringtape.stack");
            event.annotate("state", Scalar::Text(stack.state.as_str()));
            event.annotate("samples", Scalar::Int(stack.samples.into()));
            event.annotate("duration_ns", Scalar::Int(stack.duration.into()));
            let frames = Vec::from_iter(stack.frames.frames.iter().map(|it| it.to_string()));
            let texts = [
                ("call", stack.call.clone()),
                ("file", stack.file.clone()),
                ("function", stack.function()),
                ("frames", Some(frames.join("\n"))),
            ];
            for (key, text) in texts {
                if let Some(text) = text {
                    event.annotate(key, Scalar::Text(&text));
                }
            }
            self.beside(parent, [name, ": stacks"], stack.times, event)?;
        }
        Ok(())
    }
}

/// An event for a part of the span that `entry` is of, or lies in.
fn part_of(entry: &Entry<'_>, name: String, category: &str) -> TrackEvent {
    let mut event = TrackEvent { name, categories: vec![category.into()], ..Default::default() };
    let id = entry.own_id().or(entry.parent_id());
    if let Some(id) = id {
        event.annotate(SPAN_ID, Scalar::Text(&id.to_string()));
    }
    event
}
