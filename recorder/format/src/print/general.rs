//! Any value under any options. The standard library does the formatting, so the two cannot differ.

use crate::{
    schema::{Variant, special},
    shapes::Hex,
    spec::{Spec, Style},
    text::CUT_MARK,
    units::{Bytes, Si},
    value::{MaybeCut, Value, frames},
    wire::Malformed,
};
use std::{
    borrow::Cow,
    ffi::CString,
    fmt::{self, Debug, Display, Formatter, Write},
};

/// The longest message that is rendered, in bytes.
pub const MAX_MESSAGE: usize = 4 << 20;
pub(crate) const TOO_LONG: Malformed = Malformed("a message would be longer than 4 MiB");

/// Appends one value as a placeholder with `spec` prints it, as UTF-8.
pub fn write_value(value: &Value<'_>, spec: &Spec, out: &mut Vec<u8>) -> Result<(), Malformed> {
    let mut out = Bounded { limit: out.len() + MAX_MESSAGE, out };
    spec.apply(&mut out, &|f| Styled(value, spec.style).fmt(f)).map_err(|_| TOO_LONG)
}

struct Bounded<'a> {
    out: &'a mut Vec<u8>,
    limit: usize,
}

impl Write for Bounded<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.out.extend_from_slice(text.as_bytes());
        if self.out.len() > self.limit { Err(fmt::Error) } else { Ok(()) }
    }
}

struct Styled<'a>(&'a Value<'a>, Style);

macro_rules! by_style {
    ($value:expr, $style:expr, $f:expr $(, $extra:ident)*) => {
        match $style {
            $(Style::$extra => fmt::$extra::fmt(&$value, $f),)*
            style if style.is_debug() => Debug::fmt(&$value, $f),
            _ => Display::fmt(&$value, $f),
        }
    };
}

macro_rules! integer {
    ($value:expr, $style:expr, $f:expr) => {
        by_style!($value, $style, $f, LowerHex, UpperHex, Octal, Binary, LowerExp, UpperExp)
    };
}

impl Debug for Styled<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let &Styled(value, style) = self;
        match value {
            Value::Sequence(kept) => {
                let mut list = f.debug_list();
                kept.marked().fold(&mut list, |list, it| list.entry(&Styled(&it, style))).finish()
            }
            Value::Tuple(values) => write_unnamed("", values, style, f),
            Value::Struct(shape, values) if special::is(&shape.name) => {
                write_special(shape, values, style, f)
            }
            Value::Struct(shape, values) | Value::Enum(shape, values) => {
                write_variant(shape, values, style, f)
            }
            leaf => {
                write_leaf(leaf, style, f)?;
                f.write_str(if lacks_end(leaf) { CUT_MARK } else { "" })
            }
        }
    }
}

fn lacks_end(leaf: &Value<'_>) -> bool {
    match leaf {
        Value::Str(kept) | Value::Text(kept) => kept.cut,
        Value::Path(kept) | Value::Hex(kept) => kept.cut,
        Value::Gap(_) => false,
        _ => leaf.is_cut(),
    }
}

fn with_gap_mark(kept: MaybeCut<&[u8]>) -> Cow<'_, [u8]> {
    let (start, end) = kept.part.split_at(kept.gap_at(kept.part.len()));
    kept.gap.map_or(start.into(), |gap| [start, gap.to_string().as_bytes(), end].concat().into())
}

fn text_with_gap_mark(kept: MaybeCut<&str>) -> Cow<'_, str> {
    let (start, end) = kept.part.split_at(kept.gap_at(kept.part.len()));
    kept.gap.map_or(start.into(), |gap| format!("{start}{gap}{end}").into())
}

fn write_unnamed(
    name: &str,
    all: &[Value<'_>],
    style: Style,
    f: &mut Formatter<'_>,
) -> fmt::Result {
    let mut tuple = f.debug_tuple(name);
    all.iter().fold(&mut tuple, |tuple, value| tuple.field(&Styled(value, style))).finish()
}

fn write_variant(
    shape: &Variant,
    values: &[Value<'_>],
    style: Style,
    f: &mut Formatter<'_>,
) -> fmt::Result {
    if shape.fields.first().is_none_or(|(name, _)| name.is_empty()) {
        return write_unnamed(&shape.name, values, style, f);
    }
    let mut structure = f.debug_struct(&shape.name);
    for ((name, _), value) in shape.fields.iter().zip(values) {
        structure.field(name, &Styled(value, style));
    }
    structure.finish()
}

fn write_special(
    shape: &Variant,
    values: &[Value<'_>],
    style: Style,
    f: &mut Formatter<'_>,
) -> fmt::Result {
    match (&*shape.name, values) {
        (special::RANGE | special::RANGE_INCLUSIVE, _) => {
            let named = |name| shape.fields.iter().zip(values).find(|(it, _)| it.0 == name);
            named("start").map_or(Ok(()), |(_, start)| Styled(start, style).fmt(f))?;
            f.write_str(if shape.name == special::RANGE { ".." } else { "..=" })?;
            named("end").map_or(Ok(()), |(_, end)| Styled(end, style).fmt(f))?;
            let is_exhausted = matches!(named("exhausted"), Some((_, Value::Bool(true))));
            f.write_str(if is_exhausted { " (exhausted)" } else { "" })
        }
        (special::MAP | special::SET, [Value::Sequence(kept)]) => {
            let mut braces = f.debug_set();
            for item in kept.marked() {
                braces.entry(&fmt::from_fn(|f| match &*item {
                    Value::Tuple(pair) if shape.name == special::MAP && pair.len() == 2 => {
                        Styled(&pair[0], style).fmt(f)?;
                        f.write_str(": ")?;
                        Styled(&pair[1], style).fmt(f)
                    }
                    item => Styled(item, style).fmt(f),
                }));
            }
            braces.finish()
        }
        (special::C_STR, [Value::Path(kept)]) if !kept.part.contains(&0) => {
            CString::new(with_gap_mark(*kept)).unwrap_or_default().fmt(f)?;
            f.write_str(if kept.cut { CUT_MARK } else { "" })
        }
        (_, [Value::Missing]) => f.write_str(CUT_MARK),
        _ => write_variant(shape, values, style, f),
    }
}

#[inline(never)] // Keeps its large frame out of the recursion.
fn write_leaf(value: &Value<'_>, style: Style, f: &mut Formatter<'_>) -> fmt::Result {
    match *value {
        Value::Unit => Debug::fmt(&(), f),
        Value::Bool(value) => by_style!(value, style, f),
        Value::Char(value) => by_style!(value, style, f),
        Value::Unsigned(value) => integer!(value, style, f),
        Value::Signed(value, 8) => integer!(value as i8, style, f),
        Value::Signed(value, 16) => integer!(value as i16, style, f),
        Value::Signed(value, 32) => integer!(value as i32, style, f),
        Value::Signed(value, _) => integer!(value, style, f),
        Value::U128(value) => integer!(value, style, f),
        Value::I128(value) => integer!(value, style, f),
        Value::F32(value) => by_style!(value, style, f, LowerExp, UpperExp),
        Value::F64(value) => by_style!(value, style, f, LowerExp, UpperExp),
        Value::Str(kept) => by_style!(text_with_gap_mark(kept), style, f),
        Value::Text(kept) => f.write_str(&text_with_gap_mark(kept)),
        Value::Path(kept) => write_path(&with_gap_mark(kept), style, f),
        Value::Gap(gone) => write!(f, "…[{gone} cut]…"),
        Value::Duration(value) => Debug::fmt(&value, f),
        Value::Ip(value) => by_style!(value, style, f),
        Value::Socket(value) => by_style!(value, style, f),
        Value::Pointer(address) => {
            fmt::Pointer::fmt(&std::ptr::without_provenance::<()>(address as usize), f)
        }
        Value::Si(value) => Display::fmt(&Si(value), f),
        Value::Bytes(value) => Display::fmt(&Bytes(value), f),
        Value::Bitmap(kept) => Display::fmt(&kept.part, f),
        Value::Hex(kept) => {
            let (start, end) = kept.part.split_at(kept.gap_at(kept.part.len()));
            Display::fmt(&Hex(start), f)?;
            let Some(gap) = kept.gap else { return Ok(()) };
            write!(f, "{gap}")?;
            Display::fmt(&Hex(end), f)
        }
        Value::Backtrace(kept) => {
            frames(kept.part).try_for_each(|at| write!(f, " {:#x}", at.address))
        }
        Value::Missing
        | Value::Sequence(_)
        | Value::Tuple(_)
        | Value::Struct(..)
        | Value::Enum(..) => Ok(()),
    }
}

fn write_path(bytes: &[u8], style: Style, f: &mut Formatter<'_>) -> fmt::Result {
    #[cfg(unix)]
    let path = <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes);
    #[cfg(not(unix))]
    let path = &std::ffi::OsString::from(String::from_utf8_lossy(bytes).into_owned());
    if style.is_debug() { Debug::fmt(path, f) } else { Display::fmt(&path.display(), f) }
}
