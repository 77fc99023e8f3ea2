//! Measurements that need a process of their own, and the programs that are measured from outside.

use std::{
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};
use tempfile::TempDir;

/// Its name, and a function from its argument to its figures.
pub type Job = (&'static str, fn(&str) -> Vec<f64>);

const JOB: &str = "BENCH_JOB";

/// In a job's process: runs it, prints its figures and exits.
pub fn run_if_asked(jobs: &[Job]) {
    let Ok(asked) = env::var(JOB) else { return };
    let (name, argument) = asked.split_once(' ').unwrap_or((&asked, ""));
    let (_, job) = jobs.iter().find(|(known, _)| *known == name).expect("no such job");
    job(argument).iter().for_each(|figure| println!("{figure}"));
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
    command
}

pub fn figures(command: &mut Command) -> Vec<f64> {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?} failed");
    String::from_utf8(output.stdout).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

pub fn run(job: &str) -> Vec<f64> {
    figures(&mut command(job, memory_folder().path()))
}

/// The median of each figure over several runs.
pub fn medians<const N: usize>(runs: usize, mut run: impl FnMut() -> Vec<f64>) -> [f64; N] {
    let runs: Vec<_> = (0..runs).map(|_| run()).collect();
    std::array::from_fn(|index| crate::measure::median(runs.iter().map(|run| run[index])))
}

/// The figures of a tight loop's job: their medians, and those of its quietest run. A core that
/// shares its hardware with a busy one runs instructions at half the rate, but not a clock read.
pub fn medians_and_quietest<const N: usize>(job: &str) -> [[f64; N]; 2] {
    const RUNS: usize = 21;
    let runs: Vec<_> = (0..RUNS).map(|_| run(job)).collect();
    let total = |run: &&Vec<f64>| run.iter().sum::<f64>();
    let quietest = runs.iter().min_by(|a, b| total(a).total_cmp(&total(b))).unwrap();
    let mut all = runs.iter().cloned();
    [medians(RUNS, || all.next().unwrap()), quietest[..].try_into().unwrap()]
}

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Builds the command and the example engine.
pub fn build_programs() {
    let arguments = ["build", "--quiet", "--release", "--bin", "ringtape", "--example", "engine"];
    assert!(
        Command::new(env!("CARGO"))
            .args(arguments)
            .current_dir(workspace())
            .status()
            .unwrap()
            .success()
    );
}

fn built(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("release").join(name)
}

/// The `ringtape` command, with its output thrown away.
pub fn ringtape(arguments: &[&str], trace: &Path) -> Command {
    let mut command = Command::new(built("ringtape"));
    command.args(arguments).arg(trace).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

pub fn engine(orders: u64, folder: &Path) -> Command {
    let mut command = Command::new(built("examples/engine"));
    command.arg(orders.to_string()).env("RINGTAPE_DIR", folder).stdout(Stdio::null());
    command
}

/// How many events a trace keeps, and how many it lost.
pub fn kept_and_lost(trace: &Path) -> (f64, f64) {
    let output = ringtape(&["info", "--format", "json"], trace).stdout(Stdio::piped()).output();
    let info: serde_json::Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    (info["events"].as_f64().unwrap(), info["lost"].as_f64().unwrap())
}
