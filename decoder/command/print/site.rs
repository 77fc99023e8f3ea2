//! A call site's format string and place, for people.

use ringtape_format::catalog::Site;
use unicode_width::UnicodeWidthStr;

/// How many columns a place may take.
const PLACE_WIDTH: usize = 45;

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

/// As [`with_plain_fields`], with an `example` for a message that has no format string of its own.
pub fn with_example(site: &Site, text: &str, example: Option<&str>) -> String {
    let text = with_plain_fields(site, text);
    let Some(example) = example else { return text };
    text.replacen("{0}", &format!("e.g. {}", example.lines().next().unwrap_or("")), 1)
}

/// A file's path without the folders for which there is no room. That of a crate from a registry stays.
pub fn short_place(path: &str) -> String {
    let in_registry = path.split_once("/registry/src/").and_then(|it| it.1.split_once('/'));
    let (package, inner) = in_registry.and_then(|it| it.1.split_once('/')).unwrap_or(("", path));
    let mut end = inner;
    let room = PLACE_WIDTH.saturating_sub(if package.is_empty() { 0 } else { package.width() + 3 });
    while end.width() > room
        && let Some((_, rest)) = end.split_once('/')
    {
        end = rest;
    }
    match (package, end == inner) {
        ("", _) => end.to_owned(),
        (_, true) => format!("{package}/{end}"),
        (_, false) => format!("{package}/…/{end}"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_short_place_names_the_dependency() {
        let short = |end| super::short_place(&format!("/home/a/.cargo/registry/src/index-1/{end}"));
        assert_eq!(short("log-0.4.1/src/lib.rs:7"), "log-0.4.1/src/lib.rs:7");
        assert_eq!(
            short("tower-http-0.6.11/src/trace/on_response.rs:114"),
            "tower-http-0.6.11/…/trace/on_response.rs:114"
        );
    }
}
