//! Reading an outline: which groups and columns a body has, and where their data is.
//!
//! Version 2 states every count, so no data is touched. In version 1 a count follows from the
//! column before it, which is read for that.

use super::{
    MAX_DEPTH, WRONG_LENGTH, arms, count_in, fold,
    kinds::MAX_DIGITS,
    numbers::{Numbers, Predicted, mode},
    op,
    pieces::{BodyData, Stretch, StretchFinder},
};
use crate::{
    record::{HEAD, Role},
    wire::{Malformed, Reader, unzigzag},
};
use std::io;

const UNKNOWN_MODE: Malformed = Malformed("a column is coded in an unknown way");

/// The records of one site and role in a frame. In order, they are its *rows*.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Group {
    /// Which of the frame's groups this is.
    pub index: usize,
    /// The site's id, or the kind of a control record.
    pub site: u16,
    /// What the group's records are.
    pub role: Role,
    /// How many records the group has.
    pub rows: usize,
}

pub(super) struct Column {
    pub numbers: Numbers,
    pub shape: Shape,
}

#[expect(clippy::large_enum_variant, reason = "a box would cost each frame an allocation")]
pub(super) enum Shape {
    Fixed(usize),
    Packed,
    /// The numbers are codes. Each fresh run has a head, of which a row has `head_len` bytes.
    Runs {
        head_len: usize,
        heads: Numbers,
        bytes: Stretch,
    },
    Choice(Vec<Arm>),
    /// How many elements all rows have, and their columns.
    Repeat(usize, Vec<Column>),
}

/// The rows of a choice that have one tag.
pub(super) struct Arm {
    pub tag: u8,
    pub rows: usize,
    pub columns: Vec<Column>,
}

pub(super) struct GroupOutline {
    pub group: Group,
    /// How many rows the groups before this one have.
    pub rows_before: usize,
    pub ticks: Numbers,
    pub columns: Vec<Column>,
}

#[derive(Default)]
pub(super) struct Outline {
    /// About how long a tick is, for [`spans`](super::spans).
    pub tick: u32,
    /// The group of each record.
    pub order: Numbers,
    pub groups: Vec<GroupOutline>,
}

impl Outline {
    /// Reads the outline of `len` bytes of records. Its time and memory are bounded by `len`.
    pub fn read(
        mut input: Reader<'_>,
        states_counts: bool,
        len: usize,
        data: &mut BodyData<'_>,
    ) -> io::Result<Self> {
        let (tick, records, groups): (u32, usize, usize) =
            (input.number()?, input.number()?, input.number()?);
        if records > len / HEAD || groups > records {
            return Err(WRONG_LENGTH.into());
        }
        let min_piece = if states_counts { input.number()? } else { usize::MAX };
        let data_len = data.front.len();
        let stretches = StretchFinder { min_piece, data_len, data_used: 0, pieces_used: 0 };
        let mut parser =
            Parser { input, states_counts, stretches, data, values: Vec::new(), room: 2 * len };
        let order = parser.numbers(records)?;
        let mut counts = vec![0; groups];
        for &group in parser.unstated(&order)?.unwrap_or_default() {
            *counts.get_mut(group as usize).ok_or(WRONG_LENGTH)? += 1;
        }
        let (mut groups, mut rows_before) = (Vec::with_capacity(groups), 0);
        for (index, count) in counts.into_iter().enumerate() {
            let (site, role) = (parser.input.u16()?, parser.input.u8()?);
            let rows = if states_counts { parser.input.number()? } else { count };
            if rows > records - rows_before {
                return Err(WRONG_LENGTH.into());
            }
            let group = Group { index, site, role: Role::of_head(u64::from(role) << 29), rows };
            let (ticks, columns) = (parser.numbers(rows)?, parser.columns(rows, 0)?);
            groups.push(GroupOutline { group, rows_before, ticks, columns });
            rows_before += rows;
        }
        if rows_before == records {
            Ok(Self { tick, order, groups })
        } else {
            Err(WRONG_LENGTH.into())
        }
    }
}

struct Parser<'a, 'b> {
    input: Reader<'a>,
    states_counts: bool,
    stretches: StretchFinder,
    data: &'a mut BodyData<'b>,
    values: Vec<u64>,
    /// How many more bytes and elements the columns may claim.
    room: usize,
}

impl Parser<'_, '_> {
    fn claim(&mut self, amount: usize) -> Result<usize, Malformed> {
        self.room = self.room.checked_sub(amount).ok_or(WRONG_LENGTH)?;
        Ok(amount)
    }

    /// The values of `numbers`, in an outline that does not state what follows from them.
    fn unstated(&mut self, numbers: &Numbers) -> io::Result<Option<&[u64]>> {
        if self.states_counts {
            return Ok(None);
        }
        numbers.read_all(self.data, &mut self.values)?;
        Ok(Some(&self.values))
    }

    /// How many fresh values `codes` call for.
    fn fresh_count(&mut self, codes: &Numbers) -> io::Result<usize> {
        let count = match self.unstated(codes)? {
            Some(codes) => fold::fresh_count(codes),
            None => self.input.number()?,
        };
        if count <= codes.len() { Ok(count) } else { Err(WRONG_LENGTH.into()) }
    }

    /// How many bytes or elements `heads` count together.
    fn total(&mut self, heads: &Numbers) -> io::Result<usize> {
        let total = match self.unstated(heads)? {
            Some(heads) => heads.iter().fold(0, |sum, &head| count_in(head).saturating_add(sum)),
            None => self.input.number()?,
        };
        Ok(self.claim(total)?)
    }

    /// Takes the next byte if it is `mode`.
    fn has_mode(&mut self, mode: u8) -> bool {
        self.input.0.strip_prefix(&[mode]).map(|rest| self.input.0 = rest).is_some()
    }

    fn numbers(&mut self, count: usize) -> io::Result<Numbers> {
        let mut numbers = Numbers::default();
        if count == 0 {
            return Ok(numbers);
        }
        if self.has_mode(mode::RANGED) {
            numbers.range = Some((self.input.packed()?, self.input.packed()?));
        }
        if self.has_mode(mode::DECIMAL) {
            let digits = Some(self.input.u8()?).filter(|&digits| digits <= MAX_DIGITS);
            numbers.digits = Some(digits.ok_or(UNKNOWN_MODE)?);
        }
        let is_folded = self.has_mode(mode::FOLDED);
        let mut codes = Numbers { rows: self.predicted(count)?, ..Numbers::default() };
        if is_folded {
            let count = self.fresh_count(&codes)?;
            codes.fresh = Some(self.predicted(count)?);
        }
        Ok(Numbers { rows: codes.rows, fresh: codes.fresh, ..numbers })
    }

    fn predicted(&mut self, count: usize) -> Result<Predicted, Malformed> {
        if count == 0 {
            return Ok(Predicted::default());
        }
        let mode = self.input.u8()?;
        if mode & mode::FOLDED != 0 || mode & mode::PLANES > 8 {
            return Err(UNKNOWN_MODE);
        }
        let mut option = |flag: u8| (mode & flag != 0).then(|| self.input.packed()).transpose();
        let center = option(mode::CENTERED)?.map(|center| unzigzag(center) as u64);
        let (first, step) = (option(mode::DELTA)?, option(mode::STEPPED)?);
        let misses = count - usize::from(first.is_some());
        let planes = (0..mode & mode::PLANES).map(|_| self.stretches.next(&mut self.input, misses));
        Ok(Predicted { count, center, first, step, planes: planes.collect::<Result<_, _>>()? })
    }

    fn columns(&mut self, rows: usize, depth: usize) -> io::Result<Vec<Column>> {
        let mut columns = Vec::new();
        loop {
            match self.input.u8()? {
                op::END => return Ok(columns),
                _ if rows == 0 => Err(Malformed("a column has no rows"))?,
                _ if depth > MAX_DEPTH => Err(Malformed("columns are nested too deeply"))?,
                op => columns.push(self.column(op, rows, depth)?),
            }
        }
    }

    fn column(&mut self, op: u8, rows: usize, depth: usize) -> io::Result<Column> {
        let least = match op {
            1..=8 => usize::from(op),
            op::CHOICE | op::PACKED | op::REST => 1,
            op::RUN | op::REPEAT => 2,
            _ => return Err(Malformed("a column is of an unknown kind").into()),
        };
        self.claim(rows * least)?;
        let numbers = self.numbers(rows)?;
        let shape = match op {
            op::PACKED => Shape::Packed,
            op::RUN | op::REST => {
                let fresh = self.fresh_count(&numbers)?;
                let heads = self.numbers(fresh)?;
                let total = self.total(&heads)?;
                let bytes = self.stretches.next(&mut self.input, total)?;
                Shape::Runs { head_len: if op == op::RUN { 2 } else { 0 }, heads, bytes }
            }
            op::CHOICE => Shape::Choice(self.arms(&numbers, depth)?),
            op::REPEAT => {
                let elements = self.total(&numbers)?;
                Shape::Repeat(elements, self.columns(elements, depth + 1)?)
            }
            _ => Shape::Fixed(least),
        };
        Ok(Column { numbers, shape })
    }

    fn arms(&mut self, tags: &Numbers, depth: usize) -> io::Result<Vec<Arm>> {
        let counts: Vec<(u8, usize)> = match self.unstated(tags)? {
            Some(tags) => arms(tags).into_iter().map(|(tag, rows)| (tag, rows.len())).collect(),
            None => self.input.list(|input| Ok((input.u8()?, input.number()?)))?,
        };
        let total = counts.iter().fold(0usize, |sum, arm| sum.saturating_add(arm.1));
        if total != tags.len() {
            return Err(WRONG_LENGTH.into());
        }
        let arm = |(tag, rows)| Ok(Arm { tag, rows, columns: self.columns(rows, depth + 1)? });
        counts.into_iter().map(arm).collect()
    }
}
