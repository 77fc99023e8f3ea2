//! `ringtape bisect`

use super::Outcome;
use crate::{
    Result,
    print::terminal,
    supervise::bisect::{self, Bisection, Trials},
};
use ringtape_format::{text::escape, typed};
use std::{ffi::OsString, io::Write, time::Duration};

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
    let Arguments { tag, timeout, verbose, command } = &arguments;
    let mut trials = Trials::new(Bisection { tag, timeout: *timeout, verbose: *verbose, command })?;
    let (conclusion, outcome) = match bisect::search(&mut trials)? {
        Ok(first) => {
            let setting = trials.setting(Some(first)).replace('\'', r"'\''");
            let lines = format!(
                "to reproduce: {}='{setting}'\nthe first failing execution of {tag} is {first}",
                bisect::VARIABLE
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
