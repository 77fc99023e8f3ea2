//! Reading frames: checksums and decompression.

use crate::file_io::read_at;
use ringtape_format::{
    archive::{
        columns::{self, ColumnDecoder, FrameColumns, Keep, MAX_BATCH, Piece, PieceReader},
        frame::{Head, SYNC, packing},
        parts::Summary,
        sample,
    },
    batch::Batch,
    totals::Totals,
    wire::{Malformed, Reader},
};
use std::{fs::File, io, ops::Range};
use zerocopy::FromBytes;

/// How much is read with a frame's head. It usually holds the summary, and the front of a body.
const GLANCE: usize = 1 << 10;

/// The head at the start of `bytes`, if one is there and sound.
pub(super) fn read_head(bytes: &[u8]) -> Option<Head> {
    let (head, _) = Head::read_from_prefix(bytes).ok()?;
    let is_head = head.sync == SYNC && crc32fast::hash(head.checked_bytes()) == { head.checksum };
    (is_head && head.is_in_bounds()).then_some(head)
}

/// A frame whose head and summary are sound.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    /// Where the frame starts in its file.
    pub offset: u64,
    /// The frame's head.
    pub head: Head,
}

/// Reads frames' bodies, and keeps its buffers between them.
///
/// A damaged body is an error of kind [`InvalidData`](io::ErrorKind::InvalidData).
#[derive(Default)]
pub struct Unpacker {
    stored: StoredBytes,
    body: Vec<u8>,
    piece: Vec<u8>,
    decoder: ColumnDecoder,
}

/// Reads and decompresses the bytes of one frame.
#[derive(Default)]
struct StoredBytes {
    #[cfg(feature = "zstd")]
    context: Option<zstd::zstd_safe::DCtx<'static>>,
    /// The buffer starts with the file's bytes at `held`.
    buffer: Vec<u8>,
    held: Range<u64>,
}

impl StoredBytes {
    /// Where `buffer` has `len` bytes from `offset`. If they must be read from the file, up to `ahead`
    /// bytes are read.
    fn fetch(
        &mut self,
        file: &File,
        offset: u64,
        len: usize,
        ahead: usize,
    ) -> io::Result<Range<usize>> {
        if offset < self.held.start || offset + len as u64 > self.held.end {
            let wanted = len.max(ahead);
            self.buffer.resize(self.buffer.len().max(wanted), 0);
            self.held = 0..0;
            let read = read_at(file, offset, &mut self.buffer[..wanted])?;
            if read < len {
                return Err(io::Error::other("the file shrank while it was being read"));
            }
            self.held = offset..offset + read as u64;
        }
        let start = (offset - self.held.start) as usize;
        Ok(start..start + len)
    }

    /// As [`fetch`](Self::fetch), for bytes that must have this checksum.
    fn fetch_checked(
        &mut self,
        file: &File,
        offset: u64,
        len: usize,
        checksum: u32,
    ) -> io::Result<Range<usize>> {
        let range = self.fetch(file, offset, len, 0)?;
        match crc32fast::hash(&self.buffer[range.clone()]) == checksum {
            true => Ok(range),
            false => Err(Malformed("its checksum is wrong").into()),
        }
    }

    /// Replaces `out` with the `len` bytes that a `range` of the buffer holds in this packing.
    fn unpack(
        &mut self,
        range: Range<usize>,
        packing: u8,
        len: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        out.clear();
        match packing {
            packing::PLAIN => out.extend_from_slice(&self.buffer[range]),
            #[cfg(feature = "zstd")]
            packing::ZSTD => {
                out.reserve_exact(len);
                let context = self.context.get_or_insert_with(zstd::zstd_safe::DCtx::create);
                let result = context.decompress(out, &self.buffer[range]);
                result.map_err(|_| Malformed("it does not decompress"))?;
            }
            _ => return Err(Malformed("it is compressed in an unknown way")),
        }
        match out.len() == len {
            true => Ok(()),
            false => Err(Malformed("it does not have the length that it states")),
        }
    }
}

/// The pieces of one frame of events.
struct FramePieces<'a> {
    file: &'a File,
    /// Where the pieces are in the file.
    offset: u64,
    len: usize,
    stored: &'a mut StoredBytes,
    unpacked: &'a mut Vec<u8>,
}

impl PieceReader for FramePieces<'_> {
    fn read(&mut self, piece: &Piece) -> io::Result<&[u8]> {
        if piece.stored.end > self.len {
            return Err(Malformed::SHORT.into());
        }
        let offset = self.offset + piece.stored.start as u64;
        let range =
            self.stored.fetch_checked(self.file, offset, piece.stored.len(), piece.checksum)?;
        let Some(len) = piece.compressed_from else { return Ok(&self.stored.buffer[range]) };
        self.stored.unpack(range, packing::ZSTD, len, self.unpacked)?;
        Ok(self.unpacked)
    }
}

impl Unpacker {
    /// What `parse` makes of the body of a frame that is not of events.
    pub fn parse<T>(
        &mut self,
        file: &File,
        frame: &Frame,
        parse: impl FnOnce(&[u8]) -> Result<T, Malformed>,
    ) -> io::Result<T> {
        // The last call may have been for another file.
        self.stored.held = 0..0;
        self.load(file, frame, 0)?;
        Ok(parse(&self.body)?)
    }

    /// The batch in the frame of events at `offset`. If the batch is known to have only sites that are
    /// `unwanted`, it is not unpacked, and its records come back as skipped.
    pub fn batch_at(&mut self, file: &File, offset: u64, unwanted: &[bool]) -> io::Result<Batch> {
        let (frame, summary) = self.events_at(file, offset)?;
        let Summary { head, extent, .. } = &summary;
        let is_unwanted = |&site: &u16| unwanted.get(usize::from(site)) == Some(&true);
        // A mark for dropped records stands after the last record, whose time is then needed.
        if !extent.sites.is_empty() && extent.sites.iter().all(is_unwanted) && head.dropped == 0 {
            return Ok(columns::skipped(head));
        }
        self.open(file, &frame, &summary)?.batch(|_| Keep::All)
    }

    /// The frame of events at `offset`, of which only the front has been read.
    pub fn columns_at<'a>(
        &'a mut self,
        file: &'a File,
        offset: u64,
    ) -> io::Result<FrameColumns<'a>> {
        let (frame, summary) = self.events_at(file, offset)?;
        self.open(file, &frame, &summary)
    }

    /// The totals in the frame at `offset`.
    pub fn totals_at(&mut self, file: &File, offset: u64) -> io::Result<Totals> {
        let (frame, _) = self.frame_at(file, offset)?;
        self.parse(file, &frame, |body| sample::read(&mut Reader(body)))
    }

    fn events_at(&mut self, file: &File, offset: u64) -> io::Result<(Frame, Summary)> {
        let (frame, summary) = self.frame_at(file, offset)?;
        let summary = Summary::read(&mut Reader(summary))?;
        if !frame.head.may_expand_to(summary.extent.len)
            || frame.head.body_len as usize > MAX_BATCH + 1
            || summary.extent.pieces_len > frame.head.stored_len as usize
        {
            return Err(Malformed("it claims more than it can hold").into());
        }
        Ok((frame, summary))
    }

    fn open<'a>(
        &'a mut self,
        file: &'a File,
        frame: &Frame,
        summary: &Summary,
    ) -> io::Result<FrameColumns<'a>> {
        let len = summary.extent.pieces_len;
        self.load(file, frame, len)?;
        let offset = frame.offset + frame.head.frame_len() - len as u64;
        let pieces =
            FramePieces { file, offset, len, stored: &mut self.stored, unpacked: &mut self.piece };
        self.decoder.open(&summary.head, summary.extent.len, &self.body, pieces)
    }

    /// Reads a head and its summary again, so that an index need keep neither.
    fn frame_at(&mut self, file: &File, offset: u64) -> io::Result<(Frame, &[u8])> {
        let changed = || io::Error::other("the file changed while it was being read");
        let stored = &mut self.stored;
        stored.held = 0..0;
        let range = stored.fetch(file, offset, Head::LEN, GLANCE)?;
        let head = read_head(&stored.buffer[range]).ok_or_else(changed)?;
        let range = stored.fetch(file, offset + Head::LEN as u64, head.summary_len as usize, 0)?;
        let summary = &stored.buffer[range];
        let is_sound = crc32fast::hash(summary) == { head.summary_checksum };
        is_sound.then_some((Frame { offset, head }, summary)).ok_or_else(changed)
    }

    /// Fills `body` with a frame's body, less the pieces at its end.
    fn load(
        &mut self,
        file: &File,
        &Frame { offset, head }: &Frame,
        pieces_len: usize,
    ) -> io::Result<()> {
        let offset = offset + head.frame_len() - u64::from(head.stored_len);
        let len = head.stored_len as usize - pieces_len;
        let range = self.stored.fetch_checked(file, offset, len, head.body_checksum)?;
        Ok(self.stored.unpack(range, head.packing, head.body_len as usize, &mut self.body)?)
    }
}
