//! `ringtape clean`

use super::{Outcome, input::RunFilter};
use crate::{
    Result,
    manage::clean::{CleanChoice, clean},
};
use ringtape_format::typed;
use std::{path::PathBuf, time::Duration};

/// Delete the ring files of finished runs; never a live one or an archive, and a crash only on request
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ringtape clean --older-than 7d --keep 2")]
pub struct Arguments {
    /// Where to clean [default: the trace folder]
    #[arg(value_name = "FOLDER")]
    folders: Vec<PathBuf>,
    /// Keep the newest N finished runs of each program
    #[arg(long, value_name = "N", value_parser = typed::count, default_value = "0")]
    keep: u64,
    /// Only runs that started longer ago than this, such as 12h
    #[arg(long, value_name = "TIME", value_parser = typed::duration)]
    older_than: Option<Duration>,
    /// Also those that ended by a panic or a fatal signal
    #[arg(long)]
    crashes: bool,
    /// Also those that hold events which their archive lacks
    #[arg(long)]
    force: bool,
    /// Say what would go, and delete nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
    #[command(flatten)]
    narrow: RunFilter,
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let Arguments { folders, keep, older_than, crashes, force, dry_run, narrow } = arguments;
    let choice = CleanChoice { keep, older_than, crashes, force };
    clean(&narrow.runs().list(&folders)?, &choice, dry_run).map(|()| Outcome::Fine)
}
