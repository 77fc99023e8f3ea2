//! The one place that pairs the beginnings of spans with their ends, and knows parents and gaps.
//!
//! [`OpenSpans`] is the model. A [`Timeline`] uses it to tell of each span at its start, and
//! [`walk`] at its end.

mod follow;
mod lookahead;
mod model;
mod recursion;
mod timeline;
mod walk;

pub use {
    follow::Follower,
    model::{Closed, Ending, OpenSpans},
    recursion::inner_calls,
    timeline::{Parcel, Timeline},
    walk::{Piece, walk, with_async_ends},
};
