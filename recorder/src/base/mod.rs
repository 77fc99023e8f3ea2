//! What all other layers stand on. Nothing here knows of a recording.

#[allow(unsafe_code)]
pub mod buffer;
pub mod chain;
pub mod clock;
#[allow(unsafe_code)]
pub mod counter;
pub mod dropped_updates;
pub mod error;
pub mod gate;
pub mod hash;
pub mod hot;
pub mod levels;
#[allow(unsafe_code)]
pub mod link;
#[allow(unsafe_code)]
pub mod lock;
#[allow(unsafe_code)]
pub mod memory;
pub mod quota;
pub mod refusal;
pub mod roster;
pub mod stack;
pub mod stderr;
pub mod thread;
pub mod watcher_bell;
