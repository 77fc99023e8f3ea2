//! Finding traces, in folders or where programs put them.

use crate::{
    Error, Result,
    print::{terminal, time},
    supervise::RECORD_FOLDER,
};
use ringtape_decoder::{
    amount,
    source::{Ended, Trace, traces_in},
};
use ringtape_format::{
    order::OrderBy,
    run::{RunInfo, fact},
};
use ringtape_store::folder::{self, Listing};
use std::{
    collections::HashMap,
    env, fs,
    path::{Path, PathBuf},
};

/// Which runs are wanted.
#[derive(Clone)]
pub struct Runs {
    pub program: Option<String>,
    pub pid: Option<u32>,
    /// The wanted tags: each a key, and the value that it must have, if any.
    pub tags: Vec<(String, Option<String>)>,
}

/// One run in one file.
pub struct Found {
    pub path: PathBuf,
    pub size: u64,
    pub info: RunInfo,
    pub build_id: Option<String>,
    pub ended: Ended,
}

impl Runs {
    pub fn matches(&self, info: &RunInfo) -> bool {
        let is_named = |typed: &String| {
            let name = Path::new(typed.trim()).file_name().unwrap_or_default();
            name == &*info.fact(fact::PROGRAM)
        };
        let has_tag = |(key, value): &(String, Option<String>)| {
            info.tags().iter().any(|(own_key, own)| {
                own_key.eq_ignore_ascii_case(key)
                    && value.as_ref().is_none_or(|value| own.eq_ignore_ascii_case(value))
            })
        };
        self.pid.is_none_or(|pid| pid == info.pid)
            && self.program.as_ref().is_none_or(is_named)
            && self.tags.iter().all(has_tag)
    }

    /// Words to follow "trace", such as " of engine".
    pub fn describe(&self) -> String {
        let program = self.program.as_ref().map(|name| format!(" of {name}"));
        let pid = self.pid.map(|pid| format!(" with pid {pid}"));
        let tags = self.tags.iter().map(|(key, value)| match value {
            Some(value) => format!(" tagged {key}={value}"),
            None => format!(" tagged {key}"),
        });
        program.into_iter().chain(pid).chain(tags).collect()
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
        found.order_by(|a, b| (a.info.start.wall, &a.path).cmp(&(b.info.start.wall, &b.path)));
        found.dedup_by(|a, b| a.path == b.path);
        Ok(found)
    }

    /// As [`Self::list`], with the runs in the folders' archives too.
    pub fn list_all(&self, folders: &[PathBuf]) -> Result<Vec<Found>> {
        let mut all = Vec::new();
        for ring in self.list(folders)? {
            let (build_id, ended) = (ring.info.build_id(), ended(&ring));
            let Listing { path, size, info, .. } = ring;
            all.push(Found { path, size, info, build_id, ended });
        }
        for folder in folders {
            for path in traces_in(folder)?.into_iter().filter(|it| Listing::read(it).is_err()) {
                let opened = Trace::open(&path).map_err(terminal::remark);
                let size = path.metadata().map_or(0, |metadata| metadata.len());
                for run in opened.iter().flat_map(|it| &it.runs).filter(|it| self.matches(&it.info))
                {
                    let (path, info) = (path.clone(), run.info.clone());
                    all.push(Found {
                        path,
                        size,
                        info,
                        build_id: run.build_id(),
                        ended: run.ended(),
                    });
                }
            }
        }
        // A trigger's file, a snapshot or a finished segment was saved before its run ended.
        let known = all.iter().filter(|it| it.ended != Ended::Unknown);
        let mut endings = HashMap::<_, _>::from_iter(known.map(|it| (it.info.id, it.ended)));
        endings.extend(self.list(&[])?.iter().map(|ring| (ring.info.id, ended(ring))));
        for found in all.iter_mut().filter(|it| it.ended == Ended::Unknown) {
            found.ended = endings.get(&found.info.id).copied().unwrap_or(Ended::Unknown);
        }
        all.order_by_key(|found| found.info.start.wall);
        Ok(all)
    }

    /// The error for when no `what` is in the usual places.
    pub fn none_found(&self, what: &str) -> Error {
        let places: Vec<_> = usual_places().iter().map(|it| it.0.display().to_string()).collect();
        let (which, places) = (self.describe(), places.join(" or "));
        Error::new(format!(
            "there is no {what}{which} in {places}; name a file, or set RINGTAPE_DIR"
        ))
    }

    /// The files of the newest run and its forked workers. Says which run that is, and whether earlier
    /// runs of its program crashed.
    pub fn newest(&self) -> Result<Vec<PathBuf>> {
        let all = self.list(&[])?;
        let newest = all.last().ok_or_else(|| self.none_found("trace"))?.info.clone();
        let family = newest.family();
        let (kin, mut earlier): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|run| run.info.family() == family);
        let workers = match kin.len() as u64 - 1 {
            0 => String::new(),
            count => format!(", and {}", amount::counted(count, "forked worker")),
        };
        terminal::remark(format_args!("reading {}{workers}", describe(&kin[0])));
        earlier.retain(|run| run.ended_badly() && program_of(&run.info) == program_of(&newest));
        if let Some(hint) = earlier_crashes(&earlier) {
            terminal::remark(hint);
        }
        Ok(kin.into_iter().map(|run| run.path).collect())
    }
}

fn ended(ring: &Listing) -> Ended {
    Ended::of(ring.ending.map(|it| it.0), ring.alive)
}

/// What all runs of one program have in common, and no other program's.
pub fn program_of(info: &RunInfo) -> [String; 2] {
    [fact::PROGRAM, fact::SERIES].map(|key| info.fact(key))
}

/// Points to the first panic or fatal signal among runs that ended badly; without one to the first
/// failure; and only then to a kill, which may have been a routine stop.
fn earlier_crashes(runs: &[Listing]) -> Option<String> {
    let (failed, killed): (Vec<_>, Vec<_>) = runs.iter().partition(|run| run.ending.is_some());
    let crash = failed.iter().find(|run| run.crashed());
    let first = describe(crash.or(failed.first()).or(killed.first())?);
    let ended = match crash {
        None => "failed",
        Some(_) if failed.iter().all(|run| run.crashed()) => "crashed",
        Some(_) => "crashed or failed",
    };
    Some(match (failed.len(), killed.len()) {
        (0, 1) => {
            format!("an earlier run was stopped or crashed, as by SIGTERM or SIGKILL: {first}")
        }
        (0, count) => format!(
            "{count} earlier runs were stopped or crashed, as by SIGTERM or SIGKILL, first {first}"
        ),
        (1, _) => format!("an earlier run {ended}: {first}"),
        (count, _) => format!("{count} earlier runs {ended}; start with {first}"),
    })
}

/// The running programs in a folder of `ringtape record`. Finished runs are left to `record`, which may
/// not have saved them yet.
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
        // The default folders' names are predictable, so another user could have planted a trace there.
        None => Vec::from_iter(
            folder::default_folders()
                .into_iter()
                .filter(|folder| !folder.exists() || folder::open_trusted(folder).is_ok()),
        ),
    };
    of_file.into_iter().chain(folders.into_iter().map(|folder| (folder, Vec::new()))).collect()
}

/// Raises the limit on open files. A file that can stay open can be read to its end even if it is
/// deleted meanwhile.
pub fn allow_many_files() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    }
}
