//! MongoDB: a scan that resumes, and sinks with an outcome for each document.
//!
//! The driver repeats a call only once, and never a cursor's next batch, so its retry is off and the
//! connector's is on. Every write here does no harm when it is made twice.
//!
//! ```no_run
//! use steadline::Pipeline;
//! use steadline_connectors::mongodb::{MongoDb, bson::doc};
//!
//! #[derive(serde::Deserialize, serde::Serialize)]
//! struct Order {
//!     cents: i64,
//! }
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let mongo = MongoDb::new("mongodb://localhost")?;
//! let paid = mongo.collection("shop", "orders").scan(doc! { "status": "paid" });
//! Pipeline::new(paid.source::<Order>())
//!     .to(mongo.collection("shop", "archive").insert())
//!     .checkpoint("archive.checkpoint")
//!     .await?;
//! # Ok(())
//! # }
//! ```

mod document;
mod error;
mod fence;
mod sink;
mod source;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use ::mongodb::Client;
use ::mongodb::bson::{Document, RawDocumentBuf, doc};
use ::mongodb::options::{Acknowledgment, ClientOptions, ConnectionString};
use serde::Serialize;
use steadline::{BatchSinkNode, ReadPolicy};
use tokio::sync::OnceCell;

pub use ::mongodb::bson;

use self::error::judge;
pub use self::sink::CollectionSink;
pub use self::source::{Scan, ScanSource};
pub use crate::Error;
use crate::documents::preset;
use crate::kit::{self, CONNECT_TIMEOUT, Connector, Unused};

/// How each kind of call is repeated. `opens`, `source` and `sink` each retry for 5 minutes.
pub type Resilience = kit::Resilience<MongoDb>;

/// A client, which connects when it is first used. Clones share its connections.
#[derive(Clone)]
pub struct MongoDb(Arc<Shared>);

struct Shared {
    address: ConnectionString,
    resilience: Resilience,
    client: OnceCell<Client>,
    /// The next transaction number.
    upserts: AtomicI64,
}

impl Connector for MongoDb {
    type Opens = ReadPolicy;
    type Source = ReadPolicy;
    type Sink = ReadPolicy;
    type Reads = Unused;
    type Writes = Unused;
    type Extra = ();

    fn preset() -> Resilience {
        preset(["mongodb open", "mongodb source", "mongodb sink"], ())
    }
}

impl MongoDb {
    /// A client for a `mongodb://` or `mongodb+srv://` connection string.
    ///
    /// # Errors
    ///
    /// As for [`Builder::build`].
    pub fn new(url: &str) -> Result<Self, Error> {
        Self::builder(url).build()
    }

    /// As [`new`](Self::new), with more settings.
    pub fn builder(url: &str) -> Builder {
        Builder {
            url: url.to_owned(),
            resilience: Resilience::default(),
        }
    }

    /// A collection, which must exist by the time that a job runs.
    pub fn collection(&self, database: &str, name: &str) -> Collection {
        Collection {
            mongo: self.clone(),
            database: database.to_owned(),
            name: name.to_owned(),
        }
    }

    async fn client(&self) -> ::mongodb::error::Result<&Client> {
        let connect = async || {
            let mut options = ClientOptions::parse(self.0.address.clone()).await?;
            (options.retry_reads, options.retry_writes) = (Some(false), Some(false));
            options.max_adaptive_retries = Some(0);
            // Below an attempt's timeout, so that the error can say why no server would do.
            (options.server_selection_timeout).get_or_insert(CONNECT_TIMEOUT);
            let concern = options.write_concern.get_or_insert_default();
            concern.w.get_or_insert(Acknowledgment::Majority);
            Client::with_options(options)
        };
        self.0.client.get_or_try_init(connect).await
    }
}

/// The settings of a [`MongoDb`] client that its connection string does not hold.
#[must_use]
pub struct Builder {
    url: String,
    resilience: Resilience,
}

impl Builder {
    /// Replaces the [preset](Resilience::default).
    pub fn resilience(self, resilience: Resilience) -> Self {
        Self { resilience, ..self }
    }

    /// Makes the client.
    ///
    /// # Errors
    ///
    /// If the connection string or a policy is not valid, or the string asks for `w=0`.
    pub fn build(self) -> Result<MongoDb, Error> {
        self.resilience.check()?;
        let address = ConnectionString::parse(&self.url).map_err(error::bad_address)?;
        let concern = address.write_concern.as_ref();
        if concern.is_some_and(|it| it.w == Some(Acknowledgment::Nodes(0))) {
            return Err(Error::setting(
                "with `w=0` MongoDB does not say whether a write was made, so items would be lost",
            ));
        }
        Ok(MongoDb(Arc::new(Shared {
            address,
            resilience: self.resilience,
            client: OnceCell::new(),
            upserts: AtomicI64::new(1),
        })))
    }
}

/// A collection, on its way to being a source or a sink. Made by [`MongoDb::collection`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Collection {
    mongo: MongoDb,
    database: String,
    name: String,
}

impl Collection {
    /// Reads the documents that match `filter`, in the order of their `_id`. `doc! {}` matches all.
    pub fn scan(self, filter: Document) -> Scan {
        Scan {
            collection: self,
            filter,
            projection: doc! {},
            page: 5_000,
        }
    }

    /// A sink that adds each item as a document, once.
    ///
    /// An item with no `_id` gets an `ObjectId`, which a resume or a redelivery gives it again.
    /// One with an `_id` that is taken fails, unless the stored document is the same.
    pub fn insert<T: Serialize + Sync + 'static>(self) -> BatchSinkNode<CollectionSink<T>> {
        CollectionSink::node(self.name.clone(), (self, None))
    }

    /// A sink that replaces the document with the same values in the fields of `key`, or else adds one.
    ///
    /// The key must be `["_id"]`, or have a unique index.
    pub fn upsert<T: Serialize + Sync + 'static>(
        self,
        key: impl IntoIterator<Item = impl Into<String>>,
    ) -> BatchSinkNode<CollectionSink<T>> {
        let key = key.into_iter().map(Into::into).collect();
        CollectionSink::node(self.name.clone(), (self, Some(key)))
    }

    fn resilience(&self) -> &Resilience {
        &self.mongo.0.resilience
    }

    /// The server would make a missing collection for a sink, and call it empty for a source, so a
    /// name that is misspelt would pass unnoticed.
    async fn open(&self) -> Result<Handle, Error> {
        let Self { database, name, .. } = self;
        let found = self.resilience().opens.call(async || {
            let db = self.mongo.client().await.map_err(judge)?.database(database);
            // In this form it needs no right but one to the collection itself.
            let list = doc! {
                "listCollections": 1,
                "filter": { "name": name },
                "nameOnly": true,
                "authorizedCollections": true,
            };
            let reply = db.run_command(list).await.map_err(judge)?;
            let first = (reply.get_document("cursor").ok())
                .and_then(|it| it.get_array("firstBatch").ok()?.first()?.as_document());
            let kind = first.and_then(|it| it.get_str("type").ok().map(str::to_owned));
            Ok::<_, Error>((db.collection(name), kind))
        });
        match found.await? {
            (handle, Some(kind)) if kind == "collection" => Ok(handle),
            (_, Some(kind)) => Err(Error::setting(format!(
                "`{database}.{name}` is a {kind}, in which `_id` need not be unique; name a plain collection"
            ))),
            (_, None) => Err(Error::setting(format!(
                "MongoDB has no collection `{database}.{name}`, or this user has no right to it"
            ))),
        }
    }
}

type Handle = ::mongodb::Collection<RawDocumentBuf>;

impl fmt::Debug for MongoDb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MongoDb").finish_non_exhaustive()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").finish_non_exhaustive()
    }
}
