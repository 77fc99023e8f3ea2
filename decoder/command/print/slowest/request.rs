//! A slow span as its tree.

use super::legs;
use crate::print::{figures::owner_text, table::Table, width};
use ringtape_decoder::{
    amount::{self, duration},
    source::Trace,
    spans::{LegKind, Node},
    stats::{
        Owner,
        slowest::{Conduct, Request, Row, Story, ThreadHold},
    },
};
use ringtape_format::{
    link::Outcome,
    text::{self, escape},
};
use std::io::{self, Write};

/// The rows of a tree. With its heading and its verdict, a tree fits one screen.
pub const ROWS: usize = 18;
const MAX_HOLDS: usize = 3;
/// Deeper spans are not indented further.
pub const MAX_DEPTH: usize = 12;
/// How many bytes of a title a row has.
const MAX_TITLE: usize = 100;

/// Writes a span's tree, in about so many `rows`, with at most so many `events`.
pub fn write(
    trace: &Trace,
    story: &Story<'_, '_>,
    request: &Request<'_>,
    rows: usize,
    events: usize,
    out: &mut impl Write,
) -> io::Result<()> {
    let headings = ["", ">start", ">duration", ">busy", ">polls", ""];
    let mut table = Table::new(headings).indented(2).within(width::SCREEN);
    let root = request.tree.root();
    let indent = |depth: usize| "  ".repeat(depth.min(MAX_DEPTH));
    for row in request.rows(rows, events) {
        match row {
            Row::Node(node) => {
                let finish = Some(node.entry().finish).filter(|it| it.polls > 0);
                table.row([
                    if node.decides { "*" } else { "" }.to_owned(),
                    format!("+{}", duration(node.start().saturating_sub(root.start()))),
                    node.entry().duration().map(duration).unwrap_or_default(),
                    finish.map(|it| duration(it.busy)).unwrap_or_default(),
                    finish.map(|it| amount::count(it.polls)).unwrap_or_default(),
                    indent(node.indent) + &title(node),
                ]);
            }
            Row::Leg { leg, depth } => table.row([
                if leg.decides { "*" } else { "" },
                &format!("+{}", duration(leg.start.saturating_sub(root.start()))),
                &duration(leg.duration()),
                "",
                "",
                &(indent(depth) + &legs::title(leg)),
            ]),
            Row::More { count, longest, depth } => {
                table.row(["", "", "", "", "", &(indent(depth) + &more(count, longest))]);
            }
        }
    }
    table.write(out)?;
    writeln!(out, "  * {}", escape(&verdict(request)))?;
    findings(trace, story)
        .iter()
        .try_for_each(|line| width::write_wrapped(&format!("  {line}"), out))?;
    match root.entry().own_id() {
        Some(id) => writeln!(out, "  all of it: ringtape cat --span {id}"),
        None => Ok(()),
    }
}

/// A node's title, with all that is remarkable about the node. Not escaped.
pub fn title(node: &Node<'_>) -> String {
    let (entry, whole) = (node.entry(), node.record.record().title());
    let has_values = !(node.is_start_gone && node.record.payload.is_empty());
    let whole = entry.site.filter(|_| !has_values).map_or(&*whole, |site| &site.name);
    let line = whole.lines().next().unwrap_or("");
    let title = text::abridged(line, MAX_TITLE).into_owned();
    let later = whole.lines().skip(1).count() as u64;
    let later = (later > 0).then(|| amount::counted(later, "more line"));
    let outcome = Some(entry.finish.outcome)
        .filter(|it| !matches!(it, Outcome::Ok | Outcome::Unknown))
        .map(Outcome::as_str);
    let unended = node.is_open.then_some(if entry.is_end_lost {
        "end lost"
    } else {
        "still open at the end"
    });
    let level = entry
        .site
        .map(|it| it.level)
        .filter(|&it| !entry.is_span() && it <= ringtape_decoder::Level::Warn);
    let gone = node.is_start_gone.then_some("its start was overwritten");
    let remarks = Vec::from_iter(
        [level.map(|it| it.as_str()), outcome, unended, gone, later.as_deref()]
            .into_iter()
            .flatten(),
    );
    if remarks.is_empty() { title } else { format!("{title}  [{}]", remarks.join(", ")) }
}

pub fn more(count: u64, longest: Option<u64>) -> String {
    let longest = longest.map(|it| format!(", the longest {}", duration(it)));
    format!("… {} more{}", amount::count(count), longest.unwrap_or_default())
}

/// What decided the request's time, as a sentence. Not escaped.
pub fn verdict(Request { tree, decided_by, .. }: &Request<'_>) -> String {
    let (root, mut names) = (tree.root(), decided_by.path.clone());
    if names.len() > MAX_DEPTH {
        names.splice(MAX_DEPTH / 2..names.len() - MAX_DEPTH / 2, ["…"]);
    }
    let polls = tree.nodes.iter().rfind(|it| it.decides).map_or(0, |it| it.entry().finish.polls);
    let conduct = match decided_by.conduct {
        Some(Conduct::Blocking) => ", in one poll: it blocked its thread".to_owned(),
        Some(Conduct::Busy) => format!(", busy in {}", amount::counted(polls.into(), "poll")),
        Some(Conduct::Waiting) => ", waiting".to_owned(),
        None => String::new(),
    };
    let share =
        decided_by.own_ns as f64 * 100.0 / root.end.saturating_sub(root.start()).max(1) as f64;
    let (names, time) = (names.join(" > "), duration(decided_by.own_ns));
    match &decided_by.leg {
        Some(leg) if leg.kind != LegKind::Stage => {
            format!("{names}: {time} {} ({share:.0}%)", legs::place_of(leg))
        }
        Some(stage) => {
            format!("{names}: {time} of its own ({share:.0}%), {}", legs::place_of(stage))
        }
        None => {
            let nodes = tree.nodes.iter().filter(|it| it.decides);
            let stage = nodes
                .clone()
                .zip(nodes.skip(1))
                .filter_map(|(span, child)| span.legs.get(child.stage?))
                .last();
            let stage = stage.map(|it| format!(", {}", legs::place_of(it))).unwrap_or_default();
            format!("{names}: {time} of its own ({share:.0}%){stage}{conduct}")
        }
    }
}

/// What else there is to say of a request, in sentences. Not escaped.
pub fn findings(trace: &Trace, Story { request, waits, .. }: &Story<'_, '_>) -> Vec<String> {
    let Some(request) = request else { return Vec::new() };
    let root = request.tree.root();
    let mut lines = Vec::from_iter(waits.iter().filter_map(legs::occupation).take(MAX_HOLDS));
    let is_news = |hold: &&ThreadHold<'_>| {
        let middle = hold.start + hold.duration / 2;
        let mut same = waits.iter().filter(|it| it.thread.serial == hold.thread.serial);
        !same.any(|it| (it.start..it.start + it.duration_ns).contains(&middle))
    };
    for hold in request.held_by.iter().filter(is_news).take(MAX_HOLDS) {
        let thread = owner_text(trace, &Owner::of_log(root.entry().run, hold.thread));
        let [length, from] = [hold.duration, hold.start.saturating_sub(root.start())].map(duration);
        let (title, id) = (text::prefix(&hold.title, MAX_TITLE), hold.span_id);
        lines.push(format!(
            "its thread {thread} was held for {length} from +{from} by {title}  [{id}]"
        ));
    }
    if let Some(id) = root.entry().parent_id() {
        let gone = if root.entry().is_parent_gone() { ", whose start was overwritten" } else { "" };
        lines.push(format!(
            "it ran inside {} [{id}]{gone}",
            root.entry().parent_name().unwrap_or("the span")
        ));
    }
    if root.entry().run.is_filtered {
        lines.push("the snapshot's filter may have left out spans".to_owned());
    } else if request.has_gaps && !request.is_thinned {
        lines.push("records of that time are gone, so spans may be missing".to_owned());
    }
    lines
}
