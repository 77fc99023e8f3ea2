//! Sites made at run time: one for each origin and list of keys, found again by their content.

use super::fields::{Fields, Key};
use crate::{
    base::{hash::hasher, quota::Quota},
    bridge::table::{Chain, Table},
    run::catalog::note_literal,
    site::Site,
};
use ringtape_format::{catalog::SiteKind, level::Level, template::literally};
use std::{
    cell::Cell,
    fmt::Write,
    hash::{Hash, Hasher},
};

static SITES: Table<Known> = Table::new();
/// Half of the ids and switches stay for the program's own sites.
static QUOTA: Quota<{ 1 << 15 }> = Quota::new();

/// The most bytes of a message that goes into a site.
pub const MAX_CONSTANT: usize = 1024;

thread_local!(static IS_ADDING: Cell<bool> = const { Cell::new(false) });

/// Where a record comes from.
#[derive(Clone, Copy, PartialEq)]
pub struct Origin<'a> {
    pub line: u32,
    /// What tells apart the calls of one line: the address of a call site of `tracing`, or zero.
    pub call: usize,
    pub level: Level,
    pub kind: SiteKind,
    pub target: &'a str,
    pub file: &'a str,
    /// Of the span that it begins.
    pub span: Option<&'a str>,
    /// Its message, if that is a constant. It then goes into the format string, and is no value.
    pub message: Option<&'static str>,
}

struct Known {
    origin: Origin<'static>,
    keys: Vec<Key<Box<str>>>,
    site: Site,
}

impl Known {
    #[inline(always)]
    fn is_for(&self, origin: &Origin<'_>, fields: &impl Fields) -> bool {
        if self.origin != *origin {
            return false;
        }
        let (mut keys, mut are_equal) = (self.keys.iter(), true);
        fields.each(|key, _| are_equal &= keys.next().is_some_and(|it| it.map(|s| &**s) == key));
        are_equal && keys.next().is_none()
    }
}

impl<'a> Origin<'a> {
    #[inline(always)]
    pub fn of_event(
        level: Level,
        target: &'a str,
        file: Option<&'a str>,
        line: Option<u32>,
    ) -> Self {
        let (file, line) = (file.unwrap_or_default(), line.unwrap_or_default());
        Self {
            line,
            call: 0,
            level,
            kind: SiteKind::Event,
            target,
            file,
            span: None,
            message: None,
        }
    }

    /// The site for a record from here with these fields. `None` if no more can be made.
    #[inline(always)]
    pub fn site(&self, fields: &impl Fields) -> Option<&'static Site> {
        let mut hasher = hasher();
        (self.line, self.level as u8, self.file.len() as u16).hash(&mut hasher);
        hasher.write(self.target.as_bytes());
        hasher.write_usize(self.message.map_or(0, str::len));
        fields.each(|key, _| {
            if let Key::Field(name) = key {
                hasher.write(name.as_bytes());
            }
        });
        let chain = SITES.chain(hasher.finish());
        let known = chain.find(|known| known.is_for(self, fields));
        known.or_else(|| self.add(chain, fields)).map(|known| &known.site)
    }

    #[cold]
    #[inline(never)]
    fn add<'c>(&self, chain: &'c Chain<Known>, fields: &impl Fields) -> Option<&'c Known> {
        let mut text = self.target.len() + self.file.len() + self.span.map_or(0, str::len);
        text += self.message.map_or(0, str::len);
        fields.each(|key, _| text += if let Key::Field(name) = key { name.len() + 1 } else { 0 });
        // An allocator that logs would come back here without end.
        if IS_ADDING.get() || !QUOTA.admits((self.file, self.line), text) {
            return None;
        }
        IS_ADDING.set(true);
        let mut keys = Vec::new();
        [self.target, self.file].into_iter().chain(self.span).for_each(note_literal);
        fields.each(|key, _| {
            key.map(|&name| note_literal(name));
            keys.push(key.map(|&name| name.into()));
        });
        let known = chain.add(self.with_keys(keys), |known| known.is_for(self, fields));
        IS_ADDING.set(false);
        Some(known)
    }

    fn with_keys(&self, keys: Vec<Key<Box<str>>>) -> Known {
        let leak = |text: &str| &*Box::<str>::leak(text.into());
        let (target, file, span) = (leak(self.target), leak(self.file), self.span.map(leak));
        let Self { line, call, level, kind, message, .. } = *self;
        let origin = Origin { line, call, level, kind, target, file, span, message };
        let names: String =
            keys.iter().map(|key| name_of(key).replace(['\n', '\0'], " ") + "\n").collect();
        let site = origin.new_site(leak(&self.format(&keys)), leak(&names));
        Known { origin, keys, site }
    }

    /// `message a=1 b="two"`, as the formatter of `tracing` has it.
    fn format(&self, keys: &[Key<Box<str>>]) -> String {
        let mut format = self.message.map(literally).unwrap_or_default();
        let mut keys: Vec<_> = keys.iter().enumerate().collect();
        keys.sort_by_key(|(_, key)| **key != Key::Message);
        for (index, key) in keys {
            let gap = if format.is_empty() { "" } else { " " };
            let _ = match key {
                Key::Message => write!(format, "{gap}{{{index}}}"),
                Key::Field(_) => write!(format, "{gap}{}={{{index}:?}}", literally(name_of(key))),
            };
        }
        format
    }
}

impl Origin<'static> {
    pub fn new_site(&self, format: &'static str, names: &'static str) -> Site {
        let name = self.span.unwrap_or_default();
        let texts = [self.target, self.file, name, format, names];
        // Neither crate tells which function a call is in.
        Site::new(self.kind, self.level, self.line, texts, || "", &[])
    }
}

fn name_of(key: &Key<Box<str>>) -> &str {
    match key {
        Key::Message => "",
        Key::Field(name) => name.strip_prefix("r#").unwrap_or(name),
    }
}
