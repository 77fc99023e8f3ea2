//! Prints the table of `docs/performance.md`: `cargo bench`, or `cargo bench -- GROUP…` for a part.
//!
//! Every figure stands beside its yardstick, measured in the same run.
// The macros of `backbeat` and `ticklog` raise these.
#![allow(unexpected_cfgs, missing_docs)]

#[allow(unsafe_code)]
mod floor;
mod job;
mod measure;
mod peers;
mod plot;
mod rows;
mod table;
mod workload;

fn main() {
    job::run_if_asked(&[rows::JOBS, peers::JOBS].concat());
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names = rows::GROUPS.iter().map(|(name, _)| *name).collect::<Vec<_>>();
    if let Some(unknown) = wanted.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!("{unknown:?} is not a group; the groups are {}", names.join(", "));
        std::process::exit(2);
    }
    let is_wanted = |name: &str| {
        wanted.is_empty() && name != rows::BY_NAME_ONLY || wanted.iter().any(|word| word == name)
    };
    if rows::NEED_PROGRAMS.iter().any(|name| is_wanted(name)) {
        job::build_programs();
    }
    table::heading();
    rows::GROUPS.iter().filter(|(name, _)| is_wanted(name)).for_each(|(_, group)| group());
}
