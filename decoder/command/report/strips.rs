//! When each thread of a run recorded, and where its records are gone.

use super::axis::{self, percent};
use maud::{Markup, html};
use ringtape_decoder::{
    source::{Loss, Run, ThreadLog, Trace},
    stream::{Entry, RawKind},
};

/// How many stretches of time a strip has. Each is one percent of its width.
const BINS: usize = 100;

/// One thread's bins. They are sparse, as a run may have had a million threads.
#[derive(Clone, Default)]
struct ThreadStrip {
    /// The bins that have records, ascending, each with its number of records.
    busy: Vec<(usize, u64)>,
    /// A bit for each bin in which records are missing.
    gone: u128,
    /// Whether records are missing after the latest record.
    is_in_gap: bool,
}

impl ThreadStrip {
    /// The bits of the bins from that of the latest record to `last`, if records are missing there.
    fn gap_until(&self, last: usize) -> u128 {
        let first = self.busy.last().map_or(0, |it| it.0);
        if self.is_in_gap { (2 << last.max(first)) - (1 << first) } else { 0 }
    }
}

pub struct Strips {
    start: u64,
    /// The nanoseconds in a bin.
    width: u64,
    /// Each thread's strip, by the thread's index.
    threads: Vec<ThreadStrip>,
}

impl Strips {
    pub fn new(trace: &Trace, run: &Run) -> Self {
        let width = trace.end_of(run).saturating_sub(run.start()) / BINS as u64 + 1;
        Self { start: run.start(), width, threads: vec![ThreadStrip::default(); run.threads.len()] }
    }

    /// Takes in a record of the run. Each thread's records must come in order.
    #[inline]
    pub fn add(&mut self, entry: &Entry<'_>) {
        let strip = self.threads.get_mut(entry.thread.index);
        let Some(strip) = strip.filter(|_| !std::ptr::eq(entry.thread, &entry.run.nobody)) else {
            return;
        };
        let bin =
            (entry.time.saturating_sub(self.start) / self.width).min(BINS as u64 - 1) as usize;
        match entry.kind {
            RawKind::Event | RawKind::Begin { .. } | RawKind::End { .. } => {
                (strip.gone, strip.is_in_gap) = (strip.gone | strip.gap_until(bin), false);
                match strip.busy.last_mut() {
                    Some((latest, count)) if *latest >= bin => *count += 1,
                    _ => strip.busy.push((bin, 1)),
                }
            }
            // The mark follows the batch in which the records were dropped, if there is one.
            RawKind::Lost { cause: Loss::Dropped, .. } if !strip.busy.is_empty() => {
                strip.gone |= 1 << bin
            }
            RawKind::Lost { .. } => strip.is_in_gap = true,
            _ => {}
        }
    }

    pub fn draw(&self, thread: &ThreadLog) -> Markup {
        let strip = &self.threads[thread.index];
        let most = strip.busy.iter().map(|it| it.1).max().unwrap_or(0) as f64;
        // Even one event makes a bar that can be seen.
        let bar = |&(bin, count): &(usize, u64)| {
            axis::bar(bin as f64, 1.0, 75.0 - 75.0 * count as f64 / most)
        };
        let gone = strip.gone | strip.gap_until(BINS - 1);
        let gone = Vec::from_iter((0..BINS).filter(|bin| gone >> bin & 1 == 1));
        html! {
            svg.lane height="16" role="img" aria-label="Events over the run" {
                @for bins in gone.chunk_by(|a, b| a + 1 == *b) {
                    rect.gone x=(percent(bins[0] as f64)) height="100%" width=(percent(bins.len() as f64)) {}
                }
                (axis::stretched(&html! { path.area d=(String::from_iter(strip.busy.iter().map(bar))) {} }))
            }
        }
    }
}
