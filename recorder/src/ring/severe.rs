//! A thread's copies of its events of one severity, which its ring cannot overwrite.

use crate::{
    base::{memory::Arena, refusal::Refusal},
    run::{
        Run,
        catalog::{CATALOG, Catalog},
        severe_room::{self, Area},
        site_ends::CopyMarks,
        space::{Purpose, Words},
    },
};
use ringtape_format::{
    batch::Thread,
    run::Limit,
    severe::{
        Context, Severity, counts,
        page::{Contents, Page},
    },
};
use ringtape_store::sys;
use std::{cell::Cell, sync::atomic::AtomicU64};

pub struct SevereCopier {
    page: Cell<Page<'static, AtomicU64>>,
    /// The open page, while it has yet to be told the thread's new name.
    unnamed: Cell<Option<Page<'static, AtomicU64>>>,
    /// Copies of `area`'s counts and marks, so that counting need not test for `None`.
    counts: Cell<Words>,
    marks: Cell<&'static [CopyMarks]>,
    area: Cell<Option<Area>>,
    refusal: Refusal,
}

impl SevereCopier {
    pub const fn new() -> Self {
        let (page, counts) = (Cell::new(Page::NONE), Cell::new(&[] as Words));
        Self {
            page,
            unnamed: Cell::new(None),
            counts,
            marks: Cell::new(&[]),
            area: Cell::new(None),
            refusal: Refusal::new(),
        }
    }

    /// Forgets the copier's area.
    pub fn forget(&self) {
        self.page.set(Page::NONE);
        self.unnamed.set(None);
        self.counts.set(&[]);
        self.area.set(None);
    }

    /// Copies the record in these words, if the open page has room.
    #[inline(always)]
    pub fn copy(
        &self,
        record: impl ExactSizeIterator<Item = u64>,
        context: impl FnOnce() -> Context,
    ) -> Option<()> {
        self.page.get().add(record, context).map(|page| self.page.set(page))
    }

    /// Counts the event that has just been copied, unless it is its site's first.
    #[inline(always)]
    pub fn count(&self, site: u16) -> Option<()> {
        let (page, index) = (self.page.get(), counts::add(self.counts.get(), site)?);
        if let Some(marks) = self.marks.get().get(index) {
            marks.set_last(page);
        }
        Some(())
    }

    /// As [`count`](Self::count), for any event, unless there is no room for its site.
    pub fn count_any(&self, site: u16) -> Option<()> {
        let mut area = self.area.get()?;
        area.sites.add(site, self.page.get()).map(|()| self.area.set(Some(area)))
    }

    pub fn has_area(&self) -> bool {
        !self.counts.get().is_empty()
    }

    /// Notes that the thread has a new name. The name waits for the next copy, so that renaming alone
    /// evicts nothing.
    pub fn note_new_name(&self) {
        let page = self.page.replace(Page::NONE);
        self.unnamed.set(self.unnamed.get().or(Some(page)));
    }

    /// Goes on in the open page, if only a new name was in the way.
    pub fn name_page(&self, thread: &Thread) -> Option<()> {
        self.unnamed.take()?.name(thread).map(|page| self.page.set(page))
    }

    /// Opens the next page. That takes only stores, unless the sites' first and last copies have
    /// outgrown their room.
    pub fn turn_page(&self, run: &Run, thread: &Thread) -> Option<()> {
        let mut area = self.area.get()?;
        let next = area.next_page();
        if area.sites.has_any_in(next) {
            let add_pages = |len| {
                let _errno = sys::KeepErrno::now();
                severe_room::add_saved_pages(CATALOG.lock()?.space_of(run)?, len)
            };
            if area.sites.save(next, &add_pages).is_none() {
                run.note_limit(Limit::Severe);
            }
        }
        let page = area.open_page(thread);
        self.area.set(Some(area));
        page.map(|page| self.page.set(page))
    }

    /// Takes an area, or a larger block of counts if the copier has an area. A refusal is noted in the
    /// file.
    #[cold]
    pub fn grow(&self, run: &Run, severity: Severity) -> Option<()> {
        if self.refusal.holds() {
            return None;
        }
        let grown = self.take_room(run, severity, Purpose::Severe);
        if grown.is_none() {
            run.note_limit(Limit::Severe);
            self.refusal.remember();
        }
        grown
    }

    /// Takes an area ahead of need, from the room that rings may have.
    pub fn warm(&self, run: &Run, severity: Severity) {
        if !self.has_area() {
            self.take_room(run, severity, Purpose::Ring);
        }
    }

    fn take_room(&self, run: &Run, severity: Severity, purpose: Purpose) -> Option<()> {
        let _errno = sys::KeepErrno::now();
        let mut catalog = CATALOG.lock()?;
        let (room, space, arena) = catalog.severe_room_of(run, severity)?;
        // Each `Area` is made in a call of its own, whose frame is gone while the file grows.
        if self.has_area() {
            let len = 2 * size_of_val(self.counts.get());
            return self.move_counts(severe_room::add_block(space, Contents::Counts, len)?, arena);
        }
        if self.set_area(&mut || room.take_idle_area()).is_some() {
            return Some(());
        }
        let words = room.add_area(space, purpose)?;
        self.set_area(&mut || Area::new(words, arena))
    }

    fn move_counts(&self, counts: Words, arena: &mut Arena) -> Option<()> {
        let mut area = self.area.get()?;
        self.set_area(&mut || area.sites.move_counts(counts, arena).map(|()| area))
    }

    fn set_area(&self, area: &mut dyn FnMut() -> Option<Area>) -> Option<()> {
        let area = area()?;
        self.counts.set(area.sites.counts);
        self.marks.set(area.sites.marks);
        self.area.set(Some(area));
        Some(())
    }

    /// Gives the area back, for a thread that ends. The thread's copies stay.
    pub fn release(&self, catalog: &mut Catalog, run: &Run, severity: Severity) {
        let area = self.area.get();
        self.forget();
        if let Some((area, (room, space, _))) = area.zip(catalog.severe_room_of(run, severity)) {
            room.give_back(space, area);
        }
    }
}
