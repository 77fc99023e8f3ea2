//! Values as text, exactly as `format!` prints them. Nothing here knows of sites.

mod general;
mod number;
mod plan;

pub(crate) use general::TOO_LONG;
pub use general::{MAX_MESSAGE, write_value};
pub use number::eight_digits;
pub(crate) use plan::Plan;
