//! From the addresses on a run's stacks to frames with names.

use super::{Backtrace, Frame, Origin, Run};
use crate::amount;
use ringtape_format::{
    archive::entry::file_name,
    backtrace::{StackEnd, Symbol},
    catalog::{MAX_ENTRY, Module},
    names::{FrameSet, write_names},
    value::{NO_MODULE, StackFrame},
};

/// The code that the kernel maps into each process. No file has its names.
const VDSO: &str = "linux-vdso";
/// How the names of the C runtime's files start.
const C_RUNTIME: [&str; 10] = [
    "libc.so",
    "libc-2.",
    "libm.so",
    "libm-2.",
    "libpthread",
    "libgcc_s",
    "ld-linux",
    "ld-musl",
    "libsystem_",
    VDSO,
];

/// The dependency that a source file is of: Cargo keeps each in a folder, with its version or hash.
fn crate_of(file: &str) -> Option<&str> {
    let folder = match file.split_once("/registry/src/") {
        Some((_, rest)) => rest.split('/').nth(1),
        None => file.split_once("/git/checkouts/")?.1.split('/').next(),
    };
    folder.map(|folder| folder.rsplit_once('-').map_or(folder, |it| it.0))
}

pub(super) fn name_of(module: &Module) -> String {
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

    /// The frames of the fatal signal that ended the run, innermost first.
    fn signal_frames(&self) -> impl Iterator<Item = StackFrame> {
        let frames = self.status.signal_stack.iter().flat_map(|stack| &stack.frames);
        frames.map(|&it| if it.module == NO_MODULE { self.frame_at(it.address) } else { it })
    }

    /// The functions at a frame: from the files if they have the lines, or else from the binary if that
    /// is at hand.
    fn symbols_at(&self, frame: StackFrame) -> Vec<Symbol> {
        let stored = self.catalog.names.get(&frame).cloned().unwrap_or_default();
        let has_lines = stored.iter().any(|symbol| !symbol.file.is_empty());
        let module = self.catalog.modules.get(&frame.module).filter(|_| !has_lines);
        let live_pid = self.is_alive().then_some(self.info.pid);
        let found = module.map(|module| self.symbols.look_up(module, live_pid, frame.address));
        found.filter(|found| !found.is_empty()).unwrap_or(stored)
    }

    /// The catalog entries that name `frames` and those of the run's ending, as far as names are found.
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

    /// The functions at an address, inlined ones first: at least one frame.
    fn frames_at(&self, frame: StackFrame) -> Vec<Frame<'_>> {
        if let Some(count) = frame.left_out() {
            let place =
                format!("… {} of the recursion left out", amount::counted(count.into(), "frame"));
            return vec![Frame {
                function: String::new(),
                place,
                origin: Origin::LeftOut,
                unnamed_in: None,
            }];
        }
        let (module, address) = (self.catalog.modules.get(&frame.module), frame.address);
        let name = module.map(name_of);
        let is_in_c_runtime =
            name.iter().any(|name| C_RUNTIME.iter().any(|it| name.starts_with(it)));
        let offset = name.map_or(format!("{address:#x}"), |name| format!("{name}+{address:#x}"));
        let mut symbols = self.symbols_at(frame);
        symbols.resize(symbols.len().max(1), Symbol::default());
        let frame = |Symbol { function, file, line, is_runtime }| Frame {
            place: if file.is_empty() { offset.clone() } else { format!("{file}:{line}") },
            origin: match crate_of(&file) {
                _ if is_runtime || is_in_c_runtime => Origin::Runtime,
                Some(name) => Origin::Dependency(name.to_owned()),
                // A shared library without sources, such as the system's zlib.
                None if file.is_empty() && module.is_some_and(|it| it.id != 0) => {
                    Origin::Dependency(module.map(name_of).unwrap_or_default())
                }
                None => Origin::Program,
            },
            unnamed_in: module
                .filter(|it| function.is_empty() && !it.path.starts_with(VDSO.as_bytes())),
            function,
        };
        symbols.into_iter().map(frame).collect()
    }

    /// Finds the names for recorded addresses, which come innermost first.
    pub(crate) fn backtrace(
        &self,
        addresses: impl IntoIterator<Item = StackFrame>,
    ) -> Backtrace<'_> {
        let frames = addresses.into_iter().flat_map(|it| self.frames_at(it)).collect();
        Backtrace { frames, pinned: Vec::new(), shortfall: None, shows_all: self.symbols.shows_all }
    }

    /// The stack of the fatal signal that ended the run; empty if there is none.
    pub(crate) fn signal_backtrace(&self) -> Backtrace<'_> {
        let backtrace = self.backtrace(self.signal_frames());
        // What the program had called, `strlen` or `abort`, stays in view, and so does the place of a
        // fault. The place of an abort says nothing: it is always the C library's way to raise a
        // signal.
        let caller = backtrace.frames.iter().position(|it| it.origin != Origin::Runtime);
        let is_abort = self.status.ending.as_ref().is_some_and(|it| it.text == "SIGABRT");
        let mut pinned = vec![caller.or(backtrace.aborter()).unwrap_or(0).saturating_sub(1)];
        pinned.extend((!is_abort).then_some(0));
        let shortfall = match self.status.signal_stack.as_ref().map(|stack| stack.end) {
            Some(StackEnd::Cut) => Some("the outer frames were not recorded"),
            Some(StackEnd::Broken) => {
                Some("no caller was found: the stack is damaged, or code has no unwind tables")
            }
            _ => None,
        };
        Backtrace { pinned, shortfall, ..backtrace }
    }
}
