//! `ringtape cat`

use super::{
    Outcome,
    filters::{self, Filters},
    input::Input,
};
use crate::{
    Error, Result,
    manage::set::OTHERS_OFF,
    print::{
        cat::{Cat, Options},
        lines::{Format, Times},
        terminal,
    },
};
use ringtape_decoder::{
    source::Trace,
    stream::{Filter, SpanId},
};
use ringtape_format::{filter, run::fact, typed};

/// Where `--help` lists `-A`, `-B` and `-C`.
const AROUND: &str = "Around each match";

/// Print events in time order
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ringtape cat --last 20
  ringtape cat --where id=4711
  ringtape cat --within id=4711
  ringtape cat --span 3-1042
  ringtape cat --where 'duration>2ms' -B 5
  ringtape cat --follow --level warn --program engine
  ringtape cat run.rtar --since 09:15 --until 09:15:02 --format json")]
pub struct Arguments {
    /// The form of a line
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// What text shows as the time
    #[arg(long, value_enum, ignore_case = true, default_value = "wall")]
    time: Times,
    /// End each line of text with its source file and line
    #[arg(long)]
    source: bool,
    /// End each line of text with the id of its span
    #[arg(long)]
    ids: bool,
    /// Only this span and all that belongs to it, on any thread, as a tree
    #[arg(long, value_name = "ID", conflicts_with_all = ["follow", "last", "after_context", "before_context", "context"])]
    span: Option<SpanId>,
    /// Go on printing new events until the program ends
    #[arg(long, short)]
    follow: bool,
    /// Only the last N of the events that pass the other filters
    #[arg(long, short = 'n', value_name = "N", value_parser = typed::count, help_heading = filters::HEADING)]
    last: Option<u64>,
    #[command(flatten)]
    filters: Filters,
    /// Also N records after each match of --where and --grep, or else of --level and --filter
    #[arg(long, short = 'A', value_name = "N", value_parser = typed::count, help_heading = AROUND)]
    after_context: Option<u64>,
    /// Also N records before each match
    #[arg(long, short = 'B', value_name = "N", value_parser = typed::count, help_heading = AROUND)]
    before_context: Option<u64>,
    /// Also N records before and after each match
    #[arg(long, short = 'C', value_name = "N", value_parser = typed::count, help_heading = AROUND)]
    context: Option<u64>,
    #[command(flatten)]
    input: Input,
}

impl Arguments {
    /// How many records to show before and after each match, if any of the options was given.
    fn around(&self) -> Option<(u64, u64)> {
        let (before, after) = (self.before_context, self.after_context);
        let both = self.context.unwrap_or(0);
        self.context.or(before).or(after).map(|_| (before.unwrap_or(both), after.unwrap_or(both)))
    }

    /// The records that match but for `--grep`, and those that may be shown around them.
    fn matches_and_shown(&self, trace: &Trace) -> Result<(Filter, Filter)> {
        let filters = &self.filters;
        let is_following = self.follow && trace.is_alive();
        if self.around().is_none() && !is_following {
            return filters.without_grep(trace).map(|it| (it.clone(), it));
        }
        if is_following && filters.conditions.waits_for_ends() {
            return Err(Error::new(
                "--follow shows the records in a span before it ends, so --within cannot ask how it ended",
            ));
        }
        match filters.conditions.check(trace) {
            // The program may yet reach a site that has the field.
            Err(problem) if is_following => terminal::remark(format_args!("so far, {problem}")),
            checked => checked?,
        }
        let any_level = filters.by_time_and_thread(trace)?;
        let by_level = filters.by_level(trace, any_level.clone())?;
        let matches = filters.conditions.narrow(trace, by_level.clone());
        let shown = match self.around() {
            None => matches.clone(),
            Some(_) if filters.tests_values() => by_level,
            Some(_) => any_level,
        };
        Ok((matches, shown))
    }
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let grep = arguments.filters.grep()?;
    let mut trace = arguments.input.open()?;
    if arguments.time == Times::Cpu
        && !trace.runs.iter().any(|run| run.info.facts.contains_key(fact::CPU_TIME))
    {
        return Err(Error::new(
            "no CPU time was recorded; run the program with RINGTAPE_CPU_TIME=1",
        ));
    }
    let (matches, shown) = arguments.matches_and_shown(&trace)?;
    let Arguments { format, time, source, ids, last, .. } = arguments;
    let options = Options { format, time, source, ids, last, around: arguments.around() };
    let mut cat = Cat::new(options, matches, grep)?;
    if let Some(id) = arguments.span {
        if !cat.print_tree(&trace, id)? {
            let is_whole = trace.runs.iter().all(|run| run.lost() == 0);
            let gone = if is_whole { "" } else { ", or all its records were overwritten" };
            return Err(Error::new(format!(
                "there is no span {id}{gone}; `cat --ids` shows the ids"
            )));
        }
    } else if arguments.follow && trace.is_alive() {
        cat.follow(&mut trace, shown)?;
    } else {
        cat.print_all(&trace, shown)?;
        for run in trace.runs.iter().filter(|run| run.status.written == 0) {
            let filter = run.status.filters.last().map_or("", |it| &it.filter);
            if filter::turns_others_off(filter) {
                terminal::remark(format_args!(
                    "nothing passed the filter `{filter}`; {OTHERS_OFF}"
                ));
            }
        }
    }
    Ok(Outcome::of(&trace))
}
