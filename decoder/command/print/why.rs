//! `why` as text, JSON and CSV.

use super::{
    coverage::{coverage_notes, coverage_text},
    csv::Sheet,
    figures::Format,
    groups::key_text,
    json,
    slowest::causes::{self, as_typed},
    terminal,
};
use ringtape_decoder::{
    amount::{count, counted, duration},
    source::Trace,
    stats::{
        slowest::USUAL_CAUSES_ABOVE,
        why::{
            Above, Among, CauseShare, Child, ENOUGH, Example, FieldHolder, MAX_COLUMNS, Pattern,
            Tail, Why,
        },
    },
};
use ringtape_format::{run::fact, text::escape};
use serde_json::{Value, json};
use std::io::{self, Write};

/// How many children, and how many values, text lists.
const LISTED: usize = 5;
/// How many characters of a value it shows.
const MAX_VALUE: usize = 60;

#[rustfmt::skip]
const COLUMNS: &[&str] = &[
    "kind", "cause", "path", "own", "extra_ns", "share", "field", "value", "tail_share", "rest_share",
    "tail_of",
];

type Command<'a> = &'a dyn Fn(&Example) -> String;

/// `command` gives the command that shows one of the slow spans.
pub fn print(
    trace: &Trace,
    answer: &Why,
    above: Above,
    command: Command<'_>,
    format: Format,
) -> io::Result<()> {
    let mut out = terminal::stdout();
    if format == Format::Text {
        let lines = lines(trace, answer, above, command);
        return lines
            .iter()
            .try_for_each(|line| writeln!(out, "{}", escape(line)))
            .and_then(|()| out.flush());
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
            for (kind, list) in [("cause", "causes"), ("child", "children"), ("field", "fields")] {
                for mut row in tail[list].as_array().into_iter().flatten().cloned() {
                    let names =
                        row["path"].as_array().into_iter().flatten().filter_map(Value::as_str);
                    row["path"] = Vec::from_iter(names).join(" > ").into();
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

/// Not escaped.
fn lines(trace: &Trace, answer: &Why, above: Above, command: Command<'_>) -> Vec<String> {
    let chosen = if answer.is_narrowed { " chosen" } else { "" };
    let (spans, extent) = (counted(answer.spans, "span"), coverage_text(trace, &answer.coverage));
    let mut lines = vec![format!("{}: {spans}{chosen} in {extent}", answer.name)];
    lines.extend(omissions(answer));
    let Why { tail, window, .. } = answer;
    for tail in [tail].into_iter().chain(window.iter().filter(|it| it.is_compared)) {
        lines.push(String::new());
        if tail.is_compared {
            lines.push(headline(answer, tail));
            let findings = [children(tail), Vec::from_iter(causes(tail)), fields(tail)].concat();
            lines.extend(findings.iter().map(|line| format!("  {line}")));
            lines.extend(window.is_none().then(String::new));
        }
        lines.extend(too_few(answer, tail, above));
        lines.extend(advice_on_causes(trace, tail));
        if let Some((few, above)) = tail.far_out.filter(|_| tail.findings.fields.is_empty()) {
            let (few, above) = (count(few), as_typed(above));
            lines.push(format!("{few} of them have most of the extra time: try --above {above}"));
        }
        if let Some(example) = &tail.findings.example {
            lines.push(format!(
                "one that took {}: {}",
                duration(example.duration),
                command(example)
            ));
        }
    }
    lines
}

/// Whether a tail has spans from before the window, of which only the stories are left.
fn is_kept(answer: &Why, tail: &Tail) -> bool {
    answer.window.is_some() && std::ptr::eq(tail, &answer.tail)
}

fn headline(answer: &Why, tail: &Tail) -> String {
    let [above, extra] = [tail.above_ns, tail.extra_ns].map(duration);
    let [slow, rest] = tail.means.map(duration);
    if is_kept(answer, tail) {
        let whose = if tail.among == Among::Run { "the whole run's" } else { "the" };
        let count = count(tail.count);
        return format!(
            "{whose} {count} worst (above {above}) take {extra} more: {slow} on average, against {rest} in the window"
        );
    }
    let whose = if answer.coverage.has_loss() { "in the window, the" } else { "the" };
    let (about, spans) = (if tail.is_exact { "" } else { "about " }, counted(tail.count, "span"));
    let share = percent(tail.count as f64 / answer.spans as f64);
    format!(
        "{whose} slowest {share} ({about}{spans} above {above}) take {extra} more: {slow} on average, against {rest}"
    )
}

fn children(tail: &Tail) -> Vec<String> {
    let place = |it: &Child| match it.path.join(" > ") {
        _ if it.path.is_empty() => "its own time, outside any child".to_owned(),
        path if it.is_own_time => format!("{path}, outside its children"),
        path => path,
    };
    let line = |it: &Child| {
        format!("{} of that is in {} ({})", percent(it.share), place(it), duration(it.extra_ns))
    };
    match (&tail.findings.children[..], &tail.findings.largest_part) {
        ([], None) => vec!["it has no child spans to tell where".to_owned()],
        ([], Some(it)) => {
            let (share, usual) = (percent(it.share), percent(it.usual_share));
            let place = place(it);
            vec![format!(
                "no child stands out; {share} of that, and {usual} of the usual time, is in {place}"
            )]
        }
        (all, _) => listed(all, line),
    }
}

fn causes(tail: &Tail) -> Option<String> {
    let part = |it: &CauseShare| format!("{} {}", percent(it.share), causes::name(it.cause));
    let parts = Vec::from_iter(tail.findings.causes.iter().map(part));
    (!parts.is_empty()).then(|| format!("their time by cause: {}", parts.join(", ")))
}

/// If there are no causes, and no child has most of the extra time.
fn advice_on_causes(trace: &Trace, tail: &Tail) -> Option<String> {
    let in_children = tail.findings.children.iter().filter(|it| !it.is_own_time);
    let is_explained = in_children.map(|it| it.share).sum::<f64>() > 0.5;
    if !tail.is_compared || !tail.findings.causes.is_empty() || is_explained {
        return None;
    }
    let fact = |key| trace.runs.iter().find_map(|run| run.info.facts.get(key));
    let least = fact(fact::CAUSES_ABOVE).and_then(|it| str::from_utf8(it).ok()?.parse().ok());
    let is_below = tail.means[0] < least.unwrap_or(USUAL_CAUSES_ABOVE);
    let lower = format!("RINGTAPE_CAUSES_ABOVE={}", as_typed(tail.above_ns));
    let settings = match (fact(fact::CAUSES).or(fact(fact::CAUSES_NOTE)), is_below) {
        (None, false) => "RINGTAPE_CAUSES=on".to_owned(),
        (None, true) => format!("RINGTAPE_CAUSES=on {lower}"),
        (Some(_), true) => lower,
        (Some(_), false) => return None,
    };
    Some(causes::advice(&settings, "they"))
}

fn fields(tail: &Tail) -> Vec<String> {
    let line = |it: &Pattern| {
        let mut value = key_text(&it.value.1);
        if let Some((at, _)) = value.char_indices().nth(MAX_VALUE) {
            value.replace_range(at.., "…");
        }
        let (name, relation) = (&it.field.name, it.value.0.as_str());
        let argument = if name.parse::<usize>().is_ok() { "argument " } else { "" };
        let has = format!("{argument}{name}{relation}{value}");
        let what = match &it.field.holder {
            _ if it.field.is_thread() => format!("began on thread {value}"),
            None => format!("have {has}"),
            Some(FieldHolder::Child(path)) => format!("have {has} in {}", path.join(" > ")),
            Some(FieldHolder::Around(scope)) => format!("are inside `{scope}` with {has}"),
        };
        let tail = if it.tail_share == 1.0 { "all".to_owned() } else { percent(it.tail_share) };
        let rest = if it.rest_share == 0.0 { "0%".to_owned() } else { percent(it.rest_share) };
        format!("{tail} {what}, against {rest} of the rest")
    };
    let mut lines = listed(&tail.findings.fields, line);
    if lines.is_empty() {
        lines.push("no value or thread stands out".to_owned());
    }
    lines.extend(tail.findings.bursts.map(|bursts| {
        format!("they come in {}, and a burst counts once for a value", counted(bursts, "burst"))
    }));
    lines
}

fn listed<T>(all: &[T], line: impl Fn(&T) -> String) -> Vec<String> {
    let more = all.len().checked_sub(LISTED).filter(|&more| more > 0);
    let more = more.map(|more| format!("… {more} more in --format json"));
    all.iter().take(LISTED).map(line).chain(more).collect()
}

/// Never 0% or 100% by rounding.
fn percent(share: f64) -> String {
    match share * 100.0 {
        0.0 => "0%".to_owned(),
        ..0.01 => "under 0.01%".to_owned(),
        small @ ..0.995 => format!("{}%", format!("{small:.2}").trim_end_matches('0')),
        large @ 99.0..100.0 => format!("{:.1}%", large.min(99.9)),
        other => format!("{other:.0}%"),
    }
}

/// What the spans that were compared lack.
fn omissions(answer: &Why) -> Vec<String> {
    let loss = match answer.gone {
        Some(gone @ 1..) => {
            let (gone, all) = (count(gone), count(answer.run_spans));
            Some(format!("{gone} of the whole run's {all} are gone, or lack some of their records"))
        }
        _ => coverage_notes(&answer.coverage).into_iter().next(),
    };
    let inner = (answer.inner_calls > 0).then(|| {
        format!("each holds its recursion: {} in all", counted(answer.inner_calls, "inner call"))
    });
    let fields = (answer.tail.findings.has_more_fields)
        .then(|| format!("only the first {MAX_COLUMNS} fields are compared"));
    let max = answer.missed_max_ns.map(|max| {
        format!(
            "the whole run's slowest took {}, and is not among those explained here",
            duration(max)
        )
    });
    [loss, max, inner, fields].into_iter().flatten().collect()
}

fn too_few(answer: &Why, tail: &Tail, asked: Above) -> Option<String> {
    let (spans, slow, above) = (answer.spans, tail.count, duration(tail.above_ns));
    if is_kept(answer, tail) {
        return tail
            .too_few
            .then(|| format!("{slow} spans are too few for finding nothing to mean much"));
    }
    let advice = match asked {
        _ if spans == 0 => return Some("too few spans to tell: none has ended".to_owned()),
        _ if spans < 2 * ENOUGH => "record more of them",
        _ if slow > spans / 2 => "try a higher --above",
        Above::Percentile(90.1..) | Above::Worst if spans >= 10 * ENOUGH => "try --above p90",
        _ => "try a lower --above",
    };
    let (spans, slow) = (count(spans), count(slow));
    tail.too_few
        .then(|| format!("too few spans to tell: {slow} of {spans} took over {above}; {advice}"))
}
