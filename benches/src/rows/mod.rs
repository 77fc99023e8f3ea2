//! The table's rows, in groups that can be run alone.

mod archive;
mod bridges;
mod decode;
mod events;
mod large;
mod latency;
mod scaling;
mod sites;
mod startup;
mod totals;

use crate::job::Job;

pub const GROUPS: &[(&str, fn())] = &[
    ("events", events::rows),
    ("totals", totals::rows),
    ("peers", latency::peer_rows),
    ("tail", latency::tail_rows),
    ("bridges", bridges::rows),
    ("startup", startup::rows),
    ("archive", archive::rows),
    ("decode", decode::rows),
    ("sites", sites::rows),
    ("scaling", scaling::rows),
    (BY_NAME_ONLY, large::rows),
];

pub const BY_NAME_ONLY: &str = "large";

/// The groups that run the command or the example engine.
pub const NEED_PROGRAMS: &[&str] = &["events", "archive", "decode", "scaling", "large"];

pub const JOBS: &[Job] = &[
    ("events", events::one_thread),
    ("coarse", events::coarse),
    ("two-threads", events::two_threads),
    ("totals", totals::one_thread),
    ("shared-totals", totals::two_threads),
    ("tail", latency::tail),
    ("disk-load", latency::disk_load),
    ("bridge", bridges::calls),
    ("startup", startup::first_calls),
    ("archive", archive::flood),
    ("record", decode::record),
    ("steady", large::steady),
    ("many", scaling::many),
];
