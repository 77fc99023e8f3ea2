//! A run's backtraces in words: every frame for programs, and folded for people.

use super::Run;
use crate::amount;
use ringtape_format::{
    archive::entry::file_name,
    backtrace::{StackEnd, Symbol},
    catalog::{MAX_ENTRY, Module},
    names::{FrameSet, write_names},
    shapes::Hex,
    value::{NO_MODULE, StackFrame},
};
use std::{collections::BTreeMap, fmt::Write};

/// The code that the kernel maps into each process. No file has its names.
const VDSO: &str = "linux-vdso";
/// How the names of the C runtime's files start.
const C_RUNTIME: [&str; 8] =
    ["libc.so", "libc-2.", "libpthread", "libgcc_s", "ld-linux", "ld-musl", "libsystem_", VDSO];
/// The most lines that one turn of a recursion is looked for in.
const MAX_CYCLE: usize = 16;

/// One function of a backtrace.
#[derive(PartialEq)]
struct Line<'r> {
    text: String,
    is_runtime: bool,
    /// Whether it is no function, but says how many frames were left out.
    is_gap: bool,
    /// Its module, if that did not tell its name.
    unnamed_in: Option<&'r Module>,
}

fn name_of(module: &Module) -> String {
    String::from_utf8_lossy(file_name(&module.path)).into_owned()
}

impl Run {
    /// The frame of an address in memory.
    pub(super) fn frame_at(&self, address: u64) -> StackFrame {
        match self.catalog.modules.values().rfind(|module| module.range.contains(&address)) {
            Some(module) => {
                StackFrame { module: module.id, address: address.wrapping_sub(module.bias) }
            }
            None => StackFrame { module: NO_MODULE, address },
        }
    }

    /// The frames of the fatal signal that ended it, innermost first.
    fn signal_frames(&self) -> impl Iterator<Item = StackFrame> {
        let frames = self.status.signal_stack.iter().flat_map(|stack| &stack.frames);
        frames.map(|&it| if it.module == NO_MODULE { self.frame_at(it.address) } else { it })
    }

    /// From the files if they have the lines, or else from the binary if that is at hand.
    fn symbols_at(&self, frame: StackFrame) -> Vec<Symbol> {
        let stored = self.catalog.names.get(&frame).cloned().unwrap_or_default();
        let has_lines = stored.iter().any(|symbol| !symbol.file.is_empty());
        let module = self.catalog.modules.get(&frame.module).filter(|_| !has_lines);
        let live_pid = self.is_alive().then_some(self.info.pid);
        let found = module.map(|module| self.symbols.look_up(module, live_pid, frame.address));
        found.filter(|found| !found.is_empty()).unwrap_or(stored)
    }

    /// The catalog entries that name `frames` and those of its ending, as far as names are found.
    /// With `without_folders` they have only the names of the source files.
    pub fn name_entries(&self, FrameSet(mut frames): FrameSet, without_folders: bool) -> Vec<u8> {
        let endings = self.status.ending.iter().chain(&self.status.open_signal);
        frames.extend(endings.map(|it| self.frame_at(it.instruction)).chain(self.signal_frames()));
        let (mut entries, mut buffer) = (Vec::new(), vec![0; MAX_ENTRY]);
        for frame in frames {
            let mut symbols = self.symbols_at(frame);
            for symbol in symbols.iter_mut().filter(|_| without_folders) {
                symbol.file = String::from_utf8_lossy(file_name(symbol.file.as_bytes())).into();
            }
            if !symbols.is_empty() {
                entries.extend(write_names(frame, &symbols, &mut buffer).unwrap_or_default());
            }
        }
        entries
    }

    /// At least one.
    fn lines_at(&self, frame: StackFrame) -> Vec<Line<'_>> {
        if let Some(count) = frame.left_out() {
            let text =
                format!("… {} of the recursion left out", amount::counted(count.into(), "frame"));
            return vec![Line { text, is_runtime: false, is_gap: true, unnamed_in: None }];
        }
        let (module, address) = (self.catalog.modules.get(&frame.module), frame.address);
        let name = module.map(name_of);
        let is_in_c_runtime =
            name.iter().any(|name| C_RUNTIME.iter().any(|it| name.starts_with(it)));
        let offset = name.map_or(format!("{address:#x}"), |name| format!("{name}+{address:#x}"));
        let mut symbols = self.symbols_at(frame);
        symbols.resize(symbols.len().max(1), Symbol::default());
        let line = |Symbol { function, file, line, is_runtime }| {
            let place = if file.is_empty() { offset.clone() } else { format!("{file}:{line}") };
            Line {
                unnamed_in: module
                    .filter(|it| function.is_empty() && !it.path.starts_with(VDSO.as_bytes())),
                text: if function.is_empty() { place } else { format!("{function} at {place}") },
                is_runtime: is_runtime || is_in_c_runtime,
                is_gap: false,
            }
        };
        symbols.into_iter().map(line).collect()
    }

    /// The functions and lines at a frame, inlined ones first; or its module and offset.
    pub fn describe(&self, frame: StackFrame) -> Vec<String> {
        self.lines_at(frame).into_iter().map(|line| line.text).collect()
    }

    /// Every function on the stack of the fatal signal that ended it, innermost first.
    pub fn signal_functions(&self) -> Vec<String> {
        self.signal_frames().flat_map(|frame| self.describe(frame)).collect()
    }

    /// A backtrace as a message has it: from the panic's handler to the start of the thread, both
    /// of which `std` marks. Each line follows a newline.
    pub fn plain_backtrace(&self, frames: impl Iterator<Item = StackFrame>) -> String {
        let lines = Vec::from_iter(frames.flat_map(|frame| self.describe(frame)));
        let marker = |lines: &[String], name| lines.iter().position(|line| line.contains(name));
        let lines = &lines[marker(&lines, "__rust_end_short_backtrace").map_or(0, |at| at + 1)..];
        let lines = &lines[..marker(lines, "__rust_begin_short_backtrace").unwrap_or(lines.len())];
        lines.iter().enumerate().map(|(number, line)| format!("\n{number:>4}: {line}")).collect()
    }

    /// A backtrace for people. Each line follows a newline. Not escaped.
    pub fn folded_backtrace(&self, frames: impl Iterator<Item = StackFrame>) -> String {
        fold(&Vec::from_iter(frames.flat_map(|it| self.lines_at(it))), self.symbols.shows_all)
    }

    /// Likewise that of the fatal signal that ended it; empty if there is none.
    pub fn signal_backtrace(&self) -> String {
        let mut lines = Vec::from_iter(self.signal_frames().flat_map(|it| self.lines_at(it)));
        // Where it happened, and what the program had called: `strlen`, or `abort`.
        let called = lines.iter().position(|it| !it.is_runtime).unwrap_or(0).saturating_sub(1);
        if lines.iter().any(|line| !line.is_runtime) {
            (lines[0].is_runtime, lines[called].is_runtime) = (false, false);
        }
        let end = match self.status.signal_stack.as_ref().map(|stack| stack.end) {
            Some(StackEnd::Cut) => "\n      … the outer frames were not recorded",
            Some(StackEnd::Broken) => {
                "\n      … no caller was found: the stack is damaged, or code has no unwind tables"
            }
            _ => "",
        };
        fold(&lines, self.symbols.shows_all) + end
    }
}

/// Numbers the lines, and names the builds that the unnamed ones need. Unless it `shows_all`, one
/// line stands for each stretch of the runtime, and for the further turns of a recursion.
fn fold(lines: &[Line<'_>], shows_all: bool) -> String {
    let hides_runtime = !shows_all && lines.iter().any(|line| !line.is_runtime);
    let (mut text, mut wanted, mut at) = (String::new(), BTreeMap::new(), 0);
    while let Some(line) = lines.get(at) {
        let runtime = lines[at..].iter().take_while(|it| hides_runtime && it.is_runtime).count();
        let repeated = if shows_all { 0 } else { repeated_at(lines, at) };
        let _ = match (repeated, runtime) {
            (0, 0) if line.is_gap => write!(text, "\n      {}", line.text),
            (0, 0) => {
                wanted.extend(line.unnamed_in.map(|module| (module.id, module)));
                write!(text, "\n{at:>4}: {}", line.text)
            }
            (0, 1) => write!(text, "\n      … 1 frame of std, the runtime or ringtape"),
            (0, count) => write!(text, "\n      … {count} frames of std, the runtime or ringtape"),
            (count, _) => write!(text, "\n      … {count} more frames of this recursion"),
        };
        at += if repeated > 0 { repeated } else { runtime.max(1) };
    }
    for module in wanted.into_values() {
        let (name, id) = (name_of(module), Hex(&module.build_id));
        let _ = match module.build_id.is_empty() {
            true => write!(text, "\n      {name} has no build id to find its names by"),
            false => {
                write!(text, "\n      for names, give --symbols the {name} with build id {id}")
            }
        };
    }
    text
}

/// How many lines from `at` on repeat those just before it, if they do so at least three times.
fn repeated_at(lines: &[Line<'_>], at: usize) -> usize {
    let repeated = |cycle: usize| {
        let count =
            lines[at..].iter().zip(&lines[at - cycle..]).take_while(|(a, b)| a == b).count();
        (count >= 3 * cycle).then_some(count)
    };
    (1..=MAX_CYCLE.min(at)).find_map(repeated).unwrap_or(0)
}
