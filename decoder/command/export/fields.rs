//! A record's values as a flat list of names and plain types, which is what other tools query.

use crate::print::json;
use foldhash::{HashMap, HashSet};
use ringtape_decoder::{
    source::Run,
    stream::{Json, RecordRef, field_keys, text_of},
};
use ringtape_format::{
    catalog::Site,
    schema::{Leaf, Type, TypeId},
    value::{Value, read_leaf},
    wire::{Malformed, Reader},
};
use std::borrow::Cow;

/// Past this many values and structs in a site, or names this long, a struct stays in one piece.
const MAX_FLAT: usize = 512;

#[derive(Clone, Copy)]
pub enum Scalar<'a> {
    /// Any `i64` or `u64`.
    Int(i128),
    Float(f64),
    Bool(bool),
    Text(&'a str),
}

impl<'a> Scalar<'a> {
    /// Text that `value` does not hold as it is goes into `buffer`.
    #[inline]
    pub fn of(value: &'a Value<'a>, run: &Run, buffer: &'a mut Vec<u8>) -> Self {
        match value {
            Value::Bool(value) => Self::Bool(*value),
            Value::Unsigned(value) | Value::Bytes(value) => Self::Int((*value).into()),
            Value::Signed(value, _) => Self::Int((*value).into()),
            Value::Duration(value) => Self::Int(value.as_nanos().min(u64::MAX.into()) as i128),
            Value::F32(value) => Self::Float((*value).into()),
            Value::F64(value) | Value::Si(value) => Self::Float(*value),
            Value::Str(kept) | Value::Text(kept) if kept.is_whole() => Self::Text(kept.part),
            Value::Enum(shape, parts) | Value::Struct(shape, parts) if parts.is_empty() => {
                Self::Text(&shape.name)
            }
            other => Self::Text(spell(other, run, buffer)),
        }
    }
}

/// JSON for a value with parts, and for any other what it prints as.
fn spell<'b>(value: &Value<'_>, run: &Run, buffer: &'b mut Vec<u8>) -> &'b str {
    use Value::*;
    buffer.clear();
    match value {
        Sequence(_) | Tuple(_) | Struct(..) | Enum(..) | Backtrace(_) => {
            json::append(buffer, &Json(value, run))
        }
        other => buffer.extend(text_of(other).bytes()),
    }
    str::from_utf8(buffer).unwrap_or_default()
}

/// The type that a value has in other tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlatType {
    Bool,
    /// An integer. With more than 64 bits it holds every `i64` and every `u64`.
    Int {
        bits: u8,
        is_signed: bool,
    },
    Float {
        bits: u8,
    },
    Duration,
    Text,
}

impl FlatType {
    /// The flat type of a leaf. `None` if each value has a type of its own.
    fn of_leaf(leaf: Leaf) -> Option<Self> {
        let int = |bits, is_signed| Self::Int { bits, is_signed };
        Some(match leaf {
            Leaf::Dynamic => return None,
            Leaf::Bool => Self::Bool,
            Leaf::U8 => int(8, false),
            Leaf::U16 => int(16, false),
            Leaf::U32 => int(32, false),
            Leaf::U64 | Leaf::Bytes => int(64, false),
            Leaf::I8 => int(8, true),
            Leaf::I16 => int(16, true),
            Leaf::I32 => int(32, true),
            Leaf::I64 => int(64, true),
            Leaf::F32 => Self::Float { bits: 32 },
            Leaf::F64 | Leaf::Si => Self::Float { bits: 64 },
            Leaf::Duration => Self::Duration,
            _ => Self::Text,
        })
    }

    /// A value does not tell how wide an integer was, so integers have 64 bits.
    #[inline]
    pub fn of_value(value: &Value<'_>) -> Self {
        match value {
            Value::Bool(_) => Self::Bool,
            Value::Unsigned(_) | Value::Bytes(_) => Self::Int { bits: 64, is_signed: false },
            Value::Signed(..) => Self::Int { bits: 64, is_signed: true },
            Value::F32(_) => Self::Float { bits: 32 },
            Value::F64(_) | Value::Si(_) => Self::Float { bits: 64 },
            Value::Duration(_) => Self::Duration,
            _ => Self::Text,
        }
    }
}

/// One entry of the flat list.
pub struct FlatField {
    /// As [`FieldReader`](ringtape_decoder::stream::FieldReader) takes it: `price`, `0`, `order.qty`.
    /// No two names of a site are equal, as Parquet readers refuse a map that has a key twice.
    pub name: String,
    /// `None` if only the records tell the field's type, or whether it ever occurs.
    pub flat_type: Option<FlatType>,
}

/// Where a value goes in the flat list.
enum Route {
    Nowhere,
    /// To this index.
    Field(usize),
    /// One route for each part of a struct or a tuple.
    Parts(Vec<Route>),
    /// The route of what an `Option` holds.
    Inner(Box<Route>),
}

impl Route {
    fn follow<'p>(&self, value: &Value<'p>, visit: &mut impl FnMut(usize, &Value<'p>)) {
        match (self, value) {
            (_, Value::Missing | Value::Unit) => {}
            (Self::Field(index), _) => visit(*index, value),
            (Self::Parts(routes), Value::Struct(_, parts) | Value::Tuple(parts)) => {
                routes.iter().zip(parts).for_each(|(route, part)| route.follow(part, visit));
            }
            (Self::Inner(route), Value::Enum(_, parts)) => {
                parts.iter().for_each(|part| route.follow(part, visit));
            }
            _ => {}
        }
    }
}

/// What the value in a struct such as `Id(u64)` is named.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Newtypes {
    /// `id.0`
    Numbered,
    /// `id`
    Unwrapped,
}

/// The flat list of one site.
pub struct FlatSite {
    pub fields: Vec<FlatField>,
    /// One route for each value. A value whose name came before has the index of the first value with
    /// that name.
    routes: Vec<(Route, Option<usize>)>,
    /// The type of each of `fields`, if a payload is just those values in a row, as most are.
    leaves: Option<Vec<Leaf>>,
}

impl FlatSite {
    pub fn new(site: &Site, newtypes: Newtypes) -> Self {
        let (leaves, (fields, names, around, routed)) = (Some(Vec::new()), Default::default());
        let mut router = Router { site, newtypes, fields, leaves, names, around, routed };
        // With values that all differ, every name that can occur has its key.
        let different = Vec::from_iter((0..site.fields.len() as u64).map(Value::Unsigned));
        // The time before the call and the deadline are no fields.
        let end = site.before_at().or(site.deadline_at()).unwrap_or(usize::MAX);
        let (mut routes, mut firsts) = (Vec::new(), HashMap::default());
        for (at, (key, field)) in field_keys(site, &different).zip(&site.fields).enumerate() {
            let first = *firsts.entry(&field.name).or_insert(at);
            let repeats = (first < at && !field.name.is_empty()).then_some(first);
            let before = router.fields.len();
            let route = match key.filter(|_| at < end) {
                // Positions count from after the late fields.
                Some(key) => {
                    let position = at.checked_sub(site.late_count()).unwrap_or(at);
                    router.route(&or_position(&key, position), field.type_id)
                }
                None => Route::Nowhere,
            };
            if repeats.is_some() {
                router.fields[before..].iter_mut().for_each(|it| it.flat_type = None);
                router.leaves = None;
            }
            routes.push((route, repeats));
        }
        Self { fields: router.fields, routes, leaves: router.leaves }
    }

    /// Visits the values of one of the site's records, each with its index in `fields`. Left out are
    /// `None`, values that were not kept, and a value that only repeats an earlier value of its name.
    #[inline]
    pub fn each<'p>(&self, record: &RecordRef<'_, 'p>, mut visit: impl FnMut(usize, &Value<'p>)) {
        let Some(leaves) = &self.leaves else { return self.follow_routes(record, &mut visit) };
        let mut reader = Reader(record.payload);
        for (index, &leaf) in leaves.iter().enumerate() {
            match read_leaf(leaf, &mut reader) {
                Ok(Value::Unit) => {}
                Ok(value) => visit(index, &value),
                Err(Malformed::SHORT) => return,
                Err(problem) => {
                    return record.run.report_damage(format_args!("in an event, {problem}"));
                }
            }
        }
    }

    fn follow_routes<'p>(
        &self,
        record: &RecordRef<'_, 'p>,
        visit: &mut impl FnMut(usize, &Value<'p>),
    ) {
        let values = record.values();
        for ((route, repeats), value) in self.routes.iter().zip(&values) {
            if repeats.is_none_or(|first| values[first] != *value) {
                route.follow(value, visit);
            }
        }
    }
}

fn or_position(name: &str, position: usize) -> Cow<'_, str> {
    if name.is_empty() { position.to_string().into() } else { name.into() }
}

/// Makes the routes of one site.
struct Router<'s> {
    site: &'s Site,
    newtypes: Newtypes,
    fields: Vec<FlatField>,
    leaves: Option<Vec<Leaf>>,
    names: HashSet<String>,
    /// The types that are being taken apart. A type that holds itself stays in one piece there.
    around: Vec<TypeId>,
    /// How many routes there are, at all depths.
    routed: usize,
}

impl Router<'_> {
    fn route(&mut self, name: &str, id: TypeId) -> Route {
        let types = &self.site.types;
        let opens = self.routed.max(name.len()) < MAX_FLAT && !self.around.contains(&id);
        self.routed += 1;
        self.around.push(id);
        let route = match &types.nodes[id] {
            Type::Leaf(Leaf::Unit) => Route::Nowhere,
            Type::Leaf(leaf) => {
                self.leaves.iter_mut().for_each(|leaves| leaves.push(*leaf));
                self.field(name, FlatType::of_leaf(*leaf))
            }
            // A redacted snapshot has this type in the place of a value.
            Type::Enum(variants) if variants.is_empty() => Route::Nowhere,
            Type::Enum(variants) if types.is_option(id) => {
                let inner = variants[1].fields[0].1;
                let is_endless = self.around.contains(&inner) || self.around.len() > MAX_FLAT;
                Route::Inner(Box::new(match is_endless {
                    true => self.field(name, Some(FlatType::Text)),
                    false => self.route(name, inner),
                }))
            }
            Type::Struct(shape) if opens && !shape.fields.is_empty() => match &shape.fields[..] {
                [(own, inner)] if own.is_empty() && self.newtypes == Newtypes::Unwrapped => {
                    Route::Parts(vec![self.route(name, *inner)])
                }
                fields => self.parts(name, fields.iter().map(|(own, id)| (&**own, *id))),
            },
            Type::Tuple(parts) if opens => self.parts(name, parts.iter().map(|&id| ("", id))),
            _ => self.field(name, Some(FlatType::Text)),
        };
        self.around.pop();
        if !matches!((&types.nodes[id], &route), (Type::Leaf(_), _) | (_, Route::Parts(_))) {
            self.leaves = None;
        }
        route
    }

    fn parts<'n>(&mut self, outer: &str, parts: impl Iterator<Item = (&'n str, TypeId)>) -> Route {
        let route = |(at, (own, id))| self.route(&format!("{outer}.{}", or_position(own, at)), id);
        Route::Parts(parts.enumerate().map(route).collect())
    }

    fn field(&mut self, name: &str, flat_type: Option<FlatType>) -> Route {
        let name = first_free(name, |name| self.names.insert(name.to_owned()));
        self.fields.push(FlatField { name, flat_type });
        Route::Field(self.fields.len() - 1)
    }
}

/// The first of `name`, `name#2`, `name#3` and so on that `take` accepts.
pub fn first_free(name: &str, mut take: impl FnMut(&str) -> bool) -> String {
    let (mut free, mut count) = (name.to_owned(), 1);
    while !take(&free) {
        count += 1;
        free = format!("{name}#{count}");
    }
    free
}

/// The name of a field, with a number that no other name from its [`Flattener`] has.
#[derive(Clone, Copy)]
pub struct FieldName<'a> {
    pub text: &'a str,
    pub serial: usize,
}

/// Flattens the records of any site.
#[derive(Default)]
pub struct Flattener {
    /// The sites, by run index and site id, each with the serial number of its first field.
    sites: HashMap<(usize, u16), (FlatSite, usize)>,
    next_serial: usize,
    text: Vec<u8>,
}

impl Flattener {
    /// As [`FlatSite::each`], by name.
    #[inline]
    pub fn each(
        &mut self,
        record: &RecordRef<'_, '_>,
        mut visit: impl FnMut(FieldName<'_>, Scalar<'_>),
    ) {
        let Some(site) = record.site else { return };
        let (flat, first) = &*self.sites.entry((record.run.index, site.id)).or_insert_with(|| {
            let (flat, first) = (FlatSite::new(site, Newtypes::Numbered), self.next_serial);
            self.next_serial += flat.fields.len();
            (flat, first)
        });
        flat.each(record, |index, value| {
            let name = FieldName { text: &flat.fields[index].name, serial: first + index };
            visit(name, Scalar::of(value, record.run, &mut self.text))
        });
    }
}
