//! What ringtape's writer and readers must agree on. No I/O, no `unsafe`.
//!
//! This crate is internal: it changes without notice. Use `ringtape` or `ringtape-decoder`.
#![forbid(unsafe_code)]

#[cfg(target_endian = "big")]
compile_error!("ringtape's files are little-endian, and big-endian targets are not supported");

pub mod archive;
pub mod backtrace;
pub mod batch;
pub mod catalog;
pub mod causes;
pub mod chunk;
pub mod cut;
pub mod debug_counter;
pub mod filter;
pub mod hold;
pub mod in_flight;
pub mod layout;
pub mod level;
pub mod link;
pub mod locks;
pub mod names;
pub mod order;
pub mod print;
pub mod record;
pub mod render;
pub mod run;
pub mod schema;
pub mod severe;
pub mod shapes;
pub mod shorten;
pub mod spec;
pub mod stacks;
pub mod story;
pub mod tags;
pub mod template;
pub mod text;
pub mod totals;
pub mod trigger;
pub mod typed;
pub mod units;
pub mod value;
pub mod wire;
pub mod word;
