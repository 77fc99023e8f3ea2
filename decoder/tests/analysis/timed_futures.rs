//! `#[timed]` on all that makes a future, and how spans end.

use crate::{has, named, object, refusal, support::*, text};
use ringtape::{async_span, info, span, timed};
use serde_json::{Value, json};
use std::{fmt::Debug, num::ParseIntError, panic, pin::Pin, time::Duration};
use tokio::time::{sleep, timeout};

const WAIT: Duration = Duration::from_millis(20);

fn block_on<T>(future: impl Future<Output = T>) -> T {
    ringtape::init().unwrap();
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(future)
}

#[async_trait::async_trait]
trait Fetch {
    async fn fetch(&self, key: &str) -> Result<u8, ParseIntError>;
}

trait Native {
    async fn native(&self, parts: (u8, &str)) -> impl Debug;
}

struct Store(u8);

#[async_trait::async_trait]
impl Fetch for Store {
    #[timed("async_trait", "{key}", err)]
    async fn fetch(&self, key: &str) -> Result<u8, ParseIntError> {
        sleep(WAIT).await;
        Ok(self.0 + key.parse::<u8>()?)
    }
}

impl Native for Store {
    #[timed("native", "{first}")]
    async fn native(&self, (first, _): (u8, &str)) -> impl Debug {
        sleep(WAIT).await;
        self.0 + first
    }
}

#[timed("opaque")]
fn opaque(text: &str) -> impl Future<Output = usize> {
    let len = text.len();
    async move {
        sleep(WAIT).await;
        len
    }
}

type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

#[timed("boxed")]
fn boxed(text: &str) -> Pin<Box<dyn Future<Output = &str> + Send + '_>> {
    Box::pin(async move {
        sleep(WAIT).await;
        text
    })
}

#[timed("aliased", ret)]
fn aliased(number: u8) -> BoxFuture<'static, u8> {
    Box::pin(async move {
        sleep(WAIT).await;
        number
    })
}

#[test]
fn it_times_the_future_and_not_the_making_of_it() {
    let recording = program(|| {
        block_on(async {
            assert_eq!(Store(1).fetch("2").await, Ok(3));
            assert_eq!(format!("{:?}", Store(1).native((2, "")).await), "3");
            assert_eq!((opaque("abc").await, boxed("abc").await, aliased(4).await), (3, "abc", 4));
        })
    });
    let folder = Folder::new();
    folder.run(&recording, &[]).succeeded();
    let records = Value::from(folder.json(&["cat"]));
    for name in ["async_trait", "native", "opaque", "boxed", "aliased"] {
        let span = named(&records, name);
        assert!(
            span["duration_ns"].as_u64() > Some(19_000_000) && span["polls"].as_u64() >= Some(2),
            "{span}"
        );
        assert_eq!(span["outcome"], "ok");
    }
    let returned = crate::find(&records, "message", "returned 4");
    assert_eq!(returned["span_id"], named(&records, "aliased")["span_id"]);
}

struct Loud(&'static str);

impl Drop for Loud {
    fn drop(&mut self) {
        info!("drop {}", self.0);
    }
}

macro_rules! with_and_without {
    ($($(#[$attribute:meta])? $name:ident)*) => {$(
        $(#[$attribute])?
        async fn $name(_first: Loud, _: Loud, (_third, _): (Loud, Loud), mut last: Loud) -> Box<dyn Debug> {
            let _local = Loud("local");
            last.0 = "changed";
            if last.0.is_empty() {
                return Box::new(1);
            }
            Box::new("coerced")
        }
    )*};
}
with_and_without!(#[timed] with without);

#[timed]
async fn for_ever() -> ! {
    std::future::pending().await
}

#[test]
fn an_async_function_drops_its_arguments_as_before() {
    let recording = program(|| {
        block_on(async {
            with(Loud("a"), Loud("b"), (Loud("c"), Loud("d")), Loud("e")).await;
            without(Loud("a"), Loud("b"), (Loud("c"), Loud("d")), Loud("e")).await;
            drop(for_ever());
        })
    });
    let folder = Folder::new();
    folder.run(&recording, &[]).succeeded();
    let messages = folder.messages();
    assert_eq!((messages.len(), &messages[1..7]), (13, &messages[7..]));
}

#[timed("parse", err, ret)]
fn parse(text: &str) -> Result<u8, ParseIntError> {
    let number = text.parse::<u8>()?;
    Ok(number)
}

#[test]
fn each_outcome_can_be_found() {
    let recording = program(|| {
        block_on(async {
            let _ = (parse("1"), parse("x"), Store(1).fetch("x").await);
            span!("plain guard").fail();
            async_span!("async guard").fail();
            let _ = timeout(Duration::ZERO, opaque("")).await;
            let _ = panic::catch_unwind(|| {
                let _span = span!("unwound");
                panic::resume_unwind(Box::new(()));
            });
            drop(span!("after"));
        })
    });
    let folder = Folder::new();
    folder.run(&recording, &[]).succeeded();
    let names = |outcome: &str| {
        let found = folder.json(&["cat", "--where", &format!("outcome={outcome}")]);
        Value::from_iter(found.iter().map(|it| it["name"].clone()))
    };
    assert_eq!(names("error"), json!(["parse", "async_trait", "plain guard", "async guard"]));
    assert_eq!(
        [names("cancelled"), names("panicked"), names("ok")],
        [json!(["opaque"]), json!(["unwound"]), json!(["parse", "after"])]
    );
    has(&refusal(&folder, &["cat", "--where", "outcome=failed"]), "ok, error, cancelled, panicked");
    let messages = folder.messages();
    assert_eq!(messages[1..4], ["returned 1", "parse", "failed: invalid digit found in string"]);
    let counts = folder.json(&["count", "--by", "outcome"]);
    assert_eq!((&counts[0]["key"], &counts[0]["count"]), (&json!("error"), &json!(4)));
    assert_eq!(
        object(&folder, &["hist", "parse", "--by", "outcome"])["groups"].as_array().unwrap().len(),
        2
    );
}

#[test]
fn cancelled_spans_are_counted_and_can_be_left_out() {
    let recording = program(|| {
        block_on(async {
            (0..3).for_each(|_| drop(opaque("")));
            opaque("").await;
            opaque("").await;
            die();
        })
    });
    let folder = Folder::new();
    folder.run(&recording, &[]);
    for source in [&[][..], &["--from-events"]] {
        let all = object(&folder, &[&["hist", "opaque"], source].concat());
        assert_eq!((&all["count"], &all["cancelled"]), (&json!(5), &json!(3)));
        let rest = object(&folder, &[&["hist", "opaque", "--without-cancelled"], source].concat());
        assert_eq!((&rest["count"], &rest["cancelled"]), (&json!(2), &json!(3)));
        assert!(
            ["min", "p50", "mean"].iter().all(|&key| rest[key].as_f64() > Some(19e6)),
            "{rest}"
        );
    }
    has(
        &text(&folder, &["hist", "opaque"]),
        "with 3 cancelled spans, which --without-cancelled leaves out",
    );
    for window in [&[][..], &["--where", "duration>0ns"]] {
        let stats = object(&folder, &[&["stats", "--without-cancelled"], window].concat());
        let [histogram] = &stats["histograms"].as_array().unwrap()[..] else { panic!("{stats}") };
        let figures =
            [&histogram["count"], &histogram["cancelled"], &histogram["longest_poll"]["count"]];
        assert_eq!((figures, &stats["counters"]), ([&json!(2), &json!(3), &json!(2)], &json!([])));
    }
    has(&text(&folder, &["stats"]), "async span cancelled mean busy longest poll opaque 3");
}
