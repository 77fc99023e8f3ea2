//! The values that a few worst spans share, when they are too few to rule out chance.

use super::{
    chance::{at_least, is_far_above},
    fields::{Pattern, Relation},
    outliers::is_steady,
    sample::Divided,
    values::Column,
};

/// How many of the worst spans must have a value: one in five may be slow for another reason.
const NEARLY_ALL: f64 = 0.8;
/// A value is left out if so many spans would agree by chance more often than this.
const COMMONPLACE: f64 = 0.05;

/// The values that nearly all slow spans have and few others do, without the `proven` ones.
pub fn shared(divided: &Divided<'_>, columns: &[Column<'_>], proven: &[Pattern]) -> Vec<Pattern> {
    let mut all = Vec::<Pattern>::new();
    let open = columns.iter().filter(|it| proven.iter().all(|known| known.field != it.field));
    for new in open.filter_map(|it| in_column(divided, it)) {
        // A child is often handed its parent's values.
        if new.field.holder.is_none() || proven.iter().chain(&all).all(|it| it.value != new.value) {
            all.push(new);
        }
    }
    all
}

fn in_column(divided: &Divided<'_>, column: &Column<'_>) -> Option<Pattern> {
    let rows = &divided.even[..];
    if divided.has_rest() && !is_steady(column, rows) {
        return None;
    }
    let side = |is_slow| {
        let values = rows.iter().zip(&column.values).filter(move |it| it.0.is_slow == is_slow);
        values.map(|it| it.1.as_ref())
    };
    let neighbours = column.values[rows.len()..].iter().filter(|_| !divided.has_rest());
    let others = Vec::from_iter(side(false).flatten().chain(neighbours.flatten()));
    let slow = Vec::from_iter(side(true));
    let mut sorted = Vec::from_iter(slow.iter().copied().flatten());
    sorted.sort();
    let alike = sorted.chunk_by(|a, b| a == b).max_by_key(|it| it.len())?;
    let (value, hits) = (alike[0], alike.len());

    let having = others.iter().filter(|&&it| it == value).count() as f64;
    let tail_share = hits as f64 / slow.len() as f64;
    let rest_share = having / others.len().max(1) as f64;
    // One more span with the value stands for what so few spans may have missed.
    let chance = (having + 1.0) / (others.len() + 1) as f64;
    // The first span that has the value only picks it.
    let is_rare = at_least(hits, sorted.iter().map(|_| chance)) / chance <= COMMONPLACE;
    // Nothing is known of the quick spans of a thread that has none among the others.
    let is_known = having > 0.0 || !column.field.is_thread();
    // A span lacks its own values only if its first record is gone.
    let known = if column.field.holder.is_none() { sorted.len() } else { slow.len() };
    let is_shared =
        hits as f64 >= NEARLY_ALL * known as f64 && is_far_above(tail_share, rest_share);
    (is_shared && is_rare && is_known).then(|| Pattern {
        field: column.field.clone(),
        value: (Relation::Equal, value.clone().into_owned()),
        tail_share,
        rest_share,
        rows: column.values.iter().map(|it| it.as_ref() == Some(value)).collect(),
    })
}
