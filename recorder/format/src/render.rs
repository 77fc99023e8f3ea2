//! Messages, rebuilt from a site's format string and an event's bytes exactly as `format!` would.

use crate::{
    catalog::Site,
    print::{MAX_MESSAGE, TOO_LONG, write_value},
    spec::Spec,
    value::Value,
    wire::Malformed,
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
            return Err(TOO_LONG);
        }
    }
    out.extend_from_slice(site.template.tail.as_bytes());
    Ok(())
}
