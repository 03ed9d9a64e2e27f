//! MySQL and MariaDB: reads that retry, commits that are never doubled, a sink and a keyset source.
//!
//! [`MySql`] is a [`sql::Client`], which has the methods.
//!
//! ```no_run
//! use steadline_connectors::mysql::MySql;
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let db = MySql::new("mysql://app@localhost/shop")?.with_tokens();
//! let (account, cents) = (7_i64, 250_i64);
//! db.commit(async |tx| {
//!     let append = "INSERT INTO ledger (account, cents) VALUES (?, ?)";
//!     Ok(tx.execute(append, &[&account, &cents]).await?)
//! })
//! .await?;
//! # Ok(())
//! # }
//! ```

mod builder;
mod dialect;
mod error;
mod session;
mod values;

pub use mysql_async;
use mysql_async::Opts;

pub use self::builder::Builder;
pub use crate::Error;
use crate::sql;
pub use crate::sql::Resilience;

/// A pool of connections to one database. Clones share it.
pub type MySql = sql::Client<Backend>;

/// A row of a query.
pub type Row = sql::Row<Backend>;

/// An open transaction.
pub type Transaction = sql::Transaction<Backend>;

/// Stands for MySQL and MariaDB in the types of [`sql`].
pub struct Backend {
    options: Opts,
    idle_seconds: u64,
}
