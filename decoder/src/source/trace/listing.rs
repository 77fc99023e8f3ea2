//! Finding the traces in a folder, in which programs may be making and deleting files.

use crate::Result;
use crate::source::file;
use ringtape_store::{Context, sys};
use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

/// A file that was changed so lately may still be being made.
const MAKING: Duration = Duration::from_secs(2);

/// Whether a file that would not open has been deleted, or may open at the next try.
pub(super) fn is_coming_or_gone(path: &Path) -> bool {
    match sys::open_existing(path, false).and_then(|file| file.metadata()?.modified()) {
        Ok(changed) => changed.elapsed().is_ok_and(|age| age < MAKING),
        Err(error) => error.kind() == io::ErrorKind::NotFound && !path.is_symlink(),
    }
}

/// The ring files and archives in a folder, by name. That includes any that cannot be examined, so
/// that opening them says why.
pub fn traces_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.context("list", folder)?;
    let is_trace = |path: &PathBuf| {
        path.extension().is_some_and(|end| file::EXTENSIONS.iter().any(|known| end == *known))
    };
    let may_be_file = |path: &PathBuf| match path.metadata() {
        Ok(metadata) => metadata.is_file(),
        Err(_) => !is_coming_or_gone(path),
    };
    paths.retain(|path| is_trace(path) && may_be_file(path));
    paths.sort();
    Ok(paths)
}
