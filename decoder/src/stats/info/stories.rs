//! Which of a run's spans can still be read, though the records around them are gone.

use super::NameCount;
use crate::source::Run;
use ringtape_format::order::OrderBy;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

/// How many spans of each name have a story, the name with the longest span first.
pub(super) fn count_by_name(run: &Run) -> Vec<NameCount<'_>> {
    let mut names = BTreeMap::<&str, (u64, BTreeSet<_>)>::new();
    for story in &run.status.stories {
        let Some(site) = run.catalog.site(story.span.site()) else { continue };
        let (longest, spans) = names.entry(&site.name).or_default();
        *longest = story.duration.max(*longest);
        // A span that has failed may be listed twice.
        spans.insert((story.span.thread(), story.span.number));
    }
    let mut names = Vec::from_iter(names);
    names.order_by_key(|(_, (longest, _))| Reverse(*longest));
    names
        .into_iter()
        .map(|(name, (_, spans))| NameCount { name, count: spans.len() as u64 })
        .collect()
}
