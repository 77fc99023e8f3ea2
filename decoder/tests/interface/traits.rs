//! The traits that public types have; the compiler checks them.

use ringtape::{bridge::TracingLayer, test::Captured, totals::*, *};
use ringtape_decoder as decoder;
use std::{
    fmt::{Debug, Display},
    hash::Hash,
    panic::{RefUnwindSafe, UnwindSafe},
    str::FromStr,
};

/// May be shared, sent, and used across `catch_unwind`.
trait Plain: Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}
impl<T: Debug + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> Plain for T {}

macro_rules! have {
    ($([$($type:ty),*]: [$($bounds:tt)*];)*) => {$(
        const _: () = {
            const fn has<T: $($bounds)*>() {}
            $(has::<$type>();)*
        };
    )*};
}

have! {
    [Config]: [Plain + Clone + Default];
    [Clock, EchoStyle, WhenFull]: [Plain + Copy + Default + Eq];
    [Error, decoder::ReadError]: [Plain + Clone + std::error::Error];
    [ParseLevelError]: [Plain + Clone + Eq + std::error::Error];
    [ErrorKind, decoder::Ended, decoder::Loss]: [Plain + Copy + Eq + Hash];
    [Level]: [Plain + Copy + Ord + Hash + Display + FromStr];
    [Flow, decoder::Kind]: [Plain + Copy + Eq];
    [Captured]: [Plain + Clone + Eq];
    [Event<'_>]: [Debug];
    [Span, Context]: [Debug + Unpin];
    [AsyncSpan, Timer]: [Debug + Send + Sync + Unpin];
    [Bitmap<'_>, BitmapView<'_>, Hex<'_>]: [Plain + Copy + Eq + Display + Record];
    [Si]: [Plain + Copy + Default + PartialOrd + Display + Record];
    [Bytes]: [Plain + Copy + Default + Ord + Hash + Display + Record];
    [Unit]: [Plain + Copy + Default + Ord + Hash];
    [Counter, Gauge, Histogram, TracingLayer]: [Plain];
    [Distribution]: [Plain + Clone];
    [u8, u16, u32, u64, usize, i8, i16, i32, i64, isize]: [Amount + Reading];
    [std::time::Duration, Bytes, &u64]: [Amount + Reading];
    [f32, f64, &f64]: [Reading];
    [TracingLayer]: [tracing_subscriber::Layer<tracing_subscriber::Registry>];
    [decoder::Trace]: [Debug + Send + Sync];
    [decoder::Run]: [Send + Sync];
    [decoder::Record<'_>]: [Debug + Send + Sync + Clone];
    [decoder::Value]: [Plain + Clone + PartialEq];
}

/// Both crates have the same type.
const _: decoder::Level = Level::Info;
