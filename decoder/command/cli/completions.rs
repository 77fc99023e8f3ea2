//! `ringtape completions`

use super::Outcome;
use crate::{Result, print::terminal};
use clap::CommandFactory;
use std::io::Write;

/// Print a script that completes this command in a shell
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  ringtape completions bash > ~/.local/share/bash-completion/completions/ringtape")]
pub struct Arguments {
    /// The shell to write it for
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    // The generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(
        arguments.shell,
        &mut super::Arguments::command(),
        "ringtape",
        &mut script,
    );
    let mut out = terminal::stdout();
    out.write_all(&script).and_then(|()| out.flush())?;
    Ok(Outcome::Fine)
}
