//! `ringtape table`

use super::{Outcome, filters::Filters, input::Input};
use crate::{
    Result, amount,
    print::{figures::Format, rows::Rows, terminal, time::Stamps},
    stats::{Sites, unknown_name},
    stream::{Kind, Merge},
};
use ringtape_format::{
    catalog::{Site, SiteKind},
    value::{MaybeCut, Value},
};

/// The columns of `--origin`. A row's own are identifiers, so they cannot clash.
const ORIGIN: [&str; 3] = ["row.time", "row.pid", "row.thread"];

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
    let is_row = |site: &Site| site.kind == SiteKind::Row;
    let named = |name: &str| Sites::that(&trace, |site| is_row(site) && site.name == name).some();
    let sites =
        named(&arguments.name).or_else(|| named(arguments.name.trim())).ok_or_else(|| {
            unknown_name(
                "table",
                &arguments.name,
                Sites::that(&trace, is_row).iter().map(|it| &it.name),
            )
        })?;
    // The sites of a table may have different columns.
    let mut columns = if arguments.origin { ORIGIN.to_vec() } else { Vec::new() };
    for field in sites.iter().flat_map(|site| &site.fields) {
        if !columns.contains(&&*field.name) {
            columns.push(&field.name);
        }
    }
    let places = sites.table(|site| {
        site.fields
            .iter()
            .map(|it| columns.iter().position(|&name| name == it.name))
            .collect::<Option<Vec<_>>>()
    });

    let format = arguments.format.unwrap_or(if terminal::is_terminal() {
        Format::Text
    } else {
        Format::Csv
    });
    let mut rows = Rows::new(format, &columns, terminal::stdout())?;
    let mut stamps = if format == Format::Text { Stamps::local() } else { Stamps::rfc_3339() };
    let (grep, mut lost) = (arguments.filters.grep()?, 0u64);
    let mut merge = Merge::new(&trace, &sites.select(&arguments.filters.selection(&trace)?));
    while let Some(record) = merge.next() {
        if let Kind::Lost { count, .. } = record.kind {
            lost = lost.saturating_add(count);
        }
        let Some(places) = places.get(&record) else { continue };
        if grep.as_ref().is_some_and(|grep| !grep.matches(&record)) {
            continue;
        }
        let origin = arguments.origin.then(|| (stamps.text(record.time), record.thread.label()));
        let mut cells = vec![Value::Missing; columns.len()];
        if let Some((time, thread)) = &origin {
            let [time, thread] =
                [time, thread].map(|part| Value::Str(MaybeCut { part, cut: false }));
            cells[..3].clone_from_slice(&[
                time,
                Value::Unsigned(record.run.info.pid.into()),
                thread,
            ]);
        }
        places.iter().zip(record.values()).for_each(|(&at, value)| cells[at] = value);
        rows.write(&cells, record.run)?;
    }
    rows.finish()?;
    if lost > 0 {
        let lost = amount::counted(lost, "event");
        terminal::remark(format_args!("rows may be missing: the trace has lost {lost}"));
    }
    Ok(Outcome::of_totals(&trace))
}
