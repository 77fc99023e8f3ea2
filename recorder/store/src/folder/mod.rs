//! The trace folder: where ring files go, what they are called, and which of them stay.

mod budget;
mod claim;
mod listing;
pub mod retention;
mod room;

pub use {
    budget::Limits,
    claim::{Claim, Destination, claim, with_pid},
    listing::{Listing, list},
};

use crate::{Context, Error, Result, sys};
use ringtape_format::run::{RunInfo, fact};
use std::{
    env,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

/// How ring files' names end.
pub const EXTENSION: &str = "rtape";
/// A file in the trace folder that an outside drain keeps locked while it watches the folder.
pub const WATCHED_MARK: &str = ".watched";
/// The variable by which `ringtape record` tells its command the archive that will replace its ring files.
pub const RECORDED_TO: &str = "RINGTAPE_RECORDED_TO";

/// The trace folder's name inside a service's runtime directory.
const SERVICE_FOLDER: &str = "ringtape";

/// The folders that are used when none is set, best first. The last is on disk, and on macOS,
/// which has no folder in memory, it is the usual one.
pub fn default_folders() -> Vec<PathBuf> {
    let private = format!("ringtape-{}", sys::user_id());
    let variable =
        |name: &str| env::var_os(name).filter(|value| !value.is_empty() && !sys::is_privileged());
    // systemd lists several folders with colons between them.
    let runtime = variable("RUNTIME_DIRECTORY").and_then(|list| env::split_paths(&list).next());
    let temp = if sys::is_privileged() { "/tmp".into() } else { env::temp_dir() };
    let mut folders: Vec<PathBuf> =
        runtime.map(|folder| folder.join(SERVICE_FOLDER)).into_iter().collect();
    folders.extend(cfg!(target_os = "linux").then(|| Path::new("/dev/shm").join(&private)));
    folders.push(temp.join(&private));
    folders
}

/// Makes the first default folder that can be made. Returns it, and whether it is a last resort for
/// lack of shared memory.
pub fn make_default_folder() -> Result<(PathBuf, bool)> {
    let mut folders = default_folders().into_iter().peekable();
    loop {
        let folder = folders.next().unwrap_or_default();
        let is_last = folders.peek().is_none();
        match sys::create_private_folder(&folder) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists && !is_last => {}
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => {
                return Err(error)
                    .context("create", &folder)
                    .map_err(|e| e.advise("set RINGTAPE_DIR"));
            }
            // The name is predictable, so not even a link that root owns is followed.
            _ if folder.is_symlink() => return Err(planted_link(&folder)),
            // A service's own folder is root's, if the program has since become another user.
            _ if folder.ends_with(SERVICE_FOLDER)
                && sys::open_existing(&folder, false).is_err() => {}
            _ => return Ok((folder, is_last && cfg!(target_os = "linux"))),
        }
    }
}

fn planted_link(path: &Path) -> Error {
    Error::new(path, "is a symbolic link").advise("remove it, or choose another path")
}

/// Opens a folder to write traces in, unless another user could have prepared it.
pub fn open_trusted(folder: &Path) -> Result<File> {
    let missing = |error: Error| match error.io_kind() {
        Some(io::ErrorKind::NotFound) => error.advise("create the folder, or choose another"),
        _ => error,
    };
    let handle =
        sys::open_existing(folder, false).context("open the folder", folder).map_err(missing)?;
    let opened = handle.metadata().context("examine", folder)?;
    // Without its trailing slash, which would follow a link.
    let entry = fs::symlink_metadata(folder.components().as_path()).context("examine", folder)?;
    let is_trusted = |metadata: &fs::Metadata| [0, sys::user_id()].contains(&sys::owner(metadata));
    if !opened.is_dir() {
        Err(Error::new(folder, "is not a folder").advise("choose another path"))
    } else if !is_trusted(&opened) || !is_trusted(&entry) {
        Err(Error::new(folder, "belongs to another user").advise("choose a folder of your own"))
    } else {
        Ok(handle)
    }
}

/// Takes the lock that keeps starting programs and cleaners of one folder apart, until `folder`
/// is unlocked or closed. Anyone can hold it for ever, so this gives up after a second in which the
/// folder has not changed, and after ten in any case. A folder changes while a queue of starting
/// workers moves, and those that gave up would overrun its cap together.
pub fn lock(folder: &File) -> bool {
    let changed_at = || folder.metadata().and_then(|it| it.modified()).ok();
    let (start, mut patience, mut seen) = (Instant::now(), 1, changed_at());
    loop {
        let waited = start.elapsed().as_secs();
        if waited >= patience && patience < 10 {
            let earlier = std::mem::replace(&mut seen, changed_at());
            patience = if seen == earlier { patience } else { waited + 1 };
        }
        match folder.try_lock() {
            Err(fs::TryLockError::WouldBlock) if waited < patience => {
                std::thread::sleep(Duration::from_micros(200));
            }
            result => return result.is_ok(),
        }
    }
}

/// Whether an outside drain is watching `folder`, and will come for every ring file in it.
pub fn is_watched(folder: &Path) -> bool {
    sys::open_existing(&folder.join(WATCHED_MARK), false).is_ok_and(|mark| sys::is_held(&mark))
}

/// The name that a run's file gets when `path` is another run's.
pub fn with_run_id(path: &Path, info: &RunInfo, extension: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!(".{}.{extension}", &info.id_text()[..8]));
    path.with_file_name(name)
}

/// Where a run's ring file is now, if it is still in the folder that it was made in.
pub fn find_ring_file(info: &RunInfo) -> Option<PathBuf> {
    let made_at = sys::path_from_bytes(info.facts.get(fact::RING_FILE)?);
    let places = [made_at.clone(), with_run_id(&made_at, info, EXTENSION)];
    places.into_iter().find(|path| Listing::read(path).is_ok_and(|found| found.info.id == info.id))
}
