//! Keeps a thread from paying for each of its slow polls, where no histogram tells what is usual.

/// A thread may pay for so many slow polls at once, and then for one in each interval.
const BURST: u64 = 32;
/// The interval between paid polls after a burst, in nanoseconds.
const INTERVAL: u64 = 10_000_000;
/// Where a site's limit starts from, in nanoseconds.
const FIRST_LIMIT: u64 = 50_000;

pub struct PollThrottle {
    /// Some sites, each with the limit of its slow polls in nanoseconds.
    limits: [(u16, u64); 16],
    /// The time in nanoseconds up to which turns are used up.
    used_until: u64,
}

impl PollThrottle {
    pub const fn new() -> Self {
        Self { limits: [(0, FIRST_LIMIT); _], used_until: 0 }
    }

    /// Takes in a slow poll, and returns its site's limit until now. The limit rises a hundred times as
    /// fast as it falls, so it settles where about one slow poll in a hundred is above it.
    pub fn note(&mut self, site: u16, duration: u64) -> u64 {
        let entry = &mut self.limits[usize::from(site) % 16];
        let limit = if entry.0 == site { entry.1 } else { FIRST_LIMIT };
        *entry = (site, if duration > limit { limit + limit / 4 } else { limit - limit / 400 });
        limit
    }

    /// Whether a poll that is not above its limit may pay all the same, as few have lately.
    pub fn take_turn(&mut self, now: u64) -> bool {
        let next = self.used_until.max(now.saturating_sub(BURST * INTERVAL)) + INTERVAL;
        let has_turn = next <= now;
        if has_turn {
            self.used_until = next;
        }
        has_turn
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_of_many_like_polls_are_above_the_limit_or_get_a_turn() {
        let (mut throttle, polls) = (PollThrottle::new(), 0..10_000u64);
        let above = polls.clone().filter(|at| {
            let duration = 200_000 + at * 7919 % 50_000;
            duration > throttle.note(3, duration)
        });
        assert!((50..200).contains(&above.count()));
        let turns = polls.filter(|at| throttle.take_turn(1_000_000_000 + at * 100_000));
        assert_eq!(turns.count() as u64, BURST + 99);
    }
}
