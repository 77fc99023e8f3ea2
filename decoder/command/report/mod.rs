//! A trace as one HTML page that needs no network.
//!
//! Each list on the page has a cap, and each text from the trace goes through [`words::Text`],
//! which cuts it: so the page's size is bounded. Charts are drawn here, and need no script.

mod alarms;
mod axis;
mod counters;
mod events;
mod frame;
mod in_flight;
mod lanes;
mod listing;
mod runs;
mod series;
mod slowest;
mod strips;
mod survey;
mod tables;
mod timings;
mod waterfall;
mod words;

use crate::print::{
    info::parts::time_zone,
    lines::{Layout, Times},
    stats::View,
    time,
};
use frame::Section;
use maud::{Markup, html};
use ringtape_decoder::{amount::counted, source::Trace, stats::Metrics, stream::Filter};
use std::collections::BTreeSet;
use survey::Survey;
use words::{Text, left_out};

const MAX_PROGRAMS_IN_TITLE: usize = 4;
const MAX_NOTICES: usize = 30;

/// What the sections draw on.
struct Report<'t> {
    trace: &'t Trace,
    metrics: &'t Metrics,
    survey: Survey<'t>,
    /// Names the threads as `cat` does.
    layout: Layout,
}

/// Reads the trace, and returns the page. Its table of events has only those that are `listed`.
pub fn page(trace: &Trace, listed: &Filter) -> String {
    let totals = View::new(trace, trace.stats(&Filter::all(), 0), false);
    let metrics = &totals.stats.totals;
    let latest = listing::latest(trace, &Filter::all());
    let chosen = listed.tests_values().then(|| listing::latest(trace, listed));
    let chosen = chosen.as_ref().unwrap_or(&latest);
    let survey = Survey::take(trace, &timings::charted(metrics), listed, chosen);
    let layout = Layout::new(trace, &Filter::all(), Times::Wall, false);
    let report = Report { trace, metrics, survey, layout };
    let mut slow_spans = Vec::new();
    let slowest = slowest::section(&report, &mut slow_spans);
    let in_flight = || latest.iter().map(|it| &report.survey.runs[it.run.index].in_flight);
    let crashed = in_flight().flat_map(|it| it.spans_ended_in());
    let named =
        Vec::from_iter(crashed.chain(&slow_spans).chain(in_flight().flat_map(|it| &it.spans)));
    let events = listing::section(&report, chosen, &named, listed);
    let runs = if trace.runs.len() == 1 { "Run" } else { "Runs" };
    let sections = [
        Section { id: "runs", title: runs, body: Some(runs::section(&report, &latest)) },
        Section { id: "timings", title: "Timings", body: timings::section(&report) },
        Section { id: "slowest", title: "Slowest spans", body: slowest },
        Section { id: "counters", title: "Counters", body: counters::section(&totals) },
        Section { id: "events", title: "Events", body: Some(events) },
    ];
    // The summary is made last, as reading turns up damage.
    frame::document(&title(trace), &summary(trace, &totals.stats.warnings), &sections).into_string()
}

fn title(trace: &Trace) -> String {
    let programs: BTreeSet<_> = trace.runs.iter().map(runs::program).collect();
    let more = if programs.len() > MAX_PROGRAMS_IN_TITLE { ", …" } else { "" };
    Vec::from_iter(programs.into_iter().take(MAX_PROGRAMS_IN_TITLE)).join(", ") + more
}

fn summary(trace: &Trace, warnings: &[String]) -> Markup {
    let crashed = trace.runs.iter().filter(|run| run.has_failed()).count();
    html! {
        p.faint {
            (time::local_seconds(trace.start())) " · times are in " (time_zone(trace.start()))
            @if trace.runs.len() > 1 {
                " · " (counted(trace.runs.len() as u64, "run"))
                @if crashed > 0 { ", of which " (crashed) " ended badly" }
                " · timings and counters add up over the runs"
            }
        }
        @if trace.is_damaged() {
            p.notice.bad { b { "The trace is damaged." } " This page shows what could be read." }
        }
        @for note in trace.notes.all().iter().chain(warnings.iter().take(MAX_NOTICES)) {
            p.notice.warn { (Text::paragraph(note)) }
        }
        (left_out(warnings.len(), MAX_NOTICES, "warning", "info"))
    }
}
