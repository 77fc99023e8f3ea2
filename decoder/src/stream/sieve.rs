//! Loading a batch without the records that a filter leaves out. That is much quicker to find out
//! from its table than it is for a cursor, which follows every scope.

use super::{
    Filter,
    async_starts::{AsyncStarts, StartBatch},
    table::{Group, Table, TableRoom},
    wanted::Wanted,
};
use crate::source::{Batches, FilePlace, Loaded, Run};
use ringtape_format::{
    batch::Batch,
    record::{Open, Role},
};

/// The most batches that are read for the beginnings of the async spans which end in one batch. A short
/// window must not cost as much as the whole trace.
const MAX_LOOKS_BACK: usize = 64;

/// What to load.
#[derive(Clone, Copy)]
pub struct Order {
    pub place: FilePlace,
    /// The index of its run.
    pub run: usize,
    /// Whether a mark of loss may follow the batch, and so need the time of its last record.
    pub precedes_loss: bool,
}

/// What one run's batches are loaded through.
pub struct Sieve {
    /// By site id.
    unwanted: Vec<bool>,
    /// Whether it is of use to look at columns.
    thins: bool,
    has_conditions: bool,
    async_starts: Option<AsyncStarts>,
}

impl Sieve {
    pub fn new(run: &Run, sites: &[Wanted<'_>], filter: &Filter) -> Self {
        let unwanted = Vec::from_iter(sites.iter().map(|it| matches!(it, Wanted::No)));
        let has_conditions = !filter.conditions().is_empty();
        // A batch without any selected record may have polls.
        let wants_controls = filter.has_polls || filter.has_off_core;
        let thins = (has_conditions || unwanted.contains(&true)) && !wants_controls;
        Self { unwanted, thins, has_conditions, async_starts: AsyncStarts::new(run, sites) }
    }

    /// `sites` are those that it was made for.
    pub fn load(
        &self,
        batches: &Batches<'_>,
        order: &Order,
        sites: &[Wanted<'_>],
        room: &mut TableRoom,
    ) -> Loaded {
        if order.precedes_loss || !self.thins {
            return batches.load(order.run, order.place, &self.unwanted);
        }
        let mut sifting = Sifting {
            sites,
            place: order.place,
            async_starts: self.async_starts.as_ref(),
            unjudged: Some(Vec::new()),
        };
        let loaded = self.sift(batches, order, &mut sifting, room);
        let Some(unjudged) = sifting.unjudged.take().filter(|it| !it.is_empty()) else {
            return loaded;
        };
        if unjudged.len() <= MAX_LOOKS_BACK {
            unjudged.iter().for_each(|batch| batch.read(batches, order.run, sites, room));
        }
        self.sift(batches, order, &mut sifting, room)
    }

    fn sift(
        &self,
        batches: &Batches<'_>,
        &Order { run, place, .. }: &Order,
        sifting: &mut Sifting<'_>,
        room: &mut TableRoom,
    ) -> Loaded {
        let stored = batches.read_columns(run, place, |frame| {
            sifting.thinned(&mut Table::of_columns(frame, room)?)
        });
        if stored.is_some() {
            return Ok(stored);
        }
        let loaded = batches.load(run, place, &self.unwanted)?;
        // A cursor passes over the events of other sites as quickly as they are gathered.
        let thinned = loaded.as_ref().filter(|_| self.has_conditions).and_then(|batch| {
            sifting.thinned(&mut Table::of_records(batch, batch.head.end(), room)?)
        });
        Ok(thinned.or(loaded))
    }
}

/// The thinning of one batch.
struct Sifting<'a> {
    sites: &'a [Wanted<'a>],
    place: FilePlace,
    async_starts: Option<&'a AsyncStarts>,
    /// On the first try: the batches without a verdict that begin spans which end in this batch. If there
    /// are any, the try's result is empty, and another try follows.
    unjudged: Option<Vec<&'a StartBatch>>,
}

impl Sifting<'_> {
    /// The batch with the events and async spans that may pass. With any of those, it keeps all plain
    /// scopes, which tell where they lie.
    fn thinned(&mut self, table: &mut Table<'_, '_>) -> Option<Batch> {
        let (groups, mut kept, sites) = (table.groups.clone(), Vec::new(), self.sites);
        let wanted = |group: &Group| sites.get(usize::from(group.site)).unwrap_or(&Wanted::Unknown);
        let own =
            self.async_starts.and_then(|it| it.holder(table.head.thread.serial, table.head.first));
        let all_starts_fail =
            own.is_some_and(|it| it.place == self.place && it.judge(table, sites));
        let mut has_any = false;
        for group in &groups {
            let rows = match (group.role, wanted(group)) {
                (Role::Event, Wanted::No) | (Role::Late, _) => Some(Vec::new()),
                (Role::Event, Wanted::If(tests)) => {
                    let mut rows = Vec::new();
                    table.select(*group, Some(tests), &mut rows)?;
                    Some(rows)
                }
                (Role::AsyncBegin, _) if all_starts_fail => Some(Vec::new()),
                (Role::AsyncEnd, Wanted::If(_)) => self.async_ends(table, *group),
                _ => None,
            };
            has_any |= rows.as_ref().map_or(group.role == Role::Event, |rows| !rows.is_empty());
            kept.push(rows);
        }
        for group in groups.iter().filter(|it| kept[it.index].is_none()) {
            let is_scope = !matches!(group.role, Role::Event | Role::Control);
            has_any = has_any || is_scope && may_have_scope(table, *group, wanted(group))?;
        }
        if !has_any || self.unjudged.as_ref().is_some_and(|it| !it.is_empty()) {
            kept.fill(Some(Vec::new()));
        }
        table.thinned(&kept)
    }

    /// The rows of a group of async ends whose beginnings may pass. `None` stands for all.
    fn async_ends(&mut self, table: &mut Table<'_, '_>, group: Group) -> Option<Vec<u32>> {
        let (starts, mut ends, mut rows) = (self.async_starts?, Vec::new(), Vec::new());
        table.ends(group, &mut ends)?;
        // Spans mostly end in the order in which they began.
        let mut last = None::<(u32, &StartBatch)>;
        for (row, end) in (0..).zip(ends) {
            let (serial, number) = (end.thread, end.begin);
            last = last
                .filter(|(thread, batch)| *thread == serial && batch.numbers.contains(&number))
                .or_else(|| Some((serial, starts.holder(serial, number)?)));
            let Some((_, batch)) = last else {
                rows.push(row);
                continue;
            };
            match (batch.all_fail.get(), &mut self.unjudged) {
                (Some(true), _) => {}
                (Some(false), _) | (None, None) => rows.push(row),
                (None, Some(unjudged)) => {
                    let is_listed = unjudged.iter().any(|it| it.place == batch.place);
                    if !is_listed && unjudged.len() <= MAX_LOOKS_BACK {
                        unjudged.push(batch);
                    }
                }
            }
        }
        Some(rows)
    }
}

/// Whether a record in a group may belong to a scope that passes.
fn may_have_scope(table: &mut Table<'_, '_>, group: Group, wanted: &Wanted<'_>) -> Option<bool> {
    Some(match (group.role, wanted) {
        (_, Wanted::No) => false,
        (Role::Begin, Wanted::If(tests)) => {
            let mut rows = Vec::new();
            table.select(group, Some(tests), &mut rows)?;
            !rows.is_empty()
        }
        (Role::Open, Wanted::If(tests)) => {
            let payloads = table.payloads(group)?;
            let values = |row| payloads.get(row).get(size_of::<Open>()..);
            !(0..group.rows as u32).all(|row| values(row).is_some_and(|it| tests.rule_out(it)))
        }
        // Its start is among those above, unless it was too deep to be restated.
        (Role::End, Wanted::If(_)) => table.head.unlisted > 0,
        _ => true,
    })
}
