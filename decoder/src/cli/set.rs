//! `ringtape set`

use super::{
    Outcome,
    filters::{OTHERS_OFF, checked_filter},
    input::RunFilter,
};
use crate::{Error, Result, print::terminal, source::Trace, stats::unmatched_targets};
use ringtape_format::{filter, run::fact, text::escape};
use ringtape_store::{mapping::Access, ring_reader::RingReader, sys};
use std::{io::Write, path::PathBuf};

/// Change the filter of a running program, at once
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ringtape set info,net=trace --program engine")]
pub struct Arguments {
    /// The new filter, written as for RINGTAPE_FILTER
    #[arg(value_parser = checked_filter)]
    filter: String,
    /// Its ring file or archive; a folder changes all that run in it [default: the one running program]
    file: Option<PathBuf>,
    #[command(flatten)]
    narrow: RunFilter,
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    sys::guard_mappings();
    filter::remarks(&arguments.filter).for_each(terminal::remark);
    let mut out = terminal::stdout();
    for path in running(&arguments)? {
        let ring = RingReader::open(&path, Access::Write)?;
        let before = ring.control().filters().pop().map(|it| it.filter).unwrap_or_default();
        ring.control().set_filter(&arguments.filter, sys::now(sys::Clock::Wall));
        ring.check()?;
        let (program, pid) = (ring.info().fact(fact::PROGRAM), ring.info().pid);
        let done = format!(
            "{program}, pid {pid}: the filter was {before}, and is now {}",
            arguments.filter
        );
        writeln!(out, "{}", escape(&done))?;
        out.flush()?;
        if filter::turns_others_off(&arguments.filter) {
            terminal::remark(OTHERS_OFF);
        }
        if filter::targets(&arguments.filter).next().is_some() {
            for run in &Trace::open(&[path])?.runs {
                for it in unmatched_targets(run, &arguments.filter) {
                    terminal::remark(format_args!("among the sites reached so far, {}", it.hint));
                }
            }
        }
    }
    Ok(Outcome::Fine)
}

/// The ring files to change.
fn running(Arguments { file, narrow, .. }: &Arguments) -> Result<Vec<PathBuf>> {
    let Some(file) = file else {
        let mut all = narrow.list(&[])?;
        all.retain(|run| run.alive);
        let names = all
            .iter()
            .map(|run| format!("{} (pid {})", run.info.fact(fact::PROGRAM), run.info.pid));
        return match &all[..] {
            [] => Err(narrow.none_found("running program's trace")),
            [only] => Ok(vec![only.path.clone()]),
            _ => Err(Error::new(format!(
                "several programs are running: {}; choose with --program, --pid or a file, or name their folder for all",
                Vec::from_iter(names).join(", ")
            ))),
        };
    };
    let trace = Trace::open(std::slice::from_ref(file))?;
    let live = trace.runs.iter().filter(|run| run.is_alive() && narrow.matches(&run.info));
    let paths: Vec<PathBuf> =
        live.filter_map(|run| trace.ring_path(run)).map(PathBuf::from).collect();
    if paths.is_empty() {
        let (file, which) = (file.display(), narrow.describe());
        return Err(Error::new(format!(
            "the program is not running: {file} has no live run{which}"
        )));
    }
    Ok(paths)
}
