//! The order of all runs. A machine swings between quiet and busy spells within a minute, so each
//! measurement's runs are spread evenly over the whole benchmark.

use crate::{measure::Figures, table::Runs};
use std::io::IsTerminal;

struct Measurement {
    count: usize,
    run: Box<dyn FnMut() -> Figures>,
    report: Box<dyn FnOnce(&Runs)>,
    runs: Runs,
}

pub struct Plan {
    most_runs: usize,
    measurements: Vec<Measurement>,
}

impl Plan {
    pub fn new(most_runs: usize) -> Self {
        Self { most_runs, measurements: Vec::new() }
    }

    /// Has `run` called `count` times, and then `report`, which prints rows.
    pub fn add(
        &mut self,
        count: usize,
        run: impl FnMut() -> Figures + 'static,
        report: impl FnOnce(&Runs) + 'static,
    ) {
        let (count, run, report) = (count.min(self.most_runs), Box::new(run), Box::new(report));
        self.measurements.push(Measurement { count, run, report, runs: Runs::default() });
    }

    pub fn carry_out(mut self) {
        let mut turns = Vec::new();
        for (index, Measurement { count, .. }) in self.measurements.iter().enumerate() {
            // Those with equal counts are staggered, so that long runs do not come in one block.
            let phase = (index as f64 + 0.5) / self.measurements.len() as f64;
            turns.extend((0..*count).map(|run| ((run as f64 + phase) / *count as f64, index)));
        }
        turns.sort_by(|a, b| a.0.total_cmp(&b.0));
        let shows_progress = std::io::stderr().is_terminal();
        for (done, &(_, index)) in turns.iter().enumerate() {
            if shows_progress {
                eprint!("run {} of {}\r", done + 1, turns.len());
            }
            let Measurement { run, runs, .. } = &mut self.measurements[index];
            if !runs.timed_out() {
                runs.push(run());
            }
        }
        self.measurements.into_iter().for_each(|it| (it.report)(&it.runs));
    }
}
