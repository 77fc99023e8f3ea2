//! The two lines above the events: how dense they are over the run, and where its errors and gaps lie.

use crate::{
    print::time,
    view::{
        job::{Job, Reader},
        plot::{Mark, Plot, column},
        text::{BAD, BOLD, FAINT, GONE},
    },
};
use ratatui_core::text::{Line, Span};
use ringtape_decoder::stats::Density;

/// How many slots of time the strip has. That is finer than any terminal, so that a change of width
/// needs no new reading.
const SLOTS: usize = 2048;
/// The columns on either side.
const MARGIN: usize = 10;

#[derive(Default)]
pub struct Strip {
    density: Option<Density>,
    job: Option<Job<Density>>,
    columns: usize,
}

impl Strip {
    pub fn take_in(&mut self, reader: &Reader) {
        while let Some(density) = self.job.as_mut().and_then(Job::take) {
            self.density = Some(density);
        }
        if self.job.as_ref().is_none_or(|job| job.is_outdated(reader)) {
            let is_first = self.density.is_none();
            self.job = Some(reader.start_behind(move |trace, hand_over| {
                if is_first {
                    hand_over(trace.rough_density(SLOTS));
                }
                hand_over(trace.density(SLOTS));
            }));
        }
    }

    /// How much time one column stands for.
    pub fn column_time(&self) -> u64 {
        let (since, until) = self.density.as_ref().map_or((0, 0), |it| it.coverage.times());
        until.saturating_sub(since) / self.columns.max(1) as u64
    }

    /// Draws the strip, with a pointer at the time of the `cursor`.
    pub fn draw(&mut self, width: usize, cursor: Option<u64>) -> [Line<'static>; 2] {
        self.columns = width.saturating_sub(2 * MARGIN).clamp(1, SLOTS);
        let Some(density) = &self.density else { return Default::default() };
        let place = |slot: usize| slot as f64 / SLOTS as f64;
        let slots = || density.slots.iter().enumerate();
        let mark = |slot, letter, style| Mark { from: place(slot), to: place(slot), letter, style };
        let gaps = slots().filter(|it| it.1.has_gap).map(|it| mark(it.0, '░', GONE));
        let errors = slots().filter(|it| it.1.errors > 0).map(|it| mark(it.0, '!', BAD));
        let mut marks = Vec::from_iter(gaps.chain(errors));
        let legend = |letter, words: &'static str| {
            if marks.iter().any(|it| it.letter == letter) { words } else { "" }
        };
        let legends = (legend('!', "! error"), legend('░', "░ gap"));
        marks.extend(cursor.map(|time| mark(density.slot_at(time), '▲', BOLD)));

        // Columns show means, as columns have unequal numbers of slots.
        let mut sums = vec![(0.0, 0.0); self.columns];
        for (at, slot) in slots() {
            let sum = &mut sums[column(place(at), self.columns)];
            *sum = (sum.0 + slot.records, sum.1 + 1.0);
        }
        let edge = |at: usize| (at as f64 + 0.5) / self.columns as f64;
        let steps = sums.iter().enumerate().filter(|it| it.1.0 > 0.0);
        let steps = steps.map(|(at, sum)| (edge(at), edge(at), sum.0 / sum.1));

        let (since, until) = density.coverage.times();
        // A run of days has its dates.
        let part = if until.saturating_sub(since) > 86_400_000_000_000 { 5..10 } else { 11..19 };
        let [first, last] = [since, until].map(|it| time::local(it)[part.clone()].to_owned());
        let line = |left: &str, plot: Plot, right: &str| {
            let left = Span::styled(format!(" {left:<0$}", MARGIN - 1), FAINT);
            let right = Span::styled(format!(" {right}"), FAINT);
            Line::from_iter([left].into_iter().chain(plot.draw(self.columns)).chain([right]))
        };
        [
            line(&first, Plot::Steps(steps.collect()), &last),
            line(legends.0, Plot::Lane(marks), legends.1),
        ]
    }
}
