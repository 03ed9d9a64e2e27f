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

mod builder;
mod error;
mod sink;
mod source;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use azure_data_cosmos::ContainerClient;
use azure_data_cosmos::models::ContainerProperties;
use serde::Serialize;
use steadline::{BatchSinkNode, ReadPolicy, Verdict};

pub use self::builder::Builder;
use self::builder::Shared;
use self::error::judge;
pub use self::sink::ContainerSink;
pub use self::source::{Query, QuerySource};
pub use crate::Error;
use crate::documents::preset;
use crate::kit::{self, Connector, OUTAGE, Unused};

/// How each kind of call is repeated. `opens`, `source` and `sink` each retry for 5 minutes, and the
/// SDK waits as long for a throttle to end.
pub type Resilience = kit::Resilience<Cosmos>;

/// How the SDK repeats a request that is throttled. See [`Resilience::throttles`].
#[derive(Debug, Clone)]
pub struct Throttles {
    retries: u32,
    wait: Duration,
}

impl Resilience {
    /// Lets the SDK repeat a throttled request this often, with waits that add up to at most `wait`.
    /// The deadline of the call's own policy still holds.
    pub fn throttles(mut self, retries: u32, wait: Duration) -> Self {
        self.extra = Throttles { retries, wait };
        self
    }
}

/// A client for one account, which connects when it is first used. Clones share its connections.
#[derive(Clone)]
pub struct Cosmos(Arc<Shared>);

impl Connector for Cosmos {
    type Opens = ReadPolicy;
    type Source = ReadPolicy;
    type Sink = ReadPolicy;
    type Reads = Unused;
    type Writes = Unused;
    type Extra = Throttles;

    fn preset() -> Resilience {
        let (retries, wait) = (u32::MAX, OUTAGE);
        let names = ["cosmos open", "cosmos source", "cosmos sink"];
        // The SDK limits each request, and an attempt also holds its waits for a throttle.
        preset::<Self>(names, Throttles { retries, wait })
            .opens(ReadPolicy::no_timeout)
            .source(ReadPolicy::no_timeout)
            .sink(ReadPolicy::no_timeout)
    }
}

impl Cosmos {
    /// A client for a connection string: `AccountEndpoint=https://…;AccountKey=…`.
    ///
    /// # Errors
    ///
    /// As for [`Builder::build`].
    pub fn new(connection_string: &str) -> Result<Self, Error> {
        Self::builder(connection_string).build()
    }

    /// As [`new`](Self::new), with more settings. With a [`credential`](Builder::credential), the
    /// address is only the endpoint's URL.
    pub fn builder(address: &str) -> Builder {
        Builder::new(address)
    }

    /// A container, which must exist by the time that a job runs.
    pub fn container(&self, database: &str, name: &str) -> Container {
        Container {
            cosmos: self.clone(),
            database: database.to_owned(),
            name: name.to_owned(),
        }
    }
}

/// A container, on its way to being a source or a sink. Made by [`Cosmos::container`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Container {
    cosmos: Cosmos,
    database: String,
    name: String,
}

impl Container {
    /// Reads the results of a query across all partitions, such as `SELECT * FROM c`.
    pub fn query(self, text: &str) -> Query {
        Query {
            container: self,
            query: Ok(text.into()),
            page: 1_000,
        }
    }

    /// A sink that replaces the item with the same `id` and partition key, or else adds one.
    ///
    /// Both are taken from the item's JSON, the key by the paths that the container has.
    pub fn upsert<T: Serialize + Sync + 'static>(self) -> BatchSinkNode<ContainerSink<T>> {
        ContainerSink::node(self.name.clone(), self)
    }

    fn resilience(&self) -> &Resilience {
        &self.cosmos.0.resilience
    }

    async fn open(&self) -> Result<(ContainerClient, ContainerProperties), Error> {
        let Self { database, name, .. } = self;
        let open = async || {
            let client = self.cosmos.0.client().await?.database_client(&**database);
            let container = client.container_client(&**name, None).await?;
            let properties = container.read(None).await?.into_model()?;
            Ok((container, properties))
        };
        // The SDK's futures nest so deeply that a user's crate could pass rustc's limit on recursion.
        let open = async || Box::pin(open()).await.map_err(judge);
        let opened = self.resilience().opens.call(open);
        opened.await.map_err(Error::from).map_err(|error| {
            if error.code() != Some("404") || error.verdict() != Verdict::Fatal {
                return error;
            }
            Error::setting(format!("Cosmos DB has no container `{database}/{name}`"))
                .with_code("404")
        })
    }
}

impl fmt::Debug for Cosmos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cosmos").finish_non_exhaustive()
    }
}
