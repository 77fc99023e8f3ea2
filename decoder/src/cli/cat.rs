//! `ringtape cat`

use super::{
    Outcome,
    filters::{self, Filters, OTHERS_OFF},
    input::Input,
};
use crate::{
    Error, Result,
    print::{
        csv::Csv,
        lines::{self, Format, JsonLines, Layout, Sink, TextLines, Times},
        terminal,
    },
    source::{Ended, Run, Trace},
    spans::{Parcel, Timeline},
    stream::{Bookmark, Grep, Kind, Record, Selection},
};
use ringtape_format::{filter, run::fact, typed};
use ringtape_store::sys;
use std::{io, thread, time::Duration};

/// How long `--follow` waits between looks: at first, and once the program has been quiet.
const PAUSES: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(50));

/// How far new anchors may move an event's time, in nanoseconds. It is less than a pause.
const DRIFT: u64 = 1_000_000;

/// Print events in time order
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ringtape cat --last 20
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
    /// Go on printing new events until the program ends
    #[arg(long, short)]
    follow: bool,
    /// Only the last N of the events that pass the other filters
    #[arg(long, short = 'n', value_name = "N", value_parser = typed::count, help_heading = filters::HEADING)]
    last: Option<u64>,
    #[command(flatten)]
    filters: Filters,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: Arguments) -> Result<Outcome> {
    let grep = arguments.filters.grep()?;
    let is_watched = terminal::is_terminal() || arguments.follow;
    let mut trace =
        if is_watched { arguments.input.open_quietly() } else { arguments.input.open() }?;
    if arguments.time == Times::Cpu
        && !trace.runs.iter().any(|run| run.info.facts.contains_key(fact::CPU_TIME))
    {
        return Err(Error::new(
            "no CPU time was recorded; run the program with RINGTAPE_CPU_TIME=1",
        ));
    }
    let selection = arguments.filters.selection(&trace)?;
    if arguments.format == Format::Csv {
        let mut csv = Csv::new(io::stdout());
        csv.row(lines::CSV_HEADER).and_then(|()| csv.flush())?;
    }
    let mut cat = Cat { arguments: &arguments, grep, skip: 0, previous: None };
    if arguments.follow && trace.is_alive() {
        cat.follow(&mut trace, selection)?;
    } else {
        let selection = cat.seek_last(&trace, selection, |part| Timeline::new(&trace, part));
        cat.print(&trace, &selection, &mut Timeline::new(&trace, &selection))?;
        // Other threads' last events can push a panic out of sight.
        trace.runs.iter().filter(|run| run.ended() == Ended::Panic).for_each(remark_on_ending);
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

struct Cat<'a> {
    arguments: &'a Arguments,
    grep: Option<Grep>,
    /// How many more events to leave out, for `--last`.
    skip: u64,
    /// The time of the last line so far, for `--time delta`.
    previous: Option<u64>,
}

fn remark_on_ending(run: &Run) {
    terminal::remark(format_args!(
        "{}, pid {}, {}",
        run.program(),
        run.info.pid,
        run.ending_text()
    ));
}

fn passes(grep: &mut Option<Grep>, record: &Record<'_, '_>) -> bool {
    grep.as_mut().is_none_or(|grep| grep.matches(record))
}

impl Cat<'_> {
    /// Narrows the selection to little more than its last events, and notes how many are too many.
    fn seek_last<'t>(
        &mut self,
        trace: &'t Trace,
        selection: Selection,
        read: impl Fn(&Selection) -> Timeline<'t>,
    ) -> Selection {
        let Some(wanted) = self.arguments.last else { return selection };
        let mut records = wanted.saturating_add(1);
        loop {
            let since = trace.time_of_last(&selection, records);
            let part = selection.clone().between(since.unwrap_or(0), u64::MAX);
            let count = |parcel: Parcel<'_>| {
                parcel.iter().filter(|it| it.site.is_some() && passes(&mut self.grep, it)).count()
                    as u64
            };
            let found: u64 = read(&part).map(count).sum();
            if found > wanted || since.is_none() {
                self.skip = found.saturating_sub(wanted);
                return part;
            }
            records = records.saturating_mul(8);
        }
    }

    /// Prints in rounds. Each goes up to the end that the one before saw: by then no thread can
    /// still add an earlier event.
    fn follow(&mut self, trace: &mut Trace, selection: Selection) -> Result<()> {
        let (until, mut horizon) = (selection.until, trace.end());
        let so_far = selection.clone().between(0, horizon + DRIFT);
        let since = self
            .seek_last(trace, so_far, |it| Timeline::resume(trace, it, Bookmark::default()))
            .since;
        let selection = selection.between(since, until);
        let (mut bookmark, mut pause) = (Bookmark::default(), PAUSES.0);
        loop {
            let is_too_late = sys::now(sys::Clock::Wall) > until;
            thread::sleep(pause);
            trace.refresh();
            let is_last = is_too_late || !trace.is_alive();
            let round = selection.clone().between(0, if is_last { until } else { horizon + DRIFT });
            let mut timeline = Timeline::resume(trace, &round, bookmark);
            self.print(trace, &round, &mut timeline)?;
            bookmark = timeline.into_bookmark();
            if is_last {
                break;
            }
            Outcome::of(trace);
            let end = trace.end();
            pause = if end > horizon { PAUSES.0 } else { (pause * 2).min(PAUSES.1) };
            horizon = horizon.max(end);
            trace.forget(|run, serial| bookmark.next(run, serial));
        }
        trace.runs.iter().filter(|run| !run.is_alive()).for_each(remark_on_ending);
        Ok(())
    }

    fn print(
        &mut self,
        trace: &Trace,
        selection: &Selection,
        timeline: &mut Timeline<'_>,
    ) -> Result<()> {
        let Arguments { format, time, source, .. } = *self.arguments;
        let mut layout = Layout::new(trace, selection, time, terminal::has_color());
        layout.source = source;
        let (grep, is_terminal, mut lost) = (self.grep.clone(), terminal::is_terminal(), 0u64);

        // What depends on earlier records is worked out in order, and the rest on all cores.
        let parcels = timeline.map(|mut parcel| {
            parcel.skip_while(|record| {
                let is_skipped = self.skip > 0;
                self.skip -= u64::from(
                    is_skipped && record.site.is_some() && passes(&mut self.grep, record),
                );
                is_skipped
            });
            let previous = self.previous;
            if time == Times::Delta {
                let last = parcel.iter().rfind(|record| passes(&mut self.grep, record));
                self.previous = last.map(|record| record.time).or(previous);
            }
            for record in parcel.iter().take_while(|_| format == Format::Message) {
                if let Kind::Lost { count, .. } = record.kind {
                    lost = lost.saturating_add(count);
                }
            }
            (parcel, previous)
        });
        let renderer = || {
            let (mut grep, mut text, mut json) =
                (grep.clone(), TextLines::new(&layout), JsonLines::new());
            move |parcel: &Parcel<'_>, previous: Option<u64>, sink: &mut Sink<'_>| {
                let mut records = parcel.iter().filter(|record| passes(&mut grep, record));
                if format == Format::Csv {
                    // A sink keeps its errors for the end.
                    let mut csv = Csv::new(sink);
                    return drop(records.try_for_each(|record| json.write_row(&record, &mut csv)));
                }
                text.previous = previous;
                for record in records {
                    match format {
                        Format::Text => text.write(&record, sink.buffer),
                        Format::Message => lines::write_message(&record, is_terminal, sink.buffer),
                        _ => json.write(&record, sink.buffer),
                    }
                    sink.relieve();
                }
            }
        };
        lines::print(parcels, renderer)?;
        if lost > 0 {
            terminal::remark(format_args!(
                "{lost} events are missing; --format text shows where and why"
            ));
        }
        Ok(())
    }
}
