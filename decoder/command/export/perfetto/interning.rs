//! Replacing the texts that repeat with small numbers, which Perfetto calls interning.

use super::proto::*;
use foldhash::{HashMap, HashSet};
use ringtape_format::catalog::Site;
use std::hash::BuildHasher;

/// A table forgets its texts when it has about so many bytes. A text that comes again gets a new
/// number.
const MAX_BYTES: usize = 4 << 20;
/// What a table needs for a text beside its bytes.
const ENTRY_BYTES: usize = 64;
/// How many texts that have come once are remembered.
const MAX_SEEN: usize = 1 << 15;
/// A text this short is not interned, as its number would be as long.
const SHORT: usize = 2;

/// One kind of text.
#[derive(Default)]
struct TextTable {
    iids: HashMap<String, u64>,
    bytes: usize,
    last_iid: u64,
    /// The hashes of texts that have come once.
    seen: HashSet<u64>,
    /// The texts that the file does not have yet.
    fresh: Vec<InternedText>,
    /// The length of all texts that have been replaced.
    spared: u64,
}

impl TextTable {
    /// Empties `text` and returns its number, if it has come before. Otherwise returns zero: most
    /// messages never come again.
    fn intern(&mut self, text: &mut String) -> u64 {
        if text.len() <= SHORT {
            return 0;
        }
        let iid = match self.iids.get(text).copied() {
            Some(iid) => iid,
            None if self.is_new(text) => return 0,
            None => self.add(text),
        };
        self.spared += text.len() as u64;
        text.clear();
        iid
    }

    fn is_new(&mut self, text: &str) -> bool {
        if self.seen.len() >= MAX_SEEN {
            self.seen.clear();
        }
        // A hash with a fixed seed keeps the output the same from one export to the next.
        self.seen.insert(foldhash::quality::FixedState::default().hash_one(text))
    }

    fn add(&mut self, text: &str) -> u64 {
        if self.bytes >= MAX_BYTES {
            self.iids.clear();
            self.bytes = 0;
        }
        self.bytes += text.len() + ENTRY_BYTES;
        self.last_iid += 1;
        self.iids.insert(text.to_owned(), self.last_iid);
        self.fresh.push(InternedText { iid: self.last_iid, text: text.to_owned() });
        self.last_iid
    }
}

#[derive(Default)]
pub struct Interner {
    categories: TextTable,
    names: TextTable,
    argument_names: TextTable,
    argument_values: TextTable,
    /// The number of each site's place, by run index and site id.
    locations: HashMap<(usize, u16), u64>,
    fresh_locations: Vec<SourceLocation>,
}

impl Interner {
    pub fn intern(&mut self, event: &mut TrackEvent) {
        event.name_iid = self.names.intern(&mut event.name);
        event.categories.retain_mut(|category| {
            let iid = self.categories.intern(category);
            event.category_iids.extend((iid != 0).then_some(iid));
            iid == 0
        });
        for argument in &mut event.debug_annotations {
            // An id comes a few times at most, close together, where compression finds it.
            let is_id = matches!(&*argument.name, SPAN_ID | PARENT_ID);
            argument.name_iid = self.argument_names.intern(&mut argument.name);
            if let Some(Annotated::String(text)) = &mut argument.value
                && !is_id
                && let iid @ 1.. = self.argument_values.intern(text)
            {
                argument.value = Some(Annotated::StringIid(iid));
            }
        }
    }

    /// The number of a site's place in the source.
    pub fn location(&mut self, run_index: usize, site: &Site) -> u64 {
        let iid = self.locations.len() as u64 + 1;
        *self.locations.entry((run_index, site.id)).or_insert_with(|| {
            let (file_name, function_name) = (site.file.clone(), site.function.clone());
            let location = SourceLocation { iid, file_name, function_name, line_number: site.line };
            self.fresh_locations.push(location);
            iid
        })
    }

    /// What has got a number since the last call.
    pub fn take_fresh(&mut self) -> InternedData {
        use std::mem::take;
        InternedData {
            event_categories: take(&mut self.categories.fresh),
            event_names: take(&mut self.names.fresh),
            debug_annotation_names: take(&mut self.argument_names.fresh),
            source_locations: take(&mut self.fresh_locations),
            debug_annotation_string_values: take(&mut self.argument_values.fresh),
        }
    }

    /// The length of all texts that have been replaced.
    pub fn spared(&self) -> u64 {
        let tables = [&self.categories, &self.names, &self.argument_names, &self.argument_values];
        tables.iter().map(|table| table.spared).sum()
    }
}
