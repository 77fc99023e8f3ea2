//! The workspace's programs that are measured from outside.

use crate::job;
use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Once,
};

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn cargo(subcommand: &str) -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.args([subcommand, "--quiet"]).current_dir(workspace());
    command
}

pub fn run(command: &mut Command) {
    assert!(command.status().unwrap().success(), "{command:?} failed");
}

/// Builds the command and the example engine.
pub fn build() {
    static BUILT: Once = Once::new();
    let targets = ["--release", "--bin", "ringtape", "--example", "engine"];
    BUILT.call_once(|| run(cargo("build").args(targets)));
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

/// What the `ringtape` command prints.
pub fn output(arguments: &[&str], trace: &Path) -> Vec<u8> {
    let output = ringtape(arguments, trace).stdout(Stdio::piped()).output().unwrap();
    assert!(output.status.success(), "ringtape {arguments:?} failed");
    output.stdout
}

/// The example engine, recording into `folder`.
pub fn engine(orders: u64, folder: &Path) -> Command {
    let mut engine = Command::new(built("examples/engine"));
    engine.arg(orders.to_string()).env("RINGTAPE_DIR", folder).stdout(Stdio::null());
    engine
}

/// Has the example engine archive a whole run.
pub fn archive_engine(archive: &Path) {
    let memory = job::memory_folder();
    let mut engine = engine(1_000_000, memory.path());
    run(engine.env("RINGTAPE_ARCHIVE", archive).env("RINGTAPE_WHEN_FULL", "wait"));
}

/// How many events a trace keeps, and how many it lost.
pub fn kept_and_lost(trace: &Path) -> (f64, f64) {
    let info = output(&["info", "--format", "json"], trace);
    let info: serde_json::Value = serde_json::from_slice(&info).unwrap();
    (info["events"].as_f64().unwrap(), info["lost"].as_f64().unwrap())
}
