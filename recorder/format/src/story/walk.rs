//! Going through a chunk's records where they lie, without the allocator.

use crate::{
    batch::BatchHead,
    chunk::Chunk,
    link::{Entered, Link},
    record::{Anchor, End, HEAD, MAX_OPEN, Open, Role, control},
    word::Word,
};
use std::ops::Range;
use zerocopy::{FromBytes, IntoBytes};

/// A record in its place.
#[derive(Clone, Copy)]
pub struct Step {
    /// The site's id, or a control record's kind.
    pub site: u16,
    /// What the record is.
    pub role: Role,
    /// The record's number. If it has none, the number of the next record.
    pub number: u64,
    /// The record's whole counter value.
    pub ticks: u64,
    /// Where the record's head lies among the chunk's records.
    pub offset: usize,
    /// The record's bytes, with the head.
    pub len: usize,
}

impl Step {
    /// Where the record's payload lies.
    pub fn payload(&self) -> Range<usize> {
        self.offset + HEAD..self.offset + self.len
    }

    /// Whether the record is a control record of this kind.
    #[inline]
    pub fn is_control(&self, kind: u16) -> bool {
        self.role == Role::Control && self.site == kind
    }

    /// Whether the record changes the span that its thread has entered.
    #[inline]
    pub fn switches_span(&self) -> bool {
        self.role == Role::Control && (control::ENTER..=control::INSIDE).contains(&self.site)
    }
}

/// The records of a chunk from some place on. If its thread overwrites them meanwhile, they are
/// rubbish, but the walk stays within the chunk.
pub struct Records<'a, W> {
    pub(super) words: &'a [W],
    len: usize,
    offset: usize,
    number: u64,
    /// The anchor in force.
    pub anchor: Anchor,
    /// The head of the whole chunk.
    pub head: &'a BatchHead,
}

impl<W> Clone for Records<'_, W> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<W> Copy for Records<'_, W> {}

impl<'a, W: Word> Records<'a, W> {
    /// The records from the start of a chunk, whose state has this head and length.
    pub fn new(chunk: Chunk<'a, W>, head: &'a BatchHead, len: usize) -> Self {
        let (words, number, anchor) = (chunk.body(), head.first, head.anchor);
        Self { words, len: len.min(words.len() * 8), offset: 0, number, anchor, head }
    }

    /// The eight bytes from `offset` on.
    #[inline(always)]
    pub fn word_at(&self, offset: usize) -> u64 {
        // No record reaches the last word of its chunk, which is spare.
        let Some([low, high]) = self.words.get(offset / 8..offset / 8 + 2) else { return 0 };
        ((u128::from(low.get()) | u128::from(high.get()) << 64) >> (offset % 8 * 8)) as u64
    }

    /// The start of a record's payload, with zeros for what it lacks.
    #[inline]
    pub fn parse<T: FromBytes + IntoBytes>(&self, step: &Step) -> T {
        let (mut value, start) = (T::new_zeroed(), step.offset + HEAD);
        // The loop has a fixed length, so it is unrolled, and unused fields are not loaded.
        for (index, bytes) in value.as_mut_bytes().chunks_mut(8).enumerate() {
            let left = (step.len - HEAD).saturating_sub(index * 8);
            let mask = if left < 8 { (1 << (left * 8)) - 1 } else { u64::MAX };
            let word = self.word_at(start + index * 8) & mask;
            bytes.copy_from_slice(&word.to_le_bytes()[..bytes.len()]);
        }
        value
    }

    /// The span or context that a record of this thread begins.
    pub fn link_of(&self, step: &Step) -> Link {
        Link::new(self.head.thread.serial, step.number, step.site)
    }

    /// The next record.
    #[inline(always)]
    pub fn step(&mut self) -> Option<Step> {
        let (head, offset, number) = (self.word_at(self.offset), self.offset, self.number);
        let (role, len) = (Role::of_head(head), (head >> 16 & 0x1fff) as usize);
        if len < HEAD || offset + len > self.len {
            return None;
        }
        let mut step = Step { site: head as u16, role, number, ticks: 0, offset, len };
        if step.is_control(control::ANCHOR) {
            self.anchor = self.parse(&step);
        }
        step.ticks = self.anchor.widen((head >> 32) as u32);
        self.offset += len;
        self.number = number.wrapping_add(role.is_numbered().into());
        Some(step)
    }
}

/// When a scope began.
#[derive(Clone, Copy)]
pub(super) enum Began {
    /// In this chunk, at this counter value.
    Ticks(u64),
    /// Earlier, at this monotonic time.
    Mono(u64),
}

/// A span or context that is open.
#[derive(Clone, Copy)]
pub(super) struct WalkedScope {
    pub site: u16,
    /// Whether an excerpt has the record that began the scope.
    pub is_kept: bool,
    pub values_len: u16,
    pub values_at: u32,
    pub begin: u64,
    pub began: Began,
}

/// What a batch that starts at some record has to restate. It follows the records as the recorder did.
pub(super) struct Restatement {
    scopes: [WalkedScope; MAX_OPEN],
    listed: usize,
    pub unlisted: u64,
    pub entered: Entered,
    /// Where the thread's name lies, if a record has changed it.
    pub name: Option<Range<usize>>,
}

impl Restatement {
    pub fn new(head: &BatchHead) -> Self {
        let began = Began::Mono(0);
        let none =
            WalkedScope { site: 0, is_kept: false, values_len: 0, values_at: 0, begin: 0, began };
        let (unlisted, entered) = (head.unlisted, Entered::NONE);
        Self { scopes: [none; _], listed: 0, unlisted, entered, name: None }
    }

    pub fn scopes(&self) -> &[WalkedScope] {
        &self.scopes[..self.listed]
    }

    #[inline(always)]
    pub fn follow<W: Word>(&mut self, records: &Records<'_, W>, step: &Step, is_kept: bool) {
        let (begin, began, values) = match step.role {
            Role::Begin => (step.number, Began::Ticks(step.ticks), step.payload()),
            Role::Open => {
                let (Open { begin, mono }, payload) = (records.parse(step), step.payload());
                (begin, Began::Mono(mono), payload.start + size_of::<Open>()..payload.end)
            }
            Role::End => return self.close(records.parse::<End>(step).begin),
            Role::Control => return self.follow_control(records, step),
            Role::Late => return self.outdate(records.parse(step), records.head.thread.serial),
            _ => return,
        };
        let Some(scope) = self.scopes.get_mut(self.listed) else {
            return self.unlisted = self.unlisted.saturating_add(1);
        };
        let (values_at, values_len) = (values.start as u32, values.len() as u16);
        *scope = WalkedScope { site: step.site, is_kept, values_len, values_at, begin, began };
        self.listed += 1;
    }

    #[inline]
    fn close(&mut self, begin: u64) {
        match self.scopes().iter().rposition(|scope| scope.begin == begin) {
            Some(at) => {
                (at + 1..self.listed).for_each(|at| self.scopes[at - 1] = self.scopes[at]);
                self.listed -= 1;
            }
            None => self.unlisted = self.unlisted.saturating_sub(1),
        }
    }

    /// Forgets the values of a span that has gained fields, as a reader takes a restatement to have the
    /// latest values.
    fn outdate(&mut self, span: Link, serial: u32) {
        let is_it = |it: &&mut WalkedScope| span.is_same_span(Link::new(serial, it.begin, 0));
        if let Some(scope) = self.scopes[..self.listed].iter_mut().find(is_it) {
            (scope.site, scope.values_len) = (span.site(), 0);
        }
    }

    fn follow_control<W: Word>(&mut self, records: &Records<'_, W>, step: &Step) {
        if step.switches_span() {
            self.entered = entered_after(records, step);
        } else if step.site == control::THREAD_NAME {
            self.name = Some(step.payload());
        }
    }
}

/// Where the thread is after a record that [switches its span](Step::switches_span).
#[inline]
pub(super) fn entered_after<W: Word>(records: &Records<'_, W>, step: &Step) -> Entered {
    let entered: Entered = records.parse(step);
    if step.site == control::ENTER { Entered { since: step.number, ..entered } } else { entered }
}
