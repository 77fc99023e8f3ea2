//! `ringtape why`

use super::{
    Outcome,
    filters::{self, Filters},
    input::Input,
};
use crate::{
    Error, Result,
    print::{figures::Format, terminal, why},
};
use ringtape_decoder::{
    source::Trace,
    stats::{
        Sites, span_name,
        why::{Above, Answer, Example, explain},
    },
};
use ringtape_format::typed;
use std::io::Write;

/// Say what sets the slowest spans of a name apart from the rest: children, causes and values
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringtape why match                                  the slowest 1% against the rest
  ringtape why match --above 2ms --where venue=C")]
pub struct Arguments {
    /// A span
    name: String,
    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Which spans are the slow ones: those above a percentile, or above a time such as 2ms
    #[arg(long, value_name = "LIMIT", default_value = "p99")]
    above: Above,
    /// Only the last N of the spans that pass the other filters
    #[arg(long, value_name = "N", value_parser = typed::count, help_heading = filters::HEADING)]
    last: Option<u64>,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let trace = arguments.input.open()?;
    let name = span_name(&trace, &arguments.name)?;
    if Sites::of_span(&trace, &name).some().is_none() {
        let advice = "`ringtape hist` shows its values";
        return Err(Error::new(format!(
            "`{name}` has no span among the events, only totals; {advice}"
        )));
    }
    let window = arguments.filters.spans(&trace, (&name, &arguments.name), arguments.last)?;
    let answer = explain(&trace, &name, &window, arguments.above);
    let is_narrowed = arguments.filters.event_option().is_some()
        || arguments.filters.window.is_set()
        || arguments.last.is_some()
        || window.tests_values();
    let example = answer.findings.example.as_ref().map(|example| {
        let options = finding(&trace, &answer, example, is_narrowed);
        slowest_command(&arguments, &trace, example, &options)
    });
    let mut out = terminal::stdout();
    let asked = why::Asked { name: &name, is_narrowed, example: example.as_deref() };
    why::write(&trace, &answer, (arguments.format, asked), &mut out)?;
    out.flush()?;
    ringtape_decoder::stats::remark_on_spans(&trace, &name);
    Ok(Outcome::of_totals(&trace))
}

/// The options with which `slowest` finds the example.
fn finding(trace: &Trace, answer: &Answer, example: &Example, is_narrowed: bool) -> String {
    if example.is_slowest && !is_narrowed && !answer.coverage.has_loss() {
        return "-n 1".to_owned();
    }
    // In microseconds. The times of a running program move a little as its clock gets known.
    let (end, margin) = (example.end / 1000, if trace.is_alive() { 1000 } else { 1 });
    format!("-n 1 --since {} --until {}", end.saturating_sub(margin), end + margin)
}

fn slowest_command(
    arguments: &Arguments,
    trace: &Trace,
    example: &Example,
    options: &str,
) -> String {
    let mut command = format!("ringtape slowest {} {options}", quoted(arguments.name.trim()));
    let runs = arguments.input.narrow.runs();
    if runs.program.is_some() || runs.pid.is_some() || !runs.tags.is_empty() {
        command += &format!(" --pid {}", trace.runs[example.run].info.pid);
    }
    let files = arguments.input.files.iter().map(|it| quoted(&it.to_string_lossy()));
    files.fold(command, |command, file| command + " " + &file)
}

/// As a shell takes it for one word.
fn quoted(word: &str) -> String {
    ringtape_format::text::ShellWord(word).to_string()
}
