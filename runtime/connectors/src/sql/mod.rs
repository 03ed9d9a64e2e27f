//! What the SQL connectors share: reads that retry, commits that are never doubled, a sink that
//! writes each row once and a source that resumes.
//!
//! `mysql::MySql` and `sqlite::Sqlite` are each a [`Client`]. To get one for another database,
//! implement the traits in [`backend`].

pub mod backend;
mod client;
mod engine;
mod error;
mod keyset;
mod own_tables;
mod pool;
mod row;
pub(crate) mod rules;
mod scan;
mod sink;
mod storage;
mod table;
mod transaction;
mod values;

pub use self::client::{Client, Resilience};
pub use self::row::{ColumnIndex, Param, Row};
pub use self::rules::Work;
pub use self::scan::{Scan, ScanSource};
pub use self::sink::TableSink;
pub use self::table::{Computed, Table};
pub use self::transaction::Transaction;
