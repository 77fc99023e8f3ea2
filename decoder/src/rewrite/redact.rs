//! What `--redact` leaves of the things that describe a run.

use crate::stream::Record;
use ringtape_format::{
    archive::entry::file_name,
    catalog::{Catalog, MAX_ENTRY, Metric, Module, SiteKind},
    run::{RunInfo, fact::*},
    value::{CUT, Value},
};
use std::collections::HashMap;

/// The facts that stay. Any other may be a name or a path, one from a later release too.
const HARMLESS: [&str; 13] = [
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
    CAUSES,
    CAUSES_ABOVE,
    CAUSES_NOTE,
];

pub fn info(info: &RunInfo) -> RunInfo {
    let mut info = info.clone();
    info.facts.retain(|key, _| HARMLESS.contains(&key.as_str()));
    info
}

/// Nothing, but for a panic's backtrace. The texts before that are cut to nothing.
pub fn values(record: &Record<'_, '_>) -> Vec<u8> {
    let panic = record.site.filter(|site| site.kind == SiteKind::Panic);
    let mut payload = Vec::new();
    for value in panic.and_then(|site| site.values(record.payload).ok()).unwrap_or_default() {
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

/// Their entries. A label's value becomes the id of the first metric that has it, so that the
/// metrics stay apart, and those of one span stay together.
pub fn metrics_and_modules(catalog: &Catalog) -> Vec<u8> {
    let (mut entries, mut buffer) = (Vec::new(), vec![0; MAX_ENTRY]);
    let mut stand_ins = HashMap::new();
    for Metric { id, kind, unit, name, labels } in catalog.metrics.values() {
        for label in labels {
            stand_ins.entry(label).or_insert_with(|| format!("#{id}"));
        }
        let labels = Vec::from_iter(labels.iter().map(|it| (&*it.0, &*stand_ins[it])));
        let entry = Metric::write((*id, *kind, *unit), name, &labels, &mut buffer);
        entries.extend(entry.unwrap_or_default());
    }
    for module in catalog.modules.values() {
        let module = Module { path: file_name(&module.path).to_vec(), ..module.clone() };
        entries.extend(module.write(&mut buffer).unwrap_or_default());
    }
    entries
}
