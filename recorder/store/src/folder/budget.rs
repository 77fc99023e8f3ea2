//! How many bytes a new ring file, its program and its folder may take.

use crate::{Error, Result, sys};
use ringtape_format::{run::CappedBy, units::Bytes};
use std::path::Path;

/// The default for all of a program's files, and for a folder, on any machine.
const LARGEST_DEFAULT: u64 = 12 << 30;

/// What a program asks to keep.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many ordinary runs are kept, and as many crashes.
    pub keep: usize,
    /// The most bytes of all the program's files.
    pub max_size: Option<u64>,
    /// The most bytes of the new file.
    pub max_file_size: Option<u64>,
    /// The bytes of a file with one whole ring.
    pub usual_file_size: u64,
    /// The bytes of a file that is still of use.
    pub min_file_size: u64,
}

/// [`Limits`] with their defaults filled in, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub limits: Limits,
    /// The cap of the new file.
    pub file: u64,
    /// What has set `file`.
    pub capped_by: CappedBy,
    /// The cap of all files of the program.
    pub program: u64,
    /// The cap of all files in the folder, as far as deleting ordinary runs achieves that.
    pub folder: u64,
}

impl Budget {
    /// A file gets a third, which leaves room for the first crash and the latest beside it.
    pub fn new(limits: Limits, file_system: sys::FileSystem, path: &Path) -> Result<Self> {
        let usual = limits.usual_file_size;
        let shares = [
            (Some(file_system.size / 2).filter(|&half| half > 0), CappedBy::FileSystem),
            (sys::memory_limit().map(|limit| limit / 4), CappedBy::Memory),
        ];
        let shares = shares.into_iter().filter_map(|(bytes, by)| Some((bytes?, by)));
        let (share, share_by) = shares.fold((LARGEST_DEFAULT, CappedBy::MaxSize), Ord::min);
        let default = share.max(limits.max_file_size.unwrap_or(usual).saturating_mul(3));
        let (program, program_by) =
            limits.max_size.map_or((default, share_by), |size| (size, CappedBy::MaxSize));
        let (file, capped_by) = match limits.max_file_size {
            Some(size) if size <= program => (size, CappedBy::MaxFileSize),
            Some(_) => (program, program_by),
            None => ((program / 3).max(usual).min(program), program_by),
        };
        if file < usual {
            let setting =
                if program < usual { "RINGTAPE_MAX_SIZE" } else { "RINGTAPE_MAX_FILE_SIZE" };
            let problem =
                format!("needs {} for one ring, and {setting} is {}", Bytes(usual), Bytes(file));
            return Err(Error::new(path, problem).advise("raise that, or lower RINGTAPE_RING_SIZE"));
        }
        Ok(Self { limits, file, capped_by, program, folder: default.max(program) })
    }

    /// What the folder may take when live runs and crashes fill it. By default that leaves a
    /// quarter of the file system to others.
    pub fn crowded_folder(self) -> u64 {
        self.folder.saturating_add(self.folder / 2)
    }
}
