//! A placeholder's options, and applying them at run time.

use std::fmt::{self, Write};

/// Which formatting trait a placeholder asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Style {
    #[default]
    Display,
    Debug,
    DebugLowerHex,
    DebugUpperHex,
    LowerHex,
    UpperHex,
    Octal,
    Binary,
    LowerExp,
    UpperExp,
    Pointer,
}

impl Style {
    /// Each style with the letters that select it.
    pub const ALL: [(Style, &'static str); 11] = [
        (Style::Display, ""),
        (Style::Debug, "?"),
        (Style::DebugLowerHex, "x?"),
        (Style::DebugUpperHex, "X?"),
        (Style::LowerHex, "x"),
        (Style::UpperHex, "X"),
        (Style::Octal, "o"),
        (Style::Binary, "b"),
        (Style::LowerExp, "e"),
        (Style::UpperExp, "E"),
        (Style::Pointer, "p"),
    ];

    /// Whether it goes through `fmt::Debug`.
    pub const fn is_debug(self) -> bool {
        matches!(self, Style::Debug | Style::DebugLowerHex | Style::DebugUpperHex)
    }
}

/// Everything after the colon of a placeholder, with width and precision known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spec {
    /// The fill character, and one of `<`, `^` and `>`.
    pub align: Option<(char, u8)>,
    /// `+`
    pub plus: bool,
    /// `#`
    pub alternate: bool,
    /// `0`
    pub zero: bool,
    /// The least number of characters.
    pub width: Option<u16>,
    /// Decimals, or the most characters of a string.
    pub precision: Option<u16>,
    /// The trait.
    pub style: Style,
}

/// Stable Rust cannot choose a fill at run time, so this noncharacter stands in for it.
const STAND_IN: char = '\u{10fffe}';

/// Picks, among all combinations of options, the `write!` that has these.
macro_rules! write_with_options {
    ($out:ident, $value:ident, $w:ident, $p:ident, [$($done:tt)*], ($on:expr; $($case:pat => $text:literal),*) $($rest:tt)*) => {
        write_with_options!(@match $out, $value, $w, $p, [$($done)*], $on, [$($rest)*], $($case => $text),*)
    };
    (@match $out:ident, $value:ident, $w:ident, $p:ident, $done:tt, $on:expr, $rest:tt, $($case:pat => $text:literal),*) => {
        match $on { $($case => write_with_options!(@next $out, $value, $w, $p, $done, $text, $rest),)* }
    };
    (@next $out:ident, $value:ident, $w:ident, $p:ident, [$($done:tt)*], $text:literal, [$($rest:tt)*]) => {
        write_with_options!($out, $value, $w, $p, [$($done)* $text], $($rest)*)
    };
    // `{3:.1$}{3:.2$}` prints nothing: it only tells the compiler that both counts are used.
    ($out:ident, $value:ident, $w:ident, $p:ident, [$($done:tt)*],) => {
        $out.write_fmt(format_args!(concat!("{0:", $($done,)* "}{3:.1$}{3:.2$}"), $value, $w, $p, ""))
    };
}

impl Spec {
    /// `{:?}`
    pub const DEBUG: Spec = Spec::of(Style::Debug);

    /// A style with no other options.
    pub const fn of(style: Style) -> Self {
        let (align, width, precision) = (None, None, None);
        Self { align, plus: false, alternate: false, zero: false, width, precision, style }
    }

    /// Calls `body` with a `Formatter` that has these options and writes to `out`.
    pub fn apply(
        &self,
        out: &mut dyn Write,
        body: &dyn Fn(&mut fmt::Formatter<'_>) -> fmt::Result,
    ) -> fmt::Result {
        let mut refilled;
        let out: &mut dyn Write = match self.align {
            Some((fill, _)) => {
                refilled = Refill { out, fill };
                &mut refilled
            }
            None => out,
        };
        let value = fmt::from_fn(body);
        let width = usize::from(self.width.unwrap_or(0));
        let precision = usize::from(self.precision.unwrap_or(0));
        write_with_options!(out, value, width, precision, [],
            (self.align; None => "", Some((_, b'<')) => "\u{10fffe}<",
                Some((_, b'^')) => "\u{10fffe}^", Some(_) => "\u{10fffe}>")
            (self.plus; false => "", true => "+")
            (self.alternate; false => "", true => "#")
            (self.zero; false => "", true => "0")
            (self.width; None => "", Some(_) => "1$")
            (self.precision; None => "", Some(_) => ".2$")
            (self.style; Style::DebugLowerHex => "x?", Style::DebugUpperHex => "X?", _ => "?")
        )
    }
}

struct Refill<'a> {
    out: &'a mut dyn Write,
    fill: char,
}

impl Write for Refill<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for (index, piece) in text.split(STAND_IN).enumerate() {
            if index > 0 {
                self.out.write_char(self.fill)?;
            }
            self.out.write_str(piece)?;
        }
        Ok(())
    }
}
