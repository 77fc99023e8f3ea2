//! Values that a site's options add after those that the user wrote.

use crate::values::CheckedMessage;
use proc_macro2::TokenStream;
use ringtape_format::{catalog::note, template::literally};

pub struct Extra {
    pub name: String,
    /// A label follows the message as `name=value`. Any other value is not printed.
    pub is_label: bool,
    /// The expression, as it is carried.
    pub value: TokenStream,
}

/// Adds `extras` to a site's format string and the names of its values.
pub fn append(extras: &[Extra], CheckedMessage { format, names, values, .. }: &mut CheckedMessage) {
    for (Extra { name, is_label, .. }, index) in extras.iter().zip(values.len()..) {
        if *is_label {
            let space = if format.is_empty() { "" } else { " " };
            format.tail += &format!("{space}{}={{{index}}}", literally(name));
        }
        names.tail += &format!("{name}{}\n", if *is_label { note::LABEL } else { "" });
    }
}
