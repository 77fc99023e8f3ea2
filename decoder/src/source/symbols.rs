//! From addresses to functions and lines, by binaries whose build ids match.

use addr2line::Loader;
use object::{Object, ReadCache};
use ringtape_format::{backtrace::Symbol, catalog::Module, shapes::Hex};
use ringtape_store::sys;
use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

/// Where distributions keep debug information.
const SYSTEM_DEBUG: &str = "/usr/lib/debug";
/// How many addresses' descriptions are remembered.
const MAX_KNOWN: usize = 1 << 14;

struct Binary {
    loader: Loader,
    known: HashMap<u64, Vec<Symbol>>,
}

#[derive(Default)]
pub struct Symbols {
    /// Files and folders that the user has named.
    places: Vec<PathBuf>,
    /// Whether backtraces are shown with the runtime's frames.
    pub shows_all: bool,
    /// By build id.
    binaries: Mutex<HashMap<Vec<u8>, Option<Binary>>>,
}

impl Symbols {
    pub fn new(places: Vec<PathBuf>, shows_all: bool) -> Self {
        Self { places, shows_all, binaries: Mutex::default() }
    }

    /// The functions at an address within `module`, inlined ones first; none without its binary.
    pub fn look_up(&self, module: &Module, address: u64) -> Vec<Symbol> {
        let path = sys::path_from_bytes(&module.path);
        let mut binaries = self.binaries.lock().unwrap_or_else(PoisonError::into_inner);
        let binary = binaries.entry(module.build_id.clone());
        let Some(binary) = binary.or_insert_with(|| self.find(&path, &module.build_id)) else {
            return Vec::new();
        };
        if binary.known.len() > MAX_KNOWN {
            binary.known.clear();
        }
        binary.known.entry(address).or_insert_with(|| look_up(&binary.loader, address)).clone()
    }

    /// The matching binary that tells the most.
    fn find(&self, recorded: &Path, build_id: &[u8]) -> Option<Binary> {
        let (first, rest) = build_id.split_at_checked(1)?;
        let by_id = format!(".build-id/{}/{}.debug", Hex(first), Hex(rest));
        let mut candidates = Vec::new();
        for place in &self.places {
            candidates.extend([place.clone(), place.join(&by_id)]);
            candidates
                .extend(fs::read_dir(place).into_iter().flatten().flatten().map(|it| it.path()));
        }
        candidates.extend([recorded.to_owned(), Path::new(SYSTEM_DEBUG).join(by_id)]);
        let matching = candidates.iter().filter_map(|path| Some((path, detail(path, build_id)?)));
        let (path, _) = matching.min_by_key(|&(_, detail)| std::cmp::Reverse(detail))?;
        Some(Binary { loader: Loader::new(path).ok()?, known: HashMap::new() })
    }
}

/// Whether a file has lines, and whether it has symbols; `None` unless it has this build id.
fn detail(path: &Path, build_id: &[u8]) -> Option<(bool, bool)> {
    // The path may come from the trace, and merely opening a device can have effects.
    let file = path.is_file().then(|| sys::open_existing(path, false).ok())??;
    let cache = ReadCache::new(file);
    let binary = object::File::parse(&cache).ok()?;
    let matches = binary.build_id().ok()? == Some(build_id)
        || binary.mach_uuid().ok()?.is_some_and(|uuid| uuid == build_id);
    matches.then(|| (binary.has_debug_symbols(), binary.symbol_table().is_some()))
}

fn look_up(loader: &Loader, address: u64) -> Vec<Symbol> {
    let mut found: Vec<Symbol> = Vec::new();
    if let Ok(mut frames) = loader.find_frames(address) {
        while let Ok(Some(frame)) = frames.next() {
            let name = frame.function.and_then(|it| Some(it.demangle().ok()?.into_owned()));
            let place = frame.location.and_then(|it| Some((it.file?.to_owned(), it.line?)));
            let (function, (file, line)) = (name.unwrap_or_default(), place.unwrap_or_default());
            found.push(Symbol { function, file, line, is_runtime: false });
        }
    }
    // Line tables alone name a function without its path. Its symbol has that.
    if let Some(name) = loader.find_symbol(address) {
        let function = addr2line::demangle_auto(name.into(), None).into_owned();
        let outermost = found.pop().unwrap_or_default();
        found.push(Symbol { function, ..outermost });
    }
    found.iter_mut().for_each(|symbol| symbol.is_runtime = is_runtime(symbol));
    found
}

/// Whether a function is one of `std`, Tokio or ringtape. An inlined one may have only its file.
fn is_runtime(Symbol { function, file, .. }: &Symbol) -> bool {
    const OF_STD: [&str; 3] = ["std", "core", "alloc"];
    const OTHERS: [&str; 5] = ["__rustc", "tokio", "ringtape", "ringtape_store", "ringtape_format"];
    const STD_FOLDERS: [&str; 5] =
        ["/rustc/", "/rust/deps/", "library/std/", "library/core/", "library/alloc/"];
    const STARTERS: [&str; 4] = ["main", "_start", "__rust_try", "rust_begin_unwind"];
    let is_in_package = |name: &str| {
        let versions = file.split(['/', '\\']).filter_map(|it| it.strip_prefix(name));
        versions.filter_map(|it| it.strip_prefix('-')).any(|it| it.starts_with(char::is_numeric))
    };
    let first_crate = function.trim_start_matches(['<', '&']).split_once("::").map(|it| it.0);
    let is_of = |crates: &[&str]| first_crate.is_some_and(|name| crates.contains(&name));
    // `<Vec<T> as Trait>::method` may be the program's, which only its file tells.
    match file.is_empty() {
        true => is_of(&OF_STD) || is_of(&OTHERS) || STARTERS.contains(&&**function),
        false => {
            STD_FOLDERS.iter().any(|start| file.starts_with(start))
                || file.contains("/rustlib/src/rust/library/")
                || ["tokio", "ringtape", "ringtape-store"].into_iter().any(is_in_package)
                || is_of(&OTHERS)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_programs_own_functions_are_not_the_runtimes() {
        let is = |function: &str, file: &str| {
            is_runtime(&Symbol {
                function: function.into(),
                file: file.into(),
                ..Symbol::default()
            })
        };
        assert!(is("call_once<F>", "/rustc/5980/library/core/src/ops/function.rs"));
        assert!(is("poll<T>", "/home/a/.cargo/registry/src/x/tokio-1.55.0/src/task.rs"));
        assert!(is("ringtape::control::hooks::record_panic", "/src/recorder/src/hooks.rs"));
        assert!(is("<alloc::boxed::Box<F> as core::ops::Fn<A>>::call", "") && is("main", ""));
        assert!(!is("<alloc::vec::Vec<T> as shop::Priced>::total", "/src/shop/src/lib.rs"));
        assert!(!is("main", "/src/shop.c") && !is("shop::main", ""));
        assert!(!is("ringtape_demo::run", "/src/ringtape-demo/src/main.rs"));
    }
}
