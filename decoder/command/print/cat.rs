//! A timeline as lines on stdout: all of it, its last lines, those around matches, or as it grows.

use super::{
    csv::Csv,
    lines::{self, Format, Layout, LineWriter, MatchContext, SearchRole, Sink, Times},
    progress, terminal, tree,
};
use crate::Result;
use ringtape_decoder::{
    source::{Ended, Run, Trace},
    spans::{Parcel, Timeline, Tree, fold_loss},
    stream::{Bookmark, Filter, Grep, Matcher, RecordRef, SpanId},
};
use std::io::Write;

#[derive(Clone, Copy)]
pub struct Options {
    pub format: Format,
    pub time: Times,
    pub source: bool,
    pub ids: bool,
    pub last: Option<u64>,
    /// How many records to show before and after each match.
    pub around: Option<(u64, u64)>,
}

pub struct Cat {
    options: Options,
    grep: Option<Grep>,
    matches: Filter,
    context: Option<MatchContext>,
    /// How many more events to leave out, for `--last`.
    skip: u64,
    /// The time of the last line so far, for `--time delta`.
    previous: Option<u64>,
}

fn remark_on_ending(run: &Run) {
    let (program, pid) = (run.program(), run.info.pid);
    terminal::remark(format_args!("{program}, pid {pid}, {}", run.ending_text()));
}

fn passes(grep: &Option<Grep>, record: &RecordRef<'_, '_>) -> bool {
    grep.as_ref().is_none_or(|grep| grep.matches(record))
}

/// People get the marks of loss folded. Programs get each mark, with its thread and time.
fn for_format<'t: 'p, 'p>(
    parcels: impl Iterator<Item = Parcel<'t>> + Send + 'p,
    format: Format,
    is_filtered: bool,
) -> Box<dyn Iterator<Item = Parcel<'t>> + Send + 'p> {
    if format == Format::Text {
        Box::new(fold_loss(parcels, is_filtered))
    } else {
        Box::new(parcels)
    }
}

impl Cat {
    /// Prints the header, if the format has one.
    pub fn new(options: Options, matches: Filter, grep: Option<Grep>) -> Result<Self> {
        if options.format == Format::Csv {
            let mut csv = Csv::new(terminal::Stdout);
            csv.row(lines::COLUMNS).and_then(|()| csv.flush())?;
        }
        let separator: &[u8] = if options.format == Format::Text { b"--\n" } else { b"" };
        let context =
            options.around.map(|(before, after)| MatchContext::new(before, after, separator));
        Ok(Self { options, grep, matches, context, skip: 0, previous: None })
    }

    pub fn print_all(&mut self, trace: &Trace, filter: Filter) -> Result<()> {
        let filter = self.seek_last(trace, filter, |part| Timeline::new(trace, part));
        self.print(trace, &filter, &mut Timeline::new(trace, &filter))?;
        // Other threads' last events can push a panic out of sight.
        trace.runs.iter().filter(|run| run.ended() == Ended::Panic).for_each(remark_on_ending);
        Ok(())
    }

    /// Prints the tree of each run's span with this id. Returns whether there was any.
    pub fn print_tree(&self, trace: &Trace, id: SpanId) -> Result<bool> {
        let (layout, mut has_any) = (self.layout(trace, &self.matches), false);
        let filter = self.matches.clone().with_grep(self.grep.clone());
        for id in trace.runs.iter().map(|run| SpanId { run: run.index as u32, ..id }) {
            if let Some(found) = Tree::of(trace, id) {
                tree::print(trace, id, &found, &filter, self.options.format, &layout)?;
                has_any = true;
            }
        }
        Ok(has_any)
    }

    fn layout(&self, trace: &Trace, filter: &Filter) -> Layout {
        let mut layout = Layout::new(trace, filter, self.options.time, terminal::has_color());
        (layout.source, layout.ids) = (self.options.source, self.options.ids);
        layout
    }

    /// Narrows the filter to little more than its last events, and notes how many are too many.
    fn seek_last<'t>(
        &mut self,
        trace: &'t Trace,
        filter: Filter,
        read: impl Fn(&Filter) -> Timeline<'t>,
    ) -> Filter {
        let Some(wanted) = self.options.last else { return filter };
        let seek = |filter: &Filter, grep: &Option<Grep>, wanted: u64| {
            let count = |parcel: Parcel<'_>| {
                parcel.iter().filter(|it| it.site.is_some() && passes(grep, it)).count() as u64
            };
            let (part, surplus) = trace.seek_last(filter, wanted, |it| read(it).map(count).sum());
            (part.since, surplus)
        };
        let so_far = self.matches.clone().between(0, filter.until);
        (self.matches.since, self.skip) = seek(&so_far, &self.grep, wanted);
        let mut since = self.matches.since;
        if let Some((before, _)) = self.options.around.filter(|_| since > filter.since) {
            since = seek(&filter.clone().between(0, since), &None, before).0;
        }
        filter.between(since, u64::MAX)
    }

    pub fn follow(&mut self, trace: &mut Trace, filter: Filter) -> Result<()> {
        let mut follower = trace.follow(&filter);
        let read = |part: &Filter| Timeline::resume(follower.trace(), part, Bookmark::default());
        follower.filter.since = self.seek_last(follower.trace(), follower.so_far(), read).since;
        loop {
            let (printed, goes_on) = follower.round(|trace, part, it| self.print(trace, part, it));
            printed?;
            progress::stop();
            if !goes_on {
                break;
            }
            follower.trace().take_remarks().into_iter().for_each(terminal::remark);
        }
        trace.runs.iter().filter(|run| !run.is_alive()).for_each(remark_on_ending);
        Ok(())
    }

    fn print(&mut self, trace: &Trace, filter: &Filter, timeline: &mut Timeline<'_>) -> Result<()> {
        let (format, layout) = (self.options.format, self.layout(trace, filter));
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

    /// Whether `cat` was told to look for something, beyond a time and threads.
    fn is_filtered(&self) -> bool {
        self.grep.is_some() || self.matches.tests_values() || self.matches.tests_sites_or_text()
    }

    /// Prints the records that match. Returns how many events are missing, if the format does not show
    /// that.
    fn print_matches(&mut self, timeline: &mut Timeline<'_>, layout: &Layout) -> Result<u64> {
        let Options { format, time, .. } = self.options;
        let (grep, mut lost) = (self.grep.clone(), 0u64);
        // What depends on earlier records is worked out in order, and the rest on all cores.
        let is_filtered = self.is_filtered();
        let parcels = timeline.map(|mut parcel| {
            parcel.skip_while(|record| {
                let is_skipped = self.skip > 0;
                self.skip -=
                    u64::from(is_skipped && record.site.is_some() && passes(&self.grep, record));
                is_skipped
            });
            parcel
        });
        let parcels = for_format(parcels, format, is_filtered).map(|parcel| {
            let previous = self.previous;
            if time == Times::Delta {
                let last = parcel.iter().rfind(|record| passes(&self.grep, record));
                self.previous = last.map(|record| record.time).or(previous);
            }
            if format == Format::Message {
                lost = parcel.iter().filter_map(|it| it.lost()).fold(lost, u64::saturating_add);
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
        context: &mut MatchContext,
        timeline: &mut Timeline<'_>,
        layout: &Layout,
    ) -> Result<u64> {
        let matcher = Matcher::new(trace, &self.matches);
        let mut writer = LineWriter::new(self.options.format, layout);
        let (mut out, mut buffer, mut lost) = (terminal::Stdout, Vec::new(), 0u64);
        for parcel in for_format(timeline, self.options.format, self.is_filtered()) {
            let role = |record: &RecordRef<'_, '_>| {
                let is_late = record.time >= self.matches.since;
                match is_late && matcher.matches(record) && passes(&self.grep, record) {
                    true if self.skip > 0 => self.skip -= u64::from(record.site.is_some()),
                    true if record.site.is_some() => return SearchRole::Match,
                    true => {
                        lost = lost.saturating_add(record.lost().unwrap_or(0));
                        return SearchRole::Note;
                    }
                    false => {}
                }
                SearchRole::Other
            };
            let times = parcel.iter().map(|record| Some(record.time));
            let times = Vec::from_iter([self.previous].into_iter().chain(times));
            let render = |index: usize, record: &RecordRef<'_, '_>, out: &mut Vec<u8>| {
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
