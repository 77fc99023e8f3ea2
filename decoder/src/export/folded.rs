//! Folded stacks, for flame graphs: `outer;inner 1200`, in nanoseconds of self time.

use crate::{
    Result,
    source::Trace,
    spans::{Piece, walk},
    stream::Selection,
};
use foldhash::HashMap;
use ringtape_format::{catalog::SiteKind, text};
use std::io::Write;

/// A deeper stack keeps its outermost frames and its innermost one.
const MAX_FRAMES: usize = 128;

/// With `by_thread`, stacks begin with the names of their program and thread.
pub fn write(
    trace: &Trace,
    selection: &Selection,
    by_thread: bool,
    out: &mut impl Write,
) -> Result<()> {
    let programs = Vec::from_iter(trace.runs.iter().map(|run| run.program()));
    // Events stay selected: they show how long a span went on before a gap.
    let selection = selection.clone().sites(|_, site| site.kind != SiteKind::Context);
    let mut times = HashMap::<Vec<&str>, u128>::default();
    let mut stack = Vec::new();
    walk(trace, &selection, |piece| {
        let Piece::Closed(record, closed) = piece else { return Ok(()) };
        let scope = &closed.span;
        if scope.self_time == 0 {
            return Ok(());
        }
        stack.clear();
        if by_thread {
            stack.extend([&*programs[record.run.index], record.entry.thread_name]);
        }
        stack.extend(record.is_async().then_some("[async]"));
        let spans = closed.around.iter().take(MAX_FRAMES - 1).chain([scope]);
        stack.extend(spans.filter_map(|it| Some(&*it.entry.site?.name)));
        match times.get_mut(&stack) {
            Some(time) => *time += u128::from(scope.self_time),
            None => drop(times.insert(stack.clone(), scope.self_time.into())),
        }
        Ok(())
    })?;

    let mut times = Vec::from_iter(times);
    times.sort_unstable();
    for (stack, time) in times {
        writeln!(out, "{} {time}", Vec::from_iter(stack.into_iter().map(frame)).join(";"))?;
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
