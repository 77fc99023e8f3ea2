//! What happens to events at once, with or without a recording: echo, handlers and capture.

pub mod capture;
pub mod deliver;
pub mod echo;
pub mod event;
pub mod handlers;
pub mod settings;
