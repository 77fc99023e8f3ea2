//! Showing the last events of a running program, again and again.

use super::window::Window;
use crate::view::{
    job::{REST, Reader},
    row::Place,
};
use ringtape_decoder::Filter;
use std::time::Instant;

pub struct Following {
    /// The edition of the trace which was last read.
    edition: u64,
    /// The lines that are being read, and since when.
    next: Option<(Window, Instant)>,
    rested: Instant,
}

impl Following {
    pub fn new(reader: &Reader) -> Self {
        Self { edition: reader.edition, next: None, rested: Instant::now() }
    }

    /// Replaces the `shown` lines once those of a later trace have all come. Returns false when there will be no more.
    pub fn keep_up(&mut self, shown: &mut Window, reader: &Reader, filter: &Filter) -> bool {
        self.next.iter_mut().for_each(|(window, _)| window.take_in(reader));
        if let Some((window, started)) = self.next.take_if(|it| !it.0.is_filling()) {
            (*shown, self.rested) = (window, Instant::now() + started.elapsed() * REST);
        }
        let is_alive = reader.trace.is_alive();
        if self.next.is_none()
            && self.edition != reader.edition
            && (self.rested <= Instant::now() || !is_alive)
        {
            self.next = Some((Window::new(reader, filter.clone(), Place::Last), Instant::now()));
            self.edition = reader.edition;
        }
        is_alive || self.next.is_some()
    }
}
