//! The stages and queues of the spans, and their time before the call, as paths among the children's.

use super::{
    causes::{self, CauseShare, WeightedTime},
    sample::Divided,
};
use crate::{
    Trace,
    spans::{
        Leg, LegKind,
        paths::{Path, Paths},
    },
    stats::slowest::{Occupation, Work},
};
use foldhash::HashMap;
use ringtape_format::order::OrderBy;
use serde::Serialize;

/// For how many of the slow spans the thread's work during their wait is read.
const MAX_WAITS: usize = 24;
/// A wait with a smaller share of the extra time is not looked into, and such work is not listed.
const MIN_SHARE: f64 = 0.1;

/// Which leg a path ends in.
#[derive(Clone, Debug, Serialize)]
pub struct LegName {
    /// What the leg is.
    pub kind: LegKind,
    /// The thread's name, or a pattern such as `worker-*` for a pool. Not escaped.
    pub thread: String,
}

/// Gives the same leg of different spans the same path.
#[derive(Default)]
pub struct LegPaths<'t> {
    /// The legs' paths, by the path of the span, the kind, how many queues came before, and the
    /// thread's name without its number.
    known: HashMap<(Path, LegKind, usize, &'t str), Path>,
    /// The name of each leg's path, with the id of the first thread that was seen there.
    names: HashMap<Path, (LegName, &'t str, u32)>,
}

impl<'t> LegPaths<'t> {
    /// The paths of the `legs` of a span at `above`. With `most` paths, a new leg counts as the span's own time.
    pub fn of(
        &mut self,
        paths: &mut Paths<'t>,
        above: Path,
        legs: &[Leg<'t>],
        most: usize,
    ) -> Vec<Path> {
        let mut queues = 0;
        let path = |leg: &Leg<'t>| {
            queues += usize::from(leg.kind == LegKind::Queue);
            let name = if leg.kind == LegKind::Before { "" } else { leg.thread_name };
            let stem = name.trim_end_matches(|it: char| it.is_ascii_digit());
            let (key, thread) = ((above, leg.kind, queues, stem), leg.thread);
            let Some(&path) = self.known.get(&key) else {
                if paths.count() >= most {
                    return above;
                }
                let path = paths.add(above);
                let label = LegName { kind: leg.kind, thread: thread.label_as(leg.thread_name) };
                paths.rename(path, label.in_path());
                self.known.insert(key, path);
                self.names.insert(path, (label, leg.thread_name, thread.tid));
                return path;
            };
            if let Some((label, first, tid)) = self.names.get_mut(&path)
                && (*first != leg.thread_name || first.is_empty() && *tid != thread.tid)
                && !label.thread.ends_with('*')
            {
                label.thread =
                    if leg.kind == LegKind::Before { "*".into() } else { format!("{stem}*") };
                paths.rename(path, label.in_path());
            }
            path
        };
        legs.iter().map(path).collect()
    }

    pub fn name(&self, path: Path) -> Option<LegName> {
        self.names.get(&path).map(|it| it.0.clone())
    }
}

impl LegName {
    fn in_path(&self) -> String {
        match self.kind {
            LegKind::Before => "[before the call]".to_owned(),
            LegKind::Queue => format!("[queue to {}]", self.thread),
            LegKind::Stage => format!("[on {}]", self.thread),
        }
    }
}

/// One leg of the spans themselves, with all that lies in it.
#[derive(Debug, Serialize)]
pub struct LegShare {
    /// Which leg this is.
    #[serde(flatten)]
    pub name: LegName,
    /// How much more time a slow span spends in the leg, on average.
    pub extra_ns: u64,
    /// The share of the extra time.
    pub share: f64,
    /// For the time before the call: how that time divides, if the run recorded causes.
    pub causes: Vec<CauseShare>,
    /// For a queue, or the time before the call: what its thread did meanwhile, largest first.
    pub held_by: Vec<Holder>,
    /// For how many of the slow spans `held_by` is known.
    pub known_for: u64,
}

/// Spans in which a thread was while slow spans waited for it.
#[derive(Debug, Serialize)]
pub struct Holder {
    /// The names from the outermost span down to the innermost that has most of its time.
    pub path: Vec<String>,
    /// These spans' share of the time of those waits.
    pub share: f64,
    /// How many such spans there were in one wait, on average.
    pub count: u64,
    /// The function that the span's stacks blame, in the longest of those waits. Not escaped.
    pub function: Option<String>,
}

/// How the slow spans' extra time divides among their legs, largest first.
pub fn shares<'t>(trace: &'t Trace, divided: &Divided<'t>, names: &LegPaths<'_>) -> Vec<LegShare> {
    let totals = [false, true].map(|is_slow| divided.weight(is_slow));
    let mut extra = std::collections::BTreeMap::<Path, f64>::new();
    for row in &divided.all {
        let weight = row.weight / totals[usize::from(row.is_slow)];
        for &(path, time, _) in &row.span.legs {
            *extra.entry(path).or_default() +=
                time as f64 * if row.is_slow { weight } else { -weight };
        }
    }
    extra.retain(|_, time| *time > 0.0);
    let whole = divided.extra_or_all();
    let all = extra.values().sum::<f64>().max(whole);
    let share = |(&path, &time): (&Path, &f64)| {
        let (name, share) = (names.name(path)?, time / all);
        let is_wait = name.kind != LegKind::Stage && share >= MIN_SHARE;
        let (held_by, known_for) =
            if is_wait { holders(trace, divided, path) } else { Default::default() };
        let slow = divided.all.iter().filter(|it| it.is_slow && name.kind == LegKind::Before);
        let causes = causes::shares(slow.filter_map(|it| {
            let duration = it.span.legs.iter().find(|it| it.0 == path)?.1;
            let (causes, weight) = (it.span.causes_before, it.weight);
            Some(WeightedTime { causes, duration, weight, always_counts: false })
        }));
        Some(LegShare { name, extra_ns: (share * whole) as u64, share, causes, held_by, known_for })
    };
    let mut shares = Vec::from_iter(extra.iter().filter_map(share));
    shares.order_by(|a, b| b.share.total_cmp(&a.share));
    shares
}

/// What the thread did during the longest waits at `path`, and for how many of them that is known.
fn holders<'t>(trace: &'t Trace, divided: &Divided<'t>, path: Path) -> (Vec<Holder>, u64) {
    let slow = divided.all.iter().filter(|it| it.is_slow).map(|it| it.span);
    let mut waits = Vec::from_iter(slow.filter_map(|span| {
        let (_, time, leg) = span.legs.iter().find(|it| it.0 == path)?;
        (*time as f64 >= span.duration as f64 * MIN_SHARE).then_some((span.thread.0, leg))
    }));
    waits.order_by_key(|it| std::cmp::Reverse(it.1.duration()));
    // Each kind of work with its time, its count, and in how many waits it was.
    let (mut sums, mut known, mut all) = (Vec::<(Work<'_>, [u64; 3])>::new(), 0, 0u64);
    for &(run, leg) in waits.iter().take(MAX_WAITS) {
        let it = Occupation::of(trace, &trace.runs[run], leg);
        let explained = it.work.iter().map(|it| it.duration_ns).fold(0, u64::saturating_add);
        if !it.is_whole && explained <= it.duration_ns / 2 {
            continue;
        }
        (known, all) = (known + 1, all.saturating_add(it.duration_ns));
        for work in it.work {
            let new = [work.duration_ns, work.count, 1];
            match sums.iter_mut().find(|it| it.0.path == work.path) {
                Some((_, sum)) => *sum = std::array::from_fn(|at| sum[at].saturating_add(new[at])),
                None => sums.push((work, new)),
            }
        }
    }
    let holder = |(first, [time, count, waits]): (Work<'_>, [u64; 3])| Holder {
        path: first.path.iter().map(|&it| it.to_owned()).collect(),
        share: time as f64 / all.max(1) as f64,
        count: (count + waits / 2) / waits,
        function: first
            .stacks
            .by_function()
            .into_iter()
            .next()
            .and_then(|it| it.short_function())
            .filter(|_| first.count == 1),
    };
    let mut holders = Vec::from_iter(sums.into_iter().map(holder));
    holders.order_by(|a, b| b.share.total_cmp(&a.share));
    // Many short spans tell of a backlog, however little of the time they have.
    let is_queue = waits.first().is_some_and(|it| it.1.kind == LegKind::Queue);
    let has_backlog = is_queue && holders.first().is_some_and(|it| it.count > 1);
    holders.truncate(holders.partition_point(|it| it.share >= MIN_SHARE).max(has_backlog.into()));
    (holders, known)
}
