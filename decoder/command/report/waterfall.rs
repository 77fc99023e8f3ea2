//! A slow async span as its tree, with a bar for each span.

use super::{
    Report,
    axis::Axis,
    lanes::{Bar, ROW_HEIGHT, Scale, draw, off_core_keys, off_core_lane, tick},
    words::Text,
};
use crate::print::slowest::request::{MAX_DEPTH, findings, more, title};
use maud::{Markup, html};
use ringtape_decoder::{
    spans::Node,
    stats::{Request, Row, Stretch},
};

const ROWS: usize = 24;

pub fn waterfall(report: &Report<'_>, request: &Request<'_>, off_core: &[Stretch<'_>]) -> Markup {
    let root = &request.tree.nodes[0];
    let scale =
        Scale { start: root.start(), axis: Axis::elapsed(root.end.saturating_sub(root.start())) };
    let indent = |depth: usize| "\u{a0}\u{a0}".repeat(depth.min(MAX_DEPTH));
    html! {
        div.lanes.waterfall {
            @for row in request.rows(ROWS) {
                @match row {
                    Row::Node { node, depth, decides } => {
                        span.mono.own[decides] { (indent(depth)) (Text::line(&title(node))) }
                        svg.lane height=(ROW_HEIGHT) { (mark(node, decides, &scale)) }
                    }
                    Row::More { count, longest, depth } => {
                        span.mono.faint { (indent(depth)) (more(count, longest)) }
                        span {}
                    }
                }
            }
            (off_core_lane(off_core, &scale))
            span {}
            svg height="16" aria-hidden="true" { (scale.axis.labels("0", 12)) }
        }
        p.aside { span.key.bad { "decided the total" } span.key { "other spans" } span.key.tick { "event" } (off_core_keys(off_core)) }
        @for line in findings(report.trace, request) { p { (Text::paragraph(line.trim_start_matches("* "))) } }
    }
}

fn mark(node: &Node<'_>, decides: bool, scale: &Scale) -> Markup {
    if !node.entry().is_span() {
        return tick(&node.record.record(), scale, (0, ROW_HEIGHT));
    }
    let (left, right) = (scale.place(node.start()), scale.place(node.end));
    draw(
        &Bar {
            left,
            right,
            title: title(node),
            duration: node.entry().duration(),
            is_slow: decides,
        },
        0,
    )
}
