//! What events refer to: sites, metrics, modules, threads that ended, and targets.
//!
//! The catalog is a list of entries that only grows. Each is a four-byte length, a kind byte and
//! a body. A reader skips kinds that it does not know, and bytes after the fields that it knows.

mod metric;
mod outline;
mod site;

pub use {metric::*, outline::SiteOutline, site::*};

use crate::{
    backtrace::{self, Symbol},
    batch::Thread,
    print::Plan,
    value::StackFrame,
    wire::{Malformed, Put, Reader, SliceWriter},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

pub(crate) const SITE: u8 = 1;
pub(crate) const METRIC: u8 = 2;
pub(crate) const MODULE: u8 = 3;
pub(crate) const ENDED_THREAD: u8 = 4;
const TARGET: u8 = 5;
pub(crate) const NAMES: u8 = 9;
const LITERAL: u8 = 12;
pub(crate) const LIFETIME: u8 = 13;

/// The longest entry, in bytes.
pub const MAX_ENTRY: usize = 60 << 10;

/// Writes one entry into `buffer`, unless it does not fit or `body` gives up.
pub(crate) fn write_entry(
    buffer: &mut [u8],
    kind: u8,
    body: impl FnOnce(&mut dyn Put) -> bool,
) -> Option<&[u8]> {
    let mut out = SliceWriter::new(buffer);
    out.put(&[0, 0, 0, 0, kind]);
    let entry = body(&mut out).then(|| out.finish())??;
    let len = entry.len() as u32 - 4;
    entry[..4].copy_from_slice(&len.to_le_bytes());
    (entry.len() <= MAX_ENTRY).then_some(entry)
}

/// The entries in `bytes`, each with its length in front. It ends at one that is cut short.
pub fn entries(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = Reader(bytes).u32().ok().filter(|&len| len > 0)?;
        bytes.split_off(..(len as usize).checked_add(4)?)
    })
}

/// An executable or shared library that was loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module<B = Vec<u8>> {
    /// The id by which frames name the module.
    pub id: u16,
    /// What was added to the addresses in the module's file to load it.
    pub bias: u64,
    /// The addresses that the module took in memory.
    pub range: std::ops::Range<u64>,
    /// The module's build id, or nothing.
    pub build_id: B,
    /// Where the module's file was.
    pub path: B,
}

impl<B: AsRef<[u8]>> Module<B> {
    /// Writes the module's entry.
    pub fn write<'b>(&self, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        write_entry(buffer, MODULE, |out| {
            out.put(&self.id.to_le_bytes());
            [self.bias, self.range.start, self.range.end].iter().for_each(|&at| out.put_packed(at));
            out.put_bytes(self.build_id.as_ref());
            out.put_bytes(self.path.as_ref());
            true
        })
    }
}

impl Module {
    fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (id, bias, range) =
            (reader.u16()?, reader.packed()?, reader.packed()?..reader.packed()?);
        Ok(Self { id, bias, range, build_id: reader.bytes()?.into(), path: reader.bytes()?.into() })
    }
}

/// A thread's final counts, which outlive its events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EndedThread {
    /// The thread.
    pub thread: Thread,
    /// How many records the thread wrote.
    pub written: u64,
    /// How many records the thread could not write.
    pub dropped: u64,
}

impl EndedThread {
    /// Writes the thread's entry.
    pub fn write<'b>(&self, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        write_entry(buffer, ENDED_THREAD, |out| {
            self.thread.write(out);
            out.put_packed(self.written);
            out.put_packed(self.dropped);
            true
        })
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let thread = Thread::read(reader)?;
        Ok(Self { thread, written: reader.packed()?, dropped: reader.packed()? })
    }
}

/// When a thread recorded, on the monotonic clock. It tells a reader in which time the thread's lost
/// records cannot lie. A thread has one entry for each end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lifetime {
    /// When the thread wrote its first record, or zero if that is not known.
    pub began: u64,
    /// When the thread ended, or zero.
    pub ended: u64,
}

impl Lifetime {
    /// Writes the entry of the thread with this serial number.
    pub fn write<'b>(&self, serial: u32, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        write_entry(buffer, LIFETIME, |out| {
            [serial.into(), self.began, self.ended].iter().for_each(|&it| out.put_packed(it));
            true
        })
    }
}

/// Writes the entry that says that a site with this target was reached.
pub fn write_target<'b>(target: &str, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
    write_text(TARGET, target, buffer)
}

/// Writes the entry which says that `text` stands in the program's source.
pub fn write_literal<'b>(text: &str, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
    write_text(LITERAL, text, buffer)
}

fn write_text<'b>(kind: u8, text: &str, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
    write_entry(buffer, kind, |out| {
        out.put_str(text);
        true
    })
}

/// The entries of one run, parsed.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    sites: Vec<Option<Arc<Site>>>,
    /// The metrics, by id.
    pub metrics: BTreeMap<u16, Metric>,
    /// The modules, by id.
    pub modules: BTreeMap<u16, Module>,
    /// The functions at the frames of the run's backtraces, if the file was given them.
    pub names: BTreeMap<StackFrame, Vec<Symbol>>,
    /// The final counts of ended threads, by serial number. Only the first few thousand threads that
    /// end are listed.
    pub ended_threads: BTreeMap<u32, EndedThread>,
    /// When each thread recorded, by serial number, for the first few thousand threads.
    pub lifetimes: BTreeMap<u32, Lifetime>,
    /// The targets of all sites that were reached, on or off. Empty if the file does not list them.
    pub targets: BTreeSet<String>,
    /// Names, keys and targets that are known to stand in the program's source.
    pub literals: BTreeSet<String>,
}

impl Catalog {
    /// Adds the entries in `bytes`; adding one twice does no harm. An error costs only the bad ones.
    pub fn extend(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        self.extend_within(bytes, &mut { usize::MAX })
    }

    /// As [`extend`](Self::extend), but takes about the memory that the entries need from `room`,
    /// and stops when there is none: parsed, an entry can be dozens of times as large.
    pub fn extend_within(&mut self, bytes: &[u8], room: &mut usize) -> Result<(), Malformed> {
        let (mut result, mut left) = (Ok(()), bytes.len());
        for entry in entries(bytes) {
            left -= entry.len();
            if *room == 0 {
                return Err(Malformed("the entries need far more memory than the file explains"));
            }
            result = result.and(self.add(entry).map(|taken| *room = room.saturating_sub(taken)));
        }
        result.and(if left == 0 { Ok(()) } else { Err(Malformed::SHORT) })
    }

    /// Adds one entry. Returns about how many bytes of memory that took.
    fn add(&mut self, entry: &[u8]) -> Result<usize, Malformed> {
        if entry.len() > MAX_ENTRY {
            return Err(Malformed("a catalog entry is longer than 60 KiB"));
        }
        let reader = &mut Reader(&entry[4..]);
        let mut parts = 0;
        match reader.u8()? {
            SITE => {
                let site = Site::read(reader)?;
                let index = usize::from(site.id);
                if self.site(site.id).is_none() {
                    let slots = index.saturating_sub(self.sites.len()) / 4;
                    parts = site.plan.as_ref().map_or(0, Plan::size)
                        + site.template.pieces.len()
                        + site.types.nodes.len()
                        + slots
                        + entry.len() / 32;
                }
                self.sites.resize(self.sites.len().max(index + 1), None);
                self.sites[index].get_or_insert_with(|| Arc::new(site));
            }
            METRIC => {
                if let Some(metric) = Metric::read(reader)? {
                    let size = 1 + metric.labels.len();
                    parts = self.metrics.insert(metric.id, metric).map_or(size, |_| 0);
                }
            }
            MODULE => {
                self.modules.extend([Module::read(reader).map(|module| (module.id, module))?])
            }
            NAMES => {
                let (frame, symbols) = backtrace::read_names(reader)?;
                // Of several files, one may be redacted, or made from a stripped binary.
                let detail = |all: &[Symbol]| all.iter().map(|it| 1 + it.file.len()).sum::<usize>();
                let known = self.names.entry(frame).or_default();
                if detail(&symbols) > detail(known) {
                    (parts, *known) = (symbols.len(), symbols);
                }
            }
            ENDED_THREAD => {
                let ended = EndedThread::read(reader)?;
                self.ended_threads.insert(ended.thread.serial, ended);
            }
            LIFETIME => {
                let (serial, began, ended) = (reader.number()?, reader.packed()?, reader.packed()?);
                let known = self.lifetimes.entry(serial).or_default();
                *known = Lifetime { began: began.max(known.began), ended: ended.max(known.ended) };
            }
            TARGET => parts = self.targets.insert(reader.string()?).into(),
            LITERAL => parts = self.literals.insert(reader.string()?).into(),
            _ => {}
        }
        Ok(parts * 160)
    }

    /// The site with this id.
    #[inline]
    pub fn site(&self, id: u16) -> Option<&Arc<Site>> {
        self.sites.get(usize::from(id))?.as_ref()
    }

    /// Every site, by id.
    pub fn sites(&self) -> impl Iterator<Item = &Arc<Site>> {
        self.sites.iter().flatten()
    }
}
