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
mod error;
mod session;
mod table;
mod values;

use std::fmt;
use std::time::Duration;

pub use mysql_async;
use mysql_async::Opts;

pub use self::builder::Builder;
use self::session::Session;
pub use crate::Error;
use crate::sql;
pub use crate::sql::Resilience;
use crate::sql::backend::{Database, Dialect};

/// A pool of connections to one database. Clones share it.
pub type MySql = sql::Client<Backend>;

/// A row of a query.
pub type Row = sql::Row<Backend>;

/// An open transaction.
pub type Transaction = sql::Transaction<Backend>;

impl MySql {
    /// A pool with the default settings, for a `mysql://` or `mariadb://` URL. It connects when used.
    ///
    /// # Errors
    ///
    /// As [`Builder::build`].
    pub fn new(url: &str) -> Result<Self, Error> {
        Self::builder(url).build()
    }

    /// Begins a pool with settings of your own.
    pub fn builder(url: &str) -> Builder {
        Builder::new(url)
    }
}

/// Stands for MySQL and MariaDB in the types of [`sql`].
pub struct Backend {
    options: Opts,
    connections: usize,
    connect_timeout: Duration,
    idle_timeout: Duration,
}

impl Database for Backend {
    const DIALECT: Dialect = Dialect {
        name: "mysql",
        quote: "`",
        now: "UNIX_TIMESTAMP()",
        compares_rows: false,
        text: "VARBINARY(1024)",
        blob: "LONGBLOB",
        table_options: "ENGINE = InnoDB ROW_FORMAT = DYNAMIC",
    };

    type Connection = Session;

    async fn connect(&self) -> Result<Session, Error> {
        Session::open(self).await
    }

    fn connections(&self) -> usize {
        self.connections
    }

    fn connect_timeout(&self) -> Duration {
        self.connect_timeout
    }

    fn name(&self) -> String {
        self.options.db_name().unwrap_or_default().to_owned()
    }

    fn is_about_a_row(error: &Error) -> bool {
        error::is_about_a_row(error)
    }

    fn lacks_a_parent(error: &Error) -> bool {
        matches!(error.code(), Some("1216" | "1452"))
    }
}

impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backend").finish_non_exhaustive()
    }
}
