//! The typed table of one event or span: which sites it has, and the column of each of their fields.

use super::schema::{DECIMAL, Own, Typed};
use crate::{
    Error, Result,
    export::fields::{FlatSite, FlatType, Newtypes, first_free},
};
use foldhash::{HashMap, HashSet};
use ringtape_decoder::{
    Site, Trace,
    amount::{count, listed},
    spans::Timeline,
    stats::Sites,
    stream::{Filter, RecordRef, is_span},
};
use ringtape_format::{catalog::SiteKind, value::Value};

/// The most columns of a table, as each thread holds a row group of every column.
const MAX_COLUMNS: usize = 1000;

/// One column holds all types of a family exactly. A field of several families has a column for each,
/// with these endings after its name.
const FAMILIES: [&str; 5] = ["_bool", "_int", "_float", "_ns", "_text"];
type ByFamily<T> = [Option<T>; FAMILIES.len()];

#[inline]
fn family(flat_type: FlatType) -> usize {
    match flat_type {
        FlatType::Bool => 0,
        FlatType::Int { .. } => 1,
        FlatType::Float { .. } => 2,
        FlatType::Duration => 3,
        FlatType::Text => 4,
    }
}

/// Widens the type of `new`'s family just enough to hold it.
fn admit(types: &mut ByFamily<FlatType>, new: FlatType) {
    use FlatType::{Float, Int};
    let held = types[family(new)].get_or_insert(new);
    *held = match (*held, new) {
        (Int { bits, is_signed }, Int { bits: others, is_signed: other_is_signed }) => {
            let either = is_signed || other_is_signed;
            let needed = |bits: u8, is_signed| if is_signed == either { bits } else { 2 * bits };
            match needed(bits, is_signed).max(needed(others, other_is_signed)) {
                65.. => DECIMAL,
                bits => Int { bits, is_signed: either },
            }
        }
        (Float { bits }, Float { bits: others }) => Float { bits: bits.max(others) },
        (same, _) => same,
    };
}

/// The fields of one name, in all sites.
struct NamedField {
    name: String,
    types: ByFamily<FlatType>,
    /// Indices into [`TypedTable::columns`].
    columns: ByFamily<usize>,
}

/// A site's flat list, and for each of its entries the index of a [`NamedField`].
type SiteFields = (FlatSite, Vec<usize>);

pub struct TypedTable<'t> {
    sites: Sites<'t>,
    /// The fields of each site, by run index and site id.
    by_site: HashMap<(usize, u16), SiteFields>,
    fields: Vec<NamedField>,
    /// Our own columns, which come first.
    pub own: Vec<Own>,
    pub columns: Vec<(String, FlatType)>,
    /// What the user may not expect of the table.
    pub remarks: Vec<String>,
}

impl<'t> TypedTable<'t> {
    /// The table of the sites that `typed` names, as for `hist`. The filter only spares reading.
    pub fn named(trace: &'t Trace, typed: &str, filter: &Filter) -> Result<Self> {
        let named = Sites::named(trace, typed)?.filter(|it| it.kind != SiteKind::LateFields);
        // A span that gains fields gets another site, with a longer format string.
        let place = |it: &'t Site| (&it.file, it.line, &it.name, it.own_format());
        let places = HashSet::from_iter(named.iter().map(place));
        let has =
            |site: &'t Site| site.kind != SiteKind::LateFields && places.contains(&place(site));
        let sites = Sites::that(trace, |_| true).filter(has).some().ok_or_else(|| {
            Error::new(format!("`{typed}` names only fields that a span gains; name that span"))
        })?;
        let has_spans = sites.iter().any(is_span);
        let is_wanted =
            |it: &Own| it.typed() == Typed::All || it.typed() == Typed::OfSpans && has_spans;
        let own = Own::ALL.iter().copied().filter(is_wanted).collect();
        let (by_site, fields, columns, remarks) = Default::default();
        let mut table = Self { sites, by_site, fields, own, columns, remarks };
        if HashSet::from_iter(places.iter().map(|it| (it.0, it.1))).len() > 1 {
            table.remarks.push(format!("the table has the rows of {}", table.sites));
        }
        let mut indices = HashMap::default();
        for run in &trace.runs {
            for site in run.catalog.sites().filter(|it| has(it)) {
                let fields = table.add_fields_of(site, &mut indices);
                table.by_site.insert((run.index, site.id), fields);
            }
        }
        table.read_open_types(trace, filter);
        table.name_columns();
        if table.columns.len() > MAX_COLUMNS {
            let (columns, most) = (count(table.columns.len() as u64), count(MAX_COLUMNS as u64));
            return Err(Error::new(format!(
                "`{typed}` has {columns} fields, and a table takes {most}; name one site, as in file.rs:42"
            )));
        }
        Ok(table)
    }

    /// Adds the fields of a site. `indices` has the index of each field so far, by name.
    fn add_fields_of(&mut self, site: &Site, indices: &mut HashMap<String, usize>) -> SiteFields {
        let (flat, mut own) = (FlatSite::new(site, Newtypes::Unwrapped), Vec::new());
        for field in &flat.fields {
            let index = *indices.entry(field.name.clone()).or_insert_with(|| {
                let (types, columns) = Default::default();
                self.fields.push(NamedField { name: field.name.clone(), types, columns });
                self.fields.len() - 1
            });
            if let Some(flat_type) = field.flat_type {
                admit(&mut self.fields[index].types, flat_type);
            }
            own.push(index);
        }
        (flat, own)
    }

    /// Reads the records of the sites that do not state all their types, such as those of `tracing`.
    fn read_open_types(&mut self, trace: &Trace, filter: &Filter) {
        let is_open = |flat: &FlatSite| flat.fields.iter().any(|it| it.flat_type.is_none());
        let open = self.by_site.iter().filter(|(_, (flat, _))| is_open(flat));
        let open = HashSet::from_iter(open.map(|(key, _)| *key));
        if open.is_empty() {
            return;
        }
        let filter = filter.clone().sites(move |run, site| open.contains(&(run.index, site.id)));
        for parcel in Timeline::new(trace, &filter) {
            for record in parcel.iter() {
                let Some((flat, indices)) = fields_of(&self.by_site, &record) else { continue };
                flat.each(&record, |at, value| {
                    if flat.fields[at].flat_type.is_none() {
                        admit(&mut self.fields[indices[at]].types, FlatType::of_value(value));
                    }
                });
            }
        }
    }

    fn name_columns(&mut self) {
        // SQL engines take names in any case.
        let is_own = |name: &str| self.own.iter().any(|it| it.name().eq_ignore_ascii_case(name));
        let mut taken = HashSet::default();
        for field in &mut self.fields {
            let (first, is_split) = (self.columns.len(), field.types.iter().flatten().count() > 1);
            for (family, flat_type) in field.types.into_iter().enumerate() {
                let Some(flat_type) = flat_type else { continue };
                let name = field.name.clone() + if is_split { FAMILIES[family] } else { "" };
                let name = if is_own(&name) { format!("fields.{name}") } else { name };
                field.columns[family] = Some(self.columns.len());
                self.columns
                    .push((first_free(&name, |it| taken.insert(it.to_lowercase())), flat_type));
            }
            let (name, columns) = (&field.name, &self.columns[first..]);
            let names = listed(columns.iter().map(|it| format!("`{}`", it.0)), FAMILIES.len());
            if is_split {
                self.remarks
                    .push(format!("`{name}` has several types, so its columns are {names}"));
            } else if columns.iter().any(|it| it.0 != *name) {
                self.remarks
                    .push(format!("the name `{name}` is taken, so that field is in {names}"));
            }
        }
    }

    /// Narrows a filter to the table's sites.
    pub fn select(&self, filter: &Filter) -> Filter {
        self.sites.select(filter)
    }

    /// Visits a record's values, each with its index in `columns`.
    #[inline]
    pub fn each(&self, record: &RecordRef<'_, '_>, mut visit: impl FnMut(usize, &Value<'_>)) {
        let Some((flat, indices)) = fields_of(&self.by_site, record) else { return };
        flat.each(record, |at, value| {
            let columns = &self.fields[indices[at]].columns;
            if let Some(column) = columns[family(FlatType::of_value(value))] {
                visit(column, value);
            }
        });
    }
}

#[inline]
fn fields_of<'a>(
    by_site: &'a HashMap<(usize, u16), SiteFields>,
    record: &RecordRef<'_, '_>,
) -> Option<&'a SiteFields> {
    by_site.get(&(record.run.index, record.site?.id))
}
