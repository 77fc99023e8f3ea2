//! The copies and counts of severe events in a ring file, live or dead.

use crate::{Result, ring_reader::RingReader};
use ringtape_format::{
    severe::{
        Severe, counts,
        page::{self, Contents},
    },
    wire::Malformed,
};
use std::collections::HashMap;

/// How often a page is read, at most, while its thread keeps opening it anew.
const ATTEMPTS: usize = 3;

/// A reader's place in every page of one file.
#[derive(Default)]
pub struct SevereReader {
    /// By a page's first byte: its generation, and how many bytes of it were read.
    seen: HashMap<usize, (u64, u64)>,
    /// The first bytes of the pages that were found damaged, until the caller takes them.
    pub damage: Vec<(usize, Malformed)>,
}

impl SevereReader {
    /// The counts now, and the copies that are new since the last call. Call it before reading the
    /// rings: then the record of each copy is either found there, or has been overwritten.
    pub fn read(&mut self, ring: &mut RingReader) -> Result<Severe> {
        let mut found = Severe::default();
        // In this order, as a thread that ends moves its copies, and another then takes its pages.
        for contents in [Contents::OwnCopies, Contents::MovedCopies] {
            ring.find_new_blocks()?;
            self.read_pages(ring, contents, &mut found);
        }
        for (_, block) in ring.kept_blocks(Contents::Counts) {
            counts::read(block, &mut found.counts);
        }
        ring.check().map(|()| found)
    }

    fn read_pages(&mut self, ring: &RingReader, contents: Contents, found: &mut Severe) {
        for (place, words) in ring.kept_blocks(contents) {
            let seen = self.seen.entry(place).or_default();
            let Some(state) = page::state(words).filter(|state| state != seen) else { continue };
            let Some((generation, entries)) = (0..ATTEMPTS).find_map(|_| page::read(words)) else {
                continue;
            };
            let from = if generation == seen.0 { seen.1 as usize } else { 0 };
            *seen = entries.as_ref().map_or(state, |it| (generation, it.len() as u64));
            let added = entries.ok_or(Malformed::SHORT).and_then(|it| found.add_entries(&it, from));
            self.damage.extend(added.err().map(|problem| (place, problem)));
        }
    }
}
