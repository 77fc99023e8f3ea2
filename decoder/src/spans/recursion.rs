//! The inner calls of recursions among `tracing`'s spans. These have no place in a thread's stack,
//! but name their parents in a field.

use crate::{
    source::Trace,
    stream::{FieldReader, Kind, Merge, Selection, SpanId},
};
use foldhash::{HashMap, HashSet};
use ringtape_format::{
    catalog::{Site, SiteKind},
    value::Value,
};

const ID: &str = "span.id";
const PARENT: &str = "span.parent";

fn is_linked_by(site: &Site, link: &str) -> bool {
    site.kind == SiteKind::AsyncSpan && site.fields.iter().any(|field| field.name == link)
}

/// The spans called `name` that lie inside another of that name, which ended in `window`. None if
/// the window chooses among spans in other ways, as it may then leave out the outer one.
pub fn inner_calls(trace: &Trace, name: &str, window: &Selection) -> HashSet<SpanId> {
    let mut inner = HashSet::default();
    let mut sites = trace.runs.iter().flat_map(|run| run.catalog.sites());
    let may_recur = sites.any(|site| site.name == name && is_linked_by(site, PARENT));
    if !may_recur || window.tests_values() || window.tests_threads() || window.tests_sites_or_text()
    {
        return inner;
    }
    let mut readers = HashMap::default();
    // For each open span in or at a call: by its run and field, the outermost such call.
    let mut outermost = HashMap::<(u32, u64), SpanId>::default();
    // For the same spans: that field, and the calls that it is the outermost of.
    let mut open = HashMap::<SpanId, (u64, Vec<SpanId>)>::default();
    let mut merge = Merge::new(trace, &Selection::all().sites(|_, site| is_linked_by(site, ID)));
    while let Some(record) = merge.next() {
        let Some((id, site)) = record.span_id().zip(record.site) else { continue };
        if matches!(record.kind, Kind::Begin { .. }) {
            let links = readers
                .entry((id.run, site.id))
                .or_insert_with(|| [ID, PARENT].map(|link| FieldReader::new(site, link)));
            let [own, parent] =
                links.each_ref().map(|link| match link.as_ref()?.read(record.payload)? {
                    Value::Unsigned(number) => Some(number),
                    _ => None,
                });
            let is_call = site.name == name;
            let outer = parent.and_then(|parent| outermost.get(&(id.run, parent)).copied());
            if let Some((_, calls)) = outer.filter(|_| is_call).and_then(|it| open.get_mut(&it)) {
                calls.push(id);
            }
            if let (Some(own), Some(call)) = (own, outer.or(is_call.then_some(id))) {
                outermost.insert((id.run, own), call);
                open.insert(id, (own, Vec::new()));
            }
        } else if matches!(record.kind, Kind::End { .. })
            && let Some((own, calls)) = open.remove(&id)
        {
            outermost.remove(&(id.run, own));
            if (window.since..=window.until).contains(&record.time) {
                inner.extend(calls);
            }
        }
    }
    inner
}
