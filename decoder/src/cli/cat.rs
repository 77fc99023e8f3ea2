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
        lines::{self, Context, Format, Layout, LineWriter, Role, Sink, Times},
        terminal,
    },
    source::{Ended, Run, Trace},
    spans::{Follower, Parcel, Timeline},
    stream::{Bookmark, Grep, Kind, Matcher, Record, Selection},
};
use ringtape_format::{filter, run::fact, typed};
use std::io::{self, Write};

/// Where `--help` lists `-A`, `-B` and `-C`.
const AROUND: &str = "Around each match";

/// Print events in time order
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  ringtape cat --last 20
  ringtape cat --where id=4711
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
    fn selections(&self, trace: &Trace) -> Result<(Selection, Selection)> {
        let filters = &self.filters;
        let is_following = self.follow && trace.is_alive();
        if self.around().is_none() && !is_following {
            return filters.selection(trace).map(|it| (it.clone(), it));
        }
        match filters.conditions.check(trace) {
            // The program may yet reach a site that has the field.
            Err(problem) if is_following => terminal::remark(format_args!("so far, {problem}")),
            checked => checked?,
        }
        let any_level = filters.by_time_and_thread(trace)?;
        let by_level = filters.by_level(trace, any_level.clone());
        let matches = filters.conditions.narrow(by_level.clone());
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
    let (matches, selection) = arguments.selections(&trace)?;
    if arguments.format == Format::Csv {
        let mut csv = Csv::new(io::stdout());
        csv.row(lines::CSV_HEADER).and_then(|()| csv.flush())?;
    }
    let separator: &[u8] = if arguments.format == Format::Text { b"--\n" } else { b"" };
    let context = arguments.around().map(|(before, after)| Context::new(before, after, separator));
    let mut cat = Cat { arguments: &arguments, grep, matches, context, skip: 0, previous: None };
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
    matches: Selection,
    context: Option<Context>,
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

fn passes(grep: &Option<Grep>, record: &Record<'_, '_>) -> bool {
    grep.as_ref().is_none_or(|grep| grep.matches(record))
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
        let seek = |selection: &Selection, grep: &Option<Grep>, wanted: u64| {
            let count = |parcel: Parcel<'_>| {
                parcel.iter().filter(|it| it.site.is_some() && passes(grep, it)).count() as u64
            };
            let (part, surplus) =
                trace.seek_last(selection, wanted, |it| read(it).map(count).sum());
            (part.since, surplus)
        };
        let so_far = self.matches.clone().between(0, selection.until);
        (self.matches.since, self.skip) = seek(&so_far, &self.grep, wanted);
        let mut since = self.matches.since;
        if let Some((before, _)) = self.arguments.around().filter(|_| since > selection.since) {
            since = seek(&selection.clone().between(0, since), &None, before).0;
        }
        selection.between(since, u64::MAX)
    }

    fn follow(&mut self, trace: &mut Trace, selection: Selection) -> Result<()> {
        let mut follower = Follower::new(trace, selection);
        let read = |part: &Selection| Timeline::resume(trace, part, Bookmark::default());
        follower.selection.since = self.seek_last(trace, follower.so_far(), read).since;
        loop {
            let (printed, goes_on) =
                follower.round(trace, |trace, part, it| self.print(trace, part, it));
            printed?;
            if !goes_on {
                break;
            }
            Outcome::of(trace);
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
        let lost = match self.context.take() {
            Some(mut context) => {
                let lost = self.print_around(trace, &mut context, timeline, &layout)?;
                self.context = Some(context);
                lost
            }
            None => self.print_matches(timeline, &layout)?,
        };
        if lost > 0 && format == Format::Message {
            terminal::remark(format_args!(
                "{lost} events are missing; --format text shows where and why"
            ));
        }
        Ok(())
    }

    /// Returns how many events are missing, if the format does not show that.
    fn print_matches(&mut self, timeline: &mut Timeline<'_>, layout: &Layout) -> Result<u64> {
        let Arguments { format, time, .. } = *self.arguments;
        let (grep, mut lost) = (self.grep.clone(), 0u64);
        // What depends on earlier records is worked out in order, and the rest on all cores.
        let parcels = timeline.map(|mut parcel| {
            parcel.skip_while(|record| {
                let is_skipped = self.skip > 0;
                self.skip -=
                    u64::from(is_skipped && record.site.is_some() && passes(&self.grep, record));
                is_skipped
            });
            let previous = self.previous;
            if time == Times::Delta {
                let last = parcel.iter().rfind(|record| passes(&self.grep, record));
                self.previous = last.map(|record| record.time).or(previous);
            }
            if format == Format::Message {
                lost = parcel.iter().map(|it| lost_at(&it)).fold(lost, u64::saturating_add);
            }
            (parcel, previous)
        });
        let renderer = || {
            let (grep, mut writer) = (grep.clone(), LineWriter::new(format, layout));
            move |parcel: &Parcel<'_>, previous: Option<u64>, sink: &mut Sink<'_>| {
                let mut records = parcel.iter().filter(|record| passes(&grep, record));
                if format == Format::Csv {
                    // A sink keeps its errors for the end.
                    let mut csv = Csv::new(sink);
                    return drop(records.try_for_each(|it| writer.json.write_row(&it, &mut csv)));
                }
                writer.text.previous = previous;
                for record in records {
                    writer.write(&record, sink.buffer);
                    sink.relieve();
                }
            }
        };
        lines::print(parcels, renderer)?;
        Ok(lost)
    }

    /// As [`Self::print_matches`], with the records around them.
    fn print_around(
        &mut self,
        trace: &Trace,
        context: &mut Context,
        timeline: &mut Timeline<'_>,
        layout: &Layout,
    ) -> Result<u64> {
        let matcher = Matcher::new(trace, &self.matches);
        let mut writer = LineWriter::new(self.arguments.format, layout);
        let (mut out, mut buffer, mut lost) = (io::stdout().lock(), Vec::new(), 0u64);
        for parcel in timeline {
            let role = |record: &Record<'_, '_>| {
                let is_late = record.time >= self.matches.since;
                match is_late && matcher.matches(record) && passes(&self.grep, record) {
                    true if self.skip > 0 => self.skip -= u64::from(record.site.is_some()),
                    true if record.site.is_some() => return Role::Match,
                    true => {
                        lost = lost.saturating_add(lost_at(record));
                        return Role::Note;
                    }
                    false => {}
                }
                Role::Other
            };
            let times = parcel.iter().map(|record| Some(record.time));
            let times = Vec::from_iter([self.previous].into_iter().chain(times));
            let render = |index: usize, record: &Record<'_, '_>, out: &mut Vec<u8>| {
                writer.text.previous = times[index];
                writer.write(record, out);
            };
            context.write(&parcel, role, render, &mut buffer);
            self.previous = times[times.len() - 1];
            out.write_all(&buffer)?;
            buffer.clear();
        }
        context.release_notes(&mut buffer);
        out.write_all(&buffer).and_then(|()| out.flush())?;
        Ok(lost)
    }
}

fn lost_at(record: &Record<'_, '_>) -> u64 {
    if let Kind::Lost { count, .. } = record.kind { count } else { 0 }
}
