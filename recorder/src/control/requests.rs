//! What a program can ask of the recording in progress.

use super::{fork::prepare_run, lifecycle};
use crate::{
    base::{
        buffer::Buffer,
        clock,
        error::{Error, ErrorKind},
        levels::ENABLED,
        stack,
    },
    live::settings,
    metric::lane,
    ring,
    run::{self, Run, catalog::CATALOG, drain, trigger},
};
use ringtape_format::{filter, layout::control::BY_CALL, record::MAX_PAYLOAD};
use std::path::{Path, PathBuf};

/// Takes this thread's ring, and its room for warnings and errors, and touches their pages now, so
/// that its first events need not.
pub fn warm_thread() {
    warm(None);
}

/// As [`warm_thread`], with a ring of `size` bytes for this thread. It is rounded up to whole
/// chunks, and to 32 KiB at least.
pub fn warm_thread_with(size: usize) {
    warm(Some(size));
}

fn warm(ring_len: Option<usize>) {
    stack::look_again();
    stack::with_room(|| {
        let run = prepare_run()?;
        lane::warm_lane(run);
        ring::warm(run, ring_len);
        Buffer::borrow().map(|mut buffer| buffer.words_mut().fill(0))
    });
}

/// Names this thread in the trace. Later events carry the new name, and earlier ones keep theirs.
///
/// The first 64 bytes count. The system's name for the thread stays as it is. It takes no lock and
/// no system call, and adds to the ring only when an event follows, so it suits a pool's tasks.
///
/// ```
/// ringtape::set_thread_name("md-feed");
/// ```
pub fn set_thread_name(name: impl AsRef<str>) {
    if ENABLED {
        run::rename_thread(name.as_ref());
        ring::note_new_name();
        crate::base::roster::leave();
        if let Some(run) = run::current() {
            lane::rename(run);
        }
    }
}

/// The ring file, while there is a recording.
pub fn path() -> Option<PathBuf> {
    prepare_run().map(|run| run.path.clone())
}

/// The bytes of this thread's ring, or of the ring that it would get. Zero while nothing is recording.
pub fn buffer_size() -> usize {
    prepare_run().map_or(0, |run| ring::held_len(run).unwrap_or(run.config.ring_len()))
}

/// The most bytes that an event's values take. The largest values of a larger one are cut, and marked.
pub fn max_event_size() -> usize {
    MAX_PAYLOAD
}

/// Changes which events are recorded, at once and for all threads: `info,net=trace,net::poll=off`.
///
/// Before `init` it sets the filter that `init` starts with, unless that is given another.
pub fn set_filter(filter: &str) -> Result<(), Error> {
    filter::check(filter).map_err(|problem| Error::setting("filter", filter, problem))?;
    settings::remark_on_filter(filter);
    let run = prepare_run();
    let changed = settings::change(|live| {
        live.filter = filter.to_owned().into();
        if let Some(run) = run {
            run.control().set_filter(filter, clock::anchor().wall);
        }
    });
    changed.ok_or_else(Error::reentered)
}

/// Has the events around this moment saved, if `RINGTAPE_TRIGGER` is set; `call` asks for no other
/// trigger. It only sets a mark: the drain does the saving.
pub fn trigger() {
    if let Some(run) = prepare_run().filter(|run| !run.config.trigger.is_empty()) {
        trigger::mark(run, BY_CALL, 0);
    }
}

/// Returns once all that was recorded before is in the file, and in the archive if there is one.
///
/// Events are in the ring file as soon as their macro returns, so without an archive this only
/// reports whether that file has been lost.
pub fn flush() -> Result<(), Error> {
    intact_run()?.map_or(Ok(()), |run| drain::wait_until(run, drain::Goal::Flushed))
}

/// As [`flush`], and waits until the data is on disk too. A ring file in shared memory has no disk.
pub fn sync() -> Result<(), Error> {
    let Some(run) = intact_run()? else { return Ok(()) };
    drain::wait_until(run, drain::Goal::Synced)?;
    let failed = |cause| Error::io(format_args!("cannot sync {}: {cause}", run.path.display()));
    run.file.sync().map_err(failed)
}

/// Copies all rings and totals into one compact file, which appears atomically. Other threads go
/// on recording meanwhile.
pub fn snapshot(path: impl AsRef<Path>) -> Result<(), Error> {
    let missing = || Error::new(ErrorKind::NotRecording, "nothing is recording; call `init` first");
    let run = intact_run()?.ok_or_else(missing)?;
    let descriptor =
        CATALOG.lock_patiently().and_then(|mut it| it.space_of(run)?.writer.descriptor());
    let own = descriptor.map(|number| PathBuf::from(format!("/proc/self/fd/{number}")));
    ringtape_store::snapshot::save(run.file.run_tag(), &run.path, own.as_deref(), path.as_ref())
        .map_err(Error::io)
}

fn intact_run() -> Result<Option<&'static Run>, Error> {
    let run = prepare_run();
    match lifecycle::lost_file() {
        Some((path, how)) => Err(Error::io(format_args!("{} {how}", path.display()))),
        None => Ok(run),
    }
}
