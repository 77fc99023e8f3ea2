//! `ringtape stats`

mod data;
mod text;

use super::{
    Outcome,
    figures::{self, Format, Sheet},
    filters::Window,
    input::Input,
};
use crate::{
    Result,
    analyze::{BusySite, Covers, Interval, Metrics, Steps, busiest_sites, coverage},
    output::{json, terminal},
    read::Trace,
};
use std::{io::Write, thread, time::Duration};

/// Moves to the top left of a terminal, and clears it.
const CLEAR: &[u8] = b"\x1b[H\x1b[J";

/// Show counters, gauges, histograms and the busiest call sites
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringtape stats --watch
  ringtape stats run.rtar --since 09:30 --until 09:35 --every 10s")]
pub struct Arguments {
    /// The form of the output
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Show each thread's part of every counter and histogram
    #[arg(long)]
    by_thread: bool,
    /// Show change over time, in steps of this length
    #[arg(long, value_name = "TIME", value_parser = figures::length, conflicts_with_all = ["watch", "by_thread"])]
    every: Option<Duration>,
    /// How many call sites to list; with 0, no event is read
    #[arg(long, value_name = "N", default_value = "10")]
    sites: usize,
    /// Refresh until the program ends
    #[arg(long)]
    watch: bool,
    /// How often --watch refreshes
    #[arg(long, value_name = "TIME", value_parser = figures::length, default_value = "1s", requires = "watch")]
    interval: Duration,
    #[command(flatten)]
    window: Window,
    #[command(flatten)]
    input: Input,
}

/// All that one screen, or one JSON object, shows.
struct View<'t> {
    trace: &'t Trace,
    totals: Interval,
    /// What `--watch` showed last.
    earlier: Option<Interval>,
    by_thread: bool,
    sites: Vec<BusySite<'t>>,
    /// Of all sites, listed or not.
    site_bytes: u64,
    sites_cover: Covers,
}

impl<'t> View<'t> {
    fn of_totals(trace: &'t Trace, totals: Interval) -> Self {
        let (earlier, by_thread, sites, site_bytes, sites_cover) = Default::default();
        Self { trace, totals, earlier, by_thread, sites, site_bytes, sites_cover }
    }

    fn new(trace: &'t Trace, arguments: &Arguments, earlier: Option<Interval>) -> Result<Self> {
        let window = arguments.window.selection(trace)?;
        let totals = Interval::of(trace, &window);
        let mut sites =
            if arguments.sites > 0 { busiest_sites(trace, &window) } else { Vec::new() };
        let site_bytes = sites.iter().map(|it| it.bytes).sum();
        sites.truncate(arguments.sites);
        let (by_thread, sites_cover) = (arguments.by_thread, coverage(trace, &window));
        Ok(Self { trace, totals, earlier, by_thread, sites, site_bytes, sites_cover })
    }

    fn metrics(&self) -> &Metrics {
        &self.totals.metrics
    }
}

pub fn run(mut arguments: Arguments) -> Result<Outcome> {
    // Watching stays with one run, even if a newer one starts.
    arguments.input.files = arguments.input.paths()?;
    let mut trace = arguments.input.open()?;
    let mut out = terminal::stdout();
    let mut printer = match arguments.format {
        Format::Text => Printer::Text(&mut out),
        Format::Json => Printer::Json(&mut out),
        Format::Csv => Printer::Csv(Box::new(Sheet::new(&mut out, data::COLUMNS)?)),
    };
    if let Some(length) = arguments.every {
        printer.print_steps(
            &trace,
            Steps::new(&trace, &arguments.window.selection(&trace)?, length)?,
        )?;
        return Ok(figures::outcome(&trace));
    }
    let mut earlier = None;
    loop {
        let view = View::new(&trace, &arguments, earlier)?;
        if let Printer::Text(out) = &mut printer {
            match arguments.watch && terminal::is_terminal() {
                true => out.write_all(CLEAR)?,
                false => out.write_all(if view.earlier.is_some() { b"\n" } else { b"" })?,
            }
        }
        printer.print(&view)?;
        earlier = Some(view.totals);
        // Text has the shortfalls in it.
        let is_last = !(arguments.watch && trace.is_alive());
        match arguments.format {
            Format::Json | Format::Csv if is_last => return Ok(figures::outcome(&trace)),
            _ if is_last => return Ok(Outcome::of(&trace)),
            _ => thread::sleep(arguments.interval),
        }
        trace = arguments.input.open_quietly()?;
    }
}

enum Printer<W: Write> {
    Text(W),
    Json(W),
    Csv(Box<Sheet<'static, W>>),
}

impl<W: Write> Printer<W> {
    fn print(&mut self, view: &View<'_>) -> Result<()> {
        match self {
            Self::Text(out) => text::write(view, out)?,
            Self::Json(out) => json::line(out, &data::as_json(view))?,
            Self::Csv(sheet) => data::rows(view).iter().try_for_each(|row| sheet.row(row))?,
        }
        self.flush()
    }

    fn print_steps(&mut self, trace: &Trace, steps: Steps) -> Result<()> {
        match self {
            Self::Text(out) => text::write_steps(trace, steps.totals(trace), out)?,
            _ => steps.totals(trace).try_for_each(|it| self.print(&View::of_totals(trace, it)))?,
        }
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        Ok(match self {
            Self::Text(out) | Self::Json(out) => out.flush(),
            Self::Csv(sheet) => sheet.flush(),
        }?)
    }
}
