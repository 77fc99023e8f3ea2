//! Groups by key: the rows of `count`, and what `hist --by` shares with them.

use super::{
    figures::{Format, Sheet, coverage_text, object},
    json,
    site::with_plain_fields,
    table::Table,
    terminal,
};
use ringtape_decoder::{
    amount::{self, counted},
    source::Trace,
    stats::{Counted, Group, GroupKey, Sites, place_of},
};
use ringtape_format::text::escape;
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    io::{self, Write},
};

/// How many groups text lists, unless it is told.
const LISTED_AS_TEXT: usize = 100;
/// What a figure from events says if some are gone.
pub const SURVIVORS: &str =
    "it covers only the surviving events: others were overwritten or not kept";

/// As `cat` has the value, but an integer is a number whenever 64 bits hold it.
pub fn key_json(key: &GroupKey<'_>) -> Value {
    let integer = |value: i128| match (u64::try_from(value), i64::try_from(value)) {
        (Ok(value), _) => json!(value),
        (_, Ok(value)) => json!(value),
        _ => json!(value.to_string()),
    };
    match *key {
        GroupKey::None => Value::Null,
        GroupKey::Bool(value) => json!(value),
        GroupKey::Integer(value) => integer(value),
        GroupKey::Float(bits) if f64::from_bits(bits).is_finite() => json!(f64::from_bits(bits)),
        GroupKey::Time(time) => integer(time.as_nanos() as i128),
        GroupKey::Size(size) => json!(size),
        _ => json!(key.to_string()),
    }
}

pub fn key_text(key: &GroupKey<'_>) -> String {
    Some(key.to_string()).filter(|text| !text.is_empty()).unwrap_or_else(|| "\"\"".to_owned())
}

/// The `top` first groups, and words about the rest. `noun` is what they hold.
pub fn listed<'g>(
    groups: &'g [Group],
    (top, format): (Option<usize>, Format),
    noun: &str,
) -> (&'g [Group], Option<String>) {
    let top = top.unwrap_or(if format == Format::Text { LISTED_AS_TEXT } else { usize::MAX });
    let (shown, rest) = groups.split_at(top.min(groups.len()));
    let held = counted(rest.iter().map(|group| group.count).sum(), noun);
    let more = counted(rest.len() as u64, "more group");
    (shown, (!rest.is_empty()).then(|| format!("not listed: {more} with {held}; --top N lists N")))
}

pub fn write_counts(
    trace: &Trace,
    (by, counts): (&str, &Counted),
    (top, format): (Option<usize>, Format),
    out: &mut impl Write,
) -> io::Result<()> {
    let (groups, unlisted) = listed(&counts.grouped.groups, (top, format), "event");
    let notes = unlisted.into_iter().chain(counts.grouped.omissions("event", by));
    let mut notes = notes.chain(counts.coverage.has_loss().then(|| SURVIVORS.to_owned()));
    let covers = json!(counts.coverage);
    let row = |it: &Group| {
        object([json!({ "key": key_json(&it.key), "count": it.count }), covers.clone()])
    };
    match format {
        Format::Text => {
            write_table(trace, (by, counts), groups, out)?;
            return notes.try_for_each(|note| writeln!(out, "{}", escape(&note)));
        }
        Format::Json => groups.iter().try_for_each(|group| json::line(out, &row(group)))?,
        Format::Csv => {
            let mut sheet = Sheet::new(&mut *out, &["key", "count", "covers"])?;
            groups.iter().try_for_each(|group| sheet.row(&row(group)))?;
            sheet.flush()?;
        }
    }
    out.flush()?;
    notes.for_each(terminal::remark);
    Ok(())
}

fn write_table(
    trace: &Trace,
    (by, counts): (&str, &Counted),
    groups: &[Group],
    out: &mut impl Write,
) -> io::Result<()> {
    let Counted { grouped, coverage } = counts;
    let total = grouped.groups.iter().map(|it| it.count).sum::<u64>() + grouped.others;
    let (events, extent) = (counted(total, "event"), coverage_text(trace, coverage));
    writeln!(out, "by {}: {events} in {extent}", escape(by))?;
    if groups.is_empty() {
        return Ok(());
    }
    let sites = Sites::that(trace, |_| by == "site");
    let titles: HashMap<_, _> = sites
        .iter()
        .map(|it| (place_of(it), [it.name.clone(), with_plain_fields(it, &it.format)]))
        .collect();
    let mut table = Table::new([">count", ">share", by, ""]);
    for Group { key, count, .. } in groups {
        let (key, share) = (key_text(key), format!("{:.1}%", *count as f64 * 100.0 / total as f64));
        let title = titles.get(&key).into_iter().flatten().filter(|it| !it.is_empty());
        let title = Vec::from_iter(title.map(|it| it.as_str())).join(": ");
        table.row([amount::count(*count), share, key, title]);
    }
    writeln!(out)?;
    table.write(out)
}
