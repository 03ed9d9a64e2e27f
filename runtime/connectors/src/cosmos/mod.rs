//! Azure Cosmos DB for NoSQL: a query that resumes, and a sink that upserts.
//!
//! Each failure has one layer that retries it. The SDK retries what takes knowledge of the service:
//! throttles, partition splits and moves of the write region. It repeats a 503 or a lost connection
//! with no pause at all, so it may only try each region once, and the connector waits out an outage.
//!
//! ```no_run
//! use steadline::Pipeline;
//! use steadline_connectors::cosmos::Cosmos;
//!
//! #[derive(serde::Deserialize, serde::Serialize)]
//! struct Order {
//!     id: String,
//!     customer: String,
//! }
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let cosmos = Cosmos::new(&std::env::var("COSMOS_CONNECTION_STRING")?)?;
//! let paid = cosmos.container("shop", "orders").query("SELECT * FROM c WHERE c.status = @status");
//! Pipeline::new(paid.bind("@status", "paid").source::<Order>())
//!     .to(cosmos.container("shop", "archive").upsert())
//!     .checkpoint("archive.checkpoint")
//!     .await?;
//! # Ok(())
//! # }
//! ```

mod client;
mod error;
mod sink;
mod source;

use serde::Serialize;
use steadline::BatchSinkNode;

pub use self::client::{Backend, Throttles};
pub use self::sink::ContainerSink;
use self::source::Statement;
pub use self::source::{Query, QuerySource};
pub use crate::Error;
use crate::{documents, kit};

/// A client for one account, whose connection string is `AccountEndpoint=https://…;AccountKey=…`.
pub type Cosmos = documents::Client<Backend>;

/// The settings of a [`Cosmos`] client.
pub type Builder = documents::Builder<Backend>;

/// How each kind of call is repeated. `opens`, `source` and `sink` each retry for 5 minutes, and the
/// SDK waits as long for a throttle to end.
pub type Resilience = kit::Resilience<Cosmos>;

/// A container, on its way to being a source or a sink. Made by [`Cosmos::container`].
pub type Container = documents::Collection<Backend>;

impl Cosmos {
    /// A container, which must exist by the time that a job runs.
    pub fn container(&self, database: &str, name: &str) -> Container {
        Container::new(self, database, name)
    }
}

impl Container {
    /// Reads the results of a query across all partitions, such as `SELECT * FROM c`.
    pub fn query(self, text: &str) -> Query {
        Query::new(self, Statement(Ok(text.into())))
    }

    /// A sink that replaces the item with the same `id` and partition key, or else adds one.
    ///
    /// Both are taken from the item's JSON, the key by the paths that the container has.
    pub fn upsert<T: Serialize + Sync + 'static>(self) -> BatchSinkNode<ContainerSink<T>> {
        ContainerSink::node(self, ())
    }
}
