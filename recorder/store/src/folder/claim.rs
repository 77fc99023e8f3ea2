//! Getting a new ring file without harming any that exists.

use super::{
    EXTENSION, Listing, is_watched, list, lock, open_trusted, planted_link, retention, with_run_id,
};
use crate::{Context, Error, Result, sys};
use ringtape_format::{
    layout::{self, block},
    run::{RunInfo, fact},
    units::Bytes,
};
use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

/// The default for all of a program's files, on any machine.
const LARGEST_DEFAULT: u64 = 12 << 30;

/// Where a ring file should go.
#[derive(Clone, Debug)]
pub enum Destination {
    /// A new name in this folder.
    Folder(PathBuf),
    /// This path, with `%p` for the pid.
    File(PathBuf),
}

/// How much a series of runs may keep.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Finished runs.
    pub keep: usize,
    /// Bytes of all its files.
    pub max_size: Option<u64>,
    /// Bytes of the new file.
    pub max_file_size: Option<u64>,
    /// The bytes that the new file cannot do without.
    pub min_file_size: u64,
}

/// A new, empty ring file.
pub struct Claim {
    /// Open, and locked to show that the run lives.
    pub file: File,
    /// Its absolute path.
    pub path: PathBuf,
    /// How many bytes it may grow to.
    pub cap: usize,
    /// Whether an outside drain is watching its folder.
    pub watched: bool,
}

/// `pattern` with `pid` for every `%p`.
pub fn with_pid(pattern: &Path, pid: u32) -> PathBuf {
    let (mut rest, mut path) = (pattern.as_os_str().as_encoded_bytes(), Vec::new());
    while let Some(at) = rest.windows(2).position(|pair| pair == b"%p") {
        path.extend([&rest[..at], pid.to_string().as_bytes()].concat());
        rest = &rest[at + 2..];
    }
    sys::path_from_bytes(&[&path, rest].concat())
}

/// Deletes the series' expired runs, moves the last run aside, and creates the file for this one.
/// It adds the facts about the file to `info`.
pub fn claim(destination: &Destination, info: &mut RunInfo, limits: Limits) -> Result<Claim> {
    let (wanted, series, prefix) = names(destination, info);
    let wanted = std::path::absolute(&wanted).context("find", &wanted)?;
    let folder = wanted.parent().ok_or_else(|| Error::new(&wanted, "is not a file's path"))?;
    let handle = open_trusted(folder)?;
    let is_locked = lock(&handle);
    let file_system = sys::file_system(&handle).context("examine", folder)?;
    let (max_size, cap) = budget(limits, file_system, &wanted)?;

    let path = make_way(&wanted, info)?;
    let watched = is_watched(folder);
    let mut runs = list(folder, &prefix).unwrap_or_default();
    runs.retain(|run| run.info.facts.get(fact::SERIES) == Some(&series) && has_its_own_name(run));
    // A watching drain may not have saved the finished runs yet.
    let keep = if watched { usize::MAX } else { limits.keep };
    let mut taken = runs.iter().fold(0u64, |sum, run| sum.saturating_add(run.size));
    for run in retention::expired(&runs, keep, max_size - cap).into_iter().filter(|_| is_locked) {
        taken = taken.saturating_sub(fs::remove_file(&run.path).map_or(0, |()| run.size));
    }
    let cap = cap.min(max_size.saturating_sub(taken));
    if cap < limits.min_file_size {
        let problem =
            format!("has no room: this program's other traces there take {}", Bytes(taken));
        return Err(Error::new(folder, problem).advise("raise RINGTAPE_MAX_SIZE"));
    }

    let file = sys::create_private(&path).and_then(sys::above_stdio).context("create", &path)?;
    file.lock().context("lock", &path)?;
    // Closing alone would keep the lock: a child that another thread is forking shares the lock.
    let _ = handle.unlock();
    let storage = if file_system.in_memory { "memory" } else { "disk" };
    info.facts.insert(fact::STORAGE.into(), storage.into());
    info.facts.insert(fact::SERIES.into(), series);
    info.facts.insert(fact::RING_FILE.into(), path.as_os_str().as_encoded_bytes().into());
    let cap = usize::try_from(cap).unwrap_or(1 << 30) / block::ALIGN * block::ALIGN;
    Ok(Claim { file, path, cap, watched })
}

/// The path that the run should have, its series, and how all names in that series start.
fn names(destination: &Destination, info: &RunInfo) -> (PathBuf, Vec<u8>, Vec<u8>) {
    match destination {
        Destination::Folder(folder) => {
            let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
            let program = info.fact(fact::PROGRAM).replace(|c| !is_plain(c), "_");
            let program = ringtape_format::text::prefix(&program, 128);
            let name = format!("{program}.{}.{}.{EXTENSION}", info.pid, &info.id_text()[..8]);
            (folder.join(name), program.into(), program.into())
        }
        Destination::File(pattern) => {
            let stem = pattern.file_stem().unwrap_or_default().as_encoded_bytes();
            let prefix = stem.split(|&byte| byte == b'%').next().unwrap_or_default();
            let name = pattern.file_name().unwrap_or_default().as_encoded_bytes();
            (with_pid(pattern, info.pid), name.into(), prefix.into())
        }
    }
}

/// The most bytes for the whole series, and for the new file. A third leaves room for the first
/// crash and the last run beside it.
fn budget(limits: Limits, file_system: sys::FileSystem, path: &Path) -> Result<(u64, u64)> {
    let least = limits.min_file_size;
    let max_size = limits.max_size.unwrap_or_else(|| {
        let memory = sys::memory_limit().map_or(u64::MAX, |limit| limit / 4);
        let space = Some(file_system.size / 2).filter(|&half| half > 0).unwrap_or(u64::MAX);
        let share = space.min(memory).min(LARGEST_DEFAULT);
        share.max(limits.max_file_size.unwrap_or(least).saturating_mul(3))
    });
    let cap = limits.max_file_size.unwrap_or((max_size / 3).max(least)).min(max_size);
    if cap < least {
        let setting = if max_size < least { "RINGTAPE_MAX_SIZE" } else { "RINGTAPE_MAX_FILE_SIZE" };
        let problem =
            format!("needs {} for one ring, and {setting} is {}", Bytes(least), Bytes(cap));
        return Err(Error::new(path, problem).advise("raise that, or lower RINGTAPE_RING_SIZE"));
    }
    Ok((max_size, cap))
}

/// Frees `wanted` of a finished run, or chooses another path if a live one has it.
fn make_way(wanted: &Path, info: &RunInfo) -> Result<PathBuf> {
    let Ok(existing) = fs::symlink_metadata(wanted) else { return Ok(wanted.to_owned()) };
    let refuse =
        |problem: &str| Error::new(wanted, problem).advise("move it, or choose another path");
    if existing.is_symlink() {
        return Err(planted_link(wanted));
    } else if !existing.is_file() {
        return Err(refuse("exists and is not a regular file"));
    } else if sys::owner(&existing) != sys::user_id() {
        return Err(refuse("belongs to another user"));
    }
    let mut file = sys::open_existing(wanted, false).context("open", wanted)?;
    let mut start = [0; 8];
    if existing.len() > 0 && (file.read_exact(&mut start).is_err() || start != layout::MAGIC) {
        return Err(refuse("exists and is not a ringtape ring file"));
    } else if sys::is_held(&file) {
        return Ok(with_run_id(wanted, info, EXTENSION));
    } else if existing.len() == 0 {
        fs::remove_file(wanted).context("replace", wanted)?;
    } else {
        // A file that is too new or too damaged to name its run is kept under a random name.
        let last = Listing::read(wanted).map_or_else(|_| info.clone(), |last| last.info);
        fs::rename(wanted, with_run_id(wanted, &last, EXTENSION)).context("move aside", wanted)?;
    }
    Ok(wanted.to_owned())
}

/// Whether a file is still called what ringtape called it. A copy that someone saved is theirs.
fn has_its_own_name(run: &Listing) -> bool {
    run.info.facts.get(fact::RING_FILE).is_some_and(|made_at| {
        let made_at = sys::path_from_bytes(made_at);
        let names = [with_run_id(&made_at, &run.info, EXTENSION), made_at];
        names.iter().any(|name| name.file_name() == run.path.file_name())
    })
}
