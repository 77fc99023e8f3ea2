//! Where the threads in overdue spans stand, in words.

use super::parts::headline;
use ringtape_decoder::{
    amount::{self, counted, duration},
    stats::{Info, Overdue},
};

pub const TITLE: &str = "overdue spans, and where they stand";

/// How many different stacks are shown, and how many of the threads that share one.
const MAX_STACKS: usize = 8;
const MAX_THREADS: usize = 4;
/// How many of a thread's overdue spans are named: the innermost.
const MAX_SPANS: usize = 3;
/// The recorder looks at a thread that hangs each second. An older sample may no longer be true.
const STALE: u64 = 2_500_000_000;

/// The threads that share each stack, and then that stack. Without `shows_all`, only the first few
/// stacks. Not escaped.
pub fn lines(info: &Info<'_>, shows_all: bool) -> Vec<String> {
    let mut sets = Vec::<Vec<&Overdue<'_>>>::new();
    for thread in &info.overdue {
        match sets.iter_mut().find(|set| set[0].stack.frames.frames == thread.stack.frames.frames) {
            Some(set) => set.push(thread),
            None => sets.push(vec![thread]),
        }
    }
    let room = |most: usize| if shows_all { usize::MAX } else { most };
    let mut lines = Vec::new();
    for set in sets.iter().take(room(MAX_STACKS)) {
        lines.extend(set.iter().take(room(MAX_THREADS)).flat_map(|it| thread_lines(info, it)));
        if let Some(rest @ [_, ..]) = set.get(room(MAX_THREADS)..) {
            let names = amount::listed(rest.iter().map(|it| it.thread.clone()), MAX_THREADS);
            lines.push(format!("and {} here: {names}", counted(rest.len() as u64, "more thread")));
        }
        lines.extend(set[0].stack.frames.to_string().lines().skip(1).map(String::from));
    }
    let rest: usize = sets.iter().skip(room(MAX_STACKS)).map(Vec::len).sum();
    if rest > 0 {
        lines
            .push(format!("and {}: see `info --all-threads`", counted(rest as u64, "more thread")));
    }
    lines
}

fn thread_lines(info: &Info<'_>, overdue: &Overdue<'_>) -> [String; 2] {
    let Overdue { thread, spans, open_ns, sample_age, stack, .. } = overdue;
    let titles =
        Vec::from_iter(spans[spans.len().saturating_sub(MAX_SPANS)..].iter().map(headline));
    let age = match (*sample_age > STALE, info.run.is_alive()) {
        (false, _) => String::new(),
        (true, true) => format!(", when last sampled {} ago", duration(*sample_age)),
        (true, false) => format!(", when last sampled {} before the end", duration(*sample_age)),
    };
    [
        format!("{thread}, for {} in {}", duration(*open_ns), titles.join(" > ")),
        format!("  {}{}{age}", stack.state.as_str(), stack.blame().place()),
    ]
}
