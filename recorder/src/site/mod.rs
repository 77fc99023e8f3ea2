//! A call site: one static that says whether it is on, and what its records are called.

mod by_target;
mod joined;
pub mod switchboard;
#[allow(unsafe_code)]
mod ticket;

pub use by_target::SitesByTarget;
pub use joined::Joined;
pub use ticket::Ticket;

use crate::{
    base::{
        buffer::Buffer,
        gate::rarely,
        levels::{ENABLED, is_compiled_in},
        refusal::Refusal,
    },
    run::{
        self,
        catalog::{CATALOG, Catalog},
    },
    value::{ValueSpec, Values},
};
use ringtape_format::{
    catalog::{SiteKind, SiteSource},
    filter,
    level::Level,
    severe::Severity,
};
use std::{
    ptr,
    sync::atomic::{AtomicPtr, AtomicU8, AtomicU32, AtomicU64, AtomicUsize, Ordering::*},
};
use switchboard::{BOARD, Switch};

/// Added to the key of a severe site, so that only a path that keeps its events admits them.
pub const SEVERE_KEY: u64 = 1 << 62;

/// A call site. The macros make one for each use.
#[repr(C, align(32))]
pub struct Site {
    /// The first form's signature plus the epoch, or zero. It changes under the switchboard's lock.
    key: AtomicU64,
    /// What a [`Ticket`] for the slow path finds in the key's place.
    no_key: AtomicU64,
    /// The site's switch. Never null, and valid for ever.
    switch: AtomicPtr<AtomicU8>,
    forms: Form,
    pub(crate) source: SiteSource<'static>,
    /// Returns the path of an item that is declared at the site.
    marker: fn() -> &'static str,
    pub(crate) specs: &'static [ValueSpec],
    pub(crate) is_print: bool,
    pub(crate) severity: Option<Severity>,
    /// When the catalog last had no room for the site.
    id_refusal: Refusal,
    /// When the switchboard last had no room for the site, and what its switch would then have been.
    switch_refusal: Refusal,
    spare_switch: AtomicU8,
}

/// The id that a site has with one list of value types. Generic code adds more.
struct Form {
    /// Zero until `id` is set.
    signature: AtomicUsize,
    /// Wider than it need be, which saves an instruction.
    id: AtomicU32,
    next: AtomicPtr<Form>,
}

impl Form {
    const fn new(signature: usize, id: u16, next: *mut Form) -> Self {
        let (signature, id) = (AtomicUsize::new(signature), AtomicU32::new(id as u32));
        Self { signature, id, next: AtomicPtr::new(next) }
    }
}

/// The switch of every site that has none of its own.
static UNASKED: AtomicU8 = AtomicU8::new(Switch::ASK.0);

impl Site {
    /// `texts` are the target, the file, the name, the format string and the fields.
    pub const fn new(
        kind: SiteKind,
        level: Level,
        line: u32,
        texts: [&'static str; 5],
        marker: fn() -> &'static str,
        specs: &'static [ValueSpec],
    ) -> Self {
        let [target, file, name, format, fields] = if ENABLED { texts } else { [""; 5] };
        Self {
            key: AtomicU64::new(0),
            no_key: AtomicU64::new(0),
            switch: AtomicPtr::new(ptr::from_ref(&UNASKED).cast_mut()),
            forms: Form::new(0, 0, ptr::null_mut()),
            source: SiteSource { kind, level, line, target, file, name, format, fields },
            marker,
            specs,
            is_print: false,
            severity: Severity::of(kind, level),
            id_refusal: Refusal::new(),
            switch_refusal: Refusal::new(),
            spare_switch: AtomicU8::new(Switch::ASK.0),
        }
    }

    /// The same site for `debug_print!`.
    pub const fn printing(mut self) -> Self {
        self.is_print = true;
        self
    }

    /// The same site once for each level, for a level that is known only at run time.
    pub const fn at_each_level(self) -> [Self; 11] {
        let SiteSource { kind, line, target, file, name, format, fields, .. } = self.source;
        let mut sites =
            [const { Self::new(SiteKind::Event, Level::Fatal, 0, [""; 5], || "", &[]) }; 11];
        let mut index = 0;
        while index < sites.len() {
            let texts = [target, file, name, format, fields];
            sites[index] = Self::new(kind, Level::ALL[index], line, texts, self.marker, self.specs);
            index += 1;
        }
        sites
    }

    /// The site among [`at_each_level`](Self::at_each_level) for `level`, if that is compiled in.
    #[inline(always)]
    pub fn at(sites: &[Self; 11], level: Level) -> Option<&Self> {
        is_compiled_in(level).then(|| &sites[level as usize - 1])
    }

    #[inline(always)]
    #[allow(unsafe_code)]
    fn switch(&self) -> &'static AtomicU8 {
        // SAFETY: `switch` points to `UNASKED` or into the switchboard, which is never unmapped.
        unsafe { &*self.switch.load(Acquire) }
    }

    /// What the site's switch says now.
    #[inline(always)]
    pub(crate) fn read_switch(&self) -> Switch {
        // This load orders the key, which is set before the switch.
        Switch(self.switch().load(Acquire))
    }

    /// The site's own switch, which `make` provides the first time. The caller holds the switchboard.
    pub(crate) fn own_switch(
        &self,
        make: impl FnOnce() -> Option<&'static AtomicU8>,
    ) -> Option<&'static AtomicU8> {
        if ptr::eq(self.switch(), &UNASKED) {
            self.switch.store(ptr::from_ref(make()?).cast_mut(), Release);
        }
        Some(self.switch())
    }

    /// For a site that can have no switch of its own: what it was last told, unless that is stale.
    #[inline]
    pub(crate) fn spare_switch(&self) -> Option<Switch> {
        let switch = self.switch_refusal.holds().then(|| Switch(self.spare_switch.load(Relaxed)));
        switch.filter(|&switch| switch != Switch::ASK)
    }

    /// Whether the site has no id for the values with this signature, and it is too soon to ask again.
    #[inline]
    pub(crate) fn is_refused(&self, signature: usize) -> bool {
        self.id_refusal.holds() && self.known_id(signature).is_none()
    }

    /// Makes the key that of the run in progress. The caller holds the switchboard.
    fn renew_key(&self) {
        let signature = self.forms.signature.load(Acquire) as u64;
        let run = run::current().filter(|_| signature != 0);
        let own = signature.wrapping_add(self.severity.map_or(0, |_| SEVERE_KEY));
        self.key.store(run.map_or(0, |run| run.epoch.wrapping_add(own)), Release);
    }

    /// The signature of the site's first form, once it has one.
    #[cfg(any(feature = "log", feature = "tracing"))]
    #[inline(always)]
    pub(crate) fn first_signature(&self) -> Option<usize> {
        Some(self.forms.signature.load(Acquire)).filter(|&signature| signature != 0)
    }

    /// The site's id for the values with this signature, if it has one.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub(crate) fn known_id(&self, signature: usize) -> Option<u16> {
        let mut form = &self.forms;
        while form.signature.load(Acquire) != signature {
            rarely();
            // SAFETY: further forms are in an arena that is never freed.
            form = unsafe { form.next.load(Acquire).as_ref() }?;
        }
        Some(form.id.load(Relaxed) as u16)
    }

    /// The site's id for these values. The first call puts the site in the catalog.
    #[inline]
    pub(crate) fn id(&self, values: &dyn Values, signature: usize) -> Option<u16> {
        self.known_id(signature).or_else(|| self.register(values, signature))
    }

    #[cold]
    #[inline(never)]
    fn register(&self, values: &dyn Values, signature: usize) -> Option<u16> {
        if self.id_refusal.holds() {
            return None;
        }
        let _errno = ringtape_store::sys::KeepErrno::now();
        let mut catalog = CATALOG.lock()?;
        if let Some(id) = self.known_id(signature) {
            return Some(id);
        }
        let Some(id) = catalog.add_site(|id, buffer| self.write_entry(id, values, buffer)) else {
            self.id_refusal.remember();
            return None;
        };
        self.note_literals(&mut catalog);
        if self.forms.signature.load(Relaxed) == 0 {
            self.forms.id.store(id.into(), Relaxed);
            self.forms.signature.store(signature, Release);
            drop(catalog);
            if let Some(_board) = BOARD.lock() {
                self.renew_key();
            }
        } else {
            let form = Form::new(signature, id, self.forms.next.load(Relaxed));
            let form = catalog.arena.leak(form)?;
            self.forms.next.store(form, Release);
        }
        Some(id)
    }

    /// Readers take a macro's texts to be from the source, but for a target other than its module.
    fn note_literals(&self, catalog: &mut Catalog) {
        let SiteSource { target, file, name, .. } = self.source;
        if self.function().is_empty() {
            catalog.note_literal(file);
            catalog.note_literal(name);
        }
        if !filter::is_within(self.function(), target) {
            catalog.note_literal(target);
        }
    }

    pub(crate) fn write_entry<'b>(
        &self,
        id: u16,
        values: &dyn Values,
        buffer: &'b mut [u8],
    ) -> Option<&'b [u8]> {
        let is_span = matches!(self.source.kind, SiteKind::Span | SiteKind::AsyncSpan);
        let name = if is_span { self.span_name() } else { self.source.name };
        let source = SiteSource { name, ..self.source };
        let mut named = Buffer::borrow()?;
        let named = named.words_mut().first_chunk_mut()?;
        source.write(id, self.function(), &|schema| values.describe(schema), named, buffer)
    }

    /// The full path of the function that the site is in.
    pub(crate) fn function(&self) -> &'static str {
        function_of((self.marker)())
    }

    fn span_name(&self) -> &'static str {
        if self.source.name.is_empty() { self.function() } else { self.source.name }
    }
}

/// The function around the item whose path is `marker`. Closures and async blocks do not count.
pub fn function_of(marker: &str) -> &str {
    marker.rsplit_once("::").map_or("", |(path, _)| path).trim_end_matches("::{{closure}}")
}
