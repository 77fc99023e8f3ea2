//! Values that are formatted at the call, because only the program knows how.

use super::{Encoder, Fits, Record};
use ringtape_format::schema::{Leaf, Schema};
use std::fmt::{self, Debug, Display, Formatter};

/// Records any [`Display`] value by formatting it at the call, with the placeholder's options.
///
/// ```
/// let error = std::io::Error::other("no route");
/// ringtape::info!("gave up: {:>12}", ringtape::display(&error));
/// ```
pub fn display<T: Display>(value: T) -> impl Record + Display + Debug {
    Eager(value, <T as Display>::fmt)
}

/// Records any [`Debug`] value by formatting it at the call, with the placeholder's options.
///
/// ```
/// let peers = std::collections::BTreeSet::from([1, 2]);
/// ringtape::info!("peers {:?}", ringtape::debug(&peers));
/// ```
pub fn debug<T: Debug>(value: T) -> impl Record + Display + Debug {
    Eager(value, <T as Debug>::fmt)
}

/// The type of all that is formatted at the call.
pub fn describe_text(schema: &mut Schema<'_>) {
    schema.leaf(Leaf::Text);
}

struct Eager<T>(T, fn(&T, &mut Formatter<'_>) -> fmt::Result);

impl<T> Display for Eager<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.1(&self.0, f)
    }
}

impl<T> Debug for Eager<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl<T> Record for Eager<T> {
    const FORMATS: bool = true;

    crate::__carry!(by_reference);

    fn describe(schema: &mut Schema<'_>) {
        describe_text(schema);
    }

    #[inline]
    fn encode(&self, out: &mut Encoder<'_>) -> Fits {
        out.formatted(&|f| self.1(&self.0, f))
    }
}
