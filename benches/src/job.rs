//! Measurements that run in a process of their own.

use crate::measure::Figures;
use std::{
    env,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{Command, Stdio},
};
use tempfile::TempDir;

/// Its name, and a function from its argument to its figures.
pub type Job = (&'static str, fn(&str) -> Figures);

const JOB: &str = "BENCH_JOB";

/// In a job's process: runs it, prints its figures and exits.
pub fn run_if_asked(jobs: &[Job]) {
    let Ok(asked) = env::var(JOB) else { return };
    let (name, argument) = asked.split_once(' ').unwrap_or((&asked, ""));
    let (_, job) = jobs.iter().find(|(known, _)| *known == name).expect("no such job");
    job(argument).iter().for_each(|(name, figure)| println!("{figure} {name}"));
    std::process::exit(0);
}

/// A trace folder in shared memory, which is where the default one is too.
pub fn memory_folder() -> TempDir {
    tempfile::tempdir_in("/dev/shm").unwrap()
}

pub fn disk_folder() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// The process of a job, given as its name, a space and its argument. It records into `folder`.
pub fn command(job: &str, folder: &Path) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.env(JOB, job).env("RINGTAPE_DIR", folder).stderr(Stdio::inherit());
    // The yardsticks read the counter, whether or not the system vouches for it.
    command.env("RINGTAPE_CLOCK", env::var_os("RINGTAPE_CLOCK").unwrap_or("counter".into()));
    command
}

/// Runs a job's process. There are no figures if it [ran out of time](crate::system::die_after).
pub fn figures(command: &mut Command) -> Figures {
    let output = command.output().unwrap();
    if output.status.signal() == Some(libc::SIGALRM) {
        return Figures::new();
    }
    assert!(output.status.success(), "{command:?} failed");
    let figure = |line: &str| {
        let (figure, name) = line.split_once(' ').unwrap();
        (name.to_owned(), figure.parse().unwrap())
    };
    String::from_utf8(output.stdout).unwrap().lines().map(figure).collect()
}

pub fn run(job: &str) -> Figures {
    run_with(job, &[])
}

pub fn run_with(job: &str, variables: &[(&str, &str)]) -> Figures {
    figures(command(job, memory_folder().path()).envs(variables.iter().copied()))
}

/// Runs a job while its whole run goes to `archive`, without loss.
pub fn run_archived(job: &str, archive: &Path) -> Figures {
    let archive = archive.to_str().unwrap();
    run_with(job, &[("RINGTAPE_ARCHIVE", archive), ("RINGTAPE_WHEN_FULL", "wait")])
}
