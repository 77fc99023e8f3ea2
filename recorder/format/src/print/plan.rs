//! The quick way to a message whose values are each printed in one way: it goes from bytes to
//! text with nothing in between. Whatever it cannot do, it leaves to the general way.

use super::{MAX_MESSAGE, number, write_value};
use crate::{
    schema::{Leaf, Type, TypeId, Types, Variant, special, tag_len},
    spec::{Spec, Style},
    template::{Placeholder, Template},
    value::{CUT, MaybeCut, Value, read_leaf},
    wire::{Reader, unzigzag},
};

/// The most types that a plan takes apart, and how deep. That also ends planning on a recursive type.
const MAX_TYPES: usize = 160;
const MAX_DEPTH: usize = 6;
/// The most values of a message that prints them in another order than they are stored in.
const MAX_SHUFFLED: usize = 16;

#[derive(Clone, Debug)]
pub(crate) enum Plan {
    InOrder(PrintSteps),
    /// As when a captured variable comes before a positional argument: each value is printed on its
    /// own, and the pieces are then put together.
    Shuffled {
        values: Vec<PrintSteps>,
        pieces: Vec<(Literal, usize)>,
        tail: Literal,
    },
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PrintSteps {
    steps: Vec<(Literal, PrintStep)>,
    tail: Literal,
}

/// Text with padding, so that a short text is copied without a call.
#[derive(Clone, Debug, Default)]
pub(crate) struct Literal {
    padded: Vec<u8>,
    len: usize,
}

#[derive(Clone, Debug)]
enum PrintStep {
    Packed,
    Zigzag,
    U32,
    /// Under `{}`, or `{:.N}`.
    F64(Option<u16>),
    /// A string under `{}`, or text that was formatted at the call.
    Text,
    Other(Leaf, Spec),
    /// An enum: the steps for each variant.
    Choice(Vec<PrintSteps>),
}

impl Literal {
    const SHORT: usize = 16;

    fn of(text: &str) -> Self {
        let mut literal = Self::default();
        literal.push(text);
        literal
    }

    fn push(&mut self, text: &str) {
        self.padded.truncate(self.len);
        self.padded.extend_from_slice(text.as_bytes());
        self.len += text.len();
        self.padded.resize(self.len.max(Self::SHORT), 0);
    }

    #[inline(always)]
    fn write(&self, out: &mut Vec<u8>) {
        match <&[u8; Self::SHORT]>::try_from(&self.padded[..]) {
            Ok(short) => number::push_start(short, self.len, out),
            Err(_) if self.len == 0 => {}
            Err(_) => out.extend_from_slice(&self.padded),
        }
    }
}

struct Planner<'a> {
    types: &'a Types,
    spec: Spec,
    budget: usize,
}

impl Planner<'_> {
    fn value(&mut self, id: TypeId, depth: usize, plan: &mut PrintSteps) -> Option<()> {
        self.budget = self.budget.checked_sub(1).filter(|_| depth <= MAX_DEPTH)?;
        let step = match &self.types.nodes[id] {
            Type::Leaf(Leaf::Backtrace) | Type::Sequence(_) | Type::Tuple(_) => return None,
            Type::Leaf(leaf) => PrintStep::of(*leaf, self.spec),
            _ if self.spec.alternate => return None,
            Type::Struct(shape) if special::is(&shape.name) => return None,
            Type::Struct(shape) => return self.variant(shape, depth, plan),
            Type::Enum(variants) if tag_len(variants.len()) > 1 => return None,
            Type::Enum(variants) => {
                let arm = |shape| {
                    let mut arm = PrintSteps::default();
                    self.variant(shape, depth, &mut arm).map(|()| arm)
                };
                PrintStep::Choice(variants.iter().map(arm).collect::<Option<_>>()?)
            }
        };
        plan.steps.push((std::mem::take(&mut plan.tail), step));
        Some(())
    }

    /// Plans a variant as derived `Debug` prints it on one line.
    fn variant(&mut self, shape: &Variant, depth: usize, plan: &mut PrintSteps) -> Option<()> {
        // Names count too: references could repeat a long one many times over.
        let names =
            shape.fields.iter().map(|(name, _)| name.len()).sum::<usize>() + shape.name.len();
        self.budget =
            self.budget.checked_sub(1 + names / 128).filter(|_| !shape.name.is_empty())?;
        plan.tail.push(&shape.name);
        let Some((first_name, _)) = shape.fields.first() else { return Some(()) };
        let is_named = !first_name.is_empty();
        for (index, (name, id)) in shape.fields.iter().enumerate() {
            plan.tail.push(if index > 0 {
                ", "
            } else if is_named {
                " { "
            } else {
                "("
            });
            if is_named {
                plan.tail.push(name);
                plan.tail.push(": ");
            }
            self.value(*id, depth + 1, plan)?;
        }
        plan.tail.push(if is_named { " }" } else { ")" });
        Some(())
    }
}

impl PrintStep {
    fn of(leaf: Leaf, spec: Spec) -> Self {
        let is_bare = |style| Spec { precision: None, ..spec } == Spec::of(style);
        let is_decimal = is_bare(Style::Display) || is_bare(Style::Debug);
        match (leaf, spec.precision) {
            (Leaf::U64, _) if is_decimal => PrintStep::Packed,
            (Leaf::I64, _) if is_decimal => PrintStep::Zigzag,
            (Leaf::U32, _) if is_decimal => PrintStep::U32,
            (Leaf::F64, Some(_)) if is_decimal => PrintStep::F64(spec.precision),
            (Leaf::F64, None) if is_bare(Style::Display) => PrintStep::F64(None),
            (Leaf::Str, None) if is_bare(Style::Display) => PrintStep::Text,
            (Leaf::Text, _) => PrintStep::Text,
            _ => PrintStep::Other(leaf, spec),
        }
    }
}

impl Plan {
    /// The plan for `template`, whose values have the types that `values` name.
    pub(crate) fn new(
        template: &Template<usize>,
        types: &Types,
        values: &[TypeId],
    ) -> Option<Self> {
        let Template { pieces, tail } = template;
        let mut planner = Planner { types, spec: Spec::default(), budget: MAX_TYPES };
        let mut add = |placeholder: &Placeholder<usize>, steps: &mut PrintSteps| {
            if placeholder.width.is_some() || placeholder.precision.is_some() {
                return None;
            }
            planner.spec = placeholder.spec;
            planner.value(values[placeholder.value], 0, steps)
        };
        if pieces.iter().enumerate().all(|(index, (_, placeholder))| placeholder.value == index) {
            let mut steps = PrintSteps::default();
            for (text, placeholder) in pieces {
                steps.tail.push(text);
                add(placeholder, &mut steps)?;
            }
            steps.tail.push(tail);
            return Some(Plan::InOrder(steps));
        }
        if values.len().max(pieces.len()) > MAX_SHUFFLED {
            return None;
        }
        let plan_value = |index: usize| {
            let mut uses = pieces.iter().map(|(_, it)| it).filter(|it| it.value == index);
            let (first, mut steps) = (uses.next()?, PrintSteps::default());
            if !uses.all(|other| other == first) {
                return None;
            }
            add(first, &mut steps).map(|()| steps)
        };
        let values = (0..values.len()).map(plan_value).collect::<Option<_>>()?;
        let pieces = pieces.iter().map(|(text, it)| (Literal::of(text), it.value)).collect();
        Some(Plan::Shuffled { values, pieces, tail: Literal::of(tail) })
    }

    /// About how many steps the plan has, which is what it takes in memory.
    pub(crate) fn size(&self) -> usize {
        match self {
            Plan::InOrder(steps) => steps.size(),
            Plan::Shuffled { values, .. } => values.iter().map(PrintSteps::size).sum(),
        }
    }

    #[inline]
    pub(crate) fn write(&self, mut payload: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let (start, limit) = (out.len(), out.len() + MAX_MESSAGE);
        let (values, pieces, tail) = match self {
            Plan::InOrder(steps) => return steps.write_from(payload, limit, out).map(drop),
            Plan::Shuffled { values, pieces, tail } => (values, pieces, tail),
        };
        let mut bounds = [start; MAX_SHUFFLED + 1];
        for (steps, end) in values.iter().zip(&mut bounds[1..]) {
            payload = steps.write_from(payload, limit, out)?;
            *end = out.len();
        }
        let printed = out.len();
        for (text, value) in pieces {
            text.write(out);
            out.extend_from_within(bounds[*value]..bounds[value + 1]);
            if out.len() - printed > MAX_MESSAGE {
                return None;
            }
        }
        tail.write(out);
        out.drain(start..printed);
        Some(())
    }
}

impl PrintSteps {
    fn size(&self) -> usize {
        let of = |(_, step): &(Literal, PrintStep)| match step {
            PrintStep::Choice(arms) => arms.iter().map(Self::size).sum(),
            _ => 1,
        };
        1 + self.steps.iter().map(of).sum::<usize>()
    }

    /// Returns what is left of `payload`.
    fn write_from<'p>(
        &self,
        payload: &'p [u8],
        limit: usize,
        out: &mut Vec<u8>,
    ) -> Option<&'p [u8]> {
        let mut reader = Reader(payload);
        for (text, step) in &self.steps {
            text.write(out);
            match step {
                PrintStep::Packed => number::unsigned(reader.packed().ok()?, out),
                PrintStep::Zigzag => number::signed(unzigzag(reader.packed().ok()?), out),
                PrintStep::U32 => number::unsigned(reader.u32().ok()?.into(), out),
                PrintStep::F64(decimals) => match (f64::from_bits(reader.u64().ok()?), *decimals) {
                    (value, None) => number::shortest(value, out),
                    (value, Some(decimals)) => {
                        number::fixed(value, decimals, out);
                        if out.len() > limit {
                            return None;
                        }
                    }
                },
                PrintStep::Text => {
                    let len = reader.u16().ok().filter(|head| head & CUT == 0)?;
                    let text = reader.take(len.into()).ok()?;
                    if !text.is_ascii() && str::from_utf8(text).is_err() {
                        return None;
                    }
                    out.extend_from_slice(text);
                }
                PrintStep::Other(leaf, spec) => {
                    reader.0 = write_other(*leaf, spec, reader.0, limit, out)?
                }
                PrintStep::Choice(arms) => {
                    let arm = arms.get(usize::from(reader.u8().ok()?))?;
                    reader.0 = arm.write_from(reader.0, limit, out)?;
                }
            }
        }
        self.tail.write(out);
        Some(reader.0)
    }
}

#[inline(never)]
fn write_other<'p>(
    leaf: Leaf,
    spec: &Spec,
    payload: &'p [u8],
    limit: usize,
    out: &mut Vec<u8>,
) -> Option<&'p [u8]> {
    let mut reader = Reader(payload);
    // Small integers, and a bridge's values, whose type only they can tell.
    match (read_leaf(leaf, &mut reader).ok()?, *spec == Spec::default()) {
        (Value::Unsigned(value), true) => number::unsigned(value, out),
        (Value::Signed(value, _), true) => number::signed(value, out),
        (Value::F64(value), true) => number::shortest(value, out),
        (Value::Str(MaybeCut { part, cut: false, gap: None }), true)
        | (Value::Text(MaybeCut { part, cut: false, gap: None }), _) => {
            out.extend_from_slice(part.as_bytes());
        }
        (value, _) => write_value(&value, spec, out).ok()?,
    }
    (out.len() <= limit).then_some(reader.0)
}
