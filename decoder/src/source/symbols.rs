//! From addresses to functions and lines, by binaries whose build ids match.

use addr2line::Loader;
use object::{Object, ReadCache};
use ringtape_format::{backtrace::Symbol, catalog::Module, shapes::Hex};
use ringtape_store::sys;
use std::{
    collections::{HashMap, HashSet},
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

/// Finds the names of the functions in backtraces.
#[derive(Default)]
pub struct Symbols {
    /// Files and folders that the user has named.
    places: Vec<PathBuf>,
    /// Whether backtraces are shown with the runtime's frames.
    pub shows_all: bool,
    binaries: Mutex<Binaries>,
}

#[derive(Default)]
struct Binaries {
    /// The binaries that were found, by build id.
    found: HashMap<Vec<u8>, Binary>,
    /// The build ids that were looked for in vain, each with the live process that was tried.
    missing: HashSet<(Vec<u8>, Option<u32>)>,
}

impl Symbols {
    /// A resolver that also looks in `places`. If it `shows_all`, no frame is folded.
    pub fn new(places: Vec<PathBuf>, shows_all: bool) -> Self {
        Self { places, shows_all, binaries: Mutex::default() }
    }

    /// The functions at an address within `module`, inlined ones first; none without its binary.
    /// `live_pid` is the process that has it loaded, if that still runs.
    pub fn look_up(&self, module: &Module, live_pid: Option<u32>, address: u64) -> Vec<Symbol> {
        let mut binaries = self.binaries.lock().unwrap_or_else(PoisonError::into_inner);
        let id = &module.build_id;
        if !binaries.found.contains_key(id) && binaries.missing.insert((id.clone(), live_pid)) {
            binaries.found.extend(self.find(module, live_pid).map(|binary| (id.clone(), binary)));
        }
        let Some(binary) = binaries.found.get_mut(id) else { return Vec::new() };
        if binary.known.len() > MAX_KNOWN {
            binary.known.clear();
        }
        binary.known.entry(address).or_insert_with(|| look_up(&binary.loader, address)).clone()
    }

    /// The places that the user has named, and that have no names for any of `modules`.
    pub fn useless_places<'m>(&self, modules: impl Iterator<Item = &'m Module>) -> Vec<&Path> {
        let ids: HashSet<&[u8]> = modules.map(|module| &*module.build_id).collect();
        let is_of_use = |place: &Path| {
            let mut files = with_debug_files(files_at(place, ids.iter().copied()));
            files.any(|(_, it)| ids.contains(&*it.build_id) && (it.has_lines || it.has_symbols))
        };
        self.places.iter().map(|place| &**place).filter(|place| !is_of_use(place)).collect()
    }

    /// The matching binary that tells the most.
    fn find(&self, module: &Module, live_pid: Option<u32>) -> Option<Binary> {
        let id = Some(&*module.build_id).filter(|id| !id.is_empty())?;
        let named = self.places.iter().flat_map(|place| files_at(place, [id]));
        let recorded = sys::path_from_bytes(&module.path);
        // A live process keeps its executable, even if another file has taken the path.
        let running = live_pid.map(|pid| PathBuf::from(format!("/proc/{pid}/exe")));
        let usual = [recorded].into_iter().chain(by_id(Path::new(SYSTEM_DEBUG), id)).chain(running);
        let matching = with_debug_files(named.chain(usual)).filter(|(_, it)| it.build_id == id);
        let (path, _) = matching.min_by_key(|(_, it)| (!it.has_lines, !it.has_symbols))?;
        Some(Binary { loader: Loader::new(path).ok()?, known: HashMap::new() })
    }
}

/// Where a folder of debug information has that for a build id.
fn by_id(folder: &Path, id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_at_checked(1)?;
    Some(folder.join(format!(".build-id/{}/{}.debug", Hex(first), Hex(rest))))
}

/// The files that a place of the user's may mean.
fn files_at<'i>(place: &Path, ids: impl IntoIterator<Item = &'i [u8]>) -> Vec<PathBuf> {
    let inside = fs::read_dir(place).into_iter().flatten().flatten().map(|it| it.path());
    let by_ids = ids.into_iter().filter_map(|id| by_id(place, id));
    [place.to_owned()].into_iter().chain(by_ids).chain(inside).collect()
}

/// What a binary has.
struct BinaryContents {
    build_id: Vec<u8>,
    has_lines: bool,
    has_symbols: bool,
    /// The name of the file that its debug information was moved to: its `.gnu_debuglink`.
    debug_link: Option<PathBuf>,
}

/// The binaries among `paths`, each followed by the files that its debug link may mean.
fn with_debug_files(
    paths: impl IntoIterator<Item = PathBuf>,
) -> impl Iterator<Item = (PathBuf, BinaryContents)> {
    let read = |path: PathBuf| contents(&path).map(|contents| (path, contents));
    paths.into_iter().filter_map(read).flat_map(move |(path, contents)| {
        let real = fs::canonicalize(&path).or_else(|_| fs::read_link(&path)).unwrap_or_default();
        let folder = real.parent().unwrap_or(&real);
        let mirrored = Path::new(SYSTEM_DEBUG).join(folder.strip_prefix("/").unwrap_or(folder));
        let folders = [folder.to_owned(), folder.join(".debug"), mirrored];
        let linked = contents.debug_link.as_ref().map(|name| folders.map(|it| it.join(name)));
        [(path, contents)].into_iter().chain(linked.into_iter().flatten().filter_map(read))
    })
}

/// `None` unless the file is a binary with a build id.
fn contents(path: &Path) -> Option<BinaryContents> {
    // The path may come from the trace, and merely opening a device can have effects.
    let file = path.is_file().then(|| sys::open_existing(path, false).ok())??;
    let cache = ReadCache::new(file);
    let binary = object::File::parse(&cache).ok()?;
    let uuid = binary.mach_uuid().ok()?.map(Vec::from);
    Some(BinaryContents {
        build_id: binary.build_id().ok()?.map(Vec::from).or(uuid)?,
        has_lines: binary.has_debug_symbols(),
        has_symbols: binary.symbol_table().is_some(),
        debug_link: binary.gnu_debuglink().ok().flatten().map(|it| sys::path_from_bytes(it.0)),
    })
}

fn look_up(loader: &Loader, address: u64) -> Vec<Symbol> {
    let mut found: Vec<Symbol> = Vec::new();
    // A damaged trace can have the last address, and `addr2line` would overflow on it.
    if address == u64::MAX {
        return found;
    }
    if let Ok(mut frames) = loader.find_frames(address) {
        while let Ok(Some(frame)) = frames.next() {
            let name = frame.function.and_then(|it| Some(it.demangle().ok()?.into_owned()));
            let place = frame.location.and_then(|it| Some((it.file?.to_owned(), it.line?)));
            let (function, (file, line)) = (name.unwrap_or_default(), place.unwrap_or_default());
            found.push(Symbol { function, file, line, is_runtime: false });
        }
    }
    // Line tables alone name a function without its path. Its symbol has the path.
    if let Some(name) = loader.find_symbol(address) {
        // A versioned symbol is written `read@@GLIBC_2.2.5`.
        let name = name.split_once('@').map_or(name, |(name, _version)| name);
        let function = addr2line::demangle_auto(name.into(), None).into_owned();
        let outermost = found.pop().unwrap_or_default();
        found.push(Symbol { function, ..outermost });
    }
    // An inlined function with neither a path nor a line may be anybody's, and its caller says more.
    let outermost = found.pop();
    found.retain(|inlined| !inlined.file.is_empty() || inlined.function.contains("::"));
    found.extend(outermost);
    found.iter_mut().for_each(|symbol| symbol.is_runtime = is_runtime(symbol));
    found
}

/// Whether a function is one of `std`, Tokio or ringtape. An inlined function may have only its file.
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
    let first_crate = super::function_names::first_crate(function);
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
    fn the_last_address_is_in_no_function() {
        let loader = Loader::new(std::env::current_exe().unwrap()).unwrap();
        assert!(look_up(&loader, u64::MAX).is_empty());
    }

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
