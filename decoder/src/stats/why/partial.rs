//! The time of a kept span that lacks some of its records.
//!
//! A slow async span often outlasts the ring, so that only the ends of its children are left. Those
//! come before the ends of their parents, so one reading cannot place them. Its [`Tree`] does.

use super::{causes::TimeByCause, chain::EndedChildren, legs::LegPaths, sample::SampledSpan};
use crate::{
    Filter, Trace,
    spans::{
        LegKind, Tree,
        paths::{Paths, ROOT},
    },
    stream::SpanId,
};

/// The most paths. With more, a new path counts as a part of the path above it.
pub const MAX_PATHS: usize = 1000;
/// Stands for the time that lies in no child that was kept.
const NOT_KEPT: &str = "[records not kept]";
/// A large tree leaves out the spans that take less than one in so many parts of its time.
const BRIEF: u64 = 1000;

/// Takes a span's own time for unknown, as a child that is gone may have had it.
pub fn doubt_own_time(span: &mut SampledSpan<'_>, paths: &mut Paths<'_>) {
    let unknown = paths.below(ROOT, NOT_KEPT);
    span.parts.iter_mut().filter(|it| it.0 == ROOT).for_each(|it| it.0 = unknown);
}

/// Divides the time of the async span `id` anew, by its tree.
pub fn divide_by_tree<'t>(
    trace: &'t Trace,
    id: SpanId,
    span: &mut SampledSpan<'t>,
    paths: &mut Paths<'t>,
    legs: &mut LegPaths<'t>,
) {
    let brief = span.duration / BRIEF;
    let window =
        Filter::all().between(span.start.saturating_sub(brief), span.end.saturating_add(brief));
    let Some(Tree { nodes, has_root: true, .. }) =
        Tree::within(trace, id, window, brief, |_, _| {})
    else {
        return;
    };
    let mut path_of = vec![ROOT];
    for node in &nodes[1..] {
        let (above, site) =
            (path_of[node.parent], node.entry().site.filter(|_| node.entry().is_span()));
        path_of.push(match site {
            Some(site) if nodes[0].entry().site.is_some_and(|it| it.name == site.name) => ROOT,
            Some(site) => paths.below_bounded(above, &site.name, MAX_PATHS),
            None => above,
        });
    }
    let mut chains = Vec::from_iter(nodes.iter().map(|_| EndedChildren::default()));
    for (at, node) in nodes.iter().enumerate().skip(1).rev() {
        // A child that outlasted its parent was not waited for.
        let outcome = node.record.outcome().filter(|_| node.end <= nodes[node.parent].end);
        let Some((outcome, end)) = outcome.zip(node.end_as_child()) else { continue };
        let (path, times, mut parts) = (path_of[at], node.called()..node.end, Vec::new());
        let leg_paths = legs.of(paths, path, &node.legs, MAX_PATHS);
        EndedChildren::divide(
            Some(&mut chains[at]),
            path,
            times.clone(),
            (&node.legs, &leg_paths),
            &mut parts,
        );
        if let Some(leg) = node.legs.first().filter(|it| it.kind == LegKind::Before) {
            chains[node.parent].add_before(leg.start..leg.end, leg_paths[0]);
        }
        chains[node.parent].add(path, times, end, &parts, TimeByCause::default());
        if path != ROOT && span.child_outcomes.iter().all(|it| it.0 != path) {
            span.child_outcomes.push((path, outcome));
        }
    }
    let (root, leg_paths) = (&nodes[0], legs.of(paths, ROOT, &nodes[0].legs, MAX_PATHS));
    let times = root.called()..span.end;
    EndedChildren::divide(
        Some(&mut chains[0]),
        ROOT,
        times,
        (&root.legs, &leg_paths),
        &mut span.parts,
    );
    span.set_legs(&root.legs, &leg_paths);
}
