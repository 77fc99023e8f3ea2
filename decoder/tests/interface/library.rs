//! The public API of `ringtape-decoder`.

use crate::{recorded, support::*};
use ringtape_decoder::{
    Ended, Filter, Kind, Level, Loss, ReadError, Record, Run, Site, Trace, Value,
};
use std::time::{Duration, SystemTime};

#[derive(ringtape::Record)]
struct Order {
    price: f64,
}

#[test]
fn runs_records_and_values() {
    let line = line!() + 5;
    let program = program(|| {
        ringtape::init().unwrap();
        say(std::process::id());
        let span = ringtape::span!("match");
        ringtape::warn!(target: "book", "{} {order:?}", 1u8, order = Order { price: 1.5 });
        drop(span);
        ringtape::info!("{:?}", (true, -2, Duration::from_secs(3), "four"));
        ringtape::set_filter("info").unwrap();
        let _open = ringtape::span!("last");
        die();
    });
    let (folder, before) = (Folder::new(), SystemTime::now());
    let pid: u32 = folder.run(&program, &[]).said()[0].parse().unwrap();
    let trace: Trace = Trace::open(&folder.files("rtape")[0]).unwrap();

    assert_eq!(trace.runs().len(), 1);
    let run: &Run = trace.runs().next().unwrap();
    let info = &folder.json(&["info"])[0];
    assert_eq!((run.info.pid, run.ended()), (pid, Ended::Killed));
    let texts: [String; 2] = [run.id.clone(), run.program()];
    assert_eq!(texts, ["run_id", "program"].map(|key| info[key].as_str().unwrap()));

    let all: Vec<Record<'_>> = trace.records().collect();
    let [span, event, values, note, open] = &all[..] else { panic!("{all:?}") };
    assert!(matches!(span.kind(), Kind::Span { duration: Some(it), .. } if it > Duration::ZERO));
    assert!(matches!(open.kind(), Kind::Span { duration: None, .. }));
    assert_eq!((event.kind(), note.kind(), note.site().is_none()), (Kind::Event, Kind::Note, true));
    assert_eq!((&event.run().id, event.depth()), (&run.id, 1u32));
    let thread = &info["threads"][0];
    assert!(thread["tid"] == event.tid() && thread["name"] == event.thread());
    assert_eq!(event.message(), "1 Order { price: 1.5 }");
    let site: &Site = event.site().unwrap();
    assert_eq!(
        (site.level, &*site.target, &*site.file, site.line),
        (Level::Warn, "book", file!(), line)
    );
    assert_eq!(site.function, "interface::library::runs_records_and_values");
    assert_eq!((&*site.name, &*span.site().unwrap().name), ("", "match"));

    assert_eq!(event.field("0"), Some(Value::Unsigned(1u128)));
    assert_eq!(
        (event.field("order.price"), event.field("absent")),
        (Some(Value::Float(1.5)), None)
    );
    let [(key, Value::Struct { name, fields, .. })] = &event.fields()[..] else { panic!() };
    assert_eq!(key, "order");
    assert_eq!((&**name, fields), ("Order", &vec![(String::from("price"), Value::Float(1.5))]));
    let parts = vec![
        Value::Bool(true),
        Value::Signed(-2i128),
        Value::Duration(Duration::from_secs(3)),
        Value::Text(String::from("four")),
    ];
    assert_eq!(values.field("0"), Some(Value::List(parts)));

    let time: SystemTime = values.time();
    assert!((before..SystemTime::now()).contains(&time));
    let found = trace.select(&Filter::all().during(time..=time)).unwrap();
    let found = Vec::from_iter(found.map(|it| it.message()));
    assert!(found.contains(&values.message()) && !found.contains(&event.message()), "{found:?}");
    assert_eq!((trace.is_damaged(), trace.take_remarks()), (false, Vec::<String>::new()));

    folder.ringtape(&["snapshot", "--redact", "-o", "redacted.rtar"]).succeeded();
    let redacted = Trace::open(folder.join("redacted.rtar")).unwrap();
    let fields = redacted.records().nth(1).unwrap().fields();
    assert!(matches!(&fields[0].1, Value::Struct { fields, .. } if fields[0].1 == Value::Missing));
}

#[test]
fn loss_and_damage() {
    let program = program(|| {
        ringtape::Config::new().ring_size(32 << 10).init().unwrap();
        (0..20_000u64).for_each(|i| ringtape::info!("{i}"));
    });
    let folder = recorded(&program, &[]);
    let junk = folder.join("junk.txt");
    std::fs::write(&junk, "no trace").unwrap();
    let error: ReadError = Trace::open(&junk).unwrap_err();
    assert!(error.to_string().contains("junk.txt"), "{error}");

    let trace = Trace::open_all([folder.path(), &junk]).unwrap();
    let mut records = trace.records();
    let Kind::Lost { count, cause, .. } = records.next().unwrap().kind() else { panic!() };
    assert_eq!((count + records.count() as u64, cause), (20_000, Loss::Overwritten));
    assert!(trace.is_damaged() && trace.take_remarks().concat().contains("junk.txt"));
}

#[test]
fn the_words_for_endings_and_losses() {
    use {Ended::*, Loss::*};
    let endings = [Running, Exit, Panic, Signal, Killed, Unknown].map(Ended::as_str);
    assert_eq!(endings, ["running", "exit", "panic", "signal", "killed", "unknown"]);
    let losses = [Overwritten, Dropped, Damaged, Elsewhere].map(Loss::as_str);
    assert_eq!(losses, ["overwritten", "dropped", "damaged", "elsewhere"]);
    assert_eq!(const { (Exit.as_str(), Dropped.as_str()) }, ("exit", "dropped"));
}

#[test]
fn the_legs_of_a_slow_span() {
    use ringtape_decoder::{
        spans::{Leg, LegKind, Line},
        stats::{
            slowest::{Miss, Occupation, Row, Work},
            why::{
                Above, Among, FunctionShare, Holder, LegName, LegShare, Meanwhile, QuietThread,
                SlowNeighbour,
            },
        },
    };
    let program = program(|| {
        ringtape::init().unwrap();
        let (start, deadline) =
            (std::time::Instant::now() - Duration::from_secs(60), Duration::from_secs(1));
        let order = ringtape::async_span!("order", start: start, deadline: deadline);
        std::thread::scope(|scope| _ = scope.spawn(|| drop(order.enter())));
    });
    let folder = recorded(&program, &[]);
    let trace = Trace::open(folder.path()).unwrap();
    let misses =
        trace.slowest("order", 1, &Filter::all().matching("missed=true").unwrap()).unwrap();
    let (span, story) = (&misses.spans[0], misses.story(0, 0));
    assert_eq!((span.missed, span.miss, span.is_ranked), (Some(true), Some(Miss::First), true));
    assert_eq!(
        (span.before(), span.deadline()),
        (Some(span.called() - span.start), Some(1_000_000_000))
    );
    assert!(span.began_late());
    let Occupation { kind: LegKind::Before, work, .. } = &story.waits[0] else { panic!() };
    assert!(!work.iter().any(|Work { count, .. }| *count > 0) && story.stacks.0.is_empty());

    let request = story.request.unwrap();
    let (root, tree) = (request.tree.root(), &request.tree);
    let kinds = Vec::from_iter(root.legs.iter().map(|it: &Leg<'_>| it.kind));
    assert_eq!(kinds, [LegKind::Before, LegKind::Queue, LegKind::Stage, LegKind::Queue]);
    assert_eq!(
        (root.legs[0].duration(), root.indent, root.stage),
        (root.called() - root.start(), 0, None)
    );
    assert_eq!((tree.outline()[1], tree.stacks().0.len()), (Line { node: 0, leg: Some(0) }, 0));
    assert!(matches!(
        request.rows(10, 0)[1],
        Row::Leg { leg: Leg { decides: true, .. }, depth: 1 }
    ));

    let why = trace.why("order", Above::Missed, &Filter::all()).unwrap();
    let LegShare { name: LegName { kind, .. }, held_by, .. } = &why.tail.findings.legs[0];
    assert_eq!((why.missed, why.tail.among, *kind), (Some(1), Among::Misses, LegKind::Before));
    let places = why.tail.findings.functions.iter().map(FunctionShare::place);
    assert_eq!(places.chain(held_by.iter().map(|it: &Holder| it.path.join(">"))).count(), 0);
    let Meanwhile { spans, events } = &why.tail.meanwhile;
    let threads = spans.iter().map(|it: &SlowNeighbour| &it.thread);
    assert_eq!(threads.chain(events.iter().map(|it: &QuietThread| &it.thread)).count(), 0);
    assert_eq!(why.tail.findings.blocking, 0);
}

#[test]
fn sites_by_name() {
    let trace = Trace::open("tests/samples/v1/archive.rtar").unwrap();
    let named = |typed| ringtape_decoder::stats::Sites::named(&trace, typed);
    assert!(named("match").unwrap().iter().map(|site| &site.name).eq(["match"]));
    assert_eq!(ringtape_decoder::stats::span_name(&trace, " match").unwrap(), "match");
    assert!(named("no such event").is_err());
}
