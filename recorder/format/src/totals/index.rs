//! Reading one metric at a time, without walking the cells of all others each time.

use super::{
    Totals,
    cell::{Head, walk_block},
};
use crate::{layout::block, word::Word};
use std::collections::BTreeMap;

/// Where each metric's cells are, in blocks that only grow.
pub struct CellIndex<'a, W> {
    block_count: usize,
    /// Each lane's newest block, the only one that can gain cells, and how much of it is indexed.
    newest: BTreeMap<u64, (&'a [W], usize)>,
    by_metric: BTreeMap<u16, Vec<Listed<'a, W>>>,
}

/// A cell's lane, head and body.
type Listed<'a, W> = (u32, Head, &'a [W]);

impl<W> Default for CellIndex<'_, W> {
    fn default() -> Self {
        Self { block_count: 0, newest: BTreeMap::new(), by_metric: BTreeMap::new() }
    }
}

impl<'a, W: Word> CellIndex<'a, W> {
    /// As [`Totals::read`], for the cells of one metric. `nth_block` gives the blocks in the order
    /// in which they were added. A damaged one counts as far as it can be read.
    pub fn read(&mut self, metric: u16, nth_block: impl Fn(usize) -> Option<&'a [W]>) -> Totals {
        let (totals, _) = Totals::read_cells(&mut |visit| {
            self.update(&nth_block);
            let cells = self.by_metric.get(&metric)?.iter();
            cells.map(|&(lane, head, body)| visit(lane, head, body).err()).fold(None, Option::or)
        });
        totals
    }

    fn update(&mut self, nth_block: impl Fn(usize) -> Option<&'a [W]>) {
        let mut add_cells = |(block, walked): &mut (&'a [W], usize)| {
            let _ = walk_block(block, walked, &mut |lane, head, body| {
                self.by_metric.entry(head.metric).or_default().push((lane, head, body));
                Ok(())
            });
        };
        while let Some(block) = nth_block(self.block_count) {
            self.block_count += 1;
            if let Some(mut finished) = self.newest.insert(block[block::LANE].get(), (block, 0)) {
                add_cells(&mut finished);
            }
        }
        self.newest.values_mut().for_each(add_cells);
    }
}
