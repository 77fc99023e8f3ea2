//! What is kept about each span while it is open, and about those that have ended inside it.

use super::{
    chain::{EndedChildren, PathTime},
    sample::{Place, ScopeValues},
};
use crate::{
    spans::{Around, Closed, legs::Journey, paths::Path},
    stream::SpanId,
};
use ringtape_format::{catalog::Site, link::Outcome, locks};
use std::ops::Range;

/// Of how many children, and of how many contexts around it, a span has the values.
pub const MAX_SCOPES: usize = 6;
/// How many bytes of each such scope's values a span has.
pub const MAX_VALUES: usize = 256;
/// How many bytes of its own values a span has.
pub const MAX_OWN_VALUES: usize = 1024;

/// The id of no span. It takes less room than an `Option`, of which an [`OpenScope`] would have five.
pub const NO_SPAN: SpanId = SpanId { run: 0, thread: u32::MAX, number: 0 };

/// What is kept about an open span or context.
pub struct OpenScope<'t> {
    pub site: Option<&'t Site>,
    /// The scope's path. Set for a selected span and for the spans inside a selected span.
    pub path: Option<Path>,
    pub is_selected: bool,
    /// Whether what is inside the scope is wanted.
    pub has_details: bool,
    /// The spans around the scope, innermost first. A child may outlive its parent.
    pub above: [SpanId; 3],
    /// The innermost selected span around the scope.
    pub root: SpanId,
    /// The outermost selected span, which has the values of the children. It may be the scope itself.
    pub outermost: SpanId,
    /// How often a thread has entered the scope.
    pub entries: u32,
    pub children: Option<Box<InnerSpans<'t>>>,
}

impl<'t> OpenScope<'t> {
    pub fn new(site: Option<&'t Site>) -> Self {
        let (path, is_selected, has_details, entries, children) = Default::default();
        let (above, root, outermost) = ([NO_SPAN; 3], NO_SPAN, NO_SPAN);
        Self { site, path, is_selected, has_details, above, root, outermost, entries, children }
    }
}

/// What is known of the spans inside one span.
#[derive(Default)]
pub struct InnerSpans<'t> {
    pub chain: EndedChildren,
    pub journey: Journey<'t>,
    /// The first child of each path that has values, with where those are in `bytes`.
    pub first: Vec<(Path, &'t Site, Range<usize>)>,
    pub bytes: Vec<u8>,
    pub outcomes: Vec<(Path, Outcome)>,
    /// The child with the most time of its own, that time, and its values.
    longest: Option<(Path, &'t Site, u64)>,
    longest_values: Vec<u8>,
}

impl<'t> InnerSpans<'t> {
    /// Notes the end of a span at any depth inside, which had `own_time` outside its children.
    pub fn note(
        &mut self,
        closed: &Closed<'t, OpenScope<'t>>,
        path: Path,
        outcome: Outcome,
        own_time: u64,
    ) {
        let has_room = self.outcomes.len() < MAX_SCOPES || outcome != Outcome::default();
        match self.outcomes.iter_mut().find(|it| it.0 == path) {
            Some(known) if known.1 == Outcome::default() => known.1 = outcome,
            None if has_room => self.outcomes.push((path, outcome)),
            _ => {}
        }
        if self.longest.is_none_or(|it| it.2 < own_time) {
            self.longest = closed.span.data.site.map(|site| (path, site, own_time));
            self.longest_values.clear();
            self.longest_values.extend_from_slice(cut(&closed.span.values, MAX_VALUES));
        }
    }

    /// The longest child, if it took most of a span that has this `duration` and these `parts`.
    pub fn main_child(&self, duration: u64, parts: &[PathTime]) -> Option<ScopeValues<'t>> {
        let (path, site, own_time) = self.longest?;
        // The values of a wait for a lock are the recorder's own, which `slowest` puts in words.
        let is_main = !locks::is_wait(site)
            && parts.iter().any(|it| it.0 == path && it.1.min(own_time) > duration / 2);
        let values = || self.longest_values[..].into();
        is_main.then(|| ScopeValues { place: Place::Child(path), site, values: values() })
    }

    pub fn clear(&mut self) {
        self.chain.clear();
        self.journey.clear();
        self.first.clear();
        self.bytes.clear();
        self.outcomes.clear();
        self.longest = None;
    }
}

/// A span's own values, and those of its children and of the scopes around it.
pub fn scopes<'t>(
    closed: &Closed<'t, OpenScope<'t>>,
    around: &mut Around<'t, OpenScope<'t>>,
) -> Vec<ScopeValues<'t>> {
    let (node, Some(own)) = (&closed.span.data, closed.entry.site) else { return Vec::new() };
    let scope = |place, site, values: &[u8]| ScopeValues { place, site, values: values.into() };
    let mut all = vec![scope(Place::Own, own, cut(&closed.span.values, MAX_OWN_VALUES))];
    if let Some(InnerSpans { first, bytes, .. }) = node.children.as_deref() {
        all.extend(first.iter().map(|it| scope(Place::Child(it.0), it.1, &bytes[it.2.clone()])));
    }
    let outer = |span: &crate::spans::Span<OpenScope<'t>>| {
        let site = span.data.site.filter(|it| it.name != own.name && !span.values.is_empty())?;
        Some(scope(Place::Around, site, cut(&span.values, MAX_VALUES)))
    };
    all.extend(node.above.into_iter().filter_map(|id| outer(around.get(id)?)));
    let contexts =
        around.on_thread(&closed.entry).take(MAX_SCOPES).filter(|it| !it.entry.is_span());
    all.extend(contexts.filter_map(|it| outer(&it.span)));
    all
}

pub fn cut(values: &[u8], most: usize) -> &[u8] {
    &values[..values.len().min(most)]
}
