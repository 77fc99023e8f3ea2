//! `ringtape report`

use super::{Outcome, filters::Conditions, input::Input};
use crate::{Error, Result, print::file::OutputFile, report};
use ringtape_decoder::{source::EXTENSIONS, stream::Filter};
use std::{io::Write, path::PathBuf};

/// Write one HTML page about a trace, to open offline or attach to an incident
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringtape report -o incident.html
  ringtape report -o order.html --where id=4711    only its events in the table of events")]
pub struct Arguments {
    /// The page to write, or - for stdout
    #[arg(short, long, value_name = "OUT.html")]
    output: PathBuf,
    #[command(flatten)]
    conditions: Conditions,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let output = &arguments.output;
    if output.extension().is_some_and(|end| EXTENSIONS.iter().any(|known| end == *known)) {
        let path = output.display();
        return Err(Error::new(format!(
            "-o {path} is named as a trace; -o names the page: ringtape report -o OUT.html {path}"
        )));
    }
    let trace = arguments.input.open()?;
    arguments.conditions.check(&trace)?;
    let inputs = || trace.runs.iter().flat_map(|run| &run.files).chain(&arguments.input.files);
    // A trial, so that a bad path fails before the long read, and Ctrl-C during it leaves no file. A
    // pipe gets no trial: its reader would take the closing for the end.
    if !output.exists() || output.is_file() || output.is_dir() {
        OutputFile::create(output, inputs())?;
    }
    let page = report::page(&trace, &arguments.conditions.narrow(&trace, Filter::all()));
    let mut out = OutputFile::create(output, inputs())?;
    out.write_all(page.as_bytes())?;
    out.finish()?;
    Ok(Outcome::of(&trace))
}
