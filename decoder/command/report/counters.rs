//! Counters, gauges and debug counters.

use super::words::{Text, covers, left_out};
use maud::{Markup, html};
use ringtape_decoder::{
    amount,
    stats::{Counter, DebugCounter, Gauge, Key, Metrics},
};

const MAX_ROWS: usize = 300;
const MAX_THREADS: usize = 3;

pub fn section(metrics: &Metrics) -> Option<Markup> {
    let Metrics { counters, gauges, debug_counters, .. } = metrics;
    let cards = [
        card("Counter", &["Total", "Rate", "Most by"], counters.iter().map(counter)),
        card("Gauge", &["Last", "Min", "Max"], gauges.iter().map(gauge)),
        card(
            "Debug counter",
            &["Process", "Count", "Skip", "Limit"],
            debug_counters.iter().map(debug),
        ),
    ];
    cards
        .iter()
        .any(Option::is_some)
        .then(|| html! { @for card in cards.iter().flatten() { (card) } })
}

fn card(
    noun: &str,
    columns: &[&str],
    rows: impl ExactSizeIterator<Item = (String, Vec<Markup>)>,
) -> Option<Markup> {
    let count = rows.len();
    (count > 0).then(|| {
        html! {
            div.card {
                div.scroll { table.totals {
                    thead { tr {
                        th { (noun) " " (covers(true)) }
                        @for column in columns { th.number { (column) } }
                    } }
                    tbody {
                        @for (name, cells) in rows.take(MAX_ROWS) {
                            tr {
                                td.mono.name { (Text::line(&name)) }
                                @for cell in cells { td.number { (cell) } }
                            }
                        }
                    }
                } }
                (left_out(count, MAX_ROWS, &noun.to_lowercase(), "stats"))
            }
        }
    })
}

fn counter((key, counter): (&Key, &Counter)) -> (String, Vec<Markup>) {
    let total = amount::of(&counter.total, key.unit);
    let threads = counter.largest_parts();
    let share = |part| {
        counter.percent(part).map_or_else(|| amount::of(part, key.unit), |it| format!("{it:.0} %"))
    };
    let shares = html! {
        @for (at, (owner, part)) in threads.iter().take(MAX_THREADS).enumerate() {
            @if at > 0 { ", " }
            @if threads.iter().any(|(other, _)| other.run != owner.run) { (owner.pid) ":" }
            (Text::line(&owner.name))
            @if owner.earlier_threads > 0 { " and earlier threads" }
            span.faint { " " (share(part)) }
        }
    };
    let rate = counter.rate(&counter.total).map(|it| amount::rate(it, key.unit));
    (key.to_string(), vec![html! { b { (total) } }, html! { (rate.unwrap_or_default()) }, shares])
}

fn gauge((key, gauge): (&Key, &Gauge)) -> (String, Vec<Markup>) {
    let cell = |number| html! { (amount::of(number, key.unit)) };
    (key.to_string(), vec![html! { b { (cell(gauge.last)) } }, cell(gauge.min), cell(gauge.max)])
}

fn debug(counter: &DebugCounter) -> (String, Vec<Markup>) {
    let numbers = [counter.pid.into(), counter.count, counter.skip, counter.limit];
    (counter.name.clone(), numbers.map(|it| html! { (it) }).into())
}
