//! The one place that pairs the beginnings of spans with their ends, and knows parents and gaps.
//!
//! [`OpenSpans`] is the model. A [`Timeline`] uses it to tell of each span at its start, and
//! [`walk`] at its end. A [`Tree`] is all that belongs to one span.

mod follow;
mod lookahead;
mod model;
mod recursion;
mod timeline;
mod tree;
mod walk;

pub use {
    follow::Follower,
    model::{Closed, Ending, OpenSpans, Span},
    recursion::inner_calls,
    timeline::{Parcel, Timeline},
    tree::{Node, Tree, beginning_of},
    walk::{Piece, walk, with_async_ends},
};
