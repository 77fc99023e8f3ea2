//! The types of columns, and the columns that do not come from fields.

use crate::export::fields::FlatType;
use parquet::{
    basic::{LogicalType, Repetition, TimeUnit, Type as Physical},
    errors::Result,
    schema::types::{Type, TypePtr},
};
use std::sync::Arc;

/// The bytes of [`DECIMAL`].
pub const DECIMAL_BYTES: usize = 9;
/// Twenty digits, which hold every `i64` and every `u64`.
pub const DECIMAL: FlatType = FlatType::Int { bits: 8 * DECIMAL_BYTES as u8, is_signed: true };
const INT: FlatType = FlatType::Int { bits: 64, is_signed: true };
const TEXT: FlatType = FlatType::Text;

/// The general table's maps of fields. A field is in one map whatever its value.
pub const MAPS: [(&str, FlatType); 4] = [
    ("ints", DECIMAL),
    ("floats", FlatType::Float { bits: 64 }),
    ("bools", FlatType::Bool),
    ("strings", TEXT),
];

/// Which typed tables have one of our columns. The general table has all but [`Own::Site`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Typed {
    All,
    OfSpans,
    None,
}

macro_rules! own_columns {
    ($($column:ident $name:literal $type:expr, $repetition:ident, $typed:ident;)*) => {
        /// One of our own columns.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Own { $($column,)* }

        impl Own {
            pub const ALL: &[Self] = &[$(Self::$column,)*];

            fn definition(self) -> (&'static str, FlatType, Repetition, Typed) {
                match self {
                    $(Self::$column => ($name, $type, Repetition::$repetition, Typed::$typed),)*
                }
            }
        }
    };
}

// Spark cannot read a timestamp in nanoseconds, hence the two times.
own_columns! {
    Time "time" INT, REQUIRED, All;
    TimeNs "time_ns" INT, REQUIRED, All;
    Host "host" TEXT, OPTIONAL, All;
    Program "program" TEXT, OPTIONAL, All;
    RunId "run_id" TEXT, REQUIRED, All;
    Pid "pid" INT, REQUIRED, All;
    Tid "tid" INT, OPTIONAL, All;
    Thread "thread" TEXT, OPTIONAL, All;
    Number "number" INT, OPTIONAL, All;
    Site "site" TEXT, OPTIONAL, All;
    Kind "kind" TEXT, REQUIRED, None;
    Level "level" TEXT, OPTIONAL, None;
    Target "target" TEXT, OPTIONAL, None;
    File "file" TEXT, OPTIONAL, None;
    Line "line" INT, OPTIONAL, None;
    Function "function" TEXT, OPTIONAL, None;
    Name "name" TEXT, OPTIONAL, None;
    Format "format" TEXT, OPTIONAL, None;
    Message "message" TEXT, REQUIRED, None;
    Depth "depth" INT, OPTIONAL, None;
    Duration "duration_ns" INT, OPTIONAL, OfSpans;
    Count "count" INT, OPTIONAL, None;
    BuildId "build_id" TEXT, OPTIONAL, None;
    Tags "tags" TEXT, OPTIONAL, None;
    SpanId "span_id" TEXT, OPTIONAL, All;
    ParentId "parent_id" TEXT, OPTIONAL, OfSpans;
    Outcome "outcome" TEXT, OPTIONAL, OfSpans;
    Busy "busy_ns" INT, OPTIONAL, OfSpans;
    Polls "polls" INT, OPTIONAL, OfSpans;
    LongestPoll "longest_poll_ns" INT, OPTIONAL, OfSpans;
    Cause "cause" TEXT, OPTIONAL, OfSpans;
    Running "running_ns" INT, OPTIONAL, OfSpans;
    Runnable "runnable_ns" INT, OPTIONAL, OfSpans;
    Blocked "blocked_ns" INT, OPTIONAL, OfSpans;
    Unaccounted "unaccounted_ns" INT, OPTIONAL, OfSpans;
    Uncertain "uncertain_ns" INT, OPTIONAL, OfSpans;
    PageFaults "page_faults" INT, OPTIONAL, OfSpans;
    MajorFaults "major_faults" INT, OPTIONAL, OfSpans;
    Switches "switches" INT, OPTIONAL, OfSpans;
    CoreChanges "core_changes" INT, OPTIONAL, OfSpans;
    Before "before_ns" INT, OPTIONAL, OfSpans;
    BeforeCause "before_cause" TEXT, OPTIONAL, OfSpans;
    Deadline "deadline_ns" INT, OPTIONAL, OfSpans;
    Missed "missed" FlatType::Bool, OPTIONAL, OfSpans;
}

impl Own {
    /// The columns of [`CAUSE_FIGURES`](ringtape_decoder::stream::CAUSE_FIGURES), in its order.
    pub fn cause_figures() -> &'static [Self] {
        &Self::ALL[Self::Running as usize..=Self::CoreChanges as usize]
    }

    pub fn name(self) -> &'static str {
        self.definition().0
    }

    pub fn typed(self) -> Typed {
        self.definition().3
    }

    pub fn schema(self) -> Result<TypePtr> {
        let (name, flat_type, repetition, _) = self.definition();
        if self != Self::Time {
            return leaf(name, flat_type, repetition);
        }
        let time = Type::primitive_type_builder(name, Physical::INT64)
            .with_logical_type(Some(LogicalType::timestamp(true, TimeUnit::MICROS)));
        time.with_repetition(repetition).build().map(Arc::new)
    }
}

pub fn leaf(name: &str, flat_type: FlatType, repetition: Repetition) -> Result<TypePtr> {
    let of = |physical| Type::primitive_type_builder(name, physical);
    let leaf = match flat_type {
        FlatType::Bool => of(Physical::BOOLEAN),
        INT => of(Physical::INT64),
        FlatType::Int { bits: 65.., .. } => of(Physical::FIXED_LEN_BYTE_ARRAY)
            .with_length(DECIMAL_BYTES as i32)
            .with_logical_type(Some(LogicalType::decimal(0, 20)))
            .with_precision(20)
            .with_scale(0),
        FlatType::Int { bits, is_signed } => {
            of(if bits == 64 { Physical::INT64 } else { Physical::INT32 })
                .with_logical_type(Some(LogicalType::integer(bits as i8, is_signed)))
        }
        FlatType::Duration => {
            of(Physical::INT64).with_logical_type(Some(LogicalType::integer(64, false)))
        }
        FlatType::Float { bits: 32 } => of(Physical::FLOAT),
        FlatType::Float { .. } => of(Physical::DOUBLE),
        FlatType::Text => of(Physical::BYTE_ARRAY).with_logical_type(Some(LogicalType::String)),
    };
    leaf.with_repetition(repetition).build().map(Arc::new)
}

/// One of [`MAPS`]. Its leaves are the keys and the values.
pub fn map((name, values): (&str, FlatType)) -> Result<TypePtr> {
    let leaves = vec![
        leaf("key", TEXT, Repetition::REQUIRED)?,
        leaf("value", values, Repetition::REQUIRED)?,
    ];
    let entries = Type::group_type_builder("key_value").with_repetition(Repetition::REPEATED);
    Type::group_type_builder(name)
        .with_repetition(Repetition::REQUIRED)
        .with_logical_type(Some(LogicalType::Map))
        .with_fields(vec![Arc::new(entries.with_fields(leaves).build()?)])
        .build()
        .map(Arc::new)
}
