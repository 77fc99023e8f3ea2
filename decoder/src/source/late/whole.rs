//! Taking apart and shortening the values of a span that has gained fields.

use ringtape_format::{
    catalog::{Site, SiteOutline},
    record::KEPT_PAYLOAD,
    shorten::shorten,
    value::{Value, Values},
};
use std::sync::Arc;

/// A site that is made of others.
pub struct CompositeSite {
    pub site: Arc<Site>,
    pub entry: Box<[u8]>,
}

/// A span's values as one record has them, by the site that each run of them came from.
type Pieces<'a> = Vec<(u16, &'a [u8])>;

impl CompositeSite {
    /// The pieces of a restatement, as far as they are known to be complete.
    pub fn split<'a>(&'a self, payload: &'a [u8]) -> Option<Pieces<'a>> {
        let (parts, mut fields) = (self.site.late.as_ref()?, self.site.fields.iter());
        let (mut values, mut pieces) = (Values::new(&self.site.types, payload), Vec::new());
        for &(site, count) in &parts.sites {
            let start = values.rest();
            // An excerpt restates a span without any values once those are out of date.
            let mut is_missing = false;
            for field in fields.by_ref().take(count.into()) {
                is_missing |= matches!(values.read(field.type_id).ok()?, Value::Missing);
            }
            if is_missing || values.rest().is_empty() && payload.len() >= KEPT_PAYLOAD {
                return Some(pieces);
            }
            pieces.push((site, &start[..start.len() - values.rest().len()]));
        }
        pieces.push((parts.base, values.rest()));
        Some(pieces)
    }

    /// Has text give way, so that `values` fit `room` with all their numbers.
    pub fn fit(&self, values: &mut Vec<u8>, room: usize) {
        if values.len() > room
            && let Some(types) = SiteOutline::from_entry(&self.entry).and_then(|it| it.types())
        {
            let mut shorter = vec![0; room];
            shorten(types, values, &mut shorter);
            *values = shorter;
        }
        values.truncate(room);
    }
}
