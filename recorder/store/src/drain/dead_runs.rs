//! Folding into an archive what runs that died have left in their ring files.

use super::{
    Annotator,
    archiver::{RunArchiver, SharedArchive, lock},
};
use crate::{
    Result,
    archive::{self, Archive, PastRun, Rotation},
    folder,
    mapping::Access,
    source::RingSource,
    sys,
};
use ringtape_format::{archive::parts::Closing, layout::run_tag, run::RunInfo};
use std::{
    io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem},
    path::Path,
    sync::{Arc, Mutex},
};

/// As [`finish`], for an archive that nobody writes to any more.
pub(super) fn finish_at(path: &Path, rotation: Rotation) -> Result<()> {
    let is_unsettled =
        sys::open_existing(path, false).is_ok_and(|file| !archive::is_settled(&file));
    if !is_unsettled || !archive::is_archive(path) {
        return Ok(());
    }
    let Some(archive) = Archive::open(path, rotation, false)? else { return Ok(()) };
    let archive = Arc::new(Mutex::new(archive));
    finish(&archive, None)?;
    lock(&archive).settle()
}

/// Finishes the archive's dead runs from their ring files.
pub(super) fn finish(
    archive: &SharedArchive,
    annotator: Option<&Arc<dyn Annotator>>,
) -> Result<()> {
    let unfinished = |past: &PastRun| past.info.clone().filter(|_| past.closing == Closing::Open);
    let runs: Vec<RunInfo> = lock(archive).past().values().filter_map(unfinished).collect();
    for info in runs {
        match folder::find_ring_file(&info).and_then(|path| open_to_drain(&path).ok()) {
            Some((source, _)) if source.reader.is_alive() => {}
            Some((mut source, can_write)) => {
                let archiver = RunArchiver::join(&source, archive.clone(), None, can_write);
                archiver.annotated_by(annotator).finish(&mut source, true, false)?;
            }
            None => lock(archive).forget(run_tag(&info.id)),
        }
    }
    Ok(())
}

/// Opens a ring file, and tells whether it may be written to.
pub(super) fn open_to_drain(path: &Path) -> Result<(RingSource, bool)> {
    match RingSource::open(path, Access::Write) {
        // No other error: a file that is still being made may be whole at a second look, and its
        // program would then wait for a drain that never answers.
        Err(error) if matches!(error.io_kind(), Some(PermissionDenied | ReadOnlyFilesystem)) => {
            Ok((RingSource::open(path, Access::Read)?, false))
        }
        writable => Ok((writable?, true)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ring_writer::RingWriter;

    #[test]
    fn a_ring_file_that_is_being_made_is_not_taken_for_a_read_only_one() {
        let folder = tempfile::tempdir().unwrap();
        for number in 0..300 {
            let path = folder.path().join(number.to_string());
            let file = sys::create_private(&path).unwrap();
            let (_, can_write) = std::thread::scope(|scope| {
                scope.spawn(|| drop(RingWriter::create(file, &path, &RunInfo::default(), 0, 0)));
                (0..1_000_000).find_map(|_| open_to_drain(&path).ok()).unwrap()
            });
            assert!(can_write, "file {number}");
        }
    }
}
