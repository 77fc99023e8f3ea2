//! Where a forked child's files go.

use crate::{
    base::stderr,
    run::{Run, config::Config},
};
use ringtape_store::{Result, folder, snapshot::UnpublishedFile, sys};
use std::path::{Path, PathBuf};

/// Turns the paths in a copy of `parent`'s settings into the child's.
pub fn choose(config: &mut Config, parent: &Run) {
    for path in [&mut config.file, &mut config.archive] {
        *path = path.take().map(with_pid_in_name);
    }
    if sys::user_id() != parent.user {
        leave_closed_folders(config);
    }
}

/// A child never takes its parent's path, not even when the parent has gone.
fn with_pid_in_name(path: PathBuf) -> PathBuf {
    if folder::with_pid(&path, 0) != path {
        return path;
    }
    let extension = path.extension().unwrap_or_default().to_owned();
    path.with_extension("%p").with_added_extension(extension)
}

/// After `setuid`: drops each setting whose folder the new user cannot write to, and says so.
fn leave_closed_folders(config: &mut Config) {
    let remark = |what: &str, error: ringtape_store::Error| {
        let (pid, user) = (std::process::id(), sys::user_id());
        stderr::remark(&format_args!("pid {pid} has become user {user}, and {what}: {error}"));
    };
    let traces = config.file.as_deref().and_then(Path::parent).or(config.dir.as_deref());
    if let Some(Err(error)) = traces.map(|it| folder::open_trusted(it).and_then(|_| probe(it))) {
        (config.file, config.dir) = (None, None);
        remark("records in that user's default folder", error);
    }
    if let Some(Err(error)) = config.archive.as_deref().and_then(Path::parent).map(probe) {
        config.archive = None;
        remark("has no archive", error);
    }
    let triggers = config.trigger_dir.as_deref().filter(|_| !config.trigger.is_empty());
    if let Some(Err(error)) = triggers.map(probe) {
        config.trigger_dir = None;
        remark("does without RINGTAPE_TRIGGER_DIR", error);
    }
}

/// Fails if this user may not make a file in `folder`.
fn probe(folder: &Path) -> Result<()> {
    match UnpublishedFile::create(&folder.join("files")) {
        Err(error) if error.io_kind() == Some(std::io::ErrorKind::PermissionDenied) => Err(error),
        _ => Ok(()),
    }
}
