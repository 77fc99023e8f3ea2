//! The logger for the `log` crate.

use super::{
    fields::{self, Fields, Key, Sink, Value, constant, pass_on},
    sites::RecordOrigin,
    spill,
};
use crate::{
    Error, ErrorKind, Level,
    base::{levels::is_compiled_in, stack},
    site::Site,
};
use log::{LevelFilter, Metadata, Record, kv};

/// Makes ringtape the `log` crate's logger. It fails if there is one already.
///
/// A record keeps its level, target, file and line, and its key-values keep their types. A
/// message with arguments is formatted at the call, if ringtape's filter lets it through.
///
/// ```
/// ringtape::bridge::install_log()?;
///
/// let events = ringtape::test::capture(|| log::info!(port = 8080; "listening"));
/// assert_eq!(events[0].message, "listening port=8080");
/// # Ok::<(), ringtape::Error>(())
/// ```
pub fn install_log() -> Result<(), Error> {
    let taken = "the `log` crate already has a logger; remove the call that installs the other, \
        such as `env_logger::init` or the `init` of `tracing-subscriber`";
    log::set_logger(&Logger).map_err(|_| Error::new(ErrorKind::AlreadyInitialized, taken))?;
    // Another process can change the filter at any time, so `log` must pass on all that it could want.
    let finest = log::Level::iter().filter(|&level| is_compiled_in(level_of(level))).last();
    log::set_max_level(finest.map_or(LevelFilter::Off, |level| level.to_level_filter()));
    Ok(())
}

fn level_of(level: log::Level) -> Level {
    match level {
        log::Level::Error => Level::Error,
        log::Level::Warn => Level::Warn,
        log::Level::Info => Level::Info,
        log::Level::Debug => Level::Debug,
        log::Level::Trace => Level::Trace,
    }
}

#[diagnostic::do_not_recommend]
impl crate::api::level::ForeignLevel for log::Level {
    fn level(self) -> Level {
        level_of(self)
    }
}

struct Logger;

impl log::Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let origin =
            RecordOrigin::of_event(level_of(metadata.level()), metadata.target(), None, None);
        is_compiled_in(origin.level) && stack::with_room(|| super::is_on(&origin))
    }

    fn log(&self, record: &Record<'_>) {
        let level = level_of(record.level());
        if !is_compiled_in(level) {
            return;
        }
        stack::with_room(
            #[cfg_attr(not(debug_assertions), inline(always))]
            || {
                let (has_pairs, fields) = (record.key_values().count() > 0, &Message(record));
                match if has_pairs { None } else { origin_of(record, level).known_site(fields) } {
                    Some(site) => record_at(site, fields),
                    None => find_site_and_record(record, level),
                }
            },
        );
    }

    fn flush(&self) {
        // There is no way to return the error, and `ringtape::flush` reports it again.
        let _ = crate::flush();
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn origin_of<'a>(record: &Record<'a>, level: Level) -> RecordOrigin<'a> {
    let origin = RecordOrigin::of_event(level, record.target(), record.file(), record.line());
    RecordOrigin { message: constant(record.args()), ..origin }
}

#[inline(never)]
fn find_site_and_record(record: &Record<'_>, level: Level) {
    let origin = origin_of(record, level);
    match origin.site(record) {
        Some(site) => record_at(site, record),
        None => spill::record(&origin, record),
    }
}

/// Records an event, if the filter wants it.
#[cfg_attr(not(debug_assertions), inline(always))]
fn record_at(site: &Site, fields: &impl Fields) {
    if let Some(ticket) = site.ticket() {
        fields::encode(
            fields,
            #[cfg_attr(not(debug_assertions), inline(always))]
            |values| values.emit(ticket),
        );
    }
}

/// A record without its key-values.
struct Message<'a>(&'a Record<'a>);

impl Fields for Message<'_> {
    #[inline(always)]
    fn visit(&self, sink: &mut impl Sink) {
        let message = self.0.args();
        match message.as_str() {
            None => sink.put(Key::Message, Value::Message(message)),
            Some(_) if constant(message).is_some() => {}
            Some(text) => sink.put(Key::Message, Value::Str(text)),
        }
    }
}

impl Fields for Record<'_> {
    fn visit(&self, sink: &mut impl Sink) {
        Message(self).visit(sink);
        // A source that fails has given all that it can.
        let _ = self.key_values().visit(&mut Pairs(sink));
    }
}

struct Pairs<'a, S>(&'a mut S);

impl<'v, S: Sink> kv::VisitSource<'v> for Pairs<'_, S> {
    fn visit_pair(&mut self, key: kv::Key<'v>, value: kv::Value<'v>) -> Visited {
        value.visit(Pair(key.as_str(), self.0))
    }
}

type Visited = Result<(), kv::Error>;

struct Pair<'a, S>(&'a str, &'a mut S);

impl<S: Sink> Pair<'_, S> {
    #[inline(always)]
    fn put(&mut self, value: Value<'_>) -> Visited {
        self.1.put(Key::Field(self.0), value);
        Ok(())
    }
}

impl<S: Sink> kv::VisitValue<'_> for Pair<'_, S> {
    fn visit_any(&mut self, value: kv::Value<'_>) -> Visited {
        self.put(Value::Message(&format_args!("{value}")))
    }

    fn visit_null(&mut self) -> Visited {
        self.put(Value::Null)
    }

    pass_on! {
        visit_bool(; bool) -> Visited => Bool,
        visit_u64(; u64) -> Visited => U64,
        visit_i64(; i64) -> Visited => I64,
        visit_u128(; u128) -> Visited => U128,
        visit_i128(; i128) -> Visited => I128,
        visit_f64(; f64) -> Visited => F64,
        visit_str(; &str) -> Visited => Str,
    }
}
