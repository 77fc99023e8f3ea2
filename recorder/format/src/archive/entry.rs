//! Catalog entries as bytes, for copying some of them into another file.

use crate::{
    catalog,
    wire::{Malformed, Put, Reader},
};

/// What an entry describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    /// The site with this id.
    Site(u16),
    /// A metric.
    Metric,
    /// A module.
    Module,
    /// A thread's final counts.
    EndedThread,
    /// When a thread began or ended.
    Lifetime,
    /// A target, or something that this release does not know.
    Other,
}

/// What one of the [entries](catalog::entries) describes.
pub fn kind(entry: &[u8]) -> EntryKind {
    match entry.get(4..).unwrap_or_default() {
        [catalog::SITE, low, high, ..] => EntryKind::Site(u16::from_le_bytes([*low, *high])),
        [catalog::METRIC, ..] => EntryKind::Metric,
        [catalog::MODULE, ..] => EntryKind::Module,
        [catalog::ENDED_THREAD, ..] => EntryKind::EndedThread,
        [catalog::LIFETIME, ..] => EntryKind::Lifetime,
        _ => EntryKind::Other,
    }
}

/// The last part of a path from any system.
pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|byte| b"/\\".contains(byte)).next().unwrap_or_default()
}

/// A site's entry with other texts. `texts` are the target, the file, the function, the name and
/// the format string, and `names` are those of its values.
pub fn site_with_texts(
    entry: &[u8],
    texts: [&str; 5],
    names: &[String],
) -> Result<Vec<u8>, Malformed> {
    let mut reader = Reader(entry);
    // The length, the kind, the id, what it records and the level; then the line.
    reader.take(9)?;
    reader.packed()?;
    let mut copy = entry[..entry.len() - reader.0.len()].to_vec();
    for text in texts {
        reader.bytes()?;
        copy.put_str(text);
    }
    reader.list(Reader::bytes)?;
    copy.put_packed(names.len() as u64);
    names.iter().for_each(|name| copy.put_str(name));
    copy.put(reader.0);
    let len = copy.len() as u32 - 4;
    copy[..4].copy_from_slice(&len.to_le_bytes());
    Ok(copy)
}
