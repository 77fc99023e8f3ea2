//! The stories of the worst spans in a ring file, live or dead.

use crate::{
    Result,
    archive::EventBlock,
    ring_reader::RingReader,
    source::{BlockCollector, Reach, RingSource},
};
use ringtape_format::{
    archive::parts::Origin,
    batch::{Batch, BatchHead},
    order::OrderBy,
    severe::page::{self, Contents},
    story::{KeptSpan, excerpt, shelf},
    wire::Malformed,
};
use std::{cmp::Reverse, collections::HashMap};

/// A reader's place in every page of excerpts of one file.
#[derive(Default)]
pub struct StoryReader {
    /// By a page's first byte: its generation, and how many bytes of it were read.
    seen: HashMap<usize, (u64, usize)>,
    /// The first bytes of the pages that were found damaged, until the caller takes them.
    pub damage: Vec<(usize, Malformed)>,
}

impl StoryReader {
    /// The excerpts that are new since the last call, and all stories. Call it after reading the
    /// rings: records are copied before they are overwritten, so none slips between the two.
    pub fn read(&mut self, ring: &mut RingReader) -> Result<(Vec<Batch>, Vec<KeptSpan>)> {
        ring.find_new_blocks()?;
        let mut batches = Vec::new();
        for (start, block) in ring.kept_blocks(Contents::Excerpts) {
            let places = (start..).step_by(excerpt::PAGE_WORDS * 8);
            for (place, words) in places.zip(block.chunks_exact(excerpt::PAGE_WORDS)) {
                let seen = self.seen.entry(place).or_default();
                if page::state(words) == Some((seen.0, seen.1 as u64)) {
                    continue;
                }
                let Some((generation, contents)) = page::read(words) else { continue };
                let from = if generation == seen.0 { seen.1 } else { 0 };
                *seen = (generation, contents.as_ref().map_or(0, Vec::len));
                let new = contents.as_ref().and_then(|it| it.get(from..)).ok_or(Malformed::SHORT);
                let added = new.and_then(|new| excerpt::read_all(new, &mut batches));
                self.damage.extend(added.err().map(|problem| (place, problem)));
            }
        }
        // The shelves are read last, so that a story which has lost a page meanwhile is known to be
        // thinned.
        let shelves = ring.kept_blocks(Contents::Shelf);
        let stories = shelves.flat_map(|(_, block)| shelf::stories(block)).collect();
        ring.check().map(|()| (batches, stories))
    }
}

/// All excerpts, in each thread's order, and all stories.
pub(crate) fn read_for_archive(ring: &mut RingReader) -> Result<(Vec<EventBlock>, Vec<KeptSpan>)> {
    let (mut batches, stories) = StoryReader::default().read(ring)?;
    batches.sort_by_key(|batch| (batch.head.thread.serial, batch.head.first));
    // The stories of a span and of its children often have the same records.
    batches.dedup();
    let blocks = batches.into_iter().map(|batch| EventBlock { batch, origin: Origin::EXCERPT });
    Ok((blocks.collect(), stories))
}

/// The blocks of a run's rings that start `before` a monotonic time and have records of `stories`, as
/// excerpts. A quiet thread's ring never comes round, so no excerpt is ever cut from it. The blocks of
/// the longest span's own thread come first, and those of what other threads did meanwhile last.
pub(crate) fn still_in_rings(
    source: &RingSource,
    stories: &[KeptSpan],
    before: u64,
) -> Vec<EventBlock> {
    let mut wanted = Vec::new();
    // `end` is the counter at the start of the thread's next block.
    let mut consider = |mut batch: Batch, end: u64| {
        let BatchHead { thread, anchor, start_ticks: start, .. } = batch.head;
        let overlaps = |story: &&KeptSpan| {
            let ticks = (story.duration as f64 / source.tick(&anchor)) as u64;
            start <= story.until && story.until.saturating_sub(ticks) <= end
        };
        let worth = |story: &KeptSpan| (story.span.thread() == thread.serial, story.duration);
        if source.moment_of(&anchor, start).mono < before
            && let Some(worth) = stories.iter().filter(overlaps).map(worth).max()
        {
            batch.bytes.shrink_to_fit();
            wanted.push(((worth, start), EventBlock { batch, origin: Origin::EXCERPT }));
        }
    };
    // Only each thread's latest block is held, so that memory does not grow with the rings.
    let (mut collector, mut latest) = (BlockCollector::default(), HashMap::new());
    collector.begin(source, Reach::All);
    while let Some(EventBlock { batch, .. }) = collector.next(source) {
        let start = batch.head.start_ticks;
        if let Some(earlier) = latest.insert(batch.head.thread.serial, batch) {
            consider(earlier, start);
        }
    }
    latest.into_values().for_each(|batch| consider(batch, u64::MAX));
    wanted.order_by_key(|&(rank, _)| Reverse(rank));
    wanted.into_iter().map(|(_, block)| block).collect()
}
