//! The one place that pairs the beginnings of spans with their ends, and knows parents and gaps.
//!
//! A [`Timeline`] tells of each span at its start, and [`walk`] at its end. A [`Tree`] is all that
//! belongs to one span. All three rest on `pairing`, which only this layer drives.

mod around;
mod async_start;
mod bounds;
mod chosen;
pub(crate) mod deciding;
mod fold;
mod follow;
mod forest;
mod lookahead;
mod model;
mod pairing;
pub(crate) mod paths;
mod seek;
mod timeline;
mod tree;
mod visitor;
mod walk;
mod within;

pub(crate) use {
    around::Around,
    bounds::{beginning_of, slack, time_around, with_starts},
    chosen::ChosenSpans,
    forest::trees,
    lookahead::find_ends,
    visitor::Visitor,
    walk::{Walk, has_async, walk_threads},
};
pub use {
    chosen::SpanTest,
    fold::fold_loss,
    follow::Follower,
    model::{Closed, Ending, Span},
    seek::{Direction, Start},
    timeline::{Parcel, Timeline},
    tree::{Node, Tree},
    walk::{Piece, walk},
};
