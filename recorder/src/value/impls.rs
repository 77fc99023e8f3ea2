//! [`Record`] for the standard library's types, and for ringtape's units and shapes.

use super::{Encoder, Fits, Record};
use crate::__carry as carry;
use ringtape_format::{
    schema::{Leaf, Schema},
    shapes::{Bitmap, BitmapView, Hex, bitmap_parts},
    units::{Bytes, Si},
    wire::zigzag,
};
use std::{
    borrow::Cow,
    ffi::{CStr, CString, OsStr, OsString},
    fmt::Debug,
    marker::PhantomData,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6},
    num::{NonZero, Saturating, Wrapping},
    path::{Path, PathBuf},
    ptr::NonNull,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

macro_rules! leaves {
    ($how:ident: $($type:ty: $leaf:ident, |$value:pat_param, $out:pat_param| $encode:expr;)*) => {$(
        impl Record for $type {
            carry!($how);

            fn describe(schema: &mut Schema<'_>) {
                schema.leaf(Leaf::$leaf);
            }

            #[inline(always)]
            fn encode(&self, $out: &mut Encoder<'_>) -> Fits {
                let $value = self;
                $encode
            }
        }
    )*};
}

leaves! { by_value:
    (): Unit, |_, _| Ok(());
    bool: Bool, |&value, out| out.fixed([value.into()]);
    char: Char, |&value, out| u32::from(value).encode(out);
    u64: U64, |&value, out| out.packed(value);
    i64: I64, |&value, out| out.packed(zigzag(value));
    usize: U64, |&value, out| out.packed(value as u64);
    Si: Si, |value, out| value.0.encode(out);
    Bytes: Bytes, |value, out| out.packed(value.0);
    Duration: Duration, |value, out| (value.as_secs(), value.subsec_nanos()).encode(out);
}

leaves! { by_reference:
    str: Str, |value, out| out.str(value);
    OsStr: Path, |value, out| match value.to_str() {
        Some(text) => out.str(text),
        None => out.plain(value.as_encoded_bytes()),
    };
    Ipv4Addr: Ipv4, |value, out| out.fixed(value.octets());
    Ipv6Addr: Ipv6, |value, out| out.fixed(value.octets());
    SocketAddrV4: SocketV4, |value, out| (value.ip(), value.port()).encode(out);
    SocketAddrV6: SocketV6, |value, out| (value.ip(), value.port(), value.scope_id()).encode(out);
    IpAddr: Dynamic, |value, out| match value {
        IpAddr::V4(address) => (Leaf::Ipv4 as u8, address).encode(out),
        IpAddr::V6(address) => (Leaf::Ipv6 as u8, address).encode(out),
    };
    SocketAddr: Dynamic, |value, out| match value {
        SocketAddr::V4(address) => (Leaf::SocketV4 as u8, address).encode(out),
        SocketAddr::V6(address) => (Leaf::SocketV6 as u8, address).encode(out),
    };
    Hex<'_>: Hex, |value, out| out.plain(value.0);
    Bitmap<'_>: Bitmap, |&value, out| BitmapView::from(value).encode(out);
    BitmapView<'_>: Bitmap, |&value, out| {
        let (offset, bits, bytes) = bitmap_parts(value);
        (offset, bits).encode(out).and_then(|()| out.bytes_from_start(bytes))
    };
}

macro_rules! fixed_numbers {
    ($($type:ty: $leaf:ident),*) => {$(
        impl Record for $type {
            carry!(by_value);

            fn describe(schema: &mut Schema<'_>) {
                schema.leaf(Leaf::$leaf);
            }

            #[inline(always)]
            fn encode(&self, out: &mut Encoder<'_>) -> Fits {
                out.fixed(self.to_le_bytes())
            }

            #[inline]
            fn encode_slice(items: &[Self], out: &mut Encoder<'_>) -> Fits {
                out.plain(items)
            }
        }
    )*};
}

fixed_numbers!(u8: U8, u16: U16, u32: U32, u128: U128, i8: I8, i16: I16, i32: I32, i128: I128);
fixed_numbers!(f32: F32, f64: F64);

/// Types that are recorded as another, which they refer to or are converted to.
macro_rules! forward {
    (@carry referring $target:ty, |$value:ident| $convert:expr) => {
        type Carried<'a> = <$target as Record>::Carried<'a> where Self: 'a;

        #[inline(always)]
        fn carry(&self) -> Self::Carried<'_> {
            let $value = self;
            <$target>::carry($convert)
        }

        type Styled<'a, Text: Record + Copy> = <$target as Record>::Styled<'a, Text> where Self: 'a;

        #[inline(always)]
        fn styled<Text: Record + Copy>(&self, text: Text) -> Self::Styled<'_, Text> {
            let $value = self;
            <$target>::styled($convert, text)
        }
    };
    (@carry converted $($unused:tt)*) => { carry!(by_value); };
    ($how:ident: $([$($generics:tt)*] $type:ty => $target:ty, |$value:ident| $convert:expr;)*) => {$(
        impl<$($generics)*> Record for $type {
            carry!(holding $target);
            forward!(@carry $how $target, |$value| $convert);

            fn describe(schema: &mut Schema<'_>) {
                <$target>::describe(schema);
            }

            #[inline(always)]
            fn encode(&self, out: &mut Encoder<'_>) -> Fits {
                let $value = self;
                <$target>::encode($convert, out)
            }
        }
    )*};
}

/// A negative `isize` prints in hexadecimal with as many digits as it has bits.
#[cfg(target_pointer_width = "64")]
type Isize = i64;
#[cfg(not(target_pointer_width = "64"))]
type Isize = i32;

forward! { referring:
    [] String => str, |value| value;
    [] OsString => OsStr, |value| value;
    [] CString => CStr, |value| value;
    [] Path => OsStr, |value| value.as_os_str();
    [] PathBuf => OsStr, |value| value.as_os_str();
    [T: Record + ?Sized] &T => T, |value| value;
    [T: Record + ?Sized] &mut T => T, |value| value;
    [T: Record + ?Sized] Box<T> => T, |value| value;
    [T: Record + ?Sized] Rc<T> => T, |value| value;
    [T: Record + ?Sized] Arc<T> => T, |value| value;
    [T: Record + ToOwned + ?Sized] Cow<'_, T> => T, |value| value;
    [T: Record] Wrapping<T> => T, |value| &value.0;
    [T: Record] Saturating<T> => T, |value| &value.0;
    [T: Record] Vec<T> => [T], |value| value;
    [T: Record, const N: usize] [T; N] => [T], |value| value;
}

forward! { converted:
    [] isize => Isize, |value| &(*value as Isize);
    [T: ?Sized] *mut T => *const T, |value| &value.cast_const();
    [T: ?Sized] NonNull<T> => *const T, |value| &value.as_ptr().cast_const();
}

macro_rules! non_zero {
    ($($type:ty),*) => { forward! { converted: $([] NonZero<$type> => $type, |value| &value.get();)* } };
}

non_zero!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

/// A wide pointer prints its length or its table too, which only `fmt` can take apart.
const fn is_thin<T: ?Sized>() -> bool {
    size_of::<*const T>() == size_of::<usize>()
}

impl<T: ?Sized> Record for *const T {
    carry!(by_value);

    fn refuse_text<Never>() {
        const { assert!(is_thin::<T>(), "a wide pointer is formatted at the call") }
    }

    fn describe(schema: &mut Schema<'_>) {
        schema.leaf(if is_thin::<T>() { Leaf::Pointer } else { Leaf::Text });
    }

    #[inline(always)]
    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        match is_thin::<T>() {
            true => out.fixed((self.addr() as u64).to_le_bytes()),
            false => out.formatted(&|f| self.fmt(f)),
        }
    }
}

impl<T: ?Sized> Record for PhantomData<T> {
    carry!(by_reference);

    fn describe(schema: &mut Schema<'_>) {
        schema.leaf(Leaf::Text);
    }

    #[inline]
    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        let pieces = ["PhantomData<", std::any::type_name::<T>(), ">"];
        out.fixed((pieces.iter().map(|piece| piece.len()).sum::<usize>() as u16).to_le_bytes())?;
        pieces.iter().try_for_each(|piece| out.raw(piece.as_bytes()))
    }
}

impl<T: Record> Record for [T] {
    carry!(by_reference);
    carry!(holding T);

    fn describe(schema: &mut Schema<'_>) {
        schema.sequence(T::describe);
    }

    #[inline]
    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        T::encode_slice(self, out)
    }
}

impl<T: Record> Record for Option<T> {
    carry!(by_reference);
    carry!(holding T);

    fn describe(schema: &mut Schema<'_>) {
        schema.enumeration(Self::describe, &[("None", &[]), ("Some", &[("", T::describe)])]);
    }

    #[inline]
    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        match self {
            None => out.fixed([0]),
            Some(value) => out.variant(1, 2, |out| value.encode(out)),
        }
    }
}

impl<T: Record, E: Record> Record for Result<T, E> {
    carry!(by_reference);
    carry!(holding T, E);

    fn describe(schema: &mut Schema<'_>) {
        let variants: [(&str, &[_]); 2] =
            [("Ok", &[("", T::describe as _)]), ("Err", &[("", E::describe as _)])];
        schema.enumeration(Self::describe, &variants);
    }

    #[inline]
    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        match self {
            Ok(value) => out.variant(0, 2, |out| value.encode(out)),
            Err(error) => out.variant(1, 2, |out| error.encode(out)),
        }
    }
}

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Record, $($rest: Record),*> Record for ($first, $($rest,)*) {
            carry!(by_reference);
            carry!(holding $first $(, $rest)*);

            fn describe(schema: &mut Schema<'_>) {
                schema.tuple(&[$first::describe, $($rest::describe),*]);
            }

            #[inline(always)]
            #[allow(non_snake_case)]
            fn encode(&self, out: &mut Encoder<'_>) -> Fits {
                let ($first, $($rest,)*) = self;
                out.nested(|out| {
                    $first.encode(out)?;
                    $($rest.encode(out)?;)*
                    Ok(())
                })
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L);
