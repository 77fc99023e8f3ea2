//! Changing the filter of running programs.

use super::find::Runs;
use crate::{Error, Result, print::terminal};
use ringtape_decoder::{source::Trace, stats::unmatched_targets};
use ringtape_format::{filter, run::fact, text::escape};
use ringtape_store::{mapping::Access, ring_reader::RingReader, sys};
use std::{io::Write, path::PathBuf};

/// What someone who mistyped a target needs to know.
pub const OTHERS_OFF: &str = "a filter without a bare level turns all other targets off";

/// Sets the filter. Without a `file`, just one of the `runs` may be going, with its forked workers.
pub fn set_filter(text: &str, file: Option<&PathBuf>, runs: &Runs) -> Result<()> {
    sys::guard_mappings();
    filter::remarks(text).for_each(terminal::remark);
    let mut out = terminal::stdout();
    for path in running(file, runs)? {
        let ring = RingReader::open(&path, Access::Write)?;
        let before = ring.control().filters().pop().map(|it| it.filter).unwrap_or_default();
        ring.control().set_filter(text, sys::now(sys::Clock::Wall));
        ring.check()?;
        let (program, pid) = (ring.info().fact(fact::PROGRAM), ring.info().pid);
        let done = format!("{program}, pid {pid}: the filter was {before}, and is now {text}");
        writeln!(out, "{}", escape(&done))?;
        out.flush()?;
        if filter::turns_others_off(text) {
            terminal::remark(OTHERS_OFF);
        }
        if filter::targets(text).next().is_some() {
            for run in &Trace::open_all([path])?.runs {
                for it in unmatched_targets(run, text) {
                    terminal::remark(format_args!("among the sites reached so far, {}", it.hint));
                }
            }
        }
    }
    Ok(())
}

/// The ring files to change.
fn running(file: Option<&PathBuf>, runs: &Runs) -> Result<Vec<PathBuf>> {
    let Some(file) = file else {
        let mut all = runs.list(&[])?;
        all.retain(|run| run.alive);
        let names = all
            .iter()
            .map(|run| format!("{} (pid {})", run.info.fact(fact::PROGRAM), run.info.pid));
        return match &all[..] {
            [] => Err(runs.none_found("running program's trace")),
            [first, rest @ ..] if rest.iter().all(|it| it.info.family() == first.info.family()) => {
                Ok(all.iter().map(|run| run.path.clone()).collect())
            }
            _ => Err(Error::new(format!(
                "several programs are running: {}; choose with --program, --pid or a file, or name their folder for all",
                Vec::from_iter(names).join(", ")
            ))),
        };
    };
    let trace = Trace::open(file)?;
    let live = trace.runs.iter().filter(|run| run.is_alive() && runs.matches(&run.info));
    let paths: Vec<PathBuf> =
        live.filter_map(|run| trace.ring_path(run)).map(PathBuf::from).collect();
    if paths.is_empty() {
        let (file, which) = (file.display(), runs.describe());
        return Err(Error::new(format!(
            "the program is not running: {file} has no live run{which}"
        )));
    }
    Ok(paths)
}
