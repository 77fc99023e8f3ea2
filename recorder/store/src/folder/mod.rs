//! The trace folder: where ring files go, what they are called, and which of them stay.

mod claim;
pub mod retention;

pub use claim::{Claim, Destination, Limits, claim, with_pid};

use crate::{Context, Error, Result, ring_reader, sys};
use ringtape_format::{
    layout,
    run::{EndingKind, RunInfo, fact},
    wire::Reader,
};
use std::{
    env,
    fs::{self, File},
    io::{self, Read, Seek},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

/// How ring files' names end.
pub const EXTENSION: &str = "rtape";
/// A file in the trace folder that an outside drain keeps locked while it watches the folder.
pub const WATCHED_MARK: &str = ".watched";

/// The trace folder's name inside a service's runtime directory.
const SERVICE_FOLDER: &str = "ringtape";

/// The folders that are used when none is set, best first. The last is on disk.
pub fn default_folders() -> Vec<PathBuf> {
    let private = format!("ringtape-{}", sys::user_id());
    let variable =
        |name: &str| env::var_os(name).filter(|value| !value.is_empty() && !sys::is_privileged());
    // systemd lists several folders with colons between them.
    let runtime = variable("RUNTIME_DIRECTORY").and_then(|list| env::split_paths(&list).next());
    let temp = if sys::is_privileged() { "/tmp".into() } else { env::temp_dir() };
    let mut folders: Vec<PathBuf> =
        runtime.map(|folder| folder.join(SERVICE_FOLDER)).into_iter().collect();
    folders.extend([Path::new("/dev/shm").join(&private), temp.join(&private)]);
    folders
}

/// Makes the first default folder that can be made. Returns it, and whether it is the last resort.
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
            _ => return Ok((folder, is_last)),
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
/// is unlocked or closed. Anyone can hold it for ever, so this gives up after a second.
pub fn lock(folder: &File) -> bool {
    let start = Instant::now();
    loop {
        match folder.try_lock() {
            Err(fs::TryLockError::WouldBlock) if start.elapsed() < Duration::from_secs(1) => {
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

/// What a folder's listing says of one ring file.
#[derive(Clone, Debug)]
pub struct Listing {
    /// Where it is.
    pub path: PathBuf,
    /// Its run.
    pub info: RunInfo,
    /// Its size in bytes.
    pub size: u64,
    /// Whether its program holds it.
    pub alive: bool,
    /// How the run said that it ended, and its exit status or signal.
    pub ending: Option<(EndingKind, i32)>,
}

impl Listing {
    /// Reads the header of a ring file, without mapping it.
    pub fn read(path: &Path) -> Result<Self> {
        let mut file = sys::open_existing(path, false).context("open", path)?;
        let (_, info) = ring_reader::read_description(&file, path)?;
        let alive = sys::is_held(&file);
        let size = file.metadata().context("examine", path)?.len();
        let mut words = [0; 16];
        let ending_at = layout::CONTROL.start + layout::control::ENDING * 8;
        file.seek(io::SeekFrom::Start(ending_at as u64)).context("read", path)?;
        file.read_exact(&mut words).context("read", path)?;
        let mut words = Reader(&words);
        let kind = words.u64().ok().and_then(EndingKind::from_code);
        let ending = kind.zip(words.u32().ok().map(|code| code as i32));
        Ok(Self { path: path.to_owned(), info, size, alive, ending })
    }

    /// Whether the run is over and did not end well.
    pub fn crashed(&self) -> bool {
        !self.alive && self.ending.is_none_or(|(kind, code)| !kind.is_clean() || code > 0)
    }
}

/// The ring files in `folder` whose names start with `prefix`, oldest run first.
pub fn list(folder: &Path, prefix: &[u8]) -> Result<Vec<Listing>> {
    let is_candidate = |entry: &fs::DirEntry| {
        entry.file_name().as_encoded_bytes().starts_with(prefix)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
    };
    let entries = fs::read_dir(folder).context("list", folder)?.flatten().filter(is_candidate);
    let mut found: Vec<Listing> =
        entries.filter_map(|entry| Listing::read(&entry.path()).ok()).collect();
    found.sort_by_key(|listing| listing.info.start.wall);
    Ok(found)
}
