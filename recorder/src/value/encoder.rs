//! The one place where values are stored: straight into a ring, or into a buffer on the stack.

use super::{
    Record,
    long_text::{LENGTH, TextWriter, head_bytes},
};
use crate::base::buffer::Buffer;
use ringtape_format::{
    cut::{Head, MAX_HEAD, MaybeCut},
    record::MAX_PAYLOAD,
    schema::tag_len,
    spec::Spec,
    wire::packed_len,
};
use ringtape_store::cache::claim_ahead;
use std::{fmt, ptr};

/// How far past its end an encoder may store. So many bytes of small values share one comparison.
pub const OVERSHOOT: usize = 80;
/// How deep values are followed. Readers allow more, for the structs in between.
const MAX_DEPTH: usize = 256;

/// The values do not fit here, or cannot be written here.
#[derive(Debug)]
pub struct Full;

/// Whether writing worked.
pub type Fits = Result<(), Full>;

/// Gives the options of the placeholder for the value with this index.
pub type Specs<'a> = &'a dyn Fn(usize) -> Spec;

/// Writes values, and checks each against the end of its room.
pub struct Encoder<'a> {
    /// Where the next byte goes: all before it are written. It may be past `end`.
    at: *mut u8,
    /// The end of the room. [`OVERSHOOT`] more bytes are writable after it.
    end: *mut u8,
    /// So many bytes from `at` on are known to be writable. Inlining makes it a constant.
    slack: usize,
    /// The most bytes of a string, elements of a sequence, or levels of nesting.
    cap: usize,
    depth: usize,
    index: usize,
    /// Whether integers take their fewest bytes, and not always the same number.
    is_tight: bool,
    /// Whether only the length matters, so that a long text need not be formatted to its end.
    is_trial: bool,
    /// `None` in a ring, where the program's own formatting code must not run.
    specs: Option<Specs<'a>>,
}

impl Encoder<'_> {
    /// # Safety
    /// The bytes from `at` to [`OVERSHOOT`] past both it and `end` are writable, and used by nothing else.
    #[inline(always)]
    pub(crate) unsafe fn in_ring(at: *mut u8, end: *mut u8) -> Self {
        Self {
            at,
            end,
            slack: OVERSHOOT,
            cap: MAX_PAYLOAD,
            depth: 0,
            index: 0,
            is_tight: false,
            is_trial: false,
            specs: None,
        }
    }

    /// Where the values end, which may be in the overshoot.
    #[inline(always)]
    pub(crate) fn finish(self) -> *mut u8 {
        self.at
    }

    #[inline(always)]
    fn check_room(&mut self) -> Fits {
        self.slack = if self.at <= self.end { OVERSHOOT } else { return Err(Full) };
        Ok(())
    }

    /// Makes sure of `len` bytes from `at` on, of at most [`OVERSHOOT`].
    #[inline(always)]
    fn reserve(&mut self, len: usize) -> Fits {
        if self.slack < len {
            self.check_room()?;
        }
        self.slack -= len;
        Ok(())
    }

    /// Moves on to the next of an event's values.
    #[inline(always)]
    pub fn next_value(&mut self) {
        self.index += 1;
    }

    /// A few bytes as they are.
    #[inline(always)]
    pub fn fixed<const N: usize>(&mut self, bytes: [u8; N]) -> Fits {
        const { assert!(N <= OVERSHOOT) };
        self.reserve(N)?;
        // SAFETY: those bytes were just reserved.
        unsafe {
            self.at.cast::<[u8; N]>().write(bytes);
            self.at = self.at.add(N);
        }
        Ok(())
    }

    /// A length byte and the low bytes of `value`. Taking all eight is quicker: nothing is counted,
    /// and the next store's address need not wait.
    #[inline(always)]
    pub fn packed(&mut self, value: u64) -> Fits {
        self.reserve(9)?;
        let len = if self.is_tight { packed_len(value) } else { 8 };
        // SAFETY: this stores the nine bytes that were just reserved.
        unsafe {
            self.at.write(len as u8);
            self.at.add(1).cast::<u64>().write_unaligned(value);
            self.at = self.at.add(1 + len);
        }
        Ok(())
    }

    /// Any number of bytes as they are.
    #[inline(always)]
    pub fn raw(&mut self, bytes: &[u8]) -> Fits {
        if reaches_past(self.at.addr(), bytes.len(), self.end.addr()) {
            return Err(Full);
        }
        // SAFETY: the room was just checked, and no reference to it exists.
        unsafe {
            copy(bytes, self.at);
            self.at = self.at.add(bytes.len());
        }
        self.slack = OVERSHOOT;
        Ok(())
    }

    /// The head of a run or a sequence that is whole.
    #[inline(always)]
    fn length(&mut self, len: usize) -> Fits {
        self.fixed((len as u16).to_le_bytes())
    }

    /// Whether something this long is to be cut. In a ring nothing is cut, and the record is refused.
    #[inline(always)]
    fn exceeds_cap(&self, len: usize) -> bool {
        self.specs.is_some() && len > self.cap
    }

    /// Leaves a rare value to the slow path, so that no call site has the code for it.
    #[inline(always)]
    fn refuse_in_ring(&self) -> Fits {
        if self.specs.is_some() { Ok(()) } else { Err(Full) }
    }

    /// Runs a cold `write` on a copy. If a call saw this encoder's address, all its fields would live
    /// in memory, also on a fast path that never makes the call.
    #[inline(always)]
    fn on_copy(&mut self, write: impl FnOnce(&mut Self) -> Fits) -> Fits {
        let mut copy = Self { ..*self };
        let fits = write(&mut copy);
        (self.at, self.slack) = (copy.at, copy.slack);
        fits
    }

    /// A string, which loses its middle if it must.
    #[inline(always)]
    pub fn str(&mut self, value: &str) -> Fits {
        if self.exceeds_cap(value.len()) {
            return self.on_copy(|out| out.cut_str(value));
        }
        self.length(value.len())?;
        // Strings carry a record in a ring over more lines than the one that its head claims.
        if self.specs.is_none() {
            claim_ahead(self.at, value.len());
        }
        self.raw(value.as_bytes())
    }

    /// As [`str`](Self::str), for UTF-8 that was formatted earlier.
    #[inline(always)]
    pub(super) fn text(&mut self, text: MaybeCut<&[u8]>) -> Fits {
        if self.exceeds_cap(text.part.len()) || !text.is_whole() {
            self.refuse_in_ring()?;
            return self.on_copy(|out| out.cut_text(text));
        }
        self.length(text.part.len())?;
        self.raw(text.part)
    }

    #[cold]
    fn cut_str(&mut self, value: &str) -> Fits {
        self.cut_text(MaybeCut::whole(value.as_bytes()))
    }

    #[cold]
    fn cut_text(&mut self, text: MaybeCut<&[u8]>) -> Fits {
        let (head, pieces) = text.capped(self.cap, true);
        self.in_pieces(head, pieces)
    }

    #[cold]
    fn in_pieces(&mut self, head: Head, pieces: [&[u8]; 2]) -> Fits {
        let buffer = &mut [0; MAX_HEAD];
        [head_bytes(head, buffer)].into_iter().chain(pieces).try_for_each(|piece| self.raw(piece))
    }

    /// A count, then elements whose bytes in memory are their encoding.
    #[inline(always)]
    pub fn plain<T: bytemuck::Pod>(&mut self, items: &[T]) -> Fits {
        if self.exceeds_cap(items.len()) {
            return self.on_copy(|out| out.cut_plain(bytemuck::cast_slice(items), size_of::<T>()));
        }
        self.length(items.len())?;
        self.raw(bytemuck::cast_slice(items))
    }

    /// The `bytes` of elements that each have `size`.
    #[cold]
    fn cut_plain(&mut self, bytes: &[u8], size: usize) -> Fits {
        let head = Head::whole(bytes.len() / size).capped(self.cap);
        let start = head.gap_at(head.part) * size;
        self.in_pieces(head, [&bytes[..start], &bytes[bytes.len() + start - head.part * size..]])
    }

    /// A run of bytes whose end makes no sense without its middle, and which so loses its end.
    #[inline(always)]
    pub fn bytes_from_start(&mut self, bytes: &[u8]) -> Fits {
        if self.exceeds_cap(bytes.len()) {
            let head = MaybeCut { part: self.cap, cut: true, gap: None };
            return self.on_copy(|out| out.in_pieces(head, [&bytes[..out.cap], &[]]));
        }
        self.plain(bytes)
    }

    /// A count, then any elements. If `Iterator::nth` is quick for them, as `can_seek` says, those
    /// that must go are taken from the middle, and otherwise from the end.
    #[inline]
    pub fn sequence(
        &mut self,
        mut items: impl ExactSizeIterator<Item: Record>,
        can_seek: bool,
    ) -> Fits {
        let (whole, cap) =
            (Head::whole(items.len()), if self.is_too_deep() { 0 } else { self.cap });
        let mut head = whole;
        if whole.part > cap {
            head = if can_seek || cap == 0 { whole.capped(cap) } else { whole.keeping(cap, 0) };
            self.refuse_in_ring()?;
            self.on_copy(|out| out.in_pieces(head, [&[], &[]]))?;
        } else {
            self.length(whole.part)?;
        }
        self.check_room()?;
        let gap_at = head.gap_at(head.part);
        let was_tight = std::mem::replace(&mut self.is_tight, true);
        self.nested(|out| {
            (0..head.part).try_for_each(|index| {
                let before = out.at;
                let passed = if index == gap_at { whole.part - head.part } else { 0 };
                items.nth(passed).ok_or(Full)?.encode(out)?;
                // Elements without bytes use up room too, which bounds a reader's work. A ring's
                // room is larger than an event's, so there they are refused.
                if out.at == before {
                    out.refuse_in_ring()?;
                    out.end = out.end.wrapping_sub(1);
                }
                out.check_room()
            })
        })?;
        self.is_tight = was_tight;
        Ok(())
    }

    #[inline(always)]
    fn is_too_deep(&self) -> bool {
        self.depth >= MAX_DEPTH.min(self.cap)
    }

    /// The parts of a struct or a tuple.
    #[inline(always)]
    pub fn nested(&mut self, parts: impl FnOnce(&mut Self) -> Fits) -> Fits {
        self.depth += 1;
        parts(self)?;
        self.depth -= 1;
        Ok(())
    }

    /// Variant `index` of `count`, and its fields.
    #[inline(always)]
    pub fn variant(
        &mut self,
        index: usize,
        count: usize,
        fields: impl FnOnce(&mut Self) -> Fits,
    ) -> Fits {
        let cut = self.is_too_deep();
        let tag = if cut { u16::MAX } else { index as u16 };
        if tag_len(count) == 1 { self.fixed([tag as u8]) } else { self.fixed(tag.to_le_bytes()) }?;
        if cut { Ok(()) } else { self.nested(fields) }
    }

    /// Text that `body` formats now, with the placeholder's options.
    #[inline(always)]
    pub fn formatted(&mut self, body: &dyn Fn(&mut fmt::Formatter<'_>) -> fmt::Result) -> Fits {
        let spec = self.specs.ok_or(Full)?(self.index);
        self.format_with(&spec, body)
    }

    /// The string that a `Display` of the standard library hands over, which is safe in a ring.
    pub(super) fn constant(&mut self, value: &dyn fmt::Display) -> Fits {
        self.format_with(&Spec::default(), &|f| value.fmt(f))
    }

    /// Leaves to the slow path what may allocate.
    pub(super) fn outside_ring(&mut self, body: impl FnOnce(&mut Self) -> Fits) -> Fits {
        self.refuse_in_ring()?;
        body(self)
    }

    fn format_with(
        &mut self,
        spec: &Spec,
        body: &dyn Fn(&mut fmt::Formatter<'_>) -> fmt::Result,
    ) -> Fits {
        self.write_text(|text| match *spec == Spec::default() {
            true => fmt::write(text, format_args!("{}", fmt::from_fn(body))),
            false => spec.apply(text, body),
        })
    }

    /// A message of another library, formatted now.
    #[cfg(any(feature = "log", feature = "tracing"))]
    #[inline(always)]
    pub(crate) fn message(&mut self, message: &fmt::Arguments<'_>) -> Fits {
        self.refuse_in_ring()?;
        self.write_text(|text| fmt::write(text, *message))
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn write_text(&mut self, write: impl FnOnce(&mut TextWriter<'_>) -> fmt::Result) -> Fits {
        self.check_room()?;
        let room = (self.end.addr() - self.at.addr()).saturating_sub(LENGTH).min(self.cap);
        const { assert!(MAX_HEAD <= OVERSHOOT) };
        // SAFETY: these bytes end within the overshoot. They are initialised, and used by nothing else.
        let bytes = unsafe { std::slice::from_raw_parts_mut(self.at, room + MAX_HEAD) };
        let mut text = TextWriter::new(bytes, room == self.cap && !self.is_trial);
        let result = write(&mut text);
        let has_overflowed = text.has_overflowed();
        if has_overflowed && room < self.cap {
            return Err(Full);
        }
        // A trial stops early, so it allows for the longest that the text may come to.
        let longest = (has_overflowed && self.is_trial && room > 0).then_some(room + MAX_HEAD);
        self.at = self.at.wrapping_add(longest.unwrap_or(text.finish(result)));
        self.check_room()
    }
}

/// An [`Encoder`] for a visitor, which gets each value in a call of its own. An encoder would load its
/// settings in every call. Here they are constants: values are whole, and formatted unless `IN_RING`.
#[cfg(any(feature = "log", feature = "tracing"))]
pub struct Piecewise<const IN_RING: bool> {
    /// Where the next byte goes. It is past `end` once the room is used up, or a value has failed.
    at: *mut u8,
    end: *mut u8,
}

#[cfg(any(feature = "log", feature = "tracing"))]
impl<const IN_RING: bool> Piecewise<IN_RING> {
    /// Has `visit` write values to `out`.
    #[inline(always)]
    pub fn encode(out: &mut Encoder<'_>, visit: impl FnOnce(&mut Self)) -> Fits {
        if !IN_RING {
            out.refuse_in_ring()?;
        }
        let mut this = Self { at: out.at, end: out.end };
        visit(&mut this);
        out.at = this.at;
        out.check_room()
    }

    /// Adds what `value` writes.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn add(&mut self, value: impl FnOnce(&mut Encoder<'_>) -> Fits) {
        if self.at <= self.end {
            let specs = (!IN_RING).then_some::<Specs<'_>>(&|_| Spec::default());
            // SAFETY: this is the rest of an encoder's room, and that encoder is borrowed meanwhile.
            let mut out = Encoder { specs, ..unsafe { Encoder::in_ring(self.at, self.end) } };
            self.at = if value(&mut out).is_ok() { out.at } else { self.end.wrapping_add(1) };
        }
    }
}

/// Whether `len` bytes from the address `at` on end after `end`. With 32 bits the sum can wrap.
#[inline(always)]
fn reaches_past(at: usize, len: usize, end: usize) -> bool {
    at as u64 + len as u64 > end as u64
}

/// As `copy_from_slice`, and quicker for a few bytes.
#[inline(always)]
pub(super) fn copy_short(bytes: &[u8], to: &mut [u8]) {
    // SAFETY: the slice has the length of `bytes`, and is borrowed alone.
    unsafe { copy(bytes, to[..bytes.len()].as_mut_ptr()) }
}

/// Most strings are short, and for those a call to `memcpy` costs more than the copy.
///
/// # Safety
/// `to` has room for `bytes`, and does not overlap them.
#[inline(always)]
unsafe fn copy(bytes: &[u8], to: *mut u8) {
    /// The first and the last `N` bytes, which together are all.
    #[inline(always)]
    unsafe fn both_ends<const N: usize>(bytes: &[u8], to: *mut u8) {
        for offset in [0, bytes.len() - N] {
            // SAFETY: both pieces lie within `bytes`.
            unsafe { ptr::copy_nonoverlapping(bytes.as_ptr().add(offset), to.add(offset), N) };
        }
    }
    // SAFETY: each arm stores exactly `bytes`.
    unsafe {
        match bytes.len() {
            16.. if bytes.len() <= 32 => both_ends::<16>(bytes, to),
            16.. if bytes.len() <= 64 => both_ends::<32>(bytes, to),
            16.. => ptr::copy_nonoverlapping(bytes.as_ptr(), to, bytes.len()),
            8.. => both_ends::<8>(bytes, to),
            4.. => both_ends::<4>(bytes, to),
            2.. => both_ends::<2>(bytes, to),
            1 => to.write(bytes[0]),
            0 => {}
        }
    }
}

/// Room for one event's values, outside the ring.
pub struct Scratch {
    len: usize,
    /// Whether integers are to take their fewest bytes.
    pub is_tight: bool,
    /// Whether only the length of what is appended matters.
    pub is_trial: bool,
    /// Without a buffer, nothing fits.
    buffer: Option<Buffer>,
}

impl Scratch {
    /// Room without any values.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn new() -> Self {
        Self { len: 0, is_tight: false, is_trial: false, buffer: Buffer::borrow() }
    }

    /// What has been kept.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.buffer.as_ref().map_or(&[], |buffer| &buffer.bytes()[..self.len])
    }

    /// Forgets all but the first `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Appends what `body` writes, starting with the value numbered `index`, if it fits in `room`
    /// bytes under `cap`. Returns how much of the room it used.
    #[inline]
    pub fn append(
        &mut self,
        (room, cap): (usize, usize),
        (index, specs): (usize, Specs<'_>),
        body: impl FnOnce(&mut Encoder<'_>) -> Fits,
    ) -> Result<usize, Full> {
        let room = room.min(MAX_PAYLOAD - self.len);
        let bytes = self.buffer.as_mut().ok_or(Full)?.bytes_mut::<{ MAX_PAYLOAD + OVERSHOOT }>();
        let start = bytes[self.len..].as_mut_ptr();
        let (end, cap) = (start.wrapping_add(room), cap.min(MAX_PAYLOAD));
        let mut out = Encoder {
            at: start,
            end,
            slack: 0,
            cap,
            depth: 0,
            index,
            is_tight: self.is_tight,
            is_trial: self.is_trial,
            specs: Some(specs),
        };
        body(&mut out)?;
        let left = out.end.addr().checked_sub(out.at.addr()).ok_or(Full)?;
        self.len += out.at.addr() - start.addr();
        Ok(room - left)
    }
}
