//! The stories of the worst spans: the records that explain them, saved before their rings
//! overwrite them.
//!
//! ```text
//!  a span ends ──► its name's shelf lists it ──► a chunk is about to be overwritten
//!                                                  └► excerpts of the chunk go to pages
//! ```
//!
//! An excerpt is an ordinary [batch](crate::batch), so what it leaves out is counted as any loss.

pub mod excerpt;
pub mod select;
pub mod shelf;
pub mod tree;
pub mod walk;

use crate::{
    link::Link,
    wire::{Malformed, Put, Reader},
};
use zerocopy::{FromBytes, IntoBytes};

/// A span whose story is kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KeptSpan {
    /// The span whose story this is.
    pub span: Link,
    /// The span's duration in nanoseconds.
    pub duration: u64,
    /// The counter when the span was put on its shelf, just after its end.
    pub until: u64,
    /// Whether some of the span's own records, or of those in its tree, were overwritten without a
    /// copy.
    pub is_thinned: bool,
}

/// Appends a list of stories.
pub fn write_list(stories: &[KeptSpan], out: &mut Vec<u8>) {
    out.put_packed(stories.len() as u64);
    for story in stories {
        out.put(story.span.as_bytes());
        out.put_packed(story.duration);
        out.put_packed(story.until);
        out.put_u8(story.is_thinned.into());
    }
}

/// Reads what [`write_list`] wrote, or none if nothing is left.
pub fn read_list(reader: &mut Reader<'_>) -> Result<Vec<KeptSpan>, Malformed> {
    if reader.0.is_empty() {
        return Ok(Vec::new());
    }
    reader.list(|reader| {
        let span = Link::read_from_bytes(reader.take(size_of::<Link>())?);
        Ok(KeptSpan {
            span: span.or(Err(Malformed::SHORT))?,
            duration: reader.packed()?,
            until: reader.packed()?,
            is_thinned: reader.u8()? & 1 != 0,
        })
    })
}
