//! What a writer does for a severe event, once the event is in the ring.

use super::Writer;
use crate::{base::stack, ring::severe::SevereCopier};
use ringtape_format::severe::{Context, Severity};

impl Writer {
    /// Copies and counts the event that has just been written, with `values` bytes after its head.
    /// The caller is still inside the gate.
    #[inline(always)]
    pub fn keep(&self, severity: Severity, site: u16, values: usize) {
        let copier = &self.copiers[severity as usize];
        let is_copied = self.copy_last(copier, values).is_some();
        if !is_copied || copier.count(site).is_none() {
            self.keep_with_calls(severity, site, (!is_copied).then_some(values));
        }
    }

    #[inline(always)]
    fn copy_last(&self, copier: &SevereCopier, values: usize) -> Option<()> {
        copier.copy(self.cursor.last_record(values)?, || self.context())
    }

    #[inline(always)]
    fn context(&self) -> Context {
        let span = self.innermost_span();
        Context {
            depth: self.scopes.count() as u32,
            span_number: span.number,
            span_thread: span.thread(),
            number: self.cursor.next_number().wrapping_sub(1),
            anchor: self.anchor.get(),
            cpu: self.cpu.get(),
        }
    }

    /// Counts the event, and copies it to a new page if it is still `uncopied`.
    #[cold]
    #[inline(never)]
    fn keep_with_calls(&self, severity: Severity, site: u16, uncopied: Option<usize>) {
        let copier = &self.copiers[severity as usize];
        stack::with_room(|| {
            let run = self.run.get()?;
            if !copier.has_area() {
                copier.grow(run, severity)?;
            }
            if let Some(values) = uncopied {
                let (thread, copy) = (self.thread.get(), |()| self.copy_last(copier, values));
                let turn = || copier.turn_page(run, &thread).and_then(copy);
                copier.name_page(&thread).and_then(copy).or_else(turn);
            }
            let grown = || copier.grow(run, severity).and_then(|()| copier.count_any(site));
            copier.count_any(site).or_else(grown)
        });
    }
}
