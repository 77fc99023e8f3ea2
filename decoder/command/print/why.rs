//! `why` as text, JSON and CSV.

use super::{
    figures::{Format, Sheet, coverage_text, object},
    groups::{SURVIVORS, key_text},
    json, slowest, terminal,
};
use ringtape_decoder::{
    amount::{count, counted, duration},
    source::Trace,
    stats::{
        shortfalls,
        why::{Above, Answer, Child, ENOUGH, Holder, MAX_COLUMNS, Pattern, Relation},
    },
};
use ringtape_format::{causes::Cause, run::fact, text::escape};
use serde_json::{Value, json};
use std::io::{self, Write};

/// How many children, and how many values, text lists.
const LISTED: usize = 5;
/// How many characters of a value it shows.
const MAX_VALUE: usize = 60;

#[rustfmt::skip]
const COLUMNS: &[&str] = &[
    "kind", "cause", "path", "own", "extra_ns", "share", "field", "value", "tail_share", "rest_share",
];

#[derive(Clone, Copy)]
pub struct Asked<'a> {
    pub name: &'a str,
    pub is_narrowed: bool,
    /// The command that shows one of the slow spans.
    pub example: Option<&'a str>,
}

pub fn write(
    trace: &Trace,
    answer: &Answer,
    (format, asked): (Format, Asked<'_>),
    out: &mut impl Write,
) -> io::Result<()> {
    if format == Format::Text {
        let lines = lines(trace, answer, asked);
        return lines.iter().try_for_each(|line| writeln!(out, "{}", escape(line)));
    }
    let warnings = [omissions(answer), Vec::from_iter(too_few(answer))].concat();
    let all = as_json(answer, asked, [shortfalls(trace), warnings.clone()].concat());
    if format == Format::Json {
        json::line(out, &all)?;
    } else {
        let mut sheet = Sheet::new(&mut *out, COLUMNS)?;
        for (kind, list) in [("cause", "causes"), ("child", "children"), ("field", "fields")] {
            for item in all[list].as_array().into_iter().flatten() {
                let mut row = object([json!({ "kind": kind }), item.clone()]);
                let names = item["path"].as_array().into_iter().flatten().filter_map(Value::as_str);
                row["path"] = Vec::from_iter(names).join(" > ").into();
                sheet.row(&row)?;
            }
        }
        sheet.flush()?;
    }
    out.flush()?;
    warnings.iter().for_each(terminal::remark);
    Ok(())
}

fn as_json(answer: &Answer, asked: Asked<'_>, warnings: Vec<String>) -> Value {
    let findings = &answer.findings;
    let cause = |it: &(Cause, f64)| json!({ "cause": it.0.as_str(), "share": it.1 });
    let child = |it: &Child| {
        json!({
            "path": it.path,
            "own": it.is_own_time,
            "extra_ns": (it.share * answer.extra()) as u64,
            "share": it.share,
            "rest_share": it.usual_share,
        })
    };
    let field = |it: &Pattern| {
        let value = match it.relation {
            Relation::Equal => json!(it.value),
            relation => json!(format!("{}{}", relation.as_str(), json!(it.value))),
        };
        let holder = match &it.field.holder {
            Holder::Own => json!({}),
            Holder::Child(path) => json!({ "path": path }),
            Holder::Around(name) => json!({ "around": name }),
        };
        let shares = json!({ "tail_share": it.tail_share, "rest_share": it.rest_share });
        object([json!({ "field": it.field.name, "value": value }), shares, holder])
    };
    let figures = json!({
        "spans": answer.spans,
        "run_spans": answer.run_spans,
        "gone": answer.gone,
        "above_ns": answer.threshold,
        "tail": answer.slow,
        "extra_ns": answer.extra() as u64,
        "too_few": answer.has_too_few(),
        "causes": Vec::from_iter(findings.causes.iter().map(cause)),
        "children": Vec::from_iter(findings.children.iter().map(child)),
        "fields": Vec::from_iter(findings.fields.iter().map(field)),
        "largest_part": findings.largest.as_ref().map(child),
        "example": asked.example,
        "warnings": warnings,
    });
    object([json!({ "name": asked.name }), json!(answer.coverage), figures])
}

/// Not escaped.
fn lines(trace: &Trace, answer: &Answer, asked: Asked<'_>) -> Vec<String> {
    let chosen = if asked.is_narrowed { " chosen" } else { "" };
    let (spans, extent) = (counted(answer.spans, "span"), coverage_text(trace, &answer.coverage));
    let mut lines = vec![format!("{}: {spans}{chosen} in {extent}", asked.name)];
    lines.extend(omissions(answer));
    lines.push(String::new());
    if answer.is_compared() {
        lines.push(headline(answer));
        let findings = [children(answer), Vec::from_iter(causes(answer)), fields(answer)].concat();
        lines.extend(findings.iter().map(|line| format!("  {line}")));
        lines.push(String::new());
    }
    lines.extend(too_few(answer));
    lines.extend(advice_on_causes(trace, answer));
    if let Some((few, above)) = answer.far_out.filter(|_| answer.findings.fields.is_empty()) {
        let (few, above) = (count(few), as_typed(above));
        lines.push(format!("{few} of them have most of the extra time: try --above {above}"));
    }
    if let Some((example, command)) = answer.findings.example.as_ref().zip(asked.example) {
        lines.push(format!("one that took {}: {command}", duration(example.duration)));
    }
    lines
}

fn headline(answer: &Answer) -> String {
    let slow =
        format!("{}{}", if answer.is_exact { "" } else { "about " }, counted(answer.slow, "span"));
    let share = percent(answer.slow as f64 / answer.spans as f64);
    let [above, extra, tail, rest] =
        [answer.threshold as f64, answer.extra(), answer.means.0, answer.means.1]
            .map(|it| duration(it as u64));
    format!(
        "the slowest {share} ({slow} above {above}) take {extra} more: {tail} on average, against {rest}"
    )
}

fn children(answer: &Answer) -> Vec<String> {
    let place = |it: &Child| match it.path.join(" > ") {
        _ if it.path.is_empty() => "its own time, outside any child".to_owned(),
        path if it.is_own_time => format!("{path}, outside its children"),
        path => path,
    };
    let line = |it: &Child| {
        let extra = duration((it.share * answer.extra()) as u64);
        format!("{} of that is in {} ({extra})", percent(it.share), place(it))
    };
    match (&answer.findings.children[..], &answer.findings.largest) {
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

fn causes(answer: &Answer) -> Option<String> {
    let part = |&(cause, share): &(Cause, f64)| {
        format!("{} {}", percent(share), slowest::causes::name(cause))
    };
    let parts = Vec::from_iter(answer.findings.causes.iter().map(part));
    (!parts.is_empty()).then(|| format!("their time by cause: {}", parts.join(", ")))
}

/// If there are no causes, and no child has most of the extra time.
fn advice_on_causes(trace: &Trace, answer: &Answer) -> Option<String> {
    let in_children = answer.findings.children.iter().filter(|it| !it.is_own_time);
    let is_explained = in_children.map(|it| it.share).sum::<f64>() > 0.5;
    (answer.is_compared() && answer.findings.causes.is_empty() && !is_explained).then_some(())?;
    let fact = |key| trace.runs.iter().find_map(|run| run.info.facts.get(key));
    let least = fact(fact::CAUSES_ABOVE).and_then(|it| str::from_utf8(it).ok()?.parse().ok());
    let is_below = answer.means.0 < least.unwrap_or(slowest::causes::USUAL_THRESHOLD) as f64;
    let lower = format!("RINGTAPE_CAUSES_ABOVE={}", as_typed(answer.threshold));
    let settings = match (fact(fact::CAUSES).or(fact(fact::CAUSES_NOTE)), is_below) {
        (None, false) => "RINGTAPE_CAUSES=on".to_owned(),
        (None, true) => format!("RINGTAPE_CAUSES=on {lower}"),
        (Some(_), true) => lower,
        (Some(_), false) => return None,
    };
    Some(format!(
        "a run with {settings} tells whether they were running, preempted, blocked or faulting"
    ))
}

/// A time to one digit, rounded down, as an option takes it.
fn as_typed(nanos: u64) -> String {
    let unit = 10u64.pow(nanos.max(1).ilog10());
    let text = duration(nanos / unit * unit).replace(".00", "").replace(".0", "");
    text.replace(' ', "").replace('µ', "u")
}

fn fields(answer: &Answer) -> Vec<String> {
    let line = |it: &Pattern| {
        let mut value = key_text(&it.value);
        if let Some((at, _)) = value.char_indices().nth(MAX_VALUE) {
            value.replace_range(at.., "…");
        }
        let (name, relation) = (&it.field.name, it.relation.as_str());
        let argument = if name.parse::<usize>().is_ok() { "argument " } else { "" };
        let has = format!("{argument}{name}{relation}{value}");
        let what = match &it.field.holder {
            _ if it.field.is_thread() => format!("began on thread {value}"),
            Holder::Own => format!("have {has}"),
            Holder::Child(path) => format!("have {has} in {}", path.join(" > ")),
            Holder::Around(scope) => format!("are inside `{scope}` with {has}"),
        };
        let tail = if it.tail_share == 1.0 { "all".to_owned() } else { percent(it.tail_share) };
        let rest = if it.rest_share == 0.0 { "0%".to_owned() } else { percent(it.rest_share) };
        format!("{tail} {what}, against {rest} of the rest")
    };
    let mut lines = listed(&answer.findings.fields, line);
    if lines.is_empty() {
        lines.push("no value or thread stands out".to_owned());
    }
    lines.extend(answer.findings.bursts.map(|bursts| {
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
fn omissions(answer: &Answer) -> Vec<String> {
    let loss = match answer.gone {
        Some(gone @ 1..) => {
            let (gone, all) = (count(gone), count(answer.run_spans));
            Some(format!("{gone} of the whole run's {all} are gone, or lack some of their records"))
        }
        _ => answer.coverage.has_loss().then(|| SURVIVORS.to_owned()),
    };
    let inner = (answer.inner_calls > 0).then(|| {
        format!("each holds its recursion: {} in all", counted(answer.inner_calls, "inner call"))
    });
    let fields = (answer.findings.has_more_fields)
        .then(|| format!("only the first {MAX_COLUMNS} fields are compared"));
    [loss, inner, fields].into_iter().flatten().collect()
}

fn too_few(answer: &Answer) -> Option<String> {
    let (spans, slow, above) = (answer.spans, answer.slow, duration(answer.threshold));
    let advice = match answer.above {
        _ if spans == 0 => return Some("too few spans to tell: none has ended".to_owned()),
        _ if spans < 2 * ENOUGH => "record more of them",
        _ if slow > spans / 2 => "try a higher --above",
        Above::Percentile(90.1..) if spans >= 10 * ENOUGH => "try --above p90",
        _ => "try a lower --above",
    };
    let (spans, slow) = (count(spans), count(slow));
    (answer.has_too_few())
        .then(|| format!("too few spans to tell: {slow} of {spans} took over {above}; {advice}"))
}
