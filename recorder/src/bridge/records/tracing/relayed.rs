//! Records of `log` that `tracing-log` passes on, which the `init` of `tracing-subscriber` sets up.
//! They share one call site for each level, and carry their real origin in fields.

use super::values::Linked;
use crate::{
    Level,
    bridge::records::{
        self,
        fields::{Fields, Key, Sink, Value},
        sites::Origin,
    },
};
use std::num::NonZeroU64;
use tracing_core::{Event, Metadata};

const TARGET: &str = "log.target";

pub fn is_relay(metadata: &Metadata<'_>) -> bool {
    metadata.target() == "log"
        && metadata.file().is_none()
        && metadata.fields().field(TARGET).is_some()
}

#[inline(never)]
pub fn record(level: Level, event: &Event<'_>, span: Option<NonZeroU64>) {
    let fields = Linked::new(event, span, None);
    let mut line = None;
    fields.each(|key, value| {
        if let (Key::Field("log.line"), Value::U64(number)) = (key, value) {
            line = number.try_into().ok();
        }
    });
    with_text(&fields, TARGET, |target| {
        with_text(&fields, "log.file", |file| {
            let origin = Origin::of_event(level, target.unwrap_or("log"), file, line);
            let origin = Origin { message: fields.message(), ..origin };
            records::record(&origin, &WithoutOrigin(&fields));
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
        self.0.each(|key, value| {
            if !matches!(key, Key::Field(name) if name.starts_with("log.")) {
                sink.put(key, value);
            }
        });
    }
}
