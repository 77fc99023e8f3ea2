//! `ringtape table`

use super::{Outcome, filters::Filters, input::Input};
use crate::{
    Result,
    print::{figures::Format, rows, terminal},
};

/// Print the rows that `row!` recorded for one table
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ringtape table intervals > intervals.csv")]
pub struct Arguments {
    /// The table
    name: String,
    /// The form of the output [default: text on a terminal, else csv]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Start each row with its time, process and thread
    #[arg(long)]
    origin: bool,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let trace = arguments.input.open()?;
    let Arguments { name, format, origin, filters, .. } = arguments;
    let format = format.unwrap_or(if terminal::is_terminal() { Format::Text } else { Format::Csv });
    let filter = filters.checked(&trace)?;
    rows::print(&trace, &filter, &name, origin, format)?;
    Ok(Outcome::of_totals(&trace))
}
