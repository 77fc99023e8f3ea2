//! The text that sets debug counters.
#![no_main]

use ringtape_format::{
    debug_counter::{Setting, executes, parse},
    text,
};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let settings = match parse(input) {
        Ok(settings) => settings,
        Err(message) => return assert!(!message.contains(text::is_control), "{message:?}"),
    };
    let (mut spelled, mut skip, mut limit) = (String::new(), 0, -1);
    for &(tag, setting) in &settings {
        let (name, kept, value) = match setting {
            Setting::Skip(value) => ("skip", &mut skip, value),
            Setting::Count(value) => ("count", &mut limit, value),
        };
        *kept = value;
        spelled += &format!("{tag}-{name}={value},");
    }
    assert_eq!(parse(&spelled), Ok(settings));

    let last = i128::from(skip) + i128::from(limit);
    for count in [1, skip, skip.saturating_add(1), skip.saturating_add(limit), i64::MAX] {
        let expected = skip < 0 || count > skip && (limit < 0 || i128::from(count) <= last);
        assert_eq!(executes(count, skip, limit), expected);
    }
});
