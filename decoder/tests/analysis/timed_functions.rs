//! `#[timed]` goes by the type that a function returns, and changes nothing else of it.

use crate::{named, support::*};
use ringtape::{debug, timed};
use serde_json::Value;
use std::{fmt::Debug, num::ParseIntError, panic::Location, pin::Pin, sync::Mutex, time::Duration};
use tokio::time::sleep;

const WAIT: Duration = Duration::from_millis(20);

type Work<'a, T = ()> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

trait Service {
    type Future: Future<Output = ()>;
    fn call(&mut self) -> Self::Future;
}

impl Service for Duration {
    type Future = Pin<Box<dyn Future<Output = ()>>>;

    #[timed("associated")]
    fn call(&mut self) -> Self::Future {
        Box::pin(sleep(*self))
    }
}

#[timed("branches")]
fn branches(way: u8) -> Work<'static> {
    macro_rules! leave {
        () => {
            return Box::pin(sleep(WAIT))
        };
    }
    if way == 0 {
        leave!();
    }
    match way {
        1 => Box::pin(async { sleep(WAIT).await }),
        _ => Box::pin(sleep(WAIT)),
    }
}

#[timed("variable", err)]
fn variable<'a, T: Send + 'a>(text: &'a str, value: T) -> Work<'a, Result<(u8, T), ParseIntError>> {
    let future = async move {
        sleep(WAIT).await;
        Ok((text.parse()?, value))
    };
    Box::pin(future)
}

#[timed("boxed opaque")]
fn boxed_opaque() -> Pin<Box<impl Future<Output = ()>>> {
    Box::pin(sleep(WAIT))
}

/// Named as a future, and none.
struct BoxFuture<'a>(&'a str);

#[timed("value")]
fn value(text: &str) -> BoxFuture<'_> {
    BoxFuture(text)
}

#[timed("iterator")]
fn iterator(end: u8) -> impl Iterator<Item = u8> {
    if end == 0 {
        return 1..1;
    }
    0..end
}

#[test]
fn the_type_decides_whether_a_future_is_timed() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(async {
            { WAIT }.call().await;
            for way in 0..3 {
                branches(way).await;
            }
            assert!(variable("x", ()).await.is_err());
            boxed_opaque().await;
        });
        assert_eq!((value("a").0, iterator(0).count(), iterator(2).count()), ("a", 0, 2));
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let records = folder.json(&["cat"]);
    let spans = Vec::from_iter(records.iter().filter(|it| it["kind"] == "span"));
    let (futures, calls) = spans.split_at(6);
    assert!(futures.iter().all(|it| it["duration_ns"].as_u64() > Some(19_000_000)), "{futures:?}");
    assert!(
        calls.len() == 3 && calls.iter().all(|it| it["async"] == false && it["outcome"] == "ok")
    );
    assert_eq!(named(&Value::from(records), "variable")["outcome"], "error");
}

macro_rules! bail {
    () => {
        return Err(Line(0))
    };
}

/// The line that an error was converted at.
#[derive(Debug, PartialEq)]
struct Line(u32);

impl From<ParseIntError> for Line {
    #[track_caller]
    fn from(_: ParseIntError) -> Self {
        Self(Location::caller().line())
    }
}

#[timed("tracked", err(Debug), ret)]
#[track_caller]
fn tracked(text: &str) -> Result<u32, Line> {
    match text {
        "early" => return Ok(Location::caller().line()),
        "hidden" => bail!(),
        _ => Ok(text.parse::<u32>()? + Location::caller().line()),
    }
}

#[timed("untracked", err(Debug))]
fn untracked() -> Result<(), Line> {
    bail!()
}

#[test]
fn the_caller_is_still_tracked() {
    let recorder = program(|| {
        ringtape::init().unwrap();
        let (found, line) = ([tracked("early"), tracked("0"), tracked("x")], line!());
        assert_eq!(found, [Ok(line), Ok(line), Err(Line(line))]);
        assert!(tracked("hidden").is_err() && untracked().is_err());
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let outcomes =
        Vec::from_iter(folder.json(&["cat"]).iter().filter_map(|it| it.get("outcome").cloned()));
    assert_eq!(outcomes, ["ok", "ok", "error", "unknown", "error"]);
}

struct Noted<'a>(&'a Mutex<String>, char);

impl Drop for Noted<'_> {
    fn drop(&mut self) {
        self.0.lock().unwrap().push(self.1);
    }
}

macro_rules! with_and_without {
    ($($(#[$attribute:meta])? $name:ident)*) => {$(
        $(#[$attribute])?
        fn $name(first: Noted, _: Noted, (_third, _): (Noted, Noted), last: Noted) -> Box<dyn Debug> {
            let _local = Noted(first.0, 'l');
            if last.1 == '!' {
                drop(first);
                return Box::new(1);
            }
            Box::new("coerced")
        }
    )*};
}
with_and_without!(#[timed] plain #[timed(ret)] inspected without);

#[test]
fn a_function_drops_its_arguments_as_before() {
    let orders = [plain, inspected, without].map(|function| {
        let order = Mutex::default();
        let noted = |name| Noted(&order, name);
        function(noted('a'), noted('b'), (noted('c'), noted('d')), noted('e'));
        order.into_inner().unwrap()
    });
    assert_eq!(orders, ["lecdba"; 3]);
}

macro_rules! nested {
    ($attribute:meta; $inner:ident) => {};
    ($attribute:meta; $inner:ident $outer:ident $($more:ident)*) => {
        #[$attribute]
        async fn $outer() {
            $inner().await;
        }
        nested!($attribute; $outer $($more)*);
    };
}

async fn leaf() {}

nested!(timed; leaf t1 t2 t3 t4 t5 t6 t7 t8 t9 t10 t11 t12 t13 t14 t15 t16 t17 t18 t19 t20);
nested!(tracing::instrument; leaf i1 i2 i3 i4 i5 i6 i7 i8);

#[test]
fn twenty_levels_compile_and_each_is_smaller_than_with_instrument() {
    assert!(size_of_val(&t8()) < size_of_val(&i8()) && size_of_val(&t20()) <= 20 * 64);
    let recorder = program(|| {
        ringtape::init().unwrap();
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(t20());
    });
    let folder = Folder::new();
    folder.run(&recorder, &[]).succeeded();
    let spans = folder.json(&["cat"]);
    assert!(spans.len() == 20 && spans.iter().all(|it| it["polls"] == 1 && it["outcome"] == "ok"));
    assert!(spans.windows(2).all(|pair| pair[1]["parent_id"] == pair[0]["span_id"]));
}

/// It would clash with a function that came with the macro.
fn debug() -> u8 {
    7
}

#[test]
#[allow(non_upper_case_globals, dead_code)]
fn our_names_stay_out_of_the_callers_scope() {
    macro_rules! constants {
        ($($name:ident)*) => {$(const $name: u8 = 0;)*};
    }
    constants!(output timed _timed parent kind ticket pass series label_0 value_0 argument_0 slot value);

    #[timed(ret, labels: (side = 1))]
    fn function((a, _): (u8, u8)) -> u8 {
        a
    }

    #[timed(ret)]
    async fn future(_: u8) {}

    let events = ringtape::test::capture(|| {
        debug!(first: 1, "{}", debug());
        drop((future(0), ringtape::tap!(function((1, 2)))));
    });
    assert!(events[0].message == "7" && events[2].message == "returned 1");
}
