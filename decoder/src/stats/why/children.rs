//! Which children take the slow spans' extra time.
//!
//! A mishap that strikes at random, such as losing the core, falls into each child as often as the
//! span is in it. So a child counts only if it holds the extra time more often than that.

use super::{
    chance::{Burst, FALSE_ALARMS, at_least},
    legs::{LegName, LegPaths},
    sample::{Divided, SampledSpan},
};
use crate::spans::paths::{Path, Paths, ROOT};
use ringtape_format::order::OrderBy;
use serde::Serialize;

/// A smaller share of the extra time is not listed, unless most slow spans have their extra time there.
const MIN_SHARE: f64 = 0.1;
/// Chance may favour a child by this much, in odds: mishaps are not spread quite evenly.
const LEEWAY: f64 = 1.5;
/// Chance may hit even the shortest child this often.
const MIN_CHANCE: f64 = 0.02;
/// The recorder's own rare work, such as a new page or chunk, falls between children. So delays there
/// of fewer nanoseconds than this prove nothing, however many they are.
const SLIGHT: f64 = 200_000.0;
/// Spans of one burst count apart if they take this many times as long as usual.
const FAR_SLOWER: u64 = 3;

/// Where some of the extra time is. No two children of a list share the same time.
#[derive(Clone, Debug, Serialize)]
pub struct Child {
    /// The names from the span down to the child. Empty for the span itself.
    pub path: Vec<String>,
    /// Whether the child has children, and this is the time outside them.
    #[serde(rename = "own")]
    pub is_own_time: bool,
    /// How much more time a slow span spends in the child, on average.
    pub extra_ns: u64,
    /// The share of the extra time.
    pub share: f64,
    /// The child's share of the time that the rest take.
    #[serde(rename = "rest_share")]
    pub usual_share: f64,
    /// Whether the extra time is there more often than chance would give.
    pub stands_out: bool,
    /// Set if the path ends in a stage, a queue or the time before a call. A stage's children are no part of it.
    pub leg: Option<LegName>,
    /// How many of the slow spans have most of their own extra time in the child.
    pub spans: u64,
    /// Whether each path is a part of the child.
    #[serde(skip)]
    members: Vec<bool>,
}

pub struct Times<'a> {
    paths: &'a Paths<'a>,
    legs: &'a LegPaths<'a>,
    /// By path: how many slow spans have most of their extra time there.
    leads: Vec<f64>,
    /// How much longer the slow spans take on average.
    extra_ns: f64,
    /// By path: the path's mean time in the rest, and how much more the slow spans have.
    usual: Vec<f64>,
    extra: Vec<f64>,
    /// By path: the share of the rest that have it.
    presence: Vec<f64>,
    /// The slow spans that count for a child that is rare, and for a child that most spans have.
    witnesses: [Vec<&'a SampledSpan<'a>>; 2],
}

impl<'a> Times<'a> {
    pub fn new(
        divided: &'a Divided<'a>,
        bursts: &[Burst],
        paths: &'a Paths<'a>,
        legs: &'a LegPaths<'a>,
    ) -> Self {
        let [mut usual, mut slow, mut presence] = [(); 3].map(|()| vec![0.0; paths.count()]);
        let totals = [false, true].map(|is_slow| divided.weight(is_slow));
        for row in &divided.all {
            let weight = row.weight / totals[usize::from(row.is_slow)];
            for &(path, time) in &row.span.parts {
                (if row.is_slow { &mut slow } else { &mut usual })[path] += weight * time as f64;
                presence[path] += if row.is_slow { 0.0 } else { weight };
            }
        }
        let extra = slow.iter().zip(&usual).map(|(slow, usual)| (slow - usual).max(0.0)).collect();

        let slow = divided.even.iter().enumerate();
        let slow = slow.filter(|(_, it)| it.is_slow && divided.stands_out(it.span));
        let apart = slow.clone().filter(|(at, it)| {
            it.span.duration / FAR_SLOWER > divided.usual
                || bursts.binary_search_by_key(at, |it| it.slowest).is_ok()
        });
        // One stall holds up all spans that are in flight, and they may all be in the same child.
        let (mut apart, mut now) = (Vec::from_iter(apart.map(|it| it.1.span)), (0, 0));
        apart.order_by_key(|it| (it.thread.0, it.end));
        apart.retain(|it| {
            let is_later = (it.thread.0, it.start) >= now;
            now = if is_later { (it.thread.0, it.end) } else { now };
            is_later
        });
        let witnesses = [slow.map(|it| it.1.span).collect(), apart];
        let mut leads = vec![0.0; paths.count()];
        for row in divided.all.iter().filter(|it| it.is_slow) {
            let extra =
                row.span.parts.iter().map(|it| (it.0, (it.1 as f64 - usual[it.0]).max(0.0)));
            let half = extra.clone().map(|it| it.1).sum::<f64>() / 2.0;
            extra.filter(|it| it.1 > half).for_each(|it| leads[it.0] += row.weight);
        }
        Self {
            paths,
            legs,
            leads,
            extra_ns: divided.extra_or_all(),
            usual,
            extra,
            presence,
            witnesses,
        }
    }

    /// The deepest children that stand out, the largest first. If the slow spans are known to be no
    /// random choice, a large share is enough.
    pub fn children(&self, may_be_random: bool) -> Vec<Child> {
        let passes = |it: &Child| !may_be_random && it.share >= MIN_SHARE || self.stands_out(it);
        // For each path: the path itself, and the paths below it that are not listed.
        let mut unlisted = Vec::from_iter((0..self.paths.count()).map(|path| vec![path]));
        let mut found = Vec::new();
        for path in (0..self.paths.count()).rev() {
            let mut members = std::mem::take(&mut unlisted[path]);
            let whole = || (path != ROOT && members.len() > 1).then(|| self.child(path, &members));
            if let Some(own) = Some(self.child(path, &[path])).filter(passes) {
                found.push(own);
                members.remove(0);
            } else if let Some(whole) = whole().filter(passes) {
                found.push(whole);
                members.clear();
            }
            unlisted[self.paths.above(path)].extend(members);
        }
        found.order_by(|a, b| b.share.total_cmp(&a.share));
        found
    }

    /// Where the extra time is, be it by chance: in the `children` that stand out, and in each other
    /// path that has a large share or the largest. Empty if no span has children, and none stands out.
    pub fn parts(&self, children: &[Child]) -> Vec<Child> {
        let all: f64 = self.extra.iter().sum();
        let least = self.extra.iter().copied().fold(0.0, f64::max).min(all * MIN_SHARE);
        let has_children = (1..self.paths.count()).any(|it| self.extra[it] + self.usual[it] > 0.0);
        let is_large = |&path: &Path| has_children && least > 0.0 && self.extra[path] >= least;
        let others = (0..self.paths.count())
            .filter(is_large)
            .filter(|&path| children.iter().all(|it| !it.members[path]))
            .map(|path| Child { stands_out: false, ..self.child(path, &[path]) });
        let mut parts = Vec::from_iter(children.iter().cloned().chain(others));
        parts.order_by(|a, b| b.share.total_cmp(&a.share));
        parts
    }

    fn child(&self, path: Path, members: &[Path]) -> Child {
        let share = |times: &[f64]| {
            let own: f64 = members.iter().map(|&it| times[it]).sum();
            if own > 0.0 { (own / times.iter().sum::<f64>()).min(1.0) } else { 0.0 }
        };
        let has_children = (1..self.paths.count()).any(|it| self.paths.above(it) == path);
        let mut is_member = vec![false; self.paths.count()];
        members.iter().for_each(|&it| is_member[it] = true);
        Child {
            path: self.paths.names(path),
            is_own_time: members.len() == 1 && (has_children || path == ROOT),
            extra_ns: (share(&self.extra) * self.extra_ns) as u64,
            share: share(&self.extra),
            usual_share: share(&self.usual),
            stands_out: true,
            leg: self.legs.name(path),
            spans: members.iter().map(|&it| self.leads[it]).sum::<f64>() as u64,
            members: is_member,
        }
    }

    /// Whether a span has much more of its extra time in a child than an even slowing would give.
    pub fn shows(&self, span: &SampledSpan<'_>, child: &Child) -> bool {
        let (mut inside, mut all) = (0.0, 0.0);
        for &(path, time) in &span.parts {
            let extra = (time as f64 - self.usual[path]).max(0.0);
            all += extra;
            inside += if child.members[path] { extra } else { 0.0 };
        }
        let usual = child.usual_share;
        inside > all * (2.0 * usual).min(0.5 + usual / 2.0).max(0.25)
    }

    /// Whether a child stands out: either the spans that have most of the extra time bear that out, or
    /// most slow spans do.
    fn stands_out(&self, child: &Child) -> bool {
        if child.share < MIN_SHARE / 10.0 {
            return false;
        }
        let is_common = self.presence.iter().zip(&child.members).any(|(&it, &is)| is && it > 0.5);
        let all = &self.witnesses[usize::from(is_common)];
        let least = self.usual.iter().sum::<f64>() + self.extra.iter().sum::<f64>() / 4.0;
        let heavy = Vec::from_iter(all.iter().copied().filter(|it| it.duration as f64 >= least));
        child.share >= MIN_SHARE.max(child.usual_share) && self.is_borne_out(child, &heavy, 0)
            || self.is_borne_out(child, all, all.len() / 2)
    }

    /// Whether more of some spans show a child than chance would give, and more than `fewest`.
    fn is_borne_out(&self, child: &Child, spans: &[&SampledSpan<'_>], fewest: usize) -> bool {
        let (usual, length) = (child.usual_share, self.usual.iter().sum::<f64>());
        let spans =
            spans.iter().filter(|it| !child.is_own_time || it.duration as f64 - length >= SLIGHT);
        let hits = spans.clone().filter(|it| self.shows(it, child)).count();
        let chance = (usual * LEEWAY / (1.0 - usual + usual * LEEWAY)).max(MIN_CHANCE);
        // The tests try each path alone and with those below it, among two sets of spans.
        let tried = 4 * self.paths.count();
        hits > fewest && at_least(hits, spans.map(|_| chance)) * tried as f64 <= FALSE_ALARMS
    }
}
