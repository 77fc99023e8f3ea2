//! `why` as text, JSON and CSV.

mod advice;
mod findings;
mod headlines;
mod text;
mod wording;

pub use text::lines;

use super::{csv::Sheet, figures::Format, json, terminal, width};
use advice::{omissions, too_few};
use ringtape_decoder::{
    source::Trace,
    stats::why::{Above, Among, Tail, Why},
};
use ringtape_format::text::escape;
use serde_json::{Value, json};
use std::io::{self, Write};
use text::ExampleCommand;

#[rustfmt::skip]
const COLUMNS: &[&str] = &[
    "kind", "cause", "path", "own", "extra_ns", "share", "field", "value", "tail_share", "rest_share",
    "tail_of", "function", "state",
];

pub fn print(
    trace: &Trace,
    answer: &Why,
    above: Above,
    command: ExampleCommand<'_>,
    format: Format,
) -> io::Result<()> {
    let mut out = terminal::stdout();
    let is_worst = above == Above::Missed && answer.tail.among != Among::Misses;
    let above = if is_worst { Above::Worst } else { above };
    if format == Format::Text {
        let lines = lines(trace, answer, above, command);
        // Only the findings are indented. Other lines may hold a command, which must stay whole.
        let write = |line: &String| match line.starts_with(' ') {
            true => width::write_wrapped(line, &mut out),
            false => writeln!(out, "{}", escape(line)),
        };
        return lines.iter().try_for_each(write).and_then(|()| out.flush());
    }
    let warnings =
        [omissions(answer), Vec::from_iter(too_few(answer, &answer.tail, above))].concat();
    let mut all = json!(answer);
    all["warnings"] = [&answer.warnings[..], &warnings].concat().into();
    let example = |tail: &Tail| Value::from(tail.findings.example.as_ref().map(command));
    all["example"] = example(&answer.tail);
    if let Some(window) = &answer.window {
        all["window"]["example"] = example(window);
    }
    if format == Format::Json {
        json::line(&mut out, &all)?;
    } else {
        let mut sheet = Sheet::new(&mut out, COLUMNS)?;
        for tail in [&all, &all["window"]] {
            for (kind, list) in [
                ("cause", "causes"),
                ("function", "functions"),
                ("child", "parts"),
                ("field", "fields"),
                ("shared", "shared"),
            ] {
                for mut row in tail[list].as_array().into_iter().flatten().cloned() {
                    let names =
                        row["path"].as_array().into_iter().flatten().filter_map(Value::as_str);
                    row["path"] = Vec::from_iter(names).join(" > ").into();
                    let kind = if row["stands_out"] == false { "part" } else { kind };
                    (row["kind"], row["tail_of"]) = (kind.into(), tail["tail_of"].clone());
                    sheet.row(&row)?;
                }
            }
        }
        sheet.flush()?;
    }
    out.flush()?;
    warnings.iter().for_each(terminal::remark);
    Ok(())
}
