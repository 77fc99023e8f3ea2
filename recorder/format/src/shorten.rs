//! Fitting a record's values into less room, for the copies of a span that outlive its ring.
//!
//! Text and sequences lose their middles, by one cap for all, so every number stays. Nothing here
//! allocates: the types are walked as the catalog has them.

use crate::{
    cut::{Head, MaybeCut},
    schema::{ENUM, Leaf, Part, REFERENCE, SEQUENCE, STRUCT, TUPLE, tag_len},
    wire::{Put, Reader, SliceWriter},
};

/// Deeper values are not followed, as the caller's stack may be small.
const MAX_DEPTH: usize = 10;
/// The most values and types that one walk visits. Elements without bytes could be endless.
const FUEL: usize = 1 << 15;

/// The types of a site's values, as its catalog entry has them.
#[derive(Clone, Copy, Debug)]
pub struct ValueTypes<'a> {
    /// How many values there are.
    pub count: usize,
    /// The values' types, one after another. More bytes may follow.
    pub bytes: &'a [u8],
}

/// Fills all of `out` from a longer `payload`. Zeros follow the last value, so that a reader knows
/// by the length alone that something may be cut. Values that cannot be walked keep their start.
/// Returns where the last value ends, if all are there.
pub fn shorten(types: ValueTypes<'_>, payload: &[u8], out: &mut [u8]) -> Option<usize> {
    out.fill(0);
    let cap = greatest_cap(types, payload, out.len());
    let size = cap.and_then(|cap| CappedCopy::run(types, payload, cap, out));
    if size.is_none() {
        out.iter_mut().zip(payload).for_each(|(to, from)| *to = *from);
    }
    size.map(|size| size.len).filter(|&len| len <= out.len())
}

/// Each round shares the room that is left among the values that are still cut.
fn greatest_cap(types: ValueTypes<'_>, payload: &[u8], room: usize) -> Option<usize> {
    let measure = |cap| CappedCopy::run(types, payload, cap, &mut []);
    let (mut cap, mut size) = (1, measure(1)?);
    if size.len > room {
        return Some(0);
    }
    let mut most = room;
    while let Some(step @ 1..) = (room - size.len).checked_div(size.cuts).map(|it| it.min(most)) {
        match measure(cap + step)? {
            larger if larger.len <= room => (cap, size) = (cap + step, larger),
            _ => most = step / 2,
        }
    }
    Some(cap)
}

#[derive(Clone, Copy, Default)]
struct CappedSize {
    len: usize,
    /// How many runs and sequences the cap has cut.
    cuts: usize,
}

/// One pass over a payload, which writes it again under a cap.
struct CappedCopy<'a> {
    types: ValueTypes<'a>,
    payload: Reader<'a>,
    cap: usize,
    out: SliceWriter<'a>,
    size: CappedSize,
    /// Whether the value at hand lies in a gap, and is only passed over.
    is_left_out: bool,
    fuel: usize,
}

impl Put for CappedCopy<'_> {
    fn put(&mut self, bytes: &[u8]) {
        if !self.is_left_out {
            self.out.put(bytes);
            self.size.len += bytes.len();
        }
    }
}

impl<'a> CappedCopy<'a> {
    fn run(
        types: ValueTypes<'a>,
        payload: &'a [u8],
        cap: usize,
        out: &'a mut [u8],
    ) -> Option<CappedSize> {
        let (payload, out, size) = (Reader(payload), SliceWriter::new(out), CappedSize::default());
        let mut walk = Self { types, payload, cap, out, size, is_left_out: false, fuel: FUEL };
        let mut next = Reader(types.bytes);
        (0..types.count).try_for_each(|_| walk.value(&mut next, 0)).map(|()| walk.size)
    }

    fn visit(&mut self, depth: usize) -> Option<()> {
        self.fuel = self.fuel.checked_sub(1).filter(|_| depth <= MAX_DEPTH)?;
        Some(())
    }

    /// Copies one value, and moves `types` past its type.
    fn value(&mut self, types: &mut Reader<'a>, depth: usize) -> Option<()> {
        self.visit(depth)?;
        match types.u8().ok()? {
            SEQUENCE => self.sequence(types, depth),
            TUPLE => (0..types.packed().ok()?).try_for_each(|_| self.value(types, depth + 1)),
            STRUCT => each_field(types, |types| self.value(types, depth + 1)),
            ENUM => self.variant(types, depth),
            REFERENCE => {
                let mut named = self.named(types.packed().ok()?)?;
                self.value(&mut named, depth)
            }
            tag => self.leaf(Leaf::from_tag(tag)?),
        }
    }

    fn sequence(&mut self, types: &mut Reader<'a>, depth: usize) -> Option<()> {
        let whole = Head::read(&mut self.payload).ok()?;
        let (kept, was_left_out) = (whole.capped(self.cap), self.is_left_out);
        let gap_start = kept.gap_at(kept.part);
        let gap = gap_start..gap_start + whole.part - kept.part;
        self.size.cuts += usize::from(!gap.is_empty() && !was_left_out);
        kept.write(self);
        for index in 0..whole.part {
            self.is_left_out = was_left_out || gap.contains(&index);
            self.value(&mut types.clone(), depth + 1)?;
        }
        self.is_left_out = was_left_out;
        self.skip_type(types, depth + 1, &mut |_| ())
    }

    fn variant(&mut self, types: &mut Reader<'a>, depth: usize) -> Option<()> {
        let count: usize = types.number().ok()?;
        let tag = self.payload.take(tag_len(count)).ok()?;
        self.put(tag);
        let chosen = tag.iter().rfold(0, |index, &byte| index << 8 | usize::from(byte));
        (0..count).try_for_each(|index| {
            each_field(types, |types| match index == chosen {
                true => self.value(types, depth + 1),
                false => self.skip_type(types, depth + 1, &mut |_| ()),
            })
        })
    }

    #[inline(never)] // Keeps its large frame out of the recursion.
    fn leaf(&mut self, mut leaf: Leaf) -> Option<()> {
        if leaf == Leaf::Dynamic {
            leaf = Leaf::from_tag(self.payload.u8().ok()?)?;
            self.put_u8(leaf as u8);
        }
        for part in leaf.parts() {
            match *part {
                Part::Fixed(len) => self.payload.take(len.into()).map(|it| self.put(it)).ok()?,
                Part::Packed => self.payload.packed().map(|it| self.put_packed(it)).ok()?,
                Part::Run => {
                    let run = MaybeCut::read_run(&mut self.payload).ok()?;
                    let is_text = matches!(leaf, Leaf::Str | Leaf::Text | Leaf::Path);
                    let (head, pieces) = run.capped(self.cap, is_text);
                    self.size.cuts += usize::from(run.part.len() > self.cap && !self.is_left_out);
                    head.write(self);
                    pieces.iter().for_each(|piece| self.put(piece));
                }
            }
        }
        Some(())
    }

    /// The type of the struct or enum with this number.
    fn named(&mut self, number: u64) -> Option<Reader<'a>> {
        let (mut types, mut numbers, mut found) = (Reader(self.types.bytes), 0.., None);
        for _ in 0..self.types.count {
            self.skip_type(&mut types, 0, &mut |named| {
                found = found.or((numbers.next() == Some(number)).then_some(named));
            })?;
        }
        found
    }

    /// Moves `types` past one type, and shows `on_named` where each struct and enum in it starts.
    fn skip_type(
        &mut self,
        types: &mut Reader<'a>,
        depth: usize,
        on_named: &mut dyn FnMut(Reader<'a>),
    ) -> Option<()> {
        self.visit(depth)?;
        let start = *types;
        let tag = types.u8().ok()?;
        if matches!(tag, STRUCT | ENUM) {
            on_named(start);
        }
        let mut skip = |types: &mut Reader<'a>| self.skip_type(types, depth + 1, on_named);
        match tag {
            SEQUENCE => skip(types),
            TUPLE => (0..types.packed().ok()?).try_for_each(|_| skip(types)),
            STRUCT => each_field(types, skip),
            ENUM => (0..types.packed().ok()?).try_for_each(|_| each_field(types, &mut skip)),
            REFERENCE => types.packed().ok().map(drop),
            _ => Some(()),
        }
    }
}

/// Moves `types` past a struct or one variant. `field` moves it past the type of each field.
fn each_field<'a>(
    types: &mut Reader<'a>,
    mut field: impl FnMut(&mut Reader<'a>) -> Option<()>,
) -> Option<()> {
    types.bytes().ok()?;
    (0..types.packed().ok()?).try_for_each(|_| types.bytes().ok().and_then(|_| field(types)))
}
