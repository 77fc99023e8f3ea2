//! `ringtape why`.
