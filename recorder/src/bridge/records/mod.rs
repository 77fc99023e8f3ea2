//! Records of `log` and `tracing`: each gets a site made at run time, and values that carry their
//! own types.

mod fields;
#[cfg(feature = "log")]
pub mod log;
mod sites;
mod spill;
#[cfg(feature = "tracing")]
pub mod tracing;

use sites::RecordOrigin;

/// Whether the filter wants the records from `origin`.
#[inline]
fn is_on(origin: &RecordOrigin<'_>) -> bool {
    match origin.site(&()) {
        Some(site) => site.ticket().is_some(),
        None => spill::switch(origin).is_some(),
    }
}
