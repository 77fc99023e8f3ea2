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

/// Appends what follows the message of an event before which its site [skipped](Site::skipped) calls.
pub fn skipped(count: u64, out: &mut Vec<u8>) {
    if count > 0 {
        let _ = std::io::Write::write_fmt(out, format_args!(" ({count} skipped)"));
    }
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
    let mut is_gap_unwanted = false;
    for (text, placeholder) in &site.template.pieces {
        let text = text.strip_prefix(' ').filter(|_| is_gap_unwanted).unwrap_or(text);
        let (field, mut value) = (&site.fields[placeholder.value], &values[placeholder.value]);
        if field.is_optional
            && let Value::Enum(_, inside) = value
        {
            let Some(inside) = inside.first() else {
                // Its ` name=` goes too. A field that comes first has no gap, so the next loses its own.
                let before = text.strip_suffix('=').and_then(|it| it.strip_suffix(&*field.name));
                let before = before.unwrap_or(text);
                is_gap_unwanted = !before.ends_with(' ');
                out.extend_from_slice(before.strip_suffix(' ').unwrap_or(before).as_bytes());
                continue;
            };
            value = inside;
        }
        is_gap_unwanted = false;
        out.extend_from_slice(text.as_bytes());
        let spec = Spec {
            width: count(placeholder.width, placeholder.spec.width),
            precision: count(placeholder.precision, placeholder.spec.precision),
            ..placeholder.spec
        };
        match value {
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
