//! The answer of `why`, as text and JSON.
