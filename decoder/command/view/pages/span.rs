//! One span: why it took so long, its tree, and what the other threads did meanwhile.

use super::{titled, waterfall::Waterfall};
use crate::{
    Error, Result,
    print::{
        figures::owner_text,
        locks,
        slowest::{causes, lead, request, text},
        stacks, time,
    },
    view::{
        frame::Tab,
        page::Page,
        row::{Place, Row, SpanKey, Target},
        text::{BOLD, GONE},
    },
};
use ringtape_decoder::{
    Filter, Trace,
    amount::duration,
    stats::{slowest::Story, span_name},
};
use ringtape_format::text::ShellWord;

/// How many rows the span's tree has: at first, and on request.
const ROWS: (usize, usize) = (10, 1000);
/// How many records of each thread are drawn in its lane, and how many are listed below.
const DRAWN_EVENTS: usize = 1000;
const LISTED_EVENTS: usize = 6;
/// How many of the span's stacks are shown frame by frame.
const WHOLE_STACKS: usize = 3;
/// How many spans may end at about the same time, and be as long or longer.
const RIVALS: usize = 64;

pub fn span(key: SpanKey, is_long: bool) -> Page {
    let micros = key.end / 1000;
    let window = format!("--since {} --until {}", micros.saturating_sub(1), micros + 1);
    let mut page =
        Page::new(Tab::Timings, format!("slowest {} -n 1 {window}", ShellWord(&key.name)));
    page.longer = (!is_long).then(|| Target::Span { key: key.clone(), is_long: true });
    page.section(0, "the span", move |trace| {
        rows(trace, &key, if is_long { ROWS.1 } else { ROWS.0 })
    })
}

fn rows(trace: &Trace, key: &SpanKey, room: usize) -> Result<Vec<Row>> {
    // The recorder's duration and the reader's times differ a little, more so in a running program.
    let slack = key.duration / 64 + 1_000_000;
    let mut filter =
        Filter::all().between(key.end.saturating_sub(slack), key.end.saturating_add(slack));
    if key.has_site {
        filter = filter.matching(&format!("duration<={}ns", key.duration))?;
    }
    // Its end and its duration tell the span. Its labels would not: its record may have lost them.
    let slowest = trace.slowest(&span_name(trace, &key.name)?, RIVALS, &filter)?;
    let same = slowest.spans.iter().enumerate().filter(|it| it.1.duration == key.duration);
    let Some((index, span)) = same.min_by_key(|it| it.1.end().abs_diff(key.end)) else {
        return Err(Error::new("its records have been overwritten"));
    };
    let mut story = slowest.story(index, DRAWN_EVENTS);
    story.add_surroundings(DRAWN_EVENTS);

    let mut rows = head(trace, &story);
    rows.extend(Waterfall::new(&story).rows(room));
    if let Some(request) = &story.request {
        let findings = [format!("* {}", request::verdict(request))]
            .into_iter()
            .chain(request::findings(trace, &story));
        rows.push(Row::gap());
        rows.extend(findings.map(|line| Row::paragraph(&line)));
    } else {
        let children = Row::printed(|out| text::write_children(&story, out))?;
        rows.extend(titled("where its time went", Row::lines(&children)));
    }
    let folded = stacks::lines(&story.stacks, usize::MAX);
    rows.extend(titled("stacks", folded.iter().map(|it| Row::paragraph(it)).collect()));
    for stack in story.stacks.0.iter().take(WHOLE_STACKS) {
        let title = format!("the stack of {} {}", duration(stack.duration), stack.state.as_str());
        rows.extend(titled(&title, Row::paragraphs(&stack.frames.to_string())));
    }
    let mut others = Vec::new();
    for thread in story.around.threads.iter_mut().filter(|it| !it.is_own) {
        thread.shorten(LISTED_EVENTS);
        let label = owner_text(trace, &thread.owner);
        others.extend(Row::lines(&Row::printed(|out| {
            text::write_thread(&label, span, thread, &[], usize::MAX, out)
        })?));
    }
    rows.extend(titled("meanwhile", others));

    let start = span.record().map_or(Place::Time(span.called()), |it| Place::of(&it));
    let or_start =
        |row: Row| if row.target.is_some() { row } else { row.to(Target::Events(start)) };
    Ok(rows.into_iter().map(or_start).collect())
}

fn head(trace: &Trace, story: &Story<'_, '_>) -> Vec<Row> {
    let (span, message) = (story.span, story.span.message());
    let colon = if message.is_empty() { "" } else { ": " };
    let title = format!("{}  {}{colon}{message}", duration(span.duration), story.name);
    let when = format!(
        "began {}, ended on {}",
        &time::local(span.start)[..26],
        owner_text(trace, &span.thread)
    );
    let mut rows = vec![Row::line(&title).styled(BOLD), Row::line(&when)];
    rows.extend(
        lead::with_stacks(story, Vec::new())
            .iter()
            .chain(&locks::lock_time_text(story))
            .map(|it| Row::paragraph(it)),
    );
    rows.extend(story.is_thinned.then(|| Row::paragraph(text::THINNED).styled(GONE)));
    let advice = story.needs_causes().then(|| causes::advice("RINGTAPE_CAUSES=on", "such spans"));
    rows.extend(advice.map(|it| Row::paragraph(&it).faint()));
    rows
}
