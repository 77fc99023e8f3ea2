//! The layer for the `tracing` crate.

mod callsite;
mod entered;
mod message;
mod relayed;
mod values;

use super::{fields, spill};
use crate::{
    api::{
        async_span::AsyncSpan,
        current::{Guest, Parent},
        event::emit,
        poll::add_causes,
    },
    base::stack,
};
use callsite::Callsite;
use ringtape_format::catalog::SiteKind;
use std::{
    cell::Cell,
    num::NonZeroU64,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};
use tracing_core::{
    Event, Level, Metadata, Subscriber,
    span::{Attributes, Id, Record},
};
use tracing_subscriber::{
    layer::{Context, Layer},
    registry::{LookupSpan, SpanRef},
};
use values::{Linked, ValueSet};

/// A `tracing-subscriber` layer that records events and spans.
///
/// Numbers, booleans, strings and bytes keep their types and are not formatted. Each span is an
/// async span from its creation until it closes, and feeds the histogram with its name. Each
/// time that it is entered counts as a poll, and ringtape's own records there belong to it. ringtape's
/// filter decides what this layer records, and has no effect on other layers.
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
    /// Tells it from the layers of other subscribers. Never zero.
    serial: u64,
}

/// What the layer keeps in each span.
struct Open {
    span: AsyncSpan,
    /// The `span.id` of this span if it was recorded, or else of the nearest around it that was.
    number: Option<NonZeroU64>,
    is_recorded: bool,
}

impl Open {
    fn idle(callsite: &'static Callsite, number: Option<NonZeroU64>, is_recorded: bool) -> Self {
        Self { span: AsyncSpan::idle(&callsite.histogram), number, is_recorded }
    }
}

/// The registry's own ids are used again, and are too large for most readers of JSON.
static NEXT_NUMBER: AtomicU64 = AtomicU64::new(1);

fn number_of<'a, S: LookupSpan<'a>>(span: Option<SpanRef<'a, S>>) -> Option<NonZeroU64> {
    span?.extensions().get::<Open>()?.number
}

/// Has this thread's records lie in a span that they name, or in none, while the guard lives.
fn host<'a, S: LookupSpan<'a>>(span: Option<SpanRef<'a, S>>) -> Option<Guest> {
    let parent = span.and_then(|span| Some(span.extensions().get::<Open>()?.span.as_parent()));
    parent.unwrap_or(Parent::NONE).host()
}

/// Whether it is what `#[instrument(err)]` records.
fn tells_of_failure(metadata: &Metadata<'_>) -> bool {
    *metadata.level() == Level::ERROR && metadata.fields().iter().map(|it| it.name()).eq(["error"])
}

thread_local! {
    /// A layer's serial and the number of its current span, until the thread enters or leaves one.
    /// Asking the registry costs as much as all the rest of an event.
    static CURRENT: Cell<(u64, Option<NonZeroU64>)> = const { Cell::new((0, None)) };
}

impl TracingLayer {
    #[inline(always)]
    fn span_around<S>(&self, event: &Event<'_>, context: &Context<'_, S>) -> Option<NonZeroU64>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let (serial, known) = CURRENT.get();
        if serial == self.serial && event.is_contextual() {
            return known;
        }
        let number = number_of(context.event_span(event));
        if event.is_contextual() {
            CURRENT.set((self.serial, number));
        }
        number
    }
}

// `enabled` and `register_callsite` keep their defaults. A refusal there would hold for all layers,
// and `tracing` would remember it when the filter has changed.
impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for TracingLayer {
    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        stack::with_room(|| {
            let Some(callsite) = Callsite::of(event.metadata()) else { return };
            let _guest = if event.is_contextual() { None } else { host(context.event_span(event)) };
            if tells_of_failure(event.metadata())
                && let Some(span) = context.event_span(event)
                && let Some(open) = span.extensions_mut().get_mut::<Open>()
            {
                open.span.fail();
            }
            if callsite.relays_log {
                relayed::record(callsite.origin.level, event, self.span_around(event, &context));
            } else if callsite.is_on() {
                let span = self.span_around(event, &context);
                record_event(callsite, &Linked::new(event, span, None));
            }
        });
    }

    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        stack::with_room(|| {
            let Some(span) = context.span(id) else { return };
            let Some(callsite) = Callsite::of(attributes.metadata()) else { return };
            let (parent, is_recorded) = (number_of(span.parent()), callsite.is_on());
            let _guest = if attributes.is_contextual() { None } else { host(span.parent()) };
            let mut open = Open::idle(callsite, parent, is_recorded);
            if is_recorded {
                open.number = NonZeroU64::new(NEXT_NUMBER.fetch_add(1, Relaxed));
                begin_span(&mut open.span, callsite, &Linked::new(attributes, open.number, parent));
            } else {
                open.span.start_unrecorded();
            }
            keep(&span, open);
        });
    }

    /// The span's own record is written already, so later values make an event.
    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        stack::with_room(|| {
            let Some(span) = context.span(id) else { return };
            if let Some(callsite) =
                Callsite::of(span.metadata()).filter(|callsite| callsite.is_on())
                && fields::Fields::count(&Linked::new(values, None, None)) > 0
            {
                let own = |open: &Open| open.number.filter(|_| open.is_recorded);
                let number = span.extensions().get().and_then(own);
                let _guest = host(Some(span));
                record_event(callsite, &Linked::new(values, number, None));
            }
        });
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        CURRENT.take();
        stack::with_room_in_debug(|| {
            entered::enter((self.serial, id.clone()), || {
                let span = context.span(id)?;
                let extensions = span.extensions();
                let span = &extensions.get::<Open>()?.span;
                span.is_timing().then(|| span.enter())
            })
        });
    }

    fn on_exit(&self, id: &Id, context: Context<'_, S>) {
        CURRENT.take();
        stack::with_room_in_debug(|| {
            let mut causes = None;
            if let Some((poll, end)) = entered::leave((self.serial, id.clone()), &mut causes)
                && let Some(span) = context.span(id)
                && let Some(Open { span, .. }) = span.extensions_mut().get_mut()
            {
                span.add_work(&poll, end);
                add_causes(&mut span.causes, causes);
                span.count_poll();
                span.note_unwinding();
            }
        });
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        stack::with_room_in_debug(|| {
            drop(context.span(&id).and_then(|span| span.extensions_mut().remove::<Open>()))
        });
    }
}

#[inline(never)]
fn record_event(callsite: &Callsite, fields: &Linked<'_, impl ValueSet>) {
    fields::encode(fields, |values| match callsite.site(SiteKind::Event, fields) {
        Some(site) => site.ticket().into_iter().for_each(|ticket| emit(ticket, values)),
        None => spill::record(&callsite.origin_of(fields), fields),
    });
}

/// Apart, so that its copies of `open` are not on the stack while a ring is made.
#[inline(never)]
fn keep<'a, S: LookupSpan<'a>>(span: &SpanRef<'a, S>, open: Open) {
    span.extensions_mut().replace(open);
}

fn begin_span(
    span: &mut AsyncSpan,
    callsite: &'static Callsite,
    fields: &Linked<'_, Attributes<'_>>,
) {
    fields::encode(fields, |values| match callsite.site(SiteKind::AsyncSpan, fields) {
        Some(site) => match site.ticket() {
            Some(ticket) => span.start(ticket, values),
            None => span.start_unrecorded(),
        },
        None => {
            spill::record(&callsite.origin_of(fields), fields);
            span.start_unrecorded();
        }
    });
}
