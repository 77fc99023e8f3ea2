//! Stretches of a body's data: a byte plane, or the bytes of a column's strings.
//!
//! A short stretch lies in the body's front. A long one is a *piece* behind the front, with a
//! checksum and a packing of its own, so that it can be read alone.

use super::{bit_packing, memory::Memory};
use crate::wire::{Malformed, Put, Reader};
use std::{io, ops::Range};

/// The first byte of a compressed piece's entry in the outline. Any other has 0 to 8, its width.
const COMPRESSED: u8 = 9;

/// Shorter stretches do not repay an entropy table of their own.
const MIN_CUT: usize = 192;

/// The checksum and the compressor of pieces.
pub trait PiecePacker {
    /// The checksum of a piece as it is stored.
    fn checksum(&self, stored: &[u8]) -> u32;
    /// `bytes`, compressed, unless that fails.
    fn compress(&mut self, bytes: &[u8]) -> Option<&[u8]>;
}

/// Where a piece is, and how to check it.
#[derive(Clone, Debug)]
pub struct Piece {
    /// The piece's stored bytes, counted from the end of the front.
    pub stored: Range<usize>,
    /// The checksum of the stored bytes.
    pub checksum: u32,
    /// The piece's length when decompressed, if it is compressed.
    pub compressed_from: Option<usize>,
}

/// Fetches the pieces of one body.
pub trait PieceReader {
    /// A piece's bytes, checked and decompressed.
    fn read(&mut self, piece: &Piece) -> io::Result<&[u8]>;
}

/// The parts of a body that is being written.
#[derive(Default)]
pub(super) struct BodyParts {
    pub outline: Vec<u8>,
    /// The short stretches.
    pub data: Vec<u8>,
    /// Where in `data` the bytes change in character.
    pub cuts: Vec<usize>,
    pub pieces: Vec<u8>,
}

impl BodyParts {
    pub fn mark(&self) -> [usize; 4] {
        [self.outline.len(), self.data.len(), self.cuts.len(), self.pieces.len()]
    }

    /// Takes back all that was written since `mark`.
    pub fn rewind(&mut self, [outline, data, cuts, pieces]: [usize; 4]) {
        self.outline.truncate(outline);
        self.data.truncate(data);
        self.cuts.truncate(cuts);
        self.pieces.truncate(pieces);
    }
}

pub(super) struct BodyWriter<'a> {
    pub parts: &'a mut BodyParts,
    pub memory: &'a mut Memory,
    pub packer: &'a mut dyn PiecePacker,
    /// The length from which a stretch is a piece.
    pub min_piece: usize,
}

impl BodyWriter<'_> {
    pub fn put_u8(&mut self, byte: u8) {
        self.parts.outline.put_u8(byte);
    }

    pub fn put_packed(&mut self, number: u64) {
        self.parts.outline.put_packed(number);
    }

    pub fn put_stretch(&mut self, bytes: &[u8]) {
        if bytes.len() >= self.min_piece {
            return self.put_piece(bytes);
        }
        let BodyParts { data, cuts, .. } = self.parts;
        if bytes.len() >= MIN_CUT {
            cuts.extend((cuts.last() != Some(&data.len())).then_some(data.len()));
            cuts.push(data.len() + bytes.len());
        }
        data.put(bytes);
    }

    fn put_piece(&mut self, bytes: &[u8]) {
        let (BodyParts { outline, pieces, .. }, choice) = (&mut *self.parts, self.memory.choice());
        let (least, greatest) =
            bytes.iter().fold((u8::MAX, 0), |(a, b), &it| (it.min(a), it.max(b)));
        let width = 8 - (greatest - least).leading_zeros() as u8;
        let base = if width < 8 { least } else { 0 };
        if width == 0 {
            return outline.put(&[width, base]);
        }
        let (start, regularity) = (pieces.len(), regularity(bytes, width));
        if !self.memory.has_failed(choice, regularity) {
            // Compression must save a fifth, to be worth its time here and in every reader.
            let longest = bit_packing::packed_len(bytes.len(), width) * 4 / 5;
            match self.packer.compress(bytes).filter(|stored| stored.len() < longest) {
                Some(stored) => pieces.put(stored),
                None => self.memory.note_failure(choice, regularity),
            }
        }
        if pieces.len() > start {
            outline.put_u8(COMPRESSED);
            outline.put_packed((pieces.len() - start) as u64);
        } else {
            outline.put(&[width, base]);
            bit_packing::pack(bytes, base, width, pieces);
        }
        outline.put(&self.packer.checksum(&pieces[start..]).to_le_bytes());
    }
}

/// How often the bytes of a sample are equal: about 16 for random bytes of `width` bits.
fn regularity(bytes: &[u8], width: u8) -> u32 {
    let (mut counts, mut pairs) = ([0u8; 256], 0);
    for &byte in bytes.iter().step_by((bytes.len() / 128).saturating_sub(1) | 1).take(128) {
        pairs += u32::from(counts[usize::from(byte)]);
        counts[usize::from(byte)] += 1;
    }
    (pairs << width) / 512
}

/// Where a reader finds a stretch.
pub(super) enum Stretch {
    Front(Range<usize>),
    Constant { byte: u8, len: usize },
    Piece { piece: Piece, base: u8, width: u8, len: usize },
}

/// Follows an outline's stretches through the data and the pieces.
pub(super) struct StretchFinder {
    pub min_piece: usize,
    pub data_len: usize,
    pub data_used: usize,
    pub pieces_used: usize,
}

impl StretchFinder {
    /// The next stretch, which has `len` bytes.
    pub fn next(&mut self, outline: &mut Reader<'_>, len: usize) -> Result<Stretch, Malformed> {
        if len < self.min_piece {
            self.data_used += len;
            return match self.data_used <= self.data_len {
                true => Ok(Stretch::Front(self.data_used - len..self.data_used)),
                false => Err(Malformed::SHORT),
            };
        }
        let (width, base, stored_len, compressed_from) = match outline.u8()? {
            0 => return Ok(Stretch::Constant { byte: outline.u8()?, len }),
            width @ 1..=8 => (width, outline.u8()?, bit_packing::packed_len(len, width), None),
            COMPRESSED => (8, 0, outline.number::<usize>()?.min(len), Some(len)),
            _ => return Err(Malformed("a column is packed in an unknown way")),
        };
        let start = self.pieces_used;
        self.pieces_used += stored_len;
        let stored = start..self.pieces_used;
        let piece = Piece { stored, checksum: outline.u32()?, compressed_from };
        Ok(Stretch::Piece { piece, base, width, len })
    }
}

/// The data of a body that is being read.
pub(super) struct BodyData<'a> {
    /// What the front has after the outline.
    pub front: &'a [u8],
    pub pieces: Box<dyn PieceReader + 'a>,
    pub unpacked: &'a mut Vec<u8>,
}

impl BodyData<'_> {
    pub fn bytes(&mut self, stretch: &Stretch) -> io::Result<&[u8]> {
        match stretch {
            Stretch::Front(range) => return Ok(&self.front[range.clone()]),
            Stretch::Constant { byte, len } => {
                self.unpacked.clear();
                self.unpacked.resize(*len, *byte);
            }
            Stretch::Piece { piece, base, width, len } => {
                let bytes = self.pieces.read(piece)?;
                if bytes.len() != bit_packing::packed_len(*len, *width) {
                    return Err(
                        Malformed("a column does not have the length that it states").into()
                    );
                } else if (*base, *width) == (0, 8) {
                    return Ok(bytes);
                }
                bit_packing::unpack(bytes, *base, *width, *len, self.unpacked);
            }
        }
        Ok(self.unpacked)
    }
}
