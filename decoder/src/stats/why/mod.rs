//! What sets the slowest spans of a name apart from the rest.
