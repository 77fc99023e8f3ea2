//! Lines for people.

use super::Heads;
use crate::print::time::Stamps;
use anstream::adapter::strip_str;
use clap::builder::styling::{AnsiColor, Style};
use ringtape_decoder::{
    amount,
    source::{Run, ThreadLog, Trace},
    stream::{Entry, Filter, Finish, RawKind, RecordRef},
};
use ringtape_format::{
    level::Level, link::Outcome, print::MAX_MESSAGE, text::escape, units::write_nanoseconds,
};
use std::{collections::HashSet, io::Write};
use unicode_width::UnicodeWidthStr;

/// The most that a thread's name or a target is padded to.
const MAX_PADDED: usize = 32;
/// Deeper scopes are indented no further.
const MAX_INDENT: u32 = 128;
/// Frames are long, so they do not start below the message.
const BACKTRACE_INDENT: usize = 4;
/// The columns of a relative time.
const SHORT_TIME: usize = 8;

/// What stands for the time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Times {
    /// The local date and time
    #[default]
    Wall,
    /// The time since the run began
    Relative,
    /// The time since the line before
    Delta,
    /// The process's CPU seconds, if it ran with RINGTAPE_CPU_TIME
    Cpu,
}

/// How wide the columns of a trace's lines are.
#[derive(Clone, Debug)]
pub struct Layout {
    pub times: Times,
    color: bool,
    /// Whether lines end with their file and line.
    pub source: bool,
    /// Whether lines end with the id of their span.
    pub ids: bool,
    start: u64,
    shows_pid: bool,
    /// For each run, the names that several of its threads have.
    shared_names: Vec<HashSet<String>>,
    level_width: usize,
    thread_width: usize,
    target_width: usize,
}

impl Layout {
    pub fn new(trace: &Trace, filter: &Filter, times: Times, color: bool) -> Self {
        let shared = |threads: &[ThreadLog]| {
            let mut seen = HashSet::new();
            threads.iter().flat_map(names_of).filter(|&it| !seen.insert(it)).cloned().collect()
        };
        let mut layout = Self {
            times,
            color,
            source: false,
            ids: false,
            start: trace.start(),
            shows_pid: trace.runs.len() > 1,
            shared_names: trace.runs.iter().map(|run| shared(&run.threads)).collect(),
            level_width: 5,
            thread_width: 1,
            target_width: 0,
        };
        let widen = |width: usize, text: &str| width.max(text.width().min(MAX_PADDED));
        for run in &trace.runs {
            for site in run.catalog.sites().filter(|site| filter.has_site(run, site)) {
                layout.level_width = widen(layout.level_width, site.level.as_str());
                layout.target_width = widen(layout.target_width, &site.target);
            }
            for thread in run.threads.iter().filter(|thread| filter.has_thread(run, thread)) {
                for name in names_of(thread) {
                    let text = layout.thread_as(run, thread, name);
                    layout.thread_width = widen(layout.thread_width, &text);
                }
            }
        }
        layout
    }

    /// A thread's name, escaped, with what tells it from other threads of that name.
    pub fn thread(&self, run: &Run, thread: &ThreadLog) -> String {
        self.thread_as(run, thread, &thread.name)
    }

    /// As [`Self::thread`], at a time when the thread had this name.
    pub fn thread_as(&self, run: &Run, thread: &ThreadLog, name: &str) -> String {
        let is_shared = self.shared_names[run.index].contains(name) && !name.is_empty();
        let label = match thread.serial {
            0 => "-".to_owned(),
            _ if is_shared => format!("{name}/{}", thread.tid),
            _ => thread.label_as(name),
        };
        let label = escape(&label);
        if self.shows_pid { format!("{}:{label}", run.info.pid) } else { label.into_owned() }
    }

    fn paint(&self, style: Style) -> Style {
        if self.color { style } else { Style::new() }
    }

    /// All that stands between the time and the message.
    fn head(&self, entry: &Entry<'_>) -> String {
        let padded = |text: &str, width: usize| {
            text.to_owned() + &" ".repeat(width.saturating_sub(text.width()))
        };
        let target = format!("{}:", escape(entry.site.map_or("ringtape", |site| &site.target)));
        if self.times == Times::Cpu {
            return format!(" {target} ");
        }
        let style = match (entry.site, entry.kind) {
            (Some(site), _) => style_of(site.level),
            (None, RawKind::Lost { .. }) => AnsiColor::Magenta.on_default().bold(),
            (None, RawKind::Signal) => style_of(Level::Fatal),
            (None, _) => AnsiColor::Magenta.on_default(),
        };
        let (style, dim) = (self.paint(style), self.paint(Style::new().dimmed()));
        let word = padded(entry.level_word(), self.level_width);
        let thread = self.thread_as(entry.run, entry.thread, entry.thread_name);
        let thread = padded(&thread, self.thread_width);
        let target = padded(if entry.site.is_some() { &target } else { "" }, self.target_width + 1);
        format!(" {style}{word}{style:#} {thread} {dim}{target}{dim:#} ")
    }
}

/// The names that a thread has had, each once.
fn names_of(thread: &ThreadLog) -> impl Iterator<Item = &String> {
    thread.names.iter().filter(|&name| *name != thread.name).chain([&thread.name])
}

fn style_of(level: Level) -> Style {
    match level {
        Level::Fatal | Level::Error => AnsiColor::Red.on_default().bold(),
        Level::Warn => AnsiColor::Yellow.on_default().bold(),
        Level::Info => AnsiColor::Green.on_default(),
        Level::Debug => AnsiColor::Blue.on_default(),
        _ => AnsiColor::Cyan.on_default(),
    }
}

/// Writes the records of one trace as text.
pub struct TextLines<'l> {
    layout: &'l Layout,
    stamps: Stamps,
    /// The heads of lines, each with its width.
    heads: Heads<(String, usize)>,
    /// The time of the line before.
    pub previous: Option<u64>,
}

impl<'l> TextLines<'l> {
    pub fn new(layout: &'l Layout) -> Self {
        Self { layout, stamps: Stamps::local(), heads: Heads::new(), previous: None }
    }

    /// Appends a record's lines.
    #[inline]
    pub fn write(&mut self, record: &RecordRef<'_, '_>, out: &mut Vec<u8>) {
        let time_width = self.write_time(record, out);
        let (head, head_width) = self.heads.get(record, |(head, width)| {
            *head = self.layout.head(record);
            *width = strip_str(head).map(|text| text.width()).sum();
        });
        out.extend_from_slice(head.as_bytes());
        let indent = 2 * record.depth.min(MAX_INDENT) as usize;
        if indent > 0 {
            out.resize(out.len() + indent, b' ');
        }
        let start = out.len();
        record.write_title(out);
        let column = time_width + head_width + indent;
        make_harmless(
            out,
            start,
            || if record.has_backtrace() { BACKTRACE_INDENT } else { column },
        );
        if record.kind != RawKind::Event || self.layout.source || self.layout.ids {
            self.write_suffix(record, out);
        }
        out.push(b'\n');
    }

    /// Appends what stands for a record's time, and returns how many columns that takes.
    #[inline]
    fn write_time(&mut self, entry: &Entry<'_>, out: &mut Vec<u8>) -> usize {
        let start = out.len();
        let (from, sign): (u64, &[u8]) = match self.layout.times {
            Times::Wall => {
                self.stamps.write(entry.time, out);
                return out.len() - start;
            }
            Times::Cpu => {
                let _ = match entry.cpu {
                    0 => write!(out, "[{:8}]", ""),
                    nanos => write!(out, "[{:8.3}]", nanos as f64 / 1e9),
                };
                return out.len() - start;
            }
            Times::Relative => (self.layout.start, b""),
            Times::Delta => (self.previous.replace(entry.time).unwrap_or(entry.time), b"+"),
        };
        out.extend_from_slice(sign);
        let width = sign.len() + write_nanoseconds(entry.time.saturating_sub(from) as f64, out);
        let (len, padding) = (out.len() - start, SHORT_TIME.saturating_sub(width));
        out.resize(out.len() + padding, b' ');
        out[start..].rotate_left(len);
        width + padding
    }

    fn write_suffix(&self, entry: &Entry<'_>, out: &mut Vec<u8>) {
        write_span_note(entry, out);
        if self.layout.ids
            && let Some(id) = entry.own_id().or(entry.parent_id())
        {
            let dim = self.layout.paint(Style::new().dimmed());
            let _ = write!(out, "  {dim}[{id}]{dim:#}");
        }
        if let Some(site) = entry.site.filter(|_| self.layout.source) {
            let dim = self.layout.paint(Style::new().dimmed());
            let _ = write!(out, "  {dim}{}:{}{dim:#}", escape(&site.file), site.line);
        }
    }
}

/// Appends how long a span took, in brackets after a space; for other records nothing.
#[inline]
pub fn write_span_note(entry: &Entry<'_>, out: &mut Vec<u8>) {
    if entry.is_span() {
        let open = match entry.run.is_alive() {
            _ if entry.is_end_lost => "end lost",
            true => "still open",
            false => "never ended",
        };
        let (words, duration) = match entry.kind {
            RawKind::End { duration, .. } => ("ended after ", Some(duration)),
            RawKind::Open { .. } if !entry.is_async() => {
                let _ = write!(out, " ({open}; began ");
                write_nanoseconds(entry.time.saturating_sub(entry.began()) as f64, out);
                return out.extend_from_slice(b" earlier)");
            }
            _ => entry.duration().map_or((open, None), |duration| ("", Some(duration))),
        };
        out.extend_from_slice(b" (");
        out.extend_from_slice(words.as_bytes());
        duration.map(|duration| write_nanoseconds(duration as f64, out));
        if let Some(before) = entry.before() {
            write_before(before, duration.is_some(), out);
        }
        if entry.timetable.is_start_refused() {
            out.extend_from_slice(b"; its `start:` was refused");
        }
        out.push(b')');
        if duration.is_some() && entry.finish != Finish::default() {
            write_finish(entry.finish, out);
            if let Some(cause) = entry.timing().and_then(|it| it.cause()) {
                let _ = write!(out, " cause={}", cause.as_str());
            }
        }
        if entry.missed() == Some(true) {
            write_miss(entry, out);
        }
    }
}

#[inline(never)]
fn write_before(before: u64, has_ended: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if has_ended { b", " } else { b"; began " });
    write_nanoseconds(before as f64, out);
    out.extend_from_slice(if has_ended { b" of it before the call" } else { b" before the call" });
}

#[inline(never)]
fn write_miss(entry: &Entry<'_>, out: &mut Vec<u8>) {
    let comma = if out.ends_with(b")") { "" } else { "," };
    let length = entry.deadline().map(|it| amount::duration(it) + " ").unwrap_or_default();
    let _ = write!(out, "{comma} missed its {length}deadline");
}

#[inline(never)]
fn write_finish(finish: Finish, out: &mut Vec<u8>) {
    let has_outcome = !matches!(finish.outcome, Outcome::Ok | Outcome::Unknown);
    if has_outcome {
        let _ = write!(out, " {}", finish.outcome.as_str());
    }
    if finish.polls > 0 {
        out.extend_from_slice(if has_outcome { b", busy " } else { b" busy " });
        write_nanoseconds(finish.busy as f64, out);
        let _ = write!(out, " in {}", amount::counted(finish.polls.into(), "poll"));
    }
}

/// Appends a record's message alone; a span without one gives its name.
#[inline]
pub fn write_message(record: &RecordRef<'_, '_>, is_for_terminal: bool, out: &mut Vec<u8>) {
    let Some(site) = record.site else { return };
    let start = out.len();
    if site.format.is_empty() {
        record.write_title(out)
    } else {
        record.write_message(out)
    }
    if is_for_terminal {
        make_harmless(out, start, || 0);
    }
    out.push(b'\n');
}

/// Escapes the control characters from `start` on, and starts later lines at `column`.
#[inline]
fn make_harmless(out: &mut Vec<u8>, start: usize, column: impl FnOnce() -> usize) {
    // Whole blocks, and no early exit, so that it compiles to a few vector instructions.
    let is_odd = |odd: bool, byte: &u8| odd | (byte.wrapping_sub(b' ') > b'~' - b' ');
    let in_block = |odd: bool, block: &[u8; 16]| odd | block.iter().fold(false, is_odd);
    let text = &out[start..];
    let has_odd = match text.last_chunk() {
        Some(last) => text.as_chunks().0.iter().fold(in_block(false, last), in_block),
        None => text.iter().fold(false, is_odd),
    };
    if has_odd {
        rewrite(out, start, column());
    }
}

#[inline(never)]
fn rewrite(out: &mut Vec<u8>, start: usize, column: usize) {
    if str::from_utf8(&out[start..])
        .is_ok_and(|text| !text.contains(ringtape_format::text::is_control))
    {
        return;
    }
    let text = String::from_utf8_lossy(&out[start..]).into_owned();
    out.truncate(start);
    for (number, line) in text.split('\n').enumerate() {
        if number > 0 && out.len() - start > MAX_MESSAGE {
            out.extend_from_slice(b"\\n");
        } else if number > 0 {
            out.push(b'\n');
            out.resize(out.len() + column, b' ');
        }
        out.extend_from_slice(escape(line).as_bytes());
    }
}
