//! What the tests share: programs that record, and the command that reads what they left.
#![allow(dead_code)]

pub mod perfetto;
mod skips;

#[allow(unused_imports)]
pub use skips::{Need, skip, skips, skips_blocked_stacks};

use serde_json::Value;
use std::{
    env,
    ffi::OsStr,
    fs,
    io::{BufRead, BufReader},
    os::unix::process::ExitStatusExt,
    panic::Location,
    path::{Path, PathBuf},
    process::{self, Child, Command, ExitStatus, Stdio},
    thread,
    time::{Duration, Instant},
};

const CHILD: &str = "TEST_PROGRAM";
/// Sets a program's own lines of stdout apart from the test harness's.
const SAID: &str = "said: ";

/// For tests of what is known of a span whose records are gone.
pub const NO_STORIES: (&str, &str) = ("RINGTAPE_OUTLIERS_SIZE", "0");

/// Whether the C library tells an exit handler the status.
pub const KNOWS_EXIT_STATUS: bool = cfg!(target_env = "gnu");

/// A closure that can be run as a process of its own.
pub struct Program {
    test: String,
    place: String,
}

/// Declares a program. The process runs the same test up to here, then `body`, then exits: so
/// declare programs before the test does anything else. `body` runs on a thread named as the test.
#[track_caller]
pub fn program(body: impl FnOnce()) -> Program {
    let place = Location::caller().to_string();
    if env::var(CHILD).is_ok_and(|wanted| wanted == place) {
        body();
        process::exit(0);
    }
    Program { test: thread::current().name().unwrap().to_owned(), place }
}

/// Declares a program whose test knows which of its spans are the slowest. Where the system allows,
/// its threads go before all other work, so that a busy machine adds no outliers of its own. They must
/// not wait for each other by spinning.
#[track_caller]
pub fn undisturbed_program(body: impl FnOnce()) -> Program {
    program(|| {
        set_real_time(true);
        body();
    })
}

/// Has this thread go before the machine's other work, or no longer. Returns whether it may.
#[allow(unsafe_code)]
pub fn set_real_time(is_on: bool) -> bool {
    let policy = if is_on { libc::SCHED_FIFO } else { libc::SCHED_OTHER };
    // SAFETY: zeros are a valid `sched_param`, which the call only reads.
    unsafe {
        let mut lowest: libc::sched_param = std::mem::zeroed();
        lowest.sched_priority = is_on.into();
        libc::pthread_setschedparam(libc::pthread_self(), policy, &lowest) == 0
    }
}

/// In a program: tells the test something, which [`Running::hear`] or [`Finished::said`] returns.
pub fn say(what: impl std::fmt::Display) {
    println!("\n{SAID}{what}");
}

/// In a program: waits for [`Running::go_on`], or for the test to end.
pub fn pause() {
    let _ = std::io::stdin().read_line(&mut String::new());
}

/// In a program: dies as by `kill -9`.
#[allow(unsafe_code)]
pub fn die() -> ! {
    // SAFETY: it takes no pointer.
    unsafe { libc::raise(libc::SIGKILL) };
    unreachable!()
}

/// The build id of the tests, and so of their programs, in hexadecimal.
pub fn own_build_id() -> String {
    use object::Object;
    let cache = object::ReadCache::new(fs::File::open(env::current_exe().unwrap()).unwrap());
    let id = object::File::parse(&cache).unwrap().build_id().unwrap();
    id.unwrap_or_default().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Waits up to a minute for `condition`.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        thread::sleep(Duration::from_millis(5));
    }
}

/// The words that start `executable`: under emulation, the emulator comes first.
fn launcher(executable: impl AsRef<Path>) -> Vec<String> {
    let emulator = env::var("TEST_EMULATOR").unwrap_or_default();
    let executable = executable.as_ref().to_str().unwrap();
    emulator.split_whitespace().chain([executable]).map(String::from).collect()
}

impl Program {
    /// Its command line, for another command to run.
    pub fn words(&self) -> Vec<String> {
        let mut words = vec!["env".to_owned(), format!("{CHILD}={}", self.place)];
        words.extend(launcher(env::current_exe().unwrap()));
        words.extend(["--exact", &self.test, "--nocapture", "--include-ignored"].map(String::from));
        words
    }
}

/// A trace folder of a test's own, which is also where its commands run.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path().join(name)
    }

    /// The files whose names end in `.extension`, sorted.
    pub fn files(&self, extension: &str) -> Vec<PathBuf> {
        let paths = fs::read_dir(self.path()).unwrap().map(|entry| entry.unwrap().path());
        let mut found: Vec<_> =
            paths.filter(|p| p.extension() == Some(extension.as_ref())).collect();
        found.sort();
        found
    }

    /// Runs a program that archives, and takes a snapshot. Returns the ring file and those two.
    pub fn run_into_each_kind_of_file(&self, program: &Program) -> [String; 3] {
        self.run(program, &[("RINGTAPE_ARCHIVE", "run.rtar")]);
        let ring = self.files("rtape")[0].to_str().unwrap().to_owned();
        self.ringtape(&["snapshot", &ring, "-o", "copy.rtar"]).succeeded();
        [ring, "run.rtar".into(), "copy.rtar".into()]
    }

    /// Any command line, with this as its trace folder and no other setting.
    pub fn command(&self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut words = words.into_iter();
        let mut command = Command::new(words.next().unwrap());
        for (name, _) in env::vars().filter(|(name, _)| name.starts_with("RINGTAPE")) {
            command.env_remove(name);
        }
        command.args(words).current_dir(self.path()).env("RINGTAPE_DIR", self.path());
        command.env("TZ", "UTC").env("RUST_BACKTRACE", "0");
        command
    }

    pub fn program(&self, program: &Program) -> Command {
        self.command(program.words())
    }

    /// Runs a program to its end, however it ends.
    pub fn run(&self, program: &Program, variables: &[(&str, &str)]) -> Finished {
        finish(self.program(program).envs(variables.iter().copied()))
    }

    pub fn start(&self, program: &Program, variables: &[(&str, &str)]) -> Running {
        Running::new(self.program(program).envs(variables.iter().copied()))
    }

    pub fn ringtape_command(&self, arguments: &[&str]) -> Command {
        // Another build of the command, such as the host's for what was written under emulation.
        let other = env::var("TEST_DECODER").map(|path| vec![path]);
        let mut command =
            self.command(other.unwrap_or_else(|_| launcher(env!("CARGO_BIN_EXE_ringtape"))));
        command.args(arguments);
        command
    }

    pub fn ringtape(&self, arguments: &[&str]) -> Finished {
        finish(&mut self.ringtape_command(arguments))
    }

    /// The objects that a command prints under `--format json`. It must succeed.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Vec<Value> {
        self.ringtape(&[arguments, &["--format", "json"]].concat()).succeeded().json()
    }

    /// The messages of the newest trace.
    #[track_caller]
    pub fn messages(&self) -> Vec<String> {
        let output = self.ringtape(&["cat", "--format", "message"]).succeeded();
        output.stdout.lines().map(String::from).collect()
    }
}

/// A process that has ended.
#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

pub fn finish(command: &mut Command) -> Finished {
    let output = command.stdin(Stdio::null()).output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Finished { status: output.status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

impl Finished {
    #[track_caller]
    pub fn exited(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn succeeded(self) -> Self {
        self.exited(0)
    }

    /// Asserts that the program came as far as [`die`].
    #[track_caller]
    pub fn died(self) -> Self {
        assert_eq!(self.status.signal(), Some(libc::SIGKILL), "{}\n{}", self.stdout, self.stderr);
        self
    }

    pub fn said(&self) -> Vec<&str> {
        self.stdout.lines().filter_map(|line| line.strip_prefix(SAID)).collect()
    }

    pub fn json(&self) -> Vec<Value> {
        serde_json::Deserializer::from_str(&self.stdout).into_iter().map(Result::unwrap).collect()
    }
}

/// A process that is killed when this is dropped.
pub struct Running {
    pub child: Child,
    pub stdout: BufReader<process::ChildStdout>,
}

impl Running {
    pub fn new(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// The next thing that the program [says](say).
    #[track_caller]
    pub fn hear(&mut self) -> String {
        let mut lines = (&mut self.stdout).lines().map(Result::unwrap);
        lines.find_map(|line| line.strip_prefix(SAID).map(String::from)).expect("the program ended")
    }

    /// Ends the program's [`pause`].
    pub fn go_on(&mut self) {
        std::io::Write::write_all(self.child.stdin.as_mut().unwrap(), b"\n").unwrap();
    }

    /// Sends SIGKILL, and waits.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub fn wait(&mut self) -> ExitStatus {
        self.child.wait().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}
