//! The functions in which the slow spans' extra time lies, by the stacks that were taken in them.

use super::sample::{Divided, SampledSpan};
use crate::{
    Trace,
    source::{Blame, Stacks, ThreadState},
    spans::{Tree, time_around},
};
use ringtape_format::order::OrderBy;
use serde::{Serialize, Serializer};

/// A smaller share is not listed.
const MIN_SHARE: f64 = 0.01;
/// So many of the slowest async spans also get the stacks of their tasks, which takes their trees.
const MAX_TREES: usize = 24;

/// A function in which slow spans were seen while they were overdue.
#[derive(Debug, Serialize)]
pub struct FunctionShare {
    /// The function's full path. Absent if the stacks have no frames. Not escaped.
    pub function: Option<String>,
    /// Whether the thread was running or blocked.
    #[serde(serialize_with = "state_name")]
    pub state: ThreadState,
    /// The function's share of the extra time of all slow spans, also of those without stacks.
    pub share: f64,
    /// The system call that the thread was blocked in.
    pub call: Option<String>,
    /// That call's file, unless the call had several files.
    pub file: Option<String>,
    /// In how many of the slow spans the function was seen.
    pub spans: u64,
}

fn state_name<S: Serializer>(state: &ThreadState, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(state.as_str())
}

impl FunctionShare {
    /// As [`Blame::place`].
    pub fn place(&self) -> String {
        let Self { function, state, call, file, .. } = self;
        let (function, call, file) = (function.clone(), call.clone(), file.clone());
        Blame { state: *state, function, call, file, samples: 0, duration: 0 }.place()
    }
}

/// The functions that have the slow spans' extra time, the largest share first.
pub fn shares(trace: &Trace, divided: &Divided<'_>) -> Vec<FunctionShare> {
    let usual = divided.mean(false);
    let (mut found, mut all) = (Vec::<FunctionShare>::new(), 0.0);
    let mut places = foldhash::HashMap::default();
    for (rank, row) in divided.all.iter().filter(|it| it.is_slow).enumerate() {
        let blames = stacks(trace, row.span, rank < MAX_TREES).by_function();
        let extra = row.weight * (row.span.duration as f64 - usual).max(0.0);
        // Stacks also have the usual time, and the stacks of concurrent tasks may add up to more than
        // the whole span.
        let sampled: f64 = blames.iter().map(|it| it.duration as f64).sum();
        let scale = row.weight.min(extra / sampled.max(1.0));
        all += extra;
        let mut seen = Vec::new();
        for blame in blames {
            let short = blame.short_function();
            let Blame { state, function, call, file, duration, .. } = blame;
            // A function's closures and instances count as that function.
            let at = *places.entry((state.as_str(), short, call.clone())).or_insert_with(|| {
                found.push(FunctionShare {
                    function,
                    state,
                    share: 0.0,
                    call,
                    file: file.clone(),
                    spans: 0,
                });
                found.len() - 1
            });
            found[at].share += duration as f64 * scale;
            found[at].file.take_if(|known| Some(&*known) != file.as_ref());
            if !seen.contains(&at) {
                found[at].spans += row.weight as u64;
                seen.push(at);
            }
        }
    }
    found.iter_mut().for_each(|it| it.share /= all.max(1.0));
    found.retain(|it| it.share >= MIN_SHARE);
    found.order_by(|a, b| b.share.total_cmp(&a.share));
    found
}

fn stacks<'t>(trace: &'t Trace, span: &SampledSpan<'_>, may_read_tree: bool) -> Stacks<'t> {
    let run = &trace.runs[span.thread.0];
    let Some(id) = span.id.filter(|_| run.has_stacks()) else { return Stacks::default() };
    let window = time_around(span.start, span.duration);
    let tree = (span.is_async && may_read_tree)
        .then(|| Tree::within(trace, id, window, span.duration / 1000, |_, _| {}));
    match tree.flatten() {
        Some(tree) => tree.stacks(),
        None => run.stacks_in(id, (!span.is_async).then_some((span.start, span.end))),
    }
}
