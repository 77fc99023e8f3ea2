//! What spans, async spans and contexts share: the record that began one, and writing its end.

use super::current::Parent;
use crate::{
    base::stack,
    control,
    ring::{Stamp, Writer},
    value::{Encoder, Fits},
};
use ringtape_format::{
    link::{EndDetails, Link},
    record::{End, Role},
};
use zerocopy::IntoBytes;

/// The record that began a scope.
#[derive(Clone, Copy)]
pub struct Beginning {
    pub epoch: u64,
    pub number: u64,
    /// The serial of the thread that wrote the record.
    pub thread: u32,
    pub site: u16,
}

impl Beginning {
    /// Writes the record that ends the scope, by the slow path, and calls `then` before anything can
    /// interrupt.
    #[inline(always)]
    pub fn end(
        &self,
        writer: &Writer,
        role: Role,
        ticks: u64,
        duration: u64,
        details: &[u8],
        then: impl FnOnce(),
    ) -> Option<()> {
        let (head, stamp, end) = ((self.site, role), Stamp::At(ticks), self.to_end(duration));
        let encode = |out: &mut Encoder<'_>| encode_end(end, out).and_then(|()| out.raw(details));
        if let Some(inside) = writer.gate.enter_fast().filter(|it| it.epoch() == self.epoch)
            && writer.append_with_calls(&inside, head, stamp, encode).is_some()
        {
            then();
            return Some(());
        }
        stack::with_room(|| {
            let run = control::prepare_run().filter(|run| run.epoch == self.epoch)?;
            let mut payload = [0; size_of::<End>() + EndDetails::LEN_WITH_CAUSES];
            let payload = &mut payload[..size_of::<End>() + details.len()];
            payload[..size_of::<End>()].copy_from_slice(end.as_bytes());
            payload[size_of::<End>()..].copy_from_slice(details);
            writer.append(run, head, stamp, payload, |_| then())
        })
    }

    /// Writes the end of an async span, if that takes only stores.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn end_async_at_once(
        &self,
        writer: &Writer,
        ticks: u64,
        duration: u64,
        details: &EndDetails,
    ) -> Option<()> {
        let inside = writer.gate.enter_for(self.epoch)?;
        let encode = |out: &mut Encoder<'_>| {
            encode_end(self.to_end(duration), out)?;
            out.fixed::<{ size_of::<EndDetails>() }>(zerocopy::transmute!(*details))
        };
        writer.append_fast(&inside, (self.site, Role::AsyncEnd), ticks, encode).map(drop)
    }

    #[inline(always)]
    fn to_end(self, duration: u64) -> End {
        End { thread: self.thread, begin: self.number, duration }
    }

    #[inline(always)]
    pub fn link(&self) -> Link {
        Link::new(self.thread, self.number, self.site)
    }

    #[inline(always)]
    pub fn as_parent(&self) -> Parent {
        Parent { epoch: self.epoch, link: self.link() }
    }
}

#[inline(always)]
pub fn encode_end(end: End, out: &mut Encoder<'_>) -> Fits {
    out.fixed::<{ size_of::<End>() }>(zerocopy::transmute!(end))
}

macro_rules! debug_as_name {
    ($guard:ident $(<$life:lifetime>)?) => {
        impl std::fmt::Debug for $guard $(<$life>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($guard)).finish_non_exhaustive()
            }
        }
    };
}
pub(super) use debug_as_name;
