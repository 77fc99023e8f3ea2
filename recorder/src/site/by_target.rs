//! A call whose target is known only at run time, as `log` allows: a site for each target that it
//! meets.

use super::Site;
use crate::{
    base::{chain::Chain, stack},
    run::catalog::CATALOG,
};
use ringtape_format::{catalog::SiteSource, level::Level};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The most sites of one call. They are never freed, and are searched one by one.
const MAX_SITES: usize = 256;
/// The most bytes of a target that gets a site.
const MAX_TARGET: usize = 1024;

/// The sites of one call.
pub struct SitesByTarget {
    sites: Chain<Site>,
    /// The length of `sites`.
    count: AtomicUsize,
    /// A site for each level with the module's path, for a target that can have no site.
    spare: [Site; 11],
}

impl SitesByTarget {
    /// Each site will be like `site`, but for its level and target.
    pub const fn new(site: Site) -> Self {
        Self { sites: Chain::new(), count: AtomicUsize::new(0), spare: site.at_each_level() }
    }

    /// The site for this level and target, if the level is compiled in.
    #[inline]
    pub fn at(&self, level: Level, target: &str) -> Option<&Site> {
        let spare = Site::at(&self.spare, level)?;
        Some(self.find(level, target).or_else(|| self.add(spare, target)).unwrap_or(spare))
    }

    fn find(&self, level: Level, target: &str) -> Option<&'static Site> {
        self.sites.find(|site| site.source.level == level && site.source.target == target)
    }

    #[cold]
    fn add(&self, like: &Site, target: &str) -> Option<&'static Site> {
        if self.count.load(Relaxed) >= MAX_SITES || target.len() > MAX_TARGET {
            return None;
        }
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
            let site = self.sites.add_in(&mut catalog.arena, site)?;
            self.count.fetch_add(1, Relaxed);
            Some(site)
        })
    }
}
