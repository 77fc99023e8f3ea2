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

pub(crate) use around::Around;
pub(crate) use bounds::{beginning_of, slack, time_around, with_starts};
pub(crate) use chosen::ChosenSpans;
pub use chosen::SpanTest;
pub use fold::fold_loss;
pub use follow::Follower;
pub(crate) use forest::trees;
pub(crate) use lookahead::find_ends;
pub use model::{Closed, Ending, Span};
pub use seek::{Direction, Start};
pub use timeline::{Parcel, Timeline};
pub use tree::{Node, Tree};
pub(crate) use visitor::Visitor;
pub use walk::{Piece, walk};
pub(crate) use walk::{Walk, has_async, walk_threads};
