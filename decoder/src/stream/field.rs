//! Values by name, and one value of many events without reading the rest.

use ringtape_format::{
    catalog::{BEFORE, DEADLINE, REFUSED_START, SKIPPED, Site, is_hidden},
    cut::Head,
    print::write_value,
    schema::{Leaf, MAX_NESTING, Part, Type, TypeId, Types, Variant, tag_len},
    spec::Spec,
    value::{MAX_VALUES, Value, Values, read_leaf},
    wire::Reader,
};
use std::{borrow::Cow, time::Duration};

/// The named ones among a site's `values`, in order, each under its [key](field_keys).
pub fn named_values<'s, 'v, 'p>(
    site: &'s Site,
    values: &'v [Value<'p>],
) -> impl Iterator<Item = (Cow<'s, str>, &'v Value<'p>)> {
    let all = field_keys(site, values).zip(values).filter_map(|(key, value)| Some((key?, value)));
    all.filter(|(key, _)| !key.is_empty() && !is_hidden(key))
}

/// The key of each of a site's `values`: its name, which may be empty. A name that comes again is
/// `id#2`, unless its value is the same again, or one that the span gained later has replaced it.
pub fn field_keys<'s>(
    site: &'s Site,
    values: &[Value<'_>],
) -> impl Iterator<Item = Option<Cow<'s, str>>> {
    let mut seen = foldhash::HashMap::default();
    site.fields.iter().enumerate().map(move |(at, field)| {
        let name = &*field.name;
        let (first, count) = if name.is_empty() {
            (at, 1)
        } else if site.fields.len() < 16 {
            let same = (0..=at).rev().filter(|&other| site.fields[other].name == name);
            same.fold((at, 0), |(_, count), other| (other, count + 1))
        } else {
            *seen.entry(name).and_modify(|(_, count)| *count += 1).or_insert((at, 1))
        };
        match count {
            1 => Some(name.into()),
            _ if first < site.late_count() || values.get(first) == values.get(at) => None,
            _ => Some(format!("{name}#{count}").into()),
        }
    })
}

/// How deep the parts of structs are listed by name.
const MAX_UNFOLDED: usize = 4;

/// Something to pass on the way to a value.
#[derive(Clone, Copy, Debug)]
enum SkipStep {
    Part(Part),
    /// A value whose layout depends on its bytes.
    Value(TypeId),
}

/// The type of a value that was found.
#[derive(Clone, Copy, Debug)]
pub enum Found {
    /// Never [`Leaf::Dynamic`].
    Leaf(Leaf),
    Other(TypeId),
    /// A `u64` that stands for a `Duration`.
    Nanoseconds,
}

/// Finds one value in the payloads of one site. `Some(x)` and a newtype `Id(x)` count as `x`.
#[derive(Clone, Debug)]
pub struct FieldReader<'t> {
    types: &'t Types,
    /// What comes before the value of type `start`.
    steps: Vec<SkipStep>,
    /// The index of the site's field that holds the value.
    index: usize,
    /// How many of `steps` pass the fields before that field.
    earlier_steps: usize,
    /// Whether no name has led into that field.
    is_whole_field: bool,
    start: TypeId,
    /// The names or positions that lead on from there, through enums and sequences.
    path: Vec<String>,
    /// What to skip and what to read then, if the value and all before it have a fixed layout.
    direct: Option<(Vec<Part>, Leaf)>,
    /// The types that the value may have: several if the path leads through an enum.
    ends: Vec<TypeId>,
    opens_newtypes: bool,
    /// Whether the field is the value of `start:` or `deadline:`.
    is_nanoseconds: bool,
}

impl<'t> FieldReader<'t> {
    /// `name` is a field's [key](field_keys) or an argument's position from 0, then any `.part` of a struct,
    /// tuple, variant or sequence. `None` if the site has no such field.
    pub fn new(site: &'t Site, name: &str) -> Option<Self> {
        let find = |name: &str| {
            let named = site.fields.iter().position(|field| field.name == name && !name.is_empty());
            let positional = || name.parse::<usize>().ok()?.checked_add(site.late_count());
            let repeated = || {
                let (name, count) = name.rsplit_once('#')?;
                let mut same = (0..site.fields.len()).filter(|&at| site.fields[at].name == name);
                same.nth(count.parse::<usize>().ok()?.checked_sub(1)?)
            };
            named.or_else(positional).or_else(repeated).filter(|&index| index < site.fields.len())
        };
        // A name may have dots of its own, so the longest comes first.
        let splits = name.rmatch_indices('.').map(|(at, _)| (&name[..at], Some(&name[at + 1..])));
        let mut readers = [(name, None)].into_iter().chain(splits).filter_map(|(field, path)| {
            Self::at(site, find(field)?, &Vec::from_iter(path.iter().flat_map(|it| it.split('.'))))
        });
        // The prefix `fields.` is as in JSON. It reaches a field that has the name of something built
        // in.
        readers.next().or_else(|| match name {
            "skipped" => Self::new(site, SKIPPED),
            "before" | "deadline" => {
                let reader = Self::new(site, if name == "before" { BEFORE } else { DEADLINE })?;
                Some(Self { direct: None, is_nanoseconds: true, ..reader })
            }
            _ if name.starts_with("fields.") => Self::new(site, &name["fields.".len()..]),
            _ => {
                // A message may have a value of the same name as a label.
                let key = name.strip_prefix("labels.")?;
                let label =
                    site.fields.iter().position(|it| it.is_label == Some(true) && it.name == key);
                label.map_or_else(|| Self::new(site, key), |at| Self::at(site, at, &[]))
            }
        })
    }

    fn at(site: &'t Site, index: usize, mut path: &[&str]) -> Option<Self> {
        let (types, mut start, mut steps) = (&site.types, site.fields[index].type_id, Vec::new());
        site.fields[..index].iter().for_each(|it| plan_skip(types, it.type_id, 0, &mut steps));
        let (earlier_steps, is_whole_field) = (steps.len(), path.is_empty());
        while let Some(name) = path.first()
            && let Type::Struct(_) | Type::Tuple(_) = types.nodes[start]
            && let [(before, part)] = &parts_named(types, start, name)[..]
        {
            before.iter().for_each(|&id| plan_skip(types, id, 0, &mut steps));
            (start, path) = (*part, &path[1..]);
        }
        let mut ends = vec![start];
        for name in path {
            let holders = ends.iter().flat_map(|&id| wrappers(types, id));
            let parts = holders.flat_map(|id| parts_named(types, id, name));
            ends = parts.map(|(_, id)| id).collect();
            ends.sort_unstable();
            ends.dedup();
        }
        let is_plain = |id: &TypeId| !matches!(types.nodes[*id], Type::Struct(_));
        let leaf = match wrappers(types, start).find(is_plain).map(|id| &types.nodes[id]) {
            Some(&Type::Leaf(leaf)) if path.is_empty() && leaf != Leaf::Dynamic => Some(leaf),
            _ => None,
        };
        let part =
            |step: &SkipStep| if let SkipStep::Part(part) = step { Some(*part) } else { None };
        let direct = steps.iter().map(part).collect::<Option<Vec<_>>>().zip(leaf);
        let path = path.iter().map(|&name| name.to_owned()).collect();
        (!ends.is_empty()).then_some(Self {
            types,
            steps,
            index,
            earlier_steps,
            is_whole_field,
            start,
            path,
            direct,
            ends,
            opens_newtypes: true,
            is_nanoseconds: false,
        })
    }

    /// Makes the reader read a newtype as the struct that it is.
    pub fn keeping_newtypes(self) -> Self {
        let direct = self.direct.filter(|_| matches!(self.types.nodes[self.start], Type::Leaf(_)));
        Self { direct, opens_newtypes: false, ..self }
    }

    /// The types that the value may have. An `Option` is listed, and then what it holds.
    pub fn types(&self) -> impl Iterator<Item = &'t Type> {
        let all = self.ends.iter().flat_map(|&id| wrappers(self.types, id));
        const TIME: &Type = &Type::Leaf(Leaf::Duration);
        let all = all.map(|id| if self.is_nanoseconds { TIME } else { &self.types.nodes[id] });
        all.filter(|it| !matches!(it, Type::Struct(shape) if inside(shape).is_some()))
    }

    /// The value in one of the site's payloads, if it is there.
    #[inline(always)]
    pub fn read<'p>(&self, payload: &'p [u8]) -> Option<Value<'p>>
    where
        't: 'p,
    {
        let (found, reader) = self.find(payload)?;
        self.read_found(found, reader)
    }

    /// The index of the site's field that holds the value.
    pub(super) fn index(&self) -> usize {
        self.index
    }

    /// Whether the value is all of that field, and has its type.
    pub(super) fn is_whole_field(&self) -> bool {
        self.is_whole_field && !self.is_nanoseconds
    }

    /// As [`Self::read`], in the bytes of that field alone.
    pub(super) fn read_alone<'p>(&self, bytes: &'p [u8]) -> Option<Value<'p>>
    where
        't: 'p,
    {
        let (found, reader) = self.find_alone(bytes)?;
        self.read_found(found, reader)
    }

    /// As [`Self::find`], in the bytes of that field alone.
    #[inline]
    pub(super) fn find_alone<'p>(&self, bytes: &'p [u8]) -> Option<(Found, Reader<'p>)> {
        match (&self.direct, &self.steps[self.earlier_steps..]) {
            (Some((_, leaf)), []) => Some((Found::Leaf(*leaf), Reader(bytes))),
            (_, steps) => self.follow(steps, bytes),
        }
    }

    /// The value that [`Self::find`] found.
    #[inline(always)]
    pub fn read_found<'p>(&self, found: Found, mut reader: Reader<'p>) -> Option<Value<'p>>
    where
        't: 'p,
    {
        match found {
            Found::Leaf(leaf) => read_leaf(leaf, &mut reader).ok(),
            Found::Nanoseconds => {
                let nanos = reader.packed().ok().filter(|&nanos| nanos != REFUSED_START)?;
                Some(Value::Duration(Duration::from_nanos(nanos)))
            }
            Found::Other(id) => {
                Values::new(self.types, reader.0).read(id).ok().filter(|it| *it != Value::Missing)
            }
        }
    }

    /// The value's type and where it starts, if it is a leaf.
    #[inline(always)]
    pub fn find_leaf<'p>(&self, payload: &'p [u8]) -> Option<(Leaf, Reader<'p>)> {
        let (Found::Leaf(leaf), reader) = self.find(payload)? else { return None };
        Some((leaf, reader))
    }

    /// The value's type and where it starts.
    #[inline(always)]
    pub fn find<'p>(&self, payload: &'p [u8]) -> Option<(Found, Reader<'p>)> {
        let Some((before, leaf)) = &self.direct else { return self.follow(&self.steps, payload) };
        let mut reader = Reader(payload);
        for &part in before {
            skip_part(part, &mut reader)?;
        }
        Some((Found::Leaf(*leaf), reader))
    }

    /// Takes the steps to `start`, then goes along the path, and into what wraps the value.
    #[inline(never)]
    fn follow<'p>(&self, steps: &[SkipStep], payload: &'p [u8]) -> Option<(Found, Reader<'p>)> {
        let (mut id, mut path, mut budget) = (self.start, &self.path[..], MAX_VALUES);
        let mut reader = Reader(payload);
        for step in steps {
            match *step {
                SkipStep::Part(part) => skip_part(part, &mut reader)?,
                SkipStep::Value(id) => reader = self.skip(id, reader, 0, &mut budget)?,
            }
        }
        if self.is_nanoseconds {
            return Some((Found::Nanoseconds, reader));
        }
        for _ in 0..MAX_NESTING {
            let mut inner = reader;
            let mut skip = |reader, id| self.skip(id, reader, 0, &mut budget);
            let shape = match (&self.types.nodes[id], path) {
                (Type::Leaf(Leaf::Dynamic), []) => {
                    let leaf =
                        Leaf::from_tag(inner.u8().ok()?).filter(|&it| it != Leaf::Dynamic)?;
                    return Some((Found::Leaf(leaf), inner));
                }
                (&Type::Leaf(leaf), []) => return Some((Found::Leaf(leaf), reader)),
                (Type::Leaf(_), _) => return None,
                (Type::Struct(shape), _) => shape,
                (Type::Enum(variants), _) => read_variant(variants, &mut inner)?,
                (_, []) => return Some((Found::Other(id), reader)),
                (Type::Tuple(ids), [name, rest @ ..]) => {
                    let (before, after) = ids.split_at_checked(name.parse().ok()?)?;
                    reader = before.iter().copied().try_fold(inner, skip)?;
                    (id, path) = (*after.first()?, rest);
                    continue;
                }
                (&Type::Sequence(element), [name, rest @ ..]) => {
                    let head = Head::read(&mut inner).ok()?;
                    let index = name.parse().ok().filter(|&it| it < head.gap_at(head.part))?;
                    reader = (0..index).try_fold(inner, |reader, _| skip(reader, element))?;
                    (id, path) = (element, rest);
                    continue;
                }
            };
            let opens = matches!(self.types.nodes[id], Type::Struct(_))
                && (self.opens_newtypes || !path.is_empty());
            let wrapped = inside(shape).filter(|_| opens || shape.name == "Some");
            // `.0` of a `Some` is a part of what it holds.
            let name = path.first().filter(|_| wrapped.is_none() || shape.name != "Some");
            (id, reader) = match (name.and_then(|name| position(shape, name)), wrapped) {
                (Some(at), _) => {
                    path = &path[1..];
                    let mut before = shape.fields[..at].iter().map(|field| field.1);
                    (shape.fields[at].1, before.try_fold(inner, skip)?)
                }
                (None, Some(wrapped)) => (wrapped, inner),
                (None, None) => return path.is_empty().then_some((Found::Other(id), reader)),
            };
        }
        None
    }

    /// What is left after a value. The limits are those of reading it.
    fn skip<'p>(
        &self,
        id: TypeId,
        mut reader: Reader<'p>,
        depth: usize,
        budget: &mut usize,
    ) -> Option<Reader<'p>> {
        *budget = budget.checked_sub(1).filter(|_| depth < MAX_NESTING)?;
        let mut skip = |reader, id| self.skip(id, reader, depth + 1, budget);
        let shape = match &self.types.nodes[id] {
            &Type::Leaf(mut leaf) => {
                if leaf == Leaf::Dynamic {
                    leaf = Leaf::from_tag(reader.u8().ok()?)?;
                }
                leaf.parts().iter().try_for_each(|&part| skip_part(part, &mut reader))?;
                return Some(reader);
            }
            &Type::Sequence(element) => {
                let count = Head::read(&mut reader).ok()?.part;
                return (0..count).try_fold(reader, |it, _| skip(it, element));
            }
            Type::Tuple(ids) => return ids.iter().copied().try_fold(reader, skip),
            Type::Struct(shape) => shape,
            Type::Enum(variants) => {
                let tag = reader.0.get(..tag_len(variants.len()))?;
                match read_variant(variants, &mut reader) {
                    Some(variant) => variant,
                    // An enum that was cut short is only its tag.
                    None => return tag.iter().all(|&byte| byte == u8::MAX).then_some(reader),
                }
            }
        };
        shape.fields.iter().map(|field| field.1).try_fold(reader, skip)
    }
}

#[inline(always)]
fn skip_part(part: Part, reader: &mut Reader<'_>) -> Option<()> {
    let len = match part {
        Part::Fixed(len) => len.into(),
        Part::Packed => reader.u8().ok()?.into(),
        Part::Run => Head::read(reader).ok()?.part,
    };
    reader.take(len).ok().map(drop)
}

/// Adds the steps that pass a value.
fn plan_skip(types: &Types, id: TypeId, depth: usize, steps: &mut Vec<SkipStep>) {
    match &types.nodes[id] {
        &Type::Leaf(leaf) if leaf != Leaf::Dynamic => {
            steps.extend(leaf.parts().iter().copied().map(SkipStep::Part));
        }
        Type::Struct(shape) if depth == 0 => {
            shape.fields.iter().for_each(|field| plan_skip(types, field.1, depth + 1, steps));
        }
        _ => steps.push(SkipStep::Value(id)),
    }
}

#[inline]
fn read_variant<'t>(variants: &'t [Variant], reader: &mut Reader<'_>) -> Option<&'t Variant> {
    let index = match tag_len(variants.len()) {
        1 => reader.u8().ok()?.into(),
        _ => reader.u16().ok()?,
    };
    variants.get(usize::from(index))
}

/// The type of a struct's only field, if that has no name.
fn inside(shape: &Variant) -> Option<TypeId> {
    match &shape.fields[..] {
        [(name, id)] if name.is_empty() => Some(*id),
        _ => None,
    }
}

/// A type, then what it wraps for as long as it is a newtype or an `Option`.
fn wrappers(types: &Types, id: TypeId) -> impl Iterator<Item = TypeId> {
    let wrapped = |&id: &TypeId| match &types.nodes[id] {
        Type::Struct(shape) => inside(shape),
        Type::Enum(variants) => variants.iter().find(|it| it.name == "Some").and_then(inside),
        _ => None,
    };
    std::iter::successors(Some(id), wrapped).take(MAX_NESTING)
}

fn position(shape: &Variant, name: &str) -> Option<usize> {
    let named = shape.fields.iter().position(|(field, _)| field == name && !name.is_empty());
    named.or(name.parse().ok().filter(|&position| position < shape.fields.len()))
}

/// Each part of a type that `name` may stand for, with the types of the fields before it.
fn parts_named(types: &Types, id: TypeId, name: &str) -> Vec<(Vec<TypeId>, TypeId)> {
    let of_shape = |shape: &Variant| {
        let at = position(shape, name)?;
        Some((shape.fields[..at].iter().map(|field| field.1).collect(), shape.fields[at].1))
    };
    match (&types.nodes[id], name.parse::<usize>()) {
        (Type::Struct(shape), _) => Vec::from_iter(of_shape(shape)),
        (Type::Enum(variants), _) => {
            variants.iter().filter(|it| it.name != "Some").filter_map(of_shape).collect()
        }
        (Type::Tuple(ids), Ok(at)) if at < ids.len() => vec![(ids[..at].to_vec(), ids[at])],
        (&Type::Sequence(element), Ok(_)) => vec![(Vec::new(), element)],
        _ => Vec::new(),
    }
}

/// The names of a site's fields, and the paths to their named parts.
pub fn field_names(site: &Site) -> Vec<String> {
    /// The most names, as types can refer to each other many times over.
    const MAX_NAMES: usize = 1000;
    let named = site.fields.iter().filter(|it| !it.name.is_empty() && !is_hidden(&it.name));
    let mut all = Vec::from_iter(named.map(|field| (field.name.clone(), field.type_id, 0)));
    let mut next = 0;
    while let Some((path, id, depth)) = all.get(next).cloned() {
        let shapes = wrappers(&site.types, id).flat_map(|id| match &site.types.nodes[id] {
            Type::Struct(shape) => std::slice::from_ref(shape),
            Type::Enum(variants) => variants,
            _ => &[],
        });
        let parts = shapes.flat_map(|shape| &shape.fields).filter(|(name, _)| !name.is_empty());
        let room = if depth < MAX_UNFOLDED { MAX_NAMES.saturating_sub(all.len()) } else { 0 };
        all.extend(parts.take(room).map(|(name, id)| (format!("{path}.{name}"), *id, depth + 1)));
        next += 1;
    }
    all.into_iter().map(|(path, ..)| path).collect()
}

/// A value as `{}` prints it, or as `{:?}` does if it has no `Display`. Not escaped.
pub fn text_of(value: &Value<'_>) -> String {
    let mut text = Vec::new();
    // What is too long is cut, which is all that can be done with it.
    let _ = write_value(value, &Spec::default(), &mut text);
    String::from_utf8_lossy(&text).into_owned()
}
