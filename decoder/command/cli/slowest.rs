//! `ringtape slowest`

use super::{
    Outcome,
    filters::{self, Filters},
    input::Input,
};
use crate::{
    Error, Result,
    print::{
        figures::Format,
        slowest::{Asked, print, screen, text::advise},
        terminal,
    },
};
use ringtape_decoder::{
    source::Trace,
    stats::{Sites, slowest, slowest_recorded, span_name},
};
use ringtape_format::typed;
use ringtape_store::drain::trigger_files;
use std::num::NonZeroUsize;

/// Show the longest spans of a name, and what every thread did meanwhile
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringtape slowest match -n 3
  ringtape slowest match --where symbol=ACME --thread matcher")]
pub struct Arguments {
    /// A span or timer
    name: String,
    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// How many spans to show [default: 5, of which text details those that fit a screen]
    #[arg(long, short = 'n', value_name = "N")]
    count: Option<NonZeroUsize>,
    /// How many events of each thread to show for each span: its first and its last ones
    /// [default: 20, or in text as many as fit a screen]
    #[arg(long, value_name = "N")]
    events: Option<usize>,
    /// Only spans that are still among the events, whose surroundings are likely to be there too
    #[arg(long)]
    from_events: bool,
    /// Only among the last N of the spans that pass the other filters
    #[arg(long, value_name = "N", value_parser = typed::count, help_heading = filters::HEADING)]
    last: Option<u64>,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let trace = open_with_triggers(&arguments.input)?;
    let name = span_name(&trace, &arguments.name)?;
    let window = arguments.filters.spans(&trace, (&name, &arguments.name), arguments.last)?;
    let has_filter = arguments.filters.event_option().is_some()
        || arguments.last.is_some()
        || window.tests_values();
    let is_narrowed = arguments.from_events || arguments.filters.window.is_set() || has_filter;
    let find = if arguments.from_events { slowest_recorded } else { slowest };
    let spans =
        find(&trace, &name, arguments.count.map_or(screen::SPANS, NonZeroUsize::get), &window);
    if spans.is_empty() {
        if Sites::of_span(&trace, &name).some().is_none() && !is_narrowed {
            let advice = "`ringtape hist` shows its values";
            return Err(Error::new(format!("no span or timer has ended under `{name}`; {advice}")));
        }
        let which = if has_filter { " that passes the filters" } else { "" };
        let when = if arguments.filters.window.is_set() { " in that time" } else { "" };
        terminal::remark(format_args!("no span `{name}`{which} is known to have ended{when}"));
    }
    ringtape_decoder::stats::remark_on_spans(&trace, &name);
    let asked = Asked { each_span: arguments.count.is_some(), events: arguments.events };
    let has_gaps = print(&trace, (&name, is_narrowed), &spans, asked, arguments.format)?;
    if has_gaps && !arguments.from_events {
        advise(&name, &spans);
    }
    Ok(Outcome::of_totals(&trace))
}

/// Opens the traces, and the files that their runs' triggers saved.
fn open_with_triggers(input: &Input) -> Result<Trace> {
    let mut trace = input.open()?;
    let saved = Vec::from_iter(trace.runs.iter().flat_map(|run| trigger_files(&run.info)));
    trace.add_files(&saved);
    Ok(trace)
}
