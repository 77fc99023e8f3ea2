//! Catalog entries as bytes, for copying some of them into another file.

use crate::{
    catalog,
    schema::{self, Leaf, Types},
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
    Ok(with_length(copy))
}

/// The byte that stands for each value which a [`site_with_types`] leaves out.
pub const LEFT_OUT: u8 = u8::MAX;

/// A site's entry under another id, with other types for its values. A value without a type is the
/// byte [`LEFT_OUT`] in a record, and reads as missing.
pub fn site_with_types(
    entry: &[u8],
    id: u16,
    leaves: &[Option<Leaf>],
) -> Result<Vec<u8>, Malformed> {
    let mut reader = Reader(entry);
    reader.take(9)?;
    reader.packed()?;
    (0..5).try_for_each(|_| reader.bytes().map(drop))?;
    reader.list(Reader::bytes)?;
    let (mut copy, mut types) = (entry[..entry.len() - reader.0.len()].to_vec(), Types::default());
    copy[5..7].copy_from_slice(&id.to_le_bytes());
    for leaf in leaves {
        types.read(&mut reader)?;
        match *leaf {
            Some(leaf) => copy.put_u8(leaf as u8),
            None => {
                // An enum without variants can only be cut short.
                copy.put_u8(schema::ENUM);
                copy.put_packed(0);
            }
        }
    }
    copy.put(reader.0);
    Ok(with_length(copy))
}

fn with_length(mut entry: Vec<u8>) -> Vec<u8> {
    let len = entry.len() as u32 - 4;
    entry[..4].copy_from_slice(&len.to_le_bytes());
    entry
}
