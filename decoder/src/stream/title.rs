//! A record's message and title, as people are shown them.

use super::{RawKind, RecordRef, is_span};
use crate::source::{Loss, Run};
use ringtape_format::{catalog::Site, render, text::CUT_MARK, value::frames};
use std::io::Write;

impl RecordRef<'_, '_> {
    /// Whether the record stands for an async span whose values went with its first record.
    #[inline]
    fn lacks_values(&self) -> bool {
        self.is_async()
            && !matches!(self.kind, RawKind::Open { .. })
            && self.span_id().is_some_and(|id| !id.has_start_in(self.run))
    }

    /// Appends the record's message as UTF-8, not escaped. A span's message does not include its name.
    #[inline]
    pub fn write_message(&self, out: &mut Vec<u8>) {
        match self.site {
            Some(site) => self.run.write_message(site, self.payload, out),
            None => self.write_note(out),
        }
    }

    /// What [`Self::write_message`] appends.
    pub fn message(&self) -> String {
        let mut message = Vec::new();
        self.write_message(&mut message);
        String::from_utf8_lossy(&message).into_owned()
    }

    /// Appends what people are shown: a span's name and message, or any other record's message.
    /// Backtraces are folded, and a fatal signal has its own. A value that is overwritten is `?`.
    #[inline]
    pub fn write_title(&self, out: &mut Vec<u8>) {
        match self.site {
            Some(site) if self.lacks_values() => {
                with_unknowns(out, |out| self.run.write_title(site, self.payload, out));
            }
            Some(site) => self.run.write_title(site, self.payload, out),
            None if self.kind == RawKind::Signal => {
                self.write_note(out);
                out.extend(self.run.signal_backtrace().to_string().bytes());
            }
            None => self.write_note(out),
        }
    }

    /// What [`Self::write_title`] appends.
    pub fn title(&self) -> String {
        let mut title = Vec::new();
        self.write_title(&mut title);
        String::from_utf8_lossy(&title).into_owned()
    }

    #[cold]
    fn write_note(&self, out: &mut Vec<u8>) {
        let _ = match self.kind {
            RawKind::Lost { .. } | RawKind::Leave if !self.payload.is_empty() => {
                out.write_all(self.payload)
            }
            RawKind::Lost { count, cause } => {
                let (events, were) = if count == 1 { ("event", "was") } else { ("events", "were") };
                let whose = if self.thread.serial == 0 { " of unknown threads" } else { "" };
                let fate = cause.fate();
                let starts = self.thread.serial != 0 && self.number == 0 && cause != Loss::Dropped;
                match starts && self.thread.has(count) {
                    true => write!(out, "history begins: {count} earlier {events} {were} {fate}"),
                    false => write!(out, "{count} {events}{whose} {were} {fate}"),
                }
            }
            RawKind::OffCore => write!(out, "off its core"),
            RawKind::Filter { index } => {
                write!(out, "the filter is now {}", self.run.status.filters[index].filter)
            }
            _ => write!(out, "the program {}", self.run.ending_text()),
        };
    }
}

impl Run {
    /// What people are shown of one of the run's sites: the message, after the name if the site is a
    /// span, with any backtrace folded, and how many calls were skipped if any were.
    #[inline]
    pub fn write_title(&self, site: &Site, payload: &[u8], out: &mut Vec<u8>) {
        write_span_name(site, out);
        self.render(site, payload, |run, bytes| run.backtrace(frames(bytes)).to_string(), out);
        if let Some(count) = site.skipped(payload) {
            render::skipped(count, out);
        }
    }

    /// As [`Self::write_title`], but with no frame folded, for searching.
    #[inline]
    pub fn write_unfolded_title(&self, site: &Site, payload: &[u8], out: &mut Vec<u8>) {
        write_span_name(site, out);
        self.write_message(site, payload, out);
    }

    /// Appends the message of one of the run's sites as UTF-8. Damage is reported, and shows in the
    /// text.
    #[inline]
    pub fn write_message(&self, site: &Site, payload: &[u8], out: &mut Vec<u8>) {
        self.render(site, payload, |run, bytes| run.backtrace(frames(bytes)).unfolded(), out);
    }

    #[inline]
    fn render(
        &self,
        site: &Site,
        payload: &[u8],
        backtrace: impl Fn(&Self, &[u8]) -> String,
        out: &mut Vec<u8>,
    ) {
        let write_frames =
            |bytes: &[u8], out: &mut Vec<u8>| out.extend(backtrace(self, bytes).bytes());
        let start = out.len();
        if let Err(problem) = render::message(site, payload, &write_frames, out) {
            self.report_damage(format_args!("in an event, {problem}"));
            out.truncate(start);
            let _ = write!(out, "[unreadable: {problem}]");
        } else if self.is_redacted {
            let message = String::from_utf8_lossy(&out[start..]).replace(CUT_MARK, "[redacted]");
            out.splice(start.., message.into_bytes());
        }
    }
}

/// Appends what `write` does, with `?` for each missing value: those are gone whole, and were not cut.
#[cold]
fn with_unknowns(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    let mut text = Vec::new();
    write(&mut text);
    out.extend(String::from_utf8_lossy(&text).replace(CUT_MARK, "?").bytes());
}

#[inline]
fn write_span_name(site: &Site, out: &mut Vec<u8>) {
    if is_span(site) {
        out.extend_from_slice(site.name.as_bytes());
        out.extend_from_slice(if site.format.is_empty() { b"" } else { b": " });
    }
}
