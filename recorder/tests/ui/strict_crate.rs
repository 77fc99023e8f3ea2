//! Every macro, in a crate that allows nothing and has names of its own.
#![forbid(unsafe_code)]
#![deny(warnings, unused_results, unused_qualifications)]
#![no_implicit_prelude]

use ::ringtape::{self as tape, Level};

#[derive(tape::Record)]
enum Never {}

#[derive(tape::Record)]
#[record(crate = tape)]
struct Secret<T>(#[record(skip)] T, u8);

#[tape::timed(crate = tape, level = Level::Debug)]
fn work(site: u8, value_0: u8, out: Level) -> u8 {
    let _guards = (tape::span!(level: out, "a"), tape::async_span!("b", "{site}"), tape::context!("c"), tape::timer!("d"));
    tape::event!(out, target: "t", "{site} {value_0} {:?} {:?}", Secret(|| (), 1), ::core::option::Option::<Never>::None,);
    tape::row!("table", site, r#type = 1);
    const KEY: &str = "key";
    tape::info!(target: ::std::string::String::new().as_str(), site, %out, ?value_0, { KEY } = display(1), "{}", ::std::format_args!("{site}"));
    tape::strict::warn!(name: "name", site, a:? = 1; ::core::concat!("{", "}"), value_0);
    tape::count!("count");
    tape::histogram!("histogram", site);
    tape::gauge!("gauge", 0.5);
    tape::debug_print!("print");
    tape::backtrace!(Level::Trace);
    if tape::enabled!(Level::Trace) { tape::fatal!("never") } else { tape::tap!(site) }
}

fn main() {
    ::core::assert_eq!(work(1, 2, Level::Info), 1);
}
