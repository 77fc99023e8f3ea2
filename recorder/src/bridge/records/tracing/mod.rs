//! The layer for the `tracing` crate.

mod callsite;
mod entered;
#[allow(unsafe_code)]
mod message;
mod relayed;
mod values;

use super::{
    fields::{self, Fields},
    spill,
};
use crate::{
    api::span::{
        async_span::AsyncSpan,
        current::{Parent, ParentGuard},
        late_fields::{self, Annotated},
        parent_option::{AsParent, Named, OfTracing},
        stay::Stay,
    },
    base::stack,
    control,
    ring::{self, Move, Stamp},
    value::signature,
};
use callsite::Callsite;
use message::MessageVtable;
use ringtape_format::catalog::SiteKind;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tracing_core::{
    Event, Subscriber, dispatcher,
    span::{Attributes, Id, Record},
};
use tracing_subscriber::{
    Registry,
    layer::{Context, Layer},
    registry::{LookupSpan, SpanData, SpanRef},
};
use values::Visited;

/// A `tracing-subscriber` layer that records events and spans.
///
/// Numbers, booleans, strings and bytes keep their types and are not formatted. Each span is an
/// async span from its creation until it closes, and feeds the histogram with its name. Each
/// time that it is entered counts as a poll, and ringtape's own records there belong to it. Its
/// fields are the last values that were recorded. Its outcome is `unknown`, unless `#[instrument]` with
/// `err` or `ret` has told it, or a panic ended it. ringtape's filter decides what this layer records, and has no effect on other layers.
///
/// ```
/// use tracing_subscriber::layer::SubscriberExt;
///
/// let subscriber = tracing_subscriber::registry().with(ringtape::bridge::tracing_layer());
/// tracing::subscriber::set_global_default(subscriber)?;
///
/// let events = ringtape::test::capture(|| tracing::info!(port = 8080, "listening"));
/// assert_eq!(events[0].message, "listening port=8080");
/// # Ok::<(), tracing::subscriber::SetGlobalDefaultError>(())
/// ```
pub fn tracing_layer() -> TracingLayer {
    static NEXT_SERIAL: AtomicU64 = AtomicU64::new(1);
    TracingLayer { serial: NEXT_SERIAL.fetch_add(1, Relaxed) }
}

/// What [`tracing_layer`] returns.
#[derive(Debug)]
pub struct TracingLayer {
    /// Tells this layer from the layers of other subscribers. Never zero.
    serial: u64,
}

/// What the layer keeps in each span. Other layers cannot name it.
struct BridgedSpan(AsyncSpan);

/// Has this thread's records lie in a span that they name, or in none, while the guard lives.
fn make_current<'a, S: LookupSpan<'a>>(span: Option<SpanRef<'a, S>>) -> Option<ParentGuard> {
    let parent = span.and_then(|span| Some(span.extensions().get::<BridgedSpan>()?.0.as_parent()));
    parent.unwrap_or(Parent::NONE).make_current()
}

/// All that `parent:` takes in `tracing`.
impl<T: Clone + Into<Option<Id>>> OfTracing for &Named<'_, T> {
    fn ringtape_parent(&self) -> Parent {
        let Some(id) = self.0.clone().into() else { return Parent::NONE };
        let find = |dispatch: &dispatcher::Dispatch| {
            let span = dispatch.downcast_ref::<Registry>()?.span_data(&id)?;
            span.extensions().get::<BridgedSpan>().map(|open| open.0.as_parent())
        };
        dispatcher::get_default(find).unwrap_or(Parent::NONE)
    }
}

// `enabled` and `register_callsite` keep their defaults. A refusal there would hold for all layers,
// and `tracing` would remember it when the filter has changed.
impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for TracingLayer {
    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        stack::with_room_in_debug(|| {
            if let Some(callsite) = Callsite::of(event.metadata())
                && callsite.record_at_once(event).is_none()
            {
                handle_event(callsite, event, context);
            }
        });
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        stack::with_room(|| {
            let Some(span) = context.span(id) else { return };
            let Some(callsite) = Callsite::of(attributes.metadata()) else { return };
            let _parent =
                if attributes.is_contextual() { None } else { make_current(span.parent()) };
            let begun = callsite
                .is_on()
                .then(|| begin_span(callsite, &callsite.visit(attributes)))
                .flatten();
            let begun = begun.unwrap_or_else(|| AsyncSpan::unrecorded(&callsite.histogram));
            span.extensions_mut().replace(BridgedSpan(begun));
        });
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        stack::with_room(|| {
            let Some(span) = context.span(id) else { return };
            let fields = Visited::new(values, MessageVtable::NONE);
            let is_recorded =
                span.extensions().get().is_some_and(|BridgedSpan(span)| span.is_recorded());
            let Some(callsite) =
                Callsite::of(span.metadata()).filter(|_| is_recorded && fields.count() > 0)
            else {
                return;
            };
            // The program's formatting code runs before the span's extensions are locked.
            fields::encode(&fields, |values| {
                let extensions = span.extensions();
                match extensions.get().zip(callsite.site(SiteKind::LateFields, &fields)) {
                    Some((BridgedSpan(span), site)) => {
                        late_fields::add(span, site, values, signature::<&fields::Encoded<'_>>())
                    }
                    None => {
                        if let Some(run) = control::prepare_run() {
                            ring::count_dropped(run, SiteKind::LateFields);
                        }
                    }
                }
            });
        });
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        stack::with_room_in_debug(|| {
            entered::enter((self.serial, id.clone()), || {
                let span = context.span(id)?;
                let extensions = span.extensions();
                extensions
                    .get::<BridgedSpan>()?
                    .0
                    .0
                    .as_ref()
                    .map(|state| Stay::of(state.enter(Move::Poll)))
            })
        });
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        stack::with_room_in_debug(|| {
            let Some(stay) = entered::take((self.serial, id.clone())) else { return };
            let span = context.span(id);
            let extensions = span.as_ref().map(SpanRef::extensions);
            match extensions.as_ref().and_then(|it| it.get::<BridgedSpan>()?.0.0.as_deref()) {
                Some(span) => {
                    span.end_stay(&stay);
                    span.note_unwinding();
                }
                None => _ = stay.end(None),
            }
        });
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        stack::with_room_in_debug(|| {
            drop(context.span(&id).and_then(|span| span.extensions_mut().remove::<BridgedSpan>()))
        });
    }
}

/// Does all that an event asks for, by the slow path.
#[inline(never)]
fn handle_event<S: Subscriber + for<'a> LookupSpan<'a>>(
    callsite: &Callsite,
    event: &Event<'_>,
    context: Context<'_, S>,
) {
    stack::with_room(|| {
        let _parent =
            if event.is_contextual() { None } else { make_current(context.event_span(event)) };
        if callsite.tells.is_some()
            && let Some(span) = context.event_span(event)
            && let Some(outcome) = callsite.outcome_of(span.metadata())
            && let Some(BridgedSpan(span)) = span.extensions_mut().get_mut()
        {
            span.conclude(outcome);
        }
        if callsite.relays_log {
            relayed::record(callsite, event);
        } else if callsite.is_on() {
            record_event(callsite, event);
        }
    });
}

#[inline(never)]
fn record_event(callsite: &Callsite, event: &Event<'_>) {
    let fields = &callsite.visit(event);
    fields::encode(fields, |values| match callsite.site(SiteKind::Event, fields) {
        Some(site) => site.ticket().into_iter().for_each(|ticket| values.emit(ticket)),
        None => spill::record(&callsite.origin_of(fields), fields),
    });
}

/// `None` if the span has left no beginning in a ring.
fn begin_span(
    callsite: &'static Callsite,
    fields: &Visited<'_, Attributes<'_>>,
) -> Option<AsyncSpan> {
    fields::encode(fields, |values| match callsite.site(SiteKind::AsyncSpan, fields) {
        Some(site) => Some(AsyncSpan::begin_with_calls(
            &callsite.histogram,
            site.ticket()?,
            values,
            Stamp::Precise,
        )),
        None => {
            spill::record(&callsite.origin_of(fields), fields);
            None
        }
    })
}
