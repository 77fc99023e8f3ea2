//! The values of the sampled spans, a column for each field.

use super::sample::{Place, SampleRow, SampledSpan, ScopeValues};
use crate::{
    spans::paths::Paths,
    stats::{
        GroupKey,
        group_key::{OUTCOME, THREAD},
    },
    stream::{FieldReader, field_names},
};
use foldhash::HashMap;
use ringtape_format::{catalog::SKIPPED, link::Outcome, schema::Type};
use serde::Serialize;
use std::collections::BTreeSet;

/// How many fields are compared.
pub const MAX_COLUMNS: usize = 100;
/// Fields that the recorder adds for its own ends.
const HIDDEN: [&str; 3] = [SKIPPED, "span.id", "span.parent"];

/// Whose field it is, if not the span's own.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum FieldHolder {
    /// A child, by its path.
    #[serde(rename = "path")]
    Child(Vec<String>),
    /// A span around it by its name, or a context by its format string.
    #[serde(rename = "around")]
    Around(String),
}

/// A field of the spans, or of a scope in or around them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Field {
    /// The field's name, as a condition takes it.
    #[serde(rename = "field")]
    pub name: String,
    /// Whose field this is. Absent for the span's own field.
    #[serde(flatten)]
    pub holder: Option<FieldHolder>,
}

impl Field {
    pub(super) fn own(name: &str) -> Self {
        Self { name: name.to_owned(), holder: None }
    }

    /// Whether the field stands for the thread that began the span.
    pub fn is_thread(&self) -> bool {
        self.holder.is_none() && self.name == THREAD
    }
}

pub struct Column<'s> {
    pub field: Field,
    /// One value for each row.
    pub values: Vec<Option<GroupKey<'s>>>,
}

/// A column for each field, the spans' own fields first. Also returns whether there were more fields
/// than columns.
pub fn columns<'s>(rows: &[SampleRow<'s>], paths: &Paths<'_>) -> (Vec<Column<'s>>, bool) {
    let built_in = |name, value: fn(&SampleRow<'s>) -> &'s str| Column {
        field: Field::own(name),
        values: rows.iter().map(|it| Some(GroupKey::Text(value(it).into()))).collect(),
    };
    let mut columns = vec![
        built_in(THREAD, |it| &it.span.thread_name),
        built_in(OUTCOME, |it| it.span.outcome.as_str()),
    ];
    let (mut readers, mut has_more) = (HashMap::default(), false);
    let scopes = |is_own: bool| {
        let all = rows.iter().enumerate();
        let all = all.flat_map(|(at, row)| row.span.scopes.iter().map(move |it| (at, it)));
        all.filter(move |(_, it)| (it.place == Place::Own) == is_own)
    };
    for (row, scope) in scopes(true).chain(scopes(false)) {
        let readers = readers.entry((scope.place, &raw const *scope.site)).or_insert_with(|| {
            let place = |(field, reader)| {
                let known = columns.iter().position(|it| it.field == field);
                if known.is_none() && columns.len() == MAX_COLUMNS {
                    has_more = true;
                    return None;
                } else if known.is_none() {
                    columns.push(Column { field, values: vec![None; rows.len()] });
                }
                Some((known.unwrap_or(columns.len() - 1), reader))
            };
            Vec::from_iter(fields(scope, paths).filter_map(place))
        });
        for (column, reader) in readers {
            let value = &mut columns[*column].values[row];
            *value = value.take().or_else(|| reader.read(&scope.values).map(GroupKey::of));
        }
    }
    let failed = rows.iter().flat_map(|it| &it.span.child_outcomes);
    let failed = failed.filter(|it| it.1 != Outcome::default()).map(|it| it.0);
    for path in BTreeSet::from_iter(failed) {
        let field =
            Field { name: OUTCOME.into(), holder: Some(FieldHolder::Child(paths.names(path))) };
        let outcome = |row: &SampleRow<'s>| {
            let (_, outcome) = row.span.child_outcomes.iter().find(|it| it.0 == path)?;
            Some(GroupKey::Text(outcome.as_str().into()))
        };
        has_more |= columns.len() == MAX_COLUMNS;
        if columns.len() < MAX_COLUMNS {
            columns.push(Column { field, values: rows.iter().map(outcome).collect() });
        }
    }
    (columns, has_more)
}

/// A value of one span.
#[derive(Debug, Serialize)]
pub struct Argument {
    /// Where the value is.
    #[serde(flatten)]
    pub field: Field,
    /// The value.
    pub value: GroupKey<'static>,
}

/// A span's own values, its outcome if it failed, and the values of the child that took most of it.
pub fn arguments(span: &SampledSpan<'_>, paths: &Paths<'_>) -> Vec<Argument> {
    let read = |scope: &ScopeValues<'_>| {
        Vec::from_iter(fields(scope, paths).filter_map(|(field, reader)| {
            Some(Argument { field, value: GroupKey::of(reader.read(&scope.values)?).into_owned() })
        }))
    };
    let outcome = (!matches!(span.outcome, Outcome::Ok | Outcome::Unknown)).then(|| Argument {
        field: Field::own(OUTCOME),
        value: GroupKey::Text(span.outcome.as_str().into()),
    });
    let own = span.scopes.iter().filter(|it| it.place == Place::Own).flat_map(read);
    own.chain(outcome).chain(span.main_child.iter().flat_map(read)).collect()
}

/// A struct counts by its parts, and an argument without a name by its position.
fn fields<'s>(
    &ScopeValues { place, site, .. }: &ScopeValues<'s>,
    paths: &Paths<'_>,
) -> impl Iterator<Item = (Field, FieldReader<'s>)> + use<'s> {
    let holder = match place {
        Place::Own => None,
        Place::Child(path) => Some(FieldHolder::Child(paths.names(path))),
        Place::Around if site.name.is_empty() => Some(FieldHolder::Around(site.format.clone())),
        Place::Around => Some(FieldHolder::Around(site.name.clone())),
    };
    let unnamed = site.own_fields().filter(|(_, it)| it.name.is_empty());
    let names = field_names(site).into_iter().chain(unnamed.map(|(at, _)| at.to_string()));
    let has_named_parts = |it: &Type| matches!(it, Type::Struct(shape) if shape.fields.iter().any(|part| !part.0.is_empty()));
    names.filter(|name| !HIDDEN.contains(&&**name)).filter_map(move |name| {
        let reader = FieldReader::new(site, &name)?;
        let is_whole = name.parse::<usize>().is_ok() || !reader.types().any(has_named_parts);
        let is_built_in = match holder {
            None => [THREAD, OUTCOME].contains(&&*name),
            Some(FieldHolder::Child(_)) => name == OUTCOME,
            Some(FieldHolder::Around(_)) => false,
        };
        let name = if is_built_in { format!("fields.{name}") } else { name };
        is_whole.then(|| (Field { name, holder: holder.clone() }, reader))
    })
}
