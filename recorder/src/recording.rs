//! What a program can ask of the recording in progress.

use crate::{
    Error, ErrorKind, clock, drain, lifecycle, live,
    registry::REGISTRY,
    ring,
    session::{self, Session},
    totals,
};
use ringtape_format::{filter, record::MAX_PAYLOAD};
use std::path::{Path, PathBuf};

/// Takes this thread's ring and touches its pages now, so that its first event need not.
pub fn warm_thread() {
    warm(None);
}

/// As [`warm_thread`], with a ring of `size` bytes for this thread. It is rounded up to whole
/// chunks, and to 32 KiB at least.
pub fn warm_thread_with(size: usize) {
    warm(Some(size));
}

fn warm(ring_len: Option<usize>) {
    if let Some(session) = session::current() {
        totals::warm_lane(session);
        ring::warm(session, ring_len);
    }
}

/// The ring file, while there is a recording.
pub fn path() -> Option<PathBuf> {
    session::current().map(|session| session.path.clone())
}

/// The bytes of this thread's ring, or of the ring that it would get. Zero while nothing is recording.
pub fn buffer_size() -> usize {
    session::current()
        .map_or(0, |session| ring::held_len(session).unwrap_or(session.config.ring_len()))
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
    let session = session::current();
    let changed = live::change(|live| {
        live.filter = filter.to_owned().into();
        session.inspect(|session| session.control().set_filter(filter, clock::anchor().wall));
    });
    changed.ok_or_else(Error::reentered)
}

/// Returns once all that was recorded before is in the file, and in the archive if there is one.
///
/// Events are in the ring file as soon as their macro returns, so without an archive this only
/// reports whether that file has been lost.
pub fn flush() -> Result<(), Error> {
    intact_session()?.map_or(Ok(()), |session| drain::wait_until(session, drain::Goal::Flushed))
}

/// As [`flush`], and waits until it is on disk too. A ring file in shared memory has no disk.
pub fn sync() -> Result<(), Error> {
    let Some(session) = intact_session()? else { return Ok(()) };
    drain::wait_until(session, drain::Goal::Synced)?;
    let failed = |cause| Error::io(format_args!("cannot sync {}: {cause}", session.path.display()));
    session.file.sync().map_err(failed)
}

/// Copies all rings and totals into one compact file, which appears atomically. Other threads go
/// on recording meanwhile.
pub fn snapshot(path: impl AsRef<Path>) -> Result<(), Error> {
    let missing = || Error::new(ErrorKind::NotRecording, "nothing is recording; call `init` first");
    let session = intact_session()?.ok_or_else(missing)?;
    let descriptor = REGISTRY.lock().and_then(|mut it| it.space_of(session)?.descriptor());
    let own = descriptor.map(|number| PathBuf::from(format!("/proc/self/fd/{number}")));
    let places = (&*session.path, own.as_deref());
    ringtape_store::snapshot::save(session.file.run_tag(), places, path.as_ref()).map_err(Error::io)
}

fn intact_session() -> Result<Option<&'static Session>, Error> {
    let session = session::current();
    if let Some(session) = session.filter(|session| !session.file.is_intact()) {
        lifecycle::stop_after_loss(session);
    }
    match lifecycle::lost_file() {
        Some(path) => Err(Error::io(format_args!("{} {}", path.display(), lifecycle::LOST))),
        None => Ok(session),
    }
}
