//! What the header of a ring file tells, without mapping it.

use super::{EXTENSION, is_watched, with_run_id};
use crate::{Context, Result, file_io::read_at, ring_reader, sys};
use ringtape_format::{
    layout::{self, control},
    run::{DrainState, EndingKind, RunInfo, fact},
};
use std::{
    fs, io,
    path::{Path, PathBuf},
};

/// What a folder's listing says of one ring file.
#[derive(Clone, Debug)]
pub struct Listing {
    /// Where the file is.
    pub path: PathBuf,
    /// The file's run.
    pub info: RunInfo,
    /// The file's length in bytes.
    pub size: u64,
    /// The bytes that the file counts for: fewer than its length once it is trimmed.
    pub taken: u64,
    /// Whether the file's program still holds it.
    pub alive: bool,
    /// How the run said that it ended, and its exit status or signal.
    pub ending: Option<(EndingKind, i32)>,
    /// Whether the pages that the run never used have been given back.
    pub(super) is_trimmed: bool,
    pub(super) drain_state: u64,
}

impl Listing {
    /// Reads the header of a ring file.
    pub fn read(path: &Path) -> Result<Self> {
        let file = sys::open_existing(path, false).context("open", path)?;
        let (_, info) = ring_reader::read_description(&file, path)?;
        let alive = sys::is_held(&file);
        let metadata = file.metadata().context("examine", path)?;
        let mut words = [0u64; control::TRIMMED + 1];
        let bytes = bytemuck::cast_slice_mut(&mut words);
        if read_at(&file, layout::CONTROL.start as u64, bytes).context("read", path)? < bytes.len()
        {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof)).context("read", path);
        }
        let (size, is_trimmed) = (metadata.len(), words[control::TRIMMED] != 0);
        let kind = EndingKind::from_code(words[control::ENDING]);
        Ok(Self {
            path: path.to_owned(),
            info,
            size,
            taken: if is_trimmed { sys::allocated(&metadata).min(size) } else { size },
            alive,
            ending: kind.map(|kind| (kind, words[control::ENDING_CODE] as i32)),
            is_trimmed,
            drain_state: words[control::DRAIN_STATE],
        })
    }

    /// Whether a panic or a fatal signal has ended the run.
    pub fn crashed(&self) -> bool {
        !self.alive && self.ending.is_some_and(|(kind, _)| !kind.is_clean())
    }

    /// Whether the run has crashed, has failed, or was killed.
    pub fn ended_badly(&self) -> bool {
        !self.alive && self.ending.is_none_or(|(kind, code)| !kind.is_clean() || code > 0)
    }

    /// Whether a drain began to save the run, or is about to, and has not finished.
    pub fn has_unsaved_tail(&self) -> bool {
        match self.drain_state {
            state if state == DrainState::Absent as u64 => {
                self.path.parent().is_some_and(is_watched)
            }
            state => state != DrainState::Finished as u64,
        }
    }

    /// Whether the file is still called what ringtape called it. A copy that someone saved is theirs.
    pub(super) fn has_its_own_name(&self) -> bool {
        self.info.facts.get(fact::RING_FILE).is_some_and(|made_at| {
            let made_at = sys::path_from_bytes(made_at);
            let names = [with_run_id(&made_at, &self.info, EXTENSION), made_at];
            names.iter().any(|name| name.file_name() == self.path.file_name())
        })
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
