//! Which levels the Cargo features compile in.

use ringtape_format::level::Level;

const fn threshold(features: [bool; 12]) -> u8 {
    let mut finest = 0;
    while finest < 11 && !features[finest] {
        finest += 1;
    }
    finest as u8
}

macro_rules! features {
    ($($name:literal)*) => { [$(cfg!(feature = $name)),*] };
}

/// The code of the finest level that is compiled in.
const FINEST: u8 = {
    let always = features!("max_level_off" "max_level_fatal" "max_level_error" "max_level_warn"
        "max_level_info" "max_level_debug" "max_level_trace" "max_level_trace_req"
        "max_level_trace_data" "max_level_trace_async" "max_level_trace_func" "max_level_trace_poll");
    let release = features!("release_max_level_off" "release_max_level_fatal"
        "release_max_level_error" "release_max_level_warn" "release_max_level_info"
        "release_max_level_debug" "release_max_level_trace" "release_max_level_trace_req"
        "release_max_level_trace_data" "release_max_level_trace_async"
        "release_max_level_trace_func" "release_max_level_trace_poll");
    let has_release = threshold(release) < 11 || release[11];
    match (ENABLED, has_release && !cfg!(debug_assertions)) {
        (false, _) => 0,
        (true, true) => threshold(release),
        (true, false) => threshold(always),
    }
};

/// Whether anything at all is compiled in.
pub const ENABLED: bool = !cfg!(feature = "off");

/// Whether sites of `level` are compiled in.
#[inline(always)]
pub const fn is_compiled_in(level: Level) -> bool {
    level as u8 <= FINEST
}

/// The same as constants, which even an unoptimised build acts on.
#[allow(non_upper_case_globals, missing_docs)]
pub mod compiled_in {
    macro_rules! levels {
        ($($name:ident)*) => { $(pub const $name: bool = super::is_compiled_in(super::Level::$name);)* };
    }
    levels!(Fatal Error Warn Info Debug Trace TraceReq TraceData TraceAsync TraceFunc TracePoll);
}
