//! `ringtape ls`

use super::{Outcome, info::Format, input::RunFilter};
use crate::{
    Result,
    print::{json, table::Table, terminal, time},
    source::{Ended, Trace, traces_in},
};
use ringtape_format::{
    run::{RunInfo, fact},
    units::Bytes,
};
use std::{io::Write, path::PathBuf};

/// List traces, oldest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ringtape ls --program engine")]
pub struct Arguments {
    /// Folders of ring files and archives [default: the trace folder]
    #[arg(value_name = "FOLDER")]
    folders: Vec<PathBuf>,
    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    #[command(flatten)]
    narrow: RunFilter,
}

/// One run in one file.
struct Row {
    path: PathBuf,
    size: u64,
    info: RunInfo,
    ended: Ended,
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let rows = find(&arguments)?;
    let mut out = terminal::stdout();
    let mut table = Table::new(["started", "program", ">pid", "ended", ">size", "file"]);
    for Row { path, size, info, ended } in &rows {
        let (program, path) = (info.fact(fact::PROGRAM), path.to_string_lossy());
        match arguments.format {
            Format::Text => {
                let (started, pid) = (time::local_seconds(info.start.wall), info.pid.to_string());
                table.row([
                    &*started,
                    &program,
                    &pid,
                    ended.as_str(),
                    &Bytes(*size).to_string(),
                    &path,
                ]);
            }
            Format::Json => {
                let object = serde_json::json!({
                    "run_id": info.id_text(),
                    "pid": info.pid,
                    "program": program,
                    "started": time::rfc_3339(info.start.wall),
                    "ended": ended.as_str(),
                    "size": size,
                    "path": path,
                });
                json::line(&mut out, &object)?;
            }
        }
    }
    match arguments.format {
        _ if rows.is_empty() => {
            terminal::remark(format_args!("there is no trace{}", arguments.narrow.describe()))
        }
        Format::Text => table.write(&mut out)?,
        Format::Json => {}
    }
    out.flush()?;
    Ok(Outcome::Fine)
}

fn find(arguments: &Arguments) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for ring in arguments.narrow.list(&arguments.folders)? {
        let ended = Ended::of(ring.ending.map(|(kind, _)| kind), ring.alive);
        rows.push(Row { path: ring.path, size: ring.size, info: ring.info, ended });
    }
    for folder in &arguments.folders {
        for path in traces_in(folder)? {
            if ringtape_store::folder::Listing::read(&path).is_ok() {
                continue;
            }
            let opened =
                Trace::open(std::slice::from_ref(&path)).inspect_err(|it| terminal::remark(it));
            let size = path.metadata().map_or(0, |metadata| metadata.len());
            let runs = opened.iter().flat_map(|trace| &trace.runs);
            let row = |run: &crate::source::Run| Row {
                path: path.clone(),
                size,
                info: run.info.clone(),
                ended: run.ended(),
            };
            rows.extend(runs.filter(|run| arguments.narrow.matches(&run.info)).map(row));
        }
    }
    rows.sort_by_key(|row| row.info.start.wall);
    Ok(rows)
}
