//! Conditions on the values of records, such as `order.price>100`.

use super::{
    field::text_of,
    number_test::{NumberTest, NumberTests},
    operand::{self, Exact, Operand},
    thread_test::NameTest,
};
use regex::bytes::Regex;
use ringtape_format::{
    level::Level,
    schema::{Leaf, Type, Variant},
    value::{CUT, MaybeCut, Value},
    wire::{Reader, unzigzag},
};
use std::{
    cmp::Ordering::{self, *},
    fmt,
    str::FromStr,
    sync::Arc,
};

/// What stands for the length of a span.
pub const DURATION: &str = "duration";
/// What stands for whether a span passed its deadline, at the sites that have one.
pub const MISSED: &str = "missed";
pub(super) const LEVEL: &str = "level";
const THREAD: &str = "thread";
/// The names that never stand for a user's field. Such a field is `fields.NAME`.
pub const OWN_NAMES: [&str; 5] = [DURATION, "outcome", "cause", LEVEL, THREAD];

#[derive(Clone, Debug)]
enum Test {
    Equal,
    /// The value is on this side of the operand, or equal if that is allowed.
    Beyond(Ordering, bool),
    Matches(Regex),
}

/// A field, an operator and a value: `id=4711`, `order.side != Buy`, `duration>2ms`, `path~^/api`.
///
/// The operators are `=`, `!=`, `<`, `<=`, `>`, `>=`, and `~` and `!~` for a regular expression.
/// The value is read as whatever type the field has. No condition holds for a record without the field.
#[derive(Clone, Debug)]
pub struct Condition {
    typed: String,
    field: String,
    test: Test,
    is_negated: bool,
    operand: Operand,
    /// The whole condition as a test of names, if the field is `thread`.
    threads: Option<NameTest>,
    number_tests: Arc<NumberTests>,
}

/// Why some text is no [`Condition`].
#[derive(Clone, Debug)]
pub struct ParseConditionError(String);

impl fmt::Display for ParseConditionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ParseConditionError {}

impl FromStr for Condition {
    type Err = ParseConditionError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const OPERATORS: [&str; 11] =
            ["==", "!=", "<>", "<=", ">=", "=~", "!~", "=", "<", ">", "~"];
        let at = |at: usize| {
            // `home=~/notes` compares with a path.
            let fits = |it: &&str| text[at..].starts_with(it) && !text[at..].starts_with("=~/");
            Some((
                at,
                OPERATORS.into_iter().find(fits).or(text[at..].starts_with('=').then_some("="))?,
            ))
        };
        let found = text.char_indices().find_map(|(index, _)| at(index));
        let Some((at, operator)) = found.filter(|&(at, _)| !text[..at].trim().is_empty()) else {
            let expected = "expected a field, one of = != < <= > >= ~, and a value, as in id=4711";
            return Err(ParseConditionError(format!(
                "{expected}; in a shell, < and > need quotes"
            )));
        };
        let (field, value) = (text[..at].trim(), text[at + operator.len()..].trim());
        let test = match operator {
            "<" | "<=" => Test::Beyond(Less, operator == "<="),
            ">" | ">=" => Test::Beyond(Greater, operator == ">="),
            "~" | "=~" | "!~" => Test::Matches(
                Regex::new(operand::unquoted(value))
                    .map_err(|problem| ParseConditionError(problem.to_string()))?,
            ),
            _ => Test::Equal,
        };
        let (operand, is_negated) = (Operand::new(value), matches!(operator, "!=" | "<>" | "!~"));
        let field = operand::unquoted(field).to_owned();
        let refuse = |problem: &dyn fmt::Display| {
            ParseConditionError(format!("{problem} (a field of that name is `fields.{field}`)"))
        };
        let threads = match (&*field, &test) {
            (THREAD, Test::Equal) => Some(NameTest::any_of([&operand.bare])),
            (THREAD, Test::Matches(pattern)) => Some(NameTest::matching(pattern.as_str())),
            (THREAD, _) => return Err(refuse(&"`thread` takes =, != or ~, and a name or an id")),
            (LEVEL, Test::Equal | Test::Beyond(..)) => {
                operand.bare.parse::<Level>().map(|_| None).map_err(|it| refuse(&it))?
            }
            _ => None,
        };
        let threads =
            threads.transpose().map_err(|it| refuse(&it))?.map(|it| it.negated_if(is_negated));
        let (typed, number_tests) = (text.trim().to_owned(), Arc::default());
        Ok(Self { typed, field, test, is_negated, operand, threads, number_tests })
    }
}

/// Prints the condition as it was typed.
impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.typed)
    }
}

impl Condition {
    /// The name or path before the operator.
    pub fn field(&self) -> &str {
        &self.field
    }

    /// Whether the condition is about something that every record has: its level or its thread.
    pub(crate) fn suits_any_record(&self) -> bool {
        self.field == LEVEL || self.threads.is_some()
    }

    /// The value that the condition asks for, if it reads like `missed=true` or `missed!=true`.
    pub(crate) fn missed(&self) -> Option<bool> {
        let is_about_misses = self.field == MISSED && matches!(self.test, Test::Equal);
        self.operand.switch.filter(|_| is_about_misses).map(|value| value != self.is_negated)
    }

    pub(super) fn on_threads(&self) -> Option<&NameTest> {
        self.threads.as_ref()
    }

    /// The more severe level is the greater, so `level>=warn` is what `--level warn` is.
    pub(super) fn holds_for_level(&self, level: Level) -> bool {
        match self.test {
            Test::Matches(_) => self.holds_for_word(level.as_str()),
            _ => self.accepts(self.operand.bare.parse::<Level>().ok().map(|it| it.cmp(&level))),
        }
    }

    /// The value as it was typed, unless quotes show that all of it is meant as one value.
    pub(crate) fn unquoted_value(&self) -> Option<&str> {
        let text = &*self.operand.text;
        let inside = operand::unquoted(text);
        (inside == text || inside.contains(['"', '\''])).then_some(text)
    }

    /// Whether the condition also holds for values that cannot be compared, as `!=` does.
    pub(crate) fn is_negated(&self) -> bool {
        self.is_negated
    }

    /// The verdict on a value that stands so to the operand; `None` if neither is above or equal.
    #[inline(always)]
    fn accepts(&self, order: Option<Ordering>) -> bool {
        let holds = match self.test {
            Test::Equal => order == Some(Equal),
            Test::Beyond(side, or_equal) => order == Some(side) || or_equal && order == Some(Equal),
            Test::Matches(_) => false,
        };
        holds != self.is_negated
    }

    #[inline(always)]
    fn accepts_integer(&self, value: Exact) -> bool {
        self.accepts(self.order_of_integer(value))
    }

    #[inline(always)]
    fn order_of_integer(&self, value: Exact) -> Option<Ordering> {
        value.partial_cmp(&self.operand.exact?)
    }

    /// How a number of any type stands to the operand.
    #[inline(always)]
    pub(super) fn order_of(&self, value: &Value<'_>) -> Option<Ordering> {
        let operand = &self.operand;
        let real = |value: f64, operand: f64| {
            value.partial_cmp(&operand).or((value.is_nan() && operand.is_nan()).then_some(Equal))
        };
        match *value {
            Value::Unsigned(value) | Value::Pointer(value) => {
                self.order_of_integer(Exact::Integer(value.into()))
            }
            Value::Signed(value, _) => self.order_of_integer(Exact::Integer(value.into())),
            Value::I128(value) => self.order_of_integer(Exact::Integer(value)),
            Value::U128(value) => self.order_of_integer(Exact::unsigned(value)),
            Value::F32(value) => real(value.into(), operand.real?.1.into()),
            Value::F64(value) => real(value, operand.real?.0),
            Value::Si(value) => real(value, operand.si?),
            Value::Bytes(size) => Exact::Integer(size.into()).partial_cmp(&operand.bytes?),
            _ => None,
        }
    }

    /// The same condition for a column of numbers of this type.
    pub(super) fn number_test(&self, leaf: Leaf) -> NumberTest {
        *self.number_tests[leaf as usize].get_or_init(|| NumberTest::new(self, leaf))
    }

    /// The verdict on values that have no order.
    fn accepts_if(&self, is_equal: bool) -> bool {
        self.accepts((is_equal && matches!(self.test, Test::Equal)).then_some(Equal))
    }

    pub(crate) fn holds_for_nanos(&self, nanos: u128) -> bool {
        self.accepts(self.operand.nanos.map(|operand| nanos.cmp(&operand)))
    }

    /// The verdict on one of a few words in lower case, which people type in any case.
    pub(super) fn holds_for_word(&self, word: &str) -> bool {
        match &self.test {
            Test::Matches(pattern) => pattern.is_match(word.as_ref()) != self.is_negated,
            _ => self.accepts_if(self.operand.bare.eq_ignore_ascii_case(word)),
        }
    }

    /// What [`Self::holds_for`] gives for the commonest types, without making a [`Value`].
    #[inline(always)]
    pub(super) fn holds_for_plain(&self, leaf: Leaf, mut reader: Reader<'_>) -> Option<bool> {
        let integer = match leaf {
            Leaf::U64 => reader.packed().ok()?.into(),
            Leaf::U32 => reader.u32().ok()?.into(),
            Leaf::I64 => unzigzag(reader.packed().ok()?).into(),
            Leaf::I32 => (reader.u32().ok()? as i32).into(),
            Leaf::F64 => {
                let value = f64::from_bits(reader.u64().ok()?);
                return Some(self.accepts(self.order_of(&Value::F64(value))));
            }
            Leaf::Str if matches!(self.test, Test::Equal) => {
                let len = reader.u16().ok().filter(|len| len & CUT == 0)?;
                return Some(self.is_text(reader.take(len.into()).ok()?) != self.is_negated);
            }
            _ => return None,
        };
        Some(self.accepts_integer(Exact::Integer(integer)))
    }

    #[inline(always)]
    fn is_text(&self, text: &[u8]) -> bool {
        text == self.operand.bare.as_bytes() || text == self.operand.text.as_bytes()
    }

    /// `None` if too much of the value is cut off to tell.
    pub(crate) fn holds_for(&self, value: &Value<'_>) -> Option<bool> {
        let operand = &self.operand;
        Some(match *value {
            Value::Missing => return None,
            Value::Unsigned(_)
            | Value::Pointer(_)
            | Value::Signed(..)
            | Value::I128(_)
            | Value::U128(_)
            | Value::F32(_)
            | Value::F64(_)
            | Value::Si(_)
            | Value::Bytes(_) => self.accepts(self.order_of(value)),
            Value::Duration(time) => self.holds_for_nanos(time.as_nanos()),
            Value::Bool(value) => self.accepts_if(operand.switch == Some(value)),
            Value::Unit => self.accepts_if(operand.is_none || operand.bare == "()"),
            Value::Str(text) => return self.holds_for_text(text, false),
            Value::Text(text) => return self.holds_for_text(text, true),
            Value::Enum(shape, _) if is_none(shape) => self.accepts_if(operand.is_none),
            Value::Enum(shape, _) | Value::Struct(shape, _)
                if matches!(self.test, Test::Equal) && !self.has_brackets() =>
            {
                self.accepts_if(self.names(shape))
            }
            Value::Ip(ip) if !matches!(self.test, Test::Matches(_)) => {
                self.accepts(operand.ip.map(|operand| ip.cmp(&operand)))
            }
            Value::Socket(socket) if !matches!(self.test, Test::Matches(_)) => {
                let whole = operand.socket.map(|operand| socket.cmp(&operand));
                self.accepts(whole.or(operand.ip.map(|operand| socket.ip().cmp(&operand))))
            }
            // Nothing but their text can be typed for values of these types.
            _ => {
                let (text, cut) = (text_of(value), value.is_cut());
                let part = if cut { text.split('…').next().unwrap_or_default() } else { &text };
                return self.holds_for_text(MaybeCut { part, cut, gap: None }, false);
            }
        })
    }

    /// Text that `is_formatted` may have been a number or a time before the program printed it.
    fn holds_for_text(&self, text: MaybeCut<&str>, is_formatted: bool) -> Option<bool> {
        let (part, end) = text.part.split_at(text.gap_at(text.part.len()));
        let (cut, operand) = (!text.is_whole(), &self.operand);
        let bare = if is_formatted { operand::bare(part) } else { part };
        match &self.test {
            Test::Matches(pattern) => {
                let matches = |text: &str| pattern.is_match(text.as_bytes());
                let is_match = matches(part) || bare.len() < part.len() && matches(bare);
                let is_match = is_match || !end.is_empty() && matches(end);
                (is_match || !cut).then_some(is_match != self.is_negated)
            }
            Test::Equal if cut => {
                let start = part.trim_start_matches("Some(").trim_start_matches('"');
                let may_be = operand.text.starts_with(part) || operand.bare.starts_with(start);
                (!may_be).then_some(self.is_negated)
            }
            Test::Equal => Some(self.accepts_if(
                self.is_text(part.as_bytes())
                    || is_formatted
                        && (bare == operand.bare
                            || operand.is_none && part == "None"
                            || self.order_of_amount(bare) == Some(Equal)),
            )),
            Test::Beyond(..) if self.is_amount() => {
                (!cut).then(|| self.accepts(self.order_of_amount(bare)))
            }
            Test::Beyond(..) if cut && operand.bare.starts_with(bare) => None,
            Test::Beyond(..) => Some(self.accepts(Some(bare.cmp(&operand.bare)))),
        }
    }

    fn is_amount(&self) -> bool {
        self.operand.exact.is_some() || self.operand.nanos.is_some()
    }

    /// How the number or the time in some text stands to the operand.
    fn order_of_amount(&self, text: &str) -> Option<Ordering> {
        let number = self.operand.exact.and_then(|it| Exact::parse(text)?.partial_cmp(&it));
        number.or_else(|| {
            self.operand.nanos.and_then(|it| Some(operand::nanoseconds(text)?.cmp(&it)))
        })
    }

    /// Whether the operand spells out parts, as `Limit(5)` and `[1, 2]` do.
    fn has_brackets(&self) -> bool {
        self.operand.bare.contains(['(', '[', '{'])
    }

    /// `Buy`, `buy` and `Side::Buy` name the same variant.
    #[inline]
    fn names(&self, shape: &Variant) -> bool {
        let (typed, name) = (self.operand.bare.as_bytes(), shape.name.as_bytes());
        let (path, last) = typed.split_at(typed.len().saturating_sub(name.len()));
        last.eq_ignore_ascii_case(name) && (path.is_empty() || path.ends_with(b"::"))
    }
}

fn is_none(shape: &Variant) -> bool {
    shape.name == "None" && shape.fields.is_empty()
}

/// Checks of which comparisons make sense. An error reads on from the field's name.
impl Condition {
    /// Whether the condition can hold for a value of this type, `!=` and `!~` being judged as `=` and
    /// `~` are.
    pub(crate) fn suits(&self, kind: &Type) -> Result<(), String> {
        let (is_equal, is_pattern) =
            (matches!(self.test, Test::Equal), matches!(self.test, Test::Matches(_)));
        let (fits, problem) = match kind {
            &Type::Leaf(leaf) => return self.suits_leaf(leaf).and_then(|()| self.reaches(leaf)),
            Type::Enum(variants) if variants.iter().any(|it| it.name == "Some") => {
                (is_equal && self.operand.is_none, "is an `Option`".to_owned())
            }
            Type::Enum(variants) => {
                let is_named = self.has_brackets() || variants.iter().any(|it| self.names(it));
                let names = Vec::from_iter(variants.iter().take(20).map(|it| &*it.name)).join(", ");
                let more = if variants.len() > 20 { ", …" } else { "" };
                let problem =
                    format!("is an enum, which takes =, != or ~ and one of {names}{more}");
                (is_pattern || is_equal && is_named, problem)
            }
            _ => {
                let shape = if let Type::Struct(shape) = kind { Some(shape) } else { None };
                let first = shape.and_then(|it| it.fields.first()).map(|(name, _)| &**name);
                let first = first.filter(|name| !name.is_empty()).unwrap_or("0");
                let is_spelled = self.has_brackets() || shape.is_some_and(|it| self.names(it));
                let problem = format!("has parts; name one, such as `{}.{first}`", self.field);
                (is_pattern || is_equal && is_spelled, problem)
            }
        };
        if fits { Ok(()) } else { Err(problem) }
    }

    pub(crate) fn suits_durations(&self) -> bool {
        self.suits_leaf(Leaf::Duration).is_ok()
    }

    pub(crate) fn suits_leaf(&self, leaf: Leaf) -> Result<(), String> {
        use Leaf::*;
        let (operand, is_equal) = (&self.operand, matches!(self.test, Test::Equal));
        let is_pattern = matches!(self.test, Test::Matches(_));
        let (fits, what, expected) = match leaf {
            U8 | U16 | U32 | U64 | U128 | I8 | I16 | I32 | I64 | I128 | Pointer => {
                (operand.exact.is_some(), "an integer", "a number such as 42 or 0x2a")
            }
            F32 | F64 => (operand.real.is_some(), "a float", "a number such as 2.5"),
            Si => (operand.si.is_some(), "a float", "a number such as 2.5 or 3k"),
            Bytes => (operand.bytes.is_some(), "a size", "a size such as 512 or 4KiB"),
            Duration => (operand.nanos.is_some(), "a time", "a time with its unit, such as 2ms"),
            Bool => (is_equal && operand.switch.is_some(), "a bool", "= or != and true or false"),
            Unit => (self.holds_for(&Value::Unit) != Some(self.is_negated), "empty", "`=None`"),
            _ if is_pattern => return Ok(()),
            Ipv4 | Ipv6 => (operand.ip.is_some(), "an IP address", "one such as 10.0.0.1"),
            SocketV4 | SocketV6 => {
                let fits = operand.ip.is_some() || operand.socket.is_some();
                (fits, "a socket address", "one such as 10.0.0.1:80")
            }
            Char => (operand.bare.chars().count() == 1, "a char", "one character"),
            Str | Path | Text | Bitmap | Hex | Backtrace | Dynamic => return Ok(()),
        };
        match fits {
            _ if is_pattern => Err(format!("is {what}, and ~ is for text")),
            true => Ok(()),
            false if operand.text.contains(['=', '<', '>']) => {
                Err(format!("is {what}, and a condition has one comparison; give each its own"))
            }
            false => Err(format!("is {what}; expected {expected}")),
        }
    }

    /// Whether any integer of this type meets the condition.
    fn reaches(&self, leaf: Leaf) -> Result<(), String> {
        let (bits, is_signed) = match leaf {
            Leaf::U8 => (8, false),
            Leaf::U16 => (16, false),
            Leaf::U32 => (32, false),
            Leaf::U64 => (64, false),
            Leaf::U128 => (128, false),
            Leaf::I8 => (8, true),
            Leaf::I16 => (16, true),
            Leaf::I32 => (32, true),
            Leaf::I64 => (64, true),
            Leaf::I128 => (128, true),
            _ => return Ok(()),
        };
        let max = u128::MAX >> (128 - bits + u32::from(is_signed));
        let min = if is_signed { !(max as i128) } else { 0 };
        let ends = [Exact::Integer(min), Exact::unsigned(max)];
        let is_within =
            |it: &Exact| !matches!(it, Exact::Between(_)) && (ends[0]..=ends[1]).contains(it);
        let mut tried = ends.into_iter().chain(self.operand.exact.filter(is_within));
        match self.is_negated || tried.any(|value| self.accepts_integer(value)) {
            true => Ok(()),
            false => Err(format!("is a whole number from {min} to {max}")),
        }
    }

    /// Whether only the values of a type can tell if the condition suits them: see
    /// [`Self::suits_value`].
    pub(crate) fn depends_on_values(&self, kind: &Type) -> bool {
        match kind {
            Type::Leaf(Leaf::Dynamic) => true,
            Type::Leaf(Leaf::Str | Leaf::Text | Leaf::Path) => self.orders_amounts(),
            _ => false,
        }
    }

    fn orders_amounts(&self) -> bool {
        matches!(self.test, Test::Beyond(..)) && self.is_amount()
    }

    /// As [`Self::suits`], for a value that brings its own type, or that may be an amount in text.
    pub(crate) fn suits_value(&self, leaf: Leaf, value: &Value<'_>) -> Result<(), String> {
        let is_text = matches!(leaf, Leaf::Str | Leaf::Text | Leaf::Path) && self.orders_amounts();
        match is_text && self.order_of_amount(operand::bare(&text_of(value))).is_none() {
            true => Err(format!("is text, and none of it reads like `{}`", self.operand.text)),
            false => self.suits_leaf(leaf),
        }
    }
}
