//! Values by name, and one value of many events without reading the rest.

use ringtape_format::{
    catalog::Site,
    print::write_value,
    schema::{Leaf, Part, Type},
    spec::Spec,
    value::{CUT, Value, read_leaf},
    wire::Reader,
};

/// The named ones among a site's `values`, each name once, in order.
pub fn named_values<'s, 'v, T>(
    site: &'s Site,
    values: &'v [T],
) -> impl Iterator<Item = (&'s str, &'v T)> {
    let mut seen = foldhash::HashSet::default();
    let is_first = move |&(at, name): &(usize, &'s str)| match site.fields.len() {
        ..16 => site.fields[..at].iter().all(|earlier| earlier.name != name),
        _ => seen.insert(name),
    };
    let names = site.fields.iter().map(|field| &*field.name).enumerate();
    names
        .filter(|(_, name)| !name.is_empty())
        .filter(is_first)
        .map(|(at, name)| (name, &values[at]))
}

/// Finds one value in the payloads of one site.
#[derive(Clone, Debug)]
pub struct FieldReader<'t> {
    site: &'t Site,
    index: usize,
    /// The names or positions that lead from the field into its parts.
    path: Vec<String>,
    /// What to skip and what to read then, if the value and all before it are leaves.
    direct: Option<(Vec<Part>, Leaf)>,
}

impl<'t> FieldReader<'t> {
    /// `name` is a field's name or an argument's position from 0, then any `.part` of a struct or
    /// tuple. `None` if the site has no such field.
    pub fn new(site: &'t Site, name: &str) -> Option<Self> {
        let find = |name: &str| {
            let named = site.fields.iter().position(|field| field.name == name && !name.is_empty());
            named.or(name.parse().ok().filter(|&position| position < site.fields.len()))
        };
        // A name from a bridge may have dots of its own.
        let (index, path) = match find(name) {
            Some(index) => (index, Vec::new()),
            None => {
                let (field, path) = name.split_once('.')?;
                (find(field)?, path.split('.').map(String::from).collect())
            }
        };
        let leaf = |at: usize| match site.types.nodes[site.fields[at].type_id] {
            Type::Leaf(leaf) => Some(leaf),
            _ => None,
        };
        let parts = |at| leaf(at).filter(|&leaf| leaf != Leaf::Dynamic).map(Leaf::parts);
        let before = (0..index).map(parts).collect::<Option<Vec<_>>>().map(|all| all.concat());
        let direct = before.zip(leaf(index)).filter(|_| path.is_empty());
        Some(Self { site, index, path, direct })
    }

    /// The value in one of the site's payloads, if it is there. `Some(x)` counts as `x`.
    #[inline(always)]
    pub fn read<'p>(&self, payload: &'p [u8]) -> Option<Value<'p>>
    where
        't: 'p,
    {
        if self.direct.is_none() {
            return self.read_nested(payload);
        }
        let (leaf, mut reader) = self.find_leaf(payload)?;
        read_leaf(leaf, &mut reader).ok()
    }

    /// The value's type and where it starts, if it and all before it are leaves.
    #[inline(always)]
    pub fn find_leaf<'p>(&self, payload: &'p [u8]) -> Option<(Leaf, Reader<'p>)> {
        let (before, leaf) = self.direct.as_ref()?;
        let mut reader = Reader(payload);
        for part in before {
            let len = match *part {
                Part::Fixed(len) => len.into(),
                Part::Packed => reader.u8().ok()?.into(),
                Part::Run => (reader.u16().ok()? & !CUT).into(),
            };
            reader.take(len).ok()?;
        }
        Some((*leaf, reader))
    }

    fn read_nested<'p>(&self, payload: &'p [u8]) -> Option<Value<'p>>
    where
        't: 'p,
    {
        let mut value = unwrapped(self.site.values(payload).ok()?.swap_remove(self.index))?;
        for name in &self.path {
            let (shape, parts) = match value {
                Value::Struct(shape, parts) | Value::Enum(shape, parts) => (Some(shape), parts),
                Value::Tuple(parts) => (None, parts),
                Value::Sequence(kept) => (None, kept.part),
                _ => return None,
            };
            let named = shape.and_then(|it| it.fields.iter().position(|(field, _)| field == name));
            value = unwrapped(parts.into_iter().nth(named.or(name.parse().ok())?)?)?;
        }
        Some(value)
    }
}

/// What is inside a `Some`, or any other value that is there.
fn unwrapped(value: Value<'_>) -> Option<Value<'_>> {
    match value {
        Value::Enum(shape, mut parts) if shape.name == "Some" && parts.len() == 1 => parts.pop(),
        Value::Missing => None,
        value => Some(value),
    }
}

/// A value as `{}` prints it, or as `{:?}` does if it has no `Display`. Not escaped.
pub fn text_of(value: &Value<'_>) -> String {
    let mut text = Vec::new();
    // What is too long is cut, which is all that can be done with it.
    let _ = write_value(value, &Spec::default(), &mut text);
    String::from_utf8_lossy(&text).into_owned()
}
