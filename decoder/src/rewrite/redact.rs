//! What `--redact` leaves of the things that describe a run: of text, only the program's source.

use crate::stream::text_of;
use ringtape_format::{
    archive::entry::{LEFT_OUT, file_name, site_with_texts, site_with_types},
    archive::parts::REDACTED_FACT,
    catalog::{Catalog, MAX_ENTRY, Metric, Module, Site, SiteKind},
    filter, locks,
    run::{RunInfo, fact::*},
    schema::Leaf,
    template::literally,
    value::{CUT, Value},
    wire::Put,
};
use std::collections::{BTreeSet, HashMap, HashSet};

/// The facts that stay. Any other fact may be a name or a path, a fact from a later release included.
const HARMLESS: [&str; 15] = [
    PROGRAM,
    BUILD_ID,
    PLATFORM,
    RECORDER,
    CLOCK,
    STORAGE,
    WHEN_FULL,
    CPU_TIME,
    PARENT_RUN,
    POLLS,
    FAILURES,
    CAUSES,
    CAUSES_ABOVE,
    CAUSES_NOTE,
    STACKS_ABOVE,
];

pub fn info(info: &RunInfo) -> RunInfo {
    let mut info = info.clone();
    info.facts.retain(|key, _| HARMLESS.contains(&key.as_str()));
    info.facts.insert(REDACTED_FACT.into(), "yes".into());
    info
}

/// For each of a site's values, the type of what stays of it: a label's stand-in, or the nanoseconds
/// of `start:` or `deadline:`.
fn kept_types(site: &Site) -> impl Iterator<Item = Option<Leaf>> {
    let timetable = site.before_at().or(site.deadline_at()).unwrap_or(usize::MAX);
    site.fields.iter().enumerate().map(move |(at, field)| match field.is_label {
        _ if at >= timetable => Some(Leaf::U64),
        Some(true) => Some(Leaf::Str),
        _ => None,
    })
}

/// The values that stay of a record: none but a panic's backtrace. The texts before the backtrace are
/// cut to nothing.
fn backtrace_only(site: &Site, values: &[u8]) -> Vec<u8> {
    let values = (site.kind == SiteKind::Panic).then(|| site.values(values).unwrap_or_default());
    let mut payload = Vec::new();
    for value in values.unwrap_or_default() {
        match value {
            Value::Str(_) | Value::Text(_) => payload.extend(CUT.to_le_bytes()),
            Value::Backtrace(kept) => {
                let head = kept.part.len() as u16 | if kept.cut { CUT } else { 0 };
                payload.extend(head.to_le_bytes().iter().chain(kept.part));
            }
            _ => break,
        }
    }
    payload
}

/// Writes catalog entries in which each name that the program made at run time has a number in
/// its place. Equal names get equal numbers, so a span still finds its histogram.
pub struct Redactor<'a> {
    catalog: &'a Catalog,
    /// The names that macros gave to spans and tables. In version 1 nothing else marks them.
    macro_names: HashSet<&'a str>,
    stand_ins: HashMap<&'a str, String>,
    /// By a site with labels, `start:` or `deadline:`: the id of its twin, whose records have only
    /// those values. The site itself keeps its types, as the snapshot may be read beside its source.
    twins: HashMap<u16, u16>,
}

/// The texts of a site that a [`Redactor`] looks for among the literals.
pub fn names_of_site(site: &Site) -> impl Iterator<Item = &str> {
    let keys = site.fields.iter().map(|field| &*field.name);
    keys.chain([&*site.target, &site.file]).chain(forms_of(&site.name))
}

/// The texts of a metric that a [`Redactor`] looks for among the literals.
pub fn names_of_metric(metric: &Metric) -> impl Iterator<Item = &str> {
    metric.labels.iter().map(|(key, _)| &**key).chain(forms_of(&metric.name))
}

/// A name, and if it is that of a lock's waits, the lock's own name.
fn forms_of(name: &str) -> impl Iterator<Item = &str> {
    name.strip_prefix(locks::NAME_PREFIX).into_iter().chain([name])
}

/// Only a macro knows its function. Bridges and locks make their sites at run time.
fn is_from_macro(site: &Site) -> bool {
    !site.function.is_empty()
}

impl<'a> Redactor<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        let macro_names =
            catalog.sites().filter(|it| is_from_macro(it)).map(|it| &*it.name).collect();
        let keeping = catalog.sites().filter(|it| kept_types(it).any(|it| it.is_some()));
        // A program gives out its ids from below, and may still be running.
        let free = (1..u16::MAX).rev().filter(|&id| catalog.site(id).is_none());
        let twins = keeping.map(|it| it.id).zip(free).collect();
        let mut redactor = Self { catalog, macro_names, stand_ins: HashMap::new(), twins };
        for (_, value) in catalog.metrics.values().flat_map(|it| &it.labels) {
            redactor.stand_in(value);
        }
        redactor
    }

    /// The site and the values that a record of a site gets in place of its own.
    pub fn record(&self, id: u16, values: &[u8]) -> (u16, Vec<u8>) {
        let Some(site) = self.catalog.site(id) else { return (id, Vec::new()) };
        let Some(&twin) = self.twins.get(&id) else { return (id, backtrace_only(site, values)) };
        let mut payload = Vec::new();
        for (kept, value) in kept_types(site).zip(site.values(values).unwrap_or_default()) {
            match (kept, value) {
                (None, _) => payload.push(LEFT_OUT),
                (Some(Leaf::U64), Value::Unsigned(nanos)) => payload.put_packed(nanos),
                (Some(Leaf::U64), _) | (_, Value::Missing) => break,
                // A value that has no totals of its own is cut to nothing.
                (_, label) => {
                    let text = self.stand_ins.get(&*text_of(&label)).map_or("", String::as_str);
                    let head = if text.is_empty() { CUT } else { text.len() as u16 };
                    payload.extend(head.to_le_bytes().iter().chain(text.as_bytes()));
                }
            }
        }
        (twin, payload)
    }

    fn is_literal(&self, text: &str) -> bool {
        text.is_empty() || self.catalog.literals.contains(text) || self.macro_names.contains(text)
    }

    fn stand_in(&mut self, text: &'a str) -> String {
        let next = self.stand_ins.len() + 1;
        self.stand_ins.entry(text).or_insert_with(|| format!("#{next}")).clone()
    }

    fn name(&mut self, name: &'a str) -> String {
        if forms_of(name).any(|form| self.is_literal(form)) {
            return name.to_owned();
        }
        let prefix = if name.starts_with(locks::NAME_PREFIX) { locks::NAME_PREFIX } else { "" };
        prefix.to_owned() + &self.stand_in(name)
    }

    /// The entry of `site` in place of its own `entry`, and that of any twin.
    pub fn site(&mut self, site: &'a Site, entry: &[u8]) -> Vec<u8> {
        let is_ours = site.kind == SiteKind::Panic || site.target == locks::TARGET;
        let target = match is_ours || filter::is_within(&site.function, &site.target) {
            true => site.target.clone(),
            false => self.name(&site.target),
        };
        let file = match is_from_macro(site) || self.is_literal(&site.file) {
            true => String::from_utf8_lossy(file_name(site.file.as_bytes())),
            false => "".into(),
        };
        let (mut format, mut keys) = (site.own_format().to_owned(), Vec::new());
        for late in &site.fields[..site.late_count()] {
            keys.push(if is_from_macro(site) { late.name.clone() } else { self.name(&late.name) });
        }
        for (position, field) in site.own_fields() {
            // A bridge writes each key into the format string like this.
            let printed = |key: &str| format!("{}={{{position}:?}}", literally(key));
            let is_bridged = !is_from_macro(site) && format.contains(&printed(&field.name));
            let key = if is_bridged { self.name(&field.name) } else { field.name.clone() };
            format = format.replace(&printed(&field.name), &printed(&key));
            keys.push(key);
        }
        let texts = [&*target, &file, &site.function, &self.name(&site.name), &format];
        let entry = site_with_texts(entry, texts, &keys).unwrap_or_default();
        let types = Vec::from_iter(kept_types(site));
        let twin =
            self.twins.get(&site.id).and_then(|&id| site_with_types(&entry, id, &types).ok());
        [entry, twin.unwrap_or_default()].concat()
    }

    /// The entries of the metrics and the modules. Every label's value gets a number, as it may be a
    /// number itself.
    pub fn metrics_and_modules(&mut self) -> Vec<u8> {
        let (mut entries, mut buffer) = (Vec::new(), vec![0; MAX_ENTRY]);
        for Metric { id, kind, unit, name, labels } in self.catalog.metrics.values() {
            let labels = labels.iter().map(|(key, value)| (self.name(key), self.stand_in(value)));
            let labels = BTreeSet::from_iter(labels);
            let labels = Vec::from_iter(labels.iter().map(|(key, value)| (&**key, &**value)));
            let entry = Metric::write(*id, *kind, *unit, &self.name(name), &labels, &mut buffer);
            entries.extend(entry.unwrap_or_default());
        }
        for module in self.catalog.modules.values() {
            let module = Module { path: file_name(&module.path).to_vec(), ..module.clone() };
            entries.extend(module.write(&mut buffer).unwrap_or_default());
        }
        entries
    }
}
