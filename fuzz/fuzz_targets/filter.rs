//! A filter and, after a newline, a target. The first part is also read as each other kind of
//! setting.
#![no_main]

use ringtape_format::{filter, level::Level, text, trigger::Triggers, typed};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (setting, target) = input.split_once('\n').unwrap_or((input, "net::poll"));
    let _ = (typed::count(setting), typed::switch(setting), typed::duration(setting));
    let _ = Triggers::parse(setting).map(|triggers| triggers.threshold(target));
    assert_ne!(typed::size(setting), Ok(0));

    // A ring file can hold a filter that was never checked.
    let allowed = |filter: &str| Level::ALL.map(|level| filter::allows(filter, target, level));
    let levels = allowed(setting);
    assert!(levels.is_sorted_by(|coarser, finer| coarser >= finer), "a level is skipped");
    if let Err(message) = filter::check(setting) {
        assert!(!message.contains(text::is_control), "{message:?} would act on a terminal");
        return;
    }
    assert_eq!(levels, allowed(&setting.replace('.', "::")));
    assert_eq!(levels, allowed(&format!(" {} ,", setting.replace(',', " , "))));
    assert_eq!(levels, allowed(&format!("off,{setting}")));
});
