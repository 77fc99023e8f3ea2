//! `ringtape ls`

use super::{Outcome, info::Format, input::RunFilter};
use crate::{
    Result,
    manage::find::Found,
    print::{json, table::Table, terminal, time},
};
use ringtape_decoder::stream::Rfc3339;
use ringtape_format::{run::fact, text, units::Bytes};
use std::{io::Write, path::PathBuf};

/// So many digits of a build id tell builds apart.
const SHORT_ID: usize = 12;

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

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let runs = arguments.narrow.runs();
    let rows = runs.list_all(&arguments.folders)?;
    let mut out = terminal::stdout();
    let has_tags = rows.iter().any(|row| !row.info.tags().is_empty());
    let headings = ["started", "program", ">pid", "ended", ">size", "build id", "tags", "file"];
    let mut table = Table::new(headings.into_iter().filter(|&it| has_tags || it != "tags"));
    for Found { path, size, info, build_id, ended } in &rows {
        let (program, path) = (info.fact(fact::PROGRAM), path.to_string_lossy());
        match arguments.format {
            Format::Text => {
                let (started, pid) = (time::local_seconds(info.start.wall), info.pid.to_string());
                let size = Bytes(*size).to_string();
                let (build, tags) = (build_id.as_deref().unwrap_or("-"), info.tags_text());
                let cells = [
                    &*started,
                    &program,
                    &pid,
                    ended.as_str(),
                    &size,
                    text::prefix(build, SHORT_ID),
                ];
                table.row(cells.into_iter().chain(has_tags.then_some(&*tags)).chain([&*path]));
            }
            Format::Json => {
                let object = serde_json::json!({
                    "run_id": info.id_text(),
                    "pid": info.pid,
                    "program": program,
                    "build_id": build_id,
                    "tags": info.tags(),
                    "started": Rfc3339(info.start.wall),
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
            terminal::remark(format_args!("there is no trace{}", runs.describe()))
        }
        Format::Text => table.write(&mut out)?,
        Format::Json => {}
    }
    out.flush()?;
    Ok(Outcome::Fine)
}
