//! A call whose target is known only at run time, as `log` allows: a site for each that it meets.

use super::Site;
use crate::{
    base::{link::Link, stack},
    run::catalog::CATALOG,
};
use ringtape_format::{catalog::SiteSource, level::Level};
use std::iter;

/// The most sites of one call. They are never freed, and are searched one by one.
const MAX_SITES: usize = 256;
/// In bytes.
const MAX_TARGET: usize = 1024;

/// The sites of one call.
pub struct SitesByTarget {
    newest: Link<Node>,
    /// With the module's path, for a target that can have no site.
    spare: [Site; 11],
}

struct Node {
    site: Site,
    older: Option<&'static Node>,
    /// Of this one and the older ones.
    count: usize,
}

impl SitesByTarget {
    /// Each will be like `site`, but for its level and target.
    pub const fn new(site: Site) -> Self {
        Self { newest: Link::new(), spare: site.at_each_level() }
    }

    /// The one for this level and target, if the level is compiled in.
    #[inline]
    pub fn at(&self, level: Level, target: &str) -> Option<&Site> {
        let spare = Site::at(&self.spare, level)?;
        Some(self.find(level, target).or_else(|| self.add(spare, target)).unwrap_or(spare))
    }

    fn find(&self, level: Level, target: &str) -> Option<&'static Site> {
        let mut sites =
            iter::successors(self.newest.get(), |node| node.older).map(|node| &node.site);
        sites.find(|site| site.source.level == level && site.source.target == target)
    }

    #[cold]
    fn add(&self, like: &Site, target: &str) -> Option<&'static Site> {
        let count = || self.newest.get().map_or(0, |node| node.count);
        (count() < MAX_SITES && target.len() <= MAX_TARGET).then_some(())?;
        stack::with_room(|| {
            let _errno = ringtape_store::sys::KeepErrno::now();
            let mut catalog = CATALOG.lock()?;
            let SiteSource { kind, level, line, file, name, format, fields, .. } = like.source;
            if let Some(site) = self.find(level, target) {
                return Some(site);
            }
            catalog.note_literal(target);
            let texts = [catalog.arena.leak_str(target)?, file, name, format, fields];
            let site = Site::new(kind, level, line, texts, like.marker, like.specs);
            let node = &*catalog.arena.leak(Node {
                site,
                older: self.newest.get(),
                count: count() + 1,
            })?;
            self.newest.set(node);
            Some(&node.site)
        })
    }
}
