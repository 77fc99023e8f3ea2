//! The frames of one run.

use super::packer::{Contents, Packer};
use ringtape_format::{
    archive::{
        columns::{ColumnEncoder, EncodedBatch},
        frame::{MAX_BODY, kind},
        parts::{self, Closing, Moment, Opening, Origin, Summary},
    },
    batch::Batch,
    catalog::{self, Catalog},
    run::Status,
    severe::Severe,
    stacks::Stacks,
};

/// The most anchors in one summary. The records still have them all.
const MAX_ANCHORS: usize = 256;
/// About the most catalog entries in one frame, in bytes.
const CATALOG_PIECE: usize = 256 << 10;
/// The most copies of severe events in one frame.
const COPIES_A_FRAME: usize = 1024;
/// The most stacks in one frame. Damage to a frame takes all of its stacks.
const STACKS_A_FRAME: usize = 64;

/// A batch on its way into a frame.
#[derive(Debug)]
pub struct EventBlock {
    /// The records.
    pub batch: Batch,
    /// Where the records came from.
    pub origin: Origin,
}

/// Turns the parts of a run into frames. `run` is always the run's tag.
#[derive(Default)]
pub struct FrameEncoder {
    packer: Packer,
    columns: ColumnEncoder,
    scratch: Vec<u8>,
}

impl FrameEncoder {
    /// Appends a frame that has nothing but its kind.
    pub(super) fn mark(&mut self, kind: u8, out: &mut Vec<u8>) {
        self.packer.pack(&Contents { kind, ..Contents::default() }, out);
    }

    /// Appends the frame that introduces a run.
    pub fn opening(&mut self, run: u64, opening: &Opening, out: &mut Vec<u8>) {
        self.scratch.clear();
        opening.write(&mut self.scratch);
        let contents =
            Contents { kind: kind::RUN, run, body: &self.scratch, ..Contents::default() };
        self.packer.pack(&contents, out);
    }

    /// Appends frames of catalog entries.
    pub fn catalog(&mut self, run: u64, mut entries: &[u8], out: &mut Vec<u8>) {
        loop {
            let mut len = 0;
            for entry in catalog::entries(entries) {
                len += entry.len();
                if len >= CATALOG_PIECE {
                    break;
                }
            }
            let Some(body) = entries.split_off(..len).filter(|_| len > 0) else { return };
            self.packer
                .pack(&Contents { kind: kind::CATALOG, run, body, ..Contents::default() }, out);
        }
    }

    /// Appends a frame of events, and leaves `block` without records. `tick` is about how many
    /// nanoseconds one tick of the run's counter takes.
    pub fn events(
        &mut self,
        run: u64,
        block: &mut EventBlock,
        (catalog, tick): (&Catalog, f64),
        out: &mut Vec<u8>,
    ) {
        let EncodedBatch { front: body, pieces, cuts, mut extent } =
            self.columns.encode(&mut block.batch, catalog, tick, &mut self.packer);
        let stride = extent.anchors.len().div_ceil(MAX_ANCHORS).max(1);
        extent.anchors = extent.anchors.into_iter().rev().step_by(stride).rev().collect();
        let expands_to = extent.len;
        self.scratch.clear();
        Summary { head: block.batch.head, origin: block.origin, extent }.write(&mut self.scratch);
        let summary = &self.scratch;
        self.packer.pack(
            &Contents { kind: kind::EVENTS, run, summary, body, pieces, cuts, expands_to },
            out,
        );
    }

    /// Appends frames with the counts and copies of severe events, if there are any.
    pub fn severe(&mut self, run: u64, severe: &Severe, out: &mut Vec<u8>) {
        let none = Default::default();
        let counts = (!severe.counts.is_empty()).then_some((&severe.counts, &[][..]));
        let copies = severe.copies.chunks(COPIES_A_FRAME).map(|copies| (&none, copies));
        for (counts, copies) in counts.into_iter().chain(copies) {
            self.scratch.clear();
            Severe::write(counts, copies, &mut self.scratch);
            let (kind, body) = (kind::SEVERE, &self.scratch[..]);
            self.packer.pack(&Contents { kind, run, body, ..Contents::default() }, out);
        }
    }

    /// Appends frames with stacks of overdue spans and the obstacles to them, if there are any.
    pub fn stacks(&mut self, run: u64, stacks: &Stacks, out: &mut Vec<u8>) {
        let only_obstacles = stacks.sampled.is_empty() && !stacks.obstacles.is_empty();
        for part in stacks.sampled.chunks(STACKS_A_FRAME).chain(only_obstacles.then_some(&[][..])) {
            self.scratch.clear();
            Stacks { sampled: part.to_vec(), obstacles: stacks.obstacles.clone() }
                .write(&mut self.scratch);
            let (kind, body) = (kind::STACKS, &self.scratch[..]);
            self.packer.pack(&Contents { kind, run, body, ..Contents::default() }, out);
        }
    }

    /// Appends a run's status.
    pub fn status(&mut self, run: u64, status: &Status, closing: Closing, out: &mut Vec<u8>) {
        self.scratch.clear();
        parts::write_status(status, &mut self.scratch);
        let (summary, body) = (&[closing as u8][..], &self.scratch[..]);
        self.packer
            .pack(&Contents { kind: kind::STATUS, run, summary, body, ..Contents::default() }, out);
    }

    /// Appends a [sample](ringtape_format::archive::sample) of totals, unless no frame can hold it.
    pub fn totals(&mut self, run: u64, moment: Moment, body: &[u8], out: &mut Vec<u8>) {
        self.scratch.clear();
        moment.write(&mut self.scratch);
        let (kind, summary) = (kind::TOTALS, &self.scratch[..]);
        if body.len() <= MAX_BODY {
            self.packer.pack(&Contents { kind, run, summary, body, ..Contents::default() }, out);
        }
    }
}
