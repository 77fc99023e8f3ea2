//! Frames in bytes: checksums and compression, both ways.

use crate::file_io::read_at;
use ringtape_format::{
    archive::{
        columns::{ColumnDecoder, MAX_BATCH},
        frame::{Head, MAX_EXPANSION, SYNC, packing},
        parts::Summary,
        sample,
    },
    batch::Batch,
    record::{self, Role, control},
    totals::Totals,
    wire::{Malformed, Reader},
};
use std::{fs::File, io};
use zerocopy::{FromBytes, IntoBytes};

/// What goes into one frame.
#[derive(Default)]
pub(super) struct Contents<'a> {
    pub kind: u8,
    pub run: u64,
    pub summary: &'a [u8],
    pub body: &'a [u8],
    /// Where the compressor should start afresh.
    #[cfg_attr(not(feature = "zstd"), expect(dead_code))]
    pub cuts: &'a [usize],
    /// The most bytes that the body turns into.
    pub expands_to: usize,
}

/// Makes frames.
#[derive(Default)]
pub(super) struct Packer {
    #[cfg(feature = "zstd")]
    context: Option<zstd::zstd_safe::CCtx<'static>>,
    packed: Vec<u8>,
}

impl Packer {
    /// Appends one frame to `out`.
    pub fn pack(&mut self, contents: &Contents<'_>, out: &mut Vec<u8>) {
        let &Contents { kind, run, summary, body, .. } = contents;
        self.packed.clear();
        let is_smaller = self.compress(contents).is_some() && self.packed.len() < body.len();
        let (packing, stored) =
            if is_smaller { (packing::ZSTD, &self.packed[..]) } else { (packing::PLAIN, body) };
        let least = contents.expands_to.max(body.len()).div_ceil(MAX_EXPANSION);
        let summary_len = summary.len().max(least.saturating_sub(Head::LEN + stored.len()));
        let (start, summary_start) = (out.len(), out.len() + Head::LEN);
        out.resize(summary_start, 0);
        out.extend_from_slice(summary);
        out.resize(summary_start + summary_len, 0);
        let mut head = Head {
            sync: SYNC,
            kind,
            packing,
            run,
            summary_len: summary_len as u32,
            stored_len: stored.len() as u32,
            body_len: body.len() as u32,
            summary_checksum: crc32fast::hash(&out[summary_start..]),
            body_checksum: crc32fast::hash(stored),
            checksum: 0,
        };
        head.checksum = crc32fast::hash(head.checked_bytes());
        out[start..summary_start].copy_from_slice(head.as_bytes());
        out.extend_from_slice(stored);
    }

    #[cfg(not(feature = "zstd"))]
    fn compress(&mut self, _: &Contents<'_>) -> Option<()> {
        None
    }

    /// Fills `packed`, unless the result would be longer than the body.
    #[cfg(feature = "zstd")]
    fn compress(&mut self, &Contents { body, cuts, .. }: &Contents<'_>) -> Option<()> {
        use zstd::zstd_safe::{
            CCtx, CParameter, InBuffer, OutBuffer, ResetDirective, zstd_sys::ZSTD_EndDirective::*,
        };
        if body.len() < 64 {
            return None;
        }
        if self.context.is_none() {
            let mut context = CCtx::try_create()?;
            context.set_parameter(CParameter::CompressionLevel(1)).ok()?;
            // In columns a short match is chance, and costs more than the bytes that it replaces.
            context.set_parameter(CParameter::MinMatch(7)).ok()?;
            self.context = Some(context);
        }
        let context = self.context.as_mut()?;
        context.reset(ResetDirective::SessionOnly).ok()?;
        context.set_pledged_src_size(Some(body.len() as u64)).ok()?;
        self.packed.reserve(body.len());
        let (mut out, mut start) = (OutBuffer::around(&mut self.packed), 0);
        for end in cuts.iter().copied().filter(|&cut| cut < body.len()).chain([body.len()]) {
            let directive = if end < body.len() { ZSTD_e_flush } else { ZSTD_e_end };
            let mut piece = InBuffer::around(&body[start..end]);
            let left = context.compress_stream2(&mut out, &mut piece, directive).ok()?;
            if left > 0 || piece.pos() < end - start {
                return None;
            }
            start = end;
        }
        Some(())
    }
}

/// The head at the start of `bytes`, if one is there and sound.
pub(super) fn read_head(bytes: &[u8]) -> Option<Head> {
    let (head, _) = Head::read_from_prefix(bytes).ok()?;
    let is_head = head.sync == SYNC && crc32fast::hash(head.checked_bytes()) == { head.checksum };
    (is_head && head.is_in_bounds()).then_some(head)
}

/// A frame whose head and summary are sound.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    /// Where it starts in its file.
    pub offset: u64,
    /// Its head.
    pub head: Head,
}

/// Reads frames' bodies, and keeps its buffers between them.
///
/// A damaged body is an error of kind [`InvalidData`](io::ErrorKind::InvalidData).
#[derive(Default)]
pub struct Unpacker {
    #[cfg(feature = "zstd")]
    context: Option<zstd::zstd_safe::DCtx<'static>>,
    stored: Vec<u8>,
    body: Vec<u8>,
    decoder: ColumnDecoder,
}

fn invalid(problem: Malformed) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}

impl Unpacker {
    /// What `parse` makes of a frame's body.
    pub fn parse<T>(
        &mut self,
        file: &File,
        frame: &Frame,
        parse: impl FnOnce(&[u8]) -> Result<T, Malformed>,
    ) -> io::Result<T> {
        self.load(file, frame)?;
        parse(&self.body).map_err(invalid)
    }

    /// The batch in the frame of events at `offset`. If it is known to have only sites that are
    /// `unwanted`, it is not unpacked, and its records come back as skipped.
    pub fn batch_at(&mut self, file: &File, offset: u64, unwanted: &[bool]) -> io::Result<Batch> {
        let frame = self.frame_at(file, offset)?;
        let Summary { head, extent, .. } =
            Summary::read(&mut Reader(&self.stored)).map_err(invalid)?;
        if !frame.head.may_expand_to(extent.len) || frame.head.body_len as usize > MAX_BATCH + 1 {
            return Err(invalid(Malformed("it claims more than it can hold")));
        }
        let is_unwanted = |&site: &u16| unwanted.get(usize::from(site)) == Some(&true);
        // A mark for dropped records stands after the last record, whose time is then needed.
        if !extent.sites.is_empty() && extent.sites.iter().all(is_unwanted) && head.dropped == 0 {
            let (mut bytes, count) = (Vec::new(), head.count.to_le_bytes());
            record::push(&mut bytes, control::SKIPPED, Role::Control, head.start_ticks, &[&count]);
            return Ok(Batch { head, bytes });
        }
        self.load(file, &frame)?;
        let bytes = self.decoder.decode(&head, extent.len, &self.body).map_err(invalid)?;
        Ok(Batch { head, bytes })
    }

    /// The totals in the frame at `offset`.
    pub fn totals_at(&mut self, file: &File, offset: u64) -> io::Result<Totals> {
        let frame = self.frame_at(file, offset)?;
        self.parse(file, &frame, |body| sample::read(&mut Reader(body)))
    }

    /// Reads a head again, and its summary into `stored`, so that an index need keep neither.
    fn frame_at(&mut self, file: &File, offset: u64) -> io::Result<Frame> {
        let changed = || io::Error::other("the file changed while it was being read");
        self.fetch(file, offset, Head::LEN)?;
        let head = read_head(&self.stored).ok_or_else(changed)?;
        self.fetch(file, offset + Head::LEN as u64, head.summary_len as usize)?;
        let is_sound = crc32fast::hash(&self.stored) == { head.summary_checksum };
        is_sound.then_some(Frame { offset, head }).ok_or_else(changed)
    }

    fn fetch(&mut self, file: &File, offset: u64, len: usize) -> io::Result<()> {
        self.stored.resize(len, 0);
        match read_at(file, offset, &mut self.stored)? == len {
            true => Ok(()),
            false => Err(io::Error::other("the file shrank while it was being read")),
        }
    }

    fn load(&mut self, file: &File, &Frame { offset, head }: &Frame) -> io::Result<()> {
        let len = head.stored_len;
        self.fetch(file, offset + head.frame_len() - u64::from(len), len as usize)?;
        if crc32fast::hash(&self.stored) != { head.body_checksum } {
            return Err(invalid(Malformed("its checksum is wrong")));
        }
        self.body.clear();
        match head.packing {
            packing::PLAIN => std::mem::swap(&mut self.body, &mut self.stored),
            #[cfg(feature = "zstd")]
            packing::ZSTD => {
                self.body.reserve_exact(head.body_len as usize);
                let context = self.context.get_or_insert_with(zstd::zstd_safe::DCtx::create);
                let result = context.decompress(&mut self.body, &self.stored);
                result.map_err(|_| invalid(Malformed("it does not decompress")))?;
            }
            _ => return Err(invalid(Malformed("it is compressed in an unknown way"))),
        }
        match self.body.len() == head.body_len as usize {
            true => Ok(()),
            false => Err(invalid(Malformed("it does not have the length that it states"))),
        }
    }
}
