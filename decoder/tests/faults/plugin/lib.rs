//! A shared library with its own copy of ringtape, for tests to load.
#![allow(unsafe_code)]

/// Starts recording, unless it has.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_start(_: u32) {
    if ringtape::path().is_none() {
        ringtape::init().unwrap();
    }
}

/// Records.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_work(number: u32) {
    ringtape::info!("plugin {number}");
    ringtape::count!("plugin calls");
}

/// Stops recording.
#[unsafe(no_mangle)]
pub extern "C" fn plugin_stop(_: u32) {
    ringtape::shutdown();
}
