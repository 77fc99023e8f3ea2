//! A run's tags as people type them: `version=1.2, region=eu`.

use std::collections::BTreeMap;

/// The most bytes of all keys and values together.
pub const MAX_LEN: usize = 4096;
/// The most tags.
pub const MAX_COUNT: usize = 64;

const QUOTES: [char; 2] = ['"', '\''];

/// Each key, and its value if it has one.
///
/// Commas separate tags, and so do spaces and semicolons before a `key=`. A value in quotes may
/// hold any of them. `key:value` will do too.
pub fn parse(text: &str) -> Result<Vec<(String, Option<String>)>, String> {
    let text = text.trim();
    // Some files of variables keep the quotes around the whole.
    let unquoted = QUOTES.iter().find_map(|&it| text.strip_prefix(it)?.strip_suffix(it));
    let (mut rest, mut tags) = (unquoted.unwrap_or(text), Vec::new());
    loop {
        rest = rest.trim_start_matches(is_separator);
        if rest.is_empty() {
            return Ok(tags);
        }
        let item = &rest[..rest.find(',').unwrap_or(rest.len())];
        let Some(sign) = item.find('=').or(item.find(':')) else {
            tags.push((item.trim_end_matches(is_separator).to_owned(), None));
            rest = &rest[item.len()..];
            continue;
        };
        let (key, value) = (rest[..sign].trim(), split_value(&rest[sign + 1..]));
        let Some((value, after)) = value else {
            return Err(format!("the value of {key} lacks its closing quote"));
        };
        if key.is_empty() {
            return Err(format!("`{}` has no key; expected key=value", item.trim()));
        }
        tags.push((key.to_owned(), Some(value.to_owned())));
        rest = after;
    }
}

fn is_separator(c: char) -> bool {
    c == ',' || c == ';' || c.is_whitespace()
}

/// The value at the start of `text`, and what follows it.
fn split_value(text: &str) -> Option<(&str, &str)> {
    if let Some(quote) = text.trim_start().chars().next().filter(|c| QUOTES.contains(c)) {
        return text.trim_start()[1..].split_once(quote);
    }
    let starts_tag = |after: &str| {
        let is_in_key = |c: char| c.is_alphanumeric() || "_-./".contains(c);
        let rest = after.trim_start_matches(is_in_key);
        rest.len() < after.len() && rest.starts_with('=')
    };
    let ends = |&(at, c): &(usize, char)| {
        c == ',' || is_separator(c) && starts_tag(&text[at + c.len_utf8()..])
    };
    let (value, after) =
        text.split_at(text.char_indices().find(ends).map_or(text.len(), |it| it.0));
    Some((value.trim_matches(is_separator), after))
}

/// Whether a run may have these tags.
pub fn check(tags: &BTreeMap<String, String>) -> Result<(), String> {
    let len: usize = tags.iter().map(|(key, value)| key.len() + value.len()).sum();
    match tags.keys().find(|key| key.is_empty() || key.contains(['=', ','])) {
        Some(key) => Err(format!("the key `{key}` is empty, or has `=` or `,` in it")),
        None if tags.len() > MAX_COUNT || len > MAX_LEN => {
            Err(format!("a run takes at most {MAX_COUNT} tags, of {MAX_LEN} bytes together"))
        }
        None => Ok(()),
    }
}

/// One tag as [`parse`] reads it.
pub fn spell(key: &str, value: &str) -> String {
    match split_value(value) {
        Some((whole, _)) if whole == value => format!("{key}={value}"),
        _ if value.contains('"') => format!("{key}='{value}'"),
        _ => format!("{key}=\"{value}\""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(all: &[(&str, &str)]) -> Result<Vec<(String, Option<String>)>, String> {
        Ok(all.iter().map(|&(key, value)| (key.into(), Some(value.into()))).collect())
    }

    #[test]
    fn lists_as_people_type_them() {
        for text in [
            "version=1.2,region=eu",
            " version = 1.2 , region = eu,\r\n",
            "version=1.2 region=eu",
            "version=1.2; region=eu;",
            "version:1.2,region:eu",
            "\"version=1.2,region=eu\"",
            "version=\"1.2\",, region='eu'",
            "version=1.2\u{a0}region=eu",
        ] {
            assert_eq!(parse(text), pairs(&[("version", "1.2"), ("region", "eu")]), "{text}");
        }
        assert_eq!(parse("a= b=2"), pairs(&[("a", ""), ("b", "2")]));
        assert_eq!(parse(" canary "), Ok(vec![("canary".into(), None)]));
        assert!(parse("=1").unwrap_err().contains("no key"));
        assert!(parse("a=\"1").unwrap_err().contains("closing quote"));
    }

    #[test]
    fn a_tag_reads_back_as_it_is_spelled() {
        for value in ["", "São Paulo", "http://h:80/?a=b", "a, b", "x y=z", " x", "\"x", "'x'"] {
            assert_eq!(parse(&spell("key", value)), pairs(&[("key", value)]), "{value}");
        }
    }
}
