//! Which traces a command reads.

use crate::{
    Error, Result,
    print::{terminal, time},
    source::Trace,
    supervise::RECORD_FOLDER,
};
use ringtape_format::run::{RunInfo, fact};
use ringtape_store::folder::{self, Listing};
use std::{
    env, fs,
    path::{Path, PathBuf},
};

/// Where `--help` lists these options.
const HEADING: &str = "Which traces";

/// Narrows the runs.
#[derive(Clone, Default, clap::Args)]
pub struct RunFilter {
    /// Only runs of the program with this name
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    program: Option<String>,
    /// Only runs with this process id
    #[arg(long, help_heading = HEADING)]
    pid: Option<u32>,
}

/// The traces to read. Flatten it last, so that a command's own positional arguments come first.
#[derive(Clone, Default, clap::Args)]
pub struct Input {
    /// Ring files, archives, or folders of them [default: the newest trace]
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub narrow: RunFilter,
    /// A binary, or a folder of them, to resolve backtraces with
    #[arg(long, value_name = "PATH", help_heading = HEADING)]
    symbols: Vec<PathBuf>,
}

impl RunFilter {
    pub fn matches(&self, info: &RunInfo) -> bool {
        let is_named = |typed: &String| {
            let name = Path::new(typed.trim()).file_name().unwrap_or_default();
            name == &*info.fact(fact::PROGRAM)
        };
        self.pid.is_none_or(|pid| pid == info.pid) && self.program.as_ref().is_none_or(is_named)
    }

    /// Words to follow "trace", such as " of engine".
    pub fn describe(&self) -> String {
        let program = self.program.as_ref().map(|name| format!(" of {name}"));
        let pid = self.pid.map(|pid| format!(" with pid {pid}"));
        program.into_iter().chain(pid).collect()
    }

    /// The matching ring files in `folders`, or where programs put them; oldest run first.
    pub fn list(&self, folders: &[PathBuf]) -> Result<Vec<Listing>> {
        let mut found = Vec::new();
        for folder in folders {
            found.extend(folder::list(folder, b"")?);
        }
        for (folder, prefix) in usual_places().iter().filter(|_| folders.is_empty()) {
            found.extend(folder::list(folder, prefix).unwrap_or_default());
            found.extend(running_under_record(folder));
        }
        found.retain(|listing| self.matches(&listing.info));
        found.sort_by(|a, b| (a.info.start.wall, &a.path).cmp(&(b.info.start.wall, &b.path)));
        found.dedup_by(|a, b| a.path == b.path);
        Ok(found)
    }

    /// The error for when no `what` is in the usual places.
    pub fn none_found(&self, what: &str) -> Error {
        let places: Vec<_> = usual_places().iter().map(|it| it.0.display().to_string()).collect();
        let (which, places) = (self.describe(), places.join(" or "));
        Error::new(format!(
            "there is no {what}{which} in {places}; name a file, or set RINGTAPE_DIR"
        ))
    }

    fn newest(&self) -> Result<PathBuf> {
        let mut all = self.list(&[])?;
        let newest = all.pop().ok_or_else(|| self.none_found("trace"))?;
        terminal::remark(format_args!("reading {}", describe(&newest)));
        all.retain(|run| {
            run.crashed() && run.info.fact(fact::PROGRAM) == newest.info.fact(fact::PROGRAM)
        });
        match &all[..] {
            [] => {}
            [only] => terminal::remark(format_args!("an earlier run crashed: {}", describe(only))),
            [first, ..] => terminal::remark(format_args!(
                "{} earlier runs crashed, first {}",
                all.len(),
                describe(first)
            )),
        }
        Ok(newest.path)
    }
}

/// Finished ones are left to `record`, which may not have saved them yet.
fn running_under_record(folder: &Path) -> impl Iterator<Item = Listing> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(|it| it.file_name().as_encoded_bytes().starts_with(RECORD_FOLDER.as_bytes()))
        .filter(|it| folder::open_trusted(&it.path()).is_ok())
        .flat_map(|it| folder::list(&it.path(), b"").unwrap_or_default())
        .filter(|run| run.alive)
}

fn describe(run: &Listing) -> String {
    let (path, program, pid) = (run.path.display(), run.info.fact(fact::PROGRAM), run.info.pid);
    format!("{path} ({program}, pid {pid}, started {})", time::local_seconds(run.info.start.wall))
}

/// The folders that programs with our environment record in, and how their files' names start.
fn usual_places() -> Vec<(PathBuf, Vec<u8>)> {
    let variable = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let of_file = variable("RINGTAPE_FILE").and_then(|pattern| {
        let pattern = std::path::absolute(pattern).ok()?;
        let prefix = pattern.file_stem()?.as_encoded_bytes().split(|&byte| byte == b'%').next()?;
        Some((pattern.parent()?.to_owned(), prefix.to_vec()))
    });
    let folders = match variable("RINGTAPE_DIR") {
        Some(folder) => vec![std::path::absolute(&folder).unwrap_or(folder)],
        None if of_file.is_some() => Vec::new(),
        // Their names are predictable, so another user could have planted a trace there.
        None => Vec::from_iter(
            folder::default_folders()
                .into_iter()
                .filter(|folder| !folder.exists() || folder::open_trusted(folder).is_ok()),
        ),
    };
    of_file.into_iter().chain(folders.into_iter().map(|folder| (folder, Vec::new()))).collect()
}

/// A file that can stay open can be read to its end even if it is deleted meanwhile.
fn allow_many_files() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    }
}

impl Input {
    /// Just these files or folders.
    pub fn of(files: Vec<PathBuf>) -> Self {
        Self { files, ..Self::default() }
    }

    /// The files that were named, or the newest trace, saying which that is.
    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        Ok(if self.files.is_empty() { vec![self.narrow.newest()?] } else { self.files.clone() })
    }

    /// Opens the traces. Long reads of them show their progress.
    pub fn open(&self) -> Result<Trace> {
        let mut trace = self.open_quietly()?;
        trace.on_progress(terminal::progress());
        Ok(trace)
    }

    /// Opens the traces, for a command that prints to a terminal as it reads.
    pub fn open_quietly(&self) -> Result<Trace> {
        if let Some(missing) = self.symbols.iter().find(|path| !path.exists()) {
            return Err(Error::new(format!("--symbols {} does not exist", missing.display())));
        }
        allow_many_files();
        let (paths, narrow) = (self.paths()?, self.narrow.clone());
        let trace = Trace::open_with(&paths, self.symbols.clone(), move |run| narrow.matches(run))?;
        trace.notes.take().into_iter().for_each(terminal::remark);
        for run in &trace.runs {
            let (program, pid) = (run.program(), run.info.pid);
            let remark = |limit| terminal::remark(format_args!("in {program}, pid {pid}, {limit}"));
            run.status.limits_reached().for_each(remark);
        }
        if trace.runs.is_empty() {
            let (path, which) = (paths[0].display(), self.narrow.describe());
            return Err(Error::new(format!("there is no run{which} in {path}")));
        }
        Ok(trace)
    }
}
