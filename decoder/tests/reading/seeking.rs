//! Reading from any position or time, in both directions, across a refresh, and cancelling it.

use crate::{SMALL_RING, on_thread, support::*, traced};
use ringtape::{async_span, info, span, warn};
use ringtape_decoder::{
    Cancel,
    Direction::{self, *},
    ErrorKind, Filter, Kind, Level, Position, Record, Start, Trace,
};

/// All that a reader sees of a record.
fn seen(record: Record<'_>) -> (Position, Kind, String) {
    (record.position(), record.kind(), record.message())
}

#[test]
fn both_directions_from_anywhere_give_the_same_records() {
    let program = program(|| {
        ringtape::init().unwrap();
        let work = |rounds: u64| {
            let _whole = span!("whole");
            for id in 0..rounds {
                let _step = span!("step", "{id}");
                info!("inside {id}");
                if id % 700 == 0 {
                    warn!("rare {id}");
                }
            }
        };
        let task = async_span!("task");
        on_thread("early", || work(50));
        std::thread::scope(|scope| {
            [4000, 3000].map(|rounds| drop(scope.spawn(move || work(rounds))))
        });
        ringtape::set_filter("debug").unwrap();
        on_thread("late", || task.finish());
        let _open = span!("open");
        std::process::abort();
    });
    let mut random = fastrand::Rng::with_seed(7);
    // The coarse clock gives many records the same time.
    for clock in ["counter", "coarse"] {
        let folder = traced(&program, &[("RINGTAPE_RING_SIZE", "128K"), ("RINGTAPE_CLOCK", clock)]);
        let trace = Trace::open(folder.path()).unwrap();
        let all = Filter::all;
        for filter in [all(), all().level(Level::Warn), all().matching("id>=2900").unwrap()] {
            let expected = Vec::from_iter(trace.select(&filter).unwrap().map(seen));
            assert!(expected.iter().any(|it| matches!(it.1, Kind::Lost { .. })));
            let read = |start, direction: Direction, count| {
                let mut found =
                    Vec::from_iter(trace.read(&filter, start, direction).take(count).map(seen));
                if direction == Backwards {
                    found.reverse();
                }
                found
            };
            assert!(read(Start::Edge, Backwards, usize::MAX) == expected, "{clock}");
            let last = expected.len() - 1;
            for at in [0, 1, last].into_iter().chain((0..3).map(|_| random.usize(..last))) {
                let past = Start::Past(expected[at].0);
                assert_eq!(read(past, Forwards, 9), expected[at + 1..(at + 10).min(last + 1)]);
                assert_eq!(read(past, Backwards, 9), expected[at.saturating_sub(9)..at]);
            }
        }

        let records = Vec::from_iter(trace.records());
        let time = records[records.len() / 2].entry.time;
        let first =
            |direction| trace.read(&all(), Start::Time(time), direction).next().unwrap().position();
        let mut then = records.iter().filter(|it| it.entry.time == time).map(Record::position);
        assert_eq!(
            [first(Forwards), first(Backwards)].map(Some),
            [then.clone().next(), then.next_back()]
        );
    }
}

#[test]
fn a_position_serves_under_another_filter_and_in_another_file() {
    let program = program(|| {
        ringtape::init().unwrap();
        (0..3).for_each(|id| (info!("plain {id}"), warn!("warned {id}")).0);
    });
    let folder = Folder::new();
    let [ring, _, copy] = folder
        .run_into_each_kind_of_file(&program)
        .map(|it| Trace::open(folder.join(&it)).unwrap());
    let past = Start::Past(ring.records().find(|it| it.message() == "plain 1").unwrap().position());
    let warnings = Filter::all().level(Level::Warn);
    let next = |direction| copy.read(&warnings, past, direction).next().unwrap().message();
    assert_eq!([next(Forwards), next(Backwards)], ["warned 1", "warned 0"]);
    assert!(ring.records().map(seen).eq(copy.records().map(seen)));
}

#[test]
fn rows_are_held_while_a_live_trace_is_refreshed_and_overwritten() {
    let program = program(|| {
        ringtape::init().unwrap();
        (0..3).for_each(|id| drop(span!("early", "{id}")));
        say("ready");
        pause();
        (0..20_000).for_each(|id| info!("late {id}"));
        say("wrapped");
        pause();
    });
    let folder = Folder::new();
    let mut running = folder.start(&program, &[SMALL_RING]);
    running.hear();
    let mut trace = Trace::open(folder.path()).unwrap();
    let before = Vec::from_iter(trace.records().map(seen));
    let rows = Vec::from_iter(trace.records().map(Record::hold));
    running.go_on();
    running.hear();
    trace.refresh();

    let reopened = Trace::open(folder.path()).unwrap();
    for trace in [&trace, &reopened] {
        assert_eq!(Vec::from_iter(rows.iter().map(|row| seen(row.record(trace).unwrap()))), before);
        let later = trace.read(&Filter::all(), Start::Past(rows[2].position()), Forwards);
        let count =
            |it: Record<'_>| it.entry.lost().unwrap_or(it.message().starts_with("late").into());
        assert!((20_000..=20_006).contains(&later.map(count).sum::<u64>()));
    }
}

#[test]
fn a_cancelled_read_stops_early_and_gives_no_answer() {
    let program = program(|| {
        ringtape::init().unwrap();
        (0..30_000u64).for_each(|id| info!("order {id}"));
    });
    let folder = traced(&program, &[]);
    let trace = Trace::open(folder.path()).unwrap();
    for direction in [Forwards, Backwards] {
        let (cancel, mut count) = (Cancel::default(), 0);
        let read = || {
            for _ in trace.read(&Filter::all(), Start::Edge, direction) {
                count += 1;
                if count == 1 {
                    on_thread("other", || cancel.request());
                }
            }
        };
        assert_eq!(cancel.run(read).unwrap_err().kind(), ErrorKind::Cancelled);
        assert!(count < 15_000, "{count}");
        assert!(cancel.run(|| trace.histogram("id", &Filter::all())).is_err());
    }
    assert_eq!(Cancel::default().run(|| trace.records().count()).unwrap(), 30_000);
    assert!(trace.take_remarks().is_empty());
}
