//! The one place that pairs the beginnings of spans with their ends, and knows parents and gaps.

mod lookahead;
mod timeline;
pub mod walk;

pub use timeline::{Parcel, Timeline};
