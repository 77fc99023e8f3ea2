//! Values that a site's options add after those that the user wrote.

use crate::values::Checked;
use proc_macro2::TokenStream;
use ringtape_format::template::literally;

pub struct Extra {
    pub name: String,
    /// Whether `name=value` follows the message.
    pub is_printed: bool,
    /// As it is carried.
    pub value: TokenStream,
}

/// Adds them to a site's format string and the names of its values.
pub fn append(extras: &[Extra], Checked { format, names, values, .. }: &mut Checked) {
    for (Extra { name, is_printed, .. }, index) in extras.iter().zip(values.len()..) {
        if *is_printed {
            let space = if format.is_empty() { "" } else { " " };
            format.tail += &format!("{space}{}={{{index}}}", literally(name));
        }
        names.tail += &format!("{name}\n");
    }
}
