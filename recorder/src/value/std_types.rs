//! [`Record`] for the standard library's collections, ranges and other types with parts.

use super::{Encoder, Fits, Record};
use crate::__carry as carry;
use ringtape_format::schema::{Describe, Leaf, Schema, special};
use std::{
    cmp::{self, Reverse},
    collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque},
    ffi::CStr,
    ops::{Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive},
    ops::{RangeTo, RangeToInclusive},
    sync::atomic,
    time::SystemTime,
};

macro_rules! lists {
    ($($list:ident: $can_seek:literal),*) => {$(
        impl<T: Record> Record for $list<T> {
            carry!(by_reference);
            carry!(holding T);

            fn describe(schema: &mut Schema<'_>) {
                schema.sequence(T::describe);
            }

            #[inline]
            fn encode(&self, out: &mut Encoder<'_>) -> Fits {
                out.sequence(self.iter(), $can_seek)
            }
        }
    )*};
}

lists!(VecDeque: true, LinkedList: false, BinaryHeap: false);

macro_rules! maps_and_sets {
    ($([$($generics:tt)*] $type:ty: $name:ident of $item:ty;)*) => {$(
        impl<$($generics)*> Record for $type {
            carry!(by_reference);
            carry!(holding $item);

            fn describe(schema: &mut Schema<'_>) {
                schema.structure(Self::describe, special::$name, &[("", <[$item]>::describe)]);
            }

            #[inline]
            fn encode(&self, out: &mut Encoder<'_>) -> Fits {
                out.nested(|out| out.sequence(self.iter(), false))
            }
        }
    )*};
}

maps_and_sets! {
    [K: Record, V: Record] BTreeMap<K, V>: MAP of (K, V);
    [K: Record, V: Record, S] HashMap<K, V, S>: MAP of (K, V);
    [T: Record] BTreeSet<T>: SET of T;
    [T: Record, S] HashSet<T, S>: SET of T;
}

/// Types that are recorded as a struct with this name and these fields.
macro_rules! structs {
    ($(
        [$($generics:tt)*] $type:ty: $name:expr,
        |$value:pat_param| { $($field:literal: $part:ty = $get:expr),* };
    )*) => {$(
        impl<$($generics)*> Record for $type {
            carry!(by_reference);
            carry!(holding $($part),*);

            fn describe(schema: &mut Schema<'_>) {
                schema.structure(Self::describe, $name, &[$(($field, <$part>::describe)),*]);
            }

            #[inline]
            fn encode(&self, out: &mut Encoder<'_>) -> Fits {
                let $value = self;
                out.nested(|_out| {
                    $(<$part>::encode(&$get, _out)?;)*
                    Ok(())
                })
            }
        }
    )*};
}

structs! {
    [T: Record] Range<T>: special::RANGE, |it| { "start": T = it.start, "end": T = it.end };
    [T: Record] RangeFrom<T>: special::RANGE, |it| { "start": T = it.start };
    [T: Record] RangeTo<T>: special::RANGE, |it| { "end": T = it.end };
    [T: Record] RangeToInclusive<T>: special::RANGE_INCLUSIVE, |it| { "end": T = it.end };
    [T: Record] RangeInclusive<T>: special::RANGE_INCLUSIVE, |it| {
        "start": T = *it.start(),
        "end": T = *it.end(),
        "exhausted": bool = matches!(it.end_bound(), Bound::Excluded(_))
    };
    [] RangeFull: "..", |_| {};
    [T: Record] Reverse<T>: "Reverse", |it| { "": T = it.0 };
}

impl<T: Record> Record for Bound<T> {
    carry!(by_reference);
    carry!(holding T);

    fn describe(schema: &mut Schema<'_>) {
        let end: &[(&str, Describe)] = &[("", T::describe)];
        let variants = [("Included", end), ("Excluded", end), ("Unbounded", &[])];
        schema.enumeration(Self::describe, &variants);
    }

    #[inline]
    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        match self {
            Bound::Included(end) => out.variant(0, 3, |out| end.encode(out)),
            Bound::Excluded(end) => out.variant(1, 3, |out| end.encode(out)),
            Bound::Unbounded => out.fixed([2]),
        }
    }
}

macro_rules! plain_enums {
    ($($type:ty: $($variant:ident)*;)*) => {$(
        impl Record for $type {
            carry!(by_value);

            fn describe(schema: &mut Schema<'_>) {
                schema.enumeration(Self::describe, &[$((stringify!($variant), &[])),*]);
            }

            #[inline]
            fn encode(&self, out: &mut Encoder<'_>) -> Fits {
                let index = [$(Self::$variant),*].iter().position(|it| it == self);
                out.fixed([index.map_or(u8::MAX, |index| index as u8)])
            }
        }
    )*};
}

plain_enums! {
    cmp::Ordering: Less Equal Greater;
    atomic::Ordering: Relaxed Release Acquire AcqRel SeqCst;
}

impl Record for CStr {
    carry!(by_reference);

    fn describe(schema: &mut Schema<'_>) {
        schema.structure(Self::describe, special::C_STR, &[("", |it| it.leaf(Leaf::Path))]);
    }

    #[inline]
    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        out.plain(self.to_bytes())
    }
}

impl Record for SystemTime {
    carry!(by_reference);

    fn describe(schema: &mut Schema<'_>) {
        let fields: [(&str, Describe); 2] = [("tv_sec", i64::describe), ("tv_nsec", u32::describe)];
        match cfg!(unix) {
            true => schema.structure(Self::describe, "SystemTime", &fields),
            false => schema.leaf(Leaf::Text),
        }
    }

    #[inline]
    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        if !cfg!(unix) {
            return out.formatted(&|f| std::fmt::Debug::fmt(self, f));
        }
        let parts = match self.duration_since(Self::UNIX_EPOCH).map_err(|it| it.duration()) {
            Ok(after) => (after.as_secs() as i64, after.subsec_nanos()),
            // The nanoseconds count forwards before 1970 too.
            Err(before) => {
                match (0i64.wrapping_sub_unsigned(before.as_secs()), before.subsec_nanos()) {
                    (seconds, 0) => (seconds, 0),
                    (seconds, nanos) => (seconds - 1, 1_000_000_000 - nanos),
                }
            }
        };
        parts.encode(out)
    }
}
