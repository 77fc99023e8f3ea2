//! The types of values.

use crate::{recorded, support::*};
use ringtape::{Bitmap, BitmapView, Bytes, Hex, Level, ParseLevelError, Record, Si};
use std::{
    borrow::Cow,
    collections::VecDeque,
    ffi::{OsStr, OsString},
    marker::PhantomData,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6},
    num::NonZero,
    path::{Path, PathBuf},
    ptr::NonNull,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use ringtape as renamed;

#[derive(Record)]
struct Order<'a, T> {
    id: T,
    venue: &'a str,
    #[record(debug)]
    range: std::ops::Range<u8>,
}

#[derive(Record)]
#[record(crate = renamed)]
enum Side {
    Buy,
    Sell(u32),
    Cross { price: f64 },
}

#[derive(Record)]
struct Login {
    user: u32,
    #[record(skip)]
    _password: &'static str,
}

/// Records a value, and says what `format!` makes of it. The bound is all that generic code needs.
fn check<T: Record + std::fmt::Debug + ?Sized>(value: &T) {
    ringtape::info!("{value:?}");
    say(format_args!("{value:?}"));
}

macro_rules! check {
    ($($value:expr),* $(,)?) => {{ $(check(&$value);)* }};
}

#[test]
fn every_type_prints_as_it_does_under_format() {
    let program = program(|| {
        ringtape::init().unwrap();
        check!((), true, 'é', 1.5f32, -2.25f64, Duration::from_micros(1500));
        macro_rules! integers {
            ($($type:ty),*) => {$(
                check!(<$type>::MIN, <$type>::MAX, NonZero::<$type>::MAX);
            )*};
        }
        integers!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);
        check!(*"a", String::from("b"), Cow::Borrowed("c"), *OsStr::new("d"), OsString::from("e"));
        check!(*Path::new("/f"), PathBuf::from("/g"));
        let (v4, v6) = (Ipv4Addr::new(192, 0, 2, 1), Ipv6Addr::LOCALHOST);
        check!(v4, v6, IpAddr::V4(v4), SocketAddr::from((v6, 80)));
        check!(SocketAddrV4::new(v4, 80), SocketAddrV6::new(v6, 80, 0, 0));
        check!(&1, &mut 2, Box::new(3), Rc::new(4), Arc::<str>::from("5"), PhantomData::<u8>);
        let pointer = NonNull::<u64>::dangling();
        check!(pointer, pointer.as_ptr(), pointer.as_ptr().cast_const());
        check!([1, 2], [3u8, 4][..], vec!["a"], VecDeque::from([5u64]), (1,), (1, "b"));
        check!((1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12));
        check!(Some(1), None::<u8>, Ok::<u8, u8>(1), Err::<u8, _>("no"));
        check!(Si(1500.0), Bytes(1536), Hex(b"\x01"), Bitmap(&[3]), Bitmap(&[3]).offset(8));
        check!(Order { id: 7u64, venue: "XNYS", range: 1..3 });
        check!(Side::Buy, Side::Sell(2), Side::Cross { price: 0.5 });
        check!(ringtape::display(std::fmt::Error), ringtape::field::debug(1..2));
        ringtape::info!("{:?} {}", Login { user: 1, _password: "x" }, ringtape::field::debug(3..4));
        say("Login { user: 1 } 3..4");
        ringtape::info!("{0:b} {0:o} {0:X} {1:e} {1:E} {2:p}", 10, 1500.0, pointer);
        say(format_args!("1010 12 A 1.5e3 1.5E3 {pointer:p}"));
    });
    let folder = Folder::new();
    let finished = folder.run(&program, &[]).succeeded();
    assert_eq!(folder.messages(), finished.said());
}

#[test]
fn units_and_shapes() {
    const BITS: Bitmap<'_> = Bitmap(&[0x0f, 0x0d]);
    let program = program(|| {
        ringtape::init().unwrap();
        ringtape::info!("{:.2}|{}|{:#}|{BITS}", Si(1500.0), Bytes(1536), Hex(b"\xde\x01"));
    });
    let expected = "1.50 k|1.5 KiB|de 01|0-3,8,10-11";
    assert_eq!(recorded(&program, &[]).messages(), [expected]);
    assert_eq!(
        format!("{:.2}|{}|{:#}|{BITS}", Si(1500.0), Bytes(1536), Hex(b"\xde\x01")),
        expected
    );
    assert_eq!((Si(1.0).0, Bytes(2).0, Hex(b"a").0, BITS.0.len()), (1.0, 2, &b"a"[..], 2));
    let view: BitmapView<'_> = BITS.offset(100usize).bits(11usize);
    assert_eq!(view.to_string(), "100-103,108,110");
    assert_eq!(BITS.bits(11).offset(100), view);
    assert_eq!(BitmapView::from(BITS).to_string(), BITS.to_string());
    assert_eq!(format!("{}Hz", ringtape::si(1500.0, 1000.0, Some(2usize))), "1.50 kHz");
}

#[test]
fn levels() {
    // Programs may match on all of them.
    let number = |level| match level {
        Level::Fatal => 1,
        Level::Error => 2,
        Level::Warn => 3,
        Level::Info => 4,
        Level::Debug => 5,
        Level::Trace => 6,
        Level::TraceReq => 7,
        Level::TraceData => 8,
        Level::TraceAsync => 9,
        Level::TraceFunc => 10,
        Level::TracePoll => 11,
    };
    let all: [Level; 11] = Level::ALL;
    assert!(all.is_sorted());
    for (level, expected) in all.into_iter().zip(1..) {
        assert_eq!((number(level), level as u8), (expected, expected));
        assert_eq!(level.to_string(), level.as_str());
        assert_eq!(level.as_str().to_uppercase().parse(), Ok(level));
    }
    assert_eq!(const { Level::TraceReq.as_str() }, "trace_req");
    assert_eq!(("warning".parse(), "trace-req".parse()), (Ok(Level::Warn), Ok(Level::TraceReq)));
    let error: ParseLevelError = "loud".parse::<Level>().unwrap_err();
    assert!(error.to_string().contains("loud"));
}
