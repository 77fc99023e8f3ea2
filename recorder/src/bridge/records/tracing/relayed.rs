//! Records of `log` that `tracing-log` passes on, which the `init` of `tracing-subscriber` sets up.
//! They share one call site for each level, and carry their real origin in fields.

use super::callsite::Callsite;
use crate::bridge::records::{
    self,
    fields::{self, Fields, Key, Sink, Value},
    sites::RecordOrigin,
    spill,
};
use tracing_core::{Event, Metadata};

const TARGET: &str = "log.target";

pub fn is_relay(metadata: &Metadata<'_>) -> bool {
    metadata.target() == "log"
        && metadata.file().is_none()
        && metadata.fields().field(TARGET).is_some()
}

#[inline(never)]
pub fn record(callsite: &Callsite, event: &Event<'_>) {
    let (level, fields) = (callsite.origin.level, callsite.visit(event));
    let mut line = None;
    fields.each(|key, value| {
        if let (Key::Field("log.line"), Value::U64(number)) = (key, value) {
            line = number.try_into().ok();
        }
    });
    with_text(&fields, TARGET, |target| {
        with_text(&fields, "log.file", |file| {
            let origin = RecordOrigin::of_event(level, target.unwrap_or("log"), file, line);
            if !records::is_on(&origin) {
                return;
            }
            let own = WithoutOrigin(&fields);
            fields::encode(&own, |values| {
                let origin = RecordOrigin { message: fields.message(), ..origin };
                match origin.site(&own) {
                    Some(site) => site.ticket().into_iter().for_each(|ticket| values.emit(ticket)),
                    None => spill::record(&origin, &own),
                }
            });
        });
    });
}

/// Calls `body` once. A field's text is lent only for the length of the visit.
fn with_text(fields: &impl Fields, name: &str, body: impl FnOnce(Option<&str>)) {
    let mut body = Some(body);
    fields.each(|key, value| {
        if let Value::Str(text) = value
            && let Some(body) = body.take_if(|_| key == Key::Field(name))
        {
            body(Some(text));
        }
    });
    if let Some(body) = body {
        body(None);
    }
}

struct WithoutOrigin<'a, F>(&'a F);

impl<F: Fields> Fields for WithoutOrigin<'_, F> {
    fn visit(&self, sink: &mut impl Sink) {
        self.0.visit(&mut Others(sink));
    }
}

/// Passes on the fields that are not about the origin.
struct Others<'a, S>(&'a mut S);

impl<S: Sink> Sink for Others<'_, S> {
    fn put(&mut self, key: Key<&str>, value: Value<'_>) {
        if !matches!(key, Key::Field(name) if name.starts_with("log.")) {
            self.0.put(key, value);
        }
    }
}
