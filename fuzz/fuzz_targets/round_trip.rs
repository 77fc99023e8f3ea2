//! Steps for the real recorder. Its ring file and a snapshot of it must both read back as what
//! `format!` gives, in order, with all that the ring has overwritten counted.
#![no_main]

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use ringtape::{InSpan, display, info};
use ringtape_decoder::{Kind, Trace};
use ringtape_fuzz::scratch;
use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::CString,
    fs,
    net::IpAddr,
    ops::{Range, RangeInclusive},
    pin::pin,
    task::{Context, Waker},
    time::Duration,
};

#[derive(Arbitrary, ringtape::Record)]
enum Tree {
    Leaf,
    Text(String, Option<char>),
    Numbers { wide: i128, floats: Vec<f32>, result: Result<u16, bool> },
    Pair(Box<Tree>, Box<Tree>),
}

#[derive(Arbitrary, Debug)]
enum Step {
    Integers(u64, i64, u8, i32),
    Float(f64, u8, u8),
    Text(String, u8),
    Shapes(Duration, IpAddr, Vec<u64>),
    Tree(Tree),
    Collections(BTreeMap<u8, String>, BTreeSet<i64>, CString),
    Ranges(Range<i16>, RangeInclusive<u64>),
    /// Long enough to be cut, and to wrap the ring.
    Repeated(String, u16),
    Counting(u64, i16, u8),
    Open(u32),
    Close,
    /// A future that records an event in its only poll.
    Request(u32),
    Rename(String),
}

/// Records a message, and notes what it should read.
macro_rules! both {
    ($expected:ident, $($arguments:tt)*) => {{
        info!($($arguments)*);
        $expected.push(Some(format!($($arguments)*)));
    }};
}

/// One entry for each record: its message, or `None` for the start or the end of a span.
fn record(steps: &[Step]) -> Vec<Option<String>> {
    let (mut expected, mut open) = (Vec::new(), Vec::new());
    for step in steps {
        match step {
            Step::Integers(a, b, c, d) => both!(expected, "{a} {b} {c:#010b} {d:+x}"),
            &Step::Float(value, width, decimals) => {
                let (width, decimals) = (usize::from(width), usize::from(decimals));
                both!(expected, "{} {:.2}", value, value);
                both!(expected, "{value:*^width$.decimals$} {value:e} {value:?}");
            }
            Step::Text(text, width) => {
                both!(expected, "{0} {0:?} {1:>2$}", text, display(text), usize::from(*width));
            }
            Step::Shapes(time, ip, list) => both!(expected, "{time:.1?} {ip:>20} {list:x?}"),
            Step::Tree(tree) => both!(expected, "{tree:#?}"),
            Step::Collections(map, set, text) => both!(expected, "{map:#?} {set:x?} {text:?}"),
            Step::Ranges(open, closed) => both!(expected, "{open:4?} {closed:#x?}"),
            Step::Repeated(text, times) => {
                both!(
                    expected,
                    "{}",
                    text.chars().cycle().take((times % 5000).into()).collect::<String>()
                );
            }
            &Step::Counting(first, stride, count) => {
                for index in 0..i64::from(count) {
                    both!(expected, "{}", first.wrapping_add_signed(index * i64::from(stride)));
                }
            }
            Step::Open(id) => {
                open.push(ringtape::span!("span", "opened {id}"));
                expected.push(None);
            }
            Step::Close => expected.extend(open.pop().map(|_| None)),
            Step::Request(id) => {
                expected.push(None);
                let request = async { both!(expected, "inside {id}") };
                let request = request.in_span(ringtape::async_span!("request", "{id}"));
                assert!(pin!(request).poll(&mut Context::from_waker(Waker::noop())).is_ready());
                expected.push(None);
            }
            Step::Rename(name) => ringtape::set_thread_name(name),
        }
    }
    expected.extend(open.into_iter().rev().map(|_| None));
    expected
}

/// `expected` is by a record's number.
fn check(path: &str, expected: &[Option<String>]) {
    let trace = Trace::open(path).unwrap();
    // The number of the first event that was neither found nor marked as lost.
    let mut next = 0;
    for record in trace.records() {
        let number = record.entry.number as usize;
        let count = match record.kind() {
            Kind::Lost { count, .. } => count as usize,
            Kind::Event => {
                check_message(&record.message(), expected[number].as_ref().unwrap());
                1
            }
            Kind::Span { duration, .. } => {
                assert!(duration.is_some() || record.entry.is_end_lost);
                continue;
            }
            _ => continue,
        };
        assert!(
            expected[next..number].iter().all(Option::is_none),
            "events before {number} are missing"
        );
        next = number + count;
    }
    assert!(expected[next..].iter().all(Option::is_none), "the last events are missing");
    assert!(!trace.is_damaged(), "{:?}", trace.take_remarks());
}

/// Only a long message may differ, by what is marked as cut. Plain text keeps both its ends.
fn check_message(found: &str, expected: &str) {
    if found == expected {
        return;
    }
    assert!(expected.len() > 1000 && found.contains("cut]"), "{found} is not {expected}");
    let ends = found.split_once("…[").zip(found.rsplit_once("cut]…"));
    if let Some(((start, _), (_, end))) = ends.filter(|_| !expected.contains(['"', '[', '{'])) {
        assert!(expected.starts_with(start) && expected.ends_with(end), "{found}");
    }
}

libfuzzer_sys::fuzz_target!(|steps: Vec<Step>| {
    let (ring, snapshot) = (scratch("trip.rtape"), scratch("trip.rtar"));
    ringtape::Config::new().file(&ring).ring_size(32 << 10).hooks(false).init().unwrap();
    let expected = record(&steps);
    ringtape::snapshot(&snapshot).unwrap();
    ringtape::shutdown();
    for path in [ring, snapshot] {
        check(&path, &expected);
        fs::remove_file(path).unwrap();
    }
});
