//! Values that are formatted at the call: which are, what that may not break, and how it shows.

use crate::{messages_of, support::*};
use ringtape::{Record, info};
use serde_json::json;
use std::{
    cell::Cell,
    fmt::{self, Display},
    path::Path,
    pin::pin,
    rc::Rc,
    task::{Context, Waker},
};

#[derive(Record)]
struct Price(u32);

impl Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${}", self.0)
    }
}

#[test]
fn stats_names_what_is_formatted_and_nothing_else() {
    let writer = program(|| {
        fn generic<T: Record + Display>(value: T) {
            info!("generic {}", value);
        }
        ringtape::init().unwrap();
        let (path, error, price) = (Path::new("a"), fmt::Error, Price(3));
        for id in 0..100 {
            info!("open {} {}: {error} {error:?}", id, path.join("secret").display());
            info!(id, %price, "filled");
            ringtape::strict::info!(id, "kept {price:?} {:?}", std::marker::PhantomData::<u8>);
            generic(id);
            generic(&price);
            drop(ringtape::span!("load", file = %path.display()));
        }
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let stats = folder.json(&["stats"]).remove(0);
    let of = |start: &str| {
        let mut sites = stats["sites"].as_array().unwrap().iter();
        &sites.find(|it| it["name"].as_str().unwrap().starts_with(start)).unwrap()["formatted_at_call"]
    };
    assert_eq!(*of("open"), json!(["path.join(…).display()", "error"]));
    assert_eq!(*of("filled"), json!(["price"]));
    assert_eq!(*of("kept"), json!([]));
    assert_eq!(*of("generic"), json!(["value"]));
    assert_eq!(*of("load"), json!(["file"]));
    let text = folder.ringtape(&["stats"]).succeeded().stdout;
    assert!(text.contains("  [formatted at the call: price]\n"), "{text}");
    assert_eq!(text.matches("formatted at the call").count(), 4, "{text}");

    let events = folder.json(&["cat"]);
    assert_eq!((&events[3]["args"], &events[4]["args"]), (&json!([0]), &json!(["$3"])));
}

#[test]
fn only_an_error_of_the_program_inside_an_io_error_is_formatted() {
    use std::{collections::BTreeMap, io, num::Wrapping, time::SystemTime};
    let writer = program(|| {
        ringtape::init().unwrap();
        let (system, bare) =
            (io::Error::from_raw_os_error(2), io::Error::from(io::ErrorKind::Other));
        let (custom, map) = (io::Error::other("own"), BTreeMap::from([(1, 2..3)]));
        let long = BTreeMap::from_iter((0..5000).map(|key| (key, key)));
        for _ in 0..100 {
            ringtape::strict::info!("{system} {system:?} {bare} {bare:?} {}", bare.kind());
            ringtape::strict::info!(
                ?map,
                "{:?}",
                (SystemTime::now(), Wrapping(1), c"c", 1.cmp(&2))
            );
            info!("{custom} {system}");
        }
        info!(?long);
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let text = folder.ringtape(&["stats"]).succeeded().stdout;
    assert!(text.contains("[formatted at the call: custom]"), "{text}");
    assert_eq!(text.matches("formatted at the call").count(), 1, "{text}");
    let events = folder.json(&["cat"]);
    assert_eq!(events[1]["fields"]["map"], json!([[1, {"start": 2, "end": 3}]]));
    let long = events[300]["message"].as_str().unwrap();
    assert!(long.starts_with("long={0: 0, 1: 1, ") && long.ends_with(" cut]…}"), "{long}");
    assert_eq!(folder.json(&["cat", "--where", "system~No such file"]).len(), 200);
}

/// As some iterators' adaptors do, it panics if it is formatted twice.
struct Once(Cell<Option<String>>);

impl Display for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.take().expect("it was formatted twice"))
    }
}

#[test]
fn a_value_is_formatted_once_even_if_it_is_cut() {
    let writer = program(|| {
        ringtape::init().unwrap();
        let long = |letter: &str| Once(Some(letter.repeat(5000)).into());
        for _ in 0..2 {
            info!("{} {} {} {}", long("é"), long("b"), 7, long("c"));
            drop(ringtape::span!("span", a = %long("é"), b = %long("b"), n = 7, c = %long("c")));
        }
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let messages = crate::column(&folder.json(&["cat"]), "message");
    assert_eq!(messages.len(), 4);
    for message in messages {
        let kept = ["é", "b", "c"].map(|letter| message.matches(letter).count() * letter.len());
        assert!(kept.iter().all(|len| (1300..1400).contains(len)), "{kept:?}");
        assert_eq!(message.matches(" bytes cut]…").count(), 3);
        assert!(message.contains("7 c"), "{message}");
    }
}

#[test]
fn formatting_code_may_record_or_panic() {
    let writer = program(|| {
        ringtape::init().unwrap();
        for round in 0..4 {
            let value = fmt::from_fn(|f| {
                f.write_str("outer")?;
                info!("{}", format_args!("inner {round}"));
                if round == 2 { std::panic::resume_unwind(Box::new(())) } else { f.write_str("!") }
            });
            let _ = std::panic::catch_unwind(|| info!("{value}"));
        }
    });
    let folder = Folder::new();
    folder.run(&writer, &[]).succeeded();
    let expected = "inner 0,outer!,inner 1,outer!,inner 2,inner 3,outer!";
    assert_eq!(folder.messages().join(","), expected);
}

#[test]
fn futures_stay_send() {
    fn run(future: impl Future<Output = ()> + Send) {
        assert!(pin!(future).poll(&mut Context::from_waker(Waker::noop())).is_ready());
    }
    let messages = messages_of(|| {
        run(async {
            let _span = ringtape::async_span!("task", shared = ?Rc::new(fmt::Error));
            info!(cell = ?Rc::new(Cell::new(1)), "{}", format_args!("{}", 2));
            info!("{} {:?}", async { 3 }.await, async { fmt::Error }.await);
        });
    });
    assert_eq!(messages, ["task: shared=Error", "2 cell=Cell { value: 1 }", "3 Error"]);
}

#[test]
fn a_value_need_not_be_sized() {
    let (errors, path): ([_; 1], &dyn Display) = ([fmt::Error], &Path::new("a").display());
    let messages = messages_of(|| info!(all = errors[..], "{:?} {} {}", errors[..], *path, *"b"));
    assert_eq!(messages, ["[Error] a b all=[Error]"]);
}

#[test]
fn a_type_that_is_inferred_later_need_not_be_a_record() {
    let messages = messages_of(|| {
        let parsed = "x".parse().inspect_err(|error| info!(?error, "{error:>3}"));
        let mut errors = std::collections::HashMap::new();
        info!("{errors:?} {}", errors.len());
        errors.insert(1, fmt::Error);
        let _: Result<bool, _> = parsed;
    });
    let parsed = "provided string was not `true` or `false` error=ParseBoolError";
    assert_eq!(messages, [parsed, "{} 0"]);
}

#[test]
fn a_type_that_is_inferred_later_is_deferred() {
    let messages = messages_of(|| {
        let note = |value| info!("{value} {:?}", Some(value));
        note(1u8);
        let mut list = Vec::new();
        info!(?list);
        list.push(Price(1));
    });
    assert_eq!(messages, ["1 Some(1)", "list=[]"]);
}
