//! Making an event fit: the largest values lose their middles, by equal shares.

use super::{Encoder, Full, Scratch, Values, encoder::Specs};
use ringtape_format::{
    record::{MAX_FIELDS, MAX_PAYLOAD},
    spec::Spec,
    wire::Reader,
};

/// The options of one value's placeholder, for values that are formatted at the call.
#[derive(Clone, Copy)]
pub struct ValueSpec {
    /// The options that the format string gives as literals.
    pub spec: Spec,
    /// Which value gives the width.
    pub width: Option<u8>,
    /// Which value gives the precision.
    pub precision: Option<u8>,
}

/// Writes all values into `out`, which is empty. `count` tells how many there are.
#[inline]
pub fn encode_to_fit(
    values: &dyn Values,
    count: impl FnOnce() -> usize,
    specs: &[ValueSpec],
    out: &mut Scratch,
) {
    let specs = |index: usize| specs.get(index).map_or_else(Spec::default, |s| s.resolve(values));
    if out.append((MAX_PAYLOAD, MAX_PAYLOAD), (0, &specs), |out| values.encode(out)).is_err() {
        out.is_tight = true;
        Cutter { values, specs: &specs, out }.write_all(count().min(MAX_FIELDS));
    }
}

impl ValueSpec {
    #[cold]
    pub(super) fn resolve(&self, values: &dyn Values) -> Spec {
        let count = |index: u8| {
            let mut scratch = Scratch::new();
            let write = |out: &mut Encoder<'_>| values.encode_one(index.into(), out);
            scratch.append((16, 0), (0, &|_| Spec::default()), write).ok()?;
            Some(Reader(scratch.bytes()).packed().ok()?.min(u16::MAX.into()) as u16)
        };
        Spec {
            width: self.width.and_then(count).or(self.spec.width),
            precision: self.precision.and_then(count).or(self.spec.precision),
            ..self.spec
        }
    }
}

struct Cutter<'a> {
    values: &'a dyn Values,
    specs: Specs<'a>,
    out: &'a mut Scratch,
}

impl Cutter<'_> {
    fn write(&mut self, index: usize, room: usize, cap: usize) -> Result<usize, Full> {
        self.out.append((room, cap), (index, self.specs), |out| self.values.encode_one(index, out))
    }

    fn measure(&mut self, index: usize, room: usize, cap: usize) -> Option<usize> {
        let before = self.out.bytes().len();
        self.out.is_trial = true;
        let used = self.write(index, room, cap).ok();
        self.out.is_trial = false;
        self.out.truncate(before);
        used
    }

    #[cold]
    #[inline(never)]
    fn write_all(&mut self, count: usize) {
        // Each value's size when cut as far as it can be, and when whole.
        let mut sizes = [[0u16; 2]; MAX_FIELDS];
        let sizes = &mut sizes[..count];
        for (index, size) in sizes.iter_mut().enumerate() {
            let mut at = |cap| self.measure(index, MAX_PAYLOAD, cap).unwrap_or(MAX_PAYLOAD + 1);
            *size = [at(0) as u16, at(MAX_PAYLOAD) as u16];
        }
        let share =
            |&[least, whole]: &[u16; 2], level: usize| level.min(whole.into()).max(least.into());
        let total = |level| sizes.iter().map(|size| share(size, level)).sum::<usize>();
        let level = greatest(|level| total(level) <= MAX_PAYLOAD);
        for (index, size) in sizes.iter().enumerate() {
            let room = share(size, level);
            if usize::from(size[1]) <= room && self.write(index, room, MAX_PAYLOAD).is_ok() {
                continue;
            }
            let cap = greatest(|cap| self.measure(index, room, cap).is_some());
            // A `Display` may write more this time. If even nothing is too much, the payload ends.
            if self.write(index, room, cap).or_else(|_| self.write(index, room, 0)).is_err() {
                return;
            }
        }
    }
}

/// The greatest number up to [`MAX_PAYLOAD`] that `fits`, or zero.
fn greatest(mut fits: impl FnMut(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, MAX_PAYLOAD);
    while low < high {
        let middle = (low + high).div_ceil(2);
        if fits(middle) { low = middle } else { high = middle - 1 }
    }
    low
}
