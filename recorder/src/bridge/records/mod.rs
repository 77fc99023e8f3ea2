//! Records of `log` and `tracing`: each gets a site made at run time, and values that carry their
//! own types.

mod fields;
#[cfg(feature = "log")]
pub mod log;
mod sites;
mod spill;
#[cfg(feature = "tracing")]
pub mod tracing;

use crate::api::event::emit;
use fields::Fields;
use sites::Origin;

/// Records an event, if the filter wants it.
#[inline(always)]
fn record(origin: &Origin<'_>, fields: &impl Fields) {
    match origin.site(fields) {
        Some(site) => {
            if let Some(ticket) = site.ticket() {
                fields::encode(fields, |values| emit(ticket, values));
            }
        }
        None => spill::record(origin, fields),
    }
}
