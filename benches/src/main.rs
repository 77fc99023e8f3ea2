//! Prints the figures behind `docs/performance.md`, with their targets: `cargo bench`, or
//! `cargo bench -- GROUP…` for a part. For a quick look, `--quick` runs each measurement three times
//! at most, and `--runs N` N times.
// The macros of `backbeat` and `ticklog` raise these.
#![allow(unexpected_cfgs, missing_docs)]

#[allow(unsafe_code)]
mod bare_ring;
#[allow(unsafe_code)]
mod counter;
mod duckdb;
mod job;
mod measure;
mod peers;
mod plan;
mod plot;
mod programs;
mod rows;
#[allow(unsafe_code)]
mod system;
mod table;
mod workload;

use std::{num::NonZero, process::ExitCode};

fn main() -> ExitCode {
    job::run_if_asked(&[rows::JOBS, peers::JOBS].concat());
    let names = Vec::from_iter(rows::GROUPS.iter().map(|(name, _)| *name));
    let Some((wanted, most_runs)) = arguments(&names) else {
        eprintln!("usage: cargo bench -- [--quick | --runs N] [GROUP…]");
        eprintln!("the groups are {}", names.join(", "));
        return ExitCode::from(2);
    };
    let mut plan = plan::Plan::new(most_runs);
    for (name, group) in rows::GROUPS {
        if wanted.is_empty() && !rows::BY_NAME_ONLY.contains(name)
            || wanted.iter().any(|it| it == name)
        {
            group(&mut plan);
        }
    }
    println!("{}\n", system::processor());
    table::heading();
    plan.carry_out();
    ExitCode::SUCCESS
}

/// The groups that are asked for, and the most runs of a measurement.
fn arguments(groups: &[&str]) -> Option<(Vec<String>, usize)> {
    let (mut wanted, mut most_runs) = (Vec::new(), usize::MAX);
    let mut words = std::env::args().skip(1);
    while let Some(word) = words.next() {
        match &*word {
            // Cargo adds it.
            "--bench" => {}
            "--quick" => most_runs = 3,
            "--runs" => most_runs = words.next()?.parse::<NonZero<usize>>().ok()?.get(),
            name if groups.contains(&name) => wanted.push(word),
            _ => return None,
        }
    }
    Some((wanted, most_runs))
}
