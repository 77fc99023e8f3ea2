//! Lines for programs.

use super::Heads;
use crate::print::{csv::Csv, json::append, time::Stamps};
use ringtape_decoder::stream::{
    Entry, Json, RawKind, RecordRef, SpanId, cause_figures, named_values,
};
use ringtape_format::{
    catalog::{Site, SiteKind},
    value::Value,
};
use serde::{Serialize, Serializer};
use std::io::{self, Write};

pub const COLUMNS: [&str; 17] = [
    "kind",
    "time",
    "time_ns",
    "run_id",
    "pid",
    "tid",
    "thread",
    "level",
    "target",
    "file",
    "line",
    "function",
    "message",
    "name",
    "duration_ns",
    "count",
    "fields",
];

/// Appends `,"key":value`.
#[inline]
fn member(out: &mut Vec<u8>, key: &str, value: &(impl Serialize + ?Sized)) {
    [",\"", key, "\":"].iter().for_each(|part| out.extend_from_slice(part.as_bytes()));
    append(out, value);
}

/// A record's values that have names, as an object; or those that have none, as a list.
struct Fields<'a> {
    site: &'a Site,
    values: &'a [Value<'a>],
    entry: &'a Entry<'a>,
    named: bool,
}

impl Serialize for Fields<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let json = |value| Json(value, self.entry.run);
        if self.named {
            return to.collect_map(
                named_values(self.site, self.values).map(|(name, it)| (name, json(it))),
            );
        }
        let all = self.site.fields.iter().zip(self.values);
        to.collect_seq(all.filter(|(field, _)| field.name.is_empty()).map(|(_, it)| json(it)))
    }
}

/// Writes the records of one trace as JSON, or as CSV with the same names.
pub struct JsonLines {
    stamps: Stamps,
    heads: Heads<Vec<u8>>,
    message: Vec<u8>,
}

impl JsonLines {
    pub fn new() -> Self {
        Self { stamps: Stamps::rfc_3339(), heads: Heads::new(), message: Vec::new() }
    }

    /// Appends a record's object and a newline.
    pub fn write(&mut self, record: &RecordRef<'_, '_>, out: &mut Vec<u8>) {
        ["{\"kind\":\"", record.kind_name(), "\",\"time\":\""]
            .iter()
            .for_each(|it| out.extend(it.bytes()));
        self.stamps.write(record.time, out);
        out.push(b'"');
        member(out, "time_ns", itoa::Buffer::new().format(record.time));
        out.extend_from_slice(self.heads.get(record, |head| write_head(record, head)));
        self.message.clear();
        record.write_message(&mut self.message);
        member(out, "message", &String::from_utf8_lossy(&self.message));
        if let Some(site) = record.site {
            let fields = Fields { site, values: &record.values(), entry: record, named: true };
            member(out, "fields", &fields);
            if site.fields.iter().any(|field| field.name.is_empty()) {
                member(out, "args", &Fields { named: false, ..fields });
            }
            member(out, "depth", &record.depth);
        }
        if let Some(skipped) = record.skipped() {
            member(out, "skipped", &skipped);
        }
        if record.cpu > 0 {
            member(out, "cpu_ns", &record.cpu);
        }
        write_particulars(record, out);
        out.extend_from_slice(b"}\n");
    }

    /// A record's object, to be part of a larger one.
    pub fn value(&mut self, record: &RecordRef<'_, '_>) -> serde_json::Value {
        let mut line = Vec::new();
        self.write(record, &mut line);
        // Only values nested deeper than parsers go can fail.
        serde_json::from_slice(&line)
            .unwrap_or_else(|_| serde_json::json!({ "message": record.message() }))
    }

    /// Writes a record's row of [`COLUMNS`].
    pub fn write_row(
        &mut self,
        record: &RecordRef<'_, '_>,
        csv: &mut Csv<impl Write>,
    ) -> io::Result<()> {
        let mut fields = Vec::new();
        if let Some(site) = record.site {
            append(
                &mut fields,
                &Fields { site, values: &record.values(), entry: record, named: true },
            );
        }
        let of_site = |part: fn(&Site) -> &str| record.site.map_or("", part);
        let (pid, tid) = (record.run.info.pid.into(), record.thread.tid.into());
        let (line, duration) = (record.site.map(|site| site.line.into()), record.duration());
        let numbers = [Some(record.time), Some(pid), Some(tid), line, duration, record.lost()];
        let [time, pid, tid, line, duration, count] =
            numbers.map(|number| number.map(|it| it.to_string()).unwrap_or_default());
        let row: [&str; COLUMNS.len()] = [
            record.kind_name(),
            &self.stamps.text(record.time),
            &time,
            &record.run.id,
            &pid,
            &tid,
            record.thread_name,
            of_site(|site| site.level.as_str()),
            of_site(|site| &site.target),
            of_site(|site| &site.file),
            &line,
            of_site(|site| &site.function),
            &record.message(),
            of_site(|site| &site.name),
            &duration,
            &count,
            &String::from_utf8_lossy(&fields),
        ];
        csv.row(row)
    }
}

fn write_head(entry: &Entry<'_>, out: &mut Vec<u8>) {
    out.clear();
    member(out, "run_id", &entry.run.id);
    member(out, "pid", &entry.run.info.pid);
    member(out, "tid", &entry.thread.tid);
    member(out, "thread", entry.thread_name);
    let Some(site) = entry.site else { return };
    member(out, "level", site.level.as_str());
    member(out, "target", &site.target);
    member(out, "file", &site.file);
    member(out, "line", &site.line);
    member(out, "function", &site.function);
    match site.kind {
        SiteKind::Span | SiteKind::AsyncSpan => {
            member(out, "name", &site.name);
            member(out, "async", &(site.kind == SiteKind::AsyncSpan));
        }
        SiteKind::Row => member(out, "table", &site.name),
        SiteKind::Context => member(out, "context", &true),
        SiteKind::Panic => member(out, "panic", &true),
        SiteKind::Event | SiteKind::Call | SiteKind::LateFields => {}
    }
}

/// The keys that only one kind has.
fn write_particulars(entry: &Entry<'_>, out: &mut Vec<u8>) {
    let status = &entry.run.status;
    match (entry.kind, &status.ending) {
        (RawKind::Lost { count, cause }, _) => {
            member(out, "count", &count);
            member(out, "cause", cause.as_str());
        }
        (RawKind::Filter { index }, _) => member(out, "filter", &status.filters[index].filter),
        (RawKind::Signal, Some(ending)) => {
            member(out, "signal", &ending.text);
            member(out, "backtrace", &entry.run.signal_functions());
        }
        _ if entry.is_span() => {
            member(out, "duration_ns", &entry.duration());
            member(out, "start_ns", itoa::Buffer::new().format(entry.began()));
            write_links(entry, out);
        }
        _ if !entry.around.is_none() => id_member(out, ",\"span_id\":", entry.parent_id()),
        _ => {}
    }
}

fn write_links(span: &Entry<'_>, out: &mut Vec<u8>) {
    id_member(out, ",\"span_id\":", span.own_id());
    id_member(out, ",\"parent_id\":", span.parent_id());
    if span.is_async() && span.is_parent_gone() {
        member(out, "parent_overwritten", &true);
    }
    let finish = span.duration().map(|_| span.finish);
    member(out, "outcome", &finish.map(|it| it.outcome.as_str()));
    if let Some(finish) = finish.filter(|it| it.polls > 0) {
        member(out, "busy_ns", &finish.busy);
        member(out, "polls", &finish.polls);
        member(out, "longest_poll_ns", &finish.longest_poll);
    }
    if let Some(timing) = span.timing()
        && let Some(parts) = timing.causes()
    {
        member(out, "cause", &timing.cause().map(|it| it.as_str()));
        cause_figures(&parts).for_each(|(key, value)| member(out, key, &value));
    }
}

fn id_member(out: &mut Vec<u8>, key: &str, id: Option<SpanId>) {
    out.extend_from_slice(key.as_bytes());
    let Some(id) = id else { return out.extend_from_slice(b"null") };
    out.push(b'"');
    id.write(out);
    out.push(b'"');
}
