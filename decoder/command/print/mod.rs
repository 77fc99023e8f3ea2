//! Results as text, JSON and CSV, all of which keep the text in a trace harmless.

pub mod cat;
pub mod coverage;
pub mod csv;
pub mod diff;
pub mod ends;
pub mod figures;
pub mod file;
pub mod groups;
pub mod hist;
pub mod info;
pub mod json;
pub mod lines;
pub mod locks;
pub mod plot;
pub mod progress;
pub mod rows;
pub mod site;
pub mod slowest;
pub mod stacks;
pub mod stats;
pub mod table;
pub mod terminal;
pub mod time;
pub mod tree;
pub mod why;
pub mod width;
