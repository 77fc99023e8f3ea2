//! A slow async span as its tree.

use crate::print::{figures::owner_text, table::Table};
use ringtape_decoder::{
    amount::{self, duration},
    source::Trace,
    spans::Node,
    stats::{Conduct, Owner, Request, Row},
};
use ringtape_format::{
    link::Outcome,
    text::{self, escape},
};
use serde_json::{Value, json};
use std::io::{self, Write};

/// With its heading and its verdict, a tree fits one screen.
pub const ROWS: usize = 18;
const MAX_HOLDS: usize = 3;
/// Deeper spans are not indented further.
pub const MAX_DEPTH: usize = 12;
/// How many bytes of a title a row has.
const MAX_TITLE: usize = 100;

pub fn write(trace: &Trace, request: &Request<'_>, out: &mut impl Write) -> io::Result<()> {
    let (root, mut table) = (
        &request.tree.nodes[0],
        Table::new(["", ">start", ">duration", ">busy", ">polls", ""]).indented(2),
    );
    let indent = |depth: usize| "  ".repeat(depth.min(MAX_DEPTH));
    for row in request.rows(ROWS) {
        match row {
            Row::Node { node, depth, decides } => {
                let finish = Some(node.entry().finish).filter(|it| it.polls > 0);
                table.row([
                    if decides { "*" } else { "" }.to_owned(),
                    format!("+{}", duration(node.start().saturating_sub(root.start()))),
                    node.entry().duration().map(duration).unwrap_or_default(),
                    finish.map(|it| duration(it.busy)).unwrap_or_default(),
                    finish.map(|it| amount::count(it.polls)).unwrap_or_default(),
                    indent(depth) + &title(node),
                ]);
            }
            Row::More { count, longest, depth } => {
                table.row(["", "", "", "", "", &(indent(depth) + &more(count, longest))]);
            }
        }
    }
    table.write(out)?;
    findings(trace, request).iter().try_for_each(|line| writeln!(out, "  {}", escape(line)))?;
    match root.entry().own_id() {
        Some(id) => writeln!(out, "  all of it: ringtape cat --span {id}"),
        None => Ok(()),
    }
}

/// With all that is remarkable about it. Not escaped.
pub fn title(node: &Node<'_>) -> String {
    let (entry, whole) = (node.entry(), node.record.record().title());
    let has_values = !(node.is_start_gone && node.record.payload.is_empty());
    let whole = entry.site.filter(|_| !has_values).map_or(&*whole, |site| &site.name);
    let line = whole.lines().next().unwrap_or("");
    let mut title = text::abridged(line, MAX_TITLE).into_owned();
    title.push_str(if line.len() < whole.len() { text::CUT_MARK } else { "" });
    let outcome = Some(entry.finish.outcome)
        .filter(|it| !matches!(it, Outcome::Ok | Outcome::Unknown))
        .map(Outcome::as_str);
    let unended =
        (entry.is_span() && entry.duration().is_none()).then_some("still open at the end");
    let level = entry
        .site
        .map(|it| it.level)
        .filter(|&it| !entry.is_span() && it <= ringtape_decoder::Level::Warn);
    let gone = node.is_start_gone.then_some("its start was overwritten");
    let remarks =
        Vec::from_iter([level.map(|it| it.as_str()), outcome, unended, gone].into_iter().flatten());
    if remarks.is_empty() { title } else { format!("{title}  [{}]", remarks.join(", ")) }
}

pub fn more(count: u64, longest: Option<u64>) -> String {
    let longest = longest.map(|it| format!(", the longest {}", duration(it)));
    format!("… {} more{}", amount::count(count), longest.unwrap_or_default())
}

/// What decided its time, in sentences. Not escaped.
pub fn findings(trace: &Trace, request: &Request<'_>) -> Vec<String> {
    let (nodes, culprit) = (&request.tree.nodes, request.culprit().entry());
    let root = &nodes[0];
    let mut names =
        Vec::from_iter(request.chain.iter().filter_map(|&at| Some(&*nodes[at].entry().site?.name)));
    if names.len() > MAX_DEPTH {
        names.splice(MAX_DEPTH / 2..names.len() - MAX_DEPTH / 2, ["…"]);
    }
    let conduct = match request.conduct() {
        Some(Conduct::Blocking) => ", in one poll: it blocked its thread".to_owned(),
        Some(Conduct::Busy) => {
            format!(", busy in {}", amount::counted(culprit.finish.polls.into(), "poll"))
        }
        Some(Conduct::Waiting) => ", waiting".to_owned(),
        None => String::new(),
    };
    let share =
        request.own_time as f64 * 100.0 / root.end.saturating_sub(root.start()).max(1) as f64;
    let own = duration(request.own_time);
    let mut lines =
        vec![format!("* {}: {own} of its own ({share:.0}%){conduct}", names.join(" > "))];
    for hold in request.holds.iter().take(MAX_HOLDS) {
        let thread = owner_text(trace, &Owner::of_log(culprit.run, hold.thread));
        let (length, from) =
            (duration(hold.end - hold.start), duration(hold.start.saturating_sub(root.start())));
        let title = text::prefix(&hold.title, MAX_TITLE);
        lines.push(format!(
            "its thread {thread} was held for {length} from +{from} by {title}  [{}]",
            hold.span
        ));
    }
    if let Some(id) = root.entry().parent_id() {
        let gone = if root.entry().is_parent_gone() { ", whose start was overwritten" } else { "" };
        lines.push(format!(
            "it ran inside {} [{id}]{gone}",
            root.entry().parent_name().unwrap_or("the span")
        ));
    }
    lines.extend(
        request
            .has_gaps
            .then(|| "records of that time are gone, so spans may be missing".to_owned()),
    );
    lines
}

pub fn as_json(request: &Request<'_>) -> Value {
    let nodes = &request.tree.nodes;
    let node = |(at, depth): (usize, usize)| {
        let mut object = json!(nodes[at].record);
        object["tree_depth"] = depth.into();
        object["decides"] = (request.chain.get(depth) == Some(&at)).into();
        object["start_overwritten"] = nodes[at].is_start_gone.into();
        object["omitted"] = nodes[at].omitted.into();
        object
    };
    let holds = request.holds.iter().map(|it| {
        json!({
            "span_id": it.span.to_string(),
            "title": it.title,
            "tid": it.thread.tid,
            "time_ns": it.start.to_string(),
            "duration_ns": it.end - it.start,
        })
    });
    let chain = request.chain.iter().filter_map(|&at| Some(&nodes[at].entry().site?.name));
    let root = nodes[0].entry();
    let polled = Some(root.finish).filter(|it| it.polls > 0);
    json!({
        "span_id": root.own_id().map(|id| id.to_string()),
        "parent_id": root.parent_id().map(|id| id.to_string()),
        "outcome": root.duration().map(|_| root.finish.outcome.as_str()),
        "busy_ns": polled.map(|it| it.busy),
        "polls": polled.map(|it| it.polls),
        "tree": Vec::from_iter(request.tree.rows().map(node)),
        "decided_by": {
            "path": Vec::from_iter(chain),
            "own_ns": request.own_time,
            "conduct": request.conduct().map(Conduct::as_str),
        },
        "held_by": Vec::from_iter(holds),
    })
}
