//! Records that can have no site of their own share one for each level. Their fields become text.

use super::{
    fields::{Fields, Key, Value},
    sites::RecordOrigin,
};
use crate::{
    api::{
        event::dispatch,
        switch::{is_on_here, switch_for},
    },
    site::Site,
    site::switchboard::Switch,
    value::{Values, signature},
};
use ringtape_format::{catalog::SiteKind, level::Level};
use std::fmt;

static SITES: [Site; 11] = {
    let texts = ["ringtape::bridge", "", "", "{0}: {1}", "target\n\nfile\nline\n"];
    Site::new(SiteKind::Event, Level::Info, 0, texts, || "", &[]).at_each_level()
};

/// What to do with a record from `origin`, if anything. The filter goes by its real target.
pub fn switch(origin: &RecordOrigin<'_>) -> Option<Switch> {
    Some(switch_for(origin.target, origin.level)).filter(|&switch| is_on_here(switch))
}

#[cold]
#[inline(never)]
pub fn record(origin: &RecordOrigin<'_>, fields: &impl Fields) {
    fn send<V: Values>(site: &Site, values: &V, switch: Switch) {
        dispatch(site, values, signature::<V>(), switch, None);
    }
    if let Some((site, switch)) = Site::at(&SITES, origin.level).zip(switch(origin)) {
        let text = crate::display(fmt::from_fn(|f| write_text(origin, fields, f)));
        send(site, &(origin.target, (&text, (origin.file, (&origin.line, ())))), switch);
    }
}

fn write_text(
    origin: &RecordOrigin<'_>,
    fields: &impl Fields,
    f: &mut fmt::Formatter<'_>,
) -> fmt::Result {
    let mut result = origin.span.map_or(Ok(()), |name| write!(f, "{name}: "));
    result = result.and_then(|()| f.write_str(origin.message.unwrap_or_default()));
    let mut gap = if origin.message.is_some() { " " } else { "" };
    fields.each(|key, value| {
        result = result.and_then(|()| match (key, value) {
            (Key::Message, Value::Str(text)) => write!(f, "{gap}{text}"),
            (Key::Message, _) => write!(f, "{gap}{value:?}"),
            (Key::Field(name), _) => write!(f, "{gap}{name}={value:?}"),
        });
        gap = " ";
    });
    result
}
