//! Excerpts, and the pages that hold them. A page has the protocol of a [page of
//! copies](crate::severe::page): a generation guards it, and one store to its length publishes an
//! excerpt.

use super::walk::{Began, Records, Restatement, Step};
use crate::{
    batch::{Batch, BatchHead, NAME_LEN, Thread},
    layout::block::{HEAD_WORDS, USED},
    link::Entered,
    record::{
        self, Anchor, HEAD, KEPT_PAYLOAD, MAX_OPEN, MAX_PAYLOAD, Open, Role, control, read_anchor,
    },
    severe::page::{self, Page},
    wire::{Malformed, Reader},
    word::{self, Word},
};
use std::{ops::Range, sync::atomic::Ordering::Release};
use zerocopy::IntoBytes;

/// The words of a page. It has just room for an excerpt of any record.
pub const PAGE_WORDS: usize = (5 << 10) / 8;
/// The bytes of excerpts that a page holds.
pub const PAGE_ROOM: usize = (PAGE_WORDS - HEAD_WORDS) * 8;
/// The bytes before an excerpt's name and records.
pub(super) const EXCERPT_HEAD: usize = 9 * 8;
/// The length of the record that restates the entered span.
const INSIDE_LEN: usize = HEAD + size_of::<Entered>();
/// The length of a record of the CPU time.
const CPU_LEN: usize = HEAD + 8;

/// The length of a restated scope without its values.
const OPEN_LEN: usize = HEAD + size_of::<Open>();

const _: () = {
    let before = EXCERPT_HEAD + NAME_LEN + MAX_OPEN * OPEN_LEN + INSIDE_LEN + CPU_LEN;
    assert!(before + HEAD + MAX_PAYLOAD <= PAGE_ROOM);
};

/// Gives up what a page held.
pub fn clear<W: Word>(page: &[W]) {
    let generation = page::state(page).map_or(0, |(generation, _)| generation);
    Page::open(page, generation.wrapping_add(1).max(1));
}

/// How many bytes of a page are in use.
pub fn used<W: Word>(page: &[W]) -> usize {
    page[USED].get().min(PAGE_ROOM as u64) as usize & !7
}

/// Appends the excerpts in a page's contents, up to the first that is damaged.
pub fn read_all(contents: &[u8], batches: &mut Vec<Batch>) -> Result<(), Malformed> {
    let mut reader = Reader(contents);
    while !reader.0.is_empty() {
        let (sizes, ids, first, dropped) =
            (reader.u64()?, reader.u64()?, reader.u64()?, reader.u64()?);
        let [len, name_len, count] = [0, 16, 32].map(|shift| usize::from((sizes >> shift) as u16));
        let (unlisted, anchor, start_ticks) =
            (reader.u64()?, read_anchor(&mut reader)?, reader.u64()?);
        let thread = Thread::new(ids, reader.take(name_len)?);
        let bytes = reader.take(len)?.to_vec();
        reader.take((name_len + len).wrapping_neg() % 8)?;
        if thread.serial == 0 || count * HEAD > len {
            return Err(Malformed("an excerpt's head is damaged"));
        }
        let count = count as u64;
        let head = BatchHead { thread, first, count, dropped, unlisted, anchor, start_ticks };
        batches.push(Batch { head, bytes });
    }
    Ok(())
}

/// Where a [`Writer`] gets its pages from.
pub trait Pages<'a, W> {
    /// A page that only the caller writes until its next call. It may hold excerpts already.
    fn next(&mut self) -> Option<&'a [W]>;
}

/// What only the recorder can tell of a scope that an excerpt restates.
pub struct Restating<W> {
    /// About when a counter value was, on the monotonic clock, given the anchor in force.
    pub to_mono: fn(&Anchor, u64) -> u64,
    /// Shortens the values of a site, which lie in these bytes of a chunk's body, to fill a buffer.
    pub shorten: fn(u16, &[W], Range<usize>, &mut [u8]),
}

/// The excerpt that is being written.
struct Unpublished {
    /// Where the excerpt's head lies in the page.
    start: usize,
    name_len: usize,
    count: u64,
    /// The span that a reader takes the thread to have entered.
    entered: Entered,
}

/// Copies records of one chunk to pages. Consecutive records share an excerpt.
pub struct Writer<'a, 'p, W> {
    pages: &'p mut dyn Pages<'a, W>,
    /// The page that is being written. It is empty until there is something to write.
    page: &'a [W],
    /// How many bytes of the page's contents are written, published or not.
    end: usize,
    excerpt: Option<Unpublished>,
    restating: Restating<W>,
    /// The bytes that the story has taken, with those from earlier chunks.
    pub(super) spent: usize,
    /// Whether a record found no page.
    pub(super) has_lost: bool,
}

impl<'a, 'p, W: Word> Writer<'a, 'p, W> {
    /// A writer for a story that has `spent` so many bytes on earlier chunks.
    pub fn new(pages: &'p mut dyn Pages<'a, W>, spent: usize, restating: Restating<W>) -> Self {
        Self { pages, page: &[], end: 0, excerpt: None, restating, spent, has_lost: false }
    }

    pub(super) fn is_in_excerpt(&self) -> bool {
        self.excerpt.is_some()
    }

    /// Copies a record, after the record at `cpu_time` if there is one. `context` has not followed the
    /// record yet.
    pub(super) fn add(
        &mut self,
        records: &Records<'_, W>,
        context: &Restatement,
        step: &Step,
        cpu_time: Option<usize>,
    ) {
        let needed = INSIDE_LEN + CPU_LEN + step.len;
        if needed > self.room() {
            self.publish();
        }
        if self.excerpt.is_none() && self.start(records, context, step).is_none() {
            return self.has_lost = true;
        }
        let Some(mut excerpt) = self.excerpt.take() else { return };
        if excerpt.entered != context.entered {
            self.put_head(control::INSIDE, Role::Control, size_of::<Entered>(), step.ticks);
            self.put(context.entered.as_bytes());
        }
        if let Some(at) = cpu_time {
            self.copy(records, at..at + CPU_LEN);
        }
        self.copy(records, step.offset..step.offset + step.len);
        excerpt.count += u64::from(step.role.is_numbered());
        excerpt.entered = match step.switches_span() {
            true => super::walk::entered_after(records, step),
            false => context.entered,
        };
        self.excerpt = Some(excerpt);
    }

    /// Ends the excerpt that is being written, if there is one.
    pub(super) fn publish(&mut self) {
        let Some(Unpublished { start, name_len, count, .. }) = self.excerpt.take() else { return };
        let len = self.end - start - EXCERPT_HEAD - name_len;
        self.page[HEAD_WORDS + start / 8].set(len as u64 | (name_len as u64) << 16 | count << 32);
        self.end = self.end.next_multiple_of(8);
        self.page[USED].store(self.end as u64, Release);
    }

    fn room(&self) -> usize {
        if self.page.is_empty() { 0 } else { PAGE_ROOM - self.end }
    }

    /// Starts an excerpt at `step`, in a page that has room for that record.
    fn start(
        &mut self,
        records: &Records<'_, W>,
        context: &Restatement,
        step: &Step,
    ) -> Option<()> {
        let (head, scopes) = (records.head, context.scopes());
        let name_len = context.name.as_ref().map_or(head.thread.name_bytes().len(), Range::len);
        let name_len = name_len.min(NAME_LEN);
        let bare =
            EXCERPT_HEAD + name_len + scopes.len() * OPEN_LEN + INSIDE_LEN + CPU_LEN + step.len;
        // Beside a long record, the scopes around it give up values.
        let most_values = KEPT_PAYLOAD.min(PAGE_ROOM.checked_sub(bare)? / scopes.len().max(1));
        let values_len = |len: u16| usize::from(len).min(most_values);
        while self.room() < scopes.iter().fold(bare, |sum, it| sum + values_len(it.values_len)) {
            self.page = &[];
            self.page = self.pages.next()?.get(..PAGE_WORDS)?;
            self.end = used(self.page);
        }
        let (start, entered) = (self.end, Entered::NONE);
        self.excerpt = Some(Unpublished { start, name_len, count: 0, entered });
        self.put([0, head.thread.ids(), step.number, head.dropped, context.unlisted].as_bytes());
        self.put(records.anchor.as_bytes());
        self.put(step.ticks.as_bytes());
        match &context.name {
            Some(name) => self.copy(records, name.start..name.start + name_len),
            None => self.put(head.thread.name_bytes()),
        }
        for scope in scopes {
            let mono = match scope.began {
                Began::Ticks(ticks) => (self.restating.to_mono)(&records.anchor, ticks),
                Began::Mono(mono) => mono,
            };
            let (at, len) = (scope.values_at as usize, values_len(scope.values_len));
            self.put_head(scope.site, Role::Open, size_of::<Open>() + len, step.ticks);
            self.put(Open { begin: scope.begin, mono }.as_bytes());
            if len == usize::from(scope.values_len) {
                self.copy(records, at..at + len);
            } else {
                let (buffer, whole) =
                    (&mut [0; KEPT_PAYLOAD][..len], at..at + usize::from(scope.values_len));
                (self.restating.shorten)(scope.site, records.words, whole, buffer);
                self.put(buffer);
            }
        }
        Some(())
    }

    fn put_head(&mut self, site: u16, role: Role, payload: usize, ticks: u64) {
        self.put_word(record::head(site, role, payload, ticks), HEAD);
    }

    fn put(&mut self, bytes: &[u8]) {
        bytes.chunks(8).for_each(|piece| self.put_word(word::padded(piece), piece.len()));
    }

    fn copy(&mut self, records: &Records<'_, W>, bytes: Range<usize>) {
        for at in bytes.clone().step_by(8) {
            self.put_word(records.word_at(at), (bytes.end - at).min(8));
        }
    }

    /// Appends the low `len` bytes of `value`, from 1 to 8.
    #[inline]
    fn put_word(&mut self, value: u64, len: usize) {
        let (at, skip) = (HEAD_WORDS + self.end / 8, self.end % 8);
        let moved = u128::from(value & u64::MAX >> (64 - len * 8)) << (skip * 8);
        let earlier = if skip == 0 { 0 } else { self.page[at].get() };
        self.page[at].set(earlier | moved as u64);
        if skip + len > 8 {
            self.page[at + 1].set((moved >> 64) as u64);
        }
        (self.end, self.spent) = (self.end + len, self.spent + len);
    }
}
