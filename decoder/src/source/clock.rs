//! From a run's counter to the monotonic clock, and from that to the wall clock.
//!
//! All threads share one piecewise linear map through the run's anchors, so their order is the
//! counter's. Where a record's own anchor disagrees with that map, the counter has jumped, and
//! the record is timed from its anchor alone.

use ringtape_format::record::Anchor;

/// The least time between knots. Over less, the noise in an anchor would show as a wrong rate.
const MIN_SPACING: u64 = 1_000_000;
/// About how many knots are kept, however long the run.
const MAX_KNOTS: u64 = 1 << 16;
/// How far two clocks may disagree, in nanoseconds, without one of them having stepped.
const NOISE: u64 = 20_000;
/// How far the rate may stray. NTP slews by at most 0.05 %.
const MAX_SLEW: f64 = 0.002;

/// A straight piece of the map.
#[derive(Clone, Copy, Debug, Default)]
pub struct Line {
    ticks: u64,
    /// For how many ticks the line holds.
    len: u64,
    mono: u64,
    /// Nanoseconds a tick, times 2^40.
    slope: u64,
}

impl Line {
    fn new(from: &Anchor, len: u64, rate: f64) -> Self {
        Self { ticks: from.ticks, len, mono: from.mono, slope: (rate * (1u64 << 40) as f64) as u64 }
    }

    #[inline(always)]
    pub(crate) fn covers(&self, ticks: u64) -> bool {
        ticks.wrapping_sub(self.ticks) < self.len
    }

    /// The monotonic time of ticks that the line covers.
    #[inline(always)]
    pub fn at(&self, ticks: u64) -> u64 {
        let passed = u128::from(ticks.wrapping_sub(self.ticks)) * u128::from(self.slope);
        self.mono.saturating_add((passed >> 40) as u64)
    }
}

/// A run's clocks.
#[derive(Debug, Default)]
pub struct Clock {
    /// The anchors that the map goes through, by monotonic time.
    pub knots: Vec<Anchor>,
    /// Nanoseconds a tick.
    pub rate: f64,
    /// From which monotonic time each offset of the wall clock holds. The offsets only go up.
    offsets: Vec<(u64, i64)>,
    /// Whether the wall clock was set back, so that earlier times are shown as it would have them.
    pub stepped_back: bool,
}

impl Clock {
    /// Adds anchors. [`Self::settle`] must follow.
    pub fn add(&mut self, anchors: impl IntoIterator<Item = Anchor>) {
        self.knots.extend(anchors.into_iter().filter(|anchor| *anchor != Anchor::default()));
    }

    /// Draws the map through the anchors.
    pub fn settle(&mut self) {
        self.knots.sort_unstable_by_key(|knot| (knot.mono, knot.ticks, knot.wall));
        self.knots.dedup();
        self.thin();
        self.rate = self.find_rate();
        self.find_offsets();
    }

    fn thin(&mut self) {
        // The middle half tells the length even if damage has put anchors far away.
        let (len, knots) = (self.knots.len(), &self.knots);
        let Some(&last) = knots.last() else { return };
        let half = knots[len * 3 / 4].mono - knots[len / 4].mono;
        let spacing =
            MIN_SPACING.max(if len as u64 > MAX_KNOTS { half / MAX_KNOTS * 4 } else { 0 });
        self.knots.dedup_by(|next, kept| next.mono - kept.mono < spacing && *next != last);
    }

    /// The mean rate of the pieces that agree with the median piece. Pieces also reach past the next
    /// knot, which may have come from a core whose counter differs.
    fn find_rate(&self) -> f64 {
        let pairs = |apart: usize| self.knots.iter().zip(self.knots.iter().skip(apart));
        let pieces = || (1..=2).flat_map(pairs).filter_map(|(from, to)| piece(from, to));
        let mut rates: Vec<f64> = pieces().map(|(ticks, nanos)| nanos / ticks).collect();
        if rates.is_empty() {
            return 1.0;
        }
        // A jump forward lowers the rate, and one backward mostly leaves no piece: so round up.
        let middle = rates.len() / 2;
        let median = *rates.select_nth_unstable_by(middle, f64::total_cmp).1;
        let steady = pieces().filter(|&piece| agrees(piece, median));
        let (ticks, nanos) = steady.fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        nanos / ticks
    }

    /// Times must not step back, so where the wall clock did, its later offset holds before too.
    fn find_offsets(&mut self) {
        let offset = |at: usize| self.knots[at].wall.wrapping_sub(self.knots[at].mono) as i64;
        let mut offsets: Vec<(u64, i64)> = Vec::new();
        let mut stepped_back = false;
        for at in (0..self.knots.len()).rev() {
            // One anchor that differs from both its neighbours was read slowly, or is damaged.
            let mut near =
                [at.saturating_sub(1), at, (at + 1).min(self.knots.len() - 1)].map(offset);
            near.sort_unstable();
            let (mono, here) = (self.knots[at].mono, near[1]);
            match offsets.last_mut() {
                Some((from, later)) if here.saturating_add(NOISE as i64) >= *later => {
                    stepped_back |= here.abs_diff(*later) > 100 * MIN_SPACING;
                    *from = mono;
                }
                _ => offsets.push((mono, here)),
            }
        }
        offsets.reverse();
        (self.offsets, self.stepped_back) = (offsets, stepped_back);
    }

    /// A line that covers `ticks`, which were read while `anchor` was in force.
    pub fn line(&self, anchor: &Anchor, ticks: u64) -> Line {
        let passed = (ticks.wrapping_sub(anchor.ticks) as i64 as f64 * self.rate) as i64;
        let guess = anchor.mono.saturating_add_signed(passed);
        let slack = NOISE + (passed.unsigned_abs() as f64 * MAX_SLEW) as u64;
        let after = self.knots.partition_point(|knot| knot.mono <= guess);
        let mut near = (after.saturating_sub(2)..=after).filter_map(|at| self.line_from(at));
        near.find(|line| line.covers(ticks) && line.at(ticks).abs_diff(guess) <= slack)
            .unwrap_or_else(|| {
                Line::new(&Anchor { ticks, mono: guess, wall: 0 }, 1 << 20, self.rate)
            })
    }

    fn line_from(&self, at: usize) -> Option<Line> {
        let from = self.knots.get(at)?;
        let Some(to) = self.knots.get(at + 1) else {
            return Some(Line::new(from, 1 << 62, self.rate));
        };
        let (ticks, nanos) = piece(from, to).filter(|&piece| agrees(piece, self.rate))?;
        Some(Line::new(from, to.ticks - from.ticks, nanos / ticks))
    }

    /// The monotonic time of `ticks`, which were read while `anchor` was in force.
    pub fn mono(&self, anchor: &Anchor, ticks: u64) -> u64 {
        self.line(anchor, ticks).at(ticks)
    }

    /// The time since 1970 of a monotonic time.
    #[inline]
    pub fn time(&self, mono: u64) -> u64 {
        let offset = match self.offsets[..] {
            [] => 0,
            [(_, offset)] => offset,
            ref all => all[all.partition_point(|&(from, _)| from <= mono).saturating_sub(1)].1,
        };
        mono.saturating_add_signed(offset).min(i64::MAX as u64)
    }
}

/// The ticks and the nanoseconds between two anchors, if both went forward.
fn piece(from: &Anchor, to: &Anchor) -> Option<(f64, f64)> {
    let (ticks, nanos) = (to.ticks.checked_sub(from.ticks)?, to.mono.checked_sub(from.mono)?);
    (ticks > 0 && nanos > 0).then_some((ticks as f64, nanos as f64))
}

fn agrees((ticks, nanos): (f64, f64), rate: f64) -> bool {
    (ticks * rate - nanos).abs() <= nanos * MAX_SLEW + 200.0
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;
    const EPOCH: u64 = 1_800_000_000 * SECOND;

    /// An anchor each second of a 3 GHz counter, with `change` applied from the sixth on.
    fn clock(change: impl Fn(&mut Anchor)) -> (Clock, Vec<Anchor>) {
        let at = |n| Anchor { ticks: n * 3 * SECOND, mono: n * SECOND, wall: EPOCH + n * SECOND };
        let mut anchors: Vec<Anchor> = (10..20).map(at).collect();
        anchors[5..].iter_mut().for_each(change);
        let mut clock = Clock::default();
        clock.add(anchors.clone());
        clock.settle();
        (clock, anchors)
    }

    #[test]
    fn a_counter_that_jumps_does_not_move_the_time() {
        for jump in [0, 7 * SECOND as i64, -9 * SECOND as i64, 1 << 50] {
            let (clock, anchors) = clock(|it| it.ticks = it.ticks.wrapping_add_signed(jump));
            for anchor in &anchors {
                let time = clock.time(clock.mono(anchor, anchor.ticks + 3 * SECOND / 2));
                assert!(time.abs_diff(anchor.wall + SECOND / 2) < 5, "{jump} {anchor:?}");
            }
        }
    }

    #[test]
    fn the_wall_clock_steps_forward_but_never_back() {
        let (forward, _) = clock(|it| it.wall += 3600 * SECOND);
        let (back, _) = clock(|it| it.wall -= 3600 * SECOND);
        let times = |clock: &Clock| [14, 15].map(|n| clock.time(n * SECOND) / SECOND % 100_000);
        assert_eq!((times(&forward), forward.stepped_back), ([14, 3615], false));
        assert_eq!((times(&back), back.stepped_back), ([96_414, 96_415], true));
    }
}
