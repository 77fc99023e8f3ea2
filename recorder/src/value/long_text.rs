//! Formatting into a fixed room. Text that outgrows the room loses its middle.

use super::encoder::copy_short;
use ringtape_format::{
    cut::{Gap, Head, MAX_HEAD, MaybeCut, character_end, character_start},
    text,
    wire::SliceWriter,
};
use std::fmt;

/// The bytes of the head of a text that is whole.
pub const LENGTH: usize = 2;
/// So many more bytes are copied after the room is full. It ends a `Display` that never would.
const MAX_OVERFLOW: usize = 256 << 10;

/// Writes one text as a record has it: a head, and then the bytes.
pub struct TextWriter<'a> {
    /// The room, which reaches [`MAX_HEAD`] bytes beyond the longest text. The text starts after
    /// [`LENGTH`].
    bytes: &'a mut [u8],
    /// Where the text ends so far, and where it must end.
    end: usize,
    limit: usize,
    overflow: Overflow,
    /// How many more bytes may be copied to keep the text's end.
    patience: usize,
}

#[derive(Clone, Copy)]
enum Overflow {
    None,
    Gap(Gap),
    /// The writer has stopped the formatting, perhaps after a gap.
    Stopped(Option<Gap>),
}

impl<'a> TextWriter<'a> {
    /// A writer for a text of up to [`MAX_HEAD`] bytes less than `bytes`. Unless it `keeps_end`, it
    /// stops the formatting when the room is full.
    #[inline(always)]
    pub fn new(bytes: &'a mut [u8], keeps_end: bool) -> Self {
        let (limit, patience) =
            (bytes.len() - MAX_HEAD + LENGTH, usize::from(keeps_end) * MAX_OVERFLOW);
        Self { bytes, end: LENGTH, limit, overflow: Overflow::None, patience }
    }

    /// Whether the text was longer than its room.
    #[inline(always)]
    pub fn has_overflowed(&self) -> bool {
        !matches!(self.overflow, Overflow::None)
    }

    /// Writes the head, and returns how many bytes it takes with the text.
    #[inline(always)]
    pub fn finish(&mut self, result: fmt::Result) -> usize {
        if result.is_err() || self.has_overflowed() {
            return self.finish_cut(result.is_err());
        }
        self.bytes[..LENGTH].copy_from_slice(&((self.end - LENGTH) as u16).to_le_bytes());
        self.end
    }

    #[cold]
    #[inline(never)]
    fn finish_cut(&mut self, has_failed: bool) -> usize {
        let (cut, gap) = match self.overflow {
            Overflow::None => (has_failed, None),
            Overflow::Gap(gap) => (has_failed, Some(gap)),
            Overflow::Stopped(gap) => (true, gap),
        };
        let buffer = &mut [0; MAX_HEAD];
        let head = head_bytes(MaybeCut { part: self.end - LENGTH, cut, gap }, buffer);
        self.bytes.copy_within(LENGTH..self.end, head.len());
        self.bytes[..head.len()].copy_from_slice(head);
        self.end - LENGTH + head.len()
    }

    #[inline(never)]
    fn write_long(&mut self, piece: &str) -> fmt::Result {
        if self.end + piece.len() > self.limit {
            return self.write_beyond(piece);
        }
        self.append(piece);
        Ok(())
    }

    /// Adds a piece that does not fit, by widening the gap.
    #[cold]
    #[inline(never)]
    fn write_beyond(&mut self, piece: &str) -> fmt::Result {
        let room = self.limit - LENGTH;
        let (mut gap, piece) = match self.overflow {
            Overflow::Stopped(_) => return Err(fmt::Error),
            Overflow::Gap(gap) if self.patience == 0 => return self.stop(Some(gap), piece),
            Overflow::Gap(gap) => (gap, piece),
            Overflow::None if self.patience == 0 || room == 0 => return self.stop(None, piece),
            Overflow::None => {
                let half = LENGTH + room.div_ceil(2);
                let start = self.append(text::prefix(piece, half.saturating_sub(self.end)));
                let at = character_start(&self.bytes[..self.end], half.min(self.end)) - LENGTH;
                (Gap { at: at as u16, gone: 0 }, &piece[start..])
            }
        };
        let after_gap = LENGTH + usize::from(gap.at);
        let end_room = self.limit - after_gap;
        let kept = &piece[piece.ceil_char_boundary(piece.len().saturating_sub(end_room))..];
        // At least a quarter goes at once, or many short pieces would each move all the rest.
        let needed = (self.end + piece.len() - self.limit).max(end_room / 4);
        let resume = character_end(&self.bytes[..self.end], (after_gap + needed).min(self.end));
        self.bytes.copy_within(resume..self.end, after_gap);
        self.end -= resume - after_gap;
        gap.gone += (resume - after_gap + piece.len() - self.append(kept)) as u64;
        self.patience = self.patience.saturating_sub(needed.min(end_room).max(1));
        self.overflow = Overflow::Gap(gap);
        Ok(())
    }

    fn stop(&mut self, gap: Option<Gap>, piece: &str) -> fmt::Result {
        self.append(text::prefix(piece, self.limit - self.end));
        (self.limit, self.overflow) = (self.end, Overflow::Stopped(gap));
        Err(fmt::Error)
    }

    /// Adds a piece that fits, and returns its length.
    #[inline(always)]
    fn append(&mut self, piece: &str) -> usize {
        copy_short(piece.as_bytes(), &mut self.bytes[self.end..]);
        self.end += piece.len();
        piece.len()
    }
}

impl fmt::Write for TextWriter<'_> {
    /// Most pieces are short, and for those this function calls nothing and so saves no registers.
    #[inline]
    fn write_str(&mut self, piece: &str) -> fmt::Result {
        let end = self.end + piece.len();
        match self.bytes.get_mut(self.end..end).filter(|_| piece.len() <= 32 && end <= self.limit) {
            Some(room) => copy_short(piece.as_bytes(), room),
            None => return self.write_long(piece),
        }
        self.end = end;
        Ok(())
    }
}

/// A head as a record has it.
pub fn head_bytes(head: Head, buffer: &mut [u8; MAX_HEAD]) -> &[u8] {
    let mut out = SliceWriter::new(buffer);
    head.write(&mut out);
    out.finish().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use ringtape_format::wire::Reader;
    use std::fmt::Write;

    #[test]
    fn both_ends_stay_and_the_gap_is_counted_exactly() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let room = random.usize(1..200);
            let mut piece = |_| {
                let len = [3, 40, 400][random.usize(..3)];
                (0..random.usize(..len)).map(|_| ['a', 'é', '€', '🎧'][random.usize(..4)]).collect()
            };
            let pieces: Vec<String> = (0..room % 13).map(&mut piece).collect();
            let (whole, mut bytes) = (pieces.concat(), vec![0; room + MAX_HEAD]);
            let mut writer = TextWriter::new(&mut bytes, true);
            let result = pieces.iter().try_for_each(|piece| writer.write_str(piece));
            let len = writer.finish(result);
            let run = MaybeCut::read_run(&mut Reader(&bytes[..len])).unwrap();

            // A second, tighter cut must add to the same gap.
            let (head, again) = run.capped(random.usize(1..200), true);
            let first = run.part.split_at(run.gap_at(run.part.len()));
            let again = again.concat();
            let second = again.split_at(head.gap_at(again.len()));
            for ((start, end), head) in [(first, run.with(0)), (second, head)] {
                let [start, end] = [start, end].map(|it| str::from_utf8(it).unwrap());
                assert!(whole.starts_with(start) && whole.ends_with(end) && !head.cut);
                let gone = head.gap.map_or(0, |gap| gap.gone as usize);
                assert_eq!(start.len() + gone + end.len(), whole.len());
            }
            assert_eq!(run.is_whole(), whole.len() <= room);
        }
    }
}
