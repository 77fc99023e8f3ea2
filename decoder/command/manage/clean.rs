//! Deleting the ring files of finished runs.

use super::find::program_of;
use crate::{Error, Result, print::terminal};
use ringtape_decoder::amount;
use ringtape_format::{text::escape, units::Bytes};
use ringtape_store::{
    Context,
    folder::{self, Listing, retention::Family},
    sys,
};
use std::{collections::HashMap, fs, io::Write, time::Duration};

/// Which finished runs go.
pub struct CleanChoice {
    /// Each program keeps so many of its newest runs.
    pub keep: u64,
    /// Runs that started less long ago stay.
    pub older_than: Option<Duration>,
    /// Whether crashes go too.
    pub crashes: bool,
    /// Whether runs go too that hold events which their archive lacks.
    pub force: bool,
}

/// Deletes the chosen ones among `runs`, which are oldest first. A process and its forked workers count
/// as one run.
pub fn clean(runs: &[Listing], choice: &CleanChoice, dry_run: bool) -> Result<()> {
    let (chosen, crashes) = choose(runs, choice);
    let verb = if dry_run { "would delete" } else { "deleted" };
    let (mut count, mut size, mut failures) = (0, 0, 0);
    let mut out = terminal::stdout();
    for run in chosen {
        let path = run.path.to_string_lossy();
        if !choice.force && run.has_unsaved_tail() {
            terminal::remark(format_args!(
                "keeping {path}: its archive lacks its last events; --force deletes it"
            ));
        } else if let Err(error) = if dry_run { Ok(()) } else { delete(run) } {
            terminal::remark(error);
            failures += 1;
        } else {
            writeln!(out, "{verb} {}", escape(&path))?;
            (count, size) = (count + 1, size + run.taken);
        }
    }
    out.flush()?;
    terminal::remark(format_args!("{verb} {count} of the ring files, {} in all", Bytes(size)));
    if crashes > 0 {
        terminal::remark(format_args!(
            "keeping {} that ended by a panic or a fatal signal; --crashes deletes those",
            amount::counted(crashes, "run")
        ));
    }
    match failures {
        0 => Ok(()),
        _ => Err(Error::new(format!("{failures} could not be deleted"))),
    }
}

/// The files to delete, newest first, and how many runs stay only because they crashed.
fn choose<'a>(runs: &'a [Listing], choice: &CleanChoice) -> (Vec<&'a Listing>, u64) {
    let now = sys::now(sys::Clock::Wall);
    let is_young = |run: &&Listing| {
        let age = Duration::from_nanos(now.saturating_sub(run.info.start.wall));
        choice.older_than.is_some_and(|limit| age <= limit)
    };
    let (mut newer, mut chosen, mut crashes) = (HashMap::new(), Vec::new(), 0);
    for family in Family::all(runs).into_iter().rev().filter(|it| !it.is_alive()) {
        let program = program_of(&family.0[0].info);
        let rank = *newer.entry(program).and_modify(|it| *it += 1).or_insert(1);
        if rank <= choice.keep || family.0.iter().any(is_young) {
            continue;
        }
        match family.crashed() && !choice.crashes {
            true => crashes += 1,
            false => chosen.extend(family.0.into_iter().rev()),
        }
    }
    (chosen, crashes)
}

/// Deletes a run under the folder's lock, as a starting program may be moving this run aside and taking
/// its path.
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
