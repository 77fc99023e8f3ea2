//! Sites made at run time: one for each origin and list of keys, found again by their content.

use super::fields::{Fields, Key};
use crate::{
    base::{
        chain::{Chain, ChainTable},
        gate::rarely,
        hash::hasher,
        quota::Quota,
    },
    run::catalog::note_literal,
    site::Site,
};
use ringtape_format::{catalog::SiteKind, level::Level, template::literally};
use ringtape_store::sys;
use std::{cell::Cell, fmt::Write, hash::Hasher, ptr};

static SITES: ChainTable<KnownSite> = ChainTable::new();
/// Half of the ids and switches stay for the program's own sites.
static QUOTA: Quota<{ 1 << 15 }> = Quota::new();

thread_local!(static IS_ADDING: Cell<bool> = const { Cell::new(false) });

/// Where a record comes from.
#[derive(Clone, Copy)]
pub struct RecordOrigin<'a> {
    pub line: u32,
    /// What tells apart the calls of one line: the address of a call site of `tracing`, or zero.
    pub call: usize,
    pub level: Level,
    pub kind: SiteKind,
    pub target: &'a str,
    pub file: &'a str,
    /// The name of the span that the record begins.
    pub span: Option<&'a str>,
    /// The record's message, if that is a constant. The message then goes into the format string, and
    /// is no value.
    pub message: Option<&'static str>,
}

struct KnownSite {
    origin: RecordOrigin<'static>,
    keys: Vec<Key<&'static str>>,
    site: Site,
}

impl KnownSite {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn is_for(&self, origin: &RecordOrigin<'_>, fields: &impl Fields) -> bool {
        let own = &self.origin;
        if (own.line, own.call, own.level, own.kind)
            != (origin.line, origin.call, origin.level, origin.kind)
            || !(is_same(own.target, origin.target) && is_same(own.file, origin.file))
            || !(is_same_if_any(own.span, origin.span)
                && is_same_if_any(own.message, origin.message))
        {
            return false;
        }
        let (mut keys, mut are_equal) = (self.keys.iter(), true);
        fields.each(|key, _| {
            are_equal &= match (keys.next(), key) {
                (Some(Key::Message), Key::Message) => true,
                (Some(Key::Field(own)), Key::Field(name)) => is_same(own, name),
                _ => false,
            }
        });
        are_equal && keys.next().is_none()
    }
}

/// As `==`. Most texts are the very literals that a site has [kept](keep), and need not be read.
#[inline(always)]
fn is_same(own: &str, other: &str) -> bool {
    ptr::eq(own, other) || {
        rarely();
        own == other
    }
}

#[inline(always)]
fn is_same_if_any(own: Option<&str>, other: Option<&str>) -> bool {
    other.map_or(own.is_none(), |other| own.is_some_and(|own| is_same(own, other)))
}

/// `text` itself if it is a literal, or else a copy that lasts.
#[allow(unsafe_code)]
fn keep(text: &str) -> &'static str {
    // SAFETY: a literal lies in the read-only memory of the module that has this code and its statics.
    if sys::is_literal(text) { unsafe { &*ptr::from_ref(text) } } else { Box::leak(text.into()) }
}

impl<'a> RecordOrigin<'a> {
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
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn site(&self, fields: &impl Fields) -> Option<&'static Site> {
        self.known_site(fields).or_else(|| Some(&self.add(self.chain(fields), fields)?.site))
    }

    /// As [`site`](Self::site), but only if there has been such a record.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn known_site(&self, fields: &impl Fields) -> Option<&'static Site> {
        let known = self.chain(fields).find(
            #[inline(always)]
            |known| known.is_for(self, fields),
        );
        known.map(|known| &known.site)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn chain(&self, fields: &impl Fields) -> &'static Chain<KnownSite> {
        let mut hasher = hasher();
        let lengths = self.file.len() + self.message.map_or(0, str::len);
        hasher.write_u64(u64::from(self.line) | (lengths as u64) << 32);
        hasher.write(self.target.as_bytes());
        fields.each(|key, _| {
            if let Key::Field(name) = key {
                hasher.write(name.as_bytes());
            }
        });
        SITES.chain(hasher.finish())
    }

    #[cold]
    #[inline(never)]
    fn add(&self, chain: &Chain<KnownSite>, fields: &impl Fields) -> Option<&'static KnownSite> {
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
            if let Key::Field(name) = key {
                note_literal(name);
            }
            keys.push(key.map(|&name| keep(name)));
        });
        let known = chain.add_boxed(self.with_keys(keys), |known| known.is_for(self, fields));
        IS_ADDING.set(false);
        Some(known)
    }

    fn with_keys(&self, keys: Vec<Key<&'static str>>) -> KnownSite {
        let (target, file, span) = (keep(self.target), keep(self.file), self.span.map(keep));
        let Self { line, call, level, kind, message, .. } = *self;
        let origin = RecordOrigin { line, call, level, kind, target, file, span, message };
        let names: String =
            keys.iter().map(|key| name_of(key).replace(['\n', '\0'], " ") + "\n").collect();
        let site = origin.new_site(self.format(&keys).leak(), names.leak());
        KnownSite { origin, keys, site }
    }

    /// `message a=1 b="two"`, as the formatter of `tracing` has it.
    fn format(&self, keys: &[Key<&'static str>]) -> String {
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

impl RecordOrigin<'static> {
    pub fn new_site(&self, format: &'static str, names: &'static str) -> Site {
        let name = self.span.unwrap_or_default();
        let texts = [self.target, self.file, name, format, names];
        // Neither `log` nor `tracing` tells which function a call is in.
        Site::new(self.kind, self.level, self.line, texts, || "", &[])
    }
}

fn name_of(key: &Key<&'static str>) -> &'static str {
    match key {
        Key::Message => "",
        Key::Field(name) => name.strip_prefix("r#").unwrap_or(name),
    }
}
