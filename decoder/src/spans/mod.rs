//! The one place that pairs the beginnings of spans with their ends, and knows parents and gaps.
//!
//! A [`Timeline`] tells of each span at its start, and [`walk`] at its end. A [`Tree`] is all that
//! belongs to one span. All three rest on the model of open spans, which only this layer drives.

mod async_start;
mod bounds;
mod chosen;
pub(crate) mod deciding;
mod fold;
mod follow;
mod forest;
mod lookahead;
mod model;
pub(crate) mod paths;
mod seek;
mod timeline;
mod tree;
mod walk;
mod within;

pub(crate) use {
    bounds::{beginning_of, slack, time_around, with_starts},
    chosen::ChosenSpans,
    forest::trees,
    lookahead::find_ends,
    model::{Around, Visitor},
    walk::{Walk, walk_threads},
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
