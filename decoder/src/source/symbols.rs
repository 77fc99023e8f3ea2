//! From addresses to functions and lines, by binaries whose build ids match.

use addr2line::Loader;
use object::{Object, ReadCache};
use ringtape_format::{catalog::Module, shapes::Hex};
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
    known: HashMap<u64, Vec<String>>,
}

pub struct Symbols {
    /// Files and folders that the user has named.
    places: Vec<PathBuf>,
    /// By build id.
    binaries: Mutex<HashMap<Vec<u8>, Option<Binary>>>,
}

impl Symbols {
    pub fn new(places: Vec<PathBuf>) -> Self {
        Self { places, binaries: Mutex::default() }
    }

    /// The functions at an address within `module`, inlined ones first. There is at least one line.
    pub fn describe(&self, module: Option<&Module>, address: u64) -> Vec<String> {
        let Some(module) = module else { return vec![format!("{address:#x}")] };
        let path = sys::path_from_bytes(&module.path);
        let offset = format!("{}+{address:#x}", path.file_name().unwrap_or_default().display());
        let mut binaries = self.binaries.lock().unwrap_or_else(PoisonError::into_inner);
        let binary = binaries.entry(module.build_id.clone());
        let Some(binary) = binary.or_insert_with(|| self.find(&path, &module.build_id)) else {
            return vec![offset];
        };
        if binary.known.len() > MAX_KNOWN {
            binary.known.clear();
        }
        binary
            .known
            .entry(address)
            .or_insert_with(|| look_up(&binary.loader, address, offset))
            .clone()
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

fn look_up(loader: &Loader, address: u64, offset: String) -> Vec<String> {
    let mut found: Vec<(Option<String>, Option<String>)> = Vec::new();
    if let Ok(mut frames) = loader.find_frames(address) {
        while let Ok(Some(frame)) = frames.next() {
            let name = frame.function.and_then(|it| Some(it.demangle().ok()?.into_owned()));
            let place = frame.location.and_then(|it| Some(format!("{}:{}", it.file?, it.line?)));
            found.push((name, place));
        }
    }
    // Line tables alone name a function without its path. Its symbol has that.
    let symbol = loader.find_symbol(address).map(|it| addr2line::demangle_auto(it.into(), None));
    match (found.last_mut(), symbol) {
        (Some((name, _)), Some(symbol)) => *name = Some(symbol.into_owned()),
        (None, symbol) => found.push((symbol.map(|it| it.into_owned()), None)),
        _ => {}
    }
    let line = |(name, place): (Option<String>, Option<String>)| match name {
        Some(name) => format!("{name} at {}", place.as_ref().unwrap_or(&offset)),
        None => place.unwrap_or(offset.clone()),
    };
    found.into_iter().map(line).collect()
}
