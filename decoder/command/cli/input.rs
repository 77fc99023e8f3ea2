//! Which traces a command reads.

use crate::{
    Error, Result,
    manage::find::{Runs, allow_many_files},
    print::{progress, terminal},
};
use ringtape_decoder::source::{Symbols, Trace};
use ringtape_format::{run::RunInfo, tags, text::ShellWord};
use ringtape_store::archive::segments;
use std::path::{Path, PathBuf};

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
    /// Only runs with this tag, or with this key at all; repeated, all must hold
    #[arg(long, value_name = "KEY[=VALUE]", value_parser = wanted_tags, help_heading = HEADING)]
    tag: Vec<Tags>,
}

#[derive(Clone)]
struct Tags(Vec<(String, Option<String>)>);

fn wanted_tags(text: &str) -> Result<Tags, String> {
    match tags::parse(text)? {
        all if all.is_empty() => Err("expected a tag, such as region=eu".to_owned()),
        all if all.iter().any(|(key, _)| key.ends_with(['!', '<', '>', '~'])) => {
            Err("tags are compared only with =".to_owned())
        }
        all => Ok(Tags(all)),
    }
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
    /// Show every frame of a backtrace, also those of std, the runtime and ringtape
    #[arg(long)]
    full_backtraces: bool,
}

impl RunFilter {
    pub fn runs(&self) -> Runs {
        let tags = self.tag.iter().flat_map(|tags| tags.0.clone()).collect();
        Runs { program: self.program.clone(), pid: self.pid, tags }
    }
}

impl Input {
    /// Just this file or folder.
    pub fn of(path: &Path, narrow: &RunFilter) -> Self {
        Self { files: vec![path.to_owned()], narrow: narrow.clone(), ..Self::default() }
    }

    /// The files that were named, or the newest trace, saying which that is.
    pub fn paths(&self) -> Result<Vec<PathBuf>> {
        if self.files.is_empty() { self.narrow.runs().newest() } else { Ok(self.files.clone()) }
    }

    /// The words that have another command read the same traces, each after a space.
    pub fn as_typed(&self) -> String {
        let RunFilter { program, pid, tag } = &self.narrow;
        let tags = tag.iter().flat_map(|it| &it.0).map(|(key, value)| match value {
            Some(value) => format!("{key}={value}"),
            None => key.clone(),
        });
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        let words = (program.iter().map(|it| (" --program", it.clone())))
            .chain(pid.map(|it| (" --pid", it.to_string())))
            .chain(tags.map(|it| (" --tag", it)))
            .chain(self.symbols.iter().map(|it| (" --symbols", text(it))))
            .chain(self.files.iter().map(|it| ("", text(it))));
        words.map(|(option, value)| format!("{option} {}", ShellWord(&value))).collect()
    }

    /// Opens the files that were named, and says nothing.
    pub fn open_quietly(&self) -> Result<Trace> {
        self.open_paths(&self.files)
    }

    fn open_paths(&self, paths: &[PathBuf]) -> Result<Trace> {
        let narrow = self.narrow.runs();
        let symbols = Symbols::new(self.symbols.clone(), self.full_backtraces);
        Trace::open_with(paths, symbols, move |run| narrow.matches(run))
    }

    /// Opens the traces. Long reads of them show their progress.
    pub fn open(&self) -> Result<Trace> {
        if let Some(missing) = self.symbols.iter().find(|path| !path.exists()) {
            return Err(Error::new(format!("--symbols {} does not exist", missing.display())));
        }
        allow_many_files();
        let paths = self.paths()?;
        let mut trace = self.open_paths(&paths)?;
        trace.on_progress(progress::report);
        trace.take_remarks().into_iter().for_each(terminal::remark);
        for run in &trace.runs {
            let (program, pid) = (run.program(), run.info.pid);
            let remark = |limit| terminal::remark(format_args!("in {program}, pid {pid}, {limit}"));
            run.status.limits_reached().for_each(remark);
        }
        if trace.runs.is_empty() {
            let (path, which) = (paths[0].display(), self.narrow.runs().describe());
            return Err(Error::new(format!("there is no run{which} in {path}")));
        }
        if let [path] = &self.files[..]
            && let Some(hint) = unread_workers(path, &trace)
        {
            terminal::remark(hint);
        }
        for place in trace.useless_symbols() {
            let wanted = trace.runs[0].build_id().unwrap_or("none".into());
            terminal::remark(format_args!(
                "--symbols {} is of no use: it has no names for the program (build id {wanted}) or its libraries",
                place.display()
            ));
        }
        Ok(trace)
    }
}

/// Points to the files beside `path` in which forked workers of the trace's runs have their own.
fn unread_workers(path: &Path, trace: &Trace) -> Option<String> {
    let has_pid = |pid: u64| trace.runs.iter().any(|run| u64::from(run.info.pid) == pid);
    let is_worker = |info: &RunInfo| {
        info.is_forked() && trace.runs.iter().any(|run| run.info.id_text() == info.family())
    };
    let is_workers = |other: &PathBuf| {
        let opened = Trace::open(other);
        opened.is_ok_and(|it| it.runs.iter().any(|run| is_worker(&run.info)))
    };
    let (_, other) =
        segments::with_pids(path).into_iter().find(|(pid, it)| !has_pid(*pid) && is_workers(it))?;
    Some(format!(
        "this leaves out forked workers, which have files of their own, such as {}; name the folder to read all",
        other.display()
    ))
}
