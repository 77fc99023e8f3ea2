//! Runs a command again and again, to find the execution of a debug counter's tag that breaks it.

use crate::{Error, Result, print::terminal};
use ringtape_format::typed;
use ringtape_store::Context;
use std::{
    env,
    ffi::OsString,
    fs, io,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};
use tempfile::TempDir;

pub const VARIABLE: &str = "RINGTAPE_DEBUG_COUNTER";
/// Names a file that the program appends `<count> <tag>` to, at each power of two and at exit.
const MARK_VARIABLE: &str = "RINGTAPE_DEBUG_COUNTER_MARK";

pub struct Bisection<'a> {
    pub tag: &'a str,
    pub timeout: Option<Duration>,
    /// Whether the command's output is shown.
    pub verbose: bool,
    pub command: &'a [OsString],
}

pub struct Trial {
    pub failed: bool,
    /// The highest count of the tag that any of the trial's processes reported.
    pub counted: u64,
}

pub struct Trials<'a> {
    arguments: Bisection<'a>,
    /// The user's settings of other tags.
    others: Vec<String>,
    scratch: TempDir,
    interrupted: Arc<AtomicBool>,
}

/// The least number of executions with which the command fails, or why there is none.
pub fn search(trials: &mut Trials<'_>) -> Result<Result<u64, &'static str>> {
    let all = trials.run(None)?;
    if all.counted == 0 {
        return Ok(Err("never reaches the tag TAG"));
    } else if !all.failed {
        return Ok(Err("never fails, even with every execution of TAG"));
    } else if trials.run(Some(0))?.failed {
        return Ok(Err("always fails, even with no execution of TAG"));
    }
    // A run that dies has reported its count up to the last power of two.
    let bound = all.counted.saturating_add(1).checked_next_power_of_two().unwrap_or(1 << 63) - 1;
    let (mut good, mut bad) = (0, bound);
    while bad - good > 1 {
        let middle = good + (bad - good) / 2;
        if trials.run(Some(middle))?.failed { bad = middle } else { good = middle }
    }
    if bad == bound && !trials.run(Some(bad))?.failed {
        return Ok(Err("does not fail the same way each time, so TAG cannot be bisected"));
    }
    Ok(Ok(bad))
}

impl<'a> Trials<'a> {
    pub fn new(arguments: Bisection<'a>) -> Result<Self> {
        let ours = ["skip", "count"].map(|part| format!("{}-{part}", arguments.tag));
        let is_other = |item: &&str| {
            let name = item.split('=').next().unwrap_or_default().trim();
            !ours.iter().any(|our| our == name)
        };
        let setting = env::var(VARIABLE).unwrap_or_default();
        let others = typed::items(&setting).filter(is_other).map(String::from).collect();
        let scratch = TempDir::with_prefix("ringtape-bisect-")
            .context("create a folder in", &env::temp_dir())?;
        // The command has a process group of its own, which the terminal's signals do not reach.
        let interrupted = Arc::<AtomicBool>::default();
        for &signal in STOPPING {
            signal_hook::flag::register(signal, interrupted.clone()).map_err(Error::new)?;
        }
        Ok(Self { arguments, others, scratch, interrupted })
    }

    /// The value of [`VARIABLE`] that allows `count` executions, or all.
    pub fn setting(&self, count: Option<u64>) -> String {
        let (tag, count) = (&self.arguments.tag, count.map_or(-1, |count| count as i64));
        [&self.others[..], &[format!("{tag}-skip=0,{tag}-count={count}")]].concat().join(",")
    }

    pub fn run(&mut self, count: Option<u64>) -> Result<Trial> {
        let marks = self.scratch.path().join("marks");
        fs::write(&marks, "").context("create", &marks)?;
        let program = Path::new(&self.arguments.command[0]);
        let mut child = self.command(count, &marks).spawn().context("run", program)?;
        let status = self.wait(&mut child).context("wait for", program)?;
        if self.interrupted.load(Relaxed) {
            return Err(Error::new("interrupted"));
        }
        let verdict = match status {
            Some(status) if status.success() => "passes".to_owned(),
            Some(status) => format!("fails ({status})"),
            None => "fails (timed out)".to_owned(),
        };
        let which = count.map_or("all".to_owned(), |count| format!("the first {count}"));
        terminal::remark(format_args!("with {which} it {verdict}"));

        let marks = fs::read(&marks).context("read", &marks)?;
        let count_of = |line: &str| {
            line.split_once(' ').filter(|(_, tag)| *tag == self.arguments.tag)?.0.parse().ok()
        };
        let counted = String::from_utf8_lossy(&marks).lines().filter_map(count_of).max();
        Ok(Trial { failed: status.is_none_or(|it| !it.success()), counted: counted.unwrap_or(0) })
    }

    fn command(&self, count: Option<u64>, marks: &Path) -> Command {
        let mut command = Command::new(&self.arguments.command[0]);
        command.args(&self.arguments.command[1..]);
        command.env(VARIABLE, self.setting(count)).env(MARK_VARIABLE, marks);
        // Dozens of runs would push the crash under study out of the trace folder.
        if env::var_os("RINGTAPE_DIR").is_none_or(|folder| folder.is_empty()) {
            command.env("RINGTAPE_DIR", self.scratch.path());
        }
        let output = || if self.arguments.verbose { io::stderr().into() } else { Stdio::null() };
        command.stdin(Stdio::null()).stdout(output()).stderr(output());
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command
    }

    /// Waits for the command. Returns its status, or `None` if it had to be killed.
    fn wait(&self, child: &mut Child) -> io::Result<Option<ExitStatus>> {
        let start = Instant::now();
        loop {
            let is_late = self.arguments.timeout.is_some_and(|limit| start.elapsed() > limit);
            if let Some(status) = child.try_wait()? {
                return Ok(Some(status));
            } else if is_late || self.interrupted.load(Relaxed) {
                kill_with_descendants(child)?;
                return child.wait().map(|_| None);
            }
            thread::sleep((start.elapsed() / 8).min(Duration::from_millis(20)));
        }
    }
}

#[cfg(unix)]
const STOPPING: &[i32] = {
    use signal_hook::consts::*;
    &[SIGINT, SIGTERM, SIGHUP, SIGQUIT]
};
#[cfg(not(unix))]
const STOPPING: &[i32] = signal_hook::consts::TERM_SIGNALS;

fn kill_with_descendants(child: &mut Child) -> io::Result<()> {
    #[cfg(unix)]
    {
        use rustix::process::{Pid, Signal, kill_process_group};
        // The child has not been waited for, so its id is still its own. It may have left its group.
        let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
    }
    child.kill()
}
