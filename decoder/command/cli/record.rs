//! `ringtape record`

use super::{Outcome, length};
use crate::{Error, Result};
use ringtape_format::typed;
use ringtape_store::{archive::Rotation, drain::ArchiveSettings};
use std::{env, ffi::OsString, path::PathBuf, time::Duration};

/// Archive whole runs from outside: of a command and its children, or of a trace folder
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").args(["dir", "command"]).required(true))]
#[command(after_help = "\
Examples:
  ringtape record -o run.rtar -- ./engine --port 9000
  ringtape record -o /var/log/engine.rtar --dir /dev/shm/traces --archive-max-size 10G

With a command, signals are passed on to it, and its exit status is this one's. With --dir it runs
until SIGINT or SIGTERM. Each option in capitals below is also read from that variable.")]
pub struct Arguments {
    /// The archive. One that exists is added to
    #[arg(long, short, value_name = "OUT")]
    output: PathBuf,
    /// Watch this trace folder, and save the runs in it, live or dead
    #[arg(long)]
    dir: Option<PathBuf>,
    /// What the command does when a ring is full of events that are not saved yet [RINGTAPE_WHEN_FULL]
    #[arg(long, value_parser = ["overwrite", "wait"], ignore_case = true, conflicts_with = "dir")]
    when_full: Option<String>,
    /// Have the command record why its slow spans were slow [RINGTAPE_CAUSES]
    #[arg(long, value_name = "SOURCE", value_parser = ["on", "kernel", "usage", "off"], ignore_case = true)]
    #[arg(num_args = 0..=1, default_missing_value = "on", conflicts_with = "dir")]
    causes: Option<String>,
    /// Start a new segment at this size, such as 100M [RINGTAPE_ROTATE_SIZE]
    #[arg(long, value_name = "SIZE", value_parser = size_or_off)]
    rotate_size: Option<OrOff<u64>>,
    /// Start a new segment at this age, such as 1h [RINGTAPE_ROTATE_AGE]
    #[arg(long, value_name = "TIME", value_parser = interval_or_off)]
    rotate_age: Option<OrOff<Duration>>,
    /// Delete the oldest segments beyond this total [RINGTAPE_ARCHIVE_MAX_SIZE]
    #[arg(long, value_name = "SIZE", value_parser = size_or_off)]
    archive_max_size: Option<OrOff<u64>>,
    /// Sample counters and histograms this often [RINGTAPE_TOTALS_INTERVAL]
    #[arg(long, value_name = "TIME", value_parser = length)]
    totals_interval: Option<Duration>,
    /// With --dir: how many saved ring files each program keeps, 5 by default [RINGTAPE_KEEP]
    #[arg(long, value_name = "N", value_parser = typed::count, conflicts_with = "command")]
    keep: Option<u64>,
    /// The command to run, and its arguments
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// An option's value, or `off`. The type has a name of its own, or clap would take `Option<Option<T>>`
/// for an option whose value is optional.
type OrOff<T> = Option<T>;

fn size_or_off(text: &str) -> Result<OrOff<u64>, String> {
    typed::or_off(text, typed::size)
}

fn interval_or_off(text: &str) -> Result<OrOff<Duration>, String> {
    typed::or_off(text, length)
}

/// An option's value, or else its variable's.
fn or_variable<T>(
    option: Option<T>,
    name: &str,
    parse: fn(&str) -> Result<T, String>,
) -> Result<Option<T>> {
    let text = env::var_os(name).unwrap_or_default();
    match text.to_string_lossy().trim() {
        text if option.is_some() || text.is_empty() => Ok(option),
        text => parse(text).map(Some).map_err(|why| Error::new(format!("{name}={text}: {why}"))),
    }
}

impl Arguments {
    fn settings(&self) -> Result<ArchiveSettings> {
        if self.output == *"-" {
            return Err(Error::new("-o must name a file; `ringtape snapshot -o -` streams one"));
        }
        let rotation = Rotation {
            size: or_variable(self.rotate_size, "RINGTAPE_ROTATE_SIZE", size_or_off)?.flatten(),
            age: or_variable(self.rotate_age, "RINGTAPE_ROTATE_AGE", interval_or_off)?.flatten(),
            max_size: or_variable(self.archive_max_size, "RINGTAPE_ARCHIVE_MAX_SIZE", size_or_off)?
                .flatten(),
        };
        let totals_interval =
            or_variable(self.totals_interval, "RINGTAPE_TOTALS_INTERVAL", length)?;
        let path = ringtape_store::folder::with_pid(&self.output, std::process::id());
        Ok(ArchiveSettings { path, rotation, totals_interval })
    }
}

#[cfg(unix)]
pub fn run(arguments: Arguments) -> Result<Outcome> {
    use crate::supervise::record;
    let settings = arguments.settings()?;
    ringtape_store::sys::guard_mappings();
    if arguments.dir.is_none() && settings.path.exists() {
        crate::print::terminal::remark(format_args!(
            "adding to the runs in {}",
            settings.path.display()
        ));
    }
    match &arguments.dir {
        Some(folder) => {
            let keep = or_variable(arguments.keep, "RINGTAPE_KEEP", typed::count)?.unwrap_or(5);
            record::watch(folder, &settings, usize::try_from(keep).unwrap_or(usize::MAX))?;
            Ok(Outcome::Fine)
        }
        None => {
            let variables = [
                ("RINGTAPE_WHEN_FULL", &arguments.when_full),
                ("RINGTAPE_CAUSES", &arguments.causes),
            ];
            let variables = Vec::from_iter(
                variables.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?))),
            );
            record::run(&arguments.command, &settings, &variables).map(Outcome::Status)
        }
    }
}

#[cfg(not(unix))]
pub fn run(arguments: Arguments) -> Result<Outcome> {
    arguments.settings()?;
    Err(Error::new("recording is not supported on this system"))
}
