//! `ringtape report`, read as text. `.ci/report` opens one of these pages in a browser.

mod crashes;
mod endings;
mod limits;
mod loss;
mod markup;
mod output;
mod page;
#[path = "../support/mod.rs"]
mod support;
mod totals;
