//! Random values under many options come back from the file exactly as `format!` prints them.

use crate::{column, support::*};
use fastrand::Rng;
use ringtape::{Record, display, field::debug};
use std::{
    borrow::Cow,
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap, HashSet, LinkedList, VecDeque},
    ffi::{CString, OsStr},
    fmt::{Binary, Debug, Display, LowerExp, LowerHex, Octal, UpperExp, UpperHex},
    io::{self, ErrorKind, Read},
    marker::PhantomData,
    net::{IpAddr, SocketAddr, SocketAddrV6},
    num::{NonZero, Saturating, Wrapping},
    ops::Bound,
    os::unix::ffi::OsStrExt,
    path::Path,
    rc::Rc,
    sync::Arc,
    time::{Duration, SystemTime},
};

thread_local!(static EXPECTED: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) });

macro_rules! both {
    ($($input:tt)*) => {{
        ringtape::info!($($input)*);
        EXPECTED.with_borrow_mut(|all| all.push(format!($($input)*)));
    }};
}

macro_rules! each {
    ($value:ident: $($format:literal)*) => { $(both!($format, $value);)* };
}

fn debugged<T: Record + Debug + ?Sized>(value: &T, random: &mut Rng) {
    each!(value: "{:?}" "{:#?}" "{:x?}" "{:#06X?}" "{:é^+9.2?}" "{:<#12.1?}|");
    let (width, precision) = (random.usize(..20), random.usize(..8));
    both!("{value:*>width$.precision$?}");
}

fn displayed<T: Record + Debug + Display + ?Sized>(value: &T, random: &mut Rng) {
    debugged(value, random);
    each!(value: "{}" "{:+}" "{:9}|" "{:>9}" "{:-^10}" "{:09}" "{:+012.3}" "{:.0}" "{:.2}" "{:<#7}|");
    let (width, precision) = (random.usize(..30), random.usize(..20));
    both!("{:.*} {1:2$} {{{1:?}}}", precision, value, width);
}

fn exponential<T: Record + Debug + Display + LowerExp + UpperExp>(value: T, random: &mut Rng) {
    displayed(&value, random);
    each!(value: "{:e}" "{:E}" "{:+.2e}" "{:015.0E}" "{:^14e}");
}

fn integer<T>(value: T, random: &mut Rng)
where
    T: Record + Debug + Display + LowerExp + UpperExp + LowerHex + UpperHex + Octal + Binary,
{
    each!(value: "{:x}" "{:#X}" "{:#010x}" "{:o}" "{:#o}" "{:b}" "{:+#020b}" "{:_<12x}");
    exponential(value, random);
}

#[derive(Record)]
struct Order<'a, T, const N: usize> {
    id: u64,
    r#type: &'a str,
    legs: [T; N],
    next: Option<Box<Order<'a, T, N>>>,
    #[record(debug)]
    extra: BTreeMap<u8, T>,
}

#[derive(Record)]
enum Shape<I: Iterator<Item: Debug>> {
    Point,
    Pair(i8, I::Item),
    Named { inner: Vec<Shape<I>>, unit: Nothing, kind: PhantomData<I> },
    Empty {},
}

#[derive(Record)]
struct Nothing;

impl Iterator for Nothing {
    type Item = u8;

    fn next(&mut self) -> Option<u8> {
        None
    }
}

#[derive(Clone, Copy, Record)]
#[repr(C, packed)]
struct Packed(u8, u64);

/// Has every format trait and is no `Record`. Each shows what it was asked for, and pads as a number.
struct Foreign(i32);

macro_rules! foreign_traits {
    ($($style:ident)*) => {$(
        impl std::fmt::$style for Foreign {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let options = (f.width(), f.precision(), f.align(), f.alternate(), f.sign_plus());
                write!(f, "{}{options:?}", stringify!($style))?;
                Debug::fmt(&self.0, f)
            }
        }
    )*};
}

foreign_traits!(Debug Display LowerHex UpperHex Octal Binary LowerExp UpperExp Pointer);

#[derive(Record)]
struct Price(f64);

impl Display for Price {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("$").and_then(|()| Display::fmt(&self.0, f))
    }
}

/// Without the bound `Record`, any type is formatted at the call.
fn formatted<T: Debug + Display + ?Sized>(value: &T, random: &mut Rng) {
    each!(value: "{:?}" "{:#?}" "{:x?}" "{:#06X?}" "{:é^+9.2?}" "{}" "{:9}|" "{:-^10}" "{:+012.3}");
    let (width, precision) = (random.usize(..30), random.usize(..20));
    both!("{:.*} {1:2$} {{{1:?}}} {width}", precision, value, width);
    both!("{:>9} {}", format_args!("{value:?}/{}", width), value);
}

fn at_the_call(random: &mut Rng) {
    let (foreign, string) = (Foreign(random.i32(..)), text(random));
    formatted(&foreign, random);
    each!(foreign: "{:x}" "{:#X}" "{:#010o}" "{:+b}" "{:_<12e}" "{:.2E}" "{:p}" "{:>20p}");
    formatted(&*string, random);
    formatted(&float(random), random);
    formatted(&Path::new(&string).display(), random);
    let error: Box<dyn std::error::Error> = string.clone().into();
    formatted(&*error, random);
    displayed(&Price(float(random)), random);
    displayed(&Box::new(&Price(float(random))), random);
    let (list, function) = ([Foreign(1), foreign], text as fn(&mut Rng) -> String);
    both!("{:#x?} {string} {:?} {function:p} {error}", &list[..], Some(&list[1]));
}

fn standard_types(bits: i128, random: &mut Rng) {
    let (small, string) = (bits as i8, text(random));
    displayed(&Wrapping(bits as u32), random);
    displayed(&Saturating(small), random);
    both!("{:#x} {:b}", Wrapping(small), Saturating(small));
    let mut spent = small..=small;
    spent.next();
    debugged(&(small..9, small.., ..&string, .., ..=float(random), small..=3, spent), random);
    debugged(&(bits as u64..7), random);
    debugged(&[Bound::Included(small), Bound::Excluded(1), Bound::Unbounded], random);
    debugged(
        &(small.cmp(&0), std::cmp::Reverse(small), std::sync::atomic::Ordering::AcqRel),
        random,
    );

    let distance = Duration::new(bits as u64 >> random.u32(2..64), random.u32(..3) * 499_999_999);
    debugged(&[SystemTime::UNIX_EPOCH + distance, SystemTime::UNIX_EPOCH - distance], random);
    let bytes = [string.as_bytes(), &[random.u8(1..), b'\'']].concat();
    debugged(OsStr::from_bytes(&bytes), random);
    debugged(&CString::new(bytes).unwrap(), random);

    let keys = Vec::from_iter((0..random.usize(..4)).map(|_| random.i8(..)));
    let keys = || keys.iter().copied();
    debugged(&HashMap::<_, _>::from_iter(keys().map(|key| ((key, 'k'), vec![&string]))), random);
    debugged(&BTreeMap::from([(&string, BTreeSet::from_iter(keys()))]), random);
    debugged(&HashSet::<_>::from_iter(keys().map(|key| (key, key))), random);
    debugged(&(LinkedList::from_iter(keys()), BinaryHeap::from_iter(keys())), random);

    let system = io::Error::from_raw_os_error(random.i32(-5..170));
    let constant = io::empty().read_exact(&mut [0]).unwrap_err();
    displayed(&system.kind(), random);
    let custom = io::Error::new(ErrorKind::InvalidData, string);
    for error in [system.kind().into(), system, constant, custom] {
        displayed(&error, random);
        debugged(&Err::<(), _>(&error), random);
        both!("{error} {error:?} {} {error}", Foreign(1));
    }
}

fn every_error() {
    use ErrorKind::*;
    for error in (0..200).map(io::Error::from_raw_os_error) {
        both!("{error} {error:?} {}", error.kind());
    }
    for kind in [InvalidData, WriteZero, Unsupported, UnexpectedEof, OutOfMemory, Other] {
        both!("{kind} {kind:?} {0} {0:?}", io::Error::from(kind));
    }
}

fn text(random: &mut Rng) -> String {
    let letters = ['a', 'Z', ' ', '"', '\\', '\n', '\u{1b}', 'é', '\u{301}', '中', 'ع', '🎧', '{'];
    (0..random.usize(..12)).map(|_| random.choice(letters).unwrap()).collect()
}

fn float(random: &mut Rng) -> f64 {
    let special = [0.0, -0.0, f64::NAN, f64::INFINITY, f64::MIN_POSITIVE, 0.5, 2.5, 1e15, 1e-7];
    match random.u8(..3) {
        0 => f64::from_bits(random.u64(..)),
        1 => f64::from(random.i32(..)) / 10f64.powi(random.i32(0..9)),
        _ => random.choice(special).unwrap(),
    }
}

fn one_round(random: &mut Rng) {
    let bits = random.i128(..) >> random.u32(..128);
    macro_rules! integers {
        ($($type:ty)*) => { $(integer(bits as $type, random);)* };
    }
    integers!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
    integer(NonZero::new(bits as i16 | 1).unwrap(), random);
    exponential(float(random), random);
    exponential(float(random) as f32, random);

    let string = text(random);
    displayed(&*string, random);
    displayed(&(Rc::new(Cow::from(&string))), random);
    displayed(&random.bool(), random);
    displayed(&random.char(..), random);
    let (v4, v6) = (IpAddr::from(random.u32(..).to_be_bytes()), (bits as u128).into());
    displayed(&v4, random);
    displayed(&IpAddr::V6(v6), random);
    displayed(&SocketAddr::new(v4, random.u16(..)), random);
    displayed(&SocketAddrV6::new(v6, random.u16(..), 0, random.u32(..2)), random);

    debugged(&Duration::new(bits as u64 >> random.u32(..64), random.u32(..1_000_000_000)), random);
    debugged(
        Path::new(OsStr::from_bytes(&[string.as_bytes(), &[random.u8(1..)]].concat())),
        random,
    );
    debugged(&((), (bits as u8,), Arc::<str>::from(&*string), [float(random)]), random);
    let result: Result<_, Option<i32>> =
        if random.bool() { Ok(vec![bits as u16; 3]) } else { Err(None) };
    debugged(
        &(result, VecDeque::from([Some(-1i64), None]), &[0u8; 0][..], Packed(1, bits as u64)),
        random,
    );
    let order = |next| Order {
        id: 7,
        r#type: &string,
        legs: [bits as i32; 2],
        next,
        extra: [(1, -2)].into(),
    };
    debugged(&order(Some(Box::new(order(None)))), random);
    let inner = vec![Shape::Point, Shape::Pair(-3, 4u8), Shape::Empty {}];
    debugged(&Shape::<Nothing>::Named { inner, unit: Nothing, kind: PhantomData }, random);

    at_the_call(random);
    standard_types(bits, random);

    let (thin, wide) = (&bits, &*string);
    let counted = Rc::new(1);
    both!("{thin:p} {thin} {counted:#p} {wide:p} {:>20p} {:?}", thin, thin as *const i128);

    let (map, width, number) =
        (BTreeMap::from([(bits as u8, float(random))]), random.usize(..9), float(random));
    ringtape::info!("{:#x?} {1:é>width$.1} {1}", debug(&map), display(&number));
    EXPECTED.with_borrow_mut(|all| all.push(format!("{map:#x?} {number:é>width$.1} {number}")));
}

#[test]
fn messages_equal_those_of_format() {
    let writer = program(|| {
        ringtape::Config::new().ring_size(16 << 20).init().unwrap();
        let random = &mut Rng::with_seed(1);
        (0..40).for_each(|_| one_round(random));
        every_error();
        say(serde_json::to_string(&EXPECTED.take()).unwrap());
    });
    let folder = Folder::new();
    let expected: Vec<String> =
        serde_json::from_str(folder.run(&writer, &[]).succeeded().said()[0]).unwrap();
    let decoded = column(&folder.json(&["cat"]), "message");
    decoded.iter().zip(&expected).for_each(|(decoded, expected)| assert_eq!(decoded, expected));
    assert_eq!(decoded.len(), expected.len());
    assert!(decoded.len() > 20_000);
    let piped = folder.ringtape(&["cat", "--format", "message"]).succeeded().stdout;
    assert!(piped == expected.join("\n") + "\n");
}

#[test]
fn units_and_shapes_print_as_they_display() {
    use ringtape::{Bitmap, Bytes, Hex, Si};
    let bits = Bitmap(&[0x0f, 0x0d]);
    let messages = crate::messages_of(|| {
        ringtape::info!(
            "{:.2}Hz {} {bits} {} {}",
            Si(1500.0),
            Bytes(3 << 20),
            bits.offset(8).bits(9),
            Hex(b"\x01\xfe")
        );
    });
    assert_eq!(messages, ["1.50 kHz 3 MiB 0-3,8,10-11 8-11,16 01fe"]);
}
