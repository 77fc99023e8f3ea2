//! Printing events to stderr as they happen.

use super::{
    event::Event,
    settings::{self, change},
};
use crate::{base::stderr, ring::with_writer, run::config::EchoStyle};
use ringtape_format::{filter, level::capitals, text};
use ringtape_store::sys;
use std::cell::Cell;

/// Deeper scopes are indented no further.
const MAX_INDENT: usize = 64;

thread_local!(static IS_PRINTING: Cell<bool> = const { Cell::new(false) });

/// Prints `debug` and above of `target`, and of all below it, to stderr from now on. It works from
/// any thread, with or without `init`. Segments are separated by `::` or `.`.
///
/// ```
/// ringtape::enable_debug_logging("net");
/// ringtape::debug!(target: "net::tcp", "connected"); // DEBUG:2026-01-31 09:15:02,280:net::tcp:2: connected
/// ringtape::disable_all_debug_logging();
/// ```
pub fn enable_debug_logging(target: &str) {
    let target = target.trim();
    change(|live| {
        if !live.debug_targets.iter().any(|known| filter::is_within(target, known)) {
            live.debug_targets.push(target.to_owned());
        }
    });
}

/// Undoes every [`enable_debug_logging`]. `RINGTAPE_ECHO` and the filter stay as they are.
pub fn disable_all_debug_logging() {
    change(|live| live.debug_targets.clear());
}

/// In the style that is set.
pub fn print(event: &Event<'_>) {
    unless_printing(|| match event.site.is_print {
        true => write_lines("", event.message()),
        false => write_lines(
            &prefix(event, settings::current().map(|live| live.style)),
            &event.line_of_text(),
        ),
    });
}

/// For a warning or an error that nothing records.
pub fn print_plain(event: &Event<'_>) {
    unless_printing(|| write_lines(&prefix(event, Some(EchoStyle::Plain)), &event.line_of_text()));
}

/// With its place, as a panic has.
pub fn print_fatal(event: &Event<'_>) {
    let place = format!("FATAL {}:{}: ", event.file(), event.line());
    write_lines(&text::escape(&place), event.message());
}

/// Printing allocates, so an allocator's events would never end.
pub fn unless_printing(print: impl FnOnce()) {
    if !IS_PRINTING.replace(true) {
        let _errno = sys::KeepErrno::now();
        print();
        IS_PRINTING.set(false);
    }
}

/// Runs `body` with nothing of this thread printed or captured.
pub fn muted(body: impl FnOnce()) {
    let was_printing = IS_PRINTING.replace(true);
    body();
    IS_PRINTING.set(was_printing);
}

fn prefix(event: &Event<'_>, style: Option<EchoStyle>) -> String {
    let (level, target) = (capitals(event.level()), text::escape(event.target()));
    match style.unwrap_or_default() {
        EchoStyle::Debug => {
            let millis = sys::now(sys::Clock::Wall) / 1_000_000;
            let [year, month, day, hour, minute, second] = sys::local_time(millis / 1000);
            let time = format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}");
            format!("{level}:{time},{:03}:{target}:{}: ", millis % 1000, event.line())
        }
        EchoStyle::Cpu => format!("[{:8.3}] {target}: ", sys::now(sys::Clock::Cpu) as f64 / 1e9),
        EchoStyle::Plain => format!("{level} {target}: "),
    }
}

/// Later lines align under the first, which also keeps a message from forging a line.
fn write_lines(prefix: &str, message: &str) {
    let indent = 2 * with_writer(|writer| writer.depth()).min(MAX_INDENT);
    let margin = format!("\n{:1$}", "", prefix.chars().count() + indent);
    let lines: Vec<_> = message.split('\n').map(text::escape).collect();
    stderr::write(format!("{prefix}{:indent$}{}\n", "", lines.join(&margin)).as_bytes());
}
