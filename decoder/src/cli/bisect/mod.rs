//! `ringtape bisect`

mod trial;

use super::Outcome;
use crate::{Result, output::terminal};
use ringtape_format::{text::escape, typed};
use std::{ffi::OsString, io::Write, time::Duration};
use trial::Trials;

/// Find the first execution of a debug counter's tag that makes a command fail
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  ringtape bisect fold-constants --timeout 10s -- ./optimiser input.ir"
)]
pub struct Arguments {
    /// The tag that the program passes to `should_execute`
    #[arg(value_parser = checked_tag)]
    tag: String,
    /// Count a run as failed, and kill it, after this long
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    timeout: Option<Duration>,
    /// Show the command's output, on stderr
    #[arg(long, short)]
    verbose: bool,
    /// The command. It fails by any exit status but 0, or by a signal
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

fn checked_tag(typed: &str) -> Result<String, String> {
    match typed.trim() {
        tag if tag.is_empty() || tag.contains([',', '=']) => {
            Err("a tag is not empty, and has no `,` or `=`".into())
        }
        tag => Ok(tag.to_owned()),
    }
}

/// A bare number is seconds, as for `timeout`.
fn timeout(text: &str) -> Result<Duration, String> {
    let time = typed::duration(text)
        .or_else(|error| typed::duration(&format!("{text}s")).or(Err(error)))?;
    if time.is_zero() { Err("every run would fail".to_owned()) } else { Ok(time) }
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let mut trials = Trials::new(&arguments)?;
    let tag = &arguments.tag;
    let (conclusion, outcome) = match search(&mut trials)? {
        Ok(first) => {
            let setting = trials.setting(Some(first)).replace('\'', r"'\''");
            let lines = format!(
                "to reproduce: {}='{setting}'\nthe first failing execution of {tag} is {first}",
                trial::VARIABLE
            );
            (lines, Outcome::Fine)
        }
        Err(why_not) => {
            (format!("the command {}", why_not.replace("TAG", tag)), Outcome::CheckFailed)
        }
    };
    let mut out = terminal::stdout();
    conclusion.lines().try_for_each(|line| writeln!(out, "{}", escape(line)))?;
    out.flush()?;
    Ok(outcome)
}

/// The least number of executions with which the command fails, or why there is none.
fn search(trials: &mut Trials<'_>) -> Result<Result<u64, &'static str>> {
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
