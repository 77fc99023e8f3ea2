//! The stacks of overdue spans as lines, which `slowest` and the report share.

use ringtape_decoder::{
    amount::{counted, duration},
    source::Stacks,
};
use ringtape_format::order::OrderBy;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

/// How many of a stack's innermost functions its line has.
const MAX_FUNCTIONS: usize = 5;

/// Up to `room` lines, the longest first, and then what is left out. Not escaped.
pub fn lines(Stacks(stacks): &Stacks<'_>, room: usize) -> Vec<String> {
    // Stacks that differ only in functions that no line has room for share their line.
    let mut sums = BTreeMap::<String, u64>::new();
    for stack in stacks {
        let text = format!("{}  {}", stack.state.as_str(), stack.folded(MAX_FUNCTIONS));
        let sum = sums.entry(text).or_default();
        *sum = sum.saturating_add(stack.duration);
    }
    let mut sums = Vec::from_iter(sums);
    sums.order_by_key(|&(_, time)| Reverse(time));
    let (shown, rest) = sums.split_at(room.min(sums.len()));
    let width = shown.iter().map(|it| duration(it.1).chars().count()).max().unwrap_or(0);
    let line = |(text, time): &(String, u64)| format!("{:>width$} {text}", duration(*time));
    let mut lines = Vec::from_iter(shown.iter().map(line));
    if !rest.is_empty() {
        let time = duration(rest.iter().map(|it| it.1).fold(0, u64::saturating_add));
        lines.push(format!("and {time} in {}", counted(rest.len() as u64, "other stack")));
    }
    lines.extend(BTreeSet::from_iter(stacks.iter().flat_map(|it| it.frames.missing_names())));
    lines
}
