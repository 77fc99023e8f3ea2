//! What is kept for each call site of `tracing`, found by the address of its metadata.

use super::{
    message::MessageVtable,
    values::{ValueSet, Visited},
};
use crate::{
    Level,
    api::{event::write_as_first_form, level::ForeignLevel},
    base::{
        chain::{Chain, ChainTable},
        hash::hash,
        levels::is_compiled_in,
        stack,
    },
    bridge::records::{
        fields::{Fields, Value},
        sites::RecordOrigin,
    },
    site::Site,
    totals::MetricSite,
    value::{Full, Piecewise},
};
use once_cell::race::OnceBox;
use ringtape_format::{catalog::SiteKind, link::Outcome};
use std::ptr;
use tracing_core::{Event, Metadata};

/// The call sites so far. The table needs no quota: the program keeps the metadata of each for ever
/// too.
static CALLSITES: ChainTable<Callsite> = ChainTable::new();

/// What gives a record a site of its own: its kind, the fields that had values, and the address and
/// length of its constant message.
type RecordForm = (SiteKind, u64, Option<(usize, usize)>);

#[inline(always)]
fn form_of(kind: SiteKind, fields: &Visited<'_, impl ValueSet>) -> Option<RecordForm> {
    Some((kind, fields.shape()?, fields.message().map(|text| (text.as_ptr().addr(), text.len()))))
}

pub struct Callsite {
    metadata: &'static Metadata<'static>,
    /// A site that is only asked whether it is on. It has the target and the level of all `sites`.
    switch: Site,
    sites: Chain<(RecordForm, &'static Site)>,
    /// The first of `sites` whose events have nothing to format, and so need no buffer.
    unformatted: OnceBox<(RecordForm, &'static Site)>,
    message_vtable: MessageVtable,
    pub relays_log: bool,
    /// The outcome that an event from here gives a span, if the call site has just the one field that
    /// `#[instrument]` gives its events.
    pub tells: Option<Outcome>,
    pub origin: RecordOrigin<'static>,
    pub histogram: MetricSite,
}

impl Callsite {
    /// `None` if the call site's level is compiled out.
    #[inline]
    pub fn of(metadata: &'static Metadata<'static>) -> Option<&'static Self> {
        if !is_compiled_in(Level::Trace) && !is_compiled_in(level_of(metadata)) {
            return None;
        }
        let chain = CALLSITES.chain(hash(ptr::from_ref(metadata).addr()));
        chain
            .find(|known| ptr::eq(known.metadata, metadata))
            .or_else(|| Some(Self::add(chain, metadata)))
    }

    #[cold]
    fn add(chain: &'static Chain<Self>, metadata: &'static Metadata<'static>) -> &'static Self {
        stack::with_room(|| {
            chain.add_boxed(Self::new(metadata), |known| ptr::eq(known.metadata, metadata))
        })
    }

    #[inline(never)]
    fn new(metadata: &'static Metadata<'static>) -> Self {
        let name = Some(metadata.name()).filter(|name| !name.is_empty()).unwrap_or("span");
        let (target, file, line) = (metadata.target(), metadata.file(), metadata.line());
        let span = metadata.is_span().then_some(name);
        let call = ptr::from_ref(metadata).addr();
        let origin = RecordOrigin {
            span,
            call,
            ..RecordOrigin::of_event(level_of(metadata), target, file, line)
        };
        Self {
            metadata,
            switch: origin.new_site("", ""),
            sites: Chain::new(),
            unformatted: OnceBox::new(),
            message_vtable: MessageVtable::of(metadata),
            relays_log: super::relayed::is_relay(metadata),
            tells: match metadata.fields().iter().next().filter(|_| metadata.fields().len() == 1) {
                Some(field) if field.name() == "error" => Some(Outcome::Error),
                Some(field) if field.name() == "return" => Some(Outcome::Ok),
                _ => None,
            },
            origin,
            histogram: MetricSite::new(name),
        }
    }

    /// How a span has ended, if this is an event that its own `#[instrument]` has added for `err` or
    /// `ret`. Such an event has the line of the attribute, as the span has.
    pub fn outcome_of(&self, span: &Metadata<'_>) -> Option<Outcome> {
        self.tells
            .filter(|_| (span.file(), span.line()) == (self.metadata.file(), self.metadata.line()))
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.switch.ticket().is_some()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn visit<'a, V: ValueSet>(&self, values: &'a V) -> Visited<'a, V> {
        Visited::new(values, self.message_vtable)
    }

    /// Stores an event straight into the ring, on the guess that it has the form of an earlier one.
    /// `None` if the event is yet to be recorded. `tracing` has sealed its `Value`, so none of the
    /// program's code runs here.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn record_at_once(&self, event: &Event<'_>) -> Option<()> {
        let (form, site) = self.unformatted.get().filter(|_| event.is_contextual())?;
        let Some(ticket) = site.ticket() else { return Some(()) };
        write_as_first_form(
            ticket,
            #[inline(always)]
            |out| {
                let fields = self.visit(event);
                Piecewise::<true>::encode(
                    out,
                    #[inline(always)]
                    |sink| fields.visit(sink),
                )?;
                if form_of(form.0, &fields) == Some(*form) { Ok(()) } else { Err(Full) }
            },
        )
    }

    /// Where `fields` come from, once they have been visited.
    pub fn origin_of(&self, fields: &Visited<'_, impl ValueSet>) -> RecordOrigin<'static> {
        RecordOrigin { message: fields.message(), ..self.origin }
    }

    /// The site for `fields`, which have been visited. `None` if no more can be made.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn site(
        &self,
        kind: SiteKind,
        fields: &Visited<'_, impl ValueSet>,
    ) -> Option<&'static Site> {
        let key = form_of(kind, fields);
        let known = self.sites.find(|(known, _)| Some(*known) == key);
        known.map(|&(_, site)| site).or_else(|| self.find_site(kind, fields))
    }

    #[cold]
    #[inline(never)]
    fn find_site(
        &self,
        kind: SiteKind,
        fields: &Visited<'_, impl ValueSet>,
    ) -> Option<&'static Site> {
        let site = RecordOrigin { kind, ..self.origin_of(fields) }.site(fields)?;
        if let Some(form) = form_of(kind, fields) {
            self.sites.add_boxed((form, site), |(known, _)| *known == form);
            let mut has_text = false;
            fields.each(|_, value| has_text |= matches!(value, Value::Text(_) | Value::Message(_)));
            // An event that tells an outcome has more to do than to be recorded.
            if kind == SiteKind::Event && !has_text && self.tells.is_none() {
                let _ = self.unformatted.set(Box::new((form, site)));
            }
        }
        Some(site)
    }
}

#[inline]
fn level_of(metadata: &Metadata<'_>) -> Level {
    metadata.level().level()
}

#[diagnostic::do_not_recommend]
impl ForeignLevel for tracing_core::Level {
    #[inline]
    fn level(self) -> Level {
        match self {
            Self::ERROR => Level::Error,
            Self::WARN => Level::Warn,
            Self::INFO => Level::Info,
            Self::DEBUG => Level::Debug,
            _ => Level::Trace,
        }
    }
}
