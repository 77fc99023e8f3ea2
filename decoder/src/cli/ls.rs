//! `ringtape ls`

use super::{Outcome, info::Format, input::RunFilter};
use crate::{
    Result,
    manage::find::Found,
    print::{json, table::Table, terminal, time},
};
use ringtape_format::{run::fact, units::Bytes};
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

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let runs = arguments.narrow.runs();
    let rows = runs.list_all(&arguments.folders)?;
    let mut out = terminal::stdout();
    let mut table = Table::new(["started", "program", ">pid", "ended", ">size", "file"]);
    for Found { path, size, info, ended } in &rows {
        let (program, path) = (info.fact(fact::PROGRAM), path.to_string_lossy());
        match arguments.format {
            Format::Text => {
                let (started, pid) = (time::local_seconds(info.start.wall), info.pid.to_string());
                let size = Bytes(*size).to_string();
                table.row([&*started, &program, &pid, ended.as_str(), &size, &path]);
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
            terminal::remark(format_args!("there is no trace{}", runs.describe()))
        }
        Format::Text => table.write(&mut out)?,
        Format::Json => {}
    }
    out.flush()?;
    Ok(Outcome::Fine)
}
