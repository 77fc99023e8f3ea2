//! Getting a new ring file without harming any that exists.

use super::{
    EXTENSION, Limits, Listing, budget::Budget, is_watched, list, lock, open_trusted, planted_link,
    room::FolderRoom, with_run_id,
};
use crate::{Context, Error, Result, mapping::Access, ring_reader::RingReader, sys};
use ringtape_format::{
    layout::{self, block},
    run::{CappedBy, Limit, RunInfo, fact},
    units::Bytes,
};
use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

/// Where a ring file should go.
#[derive(Clone, Debug)]
pub enum Destination {
    /// A new name in this folder.
    Folder(PathBuf),
    /// This path, with `%p` for the pid.
    File(PathBuf),
}

/// A new, empty ring file.
pub struct Claim {
    /// The file: open, and locked to show that the run lives.
    pub file: File,
    /// The file's absolute path.
    pub path: PathBuf,
    /// How many bytes the file may grow to.
    pub cap: usize,
    /// What has set `cap`.
    pub capped_by: CappedBy,
    /// Whether there is no room for a whole ring, so that the run must start with a small one.
    pub is_cramped: bool,
    /// Whether finished workers of the run's family were deleted for this file, and no other file says
    /// so.
    pub has_lost_workers: bool,
    /// Whether an outside drain is watching the file's folder.
    pub watched: bool,
    /// The folder's lock, to be held until the file has its header and its length, so that other
    /// starting runs count it.
    pub folder_lock: FolderLock,
}

/// A folder that is unlocked when this is dropped.
pub struct FolderLock(File);

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Closing alone would keep the lock: a child that another thread is forking shares it.
        let _ = self.0.unlock();
    }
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

/// Deletes expired runs, moves the last run aside, and creates the file for this run, which is of the
/// program in the file `executable`. It adds the facts about the file to `info`.
pub fn claim(
    destination: &Destination,
    executable: &Path,
    info: &mut RunInfo,
    limits: Limits,
) -> Result<Claim> {
    let (wanted, series) = match destination {
        Destination::Folder(folder) => (folder.join(chosen_name(info)), executable.as_os_str()),
        Destination::File(pattern) => {
            (with_pid(pattern, info.pid), pattern.file_name().unwrap_or_default())
        }
    };
    info.facts.insert(fact::SERIES.into(), series.as_encoded_bytes().into());
    let wanted = std::path::absolute(&wanted).context("find", &wanted)?;
    let folder = wanted.parent().ok_or_else(|| Error::new(&wanted, "is not a file's path"))?;
    let folder_lock = FolderLock(open_trusted(folder)?);
    let is_locked = lock(&folder_lock.0);
    let file_system = sys::file_system(&folder_lock.0).context("examine", folder)?;
    let budget = Budget::new(limits, file_system, &wanted)?;

    let path = make_way(&wanted, info)?;
    let watched = is_watched(folder);
    let runs = runs_in_charge(destination, folder, info);
    let mut room = FolderRoom::new(info, &runs, file_system);
    if is_locked {
        room.make(budget, watched);
    }
    let (cap, capped_by) = cap_within(&room, budget, folder)?;
    let is_cramped = cap.min(room.free) < limits.usual_file_size;
    let has_lost_workers = room.has_lost_workers && note_lost_workers(&runs, info).is_none();

    let file = sys::create_private(&path).and_then(sys::above_stdio).context("create", &path)?;
    file.lock().context("lock", &path)?;
    let storage = if file_system.in_memory { "memory" } else { "disk" };
    info.facts.insert(fact::STORAGE.into(), storage.into());
    info.facts.insert(fact::RING_FILE.into(), path.as_os_str().as_encoded_bytes().into());
    let cap = usize::try_from(cap).unwrap_or(1 << 30) / block::ALIGN * block::ALIGN;
    Ok(Claim { file, path, cap, capped_by, is_cramped, has_lost_workers, watched, folder_lock })
}

/// What a run's file is called if the user has not named it.
fn chosen_name(info: &RunInfo) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_');
    let program = info.fact(fact::PROGRAM).replace(|c| !is_plain(c), "_");
    let program = ringtape_format::text::prefix(&program, 128);
    format!("{program}.{}.{}.{EXTENSION}", info.pid, &info.id_text()[..8])
}

/// The files that the run `info` counts and may delete: in a trace folder all that ringtape has
/// named, and at a path of the user's only the earlier runs at that path.
fn runs_in_charge(destination: &Destination, folder: &Path, info: &RunInfo) -> Vec<Listing> {
    let pattern = match destination {
        Destination::File(pattern) => pattern.file_stem(),
        Destination::Folder(_) => None,
    };
    let prefix = pattern.and_then(|it| it.as_encoded_bytes().split(|&byte| byte == b'%').next());
    let mut runs = list(folder, prefix.unwrap_or_default()).unwrap_or_default();
    runs.retain(|run| {
        let is_included = match destination {
            Destination::File(_) => run.info.fact(fact::SERIES) == info.fact(fact::SERIES),
            Destination::Folder(_) => run.path.ends_with(chosen_name(&run.info)),
        };
        is_included && run.has_its_own_name()
    });
    runs
}

/// Says in the first file of `info`'s family, which outlasts the others, that some of the family's
/// files are gone.
fn note_lost_workers(runs: &[Listing], info: &RunInfo) -> Option<()> {
    let family = info.family();
    let first = runs.iter().find(|run| !run.info.is_forked() && run.info.id_text() == family)?;
    RingReader::open(&first.path, Access::Write).ok()?.control().note_limit(Limit::Workers);
    Some(())
}

/// How long the new file may get beside the others, and what sets that.
fn cap_within(room: &FolderRoom<'_>, budget: Budget, folder: &Path) -> Result<(u64, CappedBy)> {
    let of_program = budget.program.saturating_sub(room.own);
    let left = of_program.min(budget.crowded_folder().saturating_sub(room.all));
    let least = budget.limits.min_file_size;
    match left {
        _ if left >= budget.file => Ok((budget.file, budget.capped_by)),
        _ if left >= budget.file / 2 => Ok((left.max(least), CappedBy::OtherTraces)),
        // The last of the room goes to small files, so that late workers still get one.
        _ if left >= least => Ok(((left / 8).max(least), CappedBy::OtherTraces)),
        _ => {
            let (whose, taken) =
                if of_program < least { ("this program's", room.own) } else { ("all", room.all) };
            let problem =
                format!("has no room: {whose} live and kept traces take {}", Bytes(taken));
            let advice =
                "see `ringtape ls` and `ringtape clean --crashes`, or raise RINGTAPE_MAX_SIZE";
            Err(Error::no_room(folder, problem).advise(advice))
        }
    }
}

/// Frees `wanted` of a finished run, or chooses another path if a live run has it.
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
