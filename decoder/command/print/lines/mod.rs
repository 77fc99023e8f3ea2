//! Records as lines: text, the message alone, JSON or CSV.

mod context;
mod data;
mod parallel;
mod text;

pub use {
    context::{MatchContext, SearchRole},
    data::{COLUMNS, JsonLines},
    parallel::{Sink, print},
    text::{Layout, TextLines, Times, write_message, write_span_note},
};

use super::{csv::Csv, terminal};
use ringtape_decoder::stream::{Entry, RecordRef};

/// The form of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Time, level, thread, target and message
    Text,
    /// The message alone
    Message,
    /// One object a line
    Json,
    /// One row an event, below a header
    Csv,
}

/// Writes records in one of the formats.
pub struct LineWriter<'l> {
    format: Format,
    pub text: TextLines<'l>,
    pub json: JsonLines,
    is_for_terminal: bool,
}

impl<'l> LineWriter<'l> {
    pub fn new(format: Format, layout: &'l Layout) -> Self {
        let (text, json) = (TextLines::new(layout), JsonLines::new());
        Self { format, text, json, is_for_terminal: terminal::is_terminal() }
    }

    /// Appends a record's lines.
    #[inline(always)]
    pub fn write(&mut self, record: &RecordRef<'_, '_>, out: &mut Vec<u8>) {
        match self.format {
            Format::Text => self.text.write(record, out),
            Format::Message => write_message(record, self.is_for_terminal, out),
            Format::Json => self.json.write(record, out),
            // Writing to memory cannot fail, and dropping the writer flushes it.
            Format::Csv => drop(self.json.write_row(record, &mut Csv::new(out))),
        }
    }
}

/// Remembers what is the same in all lines of one site on one thread.
struct Heads<T>(Vec<([usize; 3], T)>);

impl<T: Default> Heads<T> {
    const SLOTS: usize = 1024;

    fn new() -> Self {
        Self((0..Self::SLOTS).map(|_| Default::default()).collect())
    }

    /// The head of `entry`, which `make` renews if it is not known. The head of a note is never known.
    #[inline]
    fn get(&mut self, entry: &Entry<'_>, make: impl FnOnce(&mut T)) -> &T {
        let site = entry.site.map_or(0, |site| usize::from(site.id));
        let key =
            [std::ptr::from_ref(entry.thread).addr(), entry.thread_name.as_ptr().addr(), site];
        let (known, head) = &mut self.0[(site + entry.thread.index * 97) % Self::SLOTS];
        if *known != key || site == 0 {
            make(head);
            *known = key;
        }
        head
    }
}
