use std::future::{Ready, ready};

#[ringtape::timed]
fn named() -> Ready<u8> {
    ready(1)
}

#[ringtape::timed]
fn hidden() -> impl Future<Output = u8> + Clone {
    ready(1)
}

fn main() {
    let _ = (named(), hidden());
}
