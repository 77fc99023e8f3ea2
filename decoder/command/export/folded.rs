//! Folded stacks, for flame graphs: `outer;inner 1200`, in nanoseconds of self time.

use crate::Result;
use ringtape_decoder::{Filter, Trace};
use ringtape_format::text;
use std::io::Write;

/// With `by_thread`, stacks begin with the names of the program and thread of their outermost span.
pub fn write(trace: &Trace, filter: &Filter, by_thread: bool, out: &mut impl Write) -> Result<()> {
    for (stack, time) in trace.stacks(filter, by_thread) {
        writeln!(out, "{} {time}", Vec::from_iter(stack.iter().map(|it| frame(it))).join(";"))?;
    }
    Ok(())
}

/// A name that flame graph tools take for one frame.
fn frame(name: &str) -> String {
    let name = text::escape(name.trim()).replace(';', ":");
    match name.rsplit_once(' ') {
        _ if name.is_empty() => "[unnamed]".to_owned(),
        // A last word that is a number would be read as the first count of a differential graph.
        Some((start, last)) if last.bytes().all(|it| it.is_ascii_digit() || it == b'.') => {
            format!("{start}_{last}")
        }
        _ => name,
    }
}
