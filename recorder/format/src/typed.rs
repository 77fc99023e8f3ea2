//! Settings as people type them. An error says what is accepted.

use std::time::Duration;

/// The items of a comma-separated list, trimmed, without the empty ones.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// One of `choices`, in any letter case.
pub fn keyword<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let word = text.trim().trim_end_matches(',').trim_end();
    let found = choices.iter().find(|(name, _)| word.eq_ignore_ascii_case(name));
    found.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
        format!("expected one of {}", names.join(", "))
    })
}

/// `on`, `true`, `yes`, `1` and their opposites.
pub fn switch(text: &str) -> Result<bool, String> {
    let on = ["on", "true", "yes", "1"].map(|name| (name, true));
    let off = ["off", "false", "no", "0"].map(|name| (name, false));
    keyword(text, &[on, off].concat())
}

/// Whether it is a word for "none", for a setting that otherwise has a value.
pub fn is_off(text: &str) -> bool {
    keyword(text, &["off", "none", "false", "no"].map(|name| (name, ()))).is_ok()
}

/// `None` for a word that [`is_off`], or else what `parse` makes of it.
pub fn or_off<T>(text: &str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
    (!is_off(text)).then(|| parse(text).map_err(|problem| problem + ", or off")).transpose()
}

/// A whole number, zero or more.
pub fn count(text: &str) -> Result<u64, String> {
    match number_and_unit(text) {
        Some((number, unit)) if unit.is_empty() && number.fract() == 0.0 => Ok(number as u64),
        _ => Err("expected a whole number, such as 5".to_owned()),
    }
}

/// Bytes: `4096`, `4M`, `4MiB`, `1.5 gb`. Every prefix is a power of 1024.
pub fn size(text: &str) -> Result<u64, String> {
    let bytes = number_and_unit(text).and_then(|(number, unit)| {
        let power = match unit.as_str() {
            "" | "b" | "byte" | "bytes" => 0,
            "k" | "kb" | "ki" | "kib" => 1,
            "m" | "mb" | "mi" | "mib" => 2,
            "g" | "gb" | "gi" | "gib" => 3,
            "t" | "tb" | "ti" | "tib" => 4,
            _ => return None,
        };
        Some(number * 1024f64.powi(power))
    });
    match bytes {
        Some(bytes) if (1.0..=2f64.powi(62)).contains(&bytes) => Ok(bytes as u64),
        _ => Err("expected a size above zero, such as 65536, 512K, 4M or 1GiB".to_owned()),
    }
}

/// A length of time with its unit: `200us`, `1.5ms`, `2 min`, `1h 30m`.
///
/// It is not `jiff`'s parser, because the recorder reads the same spellings from its variables, and
/// every program that records would have to build that crate.
pub fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let starts_term = |&(at, c): &(usize, char)| {
        c.is_ascii_digit() && text[..at].trim_end().ends_with(char::is_alphabetic)
    };
    let mut bounds = vec![0];
    bounds.extend(text.char_indices().filter(starts_term).map(|(at, _)| at));
    bounds.push(text.len());
    let nanos: Option<f64> = bounds.windows(2).map(|at| term_nanos(&text[at[0]..at[1]])).sum();
    match nanos {
        Some(nanos) if nanos < 2f64.powi(63) => Ok(Duration::from_nanos(nanos.round() as u64)),
        _ => Err("expected a time with its unit, such as 200us, 1.5ms, 5s or 2min".to_owned()),
    }
}

fn term_nanos(term: &str) -> Option<f64> {
    let (number, unit) = number_and_unit(term)?;
    let scale = match unit.as_str() {
        "" if number == 0.0 => 0.0,
        "ns" | "nsec" | "nanosecond" | "nanoseconds" => 1.0,
        "us" | "µs" | "μs" | "usec" | "microsecond" | "microseconds" => 1e3,
        "ms" | "msec" | "millisecond" | "milliseconds" => 1e6,
        "s" | "sec" | "secs" | "second" | "seconds" => 1e9,
        "m" | "min" | "mins" | "minute" | "minutes" => 60e9,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600e9,
        "d" | "day" | "days" => 86400e9,
        _ => return None,
    };
    Some(number * scale)
}

fn number_and_unit(text: &str) -> Option<(f64, String)> {
    let text = text.trim().trim_end_matches(',');
    let in_number = |c: char| c.is_ascii_digit() || c == '.' || c == '_';
    let (number, unit) = text.split_at(text.find(|c| !in_number(c)).unwrap_or(text.len()));
    Some((number.replace('_', "").parse().ok()?, unit.trim().to_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes() {
        for text in ["4M", "4MiB", " 4 mb ", "4096k", "4_194_304", "4M,"] {
            assert_eq!(size(text), Ok(4 << 20), "{text}");
        }
        for text in ["", "0", "-4M", "4X", "M", "1,5M", "99999999999T"] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations() {
        for (text, micros) in [("200us", 200), ("200 µs", 200), ("1.5ms", 1500), ("0", 0)] {
            assert_eq!(duration(text), Ok(Duration::from_micros(micros)), "{text}");
        }
        assert_eq!(duration("1h 30m"), Ok(Duration::from_secs(5400)));
        assert_eq!(duration("2 MIN"), Ok(Duration::from_secs(120)));
        for text in ["", "5", "s", "-1s", "1,5s", "1h30"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
