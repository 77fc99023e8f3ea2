//! `--where`.

use crate::{support::*, *};
use ringtape::{Bytes, Record, Si, async_span, context, info, row, span};
use std::{net::SocketAddr, path::Path, thread::sleep, time::Duration};

#[derive(Record, Clone, Copy)]
enum Side {
    Buy,
    Sell,
}

#[derive(Record)]
enum Price {
    Market,
    Limit { cents: u32 },
}

#[derive(Record)]
struct Id(u64);

#[derive(Record)]
struct Order {
    notes: Vec<String>,
    id: Id,
    side: Side,
    price: Price,
    fee: Option<(i8, f32)>,
}

/// The first word of each message that passes.
#[track_caller]
fn passing(folder: &Folder, conditions: &[&str]) -> String {
    let options = Vec::from_iter(conditions.iter().flat_map(|&it| ["--where", it]));
    let all = messages(folder, &options);
    Vec::from_iter(all.iter().map(|it| it.split(' ').next().unwrap())).join(" ")
}

#[track_caller]
fn assert_pass(folder: &Folder, cases: &[(&str, &str)]) {
    for &(condition, expected) in cases {
        assert_eq!(passing(folder, &[condition]), expected, "{condition}");
    }
}

#[track_caller]
fn assert_refused(folder: &Folder, cases: &[(&str, &str)]) {
    for &(condition, words) in cases {
        let said = folder.ringtape(&["cat", "--where", condition]).exited(2).stderr;
        assert!(said.contains(words), "{condition}: {said}");
    }
}

#[test]
fn numbers_compare_exactly_however_they_are_typed() {
    let program = program(|| {
        ringtape::init().unwrap();
        for (name, id, delta, small) in
            [("a", (1u64 << 53) + 1, -5i64, 0u8), ("b", 1 << 53, 0, 255), ("c", u64::MAX, 1000, 7)]
        {
            info!("{name} {id} {delta} {small}");
        }
        for (name, wide, low) in [("d", u128::MAX, i128::MIN), ("e", u128::MAX - 1, -1)] {
            info!("{name} {wide} {low}");
        }
        for (name, px, ratio) in [("f", 101.5, 0.1f32), ("g", 100.0, -0.0), ("h", f64::NAN, 2.5)] {
            info!("{name} {px} {ratio}");
        }
        for (name, micros, size, rate) in [("i", 2000, 4096, 1500.0), ("j", 2001, 100, 0.02)] {
            let (took, size, rate) = (Duration::from_micros(micros), Bytes(size), Si(rate));
            info!("{name} {took:?} {size} {rate}");
        }
    });
    let folder = traced(&program, &[]);
    let cases = [
        ("id=9007199254740993", "a"),
        (" id == 9_007_199_254_740_992 ", "b"),
        ("id=0xffffffffffffffff", "c"),
        ("id>'9007199254740992'", "a c"),
        ("delta=-5", "a"),
        ("delta<-0.5", "a"),
        ("delta>=1,000", "c"),
        ("delta=1e3", "c"),
        ("delta!=0", "a c"),
        ("small<=7.5", "a c"),
        ("small>-1", "a b c"),
        ("small!=300", "a b c"),
        ("wide=340282366920938463463374607431768211454", "e"),
        ("low<-170141183460469231731687303715884105727", "d"),
        ("px=100", "g"),
        ("px>100", "f"),
        ("px!=100", "f h"),
        ("px=NaN", "h"),
        ("ratio=0.1", "f"),
        ("ratio=0", "g"),
        ("took>2ms", "j"),
        ("took = 2 ms", "i"),
        ("size>=4KiB", "i"),
        ("size=100", "j"),
        ("rate=1.5k", "i"),
        ("rate<1", "j"),
        ("delta=77", ""),
    ];
    assert_pass(&folder, &cases);
    assert_eq!(passing(&folder, &["delta<1", "small>0"]), "b");
    let cases = [
        ("id=abc", "`id` is an integer"),
        ("id>2ms", "`id` is an integer"),
        ("id!=abc", "`id` is an integer"),
        ("id~^9", "~ is for text"),
        ("id<0", "from 0 to 18446744073709551615"),
        ("small=256", "from 0 to 255"),
        ("delta=1.5", "is a whole number"),
        ("delta=1 and id=2", "one comparison"),
        ("took>2", "with its unit"),
        ("px=1,5", "is a float"),
        ("detla=1", "did you mean `delta`"),
        ("level=loud", "fields.level"),
        ("target=net", "use --filter"),
        ("id", "need quotes"),
        ("=5", "expected a field"),
        ("name~(", "unclosed group"),
    ];
    assert_refused(&folder, &cases);
    let apart = folder.ringtape(&["cat", "--where", "id=1", "--where", "px=1"]).succeeded();
    assert!(apart.stderr.contains("no event has all the fields"), "{apart:?}");
}

#[test]
fn text_enums_options_and_paths_compare_by_their_types() {
    let program = program(|| {
        ringtape::init().unwrap();
        let (notes, price) = (vec!["x".into(), "rush".into()], Price::Limit { cents: 99 });
        let order = Order { notes, id: Id(1), side: Side::Buy, price, fee: Some((-1, 0.5)) };
        info!("a {order:?} {last}", last = true);
        let (notes, price) = (Vec::new(), Price::Market);
        let order = Order { notes, id: Id(2), side: Side::Sell, price, fee: None };
        info!("b {order:?} {last}", last = false);
        for (name, why, retry) in
            [("c", "a=b, c > d", Some(3)), ("d", "\"q\"", None), ("e", "", None)]
        {
            info!("{name} {why} {retry:?}");
        }
        let (peer, home) = ("10.0.0.1:80".parse::<SocketAddr>().unwrap(), Path::new("~/x"));
        info!("f {peer} {home:?} {key}", key = 7u32);
        ["7", "007", "12"]
            .into_iter()
            .zip(["g", "h", "i"])
            .for_each(|(key, name)| info!("{name} {key}"));
        info!("j {key}", key = 7.0);
        info!("k {long} {after}", long = "z".repeat(5000), after = 1);
    });
    let folder = traced(&program, &[]);
    let cases = [
        ("order.id=2", "b"),
        ("order.side=Buy", "a"),
        ("order.side != Side::Buy", "b"),
        ("order.side=sell", "b"),
        ("order.side~^S", "b"),
        ("order.price=Limit", "a"),
        ("order.price=Limit { cents: 99 }", "a"),
        ("order.price.cents<100", "a"),
        ("order.fee.0=-1", "a"),
        ("order.fee=None", "b"),
        ("order.notes.1=rush", "a"),
        ("order~rush", "a"),
        ("last=false", "b"),
        ("fields.last=TRUE", "a"),
        ("why=a=b, c > d", "c"),
        ("why=\"a=b, c > d\"", "c"),
        ("why=\"q\"", "d"),
        ("why=", "e"),
        ("why~^.=", "c"),
        ("why!~.", "e"),
        ("why>Z", "c"),
        ("retry=3", "c"),
        ("retry=Some(3)", "c"),
        ("retry!=3", "d e"),
        ("retry=null", "d e"),
        ("retry<9", "c"),
        ("peer=10.0.0.1", "f"),
        ("peer!=10.0.0.1:81", "f"),
        ("home=~/x", "f"),
        ("key=7", "f g j"),
        ("key>7", "i"),
        ("key~^0", "h"),
        ("key!=abc", "f g h i j"),
        ("long~^zz", "k"),
        ("long!=y", "k"),
        ("after=1", "k"),
    ];
    assert_pass(&folder, &cases);
    let cases = [
        ("order.side=Hold", "one of Buy, Sell"),
        ("order.side>Buy", "is an enum"),
        ("order=5", "such as `order.notes`"),
        ("order.sied=Buy", "did you mean `order.side`"),
        ("last>true", "is a bool"),
        ("retry=x", "is an integer"),
        ("why>5", "is text"),
        ("peer=web", "socket address"),
    ];
    assert_refused(&folder, &cases);
}

#[test]
fn spans_are_judged_by_their_values_and_their_duration_in_every_command() {
    let program = program(|| {
        ringtape::init().unwrap();
        let padding = "p".repeat(200);
        for id in 0..6 {
            let _near = span!("near", "near{id}");
            let _far = span!("far", "far{} {padding} {id}", id);
            let _context = context!("context{id}");
            let task = async_span!("task", "task{id}");
            row!("rows", id = id);
            if id == 4 {
                sleep(Duration::from_millis(200));
            }
            on_thread("other", move || drop(task));
        }
    });
    let folder = traced(&program, &[]);
    folder.ringtape(&["snapshot", "-o", "all.rtar"]).succeeded();
    let first_words = |all: Vec<Value>| {
        let messages = all.iter().map(|it| it["message"].as_str().unwrap());
        Vec::from_iter(messages.map(|it| it.split(' ').next().unwrap())).join(" ")
    };
    let words = |options: &[&str]| first_words(folder.json(&[&["cat"], options].concat()));
    // On a busy machine, others may be as long.
    let mut long = folder.json(&["cat"]);
    long.retain(|it| it["duration_ns"].as_u64() >= Some(150_000_000));
    let (count, long) = (long.len(), first_words(long));
    assert!(long.contains("near4 far4 task4"), "{long}");
    let cases = [
        ("id=3", "near3 far3 context3 task3 rows", 3),
        ("duration>=0.15s", &long, count.min(3)),
        ("id>9", "", 0),
    ];
    for (condition, expected, spans) in cases {
        assert_eq!(words(&["--where", condition]), expected);
        assert_eq!(words(&["all.rtar", "--where", condition]), expected);
        folder.ringtape(&["snapshot", "-o", "part.rtar", "--where", condition]).succeeded();
        assert_eq!(words(&["part.rtar"]), expected);
        let kept = folder.json(&["cat", "part.rtar"]);
        assert!(of_kind(&kept, "span").iter().all(|it| it["duration_ns"].is_u64()), "{kept:?}");
        let folded = ["export", "--format", "folded", "-o", "-", "--where", condition];
        assert_eq!(folder.ringtape(&folded).succeeded().stdout.lines().count(), spans);
    }
    assert_eq!(words(&["--where", "id<4", "--last", "2"]), "task3 rows");
    assert_eq!(folder.ringtape(&["table", "rows", "--where", "id>3"]).stdout, "id\n4\n5\n");
    assert_refused(&folder, &[("duration>5", "with its unit")]);
    let totals = folder.ringtape(&["export", "-o", "x.hlog", "--where", "id=1"]).exited(2);
    assert!(totals.stderr.contains("--where chooses events"));
}

#[test]
fn loss_stays_marked_and_a_followed_program_may_yet_reach_the_field() {
    let program = program(|| {
        ringtape::init().unwrap();
        (0..5000).for_each(|number| info!("{number}"));
        say("ready");
        pause();
        (0..3).for_each(|late| info!("late {late}"));
    });
    let folder = Folder::new();
    let mut running = folder.start(&program, &[SMALL_RING]);
    running.hear();
    let records = folder.json(&["cat", "--where", "number=4999"]);
    assert_eq!(Vec::from_iter(records.iter().map(|it| &it["kind"])), ["lost", "event"]);
    let options = ["cat", "-f", "--where", "late=1", "-B", "2", "--time", "relative"];
    let mut cat = Running::new(&mut folder.ringtape_command(&options));
    let mut lines = std::io::BufRead::lines(&mut cat.stdout).map(Result::unwrap);
    assert!(lines.next().unwrap().contains("history begins"));
    running.go_on();
    let ends = Vec::from_iter(lines.map(|it| it.rsplit(": ").next().unwrap().to_owned()));
    assert_eq!(ends, ["--", "4999", "late 0", "late 1"]);
}

#[test]
fn batches_without_a_match_are_passed_over_and_spans_that_cross_them_stay_whole() {
    let program = program(|| {
        ringtape::Config::new().ring_size(4 << 20).init().unwrap();
        for outer in 0..4 {
            let _outer = span!("outer", "outer {id}", id = outer * 4711);
            for id in outer * 9000..(outer + 1) * 9000 {
                let _inner = span!("inner", "inner {id}");
                info!("event {id}");
            }
        }
    });
    let folder = traced(&program, &[]);
    for id in [4711, 14133, 35_999] {
        let expected = folder.json(&["cat", "--grep", &format!(" {id}$")]);
        assert!(expected.len() >= 2 && of_kind(&expected, "lost").is_empty());
        assert_eq!(folder.json(&["cat", "--where", &format!("id={id}")]), expected);
    }
}
