//! A call site's format string, for people.

use ringtape_format::catalog::Site;

/// `text`, which holds the site's format string, with `id=…` for each `id={1:?}` that stands for a field,
/// and the name of any other value that has one.
pub fn with_plain_fields(site: &Site, text: &str) -> String {
    let mut text = text.to_owned();
    for (index, field) in site.own_fields().filter(|(_, it)| !it.name.is_empty()) {
        let name = &field.name;
        for style in ["", ":?"] {
            text = text.replace(&format!("{name}={{{index}{style}}}"), &format!("{name}=…"));
        }
        text = text.replace(&format!("{{{index}}}"), &format!("{{{name}}}"));
    }
    for field in &site.fields[..site.late_count()] {
        text = text.replace(&format!("{}={{:?}}", field.name), &format!("{}=…", field.name));
    }
    text
}
