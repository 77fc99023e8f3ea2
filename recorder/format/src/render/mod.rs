//! Messages, rebuilt from a site's format string and an event's bytes exactly as `format!` would.

mod general;
mod number;

pub use general::{MAX_MESSAGE, write_value};

use crate::{
    catalog::Site,
    schema::{Leaf, Type},
    spec::{Spec, Style},
    template::Placeholder,
    value::{Kept, Value, read_leaf},
    wire::{Malformed, Reader},
};

/// Appends a backtrace's frames (see [`frames`](crate::value::frames)), a line each.
pub type WriteFrames<'a> = &'a dyn Fn(&[u8], &mut Vec<u8>);

/// Appends the message of one event, as UTF-8. After an error, part of it may be there.
#[inline]
pub fn message(
    site: &Site,
    payload: &[u8],
    frames: WriteFrames<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Malformed> {
    let start = out.len();
    if let Some(plan) = &site.plan
        && plan.write(payload, out).is_some()
    {
        return Ok(());
    }
    out.truncate(start);
    general_message(site, payload, frames, out)
}

fn general_message(
    site: &Site,
    payload: &[u8],
    frames: WriteFrames<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Malformed> {
    let values = site.values(payload)?;
    let count = |index: Option<usize>, written: Option<u16>| match index.map(|at| &values[at]) {
        Some(&Value::Unsigned(count)) => Some(count.min(u16::MAX.into()) as u16),
        _ => written,
    };
    let limit = out.len() + MAX_MESSAGE;
    for (text, placeholder) in &site.template.pieces {
        out.extend_from_slice(text.as_bytes());
        let spec = Spec {
            width: count(placeholder.width, placeholder.spec.width),
            precision: count(placeholder.precision, placeholder.spec.precision),
            ..placeholder.spec
        };
        match &values[placeholder.value] {
            Value::Backtrace(kept) => frames(kept.part, out),
            value => write_value(value, &spec, out)?,
        }
        if out.len() > limit {
            return Err(general::TOO_LONG);
        }
    }
    out.extend_from_slice(site.template.tail.as_bytes());
    Ok(())
}

/// The quick way to a message whose values are all leaves, each printed once and in order: it
/// goes from bytes to text with nothing in between.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    steps: Vec<Step>,
    tail: Box<[u8]>,
}

#[derive(Clone, Debug)]
struct Step {
    text: Box<[u8]>,
    leaf: Leaf,
    spec: Spec,
    /// Whether the placeholder is `{}`, or `{:.N}`.
    bare: bool,
}

impl Plan {
    pub(crate) fn new(site: &Site) -> Option<Self> {
        let step = |(index, (text, placeholder)): (usize, &(String, Placeholder<usize>))| {
            let &Placeholder { value, spec, width: None, precision: None } = placeholder else {
                return None;
            };
            let Type::Leaf(leaf) = site.types.nodes[site.fields[value].type_id] else {
                return None;
            };
            let bare = Spec { precision: None, ..spec } == Spec::of(Style::Display);
            let text = text.as_bytes().into();
            (value == index && leaf != Leaf::Backtrace).then_some(Step { text, leaf, spec, bare })
        };
        let steps = site.template.pieces.iter().enumerate().map(step).collect::<Option<_>>()?;
        Some(Self { steps, tail: site.template.tail.as_bytes().into() })
    }

    #[inline]
    fn write(&self, payload: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let mut reader = Reader(payload);
        let limit = out.len() + MAX_MESSAGE;
        for step in &self.steps {
            out.extend_from_slice(&step.text);
            match (read_leaf(step.leaf, &mut reader).ok()?, step.bare, step.spec.precision) {
                (Value::Unsigned(value), true, _) => number::integer(value, out),
                (Value::Signed(value, _), true, _) => number::integer(value, out),
                (Value::F64(value), true, None) => number::shortest(value, out),
                (Value::F64(value), true, Some(decimals)) => number::fixed(value, decimals, out),
                (Value::Str(Kept { part, cut: false }), true, None)
                | (Value::Text(Kept { part, cut: false }), ..) => {
                    out.extend_from_slice(part.as_bytes());
                }
                (value, ..) => {
                    write_value(&value, &step.spec, out).ok().filter(|()| out.len() <= limit)?;
                }
            }
        }
        out.extend_from_slice(&self.tail);
        Some(())
    }
}
