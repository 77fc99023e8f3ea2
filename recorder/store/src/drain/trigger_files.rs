//! The names of trigger files, and which of them go when there are too many.
//!
//! A name says all that eviction needs: `engine.3fa1c2d9.trigger-0007-512000000ns-match.rtar`.

use crate::{archive::EXTENSION, sys};
use ringtape_format::{
    run::{RunInfo, fact},
    text,
};
use std::{
    cmp::Reverse,
    fs,
    path::{Path, PathBuf},
};

/// The key among a run's facts of the absolute path of the folder for its trigger files.
pub(super) const FOLDER_FACT: &str = "trigger_folder";
/// What sets a trigger file's name apart.
const NAME_MARK: &str = ".trigger-";

/// A file that a trigger has saved.
pub struct TriggerFile {
    /// Where the file is.
    pub path: PathBuf,
    /// How many files the run had saved, with this one.
    pub number: u64,
    /// The program and the run, and the cause.
    series: (String, String),
    /// The duration of the span or timer that is the cause, or zero.
    duration: u64,
}

impl TriggerFile {
    pub(super) fn name(info: &RunInfo, number: u64, cause: &str, duration: u64) -> String {
        let duration = if duration > 0 { format!("{duration}ns-") } else { String::new() };
        format!("{}{NAME_MARK}{number:04}-{duration}{}.{EXTENSION}", run_prefix(info), plain(cause))
    }

    fn parse(path: PathBuf) -> Option<Self> {
        let name = path.file_name()?.to_str()?.strip_suffix(EXTENSION)?;
        let (run, rest) = name.split_once(NAME_MARK)?;
        let (number, rest) = rest.split_once('-')?;
        let timed = rest.split_once("ns-").and_then(|(ns, cause)| Some((ns.parse().ok()?, cause)));
        let (duration, cause) = timed.unwrap_or((0, rest));
        let (number, series) = (number.parse().ok()?, (run.to_owned(), cause.to_owned()));
        Some(Self { path, number, series, duration })
    }
}

/// The files that a run's triggers have left, oldest first.
pub fn trigger_files(info: &RunInfo) -> Vec<TriggerFile> {
    let folder = info.facts.get(FOLDER_FACT).map(|folder| sys::path_from_bytes(folder));
    folder.map_or_else(Vec::new, |folder| list(&folder, &format!("{}.", run_prefix(info))))
}

/// The files of a run's program that must go for `most` to be left. The run and cause that have
/// most files lose their mildest, so that neither a storm nor an earlier run shuts others out.
pub(super) fn surplus(folder: &Path, info: &RunInfo, most: usize) -> Vec<PathBuf> {
    let (mut files, mut surplus) = (list(folder, &format!("{}.", program(info))), Vec::new());
    while files.len() > most {
        let crowd = |of: &TriggerFile| files.iter().filter(|it| it.series == of.series).count();
        let series = files.iter().min_by_key(|it| Reverse(crowd(it))).map(|it| &it.series);
        let own = (0..files.len()).filter(|&at| Some(&files[at].series) == series);
        let Some(mildest) = own.min_by_key(|&at| files[at].duration) else { break };
        surplus.push(files.remove(mildest).path);
    }
    surplus
}

/// The trigger files in `folder` whose names start with `prefix`, oldest first.
fn list(folder: &Path, prefix: &str) -> Vec<TriggerFile> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found: Vec<_> = entries
        .filter(|entry| entry.file_name().to_str().is_some_and(|name| name.starts_with(prefix)))
        .filter_map(|it| {
            Some((it.metadata().ok()?.modified().ok()?, TriggerFile::parse(it.path())?))
        })
        .collect();
    found.sort_by_key(|(modified, file)| (*modified, file.number));
    found.into_iter().map(|(_, file)| file).collect()
}

fn run_prefix(info: &RunInfo) -> String {
    format!("{}.{}", program(info), &info.id_text()[..8])
}

fn program(info: &RunInfo) -> String {
    let name = plain(&info.fact(fact::PROGRAM));
    if name.is_empty() { "trace".to_owned() } else { name }
}

/// `name` as a part of a file's name.
fn plain(name: &str) -> String {
    text::prefix(name, 64).replace(|c: char| !c.is_alphanumeric() && c != '-', "_")
}
