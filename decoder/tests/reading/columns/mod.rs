//! Questions that are answered from columns. A ring file and archives of both versions must give the
//! answers that the recorded values themselves do.

mod orders;

use crate::support::{Folder, program};
use fastrand::Rng;
use orders::{BASKET, Order, PRICES, SYMBOLS, orders};
use ringtape_decoder::{
    Filter, Kind, Record, Trace,
    stats::{Distribution, Histogram, Question},
    stream::Merge,
};
use std::{
    cmp::Ordering,
    collections::BTreeMap,
    fs,
    path::Path,
    time::{Duration, SystemTime},
};

/// A field's value, as far as conditions and keys can tell.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
enum Cell {
    Integer(i128),
    Real(f64),
    Text(String),
}

const FIELDS: [&str; 9] =
    ["id", "qty", "symbol", "price", "change", "tilt", "ratio", "side", "limit"];
/// The first so many of them are a `fill`'s too.
const OF_FILLS: usize = 3;

fn cell(order: &Order, field: &str) -> Cell {
    match field {
        "id" => Cell::Integer(order.id.into()),
        "qty" => Cell::Integer(order.qty.into()),
        "change" => Cell::Integer(order.change.into()),
        "tilt" => Cell::Integer(order.tilt.into()),
        "price" => Cell::Real(order.price),
        "ratio" => Cell::Real(order.ratio.to_string().parse().unwrap()),
        "symbol" => Cell::Text(order.symbol.into()),
        "side" => Cell::Text(format!("{:?}", order.side)),
        _ => order.limit.map_or(Cell::Text("None".into()), |it| Cell::Integer(it.into())),
    }
}

impl Cell {
    /// As a key prints.
    fn text(&self) -> String {
        match self {
            Self::Integer(value) => value.to_string(),
            Self::Real(value) => format!("{:?}", value + 0.0),
            Self::Text(text) => text.clone(),
        }
    }

    fn order(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Real(a), Self::Real(b)) if a.is_nan() && b.is_nan() => Some(Ordering::Equal),
            _ if std::mem::discriminant(self) != std::mem::discriminant(other) => None,
            _ => self.partial_cmp(other),
        }
    }
}

#[derive(Debug)]
struct Condition(&'static str, &'static str, Cell);

impl Condition {
    fn random(random: &mut Rng, fields: &[&'static str], orders: &[Order]) -> Self {
        let field = *random.choice(fields).unwrap();
        let operand = match field {
            "price" if random.bool() => Cell::Real(random.choice(PRICES).unwrap()),
            _ => cell(random.choice(orders).unwrap(), field),
        };
        let has_order = field == "symbol" && operand != Cell::Text("17".into())
            || !matches!(operand, Cell::Text(_));
        let operators = &["=", "!=", "<=", ">=", "<", ">"][..if has_order { 6 } else { 2 }];
        let operator = *random.choice(operators).unwrap();
        // A condition that no value of the type can meet is refused.
        Self(
            field,
            if operand == Cell::Integer(0) && operator == "<" { "<=" } else { operator },
            operand,
        )
    }

    fn holds(&self, order: &Order) -> bool {
        let order = cell(order, self.0).order(&self.2);
        match self.1 {
            "!=" => order != Some(Ordering::Equal),
            operator => {
                order.is_some_and(|it| operator.contains(['<', '=', '>'][(it as i8 + 1) as usize]))
            }
        }
    }
}

/// The count, least, greatest and sum.
type Figures = (u64, u64, u64, i128);

fn figures(values: &Distribution) -> Figures {
    let sum = values.sum.as_integer().unwrap();
    (values.count, values.min.as_u64(), values.max.as_u64(), sum as _)
}

/// Checks a histogram by a key against each value's key, the value and its time.
#[track_caller]
fn check(found: &Histogram, values: &[(String, u64, u64)], what: &str) {
    let mut expected = BTreeMap::<_, Figures>::new();
    for (key, value, _) in values {
        let it = expected.entry(key.clone()).or_insert((0, u64::MAX, 0, 0));
        *it = (it.0 + 1, it.1.min(*value), it.2.max(*value), it.3 + i128::from(*value));
    }
    let groups =
        found.groups.iter().flatten().map(|it| (it.label.key.to_string(), figures(&it.values)));
    assert_eq!(BTreeMap::from_iter(groups), expected, "{what}");
    assert_eq!(found.all.count, values.len() as u64, "{what}");
    let times = || values.iter().map(|it| it.2);
    if let Some(times) = times().min().zip(times().max()) {
        assert_eq!(found.coverage.times(), times, "{what}");
    }
    let mut greatest = Vec::from_iter(values.iter().map(|it| it.1));
    greatest.sort_by_key(|&it| std::cmp::Reverse(it));
    for (worst, value) in found.worst.iter().zip(greatest) {
        assert_eq!(worst.value.as_f64(), value as f64, "{what}");
        assert!(values.iter().any(|it| (it.1, it.2) == (value, worst.time.0)), "{what}");
    }
}

/// A trace, with what reading all its records in order tells.
struct Read {
    trace: Trace,
    /// Of each order's event.
    times: Vec<u64>,
    /// For `fill` and `basket`: each span's duration, and the time of its end.
    spans: [Vec<(u64, u64)>; 2],
}

impl Read {
    fn new(path: &Path) -> Self {
        let trace = Trace::open(path).unwrap();
        let (mut times, mut spans) = (Vec::new(), [Vec::new(), Vec::new()]);
        let mut merge = Merge::new(&trace, &Filter::all());
        while let Some(record) = merge.next() {
            match (record.site, record.duration()) {
                (Some(site), Some(duration)) => {
                    spans[usize::from(site.name == "basket")].push((duration, record.time));
                }
                _ => times.extend((record.kind_name() == "event").then_some(record.time)),
            }
        }
        drop(merge);
        Self { trace, times, spans }
    }

    /// Asks one question of each kind about the orders that meet `conditions`.
    fn check_events(
        &self,
        orders: &[Order],
        conditions: &[Condition],
        key: &str,
        window: (usize, usize),
    ) {
        let what = format!("{conditions:?} by {key} in {window:?} of {:?}", self.trace);
        let since = if window.0 == 0 { 0 } else { self.times[window.0] };
        let until = self.times.get(window.1).copied().unwrap_or(u64::MAX);
        let filter =
            matching(conditions).between(since, until).sites(|_, site| site.name.is_empty());
        let passes = |(order, time): &(&Order, &u64)| {
            (since..=until).contains(time) && conditions.iter().all(|it| it.holds(order))
        };
        let chosen = Vec::from_iter(orders.iter().zip(&self.times).filter(passes));

        let shown = self.trace.select(&filter).unwrap().filter(|it| it.kind() == Kind::Event);
        let id = |record: Record<'_>| (record.field("id"), record.entry.time, record.depth());
        let expected = chosen.iter().map(|(order, time)| {
            (Some(ringtape_decoder::Value::Unsigned(order.id.into())), **time, 2)
        });
        assert_eq!(Vec::from_iter(shown.map(id)), Vec::from_iter(expected), "{what}");

        let mut expected = BTreeMap::new();
        chosen.iter().for_each(|it| *expected.entry(cell(it.0, key).text()).or_insert(0) += 1);
        let counted = self.trace.count(key, &filter, None).unwrap().groups;
        let counted = counted.iter().map(|it| (it.label.key.to_string(), it.count));
        assert_eq!(BTreeMap::from_iter(counted), expected, "{what}");

        let is_time = chosen.len() % 2 == 0;
        let value = |it: &Order| if is_time { it.wait.as_nanos() as u64 } else { it.qty.into() };
        let field = Some(if is_time { "wait" } else { "qty" });
        let question = Question { name: "order", field, by: Some(key), ..Question::default() };
        let values = chosen.iter().map(|&(it, &time)| (cell(it, key).text(), value(it), time));
        let found = self.trace.measure(question, &filter).unwrap();
        check(&found, &Vec::from_iter(values), &what);
        assert_eq!(found.worst.len(), if is_time { chosen.len().min(3) } else { 0 }, "{what}");
    }

    /// Asks for the durations of the spans that meet `conditions`, and are no shorter than `least`.
    fn check_spans(
        &self,
        orders: &[Order],
        name: &str,
        conditions: &[Condition],
        key: &str,
        least: u64,
    ) {
        let (spans, step) =
            if name == "fill" { (&self.spans[0], 1) } else { (&self.spans[1], BASKET) };
        let all = orders.iter().step_by(step).zip(spans);
        let chosen = all
            .filter(|(order, span)| span.0 >= least && conditions.iter().all(|it| it.holds(order)));
        let values =
            Vec::from_iter(chosen.map(|(order, span)| (cell(order, key).text(), span.0, span.1)));
        let mut filter = matching(conditions);
        if least > 0 {
            filter = filter.matching(&format!("duration>={least}ns")).unwrap();
        }
        let found =
            self.trace.measure(Question { name, by: Some(key), ..Question::default() }, &filter);
        let (found, what) =
            (found.unwrap(), format!("{name} {conditions:?} {least} by {key} of {:?}", self.trace));
        check(&found, &values, &what);
        assert_eq!(
            (found.ends.spans, found.worst.len()),
            (values.len() as u64, values.len().min(3)),
            "{what}"
        );
    }
}

fn matching(conditions: &[Condition]) -> Filter {
    let add = |filter: Filter, Condition(field, operator, operand): &Condition| {
        filter.matching(&format!("{field} {operator} '{}'", operand.text())).unwrap()
    };
    conditions.iter().fold(Filter::all(), add)
}

#[test]
fn rings_and_archives_of_both_versions_answer_as_the_values_do() {
    let recorder = program(orders::record);
    let (folder, orders) = (Folder::new(), orders());
    folder.run(&recorder, &[("RINGTAPE_ARCHIVE", "run.rtar")]).succeeded();
    let frozen = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/orders-v1.rtar");
    for path in [folder.files("rtape").remove(0), folder.join("run.rtar"), frozen] {
        let (read, mut random) = (Read::new(&path), Rng::with_seed(7));
        assert_eq!(read.times.len(), orders.len());
        for round in 0..36 {
            let mut conditions = |fields: &[&'static str], count: usize| {
                Vec::from_iter((0..count).map(|_| Condition::random(&mut random, fields, &orders)))
            };
            // Each field gets one condition, then a range, then any two.
            let own = &FIELDS[round % FIELDS.len()..][..1];
            let of_events =
                if round < 27 { conditions(own, 1 + round / 18) } else { conditions(&FIELDS, 2) };
            let of_fills = conditions(&FIELDS[..OF_FILLS], round % 3);
            let mut window = [random.usize(..orders.len()), random.usize(..orders.len())];
            window.sort_unstable();
            let window = if round % 4 == 3 { window.into() } else { (0, usize::MAX) };
            read.check_events(&orders, &of_events, random.choice(&FIELDS[1..]).unwrap(), window);
            if round < 8 {
                let least = if round % 2 == 0 { 0 } else { read.spans[0][round].0 };
                read.check_spans(&orders, "fill", &of_fills, FIELDS[1 + round / 4], least);
            }
        }
        read.check_spans(&orders, "basket", &[], "symbol", 0);
        let condition = Condition("symbol", "!=", Cell::Text(SYMBOLS[0].into()));
        read.check_spans(&orders, "basket", &[condition], "symbol", 0);
        assert!(!read.trace.is_damaged());
    }
}

#[test]
fn spans_that_fail_or_are_cancelled_count_under_their_keys() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        for at in 0..600 {
            let shard = at % 3;
            let mut plain = ringtape::span!("plain", "{shard}");
            let mut moving = ringtape::async_span!("moving", "{shard}");
            if at % 12 == 1 {
                plain.fail();
                moving.fail();
            }
        }
    });
    let folder = Folder::new();
    for file in folder.run_into_each_kind_of_file(&recorder) {
        let trace = Trace::open(folder.join(&file)).unwrap();
        for name in ["plain", "moving"] {
            let question = Question { name, by: Some("shard"), ..Question::default() };
            let found = trace.measure(question, &Filter::all()).unwrap();
            let ends = found
                .groups
                .iter()
                .flatten()
                .map(|it| (it.values.count, it.ends.spans, it.ends.failed));
            let expected = [0, 50, 0].map(|failed| (200, 200, Some(failed)));
            assert_eq!(
                (Vec::from_iter(ends), found.ends.failed),
                (expected.into(), Some(50)),
                "{file}"
            );
            let failed = trace.measure(question, &Filter::all().matching("outcome=error").unwrap());
            assert_eq!(failed.unwrap().all.count, 50, "{file}");
        }
    }
}

#[test]
fn damage_to_a_column_that_a_question_needs_is_reported_and_costs_one_frame() {
    const FRAME: u64 = 3000;
    let recorder = program(|| {
        ringtape::init().unwrap();
        let mut random = Rng::with_seed(1);
        for _ in 0..3 {
            (0..FRAME).for_each(|_| ringtape::info!("order {id}", id = random.u64(..)));
            ringtape::flush().unwrap();
        }
    });
    let folder = Folder::new();
    folder.run(&recorder, &[("RINGTAPE_ARCHIVE", "run.rtar")]).succeeded();
    let (path, mut random) = (folder.join("run.rtar"), Rng::with_seed(1));
    // Random bytes are stored as they are, so the lowest byte of each id can be found.
    let ids = Vec::from_iter((0..2 * FRAME).map(|_| random.u64(..)));
    let mut bytes = fs::read(&path).unwrap();
    let (id, at) = (ids[FRAME as usize..].chunks(8).find_map(|ids| {
        let low = Vec::from_iter(ids.iter().map(|&id| id as u8));
        Some((ids[0], bytes.windows(8).position(|it| it == low)?))
    }))
    .unwrap();
    bytes[at] ^= 1;
    fs::write(&path, bytes).unwrap();

    let trace = Trace::open(&path).unwrap();
    let found = trace.select(&Filter::all().matching(&format!("id={id}")).unwrap()).unwrap();
    let kinds = Vec::from_iter(found.map(|it| it.kind()));
    let [Kind::Lost { count: lost @ ..=FRAME, .. }] = kinds[..] else { panic!("{kinds:?}") };
    assert!(trace.is_damaged());
    let trace = Trace::open(&path).unwrap();
    assert_eq!(trace.histogram("id", &Filter::all()).unwrap().all.count, 3 * FRAME - lost);
    assert!(trace.take_remarks().concat().contains("is damaged"));
}

/// Async spans that one thread begins and another ends, around plain ones with a start and a deadline.
fn record_pipeline() {
    ringtape::init().unwrap();
    let (send, receive) = std::sync::mpsc::sync_channel::<ringtape::AsyncSpan>(100);
    let worker = std::thread::spawn(move || {
        for (at, mut span) in receive.into_iter().enumerate() {
            // The start lies a minute before the deadline, or a minute after it.
            let (shard, late) = (at % 3, Duration::from_secs(if at % 10 == 0 { 61 } else { 0 }));
            let (start, deadline) = (SystemTime::now() - late, Duration::from_secs(60));
            drop(ringtape::span!("work", start: start, deadline: deadline, "{shard}"));
            if at % 4 == 0 {
                span.fail();
            }
        }
    });
    for id in 0..9000 {
        send.send(ringtape::async_span!("order", id)).unwrap();
        if id % 1000 == 0 {
            let _ = ringtape::flush();
        }
    }
    drop(send);
    worker.join().unwrap();
}

#[test]
fn spans_that_change_threads_or_have_deadlines_answer_as_their_records_do() {
    let (folder, recorder) = (Folder::new(), program(record_pipeline));
    for file in folder.run_into_each_kind_of_file(&recorder) {
        let trace = Trace::open(folder.join(&file)).unwrap();
        let orders = |filter: Filter| {
            let all = trace.select(&filter.sites(|_, site| site.name == "order")).unwrap();
            Vec::from_iter(all.map(|it| (it.entry.number, it.entry.duration(), it.entry.finish)))
        };
        let all = orders(Filter::all());
        assert!(all.len() == 9000 && all.iter().all(|it| it.1.is_some()), "{file}");
        for (condition, ids) in
            [("id=4711", 4711..4712), ("id<1200", 0..1200), ("id>8990", 8991..9000)]
        {
            let filter = Filter::all().matching(condition).unwrap();
            let sum = all[ids.clone()].iter().map(|it| i128::from(it.1.unwrap())).sum();
            let found = trace.histogram("order", &filter).unwrap();
            let failed = ids.clone().filter(|id| id % 4 == 0).count() as u64;
            assert_eq!(
                (found.all.count, found.all.sum.as_integer(), found.ends.failed),
                (ids.len() as u64, Some(sum), Some(failed)),
                "{file} {condition}"
            );
            assert_eq!(orders(filter), all[ids], "{file} {condition}");
        }

        let ask = |by, every| {
            let question =
                Question { name: "work", from_events: true, by, every, ..Question::default() };
            trace.measure(question, &Filter::all()).unwrap()
        };
        let groups = |by| {
            let all = ask(Some(by), None).groups.unwrap().into_iter();
            Vec::from_iter(all.map(|it| (it.values.count, it.ends.missed, it.ends.deadline)))
        };
        let minute = Some((60_000_000_000, 60_000_000_000));
        assert_eq!(groups("shard"), [(3000, Some(300), minute); 3], "{file}");
        assert_eq!(groups("missed"), [(8100, Some(0), minute), (900, Some(900), minute)], "{file}");

        let mut merge = Merge::new(&trace, &Filter::all().sites(|_, site| site.name == "work"));
        let mut ends = Vec::new();
        while let Some(record) = merge.next() {
            ends.extend(record.duration().map(|it| (record.time, i128::from(it))));
        }
        let length = Duration::from_nanos(ends[ends.len() - 1].0 - ends[0].0) / 3;
        let steps = ask(None, Some(length)).steps.unwrap();
        let mut rest = &ends[..];
        for step in &steps {
            let own = rest.split_off(..step.values.count as usize).unwrap();
            let (since, until) = step.coverage.times();
            assert!(own.iter().all(|it| (since..=until).contains(&it.0)), "{file}");
            let missed = own.iter().filter(|it| it.1 > 60_000_000_000).count() as u64;
            assert_eq!(
                (step.values.sum.as_integer(), step.ends.missed),
                (Some(own.iter().map(|it| it.1).sum()), Some(missed)),
                "{file}"
            );
        }
        assert!(steps.len() > 1 && rest.is_empty(), "{file}");
    }
}
