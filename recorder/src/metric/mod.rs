//! Counters and histograms in each thread's lane, and the gauges and debug counters that all share.

mod bands;
mod blocks;
mod compact;
pub mod debug_counters;
pub mod early;
pub mod histogram;
mod id_table;
pub mod lane;
mod lane_cells;
pub mod named;
pub mod outliers;
pub mod overflow;
mod pages;
pub mod prefetch;
pub mod shared;
pub mod skips;
pub mod span_parts;
pub mod usual;
