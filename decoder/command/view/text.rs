//! The styles of text.
//!
//! The colours are the terminal's own, on its own background, so they suit light and dark alike. No
//! colour is the only sign of anything.

use ratatui_core::style::Style;
use ringtape_decoder::{
    Level,
    stream::{Entry, RawKind},
};

pub use crate::print::width::{abridged, cut, fit, shifted, wrap};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dim();
pub const CHOSEN: Style = Style::new().reversed();
pub const BAD: Style = Style::new().red().bold();
pub const GONE: Style = Style::new().magenta();
pub const BARS: Style = Style::new().cyan();

/// The style of a record's level, as `cat` has it.
pub fn level_style(entry: &Entry<'_>) -> Style {
    match (entry.site.map(|site| site.level), entry.kind) {
        (Some(Level::Fatal | Level::Error), _) | (None, RawKind::Signal) => BAD,
        (Some(Level::Warn), _) => BOLD.yellow(),
        (Some(Level::Info), _) => PLAIN.green(),
        (Some(Level::Debug), _) => PLAIN.blue(),
        (Some(_), _) => PLAIN.cyan(),
        (None, _) => GONE,
    }
}
