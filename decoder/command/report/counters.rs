//! Counters, gauges and debug counters, in the tables of `stats`.

use super::words::left_out;
use crate::print::{
    stats::{View, text},
    table::Table,
};
use maud::{Markup, html};

const MAX_ROWS: usize = 300;

pub fn section(view: &View<'_>) -> Option<Markup> {
    let card = |(headings, rows): text::TableCells| {
        let mut table = Table::new(&headings);
        rows.iter().take(MAX_ROWS).for_each(|row| table.row(row));
        html! { div.card.totals { (table) (left_out(rows.len(), MAX_ROWS, headings[0], "stats")) } }
    };
    let sections = [text::counters(view), text::gauges(view), text::debug_counters(view)];
    let cards = Vec::from_iter(sections.into_iter().filter(|it| !it.1.is_empty()).map(card));
    (!cards.is_empty()).then(|| html! { @for card in cards { (card) } })
}
