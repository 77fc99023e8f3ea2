//! `ringtape why`

use super::{Outcome, spans::SpanOptions};
use crate::{
    Result,
    print::{figures::Format, why},
};
use ringtape_decoder::{
    Trace,
    stats::{
        remark_on_spans,
        why::{Above, Example, Why},
    },
};
use ringtape_format::text::ShellWord;

/// Say what sets the slowest spans of a name apart from the rest: stages, children, functions, causes and values
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringtape why match                                  the run's worst against the rest
  ringtape why match --above 2ms --where venue=C")]
pub struct Arguments {
    /// A span
    name: String,
    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Which spans are the slow ones: those above a percentile, or above a time such as 2ms; `worst`
    /// is the whole run's few worst, and then p99 [default: those that missed their deadlines, or else `worst`]
    #[arg(long, value_name = "LIMIT")]
    above: Option<Above>,
    #[command(flatten)]
    spans: SpanOptions,
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let Arguments { name, format, above, spans } = &arguments;
    let trace = spans.input.open()?;
    let above = above.unwrap_or_default();
    let answer = trace.why(name, above, &spans.filter(&trace, name)?)?;
    let command = |example: &Example| example_command(&arguments, &trace, &answer, example);
    why::print(&trace, &answer, above, &command, *format)?;
    remark_on_spans(&trace, &answer.name);
    Ok(Outcome::of_totals(&trace))
}

/// The command that shows an example from the answer.
fn example_command(
    arguments: &Arguments,
    trace: &Trace,
    answer: &Why,
    example: &Example,
) -> String {
    let input = &arguments.spans.input;
    let mut command = format!("ringtape slowest {} -n 1", ShellWord(arguments.name.trim()));
    if !example.is_slowest || answer.is_narrowed {
        // The times are in microseconds. The times of a running program move a little as its clock gets
        // known.
        let (end, margin) = (example.end / 1000, if trace.is_alive() { 1000 } else { 1 });
        command += &format!(" --since {} --until {}", end.saturating_sub(margin), end + margin);
    }
    let runs = input.narrow.runs();
    if runs.program.is_some() || runs.pid.is_some() || !runs.tags.is_empty() {
        command += &format!(" --pid {}", trace.runs[example.run].info.pid);
    }
    let files = input.files.iter().map(|it| format!(" {}", ShellWord(&it.to_string_lossy())));
    command + &String::from_iter(files)
}
