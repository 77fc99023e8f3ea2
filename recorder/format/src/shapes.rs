//! Byte slices that print as bit ranges or as hexadecimal.

use crate::units::{debug_as_display, pad};
use std::fmt::{self, Write};

/// Prints the set bits as ranges, least significant bit first: `0-3,8,10-11`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Bitmap<'a>(pub &'a [u8]);

impl<'a> Bitmap<'a> {
    /// Numbers the first bit `offset` and not 0.
    pub fn offset(self, offset: usize) -> BitmapView<'a> {
        BitmapView::from(self).offset(offset)
    }

    /// Looks at the first `len` bits only.
    pub fn bits(self, len: usize) -> BitmapView<'a> {
        BitmapView::from(self).bits(len)
    }
}

/// A [`Bitmap`] with an offset or a length.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct BitmapView<'a> {
    bytes: &'a [u8],
    offset: u64,
    bits: u64,
}

impl<'a> From<Bitmap<'a>> for BitmapView<'a> {
    fn from(Bitmap(bytes): Bitmap<'a>) -> Self {
        Self { bytes, offset: 0, bits: (bytes.len() as u64).saturating_mul(8) }
    }
}

impl BitmapView<'_> {
    /// Numbers the first bit `offset` and not 0.
    pub fn offset(self, offset: usize) -> Self {
        Self { offset: offset as u64, ..self }
    }

    /// Looks at the first `len` bits only.
    pub fn bits(self, len: usize) -> Self {
        Self { bits: self.bits.min(len as u64), ..self }
    }
}

/// A view's offset, its number of bits, and the bytes that hold them.
pub fn bitmap_parts(view: BitmapView<'_>) -> (u64, u64, &[u8]) {
    (view.offset, view.bits, &view.bytes[..view.bits.div_ceil(8) as usize])
}

impl fmt::Display for BitmapView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_set = |&bit: &u64| self.bytes[(bit / 8) as usize] >> (bit % 8) & 1 == 1;
        let number = |bit: u64| u128::from(self.offset) + u128::from(bit);
        let mut set = (0..self.bits).filter(is_set).map(number).peekable();
        let mut text = String::new();
        while let Some(first) = set.next() {
            let mut last = first;
            while let Some(next) = set.next_if_eq(&(last + 1)) {
                last = next;
            }
            write!(text, "{}{first}", if text.is_empty() { "" } else { "," })?;
            if last != first {
                write!(text, "-{last}")?;
            }
        }
        pad(f, &text)
    }
}

impl fmt::Display for Bitmap<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        BitmapView::from(*self).fmt(f)
    }
}

/// Prints bytes as hexadecimal: `deadbeef`, or `de ad be ef` under `{:#}`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Hex<'a>(pub &'a [u8]);

impl fmt::Display for Hex<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::with_capacity(self.0.len() * 3);
        for byte in self.0 {
            let gap = if f.alternate() && !text.is_empty() { " " } else { "" };
            write!(text, "{gap}{byte:02x}")?;
        }
        pad(f, &text)
    }
}

debug_as_display!(Bitmap<'_>, BitmapView<'_>, Hex<'_>);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bit_ranges_and_hex() {
        let bitmap = Bitmap(&[0x0f, 0x0d]);
        assert_eq!(bitmap.to_string(), "0-3,8,10-11");
        assert_eq!(bitmap.offset(100).bits(11).to_string(), "100-103,108,110");
        assert_eq!(bitmap.bits(999).to_string(), "0-3,8,10-11");
        assert_eq!(Bitmap(&[0]).to_string(), "");
        assert_eq!(format!("{0} {0:#}", Hex(&[0xde, 0x01])), "de01 de 01");
    }
}
