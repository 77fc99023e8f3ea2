//! Deleting the ring files of finished runs.

use crate::{Error, Result, print::terminal};
use ringtape_format::{
    layout::control::DRAIN_STATE,
    run::{DrainState, fact},
    text::escape,
    units::Bytes,
    word::Word,
};
use ringtape_store::{
    Context,
    folder::{self, Listing},
    mapping::Access,
    ring_reader::RingReader,
    sys,
};
use std::{collections::HashMap, fs, io::Write, time::Duration};

/// `runs` are oldest first. Each program keeps its newest `keep`, and those not `older_than` a time.
pub fn clean(
    runs: &[Listing],
    (keep, older_than): (u64, Option<Duration>),
    force: bool,
    dry_run: bool,
) -> Result<()> {
    let age = |run: &Listing| {
        Duration::from_nanos(sys::now(sys::Clock::Wall).saturating_sub(run.info.start.wall))
    };
    let verb = if dry_run { "would delete" } else { "deleted" };
    let (mut newer, mut count, mut size, mut failures) = (HashMap::new(), 0, 0, 0);
    let mut out = terminal::stdout();
    for run in runs.iter().rev().filter(|run| !run.alive) {
        let rank =
            *newer.entry(run.info.fact(fact::PROGRAM)).and_modify(|it| *it += 1).or_insert(1);
        if rank <= keep || older_than.is_some_and(|limit| age(run) <= limit) {
            continue;
        }
        let path = run.path.to_string_lossy();
        if !force && has_unsaved_tail(run) {
            terminal::remark(format_args!(
                "keeping {path}: its archive lacks its last events; --force deletes it"
            ));
        } else if let Err(error) = if dry_run { Ok(()) } else { delete(run) } {
            terminal::remark(error);
            failures += 1;
        } else {
            writeln!(out, "{verb} {}", escape(&path))?;
            (count, size) = (count + 1, size + run.size);
        }
    }
    out.flush()?;
    terminal::remark(format_args!("{verb} {count} of the ring files, {} in all", Bytes(size)));
    match failures {
        0 => Ok(()),
        _ => Err(Error::new(format!("{failures} could not be deleted"))),
    }
}

/// Whether a drain began to save the run, or is about to, and has not finished.
fn has_unsaved_tail(run: &Listing) -> bool {
    sys::guard_mappings();
    RingReader::open(&run.path, Access::Read).is_ok_and(|ring| {
        let state = ring.control().word(DRAIN_STATE).get();
        let is_awaited = run.path.parent().is_some_and(folder::is_watched);
        state != DrainState::Finished as u64 && (state != DrainState::Absent as u64 || is_awaited)
    })
}

/// Under the folder's lock, as a starting program may be moving this run aside and taking its path.
fn delete(run: &Listing) -> Result<()> {
    let parent = run.path.parent().unwrap_or(&run.path);
    let handle = sys::open_existing(parent, false).context("open", parent)?;
    if !folder::lock(&handle) {
        return Err(ringtape_store::Error::new(parent, "is locked by another process").into());
    }
    match Listing::read(&run.path)? {
        now if now.info.id == run.info.id && !now.alive => {
            Ok(fs::remove_file(&run.path).context("delete", &run.path)?)
        }
        _ => Err(ringtape_store::Error::new(&run.path, "now belongs to another run").into()),
    }
}
