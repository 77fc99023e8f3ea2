//! `ringtape snapshot`

use super::{
    Outcome,
    filters::{self, Filters},
    input::Input,
};
use crate::{
    Error, Result,
    print::{file::OutputFile, terminal},
};
use ringtape_decoder::rewrite::Copier;
use ringtape_format::typed;
use ringtape_store::{snapshot::SnapshotWriter, sys};
use std::path::PathBuf;

/// Copy a live or dead trace into one compact file
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ringtape snapshot -o now.rtar
  ringtape snapshot -o incident.rtar run.rtar --since 09:15 --until 09:16 --redact
  ringtape snapshot -o - --program engine | ssh desk 'cat > engine.rtar'")]
pub struct Arguments {
    /// The file to write, or - for stdout
    #[arg(long, short, value_name = "OUT")]
    output: PathBuf,
    /// Leave out the values of arguments and labels, tags, the host's name, and paths
    #[arg(long)]
    redact: bool,
    /// Only the last N of the events that pass the other filters
    #[arg(long, short = 'n', value_name = "N", value_parser = typed::count, help_heading = filters::HEADING)]
    last: Option<u64>,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let Arguments { output, redact, last, filters, input } = arguments;
    if output == *"-" && terminal::is_terminal() {
        return Err(Error::new("a snapshot is not text; redirect stdout, or give -o a file"));
    } else if sys::open_existing(&output, false).is_ok_and(|existing| sys::is_held(&existing)) {
        let error = ringtape_store::Error::new(&output, "is being written by a running program");
        return Err(error.advise("choose another output").into());
    }
    let (grep, trace) = (filters.grep()?, input.open()?);
    let mut copier = Copier::new(&trace, filters.without_grep(&trace)?, grep, redact);
    if let Some(last) = last {
        copier.keep_last(last);
    }
    let mut file = OutputFile::create(&output, trace.runs.iter().flat_map(|run| &run.files))?;
    let mut writer = SnapshotWriter::new(&mut file)?;
    trace.runs.iter().try_for_each(|run| copier.copy(run, &mut writer))?;
    file.finish()?;
    Ok(Outcome::of(&trace))
}
