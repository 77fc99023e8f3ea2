//! What the files hold of the stories of a run's worst spans.

use super::{Run, ThreadLog};
use ringtape_format::{
    catalog::SiteKind,
    link::Link,
    order::OrderBy,
    run::Limit,
    story::{KeptSpan, shelf},
};
use std::cmp::Reverse;

impl Run {
    /// The story of the span that a thread's record with this number began, if the recorder kept one.
    pub fn story(&self, thread: u32, number: u64) -> Option<&KeptSpan> {
        let span = Link::new(thread, number, 0);
        // A span that has failed may have two stories, of which the story for its length has more room.
        let all = self.status.stories.iter().filter(|it| it.span.is_same_span(span));
        all.min_by_key(|it| it.is_thinned)
    }

    /// No span of this name whose story the files lack is longer. `None` if that is not known.
    pub(crate) fn floor_of_stories(&self, name: &str) -> Option<u64> {
        let is_named = |it: &&KeptSpan| {
            self.catalog.site(it.span.site()).is_some_and(|site| site.name == name)
        };
        let mut named = Vec::from_iter(self.status.stories.iter().filter(is_named));
        named.order_by_key(|it| (Reverse(it.duration), it.span.thread(), it.span.number));
        named.dedup_by_key(|it| it.span);
        let is_there = |it: &&KeptSpan| {
            self.thread(it.span.thread()).is_some_and(|own| own.has(it.span.number))
        };
        let longest = named.get(..shelf::PROMISED).filter(|all| all.iter().all(is_there))?;
        let has_lost = self.status.has_reached(Limit::Stories) || self.status.dropped > 0;
        longest.last().map(|it| it.duration).filter(|_| !has_lost)
    }

    /// Whether a span's story has all that lay in the span, though other records of the time are gone.
    pub fn has_whole_story(&self, thread: u32, number: u64) -> bool {
        let Some((story, own)) = self.story(thread, number).zip(self.thread(thread)) else {
            return false;
        };
        let Some(first) = own.batches.iter().rfind(|it| it.numbers.contains(&number)) else {
            return false;
        };
        let until = self.clock.mono(&first.anchor, story.until);
        let since = until.saturating_sub(story.duration).max(first.start);
        // A thread learns of a story as it opens a chunk, and says then if it has lost a part.
        let has_no_untold_loss = |it: &ThreadLog| {
            let newest = it.batches.iter().rfind(|batch| !batch.is_excerpt);
            newest.is_some_and(|batch| batch.start_ticks > story.until)
                || !self.has_gap(it, self.time(since), self.time(until))
        };
        let site = self.catalog.site(story.span.site());
        let is_plain = site.is_some_and(|site| site.kind == SiteKind::Span);
        let mut threads = self.threads.iter().filter(|it| !is_plain || it.serial == thread);
        !story.is_thinned
            && threads.all(|it| it.dropped == 0 && (is_plain || has_no_untold_loss(it)))
    }
}
