//! All that is known of one slow span.

use super::{
    History, Occupation, Request, SlowSpan, Slowest, Stretch, Surroundings, off_core::off_core,
};
use crate::{
    Filter, Record, Trace,
    source::Stacks,
    spans::{Leg, LegKind},
    stats::Coverage,
    stream::{Merge, RawKind},
};
use ringtape_format::{catalog::SiteKind, order::OrderBy, run::fact};
use serde::Serialize;

/// What `RINGTAPE_CAUSES_ABOVE` is by default, in nanoseconds.
pub const USUAL_CAUSES_ABOVE: u64 = 50_000;

/// Where the time of one slow span went, and what went on meanwhile.
#[derive(Serialize)]
pub struct Story<'s, 't> {
    /// The span's place among the slowest, from 1.
    pub rank: usize,
    /// The span's name.
    pub name: &'s str,
    /// The span itself.
    #[serde(flatten)]
    pub span: &'s SlowSpan<'t>,
    /// The stretches in which the span's thread was on no core, in order.
    pub off_core: Vec<Stretch<'t>>,
    /// The spans in which the holder of the lock spent most of its longest wait, outermost first.
    pub holder_spans: Vec<Record<'t>>,
    /// The stacks that were taken while the span, or a span inside it, was overdue.
    pub stacks: Stacks<'t>,
    /// For the span's longest queues, and its time before the call: what the thread did that the span
    /// waited for.
    pub waits: Vec<Occupation<'t>>,
    /// What each thread did. Beside a `request`, only after [`Self::add_surroundings`].
    #[serde(flatten)]
    pub around: Surroundings<'t>,
    /// The tree of an async span, or of a plain span that other threads have entered.
    #[serde(flatten)]
    pub request: Option<Request<'t>>,
    /// Whether the recorder kept the span's story, and the trace shows that the story lacks records.
    #[serde(rename = "thinned")]
    pub is_thinned: bool,
    #[serde(flatten)]
    coverage: &'s Coverage,
    #[serde(skip)]
    trace: &'t Trace,
}

impl<'t> Slowest<'t> {
    /// Reads the story of the span at `index`, with up to so many `events` of each thread.
    pub fn story(&self, index: usize, events: usize) -> Story<'_, 't> {
        let (trace, span) = (self.trace, &self.spans[index]);
        let mut request = (!span.is_plain()).then(|| Request::of(trace, span)).flatten();
        let around = request.is_none().then(|| Surroundings::of(trace, span, events));
        let around = around.unwrap_or_default();
        if span.is_plain() && (around.has_helpers || is_entered(trace, span)) {
            request = Request::of(trace, span);
        }
        let mut story = Story {
            rank: index + 1,
            name: &self.name,
            span,
            off_core: off_core(trace, span),
            holder_spans: span
                .lock
                .iter()
                .flat_map(|it| it.holders_spans(trace, span.run))
                .collect(),
            stacks: match (&request, span.begin) {
                (Some(request), _) => request.tree.stacks(),
                (None, Some(id)) => {
                    span.run.stacks_in(id, span.is_plain().then(|| (span.called(), span.end())))
                }
                (None, None) => Stacks::default(),
            },
            waits: waits(trace, span, request.as_ref()),
            around,
            request,
            is_thinned: false,
            coverage: &self.coverage,
            trace,
        };
        story.is_thinned = match &story.request {
            Some(request) => request.is_thinned,
            None => span.is_plain() && span.has_marked_story() && !story.is_whole(),
        };
        story
    }
}

/// Whether another thread entered a plain span, or one that its thread began later, while it lasted.
/// A closure that records nothing leaves no other sign.
fn is_entered(trace: &Trace, span: &SlowSpan<'_>) -> bool {
    let Some(slow) = span.begin else { return false };
    let filter = Filter::all()
        .in_run(span.run)
        .between(span.called(), span.end())
        .threads_that(move |_, it| it.serial != slow.thread)
        .sites(|_, site| site.kind == SiteKind::Span)
        .with_polls();
    let mut merge = Merge::quiet(trace, &filter);
    while let Some(record) = merge.next() {
        let entered = record.around;
        let is_plain =
            span.run.catalog.site(entered.site()).is_some_and(|it| it.kind == SiteKind::Span);
        if record.kind == RawKind::Enter
            && is_plain
            && entered.thread() == slow.thread
            && entered.number >= slow.number
        {
            return true;
        }
    }
    false
}

/// The waits on the deciding chain that took a tenth of a span's time, longest first.
fn waits<'t>(
    trace: &'t Trace,
    span: &SlowSpan<'t>,
    request: Option<&Request<'t>>,
) -> Vec<Occupation<'t>> {
    let mut legs: Vec<_> = match request {
        Some(it) => {
            it.tree.nodes.iter().filter(|it| it.decides).flat_map(|it| &it.legs).copied().collect()
        }
        None => {
            span.record().and_then(|it| Leg::before(&it.entry, span.called())).into_iter().collect()
        }
    };
    legs.retain(|it| {
        it.kind != LegKind::Stage && it.is_awaited && it.duration() >= span.duration / 10
    });
    legs.order_by_key(|it| std::cmp::Reverse(it.duration()));
    legs.iter().map(|leg| Occupation::of(trace, span.run, leg)).collect()
}

impl Story<'_, '_> {
    /// Also reads what each thread did during a request. That takes another pass over its time.
    pub fn add_surroundings(&mut self, events: usize) {
        if self.request.is_some() && !self.span.is_plain() {
            self.around = Surroundings::of(self.trace, self.span, events);
        }
    }

    /// Whether the files hold all the records of the span's own thread, or of its request.
    pub fn is_whole(&self) -> bool {
        self.request.as_ref().map_or(self.around.history == History::Whole, |it| !it.has_gaps)
    }

    /// Whether records of the span are gone that another way of recording would have kept. Of a request
    /// with a story, that must show: a gap in its time may have held only other work.
    pub fn has_lost_records(&self) -> bool {
        let is_only_in_doubt = |it: &Request<'_>| {
            self.span.has_story()
                && !it.is_thinned
                && !it.tree.nodes.iter().any(|it| it.is_start_gone)
        };
        self.span.site.is_some()
            && !self.span.run.is_filtered
            && !self.is_whole()
            && !self.request.as_ref().is_some_and(is_only_in_doubt)
    }

    /// Whether causes were off, and would have told about most of the span's time.
    pub fn needs_causes(&self) -> bool {
        let span = self.span;
        let unexplained = match &self.request {
            Some(request) => {
                request.tree.nodes.iter().map(|it| it.entry().finish.longest_poll).max()
            }
            None => span.is_plain().then(|| self.around.inside.outside_children(span)),
        };
        unexplained.max(span.before()) > Some(USUAL_CAUSES_ABOVE.max(span.duration / 2))
            && span.cause().is_none()
            && [fact::CAUSES, fact::CAUSES_NOTE]
                .iter()
                .all(|&key| !span.run.info.facts.contains_key(key))
    }
}
