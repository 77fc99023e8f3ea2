//! What a run that ends badly leaves on stderr: its last errors, and how to read its trace. In a
//! container that may be all that is left of it.

use crate::{
    base::{clock, lock::Guard},
    live::event::message_of,
    run::{
        Run,
        catalog::{CATALOG, Catalog},
    },
};
use ringtape_format::{
    catalog::{MAX_ENTRY, SiteKind, SiteOutline},
    filter,
    level::Level,
    text::{self, CUT_MARK},
};
use ringtape_store::{last_errors::LastErrors, sys};
use std::{
    fmt::{self, Write},
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

/// How long a full stderr may hold up the end of the process.
const STDERR_WAIT: Duration = Duration::from_millis(500);
/// Where the exit status is unknown, errors are printed if the last is about as recent as this,
/// in nanoseconds. A thread's anchor is up to a second older than its events.
const RECENT: u64 = 2_000_000_000;

/// Whether the allocator may be used, which whole messages need.
#[derive(Clone, Copy, PartialEq)]
pub enum Heap {
    Usable,
    /// A signal may have interrupted the allocator, or have come of its ruin.
    Unsafe,
}

/// Prints the last words, once for a run.
pub fn print(run: &Run, heap: Heap) {
    let print = &mut || {
        if !run.has_said_last_words.swap(true, Relaxed) {
            compose(run, heap, &mut write);
        }
    };
    // On Linux a handler's own stack is too small. On macOS it has 32 KiB at least.
    if !sys::on_spare_stack(print) && (heap == Heap::Usable || cfg!(target_os = "macos")) {
        print();
    }
}

/// For an exit whose status the system does not tell: prints the last words if an error came just
/// before it.
pub fn print_after_recent_error(run: &Run) {
    let is_recent = |mono| clock::monotonic().saturating_sub(mono) < RECENT;
    if last_errors(run).is_some_and(|all| all.iter().any(|(_, at, _)| is_recent(at.mono))) {
        print(run, Heap::Usable);
    }
}

/// The last words of a run that is shut down, in case the process fails later.
pub fn save(run: &Run) -> Vec<u8> {
    let mut saved = Vec::new();
    compose(run, Heap::Usable, &mut |line| {
        saved.extend(line);
        Ok(())
    });
    saved
}

/// Prints what [`save`] returned.
pub fn print_saved(saved: &[u8]) {
    let _ = saved.split_inclusive(|&byte| byte == b'\n').try_for_each(write);
}

fn write(line: &[u8]) -> fmt::Result {
    sys::wait_for_stderr(STDERR_WAIT).then(|| sys::write_stderr(line)).ok_or(fmt::Error)
}

fn compose(run: &Run, heap: Heap, emit: &mut dyn FnMut(&[u8]) -> fmt::Result) {
    if !run.config.last_words || !run.file.is_intact() {
        return;
    }
    let (errors, mut line) = (last_errors(run), StderrLine { bytes: [0; StderrLine::MAX], len: 0 });
    for (at, (site, _, payload)) in errors.iter().flat_map(LastErrors::iter).enumerate() {
        if at == 0 && emit(b"ringtape: the last errors were:\n").is_err() {
            return;
        }
        describe(site, payload, heap, &mut line);
        if emit(line.finish()).is_err() {
            return;
        }
    }
    let _ = line.write_str("ringtape: to read this run: ringtape info");
    // Without a file, the command reads the newest run.
    if let Some(path) = run.recorded_to.as_ref().unwrap_or(&run.path).to_str() {
        let _ = write!(line, " {}", text::ShellWord(path));
    }
    let _ = emit(line.finish());
}

/// The catalog, unless its holder keeps it for long: that may be a thread that has crashed.
fn catalog() -> Option<Guard<'static, Catalog>> {
    let pause = || std::thread::sleep(Duration::from_millis(1));
    (0..50).find_map(|_| CATALOG.try_lock().or_else(|| (pause(), None).1))
}

/// The run's last errors, without panics, `fatal!` and what was echoed, which are on stderr already.
fn last_errors(run: &Run) -> Option<LastErrors> {
    let mut catalog = catalog()?;
    // This opens the file again if the program has closed it.
    catalog.space_of(run)?.writer.descriptor()?;
    LastErrors::read(&catalog.space.as_ref()?.writer, |site| {
        catalog.site_entry(site).and_then(SiteOutline::from_entry).is_some_and(|site| {
            let is_echoed = filter::allows(&run.config.echo, site.target, site.level);
            site.level == Level::Error && !site.is(SiteKind::Panic) && !is_echoed
        })
    })
}

/// Writes one error as [echo](crate::EchoStyle::Plain) would, and its place.
fn describe(site: u16, payload: &[u8], heap: Heap, line: &mut StderrLine) -> Option<()> {
    let message = match heap {
        Heap::Usable => {
            // Nothing may allocate while the catalog is held.
            let mut entry = Vec::with_capacity(MAX_ENTRY);
            entry.extend_from_slice(catalog()?.site_entry(site)?);
            Some(message_of(&entry, payload))
        }
        Heap::Unsafe => None,
    };
    let catalog = catalog()?;
    let site = SiteOutline::from_entry(catalog.site_entry(site)?)?;
    write!(line, "ERROR {}: ", site.target).ok()?;
    match &message {
        Some(message) => line.write_str(&text::abridged(message, StderrLine::MAX * 3 / 4)).ok()?,
        None => site.write_message(payload, line).ok()?,
    }
    if site.line != 0 {
        write!(line, " ({}:{})", site.file, site.line).ok()?;
    }
    Some(())
}

/// A line for stderr, with its control characters escaped.
struct StderrLine {
    bytes: [u8; Self::MAX],
    len: usize,
}

impl StderrLine {
    /// A pipe that has any room takes so many bytes whole, and without waiting.
    const MAX: usize = 4096;

    fn push(&mut self, text: &str) {
        self.bytes[self.len..][..text.len()].copy_from_slice(text.as_bytes());
        self.len += text.len();
    }

    /// Returns the line with its newline, and starts the next.
    fn finish(&mut self) -> &[u8] {
        self.push("\n");
        &self.bytes[..std::mem::take(&mut self.len)]
    }
}

impl Write for StderrLine {
    /// Fails, after marking the cut, when the line is full.
    fn write_str(&mut self, text: &str) -> fmt::Result {
        const ROOM_FOR_THE_END: usize = 32;
        for c in text.chars() {
            if self.len > Self::MAX - ROOM_FOR_THE_END {
                self.push(CUT_MARK);
                return Err(fmt::Error);
            } else if text::is_control(c) {
                c.escape_default().for_each(|c| self.push(c.encode_utf8(&mut [0; 4])));
            } else {
                self.push(c.encode_utf8(&mut [0; 4]));
            }
        }
        Ok(())
    }
}
